"""The proof of optimality. Solvers do not grade themselves.

`certify` takes the data and the candidate's coefficients, and works in float64 on every row that can add to
the objective (see `Problem.true_scores`). For any dual point u,

    primal − dual = Σ sᵢ·[loss(fᵢ) + loss*(uᵢ) − uᵢfᵢ] + [penalty(θ) + penalty*(z) − z·θ],   z = −Xᵀ(s·u).

Every bracket is non-negative, so summing them loses nothing to cancellation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.hypotheses.rank import independent_columns
from riskmin.losses.risk import DualPoint
from riskmin.penalties.firth import Jeffreys, firth_terms
from riskmin.problem.dual_point import align, balance
from riskmin.problem.problem import FLOOR, Fit, Problem

_LOST = 1e-9  # A dual below this share of the primal may be nothing but the rounding of their difference.
NOISE = 5e-16  # The error of a kernel's value, which takes several roundings.
NOISY = 1e-7  # From this share of the objective on, that rounding counts.


@dataclass(frozen=True)
class Certificate:
    """How far a fit can be from the optimum.

    Attributes
    ----------
    primal : float
        The objective at the fit.
    dual : float
        A number that no model's objective is below; NaN where no such bound exists.
    relative_gap : float
        (primal − dual) over the larger of the primal and 1e-10 of the intercept-only objective.
    status : str
        "optimal" if the gap is within `tol`; "stationary" if there is no bound but the gradient test
        passed; "unproven" if the method has neither a bound nor such a test; "stopped" if a limit was hit
        first.
    assumes : str
        What the bound takes for granted, if anything.
    """

    primal: float
    dual: float
    relative_gap: float
    status: str
    assumes: str = ""

    @classmethod
    def unproven(cls, primal: float, why: str = "") -> "Certificate":
        """Return the certificate of a fit, such as a greedy one, of which only the objective is known."""
        return cls(primal, math.nan, math.nan, "unproven", why)


def graded(
    primal: float, gap: float, null_risk: float, tolerance: float, proves: bool, assumes: str = ""
) -> Certificate:
    """Return the certificate for an absolute gap, which is a mere test of the gradient unless it `proves`."""
    scale = max(abs(primal), FLOOR * null_risk)
    if not proves:
        return Certificate(
            primal, math.nan, math.nan, "stationary" if gap <= tolerance * scale else "stopped"
        )
    if primal == math.inf:  # It is outside its bounds.
        return Certificate(primal, 0.0, 1.0, "stopped", assumes)
    gap = (
        max(gap, 0.0) if -math.inf < gap < (1 - _LOST) * primal else primal
    )  # No loss or penalty is below 0.
    relative = gap / scale if gap != 0 else 0.0
    status = "optimal" if relative <= tolerance else "stopped"
    return Certificate(primal, primal - gap, relative, status, assumes)


def uncertified(problem: Problem, fit: Fit) -> Certificate:
    """Return the bound 0, for a fit that there is no time to check, by the solver's own scores."""
    theta = fit.coefficients
    kernel = not isinstance(problem.space, Design)
    norm = problem.alpha * abs(np.vdot(theta[1:], fit.scores - theta[0])) / 2 if kernel else 0
    primal = problem.risk.value(fit.scores) + float(norm) if kernel else problem.objective(fit)
    return Certificate(primal, 0.0, 1.0, "stopped")


def worst(certificates: Sequence[Certificate]) -> Certificate:
    """Return the least convincing of several subproblems' certificates."""
    order = ("optimal", "stationary", "unproven", "stopped")
    return max(certificates, key=lambda each: (order.index(each.status), each.relative_gap))


def _kernel_slack(problem: Problem, theta: Array, weighted: Array, scale: float, tolerance: float) -> float:
    """Return the last bracket for a kernel's norm, given the weighted slopes."""
    roots = np.sqrt(np.abs(problem.gram.diagonal))
    mismatch = theta[1:] + weighted / problem.alpha
    slack = problem.alpha * np.sum((roots @ np.abs(mismatch)) ** 2) / 2
    if slack > 1e-3 * min(tolerance, 1e-12) * scale:  # That bound needed no product, but is not negligible.
        slack = problem.alpha * abs(np.vdot(mismatch, problem.gram.product(mismatch))) / 2
    return float(slack)


