"""Minimize  gᵀd + ½dᵀHd + ½Σ l2·(θ + d)²  by conjugate gradients (Hestenes and Stiefel 1952).

H is never formed. The multinomial's is near (XᵀSX) ⊗ A, where A is the rows' mean curvature (compare
Böhning 1992). With many classes XᵀSX is cheap beside one step, and that product makes a preconditioner which
correlated columns do not slow down.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.problem import Problem, Stop
from riskmin.problem.curvature import Curvature
from riskmin.solvers.quadratic import Model


class ColumnBasis(NamedTuple):
    """Vectors that make both XᵀSX and the ridge diagonal, with the former's diagonal."""

    vectors: Array
    squares: Array


def column_basis(problem: Problem) -> ColumnBasis | None:
    """Return the basis, which serves every alpha, unless it costs more than a few Newton steps."""
    design, (_, width) = problem.design, problem.design.shape
    if (
        problem.outputs == 1
        or design.gram_cost + width**3 > 100 * design.cost * problem.outputs
        or width > 2000
    ):
        return None
    assert problem.strengths is not None
    gram, ridge = design.gram(problem.weights), problem.strengths.l2
    scale = np.median(design.sizes[ridge > 0] / ridge[ridge > 0]) if ridge.any() else 0.0
    vectors = linalg.eigh(gram, gram + np.diag(scale * ridge + 1e-9 * design.sizes))[1]
    return ColumnBasis(vectors, np.maximum(np.einsum("ij,ij->j", vectors, gram @ vectors), 1e-10))


def _preconditioner(
    design: Design, curvature: Curvature, model: Model, basis: ColumnBasis | None
) -> Callable[[Array], Array]:
    mean, added = curvature.of_intercept(), model.penalty.l2 + model.damping
    if basis is None:
        # Mostly the penalty: then n rows leave only n distinct eigenvalues, however wide the design is.
        typical = np.outer(design.sizes, mean.diagonal()).ravel()
        inverse = 1 / (added + typical * np.where(model.penalty.l2 > 0, 0.01, 1))
        return lambda vector: np.asarray(inverse * vector)
    (values, classes), columns = np.linalg.eigh(mean), basis.vectors
    # A common shift of all classes has no curvature, and no gradient either.
    values = np.maximum(values, 1e-4 * values[-1])
    diagonal = np.outer(basis.squares, values) + (added[:: len(values)] @ columns**2)[:, None]

    def solve(vector: Array) -> Array:
        rotated = columns.T @ vector.reshape(diagonal.shape) @ classes
        return np.asarray(columns @ (rotated / diagonal) @ classes.T).ravel()

    return solve


def conjugate_step(
    design: Design, curvature: Curvature, model: Model, basis: ColumnBasis | None, accuracy: float, stop: Stop
) -> Array:
    """Return the step, once its residual has shrunk by `accuracy` in the preconditioner's norm."""
    shape, added = (design.shape[1], *curvature.values.shape[1:]), model.penalty.l2 + model.damping
    precondition = _preconditioner(design, curvature, model, basis)
    step, residual = np.zeros(len(added)), -(model.gradient + model.penalty.l2 * model.theta)
    direction = precondition(residual)
    norm = first = float(residual @ direction)
    for _ in range(1000):
        if not norm > accuracy**2 * first or stop.expired():
            break
        image = design.transposed(curvature.apply(design.multiply(direction.reshape(shape)))).ravel()
        image += added * direction
        if not (bend := float(direction @ image)) > 0:
            break
        step += norm / bend * direction
        residual -= norm / bend * image
        steepest = precondition(residual)
        before, norm = norm, float(residual @ steepest)
        direction = steepest + norm / before * direction
    return step
