"""The sums over partitions that `riskmin.problem.certificate` grades.

They depend on the coefficients and the rows, and on nothing of the solver's but the width of its rounding.
The dual point is a function of those, so workers keep no state. One pass finds how far that point is from
orthogonal to the free directions. The next moves it, checks that it has arrived, and adds up the gap, always
with the loss as it is, kinks and all.
"""

import math

import numpy as np

from riskmin._types import Array
from riskmin.cluster.passes import Asking
from riskmin.cluster.questions import DualQuestion
from riskmin.cluster.subproblem import PartitionedSubproblem
from riskmin.hypotheses.rank import pseudo_solve
from riskmin.problem import Certificate
from riskmin.problem.certificate import graded
from riskmin.problem.dual_point import BALANCED, imbalance

_MOST_PASSES = 8


def certify(
    subproblem: PartitionedSubproblem, theta: Array, width: float, tolerance: float
) -> Asking[Certificate]:
    penalty = subproblem.penalty
    free = np.flatnonzero(subproblem.penalty.free)
    shift = np.zeros(len(theta))
    gap = math.inf
    # With nothing to move or to shrink, the first pass can add up the gap.
    factors: tuple[float, ...] = () if len(free) or not penalty.smooth else (1.0,)
    for _ in range(_MOST_PASSES):
        answer = yield DualQuestion(*subproblem.address(theta, shift), width, free, factors)
        risk, square, unproven, *slacks = answer.numbers / subproblem.weight
        correlation = -answer.gradients[0].ravel() / subproblem.weight
        if len(freed := np.setdiff1d(np.flatnonzero(penalty.loose(theta, correlation)), free)):
            free = np.union1d(free, freed)
            factors = ()
            continue
        factor = penalty.shrinkage(theta, correlation)
        if factors and imbalance(correlation[free], subproblem.sizes[free], square) <= BALANCED:
            # The risk's share is convex in the factor and at most the risk at 0, so chords lie above it.
            if np.isfinite(slacks).all():
                gap = np.interp(factor, (0, *factors), (risk, *slacks)) + penalty.slack(
                    theta, factor * correlation
                )
            break
        if answer.hessian is not None:
            shift[free] -= pseudo_solve(answer.hessian / subproblem.weight, correlation[free])
        elif factors:
            break
        factors = (max(1 - 2 * (1 - factor), factor / 2), 1.0) if factor < 1 else (1.0,)
    return graded(
        float(risk + penalty.value(theta)), float(gap), subproblem.null_risk, tolerance, not unproven
    )
