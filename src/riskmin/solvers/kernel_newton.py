"""Minimize  risk(Kβ + b) + ½·alpha·βᵀKβ  for a smooth risk.

Newton's method in the kernel's own inner product (Chapelle 2007). A step solves (W·K + alpha)·d = −g with
the intercept eliminated from W, by the Lanczos process: it needs only products with K, and the size of its
residual is the duality gap. Under squared loss neither W nor g depends on alpha, so one Lanczos basis
serves a whole path.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riskmin._types import Array
from riskmin.hypotheses.rank import pseudo_solve
from riskmin.losses.risk import Evaluation
from riskmin.problem.problem import CONVERGED, FLOOR, TINY, Fit, Problem, Stop
from riskmin.solvers.descent import Descent, Point, Step, descend

# A basis restarts at 128 MB, or at so many vectors if that is more.
_BASIS_VALUES = 2**24
_SHORTEST_BASIS = 50

_FIRST_ROOM = 32  # Vectors. It doubles as needed.
_ROUGHEST = 0.1  # A step's own gap, as a share of its gain.
_MARGIN = 0.7  # Of the tolerance, so that the certificate agrees.


class Lanczos:
    """The Newton system at one point, and a basis of its Krylov space that grows on demand."""

    def __init__(self, problem: Problem, beta: Array, at: Evaluation) -> None:
        self.gram = problem.gram
        self.shape = beta.shape
        self.curvature = at.curvature.floored(FLOOR)
        hessian = self.curvature.of_intercept() * self.gram.intercept
        self.inverse = np.array([pseudo_solve(hessian, unit) for unit in np.eye(len(hessian))])
        weighted = problem.risk.weighted(at.slopes)
        self.shift = -self._intercept(weighted)
        self.gain = -float(np.sum(self.shift * weighted.sum(axis=0)))
        self.most = min(beta.size + 1, max(_SHORTEST_BASIS, _BASIS_VALUES // beta.size))
        self.vectors, self.images = np.empty((2, _FIRST_ROOM, beta.size))
        self.rounding = np.finfo(float).epsneg * float(self.gram.diagonal.sum())
        self.diagonal: list[float] = []
        self.norms: list[float] = []
        self._append(
            -(
                weighted + self.curvature.apply(self.shift + np.zeros(self.shape)) + problem.alpha * beta
            ).ravel()
        )

    def _intercept(self, weighted: Array) -> Array:
        return np.asarray(self.inverse.dot(np.atleast_1d(weighted.sum(axis=0))))

    def _append(self, vector: Array) -> None:
        count = len(self.norms)
        image = self.gram.product(vector.reshape(self.shape)).ravel()
        square = float(vector @ image)
        self.norms.append(math.sqrt(square) if square > self.rounding * (vector @ vector) else 0.0)
        if count == len(self.vectors):
            self.vectors, self.images = (
                np.vstack([part, np.empty_like(part)]) for part in (self.vectors, self.images)
            )
        if self.norms[-1]:
            self.vectors[count], self.images[count] = vector / self.norms[-1], image / self.norms[-1]

    def _extend(self) -> None:
        count = len(self.norms)
        image = self.images[count - 1].reshape(self.shape)
        vector = self.curvature.apply(image - self._intercept(self.curvature.apply(image))).ravel()
        self.diagonal.append(max(float(vector @ image.ravel()), 0.0))
        vector -= self.diagonal[-1] * self.vectors[count - 1]
        if count > 1:
            vector -= self.norms[-1] * self.vectors[count - 2]
        self._append(vector - (self.images[:count] @ vector) @ self.vectors[:count])

    def solve(self, alpha: float, objective: float, forcing: float, stop: Stop) -> Step:
        """Go on until the model's gap is within the tolerance of `objective`, or `forcing` times the gain."""
        residual = self.norms[0]
        pivot = math.inf
        gain = self.gain
        count = 0
        while count < self.most and residual**2 / (2 * alpha) > max(
            stop.tolerance * max(objective - gain / 2, FLOOR * objective) / 2, forcing * gain
        ):
            if count == len(self.diagonal):
                if stop.expired():
                    break
                self._extend()
            pivot = self.diagonal[count] + alpha - self.norms[count] ** 2 / pivot
            if not 2 * pivot > alpha:  # Exactly, it is at least alpha. The rest of the basis is rounding.
                break
            gain = gain + residual**2 / pivot
            count = count + 1
            residual *= self.norms[count] / pivot
        weights = np.zeros(max(count, 2))
        weights[0] = self.norms[0] if count else 0.0
        if count > 1:
            beside = np.array(self.norms[1:count])
            *_, weights, _ = lapack.dgtsv(beside, np.array(self.diagonal[:count]) + alpha, beside, weights)
        elif count == 1:
            weights /= self.diagonal[0] + alpha
        step, change = (
            (weights[:count] @ part[:count]).reshape(self.shape) for part in (self.vectors, self.images)
        )
        shift = self.shift - self._intercept(self.curvature.apply(change))
        return Step(np.concatenate([shift.reshape(1, *self.shape[1:]), step]), change + shift, gain)


