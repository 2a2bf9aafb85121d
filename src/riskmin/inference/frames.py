"""The columns that a formula uses, from any table, in a few types that lose nothing."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.tables.forks import need_polars
from riskmin.tables.missing import MissingCodes

_KINDS = dict.fromkeys("biuf", "numbers") | {"M": "dates", "m": "durations"}


def named_columns(data: Any) -> dict[str, Any]:
    """Return the columns of a frame, or of a dict of columns or of single values, by name."""
    if isinstance(data, Mapping | list):
        try:
            data = pd.DataFrame(
                [data] if isinstance(data, Mapping) and all(map(np.isscalar, data.values())) else data
            )
        except ValueError as error:
            raise RiskminError(
                f"The data are no table ({error}): give each column one value a row."
            ) from None
    if isinstance(data, pl.LazyFrame | pl.DataFrame):
        need_polars()
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if not isinstance(data, pd.DataFrame | pl.DataFrame):
        if not nw.dependencies.is_into_dataframe(data):
            raise RiskminError(f"A formula needs a pandas or Polars frame, not a {type(data).__name__}.")
        data = nw.from_native(data).to_pandas()
    names = [str(name) for name in data.columns]
    if len(set(names)) < len(names):
        raise RiskminError(f"Two columns are named {max(names, key=names.count)!r}: rename one.")
    if not len(data):
        raise RiskminError("The table has no rows: pass one row for each observation.")
    return dict(
        zip(
            names, data if isinstance(data, pl.DataFrame) else (each for _, each in data.items()), strict=True
        )
    )


def select(columns: Mapping[str, Any], names: Collection[str]) -> pd.DataFrame:
    """Return some columns, by position."""
    for name in names:
        if name not in columns:
            raise unknown("column", name, columns)
    index = pd.RangeIndex(len(next(iter(columns.values()))))
    return pd.DataFrame({name: typed(columns[name]) for name in names}, index, copy=False)


def take(values: Any, rows: Array) -> Any:
    """Return some rows of a column or a frame, numbered from 0. As many as it has are all, in their order."""
    if len(rows) == len(values):
        return values
    if isinstance(values, pd.Series) and values.dtype == np.float64:  # Twice as fast without an index.
        return pd.Series(values.to_numpy().take(rows), name=values.name, copy=False)
    return values.iloc[rows].reset_index(drop=True)


def spread(values: Any, rows: Array, size: int) -> Any:
    """Undo `take`, with gaps in the other rows."""
    if len(rows) == size:
        return values
    if isinstance(values, pd.Series) and values.dtype.kind in "biu":
        values = values.convert_dtypes()
    return values.set_axis(rows).reindex(pd.RangeIndex(size))


def without_codes(frame: pd.DataFrame, codes: MissingCodes) -> pd.DataFrame:
    """Return a frame with gaps in place of the codes for a missing value."""
    frame = frame.copy(deep=False)
    for name in filter(codes.codes, frame):
        known = np.flatnonzero(frame[name].notna())
        cells = typed(take(frame[name], known))
        kept = np.flatnonzero(~codes.gaps(name, cells))
        frame[name] = spread(take(cells, kept), known[kept], len(frame))
    return frame


def typed(column: Any) -> Any:
    """Return a pandas or Polars column as floats, whole numbers, truth values, times or categories."""
    column = _from_polars(column) if isinstance(column, pl.Series) else column.reset_index(drop=True)
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if kind == "integer":
        whole = "UInt64" if column.dtype in (np.uint64, "UInt64") else "Int64"
        try:
            return column.astype(whole if column.hasnans else whole.lower())
        except (OverflowError, TypeError):  # Python's own integers have no limit.
            return _floats(column)
    if kind in ("floating", "decimal", "mixed-integer-float"):
        return _floats(column)
    if kind in ("date", "datetime", "datetime64"):
        return _fine(_times(column))
    if kind.startswith("timedelta"):
        arrow = isinstance(column.dtype, pd.ArrowDtype)
        return _fine(pd.to_timedelta(column.astype(object) if arrow else column))
    return (column.map(str, na_action="ignore") if kind.startswith("mixed") else column).astype("category")


def as_numbers(column: pd.Series) -> pd.Series:
    """Return float64. A duration counts days, and a date the days since 1970 began in Greenwich."""
    if column.dtype.kind == "M":
        column = column - pd.Timestamp("1970-01-01", tz=column.dt.tz and "UTC")
    if column.dtype.kind == "m":
        return column / pd.Timedelta(days=1)
    return _floats(column)


def conform(name: str, new: pd.Series, trained: pd.Series) -> pd.Series:
    """Give a column of new rows the type, the zone and the categories that it had in the fit."""
    if new.isna().all():
        return trained.iloc[:0].reindex(new.index)
    if trained.dtype == "category":
        known = trained.cat.categories
        others = pd.Index(new.dropna().unique().tolist()).difference(known, sort=False)
        levels = known.append(others) if len(others) else known
        return new.astype(object).astype(pd.CategoricalDtype(levels, trained.cat.ordered))
    if new.dtype == "category":
        new = _from_categories(new, trained.dtype.kind == "M")
    if _KINDS.get(new.dtype.kind) != _KINDS[trained.dtype.kind]:
        raise RiskminError(
            f"{name!r} held {_KINDS[trained.dtype.kind]} in the fit, but here it has "
            f"{str(new.dropna().iloc[0])!r}: convert the column."
        )
    if trained.dtype.kind == "M":
        new = _in_zone(name, new, trained.dt.tz)
    if trained.dtype.kind in "Mm":
        return new.dt.as_unit(trained.dt.unit)
    if trained.dtype.kind == "f":
        return _floats(new)
    if trained.dtype.kind == "b" and new.dropna().isin([0, 1]).all():
        return typed(new.astype("boolean"))
    if trained.dtype.kind in "iu" and new.dtype.kind in "bf":
        numbers = _floats(new)
        if numbers.dropna().mod(1).eq(0).all() and numbers.abs().max() < 2**53:
            return typed(numbers.astype("Int64"))
    return new


def _floats(column: pd.Series) -> pd.Series:
    if column.dtype == float:
        return column
    return pd.Series(column.to_numpy(float, na_value=np.nan), column.index, copy=False)


def _times(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        return column
    column = column.astype(object)
    try:
        return pd.to_datetime(column, format="ISO8601")
    except ValueError:  # Several zones, or the offsets of winter and summer.
        return pd.to_datetime(column, format="ISO8601", utc=True)


def _fine(times: pd.Series) -> pd.Series:
    """New rows take the unit of the fitted ones, so it must not be one that rounds them."""
    return times if times.dt.unit == "ns" else times.dt.as_unit("us")


def _from_categories(column: pd.Series, dates: bool) -> pd.Series:
    """Return the values behind categories, and read ISO text where `dates` are due."""
    if dates and pd.api.types.is_string_dtype(column.cat.categories):
        with contextlib.suppress(ValueError):
            return _times(column)
    return typed(column.astype(object))


def _in_zone(name: str, times: pd.Series, zone: Any) -> pd.Series:
    if times.dt.tz is not None and zone is None:
        raise RiskminError(
            f"{name!r} had no time zone in the fit, but here it has {times.dt.tz}: convert it to the local "
            "time of the fitted rows, and remove the zone."
        )
    if times.dt.tz is not None:
        return times.dt.tz_convert(zone)
    local = times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if (lost := local.isna() & times.notna()).any():
        raise RiskminError(
            f"{name!r} has {times[lost].iloc[0]}, when the clocks of {zone} change: give it with its zone."
        )
    return local


def _from_polars(column: pl.Series) -> pd.Series:
    """Polars' own conversion needs pyarrow."""
    if column.dtype in (pl.String, pl.Categorical):
        text = column.cast(pl.String)
        column = text.cast(pl.Enum(text.drop_nulls().unique().sort()))
    if isinstance(column.dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, column.dtype.categories.to_list()))
    if column.dtype.is_integer() and column.has_nulls():
        return pd.Series(pd.array(column.fill_null(0).to_numpy())).mask(column.is_null().to_numpy())
    values = pd.Series(column.to_numpy(), copy=False)
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return values.dt.tz_localize("UTC").dt.tz_convert(column.dtype.time_zone)
    return values
