"""Estimates with their standard errors, and the table that they print."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference.formats import FORMATS, CellGrid
from riskmin.inference.freedom import Freedom, Wald
from riskmin.inference.restrictions import read_restrictions

_COLUMNS = ("coef", "se", "statistic", "p_value", "low", "high")


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Named estimates with their standard errors, tests and intervals.

    Attributes
    ----------
    names : list of str
    coef, se, statistic, p_value, low, high : ndarray
        One value for each name. All but `coef` are NaN for what the data do not identify.
    df_t : ndarray
        The degrees of freedom of each test and interval; infinite for the normal distribution.
    covariance : ndarray
        The covariance matrix of `coef`.
    level : float
        The confidence level of `low` and `high`.
    notes : list of str
        What was done to the data, and reasons to read the table with care.
    """

    names: list[str]
    coef: Array
    covariance: Array
    level: float
    notes: list[str]
    _title: str
    _freedom: Freedom
    _polars: bool
    _lost: Collection[str] = field(default=(), kw_only=True)  # Identified, but with no standard error.
    _references: Collection[str] = field(default=(), kw_only=True)

    @cached_property
    def df_t(self) -> Array:
        return self._freedom.each(self.se > 0)

    @property
    def se(self) -> Array:
        return np.asarray(np.sqrt(np.maximum(np.diag(self.covariance), 0)))

    @property
    def statistic(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.coef / self.se)

    @property
    def p_value(self) -> Array:
        return np.asarray(2 * stdtr(self.df_t, -np.abs(self.statistic)))

    @property
    def low(self) -> Array:
        return self.coef - self._half_width()

    @property
    def high(self) -> Array:
        return self.coef + self._half_width()

    def _half_width(self) -> Array:
        return np.asarray(stdtrit(self.df_t, (1 + self.level) / 2) * self.se)

    def to_dict(self) -> dict[str, Any]:
        """Return plain lists and numbers, fit for JSON: what does not exist is None."""
        columns = {
            name: [plain(value) for value in getattr(self, name).tolist()] for name in (*_COLUMNS, "df_t")
        }
        return {"names": list(self.names), **columns, "level": self.level, "notes": list(self.notes)}

    def to_frame(self) -> Any:
        """Return the table as a pandas frame indexed by name, or as a Polars frame if the data were one."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        if self._polars:
            return pl.DataFrame({"name": self.names} | columns, nan_to_null=True)
        import pandas as pd

        return pd.DataFrame(columns, pd.Index(self.names, name="name"))

    def test(self, hypothesis: str) -> "WaldTest":
        """Test linear restrictions together, such as "a = b, c = 0" or "2*a + b = 1".

        Names are written as the table has them, or between backticks. A name alone is tested against 0.
        So is a whole term, such as a category with all its levels.
        """
        labels, matrix, values = read_restrictions(hypothesis, self.names, self._terms())
        used = matrix.any(axis=0)
        if lacking := [name for name, each in zip(self.names, used & np.isnan(self.se), strict=True) if each]:
            raise RiskminError(
                f"{lacking[0]!r} has no standard error, so it cannot be tested: see the notes."
            )
        freedom = self._freedom.of(matrix)
        matrix = matrix[:, used]
        coef = self.coef[used]
        estimates = matrix @ coef - values
        covariance = matrix @ self.covariance[np.ix_(used, used)] @ matrix.T
        test = freedom.wald(estimates, covariance)
        if math.isnan(test.statistic):
            raise RiskminError(
                "These restrictions cannot be tested together: leave out any that follows from the others, "
                "and test fewer than there are clusters."
            )
        title = wald_line(test, len(labels))
        table = Estimates(labels, estimates, covariance, self.level, [], title, freedom, self._polars)
        return WaldTest(test.statistic, len(labels), test.p_value, table)

    def _terms(self) -> dict[str, list[str]]:
        """Return the coefficients of each term."""
        return {}

    def _footer(self) -> list[str]:
        return []

    def _has_estimate(self, at: int) -> bool:
        return self.names[at] in self._lost or not math.isnan(self.covariance[at, at])

    def _absence(self, at: int) -> str:
        return "reference" if self.names[at] in self._references else "not identified"

    def _cells(self) -> list[list[str]]:
        letter = "z" if np.isinf(self.df_t).all() else "t"
        tail = 50 * (1 - self.level)
        cells = [["", "estimate", "std. error", letter, f"P>|{letter}|", f"{tail:g}%", f"{100 - tail:g}%"]]
        rows = zip(self.names, *(getattr(self, name) for name in _COLUMNS), strict=True)
        for at, (name, coef, se, statistic, p, low, high) in enumerate(rows):
            numbers = [
                f"{coef:.6g}",
                f"{se:.6g}",
                f"{statistic:.2f}",
                probability(p),
                *map(_end, (low, high)),
            ]
            bare = [numbers[0], "none"] if self._has_estimate(at) else [self._absence(at), ""]
            cells.append([name, *([*bare, *[""] * 4] if math.isnan(se) else numbers)])
        if (self.df_t != self._freedom.count).any():
            counts = [
                "" if math.isnan(se) else f"{df:.1f}" for df, se in zip(self.df_t, self.se, strict=True)
            ]
            cells = [[*row, count] for row, count in zip(cells, ["df", *counts], strict=True)]
        return cells

    def _below(self) -> list[str]:
        return [*self._footer(), *(f"Note: {note}" for note in self.notes)]

    def __repr__(self) -> str:
        head, *body = self._cells()
        return FORMATS["text"](CellGrid(self._title, [[head], body], self._below()))

    def _repr_html_(self) -> str:
        head, *body = self._cells()
        return FORMATS["html"](CellGrid(self._title, [[head], body], self._below()))


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest:
    """A test of linear restrictions.

    Attributes
    ----------
    statistic : float
        On the χ² scale. Where the table has t, the p-value is that of F = `statistic / df`.
    df : int
        The number of restrictions.
    p_value : float
    estimates : Estimates
        Each restriction's left side less its right, with an interval and a test of its own.
    """

    statistic: float
    df: int
    p_value: float
    estimates: Estimates

    def __repr__(self) -> str:
        return repr(self.estimates)

    def _repr_html_(self) -> str:
        return self.estimates._repr_html_()


@dataclass(frozen=True, repr=False)
class ModelTest:
    """A χ² or F test of a model.

    Attributes
    ----------
    name : str
    statistic : float
        χ² where `df_residual` is infinite, and otherwise F.
    df, df_residual : float
        The degrees of freedom of the numerator and of the denominator.
    p_value : float
    """

    name: str
    statistic: float
    df: float
    df_residual: float
    p_value: float

    @classmethod
    def chi_squared(cls, name: str, statistic: float, df: float) -> "ModelTest":
        return cls(name, float(statistic), df, math.inf, float(chdtrc(df, statistic)))

    @classmethod
    def f(cls, name: str, statistic: float, df: float, df_residual: float) -> "ModelTest":
        return cls(name, float(statistic), df, df_residual, float(fdtrc(df, df_residual, statistic)))

    def to_dict(self) -> dict[str, Any]:
        """Return plain numbers, fit for JSON: what is not finite is None."""
        return {key: value if key == "name" else plain(value) for key, value in vars(self).items()}

    def __repr__(self) -> str:
        law = f"F({self.df:.4g}, {round(self.df_residual, 1):.10g})"
        if math.isinf(self.df_residual):
            law = f"χ²({self.df:.4g})"
        return f"{self.name} {law} = {self.statistic:.2f}, p = {probability(self.p_value)}"


def wald_line(test: Wald, df: float) -> str:
    if math.isinf(test.freedom):
        return f"Wald χ²({df}) = {test.statistic:.2f}, p = {probability(test.p_value)}"
    return (
        f"F({df}, {round(test.freedom, 1):.10g}) = {test.statistic / df:.2f}, p = {probability(test.p_value)}"
    )


def carry(covariance: Array, gradients: Array, identified: Array) -> Array:
    """Return the covariance of some functions of the fit, with NaN for those that are not identified."""
    result = gradients @ covariance @ gradients.T
    return np.where(np.outer(identified, identified), (result + result.T) / 2, np.nan)


def plain(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _end(value: float) -> str:
    """Four digits, but no exponent where the estimate beside it has none."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e6 else f"{value:.4g}"


def probability(value: float) -> str:
    if value < 1e-300:
        return "<1e-300"
    return f"{value:.1e}" if value < 0.001 else f"{value:.3f}"
