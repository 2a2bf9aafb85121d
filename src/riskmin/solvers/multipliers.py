"""Minimize  risk(Xθ) + penalty(θ)  for a piecewise loss, kinks and all.

The method of multipliers (Rockafellar 1976) with Newton steps inside (Li, Sun and Toh 2018). Each round
rounds off the kinks around the last slopes u, solves that smooth problem, and takes its slopes as the
next u. The rounds reach the exact optimum without the width going to zero. Only rows within the width of
a kink enter the Hessian, the intercept is free, L1 gives exact zeros, and a warm start pays.
"""

from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.rank import pseudo_solve
from riskmin.losses.box import BoxRisk
from riskmin.problem.problem import CONVERGED, FLOOR, ROUNDING, STALLED, Fit, Problem, Solver, Stop

# These were chosen for the fewest Newton steps over hinge, quantile and SVR problems.
_WARM_WIDTH = 0.1  # The first width from a warm start, as a share of the natural one.

# And from a cold one. The more rows a column has, the narrower a kink can be and still curve the risk.
_ROWS_A_COLUMN = (80, 100, 300, 1500)
_COLD_WIDTHS = (1.0, 0.3, 0.3, 0.015)

_WARM_TOLERANCE = 1e-3  # A warm start for a tighter tolerance than this is nearer, and starts narrower.

# The gaps that a first round assumes.
_COLD_GAP = 0.1
_WARM_GAP = 0.01

# What a round that gains too little does to the width, and its limit.
_SHRINKAGE = 0.35
_NARROWEST = 1e-9

# What is left of the gap, or else of the slack, after a round that gains.
_GOOD_ROUND = 0.05
_FAIR_ROUND = 0.3

_INNER_SHARE = 0.3  # A round's tolerance, as a share of the gap.
_LEVERAGE_WIDTH = 1e-3  # The width under a weak ridge, as a share of one row's effect on its own score.
_INTERIOR = 0.1  # Of the box. Slopes all below it show that the ridge is that weak.
_SLIGHT = 0.01  # A share of the spread, or of that width, which counts for nothing.
UNBOUNDED_WIDTH = 1e-3  # The natural width where the box has no end, as the squared hinge's.

_MARGIN = 0.7  # Of the tolerance, so that the certificate agrees.
_PROVEN = 2e-3  # Below this tolerance the slopes must be a dual point, which takes an exact last round.
_EXACT = 1e-22  # The tightest tolerance that a round can meet.
_MOST_ROUNDS = 200
_BRIEF_ROUNDS = 25

# So many rounds may leave more than this share of the least gap.
_PROGRESS = 0.9
_MOST_STALLS = 15

# The gap and the number of entries up to which slopes are sharpened.
_SHARP = 1e-7
_MOST_SHARPENED = 1000


def _widening(problem: Problem, start: Fit) -> float:
    """Return a width that suits a weak ridge, which may hold every row with slopes far inside the box."""
    ridge = problem.penalty.curvature[1:]
    risk = problem.kinked
    if not ridge.any():
        return 0.0
    leverage = np.median(problem.design.sizes[1:][ridge > 0] / ridge[ridge > 0]) * np.count_nonzero(ridge)
    width = _LEVERAGE_WIDTH * float(leverage * risk.weights.sum()) / np.count_nonzero(risk.weights)
    steepest = 0.0 if start.dual is None else float(np.abs(start.dual[risk.weights > 0]).max())
    return width if steepest < _INTERIOR * min(float(risk.box.high[0] - risk.box.low[0]), 1.0) else 0.0


def _natural_width(risk: BoxRisk, scores: Array) -> float:
    """A model that interpolates has no residuals, so the spread of the targets sets a floor."""
    return risk.reach(scores) + _SLIGHT * risk.reach(
        float(risk.weights @ risk.box.target / risk.weights.sum())
    )


