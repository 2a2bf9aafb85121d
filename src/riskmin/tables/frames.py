"""Any eager data frame as a Polars frame, without needing pyarrow."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from riskmin.errors import RiskminError
from riskmin.tables.forks import need_polars
from riskmin.tables.table import check_width
from riskmin.tables.words import literal_name


def as_polars(X: Any) -> pl.DataFrame:
    """Return `X` with its names as text and its gaps as null. The input is left as it is."""
    need_polars()
    if isinstance(X, pl.DataFrame):
        check_width(X.width)
        if all(literal_name(name) == name and not dtype.is_extension() for name, dtype in X.schema.items()):
            return X
        # Another library's type, such as a period of pandas, counts as the values that it stores.
        stored = (each.ext.storage() if each.dtype.is_extension() else each for each in X)
        return pl.DataFrame({literal_name(column.name): column for column in stored})
    try:
        frame = nw.from_native(X, eager_only=True)
    except (TypeError, ValueError) as error:
        raise RiskminError(
            "TableEncoder takes a pandas or Polars data frame with distinct column names, "
            f"not this {type(X).__name__}."
        ) from error
    check_width(len(frame.columns))
    columns = map(_column, frame.iter_columns())
    return pl.DataFrame(dict(zip(text_names(frame.columns), columns, strict=True)))


def text_names(names: Iterable[object]) -> list[str]:
    """Return the names of columns as text, in which 1 and "1" would be one."""
    texts = Counter(literal_name(str(name)) for name in names)
    if clashes := [name for name, times in texts.items() if times > 1]:
        raise RiskminError(f"Two columns are both called {clashes[0]!r} as text: rename one of them.")
    return list(texts)


def _column(column: nw.Series[Any]) -> pl.Series:
    dtype = column.dtype
    if dtype.is_numeric() and dtype != nw.Decimal:
        if dtype.is_integer() and not column.null_count():
            return pl.Series(column.to_numpy())
        if dtype.is_integer():  # As floats, long codes would lose their last digits.
            return pl.Series(column.fill_null(0).to_numpy()).set(pl.Series(column.is_null().to_numpy()), None)
        floats = column.cast(nw.Float32 if dtype == nw.Float32 else nw.Float64)  # Keeps 0.1 spelled so.
        return pl.Series(floats.to_numpy(), nan_to_null=True)
    if isinstance(dtype, nw.Datetime):
        plain = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if dtype.time_zone else column
        # Only the instants matter, and whether they were in UTC. Polars knows fewer zones than pandas.
        zone = dtype.time_zone and ("UTC" if dtype.time_zone == "UTC" else "Etc/GMT-1")
        return pl.Series(plain.to_numpy().astype("datetime64[ms]")).cast(pl.Datetime("ms", zone))
    if dtype == nw.Duration:
        return pl.Series(column.to_numpy() / np.timedelta64(1, "s"), nan_to_null=True)
    if dtype in (nw.Categorical, nw.Enum) and column.implementation.is_pandas():
        # Each level is spelled once, not each cell.
        native = column.to_native().array
        levels = pl.Series([*map(str, native.categories.to_list()), None], dtype=pl.String)
        return levels.gather(native.codes).cast(pl.Categorical)  # A gap has the code −1, which is the last.
    cells = [
        None if gap else cell for cell, gap in zip(column.to_list(), column.is_null().to_list(), strict=True)
    ]
    if dtype == nw.Boolean:
        return pl.Series(cells, dtype=pl.Boolean)
    text = pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return text.cast(pl.Categorical) if dtype in (nw.Categorical, nw.Enum) else text
