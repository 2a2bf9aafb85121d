"""Operations on compressed rows that SciPy lacks or does slowly.

Unsigned indices spare each access Numba's test for a negative one.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array


@jit()
def compress(dense: Array, center: Array, constant: float) -> tuple[Array, Array, Array]:
    """Return the CSR arrays of [constant, dense − center]."""
    rows, columns = dense.shape
    count = rows
    for i in range(rows):
        row = dense[i]
        for j in range(columns):
            count += row[j] != center[j]
    values, indices = np.empty(count + 1), np.empty(count + 1, np.int32)
    starts = np.zeros(rows + 1, np.int32)
    at = np.uint64(0)
    for i in range(rows):
        row = dense[i]
        values[at], indices[at] = constant, 0
        at += np.uint64(1)
        for j in range(columns):
            # Writing always and advancing sometimes is faster than a branch that cannot be predicted.
            value = row[j] - center[j]
            values[at], indices[at] = value, j + 1
            at += np.uint64(value != 0.0)
        starts[i + 1] = at
    return values[:count], indices[:count], starts


@jit()
def weighted_gram(values: Array, indices: Array, starts: Array, weights: Array, out: Array) -> None:
    """Add Xᵀ·diag(weights)·X to `out`, for CSR rows with sorted indices."""
    for i in range(weights.size):
        if weights[i] != 0.0:
            first = np.uint64(starts[i])
            for a in range(first, np.uint64(starts[i + 1])):
                row, scaled = out[np.uint64(indices[a])], weights[i] * values[a]
                for b in range(first, a + np.uint64(1)):
                    row[np.uint64(indices[b])] += scaled * values[b]
    for j in range(out.shape[0]):
        for k in range(j):
            out[k, j] = out[j, k]


@jit()
def weighted_rows(values: Array, indices: Array, starts: Array, weights: Array, out: Array) -> None:
    """Add Xᵀ·weights to `out`, passing over the CSR rows whose weight is zero."""
    for i in range(weights.size):
        weight = weights[i]
        if weight != 0.0:
            for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                out[np.uint64(indices[a])] += weight * values[a]
