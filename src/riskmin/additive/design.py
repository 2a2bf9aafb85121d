"""The design of an additive model, in 9 bytes for each number of the table and not 8 for each function."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from riskmin._threads import slices, sum_over
from riskmin._types import Array, Matrix
from riskmin.hypotheses.design import Design, used_rows

# Functions are written out for so many values, or rows, at a time.
_TILE_VALUES = 2**19
_TILE_ROWS = 512


@dataclass(eq=False)
class AdditiveDesign(Design):
    """Some `columns`, less their `center`, out of: the intercept, each number's functions, the indicators.

    `pieces` and `places` have a row for each number, and `cubics` is numbers × functions × pieces × 4. A
    number with fewer functions or pieces than others has zeros there.
    """

    pieces: Array
    places: Array
    cubics: Array
    indicators: Matrix
    columns: Array
    center: Array

    def __post_init__(self) -> None:
        self.shape = (self.indicators.shape[0], len(self.columns))
        self.cost = 4 * self.pieces.size + 2 * self.indicators.nnz + self.shape[0]
        self.intercept = True
        self._first_indicator = 1 + self.cubics.shape[0] * self.cubics.shape[1]
        self._dense_width = int(np.searchsorted(self.columns, self._first_indicator))

    @cached_property
    def _by_column(self) -> Matrix:
        return self.indicators.T

    @property
    def gram_cost(self) -> float:
        return self.cost + self.shape[0] * self._dense_width * (2 + self._dense_width / 16)

    def multiply(self, theta: Array) -> Array:
        from riskmin._loops.cubics import add_cubics

        whole = np.zeros((self._first_indicator + self.indicators.shape[1], theta[0].size))
        whole[self.columns] = theta.reshape(len(theta), -1)
        coefficients = whole[1 : self._first_indicator].reshape(*self.cubics.shape[:2], whole.shape[1])
        table = np.ascontiguousarray(np.einsum("jfkp,jfo->ojkp", self.cubics, coefficients))
        scores = self.indicators @ whole[self._first_indicator :] + (whole[0] - self.center @ theta)
        scores = np.ascontiguousarray(scores.T)
        add_cubics(self.pieces, self.places, table, scores)
        return np.ascontiguousarray(scores.T).reshape(-1, *theta.shape[1:])

    def transposed(self, vector: Array) -> Array:
        from riskmin._loops.cubics import sum_powers

        vectors = vector.reshape(len(vector), -1)
        table = np.zeros((vectors.shape[1], len(self.cubics), *self.cubics.shape[2:]))
        sum_powers(self.pieces, self.places, np.array(vectors.T, float, order="C"), table)
        functions = np.einsum("jfkp,ojkp->jfo", self.cubics, table).reshape(-1, len(table))
        totals = vectors.sum(axis=0)
        whole = np.vstack([totals, functions, self._by_column @ vectors])
        return np.asarray(whole[self.columns] - np.outer(self.center, totals)).reshape(-1, *vector.shape[1:])

    def _functions(self) -> Array:
        """Return the centred columns but for the indicators, one to a row."""
        from riskmin._loops.cubics import fill_cubics

        out = np.ones((self._dense_width, self.shape[0]))
        numbers, functions = np.divmod(self.columns[: len(out)] - 1, self.cubics.shape[1])
        for number in np.unique(numbers[numbers >= 0]):
            own = slice(*np.searchsorted(numbers, [number, number + 1]))
            fill_cubics(
                self.pieces[number], self.places[number], self.cubics[number, functions[own]], out[own]
            )
        out -= self.center[: len(out), None]
        return out

    def chosen_indicators(self) -> Matrix:
        """Return the columns that are indicators, without their centre."""
        return self.indicators[:, self.columns[self._dense_width :] - self._first_indicator]

    def _tiles(self, rows: Array) -> tuple[int, int]:
        return len(rows), max(_TILE_ROWS, _TILE_VALUES // max(self._dense_width, 1))

    def gram(self, weights: Array) -> Array:
        used = used_rows(weights)
        width = self._dense_width
        indicators = self.chosen_indicators()[used]
        center = self.center[width:]

        def add_up(piece: slice) -> Array:
            functions = self._take(used[piece])._functions().T
            weighted = functions * weights[used[piece], None]
            mixed = indicators[piece].T @ weighted - np.outer(center, weighted.sum(axis=0))
            return np.vstack([functions.T @ weighted, mixed])

        gram = np.zeros((self.shape[1],) * 2)
        if len(used):
            gram[:, :width] = sum_over(add_up, *self._tiles(used))
            gram[:width, width:] = gram[width:, :width].T
            counts = (indicators.T @ sparse.diags_array(weights[used]) @ indicators).toarray()
            shift = np.outer(center, counts.diagonal() - center * weights.sum() / 2)
            gram[width:, width:] = counts - shift - shift.T
        return gram

    def _take(self, rows: Array | slice) -> "AdditiveDesign":
        pieces, places = (np.ascontiguousarray(each[:, rows]) for each in (self.pieces, self.places))
        return replace(self, pieces=pieces, places=places, indicators=self.indicators[rows])

    def select(self, columns: Array) -> "AdditiveDesign":
        if len(columns) == self.shape[1]:
            return self
        return replace(self, columns=self.columns[columns], center=self.center[columns])

    def dense(self) -> Array:
        indicators = self.chosen_indicators().toarray() - self.center[self._dense_width :]
        return np.hstack([self._functions().T, indicators])

    def _moments(self, weights: Array) -> tuple[Array, Array]:
        shares = weights / weights.sum()
        width = self._dense_width
        means = self.transposed(shares)
        squares = np.zeros(self.shape[1])
        for rows in slices(*self._tiles(shares)):
            squares[:width] += np.square(self._take(rows)._functions()) @ shares[rows]
        center = self.center[width:]
        squares[width:] = (means[width:] + center) * (1 - 2 * center) + center**2
        return means, squares
