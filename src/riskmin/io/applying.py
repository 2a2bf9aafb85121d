"""Read a new file as a saved model's training file was read."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError, setting
from riskmin.io.files import read_file
from riskmin.io.source import ReadOptions
from riskmin.model import Encoder, Model
from riskmin.model.encoder import NumberColumns
from riskmin.tables.coding import Coding
from riskmin.tables.columns import Reading
from riskmin.tables.encoding import Encoding, needed_columns
from riskmin.tables.roles import SIDES, Roles, usable_rows
from riskmin.tables.sparse import LABEL, SparseTable
from riskmin.tables.table import Table
from riskmin.tables.targets import Origin, known_classes
from riskmin.tables.words import category_key, match_names


@dataclass(frozen=True)
class NewData:
    """A file's rows as a model's features. `side` holds weights, groups and offset, as arguments."""

    X: Matrix
    written: Table
    notes: list[str]
    y: Array | None
    side: dict[str, Any]


def read_new_data(model: Model, path: str, options: ReadOptions, roles: Roles, scored: bool) -> NewData:
    """Return every row of a file or, if they are to be `scored`, those that have a target."""
    encoder = model.encoder
    origin = model.origin
    readings, seen = _known_columns(encoder)
    target = roles.target or (origin.target.name if origin else None)
    source = read_file(path, options, [reading.name for reading in readings] + ([target] if target else []))
    table = source.table if isinstance(source, SparseTable) else source
    notes = list(table.notes)
    columns: dict[str, Reading] = {}
    if isinstance(source, SparseTable):
        if readings:
            raise RiskminError("The model was trained on a table, not a LIBSVM file: give it a table.")
        target = LABEL
    elif readings:
        columns = needed_columns(table, readings, [*seen, target or ""])
    else:
        columns = _by_position(table, encoder.feature_count(), origin, [target, *roles.side.values()], notes)
    wanted = dict(columns)
    if origin and all(SIDES[role].argument != "offset" for role in roles.side):
        # The offset is part of the model, unlike weights and groups, so it is looked for where it was.
        for role, reading in origin.side.items():
            if SIDES[role].argument == "offset":
                name = _side_column(table, role, reading)
                wanted[name], roles = reading, replace(roles, side={**roles.side, role: name})
    if origin and scored:  # So are a time's event, start and stratum.
        for role in {"event", "start", "strata"} & origin.side.keys() - roles.side.keys():
            roles = replace(roles, side={**roles.side, role: _side_column(table, role, origin.side[role])})
        # Related rows are one draw, as they were for the fit, if the table still tells which they are.
        for role in {"groups", "time"} & origin.side.keys() - roles.side.keys():
            for name in match_names([origin.side[role].name], table.frame.columns).values():
                roles = replace(roles, side={**roles.side, role: name})
    if scored:
        if not target:
            raise RiskminError(f"The model does not know its target's name: pass {setting('target')}.")
        if not (roles.target or isinstance(source, SparseTable)):
            needed_columns(table, [Reading(target, "number")], seen)
        target = table.column(target, "target")
        wanted[target] = origin.target if origin else _target_reading(target, model)
    rows = usable_rows(table, target if scored else None, wanted, roles, options, notes)
    table = rows.written
    read = rows.read
    y = None
    side = rows.side
    if scored and target:
        rows.check_any(target)
        if origin and origin.screened and read[target].dtype == pl.Float64:
            options.codes(table).check({target: read[target].to_numpy()})
        classes = model.classes
        y = (
            read[target].to_numpy()
            if classes is None
            else known_classes(read[target], classes, wanted[target])
        )
        y, side = rows.with_events(y, target)
    if isinstance(source, SparseTable):
        first = _first_index(source, origin, notes)
        indices = origin.indices if origin else None
        X = source.matrix(first, encoder.feature_count(), notes, indices)
        X = X if X.shape[0] == len(rows.positions) else X[rows.positions]
    else:
        typed = {reading.name: read[name].alias(reading.name) for name, reading in columns.items()}
        if isinstance(encoder, Encoding):
            X = encoder.fill(typed, table.frame.height, notes)
        else:
            X = _whole(pl.DataFrame(typed), table)
    if not isinstance(encoder, Encoding):
        X = encoder.transform(X, notes)
    return NewData(X, table, notes, y, side)


def _known_columns(encoder: Encoder) -> tuple[list[Reading], list[str]]:
    """Return how to read each column that the model needs by name, and all names of its training table."""
    if isinstance(encoder, Encoding):
        return list(encoder.readings.values()), encoder.columns.tolist()
    names = encoder.feature_names() if isinstance(encoder, NumberColumns) and encoder.named else []
    return [Reading(name, "number") for name in names], names


def _side_column(table: Table, role: str, reading: Reading) -> str:
    if found := match_names([reading.name], table.frame.columns):
        return found[reading.name]
    raise RiskminError(
        f"The model was fitted with {setting(role, reading.name)}, and the table lacks that column: "
        f"add it, or name another with {setting(role)}."
    )


def _by_position(
    table: Table, width: int, origin: Origin | None, others: list[str | None], notes: list[str]
) -> dict[str, Reading]:
    if origin is not None:
        raise RiskminError("The model was trained on a LIBSVM file: give it one with index:value pairs.")
    taken = [table.column(name) for name in others if name]
    names = [name for name in table.frame.columns if name not in taken]
    if len(names) != width:
        raise RiskminError(
            f"The model was fitted on {width} columns without names, and the table has "
            f"{len(names)}: give it exactly those, in their order."
        )
    notes.append("The model has no column names, so the columns were taken in their order.")
    return {name: Reading(name, "number") for name in names}


def _first_index(source: SparseTable, origin: Origin | None, notes: list[str]) -> int:
    if origin is not None and origin.first_index is not None:
        return origin.first_index
    base = source.extent()[0]
    notes.append(f"The model was not trained on a LIBSVM file: took index {base} for its first feature.")
    return base


def _target_reading(name: str, model: Model) -> Reading:
    classes = model.classes
    codes = model.encoder.target_codes if isinstance(model.encoder, Coding) else ()
    if classes is None or classes.dtype.kind in "iuf":
        return Reading(name, "number", missing=codes)
    keys = {category_key(str(label)) for label in classes}
    return Reading(name, "category", match_case=len(keys) < len(classes), missing=codes)


def _whole(frame: pl.DataFrame, table: Table) -> Array:
    for column in frame:
        if column.null_count():
            place = table.place(int(column.is_null().arg_true()[0]))
            raise RiskminError(
                f"{column.name!r} has no number on {place}, and the model cannot fill gaps: fill it."
            )
    return frame.to_numpy()
