"""Minimize  gᵀd + ½dᵀHd + penalty(θ + d):  the model that a Newton step solves.

H is formed, or kept from an earlier step, or only its sparse columns are visited. See also `conjugate`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from riskmin._types import Array
from riskmin.hypotheses.design import Design, SparseDesign
from riskmin.losses.curvature import Curvature
from riskmin.penalties.regularizer import Quadratic, Regularizer
from riskmin.problem.problem import TINY, Stop

# A step is solved to this, and so much tighter than its problem.
_TOLERANCE = 1e-7
_TIGHTER = 10

_SURPRISE = 0.5  # A kept Hessian is dropped if it missed the change in the gradient by this share.
_PLAUSIBLE = 5  # A kept Hessian learns from a step whose curvature it foresaw within this factor.


class QuadraticModel(NamedTuple):
    """The model in some `entries` of θ. `damping` is added to the Hessian's diagonal.

    An iterative method may leave `accuracy` of the gradient. `whole` is θ and the gradient in all entries.
    """

    design: Design
    curvature: Curvature
    entries: Array
    gradient: Array
    theta: Array
    penalty: Regularizer
    damping: Array
    accuracy: float
    whole: tuple[Array, Array]

    def with_scores(self, step: Array) -> tuple[Array, Array]:
        """Return a step and the change that it makes in the scores."""
        whole = np.zeros((self.design.shape[1], *self.curvature.values.shape[1:]))
        whole.ravel()[self.entries] = step
        return step, self.design.multiply(whole)


@dataclass
class StepMemory:
    """What steps on the same rows pass on: a Hessian, the last θ and gradient, a preconditioner's basis."""

    hessian: Array | None = None
    last: tuple[Array, Array] | None = None
    basis: Any = None


Method = Callable[[QuadraticModel, StepMemory, Stop], tuple[Array, Array]]


def _solved(model: QuadraticModel, hessian: Array, stop: Stop) -> tuple[Array, Array]:
    tolerance = min(_TOLERANCE, stop.tolerance / _TIGHTER)
    quadratic = Quadratic(hessian, model.gradient, model.theta, tolerance, stop.expired)
    return model.with_scores(model.penalty.proximal_step(quadratic, model.damping))


def dense_step(model: QuadraticModel, memory: StepMemory, stop: Stop) -> tuple[Array, Array]:
    return _solved(model, model.curvature.hessian(model.design, model.entries), stop)


def learn_from_step(hessian: Array, step: Array, change: Array) -> None:
    """Correct a Hessian by a step's change in the gradient (the BFGS update), if that is plausible."""
    expected = hessian @ step
    rise = float(step @ change)
    foreseen = float(step @ expected)
    if foreseen / _PLAUSIBLE < rise < foreseen * _PLAUSIBLE:
        hessian += np.outer(change, change / rise) - np.outer(expected, expected / foreseen)


def updated_step(model: QuadraticModel, memory: StepMemory, stop: Stop) -> tuple[Array, Array]:
    """Keep the whole Hessian while it serves, corrected by what the last step showed."""
    theta, gradient = model.whole
    if memory.hessian is not None and memory.last is not None:
        step = theta - memory.last[0]
        change = gradient - memory.last[1]
        expected = memory.hessian @ step
        surprise, size = np.array([change - expected, expected]) ** 2 @ (
            1 / (memory.hessian.diagonal() + TINY)
        )
        if surprise > _SURPRISE**2 * size:
            memory.hessian = None
        else:
            learn_from_step(memory.hessian, step, change)
    if memory.hessian is None:
        memory.hessian = model.curvature.hessian(model.design, np.arange(len(theta)))
    memory.last, hessian = (theta.copy(), gradient), memory.hessian
    if len(model.entries) < len(theta):
        hessian = hessian.take(model.entries, 0).take(model.entries, 1)
    return _solved(model, hessian, stop)


def coordinate_step(model: QuadraticModel, memory: StepMemory, stop: Stop) -> tuple[Array, Array]:
    """Descend in one coordinate at a time, on its column."""
    diagonal, coupling = model.curvature.by_row()
    columns, outputs = np.divmod(model.entries, len(diagonal))
    if isinstance(model.design, SparseDesign):
        matrix = model.design.by_column
    else:
        distinct, columns = np.unique(columns, return_inverse=True)
        matrix = sparse.csc_array(model.design.select(distinct).dense())
    hessian = ((matrix.data, matrix.indices, matrix.indptr), columns, outputs, diagonal, coupling)
    step, change = model.penalty.coordinate_step(
        hessian, model.gradient, model.theta, model.damping, model.accuracy
    )
    return step, np.ascontiguousarray(change.T).reshape(model.curvature.values.shape)
