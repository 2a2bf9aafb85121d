"""Centring and scaling that lose nothing to a large offset, and keep sparse columns sparse."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskmin._threads import parallel_map, slices
from riskmin._types import Array, Matrix


def typical_row(X: Matrix) -> Array:
    """Return the medians of a few rows.

    Subtracting it removes any offset, makes a constant column exactly 0, leaves a mostly zero column
    alone, and is not led astray by an outlier as a mean would be.
    """
    sample = X[np.linspace(0, X.shape[0] - 1, min(31, X.shape[0])).astype(int)]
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


def column_moments(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """Return each column's weighted mean and mean square."""
    shares = weights / weights.sum()
    if sparse.issparse(X):
        return X.T @ shares, sparse.csr_array((X.data * X.data, X.indices, X.indptr), X.shape).T @ shares

    def add_up(rows: slice) -> Array:
        return np.array([shares[rows] @ X[rows], np.einsum("i,ij,ij->j", shares[rows], X[rows], X[rows])])

    means, squares = np.sum(parallel_map(add_up, slices(len(X), max(256, 2**19 // X.shape[1]))), axis=0)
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
        moved = shifted(X, self.center)
        if not sparse.issparse(moved):
            return np.ascontiguousarray(np.divide(moved, self.scale, out=moved))
        return sparse.csr_array(
            (moved.data / self.scale[moved.indices], moved.indices, moved.indptr), X.shape
        )
