"""A data file as rows to learn from: features, target and side columns, and what was done to get them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import polars as pl

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError, setting
from riskmin.tables import grouping, identifiers, screening
from riskmin.tables.columns import CellOptions, Reading, read_columns
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.missing import REAL
from riskmin.tables.roles import SIDES, Roles, UsableRows, usable_rows
from riskmin.tables.sparse import LABEL, SparseTable
from riskmin.tables.spellings import Spellings, spellings_of
from riskmin.tables.table import Table
from riskmin.tables.targets import (
    Origin,
    check_target,
    class_values,
    guess_task,
    has_class_in_words,
    spellings,
)
from riskmin.tables.times import time_notes
from riskmin.tables.words import quoted, settings

# Tells the task from the target, and may add a note.
Guess: TypeAlias = Callable[[pl.Series, list[str]], str]


@dataclass(frozen=True)
class TrainingData:
    """What a fit needs. `X` is a typed Polars frame for a `TableEncoder`, or a sparse matrix."""

    X: Matrix
    y: Array
    task: str
    origin: Origin
    side: dict[str, Any]  # Weights, groups and the like, as arguments of `fit`.
    places: Table  # Has no columns, but knows each row's line.
    skipped: int
    notes: list[str]
    readings: Mapping[str, Reading]
    spellings: Spellings = field(default_factory=dict)
    unused: pl.DataFrame = field(default_factory=pl.DataFrame)  # As written: the columns that play no part.
    positions: Array | None = None  # Those of the rows in their file.

    def columns(self) -> dict[str, Any]:
        """Return the arguments that make an encoder take `X`, whose columns have been screened already."""
        return _columns(self.X, self.readings)

    @property
    def has_sentences(self) -> bool:
        return isinstance(self.X, pl.DataFrame) and pl.String in self.X.dtypes

    def encoder(self, **settings: Any) -> TableEncoder:
        return TableEncoder(**self.columns(), **settings)


def _columns(frame: pl.DataFrame, readings: Mapping[str, Reading]) -> dict[str, Any]:
    exact = [name for name in frame.columns if readings[name].match_case]
    return {"columns": frame.columns, "categorical": exact or None, "missing": REAL}


def training_data(
    source: Table | SparseTable,
    roles: Roles,
    task: str | Guess | None,
    options: CellOptions,
    splits: bool = True,
    automatic: bool = False,
    sentences: bool = False,
) -> TrainingData:
    """Prepare a file for a fit, guessing the task if it is None. `splits` adds the checks for prediction.

    The `automatic` models read sentences, and make their own notes on how they code the columns. So does any
    other model that is allowed `sentences` and finds some.
    """
    sentences = sentences or automatic
    sparse = isinstance(source, SparseTable)
    table = source.table if isinstance(source, SparseTable) else source
    notes = list(table.notes)
    if sparse and (roles.columns or roles.drop or roles.target not in (None, LABEL)):
        raise RiskminError(
            f"A LIBSVM file has no column names: leave out {settings('target', 'columns', 'drop')}."
        )
    if not sparse and not roles.target:
        raise RiskminError(
            f"Name the column to predict with {setting('target')}: one of {quoted(table.frame.columns, 30)}."
        )
    target = table.column(roles.target or LABEL, "target")
    names = [] if sparse else _feature_names(table, target, roles)
    if splits and task in (None, "classification") and _is_coded_with_words(table, target, options):
        roles = replace(roles, categorical=[*roles.categorical, target])
    rows = usable_rows(table, target, dict.fromkeys([target, *names]), roles, options, notes, sentences)
    rows.check_any(target)
    if splits and (ids := identifiers.recurring([rows.read[name] for name in names], notes)):
        roles = replace(roles, categorical=[*roles.categorical, *ids])
        rows = usable_rows(table, target, dict.fromkeys([target, *names]), roles, options, [], sentences)
    if not sparse and not roles.columns:
        names = identifiers.informative([rows.read[name] for name in names], notes, keep_counters=not splits)
        if not names:
            raise RiskminError(f"No column is left to learn from. {' '.join(notes)}")
    column = rows.read[target]
    missing = options.codes(table)
    missing.check(screening.numbers_of(column.to_frame()))
    if len(column) < 2:
        raise RiskminError("There is only one usable row: a fit needs more.")
    task = task if isinstance(task, str) else (task or guess_task)(column, notes)
    check_target(column, task)
    y = class_values(column) if task == "classification" else column.to_numpy()
    labels = spellings(y, rows.written.frame[target]) if task == "classification" else ()
    if isinstance(source, SparseTable):
        (base, width) = source.extent()
        indices = source.few_indices()
        X = source.matrix(base, width if indices is None else len(indices), notes, indices)
        X = X if len(y) == X.shape[0] else X[rows.positions]
        if "qid" in table.frame.columns and "groups" not in roles.side:
            notes.append(f"Ignored qid; {setting('groups', 'qid')} keeps the rows of a query together.")
    else:
        base = None
        indices = None
        X = pl.DataFrame([rows.read[name] for name in names])
        if automatic and all(feature.n_unique() < 2 for feature in X):
            raise RiskminError(f"No column is left to learn from: {quoted(X.columns)} never changes.")
        if automatic:
            notes += screening.code_notes(X, missing)
        else:
            missing.check(screening.numbers_of(X))
        notes += grouping.group_notes(X) if "groups" not in rows.side else []
        if splits and not automatic and pl.String not in X.dtypes:
            X = _encodable(X, rows, notes)
        notes += _warnings(X, rows, y, task) if splits else []
    notes += screening.order_notes(y, target) if splits else []
    named = roles.side_columns(table).items()
    side = {role: rows.readings.get(name, Reading(name, "category")) for role, name in named}
    screened = not missing.is_real(target)
    origin = Origin(rows.readings[target], labels, base, side=side, indices=indices, screened=screened)
    places = Table(pl.DataFrame(), rows.written.lines)
    skipped = table.frame.height - len(y)
    y, arguments = rows.with_events(y, target)
    written = spellings_of(rows.written.frame, [rows.read[name] for name in names])
    taken = {target, *roles.side_columns(table).values(), *(() if sparse else X.columns)}
    unused = pl.DataFrame([each for each in rows.written.frame if each.name not in taken])
    return TrainingData(
        X, y, task, origin, arguments, places, skipped, notes, rows.readings, written, unused, rows.positions
    )


def _is_coded_with_words(table: Table, target: str, options: CellOptions) -> bool:
    return has_class_in_words(table.frame[target], *read_columns(table, {target: None}, [], options)[target])


def _feature_names(table: Table, target: str, roles: Roles) -> list[str]:
    chosen = table.columns(roles.columns, "columns")
    others = roles.side_columns(table)
    dropped = table.columns(roles.drop, "drop")
    if target in (*chosen, *dropped, *others.values()):
        raise RiskminError(
            f"{target!r} is the target: leave it out of {settings('columns', 'drop', *others)}."
        )
    taken = [target, *(name for role, name in others.items() if not SIDES[role].feature)]
    names = chosen or [name for name in table.frame.columns if name not in taken]
    names = [name for name in names if name not in dropped]
    if not names:
        raise RiskminError(f"No column but {target!r} is left: check {settings('separator', 'drop')}.")
    return names


def _encodable(frame: pl.DataFrame, rows: UsableRows, notes: list[str]) -> pl.DataFrame:
    """Return the columns that give features, with notes from a trial encoding of the whole table."""
    trial = TableEncoder(**_columns(frame, rows.readings), drop_first=True)
    trial.set_output(transform="default")
    features = trial.fit_transform(frame, sample_weight=rows.side.get("sample_weight"))
    if not trial.encoding_.readings:
        raise RiskminError(f"No column is left to learn from. {' '.join(notes + trial.notes_)}")
    references = sum(len(part.labels) > 2 for part in trial.encoding_.categories)
    notes += trial.notes_ + screening.rank_notes(features, trial.get_feature_names_out().tolist(), references)
    return frame[list(trial.encoding_.readings)]


def _warnings(frame: pl.DataFrame, rows: UsableRows, y: Array, task: str) -> list[str]:
    notes = screening.gap_notes(frame, rows.written.frame)
    notes += screening.giveaway_notes(frame, y, task == "classification")
    notes += screening.repeat_notes(rows.written.frame, y) if "groups" not in rows.side else []
    return notes + (time_notes(frame, y) if "time" not in rows.side else [])
