"""The column that orders the rows in time, and the sign that a table has one."""

from typing import Any

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.data.notes import Note, Topic
from riskmin.errors import setting
from riskmin.tables.columns import as_floats
from riskmin.tables.records import as_frame
from riskmin.tables.roles import Roles, usable_rows
from riskmin.tables.table import Table
from riskmin.tables.trends import NAMES_OF_TIME

# Neighbours in time must correlate by this much, and by this many standard errors, to earn a note.
_CORRELATION = 0.2
_ERRORS = 4

_SAMPLE_ROWS = 20_000
_SAMPLE_COLUMNS = 100


def read_times(X: Any, name: str) -> Array:
    """Return the column `name` of any table as numbers, with dates in days."""
    table = Table(as_frame(X))
    column = table.frame[name := table.column(name, f"{setting('time')} column")]
    column = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    return usable_rows(Table(column.to_frame()), None, {}, Roles(side={"time": name}), None, []).side["time"]


def may_be_time(column: pl.Series) -> bool:
    """Whether a typed column holds dates, or whole numbers under a name such as `day`."""
    if column.dtype != pl.Float64:
        return column.dtype == pl.Datetime
    return column.name.casefold() in NAMES_OF_TIME and not (column % 1 != 0).any()


def time_column(frame: pl.DataFrame, target: Array) -> str | None:
    """Return a column of times along which the errors of a linear fit run on from one time to the next."""
    if not (times := [column.name for column in frame if may_be_time(column)]):
        return None
    if target.dtype.kind not in "iuf":  # Classes count as the commonest one against the rest.
        _, codes, sizes = np.unique(target, return_inverse=True, return_counts=True)
        target = codes == sizes.argmax()
    rows = np.random.default_rng(0).permutation(frame.height)[:_SAMPLE_ROWS]
    target = target[rows].astype(float)
    sample = frame[rows]
    used = list(filter(_describes_rows, sample))[: min(_SAMPLE_COLUMNS, len(rows) // 4)]
    design = np.column_stack([np.ones(len(rows)), *(_regressor(column, target) for column in used)])
    residuals = target - design @ np.linalg.lstsq(design, target)[0]
    if residuals.std() <= 1e-8 * target.std():
        return None
    errors = pl.Series(residuals).rank().to_numpy()
    return next((name for name in times if _runs_on(errors, as_floats(sample[name]))), None)


def time_notes(frame: pl.DataFrame, target: Array) -> list[str]:
    if (name := time_column(frame, target)) is None:
        return []
    times = "dates" if frame[name].dtype == pl.Datetime else "times"
    text = (
        f"the errors follow the {times} in {name!r}, so shuffled splits make them look too small. "
        f"If you will predict later rows, use {setting('time', name)}."
    )
    return [Note.warning(text, Topic.TIME_ORDER)]


def _describes_rows(column: pl.Series) -> bool:
    """The mean of the target in a category of one row is the target itself."""
    if column.dtype == pl.Enum:
        return 2 * column.n_unique() <= len(column)
    return column.dtype != pl.String


def _regressor(column: pl.Series, target: Array) -> Array:
    """Return a column in standard units. A category stands as the mean of the target in it."""
    if isinstance(column.dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy() + 1
        values = np.bincount(codes, target)[codes] / np.bincount(codes)[codes]
    else:
        values = as_floats(column)
    known = values[~np.isnan(values)]
    return np.nan_to_num((values - known.mean()) / (known.std() or 1)) if len(known) else 0 * target


def _runs_on(errors: Array, times: Array) -> bool:
    # Rows of one date are summed, since their order in the file says nothing about time.
    dated = ~np.isnan(times)
    places = np.unique(times[dated], return_inverse=True)[1]
    sums = np.bincount(places, (errors - errors.mean())[dated]) / np.sqrt(np.bincount(places))
    least = max(_CORRELATION, _ERRORS / np.sqrt(1 + len(sums)))
    return bool(sums[1:] @ sums[:-1] > least * (sums @ sums))
