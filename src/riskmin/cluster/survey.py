"""The second pass: each fold's moments, and a sample of bounded size to start from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.cluster.draws import SAMPLING, HashedFolds, uniform
from riskmin.cluster.passes import layout_of
from riskmin.cluster.table import PartitionedTable, PartitionRows
from riskmin.data.observed import Data

SAMPLE_ROWS = 30_000
_SAMPLE_VALUES = 15_000_000
_ROWS_OF_A_CLASS = 50  # The sample takes about this many of a rare class, or all that there are.
EVERY_ROW = -1  # In place of a fold: none is held out.


def _survey(
    folds: HashedFolds, center: Array, rates: Array, peak: float | None, ranges: bool, rows: PartitionRows
) -> tuple[Any, ...]:
    fold = folds.of(rows.codes, rows.ranks, rows.units)
    strata = rows.codes
    totals = np.bincount(fold * len(rates) + strata, rows.weights, folds.count * len(rates))
    moments = np.zeros((2, folds.count, len(center)))
    buffer = np.empty((max(256, 2**16 // len(center)), len(center)), order=layout_of(rows.X))
    for piece in slices(len(fold), len(buffer)):
        shares = (fold[piece] == np.arange(folds.count)[:, None]) * rows.weights[piece]
        values = np.subtract(rows.X[piece], center, out=buffer[: piece.stop - piece.start])
        moments[0] += shares @ values
        moments[1] += shares @ np.square(values, out=values)
    chances = rates[strata]
    if peak is not None and rows.y.max() == peak:  # Rare counts must not all be missed.
        chances[np.argmax(rows.y)] = 1
    drawn = uniform(rows.positions, 0, SAMPLING) < chances
    sample = [(replace(rows, weights=rows.weights / chances).take(drawn), fold[drawn])]
    bounds = [rows.X.min(axis=0), rows.X.max(axis=0)] if ranges else []
    return totals.reshape(folds.count, -1), moments, sample, bounds


@dataclass(frozen=True)
class Survey:
    """`totals` has the weight of each fold and class. The sample's weights add up to about the table's."""

    table: PartitionedTable
    folds: HashedFolds
    totals: Array
    sums: Array
    ranges: Array | None
    sample: Data
    sample_folds: Array

    @classmethod
    def of(cls, table: PartitionedTable, folds: HashedFolds, features: int, ranges: bool) -> "Survey":
        """Make the pass. `features` is the most that a row will have, which bounds the sample."""
        census = table.census
        wanted = min(SAMPLE_ROWS, max(_SAMPLE_VALUES // features, 2 * features))
        rates = np.minimum(np.maximum(wanted / table.length, _ROWS_OF_A_CLASS / table.counts), 1)
        peak = census.extremes.max() if table.classes is None and census.extremes.ndim == 1 else None
        totals, sums, drawn, bounds = table.add_up(
            partial(_survey, folds, census.center, rates, peak, ranges)
        )
        parts = [part for part, _ in drawn]
        fold = np.concatenate([fold for _, fold in drawn])
        kept = [name for name in Data._by_row if vars(parts[0]).get(name) is not None]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in kept
        }
        sample = Data(
            **joined,
            given=int(census.lengths.sum()),
            classes=table.classes,
            names=census.source.names,
        )
        return cls(table, folds, totals, sums, np.ptp(bounds, axis=0) if ranges else None, sample, fold)

    def training(self, fold: int) -> Array:
        """Mark the folds that train the model which holds out `fold`."""
        return np.asarray(np.arange(self.folds.count) != fold)

    def weight(self, fold: int = EVERY_ROW) -> float:
        return float(self.totals[self.training(fold)].sum())

    def moments(self, fold: int = EVERY_ROW) -> Array:
        """Return the training rows' means and mean squares, around the census's centre."""
        return np.asarray(self.sums[:, self.training(fold)].sum(axis=1) / self.weight(fold))
