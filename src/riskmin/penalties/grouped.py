"""The regularizer  Σ_g weight_g·‖units·θ_g‖ + Σ l1ⱼ|θⱼ| + ½l2ⱼθⱼ²,  with its proximal steps.

Sweeps over the groups find the support quickly but crawl on correlated columns. So once they have spent what
Newton's method costs, it runs on the support, where the objective is smooth.
"""

from functools import cached_property
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.penalties.elastic import WORK_BETWEEN_CHECKS, Elastic, elastic
from riskmin.penalties.regularizer import Quadratic, Regularizer, solve_definite

_ROUNDING = 1e-15
_MOST_ROOT_STEPS = 100  # Towards a sparse group's dual norm. They are mostly under ten.

# Newton's method costs, in multiplications of a sweep: so much, more for each cell of the support's rows, and
# a share of the support's size cubed.
_NEWTON_COST = 2e6
_CELL_COST = 60
_FACTOR_COST = 0.25

_MOST_ROUNDS = 200
_MOST_STEPS = 100
_MOST_HALVINGS = 30
_SETTLED = 1e-8  # Newton's method ends with a gain below this share of its first.


def grouped(
    labels: Array, weights: Array, units: Array, l1: Array, l2: Array, scales: Array | None = None
) -> Regularizer:
    """Return the simplest regularizer with these terms, of which each has one for every entry."""
    return Grouped(labels, weights, units, l1, l2, scales) if weights.any() else elastic(l1, l2, scales)


