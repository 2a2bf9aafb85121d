"""Minimize  risk(Kβ + b) + ½·alpha·βᵀKβ  for a piecewise loss, through its dual.

With βᵢ = −sᵢuᵢ/alpha the dual is a quadratic over a box, with Σβ = 0 for the intercept. Block SMO (Platt
1998; see `_loops.block_smo`) does the work. Whenever it has spent what a factorization costs, an exact
step on the free variables follows. A held-out row is boxed to [0, 0], and its score comes for free.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np

from riskmin._loops.active_set import box_step
from riskmin._loops.block_rows import Kept, Rows
from riskmin._loops.block_smo import (
    CONVERGED,
    NEEDS_BLOCK,
    NEEDS_ROWS,
    NEEDS_UPDATE,
    STALLED,
    Limits,
    advance,
    rescale,
    solve_whole,
)
from riskmin._loops.smo_steps import Dual
from riskmin._threads import slices
from riskmin._types import Array
from riskmin.problem import problem as reasons
from riskmin.problem.problem import TINY, DualMemory, Fit, Problem, Stop
from riskmin.solvers.row_cache import RowCache

_WORK_BETWEEN_CHECKS = 4e8
_FEW_ROWS = 750  # Up to here float32 gains little, and a first run would compile the loops twice.
_LEAST_PRICE = 1e7  # The SMO work that an exact step is worth, besides its factorization.
_SINGLE_TOLERANCE = 2e-5  # The tightest that float32 rows can meet.
_SINGLE_ROUNDING = 3e-8  # A float32 value's typical error.
_SINGLE_RANGE = 1e10  # The largest kernel value that is safe in float32.
_SINGLE_ERROR = 0.02  # What that rounding may do to a score, as a share of the targets' spread.
_MARGIN = 0.9  # Of the tolerance, so that the certificate agrees.
# At a large cost C the gap weighs the least violation by C, long after the scores have settled. So a fit
# that nobody certifies also ends when no violation is above this many tolerances of a typical residual.
_SETTLED = 20

# A stall cuts neither the gap nor the objective by these.
_PROGRESS = 0.7
_GAIN = 1e-12
_MOST_STALLS = 6

# Once the free variables fill a block, many rounds are still to come, each with a pass over all rows. From
# this gap on, those rounds are run on the free variables, the violators and as many others, which are nearest
# to violating (shrinking; Joachims 1999).
_SHRINKING_GAP = 0.05
_FULL = 0.99  # Of the largest block.
_SHRUNK_AIM = 0.8  # Of the gap that is wanted, since the other rows will add to it.
_ONLY_MEASURE = Limits(np.inf, 0.0, -1.0, 0.0)

_KEPT_SHARE = 1 / 48  # Of the memory budget. Each fold of a search keeps a block's matrix up to that size.
_DAMPING = 4  # Roundings of the kernel's values, which keep an exact step's matrix positive.


@dataclass(frozen=True)
class SmoMemory(DualMemory):
    """The kernel rows at hand, and the alpha that the fit belongs to."""

    cache: RowCache
    alpha: float


def _single_above(problem: Problem) -> float:
    """Return the alpha below which the rounding of float32 kernel values would show in the scores."""
    if problem.space.shape[0] <= _FEW_ROWS:
        return np.inf
    diagonal = float(np.abs(problem.gram.diagonal).max())
    box = problem.kinked.box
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
    box = problem.kinked.box
    costs = problem.risk.weights / problem.alpha
    balanced = problem.space.intercept
    low, high, ridge = np.zeros((3, len(costs)))
    live = costs > 0
    np.multiply(box.high, -costs, out=low, where=live)
    np.multiply(box.low, -costs, out=high, where=live)
    np.divide(box.quadratic, costs, out=ridge, where=live)
    return Dual(box.target, ridge, low, high, diagonal, box.epsilon, balanced)


def _part_of(dual: Dual, rows: Array) -> Dual:
    *by_row, epsilon, balanced = dual
    return Dual._make((*(part[rows] for part in by_row), epsilon, balanced))


class Smo:
    """The dual of one problem, solved for one alpha after another. `scores` is Kβ, without the intercept."""

    def __init__(self, problem: Problem, start: Fit) -> None:
        self.problem = problem
        self.single_above = _single_above(problem)
        self.unit = dual_of(problem.at(1.0), problem.gram.diagonal)
        ridge, low, high = np.empty((3, len(start.scores)))
        self.dual = self.unit._replace(ridge=ridge, low=low, high=high)
        self.intercept = float(start.coefficients[0])
        self.steps = start.steps
        self.beta = start.coefficients[1:].copy()
        self.scores = start.scores - self.intercept
        self.memory = start.memory if isinstance(start.memory, SmoMemory) else None
        self.kept: Kept | None = None

    def solve(self, alpha: float, stop: Stop) -> bool:
        """Alternate block SMO and exact steps until the gap is within the tolerance. Return if it stalled."""
        cache = self._move_to(alpha, stop.tolerance)
        kept = self.kept
        if kept is None or kept.matrix.dtype != cache.rows.values.dtype:
            kept = cache.room_for_block()
        self.kept = kept if kept.matrix.nbytes <= _KEPT_SHARE * self.problem.gram.memory else None
        return self._alternate(cache, kept, stop)

    def _alternate(self, cache: RowCache, kept: Kept, stop: Stop) -> bool:
        self.spent = 0.0
        self.price = _LEAST_PRICE
        least = np.inf
        best = np.inf
        stalls = 0
        while stalls <= _MOST_STALLS and (gap := self._run_blocks(cache, kept, stop)) is not None:
            objective = self._objective()
            if self.beta @ self.scores < objective < 0 and self.problem.gram.semidefinite:
                return True  # Rounding has made the matrix indefinite, and β would grow without end.
            progress = gap < _PROGRESS * least or objective < best - _GAIN * abs(objective)
            stalls = 0 if progress and not stop.brief else stalls + 1
            least = min(least, gap)
            best = min(best, objective)
        return stalls > _MOST_STALLS

    def coefficients(self) -> Array:
        return np.concatenate(([self.intercept], self.beta))

    def _move_to(self, alpha: float, tolerance: float) -> RowCache:
        """Start from the last solution, with kernel rows that are precise enough for this alpha."""
        dtype = _precision(alpha, tolerance, self.single_above)
        if self.memory is None:
            cache = RowCache(self.problem.gram, dtype)
            last = alpha
        else:
            cache = self.memory.cache
            last = self.memory.alpha
        rescale(self.unit, self.dual, alpha, last / alpha, self.beta, self.scores)
        if dtype is np.float64 and cache.rows.values.dtype != dtype:
            cache.reset(dtype)
            self.scores = self.problem.gram.multiply(np.append(0.0, self.beta))
        self.memory = SmoMemory(cache.held, cache, alpha)
        return cache

    def _run_blocks(self, cache: RowCache, kept: Kept, stop: Stop) -> float | None:
        """Run SMO for the price of an exact step, and then take one. Returns the gap, or None when done."""
        block = np.empty(cache.largest_block, np.int64)
        changes = np.empty(cache.largest_block)
        pending = 0
        share = float(_SETTLED * stop.tolerance * stop.unproven)
        while True:
            budget = min(self.price - self.spent, _WORK_BETWEEN_CHECKS)
            limits = Limits(_MARGIN * stop.tolerance, share, budget, float(stop.most_steps - self.steps))
            state = (self.dual, cache.rows, self.beta, self.scores, block, changes)
            ending = advance(*state, pending, cache.streams, cache.intake, limits, kept)
            status, pending, reduction, self.intercept, gap, work, steps = ending
            if status == NEEDS_BLOCK:
                is_crowded = gap < _SHRINKING_GAP and pending >= _FULL * cache.largest_block
                if is_crowded and 2 * len(active := self._active()) <= len(self.beta):
                    steps = self._solve_shrunk(cache, active, _SHRUNK_AIM * limits.gap / gap, stop)
                    work = _WORK_BETWEEN_CHECKS
                else:
                    steps, work = self._solve_apart(cache, kept, block[:pending], reduction, limits.steps)
                status = NEEDS_UPDATE if steps else STALLED
                pending = 0
            elif status == NEEDS_UPDATE:
                cache.add(block[:pending], changes, self.scores)
                pending = 0
            self.spent, self.steps = self.spent + work, self.steps + steps
            if status == CONVERGED or stop.expired(self.steps):
                return None
            if status == NEEDS_ROWS:
                cache.load(block[:pending])
            elif status != NEEDS_UPDATE or self.spent >= self.price or work >= _WORK_BETWEEN_CHECKS:
                self.price = _LEAST_PRICE + len(free := self._free()) ** 3
                if self.spent >= self.price or status == STALLED:
                    self._exact_step(cache, free)
                    self.spent = 0.0
                    return gap
                if work >= _WORK_BETWEEN_CHECKS:  # Time to see whether it still gains anything.
                    return gap

    def _solve_apart(
        self, cache: RowCache, kept: Kept, block: Array, reduction: float, most: float
    ) -> tuple[int, float]:
        """Solve a block on a matrix of its own, and then compute only the rows that moved."""
        beta = self.beta[block]
        changes = np.zeros(len(block))
        rows = Rows(cache.among(block), np.arange(len(block)), cache.rows.last_used, cache.rows.clock)
        spent = solve_whole(
            _part_of(self.dual, block),
            rows,
            kept,
            beta,
            self.scores[block],
            changes,
            self.intercept,
            reduction,
            most,
            len(self.beta),
        )
        self.beta[block] = beta
        cache.add(block, changes, self.scores)
        return spent

    def _active(self) -> Array:
        """Return the free variables, the violators, and as many others that are nearest to violating."""
        dual = self.dual
        beta = self.beta
        residuals = dual.target - self.scores - dual.ridge * beta - self.intercept
        rising = np.where(beta < dual.high, residuals - np.where(beta >= 0, 1, -1) * dual.epsilon, -np.inf)
        falling = np.where(beta > dual.low, -residuals - np.where(beta <= 0, 1, -1) * dual.epsilon, -np.inf)
        violations = np.maximum(rising, falling)
        count = min(2 * int(np.count_nonzero(violations >= 0)), len(beta) - 1)
        return np.sort(np.argpartition(-violations, count)[:count])

    def _solve_shrunk(self, cache: RowCache, active: Array, reduction: float, stop: Stop) -> int:
        """Cut the gap of the `active` variables by this factor, with the others held. Returns the steps."""
        inner = copy(self)
        inner.dual = _part_of(self.dual, active)
        inner.beta = self.beta[active]
        inner.scores = self.scores[active]
        rows = RowCache(self.problem.gram.take(active), cache.source.dtype)
        kept = rows.room_for_block()
        no_block = (np.empty(0, np.int64), np.empty(0), 0, False, rows.intake)
        gap = advance(inner.dual, rows.rows, inner.beta, inner.scores, *no_block, _ONLY_MEASURE, kept).gap
        inner._alternate(rows, kept, stop._replace(tolerance=reduction * gap, unproven=False))
        changes = inner.beta - self.beta[active]
        self.beta[active] = inner.beta
        for piece in slices(len(active), cache.largest_block):
            cache.add(active[piece], changes[piece], self.scores)
        return inner.steps - self.steps

    def _free(self) -> Array:
        dual = self.dual
        beta = self.beta
        return np.flatnonzero((dual.low < beta) & (beta < dual.high) & ((beta != 0) | (dual.epsilon == 0)))

    def _objective(self) -> float:
        dual = self.dual
        beta = self.beta
        smooth = beta @ ((self.scores + dual.ridge * beta) / 2 - dual.target)
        return float(smooth + dual.epsilon * np.abs(beta).sum())

    def _exact_step(self, cache: RowCache, free: Array) -> None:
        """Solve for the free variables with the others held."""
        if not 0 < len(free) <= cache.largest_block:
            return
        dual = self.dual
        rows = cache.rows
        matrix = cache.among(free).astype(float)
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
        values = self.beta[free]
        low = dual.low[free]
        high = dual.high[free]
        residuals = dual.target[free] - self.scores[free] - self.intercept
        residuals -= dual.ridge[free] * values + dual.epsilon * np.sign(values)
        if dual.epsilon > 0:
            low = np.where(values > 0, 0, low)
            high = np.where(values < 0, 0, high)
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
