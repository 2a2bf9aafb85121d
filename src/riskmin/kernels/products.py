"""Inner products between two tiles of rows, dense or sparse."""

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix

_WIDEST_DENSE_TILE = 2000
MOSTLY_ZERO = 0.18  # Below this share of nonzero values, skipping the zeros beats a matrix product.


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
        sample = left[:: len(left) // 8 + 1]
        if left.size < 4000 or left.shape[1] < 32 or np.count_nonzero(sample) > MOSTLY_ZERO * sample.size:
            return np.asarray(left @ right.T)
        from riskmin._loops.sparse import compress, times_dense

        values, indices, starts = compress(np.ascontiguousarray(left), np.zeros(left.shape[1]), np.zeros(0))
        return times_dense(
            values.astype(left.dtype, copy=False), indices, starts, np.ascontiguousarray(right.T)
        )
    if sparse.issparse(left) and sparse.issparse(right) and left.shape[1] > _WIDEST_DENSE_TILE:
        return np.ascontiguousarray((left @ right.T).toarray())
    if sparse.issparse(left) and left.nnz < 0.25 * left.shape[0] * left.shape[1]:
        from riskmin._loops.sparse import times_dense

        columns = right.toarray(order="F").T if sparse.issparse(right) else np.ascontiguousarray(right.T)
        return times_dense(np.require(left.data, requirements="W"), left.indices, left.indptr, columns)
    if sparse.issparse(right) and right.shape[1] > _WIDEST_DENSE_TILE:
        return np.ascontiguousarray((right @ left.T).T)
    return inner_products(*dense_pair(left, right))
