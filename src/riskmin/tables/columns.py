"""Decide what each column is, and read it so: numbers, dates or categories.

The decision is a `Reading`. A model keeps the readings of its training file, and reads later files by them.
Cells such as 1,234 and 01/02/2024 can be read in two ways. They follow, in this order, the user's option,
the other cells of their column, the other columns, and the training file; failing those, we ask.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.tables.cells import STYLES, Parsed, as_text, parse, read_categories, tally_of, without
from riskmin.tables.dates import DAY, in_century_of, wrap_around, years_of
from riskmin.tables.kinds import are_long_codes, holds
from riskmin.tables.labels import case_matters, region_words
from riskmin.tables.missing import REAL, Missing, MissingCodes
from riskmin.tables.percent import check_not_fractions, percent_factor
from riskmin.tables.sentences import holds_sentences
from riskmin.tables.table import Table
from riskmin.tables.units import TrainedUnit, is_sign, unit_key
from riskmin.tables.words import WORDS_FOR_MISSING, count, quoted

_SAMPLE = 1_000  # Rows that tell the size of a column's numbers.


@dataclass(frozen=True)
class CellOptions:
    """What the user has settled about the spelling of cells. None leaves it to the evidence."""

    decimal: str | None = None
    date_order: str | None = None
    missing: Missing = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise unknown("decimal mark", self.decimal, (".", ","))
        if self.date_order not in (None, "dmy", "mdy"):
            raise RiskminError(f"{setting('date_order')} takes dmy or mdy, not {self.date_order!r}.")

    def codes(self, table: Table) -> MissingCodes:
        """Return what `missing` says of a table's columns."""
        return MissingCodes.of(self.missing, table.frame.columns)


@dataclass(frozen=True)
class Reading:
    """How one column was read."""

    name: str
    kind: str  # "number", "date", "category" or "text"
    style: str | None = None  # The decimal mark or the order of dates.
    unit: str | None = None
    magnitude: float = 0.0  # The mean size of its numbers.
    match_case: bool = False
    missing: tuple[str, ...] = ()  # The user's codes for a missing value.
    words: tuple[str, ...] = ()  # Categories that would elsewhere be missing values, such as NA.
    zone: str | None = None  # Of its times: "none", "UTC" or "local". Format 1 does not say.
    largest: float = 0.0  # The greatest size among the numbers that gave `magnitude`.
    scaled: bool = False  # Whether K, M and the like are magnitudes.
    untidy: bool = False  # Whether numbers with a unit were among its stray cells, and became gaps.
    year: int | None = None  # The middle one of its dates, which tells the century of a year in two digits.


Read = tuple[Reading, pl.Series]


def read_columns(
    table: Table,
    columns: Mapping[str, Reading | None],
    notes: list[str],
    options: CellOptions | None = None,
    categorical: Collection[str] = (),
    sentences: bool = False,
) -> dict[str, Read]:
    """Read the named columns, each by its earlier reading if it has one.

    Numbers come back as Float64, dates as Datetime and categories as Enum, with null for every gap.
    With `sentences`, a column that holds them comes back as String.
    """
    options = options or CellOptions()
    written = table.frame.to_dict()
    missing = options.codes(table)
    earlier, codes = {name: known for name, known in columns.items() if known}, {}
    for name in columns:
        column, known = written[name], earlier.get(name)
        if not known and (name in categorical or column.dtype in (pl.Enum, pl.Categorical)):
            tally = tally_of(column)
            words = tuple(sorted(tally.keys() & set(WORDS_FOR_MISSING)))
            exact = name in categorical or case_matters(tally)
            earlier[name] = Reading(name, "category", match_case=exact, words=words)
        if known and known.kind == "number" and column.dtype == pl.String:
            column = column.str.replace(r"(?i)^true$", "1").str.replace(r"(?i)^false$", "0")
        codes[name] = (*(known.missing if known else ()), *missing.codes(name))
        written[name] = without(column, codes[name]) if codes[name] else column
    result = {name: _already_typed(written[name], earlier.get(name), table, notes) for name in columns}
    units = {name: TrainedUnit(known.unit, known.scaled, known.untidy) for name, known in earlier.items()}
    kinds = {name: known.kind for name, known in earlier.items()}
    for kind, chosen in zip(STYLES, (options.decimal, options.date_order), strict=True):
        names = [name for name in columns if not result[name] and kinds.get(name, kind) == kind]
        parsed = {
            name: found
            for name, found in zip(names, parse(kind, [written[name] for name in names], units), strict=True)
            if holds(found, written[name], name in earlier, table, notes)
        }
        evidence = {name: found.evidence() for name, found in parsed.items()}
        shown = set(evidence.values()) - {None}
        for name, found in parsed.items():
            style = chosen or evidence[name] or (next(iter(shown)) if len(shown) == 1 else None)
            style = style or _presumed(found, earlier.get(name), table, name, notes)
            result[name] = _settle(found, style, earlier.get(name), table, name, notes)
    read = {
        name: result[name] or _labels(written[name], earlier.get(name), sentences, notes) for name in columns
    }
    for name in filter(codes.get, columns):  # A number has other spellings than its code, such as -200,0.
        reading, column = read[name]
        if kept := tuple(code for code in codes[name] if code != REAL or reading.kind == "category"):
            read[name] = replace(reading, missing=kept), without(column, kept)
    return read


