"""Inner products between two tiles of rows, dense or sparse."""

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix

WIDEST_DENSE_TILE = 2000
_SMALL = 2**20
_FEW_ENTRIES = 10_000
MOSTLY_ZERO = 0.18  # Below this share of nonzero values, skipping the zeros beats a matrix product.


def as_dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def dense_if_small(values: Matrix) -> Matrix:
    """Return sparse rows as an array where that takes little memory, since each sparse operation is slow."""
    rows, width = values.shape
    small = not isinstance(values, np.ndarray) and width <= WIDEST_DENSE_TILE and rows * width <= _SMALL
    return values.toarray() if small else values


def take_rows(X: Matrix, rows: Array) -> Matrix:
    """Return X[rows] of an array or CSR. SciPy's indexing costs a small fit a tenth of its time."""
    if isinstance(X, np.ndarray):
        return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
    firsts = X.indptr[rows]
    lengths = X.indptr[rows + 1] - firsts
    starts = np.concatenate(([0], lengths.cumsum()))
    if starts[-1] > _FEW_ENTRIES:
        return X[rows]
    at = (firsts - starts[:-1]).repeat(lengths) + np.arange(starts[-1])
    return type(X)((X.data[at], X.indices[at], starts.astype(X.indptr.dtype)), (len(rows), X.shape[1]))


def dense_pair(left: Matrix, right: Matrix) -> tuple[Array, Array]:
    """Return both tiles as dense arrays, without the columns that are zero in both."""
    if sparse.issparse(left) and sparse.issparse(right) and left.shape[1] > 512:
        used = np.union1d(left.indices, right.indices)
        left = left[:, used]
        right = right[:, used]
    return as_dense(left), as_dense(right)


def squared_norms(X: Matrix) -> Array:
    return np.asarray(
        X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
    ).ravel()


def tile_times(tile: Array, factors: Matrix) -> Array:
    return np.asarray((factors.T @ tile.T).T if sparse.issparse(factors) else tile @ factors)


def distances(left: Matrix, right: Matrix, metric: str) -> Array:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(*dense_pair(left, right), metric))


def stored_in_row(X: Matrix) -> float:
    """Return about how many values of a row are not zero."""
    if sparse.issparse(X):
        return float(X.nnz / max(X.shape[0], 1))
    sample = X[:: len(X) // 8 + 1]
    return np.count_nonzero(sample) / max(len(sample), 1)


def compressed(X: Matrix) -> tuple[Array, Array, Array]:
    """Return the CSR arrays."""
    if sparse.issparse(X):
        return np.require(X.data, requirements="W"), X.indices, X.indptr
    from riskmin._loops.sparse import compress

    stored, indices, starts = compress(np.require(X, float, ["C", "W"]), np.zeros(X.shape[1]), np.zeros(0))
    return stored.astype(X.dtype, copy=False), indices, starts


def in_panels(X: Matrix, tags: Array) -> Array:
    """Return rows and their tags as `_loops.gaussian` wants them, with the last panel filled up by zeros."""
    from riskmin._loops.lanes import CACHE_LINE, LANE_BYTES

    (rows, width) = X.shape
    lanes = LANE_BYTES // tags.itemsize
    whole, rest = divmod(rows, lanes)
    size = (whole + bool(rest)) * (width + 1) * LANE_BYTES
    memory = np.empty(size + CACHE_LINE, np.uint8)
    panels = memory[-memory.ctypes.data % CACHE_LINE :][:size].view(tags.dtype).reshape(-1, width + 1, lanes)
    panels[0 if sparse.issparse(X) else whole :] = 0
    by_row = panels.transpose(0, 2, 1)
    places = np.divmod(np.arange(rows), lanes)
    by_row[*places, width] = tags
    if sparse.issparse(X):
        by_row[*(each.repeat(np.diff(X.indptr)) for each in places), X.indices] = X.data
    else:
        by_row[:whole, :, :width] = X[: whole * lanes].reshape(whole, lanes, width)
        by_row[whole:, :rest, :width] = X[whole * lanes :]
    return panels


def inner_products(left: Matrix, right: Matrix) -> Array:
    """Return left·rightᵀ as a new C-ordered array."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.asarray(left @ right.T)
    if sparse.issparse(left) and sparse.issparse(right) and left.shape[1] > WIDEST_DENSE_TILE:
        return np.ascontiguousarray((left @ right.T).toarray())
    if sparse.issparse(left) and left.nnz < 0.25 * left.shape[0] * left.shape[1]:
        from riskmin._loops.sparse import times_dense

        columns = right.toarray(order="F").T if sparse.issparse(right) else np.ascontiguousarray(right.T)
        return times_dense(*compressed(left), columns)
    if sparse.issparse(right) and right.shape[1] > WIDEST_DENSE_TILE:
        return np.ascontiguousarray((right @ left.T).T)
    return inner_products(*dense_pair(left, right))
