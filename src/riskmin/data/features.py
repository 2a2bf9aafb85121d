"""The columns of a table as a model learns from them, and their one-hot encoding."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.data.rows import ByRow

# Beyond either, indicators are sparse.
_DENSE_WIDTH = 400
_DENSE_CELLS = 2**25

_SCALING_ROWS = 50_000  # Enough to standardize by.
_ROUNDING = 1e-14  # A column that varies by no more than this share of its mean is constant.


@dataclass(frozen=True)
class Features(ByRow):
    """The `values` are numbers with NaN in their gaps, and codes in the columns that have `levels`.

    `levels` counts each column's categories, and is 0 for a number. Codes run from 0, and −1 is a category
    that training never saw. `names` show each column's source, as in `day (month)`. `words` is the sparse
    tf-idf of any sentences.

    >>> features = Features(np.array([[1.0, 0], [np.nan, 1], [3.0, -1]]), levels=np.array([0, 2]))
    >>> features.one_hot().matrix(features.values).astype(int).tolist()
    [[-1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]]
    """

    _by_row = ("values", "words")
    values: Array
    levels: Array
    names: Array | None = None
    words: Matrix | None = None

    @classmethod
    def of_numbers(cls, values: Array, names: Array | None = None) -> "Features":
        """Return the trivial case, an array."""
        return cls(values, np.zeros(values.shape[1], int), names)

    def one_hot(self) -> "Indicators":
        """Return the view of these values, and of new ones, that has no gaps and no codes."""
        numbers = np.ma.masked_invalid(self.values[:_SCALING_ROWS, self.levels == 0])
        means = numbers.mean(axis=0).filled(0)
        spreads = numbers.std(axis=0).filled(0)
        spreads[spreads <= _ROUNDING * np.abs(means)] = np.inf
        return Indicators(self.levels, means, spreads, np.flatnonzero(np.isnan(self.values).any(axis=0)))


@dataclass(frozen=True)
class Indicators:
    """Standardized numbers with 0 in their gaps, then indicators of the gaps, then those of the levels.

    `levels` counts each feature's categories, and is 0 for a number. `means` and `spreads` belong to the
    numbers, and `gapped` lists features.
    """

    levels: Array
    means: Array
    spreads: Array
    gapped: Array

    @property
    def numbers(self) -> Array:
        return np.flatnonzero(self.levels == 0)

    @property
    def categories(self) -> Array:
        return np.flatnonzero(self.levels)

    @property
    def sources(self) -> Array:
        """The feature behind each column of `matrix`."""
        of_levels = np.repeat(np.arange(len(self.levels)), self.levels)
        return np.concatenate([self.numbers, self.gapped, of_levels])

    def matrix(self, X: Array) -> Matrix:
        is_number = self.levels == 0
        numbers = np.nan_to_num((X[:, is_number] - self.means) / self.spreads, copy=False)
        dense = np.hstack([numbers, np.isnan(X[:, self.gapped])])
        codes = X[:, ~is_number]
        sizes = self.levels[~is_number]
        rows, columns = np.nonzero(codes >= 0)
        places = (np.cumsum(sizes) - sizes)[columns] + codes[rows, columns].astype(int)
        if sizes.sum() <= min(_DENSE_WIDTH, _DENSE_CELLS // len(X)):
            matrix = np.hstack([dense, np.zeros((len(X), sizes.sum()))])
            matrix[rows, dense.shape[1] + places] = 1
            return matrix
        levels = sparse.csr_array((np.ones(len(rows)), (rows, places)), shape=(len(X), sizes.sum()))
        return sparse.hstack([sparse.csr_array(dense), levels], format="csr")
