"""Rows that stay in their partitions, and the one thing that is done with them: a pass that adds up.

A task is a pure function of a partition, so Dask can repeat it elsewhere when a worker dies. Results are
added in a fixed tree, so they do not depend on which worker ran what.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskmin._threads import thread_budget
from riskmin._types import Array
from riskmin.cluster.draws import hashed
from riskmin.cluster.source import Block, Source
from riskmin.errors import RiskminError
from riskmin.hypotheses.scaling import typical_row

_FAN_IN = 4
_KEPT_SHARE = 0.25  # Rows stay in the workers' memory if they need no more than this share of what is free.


def add(*results: Any) -> Any:
    """Add numbers and arrays, join lists, and do so inside tuples. None stands for nothing."""
    present = [result for result in results if result is not None]
    if not present:
        return None
    if isinstance(present[0], tuple):
        return tuple(add(*entries) for entries in zip(*present, strict=True))
    return sum(present[1:], present[0])


def _run(function: Callable[[Any], Any], part: Any) -> Any:
    with thread_budget(1):  # Dask's threads already fill the cores.
        return function(part)


def add_up(function: Callable[[Any], Any], parts: Sequence[Any]) -> Any:
    """Return the sum of `function` over delayed partitions."""
    from dask.delayed import delayed

    # As a node of its own, the function and the arrays that it holds travel to each worker once.
    shared = delayed(function, name=f"question-{uuid.uuid4().hex}", traverse=False)
    sums = [delayed(_run)(shared, part) for part in parts]
    while len(sums) > 1:
        sums = [delayed(add)(*sums[start : start + _FAN_IN]) for start in range(0, len(sums), _FAN_IN)]
    return sums[0].compute()


class Tally(NamedTuple):
    """What the first pass learns of a partition. Numbers count as a single class, with the label 0."""

    length: int
    labels: Array
    counts: Array
    totals: Array
    typical: Array
    extremes: Array
    grouped: bool


def _tally(check: Callable[[Block], Block], classes: bool, numbered: tuple[int, Block]) -> list[Tally | None]:
    index, block = numbered
    try:
        for name, values in zip(("y", "sample_weight", "groups"), block[1:], strict=True):
            if np.ndim(values) and len(values) != block.X.shape[0]:
                raise RiskminError(
                    f"X has {block.X.shape[0]} rows but {name} has {len(values)}: partition them alike."
                )
        if block.X.shape[0] == 0:
            return [None]
        X, y, weights, groups = check(block)
        used = weights > 0
        labels, codes = np.unique(y[used] if classes else np.zeros(used.sum()), return_inverse=True)
    except RiskminError as error:
        raise RiskminError(f"In partition {index}: {error}") from None
    except TypeError:
        raise RiskminError(f"In partition {index}, y mixes text and numbers: use one of them.") from None
    extremes = y[:0] if classes or not used.any() else np.array([y[used].min(axis=0), y[used].max(axis=0)])
    typical = typical_row(X if used.all() or not used.any() else X[used])
    counts, totals = np.bincount(codes), np.bincount(codes, weights[used])
    return [Tally(len(y), labels, counts, totals, typical, extremes, groups is not None)]


class Census:
    """The first pass: it checks every partition, and counts its rows by class."""

    def __init__(self, source: Source, check: Callable[[Block], Block], classes: bool) -> None:
        from dask.delayed import delayed

        numbered = [delayed(tuple)([index, block]) for index, block in enumerate(source.blocks)]
        tallies = add_up(partial(_tally, check, classes), numbered)
        used = {index: tally for index, tally in enumerate(tallies) if tally and len(tally.labels)}
        if not used:
            raise RiskminError("X has no row with a weight above zero: pass some.")
        self.source, self.has_classes = source, classes
        self.lengths = np.array([tally.length if tally else 0 for tally in tallies])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.labels = np.unique(np.concatenate([tally.labels for tally in used.values()]))
        self.counts, self.totals = np.zeros((len(tallies), len(self.labels)), int), np.zeros(len(self.labels))
        for index, tally in used.items():
            places = np.searchsorted(self.labels, tally.labels)
            self.counts[index, places] = tally.counts
            self.totals[places] += tally.totals
        largest = max(used.values(), key=lambda tally: tally.counts.sum())
        self.center, self.grouped = largest.typical, largest.grouped
        self.extremes = np.concatenate([tally.extremes for tally in used.values()])


class Rows(NamedTuple):
    """A partition's rows of positive weight. `y` holds numbers, or positions among the classes.

    `positions` count through all partitions, and `ranks` through the rows of one class. `units` tell
    the independent draws apart: they are the hashes of the groups, or else the positions.
    """

    X: Array
    y: Array
    weights: Array
    positions: Array
    ranks: Array
    units: Array

    def take(self, rows: Array | slice) -> "Rows":
        return Rows(*(part[rows] for part in self))

    @property
    def strata(self) -> Array:
        return self.y if self.y.dtype.kind == "i" else np.zeros(len(self.y), int)


def weights_of(block: Block) -> Array:
    given = np.asarray(1.0 if block.weights is None else block.weights, dtype=float)
    return np.broadcast_to(given, block.X.shape[0])


def units_of(block: Block, start: int) -> Array:
    if block.groups is None:
        return np.arange(start, start + block.X.shape[0], dtype=np.uint64)
    return hashed(np.asarray(block.groups))


def _rows(classes: Array | None, factors: Array, start: int, length: int, ranks: Array, block: Block) -> Rows:
    import pandas as pd

    X, y, weights = np.asarray(block.X, dtype=float), np.asarray(block.y), weights_of(block)
    if len(X) != length:
        raise RiskminError("A partition changed between two passes: persist the data, or seed its sampling.")
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if classes is None:
        y, strata = y.astype(float), np.zeros(length, int)
    else:
        y = strata = pd.Index(classes).get_indexer(y)
        weights = weights * np.append(factors, 0)[strata]
    rows = Rows(X, y, weights, start + np.arange(length), np.empty(length, int), units_of(block, start))
    if not weights.all():
        rows, strata = rows.take(weights > 0), strata[weights > 0]
    for stratum, first in enumerate(ranks):
        members = np.flatnonzero(strata == stratum)
        rows.ranks[members] = first + np.arange(len(members))
    return rows


def _kept(parts: list[Any], size: float) -> list[Any]:
    """Return the partitions, held in memory if there is room. Dask remembers how to make them again."""
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    if client is None or not hasattr(client, "scheduler_info"):
        return parts
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    room = _KEPT_SHARE * sum(
        max((each["memory_limit"] or 0) - each["metrics"]["memory"], 0) for each in workers
    )
    return list(client.persist(parts)) if size <= room else parts


@dataclass
class Table:
    """Delayed `Rows` for each partition that has any. `counts` has the rows of each class."""

    parts: list[Any]
    census: Census
    classes: Array | None
    counts: Array
    passes: int = 1

    @classmethod
    def of(cls, census: Census, factors: Array | None = None) -> "Table":
        """Return the table whose classes have these weights. A class without weight is left out."""
        from dask.delayed import delayed

        factors = np.ones(len(census.labels)) if factors is None else factors
        counts = census.counts[:, factors > 0]
        classes = census.labels[factors > 0] if census.has_classes else None
        places = zip(census.starts, census.lengths, np.cumsum(counts, axis=0) - counts, strict=True)
        parts = [
            delayed(partial(_rows, classes, factors[factors > 0], *place))(block)
            for place, block, own in zip(places, census.source.blocks, counts, strict=True)
            if own.any()
        ]
        size = 8.0 * census.lengths.sum() * (len(census.center) + 5)
        return cls(_kept(parts, size), census, classes, counts.sum(axis=0))

    @property
    def length(self) -> int:
        return int(self.counts.sum())

    def add_up(self, function: Callable[[Rows], Any]) -> Any:
        """Make one pass."""
        self.passes += 1
        return add_up(function, self.parts)
