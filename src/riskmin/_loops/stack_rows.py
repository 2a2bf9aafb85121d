"""The data of a `problem.stack.Stack`, cut to a subproblem's `span`, and the sums that grade its solutions.

A source is (values, tags, degree, gamma, coef0). If the degree is STORED, the values are rows of the matrix,
and the tags say where each is. Else they are the points, transposed, of a Gaussian or polynomial kernel.
Those, their tags, and every row that is filled have `SPARE` more entries, so the last lanes need no care.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._loops.lanes import LANE_BYTES, _gaussian, _load, _multiply_add, _store, _zeros
from riskmin._types import Array

STORED, GAUSSIAN = -2, -1
SPARE = LANE_BYTES // 8
_CACHED_VALUES = 2**14  # Of points, which a second-level cache holds beside the support vectors.
Source = tuple[Array, Array, int, float, float]


@jit(allocates=False)
def _fill_run(source: Source, i: int, first: int, count: int, out: Array) -> None:
    values, tags, degree, gamma, coef0 = source
    if degree == STORED:
        row = values[int(tags[i]), first:]
        for j in range(count):
            out[j] = row[j]
        return
    for j in range(0, count, SPARE):
        total = _zeros(out)
        for k in range(len(values)):
            total = _multiply_add(values[k, i], _load(values[k], first + j), total)
        _store(out, j, _gaussian(total, tags[i], _load(tags, first + j)) if degree == GAUSSIAN else total)
    for j in range(0 if degree == GAUSSIAN else count):
        base, power = gamma * out[j] + coef0, 1.0
        for _ in range(degree):
            power *= base
        out[j] = power


@jit(allocates=False)
def _row_of(span: Array, k: int) -> int:
    """Return the kernel's row for a subproblem's k-th."""
    split = span[1] - span[0]
    return int(span[0] + k if k < split else span[2] + k - split)


@jit(allocates=False)
def _fill_row(source: Source, span: Array, k: int, out: Array) -> None:
    """Write the k-th row of a subproblem's matrix."""
    split, i = span[1] - span[0], _row_of(span, k)
    _fill_run(source, i, span[0], split, out)
    _fill_run(source, i, span[2], span[3] - span[2], out[split:])


@jit(allocates=False)
def _add_rows(source: Source, span: Array, beta: Array, row: Array, products: Array) -> None:
    """Add K·β to the products, for so few points at a time that they stay in cache."""
    split = span[1] - span[0]
    most = beta.size if source[2] == STORED else SPARE * (1 + _CACHED_VALUES // (SPARE * len(source[0])))
    for run in range(2):
        start, end = span[2 * run], span[2 * run + 1]
        for first in range(start, end, most):
            part, count = products[run * split + first - start :], min(most, end - first)
            for k in range(beta.size):
                factor = beta[k]
                if factor != 0.0:
                    _fill_run(source, _row_of(span, k), first, count, row)
                    for j in range(count):
                        part[j] += factor * row[j]


@jit(allocates=False)
def _fill_box(boxes: Array, span: Array, out: Array) -> None:
    """Write a subproblem's targets, lower and upper bounds, and diagonal."""
    for part in range(len(out)):
        at = 0
        for run in range(2):
            given, own = boxes[run, part, span[2 * run] : span[2 * run + 1]], out[part, at:]
            for k in range(given.size):
                own[k] = given[k]
            at += given.size


@jit(reorder=True, allocates=False)
def _add_up(box: Array, epsilon: float, beta: Array, products: Array, intercept: float, sums: Array) -> None:
    primal = gap = total = size = square = costs = 0.0
    outside = 0
    for k in range(beta.size):
        residual = box[0, k] - products[k] - intercept
        loss = max(abs(residual) - epsilon, 0.0) * (box[2, k] if residual > 0.0 else -box[1, k])
        primal += loss + 0.5 * beta[k] * products[k]
        gap += loss - beta[k] * residual + epsilon * abs(beta[k])
        total, size, square = total + beta[k], size + abs(beta[k]), square + beta[k] * beta[k]
        costs += box[2, k] - box[1, k]
        outside += (beta[k] < box[1, k]) | (beta[k] > box[2, k])
    sums[0], sums[1], sums[2] = primal, gap, np.inf if outside else abs(total)
    sums[3], sums[4] = size, costs * np.sqrt(square)


@jit()
def grade_each(
    source: Source,
    spans: Array,
    starts: Array,
    boxes: Array,
    epsilon: float,
    beta: Array,
    intercepts: Array,
    sums: Array,
) -> Array:
    """Compute each subproblem's K·β afresh, and return the last.

    Its row of `sums` gets the primal and the gap over alpha, how infeasible β is, ‖β‖₁, and ‖β‖₂ times the
    boxes' total width, which bounds what an error in the kernel's values can do to the primal.
    """
    products = beta
    for p in range(len(spans)):
        own = beta[starts[p] : starts[p + 1]]
        work = np.empty((5, own.size + SPARE))
        box, row, products = work[:3], work[3], work[4, : own.size]
        for j in range(own.size):
            products[j] = 0.0
        _add_rows(source, spans[p], own, row, products)
        _fill_box(boxes, spans[p], box)
        _add_up(box, epsilon, own, products, intercepts[p], sums[p])
    return products
