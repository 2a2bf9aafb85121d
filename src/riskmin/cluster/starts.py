"""Where a subproblem's descent starts for each alpha, and with which Hessian."""

from collections.abc import Iterator

import numpy as np

from riskmin._types import Array
from riskmin.cluster.passes import Passes
from riskmin.cluster.questions import Slopes
from riskmin.cluster.subproblem import PartitionedSubproblem
from riskmin.problem import Problem, Stop
from riskmin.solvers import routes
from riskmin.solvers.least_squares import Sums, narrow_path

Starts = Iterator[tuple[Array, Array | None]]


def fold_sums(passes: Passes, anchors: Array, size: int) -> list[list[Sums]]:
    """Return the sums of squared loss by fold and column of y, around these typical targets."""
    origins = anchors[:, None, None] * np.eye(1, size)
    folds = range(passes.folds.count)
    questions = [
        Slopes((fold,), part, origin, 0.0, part == 0) for fold in folds for part, origin in enumerate(origins)
    ]
    answers = iter(passes.ask(questions))
    sums = []
    for _ in folds:
        own = [next(answers) for _ in anchors]
        gram = np.zeros((size, size)) if own[0].hessian is None else own[0].hessian
        sums.append([Sums(gram, -each.gradients[0], at) for each, at in zip(own, anchors, strict=True)])
    return sums


def from_sums(
    subproblem: PartitionedSubproblem, by_fold: list[list[Sums]], alphas: Array, stop: Stop
) -> Starts:
    """Yield the exact solutions of squared loss. The subproblem is that of alpha 1."""
    gram, cross, anchors = zip(*(by_fold[fold][subproblem.part] for fold in subproblem.training), strict=True)
    sums = Sums(
        np.sum(gram, axis=0) / subproblem.weight, np.sum(cross, axis=0) / subproblem.weight, anchors[0]
    )
    for theta in narrow_path(sums, subproblem.penalty, alphas, np.zeros(len(subproblem.sizes)), stop):
        yield theta, sums.gram


def from_sample(subproblem: PartitionedSubproblem, sample: Problem, alphas: Array, stop: Stop) -> Starts:
    """Yield the fit and the Hessian of the sample's training rows, which saw no held-out target."""
    risk = sample.risk
    fit = sample.null_fit()
    stop = Stop(1e-3, stop.deadline, brief=True)
    if risk.box is None:
        stiffness = risk.evaluate(fit.scores).curvature.typical
    else:
        stiffness = 0.01 / (risk.box.quadratic + subproblem.width)
    # A row's worth of ridge keeps a column that is rare in the sample from running away.
    prior = np.append(0, subproblem.sizes[:: risk.outputs][1:]) * stiffness / len(fit.scores)
    for alpha in alphas.tolist():
        guarded = Problem(sample.space, risk, sample.regularizer.scaled(alpha).stiffened(prior), 1.0)
        fit = routes.run(guarded, fit, stop)
        hessian = None
        if risk.box is None:
            hessian = risk.evaluate(fit.scores).curvature.hessian(
                sample.design, np.arange(len(subproblem.sizes))
            )
            hessian += np.diag(0.1 * prior.repeat(risk.outputs))
        yield fit.coefficients.flatten(), hessian
