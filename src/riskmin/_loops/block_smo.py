"""Minimize  ½βᵀKβ + Σ (½ridgeᵢβᵢ² + ε|βᵢ| − targetᵢβᵢ)  over low ≤ β ≤ high, with Σβ = 0 or without.

Each round takes a block of free variables and worst violators (Joachims 1999), solves it roughly by SMO
with second-order pair selection (Fan, Chen and Lin 2005), and updates the scores Kβ once from the rows
that changed. Blocks work in the precision of the kernel rows, on residuals that are recentred and
rescaled from float64 scores, so rounding does not build up from round to round.
"""

from typing import NamedTuple

import numpy as np

from riskmin._jit import jit
from riskmin._loops.smo_steps import Dual, _best_partner, _measure, _move, _offsets
from riskmin._types import Array

CONVERGED, NEEDS_ROWS, NEEDS_UPDATE, NEEDS_BLOCK, OUT_OF_BUDGET, STALLED = range(6)
LONG_ROWS = 8000  # From this length on, the caller updates the scores, since it can use threads.

_REDUCTION = 0.15  # Solving a block further is wasted, since the rows outside it will shift its optimum.
# `Rows` without its values, so that one compilation serves both precisions.
Usage = tuple[Array, Array, Array]
Spare = tuple[Array, Array]  # Room for a value and a position of each variable.
# A block's state, its exact values and bounds, its matrix, and which rows of that are gathered.
Work = tuple[Array, Array, Array, Array]


class Rows(NamedTuple):
    """The kernel rows at hand: row i is `values[slot[i]]`, or missing if its slot is negative."""

    values: Array
    slot: Array
    last_used: Array
    clock: Array


@jit(allocates=False)
def _largest(values: Array, count: int, rank: int) -> float:
    """Return the value that `rank` of the first `count` values exceed, reordering them (Hoare's FIND)."""
    first, last = 0, count - 1
    while first < last:
        pivot, a, b = values[rank], first, last
        while a <= b:
            while values[a] > pivot:
                a += 1
            while values[b] < pivot:
                b -= 1
            if a <= b:
                values[a], values[b] = values[b], values[a]
                a, b = a + 1, b - 1
        first, last = (a if b < rank else first), (b if rank < a else last)
    return float(values[rank])


@jit(allocates=False)
def _take(gains: Array, sign: float, floor: float, quota: int, chosen: Array, spare: Spare) -> int:
    """Choose up to `quota` more variables, those with the largest sign·gains above `floor`."""
    (values, candidates), count = spare, np.uint64(0)
    for i in range(gains.size):
        candidates[count] = i
        count += np.uint64((sign * gains[i] > floor) & (not chosen[i]))
    found, threshold, ties = int(np.int64(count)), floor, quota
    if found > quota > 0:
        for a in range(found):
            values[a] = sign * gains[candidates[a]]
        threshold = _largest(values, found, quota - 1)
        for a in range(quota):
            ties -= values[a] > threshold
    for i in candidates[: found if quota > 0 else 0]:
        tied = sign * gains[i] == threshold
        chosen[i] = (sign * gains[i] > threshold) | (tied & (ties > 0))
        ties -= tied
    return max(0, min(found, quota))


