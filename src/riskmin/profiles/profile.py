"""Summaries of the training columns, and the test of a new row against them.

Columns come as one matrix: numbers, dates in days, and codes of categories, with NaN in the gaps. A category
that training did not see has the code `UNSEEN`.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.profiles.combinations import MOST_COLUMNS, EmptyCells, Relations
from riskmin.profiles.tails import upper_fence

UNSEEN = -1
MARKS = 30  # For each column: so many cuts of a number, or levels of a category.
_LEAST_ROWS = 5  # No count is kept of fewer rows.
_CUT_SHARES = np.array([0.02, *np.linspace(0.05, 0.95, 19), 0.98])
_CUT_SHARES_OFF_MODE = np.linspace(0.1, 0.9, 9)  # Of a column that is mostly one value, such as 0.
_BIN_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_MOST_BINS = 10  # Of a category, in a cross table.
_FEW_VALUES = 5  # A number with fewer distinct values has no useful normal scores.
_ROWS_FOR_A_SIGN = 50  # So many values without a negative one show that the column has none.
_SMALL_COUNT = 20  # A column that goes down to such a whole number may well reach 0.
_JUST_BELOW = 1 - 1e-6  # Allows for the rounding of a logarithm.

# A column is sparse under so many values that are not 0, and this share.
_FEW_FILLED = 20
_SELDOM = 0.2

_SPARSE_ALARMS = 0.01  # The share of false alarms that sparse columns may cause together.
_MOST_GAPS = 0.5
_BLOCK_ROWS = 2000


class ColumnKind(IntEnum):
    """Model files hold these values."""

    NUMBER = 0
    CATEGORY = 1
    DATE = 2


class Unusual(NamedTuple):
    """`cells` marks single values. Of a row without any, `pairs` has two columns that clash, or -1 twice."""

    cells: Array
    pairs: Array

    @property
    def rows(self) -> Array:
        return np.asarray(self.cells.any(axis=1) | (self.pairs[:, 0] >= 0))


@dataclass(frozen=True)
class Profile:
    """A summary of so many `rows`, with an entry in each array for each of the encoder's columns at `places`.

    Values between `lows` and `highs` are ordinary, and so are gaps where `gappy` says so. `counts` has the
    rows up to each of a number's `marks`, or at each of a category's. Unused marks are NaN.
    """

    rows: int
    places: Array
    kinds: Array
    lows: Array
    highs: Array
    gappy: Array
    gaps: Array
    medians: Array
    marks: Array
    counts: Array
    relations: Relations | None = None
    empty_cells: EmptyCells | None = None

    def unusual(self, values: Array) -> Unusual:
        cells = (values < self.lows) | (values > self.highs) | (np.isnan(values) & ~self.gappy)
        pairs = np.full((len(values), 2), -1)
        for test in [each for each in (self.empty_cells, self.relations) if each is not None]:
            for rows in slices(len(values), _BLOCK_ROWS):
                found = test.broken(values[rows])
                pairs[rows] = np.where(found >= 0, found, pairs[rows])
        pairs[cells.any(axis=1)] = -1
        return Unusual(cells, pairs)


def count_at(ordered: Array, marks: Array, kind: int) -> Array:
    """Count the rising values up to each mark of a number, or at each mark of a category."""
    counts = np.searchsorted(ordered, marks, "right")
    if kind == ColumnKind.CATEGORY:
        counts -= np.searchsorted(ordered, marks, "left")
    return np.asarray(counts)


def _cuts(ordered: Array, shares: Array) -> Array:
    """Return points near these quantiles. They lie between values, so that no tie straddles one."""
    steps = np.flatnonzero(np.diff(ordered))
    steps = steps[(steps + 1 >= _LEAST_ROWS) & (len(ordered) - steps > _LEAST_ROWS)]
    if not len(steps):
        return np.empty(0)
    chosen = steps[np.unique(np.searchsorted(steps, shares * len(ordered) - 1).clip(max=len(steps) - 1))]
    return np.asarray(ordered[chosen] / 2 + ordered[chosen + 1] / 2)


def _marks(ordered: Array, kind: int) -> Array:
    if kind == ColumnKind.CATEGORY:
        codes, counts = np.unique(ordered[ordered != UNSEEN], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MARKS]
        return codes[commonest[counts[commonest] >= _LEAST_ROWS]]
    if kind == ColumnKind.DATE:  # New rows are meant to be later.
        return np.empty(0)
    off_mode = ordered[ordered != ordered[len(ordered) // 2]]
    cuts = _cuts(ordered, _CUT_SHARES)
    if 2 * len(off_mode) < len(ordered):
        return np.union1d(cuts, _cuts(off_mode, _CUT_SHARES_OFF_MODE))
    return cuts


def _fences(ordered: Array, kind: int, width: int) -> tuple[float, float]:
    if kind == ColumnKind.CATEGORY:
        return 0.0, np.inf
    if kind == ColumnKind.DATE:
        period = ordered[-1] - ordered[0]
        return ordered[0] - period, ordered[-1] + period
    high = upper_fence(ordered, 2 * width)
    low = -upper_fence(-ordered[::-1], 2 * width)
    if ordered[0] < 0 or len(ordered) < _ROWS_FOR_A_SIGN:
        return low, high
    if ordered[0] <= _SMALL_COUNT and ordered[0].is_integer():
        return max(low, 0.0), high
    # An amount that is a tenth of the least one is far out, however small the difference.
    return _JUST_BELOW * math.exp(-upper_fence(-np.log(ordered[::-1]), 2 * width)), high


def _pool_sparse_fences(fences: Array, values: Array, is_number: Array) -> None:
    """Let many columns of numbers that are nearly always 0 share their fences, as the words of a text do.

    Each has too few values to show its own range, and would call one new row in n unusual.
    """
    few = min(_FEW_FILLED, _SELDOM * len(values))
    sparse = is_number & (np.count_nonzero(values, axis=0) < few)
    if sparse.sum() > max(1, _SPARSE_ALARMS * len(values)):
        fences[sparse] = fences[sparse, 0].min(), fences[sparse, 1].max()


def _bins(ordered: Array, kind: int) -> list[tuple[float, float]]:
    """Return the ends of the few bins that a column has in a cross table."""
    if kind == ColumnKind.NUMBER:
        edges = [-np.inf, *_cuts(ordered, _BIN_SHARES), np.inf]
        return list(zip(edges[:-1], np.nextafter(edges[1:], -np.inf), strict=True))
    return [(code, code) for code in _marks(ordered, kind)[:_MOST_BINS]]


def summarize(values: Array, places: Array, kinds: Array) -> Profile:
    """Return the profile of some training rows."""
    rows, width = values.shape
    gaps = np.isnan(values).sum(axis=0)
    fences = np.tile([-np.inf, np.inf], (width, 1))
    medians = np.full(width, np.nan)
    marks = np.full((width, MARKS), np.nan)
    counts = np.zeros((width, MARKS), np.int32)
    measured: list[int] = []
    bins: list[tuple[int, float, float]] = []
    for column in np.flatnonzero(gaps < rows).tolist():
        kind = kinds[column]
        ordered = np.sort(values[:, column])[: rows - gaps[column]]
        fences[column] = _fences(ordered, kind, width)
        medians[column] = np.median(ordered)
        own = _marks(ordered, kind)
        marks[column, : len(own)] = own
        counts[column, : len(own)] = count_at(ordered, own, kind)
        if column < MOST_COLUMNS:
            bins += [(column, *ends) for ends in _bins(ordered, kind)]
        if kind == ColumnKind.NUMBER and len(own) >= _FEW_VALUES - 1 and gaps[column] < _MOST_GAPS * rows:
            measured.append(column)
    _pool_sparse_fences(fences, values, kinds == ColumnKind.NUMBER)
    used = int((~np.isnan(marks)).sum(axis=1).max(initial=0))
    return Profile(
        rows,
        places,
        kinds,
        lows=fences[:, 0].copy(),
        highs=fences[:, 1].copy(),
        gappy=gaps > 0,
        gaps=gaps,
        medians=medians,
        marks=marks[:, :used].copy(),
        counts=counts[:, :used].copy(),
        relations=Relations.learn(values, np.array(measured, dtype=int)),
        empty_cells=EmptyCells.learn(values, *map(np.array, zip(*bins, strict=True))) if bins else None,
    )