class RidgeMemory(NamedTuple):
    """The Newton system at the intercept-only model, and the last alpha that it served."""

    system: Lanczos
    origin: Fit
    objective: float
    alpha: float


def kernel_ridge(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Solve a quadratic risk from the intercept-only model, on the basis that earlier alphas have left."""
    problem.gram.store(np.float64)
    memory = start.memory if isinstance(start.memory, RidgeMemory) else None
    if memory is None:
        origin = problem.null_fit()
        at = problem.risk.evaluate(origin.scores)
        memory = RidgeMemory(Lanczos(problem, origin.coefficients[1:], at), origin, at.value, problem.alpha)
    elif memory.alpha == problem.alpha:  # The certificate was not content.
        return kernel_newton(problem, start, stop)
    step = memory.system.solve(problem.alpha, memory.objective, 0.0, stop)
    origin = memory.origin
    memory = memory._replace(alpha=problem.alpha)
    reason = stop.reason(0, CONVERGED)
    fit = Fit(origin.coefficients + step.coefficients, origin.scores + step.scores, None, memory, 0, reason)
    return fit if len(memory.system.diagonal) < memory.system.most else kernel_newton(problem, fit, stop)


class _KernelDescent(Descent):
    def __init__(self, problem: Problem, start: Fit, stop: Stop) -> None:
        self.problem = problem
        self.stop = stop
        self.theta = start.coefficients
        self.scores = start.scores
        self.at = problem.risk.evaluate(start.scores)
        self.objective = self.at.value + self._penalty(self.theta, self.theta, self.scores) / 2

    def _penalty(self, theta: Array, other: Array, scores: Array) -> float:
        """Return alpha times the inner product of two functions, given the second one's scores."""
        return self.problem.alpha * float(np.vdot(theta[1:], scores - other[0]))

    def propose(self) -> Step | None:
        system = Lanczos(self.problem, self.theta[1:], self.at)
        alpha = self.problem.alpha
        objective = max(self.objective, TINY)
        if system.gain + system.norms[0] ** 2 / (2 * alpha) <= _MARGIN * self.stop.tolerance * objective:
            return None
        return system.solve(alpha, objective, min(_ROUGHEST, self.last_gain / objective), self.stop)

    def along(self, step: Step, length: float) -> Point:
        risk = self.problem.risk
        theta = self.theta + length * step.coefficients
        scores = self.scores + length * step.scores
        at = risk.evaluate(scores)
        slope = np.vdot(at.slopes, risk.weighted(step.scores)) + self._penalty(theta, *step[:2])
        return Point(length, at.value + self._penalty(theta, theta, scores) / 2, float(slope), scores, at)

    def move(self, step: Step, point: Point) -> bool:
        self.theta = self.theta + point.length * step.coefficients
        self.scores = point.scores
        self.at = point.at
        return False


def kernel_newton(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run Newton steps until the gap is within the tolerance."""
    problem.gram.store(np.float64)
    run = _KernelDescent(problem, start, stop)
    ending = descend(run, stop, start.steps)
    return Fit(run.theta, run.scores, None, start.memory, *ending)
