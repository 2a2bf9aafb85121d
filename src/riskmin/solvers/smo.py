"""Minimize  risk(Kβ + b) + ½·alpha·βᵀKβ  for a piecewise loss, through its dual.

With βᵢ = −sᵢuᵢ/alpha the dual is a quadratic over a box, with Σβ = 0 for the intercept. Block SMO (Platt
1998; see `_loops.block_smo`) does the work. Whenever it has spent what a factorization costs, an exact
step on the free variables follows. A held-out row is boxed to [0, 0], and its score comes for free.
"""

from typing import NamedTuple

import numpy as np

from riskmin._loops.active_set import box_step
from riskmin._loops.block_smo import (
    CONVERGED,
    NEEDS_BLOCK,
    NEEDS_ROWS,
    NEEDS_UPDATE,
    STALLED,
    advance,
    rescale,
    solve_whole,
)
from riskmin._loops.smo_steps import Dual
from riskmin._types import Array
from riskmin.problem import problem as reasons
from riskmin.problem.problem import TINY, Fit, Problem, Stop
from riskmin.solvers.row_cache import RowCache

_WORK_BETWEEN_CHECKS = 4e8
_FEW_ROWS = 750  # Up to here float32 gains little, and a first run would compile the loops twice.
_LEAST_PRICE = 1e7  # The SMO work that an exact step is worth, besides its factorization.
_SINGLE_TOLERANCE = 2e-5  # The tightest that float32 rows can meet.
_SINGLE_ROUNDING, _SINGLE_RANGE = (
    3e-8,
    1e10,
)  # A float32 value's typical error; the largest safe kernel value.
_SINGLE_ERROR = 0.02  # What that rounding may do to a score, as a share of the targets' spread.
_MARGIN = 0.9  # Of the tolerance, so that the certificate agrees.
_PROGRESS, _GAIN, _MOST_STALLS = 0.7, 1e-12, 6  # A stall cuts neither the gap nor the objective by these.
_DAMPING = 4  # Roundings of the kernel's values, which keep an exact step's matrix positive.


class SmoMemory(NamedTuple):
    """The kernel rows at hand, and the alpha that the fit belongs to."""

    cache: RowCache
    alpha: float


def _single_above(problem: Problem) -> float:
    """Return the alpha below which the rounding of float32 kernel values would show in the scores."""
    if problem.space.shape[0] <= _FEW_ROWS:
        return np.inf
    diagonal, box = float(np.abs(problem.gram.diagonal).max()), problem.kinked.box
    # Under a curved loss the slopes have the units of y, and otherwise they are about 1.
    allowed = _SINGLE_ERROR * (box.quadratic or float(np.std(box.target)))
    if not (allowed > 0 and 1 / _SINGLE_RANGE < diagonal < _SINGLE_RANGE):
        return np.inf
    return _SINGLE_ROUNDING * diagonal * float(np.linalg.norm(problem.risk.weights)) / allowed


def _precision(alpha: float, tolerance: float, single_above: float) -> type:
    return np.float32 if tolerance > _SINGLE_TOLERANCE and alpha > single_above else np.float64


def precision_for(problem: Problem, tolerance: float) -> type:
    """Return float32 unless the tolerance is tight or alpha is too small for it."""
    return _precision(problem.alpha, tolerance, _single_above(problem))


def dual_of(problem: Problem, diagonal: Array) -> Dual:
    """Return the dual, for a kernel matrix with this diagonal."""
    box, costs, balanced = problem.kinked.box, problem.risk.weights / problem.alpha, problem.space.intercept
    low, high, ridge = np.zeros((3, len(costs)))
    live = costs > 0
    np.multiply(box.high, -costs, out=low, where=live)
    np.multiply(box.low, -costs, out=high, where=live)
    np.divide(box.quadratic, costs, out=ridge, where=live)
    return Dual(box.target, ridge, low, high, diagonal, box.epsilon, balanced)