class Grouped(Elastic):
    """Entries with the same label form a group, and share its weight. One of weight 0 must be alone."""

    def __init__(
        self, labels: Array, weights: Array, units: Array, l1: Array, l2: Array, scales: Array | None
    ) -> None:
        super().__init__(l1, l2, scales)
        self.labels = labels
        self.weights = weights
        self.units = units

    @cached_property
    def _layout(self) -> tuple[Array, Array, Array]:
        """The entries in the order of their groups, where each group starts there, and each entry's group."""
        _, groups, sizes = np.unique(self.labels, return_inverse=True, return_counts=True)
        return np.argsort(groups, kind="stable"), np.append(0, np.cumsum(sizes)), groups

    def _totals(self, values: Array) -> Array:
        """Return for each entry the sum over its group. Entries run along the last axis."""
        members, starts, groups = self._layout
        return np.add.reduceat(values.take(members, -1), starts[:-1], -1).take(groups, -1)

    def _norms(self, theta: Array) -> Array:
        return np.asarray(np.sqrt(self._totals((self.units * theta) ** 2)))

    def _over(self, norms: Array) -> Array:
        """Return weight·unit²/norm, or 0 where that is 0. Times θ, it is the gradient of the norms."""
        return np.asarray(self.weights * self.units**2 / np.where(norms > 0, norms, np.inf))

    @cached_property
    def selectable(self) -> Array:
        return np.asarray(self.weights > 0)

    def scaled(self, alpha: float, outputs: int = 1) -> Regularizer:
        weights = alpha * np.sqrt(outputs) * self.weights  # A group takes in all outputs, and grows by them.
        terms = self.labels, weights, self.units, alpha * self.l1, alpha * self.curvature
        labels, *rest = (term.repeat(outputs) for term in terms)
        return grouped(np.where(rest[0] > 0, labels, -1 - np.arange(len(labels))), *rest)

    def take(self, entries: Array | slice) -> Regularizer:
        terms = self.labels, self.weights, self.units, self.l1, self.curvature
        return grouped(*(term[entries] for term in terms))

    def whole(self, entries: Array) -> Array:
        groups = self._layout[2]
        chosen = np.zeros(len(self.labels), bool)
        chosen[groups[entries]] = True
        return np.flatnonzero(chosen[groups])

    def moving(self, theta: Array) -> Array:
        on_kink = np.where(self.l1 > 0, theta, self._norms(theta)) == 0
        return np.flatnonzero(~(on_kink & self.selectable))

    def stiffened(self, curvature: Array) -> Regularizer:
        return Grouped(self.labels, self.weights, self.units, self.l1, self.curvature + curvature, None)

    def _kinks(self, theta: Array) -> float:
        return float((self._over(self._norms(theta)) * theta) @ theta) + super()._kinks(theta)

    def gradient(self, theta: Array) -> Array:
        return np.asarray(self._over(self._norms(theta)) * theta + super().gradient(theta))

    def slope(self, theta: Array, step: Array) -> float:
        side = np.where(self._norms(theta) > 0, theta, -step)
        return float((self._over(self._norms(side)) * side) @ step) + super().slope(theta, step)

    def descent(self, theta: Array, gradient: Array, step: Array) -> float:
        both = self._norms(theta) + self._norms(theta + step)  # ‖a‖ − ‖b‖ = (‖a‖² − ‖b‖²)/(‖a‖ + ‖b‖).
        return super().descent(theta, gradient, step) - float((self._over(both) * (2 * theta + step)) @ step)

    def dual_norms(self, correlations: Array) -> Array:
        """Solve ‖shrunk(z, alpha·l1)‖ = alpha·weight. It is convex, so Newton's method climbs to the root."""
        sizes = np.abs(correlations.T) / self.units
        l1 = self.l1 / self.units
        weights = np.where(self.selectable, self.weights, np.inf)
        if not l1.any():
            return np.asarray((np.sqrt(self._totals(sizes**2)) / weights).T)
        alphas = np.zeros(sizes.shape)
        for _ in range(_MOST_ROOT_STEPS):
            shrunk = np.maximum(sizes - alphas * l1, 0)
            norms = np.sqrt(self._totals(shrunk**2))
            fall = self._totals(shrunk * l1) / np.where(norms > 0, norms, 1) + weights
            step = (norms - alphas * self.weights) / fall
            alphas += step
            if np.all(step <= _ROUNDING * alphas):
                break
        return alphas.T

    def _held(self, theta: Array, correlation: Array) -> Array:
        rest = (correlation - self.curvature * theta) * self.selectable
        return np.asarray(rest / np.maximum(self.dual_norms(rest), 1))

    def _terms(self, alpha: float, last: Array) -> Array:
        return np.array([alpha * self.weights, self.units, alpha * self.l1, alpha * self.curvature, last])

    def proximal_path(self, model: Quadratic, alphas: Array) -> Array:
        from riskmin._loops.group_lasso import sweep_groups

        hessian, gradient, theta = model[:3]
        # An entry may be off by a share of its threshold, and a free one as far as the weakest other.
        roots = np.sqrt(np.abs(hessian.diagonal()))
        thresholds = self.weights * self.units + self.l1
        thresholds = thresholds / np.sqrt(self._totals(np.ones(len(theta))))
        weakest = 1 / np.max(roots[self.selectable] / thresholds[self.selectable], initial=_ROUNDING)
        allowed = max(model.tolerance, _ROUNDING) * np.where(self.selectable, thresholds, weakest * roots)
        out = np.empty((len(alphas), len(theta)))
        before = np.array([theta, gradient])
        for row, alpha in zip(out, alphas.tolist(), strict=True):
            last = np.array([theta, gradient])
            terms = self._terms(alpha, alpha * allowed)
            stalls = 0
            guess = 2 * last - before
            before = last
            for _ in range(_MOST_ROUNDS):
                support = float(np.count_nonzero(theta))
                cost = _NEWTON_COST + _CELL_COST * support * len(theta) + _FACTOR_COST * support**3
                if model.expired() or sweep_groups(*model[:3], *self._layout[:2], terms, guess, cost):
                    break
                at_alpha = Grouped(self.labels, terms[0], self.units, terms[2], terms[3], None)
                stalls += not at_alpha._newton(model)
                if stalls > 1:
                    break
            row[:] = theta
        return out

    def _newton(self, model: Quadratic) -> bool:
        """Minimize on the support, which loses what reaches 0. Return whether that gained beyond rounding."""
        hessian = model.hessian[:, : len(model.theta)]
        gradient = model.gradient
        theta = model.theta
        rounding = _ROUNDING**2 * float(np.sqrt(np.abs(hessian.diagonal())) @ np.abs(theta)) ** 2
        most = 0.0
        for _ in range(_MOST_STEPS):
            entries = self.moving(theta)
            norms = self._norms(theta)
            if not len(entries) or model.expired():
                break
            parabolas = self._over(norms)
            rows = hessian[entries]
            radial = (np.sqrt(parabolas) * self.units * theta / np.where(norms > 0, norms, 1))[entries]
            together = self.labels[entries, None] == self.labels[entries]
            step = np.zeros(len(theta))
            step[entries] = -solve_definite(
                rows[:, entries] - np.outer(radial, radial) * together,
                (parabolas + self.curvature)[entries],
                (gradient + self.gradient(theta))[entries],
            )
            # The length at which each entry, or its group along its own direction, reaches 0.
            inward = -self._totals(self.units**2 * theta * step) * self.selectable
            reach = np.divide(norms**2, inward, out=np.full(len(theta), np.inf), where=inward > 0)
            crosses = (self.l1 > 0) & (theta * step < 0)
            reach[crosses] = np.minimum(reach[crosses], -theta[crosses] / step[crosses])
            first = min(1.0, float(reach.min()))
            for length in [1.0] * (first < 1) + [first / 2**halvings for halvings in range(_MOST_HALVINGS)]:
                move = np.where(reach <= length, -theta, length * step)
                change = move[entries] @ rows
                if (gain := self.descent(theta, gradient + (change + self.curvature * move) / 2, move)) > 0:
                    break
            else:
                break
            theta += move
            gradient += change
            most = max(most, gain)
            if gain <= max(_SETTLED * most, rounding) and length < reach.min():
                break
        return most > rounding

    def coordinate_step(
        self, columns: tuple[Any, ...], gradient: Array, theta: Array, damping: Array, accuracy: float
    ) -> tuple[Array, Array]:
        from riskmin._loops.column_lasso import descend_groups

        moved = theta.copy()
        change = np.zeros(columns[3].shape)
        terms = np.array([gradient, self.l1, self.curvature, damping, self.weights, self.units])
        descend_groups(columns, terms, *self._layout[:2], moved, change, accuracy**2, WORK_BETWEEN_CHECKS)
        return moved - theta, change
