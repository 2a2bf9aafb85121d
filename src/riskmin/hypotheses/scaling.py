"""Centring and scaling that lose nothing to a large offset, and keep sparse columns sparse."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from riskmin._threads import parallel_map, slices
from riskmin._types import Array, Matrix

_FEW_VALUES = 2**12  # So few are not worth cutting into pieces.

# Passed over three times in a row; worth a thread.
_CACHED_VALUES = 2**15
_THREADED_VALUES = 2**20


@lru_cache
def _spaced(rows: int) -> Array:
    return np.linspace(0, rows - 1, min(31, rows)).astype(int)


def typical_row(X: Matrix) -> Array:
    """Return the medians of a few rows.

    Subtracting it removes any offset, makes a constant column exactly 0, leaves a mostly zero column
    alone, and is not led astray by an outlier as a mean would be.
    """
    sample = X[_spaced(X.shape[0])]
    middle = sample.shape[0] // 2
    if not sparse.issparse(X):
        return np.ascontiguousarray(np.sort(sample, axis=0)[middle])
    center = np.zeros(X.shape[1])
    full = np.flatnonzero(np.bincount(sample.indices, minlength=X.shape[1]) >= middle)
    center[full] = np.sort(sample[:, full].toarray(), axis=0)[middle]
    return center


def shifted(X: Matrix, center: Array) -> Matrix:
    """Return X − center. A sparse X fills in only where the centre is not 0."""
    if not sparse.issparse(X):
        return X - center
    if not center.any():
        return X
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(center[None, :])


def row_pieces(X: Array) -> list[slice]:
    """Cut the rows into pieces that stay in cache."""
    return slices(len(X), max(128, 2**18 // X.shape[1]))


def column_pieces(X: Array) -> list[slice]:
    return slices(X.shape[1], max(128, 2**17 // len(X)))


def column_moments(X: Matrix, weights: Array, center: Array | None = None) -> tuple[Array, Array]:
    """Return the weighted mean and mean square of each column of X − center."""
    shares = weights / weights.sum()
    if sparse.issparse(X):
        X = X if center is None else shifted(X, center)
        return X.T @ shares, sparse.csr_array((X.data * X.data, X.indices, X.indptr), X.shape).T @ shares

    if center is None and X.flags.f_contiguous and X.shape[1] > len(X):
        pieces = parallel_map(
            lambda at: np.array([shares @ X[:, at], shares @ X[:, at] ** 2]), column_pieces(X)
        )
        means, squares = np.hstack(pieces)
        return means, squares

    def add_up(rows: slice) -> Array:
        part = X[rows] if center is None else X[rows] - center
        spare = None if center is None else part
        return np.array([shares[rows] @ part, shares[rows] @ np.square(part, out=spare)])

    cuts = slices(len(X), max(16, _CACHED_VALUES // X.shape[1]))
    first, *others = parallel_map(add_up, cuts, worthwhile=X.size > _THREADED_VALUES)
    means, squares = sum(others, first)
    return means, squares


def spreads(means: Array, squares: Array) -> Array:
    """Return standard deviations, with 0 where all that is left is rounding."""
    variances = squares - means * means
    return np.sqrt(np.where(variances > 1e-13 * squares, variances, 0))


@dataclass(frozen=True)
class Scaling:
    """The map from a caller's row to (row − center)/scale."""

    center: Array
    scale: Array

    def apply(self, X: Matrix) -> Matrix:
        """Return a new matrix."""
        if isinstance(X, np.ndarray) and X.size <= _FEW_VALUES:
            return np.subtract(X, self.center, order="C") / self.scale
        if not sparse.issparse(X):
            out = np.empty(X.shape)
            scaled = bool((self.scale != 1).any())

            def fill(rows: slice) -> None:
                np.subtract(X[rows], self.center, out=out[rows])
                if scaled:
                    out[rows] /= self.scale

            parallel_map(fill, row_pieces(X))
            return out
        moved = shifted(X, self.center)
        return sparse.csr_array(
            (moved.data / self.scale[moved.indices], moved.indices, moved.indptr), X.shape
        )
