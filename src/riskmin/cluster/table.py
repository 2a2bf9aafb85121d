"""Rows that stay in their partitions, ready for passes over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.cluster.census import Census, check_unchanged
from riskmin.cluster.draws import hashed
from riskmin.cluster.summing import active_client, add_up
from riskmin.data.given import GivenRows
from riskmin.data.observed import Observed

_KEPT_SHARE = 0.25  # Rows stay in the workers' memory if they need no more than this share of what is free.


@dataclass(frozen=True, kw_only=True)
class PartitionRows(Observed):
    """A partition's rows of positive weight. `y` holds numbers, or positions among the classes.

    `positions` count through all partitions, and `ranks` through the rows of one class. `units` tell
    the independent draws apart: they are the hashes of the groups, or else the positions.
    """

    _by_row = (*Observed._by_row, "X", "positions", "ranks", "units")
    X: Array
    positions: Array
    ranks: Array
    units: Array

    @property
    def codes(self) -> Array:
        """Each row's class; 0 for numbers."""
        return self.y if self.y.dtype.kind == "i" else np.zeros(len(self.y), int)


def weights_of(block: GivenRows) -> Array:
    given = np.asarray(1.0 if block.weights is None else block.weights, dtype=float)
    return np.broadcast_to(given, block.X.shape[0])


def units_of(block: GivenRows, start: int) -> Array:
    if block.groups is None:
        return np.arange(start, start + block.X.shape[0], dtype=np.uint64)
    return hashed(np.asarray(block.groups))


def _rows(
    classes: Array | None, factors: Array, start: int, mark: Any, ranks: Array, block: GivenRows
) -> PartitionRows:
    import pandas as pd

    X = np.asarray(block.X, dtype=float)
    y = np.asarray(block.y)
    weights = weights_of(block)
    check_unchanged(block, mark)
    length = len(X)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if classes is None:
        y = y.astype(float)
        strata = np.zeros(length, int)
    else:
        y = strata = pd.Index(classes).get_indexer(y)
        weights = weights * np.append(factors, 0)[strata]
    offset = None if block.offset is None else np.broadcast_to(np.asarray(block.offset, float), length)
    positions = start + np.arange(length)
    units = units_of(block, start)
    rows = PartitionRows(
        y, weights, offset, X=X, positions=positions, ranks=np.empty(length, int), units=units
    )
    if not weights.all():
        rows = rows.take(weights > 0)
        strata = strata[weights > 0]
    for stratum, first in enumerate(ranks):
        members = np.flatnonzero(strata == stratum)
        rows.ranks[members] = first + np.arange(len(members))
    return rows


def _kept(parts: list[Any], size: float) -> list[Any]:
    """Return the partitions, held in memory if there is room. Dask remembers how to make them again."""
    if (client := active_client()) is None:
        return parts
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    room = _KEPT_SHARE * sum(
        max((each["memory_limit"] or 0) - each["metrics"]["memory"], 0) for each in workers
    )
    return list(client.persist(parts)) if size <= room else parts


@dataclass
class PartitionedTable:
    """Delayed `PartitionRows` for each partition that has any. `counts` has the rows of each class."""

    parts: list[Any]
    census: Census
    classes: Array | None
    counts: Array
    passes: int = 1

    @classmethod
    def of(cls, census: Census, factors: Array | None = None) -> "PartitionedTable":
        """Return the table whose classes have these weights. A class without weight is left out."""
        from dask.delayed import delayed

        factors = np.ones(len(census.labels)) if factors is None else factors
        counts = census.counts[:, factors > 0]
        classes = census.labels[factors > 0] if census.has_classes else None
        places = zip(census.starts, census.fingerprints, np.cumsum(counts, axis=0) - counts, strict=True)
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

    def add_up(self, function: Callable[[PartitionRows], Any]) -> Any:
        """Make one pass."""
        self.passes += 1
        return add_up(function, self.parts)
