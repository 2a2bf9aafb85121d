"""Minimize  Σ sᵢ·loss(yᵢ, xᵢ·θ) + Σ (l1ⱼ|θⱼ| + ½l2ⱼθⱼ²)  for a piecewise loss, kinks and all.

The method of multipliers (Rockafellar 1976) with Newton steps inside (Li, Sun and Toh 2018). Each round
rounds off the kinks around the last slopes u, solves that smooth problem, and takes its slopes as the
next u. The rounds reach the exact optimum without the width going to zero. Only rows within the width of
a kink enter the Hessian, the intercept is free, L1 gives exact zeros, and a warm start pays.
"""

from dataclasses import dataclass, replace

import numpy as np

from riskmin._types import Array
from riskmin.losses import Box, PiecewiseLoss
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.newton import newton

# Each was chosen for the fewest Newton steps over hinge, quantile and SVR problems.
_WARM_WIDTH = 0.1  # The first width from a warm start, as a share of the natural one.
_SHRINKAGE = 0.35  # What a round that gains too little multiplies the width by.
_INNER_SHARE = 0.3  # A round's tolerance, as a share of the gap.


@dataclass(frozen=True)
class _Smoothed(PiecewiseLoss):
    given: Box

    def box(self, y: Array) -> Box:
        return self.given


def _widening(problem: Problem, start: Fit) -> float:
    """Return a width that suits a weak ridge, which may hold every row with slopes far inside the box."""
    l2 = problem.penalty().l2[1:]
    if not l2.any():
        return 0.0
    leverage = np.median(problem.design.sizes[1:][l2 > 0] / l2[l2 > 0]) * np.count_nonzero(l2)
    width = 1e-3 * float(leverage * problem.weights.sum()) / np.count_nonzero(problem.weights)
    if start.dual is None:
        return width
    box = problem.box()
    assert box is not None
    steepest = float(np.abs(start.dual[problem.weights > 0]).max())
    interior = steepest < 0.1 * min(float(box.high[0] - box.low[0]), 1.0)
    return width if interior else 0.0


def multipliers(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run rounds until the slopes and the scores agree to the tolerance."""
    box, weights = problem.box(), problem.weights
    assert box is not None
    # At this width, a typical row's residual just takes its slope across the box.
    natural = float(weights @ (np.abs(start.scores - box.target) / (box.high - box.low)) / weights.sum())
    widened = _widening(problem, start)
    if max(natural, 0.01 * widened) <= box.quadratic and box.quadratic > 0:
        return newton(problem, start, stop)
    if natural == 0 and box.quadratic == 0 and not start.coefficients[1:].any():
        return replace(start, dual=np.zeros(len(weights)))
    natural = natural or 1e-3 * float(np.abs(box.target).max())
    fit, u = start, np.zeros(len(weights)) if start.dual is None else start.dual
    width = natural * (1 if start.dual is None else _WARM_WIDTH * min(1.0, (stop.tolerance / 1e-3) ** 0.25))
    width = max(width, widened)
    penalty, gap, least, stalls = problem.penalty(), 0.1 if start.dual is None else 0.01, np.inf, 0
    floor = 1e-10 * float(weights @ box.evaluate(start.scores).values)

    def disagreement(fit: Fit) -> float:
        primal = weights @ box.evaluate(fit.scores).values + penalty.value(fit.coefficients)
        return float(weights @ box.slack(fit.scores, fit.memory.local.gradient) / max(primal, floor, 1e-300))

    slack = initial = 1e10 * floor or 1.0
    for _ in range(25 if stop.brief else 200):
        smooth = replace(problem, loss=_Smoothed(box.smoothed(width, u)))
        fit = newton(
            smooth,
            fit,
            stop._replace(
                tolerance=max(min(gap if gap < 0.5 else slack / initial, 0.1) * _INNER_SHARE, 1e-15),
                brief=False,
            ),
        )
        previous, gap = gap, disagreement(fit)
        # Under a weak penalty the relative gap stays near 1 while the slack falls by many decades.
        last_slack, slack = slack, float(weights @ box.slack(fit.scores, fit.memory.local.gradient))
        if gap <= 0.7 * stop.tolerance:
            # The slopes are a dual point only once the smooth problem is solved exactly.
            fit = newton(smooth, fit, stop._replace(tolerance=max(stop.tolerance**3, 1e-22), brief=False))
            gap = disagreement(fit)
        u = fit.memory.local.gradient
        stalls = 0 if gap < 0.9 * least or (gap > 0.1 and width > natural) else stalls + 1
        least = min(least, gap)
        if gap <= 0.7 * stop.tolerance or stalls > (2 if least < 1e-10 else 15) or stop.expired(fit.steps):
            break
        if gap > 0.05 * previous and (gap < 0.5 or slack > 0.3 * last_slack):
            width = max(width * _SHRINKAGE, 1e-9 * natural)
    return replace(fit, dual=u)
