"""From whatever a user has fitted, an estimator, a pipeline or a search, to one `Model`."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from riskmin.errors import RiskminError
from riskmin.estimators.foreign import (
    ForeignColumns,
    ForeignFunction,
    ForeignModel,
    ModelWithCode,
    foreign_head,
)
from riskmin.estimators.holding import ModelHolder
from riskmin.model import Model
from riskmin.model.encoder import NumberColumns
from riskmin.tables.encoder import TableEncoder

_ANSWERING = {"predict", "decision_function", "predict_proba"}


def check_estimator_type(estimator: Any) -> None:
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not (is_estimator and hasattr(estimator, "predict")):
        raise RiskminError(
            "The model must be a scikit-learn classifier, regressor or pipeline, such as "
            f"ERMClassifierCV(), not {getattr(estimator, '__name__', type(estimator).__name__)!r}."
        )


def is_search(estimator: Any) -> bool:
    return hasattr(estimator, "_run_search")


def layers(estimator: Any) -> list[Any]:
    """List the pipelines and searches around a learner, from the outside in, and then the learner."""
    if isinstance(estimator, Pipeline):
        return [estimator, *layers(estimator.steps[-1][1])]
    if is_search(estimator):
        return [estimator, *layers(getattr(estimator, "best_estimator_", estimator.estimator))]
    return [estimator]


def _steps_before(estimator: Any) -> list[Any]:
    """Return the transformers that rows pass on their way to the learner."""
    pipelines = [layer for layer in layers(estimator) if isinstance(layer, Pipeline)]
    steps = [step for pipeline in pipelines for _, step in pipeline.steps[:-1]]
    return [step for step in steps if step not in (None, "passthrough")]


def reach(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the fitted learner inside an estimator, and `X` as that learner sees it."""
    for step in _steps_before(estimator):
        X = step.transform(X)
    return layers(estimator)[-1], X


def as_model(estimator: Any) -> Model:
    """Return the model of a fitted estimator, pipeline or search. A model is itself.

    It is a `ModelWithCode` unless it is one of riskmin's estimators, alone or behind one `TableEncoder`.
    """
    if isinstance(estimator, Model):
        return estimator
    check_estimator_type(estimator)
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise RiskminError("The model is not fitted: call fit first.") from None
    model = _of_learner(layers(estimator)[-1])
    steps = _steps_before(estimator)
    if not steps:
        return model
    if [type(step) for step in steps] == [TableEncoder] and isinstance(model.encoder, NumberColumns):
        return model.behind(steps[0].encoding_, steps[0].notes_)
    return _behind_code(model, steps)


def _of_learner(learner: Any) -> Model:
    code = type(learner).__name__
    if isinstance(learner, ModelHolder):
        model = learner._model()
        return ModelWithCode(**vars(model), code=code) if _answers_otherwise(learner) else model
    if not hasattr(learner, "n_features_in_"):
        raise RiskminError(f"A {code} must read a table of numbers: put a TableEncoder before it.")
    names = getattr(learner, "feature_names_in_", None)
    return ForeignModel(
        ForeignColumns(learner.n_features_in_, names, named=names is not None),
        ForeignFunction.of(learner),
        foreign_head(learner),
        n_jobs=getattr(learner, "n_jobs", None),
        code=code,
        estimator=learner,
    )


def _answers_otherwise(learner: ModelHolder) -> bool:
    """Say whether a user's subclass has written a method that predicts."""
    theirs = itertools.takewhile(
        lambda kind: not kind.__module__.startswith("riskmin."), type(learner).__mro__
    )
    return any(_ANSWERING & vars(kind).keys() for kind in theirs)


def _behind_code(model: Model, steps: list[Any]) -> Model:
    """The learner's own columns are then the ones to explain, under the names that the steps give them."""
    if isinstance(model.encoder, NumberColumns) and all(
        hasattr(step, "get_feature_names_out") for step in steps
    ):
        names = None
        for step in steps:
            names = step.get_feature_names_out(names)
        model = replace(model, encoder=replace(model.encoder, names=np.asarray(names)))
    if isinstance(model, ModelWithCode):
        return replace(model, steps=tuple(steps))
    foreign = [step for step in steps if type(step) is not TableEncoder] or steps
    return ModelWithCode(**vars(model), code=type(foreign[-1]).__name__, steps=tuple(steps))
