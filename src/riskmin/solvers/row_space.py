"""Minimize  risk(Xθ) + ½·alpha·Σ cⱼθⱼ²  for a piecewise loss, with more columns than rows.

The solution is θ = Xᵀβ/c (the representer theorem), so this is a kernel problem with K = X·diag(1/c)·Xᵀ,
which is small. If columns in very different units leave K too few digits, the primal solver finishes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin.hypotheses.design import row_products
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import Points, Precomputed
from riskmin.penalties.regularizer import KernelNorm
from riskmin.problem.problem import FLOOR, Fit, Problem, Solver, Stop
from riskmin.solvers.smo import smo


class _Memory(NamedTuple):
    gram: Gram
    fit: Fit


def row_space(finish: Solver, problem: Problem, start: Fit, stop: Stop) -> Fit:
    design = problem.design
    risk = problem.kinked
    inverse = problem.regularizer.inverse_curvature()
    memory = start.memory if isinstance(start.memory, _Memory) else None
    if memory is None:
        matrix = row_products(design, np.sqrt(inverse))
        gram = Gram(Precomputed(), Points(matrix, np.arange(len(matrix))), design.intercept)
        gram.semidefinite = True
        gram.stored = matrix
        memory = _Memory(gram, replace(problem, space=gram).null_fit())
    dual = smo(Problem(memory.gram, risk, KernelNorm(), problem.alpha), memory.fit, stop)
    assert dual.dual is not None
    theta = design.transposed(dual.coefficients[1:]) * inverse
    theta[0] = dual.coefficients[0]
    fit = replace(dual, coefficients=theta, scores=design.multiply(theta), memory=memory._replace(fit=dual))
    gap = risk.slack(fit.scores, risk.box.clip(dual.dual))
    if gap <= max(stop.tolerance, FLOOR) * problem.objective(fit) or stop.brief or stop.expired(fit.steps):
        return fit
    return replace(finish(problem, fit, stop), memory=fit.memory)
