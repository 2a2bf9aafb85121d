"""Run a solver until the certificate is content, and polish the result where that is cheap."""

from dataclasses import replace

from riskmin.hypotheses.gram import Gram
from riskmin.problem import Certificate, Fit, Problem, Stop, certify
from riskmin.solvers.separation import check_separation
from riskmin.solvers.table import choose

_EXACT = 1e-13


def _centered(problem: Problem, fit: Fit) -> Fit:
    """Settle what the objective leaves open: the intercept between two kinks, the multinomial's shift."""
    box, theta = problem.box, fit.coefficients.copy()
    if problem.outputs > 1:
        theta[0] -= theta[0].mean()
        if problem.strengths is not None:
            shiftable = (problem.strengths.l1 == 0) | (problem.alpha == 0)
            theta[shiftable] -= theta[shiftable].mean(axis=1, keepdims=True)
    elif box is None or box.quadratic > 0 or not problem.space.intercept:
        return fit
    # A kernel solver's scores may come from float32 rows; the certificate reuses the product made here.
    scores = problem.space.multiply(theta) if isinstance(problem.space, Gram) or box is None else fit.scores
    shift = 0.0 if box is None else box.best_shift(scores, problem.weights)
    theta[0] += shift
    return replace(fit, coefficients=theta, scores=scores + shift)


def polishing_is_cheap(problem: Problem) -> bool:
    """Whether going from the tolerance to the exact solution takes only a moment."""
    rows, width = problem.space.shape
    if isinstance(problem.space, Gram):
        return rows <= 2000
    if problem.box is None:
        sparse = problem.strengths is not None and bool(problem.strengths.l1.any())
        return (problem.hessian_cost < 2e8 and width < 1000) or (sparse and problem.space.cost < 1e7)
    return problem.space.cost <= 5e5 and min(rows, width) < 500


def solve(
    problem: Problem, stop: Stop, start: Fit | None = None, polish: bool = True
) -> tuple[Fit, Certificate]:
    """Return the best fit found and its certificate. Raises `SeparationError` if there is no minimum."""
    solver, fit = choose(problem), start or problem.null_fit()
    polish = polish and polishing_is_cheap(problem)
    smooth = problem.box is None
    target = stop.tolerance
    if smooth and problem.is_unpenalized:
        target, polish = 1e-20, False
    elif smooth and polish:
        target, polish = min(target, _EXACT), False
    best: tuple[Fit, Certificate] | None = None
    for _ in range(5):
        fit = _centered(problem, solver(problem, fit, stop._replace(tolerance=target)))
        if not stop.expired(fit.steps):
            check_separation(problem, fit)
        certificate = certify(problem, fit, stop.tolerance)
        if (
            best is None
            or certificate.status != "stopped"
            or not certificate.relative_gap >= best[1].relative_gap
        ):
            best = fit, certificate
        if certificate.status != "stopped" or stop.expired(fit.steps):
            break
        # A solver judges its gap by its own scores. Go on from the true ones, and ask for more.
        fit, target = replace(fit, scores=problem.space.multiply(fit.coefficients)), target / 10
    assert best is not None
    if (
        polish
        and best[1].relative_gap > _EXACT
        and best[1].status == "optimal"
        and not stop.expired(fit.steps)
    ):
        fit = _centered(problem, solver(problem, best[0], stop._replace(tolerance=_EXACT, brief=True)))
        certificate = certify(problem, fit, stop.tolerance)
        if certificate.relative_gap < best[1].relative_gap:
            best = fit, certificate
    return best
