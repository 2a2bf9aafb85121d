"""SQL that reads dates and times of day from text, since SQLite and DuckDB share no function for them."""

import re

from riskmin.exports.expressions import Term, literal, literals, replaced, sql, switch
from riskmin.exports.sources import CellSource

DAYS_BEFORE_1970 = 719_468  # From the first of March in the year 0.
_DAYS_BEFORE_MONTH = (306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275)  # In a year from March on.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_QUARTERS = [(f"q{quarter + 1}", f"-{3 * quarter + 1}") for quarter in range(4)]
# The fields of a date by their kinds: Y has four digits, n is another number, and M a month's name. Each
# layout lists where the year, the month and the day are. A period stands for its first day.
_LAYOUTS = {"Ynn": "012", "Yn": "01", "nY": "10"}
_ORDERED_LAYOUTS = {"dmy": {"nnY": "210", "nnn": "210"}, "mdy": {"nnY": "201", "nnn": "201"}}
_NAMED_LAYOUTS = {
    "YMn": "012",
    "nMY": "210",
    "nMn": "210",
    "MnY": "201",
    "Mnn": "201",
    "MY": "10",
    "Mn": "10",
}


def days(column: str, source: CellSource) -> Term:
    """Return the days since 1970 of a date, a timestamp or their text. One that does not exist is a gap."""
    text: Term = sql("TRIM(CAST({column} AS TEXT), {blanks})", column=column, blanks=literal(" \t\n\xa0"))
    if source.reading.missing:
        codes = literals(source.reading.missing)
        text = sql("CASE WHEN {text} NOT IN ({codes}) THEN {text} END", text=text, codes=codes)
    before, clock = _split_at_clock(sql("LOWER({text})", text=text))
    year, month, day = _year_month_day(sql("RTRIM({before}, 't ,')", before=before), source)
    leap = "CASE WHEN {y} % 4 = 0 AND ({y} % 100 <> 0 OR {y} % 400 = 0) THEN 29 ELSE 28 END"
    lengths: list[tuple[Term, Term]] = [
        ("2", sql(leap, y=year)),
        *((str(short), "30") for short in (4, 6, 9, 11)),
    ]
    return sql(  # One division rounds as `predict` does, which matters at a tree's threshold.
        "CASE WHEN {day} BETWEEN 1 AND {length} THEN (({y} * 365 + FLOOR({y} / 4e0) - FLOOR({y} / 100e0)"
        " + FLOOR({y} / 400e0) + {earlier} + {day} - {start}) * 86400e0 + {seconds}) / 86400e0 END",
        day=day,
        length=switch(month, lengths, "31"),
        y=sql("({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)", year=year, month=month),
        earlier=switch(month, [(str(at), str(count)) for at, count in enumerate(_DAYS_BEFORE_MONTH, 1)]),
        start=str(DAYS_BEFORE_1970 + 1),
        seconds=_seconds(clock),
    )


def duration(text: Term) -> Term:
    """Return the seconds of a time of day, or of a duration such as `2 days 06:15:00`."""
    before, clock = _split_at_clock(sql("LOWER({text})", text=text))
    return sql(
        "CASE WHEN {before} = '' AND {clock} <> '' THEN 0 WHEN {before} LIKE '% day%' THEN 86400e0 * {days}"
        " END + {seconds}",
        before=before,
        clock=clock,
        days=_whole(sql("RTRIM({before}, ' days,+')", before=before)),
        seconds=_seconds(clock),
    )


def _whole(text: Term) -> Term:
    """SQLite would cast any other text to 0, and DuckDB would stop at it."""
    return sql(
        "CASE WHEN LENGTH({text}) BETWEEN 1 AND 9 AND LTRIM({text}, '0123456789') = ''"
        " THEN CAST({text} AS INTEGER) END",
        text=text,
    )


def _split(text: Term, mark: str) -> tuple[Term, Term]:
    """Return what comes before the first mark, and what comes after it."""
    first = sql("SUBSTR({text}, 1, INSTR({text} || {mark}, {mark}) - 1)", text=text, mark=literal(mark))
    return first, sql("SUBSTR({text}, LENGTH({first}) + 2)", text=text, first=first)


def _split_at_clock(text: Term) -> tuple[Term, Term]:
    before = sql(
        "CASE WHEN {text} LIKE '%:%' THEN RTRIM(SUBSTR({text}, 1, INSTR({text}, ':') - 1), '0123456789')"
        " ELSE {text} END",
        text=text,
    )
    return before, sql("SUBSTR({text}, LENGTH({before}) + 1)", text=text, before=before)


