"""The values in columns of text: categories, or numbers and dates in both styles of their kind."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.data.notes import Note, Topic
from riskmin.errors import setting
from riskmin.tables.dates import read_dates
from riskmin.tables.numbers import bare_numbers, read_numbers
from riskmin.tables.units import TrainedUnit, settle_units
from riskmin.tables.words import MISSING, MISSING_AMONG_NUMBERS, category_key, quoted, tidy

STYLES = {"number": (".", ","), "date": ("dmy", "mdy")}
# Short columns are read this many cells at a time, since a table of genes has thousands.
_BLOCK_CELLS = 200_000
_EUROSTAT_GAP = r"^: ?[a-z]{0,3}$|^: ?[a-z]?[@|][A-Z]$"  # A colon, and perhaps a flag that says why.


@dataclass(frozen=True)
class Parsed:
    """A column's values in both styles of its kind, with NaN where a style cannot read a cell."""

    kind: str
    values: Mapping[str, Array]
    gaps: Array  # The cells that stand for no value.
    marked: Array  # The numbers that bear a mark such as <, or the dates whose year has two digits.
    suffixed: Array  # The numbers with a unit, or the times with a zone.
    unit: str | None = None  # Of dates, the kind of their time zone.
    scaled: bool = False  # Whether K, M and the like were read as magnitudes.
    foreign: int | None = None  # The first row in another unit of measure than the column's.
    untidy: bool = False  # Whether such rows are only some of its stray cells, and so count as those.

    def readable(self) -> Array:
        return np.asarray(~np.isnan(np.fmax(*self.values.values())))

    def evidence(self) -> str | None:
        """Return the style that reads more cells than the other."""
        unread = {style: np.isnan(values).sum() for style, values in self.values.items()}
        return min(unread, key=unread.__getitem__) if len(set(unread.values())) > 1 else None

    def doubtful(self) -> Array:
        """Return the rows that the styles read differently."""
        return np.flatnonzero(np.abs(np.subtract(*self.values.values())) > 0)


def as_text(column: pl.Series, words: Collection[str] = ()) -> pl.Series:
    """Return a column as stripped text, with null for every mark of a missing value but `words`."""
    text = spelled(column).str.strip_chars()
    return text.set(text.is_in([mark for mark in MISSING if mark not in words]).fill_null(False), None)


def read_categories(
    column: pl.Series, match_case: bool, words: Collection[str], notes: list[str]
) -> pl.Series:
    """Return an Enum whose levels are the commonest spelling of each category, in the order of their keys."""
    text = as_text(column, words)
    tally = text.drop_nulls().alias("text").value_counts().sort("count", "text", descending=[True, False])
    spellings: dict[str, list[str]] = {}
    for spelling in tally["text"]:
        spellings.setdefault(category_key(spelling, match_case), []).append(spelling)
    levels = {key: tidy(spellings[key][0]) for key in sorted(spellings) if key}
    merged = [group for key, group in spellings.items() if len(set(map(tidy, group))) > 1]
    if merged:
        sentence = (
            f"In {column.name!r}, took {quoted(merged[0])} for one category"
            + (f", and likewise {len(merged) - 1:,} more" if len(merged) > 1 else "")
            + f"; {setting('categorical')} keeps letter case apart."
        )
        notes.append(Note(sentence, Topic.SPELLING, column.name))
    new = {old: levels.get(key) for key, group in spellings.items() for old in group}
    if any(old != level for old, level in new.items()):
        text = text.replace(list(new), pl.Series(list(new.values()), dtype=pl.String))
    return text.cast(pl.Enum(list(levels.values())))


def tally_of(column: pl.Series) -> dict[str, int]:
    """Count the rows of each spelling in a column."""
    counts = column.alias("cell").drop_nulls().value_counts()
    tally: Counter[str] = Counter()
    for spelling, rows in zip(spelled(counts["cell"]).str.strip_chars(), counts["count"], strict=True):
        tally[spelling] += rows
    return tally


