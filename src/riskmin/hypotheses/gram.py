"""The kernel matrix of the training rows, held within a memory budget."""

from functools import cached_property

import numpy as np
from scipy import linalg

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.hypotheses.design import used_rows
from riskmin.kernels import BaseKernel, Points
from riskmin.kernels.tiles import kernel_matrix, kernel_product, own_product

KERNEL_MEMORY = 2**30  # Bytes of kernel values that a fit or a search keeps; the rest is recomputed.
_CHECKED_ROWS = 3000
_MIRRORED_ROWS = 2000  # From so many support vectors on, it pays to use their own matrix's symmetry.


class Gram:
    """Coefficients for it are the intercept followed by one number for each row.

    `memory` is this matrix's share of the budget. Where a check of `semidefinite` was partial, `assumes`
    says so.
    """

    def __init__(
        self, kernel: BaseKernel, points: Points, intercept: bool, memory: int | None = None
    ) -> None:
        self.kernel, self.points, self.intercept = kernel, points, intercept
        self.memory = KERNEL_MEMORY if memory is None else memory
        self.shape = (len(points.tags), len(points.tags) + 1)
        self.semidefinite, self.assumes = bool(kernel.semidefinite), kernel.assumes
        self.stored: Array | None = None
        self._last: tuple[Array, Array] | None = None

    def check(self) -> None:
        """Refuse a matrix that overflows or is not symmetric, and find out if it is semidefinite."""
        if not np.abs(self.diagonal).max() < 1e100:
            raise RiskminError(
                "The kernel's values overflow: standardize the columns, or lower gamma or degree."
            )
        if self.kernel.semidefinite is not None:
            return
        count = min(self.shape[0], _CHECKED_ROWS)
        sample = self.points.take(np.linspace(0, self.shape[0] - 1, count).astype(int))
        matrix = self.kernel.tile(sample, sample)
        # The allowance covers a matrix that was rounded to float32.
        allowance = 2e-7 * np.sqrt(count) * max(np.abs(matrix).max(), 1e-300)
        if np.abs(matrix - matrix.T).max() > 10 * allowance:
            raise RiskminError("The kernel matrix is not symmetric: k(a, b) must equal k(b, a).")
        matrix[np.diag_indices(count)] += allowance
        self.semidefinite = linalg.lapack.dpotrf(matrix, overwrite_a=True)[1] == 0
        if self.semidefinite and count < self.shape[0]:
            self.assumes = f"the kernel is positive semidefinite, which was checked on {count:,} rows only"

    @cached_property
    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.points)

    def take(self, rows: Array) -> "Gram":
        """Return the matrix of some rows. Several are solved at once, so each has a part of the budget."""
        part = Gram(self.kernel, self.points.take(rows), self.intercept, self.memory // 4)
        part.semidefinite, part.assumes = self.semidefinite, self.assumes
        return part

    def points_in(self, dtype: type) -> Points:
        """Return the points from which kernel values of this precision are quickest to compute."""
        return self.kernel.single(self.points) if dtype == np.float32 else self.points

    def fits(self, dtype: type) -> bool:
        return bool(self.shape[0] ** 2 * np.dtype(dtype).itemsize <= self.memory)

    def store(self, dtype: type) -> None:
        """Keep the whole matrix, in at least this precision, if the budget allows."""
        if self.fits(dtype) and (self.stored is None or self.stored.itemsize < np.dtype(dtype).itemsize):
            self.stored = kernel_matrix(self.kernel, self.points_in(dtype), dtype)

    def product(self, beta: Array) -> Array:
        """Return K·beta from float64 kernel values."""
        if self.stored is None or self.stored.dtype != np.float64:
            used = used_rows(beta)
            support = self.points.take(used)
            if len(used) < _MIRRORED_ROWS or beta.ndim > 1 or not self.kernel.shift_invariant:
                return kernel_product(self.kernel, self.points, support, beta[used])
            others, out = np.flatnonzero(beta == 0), np.empty(len(beta))
            out[used] = own_product(self.kernel, support, beta[used])
            out[others] = kernel_product(self.kernel, self.points.take(others), support, beta[used])
            return out
        if beta.ndim > 1:
            return np.asarray(self.stored @ beta)
        from riskmin._loops.symmetric import symmetric_product

        return symmetric_product(self.stored, np.ascontiguousarray(beta))

    def multiply(self, theta: Array) -> Array:
        """Return the float64 scores of a model. Only rows that changed since the last call are computed."""
        beta = theta[1:].copy()
        if self._last and self._last[0].shape == beta.shape:
            change = beta - self._last[0]
            if not change.any():
                return np.asarray(self._last[1] + theta[0])
            if (
                2 * np.count_nonzero(change) < np.count_nonzero(beta)
                and np.abs(change).sum() < np.abs(beta).sum()
            ):
                self._last = beta, self._last[1] + self.product(change)
                return np.asarray(self._last[1] + theta[0])
        self._last = beta, self.product(beta)
        return np.asarray(self._last[1] + theta[0])
