"""Penalties that add up over coefficients. Each comes down to two strengths for every column."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riskmin._names import check_number
from riskmin._types import Array
from riskmin.errors import RiskminError


class Strengths(NamedTuple):
    """The penalty Σ l1ⱼ|θⱼ| + ½l2ⱼθⱼ². Standardizing a column only changes its strengths.

    If `positive`, it is infinite where a coefficient with an L1 part is negative.
    """

    l1: Array
    l2: Array
    positive: bool = False

    @property
    def unpenalized(self) -> Array:
        return np.asarray((self.l1 == 0) & (self.l2 == 0))

    @property
    def is_ridge(self) -> bool:
        """Whether every column but the intercept's has a ridge, and none an L1 part."""
        return not self.l1.any() and bool(self.l2[1:].all())

    def inverse_ridge(self) -> Array:
        """Return one over each column's ridge, and 0 for the intercept's column and those without one."""
        return np.append(
            0.0, np.divide(1, self.l2[1:], out=np.zeros(len(self.l2) - 1), where=self.l2[1:] > 0)
        )

    def scaled(self, alpha: float, outputs: int = 1) -> "Strengths":
        """Return alpha times the penalty, for flattened coefficients with `outputs` scores a row."""
        return Strengths((alpha * self.l1).repeat(outputs), (alpha * self.l2).repeat(outputs), self.positive)

    def take(self, entries: Array | slice) -> "Strengths":
        return Strengths(self.l1[entries], self.l2[entries], self.positive)

    def pressure(self, pull: Array) -> Array:
        """Return the part of a pull on each coefficient that its L1 strength must hold back."""
        return np.asarray(np.maximum(pull, 0) if self.positive else np.abs(pull))

    def value(self, theta: Array) -> float:
        return float(self.l1 @ np.abs(theta) + 0.5 * (self.l2 * theta) @ theta)

    def descent(self, theta: Array, gradient: Array, step: Array) -> float:
        """Return the gain that a step promises, to first order in the risk and in the ridge."""
        gain = -float((gradient + self.l2 * theta) @ step)
        if not self.l1.any():
            return gain
        moved = theta + step  # Where the sign holds, the step itself is the change, free of cancellation.
        return gain - float(
            self.l1 @ np.where(moved * theta > 0, np.sign(theta) * step, abs(moved) - abs(theta))
        )

    def shrinkage(self, pull: Array) -> float:
        """Return the largest factor, up to 1, that brings `pull` into the conjugate's domain."""
        beyond = np.flatnonzero(self.pressure(pull) > self.l1)
        beyond = beyond[(self.l2[beyond] == 0) & (self.l1[beyond] > 0)]
        return float(np.min(self.l1[beyond] / np.abs(pull[beyond]), initial=1.0))

    def slack(self, theta: Array, pull: Array) -> float:
        """Return value + conjugate − pull·theta over the penalized entries: their share of the gap."""
        clipped = np.minimum(pull if self.positive else np.maximum(pull, -self.l1), self.l1)
        ridged = self.l2 > 0
        mismatch = (pull - clipped - self.l2 * theta)[ridged]
        return float(
            self.l1 @ np.abs(theta) - clipped @ theta + 0.5 * mismatch @ (mismatch / self.l2[ridged])
        )


class Penalty:
    """The base of all penalties."""

    name: ClassVar[str]

    def strengths(self, scales: Array) -> Strengths:
        """Return the strengths on coefficients that the penalty sees multiplied by `scales`."""
        return Strengths(np.zeros_like(scales), np.zeros_like(scales))


@dataclass(frozen=True)
class Ridge(Penalty):
    """½‖f‖²."""

    name: ClassVar[str] = "l2"

    def strengths(self, scales: Array) -> Strengths:
        return Strengths(np.zeros_like(scales), scales * scales)


@dataclass(frozen=True)
class Lasso(Penalty):
    """Σ|wⱼ|."""

    name: ClassVar[str] = "l1"

    def strengths(self, scales: Array) -> Strengths:
        return Strengths(scales, np.zeros_like(scales))


@dataclass(frozen=True)
class PositiveLasso(Penalty):
    """Σwⱼ over wⱼ ≥ 0. It is here for the sake of `LassoCV`."""

    name: ClassVar[str] = "positive_l1"

    def strengths(self, scales: Array) -> Strengths:
        return Strengths(scales, np.zeros_like(scales), positive=True)


@dataclass(frozen=True, kw_only=True)
class ElasticNet(Penalty):
    """Σ factorⱼ·(l1_ratio·|wⱼ| + (1 − l1_ratio)·wⱼ²/2).

    Parameters
    ----------
    l1_ratio : float
        From 0, the ridge, to 1, the lasso.
    factors : sequence of float, optional
        One for each column, used as given. A column with factor 0 is not penalized.

    Examples
    --------
    >>> lasso_that_spares_the_first_column = ElasticNet(l1_ratio=1, factors=[0, 1, 1])
    """

    name: ClassVar[str] = "elasticnet"
    l1_ratio: float = 0.5
    factors: Any = None

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, 0, 1, closed=True)
        if self.factors is not None:
            given = np.atleast_1d(self.factors).tolist()
            factors = tuple(check_number("Each penalty factor", each, 0, closed=True) for each in given)
            object.__setattr__(self, "factors", factors)

    def strengths(self, scales: Array) -> Strengths:
        factors = 1.0 if self.factors is None else np.array(self.factors)
        return Strengths(self.l1_ratio * factors * scales, (1 - self.l1_ratio) * factors * scales * scales)


@dataclass(frozen=True)
class Roughness(Penalty):
    """A penalty on a spline's derivative, over each column's range scaled to [0, 1].

    Parameters
    ----------
    order : {1, 2}
        Which derivative. Order 1 makes the spline piecewise linear, order 2 a natural cubic.
    norm : {2, 1}
        2 gives ½∫h′² or ½∫h″², and 1 gives ∫|h′|. "l2" and "l1" mean the same.

    Examples
    --------
    >>> total_variation = Roughness(order=1, norm=1)
    """

    name: ClassVar[str] = "roughness"
    order: int = 2
    norm: int | str = 2

    def __post_init__(self) -> None:
        if self.order not in (1, 2) or self.norm not in (1, 2, "l1", "l2"):
            raise RiskminError(
                f"Roughness takes order 1 or 2 and norm 1 or 2, not {self.order!r}, {self.norm!r}."
            )
        object.__setattr__(self, "norm", 1 if self.norm in (1, "l1") else 2)
        if (self.order, self.norm) == (2, 1):
            raise RiskminError(
                "∫|h″| is not offered: use Roughness(order=2, norm=2) or Roughness(order=1, norm=1)."
            )

    def strengths(self, scales: Array) -> Strengths:
        return (Lasso() if self.norm == 1 else Ridge()).strengths(scales)
