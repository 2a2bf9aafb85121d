"""Dates as people write them, with or without a time of day.

Like a number, each cell is read twice: day first ("dmy") and month first ("mdy"). The readings agree for
2024-01-31 and 31 Jan 2024, only one exists for 31/01/2024, and they differ for 01/02/2024.
"""

import numpy as np
import polars as pl

from riskmin._types import Array

# A quick test that spares identifiers and prose the slow one.
_ROUGHLY = r"^.{1,30}[ ,./-][Qq]?\d.{0,30}$|^\d{0,4}[A-Za-z]{1,9}\d\d?(\d\d)?$|^\d\d?[A-Za-z]{3}\d+:"
_CLOCK = r"(?<hour>[0-9]{1,3}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)?"
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>[\w ,./-]+?)"
    rf"(?:[T ,:]+{_CLOCK} ?(?<zone>Z|UTC|GMT|(?<zone_hour>[-+][0-9]{{2}}):?(?<zone_minute>[0-9]{{2}})?)?)?$"
)
# These bring a day to one of the shapes below, in turn. A period stands for its first day.
_RESPELLINGS = (
    (r"(?i)(\d)(?:st|nd|rd|th)\b", "${1}"),
    (r"[ ,./-]*(\d+|[A-Za-z]+)[ ,./-]*", "${1}-"),
    (r"-$", ""),
    (r"^(\d{4}-\d\d-\d\d)-\d{4}-\d\d-\d\d$", "${1}"),
    (r"(?i)^(Q-\d)-(\d{4})$", "${2}-${1}"),
    (r"^(\d\d?)-((?:19|20)\d\d)$", "${2}-${1}-1"),
    *((rf"(?i)-Q-{quarter + 1}$", f"-{3 * quarter + 1:02}") for quarter in range(4)),
    (r"(?i)^((?:19|20)\d\d)-M-(\d\d?)$", "${1}-${2}-1"),
    (r"(?i)\bsept\b", "Sep"),
    # Two digits are a year from 1950 to 2049, as on Windows.
    (r"^(\d\d?-\w+-|[A-Za-z]+-)([0-4]\d)$", "${1}20${2}"),
    (r"^(\d\d?-\w+-|[A-Za-z]+-)([5-9]\d)$", "${1}19${2}"),
    (r"^([A-Za-z]+-\d{4})$", "1-${1}"),
)
# The shape of the day, once its marks are all "-", and its format. Shapes keep %Y from taking "24".
_EITHER_ORDER = (
    (r"\d{4}-\d\d?-\d\d?", "%Y-%m-%d"),
    (r"(19|20)\d\d-\d\d", "%Y-%m"),
    (r"\d{4}-[A-Za-z]+-\d\d?", "%Y-%B-%d"),
    (r"\d\d?-[A-Za-z]+-\d{4}", "%d-%B-%Y"),
    (r"[A-Za-z]+-\d\d?-\d{4}", "%B-%d-%Y"),
)
DAY = 86_400.0
_MONTH_AND_NUMBER = r"^\s*[A-Za-z]+[ ,./-]*(\d\d?)\s*$"
_LATE_YEAR = 2030  # Two digits that are read as this year or later are more likely a birth.


def read_clocks(cells: pl.DataFrame) -> pl.DataFrame:
    """Return the "seconds" of each "text" cell that is a time of day or a duration, and its "form"."""
    parts = cells["text"].str.extract_groups(rf"(?i)^(?:(?<days>-?[0-9]+) days?,? \+?)?{_CLOCK}$")
    form = pl.when(pl.col("second").is_null()).then(pl.lit("h:mm")).otherwise(pl.lit("h:mm:ss"))
    seconds = pl.when(pl.col("hour").is_not_null()).then(DAY * _part("days") + _seconds())
    return parts.struct.unnest().select(seconds=seconds, form=pl.when(seconds.is_not_null()).then(form))


def read_dates(cells: pl.DataFrame) -> pl.DataFrame:
    """Return each "text" cell's days since 1970 (UTC, if it names a zone) as "dmy" and as "mdy", or null.

    Its "unit" is the zone's minutes from UTC, and it is "marked" if its year has two digits.
    """
    cell = pl.when(pl.col("text").str.contains(_ROUGHLY)).then("text")
    parts = cells.select(cell.str.extract_groups(_PARTS)).unnest("text")
    west = pl.col("zone").str.starts_with("-")
    offset = 60 * _part("zone_hour") + _part("zone_minute") * pl.when(west).then(-1).otherwise(1)
    day = pl.col("day")
    # 2024.05 is a number, and 1.2.10 a version. Nobody puts the month first between points.
    dotted = day.str.contains(r"^\d+\.\d+\.\d+$")
    other = day.str.contains(r"^\d+[., ]\d+$|^(\d\.\d+|\d+\.\d)\.\d\d$|^\d+[, ]+\d+[, ]+\d+$")
    other |= day.str.contains(r"(?i)^[a-z]+\W*\d\d(?:st|nd|rd|th)$")  # Jan 15th has no year.
    parts = parts.with_columns(dotted=dotted, marked=~day.str.contains(r"\d{4}"))
    for old, new in _RESPELLINGS:
        day = day.str.replace_all(old, new)
    parts = parts.with_columns(day=pl.when(~other).then(day), time=(_seconds() - 60 * offset) / DAY)
    either = _days(_EITHER_ORDER)
    day_first, month_first = (_days(((r"\d\d?-\d\d?-\d{4}", form),)) for form in ("%d-%m-%Y", "%m-%d-%Y"))
    return parts.select(
        "marked",
        unit=pl.when(west.is_not_null()).then(offset),
        dmy=pl.coalesce(either, day_first) + pl.col("time"),
        mdy=pl.coalesce(either, pl.when("dotted").then(day_first).otherwise(month_first)) + pl.col("time"),
    )


def lack_years(text: pl.Series) -> bool:
    """Tell whether cells such as Jan-15 are days of a month. Years do not run from about 1 to about 31."""
    numbers = text.str.extract(_MONTH_AND_NUMBER).cast(pl.Int32, strict=False).drop_nulls().to_numpy()
    return bool(len(numbers) and 1 <= numbers.min() <= 7 and 28 <= numbers.max() <= 31)


def years_of(days: Array) -> Array:
    """Return the year of each of some days since 1970."""
    return np.asarray(np.floor(days).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970)


def wrap_around(years: Array) -> bool:
    """Tell whether years of two digits run on through 49 and 50, so that their reading tears them apart."""
    years = np.unique(years)
    return bool(years[-1] >= _LATE_YEAR and np.diff(years).max(initial=0) >= years[0] + 100 - years[-1])


def in_century_of(days: Array, middle: int) -> Array:
    """Move days by whole centuries to within 50 years of the year `middle`."""
    months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    centuries = (middle + 49 - years_of(days)) // 100
    moved = months + (1200 * centuries).astype("timedelta64[M]")
    return np.asarray(days + (moved.astype("datetime64[D]") - months.astype("datetime64[D]")).astype(float))


def _part(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64).fill_null(0.0)


def _seconds() -> pl.Expr:
    hour = _part("hour")
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    return 3600 * hour + 60 * _part("minute") + _part("second")


def _days(formats: tuple[tuple[str, str], ...]) -> pl.Expr:
    day = pl.col("day")
    return pl.coalesce(
        pl.when(day.str.contains(f"^{shape}$")).then(day).str.to_date(form, strict=False).cast(pl.Int32)
        for shape, form in formats
    )
