"""Which directions of a design the rows can tell apart. Every test is blind to the columns' units."""

import numpy as np
from scipy import linalg

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.hypotheses.design import Design

_RESOLUTION = 1e-12  # A singular value below this share of the largest counts as 0.


def triangle(design: Design, weights: Array) -> Array:
    """Return R with RᵀR = Xᵀ·diag(weights)·X by QR in tiles. It keeps the digits that squaring loses."""
    used, root = np.flatnonzero(weights), np.zeros((0, design.shape[1]))
    for piece in slices(len(used), max(4096, 4 * design.shape[1])):
        tile = design.take(used[piece]).dense() * np.sqrt(weights[used[piece]])[:, None]
        root = np.asarray(np.linalg.qr(np.vstack([root, tile]), mode="r"))
    return root


def column_norms(root: Array) -> Array:
    norms = np.linalg.norm(root, axis=0)
    return np.where(norms > 0, norms, 1.0)


def row_space(root: Array, complete: bool = False) -> tuple[Array, Array]:
    """Return the nonzero singular values, and the right vectors as rows; those of 0 too if `complete`."""
    if len(root) == 0:
        return np.zeros(0), np.eye(root.shape[1])[: None if complete else 0]
    _, values, vectors = linalg.svd(
        root, full_matrices=complete, lapack_driver="gesvd" if complete else "gesdd"
    )
    values = values[values > _RESOLUTION * values[0]]
    return values, vectors if complete else vectors[: len(values)]


def independent_columns(design: Design, weights: Array) -> Array:
    """Return the positions of columns that span the design, preferring earlier ones."""
    root = triangle(design, weights)
    basis, kept = np.zeros((len(root), 0)), []
    for position, column in enumerate((root / column_norms(root)).T):
        for _ in range(2):
            column = column - basis @ (column @ basis)
        if (norm := np.linalg.norm(column)) > 1e3 * _RESOLUTION:
            basis = np.column_stack([basis, column / norm])
            kept.append(position)
    return np.array(kept, dtype=int)
