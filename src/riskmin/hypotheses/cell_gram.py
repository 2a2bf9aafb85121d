"""A learned kernel in its form for many rows: exact within cells, and of low rank between them.

With landmarks z, the low-rank form is q(x, x′) = k(x, z)·k(z, z)⁻¹·k(z, x′). Two rows of one cell have the
value k, and two of different cells the value q (Snelson and Ghahramani 2007, the partially independent
conditional). The matrix is q plus a block of k − q for each cell, so it is semidefinite, and a product takes
time linear in the rows. One cell without landmarks is the kernel itself.
"""

import numpy as np

from riskmin import _lapack
from riskmin._threads import checkpoint, parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import Points
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.kernels.tiles import kernel_product, own_product

IN_CELLS = (
    "the learned kernel, whose weights are not themselves proven best, in its form for many rows: "
    "exact within cells, and of low rank between them"
)
_JITTER = 1e-5  # Of the landmarks' diagonal. Two of them may coincide, and float32 must divide by their root.
_STRIP = 128  # Rows of a block that are computed at once, and stay in cache.


def _converted(points: Points, dtype: type) -> Points:
    return Points(points.values.astype(dtype, copy=False), points.tags)


class Landmarks:
    """Some points, and the Cholesky factor `root` of their matrix, which is given as `among`."""

    def __init__(self, points: Points, among: Array) -> None:
        self.points = points
        self.root = _lapack.factorize(among + np.diag(_JITTER * among.diagonal()))

    def __len__(self) -> int:
        return len(self.root)


class CellGram(Gram):
    """`cells` has the rows of each cell. Only products and blocks are offered, and no rows of the matrix."""

    kernel: LearnedKernel

    def __init__(
        self, kernel: LearnedKernel, points: Points, intercept: bool, cells: list[Array], landmarks: Landmarks
    ) -> None:
        super().__init__(kernel, points, intercept)
        self.cells = cells
        self.landmarks = landmarks
        self._last_outside: tuple[Array, list[Array]] | None = None
        if len(cells) > 1:
            self.assumes = IN_CELLS

    def fits(self, dtype: type) -> bool:
        return False  # The whole matrix is never formed.

    def block(self, cell: int, dtype: type) -> tuple[Array, Array]:
        """Return the lower triangle of k − q within a cell, and the features F of its rows, with q = FFᵀ."""
        points = _converted(self.points.take(self.cells[cell]), dtype)
        size = len(points.tags)
        block: Array = np.zeros((size, size), dtype)
        for rows in slices(size, _STRIP):
            checkpoint()
            block[rows, : rows.stop] = self.kernel.tile(points.take(rows), points.take(slice(rows.stop)))
        if not len(self.landmarks):
            return block, np.zeros((size, 0), dtype)
        across = self.kernel.tile(_converted(self.landmarks.points, dtype), points)
        features = _lapack.divide(self.landmarks.root.astype(dtype, copy=False), across).T.copy()
        _lapack.subtract_product(block, features)
        return block, features

    def from_outside(self, beta: Array) -> list[Array]:
        """Return for each cell the coefficients on the landmarks that stand for all rows outside it."""
        if self._last_outside and np.array_equal(self._last_outside[0], beta):
            return self._last_outside[1]

        def on_landmarks(rows: Array) -> Array:
            return kernel_product(self.kernel, self.landmarks.points, self.points.take(rows), beta[rows])

        own = parallel_map(on_landmarks, self.cells)
        total = np.sum(own, axis=0)
        others = np.column_stack([total - each for each in own])
        solved = np.split(_lapack.solve(self.landmarks.root, others), len(own), axis=1)
        outside = [each.reshape(total.shape) for each in solved]
        self._last_outside = beta.copy(), outside
        return outside

    def product(self, beta: Array) -> Array:
        outside = self.from_outside(beta)
        out = np.empty(beta.shape)

        def fill(cell: int) -> None:
            rows = self.cells[cell]
            points = self.points.take(rows)
            out[rows] = own_product(self.kernel, points, beta[rows])
            out[rows] += kernel_product(self.kernel, points, self.landmarks.points, outside[cell])

        parallel_map(fill, range(len(self.cells)))
        return out
