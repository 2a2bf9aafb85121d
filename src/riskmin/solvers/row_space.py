"""Minimize  Σ sᵢ·loss(yᵢ, xᵢ·θ) + ½·alpha·Σ l2ⱼθⱼ²  for a piecewise loss, with more columns than rows.

The solution is θ = Xᵀβ/l2 (the representer theorem), so this is a kernel problem with K = X·diag(1/l2)·Xᵀ,
which is small. If columns in very different units leave K too few digits, the primal solver finishes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin.hypotheses.design import row_products
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import Points, Precomputed
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.multipliers import multipliers
from riskmin.solvers.smo import smo


class _Memory(NamedTuple):
    gram: Gram
    fit: Fit


def row_space(problem: Problem, start: Fit, stop: Stop) -> Fit:
    design, box = problem.design, problem.box
    assert problem.strengths is not None and box is not None
    inverse = problem.strengths.inverse_ridge()
    memory = start.memory if isinstance(start.memory, _Memory) else None
    if memory is None:
        matrix = row_products(design, np.sqrt(inverse))
        gram = Gram(Precomputed(), Points(matrix, np.arange(len(matrix))), design.intercept)
        gram.semidefinite, gram.stored = True, matrix
        memory = _Memory(gram, replace(problem, space=gram).null_fit())
    dual = smo(replace(problem, space=memory.gram, strengths=None, scales=None), memory.fit, stop)
    assert dual.dual is not None
    theta = design.transposed(dual.coefficients[1:]) * inverse
    theta[0] = dual.coefficients[0]
    fit = Fit(theta, design.multiply(theta), dual.dual, memory._replace(fit=dual), dual.steps)
    gap = problem.weights @ box.slack(fit.scores, np.clip(dual.dual, box.low, box.high))
    if gap <= max(stop.tolerance, 1e-10) * problem.objective(fit) or stop.brief or stop.expired(fit.steps):
        return fit
    return replace(multipliers(problem, fit, stop), memory=fit.memory)
