"""Maps from the scale on which least squares fitted a function to the scale of the model's scores.

A map makes several `predictions` of the scores, each by one transform, and weighs them as the stacker found.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.model.function import Function

SOFTNESS = 0.1  # A least-squares estimate of a probability tells little apart within this of 0 or 1.


@dataclass(frozen=True)
class LogScales:
    """The scales on which numbers are fitted: their own, then log(y + shift) for each of `shifts`.

    A logarithm's score stands for factor·exp(score) − shift, which is never above `highest`.
    """

    shifts: Array
    factors: Array
    highest: float

    def forward(self, y: Array) -> Array:
        return np.column_stack([y, np.log(y[:, None] + self.shifts)])

    def back(self, scores: Array) -> Array:
        means = self.factors * np.exp(np.minimum(scores[:, 1:], np.log(self.highest + self.shifts)))
        return np.column_stack([scores[:, 0], means - self.shifts])


def with_log_odds(probabilities: Array) -> Array:
    """Return, along a last axis, each estimate and its log-odds, which go on smoothly beyond 0 and 1."""
    log_odds = np.arcsinh(probabilities / SOFTNESS) - np.arcsinh((1 - probabilities) / SOFTNESS)
    return np.stack([probabilities, log_odds], axis=-1)


@dataclass(frozen=True)
class Mapped(Function):
    """The sum of the `predictions` of a `function`'s scores, times their `weights`."""

    function: Function
    weights: Array

    @abstractmethod
    def predictions(self, scores: Array) -> Array:
        """Return them by row, output and transform."""

    def scores(self, X: Matrix) -> Array:
        return np.asarray(self.predictions(self.function.scores(X)) @ self.weights)

    def work(self, width: int) -> float:
        return self.function.work(width)

    def is_quick(self, X: Matrix) -> bool:
        return self.function.is_quick(X)

    @property
    def holds_rows(self) -> bool:
        return self.function.holds_rows


@dataclass(frozen=True)
class FromLogScales(Mapped):
    """One prediction, from a function that has an output on each of the `scales`."""

    scales: LogScales

    def predictions(self, scores: Array) -> Array:
        return self.scales.back(scores)[:, None]


@dataclass(frozen=True)
class FromProbabilities(Mapped):
    """Log-odds, from a function that was fitted to the indicators of the classes."""

    def predictions(self, scores: Array) -> Array:
        return with_log_odds(scores)
