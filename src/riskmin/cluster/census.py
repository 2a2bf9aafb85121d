"""The first pass: check every partition, and count its rows by class."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.cluster.draws import hashed
from riskmin.cluster.source import Source
from riskmin.cluster.summing import add_up
from riskmin.data.alignment import has_index, same_index, two_orders
from riskmin.data.given import GivenRows
from riskmin.errors import RiskminError
from riskmin.hypotheses.scaling import typical_row

_FINGERPRINT_ROWS = 64
_BESIDE = ("y", "sample_weight", "groups", "offset", "strata")  # The names of a block's parts after X.


class Tally(NamedTuple):
    """What the first pass learns of a partition. Numbers count as a single class, with the label 0."""

    length: int
    labels: Array
    counts: Array
    totals: Array
    typical: Array
    extremes: Array
    grouped: bool
    fingerprint: tuple[int, int]
    displaced: dict[str, int]


def fingerprint(block: GivenRows) -> tuple[int, int]:
    """Return what tells a partition from one with other rows, or with the same rows in another order."""
    some = slice(None, None, block.X.shape[0] // _FINGERPRINT_ROWS + 1)
    hashes = []
    for part in filter(np.ndim, block):
        cells = np.asarray(getattr(part, "iloc", part)[some]).ravel()
        if cells.dtype == object:  # Some objects, such as lists, have no hash of their own.
            cells = np.array(list(map(str, cells)), object)
        hashes.append(hashed(cells))
    return block.X.shape[0], zlib.crc32(np.concatenate(hashes).tobytes())


def check_unchanged(block: GivenRows, mark: tuple[int, int] | None) -> None:
    """Refuse a partition that has lost the `fingerprint` of the first pass."""
    if fingerprint(block) != mark:
        raise RiskminError(
            "A partition changed between two passes, as after a merge, a shuffle or an unseeded sample, so "
            "X and y may not line up: persist one frame, and take both from it."
        )


def displaced(block: GivenRows) -> dict[str, int]:
    """Return, for each part whose index is not that of X, the difference between the sums of their hashes.

    Over all partitions the differences cancel just if the labels are the same, in whatever order.
    """
    differences = {}
    for name, values in zip(_BESIDE, block[1:], strict=True):
        if has_index(block.X) and has_index(values) and not same_index(block.X.index, values.index):
            from pandas.util import hash_pandas_object

            own, other = (int(hash_pandas_object(part.index).to_numpy().sum()) for part in (block.X, values))
            differences[name] = own - other
    return differences


def check_displaced(partitions: list[dict[str, int]]) -> None:
    """Refuse a part that has the index of X in another order, given what `displaced` says of each."""
    for name in _BESIDE:
        differences = [each[name] for each in partitions if name in each]
        if differences and sum(differences) % 2**64 == 0:
            raise two_orders("X", name)


@contextmanager
def checking(index: int, block: GivenRows) -> Iterator[None]:
    """Check the lengths of a partition's parts, and name it in any complaint about its rows."""
    try:
        for name, values in zip(_BESIDE, block[1:], strict=True):
            if np.ndim(values) and len(values) != block.X.shape[0]:
                raise RiskminError(
                    f"X has {block.X.shape[0]} rows but {name} has {len(values)}: partition them alike."
                )
        yield
    except RiskminError as error:
        raise RiskminError(f"In partition {index}: {error}") from None
    except TypeError:
        raise RiskminError(f"In partition {index}, y mixes text and numbers: use one of them.") from None


def _tally(
    check: Callable[[GivenRows], GivenRows], classes: bool, numbered: tuple[int, GivenRows]
) -> list[Tally | None]:
    index, block = numbered
    with checking(index, block):
        if block.X.shape[0] == 0:
            return [None]
        X, y, weights, groups, *_ = check(block)
        used = weights > 0
        labels, codes = np.unique(y[used] if classes else np.zeros(used.sum()), return_inverse=True)
    extremes = y[:0] if classes or not used.any() else np.array([y[used].min(axis=0), y[used].max(axis=0)])
    typical = typical_row(X if used.all() or not used.any() else X[used])
    counts = np.bincount(codes)
    totals = np.bincount(codes, weights[used])
    marks = fingerprint(block), displaced(block)
    return [Tally(len(y), labels, counts, totals, typical, extremes, groups is not None, *marks)]


class Census:
    """`counts` has the axes partition and class, and `center` is a typical row."""

    def __init__(self, source: Source, check: Callable[[GivenRows], GivenRows], classes: bool) -> None:
        tallies = add_up(partial(_tally, check, classes), source.numbered())
        check_displaced([tally.displaced for tally in tallies if tally])
        used = {index: tally for index, tally in enumerate(tallies) if tally and len(tally.labels)}
        if not used:
            raise RiskminError("X has no row with a weight above zero: pass some.")
        self.source = source
        self.has_classes = classes
        self.lengths = np.array([tally.length if tally else 0 for tally in tallies])
        self.fingerprints = [tally and tally.fingerprint for tally in tallies]
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.labels = np.unique(np.concatenate([tally.labels for tally in used.values()]))
        self.counts = np.zeros((len(tallies), len(self.labels)), int)
        self.totals = np.zeros(len(self.labels))
        for index, tally in used.items():
            places = np.searchsorted(self.labels, tally.labels)
            self.counts[index, places] = tally.counts
            self.totals[places] += tally.totals
        largest = max(used.values(), key=lambda tally: tally.counts.sum())
        self.center = largest.typical
        self.grouped = largest.grouped
        self.extremes = np.concatenate([tally.extremes for tally in used.values()])
