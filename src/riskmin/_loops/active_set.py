"""Quadratics with a dense Hessian, solved on an active set whose Cholesky factor follows it.

`solve_path` minimizes  gᵀd + ½dᵀHd + alpha·Σ (l1ⱼ|θⱼ| + ½l2ⱼθⱼ²)  over θ = θ₀ + d within bounds.
Coordinate descent (Friedman, Hastie and Tibshirani 2010) finds the support quickly but crawls on correlated
columns. So once it has spent what an exact step costs, the problem is solved on the support with its signs
held (Osborne, Presnell and Turlach 2000). Along a lasso path the factor lasts from one alpha to the next.

`box_step` does the same for the free variables of a kernel dual, where SMO crawls at a large cost C.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array

# Keeps the factor positive on collinear columns. The long step that results ends where a sign changes.
_DAMPING = 1e-13
_WITHOUT_KINKS = 1e-3  # Where there is no threshold to measure errors by, this share of the gradient serves.


@jit(reorder=True)
def _add_multiple(target: Array, factor: float, source: Array, count: int) -> None:
    for k in range(count):
        target[k] += factor * source[k]


@jit(reorder=True)
def _forward(factor: Array, vector: Array, count: int) -> float:
    """Solve L·x = vector in place, and return ‖x‖²."""
    norm = 0.0
    for a in range(count):
        row, total = factor[a], 0.0
        for k in range(a):
            total += row[k] * vector[k]
        vector[a] = (vector[a] - total) / row[a]
        norm += vector[a] * vector[a]
    return norm


@jit()
def _solve(factor: Array, vector: Array, count: int) -> None:
    """Solve L·Lᵀ·x = vector in place."""
    _forward(factor, vector, count)
    for a in range(count - 1, -1, -1):
        vector[a] /= factor[a, a]
        _add_multiple(vector, -vector[a], factor[a], a)


@jit()
def _remove(factor: Array, order: Array, count: int, position: int, rotations: Array) -> None:
    """Take a column out of the factor; Givens rotations restore the triangle, row by row."""
    for a in range(position, count - 1):
        order[a] = order[a + 1]
        row, source = factor[a], factor[a + 1]
        for k in range(position):
            row[k] = source[k]
        carried = source[position]
        for k in range(position, a):
            cosine, sine, following = rotations[0, k], rotations[1, k], source[k + 1]
            row[k] = cosine * carried + sine * following
            carried = cosine * following - sine * carried
        row[a] = np.sqrt(carried * carried + source[a + 1] * source[a + 1])
        rotations[0, a], rotations[1, a] = carried / row[a], source[a + 1] / row[a]


@jit()
def _ends(limits: Array, j: int) -> tuple[float, float]:
    return (limits[j, 0], limits[j, 1]) if len(limits) else (-np.inf, np.inf)


@jit()
def _is_held(value: float, l1: float, ends: tuple[float, float]) -> bool:
    """Whether a coordinate is on its kink or on a bound."""
    return (value == 0.0 and l1 > 0.0) or not ends[0] < value < ends[1]


@jit()
def _exact_step(
    hessian: Array,
    gradient: Array,
    theta: Array,
    l1: Array,
    l2: Array,
    limits: Array,
    factor: Array,
    order: Array,
    count: int,
) -> int:
    """Minimize on the support, dropping each column that gets held. Returns the factor's new size."""
    size = theta.size
    rotations, step, slope = np.empty((2, size)), np.empty(size), np.empty(size)
    before, inside = theta.copy(), np.zeros(size, np.bool_)
    for a in range(count - 1, -1, -1):
        if _is_held(theta[order[a]], l1[order[a]], _ends(limits, order[a])):
            _remove(factor, order, count, a, rotations)
            count -= 1
        else:
            inside[order[a]] = True
    for j in range(size):
        diagonal = hessian[j, j] + l2[j]
        if not inside[j] and not _is_held(theta[j], l1[j], _ends(limits, j)) and diagonal > 0.0:
            for a in range(count):
                factor[count, a] = hessian[j, order[a]]
            remainder = diagonal - _forward(factor, factor[count], count)
            factor[count, count] = np.sqrt(max(remainder, 0.0) + _DAMPING * diagonal)
            order[count] = j
            count += 1
        slope[j] = gradient[j] + l2[j] * theta[j] + np.copysign(l1[j], theta[j])
    while count > 0:
        for a in range(count):
            step[a] = -slope[order[a]]
        _solve(factor, step, count)
        length, blocking, reached = 1.0, -1, 0.0
        for a in range(count):
            j = order[a]
            end = _ends(limits, j)[int(step[a] > 0.0)]
            if l1[j] > 0.0 and step[a] * before[j] < 0.0 and end * before[j] < 0.0:
                end = 0.0
            if abs(end - theta[j]) < length * abs(step[a]):
                length, blocking, reached = abs((end - theta[j]) / step[a]), a, end
        for a in range(count):
            theta[order[a]] += length * step[a]
            slope[order[a]] *= 1.0 - length
        if blocking < 0:
            break
        theta[order[blocking]] = reached
        _remove(factor, order, count, blocking, rotations)
        count -= 1
    for j in range(size):
        if theta[j] != before[j]:
            _add_multiple(gradient, theta[j] - before[j], hessian[j], size)
    return count


