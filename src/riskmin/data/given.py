"""Rows as the caller gives them, and the checks that make `Observed` of all that goes with X."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.data.alignment import check_orders
from riskmin.data.observed import Observed
from riskmin.errors import RiskminError

_LARGEST_VALUE = 1e100  # Squares and their sums must not overflow.


class GivenRows(NamedTuple):
    """The arguments of a `fit`, or one partition of them, unchecked. The last four may be None."""

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None
    offset: Any = None
    strata: Any = None

    def checked(self, rows: int, **options: bool) -> Observed:
        """X has so many `rows`. The `options` are those of `read_observed`."""
        beside = {"groups": self.groups, "offset": self.offset, "strata": self.strata}
        return read_observed(self.X, rows, self.y, self.weights, **options, **beside)


@contextmanager
def as_riskmin_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error).strip()
        if "could not convert" in message or "bytes/strings" in message:
            message = (
                f"There is text where numbers are needed ({message}): encode it with riskmin.TableEncoder."
            )
        raise RiskminError(message) from None


def check_values(name: str, values: Matrix, names: Array | None, cure: str) -> None:
    stored = values.data if sparse.issparse(values) else values
    with np.errstate(over="ignore"):
        flat = stored.ravel(order="K")
        if flat @ flat < _LARGEST_VALUE**2 or (np.abs(flat) < _LARGEST_VALUE).all():
            return
    if sparse.issparse(values):
        entries = values.tocoo()
        first = np.argmin(np.abs(entries.data) < _LARGEST_VALUE)
        where = (entries.row[first], entries.col[first])
        value = entries.data[first]
    else:
        where = tuple(np.argwhere(~(np.abs(values) < _LARGEST_VALUE))[0])
        value = values[where]
    place = f"row {where[0]}"
    if len(where) > 1:
        place += f", column {where[1] if names is None else repr(names[where[1]])}"
    if np.isfinite(value):
        raise RiskminError(
            f"{name} has {value:g} in {place}, which is too large to compute with: rescale it."
        )
    raise RiskminError(f"{name} has {'NaN' if np.isnan(value) else 'infinity'} in {place}: {cure}.")


def _check_target_size(y: Array) -> None:
    """Refuse a target so small that its squares would vanish."""
    if y.size and np.abs(y[0]).min() < 1 / _LARGEST_VALUE:
        sizes = np.atleast_1d(np.abs(y).max(axis=0))
        if len(tiny := sizes[(sizes > 0) & (sizes < 1 / _LARGEST_VALUE)]):
            raise RiskminError(
                f"y is never above {tiny[0]:g} in size, which is too small to compute with: rescale it."
            )


def read_column(name: str, values: Any, rows: int, matrix: bool = False) -> Array:
    """Return something with one entry for each row, or one row of entries if `matrix` allows it."""
    if values is None:
        raise RiskminError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if sparse.issparse(values):
        raise RiskminError(f"{name} must be dense: convert it with .toarray().")
    with as_riskmin_error():
        array = np.asarray(values)
        if np.iscomplexobj(array):
            raise RiskminError(f"Complex data not supported in {name}: pass real numbers.")
        if array.ndim != 1 and not (matrix and array.ndim == 2):
            from sklearn.utils.validation import column_or_1d

            array = column_or_1d(array, warn=True)
    if len(array) != rows:
        raise RiskminError(f"X has {rows} rows but {name} has {len(array)}: give one for each row.")
    return array


def read_numbers(name: str, values: Any, rows: int, matrix: bool = False) -> Array:
    array = read_column(name, values, rows, matrix)
    try:
        numbers = np.array(array, dtype=float, order="C")
    except (TypeError, ValueError):
        hint = ": for classes, use a classifier" if name == "y" else ""
        raise RiskminError(f"{name} must hold numbers, but it has text or gaps{hint}.") from None
    check_values(name, numbers, None, "drop that row")
    return numbers


def read_amounts(name: str, given: Any, rows: int) -> Array:
    """Return one number a row. A single number stands for all."""
    if np.isscalar(given):
        given = np.full(rows, given)
    if np.ndim(np.asarray(given)) != 1:
        raise RiskminError(f"{name} must be one number for each row, not a matrix.")
    return read_numbers(name, given, rows)


def read_weights(given: Any, rows: int, may_be_zero: bool = False) -> Array:
    if given is None:
        return np.ones(rows)
    weights = read_amounts("sample_weight", given, rows)
    if (weights < 0).any() or not (may_be_zero or weights.any()):
        raise RiskminError(
            "sample_weight must not be negative, nor all zero: a weight counts copies of its row."
        )
    return weights


def _first_gap(labels: Array) -> int | None:
    if labels.dtype.kind in "iubU":
        return None
    if labels.dtype.kind == "O":
        gaps = [type(each) is not str and str(each) in ("None", "nan", "<NA>", "NaT") for each in labels]
    else:
        gaps = labels != labels
    return int(np.argmax(gaps)) if np.any(gaps) else None


def read_labels(y: Any, rows: int) -> Array:
    labels = read_column("y", y, rows)
    if labels.dtype.kind == "f":
        check_values("y", labels.astype(float), None, "drop that row")
        if (labels % 1).any() and len(np.unique(labels)) > min(10, max(2, rows // 2)):
            raise RiskminError(
                "Unknown label type: y is continuous, so use a regressor, or turn it into classes."
            )
    elif (row := _first_gap(labels)) is not None:
        raise RiskminError(f"y has no label (NaN or None) in row {row}: drop that row.")
    return labels


def read_groups(name: str, values: Any, rows: int) -> Array:
    """Return labels that can be sorted."""
    labels = read_column(name, values, rows)
    if (row := _first_gap(labels)) is not None:
        raise RiskminError(f"{name} has a gap in row {row}: give every row a group.")
    mixed = labels.dtype.kind == "O" and len({isinstance(each, str) for each in labels}) > 1
    return labels.astype(str) if mixed else labels


_READERS = {"offset": read_amounts, "groups": read_groups, "strata": read_groups, "time": read_numbers}


def read_beside(X: Any, rows: int, **columns: Any) -> dict[str, Array]:
    """Return those of `offset`, `groups`, `strata` and `time` that are given, checked against the rows."""
    given = {name: values for name, values in columns.items() if values is not None}
    check_orders(X=X, **given)
    return {name: _READERS[name](name, values, rows) for name, values in given.items()}


def read_observed(
    X: Any,
    rows: int,
    y: Any,
    sample_weight: Any = None,
    *,
    labels: bool = False,
    matrix: bool = False,
    may_be_zero: bool = False,
    **columns: Any,
) -> Observed:
    """Check all that goes with the `rows` of X, which is as the caller gave it. Nothing given is changed.

    y holds `labels`, or else numbers, which may be a `matrix`. `columns` are as for `read_beside`.
    """
    check_orders(X=X, y=y, sample_weight=sample_weight, **columns)
    if labels:
        y = read_labels(y, rows)
    else:
        y = read_numbers("y", y, rows, matrix)
        _check_target_size(y)
    return Observed(y, read_weights(sample_weight, rows, may_be_zero), **read_beside(X, rows, **columns))
