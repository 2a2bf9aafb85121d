"""Minimize  ½βᵀKβ + Σ (ε|βᵢ| − targetᵢβᵢ)  over low ≤ β ≤ high with Σβ = 0, for many small K in one call.

A problem is small if all its variables make one block. Plain SMO then runs in rounds, and fetches a kernel
row when it first needs it. Whenever it has spent what a factorization costs, an exact step follows.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._loops.active_set import _forward, box_step
from riskmin._loops.smo_steps import Dual, _best_partner, _measure, _move, _offsets
from riskmin._loops.stack_rows import Source, _fill_box, _fill_row
from riskmin._types import Array

NO_ROOM = -1  # In place of the steps, if a problem needed more rows than it may keep.
PADDING = 16  # Rows are padded to a multiple of this, for vector instructions.
_FIRST_REDUCTION, _REDUCTION = 2e-3, 0.05  # Of the violation in a round. The first finds the free variables.
_MOST_ROUNDS, _STEPS_A_ROW = 60, 3
_ROUNDING = 1e-15  # Of a residual or a curvature, as a share of the terms that it sums.
_CUBE_A_VALUE = 16  # SMO touches one kernel value in the time that a factorization takes for so much of n³.
_MOMENT = 1e7  # Kernel values, which SMO touches in about 5 ms.
Gaps = tuple[float, float]  # The relative gap to reach, and a smaller one if that takes only a moment more.


@jit(allocates=False)
def _descend(
    source: Source,
    span: Array,
    dual: Dual,
    beta: Array,
    state: Array,
    rows: Array,
    slots: Array,
    enough: float,
    tiny: float,
) -> int:
    """Run SMO until the violation is `enough`. The last of the `slots` counts the rows at hand."""
    first = second = _move(state[3], state[3], 0.0, state)
    most = _STEPS_A_ROW * min(beta.size, len(rows))
    for steps in range(most):
        gain = state[0, first] + state[1, first]
        for k in (first, -1):
            if k < 0:
                k = second = _best_partner(rows[slots[first]], gain, state[3, first], state, tiny)
            if k >= beta.size:
                return steps
            if slots[k] < 0:
                if slots[-1] == len(rows):
                    return NO_ROOM
                slots[k], slots[-1] = slots[-1], slots[-1] + 1
                _fill_row(source, span, k, rows[slots[k]])
                for j in range(beta.size, state.shape[1]):
                    rows[slots[k], j] = 0.0
        violation = gain - state[0, second] - state[2, second]
        if not violation > 0.0 or first == second:
            return steps
        if violation < enough:
            worst = False
            for k in range(state.shape[1]):
                worst |= gain - state[0, k] - state[2, k] >= enough
            if not worst:
                return steps
        curvature = max(state[3, first] + state[3, second] - 2 * rows[slots[first], second], tiny)
        ceiling = 0.0 if dual.epsilon > 0.0 and beta[first] < 0.0 else dual.high[first]
        floor = 0.0 if dual.epsilon > 0.0 and beta[second] > 0.0 else dual.low[second]
        rise, fall = ceiling - beta[first], beta[second] - floor
        step = min(violation / curvature, rise, fall)
        beta[first] = ceiling if step >= rise * (1 - 1e-14) else beta[first] + step
        beta[second] = floor if step >= fall * (1 - 1e-14) else beta[second] - step
        for k in (first, second):
            state[1, k], state[2, k] = _offsets(beta[k], dual.low[k], dual.high[k], dual.epsilon)
        first = _move(rows[slots[first]], rows[slots[second]], step, state)
    return most


@jit()
def _exact_step(
    dual: Dual, beta: Array, state: Array, rows: Array, slots: Array, free: Array, tiny: float
) -> None:
    """Solve for the free variables with the others held."""
    count = free.size
    factor, own = np.empty((count, count)), np.empty((4, count))
    for a in range(count):
        k, row = free[a], rows[slots[free[a]]]
        for b in range(a):
            factor[a, b] = row[free[b]]
        damping = tiny * np.sqrt(count)
        factor[a, a] = np.sqrt(max(row[k] + damping - _forward(factor, factor[a], a), damping))
        own[0, a], own[1, a] = state[0, k] + state[1, k], beta[k]
        own[2, a] = 0.0 if dual.epsilon > 0.0 and beta[k] > 0.0 else dual.low[k]
        own[3, a] = 0.0 if dual.epsilon > 0.0 and beta[k] < 0.0 else dual.high[k]
    box_step(factor, own[0], own[1], own[2], own[3], dual.balanced)
    residuals = state[0]
    for a in range(count):
        change, row = own[1, a] - beta[free[a]], rows[slots[free[a]]]
        beta[free[a]] = own[1, a]
        for j in range(beta.size):
            residuals[j] -= change * row[j]


@jit()
def _solve(
    source: Source, span: Array, dual: Dual, beta: Array, rows: Array, slots: Array, gaps: Gaps
) -> tuple[float, int]:
    """Solve from β = 0 to one of these gaps, or as far as rounding allows. Returns intercept and steps."""
    size, padded, slots = beta.size, -(-beta.size // PADDING) * PADDING, slots[: beta.size + 1]
    numbers, free = np.empty((7, padded)), np.empty(size + 1, np.int64)
    state, scores, ups, downs = numbers[:4], numbers[4], numbers[5], numbers[6]
    largest, targets = 1e-20, 0.0
    for k in range(padded):
        state[0, k], state[1, k], state[2, k], state[3, k] = 0.0, -np.inf, np.inf, 0.0
    for k in range(size):
        state[3, k], slots[k], scores[k] = dual.diagonal[k], -1, 0.0
        largest, targets = max(largest, dual.diagonal[k]), max(targets, abs(dual.target[k]))
    slots[size] = total = spent = 0
    intercept, tiny, allowed = 0.0, _ROUNDING * largest, np.inf
    for round_ in range(_MOST_ROUNDS + 1):
        intercept, gap, primal = _measure(dual, beta, scores, ups, downs)
        highest, lowest, square = -np.inf, np.inf, 0.0
        for k in range(size):
            highest, lowest, square = max(highest, ups[k]), min(lowest, downs[k]), square + beta[k] * beta[k]
            state[0, k] = dual.target[k] - scores[k] - intercept
            state[1, k], state[2, k] = _offsets(beta[k], dual.low[k], dual.high[k], dual.epsilon)
        noise = _ROUNDING * targets + tiny * np.sqrt(square)
        if gap <= gaps[0] * primal:
            allowed = min(allowed, total + _MOMENT / (2 * padded))
            if gap <= gaps[1] * primal or total > allowed:
                break
        if not highest - lowest > noise or round_ == _MOST_ROUNDS:
            break
        enough = max((_REDUCTION if round_ else _FIRST_REDUCTION) * (highest - lowest), noise)
        steps = _descend(source, span, dual, beta, state, rows, slots, enough, tiny)
        if steps == NO_ROOM:
            return intercept, NO_ROOM
        total, spent, count = total + steps, spent + (steps + 1) * 2 * padded, 0
        for k in range(size):
            free[count] = k
            count += state[1, k] == state[2, k] and slots[k] >= 0
        if count > 1 and _CUBE_A_VALUE * spent >= count * count * count:
            _exact_step(dual, beta, state, rows, slots, free[:count], tiny)
            spent = 0
        for k in range(size):
            scores[k] = dual.target[k] - state[0, k] - intercept
    return intercept, total


@jit()
def solve_each(
    source: Source,
    spans: Array,
    starts: Array,
    boxes: Array,
    epsilon: float,
    gaps: Gaps,
    memory: Array,
    slots: Array,
    beta: Array,
    intercepts: Array,
    steps: Array,
) -> None:
    """Solve some subproblems of a `problem.stack.Stack`. Each keeps as many rows as `memory` has.

    `slots` is left with where the last one keeps each of its rows.
    """
    box = np.empty((5, memory.shape[1]))
    for k in range(memory.shape[1]):
        box[4, k] = 0.0
    for p in range(len(spans)):
        own = beta[starts[p] : starts[p + 1]]
        _fill_box(boxes, spans[p], box[:4])
        dual = Dual(box[0], box[4], box[1], box[2], box[3], epsilon, own.size > 0)
        intercepts[p], steps[p] = _solve(source, spans[p], dual, own, memory, slots, gaps)
        if steps[p] == NO_ROOM:
            return
