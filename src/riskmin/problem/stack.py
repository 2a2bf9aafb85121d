"""Many small problems on one kernel, laid end to end, and the certificate of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import RBF, Polynomial
from riskmin.kernels.functions import FAR
from riskmin.kernels.products import as_dense
from riskmin.kernels.tiles import kernel_matrix
from riskmin.losses.box import BoxRisk
from riskmin.problem.certificate import NOISE, NOISY, Certificate, graded
from riskmin.problem.problem import ROUNDING, TINY

_VALUES_A_TASK = 2**20  # Of the subproblems' matrices. Less work is not worth handing to a thread.
_OVERHEAD = 1500  # What a subproblem costs besides, in such values.
_TRANSPOSED_VALUES = 2**15  # At a time, which keeps them in cache.
_BALANCED = 10 * ROUNDING  # What rounding may leave of Σβ, as a share of its terms.
Source = tuple[Array, Array, int, float, float]
Stated = tuple[Source, Array, Array, Array, float]
Result = TypeVar("Result")


def rows_can_be_computed(gram: Gram) -> bool:
    """Whether compiled code knows this kernel, and would be accurate on these points."""
    kernel = gram.kernel
    return isinstance(kernel, Polynomial) or (isinstance(kernel, RBF) and gram.points.reach <= FAR)


def source_of(gram: Gram, order: Array, stored: bool) -> Source:
    """Return the kernel's rows in this order, as `_loops.stack_rows` takes them."""
    from riskmin._loops.stack_rows import GAUSSIAN, SPARE, STORED

    kernel, points = gram.kernel, gram.points
    if stored:
        return kernel_matrix(kernel, points.take(order)), np.zeros(0), STORED, 0.0, 0.0
    width = points.values.shape[1]
    padded = np.zeros((width + 1, len(order) + SPARE))
    values, tags = padded[:width], padded[width]
    tags[: len(order)] = points.tags[order]
    for rows in slices(len(order), _TRANSPOSED_VALUES // width):
        values[:, rows] = as_dense(points.take(order[rows]).values).T
    if isinstance(kernel, Polynomial):
        return values, tags, int(kernel.degree), float(kernel.gamma), float(kernel.coef0)
    return values, tags, GAUSSIAN, 0.0, 0.0


@dataclass(frozen=True)
class Stack:
    """For each subproblem, minimize  risk(Kβ + b) + ½·alpha·βᵀKβ  under a piecewise linear loss.

    Subproblem p has two runs of the source's rows, within the four bounds spans[p], and the entries of β from
    starts[p] to starts[p + 1]. For a row in the first run and in the second, `boxes` holds its target, the
    lower and upper bound of its β, and its diagonal.
    """

    source: Source
    spans: Array
    starts: Array
    boxes: Array
    epsilon: float
    alpha: float

    def in_groups(self, loop: Callable[[slice, Stated], Result]) -> list[Result]:
        """Call `loop`, on several threads, with groups of subproblems and the arguments that state them."""

        def call(group: slice) -> Result:
            starts = self.starts[group.start : group.stop + 1]
            return loop(group, (self.source, self.spans[group], starts, self.boxes, self.epsilon))

        count = len(self.spans)
        size = _VALUES_A_TASK // (_OVERHEAD + (int(self.starts[-1]) // count) ** 2)
        return [call(slice(0, count))] if size >= count else parallel_map(call, slices(count, size))


def boxes_of(risks: Sequence[BoxRisk], alpha: float, diagonal: Array) -> Array:
    """Return a stack's `boxes`, given the risk of all rows as members of a first run and of a second."""
    costs = risks[0].weights / -alpha
    return np.array(
        [[each.box.target, each.box.high * costs, each.box.low * costs, diagonal] for each in risks]
    )


def certify_stack(
    stack: Stack, beta: Array, intercepts: Array, tolerance: float, assumes: str
) -> tuple[Certificate, Array]:
    """Return the least convincing of the subproblems' certificates, and the last one's scores.

    This is `certify` for a β that is its own dual point. One that is not feasible gets only the bound 0.
    """
    from riskmin._loops.stack_rows import grade_each

    sums = np.empty((len(intercepts), 5))
    products = stack.in_groups(
        lambda group, stated: grade_each(*stated, beta, intercepts[group], sums[group])
    )
    primals, gaps, imbalances, sizes, noises = np.abs(sums.T)
    exact = NOISE * stack.boxes[0, -1].max() * noises <= NOISY * primals
    gaps = np.where(exact & (imbalances <= _BALANCED * sizes), gaps, primals)
    last = (gaps / (primals + TINY)).argmax()
    primal, gap = stack.alpha * float(primals[last]), stack.alpha * float(gaps[last])
    return graded(primal, gap, 0.0, tolerance, True, assumes), products[-1] + intercepts[-1]
