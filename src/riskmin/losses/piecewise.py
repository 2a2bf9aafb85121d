"""Losses made of straight and parabolic pieces.

Each is  max over u in [low, high] of  u·(f − y) − ε|u| − q·u²/2,  so a `Box` says all there is to say
about it, and one solver serves them all. The maximizer u is the loss's slope.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from riskmin._names import check_number
from riskmin._types import Array
from riskmin.losses.base import Local, Loss, weighted_mean


def _is_plain(values: Array) -> bool:
    """Whether compiled code takes this as it is. Another layout would compile it again."""
    return isinstance(values, np.ndarray) and values.dtype == float and values.flags.carray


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

        return Local(*evaluate_box(*self, f if _is_plain(f) else np.array(f, float)))

    def smoothed(self, width: float, center: Array) -> "Box":
        """Return the box with width·(u − center)²/2 added, up to a constant. That rounds off each kink."""
        return self._replace(target=self.target - width * center, quadratic=self.quadratic + width)

    def slack(self, f: Array, u: Array) -> Array:
        """Return value + conjugate − u·f for u in the box, in a form that a common offset cannot spoil."""
        reached = u * (f - self.target - 0.5 * self.quadratic * u) - self.epsilon * np.abs(u)
        return np.asarray(self.evaluate(f).values - reached)

    def reach(self, f: Array | float, weights: Array) -> float:
        """Return the rounding at which a typical row's residual just takes its slope across the box."""
        return float(weights @ (np.abs(f - self.target) / (self.high - self.low)) / weights.sum())

    def best_shift(self, f: Array, weights: Array) -> float:
        """Return the constant to add to f for the least risk; the midpoint if several tie. For q = 0."""
        residuals = self.target - f
        if self.epsilon > 0:
            kinks = np.concatenate([residuals - self.epsilon, residuals + self.epsilon])
            jumps = np.concatenate([-weights * self.low, weights * self.high])
        else:
            kinks, jumps = residuals, weights * (self.high - self.low)
        if jumps.min() == 0:
            kinks, jumps = kinks[jumps > 0], jumps[jumps > 0]
        if jumps.min() == jumps.max():  # They need no order, and sorting alone is several times quicker.
            kinks = np.sort(kinks)
        else:
            order = np.argsort(kinks)
            kinks, jumps = kinks[order], jumps[order]
        climbed, needed = np.cumsum(jumps), -(weights @ self.low)
        ends = np.searchsorted(climbed, [needed * (1 - 1e-11), needed * (1 + 1e-11)])
        return float(kinks[np.minimum(ends, len(kinks) - 1)].mean())


class PiecewiseLoss(Loss):
    """A loss that is given by its box."""

    @abstractmethod
    def box(self, y: Array) -> Box:
        """Return the conjugate for these targets."""

    def value(self, y: Array, f: Array) -> Array:
        return self._evaluate(y, f).values

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        return self._evaluate(y, f)[1:]

    def conjugate(self, y: Array, u: Array) -> Array:
        box = self.box(y)
        inside = y * u + box.epsilon * np.abs(u) + 0.5 * box.quadratic * u * u
        return np.where((box.low <= u) & (u <= box.high), inside, np.inf)

    def _evaluate(self, y: Array, f: Array) -> Local:
        if _is_plain(y) and y.ndim == 1 and y.shape == np.shape(f):
            return self.box(y).evaluate(f)
        y, f = np.broadcast_arrays(np.asarray(y, dtype=float), np.asarray(f, dtype=float))
        return Local(*(part.reshape(f.shape) for part in self.box(y.flatten()).evaluate(f.flatten())))

    def _slack(self, y: Array, f: Array, u: Array) -> Array:
        box = self.box(y)
        return np.where((box.low <= u) & (u <= box.high), box.slack(f, u), np.inf)

    def _best_constant(self, y: Array, weights: Array) -> float | Array:
        box = self.box(y)
        if box.quadratic == 0:
            return box.best_shift(np.zeros(len(y)), weights)
        return float(y[0]) if np.ptp(y) == 0 else super()._best_constant(y, weights)


def _regression_box(y: Array, low: float, high: float, epsilon: float = 0, quadratic: float = 0) -> Box:
    return Box(y, float(epsilon), float(quadratic), np.full(len(y), float(low)), np.full(len(y), float(high)))


