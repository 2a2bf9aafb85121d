"""Additive splines. Each column gets a basis in which its penalty adds up over coefficients."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from riskmin._names import check_count, check_number
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.penalties import Penalty, Roughness

_LARGEST_BASIS = 2**29  # Values, which is 4 GB.


@dataclass(frozen=True)
class Spline:
    """A sum of one spline for each column, each linear beyond its outer knots.

    The splines are natural cubics, or piecewise linear under `Roughness(order=1)`. Under "l2", "l1" and
    "elasticnet" the coefficients are the splines' values at the knots.

    Parameters
    ----------
    knots : int, sequence of float, or one such sequence for each column
        A count is spread over each column's quantiles and includes both ends.

    Examples
    --------
    >>> import riskmin as rm
    >>> smoothing_spline = rm.ERMRegressorCV(hypothesis=Spline(knots=20), penalty=rm.Roughness(order=2))
    """

    name: ClassVar[str] = "spline"
    knots: Any = 8

    def __post_init__(self) -> None:
        if not np.iterable(self.knots) or isinstance(self.knots, str):
            object.__setattr__(self, "knots", check_count("The number of knots", self.knots, 2))
        elif any(np.iterable(knots) for knots in self.knots):
            object.__setattr__(self, "knots", tuple(_positions(knots) for knots in self.knots))
        else:
            object.__setattr__(self, "knots", _positions(self.knots))


def _positions(knots: Any) -> tuple[float, ...]:
    positions = sorted({check_number("A knot", knot) for knot in np.atleast_1d(knots).tolist()})
    if len(positions) < 2:
        raise RiskminError("A spline needs at least two different knots: give its ends too, or a count.")
    return tuple(positions)


@dataclass(frozen=True)
class ColumnBasis:
    """Functions of one column, given by their `values` at the knots, one function to a column."""

    column: int
    knots: Array
    values: Array
    degree: int

    def evaluate(self, X: Matrix) -> Array:
        from scipy.interpolate import make_interp_spline

        span = self.knots[-1] - self.knots[0]
        x = (_column(X, self.column) - self.knots[0]) / span
        ends = "natural" if self.degree == 3 else None
        curves = make_interp_spline(
            (self.knots - self.knots[0]) / span, self.values, self.degree, bc_type=ends
        )
        beyond = np.outer(np.minimum(x, 0), curves(0.0, 1)) + np.outer(np.maximum(x - 1, 0), curves(1.0, 1))
        return np.asarray(curves(np.clip(x, 0, 1)) + beyond)


@dataclass(frozen=True)
class SplineBasis:
    """The bases of all columns that vary."""

    parts: tuple[ColumnBasis, ...]

    def expand(self, X: Matrix) -> Array:
        blocks = [part.evaluate(X) for part in self.parts]
        return np.hstack(blocks) if blocks else np.zeros((X.shape[0], 1))

    def multiply(self, X: Matrix, coefficients: Array) -> Array:
        return np.asarray(self.expand(X) @ coefficients)


def _column(X: Matrix, column: int) -> Array:
    return np.asarray(X[:, [column]].toarray().ravel() if sparse.issparse(X) else X[:, column])


def _slopes(knots: Array) -> tuple[Array, Array]:
    """Return ramps whose coefficients are the slopes of the pieces, and the pieces' lengths in [0, 1]."""
    gaps = np.diff(knots)
    edges = np.concatenate([[0], np.clip(knots[1:-1], 0, 1), [1]])
    seen = np.diff(edges) > 0
    return (np.tri(len(knots), len(gaps), -1) * gaps)[:, seen], np.diff(edges)[seen]


def _bends(knots: Array) -> tuple[Array, Array]:
    """Return a line, which is free, and natural cubics whose ∫h″² is the sum of squared coefficients.

    Values g and second derivatives γ at the knots obey Qᵀg = Rγ, and ∫h″² = γᵀRγ (Green and Silverman 1994).
    """
    gaps = np.diff(knots)
    values = knots[:, None]
    if len(knots) > 2:
        inner = (np.diag(2 * (gaps[:-1] + gaps[1:])) + np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
        slopes = np.vstack([np.zeros(len(inner)), np.cumsum(np.linalg.cholesky(inner), axis=0)])
        bends = np.vstack([np.zeros(len(inner)), np.cumsum(slopes * gaps[:, None], axis=0)])
        # Taking out the best line changes no second derivative, and makes the columns far less alike.
        lines = np.vander(knots, 2)
        values = np.hstack([values, bends - lines @ np.linalg.lstsq(lines, bends)[0]])
    return values, np.minimum(np.arange(len(gaps)), 1.0)


def spline_basis(
    spline: Spline, penalty: Penalty | None, X: Matrix, weights: Array
) -> tuple[SplineBasis, Array, Array]:
    """Return the basis, the column behind each function, and the weight of each in the penalty."""
    per_column = isinstance(spline.knots, tuple) and isinstance(spline.knots[0], tuple)
    if per_column and len(spline.knots) != X.shape[1]:
        raise RiskminError(f"Spline has knots for {len(spline.knots)} columns, but X has {X.shape[1]}.")
    parts, owners = [], []
    factors: list[float] = []
    for column in range(X.shape[1]):
        x = _column(X, column)
        if (span := np.ptp(x)) == 0:
            continue
        if isinstance(spline.knots, Integral):
            # The nudge settles a level that falls exactly between two rows the same way under any rounding.
            levels = np.linspace(0, 1, int(spline.knots))[1:-1] * (1 - 1e-12)
            inner = np.quantile(x, levels, weights=weights, method="inverted_cdf")
            knots = np.unique([x.min(), *inner, x.max()])
        else:
            knots = np.array(spline.knots[column] if per_column else spline.knots)
        values, factor, degree = np.eye(len(knots)), np.ones(len(knots)), 3
        if isinstance(penalty, Roughness):
            degree = 2 * penalty.order - 1
            values, factor = (_slopes if degree == 1 else _bends)((knots - x.min()) / span)
        parts.append(ColumnBasis(column, knots, values, degree))
        owners += [column] * len(factor)
        factors += list(factor)
        if len(owners) * X.shape[0] > _LARGEST_BASIS:
            raise RiskminError("The spline basis would take over 4 GB: use fewer knots, columns or rows.")
    return SplineBasis(tuple(parts)), np.array(owners or [0]), np.array(factors or [1.0])
