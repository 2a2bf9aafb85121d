"""Held-out raw scores become a search's three metrics, for many alphas and folds at once."""

import numpy as np

from riskmin._types import Array
from riskmin.losses import Hinge, Squared, SquaredHinge
from riskmin.selection.metrics import Metric, area_under_curve, row_losses
from riskmin.selection.task import Answers, Task

# Each curve carries three metrics, in this order.
TUNING, COMPARING, TRAINING = range(3)
Metrics = tuple[str | Metric, str | Metric, str]


def metrics_for(task: Task, given: str | Metric | None) -> Metrics:
    """Return the metric that tunes alpha, the one that compares hypotheses, and the training loss."""
    training = "mse" if isinstance(task.loss, Squared) else "loss"
    if given is not None:
        return given, given, training
    if task.classes is None:
        return training, training, training
    return "error" if isinstance(task.loss, Hinge | SquaredHinge) else training, "error", training


def _losses(task: Task, metric: str | Metric, y: Array, raw: Array) -> Array:
    """Return each row's loss for each alpha."""
    if isinstance(metric, Metric):
        return np.array([row_losses(metric, y, Answers(task, each)) for each in raw])
    repeated = np.concatenate([y] * len(raw))
    return row_losses(metric, repeated, Answers(task, raw.reshape(-1, raw.shape[2]))).reshape(raw.shape[:2])


def _areas(task: Task, y: Array, raw: Array, weights: Array, starts: Array | None) -> Array:
    folds = [np.arange(len(y))] if starts is None else np.split(np.arange(len(y)), starts[1:])
    return np.array(
        [
            [area_under_curve(y[rows], Answers(task, each[rows]), weights[rows]) for rows in folds]
            for each in raw
        ]
    )


def fold_scores(
    task: Task, metrics: Metrics, y: Array, raw: Array, weights: Array, starts: Array | None
) -> Array:
    """Return the scores by metric, alpha and fold. `raw` has the axes alpha, row and output.

    The rows of a fold lie together, from its entry in `starts` on. Without `starts` each row is a fold, and
    since one row has no area under the curve, all are ranked together for that.
    """
    totals = weights if starts is None else np.add.reduceat(weights, starts)
    scores = np.empty((len(metrics), len(raw), len(totals)))
    for which, metric in enumerate(metrics):
        if (first := metrics.index(metric)) < which:
            scores[which] = scores[first]
        elif metric == "auc":
            scores[which] = _areas(task, y, raw, weights, starts)
        elif starts is None:
            scores[which] = _losses(task, metric, y, raw)
        else:
            scores[which] = np.add.reduceat(_losses(task, metric, y, raw) * weights, starts, axis=1) / totals
    return scores