def _kernel_noise(problem: Problem, theta: Array, scores: Array, point: DualPoint) -> float:
    """Return what the scores' rounding may hide. Huge kernel values that cancel leave them few digits.

    The slopes give the first-order part. A second difference adds the kinks and bends within reach, which
    are all that there is where a margin is nearly hard.
    """
    roots = np.sqrt(np.abs(problem.gram.diagonal))
    risk = problem.risk
    errors = NOISE * np.linalg.norm(theta[1:].T * roots) * roots
    shifts = errors.reshape(-1, *[1] * (scores.ndim - 1))
    bends = risk.value(scores + shifts) + risk.value(scores - shifts) - 2 * point.at.value
    return float(np.sum(errors @ np.abs(risk.weighted(point.slopes))) + max(bends, 0.0))


def _design_gap(problem: Problem, theta: Array, point: DualPoint) -> float:
    """Balance the point, again for as long as that frees entries from their bounds, and add up the gap."""
    penalty = problem.penalty
    free = problem.penalty.free
    while balance(problem, point, free):
        correlation = -problem.design.transposed(problem.risk.weighted(point.slopes)).ravel()
        if not np.any((loose := penalty.loose(theta, correlation)) & ~free):
            factor = penalty.shrinkage(theta, correlation)
            return penalty.slack(theta, factor * correlation) + point.slack(factor)
        free = free | loose
    return math.inf


def _certify_firth(problem: Problem, scores: Array, tolerance: float) -> Certificate:
    risk = problem.risk
    terms = firth_terms(
        problem.design.select(independent_columns(problem.design, risk.weights)).dense(), risk, scores
    )
    status = "stationary" if terms.gradient @ terms.gradient <= min(tolerance, 1e-8) else "stopped"
    return Certificate(terms.value / risk.total_weight, math.nan, math.nan, status)


def certify(problem: Problem, fit: Fit, tolerance: float) -> Certificate:
    """Grade the coefficients of `fit`. Its dual, if any, is only a guess to start from."""
    theta = fit.coefficients
    space = problem.space
    risk = problem.risk
    scores, errors = problem.true_scores(fit)
    if isinstance(problem.regularizer, Jeffreys):
        return _certify_firth(problem, scores, tolerance)
    point = risk.dual_point(scores, fit.dual)
    if isinstance(space, Design):
        penalty = problem.penalty.value(theta.ravel())
        convex = True
        assumes = ""
        noise = 0.0
    else:
        penalty = problem.alpha * float(np.vdot(theta[1:], scores - theta[0])) / 2
        convex = space.semidefinite
        assumes = space.assumes
        penalty = abs(penalty) if convex else penalty  # Only rounding makes it negative.
        noise = _kernel_noise(problem, theta, scores, point) if convex else 0.0
    primal = point.at.value + penalty

    # Any constant bounds the intercept-only objective from above, and mostly that settles the floor.
    null_risk = risk.value(np.zeros_like(scores))
    if FLOOR * null_risk > abs(primal):
        null_risk = risk.value(problem.null_fit().scores)
    scale = max(abs(primal), FLOOR * null_risk)
    noise = noise if noise > NOISY * scale else 0.0
    if convex and primal + noise <= tolerance * FLOOR * null_risk:  # An exact fit: the bound 0 is enough.
        return graded(primal, primal, null_risk, tolerance, True, assumes)

    gap = math.inf
    if isinstance(space, Design):
        gap = _design_gap(problem, theta.ravel(), point)
        if tolerance * scale < gap and math.isfinite(primal):  # Any dual point gives a bound, so try another.
            other = risk.dual_point(scores, fit.dual)
            if align(problem, other, theta.ravel()):
                gap = min(gap, _design_gap(problem, theta.ravel(), other))
    elif balance(problem, point, np.ones(risk.outputs, bool)):
        weighted = risk.weighted(point.slopes)
        slack = _kernel_slack(problem, theta, weighted, scale, tolerance)
        if np.any(errors):  # Balancing may have given a slope to a row whose score is not exact.
            slack += float(np.abs(weighted) @ errors)
        gap = slack + point.slack(1.0) + 2 * noise  # Both bounds give way by that much.
    return graded(primal + noise, gap, null_risk, tolerance, convex and point.proves, assumes)
