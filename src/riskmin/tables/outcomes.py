"""Cells of a target that have two meanings. A feature can do with a guess at them, but a target cannot."""

from collections.abc import Sequence

import polars as pl

from riskmin.errors import RiskminError, setting
from riskmin.tables.missing import declaration
from riskmin.tables.table import Table
from riskmin.tables.words import count, quoted

_BOUND = (
    r"(?i)^\s*(?:[<>≤≥＜＞]|=[<>]|(?:over|above|under|below|(?:more|less|greater) than|at (?:least|most))\b)"
    r"|\d\s*(?:\+|(?:or|and) (?:more|less|over|above|under|below))\s*$|^\s*(?:BDL|BLQ|BLOQ|LOD|LOQ)\s*$"
)
_CODE = r"^[A-Z]{2,6}$"
_ANSWERS = ("YES", "NO", "TRUE", "FALSE", "MALE", "FEMALE", "POS", "NEG")


def check_uncensored(table: Table, name: str, read: pl.Series, declared: Sequence[str] = ()) -> None:
    """Refuse a target of numbers with cells such as >100. Taking or skipping them would flatten the fit.

    Those that the user has `declared` missing pass.
    """
    written = table.frame[name]
    if read.dtype != pl.Float64 or written.dtype != pl.String:
        return
    rows = (written.str.contains(_BOUND) & ~written.str.strip_chars().is_in(list(declared))).arg_true()
    if len(rows):
        raise RiskminError(
            f"The target {name!r} has {count(len(rows), 'cell')} with a bound in place of a value, such as "
            f"{quoted([written[rows[0]]])} on {table.place(rows[0])}, and a fit that takes the bound for the "
            f"value is biased: write the number that is to count, or mark censored times with "
            f"{setting('event')}."
        )


def check_na_class(table: Table, name: str, read: pl.Series, declared: Sequence[str]) -> None:
    """Refuse NA among labels such as CA and TX, unless the table shows that it is how gaps are written."""
    written = table.frame[name]
    if not isinstance(read.dtype, pl.Enum) or written.dtype != pl.String or not read.null_count():
        return
    labels = read.dtype.categories
    if "NA" in declared or not labels.str.contains(_CODE).all() or labels.is_in(_ANSWERS).any():
        return
    rows = ((written.str.strip_chars() == "NA") & read.is_null()).arg_true()
    others = (column for column in table.frame if column.name != name and column.dtype == pl.String)
    if len(rows) and len(labels) and not any((column == "NA").any() for column in others):
        raise RiskminError(
            f"The target {name!r} has 'NA' in {count(len(rows), 'row')}, from {table.place(rows[0])} on, "
            f"beside {quoted(labels, 3)}. If it is a class, pass {setting('categorical', name)}; if it is a "
            f"gap, pass {declaration(name, ['NA'])}."
        )
