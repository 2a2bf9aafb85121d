"""Delimited text as a grid of cells.

Polars parses a regular file: one line a row, the same number of fields in each. It pads short rows without
a word and stops at a stray quote, so any other file goes through the slower `csv` module, which tells us
each row's line and length.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.data.notes import Note
from riskmin.errors import RiskminError, setting
from riskmin.io.layout import HEAD_ROWS
from riskmin.tables import limits
from riskmin.tables.table import Table, check_width
from riskmin.tables.words import name_key

# On a tie the earlier wins: a comma or a space is the likeliest to be part of a cell.
_SEPARATORS = ("\t", ";", "|", ",", " ")
# Several numbers in one cell, and no group of thousands: the tab after them only aligns the next column.
_ALIGNED = re.compile(r"(?! *-?\d{1,3}( \d{3})+(\.\d+)? *$) *[-\d.]+( +[-\d.?]+){2,} *")
_DECLARED = re.compile(rb'"?sep=([!-~\t])"?[,;]*\r?[\r\n]', re.IGNORECASE)


def read_delimited(data: bytes, separator: str | None, wanted: Sequence[str]) -> tuple[Table, Array | None]:
    """Return the cells of UTF-8 text, and each row's length if they may differ."""
    if data.count(b"\0", 0, 4096) > min(len(data), 4096) // 4:
        raise RiskminError(
            "The file is binary, or UTF-16 without a byte-order mark: "
            f"pass {setting('encoding', 'utf-16-le')}, or save it as CSV, xlsx or Parquet."
        )
    data = data.replace(b"\0", b"")  # Padding, left by fixed-width exports.
    if separator is None:
        declared = _DECLARED.match(data)
        separator = declared[1].decode() if declared else _likeliest_separator(data, wanted)
    grid = _read_regular(data, separator)
    return (grid, None) if grid else _read_irregular(data, separator)


def _rows(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the line that it starts on."""
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline=None)
        yield from (line.expandtabs(1) for line in text) if separator == " " else text
        ended = True

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if ended:  # Only an open quote makes the reader look past the last line for a row.
                raise csv.Error
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise RiskminError(
            f"A cell on line {line:,} does not end: close its quotation mark, or shorten it."
        ) from error


def _likeliest_separator(data: bytes, wanted: Sequence[str]) -> str:
    keys = {name_key(name) for name in wanted}

    def merit(separator: str) -> tuple[int, bool, float]:
        rows: list[list[str]] = []
        cells = 0
        with suppress(RiskminError):  # With the right separator it is reported when the file is read.
            for _, row in itertools.islice(_rows(data, separator), HEAD_ROWS):
                rows += [row] if any(row) else []
                if (cells := cells + len(row)) > limits.COLUMNS and len(rows) > 3:
                    break
        if not rows:
            return 0, False, 0.0
        widths = Counter(map(len, rows))
        hits, width = max((len(keys.intersection(map(name_key, row))), len(row)) for row in rows)
        if not hits:
            width = widths.most_common(1)[0][0]
        # R leaves its row names out of the header, which is then one field short.
        alike = widths[width] + (widths[width + 1] if width > 1 else 0)
        unsplit = separator == "\t" and 2 * sum(bool(_ALIGNED.fullmatch(row[0])) for row in rows) > len(rows)
        return hits, width > 1 and not unsplit, alike / len(rows)

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    # Text is full of spaces, so they separate only where nothing else does as well.
    if any(merits[other][:2] >= merits[" "][:2] for other in _SEPARATORS[:-1]):
        del merits[" "]
    return max(merits, key=merits.__getitem__)


def _read_regular(data: bytes, separator: str) -> Table | None:
    """Parse with Polars, or return None unless every line and separator is accounted for."""
    mark = separator.encode()
    width = check_width(len(next(_rows(data, separator), (1, []))[1]))
    spaced = separator == " " or (b'"' in data and (mark + b' "' in data or b'\n "' in data))
    if spaced or width < 2 or data.count(b"\r") != data.count(b"\r\n"):
        return None
    try:
        cells = pl.read_csv(data, has_header=False, separator=separator, infer_schema=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    inside = b'"' in data and sum(
        cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)
    )
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    if cells.height != lines or data.count(mark) != lines * (cells.width - 1) + inside:
        return None
    return Table(cells, np.arange(1, lines + 1), separator)


def _read_irregular(data: bytes, separator: str) -> tuple[Table, Array]:
    """Write the rows again with every cell quoted, which Polars then reads as the `csv` module did."""
    text = io.StringIO()
    lines = []
    lengths = []
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for line, row in _rows(data, separator):
        lines.append(line)
        lengths.append(len(row))
        writer.writerow(row or [""])
    if len(lines) * (width := check_width(max([1, *lengths]))) > limits.CELLS:
        raise RiskminError(f"The table has over {limits.CELLS:,} cells: take a sample of its rows.")
    header = ",".join(map(str, range(width)))
    cells = pl.read_csv(f"{header}\n{text.getvalue()}".encode(), infer_schema=False)
    starts = np.array(lines)
    notes = _swallowed_rows(cells, starts, lengths, separator)
    return Table(cells, starts, separator, notes), np.array(lengths)


def _swallowed_rows(cells: pl.DataFrame, starts: Array, lengths: list[int], separator: str) -> list[str]:
    """Two stray quotes in one column make a single cell of all the rows between them."""
    spans = np.diff(starts, append=starts[-1:] + 2)
    for row in np.flatnonzero(spans > 1)[:1000].tolist():
        last = lengths[row] - 1
        for at, cell in enumerate(cells.row(row)):
            marks = [part.count(separator) for part in (cell or "").split("\n")]
            if last > 1 and marks == [last - at, *[last] * (len(marks) - 2), at]:
                if len(marks) > 2:  # Two lines may be an address, but whole rows are no chance.
                    raise RiskminError(
                        f"A quoted cell on line {starts[row]:,} holds the rows below it: "
                        "remove its stray quotation mark."
                    )
                return [
                    Note.warning(
                        f"a quoted cell on line {starts[row]:,} seems to hold the rows below it. "
                        "If so, remove its stray quotation mark."
                    )
                ]
    return []
