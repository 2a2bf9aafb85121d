"""A data file as rows to learn from: features, target, weights and groups, and what was done to get them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.io import screening
from riskmin.io.columns import Reading, read_columns
from riskmin.io.encoder import TableEncoder
from riskmin.io.layout import Table
from riskmin.io.libsvm import LABEL, SparseTable
from riskmin.io.source import ReadOptions
from riskmin.io.targets import Origin, check_target, class_values, guess_task, spellings
from riskmin.io.words import count, match_names, quoted

# Tells the task from the target, and may add a note.
Guess: TypeAlias = Callable[[pl.Series, list[str]], str]


@dataclass(frozen=True)
class Roles:
    """The part that each column plays, under the names that the user typed."""

    target: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    groups: str | None = None
    weights: str | None = None

    def hints(self) -> list[str]:
        """Return names that the header should have."""
        return [name for name in (self.target, self.groups, self.weights, *self.columns, *self.drop) if name]


@dataclass(frozen=True)
class Rows:
    """The rows of a table that have a target and a weight, with their columns read."""

    written: Table
    positions: Array
    read: dict[str, pl.Series]
    readings: dict[str, Reading]
    weights: Array | None
    groups: Array | None


@dataclass(frozen=True)
class TrainingData:
    """What a fit needs. `X` is a typed Polars frame for a `TableEncoder`, or a sparse matrix."""

    X: Matrix
    y: Array
    task: str
    origin: Origin
    weights: Array | None
    groups: Array | None
    places: Table  # Has no columns, but knows each row's line.
    skipped: int
    notes: list[str]
    readings: Mapping[str, Reading]

    def encoder(self, **settings: Any) -> TableEncoder:
        """Return an encoder for `X`, whose columns have been screened already."""
        return _encoder(self.X, self.readings, **settings)


def _encoder(frame: pl.DataFrame, readings: Mapping[str, Reading], **settings: Any) -> TableEncoder:
    exact = [name for name in frame.columns if readings[name].match_case]
    return TableEncoder(columns=frame.columns, categorical=exact or None, **settings)


def usable_rows(
    table: Table,
    target: str,
    columns: Mapping[str, Reading | None],
    roles: Roles,
    options: ReadOptions,
    notes: list[str],
) -> Rows:
    """Read `columns`, the target among them, with weights and groups. Skip rows that cannot count."""
    weights_name = roles.weights and table.column(roles.weights, "--weights column")
    groups_name = roles.groups and table.column(roles.groups, "--groups column")
    wanted = dict(columns) | ({weights_name: None} if weights_name and weights_name not in columns else {})
    read = read_columns(
        table, wanted, notes, options, listed_columns(table, roles.categorical, "--categorical")
    )
    keep = read[target][1].is_not_null().to_numpy()
    if not keep.any():
        raise RiskminError(
            f"No row has a value in the target {target!r}: fill it in, or name another column."
        )
    if not keep.all():
        notes.append(f"Skipped {count(int((~keep).sum()), 'row')} without a value in the target {target!r}.")
    weights = groups = None
    if weights_name:
        column = read[weights_name][1]
        weights = column.to_numpy() if column.dtype == pl.Float64 else np.full(len(keep), np.nan)
        _refuse_rows(table, weights_name, keep & ~(weights >= 0), "a weight must be a number, 0 or more")
        if not (weights[keep] > 0).any():
            raise RiskminError(f"Every weight in {weights_name!r} is 0: give some rows a weight.")
        if zero := int((keep & (weights == 0)).sum()):
            notes.append(f"Skipped {count(zero, 'row')} with a weight of 0.")
        keep = keep & (weights > 0)
    if groups_name:
        exact = {groups_name: Reading(groups_name, "category", match_case=True)}
        column = read_columns(table, exact, notes)[groups_name][1]
        _refuse_rows(table, groups_name, keep & column.is_null().to_numpy(), "every row needs a group")
        groups = column.to_physical().fill_null(0).to_numpy().astype(np.int64)
    rows = Rows(
        table,
        np.arange(len(keep)),
        {name: column for name, (_, column) in read.items()},
        {name: reading for name, (reading, _) in read.items()},
        weights,
        groups,
    )
    return _some(rows, keep)


def _some(rows: Rows, keep: Array) -> Rows:
    if keep.all():
        return rows
    table = rows.written
    lines = np.arange(1, len(keep) + 1) if table.lines is None else table.lines
    return Rows(
        Table(table.frame.filter(keep), lines[keep]),
        rows.positions[keep],
        {name: column.filter(keep) for name, column in rows.read.items()},
        rows.readings,
        None if rows.weights is None else rows.weights[keep],
        None if rows.groups is None else rows.groups[keep],
    )


def _refuse_rows(table: Table, name: str, wrong: Array, rule: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        cell = table.frame[name][row]
        raise RiskminError(
            f"{name!r} has {quoted(['' if cell is None else cell])} on {table.place(row)}: {rule}."
        )


def training_data(
    source: Table | SparseTable,
    roles: Roles,
    task: str | Guess | None,
    options: ReadOptions,
    splits: bool = True,
) -> TrainingData:
    """Prepare a file for a fit, guessing the task if it is None. `splits` adds the checks for prediction."""
    sparse = isinstance(source, SparseTable)
    table = source.table if isinstance(source, SparseTable) else source
    notes = list(table.notes)
    if sparse and (roles.columns or roles.drop or roles.target not in (None, LABEL)):
        raise RiskminError("A LIBSVM file has no column names: leave out --target, --columns and --drop.")
    if not sparse and not roles.target:
        raise RiskminError(
            f"Name the column to predict with --target: one of {quoted(table.frame.columns, 30)}."
        )
    target = table.column(roles.target or LABEL, "target")
    names = [] if sparse else _feature_names(table, target, roles)
    rows = usable_rows(table, target, dict.fromkeys([target, *names]), roles, options, notes)
    if not sparse:
        names = names if roles.columns else screening.informative([rows.read[name] for name in names], notes)
        if not names:
            raise RiskminError(f"No column is left to learn from. {' '.join(notes)}")
    column = rows.read[target]
    if len(column) < 2:
        raise RiskminError("There is only one usable row: a fit needs more.")
    task = task if isinstance(task, str) else (task or guess_task)(column, notes)
    check_target(column, task)
    y = class_values(column) if task == "classification" else column.to_numpy()
    labels = spellings(y, rows.written.frame[target]) if task == "classification" else ()
    if isinstance(source, SparseTable):
        base, width = source.extent()
        X = source.matrix(base, width, notes)
        X = X if len(y) == X.shape[0] else X[rows.positions]
        if "qid" in table.frame.columns and not roles.groups:
            notes.append("Ignored qid; --groups qid keeps the rows of a query together.")
    else:
        base, X = None, pl.DataFrame([rows.read[name] for name in names])
        X = _screened(X, rows, y, task, notes) if splits else X
    notes += screening.order_notes(y, target) if splits else []
    origin = Origin(rows.readings[target], labels, base)
    places = Table(pl.DataFrame(), rows.written.lines)
    skipped = table.frame.height - len(y)
    return TrainingData(X, y, task, origin, rows.weights, rows.groups, places, skipped, notes, rows.readings)


def listed_columns(table: Table, typed: Sequence[str], flag: str) -> list[str]:
    """Return the columns that a repeated flag names. One value may hold several, between commas."""
    whole = match_names(typed, table.frame.columns)
    parts = (part for name in typed for part in ([name] if name in whole else name.split(",")))
    return list(dict.fromkeys(table.column(part.strip(), f"{flag} column") for part in parts if part.strip()))


def _feature_names(table: Table, target: str, roles: Roles) -> list[str]:
    chosen = listed_columns(table, roles.columns, "--columns")
    others = {flag: table.column(name, f"{flag} column") for flag, name in _extras(roles).items()}
    dropped = listed_columns(table, roles.drop, "--drop")
    if target in (*chosen, *dropped, *others.values()):
        raise RiskminError(
            f"{target!r} is the target: leave it out of --columns, --drop, --groups and --weights."
        )
    names = chosen or [name for name in table.frame.columns if name not in (target, *others.values())]
    names = [name for name in names if name not in dropped]
    if not names:
        raise RiskminError(f"There is no column but {target!r} to learn from: check --separator and --drop.")
    return names


def _extras(roles: Roles) -> dict[str, str]:
    return {flag: name for flag, name in (("--groups", roles.groups), ("--weights", roles.weights)) if name}


def _screened(frame: pl.DataFrame, rows: Rows, y: Array, task: str, notes: list[str]) -> pl.DataFrame:
    """Return the columns that give features, with notes from a trial encoding of the whole table."""
    trial = _encoder(frame, rows.readings, drop_first=True)
    features = trial.fit_transform(frame, sample_weight=rows.weights)
    if not trial._used():
        raise RiskminError(f"No column is left to learn from. {' '.join(notes + trial.notes_)}")
    frame = frame[list(trial._used())]
    notes += trial.notes_ + screening.gap_notes(frame, rows.written.frame)
    notes += screening.giveaway_notes(frame, y, task == "classification")
    notes += screening.repeat_notes(frame, y) if rows.groups is None else []
    notes += screening.rank_notes(features, trial.get_feature_names_out().tolist())
    return frame
