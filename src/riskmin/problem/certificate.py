"""The proof of optimality. Solvers do not grade themselves.

`certify` takes the data and the candidate's coefficients, and works in float64. For any dual point u,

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
from riskmin.penalties.firth import firth_terms
from riskmin.problem.dual_point import project
from riskmin.problem.problem import Fit, Problem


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
        passed; "stopped" if a limit was hit first.
    assumes : str
        What the bound takes for granted, if anything.
    """

    primal: float
    dual: float
    relative_gap: float
    status: str
    assumes: str = ""


def graded(primal: float, gap: float, floor: float, tolerance: float, assumes: str = "") -> Certificate:
    """Return the certificate for an absolute gap. Losses and penalties are non-negative, so 0 is a bound."""
    gap = min(max(gap, 0.0), primal) if math.isfinite(gap) else primal
    relative = gap / max(primal, floor) if gap != 0 else 0.0
    return Certificate(
        primal, primal - gap, relative, "optimal" if relative <= tolerance else "stopped", assumes
    )


def worst(certificates: Sequence[Certificate]) -> Certificate:
    """Return the least convincing of several subproblems' certificates."""
    order = ("optimal", "stationary", "stopped")
    return max(certificates, key=lambda each: (order.index(each.status), each.relative_gap))


def _unbounded(primal: float, passed: bool) -> Certificate:
    return Certificate(primal, math.nan, math.nan, "stationary" if passed else "stopped")


def _penalty_slack(problem: Problem, theta: Array, u: Array, negligible: float) -> tuple[float, float]:
    """Return the factor that brings u into the domain of the penalty's conjugate, and the last bracket."""
    if isinstance(problem.space, Design):
        penalty, pull = problem.penalty(), -problem.space.transposed(problem.weighted(u)).ravel()
        factor = penalty.shrinkage(pull)
        return factor, penalty.slack(theta.ravel(), factor * pull)
    mismatch = theta[1:] + problem.weighted(u) / problem.alpha
    bound = np.sum((np.sqrt(np.abs(problem.gram.diagonal)) @ np.abs(mismatch)) ** 2)
    if 0.5 * problem.alpha * bound > negligible:
        bound = abs(np.vdot(mismatch, problem.gram.product(mismatch)))
    return 1.0, float(0.5 * problem.alpha * bound)


def _certify_firth(problem: Problem, scores: Array, tolerance: float) -> Certificate:
    columns = problem.design.select(independent_columns(problem.design, problem.weights)).dense()
    terms = firth_terms(columns, problem.y, problem.weights * problem.total_weight, scores)
    return _unbounded(
        terms.value / problem.total_weight, float(terms.gradient @ terms.gradient) <= min(tolerance, 1e-8)
    )


def certify(problem: Problem, fit: Fit, tolerance: float) -> Certificate:
    """Grade the coefficients of `fit`. Its dual, if any, is only a guess to start from."""
    theta, space, loss, y = fit.coefficients, problem.space, problem.loss, problem.y
    scores = space.multiply(theta)
    if problem.firth:
        return _certify_firth(problem, scores, tolerance)
    local, box = problem.evaluate(scores), problem.box
    if isinstance(space, Design):
        penalty, bounded, assumes = problem.penalty().value(theta.ravel()), True, ""
    else:
        penalty = 0.5 * problem.alpha * float(np.vdot(theta[1:], scores - theta[0]))
        bounded, assumes = space.semidefinite, space.assumes
        penalty = abs(penalty) if bounded else penalty  # Only rounding makes it negative.
    primal = float(problem.weights @ local.values) + penalty

    # Any constant bounds the intercept-only objective from above, and mostly that settles the floor.
    floor = 1e-10 * problem.risk(np.zeros_like(scores))
    if floor > abs(primal):
        floor = 1e-10 * problem.risk(problem.null_fit().scores)
    scale = max(abs(primal), floor)

    if bounded and primal <= tolerance * floor:  # An exact fit: the bound 0 is proof enough.
        return graded(primal, primal, floor, tolerance, assumes)

    gap = math.inf
    u = project(problem, local.gradient if fit.dual is None else fit.dual, local.curvature)
    if u is not None:
        factor, gap = _penalty_slack(problem, theta, u, 1e-3 * min(tolerance, 1e-12) * scale)
        with np.errstate(all="ignore"):
            slack = loss._slack(y, scores, factor * u) if box is None else box.slack(scores, factor * u)
        if slack is None:
            # The same bracket to second order: a test of the gradient, which proves nothing.
            curvature = local.curvature + 1e-6 * problem.weights @ local.curvature + 1e-300
            slack, bounded = (factor * u - local.gradient) ** 2 / (2 * curvature), False
        gap += float(problem.weights @ np.where(problem.weights > 0, slack, 0))
        if not isinstance(space, Design) and bounded:
            # Huge kernel values that cancel leave scores with too few digits to prove anything.
            roots = np.sqrt(np.abs(space.diagonal))
            noise = 1e-16 * np.linalg.norm(theta[1:].T * roots) * np.sum(roots @ np.abs(problem.weighted(u)))
            gap += noise if noise > 1e-6 * scale else 0.0
    if not bounded:
        return _unbounded(primal, gap <= tolerance * scale)
    return graded(primal, gap, floor, tolerance, assumes)
