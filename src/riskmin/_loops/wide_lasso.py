"""The active-set method for a lasso on many columns. `solvers/wide_lasso.py` states the problem.

A round adds the worst violators to the Cholesky factor of the support, steps to the minimum with their signs
held, and measures the correlations anew from the residuals. So an inexact factor only costs further rounds.

The *dual point* is the residuals over alpha, and lengths are in the norm of the rows' weights. By Cauchy and
Schwarz a column's correlation with that point moves by at most its spread times the distance that the point
travels. Its *leeway* is the distance that it can bear, and it is not looked at until that is used up.
"""

from typing import Any, NamedTuple

import numpy as np

from riskmin._jit import jit
from riskmin._loops.active_set import _forward, _remove, _solve
from riskmin._types import Array

_ENTERING = 6
_ENTERING_SHARE = 4
_DAMPING = 10.0  # In roundings of the diagonal. It keeps the factor positive on collinear columns.
_DEPENDENT = 1e3  # A column that the support explains up to so many roundings may only enter first.
_NOISE = 1e-14  # Of a correlation in float64, as a share of Cauchy and Schwarz's bound.
_ROUNDS = 25  # For one alpha, in one call.


class Candidates(NamedTuple):
    """A column in each row of `values`, float32 or float64. One with a spread of 0 never moves."""

    values: Array
    weights: Array
    means: Array
    spreads: Array
    epsilon: float


class Strengths(NamedTuple):
    """Each column's penalty and bounds, and the error `allowed` in its optimality condition, at alpha 1."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array
    allowed: Array


class ActiveSet(NamedTuple):
    """`order` lists the factor's columns. `correlations` and `dual` are those of the last survey."""

    theta: Array
    residuals: Array
    correlations: Array
    leeway: Array
    dual: Array
    factor: Array
    order: Array


@jit(reorder=True)
def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's weighted sum, and that of its squares."""
    sums = np.empty(len(values))
    squares = np.empty(len(values))
    for j in range(len(values)):
        total = square = 0.0
        for i in range(weights.size):
            total += weights[i] * values[j, i]
            square += weights[i] * values[j, i] * values[j, i]
        sums[j] = total
        squares[j] = square
    return sums, squares


@jit(reorder=True, allocates=False)
def _four_products(many: Array, rows: Any, one: Array, row: int) -> tuple[float, float, float, float]:
    """Multiply four rows of `many` by a row of `one`, in their own precision."""
    a = b = c = d = one.dtype.type(0)
    for i in range(one.shape[1]):
        a += many[rows[0], i] * one[row, i]
        b += many[rows[1], i] * one[row, i]
        c += many[rows[2], i] * one[row, i]
        d += many[rows[3], i] * one[row, i]
    return np.float64(a), np.float64(b), np.float64(c), np.float64(d)


@jit(allocates=False)
def _four(listed: Array, at: int, end: int) -> tuple[int, int, int, int]:
    """Return four entries from `at` on. The last before `end` stands in for those beyond."""
    return (
        listed[at],
        listed[min(at + 1, end - 1)],
        listed[min(at + 2, end - 1)],
        listed[min(at + 3, end - 1)],
    )


@jit(allocates=False)
def _subgradients(value: float, l1: float, l2: float, lower: float, upper: float) -> tuple[float, float]:
    """Return the least and the largest correlation at which a coefficient's value is optimal."""
    low = l2 * value + (l1 if value > 0.0 else -l1)
    high = l2 * value + (-l1 if value < 0.0 else l1)
    return -np.inf if value <= lower else low, np.inf if value >= upper else high


@jit(reorder=True, allocates=False)
def _length(vector: Array, weights: Array) -> float:
    total = 0.0
    for i in range(vector.size):
        total += weights[i] * vector[i] * vector[i]
    return float(np.sqrt(total))


@jit()
def _correlate(columns: Candidates, state: ActiveSet, listed: Array, count: int) -> None:
    """Measure some correlations. The residuals are scaled to length 1, which float32 can hold."""
    length = _length(state.residuals, columns.weights) + 1e-300
    vector = np.empty((1, state.residuals.size), columns.values.dtype)
    for i in range(state.residuals.size):
        vector[0, i] = columns.weights[i] * state.residuals[i] / length
    for at in range(0, count, 4):
        four = _four(listed, at, count)
        products = _four_products(columns.values, four, vector, 0)
        for k in range(4):
            state.correlations[four[k]] = products[k] * length


@jit(allocates=False)
def _subtract(columns: Candidates, residuals: Array, listed: Array, count: int, changes: Array) -> None:
    """Take from the residuals what the `changes` in some coefficients add to the scores."""
    values = columns.values
    shift = 0.0
    for at in range(0, count, 4):
        j, k, m, n = _four(listed, at, count)
        a = changes[j]
        b = changes[k] * (at + 1 < count)
        c = changes[m] * (at + 2 < count)
        d = changes[n] * (at + 3 < count)
        shift += a * columns.means[j] + b * columns.means[k] + c * columns.means[m] + d * columns.means[n]
        for i in range(residuals.size):
            residuals[i] -= a * values[j, i] + b * values[k, i] + c * values[m, i] + d * values[n, i]
    for i in range(residuals.size):
        residuals[i] += shift


