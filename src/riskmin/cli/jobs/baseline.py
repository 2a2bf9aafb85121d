"""The error of the best constant prediction, which any model must beat to be of use."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from riskmin.assessment import evaluate
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.io.training import TrainingData


def baseline_error(data: TrainingData, metric: str, loss: Any) -> float:
    """Return the training error, in `metric`, of a model that sees no column."""
    if metric == "auc":
        return 0.5
    classes = data.task == "classification"
    if metric == "loss":
        constant = (ERMClassifier if classes else ERMRegressor)(
            loss="logistic" if loss.name == "multinomial" else loss
        )
    elif classes:
        constant = DummyClassifier()
    else:
        constant = DummyRegressor(strategy="median" if metric == "mae" else "mean")
    nothing = np.zeros((len(data.y), 1))
    constant.fit(nothing, data.y, sample_weight=data.weights)
    return evaluate(constant, nothing, data.y, metric=metric, sample_weight=data.weights).estimate
