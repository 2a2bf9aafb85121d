"""Ways to share a score among columns, all for the same game.

A set of columns is worth the mean score of the background rows, when those columns take the row's values. A
column's contribution is its Shapley value, and the baseline is the worth of no column (the interventional
form of Lundberg and Lee's SHAP, 2017). `owners` says which column each feature comes from.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import sparse

from riskmin._threads import parallel_map, slices
from riskmin._types import Array, Matrix
from riskmin.kernels.products import as_dense
from riskmin.model.function import AdditiveTerms

Score = Callable[[Array], Array]
_CACHED_VALUES = 2**12  # Factors of one row, which the compiled loop passes over many times.
_BLOCK_VALUES = 2**21
_STEPS_A_ROW = 1024  # Of all walks together, if the background and the columns are few enough.
_FIRST_NODES = 5
_ROUNDING = 1e-12


class Game(Protocol):
    """`baseline` has a number for each output."""

    baseline: Array
    exact: bool

    def shares(self, rows: Matrix) -> Array:
        """Return the Shapley values by row, column and output."""

    def alone(self, rows: Matrix, place: int) -> Array:
        """Return what one column adds when it is the only one known, by row and output."""


class OfTerms:
    """A sum of terms, for which only their `means` over the background matter."""

    exact = True

    def __init__(self, terms: AdditiveTerms, means: Array, owners: Array, count: int) -> None:
        self.expand, coefficients, intercepts, sources, _ = terms
        owners = owners[sources]
        self.count = count
        outputs = coefficients.shape[1]
        places = (np.repeat(np.arange(len(owners)), outputs), owners[:, None] * outputs + np.arange(outputs))
        self.by_column = sparse.csr_array(
            (coefficients.ravel(), (places[0], places[1].ravel())), (len(owners), count * outputs)
        )
        self.means = means
        self.baseline = intercepts + means @ coefficients

    def shares(self, rows: Matrix) -> Array:
        values = self.expand(rows)
        if sparse.issparse(values):
            flat = as_dense(values @ self.by_column) - self.means @ self.by_column
        else:
            flat = (values - self.means) @ self.by_column
        return np.asarray(flat).reshape(rows.shape[0], self.count, -1)

    def alone(self, rows: Matrix, place: int) -> Array:
        return self.shares(rows)[:, place]


class OfParts:
    """A weighted sum of scores. Shapley values are linear in the score, so each part has its own game."""

    def __init__(self, games: list[Game], weights: Array, intercepts: Array) -> None:
        self.games = games
        self.weights = weights
        self.exact = all(game.exact for game in games)
        self.baseline = intercepts + self._weighed([game.baseline for game in games])

    def _weighed(self, parts: list[Array]) -> Array:
        return np.asarray(sum(weight * part for weight, part in zip(self.weights, parts, strict=True)))

    def shares(self, rows: Matrix) -> Array:
        return self._weighed([game.shares(rows) for game in self.games])

    def alone(self, rows: Matrix, place: int) -> Array:
        return self._weighed([game.alone(rows, place) for game in self.games])


class Subsets:
    """Any score of a few columns, by Shapley's formula over all their subsets."""

    exact = True

    def __init__(self, score: Score, background: Array, owners: Array, count: int) -> None:
        self.score = score
        self.background = background
        self.owners = owners
        self.count = count
        self.first = score(background).reshape(len(background), -1)
        self.baseline = self.first.mean(axis=0)

    def _mixed(self, rows: Matrix, known: Array, starts: Array) -> Array:
        """Return the scores by row, start and output, when the `known` features are the row's."""
        scores = []
        for some in slices(rows.shape[0], max(1, _BLOCK_VALUES // starts.size)):
            states = np.where(known, as_dense(rows[some])[:, None], starts)
            scores.append(self.score(states.reshape(-1, starts.shape[1])).reshape(*states.shape[:2], -1))
        return np.concatenate(scores)

    def _gain(self, rows: Matrix, known: Array) -> Array:
        return np.asarray((self._mixed(rows, known, self.background) - self.first).mean(axis=1))

    def alone(self, rows: Matrix, place: int) -> Array:
        return self._gain(rows, self.owners == place)

    def adding_up(self, shares: Array, scores: Array) -> Array:
        """Return estimated shares with what they lack of the scores, spread in proportion to their sizes."""
        sizes = np.abs(shares) + np.finfo(float).tiny
        lacking = scores - self.baseline - shares.sum(axis=1)
        return np.asarray(shares + lacking[:, None] * (sizes / sizes.sum(axis=1, keepdims=True)))

    def shares(self, rows: Matrix) -> Array:
        count = self.count
        out = np.zeros((rows.shape[0], self.count, len(self.baseline)))
        # The share of all orders in which a given set of this size comes just before a column.
        chances = [1 / (count * math.comb(count - 1, size)) for size in range(count)] + [0.0]
        for subset in range(1, 2**count):
            inside = (subset >> np.arange(count)) % 2 == 1
            size = subset.bit_count()
            factors = np.where(inside, chances[size - 1], -chances[size])
            out += factors[:, None] * self._gain(rows, inside[self.owners])[:, None]
        return out


class Walks(Subsets):
    """Any score, by walks from each background row to the row, one column at a time in a seeded order.

    Each walk is also taken in the reverse order, which is exact for interactions of two columns.
    """

    exact = False

    def shares(self, rows: Matrix) -> Array:
        count = self.count
        random = np.random.default_rng(0)
        rounds = max(1, _STEPS_A_ROW // (2 * count * len(self.background)))
        turns = random.permuted(np.tile(np.arange(count), (rounds * len(self.background), 1)), axis=1)
        turns = np.vstack([turns, count - 1 - turns])
        starts = np.tile(self.background, (2 * rounds, 1))
        out = np.zeros((rows.shape[0], count, len(self.baseline)))
        for some in slices(len(out), max(1, _BLOCK_VALUES // (len(starts) * len(self.baseline)))):
            last = np.tile(self.first, (2 * rounds, 1))
            for step in range(count):
                ends = starts[:1] if step == count - 1 else starts  # All walks end at the row itself.
                scores = self._mixed(rows[some], turns[: len(ends), self.owners] <= step, ends)
                out[some] += (turns == step).T @ (scores - last) / len(starts)
                last = scores
        return out


class Product(Subsets):
    """A score that is a constant plus Σᵢ coefficientᵢ·Πⱼ kⱼ(row, centre i).

    `factors(rows, centres)` gives the kⱼ by row, column and centre.
    """

    def __init__(
        self,
        score: Score,
        background: Array,
        owners: Array,
        count: int,
        factors: Callable[[Array, slice], Array],
        coefficients: Array,
    ) -> None:
        super().__init__(score, background, owners, count)
        self.factors = factors
        self.coefficients = coefficients

    def shares(self, rows: Matrix) -> Array:
        """Half as many nodes as columns are exact. Fewer do, once the values add up to within rounding."""
        gains = self._mixed(rows, np.array(True), self.background[:1])[:, 0] - self.baseline
        allowed = _ROUNDING * np.abs(self.coefficients).sum(axis=0)
        order = _FIRST_NODES
        while True:
            out = self._integrate(rows, min(order, -(-self.count // 2)))
            if 2 * order >= self.count or (np.abs(out.sum(axis=1) - gains) <= allowed).all():
                return out
            order *= 2

    def _integrate(self, rows: Matrix, order: int) -> Array:
        from riskmin._loops.shapley import share_products

        nodes, weights = np.polynomial.legendre.leggauss(order)
        pieces = slices(len(self.coefficients), max(32, _CACHED_VALUES // self.count))

        def share(centres: slice) -> Array:
            others = self.factors(self.background, centres)
            parts = []
            for some in slices(rows.shape[0], max(1, _BLOCK_VALUES // others[0].size)):
                own = self.factors(as_dense(rows[some]), centres)
                share_products(own, others, (nodes + 1) / 2, weights / 2, values := np.empty_like(own))
                parts.append(values @ self.coefficients[centres])
            return np.asarray(np.concatenate(parts))

        # A few pieces at a time, since each has a result for every row.
        waves = (sum(parallel_map(share, pieces[some])) for some in slices(len(pieces), 16))
        return np.asarray(sum(waves) / len(self.background))