def without(column: pl.Series, codes: Sequence[str]) -> pl.Series:
    """Return a column with null in place of the user's codes for a missing value."""
    marks = pl.Series(codes)
    cells = spelled(column).str.strip_chars()
    if column.dtype.is_float():
        marks = marks.str.replace(",", ".").cast(column.dtype, strict=False)
        cells = column
    return pl.select(pl.when(~cells.is_in(marks.to_list())).then(column)).to_series()


def spelled(column: pl.Series) -> pl.Series:
    """Return any column as text, with whole numbers as a spreadsheet shows them."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    text = column if dtype == pl.String else column.cast(pl.String)
    return text.str.strip_suffix(".0") if dtype.is_float() else text


def parse(kind: str, columns: Sequence[pl.Series], trained: Mapping[str, TrainedUnit]) -> Iterator[Parsed]:
    """Read each column as numbers or as dates, in any spelling."""
    rows = len(columns[0]) if columns else 0
    step = max(1, _BLOCK_CELLS // max(1, rows))
    for block in (columns[start : start + step] for start in range(0, len(columns), step)):
        text = pl.concat(map(spelled, block), rechunk=len(block) > 1)
        values = np.array(bare_numbers(text)) if kind == "number" else np.full((2, len(text)), np.nan)
        odd = np.flatnonzero(np.isnan(values).all(axis=0))
        gaps, marked, suffixed = np.zeros((3, len(text)), bool)
        cells = _taken_apart(kind, text.gather(odd).fill_null(""))
        values[:, odd] = cells.select(STYLES[kind]).to_numpy().T
        gaps[odd] = cells["gap"].to_numpy()
        marked[odd] = cells["marked"].fill_null(False).to_numpy()
        suffixed[odd] = cells["unit"].is_not_null().to_numpy()
        ends = np.searchsorted(odd, rows * np.arange(len(block) + 1)).tolist()
        for at, column in enumerate(block):
            own = slice(at * rows, (at + 1) * rows)
            its_odd = slice(ends[at], ends[at + 1])
            styles = dict(zip(STYLES[kind], values[:, own], strict=True))
            found = Parsed(kind, styles, gaps[own], marked[own], suffixed[own])
            if kind == "date":
                zones = cells["unit"][its_odd]
                found = replace(
                    found, unit="local" if (zones != 0).any() else "UTC" if zones.count() else "none"
                )
            elif found.suffixed.any():
                found = _with_units(found, cells[its_odd], odd[its_odd] - at * rows, trained.get(column.name))
            yield replace(found, marked=found.marked & found.readable()) if found.marked.any() else found


def _with_units(found: Parsed, cells: pl.DataFrame, rows: Array, trained: TrainedUnit | None) -> Parsed:
    """Apply what the units of some `rows` mean. The arrays of `found` are changed in place."""
    plain = np.fmax(*found.values.values())[~found.suffixed]
    units = settle_units(cells, plain[~np.isnan(plain)], trained)
    for values in found.values.values():
        values[rows] *= units.factors
    found.marked[rows] |= units.flagged
    found = replace(found, unit=units.unit, scaled=units.scaled)
    if not units.foreign.any():
        return found
    # 91L is a code beside 1A and 20B, and a volume where nothing else is amiss.
    strays = (~found.readable() & ~found.gaps).sum()
    untidy = not units.unit and strays > 2 * units.foreign.sum()
    if trained.untidy if trained else untidy:
        return replace(found, untidy=True)
    return replace(found, foreign=int(rows[units.foreign.argmax()]))


def _taken_apart(kind: str, text: pl.Series) -> pl.DataFrame:
    """This is slow, so it is done once for each distinct cell."""
    distinct = text.alias("text").unique()
    clean = distinct.str.strip_chars()
    read = (read_numbers if kind == "number" else read_dates)(clean.str.normalize("NFKC").to_frame())
    gaps = clean.is_in(MISSING) | clean.str.to_lowercase().is_in(MISSING_AMONG_NUMBERS)
    gaps |= clean.str.contains(_EUROSTAT_GAP)
    return text.to_frame("text").join(read.with_columns(distinct, gap=gaps), "text", maintain_order="left")
