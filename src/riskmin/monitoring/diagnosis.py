"""`diagnose`, and what it returns."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from riskmin._terminal import printable
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.model import Model
from riskmin.monitoring.drift import DriftCounts, Shift
from riskmin.monitoring.watching import Watch, is_beyond_chance
from riskmin.profiles.profile import ColumnKind
from riskmin.tables.coding import Coding
from riskmin.tables.encoding import Encoding
from riskmin.tables.records import as_frame, has_names
from riskmin.tables.words import count, match_names, quoted

_CELLS_NAMED = 3
_ROWS_SHOWN = 10
_FEW_ROWS = 100  # With fewer, even a column that is halved may pass.
_SCHEMA = {
    "column": pl.String,
    "drifted": pl.Boolean,
    "shift": pl.Float64,
    "p_value": pl.Float64,
    "change": pl.String,
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """How new rows differ from those that a model learned from.

    Attributes
    ----------
    unusual : ndarray of str
        For each row the reason why it is unusual, or "".
    drifted : list of str
        The columns that have shifted, furthest first. `to_frame` says how far.
    too_many : bool
        Whether more rows are unusual than ordinary rows would have.
    shifts : list of Shift
        The rows of `to_frame`.
    notes : list of str
        What could not be checked.
    """

    unusual: Array
    too_many: bool
    shifts: list[Shift]
    notes: list[str]

    @property
    def drifted(self) -> list[str]:
        return [each.column for each in self.shifts if each.drifted]

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each column: `column`, `drifted`, `shift`, `p_value` and `change`.

        The shift is the largest change in a share of the rows, from 0 to 1, and `change` puts it in words.
        The p-value allows for all the shares that were compared.
        """
        return pl.DataFrame(self.shifts, schema=_SCHEMA, orient="row")

    def lines(self, place: Callable[[int], str] = "row {:,}".format) -> list[str]:
        """Return the summary for a screen, on which `place` names a row by its position."""
        rows = np.flatnonzero(self.unusual != "")
        headline = (
            f"Unusual rows: {len(rows):,} of {len(self.unusual):,} ({len(rows) / len(self.unusual):.1%})"
        )
        if len(rows) and not self.too_many:
            headline += ", which is no more than ordinary rows may have"
        lines = [headline, *(f"  {place(row)}: {self.unusual[row]}" for row in rows[:_ROWS_SHOWN].tolist())]
        if len(rows) > _ROWS_SHOWN:
            lines.append(f"  and {len(rows) - _ROWS_SHOWN:,} more")
        lines.append(f"Drifted columns: {len(self.drifted):,} of {len(self.shifts):,}")
        return lines + [f"  {each.column!r}: {each.change}" for each in self.shifts if each.drifted]

    def __repr__(self) -> str:
        return printable("\n".join([*self.lines(), *(f"Note: {note}" for note in self.notes)]))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def diagnose(model: Any, X: Any) -> Diagnosis:
    """Say which rows lie outside what a model has seen, and why, and which columns have drifted.

    It needs no targets, and no training rows: a model keeps summaries of its columns, in its file too.

    Parameters
    ----------
    model : estimator or Pipeline
        One of riskmin's estimators, fitted or loaded, alone or at the end of a pipeline.
    X : frame, array, sparse matrix or dicts
        New rows, as `predict` takes them.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.LinearGaussian(2).sample(500)
    >>> model = rm.ERMRegressor().fit(X, y)
    >>> rm.diagnose(model, X * [1, 0.5]).drifted
    ['x1']
    >>> [bool(reason) for reason in rm.diagnose(model, [[0, 1], [9, 1]]).unusual]
    [False, True]
    """
    from riskmin.estimators.unwrapping import as_model

    fitted = as_written(as_model(model))
    watch = watch_of(fitted)
    if isinstance(X, list | tuple | dict) and not X:
        raise RiskminError("There are no rows to check: give at least one.")
    table = fitted.table(X)
    features = fitted.encoder.transform(table, [])
    is_table = isinstance(fitted.encoder, Encoding) and has_names(table)
    return examine(watch, features, as_frame(table) if is_table else pl.DataFrame())


