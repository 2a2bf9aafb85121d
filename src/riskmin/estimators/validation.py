"""The boundary: what the caller passes becomes float64 arrays, or a clear error. It is never changed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d, validate_data

from riskmin._names import check_number
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.hypotheses.scaling import typical_row
from riskmin.selection.inputs import Data

_LARGEST_VALUE = 1e100  # Squares and their sums must not overflow.


@contextmanager
def _as_riskmin_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error).strip()
        if "could not convert" in message or "bytes/strings" in message:
            message = (
                f"There is text where numbers are needed ({message}): encode it with riskmin.TableEncoder."
            )
        raise RiskminError(message) from None


def _check_values(name: str, values: Matrix, names: Array | None, cure: str) -> None:
    stored = values.data if sparse.issparse(values) else values
    with np.errstate(over="ignore"):
        flat = stored.ravel(order="K")
        if flat @ flat < _LARGEST_VALUE**2 or (np.abs(flat) < _LARGEST_VALUE).all():
            return
    if sparse.issparse(values):
        entries = values.tocoo()
        first = np.argmin(np.abs(entries.data) < _LARGEST_VALUE)
        where, value = (entries.row[first], entries.col[first]), entries.data[first]
    else:
        where = tuple(np.argwhere(~(np.abs(values) < _LARGEST_VALUE))[0])
        value = values[where]
    place = f"row {where[0]}" + (
        f", column {where[1] if names is None else repr(names[where[1]])}" if len(where) > 1 else ""
    )
    if np.isfinite(value):
        raise RiskminError(
            f"{name} has {value:g} in {place}, which is too large to compute with: rescale it."
        )
    raise RiskminError(f"{name} has {'NaN' if np.isnan(value) else 'infinity'} in {place}: {cure}.")


def read_rows(estimator: Any, X: Any, reset: bool) -> Matrix:
    """Return X as a float64 array or canonical CSR. `reset` records its columns; else they must match."""
    if type(X).__module__.startswith("dask"):
        raise RiskminError("This takes rows in memory: call .compute() on X, or use an ERM estimator.")
    with _as_riskmin_error():
        X = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False
        )
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
        if X.indices.dtype != np.int32 and max(X.nnz, *X.shape) < 2**30:
            X = sparse.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    cure = "drop the row, or fill it in with riskmin.TableEncoder"
    _check_values("X", X, getattr(estimator, "feature_names_in_", None), cure)
    return X


def read_column(name: str, values: Any, rows: int, matrix: bool = False) -> Array:
    """Return something with one entry for each row, or one row of entries if `matrix` allows it."""
    if values is None:
        raise RiskminError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if sparse.issparse(values):
        raise RiskminError(f"{name} must be dense: convert it with .toarray().")
    with _as_riskmin_error():
        array = np.asarray(values)
        if np.iscomplexobj(array):
            raise RiskminError(f"Complex data not supported in {name}: pass real numbers.")
        if not (matrix and array.ndim == 2):
            array = column_or_1d(array, warn=True) if array.ndim != 1 else array
    if len(array) != rows:
        raise RiskminError(f"X has {rows} rows but {name} has {len(array)}: give one for each row.")
    return array


def check_alignment(X: Any, y: Any) -> None:
    """Warn if pandas' labels say that X and y hold the same rows in two different orders."""
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")) or X.index.equals(y.index):
        return
    if len(X) == len(y) and X.index.is_unique and X.index.isin(y.index).all():
        warnings.warn(
            "X and y have the same index in different orders, and rows are matched by position: "
            "pass y.loc[X.index], or y.to_numpy() if the positions are right.",
            stacklevel=5,
        )


def read_groups(groups: Any, data: Data) -> Array | None:
    """Return the groups of the rows that have weight."""
    return None if groups is None else read_column("groups", groups, data.given)[data.positions]


def read_numbers(name: str, values: Any, rows: int, matrix: bool = False) -> Array:
    array = read_column(name, values, rows, matrix)
    try:
        numbers = np.array(array, dtype=float, order="C")
    except (TypeError, ValueError):
        hint = ": for classes, use a classifier" if name == "y" else ""
        raise RiskminError(f"{name} must hold numbers, but it has text or gaps{hint}.") from None
    _check_values(name, numbers, None, "drop that row")
    return numbers


def read_weights(given: Any, rows: int, may_be_zero: bool = False) -> Array:
    """Return one weight a row. A single number stands for all."""
    if given is None or np.isscalar(given):
        given = np.full(rows, 1.0 if given is None else given)
    if np.ndim(np.asarray(given)) != 1:
        raise RiskminError("sample_weight must be one number for each row, not a matrix.")
    weights = read_numbers("sample_weight", given, rows)
    if (weights < 0).any() or not (may_be_zero or weights.any()):
        raise RiskminError(
            "sample_weight must not be negative, nor all zero: a weight counts copies of its row."
        )
    return weights


def read_labels(y: Any, rows: int) -> Array:
    labels = read_column("y", y, rows)
    if labels.dtype.kind == "f":
        _check_values("y", labels.astype(float), None, "drop that row")
        if (labels % 1).any() and len(np.unique(labels)) > min(10, max(2, rows // 2)):
            raise RiskminError(
                "Unknown label type: y is continuous, so use a regressor, or turn it into classes."
            )
    elif labels.dtype.kind == "O":
        for row, label in enumerate(labels.tolist()):
            if type(label) is not str and (label is None or str(label) in ("nan", "<NA>", "NaT")):
                raise RiskminError(f"y has no label (NaN or None) in row {row}: drop that row.")
    return labels


def _classes(labels: Array) -> tuple[Array, Array]:
    try:
        classes, positions = np.unique(labels, return_inverse=True)
    except TypeError:
        raise RiskminError(
            "y mixes text and numbers: make every label text, or every label a number."
        ) from None
    if len(classes) < 2:
        raise RiskminError(
            f"y has only one class, {classes.tolist()[0]!r}: a classifier needs rows of two or more."
        )
    return classes, positions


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


def read_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, classifier: bool, matrix: bool
) -> tuple[Data, Array, Matrix]:
    """Return the rows of positive weight, their weights before `class_weight`, and all of X."""
    check_alignment(X, y)
    X = read_rows(estimator, X, reset=True)
    rows = X.shape[0]
    y = read_labels(y, rows) if classifier else read_numbers("y", y, rows, matrix)
    weights = read_weights(sample_weight, rows)
    data = Data(X, y, weights, np.arange(rows), rows, None, getattr(estimator, "feature_names_in_", None))
    data = data if weights.min() > 0 else data.take(np.flatnonzero(weights))
    plain = data.weights
    if classifier:
        classes, positions = _classes(data.y)
        factors = class_factors(estimator.class_weight, classes, np.bincount(positions, plain))[positions]
        data = replace(data, y=positions, weights=plain * factors, classes=classes)
        if factors.min() == 0:
            if factors.max() == 0:
                raise RiskminError(
                    "class_weight is zero for every class: give two or more a positive weight."
                )
            data, plain = data.take(np.flatnonzero(factors)), plain[factors > 0]
            classes, positions = _classes(classes[data.y])
            data = replace(data, y=positions, classes=classes)
    else:
        data = replace(data, origin=typical_row(data.y.reshape(len(data.y), -1)))
    return data, plain, X
