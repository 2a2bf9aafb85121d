"""A file as a formula reads it: its columns, with the weights, offset and groups of the flags."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference import Inference
from riskmin.inference.formula import parse, ways_of, words
from riskmin.inference.rows import FormulaRows
from riskmin.io.files import read_file
from riskmin.io.source import ReadOptions
from riskmin.losses import Ordinal
from riskmin.tables.columns import Reading, read_columns
from riskmin.tables.outcomes import check_uncensored
from riskmin.tables.roles import SIDES, Roles, usable_rows
from riskmin.tables.sparse import SparseTable
from riskmin.tables.table import Table
from riskmin.tables.words import match_names


class FormulaFile:
    """`data` has the formula's columns for the usable `rows`. What reading finds goes to `notes`."""

    def __init__(
        self,
        path: str,
        options: ReadOptions,
        roles: Roles,
        text: str,
        groups: Sequence[str],
        loss: Any,
        notes: list[str],
    ) -> None:
        self.options = options
        self.roles = roles
        self.notes = notes
        table, spelled = self._open(path, words(text), roles)
        ways = [table.columns(way, "groups") for way in _ways(groups, table)]
        named = [name for way in ways for name in way]
        sides = [*named, *roles.side_columns(table).values()]
        self.formula = formula = parse(text, table.frame.columns, sides, {})
        used = formula.columns(each for each in formula.uses if each not in set(sides) - spelled)
        self.rows = rows = usable_rows(table, None, dict.fromkeys(used), roles, options, notes)
        self.missing = options.codes(table)
        outcomes = formula.columns(formula.outcome)
        for name in outcomes:
            check_uncensored(rows.written, name, rows.read[name], self.missing.codes(name))
        exact = read_columns(
            rows.written, {name: Reading(name, "category", match_case=True) for name in named}, notes
        )
        self.data = pl.DataFrame([_whole(rows.read[name]) for name in used])
        if isinstance(loss, Ordinal):  # A file declares no order, as an Enum would.
            self.data = self.data.cast(
                {name: pl.String for name in outcomes if self.data[name].dtype == pl.Enum}
            )
        self.ways = [_combinations([exact[name][1] for name in way]) for way in ways]

    def _open(self, path: str, names: list[str], roles: Roles) -> tuple[Table, set[str]]:
        """Return the table and those of the names that it has. As with every flag, letter case may differ."""
        table = read_file(path, self.options, [*names, *roles.hints()])
        if isinstance(table, SparseTable):
            raise RiskminError("A LIBSVM file has no column names: leave out --formula.")
        self.notes += table.notes
        found = match_names(dict.fromkeys(names), table.frame.columns)
        renamed = table.frame.rename({theirs: typed for typed, theirs in found.items()})
        return replace(table, frame=renamed), set(found)

    def formula_rows(self, text: str, only: Array | None = None) -> FormulaRows:
        """Return the rows for this formula or a smaller one. With `only`, the others get no weight."""
        weights = self.rows.side.get("sample_weight")
        if only is not None:
            weights = np.isin(np.arange(len(self.data)), only) * (1.0 if weights is None else weights)
        return FormulaRows(
            text,
            self.data,
            self.ways[0] if len(self.ways) == 1 else self.ways or None,
            weights,
            self.rows.side.get("offset"),
            {},
            self.rows.written.place,
            self.missing,
        )

    def _new_rows(self, path: str, factors: list[str]) -> tuple[pl.DataFrame, Array | None]:
        """Return the columns of some factors and the offset, from another file that is read as this was."""
        names = self.formula.columns(factors)
        offsets = {role: name for role, name in self.roles.side.items() if SIDES[role].argument == "offset"}
        roles = Roles(side=offsets)
        table = self._open(path, names, roles)[0]
        readings = {table.column(name, "column"): self.rows.readings[name] for name in names}
        rows = usable_rows(table, None, readings, roles, self.options, self.notes)
        data = pl.DataFrame([_whole(rows.read[name]) for name in names] or table.frame)
        return data, rows.side.get("offset")

    def predict(self, result: Inference, path: str) -> pl.DataFrame:
        """Return the prediction and its interval for each row of another file."""
        frame: pl.DataFrame = result.predict(*self._new_rows(path, self.formula.factors), interval=True)
        return frame.with_columns(pl.col("^row$") + 1)

    def survival(self, result: Inference, path: str, times: list[float] | None, band: str) -> pl.DataFrame:
        """Return the curve of each row of another file, with `row` counting them from 1."""
        strata = [label for term in self.formula.absorbed for label in term]
        data, offset = self._new_rows(path, [*self.formula.factors, *strata])
        frame: pl.DataFrame = result.survival(data, times, band=band, offset=offset)
        return frame.with_columns(pl.col("row") + 1)

    def diagnostics(self, result: Inference) -> pl.DataFrame:
        """Return the result's, with `row` counting the file's rows of data from 1."""
        frame: pl.DataFrame = result.diagnostics()
        return frame.with_columns(row=self.rows.positions[frame["row"].to_numpy()] + 1)


def _ways(typed: Sequence[str], table: Table) -> list[list[str]]:
    """Return the columns of each way of clustering, from such as a,b or a:b."""
    names = table.frame.columns
    parts = (part for text in typed for part in ([text] if text in names else text.split(",")))
    return [
        way for part in parts for way in ([[part]] if match_names([part], names) else ways_of(part, names))
    ]


def _combinations(columns: list[pl.Series]) -> Array:
    """Number the combinations of some categories. A row with a gap in any has none."""
    codes = np.column_stack([column.to_physical().cast(pl.Float64).to_numpy() for column in columns])
    numbers = codes[:, 0]
    if len(columns) > 1:
        numbers = np.unique(np.nan_to_num(codes), axis=0, return_inverse=True)[1]
    return np.where(np.isnan(codes).any(axis=1), np.nan, numbers)


def _whole(column: pl.Series) -> pl.Series:
    """Give whole numbers their type back, so that a level is called 1984 and not 1984.0."""
    whole = column.dtype == pl.Float64 and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.cast(pl.Int64) if whole else column