class Smo:
    """The dual of one problem, solved for one alpha after another. `scores` is Kβ, without the intercept."""

    def __init__(self, problem: Problem, start: Fit) -> None:
        self.problem, self.single_above = problem, _single_above(problem)
        self.unit = dual_of(problem.at(1.0), problem.gram.diagonal)
        ridge, low, high = np.empty((3, len(start.scores)))
        self.dual = self.unit._replace(ridge=ridge, low=low, high=high)
        self.intercept, self.steps = float(start.coefficients[0]), start.steps
        self.beta, self.scores = start.coefficients[1:].copy(), start.scores - self.intercept
        self.memory = start.memory if isinstance(start.memory, SmoMemory) else None

    def solve(self, alpha: float, stop: Stop) -> bool:
        """Alternate block SMO and exact steps until the gap is within the tolerance. Return if it stalled."""
        cache = self._move_to(alpha, stop.tolerance)
        self.spent, self.price = 0.0, _LEAST_PRICE
        least, best, stalls = np.inf, np.inf, 0
        while stalls <= _MOST_STALLS and (gap := self._run_blocks(cache, stop)) is not None:
            objective = self._objective()
            if self.beta @ self.scores < objective < 0 and self.problem.gram.semidefinite:
                return True  # Rounding has made the matrix indefinite, and β would grow without end.
            progress = gap < _PROGRESS * least or objective < best - _GAIN * abs(objective)
            stalls = 0 if progress and not stop.brief else stalls + 1
            least, best = min(least, gap), min(best, objective)
        return stalls > _MOST_STALLS

    def coefficients(self) -> Array:
        return np.concatenate(([self.intercept], self.beta))

    def _move_to(self, alpha: float, tolerance: float) -> RowCache:
        """Start from the last solution, with kernel rows that are precise enough for this alpha."""
        dtype = _precision(alpha, tolerance, self.single_above)
        cache, last = self.memory or (RowCache(self.problem.gram, dtype), alpha)
        rescale(self.unit, self.dual, alpha, last / alpha, self.beta, self.scores)
        if dtype is np.float64 and cache.rows.values.dtype != dtype:
            cache.reset(dtype)
            self.scores = self.problem.gram.multiply(np.append(0.0, self.beta))
        self.memory = SmoMemory(cache, alpha)
        return cache

    def _run_blocks(self, cache: RowCache, stop: Stop) -> float | None:
        """Run SMO for the price of an exact step, and then take one. Returns the gap, or None when done."""
        block, changes = np.empty(cache.largest_block, np.int64), np.empty(cache.largest_block)
        pending = 0
        while True:
            budget = min(self.price - self.spent, _WORK_BETWEEN_CHECKS)
            limits = (_MARGIN * stop.tolerance, budget, float(stop.most_steps - self.steps))
            ending = advance(
                self.dual,
                cache.rows,
                self.beta,
                self.scores,
                block,
                changes,
                pending,
                cache.computes_blocks,
                *limits,
            )
            status, pending, self.intercept, gap, work, steps = ending
            if status == NEEDS_BLOCK:
                steps, work = self._solve_apart(cache, block[:pending], limits[2])
                status, pending = NEEDS_UPDATE if steps else STALLED, 0
            elif status == NEEDS_UPDATE:
                cache.add(block[:pending], changes, self.scores)
                pending = 0
            self.spent, self.steps = self.spent + work, self.steps + steps
            if status == CONVERGED or stop.expired(self.steps):
                return None
            if status == NEEDS_ROWS:
                cache.load(block[:pending])
            elif status != NEEDS_UPDATE or self.spent >= self.price:
                self.price = _LEAST_PRICE + len(free := self._free()) ** 3
                if self.spent >= self.price or status == STALLED:
                    self._exact_step(cache, free)
                    self.spent = 0.0
                    return gap
                if work >= _WORK_BETWEEN_CHECKS:  # Time to see whether it still gains anything.
                    return gap

    def _solve_apart(self, cache: RowCache, block: Array, most_steps: float) -> tuple[int, float]:
        """Solve a block on a matrix of its own, and then fetch only the rows that moved."""
        *by_row, epsilon, balanced = self.dual
        own = Dual._make((*(part[block] for part in by_row), epsilon, balanced))
        beta, changes = self.beta[block], np.zeros(len(block))
        spent = solve_whole(
            own,
            cache.block(block),
            beta,
            self.scores[block],
            changes,
            self.intercept,
            most_steps,
            len(self.beta),
        )
        self.beta[block], moved = beta, np.flatnonzero(changes)
        cache.load(block[moved])
        cache.add(block[moved], changes[moved], self.scores)
        return spent

    def _free(self) -> Array:
        dual, beta = self.dual, self.beta
        return np.flatnonzero((dual.low < beta) & (beta < dual.high) & ((beta != 0) | (dual.epsilon == 0)))

    def _objective(self) -> float:
        dual, beta = self.dual, self.beta
        smooth = beta @ ((self.scores + dual.ridge * beta) / 2 - dual.target)
        return float(smooth + dual.epsilon * np.abs(beta).sum())

    def _exact_step(self, cache: RowCache, free: Array) -> None:
        """Solve for the free variables with the others held."""
        if not 0 < len(free) <= cache.largest_block:
            return
        cache.load(free)
        dual, rows = self.dual, cache.rows
        matrix = rows.values[rows.slot[free][:, None], free].astype(float)
        damping = (
            np.finfo(rows.values.dtype).eps
            * np.sqrt(len(free))
            * _DAMPING
            * np.abs(dual.diagonal[free]).max()
        )
        matrix.ravel()[:: len(free) + 1] += dual.ridge[free] + damping
        try:
            factor = np.ascontiguousarray(np.linalg.cholesky(matrix))
        except np.linalg.LinAlgError:  # An indefinite kernel: SMO goes on alone.
            return
        values, low, high = self.beta[free], dual.low[free], dual.high[free]
        residuals = dual.target[free] - self.scores[free] - self.intercept
        residuals -= dual.ridge[free] * values + dual.epsilon * np.sign(values)
        if dual.epsilon > 0:
            low, high = np.where(values > 0, 0, low), np.where(values < 0, 0, high)
        box_step(factor, residuals, values, low, high, dual.balanced)
        cache.add(free, values - self.beta[free], self.scores)
        self.beta[free] = values


def smo(problem: Problem, start: Fit, stop: Stop) -> Fit:
    state = Smo(problem, start)
    ending = reasons.STALLED if state.solve(problem.alpha, stop) else reasons.CONVERGED
    slopes = state.beta * -problem.alpha / (problem.risk.weights + TINY)
    return Fit(
        state.coefficients(),
        state.scores + state.intercept,
        slopes,
        state.memory,
        state.steps,
        stop.reason(state.steps, ending),
    )
