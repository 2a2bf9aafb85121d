"""The caller's rows, checked once. `X` stays as it came, since only the estimator knows how to read it."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
import scipy.sparse

from riskmin._types import Array
from riskmin.data.alignment import check_orders
from riskmin.data.given import read_beside, read_weights
from riskmin.data.horizon import read_horizon
from riskmin.data.observed import Observed
from riskmin.data.rows import ByRow
from riskmin.data.targets import declared_levels
from riskmin.errors import RiskminError, setting
from riskmin.tables.columns import read_columns
from riskmin.tables.records import as_frame, has_names
from riskmin.tables.table import Table
from riskmin.tables.times import read_times

_MOST_SUBGROUPS = 100  # A column with more values holds amounts or identifiers.


@dataclass(frozen=True)
class Subgroups(ByRow):
    """The distinct `values` of a column, with None for its gaps, and each row's position among them."""

    _by_row = ("codes",)
    name: str
    values: list[Any]
    codes: Array

    @classmethod
    def of(cls, column: pl.Series) -> "Subgroups":
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise RiskminError(f"{setting('by')} needs one label for each row, such as a word or a number.")
        if column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype == pl.Categorical:
            column = column.cast(pl.String)
        values = column.unique().sort(nulls_last=True).to_list()
        if len(values) > _MOST_SUBGROUPS:
            raise RiskminError(
                f"{setting('by')} would make {len(values):,} subgroups of {column.name!r}, and the limit is "
                f"{_MOST_SUBGROUPS}: cut that column into bands, or name another."
            )
        ranks = column.to_physical().rank("dense").fill_null(len(values))
        return cls(column.name, values, ranks.to_numpy().astype(np.intp) - 1)


@dataclass(frozen=True, kw_only=True)
class Sample(Observed):
    """All the caller's rows, those without weight too. `groups` are positions among their sorted labels."""

    _by_row = (*Observed._by_row, "X", "ordered", "by", "records")
    X: Any
    weighted: bool = True  # False if the caller gave no weights, and these are all 1.
    ordered: Any = None  # y as it came, if that gives its classes an order.
    by: Subgroups | None = None
    horizon: float | None = None
    records: Array | None = None  # The same number for rows that were merged, as copies of one record.

    @property
    def given_weights(self) -> Array | None:
        """The weights as an argument of `fit`, which some estimators take only as None."""
        return self.weights if self.weighted else None

    def with_weights(self, weights: Array) -> "Sample":
        return replace(self, weights=weights, weighted=True)

    @property
    def units(self) -> Array:
        """Number the independent draws: a row's group, its record, or the row itself."""
        if self.groups is not None:
            return self.groups
        return np.arange(len(self.y)) if self.records is None else self.records


def make_sample(
    X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any = None, time: Any = None, strata: Any = None
) -> Sample:
    """Check that the arguments describe the same rows."""
    check_orders(
        X=X, y=y, sample_weight=sample_weight, groups=groups, offset=offset, time=time, strata=strata
    )
    if scipy.sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, dict):
        X = as_frame(X)
    elif not hasattr(X, "shape"):
        if not isinstance(X, list | tuple):
            raise RiskminError(f"X must be an array, a sparse matrix or a frame, not a {type(X).__name__}.")
        X = _as_numbers(X) if X and isinstance(X[0], list | tuple | np.ndarray) else X
    count = (*X.shape, 0)[0] if hasattr(X, "shape") else len(X)
    if count == 0:
        raise RiskminError("X has no rows: pass one row for each observation.")
    ordered = y if declared_levels(y) else None
    y = for_each_row("y", y, count, outputs=True)
    weights = read_weights(sample_weight, count)
    side = read_beside(X, count, groups=groups, offset=offset, strata=strata)
    codes = None if groups is None else np.unique(side["groups"], return_inverse=True)[1]
    if isinstance(time, str):
        time = read_times(X, time)
    elif time is not None:
        time = read_times({"time": for_each_row("time", time, count)}, "time")
    observed = Observed(y, weights, side.get("offset"), codes, side.get("strata"), time)
    return Sample(**vars(observed), X=X, weighted=sample_weight is not None, ordered=ordered)


def with_subgroups_of(sample: Sample, by: Any) -> Sample:
    """`by` names a column of X, or has a label for each row."""
    if by is None or isinstance(by, Subgroups):
        return replace(sample, by=by)
    if isinstance(by, str):
        if not has_names(sample.X):
            raise RiskminError(f"X has no column names: give {setting('by')} a label for each row.")
        table = Table(as_frame(sample.X))
        column = table.frame[table.column(by, f"{setting('by')} column")]
    else:
        check_orders(X=sample.X, by=by)
        column = _as_series(by, for_each_row("by", by, len(sample.y)))
    return replace(sample, by=Subgroups.of(column))


def _as_series(given: Any, labels: Array) -> pl.Series:
    name = str(given.name) if nw.dependencies.is_into_series(given) and given.name else "subgroup"
    if isinstance(given, pl.Series):
        return given.alias(name)
    if labels.dtype != object:
        return pl.Series(name, labels)
    cells = labels.copy()
    cells[missing(labels)] = None
    return pl.Series(name, cells.tolist(), strict=False)


def with_horizon(sample: Sample, horizon: Any, time: Any) -> Sample:
    """`time` is as the caller gave it."""
    if horizon is None:
        return sample
    if time is None:
        raise RiskminError(
            f"{setting('horizon')} needs {setting('time')}: name the column that orders the rows."
        )
    table = Table(as_frame(sample.X if isinstance(time, str) else {"time": np.ravel(time)}))
    name = table.column(time if isinstance(time, str) else "time")
    dated = read_columns(table, {name: None}, [])[name][1].dtype == pl.Datetime
    return replace(sample, horizon=read_horizon(horizon, dated))


def _as_numbers(rows: Any) -> Any:
    try:
        array = np.asarray(rows)
    except ValueError:
        return rows  # Rows of unequal length, such as tokens, are for the estimator to read.
    return array if array.dtype.kind in "biuf" else rows


def for_each_row(name: str, values: Any, count: int, outputs: bool = False) -> Array:
    """Return an array with one value for each row, or with several if `outputs` allows them."""
    array = np.asarray(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if not 1 <= array.ndim <= 1 + outputs or len(array) != count:
        found = "is None" if values is None else f"has shape {array.shape}"
        raise RiskminError(f"{name} must have one value for each of the {count} rows of X, but it {found}.")
    return array


def numbers(name: str, values: Array) -> Array:
    """Return `values` as float64, with NaN where one is missing."""
    try:
        if values.dtype == object:
            values = np.where(missing(values), np.nan, values)
        return values.astype(float)
    except (TypeError, ValueError):
        raise RiskminError(f"{name} must hold numbers, but it holds text or other objects.") from None


def missing(values: Array) -> Array:
    """Mark NaN, NaT, None and pandas' NA."""
    if values.dtype != object:
        return np.asarray(values != values)
    # NA compared with itself is NA, which has no truth value.
    absent = [value is None or str(value == value) != "True" for value in values.flat]
    return np.array(absent, dtype=bool).reshape(values.shape)


def encode(name: str, labels: Array) -> tuple[Array, Array]:
    """Return the sorted distinct labels, and each row's position among them."""
    if (absent := missing(labels)).any():
        raise RiskminError(f"{name} is missing in {absent.sum()} of {len(labels)} rows: drop or fill them.")
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise RiskminError(f"{name} mixes text with numbers: convert it to one type.") from None
    return distinct, codes
