"""The two views of a table for a model that was asked for by name. Both read it as the automatic one does."""

import sys
from dataclasses import replace
from typing import Any

import polars as pl

from riskmin._types import Array
from riskmin.tables.coder import ColumnCoder
from riskmin.tables.codes import NumberValues
from riskmin.tables.coding import Coding
from riskmin.tables.columns import Reading
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.encoding import Encoding
from riskmin.tables.missing import MissingCodes

_DENSE_INDICATORS = 400  # More are sparse.


class CodeView(ColumnCoder):
    """Numbers with their gaps, and codes, for trees. Those go by ranks, so no number is a stray."""

    def _code_notes(self, used: pl.DataFrame, y: Any, missing: MissingCodes) -> list[str]:
        missing.check_target(y)
        return super()._code_notes(used, y, missing)

    def _learn(self, reading: Reading, column: pl.Series, weights: Array | None, notes: list[str]) -> Any:
        if reading.kind == "number":
            return NumberValues.learn(reading, column, weights)
        return super()._learn(reading, column, weights, notes)


class IndicatorView(ColumnCoder):
    """What a `TableEncoder` gives, for any number of categories, and with sentences."""

    min_count = TableEncoder().min_count
    max_categories = sys.maxsize
    drop_first = False
    calendar = True

    def _completed(self, encoding: Encoding, missing: MissingCodes) -> Coding:
        indicators = sum(len(part.labels) for part in encoding.categories)
        return super()._completed(replace(encoding, sparse_output=indicators > _DENSE_INDICATORS), missing)

    def _code_notes(self, used: pl.DataFrame, y: Any, missing: MissingCodes) -> list[str]:
        return TableEncoder._code_notes(self, used, y, missing)

    def _learn(self, reading: Reading, column: pl.Series, weights: Array | None, notes: list[str]) -> Any:
        if reading.kind == "text":
            return super()._learn(reading, column, weights, notes)
        return TableEncoder._learn(self, reading, column, weights, notes)
