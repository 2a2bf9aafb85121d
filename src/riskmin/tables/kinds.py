"""Tell whether a column that can be read as numbers or dates holds them, or codes that look like them."""

import re

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.tables.cells import Parsed, as_text
from riskmin.tables.dates import lack_years
from riskmin.tables.limits import EXACT_INTEGERS
from riskmin.tables.table import Table
from riskmin.tables.words import quoted

_CODES = 12  # Up to this many different numbers may be codes and not measurements.
# Codes such as ICD-9's V56 or an invoice's C536379. No slip of the hand gives so many, of so many kinds.
_LETTERED, _LETTERED_CELLS, _LETTERED_KINDS = r"^[A-Za-z]{1,2}[0-9][0-9.]*$", 10, 3
# A few times of day or quarters that recur name shifts, sessions or waves.
_SLOT, _SLOTS = re.compile(r"\d+:\d\d|.*Q[1-4]", re.IGNORECASE), 20


def are_long_codes(column: pl.Series, values: Array) -> bool:
    """Tell whether whole numbers differ in digits that floats lose. `values` include the extreme ones."""
    if not np.fmax.reduce(np.abs(values), initial=0) >= EXACT_INTEGERS:
        return False
    whole = column.cast(pl.String).str.strip_chars().cast(pl.Int128, strict=False).drop_nulls()
    return whole.n_unique() > whole.cast(pl.Float64).n_unique()


def holds(found: Parsed, column: pl.Series, trained: bool, table: Table, notes: list[str]) -> bool:
    """Tell whether a column is of the kind that it was parsed as. If training says so, it must be."""
    kind, readable = found.kind, found.readable()
    if not trained and kind == "number" and found.marked.any():
        values = np.unique(np.fmax(*found.values.values())[readable])
        if len(values) <= max(2, min(_CODES, readable.sum() / 2)):  # Such as 0, 1, 2+, or <=50K and >50K.
            readable &= ~found.marked
    strays = ~readable & ~found.gaps
    good, bad = int(readable.sum()), int(strays.sum())
    if trained and found.foreign is not None:
        raise _other_unit(found.foreign, column, table)
    if trained and bad and 2 * bad > as_text(column).count():
        row = int(strays.argmax())
        raise RiskminError(
            f"The column {column.name!r} held {kind}s in training, but {table.place(row)} has "
            f"{quoted([column[row]])}: write {kind}s there, or leave the cell empty."
        )
    if trained or good <= bad:
        return trained
    # "50-" and "55-" are classes, not an accountant's negative numbers.
    classes = (first := str(column[int(readable.argmax())])).endswith("-")
    classes = classes and as_text(column).str.ends_with("-").all()
    if classes or (_SLOT.match(first) and column.n_unique() <= min(_SLOTS, good / 2)):
        return False
    if kind == "date" and found.marked.any() and lack_years(column.cast(pl.String)):
        return False
    if kind == "number" and are_long_codes(column, found.values["."]):
        return False
    if kind == "number" and bad and _are_lettered_codes(column, strays):
        notes.append(_mixed(column, strays, kind))
        return False
    # Codes such as 0, 1, 2, 3+ are few, and their words are common. Stray words are rare.
    if found.foreign is None and bad <= max(1, good // 20):
        return True
    codes = column.filter(readable).n_unique()
    if found.foreign is not None and codes > min(_CODES, good / 2):
        raise _other_unit(found.foreign, column, table)
    if codes > _CODES:
        return True
    if not (kind == "number" and found.unit and codes <= 3):  # Those are labels such as 1Story and 2Story.
        notes.append(_mixed(column, strays, kind))
    return False


def _are_lettered_codes(column: pl.Series, strays: Array) -> bool:
    """Tell whether the `strays` are codes with a letter, among numbers that recur as codes do."""
    cells = as_text(column.filter(strays))
    lettered = cells.filter(cells.str.contains(_LETTERED))
    is_common = len(lettered) >= _LETTERED_CELLS and lettered.n_unique() >= _LETTERED_KINDS
    return is_common and 2 * column.n_unique() <= column.count()


def _mixed(column: pl.Series, strays: Array, kind: str) -> str:
    return (
        f"Read {column.name!r} as categories, since it mixes {kind}s with "
        f"{quoted(column.filter(strays).unique(maintain_order=True))}; empty those cells to get {kind}s."
    )


def _other_unit(row: int, column: pl.Series, table: Table) -> RiskminError:
    return RiskminError(
        f"{quoted([column[row]])} in {column.name!r} on {table.place(row)} is in another unit than the "
        "column's other numbers: convert it, or leave the cell empty."
    )
