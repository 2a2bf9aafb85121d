"""SQL that reads a number or a category from a column of any type, as it was spelled in training."""

import math
import re
import string

from riskmin.exports.expressions import Term, literal, literals, number, replaced, sql, switch
from riskmin.exports.sources import Categories, CellSource
from riskmin.exports.sql_dates import duration

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # All that SQLite's LOWER does.
_TRUTHS = {"yes": "true", "t": "true", "true": "true", "no": "false", "f": "false", "false": "false"}
_BLANKS = "\t\n\xa0"
# Each space gets a marker, a marker before a space goes with it, and then the rest: any run becomes one.
_SINGLE_SPACES = ((" ", " \x7f"), ("\x7f ", ""), ("\x7f", ""))
_GROUPING = " '’\xa0\u202f\u2009"  # What may part thousands, besides a point or a comma.
_FIGURES = re.compile(rf"(?:(?<![^\W\d])[.,])?[0-9](?:[0-9.,{_GROUPING}]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?")


def number_in(column: str, source: CellSource) -> Term:
    """Return a column's numbers, with NULL for a gap and for whatever is no finite number."""
    text = sql("TRIM(CAST({column} AS TEXT))", column=column)
    written = _written_number(text, source)
    if source.is_clock:
        written = sql("COALESCE({time}, {plain})", time=duration(text), plain=written)
    if codes := source.reading.missing:
        written = sql(
            "CASE WHEN {text} NOT IN ({codes}) THEN {value} END",
            text=text,
            codes=literals(codes),
            value=written,
        )
    return sql(
        "CASE WHEN TYPEOF({column}) IN ('text', 'VARCHAR', 'TIME', 'INTERVAL') THEN {written}"
        " WHEN ABS({value}) <= 1.7976931348623e308 THEN {value} END",
        column=column,
        written=written,
        value=f"CAST({column} AS DOUBLE PRECISION)",
    )


def _written_number(text: Term, source: CellSource) -> Term:
    """Take off what stands around the figures, such as `$` or `K`, and multiply by what it means."""
    affixes = sorted(_affixes(source).items(), key=lambda entry: -len("".join(entry[0])))
    inner = []
    factors = []
    for (before, after), factor in affixes:
        tests = ["SUBSTR({text}, 1, {start}) = {before}"] if before else []
        tests += ["SUBSTR({text}, -{end}) = {after}"] if after else []
        ends = {"start": str(len(before)), "end": str(len(after))}
        test = sql(" AND ".join(tests), text=text, before=literal(before), after=literal(after), **ends)
        between = sql(
            "TRIM(SUBSTR({text}, {start} + 1, LENGTH({text}) - {start} - {end}))", text=text, **ends
        )
        inner.append((test, between))
        factors.append((test, number(factor)))
    figures = switch("", inner, text)
    if source.reading.style or source.shapes:
        figures = _ungrouped(figures, source)
    # SQLite would cast any other text to the number that it starts with, and DuckDB would stop at it.
    value = sql(
        "CASE WHEN LTRIM({x}, '+-.') GLOB '[0-9]*' AND RTRIM({x}, 'eE+-') = {x} AND {x} NOT LIKE '%.%.%'"
        " AND SUBSTR({x}, 2, 1) NOT IN ('+', '-')"
        " AND LOWER(LTRIM(RTRIM(LTRIM({x}, '+-'), '0123456789'), '.0123456789')) IN ('', 'e', 'e+', 'e-')"
        " THEN CAST({x} AS DOUBLE PRECISION)"
        " WHEN LOWER({x}) = 'true' THEN 1 WHEN LOWER({x}) = 'false' THEN 0 END",
        x=figures,
    )
    if all(factor == 1 for _, factor in affixes):
        return value
    return sql("{value} * {factor}", value=value, factor=switch("", factors, "1"))


