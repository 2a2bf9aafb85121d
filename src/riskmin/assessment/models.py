"""What can be learned about any scikit-learn estimator, and how to fit it with weights and groups."""

import sys
from typing import Any

import numpy as np
from sklearn import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from riskmin._types import Array
from riskmin.assessment.question import ask
from riskmin.data.splits import forward_splits, k_folds
from riskmin.errors import RiskminError
from riskmin.estimators.unwrapping import check_estimator_type, is_search, layers

_INNER_FOLDS = 5  # What scikit-learn means by cv=None.


def is_for_classes(estimator: Any) -> bool:
    """Tell a classifier from a regressor, and refuse anything else."""
    check_estimator_type(estimator)
    return bool(get_tags(estimator).estimator_type == "classifier")


def is_for_survival(estimator: Any) -> bool:
    return bool(get_tags(estimator).estimator_type == "survival")


def share_time(estimators: list[Any], time: Any) -> tuple[list[Any], Any]:
    """Return the estimators and the time, each of which learns the time column's name from the other."""
    if time is None:
        time = next((each.time for each in estimators if getattr(each, "time", None)), None)
    if isinstance(time, str):
        estimators = [
            clone(each).set_params(time=time) if getattr(each, "time", ...) is None else each
            for each in estimators
        ]
    return estimators, time


def fresh_clone(estimator: Any) -> Any:
    """Return an unfitted copy that will only predict, and so skips its `coef_path_` or its `assessment_`."""
    model = clone(estimator)
    if hasattr(learner := layers(model)[-1], "_keeps_path"):
        learner._keeps_path = False
    ask(learner, None)
    return model


def chosen_columns(estimator: Any) -> Any:
    """Return the `columns` to which the estimator, or the encoder that starts it, is confined. Else None."""
    return getattr(estimator[0] if isinstance(estimator, Pipeline) else estimator, "columns", None)


def only_predicts(estimator: Any) -> bool:
    """Say whether the learner is known to answer quickly and without side effects, even on training rows."""
    return type(layers(estimator)[-1]).__module__.startswith(("sklearn.", "riskmin."))


def is_linear(estimator: Any) -> bool:
    """Say whether the learner is known to be linear, and so cheap to refit."""
    learner = layers(estimator)[-1]
    for argument in ("hypothesis", "kernel"):
        if hasattr(learner, argument):
            choice = getattr(learner, argument)
            choices = choice if isinstance(choice, list | tuple) else [choice]
            return all(getattr(each, "name", each) == "linear" for each in choices)
    return any(word in str(type(learner)).lower() for word in ("linear", "lasso"))


def check_inner_splits(estimator: Any) -> None:
    """Refuse a search whose folds are positions in the whole table: they mean other rows in a part of it."""
    for layer in layers(estimator):
        cv = getattr(layer, "cv", None)
        is_predefined = hasattr(cv, "test_fold")  # Importing PredefinedSplit would load all of scipy.stats.
        if is_predefined or (hasattr(cv, "__iter__") and not isinstance(cv, str)):
            raise RiskminError(
                f"The cv of {type(layer).__name__} lists fixed rows, but it is refitted on parts of them: "
                "give it a count or a splitter."
            )


def uses_groups(splitter: Any) -> bool:
    """Say whether to hand `groups` to a splitter. Those of scikit-learn warn if they have no use for them."""
    is_theirs = type(splitter).__module__.startswith("sklearn.")
    return not is_theirs or "Group" in type(splitter).__name__


def weight_arguments(estimator: Any) -> list[str]:
    """Name the arguments of `fit` that carry weights. There are none if the learner itself takes none."""
    if isinstance(estimator, Pipeline):
        names = [
            [f"{name}__{argument}" for argument in weight_arguments(step)] if hasattr(step, "fit") else []
            for name, step in estimator.steps
        ]
        return [name for step in names for name in step] if names[-1] else []
    if is_search(estimator):
        return weight_arguments(estimator.estimator)
    compose = sys.modules.get("sklearn.compose")  # It loads all linear models, so only its users wait for it.
    is_transformed = compose is not None and isinstance(estimator, compose.TransformedTargetRegressor)
    if is_transformed and estimator.regressor is not None:
        return weight_arguments(estimator.regressor)
    return ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []


def fit_arguments(
    model: Any,
    y: Array,
    sample_weight: Array | None = None,
    groups: Array | None = None,
    offset: Array | None = None,
    time: Array | None = None,
    strata: Array | None = None,
) -> dict[str, Array]:
    """Prepare a fresh clone for its rows, and return the arguments of its `fit` that carry what they have."""
    # A model with a time column of its own knows what to do with groups.
    forward = time is not None and not getattr(model, "time", None)
    if time is not None and forward:
        _route_time(model, time)
    arguments = {} if groups is None or forward else _route_groups(model, y, groups)
    if sample_weight is not None:
        arguments |= dict.fromkeys(weight_arguments(model), sample_weight)
    *wrappers, learner = layers(model)
    for name, values, need in (
        ("offset", offset, "An offset needs a model that takes one, such as ERMRegressorCV"),
        ("strata", strata, "Strata need a model that takes them, such as ERMSurvivalCV"),
    ):
        if values is None:
            continue
        if any(map(is_search, wrappers)) or not has_fit_parameter(learner, name):
            raise RiskminError(f"{need}, alone or ending a pipeline.")
        arguments["".join(f"{each.steps[-1][0]}__" for each in wrappers) + name] = values
    return arguments


def _route_time(estimator: Any, time: Array) -> None:
    """Make a search that has a count of folds tune on that many periods, each predicted from its past."""
    for layer in layers(estimator):
        cv = getattr(layer, "cv", ())
        if (cv is None or isinstance(cv, int | np.integer)) and np.ptp(time):
            layer.set_params(cv=forward_splits(time, int(cv or _INNER_FOLDS)))
            return


def _route_groups(estimator: Any, y: Array, groups: Array) -> dict[str, Array]:
    """Make the tuning folds of a fresh clone keep groups whole, and return the arguments for its `fit`."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return {f"{name}__{key}": value for key, value in _route_groups(last, y, groups).items()}
    cv: Any = getattr(estimator, "cv", ())
    if has_fit_parameter(estimator, "groups"):
        if isinstance(cv, int) and 2 <= (count := len(np.unique(groups))) < cv:
            estimator.set_params(cv=count)
        return {"groups": groups}
    # Others ignore groups or need metadata routing, but all of them take a list of splits.
    if cv is None or isinstance(cv, int | np.integer):
        folds = min(int(cv or _INNER_FOLDS), len(np.unique(groups)))
        if folds < 2:
            raise RiskminError("Tuning needs two groups in every training set: pass at least three groups.")
        stratified = get_tags(estimator).estimator_type == "classifier"
        estimator.set_params(cv=k_folds(folds, y, groups, stratified=stratified, shuffle=False))
    elif hasattr(cv, "get_n_splits") and uses_groups(cv):
        estimator.set_params(cv=list(cv.split(np.zeros((len(y), 1)), y, groups)))
    return {}
