"""Many small problems on one kernel, laid end to end, and the certificate of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import RBF, Polynomial
from riskmin.kernels.points import FAR
from riskmin.kernels.products import as_dense
from riskmin.losses.box import BoxRisk
from riskmin.problem.certificate import NOISE, NOISY, Certificate, graded
from riskmin.problem.problem import ROUNDING, TINY

_VALUES_A_TASK = 2**20  # Of the subproblems' matrices. Less work is not worth handing to a thread.
_OVERHEAD = 4000  # What a subproblem costs besides, in such values.
_TRANSPOSED_VALUES = 2**15  # At a time, which keeps them in cache.
_BALANCED = 10 * ROUNDING  # What rounding may leave of Σβ, as a share of its terms.
_LENGTH = np.array([-1, 1, -1, 1])  # Of a span, from its bounds.
Source = tuple[Array, Array, int, float, float]
Stated = tuple[Source, Array, Array, Array, float]
Result = TypeVar("Result")


def rows_can_be_computed(gram: Gram) -> bool:
    """Whether compiled code knows this kernel, and would be accurate on these points."""
    kernel = gram.kernel
    return isinstance(kernel, Polynomial) or (isinstance(kernel, RBF) and gram.points.reach <= FAR)


def stored(values: Array, slots: Array | None = None) -> Source:
    """Return the source whose row i is `values[slots[i]]`."""
    from riskmin._loops.stack_rows import STORED

    return values, (np.arange(len(values)) if slots is None else slots).astype(float), STORED, 0.0, 0.0


def computed(gram: Gram, order: Array) -> Source:
    """Return the source that computes the kernel's rows, in this order, as they are wanted."""
    from riskmin._loops.stack_rows import GAUSSIAN, SPARE

    kernel = gram.kernel
    points = gram.points
    width = points.values.shape[1]
    padded = np.zeros((width + 1, len(order) + SPARE))
    values = padded[:width]
    tags = padded[width]
    tags[: len(order)] = points.tags[order]
    for rows in slices(len(order), _TRANSPOSED_VALUES // width):
        values[:, rows] = as_dense(points.take(order[rows]).values).T
    if isinstance(kernel, Polynomial):
        return values, tags, int(kernel.degree), float(kernel.gamma), float(kernel.coef0)
    return values, tags, GAUSSIAN, 0.0, 0.0


@dataclass
class Stack:
    """For each subproblem, minimize  risk(Kβ + b) + ½·alpha·βᵀKβ  under a piecewise linear loss.

    Subproblem p has two runs of the kernel's rows, within the four bounds spans[p], and the entries of β from
    starts[p] to starts[p + 1]. For a row in the first run and in the second, `boxes` holds its target, the
    lower and upper bound of its β, and its diagonal. Solvers go on to the gap `aim` if that is quick.
    """

    spans: Array
    boxes: Array
    epsilon: float
    alpha: float
    aim: float
    starts: Array = field(init=False)

    def __post_init__(self) -> None:
        self.starts = np.zeros(len(self.spans) + 1, int)
        np.add.accumulate(self.spans @ _LENGTH, out=self.starts[1:])

    def locate(self, entries: Array) -> tuple[Array, Array]:
        """Return the rows of some entries of β, and their runs, of which subproblem p has 2p and 2p + 1."""
        if len(self.spans) == 1:
            return entries, np.zeros(len(entries), int)
        firsts, ends = self.spans.reshape(-1, 2).T
        reached = (ends - firsts).cumsum()
        runs = reached.searchsorted(entries, "right")
        return entries + (ends - reached)[runs], runs

    def in_groups(self, source: Source, loop: Callable[[slice, Stated], Result]) -> list[Result]:
        """Call `loop`, on several threads, with groups of subproblems and the arguments that state them."""

        def call(group: slice) -> Result:
            starts = self.starts[group.start : group.stop + 1]
            return loop(group, (source, self.spans[group], starts, self.boxes, self.epsilon))

        count = len(self.spans)
        size = _VALUES_A_TASK // (_OVERHEAD + (int(self.starts[-1]) // count) ** 2)
        return [call(slice(0, count))] if size >= count else parallel_map(call, slices(count, size))


def boxes_of(risks: Sequence[BoxRisk], alpha: float, diagonal: Array) -> Array:
    """Return a stack's `boxes`, given the risk of all rows as members of a first run and of a second."""
    costs = risks[0].weights / -alpha
    return np.array(
        [[each.box.target, each.box.high * costs, each.box.low * costs, diagonal] for each in risks]
    )


class Solution(NamedTuple):
    """β, each subproblem's intercept and steps, and a source that has every row where β is not 0."""

    beta: Array
    intercepts: Array
    steps: Array
    source: Source


def certify_stack(
    stack: Stack, solution: Solution, tolerance: float, assumes: str
) -> tuple[Certificate, Array]:
    """Return the least convincing of the subproblems' certificates, and the last one's scores.

    This is `certify` for a β that is its own dual point. One that is not feasible gets only the bound 0.
    """
    from riskmin._loops.stack_rows import grade_each

    (beta, intercepts, _, source) = solution
    sums = np.empty((len(stack.spans), 5))
    products = stack.in_groups(
        source, lambda group, stated: grade_each(*stated, beta, intercepts[group], sums[group])
    )
    primals, gaps, imbalances, sizes, noises = np.abs(sums.T)
    exact = NOISE * stack.boxes[0, -1].max() * noises <= NOISY * primals
    gaps = np.where(exact & (imbalances <= _BALANCED * sizes), gaps, primals)
    last = (gaps / (primals + TINY)).argmax()
    primal = stack.alpha * float(primals[last])
    gap = stack.alpha * float(gaps[last])
    return graded(primal, gap, 0.0, tolerance, True, assumes), products[-1] + intercepts[-1]
