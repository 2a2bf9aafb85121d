"""Minimize  ½·Σᵢ weightᵢ·‖yᵢ − b − (Kβ)ᵢ‖² + ½·alpha·βᵀKβ  for a kernel in cells, in time linear in the rows.

The solution has (K + N)·β + b = y and Σβ = 0, where N = diag(alpha/weights). That matrix is block diagonal
plus FFᵀ, so Woodbury's identity solves the system with one Cholesky factorization for each cell, and one
for the landmarks. All outputs share them.

The factors are in float32, which takes half the time. A call that starts from an earlier result refines it,
first with the same factors, and then with new ones in float64.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from riskmin import _lapack
from riskmin._threads import parallel_map, sum_over
from riskmin._types import Array
from riskmin.hypotheses.cell_gram import CellGram
from riskmin.problem.problem import CONVERGED, STALLED, Fit, Problem, Stop

_KEPT_BYTES = 2**28  # Of the cells' factors. Any beyond are computed again when they are needed.
_SINGLE_STEPS = 2  # If one refinement is not enough, float32 is not.


class _Woodbury:
    """The factors of one system. The intercept is the first of the features, and has no penalty."""

    def __init__(self, gram: CellGram, noises: Array, dtype: type) -> None:
        self.gram = gram
        self.noises = noises
        self.dtype = dtype
        self.kept: dict[int, tuple[Array, Array]] = {}

    def _factors(self, cell: int) -> tuple[Array, Array]:
        """Return the Cholesky factor L of a cell's block, and L⁻¹ times its features."""
        if cell in self.kept:
            return self.kept[cell]
        block, features = self.gram.block(cell, self.dtype)
        block.flat[:: len(block) + 1] += self.noises[self.gram.cells[cell]]
        factor = _lapack.factorize(block)
        constant: Array = np.full(len(block), self.gram.intercept, self.dtype)
        whitened = _lapack.divide(factor, np.column_stack([constant, features]))
        if cell * (factor.nbytes + whitened.nbytes) <= _KEPT_BYTES:
            self.kept[cell] = factor, whitened
        return factor, whitened

    def solve(self, targets: Array) -> Array:
        """Return the intercepts, and under them β, for a matrix of targets."""
        cells = self.gram.cells
        width = 1 + len(self.gram.landmarks)
        scale = np.abs(targets).max() or 1.0  # Float32 has a short range too.
        targets = targets / scale

        def normal_equations(place: slice) -> Array:
            factor, whitened = self._factors(place.start)
            features = whitened.astype(float)  # Their products square the condition number.
            responses = _lapack.divide(factor, targets[cells[place.start]]).astype(float)
            return np.hstack([features.T @ features, features.T @ responses])

        sums = sum_over(normal_equations, len(cells), 1)
        penalties = np.ones(width)
        penalties[0] = not self.gram.intercept
        shared = _lapack.solve(_lapack.factorize(sums[:, :width] + np.diag(penalties)), sums[:, width:])
        beta = np.empty(targets.shape)

        def fill(cell: int) -> None:
            factor, whitened = self._factors(cell)
            residuals = _lapack.divide(factor, targets[cells[cell]]) - whitened @ shared
            beta[cells[cell]] = _lapack.divide(factor, residuals, transposed=True)

        parallel_map(fill, range(len(cells)))
        return np.asarray(scale * np.vstack([shared[:1], beta]))


def _step(system: _Woodbury, residuals: Array) -> Array | None:
    """Return the solution for these residuals, or None if the system's precision cannot give one."""
    with suppress(np.linalg.LinAlgError), np.errstate(over="ignore", invalid="ignore"):
        step = system.solve(residuals.reshape(len(residuals), -1))
        if np.isfinite(step).all():
            return step.reshape(-1, *residuals.shape[1:])
    return None


def cell_ridge(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Take the Newton step from `start`, which is exact but for rounding. All rows must have weight."""
    gram = problem.gram
    risk = problem.risk
    assert isinstance(gram, CellGram)
    noises = problem.alpha / risk.weights
    by_row = noises.reshape(-1, *[1] * (start.scores.ndim - 1))
    targets = start.scores - risk.slopes(start.scores)
    residuals = targets - start.scores - by_row * start.coefficients[1:]

    system = start.memory or _Woodbury(gram, noises, np.float32)
    step = None
    if start.steps < _SINGLE_STEPS or system.dtype is np.float64:
        step = _step(system, residuals)
    if step is None and system.dtype is np.float32:
        system.kept.clear()
        system = _Woodbury(gram, noises, np.float64)
        step = _step(system, residuals)
    if step is None:
        return replace(start, reason=STALLED)

    theta = start.coefficients + step
    if gram.intercept:  # Only with Σβ = 0 is β a dual point.
        theta[1:] -= np.multiply.outer(risk.weights / risk.weights.sum(), theta[1:].sum(axis=0))
    slopes = -by_row * theta[1:]
    return Fit(theta, targets + slopes, slopes, system, start.steps + 1, stop.reason(start.steps, CONVERGED))
