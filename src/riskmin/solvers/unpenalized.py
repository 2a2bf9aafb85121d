"""Minimize  Σ sᵢ·loss(yᵢ, xᵢ·θ)  with no penalty, choosing the least norm where columns are collinear.

A well-conditioned design goes straight to the solver. Any other is first made orthonormal by a singular
value decomposition (Golub and Van Loan 2013, section 5.5), which keeps the digits that a Hessian loses.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsmr

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.hypotheses.rank import column_norms, row_space, triangle
from riskmin.losses import Squared
from riskmin.penalties import Strengths
from riskmin.problem import Fit, Problem, Solver, Stop

_LARGEST_DENSE = 2**25
_WIDEST = 2000


def _least_norm(problem: Problem, theta: Array, means: Array, directions: Array) -> Array:
    """Return the coefficients of least norm among those with the same scores.

    `directions` spans, in its rows, what the centred columns can tell apart.
    """
    scales = np.ones(len(means)) if problem.scales is None else problem.scales
    slopes = theta[1:].reshape(len(means), -1)
    constraints = (directions / scales).T
    order = np.argsort(-np.linalg.norm(constraints, axis=1))  # QR is accurate on graded rows, largest first.
    basis, root = np.linalg.qr(constraints[order])
    least = np.empty_like(slopes)
    least[order] = basis @ linalg.solve_triangular(root, directions @ slopes, trans="T")
    least = least / scales[:, None] * np.asarray(directions.any(axis=0))[:, None]
    return np.vstack([theta[0] + means @ (slopes - least), least]).reshape(theta.shape)


def _iterative_least_squares(problem: Problem, means: Array, stop: Stop) -> Fit:
    """LSMR (Fong and Saunders 2011) from zero ends at the least norm, and needs only products."""
    design, roots, null = problem.design, np.sqrt(problem.weights), problem.null_fit()
    scales = np.ones(len(means)) if problem.scales is None else problem.scales

    def coefficients(scaled: Array) -> Array:
        return np.append(-means @ (scaled / scales), scaled / scales)

    def adjoint(vector: Array) -> Array:
        sums = design.transposed(roots * vector)
        return np.asarray((sums[1:] - sums[0] * means) / scales)

    def forward(scaled: Array) -> Array:
        # Zeros break the recurrence down, which ends it at the last iterate.
        return np.zeros(len(roots)) if stop.expired() else roots * design.multiply(coefficients(scaled))

    operator = LinearOperator((len(roots), len(means)), forward, adjoint, dtype=float)
    scaled = lsmr(
        operator, roots * (problem.y - null.scores), atol=1e-14, btol=1e-14, conlim=0, maxiter=20000
    )[0]
    theta = null.coefficients + coefficients(scaled)
    return Fit(theta, design.multiply(theta))


def _sample_has_full_rank(design: Design, weights: Array) -> bool:
    """Whether a few rows of a tall design are well conditioned already. More rows can only add to that."""
    rows, width = design.shape
    if rows < 200 * width or not isinstance(design, DenseDesign):
        return False
    some = slice(None, None, rows // (50 * width))
    gram, norms = design.take(some).gram(weights[some]), np.sqrt(design.moments(weights)[1] * weights.sum())
    used = slice(int(not design.intercept), None)
    return bool(
        norms[used].all()
        and np.linalg.eigvalsh(gram[used, used] / np.outer(norms[used], norms[used]))[0] > 1e-8 * width
    )


def unpenalized(solver: Solver, problem: Problem, start: Fit, stop: Stop) -> Fit:
    if not problem.is_unpenalized:  # A path that only ends at alpha = 0.
        return solver(problem, start, stop)
    design, weights = problem.design, problem.weights
    if _sample_has_full_rank(design, weights):
        return solver(problem, start, stop)
    rows, width = design.shape
    means = design.moments(weights)[0][1:] * design.intercept
    if width <= min(rows, _WIDEST):
        gram = design.gram(weights)
        norms = np.sqrt(np.where(gram.diagonal()[1:] > 0, gram.diagonal()[1:], 1))
        centred = gram[1:, 1:] - gram[0, 0] * np.outer(means, means)
        values, vectors = np.linalg.eigh(centred / norms / norms[:, None])
        weak = values <= 1e-8 * values.max(initial=1)
        if not weak.any():
            return solver(problem, start, stop)
        if rows * width > _LARGEST_DENSE:
            fit = solver(problem, start, stop)
            directions = vectors[:, values > 1e-13 * values[-1]].T * norms
            return replace(fit, coefficients=_least_norm(problem, fit.coefficients, means, directions))
    elif rows * width > _LARGEST_DENSE:
        is_squared = isinstance(problem.loss, Squared)
        return _iterative_least_squares(problem, means, stop) if is_squared else solver(problem, start, stop)

    columns = design.dense()[:, 1:] - means
    root = triangle(DenseDesign(columns, False), weights)
    norms = np.sqrt(design.sizes[1:]) if design.intercept else column_norms(root)
    values, vectors = row_space(root / norms)
    real = values > 1e-13 + np.abs(vectors) @ (problem.rounding()[1:] / norms * root.any(axis=0))
    vectors = vectors[real] * root.any(axis=0)
    mixing = (vectors / norms).T / values[real]
    orthonormal = DenseDesign(
        np.column_stack([np.full(rows, float(design.intercept)), columns @ mixing]), design.intercept
    )
    size = orthonormal.shape[1]
    strengths = Strengths(np.zeros(size), np.eye(1, size)[0] * (not design.intercept))
    inner = replace(problem, space=orthonormal, strengths=strengths, alpha=1.0, scales=None, center=None)
    fit = solver(inner, inner.null_fit(), stop)
    slopes = mixing @ fit.coefficients[1:]
    theta = np.concatenate([[fit.coefficients[0] - means @ slopes], slopes])
    if 0 < len(vectors) < len(means):
        theta = _least_norm(problem, theta, means, vectors * norms)
    return replace(fit, coefficients=theta, memory=None)
