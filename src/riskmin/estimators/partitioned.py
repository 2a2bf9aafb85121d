"""The boundary for Dask arrays and frames: each partition is checked as rows in memory are."""

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from riskmin._types import Array
from riskmin.cluster.census import Census
from riskmin.cluster.source import Source, is_partitioned, map_rows
from riskmin.cluster.table import PartitionedTable
from riskmin.data.given import GivenRows
from riskmin.errors import RiskminError, setting
from riskmin.estimators.holding import hold
from riskmin.estimators.validation import class_factors, read_rows
from riskmin.model.encoder import NumberColumns

Method = TypeVar("Method", bound=Callable[..., Array])


def _checked(classifier: bool, block: GivenRows) -> GivenRows:
    if sparse.issparse(block.X):
        raise RiskminError("X is sparse, and partitions must be dense: convert them with .toarray().")
    X = read_rows(BaseEstimator(), block.X, reset=True)
    checked = block.checked(len(X), labels=classifier, matrix=True, may_be_zero=True)
    y = checked.y[:, 0] if checked.y.shape[1:] == (1,) else checked.y
    return GivenRows(X, y, checked.weights, checked.groups, checked.offset)


def read_table(
    source: Source, classifier: bool, class_weight: Any = None, least_classes: int = 2
) -> PartitionedTable:
    """Make the first pass, and return the rows of positive weight."""
    census = Census(source, functools.partial(_checked, classifier), classifier)
    if not classifier:
        return PartitionedTable.of(census)
    factors = class_factors(class_weight, census.labels, census.totals)
    if len(kept := census.labels[factors > 0].tolist()) < least_classes:
        raise RiskminError(
            f"y has only one class with weight, or none ({kept}): a classifier needs rows of two or more."
        )
    return PartitionedTable.of(census, factors)


def read_partitions(estimator: Any, source: Source) -> PartitionedTable:
    """Forget any earlier fit, read the table, and record its columns."""
    estimator._forget()
    for name in ("columns", "categorical", "missing"):
        if vars(estimator).get(name) is not None:
            raise RiskminError(f"Partitions must hold plain numbers: leave out {setting(name)}.")
    table = read_table(source, is_classifier(estimator), getattr(estimator, "class_weight", None))
    estimator.n_features_in_ = len(table.census.center)
    if source.names is not None:
        estimator.feature_names_in_ = source.names
    return table


def for_workers(model: Any) -> Any:
    """Return a fitted model that predicts on one thread, and that a later `fit` does not change."""
    twin = copy.copy(model)
    if hasattr(twin, "n_jobs"):
        twin.n_jobs = 1
    return twin


def named(model: Any, X: Array) -> Any:
    """Return rows in the container that the model was fitted on."""
    import pandas as pd

    names = getattr(model, "feature_names_in_", None)
    return X if names is None else pd.DataFrame(X, columns=names, copy=False)


def _call(
    model: Any, method: str, given: tuple[Any, ...], options: dict[str, Any], X: Any, offset: Any
) -> Array:
    return cast(Array, getattr(model, method)(X, *given, **options, offset=offset))


def _on_features(model: Any) -> Any:
    """Return a fitted model that takes its features in place of its table."""
    twin = copy.copy(model)
    hold(twin, replace(model.model_, encoder=NumberColumns(model.model_.encoder.feature_count())))
    vars(twin).pop("feature_names_in_", None)
    twin.n_features_in_ = twin.model_.encoder.count
    return twin


def lazy_on_partitions(method: Method) -> Method:
    """Make a method that predicts return a lazy Dask array for a Dask X, so that rows never gather."""

    @functools.wraps(method)
    def predict(self: Any, X: Any, *given: Any, offset: Any = None, **options: Any) -> Any:
        if not is_partitioned(X):
            return method(self, X, *given, **options, offset=offset)
        check_is_fitted(self)
        twin = _on_features(self)
        row = np.zeros((1, twin.n_features_in_))
        example = method(twin, row, *given, **options, offset=None if offset is None else 0)
        call = functools.partial(_call, for_workers(self), method.__name__, given, options)
        return map_rows(call, X, offset, example)

    return cast(Method, predict)
