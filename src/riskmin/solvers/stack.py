"""Solve a `Stack` through its duals, as `smo` does one problem, with no Python between the subproblems."""

import numpy as np

from riskmin._loops.small_duals import NO_ROOM, PADDING, solve_each
from riskmin._loops.stack_rows import SPARE
from riskmin._types import Array
from riskmin.problem import Stop
from riskmin.problem.stack import Stack, Stated


def solve_stack(stack: Stack, stop: Stop, most_rows: int) -> tuple[Array, Array, Array] | None:
    """Return β, and each subproblem's intercept and steps. None if one needs more kernel rows or time."""
    count, longest = len(stack.spans), int((stack.starts[1:] - stack.starts[:-1]).max())
    beta, intercepts, steps = np.zeros(stack.starts[-1]), np.zeros(count), np.zeros(count, np.int64)

    def solve(group: slice, stated: Stated) -> None:
        if stop.expired() or steps.min() == NO_ROOM:
            steps[group] = NO_ROOM
        else:
            memory = np.empty((min(longest, most_rows), longest + -longest % PADDING + SPARE))
            solve_each(*stated, stop.tolerance, memory, beta, intercepts[group], steps[group])

    stack.in_groups(solve)
    return None if steps.min() == NO_ROOM else (beta, intercepts, steps)
