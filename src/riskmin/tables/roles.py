"""The part that each column of a table plays, and the rows that can count."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.data.notes import Note, Topic
from riskmin.data.targets import tied_intervals
from riskmin.errors import RiskminError, setting
from riskmin.tables.columns import CellOptions, Reading, as_floats, read_columns
from riskmin.tables.outcomes import check_na_class, check_uncensored
from riskmin.tables.table import Table
from riskmin.tables.words import count, quoted


class Side(NamedTuple):
    """A role for a column that tells more about each row, and the `argument` of `fit` that it fills.

    `values` gives null for a cell that breaks the `rule`. Without it, the cells are labels.
    """

    argument: str
    rule: str
    values: Callable[[pl.Series], pl.Series] | None = None
    feature: bool = False  # Whether the model may learn from the column too.
    words: Mapping[str, str] = {}  # In lower case, with the numbers that they stand for.


SIDES = {
    "weights": Side("sample_weight", "a weight must be a number, 0 or more", lambda x: x.set(x < 0, None)),
    "groups": Side("groups", "every row needs a group"),
    "offset": Side("offset", "an offset must be a number", lambda x: x),
    "exposure": Side("offset", "an exposure must be a positive number", lambda x: x.set(x <= 0, None).log()),
    "time": Side("time", "every row needs its time, as a date or a number", lambda x: x, feature=True),
    "strata": Side("strata", "every row needs a stratum"),
    "start": Side("start", "a start must be a number", lambda x: x),
    "event": Side(
        "event",
        "an event must be 1 (or true, or yes), or 0 if the time is censored",
        lambda x: x.set((x != 0) & (x != 1), None),
        words={"true": "1", "yes": "1", "false": "0", "no": "0"},
    ),
}


@dataclass(frozen=True)
class Roles:
    """The part that each column plays, under the names that the user typed. `side` has keys of `SIDES`."""

    target: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    side: Mapping[str, str] = field(default_factory=dict)

    def hints(self) -> list[str]:
        """Return names that the header should have."""
        return [name for name in (self.target, *self.side.values(), *self.columns, *self.drop) if name]

    def side_columns(self, table: Table) -> dict[str, str]:
        """Return the table's spelling of each side column, by role."""
        return {role: table.column(name, f"{setting(role)} column") for role, name in self.side.items()}


@dataclass(frozen=True)
class UsableRows:
    """The rows of a table that can count, with their columns read. `side` holds arguments of `fit`."""

    written: Table
    positions: Array
    read: dict[str, pl.Series]
    readings: dict[str, Reading]
    side: dict[str, Array]

    def check_any(self, target: str) -> None:
        if not len(self.positions):
            weight = " and a weight above 0" * ("sample_weight" in self.side)
            raise RiskminError(
                f"No row has a value in the target {target!r}{weight}: fill it in, or name another column."
            )

    def with_events(self, y: Array, target: str) -> tuple[Array, dict[str, Array]]:
        """Return y and the arguments of `fit`. A start and an event are none of those, but columns of y."""
        side = dict(self.side)
        if "event" not in side:
            if "start" in side:
                raise RiskminError(
                    f"A {setting('start')} needs {setting('event')}: name the column of events."
                )
            return y, side
        if "start" in side:
            times = tied_intervals(np.column_stack([side.pop("start"), y]), self.written.place)
            return np.column_stack([times, side.pop("event")]), side
        if (y < 0).any():
            row = int((y < 0).argmax())
            raise RiskminError(
                f"{target!r} has {y[row]:g} on {self.written.place(row)}: a time must be 0 or more."
            )
        return np.column_stack([y, side.pop("event")]), side


def usable_rows(
    table: Table,
    target: str | None,
    columns: Mapping[str, Reading | None],
    roles: Roles,
    options: CellOptions | None,
    notes: list[str],
    sentences: bool = False,
) -> UsableRows:
    """Read `columns`, any target among them, and the side columns. Skip rows without target or weight."""
    names = roles.side_columns(table)
    wanted = {name: None for role, name in names.items() if SIDES[role].values} | dict(columns)
    categorical = table.columns(roles.categorical, "categorical")
    read = read_columns(table, wanted, notes, options, categorical, sentences)
    if target and read[target][0].kind == "text":  # A label is a label, however many words it has.
        read |= read_columns(table, {target: None}, notes)
    if target and not columns[target]:
        check_na_class(table, target, read[target][1], read[target][0].missing)
    if target:
        check_uncensored(table, target, read[target][1], read[target][0].missing)
    keep = read[target][1].is_not_null().to_numpy() if target else np.full(table.frame.height, True)
    if not keep.all():
        skipped = count(int((~keep).sum()), "row")
        notes.append(Note(f"Skipped {skipped} without a value in the target {target!r}.", Topic.OMITTED_ROWS))
    side: dict[str, Array] = {}
    for role in filter(
        names.__contains__, SIDES
    ):  # Weights come first: a row without one needs nothing else.
        name = names[role]
        (argument, rule, convert, _, words) = SIDES[role]
        if convert is None:
            exact = {name: Reading(name, "category", match_case=True)}
            column = read_columns(table, exact, notes)[name][1]
            # A model remembers its strata by name. Groups need only be told apart.
            column = column.cast(pl.String) if role == "strata" else column.to_physical().cast(pl.Int64)
        else:
            column = convert(_numbers(read[name][1], table.frame[name], words))
        if (wrong := keep & column.is_null().to_numpy()).any():
            row = int(wrong.argmax())
            cell = table.frame[name][row]
            raise RiskminError(
                f"{name!r} has {quoted(['' if cell is None else cell])} on {table.place(row)}: {rule}."
            )
        values = column.fill_null(strategy="zero").to_numpy()
        side[argument] = side[argument] + values if argument in side else values
        if role == "weights" and (zero := keep & (side[argument] == 0)).any():
            notes.append(
                Note(f"Skipped {count(int(zero.sum()), 'row')} with a weight of 0.", Topic.OMITTED_ROWS)
            )
            keep = keep & ~zero
    whole = keep.all()
    return UsableRows(
        table if whole else table.filter(keep),
        np.flatnonzero(keep),
        {name: column if whole else column.filter(keep) for name, (_, column) in read.items()},
        {name: reading for name, (reading, _) in read.items()},
        {argument: values[keep] for argument, values in side.items()},
    )


def _numbers(read: pl.Series, written: pl.Series, words: Mapping[str, str]) -> pl.Series:
    """Return a column's numbers. If it was not read as numbers, the gaps are the cells that are to blame."""
    if read.dtype in (pl.Float64, pl.Datetime):
        return pl.Series(as_floats(read), nan_to_null=True)
    return (
        written.cast(pl.String)
        .str.strip_chars()
        .str.to_lowercase()
        .replace(dict(words))
        .cast(pl.Float64, strict=False)
    )
