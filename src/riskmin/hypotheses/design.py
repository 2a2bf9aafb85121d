"""A design matrix, as the few operations that solvers need.

Column 0 carries the intercept: it is all ones, or all zeros in a model without one. The other columns
are shifted but never scaled. With a free intercept a shift changes nothing, and scaling is the same as
changing the penalty's strengths, so one design serves every fold.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from riskmin._threads import parallel_map, slices, sum_over
from riskmin._types import Array, Matrix
from riskmin.hypotheses.scaling import column_moments, column_pieces

# OpenBLAS does not repack a product of so many multiplications. Fewer columns are not worth a call.
_UNPACKED = 900_000
_FEWEST_UNPACKED = 16

_SMALL = 1e5  # Values. With so few, any shortcut costs more than it spares.


class Design(ABC):
    """`shape` counts the intercept's column, and `cost` is the multiplications in one product.

    `rounding` is the error that each column's distance from 0 may have left in the caller's values.
    """

    shape: tuple[int, int]
    cost: int
    intercept: bool
    rounding: Array | float = 0.0

    @abstractmethod
    def multiply(self, theta: Array) -> Array:
        """Return X·theta."""

    @abstractmethod
    def transposed(self, vector: Array) -> Array:
        """Return Xᵀ·vector."""

    def transposed_roughly(self, vector: Array) -> Array:
        """Return Xᵀ·vector to about six digits, faster if possible."""
        return self.transposed(vector)

    @abstractmethod
    def gram(self, weights: Array) -> Array:
        """Return Xᵀ·diag(weights)·X for weights ≥ 0, passing over rows of weight 0."""

    def gram_of(self, columns: Array, weights: Array) -> Array:
        """Return `gram` of some columns, given in increasing order."""
        return self.select(columns).gram(weights)

    @abstractmethod
    def _take(self, rows: Array | slice) -> "Design": ...

    def take(self, rows: Array | slice) -> "Design":
        """Return the design of some rows."""
        part = self._take(rows)
        part.rounding = self.rounding
        return part

    @abstractmethod
    def select(self, columns: Array) -> "Design":
        """Return the design of some columns, given in increasing order."""

    @abstractmethod
    def dense(self) -> Array:
        """Return the values. Callers first `take` or `select` a part that fits in memory."""

    @abstractmethod
    def _moments(self, weights: Array) -> tuple[Array, Array]: ...

    @cached_property
    def _even_moments(self) -> tuple[Array, Array]:
        return self._moments(np.ones(self.shape[0]))

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Return each column's weighted mean and mean square."""
        return self._even_moments if weights.min() == weights.max() else self._moments(weights)

    @cached_property
    def sizes(self) -> Array:
        """Each column's mean square, or 1 if that is 0: a yardstick for damping and tolerances."""
        squares = self._even_moments[1]
        return np.where(squares > 0, squares, 1.0)

    @property
    def gram_cost(self) -> float:
        """What `gram` costs, in multiplications of a product."""
        return self.cost * (2 + self.shape[1] / 16)


def used_rows(vector: Array) -> Array:
    """Return the positions of the rows that are not all zero."""
    return np.asarray(vector != 0 if vector.ndim == 1 else vector.any(axis=1)).nonzero()[0]


def _rows_of(values: Array, rows: Array | slice) -> Array:
    """`take` copies short rows several times faster than indexing does."""
    by_position = isinstance(rows, np.ndarray) and rows.dtype != bool and values.flags.c_contiguous
    return values.take(rows, axis=0) if by_position else values[rows]  # type: ignore[arg-type]


def _columns_times(values: Array, vectors: Array) -> Array:
    """Return valuesᵀ·vectors. With few vectors, BLAS would spend its time repacking long columns."""
    size = _UNPACKED // max(1, vectors.size)
    if vectors.ndim == 1 or not values.flags.f_contiguous or not _FEWEST_UNPACKED <= size < values.shape[1]:
        return np.asarray((vectors.T @ values).T)
    whole = values.shape[1] // size * size
    vectors = np.ascontiguousarray(vectors)
    blocks = values.T[:whole].reshape(-1, size, len(values)) @ vectors
    return np.concatenate([blocks.reshape(whole, -1), values.T[whole:] @ vectors])


