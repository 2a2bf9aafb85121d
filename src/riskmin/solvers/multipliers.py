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
from riskmin.problem.dual_point import pseudo_solve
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
    box = problem.box
    assert box is not None
    steepest = float(np.abs(start.dual[problem.weights > 0]).max())
    interior = steepest < 0.1 * min(float(box.high[0] - box.low[0]), 1.0)
    return width if interior else 0.0


def _natural_width(box: Box, scores: Array, weights: Array) -> float:
    """A model that interpolates has no residuals, so the spread of the targets sets a floor."""
    return box.reach(scores, weights) + 1e-2 * box.reach(float(weights @ box.target / weights.sum()), weights)


def _from_sample(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Return a rough solution from an eighth of the rows, where the costly wide rounds are cheap."""
    rows = np.flatnonzero(problem.weights > 0)
    rows = rows[np.random.default_rng(0).random(len(rows), np.float32) < 1 / 8]
    if len(rows) < 1000:
        return start
    weights = problem.weights[rows] * (problem.weights.sum() / problem.weights[rows].sum())
    sample = replace(problem, space=problem.design.take(rows), y=problem.y[rows], weights=weights)
    rough = multipliers(sample, Fit(start.coefficients, start.scores[rows]), Stop(3e-3, stop.deadline))
    return replace(start, coefficients=rough.coefficients, scores=problem.design.multiply(rough.coefficients))


def _sharpened(problem: Problem, box: Box, fit: Fit) -> Array:
    """Return slopes that balance an L1 penalty to the last digit.

    A slope is a residual over the width, which magnifies rounding. So one more Newton step is applied to the
    slopes themselves.
    """
    design, penalty, theta, local = problem.design, problem.penalty(), fit.coefficients, fit.memory.local
    entries = np.flatnonzero((theta != 0) | (penalty.l1 == 0))
    if not penalty.l1.any() or len(entries) > 1000:
        return np.asarray(local.gradient)
    excess = (
        design.transposed(problem.weighted(local.gradient)) + penalty.l1 * np.sign(theta) + penalty.l2 * theta
    )
    hessian = design.gram_of(entries, problem.weighted(local.curvature)) + np.diag(penalty.l2[entries])
    step = np.zeros(len(theta))
    step[entries] = pseudo_solve(hessian, excess[entries])
    return np.asarray(np.clip(local.gradient - local.curvature * design.multiply(step), box.low, box.high))


def multipliers(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run rounds until the slopes and the scores agree to the tolerance."""
    box, weights = problem.box, problem.weights
    assert box is not None
    natural, widened = _natural_width(box, start.scores, weights), _widening(problem, start)
    if max(natural, 0.01 * widened) <= box.quadratic and box.quadratic > 0:
        return newton(problem, start, stop)
    if natural == 0 and box.quadratic == 0:  # The start fits a constant target exactly.
        return replace(start, dual=np.zeros(len(weights)))
    natural = natural or 1e-3  # The squared hinge's box has no end.
    if start.dual is None and len(weights) >= max(16_000, 160 * problem.design.shape[1]):
        start = _from_sample(problem, start, stop)
        u, width, gap = np.zeros(len(weights)), _WARM_WIDTH * _natural_width(box, start.scores, weights), 0.01
    elif start.dual is None:
        u, width, gap = np.zeros(len(weights)), natural, 0.1
    else:
        u, width, gap = start.dual, natural * _WARM_WIDTH * min(1.0, (stop.tolerance / 1e-3) ** 0.25), 0.01
    fit, width, least, stalls = start, max(width, widened), np.inf, 0
    slack = initial = problem.risk(start.scores) or 1.0

    def disagreement(fit: Fit) -> tuple[float, float]:
        """Return the part of the gap that a round cannot close, and its share of the objective."""
        slack = float(weights @ box.slack(fit.scores, fit.memory.local.gradient))
        return slack, slack / max(problem.objective(fit), 1e-10 * initial)

    for _ in range(25 if stop.brief else 200):
        smooth, last_gap, last_slack = replace(problem, loss=_Smoothed(box.smoothed(width, u))), gap, slack
        # Under a weak penalty the relative gap stays near 1 while the slack falls by many decades.
        inner = max(min(gap if gap < 0.5 else slack / initial, 0.1) * _INNER_SHARE, 1e-15)
        fit = newton(smooth, fit, stop._replace(tolerance=inner, brief=False))
        slack, gap = disagreement(fit)
        if gap <= 0.7 * stop.tolerance and stop.tolerance < 2e-3:
            # The slopes are a dual point only once the smooth problem is solved exactly.
            fit = newton(smooth, fit, stop._replace(tolerance=max(stop.tolerance**3, 1e-22), brief=False))
            slack, gap = disagreement(fit)
        u = fit.memory.local.gradient
        stalls = 0 if gap < 0.9 * least or (gap > 0.1 and width > natural) else stalls + 1
        least = min(least, gap)
        if gap <= 0.7 * stop.tolerance or stalls > (2 if least < 1e-10 else 15) or stop.expired(fit.steps):
            break
        if gap > 0.05 * last_gap and (gap < 0.5 or slack > 0.3 * last_slack):
            width = max(width * _SHRINKAGE, 1e-9 * natural)
    return replace(fit, dual=_sharpened(problem, box, fit) if gap < 1e-7 else u)
