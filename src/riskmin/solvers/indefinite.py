"""Find a stationary point of  risk(Kβ + b) + ½·alpha·βᵀKβ  for a K that is not semidefinite.

The objective has no minimum, so this is Newton's method for the equations  s·slopes + alpha·β = 0  and
Σβ = 0. It descends on half their squared residual (Nocedal and Wright 2006, chapter 11).
"""

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.kernels.tiles import kernel_matrix
from riskmin.losses.curvature import Curvature
from riskmin.problem.problem import ROUNDING, Fit, Problem, Stop
from riskmin.solvers.descent import Descent, Point, Step, descend

_MOST_UNKNOWNS = 6000  # The Jacobian is dense.
_FEW_UNKNOWNS = 150  # So small a system is often singular, and least squares on it costs nothing.


class _IndefiniteDescent(Descent):
    def __init__(self, problem: Problem, theta: Array) -> None:
        gram = problem.gram
        rows = problem.space.shape[0]
        self.problem = problem
        self.theta = theta
        self.matrix = np.column_stack([np.ones(rows), kernel_matrix(gram.kernel, gram.points)])
        self.balance = (
            np.append(0.0, np.full(rows, problem.alpha)) if gram.intercept else np.eye(1, rows + 1)[0]
        )
        self.scores = self.matrix @ theta
        here = self.along(Step(0 * theta, 0 * self.scores, 0), 0)
        self.objective = here.objective
        (self.residual, self.curvature) = here.at
        self.floor = ROUNDING**2 * self.objective

    def _equations(self, theta: Array, weighted: Array) -> Array:
        return np.append(self.balance @ theta, weighted + self.problem.alpha * theta[1:])

    def _derivative(self, curvature: Curvature, step: Array, change: Array) -> Array:
        return self._equations(step, curvature.apply(change))

    def propose(self) -> Step | None:
        if self.objective <= self.floor:
            return None
        outputs = self.problem.risk.outputs
        size = self.theta.size
        jacobian = np.empty((size, size))
        for entry in range(size):
            unit = np.eye(1, size, entry).reshape(self.theta.shape)
            change = np.multiply.outer(self.matrix[:, entry // outputs], unit[entry // outputs])
            jacobian[:, entry] = self._derivative(self.curvature, unit, change)
        jacobian[:outputs, :outputs] += self.problem.alpha * (outputs > 1)  # Pins the classes' common shift.
        if size < _FEW_UNKNOWNS:
            step = np.linalg.lstsq(jacobian, -self.residual)[0].reshape(self.theta.shape)
        else:
            step = np.linalg.solve(jacobian, -self.residual).reshape(self.theta.shape)
        return Step(step, self.matrix @ step, 2 * self.objective)

    def along(self, step: Step, length: float) -> Point:
        risk = self.problem.risk
        scores = self.scores + length * step.scores
        at = risk.evaluate(scores)
        residual = self._equations(self.theta + length * step.coefficients, risk.weighted(at.slopes))
        slope = float(residual @ self._derivative(at.curvature, step.coefficients, step.scores))
        return Point(length, float(residual @ residual) / 2, slope, scores, (residual, at.curvature))

    def move(self, step: Step, point: Point) -> bool:
        self.theta = self.theta + point.length * step.coefficients
        self.scores = point.scores
        self.residual, self.curvature = point.at
        return False


def indefinite_newton(problem: Problem, start: Fit, stop: Stop) -> Fit:
    if start.scores.size > _MOST_UNKNOWNS:
        raise RiskminError(
            f"The kernel is not positive semidefinite, and with the {problem.risk.loss.name!r} loss that "
            f"is solved for at most {_MOST_UNKNOWNS:,} scores: use a semidefinite kernel, or a hinge or "
            "absolute loss."
        )
    run = _IndefiniteDescent(problem, start.coefficients)
    ending = descend(run, stop, start.steps)
    return Fit(run.theta, run.scores, None, None, *ending)
