"""Which columns of a matrix were one column of a table, and whether a sparse matrix is a table at all.

A pipeline passes on nothing but the matrix, and any copy of it must fit alike. So both are read from its
values, or from its names where it has them, and never from where it came from.
"""

import re
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix

_FEATURE = re.compile(r"(=.*| \((missing|other)\))$", re.DOTALL)  # What an encoder adds to a column's name.
_SAMPLE_ROWS = 1000
# A table's columns of numbers are at least this full. Those of words or pixels are emptier.
_FILLED = 1 / 3
# Indicators that leave some rows out are one category if chance would have made them meet in so many rows.
_MEETINGS = 10


def has_measurements(X: Matrix) -> bool:
    """Say whether CSR rows hold a table's numbers, each in its own unit, and not only words or indicators."""
    sample = X[:: X.shape[0] // _SAMPLE_ROWS + 1]
    columns = sample.indices[sample.data != 0]
    values = sample.data[sample.data != 0]
    numeric = np.unique(columns[values != 1])
    return bool(np.isin(columns, numeric).sum() > _FILLED * sample.shape[0] * len(numeric))


def source_names(names: Array) -> list[str]:
    """Return the column behind each name: `town=Bern` and `town (other)` come from `town`."""
    return [_FEATURE.sub("", name) for name in names]


def source_labels(X: Matrix, names: Array | None) -> list[Any]:
    """Return a label for each column, which those of one source share."""
    if names is not None and (sources := source_names(names)) != list(names):
        return sources
    labels = np.arange(X.shape[1])
    indicators = _Indicators(X)
    start = 0
    while start < X.shape[1]:
        end = indicators.whole_category(start)
        if end == start and indicators.marks_gaps(start):
            labels[start] = labels[start - 1]
        elif end == start:
            end = indicators.partial_category(start)
        labels[start:end] = start
        start = max(end, start + 1)
    return list(labels.tolist())


class _Indicators:
    """The columns of 0 and 1. A category is a run of them that has at most one 1 in a row."""

    def __init__(self, X: Matrix) -> None:
        self.X = sparse.csc_array(X) if sparse.issparse(X) else X
        ones = X == 1
        self.binary = ones.sum(axis=0) == (X != 0).sum(axis=0)
        chosen = np.flatnonzero(self.binary)
        rows, places = sparse.csr_array(ones[:, chosen]).nonzero()
        columns = chosen[places]
        self.counts = np.bincount(columns, minlength=X.shape[1])
        self.before = np.append(0, np.cumsum(self.counts))
        # A run that holds a column must start after the last one with which that shares a row.
        self.clashes = np.where(self.binary, -1, np.arange(X.shape[1]))
        shared = rows[1:] == rows[:-1]
        np.maximum.at(self.clashes, columns[1:][shared], columns[:-1][shared])

    def whole_category(self, start: int) -> int:
        """Return the end of a run that has a 1 in every row, or `start` if none begins there."""
        full = self.before[start] + self.X.shape[0]
        end = int(self.before.searchsorted(full))
        if end < len(self.before) and self.before[end] == full and self.clashes[start:end].max() < start:
            return end
        return start

    def partial_category(self, start: int) -> int:
        """Do the same for a category whose reference level has no indicator."""
        end = start
        while end < len(self.counts) and self.clashes[end] < start and self.whole_category(end) == end:
            end += 1
        counts = self.counts[start:end].astype(float)
        meetings = (counts.sum() ** 2 - counts @ counts) / (2 * self.X.shape[0])
        return end if meetings >= _MEETINGS else start

    def marks_gaps(self, column: int) -> bool:
        """Say whether an indicator is 1 just where the numbers before it have one value: the filling."""
        if column == 0 or not self.counts[column] or self.binary[column - 1]:
            return False
        pair = self.X[:, column - 1 : column + 1]
        numbers, marks = (pair.toarray() if sparse.issparse(pair) else pair).T
        return bool(np.array_equal(numbers == numbers[marks.argmax()], marks))
