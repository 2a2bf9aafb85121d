"""The controls of `partial_effect` that name units, whose effects are absorbed instead of learned.

A learner would see few rows of each unit, and none of a group that is held out. Every unit would then keep a
part of its effect in both residuals, which is confounding.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

from riskmin._types import Array
from riskmin.inference.levels import Factor, is_nested
from riskmin.inference.observations import cross
from riskmin.tables import identifiers
from riskmin.tables.columns import read_columns
from riskmin.tables.frames import as_polars
from riskmin.tables.table import Table

# Fewer levels, or levels with more rows or groups each, are left to the learner, which can let them interact.
_FEWEST_UNITS = 10
_ENOUGH_DRAWS = 100

_MOST_UNITS = 0.75  # As a share of the rows. More are names of rows, and would leave little to estimate from.
_ROWS_PEEKED = 200  # They show that most columns of numbers are not whole.
_MOST_CELLS = 20_000_000  # Of a sparse matrix, which absorbing would make dense.


def find_units(
    controls: Any, names: list[str], interest: Array, groups: Array | None, coded: bool
) -> tuple[list[Factor], list[int]]:
    """Return the controls to absorb, and the positions of the others. `coded` lets numbers name units too."""
    columns = _columns(controls, names)
    factors = []
    taken = set()
    for name, places, codes, certain in _candidates(columns, groups, coded):
        size = int(codes.max()) + 1
        if not _FEWEST_UNITS <= size <= _MOST_UNITS * len(codes):
            continue
        draws = len(codes) if groups is None else cross(codes, groups).max() + 1
        if draws >= _ENOUGH_DRAWS * size:
            continue
        # Numbers might be a measurement, and stay one if their levels would absorb a column of interest.
        if certain or not any(is_nested(codes, column) for column in interest.T):
            factors.append(Factor(name, codes, np.arange(size)))
            taken.update(places)
    return factors, [at for at in range(len(names)) if at not in taken]


def _columns(controls: Any, names: list[str]) -> Iterator[tuple[int, pl.Series]]:
    """Yield, with their positions, the columns that hold categories or whole numbers."""
    if scipy.sparse.issparse(controls):
        if controls.shape[0] * controls.shape[1] > _MOST_CELLS:
            return
        controls = controls.toarray()
    if isinstance(controls, np.ndarray):
        numeric = controls.dtype.kind in "biuf"
        whole = np.flatnonzero(~(controls[:_ROWS_PEEKED] % 1).any(axis=0)) if numeric else ()
        yield from ((int(at), pl.Series(names[at], controls[:, at].astype(float))) for at in whole)
        return
    frame = as_polars(controls)
    for at, column in enumerate(frame):
        if column.dtype == pl.Boolean:
            yield at, column.cast(pl.Float64)
        elif not (column.dtype.is_float() and (column[:_ROWS_PEEKED] % 1 != 0).any()):
            yield at, read_columns(Table(column.to_frame()), {column.name: None}, [])[column.name][1]


def _candidates(
    columns: Iterator[tuple[int, pl.Series]], groups: Array | None, coded: bool
) -> Iterator[tuple[str, list[int], Array, bool]]:
    """Yield a name, the columns' positions, each row's level, and whether these are surely categories."""
    indicators = []
    for at, column in columns:
        if isinstance(column.dtype, pl.Enum):
            yield column.name, [at], _codes(column), True
        elif not coded or column.dtype != pl.Float64 or (column % 1 != 0).any():
            continue
        elif column.is_in([0.0, 1.0]).all(ignore_nulls=False):
            indicators.append((at, column.name, column.cast(pl.Boolean).arg_true().to_numpy()))
            size = len(column)
        elif _numbers_units(column, codes := _codes(column), groups):
            yield column.name, [at], codes, False
    if indicators:
        yield from _one_hot(indicators, size)


def _codes(column: pl.Series) -> Array:
    """A gap is a level of its own."""
    return np.unique(column.to_physical().cast(pl.Float64).to_numpy(), return_inverse=True)[1]


def _numbers_units(column: pl.Series, codes: Array, groups: Array | None) -> bool:
    """Its name says so, or it restates the groups, or its values recur equally often, as in a panel."""
    restates = groups is not None and is_nested(codes, groups) and is_nested(groups, codes)
    return restates or not np.ptp(np.bincount(codes)) or bool(identifiers.recurring([column], []))


def _one_hot(
    indicators: list[tuple[int, str, Array]], size: int
) -> Iterator[tuple[str, list[int], Array, bool]]:
    """Yield each run of adjacent indicators that share no row. Rows with none are the reference level."""
    start = 0
    while start < len(indicators):
        codes = np.zeros(size, int)
        end = start
        while end < len(indicators) and not codes[indicators[end][2]].any():
            codes[indicators[end][2]] = end - start + 1
            end += 1
        places, names, _ = zip(*indicators[start:end], strict=True)
        if 2 * np.count_nonzero(codes) > size:  # Rare marks also miss each other by chance.
            yield f"{names[0]} to {names[-1]}", list(places), np.unique(codes, return_inverse=True)[1], False
        start = end
