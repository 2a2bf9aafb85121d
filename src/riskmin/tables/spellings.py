"""How the training cells were spelled, which an export must read as `predict` does.

None of it tells of a row. A number or a date leaves only its shape, with 9 for each digit, such as
`$9,999.99`. A category leaves its other spellings only if it has an effect of its own.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import polars as pl

from riskmin.tables.words import MISSING, category_key, tidy

Spellings: TypeAlias = Mapping[str, tuple[str, ...]]  # By column.


def spellings_of(written: pl.DataFrame, read: Iterable[pl.Series]) -> Spellings:
    """Return those of each column of text, given what `read_columns` made of it."""
    found = {}
    for values in read:
        cells = written[values.name]
        if isinstance(cells.dtype, pl.Enum):
            found[values.name] = tuple(cells.dtype.categories)
        elif values.dtype == pl.Enum and cells.dtype in (pl.String, pl.Categorical):
            found[values.name] = tuple(cells.unique().drop_nulls().cast(pl.String))
        elif values.dtype != pl.String and cells.dtype == pl.String:
            found[values.name] = _shapes(cells, values)
    return found


def _shapes(cells: pl.Series, values: pl.Series) -> tuple[str, ...]:
    """Plain numbers need none. A stray cell with letters might be a name, so it leaves none either."""
    is_plain = cells.cast(pl.Float64, strict=False)
    if is_plain.null_count() == cells.null_count():
        return ()
    odd = pl.DataFrame({"cell": cells, "stray": values.is_null()}).filter(is_plain.is_null()).drop_nulls()
    shapes = odd.select("stray", shape=pl.col("cell").str.replace_all("[0-9]", "9")).unique()
    harmless = shapes.filter(~pl.col("stray") | ~pl.col("shape").str.contains(r"\p{L}"))
    return tuple(harmless["shape"].unique())


def worth_keeping(spellings: Spellings, parts: Iterable[Any]) -> Spellings:
    """Return what a model with these features may keep, less what their labels say already."""
    kept = {}
    for part in parts:
        name = part.reading.name
        cells = {cell.strip(" ") for cell in spellings.get(name, ())}
        if part.reading.kind == "category":
            cells = _of_own_levels(cells, part)
        if cells:
            kept[name] = tuple(sorted(cells))
    return kept


def _of_own_levels(cells: set[str], part: Any) -> set[str]:
    own = {key for key, slot in part.known.items() if slot != part.other}
    labels = {label.removeprefix(f"{part.reading.name}=") for label in part.labels}
    return {
        cell
        for cell in cells - labels - set(MISSING)
        if tidy(cell) in MISSING or category_key(cell, part.reading.match_case) in own
    }
