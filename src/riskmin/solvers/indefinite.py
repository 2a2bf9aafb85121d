"""Find a stationary point of  Σ sᵢ·loss(yᵢ, (Kβ)ᵢ + b) + ½·alpha·βᵀKβ  for a K that is not semidefinite.

The objective has no minimum, so this is Newton's method for the equations  s·loss′ + alpha·β = 0  and
Σβ = 0, with the step halved until their residual shrinks (Nocedal and Wright 2006, chapter 11).
"""

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.kernels.tiles import kernel_matrix
from riskmin.problem import Fit, Problem, Stop

_MOST_UNKNOWNS = 6000


def indefinite_newton(problem: Problem, start: Fit, stop: Stop) -> Fit:
    rows, outputs, gram = len(problem.y), problem.outputs, problem.gram
    if rows * outputs > _MOST_UNKNOWNS:
        raise RiskminError(
            f"The kernel is not positive semidefinite, and with the {problem.loss.name!r} loss that is "
            "solved for "
            f"at most {_MOST_UNKNOWNS:,} scores: use a semidefinite kernel, or a hinge or absolute loss."
        )
    matrix = np.column_stack([np.ones(rows), kernel_matrix(gram.kernel, gram.points)])
    balance = np.append(0.0, np.full(rows, problem.alpha)) if gram.intercept else np.eye(1, rows + 1)[0]

    def residual(theta: Array) -> tuple[Array, Array]:
        local = problem.evaluate(matrix @ theta)
        return np.concatenate(
            [[balance @ theta], problem.weighted(local.gradient) + problem.alpha * theta[1:]]
        ), local.curvature

    theta = start.coefficients
    errors, curvature = residual(theta)
    for _ in range(100):
        if stop.expired():
            break
        blocks = curvature.reshape(rows, outputs, 1) * np.eye(outputs)
        if outputs > 1:
            blocks -= curvature[:, :, None] * curvature[:, None, :]
        lower = np.einsum("i,ikl,ij->ikjl", problem.weights, blocks, matrix).reshape(rows * outputs, -1)
        lower[:, outputs:] += problem.alpha * np.eye(rows * outputs)
        jacobian = np.vstack([np.kron(balance, np.eye(outputs)), lower])
        jacobian[:outputs, :outputs] += problem.alpha * (outputs > 1)  # Pins the multinomial's common shift.
        step = (
            np.linalg.lstsq(jacobian, -errors.ravel())[0]
            if rows < 50
            else np.linalg.solve(jacobian, -errors.ravel())
        )
        for length in 0.5 ** np.arange(30):
            trial = theta + length * step.reshape(theta.shape)
            trial_errors, trial_curvature = residual(trial)
            if np.linalg.norm(trial_errors) < (1 - 0.1 * length) * np.linalg.norm(errors):
                theta, errors, curvature = trial, trial_errors, trial_curvature
                break
        else:
            break
    return Fit(theta, matrix @ theta)