def _affixes(source: CellSource) -> dict[tuple[str, str], float]:
    """Return the texts before and after the figures of the examples, with the factor that each pair means."""
    decimal = source.reading.style or "."
    found = {}
    for cell, value in source.examples.items():
        if not math.isfinite(value) or ":" in cell or not (figures := _FIGURES.search(cell)):
            continue
        before = cell[: figures.start()].strip(" ")
        after = cell[figures.end() :].strip(" ")
        sign = -1 if before == "-" else 1
        before = "" if before in ("-", "+") else before
        plain = sign * float(re.sub(f"[^-+eE0-9{decimal}]", "", figures[0]).replace(",", "."))
        if before or after:
            found[before, after] = float(f"{value / plain:.12g}")
    return found


def _ungrouped(figures: Term, source: CellSource) -> Term:
    """Return figures with a decimal point and no separators, if those stand where thousands do."""
    decimal = source.reading.style or "."
    mark = "," if decimal == "." else "."
    others = [each for each in _GROUPING if any(f"9{each}999" in shape for shape in source.shapes)]
    figures = replaced(figures, [(other, mark) for other in others])
    group = f"[0-9]{mark}[0-9][0-9][0-9]"
    return sql(
        f"CASE WHEN {{x}} NOT LIKE '%{mark}%' OR ({{x}} || '{decimal}' GLOB '*{group}{decimal}*'"
        f" AND LTRIM({{x}}, '+-') GLOB '[1-9]*' AND {{x}} NOT LIKE '%{decimal}%{mark}%'"
        f" AND NOT {{x}} GLOB '*[0-9][0-9][0-9][0-9]{mark}*' AND {{x}} NOT LIKE '%{mark}_{mark}%')"
        f" THEN REPLACE(REPLACE({{x}}, '{mark}', ''), ',', '.') END",
        x=figures,
    )


def code_in(column: str, categories: Categories) -> Term:
    """Return the code of each cell's category."""
    blanks = _BLANKS + "\r" * any("\r" in text for text in categories.exact)
    changes = [*((blank, " ") for blank in blanks), *_SINGLE_SPACES]

    def spaced(text: str) -> str:
        for old, new in changes:
            text = text.replace(old, new)
        return text.strip(" ")

    cell = sql("TRIM({text})", text=replaced(f"COALESCE(CAST({column} AS TEXT), '')", changes))
    whole = {
        key.lstrip("0") + ending: code for key, code in categories.whole.items() for ending in ("", ".0")
    }
    loose = {
        spaced(variant): code
        for text, code in categories.loose.items()
        for variant in (text.lower(), text.translate(_ASCII_LOWER), text.upper().translate(_ASCII_LOWER))
    }
    code = _lookup(sql("LTRIM({cell}, '+0')", cell=cell), whole, "0")
    code = _lookup(sql("LOWER({cell})", cell=cell), loose, code)
    by_code: dict[int, dict[str, None]] = {}
    for text, own in categories.exact.items():
        by_code.setdefault(own, {})[spaced(text)] = None
    tests = [
        (sql("{cell} IN ({texts})", cell=cell, texts=literals(texts)), str(own))
        for own, texts in by_code.items()
    ]
    for text, own in _as_typed(categories).items():
        is_typed = "TYPEOF({column}) IN ('BOOLEAN', 'TIME') AND {cell} = {text}"
        tests.append((sql(is_typed, column=column, cell=cell, text=literal(text)), str(own)))
    return switch("", tests, code)


def _as_typed(categories: Categories) -> dict[str, int]:
    """DuckDB loads a file's `Yes` as a BOOLEAN and its `6:15` as a TIME, which it then spells otherwise."""
    typed = {}
    for text, code in (categories.loose | categories.exact).items():
        if re.fullmatch("[0-9]{1,2}:[0-9]{2}", text):
            typed[f"{text:0>5}:00"] = code
        elif text.lower() in _TRUTHS:
            typed[_TRUTHS[text.lower()]] = code
    return typed


def _lookup(text: Term, codes: dict[str, int], otherwise: Term) -> Term:
    return switch(text, [(literal(key), str(code)) for key, code in codes.items()], otherwise)
