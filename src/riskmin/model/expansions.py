"""Functions that are a basis times coefficients: lines, additive splines and kernel expansions."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.hypotheses.spline import SplineBasis
from riskmin.kernels import Precomputed
from riskmin.kernels.adaptive import Centres, LearnedKernel
from riskmin.kernels.functions import FEW_POINTS
from riskmin.kernels.tiles import kernel_product
from riskmin.model.cells import Cells
from riskmin.model.function import AdditiveTerms, Function, in_blocks

# BLAS keeps smaller products to one thread.
_UNTHREADED_LENGTH = 4096
_UNTHREADED_WORK = 2**17

# Of a block of rows.
_FEWEST_ROWS = 1024
_MOST_ROWS = 2**15
_BLOCK_VALUES = 2**24

_CELL_BLOCK_VALUES = 2**23  # Each block embeds the centres of its cells anew, so it has no limit in rows.
_EXPONENTIAL = 20  # What one costs, in multiplications.


@dataclass(frozen=True)
class BasisExpansion(Function):
    """The scores basis(X)·`coefficients` + `intercepts`, with a column of coefficients for each output."""

    coefficients: Matrix
    intercepts: Array

    @abstractmethod
    def _product(self, X: Matrix) -> Array:
        """Return the scores without the intercepts."""

    def _block_rows(self, X: Matrix) -> int:
        return int(min(_MOST_ROWS, max(_FEWEST_ROWS, _BLOCK_VALUES // X.shape[1])))

    def scores(self, X: Matrix) -> Array:
        return np.asarray(in_blocks(self._product, X, self._block_rows(X)) + self.intercepts)

    def work(self, width: int) -> float:
        functions, outputs = self.coefficients.shape
        return float(functions * outputs)

    def is_quick(self, X: Matrix) -> bool:
        functions = self.coefficients.shape[0]
        rows, width = X.shape
        return bool(functions <= _UNTHREADED_LENGTH and rows * width * functions <= _UNTHREADED_WORK)


@dataclass(frozen=True)
class LinearFunction(BasisExpansion):
    """A coefficient for each feature. `spreads` and `means` are those of the features in training."""

    spreads: Array | None = None
    means: Array | None = None

    def _product(self, X: Matrix) -> Array:
        return np.asarray(X @ self.coefficients)

    def _block_rows(self, X: Matrix) -> int:
        return int(X.shape[0])  # Its basis takes no memory.

    def terms(self) -> AdditiveTerms:
        sources = np.arange(len(self.coefficients))
        return AdditiveTerms(lambda X: X, self.coefficients, self.intercepts, sources, self.means)


@dataclass(frozen=True)
class SplineFunction(BasisExpansion):
    """A sum of one spline for each feature. `means` are those of the basis in training."""

    basis: SplineBasis
    means: Array | None = None

    def _product(self, X: Matrix) -> Array:
        return self.basis.multiply(X, self.coefficients)

    def terms(self) -> AdditiveTerms:
        sources = [part.column for part in self.basis.parts for _ in range(part.values.shape[1])]
        return AdditiveTerms(
            self.basis.expand, self.coefficients, self.intercepts, np.array(sources or [0]), self.means
        )


@dataclass(frozen=True)
class KernelExpansion(BasisExpansion):
    """The scores Σ coefficientᵢ·k(x, centreᵢ) + intercepts, whose centres are training rows.

    With `cells`, a row is compared only with the centres that its own cell lists. For many pairs of classes
    the coefficients are a sparse matrix.
    """

    basis: KernelBasis
    cells: Cells | None = None

    def _product(self, X: Matrix) -> Array:
        if self._takes_centres(X):
            return self._product_of_few(X)
        if self.cells is None:
            return self.basis.multiply(X, self.coefficients)
        return self._product_by_cell(X, self.cells)

    def _takes_centres(self, X: Matrix) -> bool:
        return X.shape[0] <= FEW_POINTS and isinstance(self.basis.kernel, LearnedKernel)

    @cached_property
    def _kept_centres(self) -> dict[int, Centres]:
        return {}

    def _centres(self, cell: int) -> Centres:
        """Return a cell's centres, which are laid out when a row first falls into it."""
        if cell not in self._kept_centres:
            kernel = self.basis.kernel
            rows = self.basis.rows
            coefficients = self.coefficients
            assert isinstance(kernel, LearnedKernel)
            if self.cells is not None:
                entries = self.cells.entries(cell)
                rows = rows[self.cells.centres[entries]]
                coefficients = coefficients[entries]
            points = kernel.embed(rows, compiled=False)  # A few rows are predicted before Numba would load.
            self._kept_centres[cell] = Centres(kernel, points, coefficients)
        return self._kept_centres[cell]

    def _product_of_few(self, X: Matrix) -> Array:
        points = self.basis.embed(X)
        if self.cells is None:
            return self._centres(0).at(points)
        product = np.empty((X.shape[0], len(self.intercepts)))
        for row, cell in enumerate(self.cells.tree.find(self.basis.kernel, points).tolist()):
            product[row] = self._centres(cell).at(points.take(slice(row, row + 1)))
        return product

    def _product_by_cell(self, X: Matrix, cells: Cells) -> Array:
        kernel = self.basis.kernel
        points = self.basis.embed(X)
        homes = cells.tree.find(kernel, points)
        product = np.empty((X.shape[0], len(self.intercepts)))

        def fill(cell: int) -> None:
            rows = np.flatnonzero(homes == cell)
            entries = cells.entries(cell)
            centres = self.basis.embed(self.basis.rows[cells.centres[entries]])
            product[rows] = kernel_product(kernel, points.take(rows), centres, self.coefficients[entries])

        parallel_map(fill, np.unique(homes).tolist())
        return product

    def _block_rows(self, X: Matrix) -> int:
        if self.cells is not None:
            return int(max(_FEWEST_ROWS, _CELL_BLOCK_VALUES // X.shape[1]))
        if sparse.issparse(X) and sparse.issparse(self.basis.rows):
            return _MOST_ROWS
        return super()._block_rows(X)

    def work(self, width: int) -> float:
        centres, outputs = self.coefficients.shape
        if self.cells is not None:
            centres = np.diff(self.cells.starts).max()
        return float(centres * (width + _EXPONENTIAL + outputs))

    def is_quick(self, X: Matrix) -> bool:
        return self.cells is None and super().is_quick(X)

    @property
    def holds_rows(self) -> bool:
        return not isinstance(self.basis.kernel, Precomputed)
