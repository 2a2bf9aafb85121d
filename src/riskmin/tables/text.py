"""A column of sentences as TF-IDF weights of its words, its pairs of words and the pieces of its words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.tables.columns import Reading
from riskmin.tables.words import MISSING

# An n-gram of one row teaches nothing about another. The commonest are kept, to bound the model's size.
_LEAST_ROWS = 2
_MOST_GRAMS = 100_000

# The vocabulary is learned from about this many characters.
_SAMPLE_CHARACTERS = 5_000_000
# Pieces take about 25 bytes for each character. A larger column has enough rows to learn whole words from.
_PIECE_CHARACTERS = 20_000_000
_BLOCK_ROWS = 20_000


def _counter(**settings: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(dtype=np.float64, **settings)


def _words(vocabulary: Sequence[str] | None) -> Any:
    return _counter(token_pattern=r"\w+", ngram_range=(1, 2), vocabulary=vocabulary)


def _pieces(vocabulary: Sequence[str] | None) -> Any:
    return _counter(analyzer="char_wb", ngram_range=(2, 5), vocabulary=vocabulary)


def _count(counter: Any, texts: Sequence[str]) -> Matrix:
    """Count n-grams in each text. A counter without a vocabulary learns one."""
    count = counter.fit_transform if counter.vocabulary is None else counter.transform
    if counter.analyzer == "word":
        return sparse.csr_array(count(texts))
    # A piece never spans two tokens, so each distinct token is cut up once.
    seen: dict[str, int] = {}
    rows = [[seen.setdefault(token, len(seen)) for token in text.split()] for text in texts]
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    tokens = np.array([token for row in rows for token in row], dtype=np.int32)
    uses = sparse.csr_array((np.ones(len(tokens)), tokens, starts), shape=(len(rows), max(1, len(seen))))
    return uses @ sparse.csr_array(count(list(seen) or [""]))


def _learn(counter: Any, texts: Sequence[str]) -> tuple[tuple[str, ...], Array]:
    """Return the n-grams that recur, with their inverse document frequencies."""
    rows = np.bincount(_count(counter, texts).indices)
    kept = np.sort(np.argsort(-rows, kind="stable")[:_MOST_GRAMS])
    kept = kept[rows[kept] >= _LEAST_ROWS]
    return tuple(counter.get_feature_names_out()[kept]), 1 + np.log((1 + len(texts)) / (1 + rows[kept]))


@dataclass(frozen=True)
class TextFeatures:
    """Words and pairs of words, then pieces of two to five characters. Each half of a row has length 1/√2."""

    reading: Reading
    words: tuple[str, ...]
    pieces: tuple[str, ...]
    rarities: Array

    @classmethod
    def learn(cls, reading: Reading, column: pl.Series) -> "TextFeatures | None":
        """Return None for a column in which nothing recurs."""
        characters = int(column.str.len_chars().sum())
        texts = column.drop_nulls().gather_every(1 + characters // _SAMPLE_CHARACTERS).to_list()
        words, rarities = _learn(_words(None), texts)
        pieces, more = _learn(_pieces(None), texts) if characters <= _PIECE_CHARACTERS else ((), np.zeros(0))
        return cls(reading, words, pieces, np.concatenate([rarities, more])) if words or pieces else None

    def names(self) -> list[str]:
        """Name the dense features, of which there are none."""
        return []

    def of_cell(self, cell: Any) -> list[float] | None:
        return [] if isinstance(cell, str) and cell.strip() not in MISSING else None

    @cached_property
    def _halves(self) -> list[tuple[Any, Array]]:
        rarities = np.split(self.rarities, [len(self.words)])
        counters = (_words(self.words), _pieces(self.pieces))
        return [half for half in zip(counters, rarities, strict=True) if len(half[1])]

    def matrix(self, texts: Sequence[str], notes: list[str]) -> Matrix:
        """Return a sparse row for each text."""
        blocks = [
            sparse.hstack([self._weigh(*half, texts[at : at + _BLOCK_ROWS]) for half in self._halves])
            for at in range(0, len(texts), _BLOCK_ROWS)
        ]
        matrix = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks)
        if self.words and not (matrix.indices < len(self.words)).any() and any(texts):
            notes.append(f"{self.reading.name!r} held sentences in training, and has none of their words.")
        return matrix

    def _weigh(self, counter: Any, rarities: Array, texts: Sequence[str]) -> Matrix:
        counts = _count(counter, texts)
        counts.sort_indices()
        counts.data = (1 + np.log(counts.data)) * rarities[counts.indices]
        rows = np.repeat(np.arange(len(texts)), np.diff(counts.indptr))
        counts.data /= np.sqrt(np.bincount(rows, counts.data**2))[rows] * math.sqrt(len(self._halves))
        return counts
