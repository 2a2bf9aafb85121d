"""Each row's score from the model fitted without it, exactly, with the scaling and C held fixed.

Ridge and kernel ridge have a closed form: the residual over 1 − the leverage (Allen 1974). Otherwise a row
whose slope is 0 does not shape the fit, so only the others are refitted, each from the full solution.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.design import row_products
from riskmin.hypotheses.gram import Gram
from riskmin.kernels.tiles import kernel_matrix
from riskmin.losses import Squared
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.smo import dual_of, smo
from riskmin.solvers.table import choose

Spectrum = tuple[Array, Array, Array]


def _spectrum(problem: Problem) -> Spectrum:
    """Return orthonormal bases of the unpenalized and the penalized scores, and the latter's eigenvalues."""
    roots, space, rows = np.sqrt(problem.weights)[:, None], problem.space, len(problem.y)
    if isinstance(space, Gram):
        free, matrix = roots[:, : int(space.intercept)], kernel_matrix(space.kernel, space.points)
    else:
        assert problem.strengths is not None
        unpenalized = np.flatnonzero(problem.strengths.unpenalized)
        free = roots * space.select(unpenalized).dense() / np.sqrt(space.sizes[unpenalized])
        inverse = np.sqrt(problem.strengths.inverse_ridge())
    free = linalg.orth(free, 1e-12) if free.shape[1] > 1 else free / np.linalg.norm(free, axis=0)
    if not isinstance(space, Gram):
        if space.shape[1] < rows:
            columns = space.dense() * roots
            columns -= free @ (free.T @ columns)
            # Decomposing twice keeps the small eigenvalues of columns in very different units.
            norms = np.sqrt(space.sizes)
            values, vectors = np.linalg.eigh(columns.T @ columns / norms / norms[:, None])
            kept = values > 1e-13 * max(values[-1], 1)
            root = (vectors[:, kept] * np.sqrt(values[kept])).T * norms * inverse
            rotation, singular, _ = np.linalg.svd(root, full_matrices=False)
            return (
                free,
                columns @ ((vectors[:, kept] / np.sqrt(values[kept]) / norms[:, None]) @ rotation),
                singular**2,
            )
        matrix = row_products(space, inverse)
    matrix *= roots * roots.T
    matrix -= free @ (free.T @ matrix)
    matrix -= (matrix @ free + (matrix.diagonal().sum() + np.abs(matrix).max() + 1e-300) * free) @ free.T
    values, vectors = np.linalg.eigh(matrix)  # The unpenalized directions now come first, far below zero.
    return free, vectors[:, free.shape[1] :], np.maximum(values[free.shape[1] :], 0)


def _residuals(problem: Problem, spectrum: Spectrum, alphas: Array) -> tuple[Array, Array]:
    """Return the residuals of the fit to all rows, and one minus each row's leverage, for each alpha."""
    free, basis, values = spectrum
    roots = np.sqrt(problem.weights)
    target = roots * (problem.y - problem.null_fit().scores)
    kept, parts = alphas[:, None] / (values + alphas[:, None] + 1e-300), target @ basis
    residuals = (kept * parts) @ basis.T
    if free.shape[1] + basis.shape[1] < len(roots):
        residuals += target - free @ (target @ free) - basis @ parts
        squares = basis * basis
        remainders = kept @ squares.T + (1 - np.sum(free**2, axis=1) - squares @ np.ones(len(values)))
    else:
        remainders = kept @ (basis**2).T
    return residuals / roots, remainders


def _without(problem: Problem, fit: Fit, row: int) -> Fit:
    """Return a feasible start for the kernel dual, with this row's coefficient handed to rows with room."""
    dual, beta = dual_of(problem, problem.gram.diagonal), fit.coefficients[1:].copy()
    amount, beta[row] = beta[row], 0
    if dual.balanced:
        order = np.argsort(~((dual.low < beta) & (beta < dual.high) & (beta != 0)), kind="stable")
        room = np.minimum((dual.high - beta if amount > 0 else beta - dual.low)[order], abs(amount))
        beta[order] += np.sign(amount) * np.clip(abs(amount) - (np.cumsum(room) - room), 0, room)
    scores = fit.scores + problem.gram.product(beta - fit.coefficients[1:])
    return replace(fit, coefficients=np.append(fit.coefficients[0], beta), scores=scores)


