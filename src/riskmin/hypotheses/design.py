"""A design matrix, as the few operations that solvers need.

Column 0 carries the intercept: it is all ones, or all zeros in a model without one. The other columns
are shifted but never scaled. With a free intercept a shift changes nothing, and scaling is the same as
changing the penalty's strengths, so one design serves every fold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from riskmin._threads import checkpoint, parallel_map, slices
from riskmin._types import Array, Matrix
from riskmin.hypotheses.scaling import column_moments, shifted, typical_row


class Design(ABC):
    """`shape` counts the intercept's column, and `cost` is the multiplications in one product."""

    shape: tuple[int, int]
    cost: int
    intercept: bool

    @abstractmethod
    def multiply(self, theta: Array) -> Array:
        """Return X·theta."""

    @abstractmethod
    def transposed(self, vector: Array) -> Array:
        """Return Xᵀ·vector."""

    @abstractmethod
    def gram(self, weights: Array) -> Array:
        """Return Xᵀ·diag(weights)·X for weights ≥ 0, passing over rows of weight 0."""

    @abstractmethod
    def take(self, rows: Array | slice) -> "Design":
        """Return the design of some rows."""

    @abstractmethod
    def select(self, columns: Array) -> "Design":
        """Return the design of some columns, given in increasing order."""

    @abstractmethod
    def dense(self) -> Array:
        """Return the values. Callers first `take` or `select` a part that fits in memory."""

    @abstractmethod
    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Return each column's weighted mean and mean square."""

    @cached_property
    def sizes(self) -> Array:
        """Each column's mean square, or 1 if that is 0: a yardstick for damping and tolerances."""
        squares = self.moments(np.ones(self.shape[0]))[1]
        return np.where(squares > 0, squares, 1.0)

    @property
    def gram_cost(self) -> float:
        """What `gram` costs, in multiplications of a product."""
        return self.cost * (2 + self.shape[1] / 16)


