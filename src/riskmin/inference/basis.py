"""Coordinates in which the columns are orthonormal, and the coefficients that the data identify.

All algebra runs in these coordinates, so that neither units, nor offsets, nor collinear columns can spoil
an inverse. A coefficient is identified if it stays put along every direction that leaves the fit unchanged.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from riskmin._types import Array

_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Basis:
    """The fitted scores are `columns @ gamma`, and the coefficients, intercept first, are `lift @ gamma`."""

    columns: Array  # Orthonormal under the weights.
    lift: Array
    identified: Array
    constant: Array  # Marks the columns that only repeat the intercept, or are zero. They are left out.
    level: Array | None  # The gamma of a score of 1 in every row, if there is one.
    log_volume: float  # Half the log determinant of X'WX, over the identified directions.

    @property
    def rank(self) -> int:
        return int(self.columns.shape[1])


def make_basis(X: Array, weights: Array, intercept: bool) -> Basis:
    """Centre, scale and rotate the columns."""
    shares = weights / weights.sum()
    constant: Array = np.all((X[0] if intercept else 0) == X, axis=0)
    centre = shares @ X if intercept else np.zeros(X.shape[1])
    scaled = np.where(constant, 0.0, X - centre)
    scale = np.where(constant, 1.0, np.sqrt(shares @ scaled**2))
    scaled /= scale
    unscale = np.diag(~constant / scale)
    # An offset costs digits, so a relation among such columns holds less exactly.
    offset = np.max(np.abs(centre) / scale, initial=1.0, where=~constant)
    tolerance = np.clip(10 * np.finfo(float).eps * offset, 1e-12, _NEGLIGIBLE)
    if intercept:
        scaled, constant = np.column_stack([np.ones(len(X)), scaled]), np.r_[False, constant]
        unscale = scipy.linalg.block_diag(1.0, unscale)
        unscale[0, 1:] = -centre * np.diag(unscale)[1:]
    root = np.sqrt(weights)[:, None]
    triangle = np.linalg.qr(scaled * root, mode="r")
    _, values, directions = np.linalg.svd(triangle)
    rank = int(np.count_nonzero(values > tolerance * values[0]))
    rotation, null = directions[:rank].T / values[:rank], directions[rank:].T
    involved = np.linalg.norm(null, axis=1) > _NEGLIGIBLE
    moved = np.linalg.norm((unscale * involved) @ null, axis=1)
    identified = (moved <= _NEGLIGIBLE * (np.abs(unscale) @ involved)) & ~constant
    columns = scaled @ rotation
    level = weights @ columns
    spans_one = intercept or np.allclose(columns @ level, 1.0, rtol=0, atol=_NEGLIGIBLE)
    log_volume = np.log(values[:rank]).sum() + np.log(scale).sum()
    return Basis(columns, unscale @ rotation, identified, constant, level if spans_one else None, log_volume)
