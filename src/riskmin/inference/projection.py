"""Take absorbed effects out of columns, without making their indicators.

    minimize over a₁ … a_K    Σ wᵢ·(vᵢ − a₁[level₁(i)] − … − a_K[level_K(i)])²

The effects of the factor with the most levels are group means. What is left is S·a = b for the others, with
S the Schur complement, and conjugate gradients solve it. A diagonal preconditioner is enough where many rows
link the levels. Where few do, it would take about a step for each level. But each factor's block of S is a
graph Laplacian, so the approximate Cholesky factor of Kyng and Sachdeva (2016), Approximate Gaussian
Elimination for Laplacians, takes over, and needs a few dozen steps whatever the graph.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from riskmin._loops import absorbing
from riskmin._threads import checkpoint, parallel_map, slices
from riskmin._types import Array
from riskmin.errors import RiskminError

_TOLERANCE = 1e-20  # The squared error, as a share of the column's sum of squares within groups.
_BRISK = 0.3  # The diagonal is given up once it has cut the squared error by less than this at each step,
_GRACE = 3  # not counting the first few.
_MOST_STEPS = 20_000
_THREADED_ROWS = 20_000  # Below this, threads only contend for the interpreter.

Preconditioner = Callable[[Array], Array]


class Projection:
    """The effects of some factors, each given as codes from 0 with none unused."""

    def __init__(self, factors: Sequence[Array]) -> None:
        self.counts = [int(codes.max()) + 1 for codes in factors]
        self.order = sorted(range(len(factors)), key=lambda k: -self.counts[k])
        self.groups = factors[self.order[0]].astype(np.uint32)
        self.firsts = np.cumsum([0, *(self.counts[k] for k in self.order[1:])])
        self.size = int(self.firsts[-1])
        self.levels = np.empty((len(self.groups), len(factors) - 1), np.uint32)
        for at, k in enumerate(self.order[1:]):
            self.levels[:, at] = factors[k] + self.firsts[at]
        if self.size:
            sizes = np.bincount(factors[self.order[0]])
            self.starts, self.cells, self.owners = absorbing.find_cells(
                self.groups, sizes, self.levels, self.size
            )

    def remove(self, columns: Array, weights: Array) -> list[list[Array]]:
        """Turn each row of `columns` into its residuals, in place. Return its effects, factor by factor."""
        totals = np.bincount(self.groups, weights)
        threaded = len(weights) > _THREADED_ROWS

        def centre(column: Array) -> Array:
            return absorbing.subtract_means(column, weights, self.groups, totals)

        def centre_well(column: Array) -> Array:
            means = centre(column)  # A second pass takes out what rounding left of large means.
            return means + centre(column) if means @ means > column @ column else means

        means = parallel_map(centre_well, columns, worthwhile=threaded)
        if not self.size:
            return [[each] for each in means]
        effects = np.zeros((len(columns), self.size))
        masses = np.bincount(self.owners, weights)[1:]

        def solve(block: Array, precondition: Preconditioner, pace: float) -> Array:
            sums = np.zeros((self.size, absorbing.BLOCK))
            goals = np.zeros(absorbing.BLOCK)
            for lane, at in enumerate(block):
                sums[:, lane], goals[lane] = absorbing.level_sums(
                    columns[at], weights, self.levels, self.size
                )
            found, done = self._conjugate_gradients(sums, _TOLERANCE * goals, masses, precondition, pace)
            for lane, at in enumerate(block):
                absorbing.subtract_effects(columns[at], self.levels, found[:, lane].copy())
                effects[at] += found[:, lane]
                means[at] += centre(columns[at])
            return done[: len(block)]

        left = np.arange(len(columns))
        for make, pace in ((self._diagonal, _BRISK), (self._cholesky, np.inf)):
            attempt = functools.partial(solve, precondition=make(masses), pace=pace)
            blocks = [left[piece] for piece in slices(len(left), absorbing.BLOCK)]
            left = left[~np.concatenate(parallel_map(attempt, blocks, worthwhile=threaded))]
            if not len(left):
                parts = [
                    [first, *np.split(rest, self.firsts[1:-1])]
                    for first, rest in zip(means, effects, strict=True)
                ]
                return [[each[at] for at in np.argsort(self.order)] for each in parts]
        raise RiskminError("The absorbed effects did not settle: absorb fewer factors, or coarser ones.")

    def _conjugate_gradients(
        self, residuals: Array, goals: Array, masses: Array, precondition: Preconditioner, pace: float
    ) -> tuple[Array, Array]:
        """Solve for a block of columns, each with steps of its own.

        Return the effects, and mark the columns whose error reached its goal before it fell behind the pace.
        """
        effects = np.zeros_like(residuals)
        directions = precondition(residuals)
        cells = tuple(np.ascontiguousarray(self.cells.T))
        errors = _inner(residuals, directions)
        done = errors <= goals
        going = ~done
        allowed = np.where(going, errors, 1.0)
        for step in range(_MOST_STEPS):
            if step > _GRACE:
                allowed *= pace
                going &= errors <= allowed
            if not going.any():
                break
            checkpoint()
            products = np.zeros_like(directions)
            absorbing.schur_product(directions, self.starts, cells, masses, products)
            curvatures = _inner(directions, products)
            done |= going & (curvatures <= 0)  # Only rounding is left, and no effect can fit it.
            going &= ~done
            lengths = _ratios(errors, curvatures, going)
            effects += lengths * directions
            residuals -= lengths * products
            guesses = precondition(residuals)
            before = errors
            errors = _inner(residuals, guesses)
            directions = guesses + _ratios(errors, before, going) * directions
            done |= errors <= goals
            going &= ~done
        return effects, done

    def _diagonal(self, masses: Array) -> Preconditioner:
        totals = absorbing.level_sums(np.ones(len(masses)), masses, self.cells, self.size)[0]
        inverses = np.divide(1, totals, out=np.zeros(self.size), where=totals > 0)
        return lambda residuals: residuals * inverses[:, None]

    def _cholesky(self, masses: Array) -> Preconditioner:
        # Levels with few links go first, which keeps the factor sparse. Ties fall at random.
        links = np.bincount(self.cells.ravel(), minlength=self.size)
        order = np.argsort(links + np.random.default_rng(0).random(self.size))
        ranks = np.argsort(order).astype(np.uint32)
        factor = absorbing.eliminate(self.starts, ranks[self.cells], masses, self.size)

        def precondition(residuals: Array) -> Array:
            ordered = residuals.take(order, axis=0)
            absorbing.substitute(ordered, *factor)
            return ordered.take(ranks, axis=0)

        return precondition


def _inner(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("lk,lk->k", left, right))


def _ratios(above: Array, below: Array, going: Array) -> Array:
    """A column that has ended gets 0, and so stays as it is."""
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=going))
