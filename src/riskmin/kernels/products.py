"""Inner products between two tiles of rows, dense or sparse."""

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix

_WIDEST_DENSE_TILE = 2000


def mostly_zero(X: Array, center: Array | float = 0.0) -> bool:
    """Whether X − center is large and sparse enough to compress, as coded categories are."""
    return 3e5 < X.size < 2**30 and bool(np.mean(X[:: len(X) // 64 + 1] != center) < 0.18)


def compressed(X: Array, center: Array, leading: Array) -> Matrix:
    """Return X − center as CSR, with the values `leading` put before each row."""
    from riskmin._loops.sparse import compress

    parts = compress(np.require(X, requirements=["C", "W"]), center, leading)
    return sparse.csr_array(parts, (X.shape[0], X.shape[1] + len(leading)))


def dense_pair(left: Matrix, right: Matrix) -> tuple[Array, Array]:
    """Return both tiles as dense arrays, without the columns that are zero in both."""
    if sparse.issparse(left) and sparse.issparse(right) and left.shape[1] > 512:
        used = np.union1d(left.indices, right.indices)
        left, right = left[:, used], right[:, used]
    return left.toarray() if sparse.issparse(left) else left, right.toarray() if sparse.issparse(
        right
    ) else right


def inner_products(left: Matrix, right: Matrix) -> Array:
    """Return left·rightᵀ as a new C-ordered array."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.asarray(left @ right.T)
    if sparse.issparse(left) and sparse.issparse(right) and left.shape[1] > _WIDEST_DENSE_TILE:
        return np.ascontiguousarray((left @ right.T).toarray())
    if sparse.issparse(left) and left.nnz < 0.25 * left.shape[0] * left.shape[1]:
        from riskmin._loops.sparse import times_dense

        columns = right.toarray(order="F").T if sparse.issparse(right) else np.ascontiguousarray(right.T)
        return times_dense(np.require(left.data, requirements="W"), left.indices, left.indptr, columns)
    if sparse.issparse(right) and right.shape[1] > _WIDEST_DENSE_TILE:
        return np.ascontiguousarray((right @ left.T).T)
    return inner_products(*dense_pair(left, right))
