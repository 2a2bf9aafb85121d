"""Minimize  gᵀd + ½dᵀHd + penalty(θ + d)  by conjugate gradients (Hestenes and Stiefel 1952).

H is never formed. The multinomial's is near (XᵀSX) ⊗ A, where A is the rows' mean curvature (compare
Böhning 1992). With many classes XᵀSX is cheap beside one step, and that product makes a preconditioner which
correlated columns do not slow down.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from riskmin._types import Array
from riskmin.problem import Stop
from riskmin.solvers.steps import QuadraticModel, StepMemory

_MOST_PRODUCTS = 1000
_RISK_SHARE = 0.01  # Mostly the penalty preconditions: n rows then leave only n distinct eigenvalues.
_LEAST_SQUARE = 1e-9  # Of a column's size. It keeps collinear columns from making the basis singular.
_LEAST_CLASS = 1e-4  # Of the largest curvature. A common shift of all classes has none, and no gradient.

Preconditioner = Callable[[QuadraticModel, StepMemory], Callable[[Array], Array]]


def diagonal(model: QuadraticModel, memory: StepMemory) -> Callable[[Array], Array]:
    ridge = model.penalty.curvature
    typical = np.outer(model.design.sizes, model.curvature.of_intercept().diagonal())
    inverse = 1 / (ridge + model.damping + typical.ravel() * np.where(ridge > 0, _RISK_SHARE, 1))
    return lambda vector: np.asarray(inverse * vector)


def kronecker(model: QuadraticModel, memory: StepMemory) -> Callable[[Array], Array]:
    """It works in a basis that makes both XᵀSX and the ridge diagonal, and so serves every alpha."""
    (values, classes) = np.linalg.eigh(model.curvature.of_intercept())
    sizes = model.design.sizes
    if memory.basis is None:
        gram = model.design.gram(model.curvature.weights)
        ridge = model.penalty.curvature[:: len(values)]
        scale = np.median(sizes[ridge > 0] / ridge[ridge > 0]) if ridge.any() else 0.0
        vectors = linalg.eigh(gram, gram + np.diag(scale * ridge + _LEAST_SQUARE * sizes))[1]
        memory.basis = vectors, np.maximum(np.einsum("ij,ij->j", vectors, gram @ vectors), _LEAST_SQUARE)
    (columns, squares) = memory.basis
    added = (model.penalty.curvature + model.damping)[:: len(values)]
    divisors = (
        np.outer(squares, np.maximum(values, _LEAST_CLASS * values[-1])) + (added @ columns**2)[:, None]
    )

    def solve(vector: Array) -> Array:
        rotated = columns.T @ vector.reshape(divisors.shape) @ classes
        return np.asarray(columns @ (rotated / divisors) @ classes.T).ravel()

    return solve


def conjugate_step(
    preconditioner: Preconditioner, model: QuadraticModel, memory: StepMemory, stop: Stop
) -> tuple[Array, Array]:
    """It ends once its residual has shrunk by the model's `accuracy` in the preconditioner's norm."""
    added = model.penalty.curvature + model.damping
    precondition = preconditioner(model, memory)
    step = np.zeros(len(added))
    residual = -(model.gradient + model.penalty.gradient(model.theta))
    direction = precondition(residual)
    design = model.design
    shape = (design.shape[1], *model.curvature.values.shape[1:])
    norm = first = float(residual @ direction)
    for _ in range(_MOST_PRODUCTS):
        if not norm > model.accuracy**2 * first or stop.expired():
            break
        image = design.transposed(model.curvature.apply(design.multiply(direction.reshape(shape)))).ravel()
        image += added * direction
        if not (bend := float(direction @ image)) > 0:
            break
        step += norm / bend * direction
        residual -= norm / bend * image
        steepest = precondition(residual)
        before = norm
        norm = float(residual @ steepest)
        direction = steepest + norm / before * direction
    return model.with_scores(step)
