"""What a fitted model is judged by when nobody says: a class of interest, and the usual metrics."""

from typing import Any, NamedTuple

import numpy as np

from riskmin.assessment.sample import make_sample
from riskmin.assessment.study import Study, make_study
from riskmin.estimators.holding import FittedModel
from riskmin.model import Model
from riskmin.model.heads import HazardHead

# With one class this common, always naming it is hard to beat on the error rate, and of no use.
_DOMINANT = 0.8


class Focus(NamedTuple):
    """The class of interest, if there is one, with its share of the rows."""

    label: Any = None
    share: float = 0.0
    rare: bool = False


def study_of_targets(model: Model, y: Any, weights: Any, positive: Any) -> Study:
    """Return a study without columns, which knows the classes, their weights and their costs."""
    sample = make_sample(np.zeros((len(y), 1)), y, weights, None)
    return make_study([FittedModel(model)], sample, None, positive=positive)


def focus_of(model: Model, y: Any, weights: Any, positive: Any) -> Focus:
    """Take the class that is named, or else the costliest, a rare one, or the second of two."""
    study = study_of_targets(model, y, weights, positive)
    if study.classes is None:
        return Focus()
    shares = np.bincount(study.truth, study.sample.weights) / study.sample.weights.sum()
    place, costs = study.interest
    if positive is None and costs is None and shares.max() >= _DOMINANT:
        place = int(shares.argmin())
    if place is None:
        return Focus()
    rare = shares[place] <= 1 - _DOMINANT + 1e-12 and (len(shares) == 2 or shares.max() >= _DOMINANT)
    return Focus(study.classes.tolist()[place], float(shares[place]), bool(rare))


def metrics_beside(model: Model, first: list[str], focus: Focus) -> list[str]:
    """Return `first`, and then the other metrics that are worth showing for a fitted model."""
    classes = model.classes
    if classes is None:
        more = [] if isinstance(model.head, HazardHead) else ["rmse", "r2", "mae"]
    else:
        more = ["auc"] if len(classes) == 2 else []
        if focus.label is not None:
            more += ["average_precision", "recall", "precision"]
        more += ["error", "balanced_error"]
        if model.head.has_probabilities:
            more.append("brier")
    return list(dict.fromkeys([*first, *more]))
