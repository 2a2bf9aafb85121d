"""Tell a column of sentences from one of categories, names or identifiers."""

import polars as pl

_SAMPLE = 1_000
# Scripts without spaces have about a word in two characters.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}|\b\p{L}[\p{L}\p{M}']*\b"
_CAPITALIZED = r"\b\p{Lu}[\p{L}']*\b"

# Words in a cell, on average. Names and addresses are short, and nearly all of their words have capitals.
_SENTENCE_WORDS = 3
_NAME_WORDS = 6
_NAME_CAPITALS = 0.7

# A few phrases that recur, such as the answers to a survey, are categories.
_FEW_PHRASES = 10
_MANY_PHRASES = 1_000
_ROWS_A_PHRASE = 5


def holds_sentences(column: pl.Series) -> bool:
    """Say whether a column of text has many different cells, of several words each."""
    text = column.drop_nulls()
    if text.n_unique() <= max(_FEW_PHRASES, min(_MANY_PHRASES, len(text) / _ROWS_A_PHRASE)):
        return False
    sample = text.gather_every(max(1, len(text) // _SAMPLE))
    words, capitals = (sample.str.count_matches(each).to_numpy().mean() for each in (_WORD, _CAPITALIZED))
    return bool(words >= (_NAME_WORDS if capitals > _NAME_CAPITALS * words else _SENTENCE_WORDS))
