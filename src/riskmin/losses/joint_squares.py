"""The squared loss on a matrix of targets as one risk, so that its columns share all work on a kernel."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.curvature import Curvature
from riskmin.losses.piecewise import Squared
from riskmin.losses.risk import DualPoint, Evaluation, Risk

if TYPE_CHECKING:
    from riskmin.hypotheses.design import Design


class _UnitCurvature(Curvature):
    """Each row's block is the identity."""

    def times(self, change: Array) -> Array:
        return change.copy()

    def of_intercept(self) -> Array:
        return np.asarray(self.weights.sum() * np.eye(self.values.shape[1]))

    def hessian(self, design: "Design", entries: Array) -> Array:
        whole = np.kron(design.gram(self.weights), np.eye(self.values.shape[1]))
        return np.asarray(whole[np.ix_(entries, entries)])


class _JointDualPoint(DualPoint):
    def slack(self, factor: float) -> float:
        mismatch = self.at.slopes - factor * self.slopes
        return float(np.vdot(self.risk.weighted(mismatch), mismatch)) / 2


class JointSquares(Risk):
    """The weighted mean of ½·‖yᵢ − scoresᵢ‖²."""

    def __init__(self, targets: Array, weights: Array) -> None:
        super().__init__(Squared(), Observed(targets, weights), float(weights.sum()))

    def evaluate(self, scores: Array) -> Evaluation:
        residuals = scores - self.observed.y
        value = float(np.vdot(self.weighted(residuals), residuals)) / 2
        return Evaluation(value, residuals, _UnitCurvature(self.weights, np.broadcast_to(1.0, self.shape)))

    @cached_property
    def best_constant(self) -> Array:
        return np.asarray(self.weights @ self.observed.y)

    def dual_point(self, scores: Array, guess: Array | None = None) -> DualPoint:
        return _JointDualPoint(self, scores, guess)
