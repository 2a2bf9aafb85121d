"""The kernel matrix of the training rows, held within a memory budget."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.hypotheses.design import used_rows
from riskmin.kernels import RBF, BaseKernel, Points
from riskmin.kernels.pairs import ClassRows, PairPoints, PairRows
from riskmin.kernels.points import CACHED_COLUMNS
from riskmin.kernels.rows import BoundedProduct, HeldRows, KernelRows
from riskmin.kernels.tiles import kernel_product, own_product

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
        self.kernel = kernel
        self.points = points
        self.intercept = intercept
        self.memory = KERNEL_MEMORY if memory is None else memory
        self.shape = (len(points.tags), len(points.tags) + 1)
        self.semidefinite = bool(kernel.semidefinite)
        self.assumes = kernel.assumes
        self.stored: Array | None = None
        self._last: BoundedProduct | None = None
        self._classes: dict[int, ClassRows] = {}
        self._pair_rows: Callable[[], PairRows] | None = None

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
        """Return the matrix of some rows."""
        return self._part(self.points.take(rows))

    def of_pair(self, rows: Array, labels: Array) -> "Gram":
        """Return `take` of all rows of two classes. `labels` are those of this matrix's rows."""
        points = self.points
        is_dear = isinstance(self.kernel, RBF) and points.is_dense and points.stored_in_row > CACHED_COLUMNS
        shared_bytes = np.square(np.bincount(labels)).sum() * np.dtype(np.float32).itemsize
        if not is_dear or shared_bytes > self.memory // 4:
            return self.take(rows)
        part = self._part(PairPoints(points, rows))
        part._pair_rows = partial(self._shared_rows, part.points, labels[rows], labels)
        return part

    def _part(self, points: Points) -> "Gram":
        """Several parts are solved at once, so each has a share of the budget."""
        part = Gram(self.kernel, points, self.intercept, self.memory // 4)
        part.semidefinite = self.semidefinite
        part.assumes = self.assumes
        return part

    def _shared_rows(self, points: Points, own: Array, labels: Array) -> PairRows:
        assert isinstance(self.kernel, RBF)
        pair, sides = np.unique(own, return_inverse=True)
        for label in set(pair.tolist()) - self._classes.keys():
            members = self.points.take(np.flatnonzero(labels == label))
            self._classes.setdefault(label, ClassRows(self.kernel, members))
        return PairRows(self.kernel, points, [self._classes[label] for label in pair.tolist()], sides)

    def rows_in(self, dtype: type) -> KernelRows:
        if self._pair_rows and dtype is np.float32:
            return self._pair_rows()
        return KernelRows(self.kernel, self.points, dtype)

    def fits(self, dtype: type) -> bool:
        return bool(self.shape[0] ** 2 * np.dtype(dtype).itemsize <= self.memory)

    def store(self, dtype: type) -> None:
        """Keep the whole matrix, in at least this precision, if the budget allows."""
        if self.fits(dtype) and (self.stored is None or self.stored.itemsize < np.dtype(dtype).itemsize):
            self.stored = self.rows_in(dtype).among(slice(None))

    def product(self, beta: Array) -> Array:
        """Return K·beta from float64 kernel values."""
        if self.stored is None or self.stored.dtype != np.float64:
            used = used_rows(beta)
            support = self.points.take(used)
            if len(used) < _MIRRORED_ROWS or beta.ndim > 1 or not self.kernel.shift_invariant:
                return kernel_product(self.kernel, self.points, support, beta[used])
            others = np.flatnonzero(beta == 0)
            out = np.empty(len(beta))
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
        product = self._from_last(beta) or BoundedProduct(beta, self.product(beta), np.zeros(len(beta)))
        return np.asarray(self.refined(product, product.errors > 0).values + theta[0])

    def estimate(self, beta: Array, held: HeldRows) -> BoundedProduct:
        """Return K·beta, where a row whose coefficient is 0 may have a value from float32, with a bound."""
        beta, errors = beta.copy(), np.zeros(len(beta))
        if product := self._from_last(beta):
            return self.refined(product, beta != 0)
        used = np.flatnonzero(beta)
        others = np.flatnonzero(beta == 0)
        rows = KernelRows(self.kernel, self.points, held.values.dtype.type)
        if not (len(used) and len(others) and rows.rounded.any()):
            return BoundedProduct(beta, self.product(beta), errors)
        values = np.empty(len(beta))
        values[used] = own_product(self.kernel, self.points.take(used), beta[used])
        values[others], errors[others] = rows.bounded_product(beta, others, held)
        return BoundedProduct(beta, values, errors)

    def refined(self, product: BoundedProduct, wanted: Array) -> BoundedProduct:
        """Return the product with float64 values in the rows marked `wanted`, and keep it for the next."""
        beta, values, errors = product
        if len(rows := np.flatnonzero(wanted & (errors > 0))):
            used = np.flatnonzero(beta)
            values = values.copy()
            errors = errors.copy()
            values[rows] = kernel_product(
                self.kernel, self.points.take(rows), self.points.take(used), beta[used]
            )
            errors[rows] = 0
        self._last = product = BoundedProduct(beta, values, errors)
        return product

    def _from_last(self, beta: Array) -> BoundedProduct | None:
        """Return the last product, brought up to date, unless much has changed."""
        last = self._last
        if last is None or last.beta.shape != beta.shape:
            return None
        change = beta - last.beta
        if not change.any():
            return last
        few = 2 * np.count_nonzero(change) < np.count_nonzero(beta)
        if few and np.abs(change).sum() < np.abs(beta).sum():
            return BoundedProduct(beta, last.values + self.product(change), last.errors)
        return None