def as_floats(column: pl.Series) -> Array:
    """Return a column of numbers or dates that `read_columns` gave, with dates in days since 1970."""
    if column.dtype == pl.Float64:
        return column.to_numpy()
    return np.asarray(column.cast(pl.Int64).to_numpy() / (DAY * 1e3))


def _labels(column: pl.Series, known: Reading | None, sentences: bool, notes: list[str]) -> Read:
    """Read a column that holds neither numbers nor dates."""
    if known:
        reading = known
    elif sentences and holds_sentences(as_text(column)):
        reading = Reading(column.name, "text")
    else:
        tally = tally_of(column)
        reading = Reading(column.name, "category", match_case=case_matters(tally), words=region_words(tally))
    if reading.kind == "text":
        return reading, as_text(column)
    return reading, read_categories(column, reading.match_case, reading.words, [] if known else notes)


def _already_typed(column: pl.Series, known: Reading | None, table: Table, notes: list[str]) -> Read | None:
    """Take a column that is not text as what it is, unless an earlier reading says otherwise."""
    name, dtype, kind = column.name, column.dtype, known and known.kind
    if known and dtype == pl.Enum and kind == "category":
        return known, column
    if dtype in (pl.Date, pl.Datetime) and kind in (None, "date"):
        zone = {None: "none", "UTC": "UTC"}.get(getattr(dtype, "time_zone", None), "local")
        return _dates(column, Reading(name, "date", zone=zone), known)
    if kind not in (None, "number"):
        return None
    if unit := "h:mm:ss" if dtype in (pl.Duration, pl.Time) else None:
        column = column.cast(pl.Duration("us")).cast(pl.Int64) / 1e6
    elif not (dtype.is_numeric() or (known and dtype == pl.Boolean)):
        return None
    if (
        not known
        and dtype.is_integer()
        and are_long_codes(column, np.array([column.min(), column.max()], float))
    ):
        return _labels(column, None, False, notes)
    column = column if column.dtype == pl.Float64 else column.cast(pl.Float64)
    if not math.isfinite(column.sum()):
        _note_strays(np.isinf(column.to_numpy()), "number", table, name, notes)
        column = column.set(~column.is_finite().fill_null(True), None)
    suffixed = np.full(len(column), unit is not None)
    return _numbers(column, suffixed, Reading(name, "number", unit=unit), known, notes)


def _dates(moments: pl.Series, reading: Reading, known: Reading | None) -> Read:
    if known and {reading.zone, known.zone} == {"none", "local"} and moments.count():
        cure = "leave it out" if known.zone == "none" else "add it, as in 2024-01-31 18:30+09:00"
        raise RiskminError(
            f"{reading.name!r} has a time zone {'here' if known.zone == 'none' else 'in training'} only, so "
            f"its times may be hours off: {cure}."
        )
    moments = moments.cast(pl.Datetime("ms", None if reading.zone == "none" else "UTC"))
    if not known and moments.count():
        days = as_floats(moments)
        reading = replace(reading, year=int(years_of(np.array([np.nanmin(days), np.nanmax(days)])).mean()))
    return known or reading, moments


def _presumed(found: Parsed, known: Reading | None, table: Table, name: str, notes: list[str]) -> str | None:
    """Settle a style that nothing in the file shows, or refuse to guess."""
    trained, numbers = known.style if known else None, found.kind == "number"
    custom = "." if numbers and table.separator == "," else None
    if not len(doubtful := found.doubtful()):
        return trained or custom
    cell = str(table.frame[name][int(doubtful[0])])
    where = f"{quoted([cell])} in {name!r} on {table.place(int(doubtful[0]))}"
    custom = "." if numbers and table.separator != ";" and "." in cell else custom
    if known and trained and numbers and trained != custom:
        # This file may follow another custom than the training file. Sizes a thousandfold apart tell.
        own = np.abs(found.values[trained][doubtful])
        other = np.abs(found.values["," if trained == "." else "."][doubtful])
        is_ordinary = (other < own) & (own <= 2 * known.largest)
        misfits = (_distance(other, known) < _distance(own, known)) & ~is_ordinary
        if misfits.any():
            trained = None
            custom = custom if misfits.all() else None  # No cell's reading may hang on the others' sizes.
            notes.append(f"Read {where} with a decimal point, unlike in training, since that fits its size.")
    if trained or custom:
        return trained or custom
    question = "decimals or thousands" if numbers else "the day or the month first"
    option = ("decimal", ". or ,") if numbers else ("date_order", "dmy or mdy")
    cure = setting(*option, python=f"{found.kind}s, not text.")
    raise RiskminError(f"Cannot tell whether {where} has {question}: pass {cure}")


