"""Times of follow-up as numbers: durations count days, and times that differ only by rounding tie."""

import datetime
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError

# A share of a time. It covers the difference of two doubles that are 100,000 times as large.
ROUNDING = 1e-10
# The same for single precision, in which Stata stores ages, and differences of up to 1,000 times the size.
_SINGLE_ROUNDING = 1e-4
_SINGLE_GRID = 2.0**-32  # Single numbers from 0.002 up, and so their differences, are multiples of it.
_APART = 100  # Rounding in single precision is this much smaller than any real gap between two times.


def in_days(values: Any) -> tuple[Array, bool]:
    """Return an array, a column or a frame with its durations in days, and whether it had any."""
    import narwhals as nw

    frame = nw.from_native(values, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and frame.columns:
        # As one array, a frame's durations would become counts of a unit that nobody chose.
        columns = [in_days(column.to_numpy()) for column in frame.iter_columns()]
        if len(columns) == 3 and columns[0][1] != columns[1][1]:
            raise RiskminError("Of the start and the stop only one is a duration: give both in one unit.")
        return np.column_stack([column for column, _ in columns]), columns[0][1]
    array = np.asarray(values)
    if array.dtype.names:  # Records, whose fields are read one by one.
        return array, any(array.dtype[name].kind == "m" for name in array.dtype.names)
    kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    if any(issubclass(kind, datetime.date | np.datetime64) for kind in kinds):
        raise RiskminError("A date is no time of follow-up: subtract the date on which each row entered.")
    if not any(issubclass(kind, datetime.timedelta | np.timedelta64) for kind in kinds):
        return array, False
    if array.shape[1:] in ((2,), (3,)):
        # Beside durations in one array, an event of 1 has become one of their units.
        events = array[:, -1] if array.dtype == object else array[:, -1].astype(float)
        times = in_days(array[:, :-1].ravel())[0].reshape(len(array), -1)
        return np.column_stack([times, events]), True
    if array.dtype == object and not all(
        issubclass(kind, datetime.timedelta | np.timedelta64) for kind in kinds
    ):
        raise RiskminError("The times are durations mixed with gaps or numbers: give each as a duration.")
    if array.dtype != object and np.datetime_data(array.dtype)[0] in ("M", "Y"):
        raise RiskminError("Months and years differ in length: give the durations in days.")
    if array.dtype == object:
        array = array.astype("m8[us]")
    return np.asarray(array / np.timedelta64(1, "D")), True


def tie_rounded(times: Array) -> Array:
    """Give the times that differ only by rounding, as 0.3 and 45.4 − 45.1 do, the least of their values."""
    distinct = np.unique(times)
    gaps = np.diff(distinct)
    close = gaps <= ROUNDING * np.abs(distinct[1:])
    if len(gaps) and not (distinct % _SINGLE_GRID).any():
        rough = gaps <= _SINGLE_ROUNDING * (np.median(distinct) - distinct[0])
        # One small gap among a few large ones may be chance.
        if 2 < rough.sum() < len(gaps) and _APART * gaps[rough].max() < gaps[~rough].min():
            close = rough
    close &= gaps < 1  # Whole numbers are exact.
    if not close.any():
        return times
    least = distinct[np.append(True, ~close)]
    return np.asarray(least[np.searchsorted(least, times, "right") - 1])
