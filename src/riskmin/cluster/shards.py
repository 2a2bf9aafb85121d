"""Shards: random shares of a partitioned table, which have no row in common, and each of which fits a worker.

A row's shard follows from a hash of its cells. So neither the order of the files nor their sizes bias a
shard, and the copies of a record stay together. Where identical rows abound, as in a table of a few
categories, that would take whole kinds of row out of a shard, so the row's number is hashed instead.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.cluster.census import check_displaced, check_unchanged, checking, displaced, fingerprint
from riskmin.cluster.draws import SHARDING, uniform
from riskmin.cluster.source import Source
from riskmin.cluster.summing import add_up, for_each
from riskmin.cluster.table import weights_of
from riskmin.data.given import GivenRows
from riskmin.errors import RiskminError

WORKER_BYTES = 2 * 10**9  # What a thread needs for a shard of the default size.
MOST_SHARDS = 16  # The mean of more fits is hardly better, and a prediction pays for each.
_LEAST_REST = 0.1  # Of a shard. Fewer further rows join the first, since they could teach little alone.
_BUCKETS = 4096  # The hashes are counted in so many, which tells how often rows repeat to within 5%.
_MOST_COPIES = 4.0  # Of the average row, for identical rows to stay together.


class _Count(NamedTuple):
    """Of a partition. `firsts` has the first row of each class, and `characters` are those of any text."""

    length: int
    columns: int
    characters: int
    firsts: dict[Any, int]
    fingerprint: tuple[int, int] | None
    displaced: dict[str, int]


def _as_pandas(values: Any) -> Any:
    import pandas as pd
    import polars as pl

    return values.to_pandas() if isinstance(values, pl.DataFrame) else pd.DataFrame(values)


def _hashes(block: GivenRows) -> Array:
    """Return a hash of each row's cells and target."""
    from pandas.util import hash_pandas_object

    hashes = np.zeros(block.X.shape[0], np.uint64)
    for frame in map(_as_pandas, (block.X, block.y)):
        # Some objects, such as lists, have no hash of their own.
        objects = {name: str for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
        hashes = 31 * hashes + hash_pandas_object(frame.astype(objects), index=False).to_numpy()
    return hashes


def _characters(X: Any, used: Array) -> int:
    """Count the characters in the cells of three words or more. Shorter ones are categories or dates."""
    from pandas.api.types import is_string_dtype

    texts = [column[used].astype(str) for _, column in _as_pandas(X).items() if is_string_dtype(column.dtype)]
    return sum(int(text[text.str.contains(" .* ", na=False)].str.len().sum()) for text in texts)


def _count(
    check: Callable[[GivenRows], Array | None], numbered: tuple[int, GivenRows]
) -> tuple[Array | None, list[_Count]]:
    index, block = numbered
    with checking(index, block):
        if not block.X.shape[0]:
            return None, [_Count(0, 0, 0, {}, None, {})]
        labels = check(block)
        used = weights_of(block) > 0
        firsts = {}
        if labels is not None:
            classes, places = np.unique(labels[used], return_index=True)
            firsts = dict(zip(classes.tolist(), np.flatnonzero(used)[places].tolist(), strict=True))
    buckets = np.bincount((_hashes(block)[used] % _BUCKETS).astype(int), minlength=_BUCKETS)
    characters = _characters(block.X, used)
    length, columns = block.X.shape
    return buckets, [_Count(length, columns, characters, firsts, fingerprint(block), displaced(block))]


@dataclass(frozen=True)
class RawCensus:
    """What one pass learns of a table with any columns. `rows` counts those of positive weight.

    `firsts` has the first row of each class, and `starts` that of each partition. The average row stands
    `copies` times in the table, and has so many `characters` of text.
    """

    rows: int
    columns: int
    characters: float
    copies: float
    firsts: Array
    starts: Array
    fingerprints: list[tuple[int, int] | None]

    @classmethod
    def of(cls, source: Source, check: Callable[[GivenRows], Array | None]) -> "RawCensus":
        """`check` refuses a bad partition, and returns the labels of its rows if they are classes."""
        buckets, counts = add_up(partial(_count, check), source.numbered())
        check_displaced([count.displaced for count in counts])
        if buckets is None or not (rows := int(buckets.sum())):
            raise RiskminError("X has no row with a weight above zero: pass some.")
        starts = np.cumsum([0, *(count.length for count in counts[:-1])])
        firsts: dict[Any, int] = {}
        for start, count in zip(starts.tolist(), counts, strict=True):
            for label, row in count.firsts.items():
                firsts.setdefault(label, start + row)
        return cls(
            rows,
            columns=max(count.columns for count in counts),
            characters=sum(count.characters for count in counts) / rows,
            copies=float(buckets.var() / buckets.mean()),  # Distinct rows would give Poisson counts.
            firsts=np.array(list(firsts.values()), int),
            starts=starts,
            fingerprints=[count.fingerprint for count in counts],
        )


def _cut(block: GivenRows, rows: Array) -> GivenRows:
    def take(values: Any) -> Any:
        if values is None or np.isscalar(values):
            return values
        return values.take(rows) if type(values).__module__.startswith("pandas") else values[rows]

    return GivenRows(*map(take, block))


@dataclass(frozen=True)
class Shards:
    """Each row draws a number from 0 to 1, and a shard has the rows between two of the `edges`."""

    census: RawCensus
    edges: Array
    seed: int

    @classmethod
    def of(cls, census: RawCensus, size: int, seed: int) -> "Shards":
        """The first shard has about `size` rows, and the others share the rest, with no more each."""
        needed = math.ceil(census.rows / size - _LEAST_REST)
        if needed < 2:
            return cls(census, np.array([0.0, 1.0]), seed)
        share = size / census.rows
        end = 1.0 if needed <= MOST_SHARDS else MOST_SHARDS * share
        return cls(census, np.append(0, np.linspace(share, end, min(needed, MOST_SHARDS))), seed)

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    def _draws(self, index: int, block: GivenRows) -> Array:
        positions = self.census.starts[index] + np.arange(block.X.shape[0])
        if self.count == 1:
            return np.zeros(len(positions))
        units = _hashes(block) if self.census.copies <= _MOST_COPIES else positions
        draws = uniform(units, self.seed, SHARDING)
        draws[np.isin(positions, self.census.firsts)] = 0  # The first shard meets every class.
        return draws

    def _piece(self, shard: int, numbered: tuple[int, GivenRows]) -> GivenRows | None:
        index, block = numbered
        if self.census.fingerprints[index] is None and not block.X.shape[0]:
            return None
        check_unchanged(block, self.census.fingerprints[index])
        low, high = self.edges[shard : shard + 2]
        draws = self._draws(index, block)
        rows = np.flatnonzero((low <= draws) & (draws < high) & (weights_of(block) > 0))
        return _cut(block, rows) if len(rows) else None

    def pieces(self, source: Source, shard: int, after: Sequence[Any]) -> list[Any]:
        """Return a task for each partition, which gives its rows of a shard or None, `after` other tasks."""
        return for_each(partial(self._piece, shard), source.numbered(), after)
