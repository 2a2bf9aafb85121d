"""Learn an `Adaptive` kernel from a table of plain numbers, for any loss."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from riskmin._types import Array
from riskmin.data.features import Features
from riskmin.data.observations import observations, ranks
from riskmin.data.observed import Data
from riskmin.errors import RiskminError, setting
from riskmin.hypotheses.kinds import Hypothesis
from riskmin.hypotheses.nystroem import Nystroem
from riskmin.kernels.adaptive import Adaptive, LearnedKernel, with_codes
from riskmin.kernels.axes import find_indicators
from riskmin.kernels.learning import learn_kernel, most_rows
from riskmin.kernels.products import as_dense
from riskmin.selection.task import Task

_SPARSE_COLUMNS = 2000  # More are words or the like, each too rare to earn a weight of its own.
_TAILS = (0.01, 0.99)  # A kinked loss does not feel how far the extremes lie, and neither should its kernel.


def working_targets(data: Data, task: Task) -> tuple[Array, float]:
    """Return targets whose squared error stands in for the loss, and the loss's curvature in their place."""
    if data.classes is not None:
        if task.loss._couples_rows:  # Ordered classes have one score.
            return task.part(data.y, 0)[0][:, None] / (len(data.classes) - 1), 1 / 4
        marks = np.eye(len(data.classes))[data.y]
        return marks[:, 1:] if len(data.classes) == 2 else marks, 1 / 4
    risks = [
        task.risk(data.observed, part, float(data.weights.sum()), True)[0]
        for part in range(task.count(data.y))
    ]
    if risks[0].box is not None:
        y = data.y - (0 if data.offset is None else data.offset)
        y = y.clip(*np.quantile(y, _TAILS, weights=data.weights, method="inverted_cdf"))
        spread = float(np.sqrt(np.cov(y, aweights=data.weights, ddof=0)))
        return y[:, None], 1.0 if risks[0].box.quadratic or not spread else 1 / spread
    nulls = [risk.evaluate(np.full(risk.shape, risk.best_constant)) for risk in risks]
    return np.column_stack([-null.slopes for null in nulls]), nulls[0].curvature.typical or 1.0


def _learn(asked: Adaptive, data: Data, task: Task) -> LearnedKernel:
    if sparse.issparse(data.X) and data.X.shape[1] > _SPARSE_COLUMNS:
        raise RiskminError(
            f"The adaptive kernel learns a weight for each column, and this sparse X has "
            f"{data.X.shape[1]:,}: use {setting('hypothesis', 'linear')}."
        )
    X = as_dense(data.X)
    indicators = find_indicators(X)
    levels = np.zeros(X.shape[1], int)
    for start, stop in indicators:
        levels[start] = stop - start + 1
    X = with_codes(X, indicators)
    (targets, curvature) = working_targets(data, task)
    groups = None if data.groups is None else ranks(data.groups)
    columns = [
        *X.T,
        *data.y.reshape(len(X), -1).T,
        *(each for each in (groups, data.offset) if each is not None),
    ]
    rows, weights = observations(columns, data.weights, np.random.default_rng(0))
    rows = rows[: most_rows(X.shape[1])]
    weights = weights[: most_rows(X.shape[1])]
    groups = None if groups is None else groups[rows]
    kernel = learn_kernel(Features(X[rows], levels), targets[rows], weights, groups, smooth=asked.smooth)
    shares = kernel.weights.copy()
    for start, stop in indicators:
        shares[start:stop] = shares[start]
    return replace(
        for_curvature(kernel, curvature * float(weights.mean())), weights=shares, indicators=indicators
    )


def for_curvature(kernel: LearnedKernel, curvature: float) -> LearnedKernel:
    """Return the kernel at the size at which the default alpha gives the penalty that the evidence chose."""
    trends = tuple(axis.scaled(curvature**-0.5) for axis in kernel.trends)
    return replace(kernel, signal=kernel.signal / curvature, trends=trends, shared=0.0)


def adapted(hypothesis: Hypothesis, data: Data, task: Task) -> Hypothesis:
    """Return a hypothesis with its adaptive kernel learned, and any other as it is."""
    kernel = hypothesis.resolved_kernel if isinstance(hypothesis, Nystroem) else hypothesis
    if type(kernel) is not Adaptive:
        return hypothesis
    learned = _learn(kernel, data, task)
    return replace(hypothesis, kernel=learned) if isinstance(hypothesis, Nystroem) else learned
