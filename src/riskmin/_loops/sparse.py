"""Operations on compressed rows that SciPy lacks or does slowly.

Unsigned indices spare each access Numba's test for a negative one.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array


@jit()
def compress(dense: Array, center: Array, leading: Array) -> tuple[Array, Array, Array]:
    """Return the CSR arrays of dense − center, with the values `leading` put before each row."""
    rows, columns = dense.shape
    count = rows * leading.size
    for i in range(rows):
        row = dense[i]
        for j in range(columns):
            count += row[j] != center[j]
    values, indices = np.empty(count + 1), np.empty(count + 1, np.int32)
    starts = np.zeros(rows + 1, np.int32)
    at = np.uint64(0)
    for i in range(rows):
        row = dense[i]
        for j in range(leading.size):
            values[at], indices[at] = leading[j], j
            at += np.uint64(1)
        for j in range(columns):
            # Writing always and advancing sometimes is faster than a branch that cannot be predicted.
            value = row[j] - center[j]
            values[at], indices[at] = value, j + leading.size
            at += np.uint64(value != 0.0)
        starts[i + 1] = at
    return values[:count], indices[:count], starts


@jit()
def weighted_gram(
    values: Array, indices: Array, starts: Array, weights: Array, places: Array, out: Array
) -> None:
    """Add Xᵀ·diag(weights)·X to `out` for sorted CSR rows. Column j goes to `places[j]` unless −1."""
    kept, where = np.empty(len(out) + 1), np.empty(len(out) + 1, np.uint32)
    one = np.uint64(1)
    for i in range(weights.size):
        if weights[i] != 0.0:
            count = np.uint64(0)
            for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                place = places[np.uint64(indices[a])]
                kept[count], where[count] = values[a], place
                count += np.uint64(place >= 0)
            # Two rows of the triangle at a time. What lands above the diagonal is overwritten below.
            if count & one:
                out[where[0], where[0]] += weights[i] * kept[0] * kept[0]
            for a in range(count & one, count, np.uint64(2)):
                upper, lower = out[where[a]], out[where[a + one]]
                first, second = weights[i] * kept[a], weights[i] * kept[a + one]
                for b in range(a + one + one):
                    column, value = where[b], kept[b]
                    upper[column] += first * value
                    lower[column] += second * value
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


@jit()
def times_dense(values: Array, indices: Array, starts: Array, dense: Array) -> Array:
    """Return CSR rows times a dense matrix, taking four entries at a time to spare the stores."""
    out = np.zeros((starts.size - 1, dense.shape[1]), dense.dtype)
    for i in range(out.shape[0]):
        row, at, end = out[i], starts[i], starts[i + 1]
        while at + 4 <= end:
            a, b, c, d = (
                dense[indices[at]],
                dense[indices[at + 1]],
                dense[indices[at + 2]],
                dense[indices[at + 3]],
            )
            times_a, times_b, times_c, times_d = values[at], values[at + 1], values[at + 2], values[at + 3]
            for j in range(row.size):
                row[j] += times_a * a[j] + times_b * b[j] + times_c * c[j] + times_d * d[j]
            at += 4
        for rest in range(at, end):
            a, times_a = dense[indices[rest]], values[rest]
            for j in range(row.size):
                row[j] += times_a * a[j]
    return out


@jit()
def times_eight(values: Array, indices: Array, starts: Array, dense: Array) -> Array:
    """Do the same for a matrix of eight columns, whose sums stay in registers."""
    out = np.empty((starts.size - 1, 8))
    for i in range(out.shape[0]):
        a = b = c = d = e = f = g = h = 0.0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, x = np.uint64(indices[at]), values[at]
            a, b, c, d = a + x * dense[j, 0], b + x * dense[j, 1], c + x * dense[j, 2], d + x * dense[j, 3]
            e, f, g, h = e + x * dense[j, 4], f + x * dense[j, 5], g + x * dense[j, 6], h + x * dense[j, 7]
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = a, b, c, d
        out[i, 4], out[i, 5], out[i, 6], out[i, 7] = e, f, g, h
    return out