@jit()
def _sweep(
    hessian: Array, gradient: Array, theta: Array, l1: Array, l2: Array, limits: Array, allowed: Array
) -> tuple[int, int, int]:
    """Update each coordinate that is off by more than is allowed.

    Returns how many moved, how many of them changed sign or met or left a bound, and the size of the support.
    """
    moved = switched = support = 0
    for j in range(theta.size):
        old, diagonal = theta[j], hessian[j, j] + l2[j]
        if diagonal > 0.0:
            correlation = hessian[j, j] * old - gradient[j]
            new = np.copysign(max(abs(correlation) - l1[j], 0.0), correlation) / diagonal
            ends = _ends(limits, j)
            new, outside = min(max(new, ends[0]), ends[1]), not ends[0] <= old <= ends[1]
            held = _is_held(new, l1[j], ends)
            if abs(new - old) * diagonal > allowed[j] or (held and new != old) or outside:
                theta[j] = new
                _add_multiple(gradient, new - old, hessian[j], theta.size)
                moved += 1
                switched += held or _is_held(old, l1[j], ends) or (new * old < 0.0 and l1[j] > 0.0)
        support += theta[j] != 0.0
    return moved, switched, support


@jit()
def solve_path(
    hessian: Array,
    gradient: Array,
    theta: Array,
    l1: Array,
    l2: Array,
    limits: Array,
    alphas: Array,
    tolerance: float,
    factor: Array,
    order: Array,
    count: int,
    budget: float,
    out: Array,
) -> tuple[int, int]:
    """Solve for each alpha in turn, writing the rows of `out` and updating `gradient` and `theta`.

    `limits` has a row (lower, upper) for each coordinate, or no rows. A coordinate is settled when its
    optimality condition holds to `tolerance` times its threshold. `factor`, `order` and `count` are the
    Cholesky factor so far, its columns and their number. Returns how many alphas were finished within about
    `budget` multiplications, and the new `count`.
    """
    size = theta.size
    thresholds, ridges, allowed = np.empty(size), np.empty(size), np.empty(size)
    weakest, steepest, has_ridge, spent = np.inf, 0.0, False, 0.0
    for j in range(size):
        has_ridge |= l2[j] > 0.0 and hessian[j, j] > 0.0
        if l1[j] > 0.0 and hessian[j, j] > 0.0:
            weakest = min(weakest, l1[j] / np.sqrt(hessian[j, j]))
        elif hessian[j, j] > 0.0:
            steepest = max(steepest, abs(gradient[j]) / np.sqrt(hessian[j, j]))
    for index in range(alphas.size):
        unit = alphas[index] * weakest if weakest < np.inf else _WITHOUT_KINKS * steepest
        for j in range(size):
            thresholds[j], ridges[j] = alphas[index] * l1[j], alphas[index] * l2[j]
            allowed[j] = tolerance * (thresholds[j] if l1[j] > 0.0 else unit * np.sqrt(abs(hessian[j, j])))
        count = 0 if has_ridge else count
        credit, exact, unchanged, steps = 2e4, False, 0, 0
        while True:
            moved, switched, support = _sweep(hessian, gradient, theta, thresholds, ridges, limits, allowed)
            # Exact steps that keep the signs and still leave a violation have reached rounding.
            unchanged = 0 if switched else unchanged + exact
            if moved == 0 or unchanged > 2 or steps > 50 + size:
                break
            credit += moved * size
            spent += (moved + 10) * size
            cost = support * support * (2.0 + abs(support - count) / 3) + support * size
            exact = credit >= cost
            if exact:
                count = _exact_step(
                    hessian, gradient, theta, thresholds, ridges, limits, factor, order, count
                )
                credit, spent, steps = max(2e4, 4.0 * support * size), spent + cost, steps + 1
            if spent > budget:
                return index, count
        for j in range(size):
            out[index, j] = theta[j]
    return alphas.size, count


@jit()
def box_step(factor: Array, residuals: Array, values: Array, low: Array, high: Array, balanced: bool) -> None:
    """Move `values` by d to lower ½dᵀLLᵀd − residualsᵀd, with Σd = 0 if `balanced`.

    A variable that reaches `low` or `high` stays there, and the others go on without it.
    """
    count = values.size
    order, work = np.arange(count), np.empty((4, count))
    step, correction, rotations = work[0], work[1], work[2:]
    while count > balanced:
        for a in range(count):
            step[a], correction[a] = residuals[order[a]], 1.0
        _solve(factor, step, count)
        if balanced:
            _solve(factor, correction, count)
            for _ in range(2):  # The second pass removes what rounding left of the sum.
                _add_multiple(step, -step[:count].sum() / correction[:count].sum(), correction, count)
        length, blocking = 1.0, -1
        for a in range(count):
            room = (high[order[a]] if step[a] > 0.0 else low[order[a]]) - values[order[a]]
            if abs(room) < length * abs(step[a]):
                length, blocking = abs(room / step[a]), a
        for a in range(count):
            j = order[a]
            values[j] = min(max(values[j] + length * step[a], low[j]), high[j])
            residuals[j] *= 1.0 - length
        if blocking < 0:
            return
        j = order[blocking]
        values[j] = high[j] if step[blocking] > 0.0 else low[j]
        _remove(factor, order, count, blocking, rotations)
        count -= 1
