"""Where a lane's descent starts for each alpha, and with which Hessian."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.cluster.lane import Lane
from riskmin.cluster.passes import Passes
from riskmin.cluster.questions import Slopes
from riskmin.problem import Problem, Stop
from riskmin.problem.curvature import Curvature
from riskmin.solvers.least_squares import Sums, narrow_path
from riskmin.solvers.table import choose

Starts = Iterator[tuple[Array, Array | None]]


def fold_sums(passes: Passes, anchors: Array, size: int) -> list[list[Sums]]:
    """Return the sums of squared loss by fold and column of y, around these typical targets."""
    origins, folds = anchors[:, None, None] * np.eye(1, size), range(passes.folds.count)
    questions = [
        Slopes((fold,), part, origin, 0.0, part == 0) for fold in folds for part, origin in enumerate(origins)
    ]
    answers, sums = iter(passes.ask(questions)), []
    for _ in folds:
        own = [next(answers) for _ in anchors]
        gram = np.zeros((size, size)) if own[0].hessian is None else own[0].hessian
        sums.append([Sums(gram, -each.pulls[0], at) for each, at in zip(own, anchors, strict=True)])
    return sums


def from_sums(lane: Lane, by_fold: list[list[Sums]], alphas: Array, stop: Stop) -> Starts:
    """Yield the exact solutions of squared loss. The lane is that of alpha 1."""
    gram, cross, anchors = zip(*(by_fold[fold][lane.part] for fold in lane.training), strict=True)
    sums = Sums(np.sum(gram, axis=0) / lane.weight, np.sum(cross, axis=0) / lane.weight, anchors[0])
    for theta in narrow_path(sums, lane.penalty, alphas, np.zeros(len(lane.sizes)), stop):
        yield theta, sums.gram


def from_sample(lane: Lane, sample: Problem, alphas: Array, stop: Stop) -> Starts:
    """Yield the fit and the Hessian of the sample's training rows, which saw no held-out target."""
    assert sample.strengths is not None
    fit, stop = sample.null_fit(), Stop(1e-3, stop.deadline, brief=True)
    if sample.box is None:
        stiffness = np.mean(sample.weights @ sample.evaluate(fit.scores).curvature)
    else:
        stiffness = 0.01 / (sample.box.quadratic + lane.width)
    # A row's worth of ridge keeps a column that is rare in the sample from running away.
    prior = np.append(0, lane.sizes[:: sample.outputs][1:]) * stiffness / len(sample.y)
    for alpha in alphas.tolist():
        strengths = sample.strengths.scaled(alpha)
        guarded = replace(sample, alpha=1.0, strengths=strengths._replace(l2=strengths.l2 + prior))
        fit, hessian = choose(guarded)(guarded, fit, stop), None
        if sample.box is None:
            curvature = Curvature(sample.weights, sample.evaluate(fit.scores).curvature)
            hessian = curvature.hessian(sample.design, np.arange(len(lane.sizes)))
            hessian += np.diag(0.1 * prior.repeat(sample.outputs))
        yield fit.coefficients.flatten(), hessian
