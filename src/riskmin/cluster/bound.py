"""The certificate of `riskmin.problem.certificate`, from sums over partitions.

It sees the coefficients and the rows, and nothing of the solver's but the width of its rounding. The dual
point is a function of those, so workers keep no state. One pass finds how far that point is from orthogonal
to the unpenalized directions. The next moves it, checks that it has arrived, and adds up the gap, always
with the loss as it is, kinks and all.
"""

import math

import numpy as np

from riskmin._types import Array
from riskmin.cluster.lane import Lane
from riskmin.cluster.passes import Asking
from riskmin.cluster.questions import Dual
from riskmin.problem import Certificate
from riskmin.problem.certificate import graded
from riskmin.problem.dual_point import pseudo_solve


def certify(lane: Lane, theta: Array, width: float, tolerance: float, settled: bool) -> Asking[Certificate]:
    """Grade θ. `settled` is the verdict of the gradient test, for a loss without a known conjugate."""
    penalty, free = lane.penalty, np.flatnonzero(lane.penalty.unpenalized)
    shift, gap = np.zeros(len(theta)), math.inf
    # With nothing to project or to scale, the first pass can add up the gap.
    factors: tuple[float, ...] = () if len(free) or penalty.l1.any() else (1.0,)
    for _ in range(5):
        answer = yield Dual(*lane.address(theta, shift), width, free, factors)
        risk, square, *slacks = answer.numbers / lane.weight
        pull = -answer.pulls[0].ravel() / lane.weight
        factor = penalty.shrinkage(pull)
        if np.isnan(slacks).any():
            status = "stationary" if settled else "stopped"
            return Certificate(float(risk + penalty.value(theta)), math.nan, math.nan, status)
        if factors and np.all(np.abs(pull[free]) <= 1e-11 * np.sqrt(lane.sizes[free] * square)):
            # The loss's share is convex in the factor and at most the risk at 0, so chords lie above it.
            if np.isfinite(slacks).all():
                gap = np.interp(factor, (0, *factors), (risk, *slacks)) + penalty.slack(theta, factor * pull)
            break
        if answer.hessian is not None:
            shift[free] -= pseudo_solve(answer.hessian / lane.weight, pull[free])
        elif factors:
            break
        factors = (max(1 - 2 * (1 - factor), factor / 2), 1.0) if factor < 1 else (1.0,)
    return graded(float(risk + penalty.value(theta)), float(gap), 1e-10 * lane.null_risk, tolerance)
