"""Cut a large table into cells for a learned kernel, and turn coefficients on those cells into a function.

Cells are made by halving: along the principal directions of the kernel's coordinates, or else along the
levels of one category. A category with many levels needs that, for no low rank can tell its levels apart.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from riskmin import _lapack
from riskmin._types import Array, Matrix
from riskmin.hypotheses.cell_gram import CellGram, Landmarks
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.model.cells import Cells, CellTree, cell_coordinates
from riskmin.model.expansions import KernelExpansion
from riskmin.problem import Certificate, Fit, Problem, Stop
from riskmin.solvers.certified import solve

_DIRECTIONS = 16  # A million rows are halved ten times, so further directions would never be cut.
_SAMPLE_ROWS = 2000  # Enough to find a principal direction.

# Each way to cut is judged by a few of its cells.
_TRIED_CATEGORIES = 3
_TRIED_CELLS = 3

_FAINT_LEVELS = 0.1  # About the variance of a level's effect over the noise's. Less is not worth a try.
_NO_LEVEL = -2  # The code of no row: a new level has −1.


class CellSizes(NamedTuple):
    """Up to `exact_rows` a table is one cell. A row costs about cell²/3 + 2·landmarks·(cell + landmarks)."""

    exact_rows: int
    cell_rows: int
    landmarks: int


_EXACT_ROWS = 4000
_LANDMARKS = 500
_CELL_ROWS = {10_000: 2500, 40_000: 1000}  # By the rows of the table: a smaller one affords more.
_HELD_OUT_SIZES = CellSizes(exact_rows=3200, cell_rows=800, landmarks=250)


def cell_sizes(rows: int, final: bool) -> CellSizes:
    """Return the sizes for a model that is kept, or for one that only scores held-out rows."""
    if not final:
        return _HELD_OUT_SIZES
    return CellSizes(_EXACT_ROWS, int(np.interp(rows, [*_CELL_ROWS], [*_CELL_ROWS.values()])), _LANDMARKS)


def _principal(places: Array, count: int) -> Array:
    sample = places[:: 1 + len(places) // _SAMPLE_ROWS]
    sample = sample - sample.mean(axis=0)
    vectors = np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, :count]
    return np.asarray(vectors * np.sign(vectors.sum(axis=0) + 1e-9))


def _halve(coordinates: Array, projection: Array, most: int) -> tuple[CellTree, list[Array]]:
    """Return the tree, and the rows of each cell. Ties are divided, so that no cell has more than `most`."""
    places = coordinates @ projection
    cells = [np.arange(len(places))]
    directions = []
    thresholds = []
    while max(map(len, cells)) > most:
        halves = []
        for rows in cells:
            directions.append(_principal(places[rows], 1)[:, 0])
            along = places[rows] @ directions[-1]
            order = np.argsort(along, kind="stable")
            half = len(rows) // 2
            thresholds.append(along[order[half - 1 : half + 1]].mean())
            halves += [rows[order[:half]], rows[order[half:]]]
        cells = halves
    return CellTree(projection, np.array(directions), np.array(thresholds)), cells


def _information(gram: CellGram) -> float:
    """Return what the rows of a cell tell about each other beyond the landmarks, for each row.

    The cut that keeps most of this is the nearest to the exact kernel in Kullback and Leibler's divergence.
    """
    gains = []
    for cell in np.unique(np.linspace(0, len(gram.cells) - 1, _TRIED_CELLS + 2)[1:-1].round()):
        block = gram.block(int(cell), np.float64)[0]
        block.flat[:: len(block) + 1] += 1  # A learned kernel is in units of the noise.
        alone = np.log(block.diagonal())
        gains.append(np.mean(alone - 2 * np.log(_lapack.factorize(block).diagonal())))
    return float(np.mean(gains))


def _landmarks(kernel: LearnedKernel, X: Matrix, marked: Array) -> tuple[Matrix, Landmarks]:
    """Return the landmarks at some rows, as rows and as points.

    A rare level's own effect would only be noise in a landmark. In its place a landmark stands for the mean
    over all new levels, which shares its level with nothing, not even with its own twin.
    """
    rows = X[marked]
    twins = X[marked]
    for column in kernel.columns_of_rare_levels:
        codes = X[:, column].astype(int)
        is_rare = np.bincount(codes)[codes[marked]] * len(marked) < len(codes)
        rows[is_rare, column] = _NO_LEVEL
        twins[is_rare, column] = _NO_LEVEL - 1
    points = kernel.embed(rows)
    return rows, Landmarks(points, kernel.tile(points, kernel.embed(twins)))


class KernelInCells:
    """A learned kernel on the rows of a `basis`. `gram` is the space for a solver."""

    def __init__(self, basis: KernelBasis, groups: Array | None, intercept: bool, sizes: CellSizes) -> None:
        kernel = basis.kernel
        assert isinstance(kernel, LearnedKernel)
        self.basis = basis
        self.tree: CellTree | None = None
        points = kernel.embed(basis.rows)
        if groups is not None:
            points.tags = groups
        count = len(points.tags)
        is_exact = count <= max(sizes.exact_rows, sizes.cell_rows)
        self.marked = np.linspace(0, count - 1, 0 if is_exact else sizes.landmarks).astype(int)
        self.landmark_rows, landmarks = _landmarks(kernel, basis.rows, self.marked)
        if is_exact:
            self.gram = CellGram(kernel, points, intercept, [np.arange(count)], landmarks)
            return

        coordinates = cell_coordinates(kernel, points)
        projections = [_principal(coordinates, _DIRECTIONS)]
        for category in kernel.many_level_categories[:_TRIED_CATEGORIES]:
            if kernel.signal * kernel.radii[category].gap >= _FAINT_LEVELS:
                projections.append(np.eye(coordinates.shape[1], 1, -(kernel.numbers + category)))
        cuts = [_halve(coordinates, projection, sizes.cell_rows) for projection in projections]
        grams = [CellGram(kernel, points, intercept, cells, landmarks) for _, cells in cuts]
        best = 0
        if len(grams) > 1:
            best = int(np.argmax([_information(gram) for gram in grams]))
        self.tree = cuts[best][0]
        self.gram = grams[best]

    def function(self, theta: Array) -> KernelExpansion:
        """Return the function of the intercepts and β, which have a column for each output."""
        basis = self.basis
        beta = theta[1:]
        if self.tree is None:
            return KernelExpansion(beta, theta[0], basis)
        if sparse.issparse(basis.rows):
            rows = sparse.vstack([basis.rows, self.landmark_rows], format="csr")
        else:
            rows = np.vstack([basis.rows, self.landmark_rows])
        positions = np.concatenate([basis.positions, basis.positions[self.marked]])
        landmarks = np.arange(len(beta), len(positions))
        coefficients = []
        centres = []
        for own, outside in zip(self.gram.cells, self.gram.from_outside(beta), strict=True):
            coefficients.append(np.vstack([outside, beta[own]]))
            centres.append(np.concatenate([landmarks, own], dtype=np.int32))
        cells = Cells(self.tree, np.cumsum([0, *map(len, centres)]), np.concatenate(centres))
        basis = KernelBasis(basis.kernel, basis.scaling, rows, positions)
        return KernelExpansion(np.vstack(coefficients), theta[0], basis, cells)


def ridge_in_cells(
    basis: KernelBasis, problems: list[Problem], stop: Stop
) -> tuple[KernelExpansion, list[tuple[Problem, Fit, Certificate]]]:
    """Solve quadratic problems that share a learned kernel, with its form for many rows in its place."""
    sizes = cell_sizes(len(basis.positions), final=True)
    cells = KernelInCells(basis, None, problems[0].space.intercept, sizes)
    solved = []
    for exact in problems:
        problem = replace(exact, space=cells.gram)
        fit, certificate = solve(problem, stop, polish=False)
        solved.append((problem, replace(fit, memory=None), certificate))
    return cells.function(np.column_stack([fit.coefficients for _, fit, _ in solved])), solved
