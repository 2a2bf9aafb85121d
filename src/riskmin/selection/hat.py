"""The hat matrix of a ridge, decomposed once so that each alpha's residuals and leverages cost little."""

from abc import ABC, abstractmethod

import numpy as np

from riskmin import _lapack
from riskmin._types import Array
from riskmin.hypotheses.design import row_products
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.rank import span
from riskmin.kernels.tiles import kernel_matrix
from riskmin.problem import Problem
from riskmin.problem.problem import ROUNDING, TINY


class Hat(ABC):
    """Rows are multiplied by the `roots` of their weights. `free` is a basis of the unpenalized scores."""

    def __init__(self, problem: Problem, free: Array) -> None:
        self.roots = np.sqrt(problem.risk.weights)
        self.free_leverages = np.sum(free**2, axis=1)
        target = -self.roots * problem.slopes(problem.null_fit())
        self.target = target - free @ (target @ free)

    @abstractmethod
    def residuals(self, alphas: Array) -> tuple[Array, Array]:
        """Return the residuals of the fit to all rows, and one minus each row's leverage, for each alpha."""


class _ByColumns(Hat):
    """The singular values and vectors of a tall design."""

    def __init__(self, problem: Problem, free: Array) -> None:
        super().__init__(problem, free)
        design = problem.design
        inverse = np.sqrt(problem.regularizer.inverse_curvature())
        columns = design.dense() * self.roots[:, None]
        columns -= free @ (free.T @ columns)
        # Decomposing twice keeps the small eigenvalues of columns in very different units.
        values, vectors, _, norms = span(columns.T @ columns, squared=True, norms=np.sqrt(design.sizes))
        rotation, singular, _ = np.linalg.svd(
            values[:, None] * vectors * norms * inverse, full_matrices=False
        )
        self.basis = columns @ ((vectors / norms).T / values @ rotation)
        self.values = singular**2
        self.is_whole = free.shape[1] + len(singular) >= len(free)

    def residuals(self, alphas: Array) -> tuple[Array, Array]:
        basis = self.basis
        squares = self.basis**2
        kept = alphas[:, None] / (self.values + alphas[:, None] + TINY)
        parts = self.target @ basis
        residuals = (kept * parts) @ basis.T
        remainders = kept @ squares.T
        if not self.is_whole:
            residuals += self.target - basis @ parts
            remainders += 1 - self.free_leverages - squares @ np.ones(len(parts))
        return residuals / self.roots, remainders


class _ByRows(Hat):
    """The rows' products in tridiagonal form, which costs half as much as their eigenvectors."""

    def __init__(self, problem: Problem, free: Array, matrix: Array) -> None:
        super().__init__(problem, free)
        matrix *= self.roots
        matrix *= self.roots[:, None]
        self.least = ROUNDING * np.trace(matrix) + np.sqrt(TINY)  # A smaller alpha is lost in the products.
        matrix -= free @ (free.T @ matrix)
        # The unpenalized directions get an eigenvalue above all others, so they are safe to take out again.
        self.top = max(np.trace(matrix), 0.0)
        matrix -= (matrix @ free - self.top * free) @ free.T
        self.bands = _lapack.tridiagonalize(matrix)
        self.rotation = matrix

    def residuals(self, alphas: Array) -> tuple[Array, Array]:
        from riskmin._loops.symmetric import shifted_inverses

        shifts = np.maximum(alphas, self.least)
        solutions, diagonals = shifted_inverses(
            self.bands, self.rotation, self.rotation @ self.target, shifts
        )
        diagonals -= self.free_leverages / (self.top + shifts[:, None])
        return alphas[:, None] * solutions / self.roots, alphas[:, None] * diagonals


def hat_of(problem: Problem) -> Hat:
    roots = np.sqrt(problem.risk.weights)[:, None]
    space = problem.space
    if isinstance(space, Gram):
        free = roots[:, : int(space.intercept)] / np.linalg.norm(roots)
        return _ByRows(problem, free, kernel_matrix(space.kernel, space.points))
    free = roots * space.select(np.flatnonzero(problem.regularizer.free)).dense()
    values, vectors, _, norms = span(free)
    free = free @ ((vectors / norms).T / values)
    if space.shape[1] < len(roots):
        return _ByColumns(problem, free)
    return _ByRows(problem, free, row_products(space, np.sqrt(problem.regularizer.inverse_curvature())))
