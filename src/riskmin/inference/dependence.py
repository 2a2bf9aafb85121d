"""Find out whether a term's value for a row depends on the other rows, as a rank or a group's mean does.

Such a term can be fitted, but it would mean something else in any other table. Code can hide anything, so it
is tried: parts of the fitted rows are evaluated on their own, and must give what they gave among all.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference.evaluation import Learned, Values
from riskmin.inference.frames import as_numbers

_PART = 500  # The most rows in a part. A summary of so few differs plainly from that of all.
_ROUNDING = 1e-9  # A share of a term's largest value, since the order of a sum may change with the rows.


def depends_on_other_rows(learned: Learned, frame: pd.DataFrame) -> bool:
    """`frame` is the one that was fitted. A window may read the rows just before, if it then leaves a gap."""
    expression = learned.expression
    rows = learned.rows
    if expression.is_column:
        return False
    frame = frame[expression.columns]
    among_all = learned.evaluate(frame, rows).data
    for positions in _runs(rows) if any(expression.windows()) else _parts(frame, rows):
        part = frame.iloc[positions].reset_index(drop=True)
        places = np.flatnonzero(np.isin(positions, rows))
        try:
            if len(places):
                places = places[~learned.window_gaps(part, places)]
            if not len(places):
                continue
            alone = learned.evaluate(part, places).data
        except RiskminError:
            return True
        if not _same(alone, among_all.iloc[np.searchsorted(rows, positions[places])]):
            return True
    return False


def _runs(rows: Array) -> Iterator[Array]:
    """Yield halves of the table, with the rows that were dropped. One cut may lie between two units."""
    positions = np.arange(rows[-1] + 1)
    middle = len(positions) // 2
    yield from (positions[:middle], positions[middle:], positions[middle + 1 :])


def _parts(frame: pd.DataFrame, rows: Array) -> Iterator[Array]:
    """Yield some rows backwards, and each column's low and high ends, which move any summary of it."""
    yield rows[::-2][:_PART]
    for _, column in frame.iloc[rows].items():
        numbers = column.cat.codes if column.dtype == "category" else as_numbers(column)
        ordered = rows[np.argsort(numbers.to_numpy())]
        size = min(_PART, (len(rows) + 1) // 2)
        yield from (ordered[:size], ordered[-size:], ordered[[0, 0]], ordered[[-1, -1]])


def _same(first: pd.Series | pd.DataFrame, second: pd.Series | pd.DataFrame) -> bool:
    if first.shape != second.shape:
        return False
    if isinstance(first, pd.DataFrame):
        return all(_same(first.iloc[:, at], second.iloc[:, at]) for at in range(first.shape[1]))
    if Values(first).is_category or Values(second).is_category:
        return bool(pd.Index(first.astype(object)).equals(pd.Index(second.astype(object))))
    alone = as_numbers(first).to_numpy()
    among_all = as_numbers(second).to_numpy()
    largest = np.abs(among_all[np.isfinite(among_all)]).max(initial=0)
    return bool(np.allclose(alone, among_all, 0, _ROUNDING * largest, equal_nan=True))
