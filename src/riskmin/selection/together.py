"""Fit all of a learner's subproblems as one `Stack`, where each is too small to bear Python's overhead."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Data, Observed
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.representation import Entries, Expansion, Representation, products_of
from riskmin.losses.box import BoxRisk
from riskmin.model.calibration import pair_classes
from riskmin.model.expansions import BasisExpansion
from riskmin.penalties.regularizer import Regularizer
from riskmin.problem import Certificate, Fit, Stop
from riskmin.problem.stack import Stack, boxes_of, certify_stack
from riskmin.selection.solutions import expansion_of, function_of
from riskmin.selection.task import Task
from riskmin.solvers.certified import EXACT
from riskmin.solvers.routes import stack_attempts, stack_keeps_rows, stack_takes

_MARGIN = 0.5  # Of the tolerance, so that the certificate agrees.


class Together(NamedTuple):
    """What a stack found. If it was a `single` problem, that has its risk and its fit."""

    function: BasisExpansion
    certificate: Certificate
    duals: Entries
    steps: Array
    single: tuple[BoxRisk, Fit] | None


@lru_cache(maxsize=4)
def _bounds_of_pairs(classes: int) -> Array:
    """Return where each pair's two runs begin and end, as positions among the classes' bounds."""
    negative, positive = pair_classes(classes)
    return np.column_stack([negative, negative + 1, positive, positive + 1])


def _lay_out(task: Task, data: Data) -> tuple[Array, Array, list[Any]]:
    """Return an order of the rows, the subproblems' spans in it, and the risk of each of their two runs."""
    y = data.y
    total = float(data.weights.sum())
    if len(task.pairs) <= 1:
        risk = task.loss._bind(Observed(task.part(y, 0)[0], data.weights, data.offset), total)
        return np.arange(len(y)), np.array([[0, len(y), 0, 0]]), [risk, risk]
    order = y.argsort(kind="stable")
    bounds = np.bincount(y + 1).cumsum()
    risks = [
        task.loss._bind(Observed(np.full(len(y), side), data.weights[order]), total) for side in (-1.0, 1.0)
    ]
    return order, bounds[_bounds_of_pairs(len(bounds) - 1)], risks


def _gram_of(representation: Representation, regularizer: Regularizer) -> Gram | None:
    """Return the kernel matrix, which for a linear model is that of its rows' products."""
    if isinstance(representation, Expansion):
        return representation.space
    if representation.basis is None:
        return products_of(representation.space, np.sqrt(regularizer.curvature[1:]))
    return None


def fit_together(
    task: Task,
    data: Data,
    representation: Representation,
    regularizer: Regularizer,
    alpha: float,
    stop: Stop,
    polish: bool,
) -> Together | None:
    """Return the fit, or None if a stack is not the way or does not reach the tolerance."""
    if not stack_takes(task.loss, regularizer, alpha):
        return None
    longest = len(data.y)
    if task.classes is not None and len(task.pairs) > 1:
        sizes = sorted(np.bincount(data.y, minlength=len(task.classes)).tolist())
        if not sizes[0]:  # A fold may lack a class, whose pairs then have one side.
            return None
        longest = sum(sizes[-2:])
    if not (most_rows := stack_keeps_rows(representation.space, longest, task.count(data.y), stop)):
        return None
    order, spans, risks = _lay_out(task, data)
    if risks[0].box.quadratic or (gram := _gram_of(representation, regularizer)) is None:
        return None
    boxes = boxes_of(risks, alpha, gram.diagonal[order])
    stack = Stack(spans, boxes, risks[0].box.epsilon, alpha, EXACT if polish else 1.0)
    tighter = stop._replace(tolerance=_MARGIN * stop.tolerance)
    for attempt, allowed in stack_attempts(gram, longest, len(spans), most_rows):
        if found := attempt(allowed, stack, gram, order, tighter):
            break
    else:
        return None
    beta, intercepts, steps, _ = found
    certificate, scores = certify_stack(stack, found, stop.tolerance, gram.assumes)
    if certificate.status != "optimal":
        return None
    rows, runs = stack.locate(used := beta.nonzero()[0])
    duals = Entries(order[rows], runs // 2, beta[used])
    if isinstance(representation, Expansion):
        function: BasisExpansion = expansion_of(representation.basis, duals, intercepts)
        coefficients = beta
    else:
        sums = duals.matrix((len(order), len(spans))).T @ gram.points.values
        thetas = np.column_stack([intercepts, sums / np.sqrt(regularizer.curvature[1:])])
        function = function_of(representation, [(None, thetas.T)], data.weights)
        coefficients = thetas[0, 1:]
    if len(spans) > 1:
        return Together(function, certificate, duals, steps, None)
    slopes = risks[0].box.clip(beta * -alpha / risks[0].weights)
    fit = Fit(np.concatenate((intercepts, coefficients)), scores, slopes, steps=int(steps[0]))
    return Together(function, certificate, duals, steps, (risks[0], fit))
