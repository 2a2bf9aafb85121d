"""What the rows say about the coefficients: the Hessian of the total loss, exactly or in cheap blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.losses.curvature import Curvature
from riskmin.losses.risk import Risk

_LEAST_SCALE = 1e-6  # Of the greatest. A class that a fold lacks has no curvature at all.
_STEP = 1e-4  # In a score, for the third derivative of the loss.


class Information(NamedTuple):
    """A Hessian for each block of `entries`, and none between blocks. One of one dimension is a diagonal.

    The columns of `rotation` are independent mixtures of the outputs, and each has one of the `scales` times
    those Hessians. An exact Hessian has an entry for each column and output, and so only one mixture.
    """

    entries: Sequence[Array]
    hessians: Sequence[Array]
    scales: Array
    rotation: Array

    def rotated(self, coefficients: Array) -> Array:
        """Return a row for each mixture."""
        return np.asarray(coefficients.reshape(-1, len(self.rotation)) @ self.rotation).T


class HessianBlocks(NamedTuple):
    """Sets of `columns`, each with the design that its Hessian is summed over.

    A dense block has that of the `sample` of rows, each of which stands for `copies`. A block of `diagonal`
    has all rows, and its columns are indicators.
    """

    columns: Sequence[Array]
    designs: Sequence[Design]
    diagonal: Sequence[bool]
    sample: Array
    copies: Array


def exact_information(design: Design, curvature: Curvature, risk: Risk) -> Information:
    entries = np.arange(design.shape[1] * risk.outputs)
    hessian = curvature.hessian(design, entries) * risk.total_weight
    return Information([entries], [hessian], np.ones(1), np.ones((1, 1)))


def block_information(blocks: HessianBlocks, curvature: Curvature, risk: Risk) -> Information:
    """Many classes get the Kronecker product of one Hessian and their mean curvature (Böhning 1992)."""
    values = curvature.values
    scales = np.ones(1)
    rotation = np.ones((1, 1))
    if risk.outputs > 1:
        values = np.maximum(1 - np.square(values).sum(axis=1), 0)
        contrasts = np.linalg.svd(np.ones((1, risk.outputs)))[2][1:].T  # A common shift changes nothing.
        scales, vectors = np.linalg.eigh(contrasts.T @ curvature.of_intercept() @ contrasts)
        scales = np.maximum(scales / (scales.sum() or 1.0), _LEAST_SCALE)
        rotation = contrasts @ vectors
    masses = values * curvature.weights * risk.total_weight
    sampled = masses[blocks.sample] * blocks.copies
    hessians = []
    for design, diagonal in zip(blocks.designs, blocks.diagonal, strict=True):
        if diagonal:
            hessians.append(design.transposed(masses))
        else:
            hessians.append(design.gram(sampled) if sampled.any() else np.zeros((design.shape[1],) * 2))
    return Information(blocks.columns, hessians, scales, rotation)


def tilt(design: Design, risk: Risk, scores: Array, curvature: Curvature, covariance: Array) -> Array:
    """Return the gradient in θ of log det(H + S), whose inverse is the `covariance`."""
    if type(curvature) is Curvature:  # Each row's curvature moves with its own score alone.
        above, below = (risk.evaluate(scores + shift).curvature.values for shift in (_STEP, -_STEP))
        columns = design.dense()
        variances = np.einsum("ij,ij->i", columns @ covariance, columns)
        slopes = curvature.weights * variances * (above - below) / (2 * _STEP)
    else:  # The third derivative is applied twice to each column of a root of the covariance.
        slopes = np.zeros(risk.shape)
        for root in np.linalg.cholesky(covariance).T:
            change = design.multiply(root.reshape(-1, *risk.shape[1:]))
            step = _STEP / (np.abs(change).max() or 1.0)
            moved = risk.evaluate(scores + step * change).curvature
            slopes += (moved.apply(change) - curvature.apply(change)) / step
    return np.asarray(design.transposed(slopes).reshape(1, -1) * risk.total_weight)
