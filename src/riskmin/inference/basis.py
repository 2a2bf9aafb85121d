"""Coordinates in which the columns are orthonormal, and the coefficients that the data identify.

All algebra runs in these coordinates, so that neither units, nor offsets, nor collinear columns can spoil
an inverse. A coefficient is identified if it stays put along every direction that leaves the fit unchanged.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from riskmin._threads import parallel_map, slices, sum_over
from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign
from riskmin.hypotheses.rank import Span, span, triangle

_NEGLIGIBLE = 1e-7
_WELL_CONDITIONED = 0.02  # With no smaller singular value, squaring leaves twelve digits.
TILE = 16_384  # Rows that stay in cache.


@dataclass(frozen=True)
class Basis:
    """The fitted scores are `columns @ gamma`, and the coefficients are `lift @ gamma`.

    An intercept comes first in both.
    """

    columns: Array  # Orthonormal under the weights.
    lift: Array
    identified: Array
    constant: Array  # Marks the columns that only repeat the intercept, or are zero. They are left out.
    level: Array | None  # The gamma of a score of 1 in every row, if there is one.
    log_volume: float  # Half the log determinant of X'WX, over the identified directions.
    null: Array  # As columns, the changes of the slopes that at most an intercept has to make up for.

    @property
    def rank(self) -> int:
        return int(self.columns.shape[1])


def make_basis(X: Array, weights: Array, intercept: bool, noise: Array | None = None) -> Basis:
    """Centre, scale and rotate the columns.

    Columns that a projection has made come with the `noise` in their values, and are overwritten.
    """
    total = weights.sum()
    constant: Array = np.all(X[:TILE] == X[0] * intercept, axis=0)
    constant[constant] = np.all(X[:, constant] == X[0, constant] * intercept, axis=0)
    centre = np.where(constant, X[0], weights @ X / total) if intercept else np.zeros(X.shape[1])
    columns = X if noise is not None else np.empty((len(X), intercept + X.shape[1]), order="F")
    centred = X if noise is not None else np.subtract(X, centre, columns[:, int(intercept) :])
    values, vectors, null, norms = _span(centred, weights)
    # An offset costs digits, so a relation among such columns holds less exactly.
    blur = (10 * np.finfo(float).eps * np.abs(centre) if noise is None else noise) * np.sqrt(total) / norms
    real = values > min(blur.max(initial=0, where=~constant), _NEGLIGIBLE) * values.max(initial=0)
    values = values[real]
    null = np.vstack([vectors[~real], null]).T
    unscale = np.diag(~constant / norms)
    lift = unscale @ vectors[real].T / values
    # Each constant column gets a direction of its own, since it has no scale in common with the others.
    collinear = unscale @ null[:, np.linalg.norm(null[~constant], axis=0) > _NEGLIGIBLE]
    changes = np.hstack([collinear, np.eye(len(constant))[:, constant]])

    def rotate(rows: slice) -> None:
        centred[rows, : len(values)] = (lift.T @ centred[rows].T).T

    parallel_map(rotate, slices(len(X), TILE))
    columns = columns[:, : intercept + len(values)]
    log_volume = np.log(values).sum() + np.log(norms).sum() + intercept * np.log(total) / 2
    if intercept:
        columns[:, 0] = total**-0.5
        lift = scipy.linalg.block_diag(total**-0.5, lift)
        lift[0, 1:] = -centre @ lift[1:, 1:]
        unscale = np.vstack([-centre @ unscale, unscale])
        constant = np.r_[False, constant]
    involved = np.linalg.norm(null, axis=1) > _NEGLIGIBLE
    moved = np.linalg.norm((unscale * involved) @ null, axis=1)
    identified = (moved <= _NEGLIGIBLE * (np.abs(unscale) @ involved)) & ~constant
    level = np.eye(1, len(lift.T))[0] * np.sqrt(total) if intercept else weights @ columns
    spans_one = level @ level > total * (1 - _NEGLIGIBLE**1.5)
    return Basis(columns, lift, identified, constant, level if spans_one else None, log_volume, changes)


def _span(columns: Array, weights: Array) -> Span:
    """Well-conditioned columns can be squared, which is several times faster than QR."""
    found = span(gram(columns, weights), squared=True)
    if len(found.null) or found.values.min(initial=1) < _WELL_CONDITIONED:
        root = triangle(DenseDesign(columns, False), weights)
        found = span(np.pad(root, [(0, columns.shape[1] - len(root)), (0, 0)]))
    return found


def gram(columns: Array, weights: Array) -> Array:
    return np.asarray(
        sum_over(lambda rows: (columns[rows].T * weights[rows]) @ columns[rows], len(weights), TILE)
    )
