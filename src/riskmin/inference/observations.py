"""The complete rows as a matrix with named columns.

Filling a gap suits prediction, but a standard error would treat the filled value as measured. So a row with
a gap in any column that is used, in the target or in its group is left out, and counted.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from riskmin._types import Array
from riskmin.data.notes import Note, Topic
from riskmin.data.observed import Observed
from riskmin.errors import RiskminError
from riskmin.inference.strata import Strata
from riskmin.inference.weights import WeightKind

MOST_CELLS = 500_000_000


class Change(NamedTuple):
    """What a change in one variable adds to some columns of each row: from `start` to `end`.

    Without a start, `end` holds their derivatives.
    """

    name: str
    columns: Array
    end: Array
    start: Array | None = None
    note: str | None = None


class NewRows(NamedTuple):
    """Rows to predict: their columns, their offset if it has a name, and the levels of absorbed factors."""

    X: Array
    offset: Array | None = None
    levels: Sequence[Any] = ()


class Instruments(NamedTuple):
    """The excluded instruments of the complete rows, and the places of the columns that they stand in for."""

    columns: Array
    names: list[str]
    endogenous: list[int]
    notes: list[str]


class ColumnSource(Protocol):
    """How the caller's variables became the columns."""

    def read(self, data: Any) -> NewRows:
        """Read new rows as the fitted ones were."""

    def terms(self, data: "Observations") -> dict[str, list[int]]:
        """Return the columns of each term."""

    def term_names(self, data: "Observations") -> list[str]:
        """Name each term once, in the order of the columns."""

    def levels_of(self, name: str) -> dict[str, list[Any]]:
        """Return the levels of each category of a formula that is made of one variable."""

    def means(self, data: "Observations") -> dict[str, float]:
        """Return the mean of each variable that is an amount."""

    def columns_at(self, data: "Observations", at: Mapping[str, Any]) -> Array:
        """Return the columns of the fitted rows, with some variables held `at` one value."""

    def changes(self, data: "Observations", discrete: bool, at: Mapping[str, Any]) -> Iterator[Change]:
        """Say how those columns move with each variable."""


@dataclass(frozen=True, kw_only=True)
class Observations(Observed):
    """Complete rows with weight. `rows` holds their positions among the caller's."""

    _by_row = (*Observed._by_row, "X", "rows")
    X: Array
    offset: Array
    clusters: tuple[Array, ...]  # For each way of clustering, codes from 0 with none unused.
    rows: Array
    names: list[str]
    source: ColumnSource
    dropped: int
    notes: list[str]
    named: bool = True  # False if the names are made up.
    outcome: str | None = None
    levels: list[Any] | None = None  # The classes in the caller's order, if y holds positions among them.
    order: list[Any] | None = None  # The classes from the lowest up, if y says that they have an order.
    strata_levels: Strata | None = None
    in_days: bool = False  # y holds times that were durations.
    polars: bool = False
    index: Any = None  # The labels of all the caller's rows, if they came in a pandas frame.
    weight_kind: WeightKind = WeightKind.FREQUENCY

    @property
    def copies(self) -> Array:
        """How many observations each row stands for."""
        return self.weights if self.weight_kind is WeightKind.FREQUENCY else np.ones(len(self.weights))

    @property
    def count(self) -> float:
        return float(self.copies.sum())

    @property
    def variances(self) -> Array | None:
        """Those of the weighted rows' errors, if they differ: a sampling weight makes no row more exact."""
        return self.weights if self.weight_kind is WeightKind.SAMPLING else None

    def take(self, rows: Array | slice) -> Self:
        clusters = tuple(renumber(codes[rows])[0] for codes in self.clusters)
        return replace(super().take(rows), clusters=clusters)


def renumber(codes: Array) -> tuple[Array, Array]:
    """Return codes with none unused, and which of the old ones occur."""
    used = np.bincount(codes) > 0
    return (codes if used.all() else (np.cumsum(used) - 1)[codes]), np.flatnonzero(used)


def cross(first: Array, second: Array) -> Array:
    """Return a code for each pair of codes that occurs."""
    import pandas as pd

    return np.asarray(pd.factorize(first.astype(np.int64) * (second.max() + 1) + second)[0])


def complete_rows(complete: Array, gaps: Counter[str]) -> Array:
    """Return the positions of the complete rows. `gaps` counts the missing values of each column."""
    if not complete.any():
        raise RiskminError(
            f"Every row has a missing value{_worst(gaps)}: leave out the columns with the most gaps."
        )
    return np.flatnonzero(complete)


def gap_notes(dropped: int, weights: Array, gaps: Counter[str]) -> list[str]:
    note = f"Dropped {dropped:,} of {np.count_nonzero(weights):,} rows for missing values{_worst(gaps)}."
    return [Note(note, Topic.OMITTED_ROWS)] if dropped else []


def _worst(gaps: Counter[str]) -> str:
    """Name the columns with the most gaps."""
    listed = ", ".join(f"{name!r} ({count:,})" for name, count in (+gaps).most_common(5))
    return listed and f", {'chiefly ' * (len(+gaps) > 5)}in {listed}"
