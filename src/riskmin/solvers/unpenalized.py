"""Minimize  risk(Xθ)  with no penalty, choosing the least norm where columns are collinear.

A well-conditioned design goes straight to the solver. Any other is first made orthonormal by a singular
value decomposition (Golub and Van Loan 2013, section 5.5), which keeps the digits that a Hessian loses.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsmr

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.hypotheses.rank import span, triangle
from riskmin.penalties.regularizer import Regularizer
from riskmin.problem.problem import CONVERGED, ROUNDING, Fit, Problem, Solver, Stop

LARGEST_DENSE = 2**25  # Values of a design that may be copied: 256 MB.
WIDEST = 2000  # Columns whose Gram matrix is decomposed in seconds.
_WELL_CONDITIONED = 1e-4  # A singular value below this share of the largest costs a Hessian half its digits.

# Rows for each column: in a sample, and in a design that is worth sampling.
_SAMPLED = 50
_TALL = 200

_NOISE = 100 * ROUNDING  # A singular value of unit columns that centring alone can leave.
_MOST_PRODUCTS = 20_000
_LSMR_TOLERANCE = 1e-14


def _means(problem: Problem) -> Array:
    return np.asarray(problem.design.moments(problem.risk.weights)[0][1:] * problem.design.intercept)


def _scales(problem: Problem) -> Array:
    scales = problem.regularizer.scales
    return np.ones(problem.space.shape[1] - 1) if scales is None else scales


def _least_norm(problem: Problem, theta: Array, means: Array, directions: Array) -> Array:
    """Return the coefficients of least norm among those with the same scores.

    `directions` spans, in its rows, what the centred columns can tell apart.
    """
    scales = _scales(problem)
    slopes = theta[1:].reshape(len(means), -1)
    constraints = (directions / scales).T
    order = np.argsort(-np.linalg.norm(constraints, axis=1))  # QR is accurate on graded rows, largest first.
    basis, root = np.linalg.qr(constraints[order])
    least = np.empty_like(slopes)
    least[order] = basis @ linalg.solve_triangular(root, directions @ slopes, trans="T")
    least = least / scales[:, None] * np.asarray(directions.any(axis=0))[:, None]
    return np.vstack([theta[0] + means @ (slopes - least), least]).reshape(theta.shape)


def iterative_least_squares(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """LSMR (Fong and Saunders 2011) from zero ends at the least norm, and needs only products."""
    design = problem.design
    roots = np.sqrt(problem.risk.weights)
    null = problem.null_fit()
    means = _means(problem)
    scales = _scales(problem)

    def coefficients(scaled: Array) -> Array:
        return np.append(-means @ (scaled / scales), scaled / scales)

    def adjoint(vector: Array) -> Array:
        sums = design.transposed(roots * vector)
        return np.asarray((sums[1:] - sums[0] * means) / scales)

    def forward(scaled: Array) -> Array:
        # Zeros break the recurrence down, which ends it at the last iterate.
        return np.zeros(len(roots)) if stop.expired() else roots * design.multiply(coefficients(scaled))

    operator = LinearOperator((len(roots), len(means)), forward, adjoint, dtype=float)
    limits = {"atol": _LSMR_TOLERANCE, "btol": _LSMR_TOLERANCE, "conlim": 0, "maxiter": _MOST_PRODUCTS}
    theta = null.coefficients + coefficients(lsmr(operator, -roots * problem.slopes(null), **limits)[0])
    return Fit(theta, design.multiply(theta), reason=stop.reason(0, CONVERGED))


def _sample_has_full_rank(design: Design, weights: Array) -> bool:
    """Whether a few rows of a tall design are well conditioned already. More rows can only add to that."""
    (rows, width) = design.shape
    used = slice(int(not design.intercept), None)
    if rows < _TALL * width or not isinstance(design, DenseDesign):
        return False
    some = slice(None, None, rows // (_SAMPLED * width))
    norms = np.sqrt(design.moments(weights)[1] * weights.sum())[used]
    if not norms.all():
        return False
    values = span(design.take(some).gram(weights[some])[used, used], squared=True, norms=norms).values
    return bool(np.count_nonzero(values > _WELL_CONDITIONED * np.sqrt(width)) == len(norms))


def unpenalized(solver: Solver, problem: Problem, start: Fit, stop: Stop) -> Fit:
    design = problem.design
    weights = problem.risk.weights
    (rows, width) = problem.space.shape
    if _sample_has_full_rank(design, weights):
        return solver(problem, start, stop)
    means = _means(problem)
    if width <= min(rows, WIDEST):
        gram = design.gram(weights)
        norms = np.sqrt(np.where(gram.diagonal()[1:] > 0, gram.diagonal()[1:], 1))
        values, vectors, *_ = span(
            gram[1:, 1:] - gram[0, 0] * np.outer(means, means), squared=True, norms=norms
        )
        if np.count_nonzero(values > _WELL_CONDITIONED * values.max(initial=1)) == len(means):
            return solver(problem, start, stop)
        if rows * width > LARGEST_DENSE:
            fit = solver(problem, start, stop)
            return replace(fit, coefficients=_least_norm(problem, fit.coefficients, means, vectors * norms))
    elif rows * width > LARGEST_DENSE:
        return solver(problem, start, stop)

    columns = design.dense()[:, 1:] - means
    root = triangle(DenseDesign(columns, False), weights)
    values, vectors, _, norms = span(root, norms=np.sqrt(design.sizes[1:]) if design.intercept else None)
    varies = root.any(axis=0)
    rounding = np.broadcast_to(design.rounding, width)[1:]
    real = values > _NOISE + np.abs(vectors) @ (rounding / norms * varies)
    vectors = vectors[real] * varies
    mixing = (vectors / norms).T / values[real]
    orthonormal = np.column_stack([np.full(rows, float(design.intercept)), columns @ mixing])
    held = Regularizer(np.eye(1, orthonormal.shape[1])[0] * (not design.intercept))
    inner = Problem(DenseDesign(orthonormal, design.intercept), problem.risk, held, 1.0)
    fit = solver(inner, inner.null_fit(), stop)
    slopes = mixing @ fit.coefficients[1:]
    theta = np.concatenate([[fit.coefficients[0] - means @ slopes], slopes])
    if 0 < len(vectors) < len(means):
        theta = _least_norm(problem, theta, means, vectors * norms)
    return replace(fit, coefficients=theta, memory=None)
