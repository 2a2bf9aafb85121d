"""The boundary: what the caller passes becomes float64 arrays, or a clear error. It is never changed."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import validate_data

from riskmin._names import check_number
from riskmin._types import Array, Matrix
from riskmin.data.given import as_riskmin_error, read_observed
from riskmin.data.observed import Data
from riskmin.data.targets import check_class_count, declared_levels, level_order
from riskmin.errors import RiskminError
from riskmin.hypotheses.scaling import typical_row
from riskmin.losses import Ordinal, peek_at_loss
from riskmin.model.encoder import canonical, check_features


def _is_ready(estimator: Any, X: Any, reset: bool) -> bool:
    """Whether scikit-learn's checks, which outlast a small prediction, have nothing to say or change."""
    if type(X) not in (np.ndarray, sparse.csr_array, sparse.csr_matrix) or X.dtype.kind not in "fiub":
        return False
    if X.ndim != 2 or 0 in X.shape or hasattr(estimator, "feature_names_in_"):
        return False
    return reset or X.shape[1] == getattr(estimator, "n_features_in_", None)


def read_rows(estimator: Any, X: Any, reset: bool, gaps: bool = False) -> Matrix:
    """Return X as a float64 array or canonical CSR. `reset` records its columns; else they must match."""
    if type(X).__module__.startswith("dask"):
        raise RiskminError("This takes rows in memory: call .compute() on X, or use an ERM estimator.")
    if _is_ready(estimator, X, reset):
        X = X.astype(float, copy=False)
        estimator.n_features_in_ = X.shape[1]
    else:
        with as_riskmin_error():
            X = validate_data(
                estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False
            )
    if sparse.issparse(X):
        X = canonical(X)
    check_features(X, getattr(estimator, "feature_names_in_", None), gaps)
    return X


def find_classes(labels: Array) -> tuple[Array, Array]:
    try:
        ordered = np.sort(labels)
    except TypeError:
        raise RiskminError(
            "y mixes text and numbers: make every label text, or every label a number."
        ) from None
    classes = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if len(classes) < 2:
        raise RiskminError(
            f"y has only one class, {classes.tolist()[0]!r}: a classifier needs rows of two or more."
        )
    check_class_count(len(classes), len(labels))
    return classes, classes.searchsorted(labels)


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Return each class's weight, given the total sample weight of each."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.asarray(totals.mean() / totals)
    if not isinstance(class_weight, dict):
        raise RiskminError(
            f"class_weight must be None, 'balanced' or a dict from class to weight, not {class_weight!r}."
        )
    labels = classes.tolist()
    strangers = [label for label in class_weight if label not in labels]
    if strangers and any(label not in class_weight for label in labels):
        raise RiskminError(f"class_weight names {strangers[0]!r}, but the classes are {labels}: use those.")
    return np.array(
        [check_number("A class weight", class_weight.get(label, 1), 0, closed=True) for label in labels]
    )


def with_order(data: Data, y: Any, loss: Any) -> Data:
    """Find the order of the classes. They stay sorted, as scikit-learn's scorers take for granted."""
    loss = peek_at_loss(loss)
    assert data.classes is not None
    if not isinstance(loss, Ordinal):
        # An Enum has an order whether or not its classes do.
        ignored = getattr(getattr(y, "dtype", None), "ordered", False) and len(data.classes) > 2
        return replace(data, levels=declared_levels(y)) if ignored else data
    order = level_order(data.classes, data.y, data.positions, loss.levels or declared_levels(y))
    return replace(data, order=data.classes[order].tolist())


def read_data(
    estimator: Any, given: Any, X: Matrix, y: Any, sample_weight: Any, matrix: bool, **columns: Any
) -> tuple[Data, Array]:
    """Return the rows of positive weight, and their weights before `class_weight`. X is read from `given`."""
    classifier = isinstance(estimator, ClassifierMixin)
    rows = X.shape[0]
    names = getattr(estimator, "feature_names_in_", None)
    observed = read_observed(given, rows, y, sample_weight, labels=classifier, matrix=matrix, **columns)
    data = all_rows = Data(**vars(observed), X=X, positions=np.arange(rows), given=rows, names=names)
    data = data if data.weights.min() > 0 else data.take(np.flatnonzero(data.weights))
    plain = data.weights
    if classifier:
        classes, positions = find_classes(data.y)
        factors = class_factors(estimator.class_weight, classes, np.bincount(positions, plain))[positions]
        data = replace(data, y=positions, weights=plain * factors, classes=classes)
        if factors.min() == 0:
            if factors.max() == 0:
                raise RiskminError(
                    "class_weight is zero for every class: give two or more a positive weight."
                )
            data = data.take(np.flatnonzero(factors))
            plain = plain[factors > 0]
            classes, positions = find_classes(classes[data.y])
            data = replace(data, y=positions, classes=classes)
        data = with_order(data, y, getattr(estimator, "loss", None))
    else:
        targets = data.y.reshape(len(data.y), -1)
        targets = targets if data.offset is None else targets - data.offset[:, None]
        data = replace(data, origin=typical_row(targets))
    return data if len(data.y) == rows else replace(data, all_rows=all_rows), plain
