"""A fitted table encoder as data. It needs no scikit-learn, so that predicting starts quickly."""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.model.encoder import Encoder
from riskmin.profiles.seen import Seen
from riskmin.tables import limits
from riskmin.tables.columns import Reading, read_columns
from riskmin.tables.features import CategoryFeatures
from riskmin.tables.records import as_frame, few_records, has_names
from riskmin.tables.spellings import Spellings, worth_keeping
from riskmin.tables.table import Table
from riskmin.tables.words import count, match_names, quoted

# One split may leave every column constant. It gets a column of zeros, and a constant model.
CONSTANT = "(constant)"


@dataclass(frozen=True)
class Encoding(Encoder):
    """Each of the `parts` has a `reading`, gives `names`, and can `fill` a column or code one cell.

    `columns` are all those of the training table, and `spellings` what an export must know of their cells.
    `seen` summarizes their values.
    """

    parts: tuple[Any, ...]
    columns: Array
    spellings: Spellings = field(default_factory=dict)
    sparse_output: bool = False
    seen: Seen | None = field(default=None, compare=False)

    @property
    def readings(self) -> dict[str, Reading]:
        """The columns that give features, with how each is read."""
        return {part.reading.name: part.reading for part in self.parts}

    @property
    def categories(self) -> list[CategoryFeatures]:
        return [part for part in self.parts if isinstance(part, CategoryFeatures)]

    def column_names(self) -> list[str]:
        return list(self.readings) or [CONSTANT]

    def feature_names(self) -> list[str]:
        seen: Counter[str] = Counter()
        names = []
        for _, name in self._layout():
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return names

    def owners(self) -> Array:
        return np.array([owner for owner, _ in self._layout()])

    def _layout(self) -> list[tuple[int, str]]:
        """Return each feature's part and name."""
        features = [(owner, name) for owner, part in enumerate(self.parts) for name in part.names()]
        return features or [(0, CONSTANT)]

    def reference_notes(self) -> list[str]:
        """Name the categories that have no indicator, against which the others are measured."""
        references = [part.labels[0] for part in self.categories if part.skipped]
        return [f"Categories are measured against {quoted(references, 20)}."] if references else []

    def as_read(self, readings: Mapping[str, Reading], spellings: Spellings) -> Self:
        """Return this with how a file's columns were read, which the typed frame of the fit has hidden."""
        parts = tuple(replace(part, reading=readings[part.reading.name]) for part in self.parts)
        return replace(self, parts=parts, spellings=worth_keeping(spellings, parts))

    def transform(self, X: Any, notes: list[str]) -> Matrix:
        """A few plain records are quicker cell by cell than as a frame."""
        records = None if self.sparse_output else few_records(X)
        if records and (found := self._of_records(records, notes)) is not None:
            return found
        return self.encode(Table(self._frame(X)), notes)

    def encode(self, table: Table, notes: list[str]) -> Matrix:
        return self.fill(self._read(table, notes), table.frame.height, notes)

    def fill(self, read: Mapping[str, pl.Series], rows: int, notes: list[str]) -> Matrix:
        """Return the features of columns that were read as in training, under their names there."""
        if self.sparse_output:
            blocks = [part.compressed(read[part.reading.name], notes) for part in self.parts if part.names()]
            return sparse.hstack(blocks or [sparse.csr_array((rows, 1))], format="csr")
        matrix = np.zeros((rows, self.check_size(rows)))
        start = 0
        for part in self.parts:
            if width := len(part.names()):
                part.fill(read[part.reading.name], matrix[:, start : start + width], notes)
                start += width
        return matrix

    def shown(self, X: Any, place: int) -> pl.Series:
        """Return one of the `column_names` as it is read: numbers, dates or categories, with null in gaps."""
        table = Table(self._frame(X))
        part = self.parts[place]
        needed = needed_columns(table, [part.reading], self.columns.tolist())
        ((_, column),) = read_columns(table, needed, []).values()
        return part.shown(column) if isinstance(part, CategoryFeatures) else column

    def check_size(self, rows: int) -> int:
        """Refuse so many rows if their features would not fit, and return how many the parts fill."""
        width = max(1, sum(len(part.names()) for part in self.parts))
        if rows * (len(self.parts) if self.sparse_output else width) > limits.CELLS:
            widest = max(self.parts, key=lambda part: len(part.names())).reading.name
            raise RiskminError(
                f"{rows:,} rows of {width:,} features pass the limit of {limits.CELLS:,} cells: "
                f"use fewer rows at a time, or fewer columns (the widest is {widest!r})."
            )
        return width

    def _frame(self, X: Any) -> pl.DataFrame:
        if not has_names(X):
            raise RiskminError(
                f"TableEncoder takes a pandas or Polars data frame, or dicts, not this {type(X).__name__}."
            )
        return as_frame(X)

    def _read(self, table: Table, notes: list[str]) -> dict[str, pl.Series]:
        needed = needed_columns(table, list(self.readings.values()), self.columns.tolist())
        return {needed[name].name: column for name, (_, column) in read_columns(table, needed, notes).items()}

    def _of_records(self, records: list[dict[Any, Any]], notes: list[str]) -> Array | None:
        """Return None if a cell is absent, must be parsed or deserves a note."""
        values: list[float] = []
        for record in records:
            for part in self.parts:
                if (found := part.of_cell(record.get(part.reading.name, ...))) is None:
                    return None
                values += found
        return np.array(values or [0] * len(records), dtype=float).reshape(len(records), -1)


def needed_columns(
    table: Table, readings: Sequence[Reading], others: Sequence[str] = ()
) -> dict[str, Reading]:
    """Find each reading's column in a table, or name those that it lacks."""
    found = match_names((reading.name for reading in readings), table.frame.columns, others)
    lacking = [reading.name for reading in readings if reading.name not in found]
    if lacking:
        known = {*found.values(), *others}
        spare = [name for name in table.frame.columns if name not in known]
        near = difflib.get_close_matches(lacking[0], spare, n=1)
        raise RiskminError(
            f"The table lacks {count(len(lacking), 'column')} that the model needs: add {quoted(lacking, 12)}"
            + (f", or rename {near[0]!r}." if near else ".")
        )
    return {found[reading.name]: reading for reading in readings}