def as_written(model: Model) -> Model:
    """Return the model that takes no stray number for a gap, so that it can be named."""
    if not isinstance(model.encoder, Coding):
        return model
    return replace(model, encoder=model.encoder.without_fences(np.full(model.encoder.value_count, True)))


def watch_of(model: Model) -> Watch:
    if (watch := Watch.of(model.encoder)) is None:
        raise RiskminError(
            "This model keeps no summary of its training columns, as it is from riskmin 0.1, from another "
            "library or of a precomputed kernel: fit one of riskmin's estimators to the columns again."
        )
    return watch


def examine(watch: Watch, features: Matrix, written: pl.DataFrame) -> Diagnosis:
    """Diagnose rows of features. `written` has any cells that they were read from, to quote."""
    rows = features.shape[0]
    if not rows:
        raise RiskminError("There are no rows to check: give at least one.")
    names = watch.names()
    sources = match_names(names, written.columns)
    cells = [written[sources[name]] if name in sources else None for name in names]
    reasons = np.full(rows, "", dtype=object)
    tally = DriftCounts(watch)
    for block in watch.blocks(features):
        values = watch.values(features[block])
        tally.add(values)
        found = watch.profile.unusual(values)
        for at in np.flatnonzero(found.rows).tolist():
            row = _Row(watch, names, values[at], cells, block.start + at)
            columns = np.flatnonzero(found.cells[at]).tolist()
            reasons[row.position] = row.outside(columns) if columns else row.clash(*found.pairs[at])
    too_many = is_beyond_chance(int((reasons != "").sum()), rows, watch.profile)
    return Diagnosis(reasons, too_many, tally.shifts(), _limits(watch, rows))


@dataclass(frozen=True)
class _Row:
    """Puts in words why one row is unusual."""

    watch: Watch
    names: list[str]
    values: Array
    cells: Sequence[pl.Series | None]
    position: int

    def outside(self, columns: list[int]) -> str:
        reasons = [f"{self.names[column]!r} {self._fault(column)}" for column in columns[:_CELLS_NAMED]]
        if len(columns) > _CELLS_NAMED:
            reasons.append(f"and {count(len(columns) - _CELLS_NAMED, 'more column')}")
        return "; ".join(reasons)

    def clash(self, first: int, second: int) -> str:
        both = (f"{self.names[at]!r} is {self.watch.spelled(at, self.values[at])}" for at in (first, second))
        return f"{' while '.join(both)}, a combination unlike those in training"

    def _fault(self, column: int) -> str:
        profile = self.watch.profile
        value = self.values[column]
        cells = self.cells[column]
        is_category = profile.kinds[column] == ColumnKind.CATEGORY
        if is_category and cells is None:
            return "is missing, or a category that training hardly or never saw"
        if is_category and cells is not None and str(cells[self.position] or "").strip():
            return f"is {quoted([cells[self.position]])}, which training hardly or never saw"
        if is_category or np.isnan(value):
            return "is missing, which it never was in training"
        side = "above" if value > profile.highs[column] else "below"
        if profile.kinds[column] == ColumnKind.DATE:
            when = "after" if side == "above" else "before"
            return f"is {self.watch.spelled(column, value)}, long {when} the training period"
        fault = f"is {self.watch.spelled(column, value)}, {side} the training range"
        if np.isnan(profile.medians[column]):
            return fault
        return f"{fault} (median {self.watch.spelled(column, profile.medians[column])})"


def _limits(watch: Watch, rows: int) -> list[str]:
    notes = []
    if not watch.complete:
        notes.append(
            "This model is from riskmin 0.1, and knows only each number's range and each category's shares. "
            "Fit it again to check combinations, and the drift of numbers."
        )
    watched = set(watch.names())
    if len(watched) < watch.encoder.feature_count() and isinstance(watch.encoder, Encoding):
        if texts := [name for name in watch.encoder.readings if name not in watched]:
            notes.append(f"Columns of sentences are not checked: {quoted(texts)}.")
    elif len(watched) < watch.encoder.feature_count():
        notes.append(f"Only {len(watched):,} of the {watch.encoder.feature_count():,} columns are checked.")
    if rows < _FEW_ROWS:
        notes.append(f"In {count(rows, 'row')} only a gross drift can be told from chance.")
    return notes
