"""Titles among the rows. Under one title they are pages of a table, and under several they are not."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.tables.table import FIGURES
from riskmin.tables.words import MISSING, MISSING_AMONG_NUMBERS, name_key, quoted

_PAGE = re.compile(r"page \d+( ?(of|/) ?\d+)?|cont(inued|'d)", re.IGNORECASE)
_MOST_TITLES = 1_000  # Lines that are looked at. More are rows with gaps.
_TITLE_LINES = 4  # A title, a subtitle and so on.
_FEWEST_COLUMNS = 3  # In a narrower table, a row with one gap looks like a title.


def title_rows(
    cells: pl.DataFrame,
    lines: Array,
    rows: Array,
    filled: Array,
    repeats: Array,
    above: Sequence[tuple[str, ...]],
    numeric: Sequence[bool],
    is_remark: Callable[[str], bool],
) -> Array:
    """Mark those of the `rows` that repeat a title from `above` the header. Refuse any other title.

    `filled` counts their cells, `repeats` marks those that repeat the header, and `numeric` the columns that
    hold figures.
    """
    used = int(filled.max())
    sparse = (filled == 1) | (3 * filled <= used)
    titles = np.zeros(len(rows), bool)
    if used < 2 or not sparse.any():
        return titles
    seen = {"", *map(_key, above)}
    after_blank = np.append(False, np.diff(rows) > 1)
    new: dict[int, str] = {}
    starts = np.flatnonzero(sparse & ~np.append(False, sparse[:-1]))
    ends = np.flatnonzero(sparse & ~np.append(sparse[1:], False)) + 1
    has_few_blanks = after_blank.sum() <= 2 * len(starts)  # Some files have one after every row.
    for start, end in zip(starts[:_MOST_TITLES].tolist(), ends.tolist(), strict=False):
        for at in range(max(start, end - _TITLE_LINES), end):
            row = cells.row(int(rows[at]))
            column, text = next((column, cell) for column, cell in enumerate(row) if cell)
            is_words = not FIGURES.fullmatch(text) and not _is_gap(text)
            is_out_of_place = is_words and numeric[column]
            if end == len(rows):  # The last page ends as the others did.
                titles[at] = titles.any() and is_remark(text)
                continue
            if repeats[end]:
                is_title = is_out_of_place or after_blank[start] or bool(above)
            else:
                is_apart = after_blank[start] and has_few_blanks
                is_title = is_words and used >= _FEWEST_COLUMNS and (is_out_of_place or is_apart)
                is_title = is_title and filled[at] == 1 and column == _first_filled(cells, int(rows[end]))
            titles[at] = is_title and (repeats[end] or _key(row) in seen)
            if is_title and not is_remark(text) and _key(row) not in seen:
                new[int(lines[rows[at]])] = text
    # One stray line is no second table, unless a title or a header says so.
    if len(set(new.values())) > 1 or (new and (above or repeats.any())):
        places = ", ".join(f"{line:,}" for line in list(new)[:8]) + ", …" * (len(new) > 8)
        raise RiskminError(
            f"The file holds several tables: other titles, such as {quoted(new.values(), 2)}, start on "
            f"line{'s' * (len(new) > 1)} {places}. Keep one table, or put each title in a column of its rows."
        )
    return titles


def _key(row: tuple[str, ...]) -> str:
    return re.sub(r"\W", "", name_key(_PAGE.sub("", " ".join(row))))


def _is_gap(text: str) -> bool:
    return text in MISSING or text.lower() in MISSING_AMONG_NUMBERS


def _first_filled(cells: pl.DataFrame, row: int) -> int:
    return next(column for column, cell in enumerate(cells.row(row)) if cell)
