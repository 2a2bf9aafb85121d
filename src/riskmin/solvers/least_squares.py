"""Minimize  ½Σ sᵢ·(yᵢ − b − xᵢ·w)² + alpha·Σ (l1ⱼ|wⱼ| + ½l2ⱼwⱼ²)  for many alphas at once.

The Hessian never changes, so the path runs on sums of products (the covariance updates of Friedman,
Hastie and Tibshirani 2010). A narrow design is visited once for all folds. A wide one keeps the sums of a
working set, and one matrix product tests the other columns for a whole stretch of alphas.
"""

from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.penalties import Strengths
from riskmin.problem import Stop
from riskmin.solvers.quadratic import ActiveSet, solve_definite
from riskmin.solvers.screening import Screen

_STRETCH = 16


class Sums(NamedTuple):
    """XᵀSX and XᵀS(y − anchor)."""

    gram: Array
    cross: Array
    anchor: float

    @classmethod
    def of(cls, design: Design, y: Array, weights: Array, anchor: float) -> "Sums":
        return cls(design.gram(weights), design.transposed(weights * (y - anchor)), anchor)


def narrow_path(sums: Sums, strengths: Strengths, alphas: Array, start: Array, stop: Stop) -> Array:
    """Return the coefficients for each alpha, intercept first, from the sums alone."""
    total = sums.gram[0, 0] or np.inf  # Without an intercept nothing is centred.
    means, mean = sums.gram[0, 1:] / total, sums.cross[0] / total
    hessian = sums.gram[1:, 1:] - np.outer(sums.gram[0, 1:], means)
    varies = hessian.diagonal() > 1e-13 * sums.gram.diagonal()[1:]
    hessian *= np.outer(varies, varies)
    cross, penalty = (sums.cross[1:] - sums.cross[0] * means) * varies, strengths.take(slice(1, None))
    if penalty.l1.any():
        theta = start[1:].copy()
        exact = stop._replace(tolerance=min(stop.tolerance, 1e-8))
        slopes = ActiveSet(len(theta)).solve(hessian, hessian @ theta - cross, theta, penalty, alphas, exact)
    else:
        slopes = np.array([solve_definite(hessian, alpha * penalty.l2, cross) for alpha in alphas])
    return np.column_stack([sums.anchor + mean - slopes @ means, slopes])


class WideLasso:
    """The path of a dense design with more columns than can all be multiplied together."""

    def __init__(self, design: Design, y: Array, weights: Array, strengths: Strengths) -> None:
        self.values, self.strengths = design.dense(), strengths
        self.rows = np.flatnonzero(weights)
        self.roots = np.sqrt(weights[self.rows])
        self.shares = weights[self.rows] / weights.sum() * design.intercept
        self.mean = float(self.shares @ y[self.rows])
        self.target = self.roots * (y[self.rows] - self.mean)
        self._reset(min(design.shape[1], 3 * len(self.rows) + 200, 2000))
        self._add(np.flatnonzero(strengths.l1[1:] == 0) + 1)
        self.screen = Screen(design, strengths)
        self.screen.settled(self._pulls(self.theta[None]), self.columns, np.ones(1), Stop(1e-3))

    def _reset(self, capacity: int) -> None:
        self.columns, self.theta, self.means = np.zeros(0, int), np.zeros(0), np.zeros(0)
        self.block, self.hessian = np.empty((capacity, len(self.rows))), np.empty((capacity, capacity))
        self.active = ActiveSet(capacity)

    def _add(self, columns: Array) -> None:
        """Take columns into the working set. When it is full, those at zero leave first."""
        theta = np.zeros(len(columns))
        if len(self.columns) + len(columns) > len(self.block):
            kept = (self.theta != 0) | (self.strengths.l1[self.columns] == 0)
            columns, theta = np.append(self.columns[kept], columns), np.append(self.theta[kept], theta)
            self._reset(max(len(self.block), min(3 * len(columns) // 2, self.values.shape[1])))
        old, new = len(self.columns), len(self.columns) + len(columns)
        values = self.values.T[columns][:, self.rows]
        means = values @ self.shares
        self.block[old:new] = (values - means[:, None]) * self.roots
        products = self.block[old:new] @ self.block[:new].T
        self.hessian[old:new, :new], self.hessian[:old, old:new] = products, products[:, :old].T
        self.columns, self.theta = np.append(self.columns, columns), np.append(self.theta, theta)
        self.means = np.append(self.means, means)

    def _pulls(self, thetas: Array) -> Array:
        pulls = np.zeros((len(thetas), len(self.values)))
        pulls[:, self.rows] = (thetas @ self.block[: len(self.columns)] - self.target) * self.roots
        return pulls

    def advance(self, alphas: Array, stop: Stop) -> Array:
        """Return the coefficients for each alpha, intercept first."""
        out, done = np.zeros((len(alphas), self.values.shape[1])), 0
        while done < len(alphas):
            stretch = alphas[done : done + _STRETCH]
            self._add(self.screen.nearest(60 + int(np.count_nonzero(self.theta)) // 3, self.columns))
            size, penalty = len(self.columns), self.strengths.take(self.columns)
            gradient = self.block[:size] @ (self.theta @ self.block[:size] - self.target)
            thetas = self.active.solve(self.hessian[:size], gradient, self.theta, penalty, stretch, stop)
            settled = self.screen.settled(self._pulls(thetas), self.columns, stretch, stop)
            out[done : done + settled, self.columns] = thetas[:settled]
            out[done : done + settled, 0] = self.mean - thetas[:settled] @ self.means
            self.theta, done = thetas[min(settled, len(stretch) - 1)].copy(), done + settled
        return out
