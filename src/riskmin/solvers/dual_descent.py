"""Minimize  risk(Xw + b) + ½·alpha·Σ cⱼwⱼ²  for a piecewise loss on wide, sparse rows.

Dual coordinate descent (Hsieh and others 2008), which suits text: rows are nearly orthogonal. The free
intercept asks for Σβ = 0, which an augmented Lagrangian meets with b as its multiplier. Where descent
crawls, or the tolerance is tight, the method of multipliers finishes.
"""

from dataclasses import replace

import numpy as np

from riskmin.hypotheses.design import SparseDesign
from riskmin.problem.problem import CONVERGED, TINY, Fit, Problem, Solver, Stop
from riskmin.solvers.smo import dual_of

# A stall is a round that has not halved the least gap.
_MOST_ROUNDS = 150
_MOST_STALLS = 25

_BALANCE_WEIGHT = 0.1  # The weight of (Σβ)²/2, as a share of a typical row's square.


def dual_descent(finish: Solver, problem: Problem, start: Fit, stop: Stop) -> Fit:
    from riskmin._loops.dual_rows import sweep_rows

    design = problem.design
    risk = problem.kinked
    assert isinstance(design, SparseDesign)
    rows = design.values
    inverse = problem.regularizer.inverse_curvature()
    diagonal = rows.power(2) @ inverse
    typical = float(np.median(diagonal)) * design.intercept
    inverse[0] = _BALANCE_WEIGHT * typical
    dual = dual_of(problem, diagonal + inverse[0])
    terms = np.array([dual.target, dual.ridge, dual.low, dual.high, dual.diagonal])
    beta = np.zeros(len(diagonal)) if start.dual is None else -risk.weighted(start.dual) / problem.alpha
    beta = np.clip(beta, dual.low, dual.high)
    theta = design.transposed(beta) * inverse
    fit = start
    matrix = (rows.data, rows.indices, rows.indptr)
    theta[0], least, stalls = start.coefficients[0], np.inf, 0
    for _ in range(_MOST_ROUNDS):
        sweep_rows(matrix, inverse, terms, dual.epsilon, np.flatnonzero(problem.risk.weights), beta, theta)
        slopes = risk.box.clip(beta * -problem.alpha / (risk.weights + TINY))
        fit = Fit(theta.copy(), design.multiply(theta), slopes, None, fit.steps + 1)
        gap = risk.slack(fit.scores, slopes) + problem.alpha * typical * beta.sum() ** 2 / 2
        if 2 * gap <= stop.tolerance * problem.objective(fit) or stop.expired(fit.steps):
            return replace(fit, reason=stop.reason(fit.steps, CONVERGED))
        least, stalls = (gap, 0) if 2 * gap < least else (least, stalls + 1)
        if stalls > _MOST_STALLS:
            break
        theta[0] += inverse[0] * beta.sum()
    return replace(finish(problem, fit, stop), memory=None)