@jit()
def _extend(
    columns: Candidates, l2: Array, state: ActiveSet, count: int, end: int, alpha: float, insists: np.bool_
) -> int:
    """Take `order[count:end]` into the factor, and return its new size.

    Unless it `insists`, it ends before a dependent column: the step may well leave that one content.
    """
    values = columns.values
    spreads = columns.spreads
    factor = state.factor
    order = state.order
    vectors = np.zeros((4, values.shape[1]), values.dtype)
    for first in range(count, end, 4):
        batch = min(4, end - first)
        for k in range(batch):
            j = order[first + k]
            for i in range(values.shape[1]):
                vectors[k, i] = (values[j, i] - columns.means[j]) * (1 / spreads[j]) * columns.weights[i]
        for a in range(first + batch):
            products = _four_products(vectors, (0, 1, 2, 3), values, order[a])
            for k in range(batch):
                factor[first + k, a] = products[k] * spreads[order[first + k]]
        for a in range(first, first + batch):
            rounding = columns.epsilon * factor[a, a]
            remainder = factor[a, a] + alpha * l2[order[a]] - _forward(factor, factor[a], a)
            if remainder < _DEPENDENT * rounding and a > count and not insists:
                return a
            factor[a, a] = np.sqrt(max(remainder, 0.0) + _DAMPING * rounding)
    return end


@jit()
def _step(
    columns: Candidates, terms: Strengths, state: ActiveSet, count: int, alpha: float, work: Array
) -> int:
    """Minimize on the factor's columns, dropping each that meets its kink or a bound. Count the rest."""
    l1, l2, lower, upper, _ = terms
    theta = state.theta
    order = state.order
    moved = state.order[:count].copy()
    slopes = work[0]
    sides = work[1]
    changes = work[2]
    step = np.empty(count)
    rotations = np.empty((2, count))
    for j in moved:
        low, high = _subgradients(theta[j], l1[j], l2[j], lower[j], upper[j])
        slopes[j] = min(max(state.correlations[j], alpha * low), alpha * high) - state.correlations[j]
        sides[j] = np.sign(theta[j] if theta[j] != 0.0 else -slopes[j])
        changes[j] = 0.0
    while count > 0:
        for a in range(count):
            step[a] = -slopes[order[a]]
        _solve(state.factor, step, count)
        length = 1.0
        blocking = -1
        reached = 0.0
        for a in range(count):
            j = order[a]
            end = upper[j] if step[a] > 0.0 else lower[j]
            if l1[j] > 0.0 and step[a] * sides[j] < 0.0 and end * sides[j] < 0.0:
                end = 0.0
            if abs(end - theta[j]) < length * abs(step[a]):
                length = abs((end - theta[j]) / step[a])
                blocking = a
                reached = end
        for a in range(count):
            j = order[a]
            theta[j] = min(max(theta[j] + length * step[a], lower[j]), upper[j])
            changes[j] += length * step[a]
            slopes[j] *= 1.0 - length
        if blocking < 0:
            break
        theta[order[blocking]] = reached
        _remove(state.factor, order, count, blocking, rotations)
        count -= 1
    for a in range(count - 1, -1, -1):  # Those that the full step has left exactly there.
        j = order[a]
        if theta[j] == 0.0 or not lower[j] < theta[j] < upper[j]:
            _remove(state.factor, order, count, a, rotations)
            count -= 1
    _subtract(columns, state.residuals, moved, moved.size, changes)
    return count


@jit()
def _survey(
    columns: Candidates,
    terms: Strengths,
    state: ActiveSet,
    alpha: float,
    caution: float,
    listed: Array,
    excess: Array,
) -> tuple[int, bool]:
    """Look at the columns whose leeway is used up.

    List the held ones that should move, with their `excess`. Return their number, and whether the support is
    content.
    """
    l1, l2, lower, upper, allowed = terms
    theta = state.theta
    leeway = state.leeway
    spreads = columns.spreads
    for i in range(state.dual.size):
        state.dual[i] -= state.residuals[i] / alpha
    travelled = caution * _length(state.dual, columns.weights)
    due = 0
    for i in range(state.dual.size):
        state.dual[i] = state.residuals[i] / alpha
    for j in range(leeway.size):
        leeway[j] -= travelled
    for j in range(leeway.size):
        if leeway[j] <= 0.0:
            listed[due] = j
            due += 1
    _correlate(columns, state, listed, due)
    noise = _NOISE * _length(state.dual, columns.weights)
    violators = 0
    content = True
    for at in range(due):
        j = listed[at]
        low, high = _subgradients(theta[j], l1[j], l2[j], lower[j], upper[j])
        room = min(state.correlations[j] / alpha - low, high - state.correlations[j] / alpha)
        # Only columns at 0 go unwatched, so they are all that `first_miss` has to vouch for.
        leeway[j] = room / spreads[j] if theta[j] == 0.0 else 0.0
        if room >= -allowed[j] - noise * spreads[j]:
            continue
        if theta[j] != 0.0 and lower[j] < theta[j] < upper[j]:
            content = False
        else:
            listed[violators] = j
            excess[violators] = -room / spreads[j]
            violators += 1
    return violators, content