class DenseDesign(Design):
    def __init__(self, values: Array, intercept: bool) -> None:
        self.values = values
        self.intercept = intercept
        self.shape = (values.shape[0], values.shape[1])
        self.cost = values.size
        self._single: Array | None = None

    def multiply(self, theta: Array) -> Array:
        if self.cost <= _SMALL:
            return np.asarray(self.values @ theta)
        if self.shape[0] < self.shape[1] and 5 * len(used := used_rows(theta)) < len(theta):
            return np.asarray(self.values[:, used] @ theta[used])
        pieces = slices(self.shape[0], max(1024, 2**20 // self.shape[1]))
        if len(pieces) == 1:
            return np.asarray(self.values @ theta)
        return np.concatenate(parallel_map(lambda rows: self.values[rows] @ theta, pieces))

    def transposed(self, vector: Array) -> Array:
        if self.cost <= _SMALL:
            return np.asarray(vector.T @ self.values).T
        if self.shape[0] < self.shape[1]:
            pieces = slices(self.shape[1], max(1024, 2**20 // self.shape[0]))
            return np.concatenate(parallel_map(lambda at: _columns_times(self.values[:, at], vector), pieces))
        if 5 * np.count_nonzero(vector != 0) < vector.size:
            used = used_rows(vector)
            if 5 * len(used) < len(vector):
                return np.asarray(_rows_of(self.values, used).T @ vector[used])
        size = max(1024, 2**20 // self.shape[1])
        if self.shape[0] <= size:
            return _columns_times(self.values, vector)
        return sum_over(lambda rows: (vector[rows].T @ self.values[rows]).T, self.shape[0], size)

    def keep_single(self) -> None:
        """Keep a float32 copy for `transposed_roughly`, unless the columns' sizes rule that out."""
        if self._single is None and self.sizes.min() > 1e-30 and self.sizes.max() < 1e30:
            single = np.empty_like(self.values, np.float32)
            pieces = column_pieces(self.values)
            parallel_map(lambda piece: np.copyto(single[:, piece], self.values[:, piece]), pieces)
            self._single = single

    def rough_values(self) -> Array:
        """Return the float32 copy if one is kept, and else the values."""
        return self.values if self._single is None else self._single

    def transposed_roughly(self, vector: Array) -> Array:
        size = np.abs(vector).max()
        if self._single is None or size == 0:
            return self.transposed(vector)
        return np.asarray(_columns_times(self._single, (vector / size).astype(np.float32)) * size)

    def gram(self, weights: Array) -> Array:
        if self.cost <= _SMALL / 4:  # Finding the rows without weight would cost more than they do.
            scaled = self.values * np.sqrt(weights)[:, None]
            return np.asarray(scaled.T @ scaled)
        size = max(512, 2**17 // self.shape[1])
        if weights.min() == weights.max():  # Nothing need be copied.
            ones = sum_over(lambda rows: self.values[rows].T @ self.values[rows], len(weights), 4 * size)
            return np.asarray(ones * weights[0])
        used = used_rows(weights)

        def square(piece: slice) -> Array:
            tile = _rows_of(self.values, used[piece])
            own = weights[used[piece]]
            if len(own) and own.min() == own.max():  # As near the kinks of a loss. Scaling rows is slow.
                return np.asarray(tile.T @ tile * own[0])
            tile *= np.sqrt(own)[:, None]
            return np.asarray(tile.T @ tile)

        return sum_over(square, len(used), size)

    def _take(self, rows: Array | slice) -> Design:
        return DenseDesign(_rows_of(self.values, rows), self.intercept)

    def select(self, columns: Array) -> Design:
        return self if len(columns) == self.shape[1] else DenseDesign(self.values[:, columns], self.intercept)

    def dense(self) -> Array:
        return self.values

    def _moments(self, weights: Array) -> tuple[Array, Array]:
        return column_moments(self.values, weights)


def _sparse_product(rows: Matrix, dense: Array) -> Array:
    """Return CSR rows times a vector or a matrix."""
    if dense.size == len(dense):
        return np.asarray(rows @ dense)
    from riskmin._loops.sparse import times_dense, times_eight

    if (width := dense.shape[1]) > 8:
        return times_dense(rows.data, rows.indices, rows.indptr, np.ascontiguousarray(dense))
    padded = np.zeros((len(dense), 8))
    padded[:, :width] = dense
    return np.ascontiguousarray(times_eight(rows.data, rows.indices, rows.indptr, padded)[:, :width])


def _weighted_sum(lines: Matrix, weights: Array, length: int) -> Array:
    """Return the weighted sum of compressed rows, or of compressed columns."""
    from riskmin._loops.sparse import weighted_rows

    weighted_rows(
        lines.data, lines.indices, lines.indptr, np.ascontiguousarray(weights), out := np.zeros(length)
    )
    return out


class SparseDesign(Design):
    _selected = False  # A working set has long columns, of which many have no coefficient.

    def __init__(self, values: Matrix, intercept: bool) -> None:
        self.values = values
        self.intercept = intercept
        self.shape = values.shape
        self.cost = 2 * values.nnz + values.shape[0]

    @cached_property
    def by_column(self) -> Matrix:
        return self.values.tocsc()

    @property
    def gram_cost(self) -> float:
        return self.cost * (1 + int(self.values.nnz) / max(self.shape[0], 1) / 3)

    def multiply(self, theta: Array) -> Array:
        if self._selected and theta.ndim == 1:
            return _weighted_sum(self.by_column, theta, self.shape[0])
        return _sparse_product(self.values, theta)

    def transposed(self, vector: Array) -> Array:
        if vector.ndim > 1:
            return _sparse_product(self.by_column.T, vector)
        return _weighted_sum(self.values, vector, self.shape[1])

    def gram(self, weights: Array) -> Array:
        return self.gram_of(np.arange(self.shape[1]), weights)

    def gram_of(self, columns: Array, weights: Array) -> Array:
        from riskmin._loops.sparse import weighted_gram

        places = np.full(self.shape[1], -1, np.int32)
        places[columns] = np.arange(len(columns))

        def square(rows: slice) -> Array:
            out = np.zeros((len(columns),) * 2)
            starts = self.values.indptr[rows.start : rows.stop + 1]
            weighted_gram(self.values.data, self.values.indices, starts, weights[rows], places, out)
            return out

        return sum_over(square, self.shape[0], max(1000, int(self.shape[0] * 3e7 / (self.gram_cost + 1))))

    def _take(self, rows: Array | slice) -> Design:
        return SparseDesign(self.values[rows], self.intercept)

    def select(self, columns: Array) -> Design:
        if len(columns) == self.shape[1]:
            return self
        if len(columns) < 3 and "by_column" not in vars(self):
            return SparseDesign(self.values[:, columns], self.intercept)
        by_column = self.by_column[:, columns]
        narrow = SparseDesign(by_column.tocsr(), self.intercept)
        narrow.by_column = by_column
        narrow.sizes = self.sizes[columns]
        narrow._selected = True
        return narrow

    def dense(self) -> Array:
        return np.asarray(self.values.toarray())

    def _moments(self, weights: Array) -> tuple[Array, Array]:
        return column_moments(self.values, weights)


def row_products(design: Design, scales: Array) -> Array:
    """Return the inner products between all rows of a wide design, with its columns times `scales`."""
    if isinstance(design, SparseDesign):
        scaled = design.values * scales
        return np.ascontiguousarray((scaled @ scaled.T).toarray())
    values = design.dense()

    def square(columns: slice) -> Array:
        tile = values[:, columns] * scales[columns]
        return np.asarray(tile @ tile.T)

    return sum_over(square, len(scales), max(512, design.shape[0] // 2))
