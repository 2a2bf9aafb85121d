"""Solve a `Stack` through its duals, as `smo` does one problem, with no Python between the subproblems.

The ways differ in how they come by kernel rows. Each takes the kernel, the order of its rows in the stack,
and the most rows that it may keep, and returns None if it needs more, or more time.
"""

from dataclasses import replace

import numpy as np

from riskmin._loops.small_duals import NO_ROOM, PADDING, solve_each
from riskmin._loops.stack_rows import SPARE, STORED
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.kernels.tiles import kernel_columns, kernel_matrix
from riskmin.problem import Stop
from riskmin.problem.stack import Solution, Source, Stack, Stated, computed, stored

# Rows. With fewer, a matrix product waits on memory.
_FIRST_CHUNK = 32
_CHUNK = 64

_FAR_APART = 0.25  # Of the targets' spread. At a larger mean loss on unseen rows, too many will be needed.
_SLIGHT = 1e-9  # Of the targets. The certificate judges whether a smaller violation matters.


def _solve(stack: Stack, source: Source, stop: Stop, most_rows: int) -> Solution | None:
    count = len(stack.spans)
    longest = int((stack.starts[1:] - stack.starts[:-1]).max())
    beta = np.zeros(stack.starts[-1])
    intercepts = np.zeros(count)
    steps = np.zeros(count, np.int64)

    def solve(group: slice, stated: Stated) -> Source:
        if stop.expired() or steps.min() == NO_ROOM:
            steps[group] = NO_ROOM
            return source
        memory = np.empty((min(longest, most_rows), longest + -longest % PADDING + SPARE))
        slots = np.empty(longest + 1, np.int64)
        solve_each(*stated, (stop.tolerance, stack.aim), memory, slots, beta, intercepts[group], steps[group])
        return stored(memory, slots) if count == 1 and source[2] != STORED else source

    at_hand = stack.in_groups(source, solve)[0]
    return None if steps.min() == NO_ROOM else Solution(beta, intercepts, steps, at_hand)


def row_by_row(most_rows: int, stack: Stack, gram: Gram, order: Array, stop: Stop) -> Solution | None:
    return _solve(stack, computed(gram, order), stop, most_rows)


def on_matrix(most_rows: int, stack: Stack, gram: Gram, order: Array, stop: Stop) -> Solution | None:
    points = gram.points.take(order if len(stack.spans) > 1 else slice(None))
    return _solve(stack, stored(kernel_matrix(gram.kernel, points)), stop, most_rows)


def in_chunks(most_rows: int, stack: Stack, gram: Gram, order: Array, stop: Stop) -> Solution | None:
    """Solve on some rows, add the worst violators, and repeat (Boser, Guyon and Vapnik 1992)."""
    points = gram.points.take(slice(None))
    (rows, runs) = stack.locate(np.arange(stack.starts[-1]))
    (target, low, high, _) = stack.boxes[runs % 2, :, rows].T
    owners = runs // 2
    values = np.empty((most_rows, len(order)))
    slots = np.full(len(order), -1)
    filled = 0
    chunk = np.linspace(0, len(order) - 1, _FIRST_CHUNK).astype(int)
    steps = np.zeros(1, int)
    while (filled := filled + len(chunk)) <= most_rows:
        slots[chunk] = np.arange(filled - len(chunk), filled)
        columns = kernel_columns(gram.kernel, points, points.take(order[chunk]))
        values[filled - len(chunk) : filled] = columns.take(order, axis=0).T
        held = np.flatnonzero(slots >= 0)
        part = replace(stack, spans=held.searchsorted(stack.spans), boxes=stack.boxes.take(held, axis=2))
        if not (found := _solve(part, stored(values[:filled].take(held, axis=1), slots[held]), stop, filled)):
            return None
        beta = np.zeros(len(rows))
        factors = np.zeros((len(stack.spans), filled))
        inside = slots[rows] >= 0
        beta[inside] = factors[owners[inside], slots[rows[inside]]] = found.beta
        residuals = target - (factors @ values[:filled] + found.intercepts[:, None])[owners, rows]
        excess = (np.abs(residuals) - stack.epsilon) * (np.where(residuals > 0, high, low) != 0) * ~inside
        violators = np.flatnonzero(excess > _SLIGHT * np.abs(target).max())
        steps = steps + found.steps
        if not len(violators):
            return Solution(beta, found.intercepts, steps, stored(values, slots))
        if excess[violators].sum() > _FAR_APART * len(excess) * target.std():
            break
        chunk = np.unique(rows[violators[np.argsort(-excess[violators])[:_CHUNK]]])
    return None
