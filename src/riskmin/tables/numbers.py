"""Numbers as people write them: 1,234.5, 1.234,5, $12, 12 %, (12), 12-, 12 kg, <12 and 12:30.

Each cell is split into a sign, a unit and digits, and the digits are read twice: with a decimal point and
with a decimal comma. Most cells allow only one reading, or two that agree. Those with only one tell us how
to read a cell such as 1,234, which allows two.
"""

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.tables.dates import read_clocks
from riskmin.tables.units import CURRENCY, MAGNITUDES

_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])? ?(?<before>{CURRENCY})? ?(?<inner>[-+(])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?)(?<exponent>[eE][-+]?[0-9]+)?(?<trailing>-)?(?<space> )?"
    r"(?<after>[\p{Sc}%‰]|°?\p{L}[\p{L}/]{0,7}[23]?|°)?(?<close>\))?$"
)
# A limit of detection, a top code or a footnote.
_MARKS = r"^(?:[<>]=?|[≤≥~≈]) *| *(?:[#*†‡]+|\+)$"
_ORDINALS = ("st", "nd", "rd", "th")


def bare_numbers(text: pl.Series) -> list[Array]:
    """Return, for either decimal mark, the cells that need only a cast: those that cannot hold thousands."""
    comma, point = (text.str.contains(mark, literal=True).fill_null(False).to_numpy() for mark in ",.")
    plain = text.str.replace(",", ".", literal=True) if comma.any() else text
    number = plain.cast(pl.Float64, strict=False).to_numpy()
    grouped = plain.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").fill_null(False).to_numpy()
    return [np.where(np.isfinite(number) & ~grouped & ~other, number, np.nan) for other in (comma, point)]


def read_numbers(cells: pl.DataFrame) -> pl.DataFrame:
    """Return each "text" cell's value by decimal mark, or null, its "unit", and whether it is "marked".

    The unit is "spaced" if a space comes before it.
    """
    cell = pl.col("text").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    cell = cell.str.replace(r"^(.*[0-9] ?[A-Za-z]{1,3}) ?(\p{Sc})$", "${2}${1}")  # 3.9M € is €3.9M.
    parts = cells.select(cell.str.replace_all(_MARKS, "").str.extract_groups(_PARTS)).unnest("text")
    opened = pl.col("open").is_not_null() | pl.col("inner").eq_missing("(")
    signs = [opened, *(pl.col(name).eq_missing("-") for name in ("sign", "inner", "trailing"))]
    minuses = pl.sum_horizontal(signs)
    sound = (opened == pl.col("close").is_not_null()) & (minuses < 2)
    after = pl.col("after").str.replace(r"^(\p{L}{3,})s$", "$1")
    # After an amount of money, only a magnitude can follow.
    magnitude = after.replace_strict(MAGNITUDES, default=None, return_dtype=pl.Float64)
    magnitude = pl.when(pl.col("before").is_null() | after.is_null()).then(1.0).otherwise(magnitude)
    word = pl.col("after").str.contains(r"^\p{L}").fill_null(False)
    # "2. Married" and "4th" are labels.
    sound &= ~(word & (pl.col("digits").str.contains("[.,]$") | pl.col("after").is_in(_ORDINALS)))
    factor = pl.when(sound).then(pl.when(minuses == 1).then(-magnitude).otherwise(magnitude))
    values = {".": factor * _value(".", ","), ",": factor * _value(",", ".")}
    unit = pl.coalesce("before", after)
    parts = parts.with_columns(*read_clocks(cells), marked=cells["text"].str.contains(_MARKS), **values)
    unit = pl.coalesce(pl.when(pl.coalesce(*values).is_not_null()).then(unit), "form")
    styles = (pl.coalesce(style, "seconds") for style in values)
    return parts.select(*styles, "marked", unit=unit, spaced=pl.col("space").is_not_null())


def _value(decimal: str, thousands: str) -> pl.Expr:
    mark = f"[{thousands}' ]"
    # Groups of three, or India's groups of two before the last three.
    grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    digits = pl.col("digits")
    plain = digits.str.replace_many([thousands, "'", " ", decimal], ["", "", "", "."])
    number = (plain + pl.col("exponent").fill_null("")).cast(pl.Float64, strict=False)
    sound = digits.str.contains(rf"^(?:{grouped}|\d*)(?:[{decimal}]\d*)?$") & number.is_finite()
    return pl.when(sound).then(number)
