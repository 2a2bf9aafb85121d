"""Halfspaces and signs of polynomials. A polynomial is a plane in the space of its monomials."""

import functools
import itertools
import math
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from operator import mul
from typing import Any

import numpy as np

from riskmin._names import check_count
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.theory._exact import ExactRows, as_labels, exact, whole
from riskmin.theory._separation import Integers, separate
from riskmin.theory.base import HypothesisClass
from riskmin.theory.counts import cover_count

_MOST_MONOMIALS = 5000


@functools.lru_cache(maxsize=16)
def _monomials(p: int, degree: int) -> list[tuple[int, ...]]:
    """Return the coordinates that each monomial multiplies, from the constant upwards."""
    if math.comb(p + degree, degree) > _MOST_MONOMIALS:
        raise RiskminError(
            f"Degree {degree} in {p} coordinates has more monomials than the limit of {_MOST_MONOMIALS}: "
            "lower one of them."
        )
    by_degree = (itertools.combinations_with_replacement(range(p), power) for power in range(degree + 1))
    return list(itertools.chain(*by_degree))


@functools.lru_cache(maxsize=64)
def _features(rows: ExactRows, p: int, degree: int) -> Integers:
    """Return each point's monomials, times a positive number that makes them whole and keeps every sign."""
    monomials = _monomials(p, degree)
    return tuple(
        whole([math.prod((row[column] for column in term), start=Fraction(1)) for term in monomials])
        for row in rows
    )


@functools.lru_cache(maxsize=64)
def _level_features(rows: ExactRows, p: int, degree: int) -> Integers:
    """Return the monomials with one factor for all points, so that a surface keeps as clear of each."""
    features = _features(rows, p, degree)
    common = math.lcm(*(row[0] for row in features))
    return tuple(tuple(value * (common // row[0]) for value in row) for row in features)


@dataclass(frozen=True)
class PolynomialSign:
    """The function that is 1 where a polynomial is positive.

    `coefficients` are whole numbers, for 1, x1, x2, …, x1·x1, x1·x2, … in that order.
    """

    p: int
    degree: int
    coefficients: tuple[int, ...]

    def __call__(self, points: Any) -> Array:
        rows = _features(exact(points, self.p), self.p, self.degree)
        return np.array([sum(map(mul, row, self.coefficients)) > 0 for row in rows], dtype=int)

    def heights(self, points: Any) -> Array:
        """Return the polynomial at some points, over its largest size there. Plots trace its zero."""
        rows = _features(exact(points, self.p), self.p, self.degree)
        values = [Fraction(sum(map(mul, row, self.coefficients)), row[0]) for row in rows]
        largest = max(map(abs, values)) or 1
        return np.array([float(value / largest) for value in values])

    def __str__(self) -> str:
        if not any(self.coefficients[1:]):
            return f"{int(self.coefficients[0] > 0)} everywhere"
        text = ""
        for coefficient, term in zip(self.coefficients, _monomials(self.p, self.degree), strict=True):
            size = [str(Decimal(abs(coefficient)))] if abs(coefficient) != 1 or not term else []
            product = "·".join(size + [f"x{column + 1}" for column in term])
            text += f" {'+' if coefficient > 0 else '-'} {product}" if coefficient else ""
        return f"1 where {text.removeprefix(' + ').replace(' - ', '-', text.startswith(' - '))} > 0"


@dataclass(frozen=True)
class PolynomialSigns(HypothesisClass):
    """The functions that are 1 where a polynomial of `p` coordinates, of at most `degree`, is positive.

    The VC dimension is the number of monomials, C(p + degree, degree).

    Parameters
    ----------
    p : int
        The number of coordinates.
    degree : int
        The highest total power of a monomial.

    Examples
    --------
    >>> from riskmin.theory import PolynomialSigns
    >>> print(PolynomialSigns(1, 2).find_member([-1, 0, 1], [1, 0, 1]))
    1 where -1 + 2·x1·x1 > 0
    """

    p: int
    degree: int

    def __post_init__(self) -> None:
        check_count("p", self.p)
        check_count("degree", self.degree)

    def find_member(self, points: Array, labels: Array) -> PolynomialSign | None:
        rows = _level_features(exact(points, self.p), self.p, self.degree)
        wanted = as_labels(labels, len(rows))
        if len(set(wanted)) < 2:
            return PolynomialSign(
                self.p, self.degree, (2 * any(wanted) - 1,) + (0,) * (self._dimension() - 1)
            )
        # Asking for strict signs loses nothing: lowering the constant a little moves a zero off the surface.
        weights = separate(rows, wanted)
        return None if weights is None else PolynomialSign(self.p, self.degree, weights)

    def _columns(self) -> int:
        return self.p

    def _dimension(self) -> int:
        return math.comb(self.p + self.degree, self.degree)

    def _growth(self, n: int) -> int:
        return cover_count(n, self._dimension() - 1)


@dataclass(frozen=True)
class Halfspaces(PolynomialSigns):
    """The functions that are 1 on one side of a plane in `p` coordinates. The VC dimension is p + 1.

    Parameters
    ----------
    p : int
        The number of coordinates.

    Examples
    --------
    >>> from riskmin.theory import Halfspaces, shatters
    >>> shatters(Halfspaces(2), [[0, 0], [1, 1], [2, 2]]).counterexample
    (0, 1, 0)
    """

    degree: int = field(default=1, init=False, repr=False)