def sum_over(function: Callable[[slice], Array], length: int, size: int) -> Array:
    """Add up `function` over pieces of at most `size`, in an order that threads do not change."""

    def add_up(group: slice) -> Array:
        total = function(pieces[group.start])
        for piece in pieces[group.start + 1 : group.stop]:
            checkpoint()
            total += function(piece)
        return total

    pieces = slices(length, size)
    totals = parallel_map(add_up, slices(len(pieces), max(4, len(pieces) // 16 + 1)))
    return sum(totals[1:], totals[0])


def used_rows(vector: Array) -> Array:
    """Return the positions of the rows that are not all zero."""
    return np.flatnonzero(vector != 0 if vector.ndim == 1 else vector.any(axis=1))


class DenseDesign(Design):
    def __init__(self, values: Array, intercept: bool) -> None:
        self.values, self.intercept = values, intercept
        self.shape, self.cost = (values.shape[0], values.shape[1]), values.size

    def multiply(self, theta: Array) -> Array:
        pieces = slices(self.shape[0], max(1024, 2**21 // self.shape[1]))
        if len(pieces) == 1:
            return np.asarray(self.values @ theta)
        return np.concatenate(parallel_map(lambda rows: self.values[rows] @ theta, pieces))

    def transposed(self, vector: Array) -> Array:
        if self.cost > 1e5 and self.shape[0] > self.shape[1]:
            used = used_rows(vector)
            if 5 * len(used) < len(vector):
                return np.asarray(self.values[used].T @ vector[used])
        size = max(1024, 2**19 // self.shape[1])
        if self.shape[0] <= 4 * size:
            return np.asarray((vector.T @ self.values).T)
        return sum_over(lambda rows: (vector[rows].T @ self.values[rows]).T, self.shape[0], size)

    def gram(self, weights: Array) -> Array:
        if self.cost < 3e4:
            return np.asarray((self.values.T * weights) @ self.values)
        used = used_rows(weights)

        def square(piece: slice) -> Array:
            tile = self.values[used[piece]]
            tile *= np.sqrt(weights[used[piece]])[:, None]
            return np.asarray(tile.T @ tile)

        return sum_over(square, len(used), max(512, 2**16 // self.shape[1]))

    def take(self, rows: Array | slice) -> Design:
        return DenseDesign(self.values[rows], self.intercept)

    def select(self, columns: Array) -> Design:
        return self if len(columns) == self.shape[1] else DenseDesign(self.values[:, columns], self.intercept)

    def dense(self) -> Array:
        return self.values

    def moments(self, weights: Array) -> tuple[Array, Array]:
        return column_moments(self.values, weights)


class SparseDesign(Design):
    def __init__(self, values: Matrix, intercept: bool) -> None:
        self.values, self.intercept = values, intercept
        self.shape, self.cost = values.shape, 2 * values.nnz + values.shape[0]

    @cached_property
    def by_column(self) -> Matrix:
        return self.values.tocsc()

    @property
    def gram_cost(self) -> float:
        return self.cost * (1 + int(self.values.nnz) / self.shape[0] / 3)

    def multiply(self, theta: Array) -> Array:
        return np.asarray(self.values @ theta)

    def transposed(self, vector: Array) -> Array:
        from riskmin._loops.sparse import weighted_rows

        if vector.ndim > 1:
            return np.asarray(self.values.T @ vector)
        out = np.zeros(self.shape[1])
        weighted_rows(
            self.values.data, self.values.indices, self.values.indptr, np.ascontiguousarray(vector), out
        )
        return out

    def gram(self, weights: Array) -> Array:
        from riskmin._loops.sparse import weighted_gram

        def square(rows: slice) -> Array:
            out = np.zeros((self.shape[1], self.shape[1]))
            starts = self.values.indptr[rows.start : rows.stop + 1]
            weighted_gram(self.values.data, self.values.indices, starts, weights[rows], out)
            return out

        return sum_over(square, self.shape[0], int(self.shape[0] * 1e8 / self.gram_cost))

    def take(self, rows: Array | slice) -> Design:
        return SparseDesign(self.values[rows], self.intercept)

    def select(self, columns: Array) -> Design:
        if len(columns) == self.shape[1]:
            return self
        narrow = len(columns) < 3 and "by_column" not in vars(self)
        return SparseDesign((self.values if narrow else self.by_column)[:, columns].tocsr(), self.intercept)

    def dense(self) -> Array:
        return np.asarray(self.values.toarray())

    def moments(self, weights: Array) -> tuple[Array, Array]:
        return column_moments(self.values, weights)


def design_of(X: Matrix, intercept: bool, center: Array | None = None) -> tuple[Design, Array]:
    """Return the design of X and the row that was subtracted from it. X is left as it is."""
    rows, columns = X.shape
    if center is None:
        center = typical_row(X) if intercept else np.zeros(columns)
    if sparse.issparse(X):
        first = sparse.csr_array(np.full((rows, 1), float(intercept)))
        values = sparse.hstack([first, shifted(X, center)], format="csr")
        values.sort_indices()
        return SparseDesign(values, intercept), center
    if 3e5 < X.size < 2**31 - rows and np.mean(X[:: rows // 64 + 1] != center) < 0.18:
        # Coded categories are mostly zeros, however they are stored.
        from riskmin._loops.sparse import compress

        parts = compress(np.require(X, requirements=["C", "W"]), center, float(intercept))
        return SparseDesign(sparse.csr_array(parts, (rows, columns + 1)), intercept), center
    # Wide problems work on a few columns at a time, and tall ones on a few rows.
    dense = np.empty((rows, columns + 1), order="F" if columns > rows else "C")
    dense[:, 0] = intercept
    pieces = slices(rows, max(256, 2**19 // columns))
    parallel_map(lambda piece: np.subtract(X[piece], center, out=dense[piece, 1:]), pieces)
    return DenseDesign(dense, intercept), center
