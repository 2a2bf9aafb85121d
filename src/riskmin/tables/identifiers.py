"""Columns that name rows, or things with several rows, and do not measure them."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from riskmin.data.notes import Note
from riskmin.errors import setting
from riskmin.tables.words import match_names

ID_NAME = re.compile(r"(?i:(^|[\W_])id$|^id[\W_])|[a-z]I[dD]$")
# The last two are the names that pandas gives to its index in a file.
_IDENTIFIER_NAME = re.compile(
    ID_NAME.pattern + r"|(?i:^(index|rownames?|row_?(no|number))$)|^(Unnamed: 0|__index_level_0__)$"
)
# Counting from 1 is what these measure.
COUNTER_NAME = re.compile(
    r"t|time|trend|period|day|week|month|quarter|year|age|rank|size|dose", re.IGNORECASE
)
_ROW_NUMBERS = "its values run like row numbers"
_FEW_VALUES = 20  # So few are categories as soon as any recurs.


def recurring(columns: Sequence[pl.Series], notes: list[str]) -> list[str]:
    """Return the columns of numbers that name things with several rows each, and so hold categories."""
    names = []
    for column in columns:
        if column.dtype != pl.Float64 or not ID_NAME.search(column.name) or (column % 1 != 0).any():
            continue
        distinct = column.drop_nulls().n_unique()
        if distinct > 2 and not _hardly_recurs(distinct, column.count()):
            names.append(column.name)
            notes.append(f"Read {column.name!r} as {distinct:,} categories, since it is an id that recurs.")
    return names


def _hardly_recurs(distinct: int, present: int) -> bool:
    return distinct == present or distinct > max(_FEW_VALUES, present / 2)


def informative(columns: Sequence[pl.Series], notes: list[str], keep_counters: bool = False) -> list[str]:
    """Return the names of all columns but row numbers and identifiers.

    With `keep_counters`, as in a designed experiment, counting 0, 1, 2… is no reason by itself.
    """
    # pandas and R save their index as a first column without a name.
    unnamed = [column.name for column in columns if re.fullmatch(r"column\d+", column.name)]
    reasons = {
        each.name: _identifies_rows(each, unnamed == ["column1"] == [each.name], keep_counters)
        for each in columns
    }
    alone = all(reasons.values())
    kept = []
    for column in columns:
        name = column.name
        reason = reasons[column.name]
        # With nothing else to learn from, a counter is what the user means.
        if reason and not (alone and column.dtype == pl.Float64 and not _IDENTIFIER_NAME.search(name)):
            notes[:] = [note for note in notes if Note.of(note).column != name]
            notes.append(_left_out(name, reason))
        else:
            kept.append(name)
    return kept


def _left_out(name: str, reason: str) -> str:
    return f"Left out {name!r}: {reason}; {setting('columns')} can keep it."


def _is_dense(low: float, high: float, present: int, share: float = 1.0) -> bool:
    """Say whether distinct whole numbers, a random `share` of a column's, nearly fill a range from 0."""
    return present >= 30 and 0 <= low * share <= 10 and (high - low) * share < 1.8 * present


def without_counters(
    frame: pl.DataFrame, share: float, kept: Collection[str], notes: list[str]
) -> pl.DataFrame:
    """Take the row numbers out of a random `share` of a table, in which `informative` would miss them.

    In a table that is sorted by its target they would give that away. The columns `kept` have other roles.
    """
    counters = []
    others = [column for column in frame if not match_names(kept, [column.name])]
    for column in others:
        if not column.dtype.is_numeric() or COUNTER_NAME.fullmatch(column.name) or column.null_count():
            continue
        values = column.cast(pl.Float64).to_numpy()
        is_dense = _is_dense(values.min(), values.max(), len(values), share)
        if is_dense and not (values % 1).any() and column.n_unique() == len(column):
            counters.append(column.name)
    if len(counters) == len(others):  # With nothing else to learn from, a counter is what the user means.
        return frame
    notes += [_left_out(name, _ROW_NUMBERS) for name in counters]
    return frame.drop(counters)


def _identifies_rows(column: pl.Series, unnamed: bool, keep_counters: bool) -> str | None:
    """Return the reason why a column names its rows instead of describing them, if it does."""
    present = column.count()
    if present < 5 or column.dtype in (pl.Datetime, pl.String):
        return None
    if isinstance(column.dtype, pl.Enum):
        distinct = column.drop_nulls().n_unique()
        if _hardly_recurs(distinct, present):
            return f"it looks like an identifier, with {distinct:,} different values in {present:,} rows"
        return None
    values = column.drop_nulls().to_numpy()
    if (values[:100] % 1).any() or (values % 1).any():
        return None
    low = values.min()
    high = values.max()
    distinct = column.drop_nulls().n_unique()
    if distinct == len(column) and unnamed:
        return "it comes first and has no name, so it holds row numbers"
    if distinct == len(column) and re.fullmatch("[A-Z]ID", column.name):
        return "it looks like an identifier"
    may_count = distinct == len(column) and not (keep_counters or COUNTER_NAME.fullmatch(column.name))
    # Any split of the rows leaves their numbers shuffled and with holes.
    if may_count and (_is_dense(low, high, present) or (low in (0, 1) and (np.diff(values) == 1).all())):
        return _ROW_NUMBERS
    if _IDENTIFIER_NAME.search(column.name) and (distinct == present or distinct > _FEW_VALUES):
        return "it looks like an identifier" + (
            f", perhaps one for {setting('groups')}" if distinct < present else ""
        )
    return None
