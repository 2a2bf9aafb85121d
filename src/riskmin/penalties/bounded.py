"""The elastic regularizer inside a box, and infinite outside it.

A bound that θ touches takes up any correlation that pushes against it, at no cost in the duality gap. The
others are passed over, which only lowers the dual. So the gap is the elastic one of what is left.
"""

from functools import cached_property

import numpy as np

from riskmin._types import Array
from riskmin.penalties.elastic import Elastic, elastic
from riskmin.penalties.regularizer import Regularizer


def bounded(l1: Array, l2: Array, limits: Array, scales: Array | None = None) -> Regularizer:
    """Return the simplest regularizer with these strengths and a row (lower, upper) for each entry."""
    return Bounded(l1, l2, limits, scales) if np.isfinite(limits).any() else elastic(l1, l2, scales)


class Bounded(Elastic):
    def __init__(self, l1: Array, l2: Array, limits: Array, scales: Array | None) -> None:
        super().__init__(l1, l2, scales)
        self.limits = np.ascontiguousarray(limits)
        (self.lower, self.upper) = limits.T

    @cached_property
    def _unbounded(self) -> Array:
        return np.asarray(np.isinf(self.limits).all(axis=1))

    @property
    def free(self) -> Array:
        return np.asarray(super().free & self._unbounded)

    def loose(self, theta: Array, correlation: Array) -> Array:
        pressed = np.where(correlation > 0, theta >= self.upper, theta <= self.lower)
        return np.asarray(super().free & ~pressed)

    def scaled(self, alpha: float, outputs: int = 1) -> Regularizer:
        terms = alpha * self.l1, alpha * self.curvature, self.limits
        return bounded(*(term.repeat(outputs, axis=0) for term in terms))

    def take(self, entries: Array | slice) -> Regularizer:
        return bounded(self.l1[entries], self.curvature[entries], self.limits[entries])

    def stiffened(self, curvature: Array) -> Regularizer:
        return Bounded(self.l1, self.curvature + curvature, self.limits, None)

    def emptied(self) -> Regularizer:
        limits = np.where(self.selectable[:, None], self.clip(np.zeros(len(self.l1)))[:, None], self.limits)
        return Bounded(0 * self.l1, self.curvature * ~self.selectable, limits, None)

    def clip(self, theta: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(theta.T, self.lower), self.upper).T)

    def moving(self, theta: Array) -> Array:
        entries = super().moving(theta)
        return np.asarray(entries[((self.lower < theta) & (theta < self.upper))[entries]])

    def centred(self, theta: Array) -> Array:
        return np.where(self._unbounded.reshape(theta.shape), super().centred(theta), theta)

    def value(self, theta: Array) -> float:
        return np.inf if np.any((theta < self.lower) | (theta > self.upper)) else super().value(theta)

    def dual_norms(self, correlations: Array) -> Array:
        has_room = np.where(correlations.T > 0, self.upper > 0, self.lower < 0).T
        return np.asarray(super().dual_norms(correlations) * has_room)

    def _left(self, theta: Array, correlation: Array) -> Array:
        """Return what the bounds do not take up."""
        own = self.gradient(theta)
        return np.where(
            np.where(correlation > own, theta >= self.upper, theta <= self.lower), own, correlation
        )

    def shrinkage(self, theta: Array, correlation: Array) -> float:
        norms = super().dual_norms(self._left(theta, correlation))
        return 1 / float(norms.max(initial=1.0, where=self.curvature == 0))

    def slack(self, theta: Array, correlation: Array) -> float:
        return super().slack(theta, self._left(theta, correlation))