def _refits(problem: Problem, fit: Fit, stop: Stop) -> Array:
    solver, box = choose(problem), problem.box
    slopes = problem.slopes(fit)
    matters = np.asarray(problem.weighted(slopes).reshape(len(slopes), -1).any(axis=1))
    kinked = box is not None and box.quadratic == 0 and problem.space.intercept
    scores, constant = fit.scores.copy(), problem.null_fit().scores

    def refit(rows: slice) -> None:
        for row in range(rows.start, rows.stop):
            weights = problem.weights.copy()
            weights[row] = 0
            others, result = replace(problem, weights=weights), fit
            if (
                problem.loss.task == "classification"
                and problem.outputs == 1
                and np.ptp(problem.y[weights > 0]) == 0
            ):
                scores[row] = problem.y[weights > 0][0]
                continue
            if matters[row] and stop.expired():  # Its score in the full fit would flatter this alpha.
                scores[row] = constant[row]
                continue
            if matters[row]:
                start = _without(others, fit, row) if solver is smo else replace(fit, memory=None)
                result = solver(others, start, stop)
            scores[row] = result.scores[row] + (
                box.best_shift(result.scores, weights) if box and kinked else 0
            )

    shared_rows = isinstance(problem.space, Gram) and problem.space.stored is not None
    parallel_map(refit, slices(len(scores), 50), worthwhile=shared_rows and len(scores) > 500)
    return scores


class LeaveOneOut:
    """A path whose held-out rows are all rows, each from its own model."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.fit = problem, problem.null_fit()
        space, strengths = problem.space, problem.strengths
        ridge = (
            space.semidefinite
            if isinstance(space, Gram)
            else strengths is not None and not strengths.l1.any()
        )
        self.closed = isinstance(problem.loss, Squared) and ridge
        if isinstance(space, Gram) and not self.closed:
            space.store(np.float64)
        # A wide ridge gets its coefficients from the residuals too, which spares a path of solves.
        wide = self.closed and strengths is not None and space.shape[1] > len(problem.y)
        self.has_coefficients = wide and problem.penalty().is_ridge
        self.spectrum = _spectrum(problem) if self.has_coefficients else None

    def coefficients(self, alphas: Array) -> Array:
        """Return the coefficients of the fit to all rows, if `has_coefficients`."""
        problem = self.problem
        assert self.spectrum is not None and problem.strengths is not None
        residuals, design = _residuals(problem, self.spectrum, alphas)[0], problem.design
        thetas = design.transposed((residuals * problem.weights).T).T
        thetas[:, 1:] /= alphas[:, None] * problem.strengths.l2[1:]
        fitted = problem.weights @ problem.y - thetas[:, 1:] @ design.transposed(problem.weights)[1:]
        thetas[:, 0] = fitted * design.intercept
        return np.asarray(thetas)

    def scores(self, alphas: Array, stop: Stop) -> Array:
        if stop.expired():
            return np.repeat(self.problem.null_fit().scores[None], len(alphas), axis=0)
        if self.closed:
            spectrum = self.spectrum or _spectrum(self.problem)
            # A row that alone settles an unpenalized coefficient has leverage 1, and needs a refit.
            if np.max(np.sum(spectrum[0] ** 2, axis=1)) < 1 - 1e-9:
                residuals, remainders = _residuals(self.problem, spectrum, alphas)
                return np.asarray(self.problem.y - residuals / remainders)
        found, stop = [], stop._replace(tolerance=min(stop.tolerance, 1e-8))
        for alpha in alphas.tolist():
            problem = self.problem.at(alpha)
            self.fit = choose(problem)(problem, self.fit, stop)
            found.append(_refits(problem, self.fit, stop))
        return np.array(found)
