"""A folder of Parquet files as rows that stay on the workers of a cluster.

A sample settles how the columns are read. The workers then apply that to each piece: for the automatic model
they keep the columns whole, and for any other they encode them as numbers.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._types import Array, Matrix
from riskmin.cluster.source import Source
from riskmin.cluster.summing import add_up
from riskmin.data.given import GivenRows
from riskmin.data.notes import Note, Topic, topic_of
from riskmin.errors import RiskminError
from riskmin.io.parquet import Piece, list_pieces
from riskmin.io.source import ReadOptions
from riskmin.tables import limits
from riskmin.tables.columns import Reading
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.encoding import Encoding
from riskmin.tables.identifiers import without_counters
from riskmin.tables.roles import SIDES, Roles, UsableRows, usable_rows
from riskmin.tables.table import Table
from riskmin.tables.targets import Origin, known_classes
from riskmin.tables.training import TrainingData, training_data
from riskmin.tables.words import count

_SAMPLE_ROWS = 100_000
_SAMPLE_CELLS = 5_000_000


class Folder(NamedTuple):
    """The `sample`, and the `source` of all usable `rows`. Any `encoder` has turned those into numbers."""

    sample: TrainingData
    source: Source
    rows: int
    encoder: TableEncoder | None


def _usable(
    piece: Piece, target: str, readings: dict[str, Reading | None], side: dict[str, str]
) -> tuple[pl.DataFrame, UsableRows]:
    table = Table(piece.read(), start=piece.start)
    try:
        return table.frame, usable_rows(table, target, readings, Roles(side=side), None, [])
    except RiskminError as error:
        raise RiskminError(f"In {piece.path!r}: {error}") from None


@dataclass(frozen=True)
class _Reader:
    """Reads a piece as the sample was read. Rows without a target or a weight are left out.

    The `features` stay columns of their own kind, unless an `encoding` takes their place.
    """

    origin: Origin
    classes: Array | None
    features: tuple[Reading, ...]
    encoding: Encoding | None

    def _rows(self, piece: Piece, features: tuple[Reading, ...]) -> UsableRows:
        origin = self.origin
        # Groups keep their labels, since numbers would differ from piece to piece.
        side = {role: reading for role, reading in origin.side.items() if SIDES[role].values}
        readings: dict[str, Reading | None] = {
            reading.name: reading for reading in (origin.target, *side.values(), *features)
        }
        return _usable(piece, origin.target.name, readings, {role: side[role].name for role in side})[1]

    def count(self, piece: Piece) -> int:
        return len(self._rows(piece, ()).positions)

    def _table(self, rows: UsableRows) -> Matrix:
        if self.encoding is not None:
            return self.encoding.encode(Table(rows.written.frame), [])
        frame = pl.DataFrame([rows.read[reading.name] for reading in self.features])
        if "time" in rows.side and (name := self.origin.side["time"].name) not in frame:
            frame = frame.with_columns(pl.Series(name, rows.side["time"]))
        # Each piece has an Enum of its own, and those cannot be joined.
        return frame.with_columns(each.cast(pl.Categorical) for each in frame if each.dtype == pl.Enum)

    def __call__(self, piece: Piece) -> GivenRows:
        target = self.origin.target
        rows = self._rows(piece, self.features)
        if not len(rows.positions):
            return GivenRows(np.zeros((0, 0)), np.zeros(0))
        column = rows.read[target.name]
        y = column.to_numpy() if self.classes is None else known_classes(column, self.classes, target)
        y, side = rows.with_events(y, target.name)
        groups = None
        if "groups" in self.origin.side:
            groups = rows.written.frame[self.origin.side["groups"].name].cast(pl.String).to_numpy()
        return GivenRows(self._table(rows), y, side.get("sample_weight"), groups, side.get("offset"))


def _draw(
    share: float, target: str, side: dict[str, str], numbered: tuple[int, Piece]
) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
    """Return a share of the rows, and one of each value of a target that may hold classes."""
    number, piece = numbered
    if side and target:  # Side columns are checked here, where a row still knows its place.
        frame, rows = _usable(piece, target, {target: None}, side)
        usable = rows.written.frame
    else:
        frame = usable = piece.read()
    drawn = frame.filter(np.random.default_rng(number).random(frame.height) < share)
    if not target or usable[target].n_unique() > limits.CLASSES + 1:
        return [drawn], []
    return [drawn], [usable.filter(usable[target].is_first_distinct())]


def _sample(pieces: list[Piece], share: float, target: str, side: dict[str, str]) -> pl.DataFrame:
    """Return a random share of the rows, and a row of any class that it lacks."""
    from dask.delayed import delayed

    numbered = [delayed(pair, traverse=False) for pair in enumerate(pieces)]
    drawn, firsts = add_up(partial(_draw, share, target, side), numbered)
    rows: pl.DataFrame = pl.concat([*drawn, *firsts], how="diagonal_relaxed")
    is_drawn = np.arange(rows.height) < sum(frame.height for frame in drawn)
    if len(firsts) == len(pieces) and rows[target].n_unique() <= limits.CLASSES + 1:
        is_drawn |= rows[target].is_first_distinct().to_numpy()
    return rows.filter(is_drawn)


def _sample_notes(data: TrainingData, settled: str, skipped: int) -> list[str]:
    notes = [f"A sample of {len(data.y):,} rows {settled}."]
    for note in map(Note.of, data.notes):
        if note.is_warning:
            notes.append(note)
        elif topic_of(note) is not Topic.OMITTED_ROWS:
            notes.append(f"In the sample: {note}")
    if skipped:
        notes.append(f"Skipped {count(skipped, 'row')} without a target or a weight.")
    return notes


def open_folder(
    path: str, roles: Roles, task: str | None, options: ReadOptions, automatic: bool, drop_first: bool
) -> Folder:
    """Sample a folder, and say how to read all of it. `drop_first` is for a model that is not `automatic`."""
    from dask.delayed import delayed

    pieces, columns = list_pieces(path)
    header = Table(pl.DataFrame(schema=dict.fromkeys(columns, pl.String)))
    target = roles.target and header.column(roles.target, "target")
    stored = sum(piece.length for piece in pieces)
    share = min(_SAMPLE_ROWS, _SAMPLE_CELLS / len(columns)) / stored
    frame = _sample(pieces, share, target or "", roles.side_columns(header))
    notes: list[str] = []
    if share < 1 and not roles.columns:
        frame = without_counters(frame, share, [*roles.hints(), *roles.categorical], notes)
    table = Table(frame, notes=notes)
    data = training_data(table, roles, task, options, automatic=automatic, sentences=automatic)
    classes = np.unique(data.y) if data.task == "classification" else None
    if automatic:
        encoder = None
        reader = _Reader(data.origin, classes, tuple(data.readings[name] for name in data.X.columns), None)
        settled = "settled what each column holds, and gives the figures for training rows and for a constant"
    else:
        encoder = data.encoder(drop_first=drop_first)
        encoder.fit(data.X, sample_weight=data.side.get("sample_weight"))
        encoder.encoding_ = encoder.encoding_.as_read(data.readings, data.spellings)
        reader = _Reader(data.origin, classes, (), encoder.encoding_)
        settled = "settled the categories and the values that fill gaps"
    lazy = [delayed(piece, traverse=False) for piece in pieces]
    read = delayed(reader, traverse=False)
    source = Source([read(piece) for piece in lazy])
    if share >= 1:
        return Folder(data, source, len(data.y), encoder)
    rows = add_up(reader.count, lazy)
    return Folder(replace(data, notes=_sample_notes(data, settled, stored - rows)), source, rows, encoder)