@jit()
def _choose(usage: Usage, ups: Array, downs: Array, intercept: float, fresh: int, block: Array) -> int:
    """Fill `block` with the free variables and about `fresh` violators, and return their number."""
    size, (slots, last_used, clock), count = ups.size, usage, 0
    chosen, spare = np.empty(size, np.bool_), (np.empty(size), np.empty(size + 1, np.uint32))
    for i in range(size):
        chosen[i] = ups[i] == downs[i]
        count += chosen[i]
    fresh = min(fresh, block.size // 2)
    if count > block.size - fresh:  # Those of the last block then come first, the worst of them first.
        recency = np.empty(size)
        for i in range(size):
            violation, recent = abs(ups[i] - intercept), slots[i] >= 0 and last_used[slots[i]] == clock[0]
            recency[i], chosen[i] = violation / (1.0 + violation) + recent if chosen[i] else -1.0, False
        _take(recency, 1.0, -0.5, block.size - fresh, chosen, spare)
    for sign in (1.0, -1.0):
        gains, partners = ups if sign > 0 else downs, min(4, fresh // 2)
        taken = _take(gains, sign, sign * intercept, fresh // 2, chosen, spare)
        if taken < partners:  # A violator needs a partner, even one that is content.
            _take(gains, sign, -np.inf, partners - taken, chosen, spare)
    count = 0
    for i in range(size):
        spare[1][count] = i
        count += chosen[i]
    for k in range(count):
        block[k] = spare[1][k]
    return count


@jit(allocates=False)
def _gather(rows: Rows, block: Array, k: int, diagonal: float, row: Array) -> None:
    """Write the k-th row of a block's matrix, with zeros where there is no variable."""
    for other in range(0 if k >= block.size else block.size, row.size):
        row[other] = 0
    if k < block.size:
        source = rows.values[rows.slot[block[k]]]
        for other in range(block.size):
            row[other] = source[np.uint64(block[other])]
        row[k] = diagonal


@jit(allocates=False)
def _descend(
    rows: Rows, block: Array, work: Work, epsilon: float, unit: float, tiny: float, most: float
) -> int:
    """Run SMO on a block until its violation, in this `unit`, is _REDUCTION. Returns the number of steps."""
    state, exact, matrix, gathered = work
    real, inverse, size = state.dtype.type, 1.0 / unit, block.size
    values, low, high = exact[0], exact[1], exact[2]
    first = second = _move(state[3], state[3], real(0), state)
    steps = 0
    while steps < most:
        gain = state[0, first] + state[1, first]
        for k in (first, -1):
            if k < 0:
                k = second = _best_partner(matrix[first], gain, state[3, first], state, real(tiny))
            if not gathered[k]:
                gathered[k] = True
                _gather(rows, block, k, state[3, k], matrix[k])
        violation = gain - state[0, second] - state[2, second]
        if not violation > 0 or first == second:
            break
        if violation < _REDUCTION and steps % 4 == 0:
            worst = False
            for k in range(gathered.size):
                worst |= gain - state[0, k] - state[2, k] >= real(_REDUCTION)
            if not worst:
                break
        curvature = max(state[3, first] + state[3, second] - 2 * matrix[first, second], tiny)
        ceiling = 0.0 if epsilon > 0.0 and first < size and values[first] < 0.0 else high[first]
        floor = 0.0 if epsilon > 0.0 and second < size and values[second] > 0.0 else low[second]
        rise, fall = ceiling - values[first], values[second] - floor
        step = min(unit * violation / curvature, rise, fall)
        if not step < 1e300:
            break
        values[first] = ceiling if step >= rise * (1 - 1e-14) else values[first] + step
        values[second] = floor if step >= fall * (1 - 1e-14) else values[second] - step
        for k in (first, second):
            up, down = _offsets(values[k], low[k], high[k], epsilon if k < size else 0.0)
            state[1, k], state[2, k] = up * inverse, down * inverse
        first = _move(matrix[first], matrix[second], real(step * inverse), state)
        steps += 1
    return steps


@jit()
def _solve_block(
    dual: Dual,
    rows: Rows,
    block: Array,
    beta: Array,
    scores: Array,
    changes: Array,
    intercept: float,
    most: float,
) -> int:
    """Recentre and rescale a block's residuals, descend, and note the `changes`. Returns the steps."""
    size = block.size
    # Without an intercept, one more variable with no bounds and no kernel absorbs the constraint Σβ = 0.
    padded = (size + (not dual.balanced) + 31) // 32 * 32
    matrix, gathered = np.empty((padded, padded), rows.values.dtype), np.zeros(padded, np.bool_)
    state, exact = np.zeros((4, padded), rows.values.dtype), np.zeros((4, padded))
    values, low, high, residuals = exact[0], exact[1], exact[2], exact[3]
    if not dual.balanced:
        low[size], high[size] = -np.inf, np.inf
    highest, lowest, scale = -np.inf, np.inf, 1e-20
    for k in range(size):
        i = block[k]
        values[k], low[k], high[k] = beta[i], dual.low[i], dual.high[i]
        residuals[k] = dual.target[i] - scores[i] - dual.ridge[i] * beta[i] - intercept
        state[3, k] = rows.values[rows.slot[i], i] + dual.ridge[i]
        scale = max(scale, abs(dual.diagonal[i]))
    for k in range(padded):
        up, down = _offsets(values[k], low[k], high[k], dual.epsilon if k < size else 0.0)
        highest, lowest = max(highest, residuals[k] + up), min(lowest, residuals[k] + down)
    unit = highest - lowest
    if not unit > 1e-300:
        return 0
    for k in range(padded):
        up, down = _offsets(values[k], low[k], high[k], dual.epsilon if k < size else 0.0)
        state[0, k], state[1, k], state[2, k] = residuals[k] / unit, up * (1.0 / unit), down * (1.0 / unit)
    tiny, work = scale * (1e-7 if state.itemsize == 4 else 1e-15), (state, exact, matrix, gathered)
    steps = _descend(rows, block, work, dual.epsilon, unit, tiny, min(30.0 * padded, most))
    for k in range(size):
        changes[k], beta[block[k]] = values[k] - beta[block[k]], values[k]
    return steps


@jit()
def _work(steps: int, count: int, length: int) -> float:
    return 2.0 * steps * (count + 100) + (0.05 * min(count, 2 * steps) + 30.0) * length


@jit()
def solve_whole(
    dual: Dual,
    rows: Rows,
    beta: Array,
    scores: Array,
    changes: Array,
    intercept: float,
    most: float,
    length: int,
) -> tuple[int, float]:
    """Run one round on a block, cut from a problem with rows of this `length`. Returns steps and work."""
    steps = _solve_block(dual, rows, rows.slot, beta, scores, changes, intercept, most)
    return steps, _work(steps, beta.size, length)


@jit()
def rescale(unit: Dual, dual: Dual, alpha: float, growth: float, beta: Array, scores: Array) -> None:
    """Write the problem at `alpha` into `dual`, and move β and Kβ into its box, `growth` times the last.

    The last solution grows with its box, so that bounded variables stay bounded.
    """
    reached = norm = 0.0
    for i in range(beta.size):
        reached, norm = reached + beta[i] * unit.target[i], norm + beta[i] * scores[i]
    if growth > 1.0 and reached < (1.0 + 0.3 * (growth - 1.0)) * norm:
        growth = 1.0  # Hardly any slack is left, so a larger box changes little.
    for i in range(beta.size):
        dual.ridge[i], dual.low[i], dual.high[i] = (
            unit.ridge[i] * alpha,
            unit.low[i] / alpha,
            unit.high[i] / alpha,
        )
        beta[i] = min(max(beta[i] * (growth * (1 + 1e-15)), dual.low[i]), dual.high[i])
        scores[i] *= growth


@jit()
def add_rows(rows: Rows, which: Array, factors: Array, scores: Array, first: int) -> None:
    """Add multiples of kernel rows to the scores from position `first` on, four at a time to spare stores."""
    slots, scaled, waiting = np.empty(4, np.int64), np.empty(4), 0
    for k in range(which.size):
        if factors[k] != 0.0:
            slots[waiting], scaled[waiting] = rows.slot[which[k]], factors[k]
            waiting += 1
        if waiting == 4 or (waiting > 0 and k == which.size - 1):
            for spare in range(waiting, 4):
                slots[spare], scaled[spare] = slots[0], 0.0
            a, b, c, d = (
                rows.values[slots[0], first:],
                rows.values[slots[1], first:],
                rows.values[slots[2], first:],
                rows.values[slots[3], first:],
            )
            times_a, times_b, times_c, times_d = scaled[0], scaled[1], scaled[2], scaled[3]
            for i in range(scores.size):
                scores[i] += times_a * a[i] + times_b * b[i] + times_c * c[i] + times_d * d[i]
            waiting = 0


@jit()
def advance(
    dual: Dual,
    rows: Rows,
    beta: Array,
    scores: Array,
    block: Array,
    changes: Array,
    pending: int,
    only_chooses: bool,
    tolerance: float,
    budget: float,
    most_steps: float,
) -> tuple[int, int, float, float, float, int]:
    """Run rounds until the relative gap is within `tolerance`, or something else ends them.

    `changes` gets the last block's steps. `pending` is the size of a block that waited for rows. If it
    `only_chooses` a block, the caller takes that to `solve_whole`.
    Returns why it ended, the size of the last block, the intercept, the relative gap, the work done in
    kernel values touched, and the steps.
    """
    ups, downs = np.empty(beta.size), np.empty(beta.size)
    work, total = 0.0, 0
    while True:
        intercept, gap, primal = _measure(dual, beta, scores, ups, downs)
        gap /= max(primal, 1e-300)
        if gap <= tolerance:
            return CONVERGED, 0, intercept, gap, work, total
        if work > budget:
            return OUT_OF_BUDGET, 0, intercept, gap, work, total
        count, pending = pending, 0
        if count == 0:
            support = 0
            for i in range(beta.size):
                support += beta[i] != 0.0
            fresh = min(max(96, support // 4), 512)  # Early violators are poor guesses, and rows cost.
            count = _choose((rows.slot, rows.last_used, rows.clock), ups, downs, intercept, fresh, block)
        if only_chooses:
            return NEEDS_BLOCK, count, intercept, gap, work, total
        rows.clock[0] += 1
        missing = False
        for i in block[:count]:
            missing |= rows.slot[i] < 0
            if rows.slot[i] >= 0:
                rows.last_used[rows.slot[i]] = rows.clock[0]
        if missing:
            return NEEDS_ROWS, count, intercept, gap, work, total
        steps = _solve_block(dual, rows, block[:count], beta, scores, changes, intercept, most_steps - total)
        total += steps
        if steps == 0:
            return STALLED, 0, intercept, gap, work, total
        work += _work(steps, count, scores.size)
        if scores.size >= LONG_ROWS:
            return NEEDS_UPDATE, count, intercept, gap, work, total
        add_rows(rows, block[:count], changes, scores, 0 * count)  # A literal would compile it again.
