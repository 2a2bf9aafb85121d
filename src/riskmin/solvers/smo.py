"""Minimize  Σ sᵢ·loss(yᵢ, (Kβ)ᵢ + b) + ½·alpha·βᵀKβ  for a piecewise loss, through its dual.

With βᵢ = −sᵢuᵢ/alpha the dual is a quadratic over a box, with Σβ = 0 for the intercept. Block SMO (Platt
1998; see `_loops.block_smo`) does the work. Whenever it has spent what a factorization costs, an exact
step on the free variables follows. A held-out row is boxed to [0, 0], and its score comes for free.
"""

from typing import NamedTuple

import numpy as np

from riskmin._loops.active_set import box_step
from riskmin._loops.block_smo import CONVERGED, NEEDS_ROWS, NEEDS_UPDATE, STALLED, Dual, advance
from riskmin._types import Array
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.row_cache import RowCache

_WORK_BETWEEN_CHECKS = 4e8
_FEW_ROWS = 750  # Up to here float32 gains little, and a first run would compile the loops twice.
_LEAST_PRICE = 1e7  # The SMO work that an exact step is worth, besides its factorization.


class SmoMemory(NamedTuple):
    """The kernel rows, the last alpha, and what holds at every alpha for these `weights`."""

    cache: RowCache
    alpha: float
    weights: Array
    unit: Dual
    single_above: float


def _single_above(problem: Problem) -> float:
    """Return the alpha below which the rounding of float32 kernel values would show in the scores."""
    if len(problem.y) <= _FEW_ROWS:
        return np.inf
    diagonal, box = float(np.abs(problem.gram.diagonal).max()), problem.box()
    assert box is not None
    # Under a curved loss the slopes have the units of y, and otherwise they are about 1.
    allowed = 0.02 * (box.quadratic or float(np.std(box.target)))
    if not (allowed > 0 and 1e-10 < diagonal < 1e10):
        return np.inf
    return 3e-8 * diagonal * float(np.sqrt(problem.weights @ problem.weights)) / allowed


def precision_for(problem: Problem, tolerance: float, single_above: float | None = None) -> type:
    """Return float32 unless the tolerance is tight or alpha is too small for it."""
    least = _single_above(problem) if single_above is None else single_above
    return np.float32 if tolerance > 2e-5 and problem.alpha > least else np.float64


def _unit_dual(problem: Problem, diagonal: Array) -> Dual:
    """Return the dual at alpha = 1."""
    box, costs, balanced = problem.box(), problem.weights, problem.space.intercept
    assert box is not None
    low, high, ridge = np.zeros((3, len(costs)))
    live = costs > 0
    np.multiply(box.high, -costs, out=low, where=live)
    np.multiply(box.low, -costs, out=high, where=live)
    np.divide(box.quadratic, costs, out=ridge, where=live)
    return Dual(box.target, ridge, low, high, diagonal, np.flatnonzero(live), box.epsilon, balanced)


def _scaled(unit: Dual, alpha: float) -> Dual:
    return Dual(unit.target, unit.ridge * alpha, unit.low / alpha, unit.high / alpha, *unit[4:])


def dual_of(problem: Problem, diagonal: Array) -> Dual:
    """Return the dual, for a kernel matrix with this diagonal."""
    return _scaled(_unit_dual(problem, diagonal), problem.alpha)


def _free(dual: Dual, beta: Array) -> Array:
    return np.flatnonzero((dual.low < beta) & (beta < dual.high) & ((beta != 0) | (dual.epsilon == 0)))


