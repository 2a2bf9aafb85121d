"""Find the table in a grid of cells.

People put titles above a table, units under its header, totals and sources below it, and empty rows
anywhere. Every command knows some column names in advance (the target, or a model's columns), and the
header is the leading row that holds most of them. Whatever is skipped gets a note.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.io.sections import title_rows
from riskmin.tables.table import FIGURES, Table
from riskmin.tables.words import MISSING, count, literal_name, name_key, quoted, tidy

# The header is sought this far down.
HEAD_ROWS = 100

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average)\W*( \(.*\))?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"```|[#*(]|(sources?|notes?)\b", re.IGNORECASE)


def find_table(
    grid: Table, wanted: Sequence[str], header_line: int | None, lengths: Array | None = None
) -> Table:
    """Return the table in a grid of text, whose rows have `lengths` fields if those differ.

    `header_line` is the line of the names, 0 for none, None to look.
    """
    assert grid.lines is not None
    # Most columns have no spaces around their cells, and need no copy.
    padded = grid.frame.select(pl.all().str.contains(r"^\s|\s$").any()).row(0, named=True)
    cells = grid.frame.with_columns(pl.col(at).str.strip_chars() for at in padded if padded[at]).fill_null("")
    sizes = cells.select(pl.sum_horizontal(pl.all() != "")).to_series().to_numpy()
    filled = np.flatnonzero(sizes)
    if header_line:
        filled = filled[grid.lines[filled] >= header_line]
    if not len(filled):
        raise RiskminError(f"The table has no rows: check the file, and any {setting('header')}.")
    head: list[tuple[str, ...]] = cells[filled[: max(10, min(HEAD_ROWS, 200_000 // cells.width))]].rows()
    notes: list[str] = []
    at = _header_position(head, wanted) if header_line is None else 0 if header_line else -1
    if at > 0:
        notes.append(f"Took line {grid.lines[filled[at]]} as the header and skipped the text above it.")
    header = list(head[at]) if at >= 0 else [""] * cells.width
    sample = _Sample(head[at + 1 :], cells.width)
    rows = filled[at + 1 :]
    while at >= 0 and len(rows) > 1 and sample.is_units(cells.row(int(rows[0]))):
        notes.append(f"Skipped line {grid.lines[rows[0]]} under the header: it holds units or remarks.")
        rows = rows[1:]
    while len(rows) > 1 and (remark := sample.footer(cells.row(int(rows[-1])))):
        notes.append(f"Skipped line {grid.lines[rows[-1]]:,} below the data: {quoted([remark])}.")
        rows = rows[:-1]
    same = pl.all_horizontal(pl.nth(position) == name for position, name in enumerate(header[:20]))
    if at >= 0 and len(rows):  # Joined files, or the pages of a report.
        repeats = cells.select(same).to_series().to_numpy()[rows]
        titles = title_rows(
            cells, grid.lines, rows, sizes[rows], repeats, head[:at], sample.numeric, _is_remark
        )
        for marks, what in ((repeats, "the header"), (titles, "a title or a remark")):
            if marks.any():
                notes.append(f"Skipped {count(int(marks.sum()), 'repeat')} of {what} among the rows.")
        rows = rows[~repeats & ~titles]
    if not len(rows):
        raise RiskminError("The table has a header but no rows under it: export it again with its data.")
    if cells.width == 1 and not notes:  # With one column, an empty line is the only way to write a gap.
        rows = np.arange(rows[0], rows[-1] + 1)
    unbroken = rows[-1] - rows[0] + 1 == len(rows)
    body = cells.slice(int(rows[0]), len(rows)) if unbroken else cells[rows]
    table = Table(body, grid.lines[rows], grid.separator, notes)
    if lengths is not None:
        fields = int(lengths[filled[at]] if at >= 0 else np.bincount(lengths[rows]).argmax())
        if _has_remarks(table, fields):
            body = body[:, :fields]
            header = header[:fields]
        if at >= 0:
            header = _check_lengths(replace(table, frame=body), header, fields, lengths[rows])
    names = _names(body, header, notes)
    frame = pl.DataFrame({name: body.to_series(position) for name, position in names.items()})
    return Table(frame, grid.lines[rows], grid.separator, [*grid.notes, *notes], list(names.values()))


def _is_remark(text: str) -> bool:
    return bool(_FOOTNOTE.match(text) or _SUMMARY.fullmatch(text))


class _Sample:
    """What the first rows say about each column, so that a row of another kind stands out."""

    def __init__(self, rows: Sequence[tuple[str, ...]], width: int) -> None:
        self.values = [Counter(row[at] for row in rows if row[at] not in MISSING) for at in range(width)]
        self.used = sum(map(bool, self.values))
        self.numeric = [
            2 * sum(times for cell, times in values.items() if FIGURES.fullmatch(cell)) > values.total()
            for values in self.values
        ]

    def typical_cells(self, row: tuple[str, ...]) -> int:
        return sum(
            bool(FIGURES.fullmatch(cell)) or (not numeric and values[cell] > 1)
            for cell, values, numeric in zip(row, self.values, self.numeric, strict=True)
        )

    def is_units(self, row: tuple[str, ...]) -> bool:
        odd = [numeric for cell, numeric in zip(row, self.numeric, strict=True) if cell not in MISSING]
        return self.used > 1 and any(odd) and (all(odd) or sum(odd) > 1) and not self.typical_cells(row)

    def footer(self, row: tuple[str, ...]) -> str | None:
        """Return the label of a row of totals, or the text of a footnote."""
        at, *others = (position for position, cell in enumerate(row) if cell)
        text = row[at]
        if self.values[at][text] > 1 or text in MISSING or FIGURES.fullmatch(text):
            return None
        if _SUMMARY.fullmatch(text) and all(self.numeric[other] for other in others):
            return text
        alone = not others and at == 0 and (self.used > 1 or text == "```")
        return text if alone and (self.numeric[0] or _FOOTNOTE.match(text)) else None


def _header_position(head: list[tuple[str, ...]], wanted: Sequence[str]) -> int:
    keys = {name_key(name) for name in wanted}
    sample = _Sample(head, len(head[0]))
    # The first row that looks like data is still a candidate, since names may be years or wavelengths.
    last = next((at for at, row in enumerate(head) if 2 * sample.typical_cells(row) > sample.used), len(head))

    def merit(at: int) -> tuple[int, int]:
        names = {name_key(cell) for cell in head[at] if cell}
        hits = len(keys & names)
        return hits, len(names) if hits else 2 * len(names) > sample.used

    return max(range(min(last + 1, len(head))), key=merit)


def _has_remarks(table: Table, fields: int) -> bool:
    """Tell whether a few rows go on after their last column. A number there shows that no cell slipped."""
    longer = table.frame.select(pl.any_horizontal(False, pl.col(table.frame.columns[fields:]) != ""))
    rows = np.flatnonzero(longer.to_series().to_numpy())
    if fields < 2 or not 0 < 2 * len(rows) < table.frame.height:
        return False
    for last, *rest in table.frame[rows, fields - 1 :].rows():
        word = next(filter(None, rest))
        if word in MISSING or FIGURES.fullmatch(word) or not (FIGURES.fullmatch(last) or word[0] in "#(*"):
            return False
    place = table.place(int(rows[0]))
    table.notes.append(f"Skipped {count(len(rows), 'remark')} after the last column, the first on {place}.")
    return True


def _check_lengths(table: Table, header: list[str], fields: int, lengths: Array) -> list[str]:
    """Refuse rows whose cells may have slipped into other columns. Return the header, aligned."""
    present = table.frame.select(pl.all() != "").to_numpy()
    notes = table.notes
    first = table.frame.to_series(0)
    # Numbers that recur there would more likely come from a decimal comma without quotes.
    labels = first.n_unique() == len(first) or not FIGURES.fullmatch(first[0])
    if (lengths == fields + 1).all() and present[:, fields:].any() and labels and len(first) > 1:
        notes.append("The header is one name short, so the first column is called 'column1'.")
        return ["", *header[:-1]]
    named = max(at for at, name in enumerate(header) if name) + 1
    # Leaving off the last cells is harmless only in columns that are mostly empty, such as remarks.
    needed = max([at + 1 for at in range(named) if 2 * present[:, at].sum() > len(lengths)], default=0)
    wrong = present[:, fields:].any(axis=1) | ((lengths < needed) & (lengths > 0) & (named > 1))
    if wrong.any():
        row = int(wrong.argmax())
        raise RiskminError(
            f"{table.place(row).capitalize()} has {count(int(lengths[row]), 'field')} but the header has "
            f"{fields}: give every row one field for each column, with quotes around any cell that holds "
            f"{table.separator!r}, or pass {setting('separator')} or {setting('header')}."
        )
    if named > 1 and (short := int((lengths < named).sum())):
        notes.append(f"Read the absent last cells of {count(short, 'short row')} as missing.")
    return header


def _names(body: pl.DataFrame, header: list[str], notes: list[str]) -> dict[str, int]:
    """Return a name of its own for the position of each column that has a name or a value."""
    header = [literal_name(tidy(name)) for name in header]
    kept = [position for position, name in enumerate(header) if name or (body[:, position] != "").any()]
    written = set(header)
    names: dict[str, int] = {}
    for number, position in enumerate(kept, start=1):
        given = header[position]
        name = stem = given or f"column{number}"
        copy = 1
        while name in names or (name != given and name in written):
            copy += 1
            name = f"{stem}_{copy}"
        if given and name != given:
            notes.append(f"Two columns are called {given!r}: the later one is now {name!r}.")
        names[name] = position
    return names
