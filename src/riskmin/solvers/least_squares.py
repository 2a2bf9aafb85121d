"""Minimize  risk(Xw + b) + alpha·penalty(w)  for a quadratic risk and many alphas at once.

The Hessian never changes, so the path runs on sums of products (the covariance updates of Friedman,
Hastie and Tibshirani 2010). A narrow design is visited once for all folds. A wide one keeps the sums of a
working set, and one matrix product tests the other columns for a whole segment of alphas.
"""

from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.losses.risk import Risk
from riskmin.penalties.regularizer import Quadratic, Regularizer
from riskmin.problem import Problem, Stop
from riskmin.solvers.screening import Screen

_SEGMENT = 16  # Alphas between two tests of the other columns.
_CONSTANT = 1e-13  # A variance below this share of the mean square is rounding.

# On the sums of so few columns, a nearly exact solution costs no more than a rough one.
_FEW = 300
_NARROW_TOLERANCE = 1e-8

_ROOT_SHARE = 0.1  # Of the tolerance's root. Correlated columns magnify an error, so it keeps this margin.

# The columns that a working set has room for at first.
_ROOM_A_ROW = 3
_SPARE_ROOM = 200
_FIRST_ROOM = 2000

# Columns that join before a segment; and more, for each that is in use.
_JOINING = 60
_JOINING_SHARE = 1 / 3


class Sums(NamedTuple):
    """The Hessian of a quadratic risk, and minus its gradient where every score is `anchor`."""

    gram: Array
    cross: Array
    anchor: float

    @classmethod
    def of(cls, design: Design, risk: Risk, anchor: float) -> "Sums":
        weighted = risk.weighted(risk.slopes(np.full(risk.shape, anchor)))
        return cls(design.gram(risk.weights), -design.transposed(weighted), anchor)


def _allowed(stop: Stop) -> float:
    """Return the error allowed in the optimality conditions: the gap is like it, the objective its square."""
    return max(stop.tolerance, _ROOT_SHARE * stop.tolerance**0.5 * stop.unproven)


def narrow_path(sums: Sums, regularizer: Regularizer, alphas: Array, start: Array, stop: Stop) -> Array:
    """Return the coefficients for each alpha, intercept first, from the sums alone."""
    total = sums.gram[0, 0] or np.inf  # Without an intercept nothing is centred.
    means = sums.gram[0, 1:] / total
    mean = sums.cross[0] / total
    hessian = sums.gram[1:, 1:] - np.outer(sums.gram[0, 1:], means)
    varies = hessian.diagonal() > _CONSTANT * sums.gram.diagonal()[1:]
    hessian *= np.outer(varies, varies)
    cross = (sums.cross[1:] - sums.cross[0] * means) * varies
    theta = start[1:].copy()
    tolerance = min(stop.tolerance, _NARROW_TOLERANCE) if len(theta) <= _FEW else _allowed(stop)
    model = Quadratic(hessian, hessian @ theta - cross, theta, tolerance, stop.expired)
    slopes = regularizer.take(slice(1, None)).proximal_path(model, alphas)
    return np.column_stack([sums.anchor + mean - slopes @ means, slopes])


class WorkingSums:
    """The path of a dense design with more columns than can all be multiplied together."""

    def __init__(self, problem: Problem) -> None:
        design = problem.design
        weights = problem.risk.weights
        null = problem.null_fit()
        self.values = design.dense()
        self.regularizer = problem.regularizer
        self.rows = np.flatnonzero(weights)
        self.roots = np.sqrt(weights[self.rows])
        self.shares = weights[self.rows] / weights.sum() * design.intercept
        self.mean = null.coefficients[0]
        self.target = -self.roots * problem.slopes(null)[self.rows]
        self._reset(min(design.shape[1], _ROOM_A_ROW * len(self.rows) + _SPARE_ROOM, _FIRST_ROOM))
        self._add(self.regularizer.in_use(self.regularizer.clip(null.coefficients))[1:])
        self.screen = Screen(problem, self._weighted_slopes(self.theta[None])[0], self.columns)

    def _reset(self, capacity: int) -> None:
        self.columns = np.zeros(0, int)
        self.theta = np.zeros(0)
        self.means = np.zeros(0)
        self.block = np.empty((capacity, len(self.rows)))
        self.hessian = np.empty((capacity, capacity))
        self.memory: dict[str, Any] = {}

    def _add(self, columns: Array) -> None:
        """Take columns into the working set. When it is full, those at zero leave first."""
        theta = np.zeros(len(columns))
        if len(self.columns) + len(columns) > len(self.block):
            kept = self.regularizer.take(self.columns).in_use(self.theta)
            columns = np.append(self.columns[kept], columns)
            theta = np.append(self.theta[kept], theta)
            self._reset(max(len(self.block), min(len(columns) + len(columns) // 2, self.values.shape[1])))
        old = len(self.columns)
        new = len(self.columns) + len(columns)
        # With "clip", `take` writes straight into the block and not through a buffer.
        values = self.values.T[columns].take(self.rows, axis=1, out=self.block[old:new], mode="clip")
        means = values @ self.shares
        values -= means[:, None]
        values *= self.roots
        products = values @ self.block[:new].T
        self.hessian[old:new, :new], self.hessian[:old, old:new] = products, products[:, :old].T
        self.columns, self.theta = np.append(self.columns, columns), np.append(self.theta, theta)
        self.means = np.append(self.means, means)

    def _weighted_slopes(self, thetas: Array) -> Array:
        weighted = np.zeros((len(thetas), len(self.values)))
        weighted[:, self.rows] = (thetas @ self.block[: len(self.columns)] - self.target) * self.roots
        return weighted

    def advance(self, alphas: Array, stop: Stop) -> Array:
        """Return the coefficients for each alpha, intercept first."""
        out = np.zeros((len(alphas), self.values.shape[1]))
        done = 0
        while done < len(alphas):
            segment = alphas[done : done + _SEGMENT]
            self._add(
                self.screen.nearest(
                    _JOINING + int(np.count_nonzero(self.theta) * _JOINING_SHARE), self.columns
                )
            )
            size = len(self.columns)
            penalty = self.regularizer.take(self.columns)
            gradient = self.block[:size] @ (self.theta @ self.block[:size] - self.target)
            model = Quadratic(
                self.hessian[:size], gradient, self.theta, stop.tolerance, stop.expired, self.memory
            )
            thetas = penalty.proximal_path(model, segment)
            settled = self.screen.settled(self._weighted_slopes(thetas), self.columns, segment, stop)
            out[done : done + settled, self.columns] = thetas[:settled]
            out[done : done + settled, 0] = self.mean - thetas[:settled] @ self.means
            self.theta = thetas[min(settled, len(segment) - 1)].copy()
            done = done + settled
        return out