def _exact_step(dual: Dual, cache: RowCache, beta: Array, scores: Array, intercept: float) -> None:
    """Solve for the free variables with the others held."""
    free = _free(dual, beta)
    if not 0 < len(free) <= cache.largest_block:
        return
    cache.load(free)
    matrix = cache.rows.values[cache.rows.slot[free][:, None], free].astype(float)
    damping = (
        np.finfo(cache.rows.values.dtype).eps * np.sqrt(len(free)) * 4 * np.abs(dual.diagonal[free]).max()
    )
    matrix.ravel()[:: len(free) + 1] += dual.ridge[free] + damping
    try:
        factor = np.ascontiguousarray(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:  # An indefinite kernel: SMO goes on alone.
        return
    values, low, high = beta[free], dual.low[free], dual.high[free]
    residuals = (
        dual.target[free]
        - scores[free]
        - intercept
        - dual.ridge[free] * values
        - dual.epsilon * np.sign(values)
    )
    if dual.epsilon > 0:
        low, high = np.where(values > 0, 0, low), np.where(values < 0, 0, high)
    box_step(factor, residuals, values, low, high, dual.balanced)
    cache.add(free, values - beta[free], scores)
    beta[free] = values


def _warm_start(problem: Problem, dual: Dual, start: Fit) -> tuple[Array, Array]:
    """Return β and Kβ. Along a path the last solution grows with its box, so bounded rows stay bounded."""
    beta, scores = start.coefficients[1:], start.scores - start.coefficients[0]
    factor = start.memory.alpha / problem.alpha if isinstance(start.memory, SmoMemory) else 1.0
    if factor > 1 and np.vdot(beta, dual.target) < (1 + 0.3 * (factor - 1)) * np.vdot(beta, scores):
        factor = 1.0  # Hardly any slack is left, so a larger box changes little.
    return np.minimum(np.maximum(beta * (factor * (1 + 1e-15)), dual.low), dual.high), scores * factor


def smo(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Alternate block SMO and exact steps until the gap is within the tolerance."""
    memory = start.memory if isinstance(start.memory, SmoMemory) else None
    if memory is not None and memory.weights is problem.weights:
        unit, single_above = memory.unit, memory.single_above
    else:
        unit, single_above = _unit_dual(problem, problem.gram.diagonal), _single_above(problem)
    dual, dtype = _scaled(unit, problem.alpha), precision_for(problem, stop.tolerance, single_above)
    beta, scores = _warm_start(problem, dual, start)
    cache = RowCache(problem.gram, dtype) if memory is None else memory.cache
    if dtype is np.float64 and cache.rows.values.itemsize < 8:
        cache.reset(dtype)
        scores = problem.gram.multiply(np.append(0.0, beta))
    block, changes = np.empty(cache.largest_block, np.int64), np.empty(cache.largest_block)
    pending, spent, least, best, stalls, steps = 0, 0.0, np.inf, np.inf, 0, start.steps
    price = _LEAST_PRICE
    while True:
        budget = min(price - spent, _WORK_BETWEEN_CHECKS)
        limits = (0.9 * stop.tolerance, budget, float(stop.most_steps - steps))
        ending = advance(dual, cache.rows, beta, scores, block, changes, pending, *limits)
        status, pending, intercept, gap, work, taken = ending
        if status == NEEDS_UPDATE:
            cache.add(block[:pending], changes, scores)
            pending = 0
        spent, steps = spent + work, steps + taken
        if status == CONVERGED or stop.expired(steps):
            break
        if status == NEEDS_ROWS:
            cache.load(block[:pending])
            continue
        if status == NEEDS_UPDATE and spent < price:
            continue
        price = _LEAST_PRICE + len(_free(dual, beta)) ** 3
        if spent < price and status != STALLED and work < _WORK_BETWEEN_CHECKS:
            continue
        if spent >= price or status == STALLED:
            _exact_step(dual, cache, beta, scores, intercept)
            spent = 0.0
        objective = (
            beta @ (0.5 * (scores + dual.ridge * beta) - dual.target) + dual.epsilon * np.abs(beta).sum()
        )
        progress = gap < 0.7 * least or objective < best - 1e-12 * abs(objective)
        stalls = 0 if progress and not stop.brief else stalls + 1
        least, best = min(least, gap), min(best, objective)
        if stalls > 6:
            break
    slopes = beta * -problem.alpha / (problem.weights + 1e-300)
    memory = SmoMemory(cache, problem.alpha, problem.weights, unit, single_above)
    return Fit(np.concatenate(([intercept], beta)), scores + intercept, slopes, memory, steps)
