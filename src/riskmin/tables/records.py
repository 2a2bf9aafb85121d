"""Tables in other forms than a frame: a record, a list of records, a dict of columns or an array."""

import sys
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from riskmin.errors import RiskminError
from riskmin.tables.forks import has_lost_polars, need_polars
from riskmin.tables.frames import as_polars, text_names
from riskmin.tables.limits import EXACT_INTEGERS

# Beyond this many rows, whole columns are quicker than single cells.
_FEW_RECORDS = 32


def few_records(X: Any) -> list[dict[Any, Any]]:
    """Return the rows of a small table as dicts, and none for any other."""
    most = sys.maxsize if has_lost_polars() else _FEW_RECORDS  # Single cells need no threads.
    if isinstance(X, dict | list):
        records = X if isinstance(X, list) else [X]
        return records if len(records) <= most and all(type(each) is dict for each in records) else []
    if isinstance(X, pl.DataFrame):
        plain = X.height <= most and not any(dtype.is_temporal() and dtype != pl.Date for dtype in X.dtypes)
        return X.to_dicts() if plain else []
    if hasattr(X, "iloc") and X.ndim == 2 and len(X) <= most and X.columns.is_unique:
        names = X.columns.tolist()
        return [dict(zip(names, row, strict=True)) for row in X.to_numpy(dtype=object).tolist()]
    return []


def has_names(X: Any) -> bool:
    """Say whether the columns of `X` have names, as those of a frame or a record have."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return (isinstance(first, Mapping) and not hasattr(X, "tocsr")) or hasattr(X, "columns")


def as_frame(X: Any) -> pl.DataFrame:
    """Return a frame, a dict of columns, one record, a list of records or an array as a Polars frame."""
    need_polars()
    if not has_names(X):
        return _of_array(X)
    if isinstance(X, Mapping):
        shapes = {np.shape(cells)[:1] for cells in X.values()}
        if len(shapes) > 1:
            raise RiskminError("A dict must hold one cell for each column, or columns of the same length.")
        columns = X if shapes != {()} else {name: [cell] for name, cell in X.items()}
    elif isinstance(X, list | tuple):
        if not all(isinstance(record, Mapping) for record in X):
            raise RiskminError("The list mixes dicts with other things: give one dict for each row.")
        names = dict.fromkeys(name for record in X for name in record)
        columns = {name: [record.get(name) for record in X] for name in names}
    else:
        return as_polars(X)
    return pl.DataFrame(dict(zip(text_names(columns), map(_series, columns.values()), strict=True)))


def _of_array(X: Any) -> pl.DataFrame:
    from sklearn.utils import check_array

    if hasattr(X, "tocsr"):
        raise RiskminError("Sparse input is not supported here: use ERMClassifierCV or ERMRegressorCV.")
    try:
        array = check_array(np.asarray(X), dtype=None, ensure_all_finite=False)
    except ValueError as error:
        raise RiskminError(str(error)) from None
    return pl.DataFrame({f"x{at}": _series(column) for at, column in enumerate(array.T)})


def _series(cells: Any) -> pl.Series:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return pl.Series(cells.astype("datetime64[ms]"))
    typed = isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"
    if typed or all(
        cell is None or (isinstance(cell, Real) and not isinstance(cell, bool)) for cell in cells
    ):
        values = np.array(cells, dtype=float)
        is_long = np.abs(values) >= EXACT_INTEGERS
        if not is_long.any() or not isinstance(list(cells)[is_long.argmax()], Integral):
            return pl.Series(values, nan_to_null=True)
    # Polars would turn a stray cell into a gap or cut 1.5 to 1. As text, each is read as in a file.
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
