"""Points as rational numbers, so that "on the line" and "the same point" have exact answers.

A float stands for one rational. If it prints in at most 12 digits, that is the decimal it prints as, which
is what its author typed: (0.1, 0.3), (0.2, 0.6) and (0.3, 0.9) are collinear. Otherwise it is its binary
value. Either way the order of floats is kept. Integers, decimals and fractions are taken as they are.
"""

import functools
import math
from collections.abc import Set
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError


class ExactRows(tuple[tuple[Fraction, ...], ...]):
    """Exact points. Enumeration looks one set up in caches for every labeling, so its hash is kept."""

    @functools.cached_property
    def _hash(self) -> int:
        return tuple.__hash__(self)

    def __hash__(self) -> int:
        return self._hash


def rational(value: Any) -> Fraction:
    """Return the number that `value` stands for."""
    if isinstance(value, Fraction):
        return value
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, Decimal) and value.is_finite():
        return Fraction(value)
    if not isinstance(value, Real) or not math.isfinite(value):
        raise RiskminError(f"Every coordinate of a point must be a finite number, not {value!r}.")
    number = float(value)
    short = f"{number:.12g}"
    return Fraction(short) if float(short) == number else Fraction(number)


def as_points(points: Any, columns: int | None = None) -> Array:
    """Return one point a row: floats where those lose nothing, and fractions otherwise."""
    if isinstance(points, np.ndarray) and points.dtype.kind == "f" and np.isfinite(points).all():
        array = points.astype(float, copy=False)
    else:
        given = np.array(list(points) if isinstance(points, Set) else points, dtype=object)
        if given.ndim and any(isinstance(value, list | tuple | np.ndarray) for value in given.flat):
            raise RiskminError("The points must all have the same number of coordinates.")
        values = [rational(value) for value in given.flat]
        plain = all(
            isinstance(value, float) or (isinstance(value, int | np.integer) and abs(int(value)) < 2**53)
            for value in given.flat
        )
        array = given.astype(float) if plain else np.array(values, dtype=object).reshape(given.shape)
    if array.ndim == 1:
        array = array.reshape(len(array), 1 if len(array) else columns or 1)
    if array.ndim != 2 or array.shape[1] == 0:
        raise RiskminError("Give the points as a list of numbers, or as a table with one point a row.")
    if columns is not None and array.shape[1] != columns:
        raise RiskminError(
            f"This class takes points of {columns} coordinate{'s' * (columns > 1)}, but these have "
            f"{array.shape[1]}: give one point a row."
        )
    return array


def as_labels(labels: Any, count: int | None = None) -> list[int]:
    """Return a labeling as a list of 0 and 1."""
    values = np.asarray(labels).tolist()
    if not isinstance(values, list) or any(value not in (0, 1) for value in values):
        raise RiskminError("A labeling must be a sequence of 0 and 1, one for each point.")
    if count is not None and len(values) != count:
        raise RiskminError(f"A labeling needs one label for each of the {count} points, not {len(values)}.")
    return [int(value) for value in values]


def exact(points: Any, columns: int | None = None) -> ExactRows:
    """Return the points as rows of fractions."""
    array = as_points(points, columns)
    values = array.ravel().tolist()
    # Pairs of integers hash faster than fractions, and never equal a float that is read differently.
    key = [value.as_integer_ratio() for value in values] if array.dtype == object else values
    return _rows(tuple(key), array.shape[1])


@functools.lru_cache(maxsize=64)
def _rows(values: tuple[Any, ...], width: int) -> ExactRows:
    numbers = [Fraction(*value) if isinstance(value, tuple) else rational(value) for value in values]
    return ExactRows(tuple(numbers[start : start + width]) for start in range(0, len(numbers), width))


def whole(numbers: Any) -> tuple[int, ...]:
    """Return the least whole numbers that are a positive multiple of some rationals."""
    scale = math.lcm(*(number.denominator for number in numbers))
    scaled = [number.numerator * (scale // number.denominator) for number in numbers]
    common = math.gcd(*scaled) or 1
    return tuple(number // common for number in scaled)


def show(number: Fraction | float) -> str:
    """Return a number as text that loses nothing."""
    if isinstance(number, float) or number.denominator == 1:
        return str(number)
    if 1e-300 < abs(number) < 1e300 and rational(float(number)) == number:
        return repr(float(number))
    return str(number)
