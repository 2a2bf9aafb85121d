"""A ridge with terms between its entries, inside a box:  ½θᵀMθ  for M = diag(curvature) + coupling.

Without bounds a change of basis would make it diagonal. With them it cannot, since they would then be no box.
"""

from functools import cached_property
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.penalties.bounded import Bounded
from riskmin.penalties.regularizer import Quadratic, Regularizer, solve_definite


class Correlated(Bounded):
    """`correlations` are those of M, with 0 on the diagonal. M is definite where there is `curvature`."""

    def __init__(self, curvature: Array, correlations: Array, limits: Array, scales: Array | None) -> None:
        super().__init__(np.zeros(len(curvature)), curvature, limits, scales)
        self.correlations = correlations

    @cached_property
    def coupling(self) -> Array:
        roots = np.sqrt(self.curvature)
        return np.asarray(self.correlations * np.outer(roots, roots))

    def scaled(self, alpha: float, outputs: int = 1) -> Regularizer:
        correlations = np.kron(self.correlations, np.eye(outputs))
        limits = self.limits.repeat(outputs, axis=0)
        return Correlated((alpha * self.curvature).repeat(outputs), correlations, limits, None)

    def take(self, entries: Array | slice) -> Regularizer:
        correlations = self.correlations[entries][:, entries]
        return Correlated(self.curvature[entries], correlations, self.limits[entries], None)

    def stiffened(self, curvature: Array) -> Regularizer:
        total = self.curvature + curvature
        shares = np.sqrt(np.divide(self.curvature, total, out=np.zeros(len(total)), where=total > 0))
        return Correlated(total, self.correlations * np.outer(shares, shares), self.limits, None)

    def emptied(self) -> Regularizer:
        return self

    def value(self, theta: Array) -> float:
        return super().value(theta) + float(theta @ self.coupling @ theta) / 2

    def gradient(self, theta: Array) -> Array:
        return np.asarray(self.curvature * theta + self.coupling @ theta)

    def slope(self, theta: Array, step: Array) -> float:
        return float(self.gradient(theta) @ step)

    def descent(self, theta: Array, gradient: Array, step: Array) -> float:
        return -float((gradient + self.gradient(theta)) @ step)

    def slack(self, theta: Array, correlation: Array) -> float:
        curved = self.curvature > 0
        if not curved.any():
            return 0.0
        mismatch = (self._left(theta, correlation) - self.gradient(theta))[curved]
        solved = solve_definite(self.coupling[np.ix_(curved, curved)], self.curvature[curved], mismatch)
        return float(mismatch @ solved) / 2

    def proximal_path(self, model: Quadratic, alphas: Array) -> Array:
        """The coupling is smooth, so it joins the model."""
        hessian = model.hessian[:, : len(model.theta)]
        found = []
        for alpha in alphas:
            coupling = alpha * self.coupling
            gradient = model.gradient + coupling @ model.theta
            own = Quadratic(hessian + coupling, gradient, model.theta.copy(), model.tolerance, model.expired)
            found.append(super().proximal_path(own, np.array([alpha]))[0])
        return np.array(found)

    def coordinate_step(
        self, columns: tuple[Any, ...], gradient: Array, theta: Array, damping: Array, accuracy: float
    ) -> tuple[Array, Array]:
        """The coupling enters to first order, with a diagonal that bounds its curvature."""
        bound = self.curvature * np.abs(self.correlations).sum(axis=1)
        gradient = gradient + self.coupling @ theta
        return super().coordinate_step(columns, gradient, theta, damping + bound, accuracy)