@jit(allocates=False)
def _pick(listed: Array, excess: Array, violators: int, order: Array, count: int) -> int:
    """Put the worst violators after `order[:count]`, and return where they end."""
    end = min(count + min(violators, _ENTERING + count // _ENTERING_SHARE), order.size)
    for place in range(count, end):
        worst = 0
        for at in range(violators):
            if excess[at] > excess[worst]:
                worst = at
        order[place] = listed[worst]
        excess[worst] = 0.0
    return end


@jit()
def refactor(columns: Candidates, l2: Array, state: ActiveSet, count: int, alpha: float) -> None:
    """Factor the columns `order[:count]` from the start, with the ridge of this alpha."""
    # Python's own constants would have `_extend` compiled once more.
    _extend(columns, l2, state, np.int64(0), count, alpha, np.bool_(True))  # type: ignore[arg-type]
    _correlate(columns, state, state.order, count)


@jit()
def follow_path(
    columns: Candidates,
    terms: Strengths,
    state: ActiveSet,
    count: int,
    factored_at: float,
    alphas: Array,
    caution: float,
    budget: float,
    thetas: Array,
    residuals: Array,
) -> tuple[int, int, int]:
    """Solve for each alpha in turn, into the rows of `thetas` and `residuals`.

    The dual point's moves count `caution` times their length. It returns early after about `budget`
    multiplications, or if the factor is full. Returns how many alphas were finished, the rounds spent on the
    next, and the factor's size.
    """
    size = state.theta.size
    spent = 0.0
    listed = np.empty(size, np.int64)
    work = np.empty((4, size))
    for index in range(alphas.size):
        rounds = 0
        while True:
            count = _step(columns, terms, state, count, alphas[index], work)
            violators, content = _survey(columns, terms, state, alphas[index], caution, listed, work[3])
            if content and violators == 0:
                break
            end = _pick(listed, work[3], violators, state.order, count)
            spent += size + end * (state.dual.size + end) * (2.0 + end - count)
            rounds += 1
            count = _extend(columns, terms.l2, state, count, end, factored_at, np.bool_(False))
            if spent > budget or rounds >= _ROUNDS or count == state.order.size < size:
                return index, rounds, count
        for j in range(size):
            thetas[index, j] = state.theta[j]
        for i in range(state.dual.size):
            residuals[index, i] = state.residuals[i]
    return alphas.size, 0, count


@jit()
def first_miss(
    columns: Candidates,
    terms: Strengths,
    thetas: Array,
    duals: Array,
    basis: Array,
    mixes: Array,
    errors: Array,
    unit: float,
    caution: float,
    leeway: Array,
) -> int:
    """Return the first of some solutions from which a column is wrongly left out, or else their number.

    `duals` are their weighted dual points over `unit`, padded to a multiple of four. Each lies within its
    entry in `errors` of a mix of the four rows of `basis`. So four products bound a column's correlations
    with them all, which are computed only where that leaves doubt. It also sets the leeway at the last one.
    """
    l1, l2, lower, upper, allowed = terms
    count = missed = errors.size
    for j in range(leeway.size):
        spread = columns.spreads[j]
        if spread == 0.0:
            continue
        a, b, c, d = _four_products(basis, (0, 1, 2, 3), columns.values, j)
        low, high = _subgradients(0.0, l1[j], l2[j], lower[j], upper[j])
        doubts = 0
        for k in range(count):
            guess = a * mixes[0, k] + b * mixes[1, k] + c * mixes[2, k] + d * mixes[3, k]
            doubts += min(guess - low, high - guess) < spread * errors[k]
        last = count - 1
        guess = a * mixes[0, last] + b * mixes[1, last] + c * mixes[2, last] + d * mixes[3, last]
        if thetas[last, j] == 0.0:
            leeway[j] = min(guess - low, high - guess) / spread - caution * errors[last]
        if doubts == 0:
            continue
        # The margin is twice the survey's, so that rounding cannot set the two against each other.
        margin = 2 * (allowed[j] + _NOISE * unit * spread)
        for at in range(0, missed, 4):
            products = _four_products(duals, (at, at + 1, at + 2, at + 3), columns.values, j)
            for k in range(at, min(at + 4, missed)):
                correlation = products[k - at] * unit
                if not low - margin <= correlation <= high + margin and thetas[k, j] == 0.0:
                    missed = min(missed, k)
    return int(missed)
