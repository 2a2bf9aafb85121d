"""Turn a guess at each row's slope u into a dual point: one that no unpenalized direction can exploit.

A bound from any other point is no bound at all. Rows move in proportion to their curvature for a smooth
loss, and to their room in the box for a piecewise one, which keeps them in the conjugate's domain.
"""

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.losses import Box
from riskmin.problem.curvature import Curvature
from riskmin.problem.problem import Problem

_MOST_UNPENALIZED = 4000  # Beyond this many, a point counts only if it needs no projection.


def pseudo_solve(matrix: Array, vector: Array) -> Array:
    """Solve a semidefinite system on its range, whatever the scales of its rows."""
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(matrix / scales / scales[:, None])
    kept = values > 1e-14 * max(values[-1], 1e-300)
    return np.asarray(vectors[:, kept] @ ((vector / scales) @ vectors[:, kept] / values[kept]) / scales)


def _unpenalized(problem: Problem) -> Design | None:
    """Return the design of the directions that the penalty does not see."""
    if problem.strengths is not None:
        columns = np.flatnonzero(problem.strengths.scaled(problem.alpha).unpenalized)
        columns = columns if problem.space.intercept else columns[columns > 0]
        if columns.any():
            return problem.design.select(columns)
    return DenseDesign(np.ones((len(problem.y), 1)), True) if problem.space.intercept else None


def _room(box: Box, u: Array, push: Array | None) -> Array:
    """Return how far each row can move for free either way, or at all against the sign of `push`."""
    below, above = np.minimum(u - box.low, np.abs(u).max()), np.minimum(box.high - u, np.abs(u).max())
    if push is not None:
        return np.asarray(np.where(push > 0, below, above))
    return np.asarray(np.minimum(np.minimum(below, above), np.abs(u) if box.epsilon > 0 else np.inf))


def project(problem: Problem, u: Array, curvature: Array) -> Array | None:
    """Return a point near u that is orthogonal to the unpenalized directions; None if none was found."""
    box = problem.box
    u = u if box is None else np.minimum(np.maximum(u, box.low), box.high)
    if (
        problem.strengths is None
        and u.ndim == 1
        and abs(problem.weights @ u) <= 1e-14 * problem.weights @ np.abs(u)
    ):
        return u  # A kernel's dual solver keeps its point balanced.
    if (design := _unpenalized(problem)) is None:
        return u
    entries = np.arange(design.shape[1] * problem.outputs)
    sizes = np.sqrt(design.moments(problem.weights)[1] * problem.weights.sum()).repeat(problem.outputs)
    # Columns that are collinear but for the rounding of their offsets count as collinear.
    whole = design.shape[1] == problem.space.shape[1] and isinstance(problem.space, Design)
    noise = problem.rounding().repeat(problem.outputs) / np.where(sizes > 0, sizes, np.inf) if whole else 0
    previous, close = np.inf, 1e-11 + np.max(noise)
    for attempt in range(12):
        excess = design.transposed(problem.weighted(u))
        allowed = sizes * np.sqrt(np.sum(problem.weighted(u * u))) + 1e-300
        error = float(np.max(np.abs(excess.ravel()) / allowed))
        if error <= 1e-15 or (error <= 1e-11 and attempt > 0) or (error <= min(close, 1e-7) and attempt > 2):
            return u
        if len(entries) > _MOST_UNPENALIZED:
            continue
        if box is not None and error > 0.5 * previous:
            # The rows that are strictly inside the box could not do it alone.
            push = design.multiply(pseudo_solve(design.gram(problem.weights), excess))
            curvature = _room(box, u, push)
        elif box is not None:
            curvature = _room(box, u, None)
        metric, previous = Curvature(problem.weights, curvature), error
        shift = pseudo_solve(metric.hessian(design, entries), excess.ravel()).reshape(excess.shape)
        u = u - metric.times(design.multiply(shift))
        u = u if box is None else np.clip(u, box.low, box.high)
    return None