def _settle(
    found: Parsed, style: str | None, known: Reading | None, table: Table, name: str, notes: list[str]
) -> Read:
    values = found.values[style or STYLES[found.kind][0]]
    if (unread := np.isnan(values)).any():
        if (other := found.readable() & unread).sum() > max(1, (~unread).sum() // 20):
            row = int(other.argmax())
            what = f"decimal mark {style!r}" if found.kind == "number" else f"order {style}"
            raise RiskminError(
                f"{quoted([table.frame[name][row]])} in {name!r} on {table.place(row)} does not fit the "
                f"{what} that the column is read with: write all its {found.kind}s in one way."
            )
        _note_strays(unread & ~found.gaps, found.kind, table, name, notes)
    if found.kind == "date":
        _check_zones(found, values, table, name)
        days = _with_centuries(values, found.marked & ~unread, known, table, name, notes)
        moments = (pl.Series(name, days, nan_to_null=True) * (DAY * 1e3)).round().cast(pl.Int64)
        return _dates(moments, Reading(name, "date", style, zone=found.unit), known)
    if found.marked.any():
        notes.append(f"Read {_marked(found.marked, table, name)} as the number, without its mark.")
    if found.scaled and not known:
        notes.append(f"Read K in {name!r} as thousands, M as millions and B as billions.")
    if found.unit and not known:
        how = "seconds, from" if ":" in found.unit else "numbers, without the unit"
        notes.append(f"Read {name!r} as {how} {found.unit!r}.")
    reading = Reading(name, "number", style, found.unit, scaled=found.scaled, untidy=found.untidy)
    return _numbers(pl.Series(name, values, nan_to_null=True), found.suffixed, reading, known, notes)


def _marked(marks: Array, table: Table, name: str) -> str:
    example = table.frame[name][int(marks.argmax())]
    return f"{count(int(marks.sum()), 'cell')} of {name!r} like {quoted([example])}"


def _check_zones(found: Parsed, days: Array, table: Table, name: str) -> None:
    if found.unit == "local" and (lacking := ~found.suffixed & (days % 1 > 0)).any():
        row = int(lacking.argmax())
        raise RiskminError(
            f"{quoted([table.frame[name][row]])} in {name!r} on {table.place(row)} has no time zone, while "
            "other times there have one: add it."
        )


def _with_centuries(
    days: Array, short: Array, known: Reading | None, table: Table, name: str, notes: list[str]
) -> Array:
    """Settle the century of the `short` years, which have two digits."""
    if not short.any():
        return days
    cells = _marked(short, table, name)
    middle = known.year if known else None
    if middle is not None:
        days = days.copy()
        days[short] = in_century_of(days[short], middle)
    elif not known and wrap_around(years_of(days[short])):
        raise RiskminError(
            f"Cannot tell the century of {cells}, since their years run through 49 and 50: "
            "write years in four digits."
        )
    first = (middle or 2000) - 50
    notes.append(
        f"Read {cells} in the years {first} to {first + 99}. If that is the wrong century, write years in "
        "four digits."
    )
    return days


def _numbers(
    column: pl.Series, suffixed: Array, reading: Reading, known: Reading | None, notes: list[str]
) -> Read:
    """Bring numbers to the unit of training. The `suffixed` ones were written with the unit of `reading`."""
    name, unit, values = reading.name, reading.unit, column.to_numpy()
    if not known:
        if unit == "%":
            check_not_fractions(name, values[~suffixed], _sizes(values[suffixed])[0])
        magnitude, largest = _sizes(values)
        return replace(reading, magnitude=magnitude, largest=largest), column
    if unit == "%" and not known.unit:
        factor = percent_factor(name, known.magnitude, known.largest)
        notes.append(f"{name!r} had no percent signs in training: took 12% for {12 * factor:g}.")
        return known, pl.Series(name, np.where(suffixed, factor * values, values), nan_to_null=True)
    # Bare numbers may well have been money or seconds, but nothing says that they were pounds.
    is_implied = unit and not known.unit and (":" in unit or (is_sign(unit) and unit != "‰"))
    if unit and unit_key(unit) != unit_key(known.unit) and not is_implied:
        trained = f"was in {known.unit!r}" if known.unit else "had no unit"
        raise RiskminError(f"{name!r} {trained} in training, and is in {unit!r} here: convert it.")
    if known.unit == "%":
        check_not_fractions(name, values[~suffixed], known.magnitude)
    return known, column


def _distance(sizes: Array, known: Reading) -> Array:
    """Return how far sizes lie from those of training, as the logarithm of a factor."""
    return np.asarray(np.abs(np.log(sizes / known.magnitude))) if known.magnitude else 0 * sizes


def _sizes(values: Array) -> tuple[float, float]:
    """Return the mean and the greatest size of a column's first numbers."""
    sample = np.abs(values[:_SAMPLE][~np.isnan(values[:_SAMPLE])])
    return float((sample / max(1, len(sample))).sum()), float(sample.max(initial=0))


def _note_strays(strays: Array, kind: str, table: Table, name: str, notes: list[str]) -> None:
    if strays.any():
        row = int(strays.argmax())
        notes.append(
            f"Read {count(int(strays.sum()), 'cell')} of {name!r} as missing, for not being a {kind}: "
            f"the first is {quoted([table.frame[name][row]])} on {table.place(row)}."
        )
