"""Grids taken from the data, so that they do not depend on the units of X or y."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Data
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kinds import Hypothesis, resolve_hypothesis, uses_kernel
from riskmin.hypotheses.nystroem import Nystroem
from riskmin.hypotheses.representation import kernel_basis
from riskmin.hypotheses.scaling import spreads
from riskmin.problem import Fit, Problem, Stop
from riskmin.selection.learner import Learner
from riskmin.solvers import routes


def _gamma_factors(columns: int) -> Array:
    """Return five multiples of the "scale" gamma. Few dimensions get higher ones: rows lie closer."""
    return np.asarray(4.0 ** (np.arange(5) - (2 if columns <= 6 else 3)))


def expand(given: object, data: Data, standardize: bool) -> list[Hypothesis]:
    """Return the hypotheses that one entry stands for: a bare kernel name brings five gammas."""
    hypothesis = resolve_hypothesis(given)
    bare = hypothesis.kernel if isinstance(hypothesis, Nystroem) else given
    kernel: Any = hypothesis.resolved_kernel if isinstance(hypothesis, Nystroem) else hypothesis
    if not (isinstance(bare, str) and hasattr(kernel, "gamma")):
        return [hypothesis]
    kernel = kernel_basis(kernel, data.X, data.weights, data.positions, standardize).kernel
    kernels = [
        replace(kernel, gamma=kernel.gamma * factor) for factor in _gamma_factors(data.X.shape[1]).tolist()
    ]
    return [
        replace(hypothesis, kernel=each) if isinstance(hypothesis, Nystroem) else each for each in kernels
    ]


def _stiffness(problem: Problem) -> float:
    """Return the loss's typical curvature around the intercept-only model; for a kinked loss, its like."""
    scores = problem.null_fit().scores
    risk = problem.risk
    if risk.box is None:
        return risk.evaluate(scores).curvature.typical or 1.0
    width = problem.kinked.reach(scores) if risk.loss.task == "regression" else 1
    return float(risk.weights.sum() / (max(width, risk.box.quadratic) or 1.0))


def emptying_alpha(problem: Problem, stop: Stop) -> float:
    """Return the largest useful alpha: the least at which every selectable coefficient is nearest to zero."""
    fit = problem.feasible(problem.null_fit())
    free = problem.regularizer.in_use(fit.coefficients)
    if len(free) > 1 or problem.risk.box is not None:
        start = Fit(fit.coefficients[free], fit.scores)
        emptied = replace(problem, regularizer=problem.regularizer.emptied())
        fit = routes.run(emptied.on_columns(free), start, stop._replace(tolerance=1e-9))
    correlation = -problem.design.transposed(problem.risk.weighted(problem.slopes(fit)))
    return float(problem.at(1.0).penalty.dual_norms(correlation.ravel()).max())


def _kernel_variance(gram: Gram, weights: Array) -> float:
    """Return the variance of the rows in the kernel's feature space, from a sample of pairs."""
    rows = slice(None, None, len(weights) // 150 + 1)
    sample = gram.points.take(rows)
    shares = weights[rows] / weights[rows].sum()
    tile = gram.kernel.tile(sample, sample)
    return abs(float(shares @ tile.diagonal() - gram.intercept * shares @ tile @ shares))


def _ridge_range(
    variances: Array, stiffness: float, rows: float, kernel: bool, kinked: bool
) -> tuple[float, float]:
    """Return the ends of a ridge grid, for the variances of the features as the penalty sees them."""
    total = float(variances.sum())
    if not total > 0:
        return 1.0, 1e-4
    if kernel:  # Up to a cost C of 300 or 10,000 for features of unit variance.
        return stiffness * total / 2, stiffness * total / (rows * (300 if kinked else 1e4))
    least = max(float(variances[variances > 0].min()), 1e-7 * total)
    return 10 * stiffness * total, (1e-5 if kinked else 1e-6) * stiffness * least


def alpha_grid(learner: Learner, count: int | None) -> Array:
    """Return falling alphas, from a model that is nearly constant to one that is hardly penalized."""
    # A few subproblems are enough to set the scale of many.
    problems = [learner.masked(index, 1.0) for index in range(0, learner.parts, learner.parts // 20 + 1)]
    if problems[0].is_unpenalized:
        return np.zeros(1)
    space = learner.representation.space
    weights = learner.data.weights
    regularizer = learner.regularizer
    rows = max(learner.total_weight, len(weights))
    if regularizer.selectable.any():
        top = max(emptying_alpha(problem, learner.settings.stop) for problem in problems) or 1.0
        return np.geomspace(top, top * (1e-4 if rows >= space.shape[1] else 1e-2), count or 100)
    if isinstance(space, Gram):
        variances = np.array([_kernel_variance(space, weights)])
    else:
        means, squares = space.moments(weights)
        variances = (
            spreads(means, squares) ** 2 if space.intercept else squares
        ) * regularizer.inverse_curvature()
    stiffness = float(np.mean([_stiffness(problem) for problem in problems]))
    kernel = uses_kernel(learner.representation.hypothesis)
    kinked = problems[0].risk.box is not None
    rows *= float(np.mean([problem.risk.weights.sum() for problem in problems]))
    return np.geomspace(*_ridge_range(variances, stiffness, rows, kernel, kinked), count or 20)
