"""Decide in whole numbers whether some w gives each row a of a matrix a chosen sign of a·w.

A floating-point solver has tolerances, so it calls nearly collinear points collinear, or the reverse, and its
answer moves with the units. Here nothing is rounded.

One elimination, shared by all labelings, picks independent rows. Their scores a·w can be anything, and every
other score is a fixed combination of them. What is left for one labeling is a small linear program: all
signed scores at least 1. The dual simplex method with Bland's rule settles it in finitely many pivots.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from operator import mul

from riskmin.theory._exact import whole

Integers = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class _Basis:
    """Independent rows, and how their scores fix the other scores and the weights, up to positive factors."""

    free: list[int]
    dependent: dict[int, tuple[int, ...]]
    weights: dict[int, list[int]]


def separate(rows: Integers, labels: Sequence[int]) -> tuple[int, ...] | None:
    """Return w with a·w > 0 in the rows labelled 1 and a·w < 0 in the others, or None if there is none."""
    basis = _basis(rows)
    signs = [2 * label - 1 for label in labels]
    constraints = [
        [signs[row] * signs[free] * share for free, share in zip(basis.free, shares, strict=True)]
        for row, shares in basis.dependent.items()
    ]
    sizes = _positive_solution(constraints, len(basis.free))
    if sizes is None:
        return None
    scores = [signs[free] * size for free, size in zip(basis.free, sizes, strict=True)]
    weights = [0] * len(rows[0])
    for column, shares in basis.weights.items():
        weights[column] = sum(map(mul, shares, scores))
    return whole(weights)


@functools.lru_cache(maxsize=64)
def _basis(rows: Integers) -> _Basis:
    """Run Gauss-Jordan elimination on [rows | identity], whose right half records each combination."""
    width = len(rows[0])
    reduced: dict[int, list[Fraction]] = {}
    free: list[int] = []
    vanished = {}
    for index, row in enumerate(rows):
        line = [Fraction(value) for value in (*row, *(other == index for other in range(len(rows))))]
        for column, pivot_line in reduced.items():
            line = _eliminate(line, pivot_line, column)
        pivot = next((column for column in range(width) if line[column]), None)
        if pivot is None:
            vanished[index] = line
            continue
        line = [value / line[pivot] for value in line]
        reduced = {column: _eliminate(other, line, pivot) for column, other in reduced.items()}
        reduced[pivot] = line
        free.append(index)
    scale = math.lcm(*(line[width + row].denominator for line in reduced.values() for row in free))
    return _Basis(
        free,
        {index: whole([-line[width + row] for row in free]) for index, line in vanished.items()},
        {column: [int(scale * line[width + row]) for row in free] for column, line in reduced.items()},
    )


def _eliminate(line: list[Fraction], pivot_line: list[Fraction], column: int) -> list[Fraction]:
    factor = line[column]
    return [value - factor * other for value, other in zip(line, pivot_line, strict=True)] if factor else line


def _positive_solution(constraints: list[list[int]], count: int) -> list[int] | None:
    """Return whole numbers v > 0 with c·v > 0 for each constraint c, or None.

    With v = 1 + u and slack c·v − 1, all variables must be non-negative. Each line of the table gives
    `divisor` times a basic variable as a combination of the others, with the constant last.
    """
    table = [[*constraint, sum(constraint) - 1] for constraint in constraints]
    basic = list(range(count, count + len(table)))
    others = list(range(count))
    divisor = 1
    while negative := [row for row, line in enumerate(table) if line[-1] < 0]:
        row = min(negative, key=basic.__getitem__)
        line = table[row]
        helpful = [column for column in range(count) if line[column] > 0]
        if not helpful:
            return None  # A non-negative variable equals something negative, whatever the others are.
        column = min(helpful, key=others.__getitem__)
        pivot = line[column]
        for index, old in enumerate(table):
            # Every entry is a determinant of the first table, so the division leaves no remainder.
            table[index] = [(a * pivot - old[column] * b) // divisor for a, b in zip(old, line, strict=True)]
            table[index][column] = old[column]
        table[row] = [-value for value in line]
        table[row][column] = divisor
        basic[row], others[column], divisor = others[column], basic[row], pivot
    values = {variable: line[-1] for variable, line in zip(basic, table, strict=True)}
    return [divisor + values.get(variable, 0) for variable in range(count)]
