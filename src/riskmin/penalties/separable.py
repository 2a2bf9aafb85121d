"""Penalties that add up over coefficients. Each comes down to two strengths for every column."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from riskmin._names import check_number
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.penalties.bounded import bounded
from riskmin.penalties.regularizer import Regularizer

if TYPE_CHECKING:
    from riskmin.losses import Loss

_OPEN = {"lower": -np.inf, "upper": np.inf}


class Penalty:
    """The base of all penalties."""

    name: ClassVar[str]
    _has_alpha: ClassVar[bool] = True
    _is_convex: ClassVar[bool] = True
    _uses_ranges: ClassVar[bool] = False  # It sees each column over its range, not its standard deviation.
    _keeps_cost: ClassVar[bool] = False  # Its best cost C on a sample suits all rows.

    def _on_columns(self, X: Matrix, names: Array | None) -> "Penalty":
        """Return this with all that it says about single columns checked against those of X, and settled."""
        return self

    def _on_basis(self, owners: Array) -> "Penalty":
        """Return a penalty from `_on_columns` for functions of those columns, given the column of each."""
        return self

    def _notes(self, X: Matrix, names: Array | None) -> list[str]:
        return []

    def _bind(self, scales: Array, factors: Array | float, intercept: bool) -> Regularizer:
        """Return `factors` times the penalty on the coefficients times `scales`, and none on the intercept.

        An absent intercept is held at 0 by a ridge.
        """
        l1, l2 = self._strengths(scales)
        limits = np.empty((len(scales) + 1, 2))
        limits[0], (limits[1:, 0], limits[1:, 1]) = (-np.inf, np.inf), self._bounds()
        return bounded(np.append(0.0, l1 * factors), np.append(1.0 - intercept, l2 * factors), limits, scales)

    def _bounds(self) -> tuple[Any, Any]:
        """Return the lower and the upper bound of all coefficients, or of each."""
        return -np.inf, np.inf

    def _has_bounds(self) -> bool:
        return any(np.isfinite(side).any() for side in self._bounds())

    def _strengths(self, scales: Array) -> tuple[Array, Array]:
        """Return l1 and l2 of Σ l1ⱼ|θⱼ| + ½l2ⱼθⱼ². Standardizing a column only changes these."""
        return np.zeros_like(scales), np.zeros_like(scales)

    def _check(self, loss: "Loss", classes: Array | None) -> None:
        """Refuse a loss with which the penalty has no meaning."""


@dataclass(frozen=True)
class Ridge(Penalty):
    """½‖f‖²."""

    name: ClassVar[str] = "l2"
    _keeps_cost = True

    def _strengths(self, scales: Array) -> tuple[Array, Array]:
        return np.zeros_like(scales), scales * scales


@dataclass(frozen=True)
class Lasso(Penalty):
    """Σ|wⱼ|."""

    name: ClassVar[str] = "l1"

    def _strengths(self, scales: Array) -> tuple[Array, Array]:
        return scales, np.zeros_like(scales)


@dataclass(frozen=True)
class PositiveLasso(Penalty):
    """Σwⱼ over wⱼ ≥ 0. It is here for the sake of `LassoCV`."""

    name: ClassVar[str] = "positive_l1"

    def _strengths(self, scales: Array) -> tuple[Array, Array]:
        return Lasso()._strengths(scales)

    def _bounds(self) -> tuple[Any, Any]:
        return 0.0, np.inf


def _bound(side: str, value: Any) -> float:
    """Return one bound. None, like an infinity on its own side, is none."""
    if value is None or (isinstance(value, Real) and value == _OPEN[side]):
        return _OPEN[side]
    return check_number(f"Each {side} bound, unless None,", value)


@dataclass(frozen=True, kw_only=True)
class ElasticNet(Penalty):
    """Σ factorⱼ·(l1_ratio·|wⱼ| + (1 − l1_ratio)·wⱼ²/2).

    Parameters
    ----------
    l1_ratio : float
        From 0, the ridge, to 1, the lasso.
    factors : sequence of float, optional
        One for each column, used as given. A column with factor 0 is not penalized.
    lower, upper : float or sequence of float, optional
        Bounds on all coefficients or on each, in the caller's units. None or an infinity leaves a side open.

    Examples
    --------
    >>> lasso_that_spares_the_first_column = ElasticNet(l1_ratio=1, factors=[0, 1, 1])
    >>> ridge_without_negative_coefficients = ElasticNet(l1_ratio=0, lower=0)
    """

    name: ClassVar[str] = "elasticnet"
    l1_ratio: float = 0.5
    factors: Any = None
    lower: Any = None
    upper: Any = None

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, 0, 1, closed=True)
        if self.factors is not None:
            given = np.atleast_1d(self.factors).tolist()
            factors = tuple(check_number("Each penalty factor", each, 0, closed=True) for each in given)
            object.__setattr__(self, "factors", factors)
        for side in _OPEN:
            if np.iterable(bounds := getattr(self, side)) and not isinstance(bounds, str | dict):
                object.__setattr__(self, side, tuple(_bound(side, each) for each in bounds))
            elif bounds is not None:
                object.__setattr__(self, side, _bound(side, bounds))
        if not {"lower", "upper"} & set(self._by_column()):
            self._check_order(["every coefficient"])

    def _by_column(self) -> dict[str, tuple[float, ...]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, tuple)}

    def _check_order(self, names: list[str]) -> None:
        for name, lower, upper in np.broadcast(np.array(names, object), *self._bounds()):
            if lower > upper:
                raise RiskminError(
                    f"The lower bound {lower:g} of {name} is above its upper bound {upper:g}: mend one."
                )

    def _on_columns(self, X: Matrix, names: Array | None) -> Penalty:
        count = X.shape[1]
        for name, values in self._by_column().items():
            if len(values) != count:
                what = name if name == "factors" else f"{name} bounds"
                raise RiskminError(f"ElasticNet has {len(values)} {what} for {count} columns: give one each.")
        if self._by_column():
            self._check_order([f"the column {each!r}" for each in (range(count) if names is None else names)])
        return self

    def _on_basis(self, owners: Array) -> Penalty:
        spread: dict[str, Any] = {name: np.array(each)[owners] for name, each in self._by_column().items()}
        return replace(self, **spread)

    def _bounds(self) -> tuple[Any, Any]:
        return -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper

    def _strengths(self, scales: Array) -> tuple[Array, Array]:
        factors = 1.0 if self.factors is None else np.array(self.factors)
        return self.l1_ratio * factors * scales, (1 - self.l1_ratio) * factors * scales * scales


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
    _uses_ranges = True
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

    def _strengths(self, scales: Array) -> tuple[Array, Array]:
        return (Lasso() if self.norm == 1 else Ridge())._strengths(scales)
