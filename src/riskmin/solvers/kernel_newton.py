"""Minimize  Σ sᵢ·loss(yᵢ, (Kβ)ᵢ + b) + ½·alpha·βᵀKβ  for a smooth loss.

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
from riskmin.losses import Local, Squared
from riskmin.problem import Fit, Problem, Stop
from riskmin.problem.curvature import Curvature
from riskmin.problem.dual_point import pseudo_solve
from riskmin.solvers.line_search import Trial, search_line

_BASIS_VALUES = 2**24


class Lanczos:
    """The Newton system at one point, and a basis of its Krylov space that grows on demand."""

    def __init__(self, problem: Problem, beta: Array, local: Local) -> None:
        self.gram, self.shape = problem.gram, beta.shape
        floor = 0 if problem.outputs > 1 else 1e-10 * (problem.weights @ local.curvature or 1.0)
        self.curvature = Curvature(problem.weights, local.curvature + floor)
        hessian = self.curvature.of_intercept()
        inverse = (
            1 / hessian
            if len(hessian) == 1
            else np.array([pseudo_solve(hessian, unit) for unit in np.eye(len(hessian))])
        )
        self.inverse = inverse * self.gram.intercept
        pull = problem.weighted(local.gradient)
        self.shift = -self._intercept(pull)
        self.gain = -float(np.sum(self.shift * pull.sum(axis=0)))
        self.most = min(beta.size + 1, max(50, _BASIS_VALUES // beta.size))
        self.vectors, self.images = np.empty((2, 32, beta.size))
        self.rounding = 1e-16 * float(self.gram.diagonal.sum())
        self.diagonal: list[float] = []
        self.norms: list[float] = []
        self._append(
            -(pull + self.curvature.apply(self.shift + np.zeros(self.shape)) + problem.alpha * beta).ravel()
        )

    def _intercept(self, pull: Array) -> Array:
        return np.asarray(self.inverse.dot(np.atleast_1d(pull.sum(axis=0))))

    def _append(self, vector: Array) -> None:
        count, image = len(self.norms), self.gram.product(vector.reshape(self.shape)).ravel()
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

    def solve(self, alpha: float, objective: float, forcing: float, stop: Stop) -> tuple[Array, Array, float]:
        """Return the step in the coefficients and in the scores, and the gain that it promises.

        It ends when the model's gap is within the tolerance of `objective`, or is `forcing` times the gain.
        """
        residual, pivot, gain, count = self.norms[0], math.inf, self.gain, 0
        while count < self.most and residual**2 / (2 * alpha) > max(
            0.5 * stop.tolerance * max(objective - gain / 2, 1e-10 * objective), forcing * gain
        ):
            if count == len(self.diagonal):
                if stop.expired():
                    break
                self._extend()
            pivot = max(self.diagonal[count] + alpha - self.norms[count] ** 2 / pivot, alpha)
            gain, count = gain + residual**2 / pivot, count + 1
            residual *= self.norms[count] / pivot
        weights = np.zeros(max(count, 2))
        weights[0] = self.norms[0] if count else 0.0
        if count > 1:
            beside = np.array(self.norms[1:count])
            weights = lapack.dgtsv(beside, np.array(self.diagonal[:count]) + alpha, beside, weights)[3]
        elif count == 1:
            weights /= self.diagonal[0] + alpha
        step, change = (
            (weights[:count] @ part[:count]).reshape(self.shape) for part in (self.vectors, self.images)
        )
        shift = self.shift - self._intercept(self.curvature.apply(change))
        return np.concatenate([shift.reshape(1, *self.shape[1:]), step]), change + shift, gain


class RidgeMemory(NamedTuple):
    """The Newton system at the intercept-only model, and the last alpha that it served."""

    system: Lanczos
    origin: Fit
    objective: float
    alpha: float


def _ridge(problem: Problem, memory: RidgeMemory | None, stop: Stop) -> Fit:
    if memory is None:
        origin = problem.null_fit()
        local = problem.evaluate(origin.scores)
        system = Lanczos(problem, origin.coefficients[1:], local)
        memory = RidgeMemory(system, origin, float(problem.weights @ local.values), problem.alpha)
    step, change, _ = memory.system.solve(problem.alpha, memory.objective, 0.0, stop)
    origin = memory.origin
    return Fit(origin.coefficients + step, origin.scores + change, None, memory._replace(alpha=problem.alpha))


def _search(
    problem: Problem, fit: Fit, step: Array, change: Array, objective: float, gain: float
) -> Trial | None:
    beta, kernel_change = fit.coefficients[1:], change - step[0]
    norm, cross = np.vdot(beta, fit.scores - fit.coefficients[0]), np.vdot(beta, kernel_change)
    square, weighted_change = np.vdot(step[1:], kernel_change), problem.weighted(change)

    def evaluate(length: float) -> Trial:
        scores = fit.scores + length * change
        local = problem.evaluate(scores)
        value = problem.weights @ local.values + 0.5 * problem.alpha * (
            norm + length * (2 * cross + length * square)
        )
        slope = np.vdot(local.gradient, weighted_change) + problem.alpha * (cross + length * square)
        return Trial(length, float(value), float(slope), scores, local)

    return search_line(evaluate, objective, -gain, 0.5)


def kernel_newton(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run Newton steps until the gap is within the tolerance."""
    problem.gram.store(np.float64)
    memory, fit = start.memory if isinstance(start.memory, RidgeMemory) else None, start
    if isinstance(problem.loss, Squared) and (memory is None or memory.alpha != problem.alpha):
        fit = _ridge(problem, memory, stop)
        if len(fit.memory.system.diagonal) < fit.memory.system.most:
            return fit
    local = problem.evaluate(fit.scores)
    norm = np.vdot(fit.coefficients[1:], fit.scores - fit.coefficients[0])
    objective, last_gain = float(problem.weights @ local.values + 0.5 * problem.alpha * norm), np.inf
    for _ in range(10 if stop.brief else 200):
        system = Lanczos(problem, fit.coefficients[1:], local)
        if (
            stop.expired()
            or system.gain + system.norms[0] ** 2 / (2 * problem.alpha) <= 0.7 * stop.tolerance * objective
        ):
            break
        step, change, gain = system.solve(
            problem.alpha, objective, min(0.1, last_gain / (objective or 1)), stop
        )
        trial = _search(problem, fit, step, change, objective, gain) if gain > 0 else None
        if trial is None:
            break
        fit = Fit(fit.coefficients + trial.length * step, trial.scores, None, fit.memory)
        if trial.objective >= objective * (1 - 1e-15) and gain > 0.25 * last_gain:
            break
        local, objective, last_gain = trial.local, max(trial.objective, 1e-300), gain
    return fit
