"""Find a direction d along which an unpenalized likelihood improves for ever (Albert and Anderson 1984).

It needs  marginᵢ·d ≥ 0  in every row and > 0 in some. Newton's method drives the slope of each such row to
zero, so only rows with a vanished slope are suspects, and d must leave the others unmoved. Mostly that
leaves no direction at all. Otherwise one linear program finds the rows (Konis 2007), and another the
fewest columns.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from riskmin._types import Array
from riskmin.errors import SeparationError
from riskmin.hypotheses.design import DenseDesign
from riskmin.hypotheses.rank import column_norms, row_space, triangle
from riskmin.problem import Fit, Problem

_VANISHED = 1e-7
_LARGEST = 2**27  # Values of the constraints that are held at once.


def _constraints(problem: Problem, columns: Array, slopes: Array, least: float) -> tuple[Array, Array, Array]:
    """Return each margin as a row of multipliers of d, the row it belongs to, and whether it is suspect."""
    values, rows = problem.design.select(columns).dense(), np.arange(len(problem.y))
    if problem.outputs == 1:
        signs = problem.loss._escape(problem.y)
        assert signs is not None
        return (
            values * np.where(signs == 0, 1, signs)[:, None],
            rows,
            (signs != 0) & (np.abs(slopes) < least),
        )
    rows, rivals = np.nonzero(problem.y == 0)
    contrasts = problem.y[rows] - np.eye(problem.outputs)[rivals]
    margins = (values[rows][:, :, None] * contrasts[:, None, :]).reshape(len(rows), -1)
    return margins, rows, slopes[rows, rivals] < least


def _separated(margins: Array, guess: Array) -> Array:
    """Return which margins some direction makes positive while none is negative."""
    if np.all(margins @ guess > 1e-6 * np.abs(guess).sum()):
        return np.ones(len(margins), bool)
    count, size = margins.shape
    result = linprog(
        np.append(np.zeros(size), -np.ones(count)),
        A_ub=sparse.hstack([-sparse.csr_array(margins), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    return np.asarray(result.x[size:] > 0.5) if result.success else np.zeros(count, bool)


def _fewest_columns(margins: Array, separated: Array, unmoved: Array, prices: Array) -> Array:
    """Return the direction of least L1 norm with separated margins of 1 or more, adding rows as needed."""
    chosen, direction = np.arange(0, len(margins), len(margins) // 500 + 1), np.ones(len(prices))
    for _ in range(100):
        result = linprog(
            np.append(prices, prices),
            A_ub=np.hstack([-margins[chosen], margins[chosen]]),
            b_ub=-separated[chosen].astype(float),
            A_eq=np.hstack([unmoved, -unmoved]),
            b_eq=np.zeros(len(unmoved)),
        )
        if not result.success:
            break
        direction = result.x[: len(prices)] - result.x[len(prices) :]
        shortfall = separated - margins @ direction
        if shortfall.max() < 1e-5:
            break
        chosen = np.union1d(chosen, np.argsort(-shortfall)[:500])
    return direction


def check_separation(problem: Problem, fit: Fit) -> None:
    """Raise `SeparationError`, with positions among the design's own columns and rows, if d exists."""
    if problem.strengths is None or problem.firth or problem.loss._escape(problem.y) is None:
        return
    columns = np.flatnonzero(problem.strengths.scaled(problem.alpha).unpenalized)
    if not columns.any():
        return
    slopes = problem.evaluate(fit.scores).gradient
    if problem.loss.task == "regression":
        slopes = slopes / np.average(problem.y, weights=problem.weights)
    slopes = (slopes.T * np.minimum(1, 1e3 * problem.weights / problem.weights.max())).T
    # Only a wholly unpenalized fit runs to machine precision. More suspects cost time, never correctness.
    least = _VANISHED if np.count_nonzero(columns) == problem.design.shape[1] - 1 else 1e-2
    if np.abs(slopes).min() >= least:
        return
    if len(slopes) * len(columns) * problem.outputs**2 > _LARGEST:
        if np.abs(slopes).max() < _VANISHED:
            raise SeparationError("", (columns[columns > 0] - 1).tolist(), range(len(slopes)))
        return
    margins, rows, suspect = _constraints(problem, columns, slopes, least)
    if not suspect.any():
        return
    norms = column_norms(margins)
    margins = margins / norms
    values, vectors = row_space(triangle(DenseDesign(margins, False), 1.0 * ~suspect), complete=True)
    unmoved, allowed = vectors[: len(values)], vectors[len(values) :]
    margins, rows = margins[suspect] / column_norms(margins[suspect].T)[:, None], rows[suspect]
    reduced = margins @ allowed.T
    reduced[np.abs(reduced) < 1e-10] = 0
    moves = reduced.any(axis=1)
    if not moves.any():
        return
    separated = np.zeros(len(rows), bool)
    separated[moves] = _separated(reduced[moves], allowed @ (fit.coefficients[columns].ravel() * norms))
    if separated.any():
        owners = columns.repeat(problem.outputs)
        direction = np.abs(_fewest_columns(margins, separated, unmoved, np.where(owners == 0, 1e-6, 1.0)))
        used = np.unique(owners[(direction > 1e-7 * direction.max()) & (owners > 0)])
        raise SeparationError("", (used - 1).tolist(), np.unique(rows[separated]).tolist())
