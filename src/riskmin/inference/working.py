"""A fit as least squares on rows whose columns are orthonormal, which is how leverage sees every model.

A row with q scores becomes q rows, by a square root of its curvature.
"""

from dataclasses import dataclass

import numpy as np

from riskmin._types import Array
from riskmin.inference.basis import gram
from riskmin.inference.fitted import Fitted
from riskmin.inference.outcomes import Hazards
from riskmin.inference.projection import Projection

_LEAST_CURVATURE = 1e-12  # As a share of the greatest. It gives every stratum and level some weight.


@dataclass(frozen=True)
class WorkingRows:
    """`rows` are the caller's rows × q × p. A gradient in `gamma`, times `coordinates`, is one in theirs."""

    rows: Array
    coordinates: Array

    @classmethod
    def of(cls, fit: Fitted, curvature: Array) -> "WorkingRows":
        columns = fit.basis.columns
        tie = fit.tie(fit.basis.rank)
        masses = masses_of(fit, curvature)
        if isinstance(fit, Hazards):  # A row is compared with the others of its stratum.
            strata = np.zeros(len(masses), int) if fit.data.strata is None else fit.data.strata
            columns = columns.copy(order="F")
            Projection([np.unique(strata, return_inverse=True)[1]]).remove(columns.T, masses)
        if curvature.shape[1] == 1:
            roots = np.sqrt(masses)[:, None, None]
        else:
            values, vectors = np.linalg.eigh(curvature * fit.data.weights[:, None, None])
            roots = vectors.mT * np.sqrt(np.maximum(values, 0))[:, :, None]
        rows = (roots[:, :, :, None] * columns[:, None, None, :]).reshape(-1, len(tie))
        hessian = gram(rows, np.ones(len(rows))) + penalty_of(fit, curvature)
        values, vectors = np.linalg.eigh(tie.T @ hessian @ tie)
        coordinates = tie @ vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        return cls((rows @ coordinates).reshape(len(masses), curvature.shape[1], -1), coordinates)


def penalty_of(fit: Fitted, curvature: Array) -> Array:
    """Return the ridges of any smooths in `gamma`, on the scale of `masses_of`."""
    size = fit.basis.rank * fit.scores.shape[1]
    penalty = np.zeros((size, size)) + fit.prior.penalty
    if fit.quantile is not None:
        penalty /= np.average(curvature[:, 0, 0], weights=fit.data.weights)
    return penalty


def masses_of(fit: Fitted, curvature: Array) -> Array:
    """Return each row's weight times its curvature in the first score. A quantile's rows count alike."""
    if fit.quantile is not None:
        return fit.data.weights
    stiffness = np.abs(curvature[:, 0, 0])
    return np.asarray(fit.data.weights * np.maximum(stiffness, _LEAST_CURVATURE * stiffness.max()))
