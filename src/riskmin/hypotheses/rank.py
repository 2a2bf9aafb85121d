"""Which directions of a design the rows can tell apart. Every test is blind to the columns' units."""

from typing import NamedTuple

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.hypotheses.design import Design

_RESOLUTION = 1e-12  # A singular value below this share of the largest counts as 0.
_SQUARED_RESOLUTION = 3e-14  # The same for an eigenvalue of XᵀX, which has lost half the digits.
_INVOLVED = 1e-4  # A column with less of its own than this, in the span's basis, repeats earlier ones.


class Span(NamedTuple):
    """The nonzero singular `values` of a matrix whose columns were divided by `norms`, largest first.

    The rows of `vectors` are their right singular vectors, and those of `null` complete the basis.
    """

    values: Array
    vectors: Array
    null: Array
    norms: Array


def span(matrix: Array, *, squared: bool = False, norms: Array | None = None) -> Span:
    """Decide the rank of X, or of the X whose XᵀX this is if `squared`. It is decided nowhere else.

    `null` is whole only if the matrix has no fewer rows than columns.
    """
    if norms is None:
        norms = np.sqrt(np.maximum(matrix.diagonal(), 0)) if squared else np.linalg.norm(matrix, axis=0)
        norms = np.where(norms > 0, norms, 1.0)
    if squared:
        squares, columns = np.linalg.eigh(matrix / norms / norms[:, None])
        values = np.sqrt(squares[squares > _SQUARED_RESOLUTION * squares.max(initial=0)])[::-1]
        vectors = columns.T[::-1]
    else:
        _, values, vectors = np.linalg.svd(matrix / norms, full_matrices=False)
        values = values[values > _RESOLUTION * values.max(initial=0)]
    return Span(values, vectors[: len(values)], vectors[len(values) :], norms)


def pseudo_solve(matrix: Array, vector: Array) -> Array:
    """Solve a semidefinite system on its range."""
    if len(matrix) == 1:
        return np.asarray(vector / matrix[0, 0] if matrix[0, 0] > 0 else 0 * vector)
    values, vectors, _, norms = span(matrix, squared=True)
    return np.asarray((vectors @ (vector / norms) / values**2) @ vectors / norms * (matrix.diagonal() > 0))


def triangle(design: Design, weights: Array) -> Array:
    """Return R with RᵀR = Xᵀ·diag(weights)·X by QR in tiles. It keeps the digits that squaring loses."""
    used = np.flatnonzero(weights)
    root = np.zeros((0, design.shape[1]))
    for piece in slices(len(used), max(4096, 4 * design.shape[1])):
        tile = design.take(used[piece]).dense() * np.sqrt(weights[used[piece]])[:, None]
        root = np.asarray(np.linalg.qr(np.vstack([root, tile]), mode="r"))
    return root


def independent_columns(design: Design, weights: Array) -> Array:
    """Return the positions of columns that span the design, preferring earlier ones."""
    vectors = span(triangle(design, weights)).vectors
    basis = np.zeros((len(vectors), 0))
    kept = []
    for position, column in enumerate(vectors.T):
        for _ in range(2):
            column = column - basis @ (column @ basis)
        if (norm := np.linalg.norm(column)) > _INVOLVED:
            basis = np.column_stack([basis, column / norm])
            kept.append(position)
    return np.array(kept, dtype=int)
