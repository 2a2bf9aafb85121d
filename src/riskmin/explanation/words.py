"""The words behind the contribution of a column of sentences.

The model reads a text through its scores, which are sums over its words, pairs of words and pieces of words.
Each of those terms is shared among the words of the text that have a part in it.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._threads import slices
from riskmin._types import Array, Matrix
from riskmin.model import Model
from riskmin.model.class_heads import OrderedHead
from riskmin.tables.coding import Coding
from riskmin.tables.text import TextFeatures

WORDS_NAMED = 3
_BLOCK_ROWS = 256  # A common word is in thousands of pairs, so a block's products are nearly dense.


def text_places(model: Model) -> list[int]:
    """Return the positions of the columns of sentences among the source columns."""
    encoder = model.encoder
    if not isinstance(encoder, Coding) or encoder.word_scores is None:
        return []
    return [place for place, part in enumerate(encoder.parts) if isinstance(part, TextFeatures)]


def strongest_words(model: Model, place: int, X: Any, contributions: Array, most: int) -> list[list[str]]:
    """Return each row's words that push most the way of its `contributions`, which are by row and output."""
    coding = model.encoder
    assert isinstance(coding, Coding) and coding.word_scores is not None
    part = coding.parts[place]
    texts = coding.shown(model.table(X), place).fill_null("").to_list()
    scores = coding.word_scores[coding.text_slices()[text_places(model).index(place)]]
    if isinstance(model.head, OrderedHead) and len(model.head.classes) == 2:
        contributions = model.head.direction * contributions
    named = []
    for some in slices(len(texts), _BLOCK_ROWS):
        terms = sparse.coo_array(part.matrix(texts[some], []))
        directions = contributions[some]
        if directions.shape[1] != scores.shape[1]:  # Scores for pairs of classes speak for themselves.
            directions = terms @ scores
        terms.data *= (scores[terms.col] * directions[terms.row]).sum(axis=1)
        named += _ranked(part, texts[some], terms.tocsr(), most)
    return named


def _ranked(part: TextFeatures, texts: Sequence[str], terms: Matrix, most: int) -> list[list[str]]:
    """Return the words whose shares of a text's `terms` are largest, if they are positive."""
    places: dict[str, int] = {}
    rows = [
        {places.setdefault(word, len(places)) for word in re.findall(r"\w+", text.lower())} for text in texts
    ]
    words = list(places)
    if not words:
        return [[] for _ in texts]
    uses = _marks(rows, len(words))
    parts = sparse.csr_array(part.matrix(words, []) > 0, dtype=float)
    in_grams = [{places[word] for word in gram.split() if word in places} for gram in part.words]
    parts = parts.maximum(_marks([*in_grams, *[set()] * len(part.pieces)], len(words)).T)
    sharers = uses @ parts
    sharers.data = 1 / sharers.data
    shares = sparse.csr_array(uses * ((terms * sharers) @ parts.T))
    ranked = []
    for start, stop in zip(shares.indptr, shares.indptr[1:], strict=False):
        found = zip(-shares.data[start:stop], (words[at] for at in shares.indices[start:stop]), strict=True)
        ranked.append([word for against, word in sorted(found)[:most] if against < 0])
    return ranked


def _marks(rows: list[set[int]], width: int) -> Matrix:
    starts = np.cumsum([0, *map(len, rows)])
    columns = np.array([column for row in rows for column in sorted(row)], int)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(rows), width))
