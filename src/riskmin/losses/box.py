"""The conjugate of a loss made of straight and parabolic pieces, and the risk of such a loss.

The loss is  max over u in [low, high] of  u·(f − target) − ε|u| − q·u²/2,  so a `Box` says all there is to
say about it, and one solver serves them all. The maximizer u is the loss's slope.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.base import Local, Loss, is_plain
from riskmin.losses.curvature import Curvature
from riskmin.losses.risk import DualPoint, Evaluation, Risk


class Box(NamedTuple):
    """The conjugate  target·u + epsilon·|u| + quadratic·u²/2  on [low, high]."""

    target: Array
    epsilon: float
    quadratic: float
    low: Array
    high: Array

    def evaluate(self, f: Array) -> Local:
        """Return the loss and its derivatives. At a kink the slope is 0."""
        from riskmin._loops.box import evaluate_box

        return Local(*evaluate_box(*self, f if is_plain(f) else np.array(f, float)))

    def clip(self, u: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(u, self.low), self.high))

    def slack(self, f: Array, u: Array) -> Array:
        """Return value + conjugate − u·f for u in the box, in a form that a common offset cannot spoil."""
        reached = u * (f - self.target - 0.5 * self.quadratic * u) - self.epsilon * np.abs(u)
        return np.asarray(self.evaluate(f).values - reached)

    def best_shift(self, f: Array, weights: Array) -> float:
        """Return the constant to add to f for the least risk; the midpoint if several tie. For q = 0."""
        residuals = self.target - f
        if self.epsilon > 0:
            kinks = np.concatenate([residuals - self.epsilon, residuals + self.epsilon])
            jumps = np.concatenate([-weights * self.low, weights * self.high])
        else:
            kinks = residuals
            jumps = weights * (self.high - self.low)
        if jumps.min() == 0:
            kinks = kinks[jumps > 0]
            jumps = jumps[jumps > 0]
        if uneven := jumps.min() < jumps.max():  # Equal ones need no order.
            order = np.argsort(kinks)
            kinks = kinks[order]
            jumps = jumps[order]
        climbed = np.cumsum(jumps)
        needed = -(weights @ self.low)
        ends = np.searchsorted(climbed, [needed * (1 - 1e-11), needed * (1 + 1e-11)])
        ends = np.minimum(ends, len(kinks) - 1)
        return float((kinks if uneven else np.partition(kinks, ends))[ends].mean())


class BoxRisk(Risk):
    """The offset is part of the box's target."""

    box: Box

    def __init__(self, loss: Loss, observed: Observed, total_weight: float, box: Box) -> None:
        super().__init__(loss, observed, total_weight)
        self.box = box if observed.offset is None else box._replace(target=box.target - observed.offset)

    def smoothed(self, width: float, center: Array) -> "BoxRisk":
        """Return this with width·(u − center)²/2 added to the conjugate, which rounds off each kink."""
        other = copy(self)
        box = self.box
        other.box = box._replace(target=box.target - width * center, quadratic=box.quadratic + width)
        return other

    def evaluate(self, scores: Array) -> Evaluation:
        values, slopes, curvature = self.box.evaluate(scores)
        return Evaluation(float(self.weights @ values), slopes, Curvature(self.weights, curvature))

    def slack(self, scores: Array, slopes: Array) -> float:
        """Return the risk's share of the duality gap, for slopes in the box."""
        return float(self.weights @ self.box.slack(scores, slopes))

    def reach(self, scores: Array | float) -> float:
        """Return the rounding at which a typical row's residual just takes its slope across the box."""
        box = self.box
        return float(self.weights @ (np.abs(scores - box.target) / (box.high - box.low)) / self.weights.sum())

    @cached_property
    def best_constant(self) -> float | Array:
        if self.box.quadratic == 0:
            return self.box.best_shift(np.zeros(self.shape), self.weights)
        return float(self.box.target[0]) if np.ptp(self.box.target) == 0 else super().best_constant

    def dual_point(self, scores: Array, guess: Array | None = None) -> DualPoint:
        return _BoxPoint(self, scores, None if guess is None else self.box.clip(guess))


class _BoxPoint(DualPoint):
    risk: BoxRisk

    def room(self, push: Array | None = None) -> Curvature:
        box = self.risk.box
        u = self.slopes
        below = u - box.low
        above = box.high - u
        if push is None:  # The kink of ε|u| at 0 makes a move across it dear.
            room = np.minimum(np.minimum(below, above), np.abs(u) if box.epsilon > 0 else np.inf)
        else:
            room = np.minimum(np.where(push > 0, below, above), np.abs(u).max())
        return Curvature(self.risk.weights, room)

    def move(self, room: Curvature, change: Array) -> None:
        self.slopes = self.risk.box.clip(self.slopes - room.times(change))

    def slack(self, factor: float) -> float:
        return self.risk.slack(self.scores, factor * self.slopes)
