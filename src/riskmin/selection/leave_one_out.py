"""Each row's score from the model fitted without it, exactly, with the scaling and C held fixed.

Ridge and kernel ridge have a closed form: the residual over 1 − the leverage (Allen 1974). Otherwise a row
whose slope is 0 does not shape the fit, so only the others are refitted, each from the full solution.
"""

from dataclasses import replace

import numpy as np

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.problem import Fit, Problem, Stop
from riskmin.selection.hat import hat_of
from riskmin.solvers import routes
from riskmin.solvers.smo import dual_of, smo


def _without(problem: Problem, fit: Fit, row: int) -> Fit:
    """Return a feasible start for the kernel dual, with this row's coefficient handed to rows with room."""
    dual = dual_of(problem, problem.gram.diagonal)
    beta = fit.coefficients[1:].copy()
    amount, beta[row] = beta[row], 0
    if dual.balanced:
        order = np.argsort(~((dual.low < beta) & (beta < dual.high) & (beta != 0)), kind="stable")
        room = np.minimum((dual.high - beta if amount > 0 else beta - dual.low)[order], abs(amount))
        beta[order] += np.sign(amount) * np.clip(abs(amount) - (np.cumsum(room) - room), 0, room)
    scores = fit.scores + problem.gram.product(beta - fit.coefficients[1:])
    return replace(fit, coefficients=np.append(fit.coefficients[0], beta), scores=scores)


def _constant(problem: Problem) -> Array:
    """Return each row's raw scores under the intercept alone."""
    risk = problem.risk
    return risk.for_held_out(risk, np.arange(len(risk.weights)))(problem.null_fit().scores)


def _refits(problem: Problem, fit: Fit, stop: Stop) -> Array:
    solver = routes.solver_for(problem)
    risk = problem.risk
    box = problem.risk.box
    matters = np.asarray(risk.weighted(problem.slopes(fit)).reshape(len(fit.scores), -1).any(axis=1))
    kinked = box is not None and box.quadratic == 0 and problem.space.intercept
    scores = _constant(problem)

    def refit(rows: slice) -> None:
        for row in range(rows.start, rows.stop):
            weights = risk.observed.weights.copy()
            weights[row] = 0
            others = replace(problem, risk=risk.reweighted(weights, risk.total_weight))
            result = fit
            if side := others.risk.only_side:
                scores[row] = side
                continue
            if matters[row] and stop.expired():  # Its score in the full fit would flatter this alpha.
                continue
            if matters[row]:
                start = _without(others, fit, row) if solver is smo else replace(fit, memory=None)
                result = solver(others, start, stop)
            shift = box.best_shift(result.scores, weights) if box and kinked else 0
            scores[row] = risk.for_held_out(others.risk, np.array([row]))(result.scores)[0] + shift

    shared_rows = isinstance(problem.space, Gram) and problem.space.stored is not None
    parallel_map(refit, slices(len(scores), 50), worthwhile=shared_rows and len(scores) > 500)
    return scores


class LeaveOneOut:
    """A path whose held-out rows are all rows, each from its own model."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.fit = problem.null_fit()
        space = problem.space
        self.closed = routes.leaving_one_out_is_closed(problem)
        if isinstance(space, Gram) and not self.closed:
            space.store(np.float64)
        # A wide ridge gets its coefficients from the residuals too, which spares a path of solves.
        wide = self.closed and not isinstance(space, Gram) and space.shape[1] > space.shape[0]
        self.has_coefficients = wide and problem.penalty.is_ridge
        self.hat = hat_of(problem) if self.has_coefficients else None

    def coefficients(self, alphas: Array) -> Array:
        """Return the coefficients of the fit to all rows, if `has_coefficients`."""
        assert self.hat is not None
        problem = self.problem
        design = self.problem.design
        weights = self.problem.risk.weights
        thetas = design.transposed((self.hat.residuals(alphas)[0] * weights).T).T
        thetas[:, 1:] /= alphas[:, None] * problem.regularizer.curvature[1:]
        sums = design.moments(weights)[0] * weights.sum()
        thetas[:, 0] = self.fit.coefficients[0] - thetas[:, 1:] @ sums[1:] * design.intercept
        return np.asarray(thetas)

    def scores(self, alphas: Array, stop: Stop) -> Array:
        if stop.expired():
            return np.repeat(_constant(self.problem)[None], len(alphas), axis=0)
        if self.closed:
            hat = self.hat or hat_of(self.problem)
            # A row that alone settles an unpenalized coefficient has leverage 1, and needs a refit.
            if hat.free_leverages.max() < 1 - 1e-9:
                residuals, remainders = hat.residuals(alphas)
                null = self.problem.null_fit()
                return np.asarray(null.scores - self.problem.slopes(null) - residuals / remainders)
        found = []
        stop = stop._replace(tolerance=min(stop.tolerance, 1e-8))
        for alpha in alphas.tolist():
            problem = self.problem.at(alpha)
            self.fit = routes.run(problem, self.fit, stop)
            found.append(_refits(problem, self.fit, stop))
        return np.array(found)
