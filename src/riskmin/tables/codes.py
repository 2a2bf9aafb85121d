"""Features that keep a source column whole: its values with their gaps, its codes, or its date parts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.tables.columns import Reading, as_floats
from riskmin.tables.cycles import CYCLES
from riskmin.tables.dates import DAY
from riskmin.tables.features import CategoryFeatures, NumberFeatures, plain_days
from riskmin.tables.strays import fences
from riskmin.tables.words import count, quoted

_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])

# A holiday is one day among 366, which no curve or bin sets apart. So a daily series of over two years also
# has its day of the year as a category.
CALENDAR_DAY = "calendar day"
CALENDAR_DAYS = 367  # The first stands for a gap.
_TWO_YEARS = np.timedelta64(730, "D")
_DAILY = 0.6  # The share of all days that have a row. Working days have that.


@dataclass(frozen=True)
class NumberValues(NumberFeatures):
    """The value, with NaN in its gaps. A stray one, outside the `fences`, is a gap in any row."""

    fences: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def learn_fenced(
        cls, reading: Reading, column: pl.Series, weights: Array | None, notes: list[str]
    ) -> "NumberValues | None":
        """Return None for a column with nothing to learn from."""
        if not column.count():
            return None
        limits = fences(column.to_numpy())
        if (strays := _strays(column, limits, notes)).any():
            column = column.set(pl.Series(strays), None)
        learned = cls.learn(reading, column, weights)
        return learned and replace(learned, fences=limits)

    def names(self) -> list[str]:
        return [self.reading.name]

    def fill(self, column: pl.Series, out: Array, notes: list[str]) -> None:
        if (strays := _strays(column, self.fences, notes)).any():
            out[strays] = np.nan
            out[~strays, 0] = self.checked(column.filter(~strays), notes)
        else:
            out[:, 0] = self.checked(column, notes)

    def of_cell(self, cell: Any) -> list[float] | None:
        value = self.plain(cell)
        if value is None or value < self.fences[0] or value > self.fences[1]:
            return None
        return [value]


def _strays(column: pl.Series, limits: tuple[float, float], notes: list[str]) -> Array:
    values = column.to_numpy()
    if (strays := (values < limits[0]) | (values > limits[1])).any():
        notes.append(
            f"{column.name!r} has {count(int(strays.sum()), 'value')} far outside the range of its ordinary "
            f"ones, such as {values[strays][0]:g}, taken as missing: check its units and decimal mark."
        )
    return np.asarray(strays)


@dataclass(frozen=True)
class CategoryCodes(CategoryFeatures):
    """The place of each row's category among `labels`, and −1 for one that has none."""

    def names(self) -> list[str]:
        return [self.reading.name]

    def fill(self, column: pl.Series, out: Array, notes: list[str]) -> None:
        out[:, 0] = self.places(column, notes)
        strangers = column.filter(np.isin(out[:, 0], (-1, self.other))).drop_nulls().cast(pl.String)
        in_words = self.keys and not _numbers(pl.Series(self.keys))
        if in_words and 0 < len(strangers) == column.count() == _numbers(strangers):
            raise RiskminError(
                f"The column {column.name!r} held categories such as {quoted(self.keys[:3])} in training, "
                f"but now holds numbers such as {strangers[0]}: write the categories there."
            )

    def of_cell(self, cell: Any) -> list[float] | None:
        return None if (place := self.plain(cell)) is None else [place]


def _numbers(text: pl.Series) -> int:
    return text.cast(pl.Float64, strict=False).count()


def _day_of_year(moments: Any) -> Any:
    """Count as in a leap year, so that a holiday has the same number in every year."""
    months = moments.astype("datetime64[M]")
    days = (moments.astype("datetime64[D]") - months).astype(int)
    return _DAYS_BEFORE_MONTH[months.astype(int) % 12] + days + 1


_CALENDAR = {**CYCLES, "day of year": _day_of_year, CALENDAR_DAY: _day_of_year}


def _cycles_of(moments: Array) -> list[str]:
    """Within one year, the day of the year says no more than the date."""
    span = np.ptp(moments)
    if span <= np.timedelta64(365, "D"):
        return list(CYCLES)
    days = pl.Series(moments.astype("datetime64[D]")).n_unique()
    if span < _TWO_YEARS or days < _DAILY * (span / np.timedelta64(1, "D")):
        return [*CYCLES, "day of year"]
    return list(_CALENDAR)


@dataclass(frozen=True)
class DateParts:
    """Days since 1970, and those of weekday, month, hour and day of year that varied in training."""

    reading: Reading
    cycles: tuple[str, ...]

    @classmethod
    def learn(cls, reading: Reading, column: pl.Series) -> "DateParts | None":
        """Return None for a column with nothing to learn from."""
        moments = column.drop_nulls().to_numpy()
        if not len(moments) or column.n_unique() < 2:
            return None
        return cls(reading, tuple(name for name in _cycles_of(moments) if np.ptp(_CALENDAR[name](moments))))

    @property
    def levels(self) -> list[int]:
        """The number of categories of each feature, and 0 for a number."""
        return [0, *(CALENDAR_DAYS * (cycle == CALENDAR_DAY) for cycle in self.cycles)]

    @property
    def labels(self) -> list[str]:
        """The names of the calendar days, as in `sold (calendar day)=12-25`."""
        days = np.datetime64("2000-01-01") + np.arange(CALENDAR_DAYS - 1)
        names = ["(missing)", *(str(day)[5:] for day in days)]
        return [f"{self.reading.name} ({CALENDAR_DAY})={name}" for name in names]

    def names(self) -> list[str]:
        return [self.reading.name, *(f"{self.reading.name} ({cycle})" for cycle in self.cycles)]

    def fill(self, column: pl.Series, out: Array, notes: list[str]) -> None:
        moments = column.to_numpy()
        out[:] = np.column_stack([as_floats(column), *(_CALENDAR[cycle](moments) for cycle in self.cycles)])
        out[np.isnat(moments)] = np.where(self.levels, 0, np.nan)

    def of_cell(self, cell: Any) -> list[float] | None:
        if self.reading.zone == "local" or (days := plain_days(cell)) is None:
            return None
        moment = np.datetime64(round(days * DAY), "s")
        return [days, *(_CALENDAR[cycle](moment) for cycle in self.cycles)]
