"""Minimize  gᵀd + ½dᵀHd + penalty(θ + d):  the model that a Newton step solves.

H is formed, or else only its sparse columns are visited. `conjugate` has the way for a large ridge.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from riskmin._types import Array
from riskmin.hypotheses.design import Design, SparseDesign
from riskmin.penalties import Strengths
from riskmin.problem import Stop
from riskmin.problem.curvature import Curvature

_WORK_BETWEEN_CHECKS = 3e8  # Multiplications in one compiled call: a fraction of a second.


class Model(NamedTuple):
    """The model at θ, but for its Hessian. `damping` is added to the Hessian's diagonal."""

    gradient: Array
    theta: Array
    penalty: Strengths
    damping: Array

    def take(self, entries: Array) -> "Model":
        return Model(
            self.gradient[entries], self.theta[entries], self.penalty.take(entries), self.damping[entries]
        )


def damping(curvature: float, rows: float, one_row: float) -> float:
    """Return what keeps a step finite where few rows have curvature: that of so many `rows` more."""
    return 1e-15 * curvature + max(rows, 1e-3 * (curvature == 0)) * one_row or 1e-10


def gain_left(gain: float, last_gain: float) -> float:
    """Return what a full step leaves to gain. Once Newton's gains fall quickly, they fall ever more so."""
    return gain * max(gain / last_gain, 0.02) if 0 < gain < 0.1 * last_gain < np.inf else gain


def solve_definite(matrix: Array, added: Array, vector: Array) -> Array:
    """Solve (matrix + diag(added))·x = vector, with as little more on the diagonal as rounding demands."""
    diagonal = np.abs(matrix.diagonal()) + added + 1e-300
    for excess in 10.0 ** np.arange(-14, 8, 3):
        system = matrix.copy()
        system.ravel()[:: len(system) + 1] = diagonal * (1 + excess)
        _, solution, failed = lapack.dposv(system.T, vector, lower=True, overwrite_a=True)
        if not failed:
            return np.asarray(solution)
    return np.asarray(vector / diagonal)


class ActiveSet:
    """The state of the lasso on a dense Hessian, with room for `capacity` columns."""

    def __init__(self, capacity: int) -> None:
        self.factor, self.order, self.count = np.empty((capacity, capacity)), np.empty(capacity, np.int64), 0

    def solve(
        self, hessian: Array, gradient: Array, theta: Array, penalty: Strengths, alphas: Array, stop: Stop
    ) -> Array:
        """Return the minimizer for each alpha. `gradient` and `theta` end at the last."""
        from riskmin._loops.active_set import solve_path

        out, done, stuck = np.empty((len(alphas), len(theta))), 0, 0
        while done < len(alphas):
            finished, self.count = solve_path(
                hessian, gradient, theta, *penalty, alphas[done:], stop.tolerance,
                self.factor, self.order, self.count, _WORK_BETWEEN_CHECKS, out[done:],
            )  # fmt: skip
            done, stuck = done + finished, 0 if finished else stuck + 1
            if done < len(alphas) and (stop.expired() or stuck > 300):
                out[done:] = theta
                break
        return out


def dense_step(hessian: Array, model: Model, stop: Stop) -> Array:
    """Return the step for a Hessian that is at hand."""
    if not model.penalty.l1.any():
        slope = model.gradient + model.penalty.l2 * model.theta
        return -solve_definite(hessian, model.penalty.l2 + model.damping, slope)
    damped = np.ascontiguousarray(hessian + np.diag(model.damping))
    state = ActiveSet(len(damped))
    solutions = state.solve(
        damped, model.gradient.copy(), model.theta.copy(), model.penalty, np.ones(1), stop
    )
    return np.asarray(solutions[0] - model.theta)


def coordinate_step(
    design: Design, curvature: Curvature, entries: Array, model: Model, accuracy: float
) -> tuple[Array, Array]:
    """Return the step in some entries by coordinate descent on their columns, and the scores' change."""
    from riskmin._loops.column_lasso import descend

    values = curvature.values.reshape(len(curvature.weights), -1).T
    columns, outputs = np.divmod(entries, len(values))
    if isinstance(design, SparseDesign):
        matrix = design.by_column
    else:
        distinct, columns = np.unique(columns, return_inverse=True)
        matrix = sparse.csc_array(design.select(distinct).dense())
    diagonal = np.ascontiguousarray(values * curvature.weights)
    coupling = (
        np.ascontiguousarray(values * np.sqrt(curvature.weights)) if len(values) > 1 else np.zeros((0, 0))
    )
    theta, change = model.theta.copy(), np.zeros(diagonal.shape)
    terms = np.array([model.gradient, model.penalty.l1, model.penalty.l2, model.damping])
    parts = (matrix.data, matrix.indices, matrix.indptr)
    limits = (accuracy**2, _WORK_BETWEEN_CHECKS / 3)
    descend(
        parts, columns, outputs, diagonal, coupling, terms, model.penalty.positive, theta, change, *limits
    )
    return theta - model.theta, np.ascontiguousarray(change.T).reshape(curvature.values.shape)
