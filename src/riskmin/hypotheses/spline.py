"""Additive splines. Each column gets a basis in which its penalty adds up over coefficients."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import linalg, sparse

from riskmin._names import check_count, check_number
from riskmin._types import Array, Matrix
from riskmin.data.monotone import monotone_signs, read_monotone
from riskmin.errors import RiskminError, setting
from riskmin.penalties import Firth, GroupLasso, Penalty, Roughness
from riskmin.penalties.bounded import bounded
from riskmin.penalties.correlated import Correlated
from riskmin.penalties.regularizer import Regularizer

_LARGEST_BASIS = 2**29  # Values, which is 4 GB.
_LEVEL = 1e-11  # So near to its lowest or highest value, a ramp is level but for rounding.
# A sum of ramps that is straight keeps this share of their roughness. The bound of a certificate needs some.
_STRAIGHT = 1e-9


@dataclass(frozen=True)
class Spline:
    """A sum of one spline for each column, each linear beyond its outer knots.

    The splines are natural cubics, or piecewise linear under `Roughness(order=1)`. Under "l2", "l1" and
    "elasticnet" the coefficients are the splines' values at the knots.

    Parameters
    ----------
    knots : int, sequence of float, or one such sequence for each column
        A count is spread over each column's quantiles and includes both ends.
    monotone : dict, optional
        1 for a column whose effect never falls and -1 for one whose effect never rises, by name or position.
        It holds everywhere, beyond the knots too. Such a column's coefficients are the heights of smooth
        steps, or under `Roughness(order=1)` the slopes. `GroupLasso` and `Firth` cannot take it.

    Examples
    --------
    >>> import riskmin as rm
    >>> smoothing_spline = rm.ERMRegressorCV(hypothesis=Spline(knots=20), penalty=rm.Roughness(order=2))
    >>> rising = rm.ERMRegressor(hypothesis=Spline(monotone={0: 1})).fit([[0], [1], [2], [3]], [0, 2, 1, 3])
    >>> bool(rising.predict([[1]]) <= rising.predict([[2]]))
    True
    """

    name: ClassVar[str] = "spline"
    knots: Any = 8
    monotone: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "monotone", read_monotone(self.monotone))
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
    """Functions of one column, given by their `values` at the knots, one function to a column.

    With a `sign` each is a ramp that only rises, or only falls, and its coefficient must not be negative.
    """

    column: int
    knots: Array
    values: Array
    degree: int
    sign: int = 0

    def evaluate(self, X: Matrix) -> Array:
        from scipy.interpolate import make_interp_spline

        span = self.knots[-1] - self.knots[0]
        x = (_column(X, self.column) - self.knots[0]) / span
        ends = "natural" if self.degree == 3 else None
        curves = make_interp_spline(
            (self.knots - self.knots[0]) / span, self.values, self.degree, bc_type=ends
        )
        inside = curves(np.clip(x, 0, 1))
        slopes = curves([0.0, 1.0], 1)
        if self.sign:  # Rounding would let a ramp wobble where it is level, and drift far beyond the knots.
            for end in self.values[[0, -1]]:
                np.copyto(inside, end, where=np.abs(inside - end) <= _LEVEL * np.ptp(self.values, axis=0))
            slopes[0, 1:] = slopes[1, :-1] = 0
        beyond = np.outer(np.minimum(x, 0), slopes[0]) + np.outer(np.maximum(x - 1, 0), slopes[1])
        return np.asarray(inside + beyond)


@dataclass(frozen=True)
class SplineBasis:
    """The bases of all columns that vary."""

    parts: tuple[ColumnBasis, ...]

    def constrained(self, regularizer: Regularizer, penalty: Penalty | None) -> Regularizer:
        """Return the regularizer with no negative coefficient for any ramp."""
        if not any(part.sign for part in self.parts):
            return regularizer
        lower = [0.0 if part.sign else -np.inf for part in self.parts for _ in part.values.T]
        limits = np.column_stack([[-np.inf, *lower], np.full(len(lower) + 1, np.inf)])
        if not (isinstance(penalty, Roughness) and penalty.order == 2):
            return bounded(regularizer.kinks(), regularizer.curvature, limits, regularizer.scales)
        correlations = linalg.block_diag(0.0, *map(_bend_correlations, self.parts))
        return Correlated(regularizer.curvature, correlations, limits, regularizer.scales)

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


def bends(knots: Array) -> tuple[Array, Array]:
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


def _ramps(knots: Array) -> Array:
    """Return natural cubics that rise from 0 to 1, one for each piece: the I-splines of Ramsay (1988).

    Their slopes are the quadratic B-splines, of which the two at either end are added so that they end level.
    """
    from scipy.interpolate import BSpline

    knots = (knots - knots[0]) / np.ptp(knots)
    pieces = len(knots) - 1
    slopes = np.eye(pieces)[np.clip(np.arange(-1, pieces + 1), 0, pieces - 1)]
    heights = BSpline(np.pad(knots, 2, mode="edge"), slopes, 2).antiderivative()(knots)
    ramps = (heights - heights[0]) / (heights[-1] - heights[0])
    return np.where(ramps > 1 - _LEVEL, 1.0, ramps)


def _roughness(knots: Array, values: Array) -> Array:
    """Return ∫h″·g″ for each pair of natural cubics, given their values at the knots."""
    basis = np.column_stack([np.ones(len(knots)), bends(knots)[0]])
    coefficients = np.linalg.solve(basis, values)[2:]
    return np.asarray(coefficients.T @ coefficients)


def _bend_correlations(part: ColumnBasis) -> Array:
    """Return what ∫h″² has between a column's functions, as shares of what it has for each."""
    size = part.values.shape[1]
    if not part.sign or size == 1:
        return np.zeros((size, size))
    products = _roughness((part.knots - part.knots[0]) / np.ptp(part.knots), part.values)
    roots = np.sqrt(products.diagonal())
    return np.asarray((products / np.outer(roots, roots) - np.eye(size)) * (1 - _STRAIGHT))


