"""The regularizer  Σ l1ⱼ|θⱼ| + ½l2ⱼθⱼ²,  with its proximal steps."""

from functools import cached_property
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.penalties.regularizer import Quadratic, Regularizer

WORK_BETWEEN_CHECKS = 3e8  # Multiplications in one compiled call: a fraction of a second.
_MOST_CALLS = 300  # For one alpha.


def elastic(l1: Array, l2: Array, scales: Array | None = None) -> Regularizer:
    """Return the simplest regularizer with these strengths."""
    return Elastic(l1, l2, scales) if l1.any() else Regularizer(l2, scales)


class Elastic(Regularizer):
    smooth = False
    limits = np.zeros((0, 2))  # A subclass may give each entry a lower and an upper bound.

    def __init__(self, l1: Array, l2: Array, scales: Array | None = None) -> None:
        super().__init__(l2, scales)
        self.l1 = l1

    @cached_property
    def selectable(self) -> Array:
        return np.asarray(self.l1 > 0)

    @property
    def free(self) -> Array:
        return np.asarray(~self.selectable & (self.curvature == 0))

    def scaled(self, alpha: float, outputs: int = 1) -> Regularizer:
        l1 = (alpha * self.l1).repeat(outputs)
        l2 = (alpha * self.curvature).repeat(outputs)
        return elastic(l1, l2)

    def take(self, entries: Array | slice) -> Regularizer:
        return elastic(self.l1[entries], self.curvature[entries])

    def stiffened(self, curvature: Array) -> Regularizer:
        return Elastic(self.l1, self.curvature + curvature)

    def _kinks(self, theta: Array) -> float:
        return float(self.l1 @ np.abs(theta))

    def kinks(self) -> Array:
        return self.l1

    def value(self, theta: Array) -> float:
        return self._kinks(theta) + super().value(theta)

    def gradient(self, theta: Array) -> Array:
        return np.asarray(self.l1 * np.sign(theta) + self.curvature * theta)

    def slope(self, theta: Array, step: Array) -> float:
        return float((self.l1 * np.sign(np.where(theta == 0, -step, theta)) + self.curvature * theta) @ step)

    def descent(self, theta: Array, gradient: Array, step: Array) -> float:
        moved = theta + step  # Where the sign holds, the step itself is the change, free of cancellation.
        change = np.where(moved * theta > 0, np.sign(theta) * step, abs(moved) - abs(theta))
        return super().descent(theta, gradient, step) - float(self.l1 @ change)

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(np.divide(1, self.l1, out=np.zeros(len(self.l1)), where=self.selectable))

    def dual_norms(self, correlations: Array) -> Array:
        return np.asarray((np.abs(correlations).T * self._inverse).T)

    def shrinkage(self, theta: Array, correlation: Array) -> float:
        return 1 / float(self.dual_norms(correlation).max(initial=1.0, where=self.curvature == 0))

    def _held(self, theta: Array, correlation: Array) -> Array:
        """Return the part of the correlation that the kinks take up."""
        return np.asarray(np.minimum(np.maximum(correlation, -self.l1), self.l1))

    def slack(self, theta: Array, correlation: Array) -> float:
        held = self._held(theta, correlation)
        return self._kinks(theta) - float(held @ theta) + super().slack(theta, correlation - held)

    def proximal_step(self, model: Quadratic, damping: Array) -> Array:
        damped = np.ascontiguousarray(model.hessian + np.diag(damping))
        own = Quadratic(damped, model.gradient.copy(), model.theta.copy(), *model[3:])
        return np.asarray(self.proximal_path(own, np.ones(1))[0] - model.theta)

    def proximal_path(self, model: Quadratic, alphas: Array) -> Array:
        from riskmin._loops.active_set import solve_path

        memory = {} if model.memory is None else model.memory
        room = model.hessian.shape[1]
        if not memory:  # The Cholesky factor of the support, its columns, and their number.
            memory.update(factor=np.empty((room, room)), order=np.empty(room, np.int64), count=0)
        out = np.empty((len(alphas), len(model.theta)))
        done = 0
        calls = 0
        while done < len(alphas):
            finished, memory["count"] = solve_path(
                *model[:3], self.l1, self.curvature, self.limits, alphas[done:], model.tolerance,
                memory["factor"], memory["order"], memory["count"], WORK_BETWEEN_CHECKS, out[done:],
            )  # fmt: skip
            done = done + finished
            calls = 0 if finished else calls + 1
            if done < len(alphas) and (model.expired() or calls > _MOST_CALLS):
                out[done:] = model.theta
                break
        return self.clip(out.T).T

    def coordinate_step(
        self, columns: tuple[Any, ...], gradient: Array, theta: Array, damping: Array, accuracy: float
    ) -> tuple[Array, Array]:
        from riskmin._loops.column_lasso import descend

        moved = theta.copy()
        change = np.zeros(columns[3].shape)
        terms = np.array([gradient, self.l1, self.curvature, damping])
        limits = accuracy**2, WORK_BETWEEN_CHECKS / 3
        descend(columns, terms, self.limits, moved, change, *limits)
        return moved - theta, change
