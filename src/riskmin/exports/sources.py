"""What `predict` makes of the cells of a column. It is asked, so nothing here repeats how it reads them."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.tables.columns import CellOptions, Reading, as_floats, read_columns
from riskmin.tables.table import Table
from riskmin.tables.words import MISSING, value_key

# Each can be a quarter, a day, a month, an hour or a year, and their order shows which was taken for which.
_DIGITS = {1: ("3", "4", "1", "2"), 2: ("11", "10", "12", "09", "08", "07")}
_LONG_DIGITS = "20211011"
_SHORT_YEARS = ("01", "29", "49", "50", "69", "99")  # They show where the century changes.
_SHORT_YEAR = re.compile(r"(?<=[-/. ])\d\d(?=$|[ T]\d+:)")
_PLAIN = {"number": "12", "date": "2021-10-11"}
_PLAIN_CELLS = 25  # For each example, so that no stray among the examples looks like the column's custom.


@dataclass(frozen=True)
class CellSource:
    """A column of numbers or dates, and the shapes of its training cells."""

    reading: Reading
    shapes: tuple[str, ...] = ()

    @property
    def is_clock(self) -> bool:
        return ":" in (self.reading.unit or "")

    @cached_property
    def examples(self) -> dict[str, float]:
        """Made-up cells of each shape, with the numbers or days that they stand for. NaN is a gap.

        A shape of training that `predict` refuses in this form cannot be checked, and has an infinite value.
        """
        trained = [_filled(shape, self.reading.unit or "") for shape in self.shapes]
        cells = list(dict.fromkeys([*trained, *self._relatives(trained)]))
        try:
            return dict(zip(cells, self.values(cells).tolist(), strict=True)) if cells else {}
        except RiskminError:
            answers = {cell: self._value(cell) for cell in cells}
            return {cell: value for cell, value in answers.items() if cell in trained or value != math.inf}

    def _relatives(self, cells: list[str]) -> list[str]:
        """Return spellings that later rows may well have."""
        if self.reading.kind == "date":
            short = [cell for cell in cells if not re.search(r"\d{4}", cell)]
            return [_SHORT_YEAR.sub(year, cell) for cell in short for year in _SHORT_YEARS]
        unit = "" if self.is_clock else self.reading.unit or ""
        figures = ["3K", "3M", "3B", "3"] if self.reading.scaled else ["3"] * bool(unit)
        return [
            cell for each in figures for cell in (unit + each, f"-{unit}{each}", f"{each} {unit}".strip())
        ]

    def _value(self, cell: str) -> float:
        try:
            return float(self.values([cell])[0])
        except RiskminError:
            return math.inf

    def values(self, cells: Sequence[str]) -> Array:
        """Return what the cells are read as, in a file like the training file."""
        reading = replace(self.reading, missing=())
        plain = [_PLAIN[reading.kind]] * (_PLAIN_CELLS * len(cells))
        if reading.kind == "date":
            options = CellOptions(date_order=reading.style)
        else:
            options = CellOptions(decimal=reading.style or ".")
        return as_floats(read_cells(reading, [*cells, *plain], options))[: len(cells)]

    def missing_values(self) -> Array:
        """Return the numbers or days that the user's codes make gaps."""
        codes = pl.Series(self.reading.missing, dtype=pl.String)
        if self.reading.kind == "date":
            values = np.array([self._value(code) for code in codes])
        else:
            values = codes.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        return np.unique(values[np.isfinite(values)])


def _filled(shape: str, unit: str) -> str:
    choices = {length: itertools.cycle(digits) for length, digits in _DIGITS.items()}

    def digits(run: re.Match[str]) -> str:
        length = len(run[0])
        return next(choices[length]) if length in choices else (_LONG_DIGITS * length)[:length]

    masked = re.sub("[0-9]", "9", unit)  # Such as m2.
    if masked != unit and shape.endswith(masked):
        return re.sub("9+", digits, shape.removesuffix(masked)) + unit
    return re.sub("9+", digits, shape)


def read_cells(
    reading: Reading, cells: Sequence[str | None], options: CellOptions | None = None
) -> pl.Series:
    table = Table(pl.DataFrame({reading.name: pl.Series(cells, dtype=pl.String)}))
    return read_columns(table, {reading.name: reading}, [], options)[reading.name][1]


@dataclass(frozen=True)
class Categories:
    """The code of each way to write a category, and its row of `features`. Other text has 0, and a gap 1.

    Spaces around a cell do not count. The `exact` spellings come first. In the `loose`, letter case is free,
    and the `whole` numbers may have zeros before them. `unusual` lists those of training that are no label.
    """

    exact: dict[str, int]
    loose: dict[str, int]
    whole: dict[str, int]
    features: Array
    unusual: tuple[str, ...]

    @classmethod
    def of(cls, part: Any, unusual: tuple[str, ...]) -> "Categories":
        """Ask a column's features what they make of each likely spelling."""
        prefix = f"{part.reading.name}="
        labels = [label.removeprefix(prefix) for label in part.labels if label.startswith(prefix)]
        known = [*part.keys, *labels, *unusual]
        unseen = "?" * (2 + max(map(len, known), default=0))
        padded = {key: f"00{key}" for key in part.keys if re.fullmatch("[0-9]+", key)}
        guessed = ["true", "false", "1", "0", *itertools.chain.from_iterable(map(_variants, part.keys))]
        marks = [*MISSING, *part.reading.missing]
        cells = list(dict.fromkeys([unseen, None, *marks, *known, *padded.values(), *guessed]))
        places = part.places(read_cells(part.reading, cells), [])
        # A gap and an unseen category have codes of their own, even where they are given one place.
        distinct = [*places[:2].tolist(), *np.setdiff1d(places, places[:2]).tolist()]
        code_of = {place: code for code, place in reversed(list(enumerate(distinct)))}
        codes = {cell: code_of[place] for cell, place in zip(cells, places.tolist(), strict=True)}
        # SQLite writes true as 1. The encoder takes one for the other, but not when it is shown both.
        by_value = {value_key(key): codes[key] for key in part.keys}
        codes |= {text: by_value.get(value_key(text), 0) for text in guessed if not codes[text]}
        seen = {text: codes[text] for text in (*guessed, *known) if codes[text] and text not in marks}
        exact = {text: codes[text] for text in (*marks, *unusual)}
        whole = {key: codes[text] for key, text in padded.items() if codes[text]}
        cell_of = dict(zip(places.tolist(), cells, strict=True))
        features = _features(part, [unseen, None, *(cell_of[place] for place in distinct[2:])])
        if part.reading.match_case:
            return cls(seen | exact, {}, whole, features, unusual)
        # Databases differ on the lower case of other alphabets.
        exact |= {label: codes[label] for label in labels if not label.isascii()}
        return cls(exact, seen, whole, features, unusual)


def _variants(key: str) -> list[str]:
    """Return a key as a database or a spreadsheet may write it."""
    try:
        value = float(key)
    except ValueError:
        return [f"{key}."]
    if key.removeprefix("-").isdecimal():
        return [f"{key}.0", f"{key}.00"]
    return [f"{value:.15g}", f"{value:.2f}"] if np.isfinite(value) else []


def _features(part: Any, cells: list[str | None]) -> Array:
    rows = np.zeros((len(cells), len(part.names())))
    part.fill(read_cells(part.reading, cells), rows, [])
    return rows