def check_monotone(spline: Spline, penalty: Penalty | None) -> None:
    """Refuse a penalty that takes no bounds."""
    if spline.monotone and isinstance(penalty, GroupLasso | Firth):
        raise RiskminError(
            f"A spline cannot be {setting('monotone')} under the penalty {penalty.name!r}: use "
            f"{setting('penalty', 'l1')} to drop columns, or {setting('penalty', 'l2')}."
        )


def spline_basis(
    spline: Spline, penalty: Penalty | None, X: Matrix, weights: Array, names: Array | None = None
) -> tuple[SplineBasis, Array, Array]:
    """Return the basis, the column behind each function, and the weight of each in the penalty."""
    per_column = isinstance(spline.knots, tuple) and isinstance(spline.knots[0], tuple)
    if per_column and len(spline.knots) != X.shape[1]:
        raise RiskminError(f"Spline has knots for {len(spline.knots)} columns, but X has {X.shape[1]}.")
    signs = monotone_signs(spline.monotone, names, X.shape[1])
    parts = []
    owners = []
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
        values = np.eye(len(knots))
        factor = np.ones(len(knots))
        degree = 3
        if isinstance(penalty, Roughness):
            degree = 2 * penalty.order - 1
            values, factor = (_slopes if degree == 1 else bends)((knots - x.min()) / span)
        sign = int(signs[column])
        if sign and degree == 3:
            values = _ramps(knots)
            factor = np.ones(len(knots) - 1)
            if isinstance(penalty, Roughness):
                factor = _roughness((knots - x.min()) / span, values).diagonal()
        parts.append(ColumnBasis(column, knots, values * (sign or 1), degree, sign))
        owners += [column] * len(factor)
        factors += list(factor)
        if len(owners) * X.shape[0] > _LARGEST_BASIS:
            raise RiskminError("The spline basis would take over 4 GB: use fewer knots, columns or rows.")
    return SplineBasis(tuple(parts)), np.array(owners or [0]), np.array(factors or [1.0])
