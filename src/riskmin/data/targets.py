"""Targets that are more than numbers or labels: classes in an order, and times that may be censored."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.data.follow_up import in_days, tie_rounded
from riskmin.data.given import as_riskmin_error, read_numbers
from riskmin.errors import RiskminError, setting

MOST_CLASSES = 200  # More are taken only where they recur.


def check_class_count(classes: int, rows: int) -> None:
    """Refuse labels that name their rows: nothing can be learned from them, and trying takes long."""
    if classes > max(MOST_CLASSES, rows / 2):
        raise RiskminError(
            f"y has {classes:,} classes in {rows:,} rows, too few rows for each to learn from: "
            "merge classes, or use a regressor if they are numbers."
        )


def declared_levels(y: Any) -> list[Any] | None:
    """Return the classes of an ordered pandas Categorical or of a Polars Enum, the lowest first."""
    dtype: Any = getattr(y, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        return list(dtype.categories.to_list())
    return None


def level_order(classes: Array, codes: Array, rows: Array, levels: Sequence[Any] | None) -> Array:
    """Return what puts sorted `classes` in the order of `levels`. The caller's `rows` have the `codes`."""
    labels = classes.tolist()
    if levels is None:
        if len(labels) > 2 and isinstance(labels[0], str):
            cure = setting(
                "loss", "ordinal:levels=[low,mid,high]", python="Ordinal(levels) or an ordered Categorical"
            )
            raise RiskminError(
                f"Classes such as {labels[0]!r} are text, which has no order: give it with {cure}."
            )
        return np.arange(len(labels))
    places = {level: place for place, level in enumerate(levels)}
    if (strangers := np.array([label not in places for label in labels])[codes]).any():
        row = int(strangers.argmax())
        raise RiskminError(
            f"y has {labels[codes[row]]!r} in row {rows[row]}, which is not among the levels {list(levels)}: "
            "add it to them, or mend the row."
        )
    return np.argsort([places[label] for label in labels])


def read_survival(y: Any, rows: int) -> Array:
    """Return the columns time and event, or start, stop and event, from those or from records."""
    with as_riskmin_error():
        table = in_days(y)[0]
    if table.dtype.names and len(table.dtype.names) in (2, 3):
        *fields, event = sorted(table.dtype.names, key=lambda name: table.dtype[name].kind == "b")
        table = np.column_stack([*(in_days(table[name])[0] for name in fields), table[event]])
    if table.shape[1:] == (3,):
        return _read_intervals(table, rows)
    if table.shape[1:] != (2,):
        raise RiskminError(
            f"y must have two columns, the time and the event (1, or 0 if censored), not the shape "
            f"{table.shape}: pass np.column_stack([time, event]), or three with the start before them."
        )
    times = read_numbers("The time", table[:, 0], rows)
    events = read_numbers("The event", table[:, 1], rows)
    _check_events(events, times, "put the time first and the event second")
    if (wrong := times < 0).any():
        raise RiskminError(
            f"The time is negative, {times[wrong.argmax()]:g}, in row {wrong.argmax()}: count it from the "
            "start of follow-up, or drop that row."
        )
    return np.column_stack([tie_rounded(times), events])


def _read_intervals(table: Array, rows: int) -> Array:
    starts = read_numbers("The start", table[:, 0], rows)
    stops = read_numbers("The stop", table[:, 1], rows)
    events = read_numbers("The event", table[:, 2], rows)
    _check_events(events, stops, "put the three columns in the order start, stop, event")
    times = tied_intervals(np.column_stack([starts, stops]), "row {}".format)
    return np.column_stack([times, events])


def _check_events(events: Array, times: Array, if_swapped: str) -> None:
    if (wrong := ~np.isin(events, (0, 1))).any():
        cure = if_swapped if np.isin(times, (0, 1)).all() else "write 1 for an event, 0 if censored"
        raise RiskminError(f"The event is {events[wrong.argmax()]:g} in row {wrong.argmax()}: {cure}.")


def tied_intervals(times: Array, place: Callable[[int], str]) -> Array:
    """Return starts and stops without their rounding, and refuse an empty interval. `place` names a row."""
    times = tie_rounded(times.ravel()).reshape(-1, 2)
    if (empty := times[:, 0] >= times[:, 1]).any():
        row = int(empty.argmax())
        others = f", nor in {empty.sum() - 1:,} more" if empty.sum() > 1 else ""
        cure = "drop such rows, or move the stop a little later"
        if empty.all():
            cure = "give the start, the stop and the event in that order"
        raise RiskminError(
            f"The start, {times[row, 0]:.10g}, is not before the stop, {times[row, 1]:.10g}, in {place(row)}"
            f"{others}. A row is at risk after its start and up to its stop: {cure}."
        )
    return times
