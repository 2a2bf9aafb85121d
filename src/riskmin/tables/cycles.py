"""The calendar in a column of dates: the weekday, the month and the hour, which come round again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.tables.columns import Reading
from riskmin.tables.dates import DAY
from riskmin.tables.features import NumberFeatures

CYCLES: dict[str, Callable[[Any], Any]] = {
    "weekday": lambda moments: (moments.astype("datetime64[D]").astype(int) + 3) % 7,  # Monday is 0.
    "month": lambda moments: moments.astype("datetime64[M]").astype(int) % 12 + 1,
    "hour": lambda moments: moments.astype("datetime64[h]").astype(int) % 24,
}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# NumPy's unit for one step of each cycle, and the name of each value.
_STEPS = {
    "weekday": ("D", dict(enumerate(_WEEKDAYS))),
    "month": ("M", dict(enumerate(_MONTHS, start=1))),
    "hour": ("h", {hour: str(hour) for hour in range(24)}),
}
_TURNS = 1.5  # In fewer turns of a cycle, its effects cannot be told from a trend.
_FILLED = 0.2  # The share of all steps that have a row. Office hours have that, and weekly figures do not.
_ROWS_A_VALUE = 4


@dataclass(frozen=True)
class Cycle:
    """Indicators of the `values` that training saw. Any other, and a gap, gets their training `shares`."""

    name: str
    values: Array
    shares: Array
    skipped: int  # 1 if the first value is the reference, which has no indicator.

    @classmethod
    def learn(cls, name: str, moments: Array, weights: Array, drop_first: bool) -> "Cycle | None":
        """Return None unless the moments go round the cycle closely enough to show its effects."""
        unit, labels = _STEPS[name]
        steps = moments.astype(f"datetime64[{unit}]").astype(np.int64)
        span = np.ptp(steps) + 1
        if span < _TURNS * len(labels) or pl.Series(steps).n_unique() < _FILLED * span:
            return None
        totals = np.bincount(CYCLES[name](moments), weights)
        values = np.flatnonzero(totals)
        if len(values) < 2 or max(len(moments), weights.sum()) < _ROWS_A_VALUE * len(values):
            return None
        return cls(name, values, totals[values] / totals.sum(), int(drop_first or len(values) == 2))

    def labels(self) -> list[str]:
        return [_STEPS[self.name][1][value] for value in self.values[self.skipped :].tolist()]

    @property
    def table(self) -> Array:
        """The features of each value of the cycle, and last those of a gap."""
        table = np.tile(self.shares, (max(_STEPS[self.name][1]) + 2, 1))
        table[self.values] = np.eye(len(self.values))
        return table[:, self.skipped :]

    def features(self, moments: Array) -> Array:
        return self.table[np.where(np.isnat(moments), -1, CYCLES[self.name](moments))]


@dataclass(frozen=True)
class DateFeatures(NumberFeatures):
    """The days since 1970, and then the indicators of each cycle."""

    cycles: tuple[Cycle, ...] = ()

    def names(self) -> list[str]:
        name = self.reading.name
        own = [f"{name} ({cycle.name})={label}" for cycle in self.cycles for label in cycle.labels()]
        return super().names() + own

    def fill(self, column: pl.Series, out: Array, notes: list[str]) -> None:
        first = len(super().names())
        super().fill(column, out[:, :first], notes)
        out[:, first:] = self._calendar(column.to_numpy())

    def of_cell(self, cell: Any) -> list[float] | None:
        if (days := self.plain(cell)) is None or days != days:
            return None
        moments = np.array([round(days * DAY)], "datetime64[s]")
        return [*(super().of_cell(cell) or ()), *self._calendar(moments)[0]]

    def _calendar(self, moments: Array) -> Array:
        return np.hstack([cycle.features(moments) for cycle in self.cycles])


def learn_dates(
    reading: Reading, column: pl.Series, weights: Array | None, drop_first: bool
) -> NumberFeatures | None:
    """Return the features of a column of dates, with whichever cycles it shows."""
    if (days := NumberFeatures.learn(reading, column, weights)) is None:
        return None
    moments = column.drop_nulls().to_numpy()
    weights = np.ones(len(moments)) if weights is None else weights[column.is_not_null().to_numpy()]
    cycles = tuple(filter(None, (Cycle.learn(name, moments, weights, drop_first) for name in CYCLES)))
    return DateFeatures(**vars(days), cycles=cycles) if cycles else days
