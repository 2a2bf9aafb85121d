"""Which rows are separate observations, for a method that tests each row on the others.

Where identical rows are few, or the table is so coarse that they arise by chance, new rows will repeat old
ones just as often. Then they stay apart, and a weight that is a count is spelled out as rows. Otherwise they
are copies, and become one row of their total weight, or each would predict itself. Either way, neither the
order of the rows nor the way that copies are written changes the result.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from riskmin._types import Array

_TWIN_SHARE = 0.05  # A table is coarse if chance alone would give so many of its rows an identical twin.
_FEW_REPEATS = 0.12  # For each distinct row. Resampling a table makes more.
_MOST_COPIES = 20_000  # Rows into which counts are spelled out.


def ranks(column: Array) -> Array:
    """Number the distinct values from 0."""
    return np.unique(column, return_inverse=True)[1]


def kinds_of(columns: Sequence[Array]) -> Array:
    """Number the distinct rows from 0."""
    kinds = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        kinds = ranks(kinds * len(kinds) + ranks(column))
        if kinds.max() + 1 == len(kinds):
            break
    return kinds


def is_coarse(columns: Iterable[Array], distinct: Array) -> bool:
    """Say whether the `distinct` rows, with each column shuffled, would often have twins."""
    twins = float(len(distinct))
    for column in columns:
        twins *= ((np.bincount(ranks(column[distinct])) / len(distinct)) ** 2).sum()
        if twins < _TWIN_SHARE:
            return False
    return True


def observations(
    columns: Sequence[Array], weights: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """Return a row and a weight for each observation, shuffled. `columns` hold all that tells rows apart."""
    kinds = kinds_of(columns)
    distinct = np.unique(kinds, return_index=True)[1]
    totals = np.bincount(kinds, weights)
    # A survey's weights may be whole numbers too, but they are large, and its rows have twins.
    counts = not (weights % 1).any() and (weights.min() == 1 or len(distinct) == len(kinds))
    share = min(1, max(_MOST_COPIES, 2 * len(kinds)) / totals.sum())
    copies = np.ceil(totals * share).astype(int) if counts else np.bincount(kinds)
    if copies.mean() > 1 + _FEW_REPEATS and not is_coarse(columns, distinct):
        copies[:] = 1
    chosen = random.permutation(np.repeat(np.arange(len(distinct)), copies))
    return distinct[chosen], (totals / copies)[chosen]
