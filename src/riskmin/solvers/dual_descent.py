"""Minimize  Σ sᵢ·loss(yᵢ, b + xᵢ·w) + ½·alpha·Σ l2ⱼwⱼ²  for a piecewise loss on wide, sparse rows.

Dual coordinate descent (Hsieh and others 2008), which suits text: rows are nearly orthogonal. The free
intercept asks for Σβ = 0, which an augmented Lagrangian meets with b as its multiplier. Where descent
crawls, or the tolerance is tight, the method of multipliers finishes.
"""

from dataclasses import replace

import numpy as np

from riskmin.hypotheses.design import SparseDesign
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.multipliers import multipliers
from riskmin.solvers.smo import dual_of

_MOST_ROUNDS = 150


def dual_descent(problem: Problem, start: Fit, stop: Stop) -> Fit:
    from riskmin._loops.dual_rows import sweep_rows

    design, box, weights = problem.design, problem.box, problem.weights
    assert isinstance(design, SparseDesign) and problem.strengths is not None and box is not None
    rows, inverse = design.values, problem.strengths.inverse_ridge()
    diagonal = rows.power(2) @ inverse
    inverse[0] = 0.1 * float(np.median(diagonal)) * design.intercept  # The weight of (Σβ)²/2.
    dual = dual_of(problem, diagonal + inverse[0])
    terms = np.array([dual.target, dual.ridge, dual.low, dual.high, dual.diagonal])
    beta = np.zeros(len(weights)) if start.dual is None else -weights * start.dual / problem.alpha
    beta = np.clip(beta, dual.low, dual.high)
    theta, fit = design.transposed(beta) * inverse, start
    matrix = (rows.data, rows.indices, rows.indptr)
    theta[0], least, stalls = start.coefficients[0], np.inf, 0
    for _ in range(_MOST_ROUNDS):
        sweep_rows(matrix, inverse, terms, dual.epsilon, dual.live.copy(), beta, theta)
        slopes = np.clip(beta * -problem.alpha / (weights + 1e-300), box.low, box.high)
        fit = Fit(theta.copy(), design.multiply(theta), slopes, None, fit.steps + 1)
        imbalance = problem.alpha * 5 * inverse[0] * beta.sum() ** 2
        gap = weights @ box.slack(fit.scores, slopes) + imbalance
        if gap <= 0.5 * stop.tolerance * problem.objective(fit) or stop.expired(fit.steps):
            return fit
        least, stalls = (gap, 0) if gap < 0.5 * least else (least, stalls + 1)
        if stalls > 25:
            break
        theta[0] += inverse[0] * beta.sum()
    return replace(multipliers(problem, fit, stop), memory=None)
