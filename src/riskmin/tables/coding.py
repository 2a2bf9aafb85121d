"""The encoder of a model that reads its own table, as data. It turns sentences into scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.data.features import Features
from riskmin.data.monotone import monotone_signs
from riskmin.errors import RiskminError, setting
from riskmin.tables.codes import CategoryCodes, DateParts, NumberValues
from riskmin.tables.encoding import Encoding
from riskmin.tables.records import as_frame, has_names
from riskmin.tables.table import Table
from riskmin.tables.text import TextFeatures


@dataclass(frozen=True, kw_only=True)
class Coding(Encoding):
    """A model reads the values of `code`, and then each text's words times their `word_scores`.

    Those have a row for each word and a column for each output. They are a linear model's, which learns them
    from the rows that `code` gives. `named` says that the training table had names of its own, and
    `target_codes` stand for a missing target.
    """

    named: bool
    target_codes: tuple[str, ...] = ()
    word_scores: Array | None = None

    @cached_property
    def texts(self) -> list[TextFeatures]:
        return [part for part in self.parts if isinstance(part, TextFeatures)]

    @property
    def value_count(self) -> int:
        """The number of features before the scores of the texts."""
        return len(super()._layout())

    @property
    def levels(self) -> Array:
        """The number of categories of each of the coded values, and 0 for a number."""
        sizes: list[int] = []
        for part in self.parts:
            if isinstance(part, DateParts):
                sizes += part.levels
            elif isinstance(part, CategoryCodes):
                sizes.append(len(part.labels))
            else:
                sizes += [0] * len(part.names())
        return np.array(sizes or [0])

    def labels(self, feature: int) -> tuple[str, ...]:
        """Name each code of a category, as in `town=Bern`."""
        return tuple(self.parts[self.owners()[feature]].labels)

    def monotone_signs(self, monotone: Any) -> Array:
        """Return the direction of each of the coded values. A column that was left out has no effect."""
        columns = self.columns.tolist()
        kinds = [self.readings[name].kind if name in self.readings else "" for name in columns]
        by_column = monotone_signs(monotone, columns, len(columns), np.isin(kinds, ["category", "text"]))
        signs = np.zeros(self.value_count, np.int8)
        features = self._layout()[: len(signs)] if self.parts else []
        for feature, (owner, name) in enumerate(features):
            part = self.parts[owner]
            sign = by_column[columns.index(part.reading.name)] if by_column.any() else 0
            if name == part.reading.name:
                signs[feature] = sign
            elif sign and name != f"{part.reading.name} (missing)":
                raise RiskminError(
                    f"{setting('monotone')} names {part.reading.name!r}, whose weekday, month or hour "
                    "the model reads too: give the dates as a number of days."
                )
        return signs

    def without_fences(self, features: Array) -> "Coding":
        """Return the coding that takes no value of these features for a gap, however far out it is."""
        owners = self.owners()[: len(features)][features]
        parts = [
            replace(part, fences=(-np.inf, np.inf))
            if owner in owners and isinstance(part, NumberValues)
            else part
            for owner, part in enumerate(self.parts)
        ]
        return replace(self, parts=tuple(parts))

    def text_slices(self) -> list[slice]:
        """Return where each column of sentences lies in `Features.words`."""
        ends = np.cumsum([len(part.rarities) for part in self.texts]).tolist()
        return [slice(end - len(part.rarities), end) for part, end in zip(self.texts, ends, strict=True)]

    def code(self, X: Any, notes: list[str]) -> Features:
        """Return the rows of any table with their words, for a fit."""
        table = Table(self._frame(X))
        values, words = self._coded(self._read(table, notes), table.frame.height, notes)
        names = np.array(self.feature_names()[: self.value_count], dtype=object)
        return Features(values, self.levels, names, words)

    def with_text_scores(self, values: Array, words: Matrix | None) -> Matrix:
        """Return what a model reads of coded rows."""
        if words is None or self.word_scores is None:
            return values
        return self.side_by_side(values, self.text_scores(words))

    def text_scores(self, text: Matrix) -> Array:
        """Return the scores of each column of sentences, side by side."""
        assert self.word_scores is not None
        if len(self.texts) == 1:  # Cutting a sparse matrix takes longer than scoring a row.
            return np.asarray(text @ self.word_scores)
        return np.hstack([text[:, own] @ self.word_scores[own] for own in self.text_slices()])

    def side_by_side(self, values: Matrix, text_scores: Array) -> Matrix:
        if self.sparse_output:
            return sparse.hstack([values, sparse.csr_array(text_scores)], format="csr")
        return np.hstack([values, text_scores])

    def word_coefficients(self, coefficients: Array) -> tuple[list[str], Array]:
        """Return all words with their coefficients, given the `coefficients` of the texts' scores."""
        if self.word_scores is None:
            return [], coefficients
        names = [f"{part.reading.name}: {gram!r}" for part in self.texts for gram in part.words + part.pieces]
        blocks = zip(self.text_slices(), np.split(coefficients, len(self.texts)), strict=True)
        return names, np.vstack([self.word_scores[own] @ block for own, block in blocks])

    def fill(self, read: Mapping[str, pl.Series], rows: int, notes: list[str]) -> Matrix:
        return self.with_text_scores(*self._coded(read, rows, notes))

    def _layout(self) -> list[tuple[int, str]]:
        outputs = 0 if self.word_scores is None else self.word_scores.shape[1]
        texts = [(owner, part) for owner, part in enumerate(self.parts) if isinstance(part, TextFeatures)]
        scores = [(owner, f"{part.reading.name} (score)") for owner, part in texts for _ in range(outputs)]
        return super()._layout() + scores

    def _frame(self, X: Any) -> pl.DataFrame:
        frame = as_frame(X)
        names = self.columns.tolist()
        if not has_names(X) or not (self.named or set(self.readings) <= set(frame.columns)):
            if frame.width != len(names):
                raise RiskminError(
                    f"X has {frame.width} features, but riskmin is expecting {len(names)} features as "
                    "input: give it the columns of its training table, in their order."
                )
            frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
        if not frame.height:
            raise RiskminError("The table is empty: give at least one row.")
        return frame

    def _of_records(self, records: list[dict[Any, Any]], notes: list[str]) -> Array | None:
        if (values := super()._of_records(records, notes)) is None:
            return None
        texts = [[record[part.reading.name] for record in records] for part in self.texts]
        return np.asarray(self.with_text_scores(values, self._words(texts, notes)))

    def _coded(
        self, read: Mapping[str, pl.Series], rows: int, notes: list[str]
    ) -> tuple[Array, Matrix | None]:
        texts = [read[part.reading.name].fill_null("").to_list() for part in self.texts]
        return super().fill(read, rows, notes), self._words(texts, notes)

    def _words(self, columns: list[list[str]], notes: list[str]) -> Matrix | None:
        blocks = [part.matrix(texts, notes) for part, texts in zip(self.texts, columns, strict=True)]
        return sparse.hstack(blocks) if blocks[1:] else next(iter(blocks), None)
