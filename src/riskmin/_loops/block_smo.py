"""Minimize  ½βᵀKβ + Σ (½ridgeᵢβᵢ² + ε|βᵢ| − targetᵢβᵢ)  over low ≤ β ≤ high, with Σβ = 0 or without.

Each round takes a block of free variables and violators, solves it roughly by SMO with second-order pair
selection (Fan, Chen and Lin 2005), and updates the scores Kβ once from the rows that changed.
Blocks work in the precision of the kernel rows, on residuals that are recentred and
rescaled from float64 scores, so rounding does not build up from round to round.
"""

from typing import NamedTuple

import numpy as np

from riskmin._jit import jit
from riskmin._loops.block_choice import Intake, _choose
from riskmin._loops.block_rows import Kept, Rows, _gather, _padded, _renew, _reseat, add_rows
from riskmin._loops.smo_steps import Dual, _best_partner, _measure, _move, _offsets
from riskmin._types import Array

CONVERGED, NEEDS_ROWS, NEEDS_UPDATE, NEEDS_BLOCK, OUT_OF_BUDGET, STALLED = range(6)
LONG_ROWS = 8000  # From this length on, the caller updates the scores, since it can use threads.

_REDUCTION = 0.15  # Solving a block further is wasted, since the rows outside it will shift its optimum.
_AIM = 0.6  # The last round need only reach this share of the tolerance,
_LEAST_REDUCTION = 0.5  # but must gain enough to repay its update of the scores.
_OVERSHOOT = 1.25  # Longer steps than the best still descend, and zigzag less on an ill-conditioned block.


class Limits(NamedTuple):
    """The rounds end at this relative `gap`, or after so much `work` or so many `steps`.

    They also end once the worst violation is this `share` of a typical residual.
    """

    gap: float
    share: float
    work: float
    steps: float


class Ending(NamedTuple):
    """Why the rounds ended. The last block has `size` members, and is to be solved to this `reduction`.

    `work` is in kernel values touched.
    """

    status: int
    size: int
    reduction: float
    intercept: float
    gap: float
    work: float
    steps: int


@jit(allocates=False)
def _descend(
    rows: Rows,
    block: Array,
    kept: Kept,
    state: Array,
    exact: Array,
    epsilon: float,
    unit: float,
    tiny: float,
    reduction: float,
    most: float,
) -> int:
    """Run SMO on a block until its violation, in this `unit`, is `reduction`. Returns the number of steps.

    `exact` has the variables and their bounds in float64.
    """
    matrix, gathered, _ = kept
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
                _gather(rows, block, k, matrix[k])
            matrix[k, k] = state[3, k]
        violation = gain - state[0, second] - state[2, second]
        if not violation > 0 or first == second:
            break
        if violation < reduction and steps % 4 == 0:
            worst = False
            for k in range(state.shape[1]):
                worst |= gain - state[0, k] - state[2, k] >= real(reduction)
            if not worst:
                break
        curvature = max(state[3, first] + state[3, second] - 2 * matrix[first, second], tiny)
        ceiling = 0.0 if epsilon > 0.0 and first < size and values[first] < 0.0 else high[first]
        floor = 0.0 if epsilon > 0.0 and second < size and values[second] > 0.0 else low[second]
        rise, fall = ceiling - values[first], values[second] - floor
        step = min(_OVERSHOOT * unit * violation / curvature, rise, fall)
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
    kept: Kept,
    beta: Array,
    scores: Array,
    changes: Array,
    intercept: float,
    reduction: float,
    most: float,
) -> int:
    """Recentre and rescale a block's residuals, descend, and note the `changes`. Returns the steps."""
    size = block.size
    # Without an intercept, one more variable with no bounds and no kernel absorbs the constraint Σβ = 0.
    padded = _padded(size + (not dual.balanced))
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
    tiny, most = scale * (1e-7 if state.itemsize == 4 else 1e-15), min(30.0 * padded, most)
    steps = _descend(rows, block, kept, state, exact, dual.epsilon, unit, tiny, reduction, most)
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
    kept: Kept,
    beta: Array,
    scores: Array,
    changes: Array,
    intercept: float,
    reduction: float,
    most: float,
    length: int,
) -> tuple[int, float]:
    """Run one round on a block, cut from a problem with rows of this `length`. Returns steps and work."""
    for k in range(kept.gathered.size):
        kept.gathered[k] = False
    steps = _solve_block(dual, rows, rows.slot, kept, beta, scores, changes, intercept, reduction, most)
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


