"""Values that are each ordinary, and do not go together.

Numbers that move together are held to their linear relation, on the scale of normal scores, which no skew or
outlier upsets. Any two columns are also held to the cells of their cross table that had rows in training.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from riskmin._types import Array
from riskmin.profiles.tails import upper_fence

MOST_COLUMNS = 40  # The work grows with their square.
_ROWS_A_COLUMN = 10  # With fewer, a regression on the other columns is mostly noise.
_KNOT_SCORES = np.linspace(-3, 3, 25)
_KNOT_SHARES = np.array([NormalDist().cdf(score) for score in _KNOT_SCORES])
_RIDGE = 0.01  # The knots follow a column only roughly, so no relation counts as closer than this.
_LEAST_EXPLAINED = 0.3  # Of a column's variance. With less, a large residual is only a large value.
_LEAST_SLOPE = 0.1  # A gap in a column with less say than this leaves a relation testable.
_LEAST_MISS = 1.0  # In standard deviations of the column itself.
_LEAST_EXPECTED = 30  # Rows in a cell, were its columns independent. Chance never leaves such a cell empty.
_FALSE_ALARMS = 0.002
_MOST_CELLS = 400


def _normal_scores(values: Array, knots: Array) -> Array:
    """Return NaN for a gap. Tied knots share their mean score."""
    scores = np.empty(values.shape)
    for place, own in enumerate(knots):
        distinct, ties = np.unique(own, return_inverse=True)
        levels = np.bincount(ties, _KNOT_SCORES) / np.bincount(ties)
        scores[:, place] = np.interp(values[:, place], distinct, levels)
    return scores


@dataclass(frozen=True)
class Relations:
    """Each of the `columns` regressed on the others. A residual is a row of `weights` times the scores."""

    columns: Array
    knots: Array
    means: Array
    weights: Array
    fences: Array

    @classmethod
    def learn(cls, values: Array, columns: Array) -> "Relations | None":
        """Return None if none of these columns of numbers follows from the others."""
        columns = columns[: min(MOST_COLUMNS, len(values) // _ROWS_A_COLUMN)]
        if len(columns) < 2:
            return None
        knots = np.nanquantile(values[:, columns], _KNOT_SHARES, axis=0).T
        scores = _normal_scores(values[:, columns], knots)
        means = np.nanmean(scores, axis=0)
        centred = np.nan_to_num(scores - means)
        whole = ~np.isnan(scores).any(axis=1)
        fitted = centred[whole] if whole.mean() > 0.5 else centred
        # Not BLAS, whose sums depend on its threads.
        covariance = np.einsum("ij,ik->jk", fitted, fitted) / len(fitted)
        precision = np.linalg.inv(covariance + _RIDGE * np.eye(len(columns)))
        weights = precision / np.diag(precision)[:, None]
        follows = (1 - _LEAST_EXPLAINED) * np.diag(precision) * np.diag(covariance) > 1
        if not follows.any():
            return None
        fences = np.full(len(columns), np.inf)
        # A new row had no say in the regression, so it misses by more.
        inflation = 1 / (1 - len(columns) / len(fitted))
        misses = inflation * cls(columns, knots, means, weights, fences)._misses(values)
        for place in np.flatnonzero(follows):
            tested = np.sort(misses[~np.isnan(misses[:, place]), place])
            fences[place] = max(_LEAST_MISS, upper_fence(tested, int(follows.sum())))
        return cls(columns, knots, means, weights, fences)

    def _misses(self, values: Array) -> Array:
        scores = _normal_scores(values[:, self.columns], self.knots) - self.means
        misses = np.abs(np.einsum("ij,kj->ik", np.nan_to_num(scores), self.weights))
        if (gaps := np.isnan(scores)).any():
            misses[gaps @ (np.abs(self.weights.T) > _LEAST_SLOPE)] = np.nan
        return np.asarray(misses)

    def broken(self, values: Array) -> Array:
        """Return for each row the column that misses most and its closest partner, or -1 twice."""
        excess = np.nan_to_num(self._misses(values) / self.fences)
        worst = excess.argmax(axis=1)
        partners = np.abs(self.weights - np.eye(len(self.columns))).argmax(axis=1)
        pairs = self.columns[np.column_stack([worst, partners[worst]])]
        pairs[excess.max(axis=1) <= 1] = -1
        return np.asarray(pairs)


@dataclass(frozen=True)
class EmptyCells:
    """No training row had both `columns` of a cell between their `lows` and `highs`. All are cells × 2."""

    columns: Array
    lows: Array
    highs: Array

    @classmethod
    def learn(cls, values: Array, columns: Array, lows: Array, highs: Array) -> "EmptyCells | None":
        """Cross the bins that run from `lows` to `highs` in their `columns`."""
        inside = (values[:, columns] >= lows) & (values[:, columns] <= highs)
        indicators = inside.astype(np.float32)  # Whole numbers, so their sums are exact.
        counts = indicators.T @ indicators
        expected = np.outer(np.diag(counts), np.diag(counts)) / len(values)
        testable = (columns[:, None] < columns) & (expected >= _LEAST_EXPECTED)
        # A row that is alone in a cell would have found it empty, so such rows foretell the false alarms.
        surprise = np.zeros(len(values))
        for first, second in np.argwhere(testable & (counts == 1)):
            row = np.argmax(inside[:, first] & inside[:, second])
            surprise[row] = max(surprise[row], expected[first, second])
        bar = np.sort(surprise)[-1 - int(_FALSE_ALARMS * len(values))]
        cells = np.argwhere(testable & (counts == 0) & (expected > bar))
        if not len(cells):
            return None
        cells = cells[np.argsort(-expected[cells[:, 0], cells[:, 1]], kind="stable")[:_MOST_CELLS]]
        return cls(columns[cells], lows[cells], highs[cells])

    def broken(self, values: Array) -> Array:
        """Return for each row the two columns of an empty cell that it lies in, or -1 twice."""
        crossed = values[:, self.columns]
        inside = (crossed >= self.lows) & (crossed <= self.highs)
        hits = inside[:, :, 0] & inside[:, :, 1]
        pairs = self.columns[hits.argmax(axis=1)]
        pairs[~hits.any(axis=1)] = -1
        return np.asarray(pairs)
