"""Move a guess at each row's slope to a dual point: one that no free direction can exploit.

A bound from any other point is no bound at all.
"""

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.hypotheses.rank import pseudo_solve, span, triangle
from riskmin.losses.curvature import Curvature
from riskmin.losses.risk import DualPoint
from riskmin.problem.problem import ROUNDING, TINY, Problem

BALANCED = 1e-11  # The imbalance that the rounding of a move may leave.
_COLLINEAR = 1e-7  # The most that is put down to columns which are collinear but for their own rounding.
_MOST_FREE = 4000  # Beyond this many free entries, a point counts only if it needs no move.
_MOST_MOVES = 12
_REFINEMENTS = 3  # Each multiplies what is left by the condition number times the rounding.
LARGEST_QR = 2e9  # Rows times columns squared: a fraction of a second.


def imbalance(correlation: Array, sizes: Array, square: float) -> float:
    """Return the largest cosine between the slopes and a free column, from their sums of squares."""
    return float(np.max(np.abs(correlation) / (np.sqrt(sizes) * np.sqrt(square) + TINY), initial=0))


def _free_design(problem: Problem, columns: Array) -> Design:
    if columns.any():
        return problem.design.select(columns)
    return DenseDesign(np.ones((problem.space.shape[0], 1)), True)


def balance(problem: Problem, point: DualPoint, free: Array) -> bool:
    """Move the point until it is orthogonal to the directions marked `free`. Return whether it got there."""
    risk = problem.risk
    u = point.slopes
    alone = u.ndim == 1 and not free[1:].any()
    if alone and abs(risk.weights @ u) <= 10 * ROUNDING * risk.weights @ np.abs(u):
        return True  # A dual solver, or an exact step, has balanced the intercept.
    free = free.reshape(-1, risk.outputs).copy()
    free[0] &= problem.space.intercept
    if not len(columns := np.flatnonzero(free.any(axis=1))):
        return True
    design = _free_design(problem, columns)
    entries = np.flatnonzero(free[columns])
    sizes = design.moments(risk.weights)[1]
    sizes = sizes * risk.weights.sum()
    noise = np.max(design.rounding / np.sqrt(np.where(sizes > 0, sizes, np.inf)))
    allowed = (ROUNDING, BALANCED, BALANCED, min(BALANCED + noise, _COLLINEAR))
    previous = np.inf
    for attempt in range(_MOST_MOVES):
        weighted = risk.weighted(point.slopes)
        excess = design.transposed(weighted)
        excess *= free[columns].reshape(excess.shape)
        error = imbalance(excess.ravel(), sizes.repeat(risk.outputs), float(np.vdot(weighted, point.slopes)))
        if error <= allowed[min(attempt, len(allowed) - 1)]:
            return True
        if len(entries) > _MOST_FREE:
            continue
        push = None
        if risk.box is not None and error > previous / 2:  # The rows inside the box could not do it alone.
            push = design.multiply(pseudo_solve(design.gram(risk.weights), excess))
        room = point.room(push)
        previous = error
        shift = np.zeros(excess.shape)
        shift.flat[entries] = pseudo_solve(room.hessian(design, entries), excess.ravel()[entries])
        point.move(room, design.multiply(shift))
    return False


def align(problem: Problem, point: DualPoint, theta: Array) -> bool:
    """Move the point until its correlations are the penalty's slopes, in the entries that are on no kink.

    Under a weak penalty those slopes are so small that the rounding of the scores upsets them. This is a
    Newton step on the dual point, by QR where the curvature allows. Return whether it was affordable.
    """
    risk = problem.risk
    entries = problem.penalty.moving(theta)
    if not 0 < len(risk.weights) * len(entries) ** 2 <= LARGEST_QR:
        return False
    design = problem.design
    room = point.room()
    if type(room) is Curvature and risk.outputs == 1:
        values, vectors, _, norms = span(triangle(design.select(entries), room.weights * room.values))
    else:
        values, vectors, _, norms = span(room.hessian(design, entries), squared=True)
    slopes = problem.penalty.gradient(theta)[entries]
    for _ in range(_REFINEMENTS):
        gradient = design.transposed(risk.weighted(point.slopes))
        excess = gradient.ravel()[entries] + slopes
        shift = np.zeros(gradient.shape)
        shift.flat[entries] = (vectors @ (excess / norms) / values**2) @ vectors / norms
        point.move(room, design.multiply(shift))
    return True
