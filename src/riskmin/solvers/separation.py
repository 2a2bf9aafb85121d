"""Find a direction d along which an unpenalized likelihood improves for ever (Albert and Anderson 1984).

It needs  marginᵢ·d ≥ 0  in every row and > 0 in some. Newton's method drives the slope of each such row to
zero, so only rows with a vanished slope are suspects, and d must leave the others unmoved. Mostly that
leaves no direction at all. Otherwise one linear program finds the rows (Konis 2007), and another the
fewest columns.
"""

import numpy as np
from scipy import optimize, sparse

from riskmin._types import Array
from riskmin.errors import SeparationError
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.hypotheses.rank import span, triangle
from riskmin.problem import Fit, Problem

# A slope that counts as vanished: in a wholly unpenalized fit, which runs to machine precision, and in any
# other. More suspects cost time, never correctness.
_VANISHED = 1e-7
_SMALL = 1e-2

_LARGEST = 2**27  # Values of the constraints that are held at once.

# Of a unit margin: what is only rounding, and what surely is not.
_ZERO = 1e-10
_POSITIVE = 1e-6

_FEW_COLUMNS = 8  # Up to so many, each is tested for whether the others do without it.

# How the search for the fewest columns grows and ends.
_ROWS_ADDED = 500
_MOST_PROGRAMS = 100
_MET = 1e-5


def _norms(matrix: Array) -> Array:
    norms = np.linalg.norm(matrix, axis=0)
    return np.where(norms > 0, norms, 1.0)


def _separated(margins: Array, guess: Array) -> Array:
    """Return which margins some direction makes positive while none is negative."""
    if np.all(margins @ guess > _POSITIVE * np.abs(guess).sum()):
        return np.ones(len(margins), bool)
    count, size = margins.shape
    result = optimize.linprog(
        np.append(np.zeros(size), -np.ones(count)),
        A_ub=sparse.hstack([-sparse.csr_array(margins), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    return np.asarray(2 * result.x[size:] > 1) if result.success else np.zeros(count, bool)


def _least_direction(margins: Array, separated: Array, unmoved: Array, prices: Array) -> Array | None:
    """Return the direction of least L1 norm with separated margins of 1 or more, adding rows as needed."""
    chosen = np.arange(0, len(margins), len(margins) // _ROWS_ADDED + 1)
    for _ in range(_MOST_PROGRAMS):
        result = optimize.linprog(
            np.append(prices, prices),
            A_ub=np.hstack([-margins[chosen], margins[chosen]]),
            b_ub=-separated[chosen].astype(float),
            A_eq=np.hstack([unmoved, -unmoved]),
            b_eq=np.zeros(len(unmoved)),
        )
        if not result.success:
            return None
        direction = result.x[: len(prices)] - result.x[len(prices) :]
        shortfall = separated - margins @ direction
        if shortfall.max() < _MET:
            break
        chosen = np.union1d(chosen, np.argsort(-shortfall)[:_ROWS_ADDED])
    return np.asarray(direction)


def _fewest_columns(margins: Array, separated: Array, unmoved: Array, owners: Array) -> Array:
    """Return columns that separate, none of which can be spared. Owner 0 is the intercept, which is free.

    A column that does it alone comes first: where its margin is narrow, the norm would bring in others.
    """
    alike = np.abs(np.sign(margins).sum(axis=0)) == np.count_nonzero(separated)
    alone = alike & ((margins != 0) == separated[:, None]).all(axis=0) & (np.abs(unmoved) < _ZERO).all(axis=0)
    if alone.any():
        return np.setdiff1d(owners[alone.argmax()], 0)

    def among(columns: Array) -> Array:
        kept = np.isin(owners, columns) | (owners == 0)
        prices = np.where(owners[kept], 1.0, _POSITIVE)
        found = _least_direction(margins[:, kept], separated, unmoved[:, kept], prices)
        if found is None:
            return np.zeros(0, int)
        return np.setdiff1d(owners[kept][np.abs(found) > _VANISHED * np.abs(found).max()], 0)

    used = found if len(found := among(owners)) else np.setdiff1d(owners, 0)
    for column in used if len(used) <= _FEW_COLUMNS else ():
        used = found if column in used and len(found := among(used[used != column])) else used
    return used


def _endless_columns(problem: Problem, fit: Fit) -> Array:
    """Return the columns whose coefficients could go on growing at no cost."""
    if not isinstance(problem.space, Design):
        return problem.free_columns
    penalty = problem.penalty
    theta = fit.coefficients.ravel()
    endless = penalty.loose(theta, theta) & np.isinf(penalty.clip(np.copysign(np.inf, theta)))
    return np.flatnonzero(endless.reshape(-1, problem.risk.outputs).any(axis=1))


def check_separation(problem: Problem, fit: Fit) -> None:
    """Raise `SeparationError`, with positions among the design's own columns and rows, if d exists."""
    if isinstance(problem.space, Design) and problem.penalty.is_ridge:
        return
    risk = problem.risk
    columns = _endless_columns(problem, fit)
    if not columns.any() or (slopes := risk.escape_slopes(fit.scores)) is None:
        return
    suspect = slopes < (_VANISHED if problem.is_unpenalized else _SMALL)
    if not suspect.any():
        return
    if len(slopes) * len(columns) * risk.outputs > _LARGEST:
        if slopes.max() < _VANISHED:
            raise SeparationError("", (columns[columns > 0] - 1).tolist(), range(len(fit.scores)))
        return
    margins, rows = risk.margins(problem.design.select(columns).dense())
    size = margins.shape[1]
    norms = _norms(margins)
    margins = margins / norms
    root = triangle(DenseDesign(margins, False), 1.0 * ~suspect)
    _, unmoved, allowed, _ = span(np.pad(root, ((0, size - len(root)), (0, 0))), norms=np.ones(size))
    margins = margins[suspect] / _norms(margins[suspect].T)[:, None]
    rows = rows[suspect]
    reduced = margins @ allowed.T
    reduced[np.abs(reduced) < _ZERO] = 0
    moves = reduced.any(axis=1)
    if not moves.any():
        return
    own = (0, size - len(columns) * risk.outputs)  # The risk's own parameters count as intercepts.
    owners = np.pad(columns.repeat(risk.outputs), own)
    guess = np.pad(fit.coefficients[columns].ravel(), own)
    separated = np.zeros(len(rows), bool)
    separated[moves] = _separated(reduced[moves], allowed @ (guess * norms))
    if separated.any():
        used = _fewest_columns(margins, separated, unmoved, owners)
        raise SeparationError("", (used - 1).tolist(), np.unique(rows[separated]).tolist())
