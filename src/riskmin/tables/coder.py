"""The front end of the automatic models: any table as one array of source columns, and its text apart."""

import sys
from collections.abc import Sequence
from typing import Any, Self

import polars as pl

from riskmin._types import Array
from riskmin.data.features import Features
from riskmin.tables import screening
from riskmin.tables.codes import CategoryCodes, DateParts, NumberValues
from riskmin.tables.coding import Coding
from riskmin.tables.columns import Reading
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.encoding import Encoding
from riskmin.tables.missing import TARGET, Missing, MissingCodes
from riskmin.tables.records import as_frame, has_names
from riskmin.tables.table import Table
from riskmin.tables.text import TextFeatures

_LEAST_ROWS = 2  # A category of one row teaches nothing about another, and may name a person.


# `Features` are no frame, whatever output scikit-learn has been set to give.
class ColumnCoder(TableEncoder, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A `TableEncoder` that keeps each source column whole, and that reads sentences.

    It takes a frame, a dict of columns, a record, a list of records or an array. An array's columns are
    called x0, x1 and so on, and none of them is left out as an identifier. `time` names the column that
    orders the rows; without it, `notes_` says if one seems to.
    """

    encoding_: Coding
    _reads_text = True

    def __init__(
        self,
        *,
        columns: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        missing: Missing = None,
        time: str | None = None,
    ):
        self.columns = columns
        self.categorical = categorical
        self.missing = missing
        self.time = time

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn how to read and code each column."""
        frame = as_frame(X)
        self._named = has_names(X)
        columns = frame.columns if self.columns is None and not self._named else self.columns
        return self._fit(Table(frame), y, sample_weight, columns)

    def _completed(self, encoding: Encoding, missing: MissingCodes) -> Coding:
        return Coding(**vars(encoding), named=self._named, target_codes=missing.codes(TARGET))

    def _apply(self, X: Any, notes: list[str]) -> Features:
        return self.encoding_.code(X, notes)

    def _code_notes(self, used: pl.DataFrame, y: Any, missing: MissingCodes) -> list[str]:
        """The kernels can bend around a code, and the automatic model checks its own target."""
        return screening.code_notes(used, missing)

    def _learn(self, reading: Reading, column: pl.Series, weights: Array | None, notes: list[str]) -> Any:
        if reading.kind == "category":
            return CategoryCodes.learn(reading, column, weights, _LEAST_ROWS, sys.maxsize, False)
        if reading.kind == "number":
            return NumberValues.learn_fenced(reading, column, weights, notes)
        if reading.kind == "text":
            notes.append(f"Read {reading.name!r} as sentences, by their words and pieces of words.")
            return TextFeatures.learn(reading, column)
        return DateParts.learn(reading, column)
