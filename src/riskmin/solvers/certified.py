"""Run a solver until the certificate is content, and polish the result where that is cheap."""

from dataclasses import replace

from riskmin.hypotheses.gram import Gram
from riskmin.problem import Certificate, Fit, Problem, Stop, certify
from riskmin.problem.certificate import uncertified
from riskmin.problem.problem import OUT_OF_TIME, STALLED
from riskmin.solvers import routes
from riskmin.solvers.separation import check_separation

EXACT = 1e-13  # The gap of a polished fit.
_UNPENALIZED = 1e-20  # Without a penalty the gap is the square of the error, and all digits are wanted.
_CLEAR = 1 + 1e-6  # Without a penalty, scaling separated rows clear of the margin leaves no loss at all.
_MOST_ATTEMPTS = 5
_TIGHTER = 10


def _centred(problem: Problem, fit: Fit) -> Fit:
    """Settle what the objective leaves open: the intercept between two kinks, the classes' common shift."""
    box = problem.risk.box
    theta = fit.coefficients.copy()
    if box is not None and problem.is_unpenalized and problem.risk.value(_CLEAR * fit.scores) == 0:
        return replace(fit, coefficients=_CLEAR * theta, scores=_CLEAR * fit.scores)
    if problem.risk.is_quadratic:
        return fit
    if problem.risk.outputs > 1:
        theta = problem.penalty.centred(theta)
    elif box is None or box.quadratic > 0 or not problem.space.intercept:
        return fit
    # A kernel solver's scores may come from float32 rows; the certificate reuses the product made here.
    scores = fit.scores
    if isinstance(problem.space, Gram) or box is None:
        scores = problem.true_scores(replace(fit, coefficients=theta))[0]
    shift = 0.0 if box is None else box.best_shift(scores, problem.risk.weights)
    theta[0] += shift
    return replace(fit, coefficients=theta, scores=scores + shift)


def solve(
    problem: Problem, stop: Stop, start: Fit | None = None, polish: bool = True
) -> tuple[Fit, Certificate]:
    """Return the best fit found and its certificate. Raises `SeparationError` if there is no minimum."""
    solver = routes.solver_for(problem)
    fit = start or problem.null_fit()
    polish = polish and routes.polishing_is_cheap(problem)
    smooth = problem.risk.box is None
    target = stop.tolerance
    if smooth and problem.is_unpenalized:
        target = _UNPENALIZED
        polish = False
    elif smooth and polish:
        target = min(target, EXACT)
        polish = False
    best: tuple[Fit, Certificate] | None = None
    with stop.enforced():
        for attempt in range(_MOST_ATTEMPTS):
            fit = solver(problem, fit, stop._replace(tolerance=target))
            fit = _centred(problem, fit)
            if not stop.expired(fit.steps):
                check_separation(problem, fit)
            certificate = certify(problem, fit, stop.tolerance)
            stopped = certificate.status == "stopped"
            if best is None or not stopped or not certificate.relative_gap >= best[1].relative_gap:
                best = fit, certificate
            if not stopped or stop.expired(fit.steps):
                break
            # A solver judges its gap by its own scores. Go on from the true ones, and ask for the rest.
            fit = replace(fit, scores=problem.true_scores(fit)[0])
            missed = certificate.relative_gap / max(stop.tolerance, EXACT)
            target /= missed if missed > _TIGHTER else _TIGHTER
            solver = routes.rescuer_for(problem) if attempt or fit.reason == STALLED else solver
        assert best is not None
        if (
            polish
            and best[1].relative_gap > EXACT
            and best[1].status == "optimal"
            and not stop.expired(fit.steps)
        ):
            fit = _centred(problem, solver(problem, best[0], stop._replace(tolerance=EXACT, brief=True)))
            certificate = certify(problem, fit, stop.tolerance)
            if certificate.relative_gap < best[1].relative_gap:
                best = fit, certificate
    return best or (replace(fit, reason=OUT_OF_TIME), uncertified(problem, fit))
