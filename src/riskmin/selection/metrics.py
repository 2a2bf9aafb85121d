"""What a prediction costs: the metrics that tune a model and assess it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError

NAMES = ("error", "mse", "mae", "log_loss", "loss", "auc")
FOR_CLASSES, FOR_NUMBERS = ("error", "log_loss", "auc"), ("mse", "mae")
_RESPONSES = ("label", "score", "proba")


@dataclass(frozen=True)
class Metric:
    """A loss for each row, to tune or assess with. Lower is better.

    Parameters
    ----------
    function : callable
        Takes the true values and the model's response for the same rows, and returns one loss a row.
    response : {"label", "score", "proba"}
        What it is given: the result of `predict`, `decision_function` or `predict_proba`.

    Examples
    --------
    >>> import riskmin as rm
    >>> misses_cost_five = rm.Metric(lambda y, label: (y != label) * (1 + 4 * (y == 1)))
    """

    function: Callable[[Array, Array], Any]
    response: str = "label"

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise RiskminError("Metric takes a function of (y, prediction) that returns one loss a row.")
        if self.response not in _RESPONSES:
            raise unknown("response", self.response, _RESPONSES)


class Responses(Protocol):
    """A model's answers for some rows. Classes are positions in `classes`, which is None for numbers."""

    @property
    def classes(self) -> Array | None: ...

    def label(self) -> Array: ...

    def score(self) -> Array: ...

    def proba(self) -> Array: ...

    def loss(self, y: Array) -> Array: ...


def metric_name(metric: str | Metric) -> str:
    """Return the name to print for a metric."""
    return metric if isinstance(metric, str) else getattr(metric.function, "__name__", "custom").strip("<>")


def check_metric(metric: str | Metric, classifier: bool) -> None:
    """Refuse a metric that is unknown or belongs to the other task."""
    if isinstance(metric, Metric):
        return
    if metric not in NAMES:
        raise unknown("metric", metric, NAMES)
    if classifier and metric in FOR_NUMBERS:
        raise RiskminError(
            f"The metric {metric!r} is for numbers: use 'error', 'log_loss' or 'auc' for classes."
        )
    if not classifier and metric in FOR_CLASSES:
        raise RiskminError(f"The metric {metric!r} is for classes: use 'mse', 'mae' or 'loss' for numbers.")


def row_losses(metric: str | Metric, y: Array, responses: Responses) -> Array:
    """Return each row's loss, averaged over outputs. `y` holds class positions or numbers. Not for `auc`."""
    if isinstance(metric, Metric):
        return _users_losses(metric, y, responses)
    losses: Array
    if metric == "error":
        losses = (responses.label() != y).astype(float)
    elif metric == "log_loss":
        losses = -np.log(np.maximum(responses.proba()[np.arange(len(y)), y], np.finfo(float).eps))
    elif metric == "loss":
        losses = responses.loss(y)
    else:
        residuals = responses.label().reshape(y.shape) - y
        losses = residuals * residuals if metric == "mse" else np.abs(residuals)
    return losses if losses.ndim == 1 else losses.mean(axis=1)


def _users_losses(metric: Metric, y: Array, responses: Responses) -> Array:
    response = getattr(responses, metric.response)()
    if responses.classes is not None:
        y = responses.classes[y]
        response = responses.classes[response] if metric.response == "label" else response
    losses = np.asarray(metric.function(y, response), dtype=float)
    if losses.shape != (len(y),) or not np.isfinite(losses).all():
        raise RiskminError(
            f"A Metric's function must return one finite loss for each of the {len(y)} rows, "
            f"but it returned shape {losses.shape}" + (" with NaN or infinity." if losses.ndim == 1 else ".")
        )
    return losses


def placements(positive: Array, score: Array, weights: Array) -> Array:
    """Return the weighted share of the other class that each row is ranked rightly against; a tie is half.

    Its weighted mean over either class is the area under the ROC curve. It is NaN if a class is absent.
    """
    _, rank = np.unique(score, return_inverse=True)
    ups, downs = np.bincount(rank, weights * positive), np.bincount(rank, weights * ~positive)
    if ups.sum() == 0 or downs.sum() == 0:
        return np.full(len(score), np.nan)
    downs_below = (np.cumsum(downs) - downs / 2) / downs.sum()
    ups_above = 1 - (np.cumsum(ups) - ups / 2) / ups.sum()
    return np.asarray(np.where(positive, downs_below[rank], ups_above[rank]))


def area_under_curve(y: Array, responses: Responses, weights: Array) -> float:
    if responses.classes is None or len(responses.classes) != 2:
        raise RiskminError("The metric 'auc' needs exactly two classes: use 'error' or 'log_loss'.")
    return float(weights @ placements(y == 1, responses.score(), weights) / weights.sum())
