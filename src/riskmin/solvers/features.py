"""Minimize  risk(Kβ + b) + ½·alpha·βᵀKβ  as a ridge on the features V·√Λ, where K = VΛVᵀ (Mercer 1909).

The decomposition is dear, but a Newton step on features is exact however small alpha is, where iterations in
the kernel's own inner product drown in rounding.
"""

from dataclasses import replace

import numpy as np

from riskmin.hypotheses.storage import design_of
from riskmin.kernels.tiles import kernel_matrix
from riskmin.penalties.regularizer import Regularizer
from riskmin.problem import Fit, Problem, Solver, Stop


def on_features(solver: Solver, problem: Problem, start: Fit, stop: Stop) -> Fit:
    gram = problem.gram
    values, vectors = np.linalg.eigh(kernel_matrix(gram.kernel, gram.points))
    kept = values > max(np.finfo(float).eps * values[-1], -values[0])  # The least shows the rounding's size.
    roots = np.sqrt(values[kept])
    vectors = vectors[:, kept]
    design, center = design_of(vectors * roots, gram.intercept)
    ridge = Regularizer(np.append(1.0 - gram.intercept, np.ones(len(roots))))
    inner = Problem(design, problem.risk, ridge, problem.alpha)
    fit = solver(inner, replace(inner.null_fit(), steps=start.steps), stop)
    slopes = fit.coefficients[1:]
    theta = np.concatenate([[fit.coefficients[0] - center @ slopes], (vectors / roots) @ slopes])
    return replace(fit, coefficients=theta, memory=None)
