"""`kaplan_meier`: survival curves that assume no model, with their medians and the log-rank test."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from riskmin._names import check_number
from riskmin._types import Array
from riskmin.assessment.sample import encode, missing, numbers
from riskmin.data.alignment import check_orders
from riskmin.data.follow_up import ROUNDING, in_days
from riskmin.data.given import as_riskmin_error, read_weights
from riskmin.data.targets import declared_levels, read_survival
from riskmin.errors import RiskminError, setting
from riskmin.inference.bands import as_frame, check_band, read_times, steps_taken, with_band
from riskmin.inference.estimates import plain
from riskmin.inference.formats import FORMATS, CellGrid
from riskmin.inference.life_table import LifeTable, life_table
from riskmin.inference.log_rank import LogRankTest, log_rank, rows_by_code
from riskmin.inference.observations import complete_rows, gap_notes

_MOST_GROUPS = 200  # More are the values of a number, or the names of the rows.
_HALF = 1e-9  # A curve this near to one half is level at it.


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeier:
    """Kaplan and Meier's curves, one for each group.

    Attributes
    ----------
    groups : list
        The labels. Without groups there is one, "all".
    rows, events : ndarray
        Their numbers in each group.
    median, median_low, median_high : ndarray
        The time at which each curve, and each edge of its band, reaches one half; NaN if it never does.
    log_rank : LogRankTest or None
        It has `statistic`, `df` and `p_value`. None if there is only one group.
    level : float
        The confidence level of the bands.
    notes : list of str
    """

    groups: list[Any]
    log_rank: LogRankTest | None
    level: float
    notes: list[str]
    _tables: list[LifeTable] = field(kw_only=True)
    _band: str = field(kw_only=True)
    _in_days: bool = field(kw_only=True)
    _polars: bool = field(kw_only=True)

    @property
    def rows(self) -> Array:
        return np.array([table.stops.later[0] for table in self._tables])

    @property
    def events(self) -> Array:
        return np.array([table.events.later[0] for table in self._tables])

    @property
    def median(self) -> Array:
        return self._halfway("survival")

    @property
    def median_low(self) -> Array:
        return self._halfway("low")

    @property
    def median_high(self) -> Array:
        return self._halfway("high")

    @property
    def _origin(self) -> float:
        """The time at which the curves begin."""
        return min((table.starts.times[0] for table in self._tables if len(table.starts.times)), default=0.0)

    def to_frame(self, times: Any = None) -> Any:
        """Return the curves: `group`, `time`, `at_risk`, `events`, `survival`, `se`, `low` and `high`.

        Parameters
        ----------
        times : number or array, optional
            By default every time at which a row of the group ends. `events` counts all up to the time. Beyond
            a group's last row nobody is at risk, and its curve is level.
        """
        return as_frame(self._columns(times), self._polars)

    def to_dict(self, times: Any = None) -> dict[str, Any]:
        """Return plain lists and numbers, fit for JSON: what does not exist is None."""
        curves = self._columns(times)
        labels = [str(label) for label in curves.pop("group")]
        test = None
        if self.log_rank is not None:
            test = {name: plain(getattr(self.log_rank, name)) for name in ("statistic", "df", "p_value")}
        return {
            "groups": [str(label) for label in self.groups],
            **_listed(self._summary()),
            "log_rank": test,
            "curves": {"group": labels, **_listed(curves)},
            "level": self.level,
            "notes": list(self.notes),
        }

    def _columns(self, times: Any) -> dict[str, Any]:
        if times is None:
            curves = [self._curve(table, table.stops.times) for table in self._tables]
        else:
            wanted = read_times(times, self._in_days)
            curves = [self._curve(table, wanted) for table in self._tables]
        labels = [label for label, curve in zip(self.groups, curves, strict=True) for _ in curve["time"]]
        return {"group": labels} | {
            name: np.concatenate([curve[name] for curve in curves]) for name in curves[0]
        }

    def _curve(self, table: LifeTable, times: Array) -> dict[str, Array]:
        taken = steps_taken(table.times, times)
        survival = np.append(1, table.survival)[taken]
        error = np.sqrt(np.append(0, table.variances)[taken])
        return {
            "time": times,
            "at_risk": table.at_risk(times - ROUNDING * np.abs(times)),
            "events": table.events.later[0] - table.events.later[taken],
            **with_band(survival, error, self.level, self._band),
        }

    def _halfway(self, name: str) -> Array:
        """As in R, a curve that is level at one half has its median midway to the next event."""
        found = np.full(len(self.groups), np.nan)
        for group, table in enumerate(self._tables):
            values = self._curve(table, table.times)[name]
            reached = table.times[values <= 0.5 + _HALF]
            passed = table.times[values < 0.5 - _HALF]
            if len(reached):
                found[group] = np.mean([reached[0], *passed[:1]])
        return found

    def _summary(self) -> dict[str, Array]:
        columns = {"rows": self.rows, "events": self.events}
        if self.log_rank is not None:
            columns["expected"] = self.log_rank.expected
        return columns | {
            "median": self.median,
            "median_low": self.median_low,
            "median_high": self.median_high,
        }

    def _grid(self) -> CellGrid:
        columns = self._summary()
        tail = 50 * (1 - self.level)
        head = ["", *list(columns)[:-2], f"{tail:g}%", f"{100 - tail:g}%"]
        body = [
            [str(label), *("not reached" if math.isnan(value) else f"{value:.6g}" for value in values)]
            for label, *values in zip(self.groups, *columns.values(), strict=True)
        ]
        below = [f"Note: {note}" for note in self.notes]
        if self.log_rank is not None:
            below.insert(0, repr(self.log_rank))
        return CellGrid("Kaplan–Meier estimate", [[head], body], below)

    def __repr__(self) -> str:
        return FORMATS["text"](self._grid())

    def _repr_html_(self) -> str:
        return FORMATS["html"](self._grid())


def kaplan_meier(
    time: Any,
    event: Any,
    groups: Any = None,
    *,
    start: Any = None,
    strata: Any = None,
    sample_weight: Any = None,
    level: float = 0.95,
    band: str = "log",
) -> KaplanMeier:
    """Estimate each group's survival curve with a pointwise band, and test whether the groups differ.

    Rows with a missing value are dropped and counted.

    Parameters
    ----------
    time : array
        Numbers, or durations, which count days.
    event : array
        1 or True for an event, and 0 or False if the row was censored at its time.
    groups : array, optional
        Labels, each with a curve of its own.
    start : array, optional
        For delayed entry: a row is at risk only after its start.
    strata : array, optional
        Labels. The log-rank test compares the groups within each.
    sample_weight : array, optional
        Whole numbers of copies.
    level : float
        The confidence level.
    band : {"log", "log-log"}
        The scale on which the band is symmetric: R's default, or Stata's.

    Returns
    -------
    KaplanMeier

    Examples
    --------
    >>> curves = kaplan_meier([2, 3, 5, 7, 8], [1, 0, 1, 1, 0])
    >>> curves.median, curves.to_frame([4, 6])["survival"].round(3).tolist()
    (array([7.]), [0.8, 0.533])
    """
    level = check_number("level", level, 0, 1)
    check_band(band)
    optional = {"start": start, "groups": groups, "strata": strata, "sample_weight": sample_weight}
    given = {"time": time, "event": event} | {
        name: each for name, each in optional.items() if each is not None
    }
    check_orders(**given)
    columns, are_durations = _read(given)
    size = len(columns["time"])
    gaps = {name: missing(column) for name, column in columns.items()}
    weights = _copies(np.nan_to_num(columns.get("sample_weight", np.ones(size)), nan=1.0, posinf=np.inf))
    counts = Counter({name: int(np.count_nonzero(marks & (weights > 0))) for name, marks in gaps.items()})
    rows = complete_rows((weights > 0) & ~np.any(list(gaps.values()), axis=0), counts)
    notes = gap_notes(int(np.count_nonzero(weights)) - len(rows), weights, counts)
    y = _follow_up(columns, rows)
    weights = weights[rows]
    labels = ["all"]
    codes = np.zeros(len(rows), int)
    if groups is not None:
        labels, codes = _groups(columns["groups"][rows], declared_levels(groups))
    test = None
    if len(labels) > 1:
        layers = encode("strata", columns.get("strata", np.zeros(size))[rows])[1]
        test = log_rank(y, weights, codes, layers)
    elif strata is not None:
        raise RiskminError(
            f"Strata serve only the log-rank test, which needs two or more {setting('groups')}: give those, "
            f"or leave out {setting('strata')}."
        )
    tables = [life_table(y[own], weights[own]) for own in rows_by_code(codes)]
    notes += _cautions(labels, tables)
    polars = isinstance(time, pl.Series)
    return KaplanMeier(
        labels, test, level, notes, _tables=tables, _band=band, _in_days=are_durations, _polars=polars
    )


def _read(given: dict[str, Any]) -> tuple[dict[str, Array], bool]:
    """Return the columns, with NaN for a missing number, and whether the times were durations."""
    with as_riskmin_error():
        columns = {name: np.asarray(values) for name, values in given.items()}
    for name, column in columns.items():
        if column.ndim != 1 or not column.size:
            raise RiskminError(
                f"{name} must be a column with a value for each row, but it has shape {column.shape}."
            )
        if len(column) != len(columns["time"]):
            raise RiskminError(
                f"time has {len(columns['time'])} rows but {name} has {len(column)}: give one for each row."
            )
    are_durations = set()
    for name in columns.keys() & {"start", "time"}:
        columns[name], durations = in_days(columns[name])
        are_durations.add(durations)
    if len(are_durations) > 1:
        raise RiskminError("Of the start and the time only one is a duration: give both in one unit.")
    for name in ("start", "time", "event", "sample_weight"):
        if name in columns:
            columns[name] = numbers(name, columns[name])
    return columns, are_durations.pop()


def _copies(weights: Array) -> Array:
    weights = read_weights(weights, len(weights))
    if (weights % 1).any():
        raise RiskminError(
            f"Greenwood's errors and the log-rank test take {setting('sample_weight')} for numbers of "
            "copies, but it has fractions: for sampling weights, fit Cox's model to the groups."
        )
    return weights


def _follow_up(columns: dict[str, Array], rows: Array) -> Array:
    """Check the complete rows' times and events. The others stay, so that an error names the right row."""
    y = np.column_stack([columns[name] for name in ("start", "time", "event") if name in columns])
    harmless = np.zeros(y.shape)
    harmless[:, -2] = 1
    harmless[rows] = y[rows]
    return np.asarray(read_survival(harmless, len(y))[rows])


def _groups(values: Array, order: list[Any] | None) -> tuple[list[Any], Array]:
    distinct, codes = encode("groups", values)
    if len(distinct) > _MOST_GROUPS:
        raise RiskminError(
            f"There are {len(distinct):,} groups, too many for a curve each: merge them, or cut a number "
            "into a few ranges."
        )
    labels = distinct.tolist()
    if order is None:
        return labels, codes
    ordered = [label for label in order if label in labels]
    return ordered, np.array([ordered.index(label) for label in labels])[codes]


def _cautions(labels: list[Any], tables: list[LifeTable]) -> list[str]:
    notes = []
    if not any(len(table.times) for table in tables):
        notes.append("There is no event: every row is censored, so check that 1 stands for the event.")
    for label, table in zip(labels, tables, strict=True):
        ended = table.times[table.survival == 0]
        if len(ended) and ended[0] < table.stops.times[-1]:
            notes.append(
                f"The curve of {label!r} falls to 0 at {ended[0]:g}, when few rows had entered, and stays "
                "there: move the early starts to a later time, and drop the rows that end before it."
            )
    return notes


def _listed(columns: dict[str, Array]) -> dict[str, list[float | None]]:
    return {name: [plain(value) for value in column.tolist()] for name, column in columns.items()}