def _sharpened(problem: Problem, fit: Fit) -> Array:
    """Return slopes that balance a penalty's kinks to the last digit.

    A slope is a residual over the width, which magnifies rounding. So one more Newton step is applied to the
    slopes themselves.
    """
    design = problem.design
    penalty = problem.penalty
    theta = fit.coefficients
    at = fit.memory.at
    entries = penalty.moving(theta)
    if penalty.smooth or not 0 < len(entries) <= _MOST_SHARPENED:
        return np.asarray(at.slopes)
    excess = design.transposed(problem.risk.weighted(at.slopes)) + penalty.gradient(theta)
    hessian = at.curvature.hessian(design, entries) + np.diag(penalty.curvature[entries])
    step = np.zeros(len(theta))
    step[entries] = pseudo_solve(hessian, excess[entries])
    return problem.kinked.box.clip(at.slopes - at.curvature.times(design.multiply(step)))


def multipliers(newton: Solver, problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run rounds until the slopes and the scores agree."""
    risk = problem.kinked
    u = np.zeros(len(start.scores))
    natural = _natural_width(risk, start.scores)
    widened = _widening(problem, start)
    if max(natural, _SLIGHT * widened) <= risk.box.quadratic and risk.box.quadratic > 0:
        return newton(problem, start, stop)
    if natural == 0 and risk.box.quadratic == 0:  # The start fits a constant target exactly.
        return replace(start, dual=u)
    natural = natural or UNBOUNDED_WIDTH
    if start.dual is not None:
        nearness = min(1.0, np.sqrt(np.sqrt(stop.tolerance / _WARM_TOLERANCE)))
        u = start.dual
        width = natural * _WARM_WIDTH * nearness
        gap = _WARM_GAP
    else:
        rows, columns = problem.space.shape
        width = natural * float(np.interp(rows / columns, _ROWS_A_COLUMN, _COLD_WIDTHS))
        gap = _COLD_GAP
    fit = start
    width = max(width, widened)
    least = np.inf
    stalls = 0
    wanted = _MARGIN * stop.tolerance
    slack = initial = risk.value(start.scores) or 1.0

    def run_round(smooth: Problem, fit: Fit, tolerance: float) -> tuple[Fit, float, float]:
        """Return the fit, the part of the gap that the round cannot close, and its share of the objective."""
        fit = newton(smooth, fit, stop._replace(tolerance=tolerance, brief=False))
        slack = risk.slack(fit.scores, fit.memory.at.slopes)
        return fit, slack, slack / max(problem.objective(fit), FLOOR * initial)

    for _ in range(_BRIEF_ROUNDS if stop.brief else _MOST_ROUNDS):
        smooth = replace(problem, risk=risk.smoothed(width, u))
        last_gap = gap
        last_slack = slack
        # Under a weak penalty the relative gap stays near 1 while the slack falls by many decades.
        inner = min(gap if 2 * gap < 1 else slack / initial, _COLD_GAP) * _INNER_SHARE
        fit, slack, gap = run_round(smooth, fit, max(inner, ROUNDING))
        if gap <= wanted and stop.tolerance < _PROVEN:
            fit, slack, gap = run_round(smooth, fit, max(stop.tolerance**3, _EXACT))
        stalls = 0 if gap < _PROGRESS * least or (gap > _COLD_GAP and width > natural) else stalls + 1
        u = fit.memory.at.slopes
        least = min(least, gap)
        if gap <= wanted or stalls > (2 if least < FLOOR else _MOST_STALLS) or stop.expired(fit.steps):
            break
        if gap > _GOOD_ROUND * last_gap and (2 * gap < 1 or slack > _FAIR_ROUND * last_slack):
            width = max(width * _SHRINKAGE, _NARROWEST * natural)
    reason = CONVERGED if gap <= wanted else stop.reason(fit.steps, STALLED)
    return replace(fit, dual=_sharpened(problem, fit) if gap < _SHARP else u, reason=reason)
