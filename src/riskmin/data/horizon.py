"""How far ahead the forward splits predict, and the splits that look exactly so far."""

import datetime
import math
import re
from numbers import Real
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.data.splits import Fold
from riskmin.errors import RiskminError, setting

_DAYS = {
    "min": 1 / 1440,
    "minute": 1 / 1440,
    "h": 1 / 24,
    "hour": 1 / 24,
    "d": 1,
    "day": 1,
    "w": 7,
    "week": 7,
}
_SPELLED = re.compile(rf"\s*(\d+\.?\d*|\.\d+)\s*(?:({'|'.join(_DAYS)})s?)?\s*", re.IGNORECASE)

# Each window costs a fit. Short ones are many, so that together they test about so many rows.
_FEWEST_WINDOWS = 5
_MOST_WINDOWS = 30
_WANTED_ROWS = 200

_ROUNDING = 1e-6  # Of the horizon. An hour is no exact number of days.


def read_horizon(given: Any, dated: bool) -> float:
    """Return a horizon in the units of the time, which are days if that is `dated`."""
    length = math.nan
    has_unit = False
    if isinstance(given, str) and (match := _SPELLED.fullmatch(given)):
        has_unit = match[2] is not None
        length = float(match[1]) * _DAYS[(match[2] or "d").lower()]
    elif isinstance(given, datetime.timedelta):
        has_unit = True
        length = given / datetime.timedelta(days=1)
    elif isinstance(given, np.timedelta64):
        has_unit = True
        if np.datetime_data(given.dtype)[0] not in ("Y", "M", "generic"):
            length = float(given / np.timedelta64(1, "D"))
    elif isinstance(given, Real) and not isinstance(given, bool):
        length = float(given)
    if not 0 < length < math.inf:
        raise RiskminError(
            f"{setting('horizon')} takes a positive number in the units of the time, or for dates a span "
            f"such as 12h, 7d or 4w, not {given!r}."
        )
    if has_unit and not dated:
        raise RiskminError(
            f"The time holds numbers, not dates: give {setting('horizon')} as a number in the same units."
        )
    return length


def earlier_by(times: Array, horizon: float) -> Array:
    """Return the times one horizon earlier, rounded up."""
    return times - horizon * (1 - _ROUNDING)


def horizon_splits(times: Array, horizon: float, count: int | None) -> list[Fold]:
    """Return at most `count` windows, spread over the later half of the rows, each with its past."""
    distinct = np.unique(times)
    span = distinct[-1] - distinct[0]
    if horizon >= span:
        raise RiskminError(
            f"A {setting('horizon')} of {horizon:g} leaves nothing to learn from, since the rows span "
            f"{span:g}: give a shorter one."
        )
    origins = np.searchsorted(distinct, distinct - horizon * (1 + _ROUNDING)).tolist()
    middle = int(np.searchsorted(distinct, np.median(times))) - 1
    windows: list[tuple[int, int]] = []
    end = len(distinct) - 1
    while end > 0 and (origins[end] >= middle or not windows):
        if origins[end] < end:
            windows.append((origins[end], end))
        end = min(origins[end], end - 1)
    if not windows:
        raise RiskminError(
            f"No row comes within a {setting('horizon')} of {horizon:g} after another: give one of "
            f"{np.diff(distinct).min():g} or more."
        )
    if count is None:
        rows = np.count_nonzero(times > distinct[windows[-1][0]]) / len(windows)
        count = int(np.clip(math.ceil(_WANTED_ROWS / rows), _FEWEST_WINDOWS, _MOST_WINDOWS))
    chosen = np.unique(np.linspace(0, len(windows) - 1, min(count, len(windows))).round().astype(int))
    splits = []
    for place in chosen[::-1]:
        origin, last = distinct[list(windows[place])]
        tested = (times > origin) & (times <= last)
        splits.append(Fold(np.flatnonzero(times <= origin), np.flatnonzero(tested)))
    return splits
