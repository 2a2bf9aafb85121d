"""Held-out raw scores become a search's three metrics, for many alphas and folds at once."""

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.links import HeadKind
from riskmin.selection.concordance import with_strata
from riskmin.selection.metrics import Metric, kind_of, row_losses, row_values
from riskmin.selection.task import Task

# Each curve carries three metrics, in this order.
TUNING, COMPARING, TRAINING = range(3)
Metrics = tuple[str | Metric, str | Metric, str]


def metrics_for(task: Task, given: str | Metric | None) -> Metrics:
    """Return the metric that tunes alpha, the one that compares hypotheses, and the training loss."""
    training = "mse" if task.loss._is_quadratic else "loss"
    if given is not None:
        return given, given, training
    return task.loss._tuned_by or training, training if task.classes is None else "error", training


def _losses(task: Task, metric: str | Metric, y: Array, raw: Array) -> Array:
    """Return each row's loss for each alpha."""
    if isinstance(metric, Metric):
        return np.array([row_losses(metric, y, task.answers(each)) for each in raw])
    if metric == "mse" and task.loss._is_quadratic and y.ndim == 1:  # Scoring is most of such a search.
        residuals = raw[:, :, 0] - task.part(y, 0)[0]
        return np.asarray(np.square(residuals, out=residuals))
    repeated = np.concatenate([y] * len(raw))
    stacked = raw.reshape(-1, raw.shape[2])
    if metric == "loss":
        return task.losses(stacked, repeated).reshape(raw.shape[:2])
    return row_losses(metric, repeated, task.answers(stacked)).reshape(raw.shape[:2])


def _by_fold(
    task: Task, metric: str | Metric, y: Array, raw: Array, weights: Array, starts: Array | None
) -> Array:
    def measure(each: Array, rows: Array) -> float:
        values = row_values(metric, y[rows], task.answers(each[rows]), weights[rows])
        return float(weights[rows] @ values / weights[rows].sum())

    folds = [np.arange(len(y))] if starts is None else np.split(np.arange(len(y)), starts[1:])
    return np.array([[measure(each, rows) for rows in folds] for each in raw])


def fold_scores(task: Task, metrics: Metrics, observed: Observed, raw: Array, starts: Array | None) -> Array:
    """Return the scores by metric, alpha and fold. `raw` has the axes alpha, row and output, and no offset.

    The rows of a fold lie together, from its entry in `starts` on. Without `starts` each row is a fold, and
    a metric that one row cannot have, such as the area under the curve, is taken over all of them.
    """
    y = observed.y
    weights = observed.weights
    if task.loss.head is HeadKind.HAZARD:
        y = with_strata(y, observed.strata)
    raw = raw if observed.offset is None else raw + observed.offset[:, None]
    totals = weights if starts is None else np.add.reduceat(weights, starts)
    scores = np.empty((len(metrics), len(raw), len(totals)))
    for which, metric in enumerate(metrics):
        if (first := metrics.index(metric)) < which:
            scores[which] = scores[first]
        elif kind_of(metric).form != "mean":
            scores[which] = _by_fold(task, metric, y, raw, weights, starts)
        elif starts is None:
            scores[which] = _losses(task, metric, y, raw)
        elif len(starts) == 1:
            scores[which] = _losses(task, metric, y, raw) @ weights[:, None] / totals
        else:
            scores[which] = np.add.reduceat(_losses(task, metric, y, raw) * weights, starts, axis=1) / totals
    return scores