@jit(reorder=True, allocates=False)
def _violation_share(dual: Dual, scores: Array, ups: Array, downs: Array, intercept: float) -> float:
    """Return the worst violation over the mean residual, or over the scores' spread if that is smaller."""
    total = residuals = spread = count = 0.0
    for i in range(scores.size):
        if dual.low[i] < dual.high[i]:
            count += 1.0
            total += scores[i]
            residuals += abs(dual.target[i] - scores[i] - intercept)
    for i in range(scores.size):
        if dual.low[i] < dual.high[i]:
            spread += abs(scores[i] - total / count)
    highest = lowest = intercept
    for i in range(scores.size):
        highest, lowest = max(highest, ups[i]), min(lowest, downs[i])
    return (highest - lowest) * count / max(min(residuals, spread), 1e-300)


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
    intake: Intake,
    limits: Limits,
    kept: Kept,
) -> Ending:
    """Run rounds until one of the limits, or something else, ends them.

    `changes` gets the last block's steps. `pending` is the size of a block that waited for rows. If it
    `only_chooses` a block, the caller takes that to `solve_whole`.
    """
    ups, downs = np.empty(beta.size), np.empty(beta.size)
    work, total = 0.0, 0
    while True:
        intercept, gap, primal = _measure(dual, beta, scores, ups, downs)
        gap /= max(primal, 1e-300)
        wanted = limits.gap / gap  # The factor by which the violations still have to fall.
        if limits.share > 0.0 and gap < 1.0:
            wanted = max(wanted, limits.share / _violation_share(dual, scores, ups, downs, intercept))
        reduction = _REDUCTION
        if _AIM * wanted > _REDUCTION:
            reduction = min(_AIM * wanted, _LEAST_REDUCTION)
        if gap <= limits.gap or wanted >= 1.0:
            return Ending(CONVERGED, 0, reduction, intercept, gap, work, total)
        if work > limits.work:
            return Ending(OUT_OF_BUDGET, 0, reduction, intercept, gap, work, total)
        count, pending = pending, 0
        if count == 0:
            count = _choose(
                (rows.slot, rows.last_used, rows.clock), beta, ups, downs, intercept, intake, block
            )
        if only_chooses:
            return Ending(NEEDS_BLOCK, count, reduction, intercept, gap, work, total)
        members, missing = block[:count], False
        rows.clock[0] += 1
        for i in members:
            missing |= rows.slot[i] < 0
            if rows.slot[i] >= 0:
                rows.last_used[rows.slot[i]] = rows.clock[0]
        if missing:
            return Ending(NEEDS_ROWS, count, reduction, intercept, gap, work, total)
        _renew(rows, members, _reseat(members, kept.members, beta.size), kept)
        most = limits.steps - total
        steps = _solve_block(dual, rows, members, kept, beta, scores, changes, intercept, reduction, most)
        total += steps
        if steps == 0:
            return Ending(STALLED, 0, reduction, intercept, gap, work, total)
        work += _work(steps, count, scores.size)
        if scores.size >= LONG_ROWS:
            return Ending(NEEDS_UPDATE, count, reduction, intercept, gap, work, total)
        slots = np.empty(count, np.int64)
        for k in range(count):
            slots[k] = rows.slot[members[k]]
        add_rows(rows.values, slots, changes, scores, 0 * count)  # A literal would compile it again.