def _seconds(clock: Term) -> Term:
    """Return the seconds since midnight of `6:15`, `6:15:30.5 pm` or, in UTC, of `06:15+02:00`."""
    hours, rest = _split(clock, ":")
    hour = _whole(hours)
    words = sql("LTRIM({rest}, ':.0123456789')", rest=rest)
    figures = sql("SUBSTR({rest}, 1, LENGTH({rest}) - LENGTH({words}))", rest=rest, words=words)
    zone = sql("REPLACE(LTRIM({words}, ' apm'), ':', '')", words=words)
    return sql(
        "CASE WHEN {clock} = '' THEN 0 WHEN {figures} GLOB '[0-5][0-9]' OR {figures} GLOB"
        " '[0-5][0-9]:[0-5][0-9]' OR ({figures} GLOB '[0-5][0-9]:[0-5][0-9].*'"
        " AND LTRIM(SUBSTR({figures}, 7), '0123456789') = '')"
        " THEN 3600e0 * CASE WHEN {words} LIKE '%am%' THEN {hour} % 12"
        " WHEN {words} LIKE '%pm%' THEN {hour} % 12 + 12 ELSE {hour} END"
        " + 60 * CAST(SUBSTR({figures}, 1, 2) AS INTEGER)"
        " + CAST('0' || SUBSTR({figures}, 4) AS DOUBLE PRECISION)"
        " - CASE WHEN {zone} IN ('', 'z', 'utc', 'gmt') THEN 0"
        " WHEN {zone} || '00' GLOB '?[0-9][0-9][0-9][0-9]*'"
        " THEN CASE SUBSTR({zone}, 1, 1) WHEN '+' THEN 60 WHEN '-' THEN -60 END"
        " * (60 * CAST(SUBSTR({zone}, 2, 2) AS INTEGER) + CAST(SUBSTR({zone} || '00', 4, 2) AS INTEGER))"
        " END END",
        clock=clock,
        hour=hour,
        words=words,
        figures=figures,
        zone=zone,
    )


def _year_month_day(text: Term, source: CellSource) -> tuple[Term, Term, Term]:
    shapes = "\n".join(source.shapes).lower()
    order = source.reading.style
    if order is None and re.search(r"(?m)^99?\.", shapes):  # Nobody puts the month first between points.
        order = "dmy"
    layouts = _LAYOUTS | _ORDERED_LAYOUTS.get(order or "", {}) | _NAMED_LAYOUTS
    changes = [*(_QUARTERS if "q9" in shapes else []), *((mark, "-") for mark in "/., "), ("--", "-")]
    first, rest = _split(sql("LTRIM({text}, '-')", text=replaced(text, changes)), "-")
    second, third = _split(rest, "-")
    fields = (first, second, third)
    numbers = [_whole(field) for field in fields]
    kinds = [
        sql(
            "CASE WHEN {field} = '' THEN '' WHEN {number} IS NULL THEN 'M' WHEN LENGTH({field}) = 4 THEN 'Y'"
            " WHEN LENGTH({field}) < 3 THEN 'n' END",
            field=field,
            number=number,
        )
        for field, number in zip(fields, numbers, strict=True)
    ]
    layout = sql("{first} || {second} || {third}", first=kinds[0], second=kinds[1], third=kinds[2])
    names = [(literal(name), str(month)) for month, name in enumerate(_MONTHS, 1)]
    named = [switch(sql("SUBSTR({field}, 1, 3)", field=field), names) for field in fields]

    def role(at: int) -> Term:
        """Return the year, the month or the day, wherever the layout has it."""
        results: list[tuple[Term, Term]] = []
        for letters, places in layouts.items():
            if at == len(places):
                results.append((literal(letters), "1"))
            else:
                place = int(places[at])
                results.append((literal(letters), (named if letters[place] == "M" else numbers)[place]))
        return switch(layout, results)

    earliest = (source.reading.year or 2000) - 50  # Two digits are a year within 50 of those of training.
    year = sql(
        "CASE WHEN INSTR({layout}, 'Y') > 0 THEN {year} ELSE {earliest} + ({year} + {shift}) % 100 END",
        year=role(0),
        layout=layout,
        earliest=str(earliest),
        shift=str(-earliest % 100),
    )
    return year, role(1), role(2)
