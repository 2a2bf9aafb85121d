"""The axes from which an adaptive kernel starts, before any weight is learned."""

from itertools import pairwise

import numpy as np

from riskmin._types import Array
from riskmin.kernels.adaptive import Axis

SEGMENTS = 16  # Pieces of a column's range, each of which can be stretched by itself.
_QUANTILES = 128  # Knots that trace a column's ranks.
_FENCE = 3.0  # A value further than so many central ranges from the rest must not squeeze them together.
_REACH = 2.0  # A trend goes on for so many ranges beyond the rows, and then a typing error does no more harm.
ROWS_PER_LEVEL = 20  # With fewer, a category's means would mostly repeat its rows' own noise.
_PRIOR_ROWS = 10  # A level's mean is shrunk as if it had so many more rows at the overall mean.


class Layout:
    """Each of `grids` gives a row's place among segments, which start with the given `lengths`.

    `categories` are columns with their counts of levels. `leading` is the
    target's main direction, which orders a category's levels.
    """

    def __init__(self, X: Array, levels: Array, leading: Array) -> None:
        self.grids: list[Axis] = []
        self.lengths: list[Array] = []
        self.categories: list[tuple[int, int]] = []
        self.trends: list[Axis] = []
        self._X = X
        for column, count in enumerate(levels.tolist()):
            if count:
                self._add_category(column, count, leading)
                continue
            known = np.sort(X[~np.isnan(X[:, column]), column])
            if 0 < len(known) < len(X):
                self._add_switch(Axis(column, np.zeros(1), np.zeros(1), 1.0))
            if len(known) and known[0] < known[-1]:
                self._add_number(column, known)

    def _add_grid(self, marks: Axis, cuts: Array) -> None:
        self.grids.append(marks.through(cuts, np.arange(len(cuts))))
        self.lengths.append(np.diff(cuts))

    def _add_switch(self, axis: Axis) -> None:
        """Add an axis of 0 and 1, whose ends are as far apart as those of a balanced standardized one."""
        self._add_grid(axis.scaled(2.0), np.array([0.0, 2.0]))
        self.trends.append(axis)

    def _add_category(self, column: int, count: int, leading: Array) -> None:
        # A new level has the code −1.
        codes = self._X[:, column].astype(int)
        knots = np.arange(-1.0, count)
        if not np.ptp(codes):
            return
        if count == 2:
            self._add_switch(Axis(column, knots, np.array([codes.mean(), 0, 1]), float(codes.mean())))
            return
        self.categories.append((column, count))
        sizes = np.bincount(codes, minlength=count)
        means = np.append(0, np.bincount(codes, leading - leading.mean(), count) / (sizes + _PRIOR_ROWS))
        if len(codes) >= ROWS_PER_LEVEL * np.count_nonzero(sizes) and (spread := means[codes + 1].std()):
            axis = Axis(column, knots, means / spread, 0.0)
            self._add_grid(axis, _quantiles(np.unique(axis.values), SEGMENTS))
            self.trends.append(axis)

    def _add_number(self, column: int, known: Array) -> None:
        low, middle, high = np.quantile(known, [0.02, 0.5, 0.98]).tolist()
        if high > low:
            known = known.clip(low - _FENCE * (high - low), high + _FENCE * (high - low))
        distinct = np.unique(known)
        (first, last) = known[[0, -1]]

        def axis(knots: Array, values: Array) -> Axis:
            return Axis(column, knots, values, float(np.interp(middle, knots, values)))

        if len(distinct) == 2:
            self._add_switch(axis(distinct, np.array([0.0, 1.0])))
            return
        cuts = _knots(known, distinct, SEGMENTS)
        span = last - first
        knots = np.union1d(cuts, _knots(known, distinct, _QUANTILES))
        # Half the z-score and half the standardized rank: neither a long tail nor a crowd takes all the room.
        ranks = np.searchsorted(known, knots) + np.searchsorted(known, knots, "right")
        scores = (knots - first) / span / ((known - first) / span).std()
        marks = (scores + ranks / np.interp(known, knots, ranks).std()) / 2
        self._add_grid(axis(knots, marks), np.interp(cuts, knots, marks))

        ends = np.array([first, last]) + _REACH * span * np.array([-1, 1])
        self.trends.append(axis(ends, (ends - first) / span))
        tail = [np.linspace(*pair, 5) for pair in pairwise([knots[-2], last, last + _REACH * span])]
        knots = np.unique(np.concatenate([[first / 2] if first > 0 else [], knots, *tail]))
        typical = np.median(distinct) - first
        self.trends.append(
            axis(knots, np.log(knots) if first > 0 else np.arcsinh(3 * (knots - first) / typical))
        )


def _quantiles(ordered: Array, pieces: int) -> Array:
    return np.unique(ordered[np.linspace(0, len(ordered) - 1, pieces + 1).round().astype(int)])


def _knots(known: Array, distinct: Array, pieces: int) -> Array:
    """Return quantiles, and where ties make them few, quantiles of the distinct values too."""
    if len(distinct) <= pieces + 1:
        return distinct
    knots = _quantiles(known, pieces)
    return (
        knots if 2 * len(knots) > pieces else np.union1d(knots, _quantiles(distinct, pieces + 1 - len(knots)))
    )


def find_indicators(X: Array) -> tuple[tuple[int, int], ...]:
    """Return the ranges of neighbouring columns that hold only 0 and 1, and at most one 1 in a row."""
    ranges = []
    start = 0
    taken = np.zeros(len(X), bool)
    for column, cells in enumerate(X.T):
        ones = cells == 1
        binary = bool((ones | (cells == 0)).all())
        if not binary or (taken & ones).any():
            ranges.append((start, column))
            start = column + (not binary)
            taken = np.zeros(len(X), bool)
        taken |= ones & binary
    return tuple((start, stop) for start, stop in [*ranges, (start, X.shape[1])] if stop - start > 1)
