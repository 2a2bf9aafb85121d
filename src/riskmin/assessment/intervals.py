"""From held-out scores to an estimate, its standard error and an interval.

Each method gives a mean, a variance and degrees of freedom. The range of the metric then shapes the
interval: Wilson's for a proportion, the log scale for a positive loss, and symmetric otherwise.

References: Nadeau and Bengio (2003), Inference for the generalization error; Bayle, Bayle, Janson and
Mackey (2020), arXiv 2007.12671; Bates, Hastie and Tibshirani (2021), arXiv 2104.00673.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtr, stdtrit

from riskmin._types import Array
from riskmin.assessment.crossing import worst_factor
from riskmin.assessment.scores import Scores, pool

# The spread of fewer periods than this says next to nothing.
FEW_PERIODS = 3
# A skewed mean's interval should move by about 1.5 skews of a standard error (Johnson 1978). The log scale
# takes care of the rest of that.
_SKEW_LEFT = 0.5


class MeanEstimate(NamedTuple):
    """A mean over rows. With under one degree of freedom its variance is unknown. `skew` is the mean's."""

    mean: float
    variance: float
    freedom: float
    skew: float = 0.0

    def quantile(self, level: float) -> float:
        return float(stdtrit(self.freedom, (1 + level) / 2))


@dataclass(frozen=True)
class Spread:
    """Measures how a mean over rows varies, given each row's independent unit."""

    units: Array
    over_pairs: bool  # True for the AUC and the concordance, where a row's influence counts twice.

    def _influences(self, scores: Scores) -> Array:
        """Return how far the mean moves without each tested unit. That is the jackknife."""
        units = self.units[scores.rows]
        weights = scores.weights / scores.weights.sum()
        shifts = np.bincount(units, weights * (scores.contrast - scores.mean))
        shares = np.bincount(units, weights)
        rest = np.maximum(1 - shares[shares > 0], np.finfo(float).eps)
        return np.asarray(shifts[shares > 0] / rest * (2 if self.over_pairs else 1))

    def by_rows(self, scores: Scores) -> MeanEstimate:
        """Treat the units as independent draws: the method of "holdout" and "kfold"."""
        if not scores.weights.any():
            return MeanEstimate(math.nan, math.nan, 0)
        count = len(influences := self._influences(scores))
        return MeanEstimate(scores.mean, float(influences @ influences * (count - 1) / count), count - 1)

    def crossed(self, scores: Scores, zero_one: bool, factor: float | None = None) -> MeanEstimate:
        """Widen the variance over rows for folds that train on each other, by default for the worst case."""
        mean, variance, freedom, _ = self.by_rows(scores)
        if len(scores.rows) == 2:  # Each was predicted from the other, so their errors mirror each other.
            return MeanEstimate(mean, math.nan, 0)
        zero_one = zero_one and not self.over_pairs
        factor = factor or worst_factor(zero_one)
        if zero_one:
            return MeanEstimate(mean, factor * variance, freedom)
        if not variance > 0:
            return MeanEstimate(mean, variance, freedom)
        # Where a few units carry the variance it is itself unsure: Satterthwaite's degrees of freedom.
        standardized = self._influences(scores) / math.sqrt(variance)
        squares = standardized**2
        if (unevenness := (squares / squares.mean()).var()) > 0:
            freedom = min(freedom, 2 * len(squares) / unevenness)
        return MeanEstimate(mean, factor * variance, freedom, float(squares @ standardized))

    def by_periods(self, parts: Sequence[Scores]) -> MeanEstimate:
        """Take whole periods as the draws where that is less sure, since all of a period's rows may drift."""
        scores = pool(parts)
        periods = np.zeros_like(self.units)
        for number, part in enumerate(parts):
            periods[part.rows] = number
        blocks = self.by_rows(scores)
        whole = Spread(periods, self.over_pairs).by_rows(scores)
        if whole.freedom < FEW_PERIODS - 1:
            return blocks
        return max(blocks, whole, key=lambda estimate: symmetric(estimate, 0.95)[1])

    def corrected(self, parts: Sequence[Scores], test_to_train: float) -> MeanEstimate:
        """Widen the variance over splits for the overlap of their training sets."""
        mean, _, freedom, _ = self.by_rows(pool(parts))
        # A ratio of totals, so that a split with little weight, or with none, counts for as little.
        masses = np.array([part.weights.sum() for part in parts])
        deviations = np.array([part.weights @ (part.contrast - mean) for part in parts]) / masses.mean()
        variance = deviations.var(ddof=1) * (1 / len(parts) + test_to_train)
        return MeanEstimate(mean, float(variance), min(freedom, int(np.count_nonzero(masses)) - 1))

    def nested(self, outcomes: Sequence[Sequence[Scores]], folds: int) -> MeanEstimate:
        """Estimate the mean squared error of cross-validation by how it misses each outer fold."""
        pairs = list(itertools.combinations(range(folds), 2))
        size = folds + len(pairs)
        excess = []
        inner_means = []
        outer_parts = []
        for start in range(0, len(outcomes), size):
            inner: list[list[Scores]] = [[] for _ in range(folds)]
            for (j, k), (on_j, on_k) in zip(pairs, outcomes[start + folds : start + size], strict=True):
                inner[j].append(on_k)
                inner[k].append(on_j)
            for (outer,), parts in zip(outcomes[start : start + folds], inner, strict=True):
                inside = self.by_rows(pool(parts))
                outside = self.by_rows(outer)
                excess.append((inside.mean - outside.mean) ** 2 - outside.variance)
                inner_means.append(inside.mean)
                outer_parts.append(outer)
        if np.isnan(excess).all():
            return MeanEstimate(pool(outer_parts).mean, math.nan, 0)
        plain = self.by_rows(pool(outer_parts))
        squared_error = np.nanmean(excess) * (folds - 1) / folds
        variance = np.clip(squared_error, plain.variance, folds * plain.variance)
        # The inner models lack two folds and the outer ones one: extrapolate to the model that lacks none.
        inner_mean = np.nanmean(inner_means)
        bias = (1 + (folds - 2) / folds) * (inner_mean - plain.mean)
        return MeanEstimate(float(inner_mean - bias), float(variance), plain.freedom)


