"""A Newton step that never forms the Hessian, for nearly collinear columns under a weak penalty.

XᵀX has lost half the digits, so a direction in which the columns differ by 1e-7 is rounding to it. The
triangle R of a QR decomposition keeps them (Björck 1996, section 6.6). The lasso is solved on an active set
whose signs are held (Osborne, Presnell and Turlach 2000), with a decomposition for each set. That is slow,
so it is only for a fit that the certificate has refused.
"""

import numpy as np
from scipy.linalg import cho_solve

from riskmin._types import Array
from riskmin.hypotheses.rank import triangle
from riskmin.problem.problem import TINY, Stop
from riskmin.solvers.steps import QuadraticModel, StepMemory

_RESOLUTION = 1e-11  # Of a column's size. Columns that are closer than this are kept apart by a ridge.
_SETS_AN_ENTRY = 3  # An entry seldom enters and leaves more often, unless rounding makes it cycle.


def root_step(model: QuadraticModel, memory: StepMemory, stop: Stop) -> tuple[Array, Array]:
    """The `Method` for one score a row, a diagonal curvature, and an elastic net without bounds."""
    penalty = model.penalty
    root = _root(model)
    l1 = penalty.kinks()
    start = model.gradient + penalty.curvature * model.theta
    theta = model.theta.copy()
    signs = np.sign(theta)
    for _ in range(_SETS_AN_ENTRY * len(theta)):
        if stop.expired():
            break
        active = (signs != 0) | (l1 == 0)
        gradient = start + root.T @ (root @ (theta - model.theta))
        step = np.zeros(len(theta))
        if active.any():
            factor = np.linalg.qr(root[:, active], mode="r")
            step[active] = -cho_solve((factor, False), (gradient + l1 * signs)[active], check_finite=False)
        lengths = np.divide(-theta, step, out=np.full(len(theta), np.inf), where=l1 * signs * step < 0)
        if (length := lengths.min()) < 1:
            theta += length * step
            theta[lengths == length] = signs[lengths == length] = 0
            continue
        theta += step
        gradient += root.T @ (root @ step)
        violations = np.divide(np.abs(gradient), l1, out=np.zeros(len(theta)), where=~active)
        if violations[worst := violations.argmax()] <= 1:
            break
        signs[worst] = -np.sign(gradient[worst])
    return model.with_scores(theta - model.theta)


def _root(model: QuadraticModel) -> Array:
    """Return R, where RᵀR is the Hessian of the risk and the ridge."""
    curvature = model.curvature
    sizes = model.design.sizes[model.entries]
    # Damping on the diagonal would swamp the narrow directions, so every row gets that curvature instead.
    damping = np.max(model.damping / (sizes + TINY))
    rows = triangle(model.design.select(model.entries), curvature.weights * (curvature.values + damping))
    ridge = model.penalty.curvature + _RESOLUTION**2 * (curvature.typical + damping) * sizes + TINY
    return np.asarray(np.linalg.qr(np.vstack([rows, np.diag(np.sqrt(ridge))]), mode="r"))
