"""The error of the best constant prediction, which any model must beat to be of use."""

from typing import Any

from riskmin.assessment import evaluate
from riskmin.estimators.erm import ERMClassifier, ERMRegressor

_BEST_LOSSES = {"error": "logistic", "log_loss": "logistic", "mse": "squared", "mae": "absolute"}


def baseline_error(blank: Any, y: Any, weights: Any, metric: str, loss: Any) -> float:
    """Return the training error, in `metric`, of a model of the same task as `loss` on a `blank` column."""
    if metric == "auc":
        return 0.5
    kind = ERMClassifier if loss.task == "classification" else ERMRegressor
    constant = kind(_BEST_LOSSES.get(metric, loss)).fit(blank, y, weights)
    return evaluate(constant, blank, y, metric=metric, sample_weight=weights).estimate
