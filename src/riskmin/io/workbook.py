"""One sheet of a workbook as a table."""

import io
import logging
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from riskmin._names import unknown
from riskmin.errors import RiskminError, setting
from riskmin.io.layout import HEAD_ROWS, find_table
from riskmin.io.source import ReadOptions
from riskmin.tables import limits
from riskmin.tables.table import Table, check_width
from riskmin.tables.words import match_names, name_key, quoted

# It logs a line for every empty column, which Python would print for want of a handler.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_workbook(data: bytes, path: str, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """Return the table on the sheet that was named, or else on the one that has the `wanted` columns."""
    try:
        book = fastexcel.read_excel(_unpacked(data, path) if data.startswith(b"PK") else data)
        sheet = _choose_sheet(book, options.sheet, wanted)
        table = _read_sheet(book, sheet, options.header, wanted)
    except (RiskminError, MemoryError):
        raise
    except Exception as error:  # Damage can surface as almost anything, in any of three libraries.
        raise RiskminError(
            f"{path!r} is not a workbook that can be read: it may be damaged, locked or another kind of "
            "archive, so save it again as xlsx or CSV."
        ) from error
    if options.sheet is None and len(book.sheet_names) > 1:
        table.notes.insert(0, f"Read the sheet {sheet!r}; {setting('sheet')} chooses another.")
    return table


def _unpacked(data: bytes, path: str) -> bytes:
    """fastexcel stops at an error that is newer than it, such as #SPILL!, so every error becomes #N/A."""
    with zipfile.ZipFile(io.BytesIO(data)) as packed, zipfile.ZipFile(content := io.BytesIO(), "w") as plain:
        if sum(member.file_size for member in packed.infolist()) > limits.FILE_BYTES:
            raise RiskminError(f"{path!r} is too large once unpacked: save a part of it as CSV.")
        for name in packed.namelist():
            plain.writestr(name, re.sub(rb"<v>#[A-Z]+!</v>", b"<v>#N/A</v>", packed.read(name)))
    return content.getvalue()


def _cells(book: fastexcel.ExcelReader, sheet: str, skip_rows: int = 0, **how: Any) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=skip_rows, **how).to_polars())


def _choose_sheet(book: fastexcel.ExcelReader, asked: str | None, wanted: Sequence[str]) -> str:
    names = book.sheet_names
    if asked is not None:
        if found := match_names([asked], names):
            return found[asked]
        if asked.isdecimal() and 1 <= int(asked) <= len(names):
            return names[int(asked) - 1]
        raise unknown("sheet", asked, names)
    if len(names) == 1:
        return names[0]
    keys = {name_key(name) for name in wanted}
    merits = {}
    for name in names:
        with suppress(fastexcel.FastExcelError):  # A chart has a sheet of its own.
            head = _cells(book, name, dtypes="string", n_rows=HEAD_ROWS)
            if rows := [list(filter(None, row)) for row in head.rows() if any(row)]:
                merits[name] = max(len(keys.intersection(map(name_key, row))) for row in rows)
    best = [name for name, hits in merits.items() if hits == max(merits.values())]
    if not best:
        raise RiskminError("The workbook has no sheet with cells: check the file.")
    if len(best) > 1:
        cause = "could hold the table" if merits[best[0]] or not keys else f"lack {quoted(wanted, 3)}"
        raise RiskminError(f"The sheets {quoted(best)} all {cause}: choose one with {setting('sheet')}.")
    return best[0]


def _read_sheet(book: fastexcel.ExcelReader, sheet: str, header: int | None, wanted: Sequence[str]) -> Table:
    cells = _cells(book, sheet, dtypes="string")
    if cells.is_empty():
        raise RiskminError(f"The sheet {sheet!r} is empty: choose another with {setting('sheet')}.")
    check_width(cells.width)
    # As text, numbers come rounded to nine decimals, which would turn 1e-12 into 0.
    exact = _cells(book, sheet, dtypes="float")
    cells = pl.DataFrame(
        number.cast(pl.String)
        .zip_with((text.cast(pl.Float64, strict=False) != number).fill_null(False), text)
        .alias(text.name)
        for text, number in zip(cells, exact, strict=True)
    )
    table = find_table(Table(cells, np.arange(1, cells.height + 1)), wanted, header)
    assert table.lines is not None
    first = int(table.lines[0]) - 1
    last = int(table.lines[-1])
    typed = _cells(book, sheet, first, n_rows=last - first, schema_sample_rows=None)[table.lines - 1 - first]
    columns = map(_true_values, table.frame, map(typed.to_series, table.positions))
    return replace(table, frame=pl.DataFrame(list(columns)))


def _true_values(text: pl.Series, typed: pl.Series) -> pl.Series:
    """Numbers have no decimal mark to puzzle over, and as text a time would be a day of 1899."""
    if typed.dtype == pl.Datetime and text.str.contains("^$|^1899-12-3").all():
        typed = typed.dt.time()
    if typed.dtype in (pl.Duration, pl.Time):
        return typed.alias(text.name)
    numbers = typed.dtype.is_numeric() and not text.is_in(["true", "false"]).any()
    return text.cast(pl.Float64, strict=False) if numbers else text