def _margin_box(y: Array, steepest: float, quadratic: float) -> Box:
    low, high = np.array([[0.0, -steepest], [steepest, 0.0]]).take((y > 0).view(np.int8), axis=1)
    return Box(y, 0.0, quadratic, low, high)


@dataclass(frozen=True)
class Squared(PiecewiseLoss):
    """½(y − f)²."""

    name: ClassVar[str] = "squared"

    def box(self, y: Array) -> Box:
        return _regression_box(y, -np.inf, np.inf, quadratic=1)

    def _evaluate(self, y: Array, f: Array) -> Local:
        residuals = np.subtract(f, y, dtype=float)
        return Local(0.5 * residuals * residuals, residuals, np.ones_like(residuals))

    def _slack(self, y: Array, f: Array, u: Array) -> Array:
        return np.asarray(0.5 * (f - y - u) ** 2)

    def _best_constant(self, y: Array, weights: Array) -> float:
        return weighted_mean(y, weights)


@dataclass(frozen=True)
class Absolute(PiecewiseLoss):
    """|y − f|."""

    name: ClassVar[str] = "absolute"

    def box(self, y: Array) -> Box:
        return _regression_box(y, -1, 1)


@dataclass(frozen=True)
class Huber(PiecewiseLoss):
    """½r² for a residual r up to `delta`, and linear beyond.

    Parameters
    ----------
    delta : float
        Where the loss turns linear, in the units of y.

    Examples
    --------
    >>> Huber(delta=1.0).value([0, 0], [0.5, 3])
    array([0.125, 2.5  ])
    """

    name: ClassVar[str] = "huber"
    delta: float = 1.0

    def __post_init__(self) -> None:
        check_number("delta", self.delta, 0)

    def box(self, y: Array) -> Box:
        return _regression_box(y, -self.delta, self.delta, quadratic=1)


@dataclass(frozen=True)
class Pinball(PiecewiseLoss):
    """The loss whose minimizer is a quantile: quantile·r above the fit, (quantile − 1)·r below.

    Parameters
    ----------
    quantile : float
        Between 0 and 1.

    Examples
    --------
    >>> Pinball(quantile=0.9).value([1, -1], [0, 0])
    array([0.9, 0.1])
    """

    name: ClassVar[str] = "pinball"
    quantile: float = 0.5

    def __post_init__(self) -> None:
        check_number("quantile", self.quantile, 0, 1)

    def box(self, y: Array) -> Box:
        return _regression_box(y, -self.quantile, 1 - self.quantile)


@dataclass(frozen=True)
class EpsilonInsensitive(PiecewiseLoss):
    """max(0, |y − f| − epsilon), the loss of support vector regression.

    Parameters
    ----------
    epsilon : float
        The error that costs nothing, in the units of y.

    Examples
    --------
    >>> EpsilonInsensitive(epsilon=1.0).value([0, 0], [0.5, 3])
    array([0., 2.])
    """

    name: ClassVar[str] = "epsilon_insensitive"
    epsilon: float = 0.1

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, 0, closed=True)

    def box(self, y: Array) -> Box:
        return _regression_box(y, -1, 1, epsilon=self.epsilon)


@dataclass(frozen=True)
class Hinge(PiecewiseLoss):
    """max(0, 1 − y·f)."""

    name: ClassVar[str] = "hinge"
    task: ClassVar[str] = "classification"

    def box(self, y: Array) -> Box:
        return _margin_box(y, 1.0, 0.0)

    def _best_constant(self, y: Array, weights: Array) -> float:
        lead = float(weights @ y)
        return float(np.sign(lead)) if abs(lead) > 1e-11 * weights.sum() else 0.0


@dataclass(frozen=True)
class SquaredHinge(PiecewiseLoss):
    """max(0, 1 − y·f)²."""

    name: ClassVar[str] = "squared_hinge"
    task: ClassVar[str] = "classification"

    def box(self, y: Array) -> Box:
        return _margin_box(y, np.inf, 0.5)


def box_of(loss: Loss, y: Array) -> Box | None:
    """Return the box of a loss that has kinks in its value or in its slope."""
    return loss.box(y) if isinstance(loss, PiecewiseLoss) and not isinstance(loss, Squared) else None