def symmetric(estimate: MeanEstimate, level: float) -> tuple[float, float]:
    """Return Student's interval."""
    if estimate.freedom < 1:
        return -math.inf, math.inf
    half = estimate.quantile(level) * math.sqrt(estimate.variance)
    return estimate.mean - half, estimate.mean + half


def logarithmic(estimate: MeanEstimate, level: float) -> tuple[float, float]:
    """Return Student's interval for the logarithm of a positive mean, which allows for its skew."""
    high = symmetric(estimate, level)[1]
    if estimate.mean <= 0 or math.isinf(high):
        return 0.0, high
    factor = math.exp(min(high / estimate.mean - 1, 700))
    shift = _SKEW_LEFT * max(estimate.skew, 0) * math.sqrt(estimate.variance)
    centre = estimate.mean + min(shift, estimate.mean * (math.sqrt(factor) - 1))
    return centre / factor, centre * factor


def wilson(estimate: MeanEstimate, level: float, most: float, cautious: float) -> tuple[float, float]:
    """Return Wilson's interval on the number of trials that has the estimate's variance.

    That number is at most `most`, and it is `cautious` where the variance is zero and so tells nothing.
    """
    if estimate.freedom < 1:
        return 0.0, 1.0
    share = estimate.mean
    trials = cautious
    if estimate.variance > 1e-24 and 0 < share < 1:
        trials = min(most, share * (1 - share) / estimate.variance)
    pull = estimate.quantile(level) ** 2 / trials
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return (centre - half if share > 0 else 0.0), (min(centre + half, 1.0) if share < 1 else 1.0)


def exact_binomial(errors: int, trials: int, level: float) -> tuple[float, float]:
    """Return the interval of Clopper and Pearson."""
    tail = (1 - level) / 2
    low = betaincinv(errors, trials - errors + 1, tail) if errors > 0 else 0.0
    high = betaincinv(errors + 1, trials - errors, 1 - tail) if errors < trials else 1.0
    return float(low), float(high)


def p_value(estimate: MeanEstimate) -> float:
    """Return the two-sided p-value against a mean of zero."""
    if estimate.freedom < 1 or estimate.mean == 0:
        return 1.0
    if estimate.variance == 0:
        return 0.0
    return float(2 * stdtr(estimate.freedom, -abs(estimate.mean) / math.sqrt(estimate.variance)))


def effective_count(weights: Array) -> float:
    """Return the number of equal weights whose mean is as steady as that of these (Kish)."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))
