"""Losses made of straight and parabolic pieces. Each is given by its `Box`."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from riskmin._names import check_number
from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.base import Local, Loss, is_plain, weighted_mean
from riskmin.losses.box import Box, BoxRisk
from riskmin.losses.risk import Risk


class PiecewiseLoss(Loss):
    """A loss that is given by its box."""

    _of_residuals = True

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
        if is_plain(y) and y.ndim == 1 and y.shape == np.shape(f):
            return self.box(y).evaluate(f)
        y, f = np.broadcast_arrays(np.asarray(y, dtype=float), np.asarray(f, dtype=float))
        return Local(*(part.reshape(f.shape) for part in self.box(y.flatten()).evaluate(f.flatten())))

    def _bind(self, observed: Observed, total_weight: float) -> Risk:
        if self._is_quadratic:  # It has no kink.
            return super()._bind(observed, total_weight)
        return BoxRisk(self, observed, total_weight, self.box(observed.y))


def _regression_box(y: Array, low: float, high: float, epsilon: float = 0, quadratic: float = 0) -> Box:
    return Box(y, float(epsilon), float(quadratic), np.full(len(y), float(low)), np.full(len(y), float(high)))


def _margin_box(y: Array, steepest: float, quadratic: float) -> Box:
    low, high = np.array([[0.0, -steepest], [steepest, 0.0]]).take((y > 0).view(np.int8), axis=1)
    return Box(y, 0.0, quadratic, low, high)


@dataclass(frozen=True)
class Squared(PiecewiseLoss):
    """½(y − f)²."""

    name: ClassVar[str] = "squared"
    _is_quadratic = True

    def box(self, y: Array) -> Box:
        return _regression_box(y, -np.inf, np.inf, quadratic=1)

    def _evaluate(self, y: Array, f: Array) -> Local:
        residuals = np.subtract(f, y, dtype=float)
        return Local(0.5 * residuals * residuals, residuals, np.ones(np.shape(residuals)))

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
    _tuned_by = "error"

    def box(self, y: Array) -> Box:
        return _margin_box(y, 1.0, 0.0)


@dataclass(frozen=True)
class SquaredHinge(PiecewiseLoss):
    """max(0, 1 − y·f)²."""

    name: ClassVar[str] = "squared_hinge"
    task: ClassVar[str] = "classification"
    _tuned_by = "error"

    def box(self, y: Array) -> Box:
        return _margin_box(y, np.inf, 0.5)
