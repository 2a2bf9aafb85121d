"""A design of a few columns of numbers and many indicators, whose products and Hessians are counts.

An indicator is any column with one value besides 0, so scaled ones count too. A row is its numbers and the
codes of its indicators, as in the tabmat package. All other operations are those of the sparse rows.
"""

from functools import cached_property

import numpy as np

from riskmin._threads import parallel_map, slices, sum_over
from riskmin._types import Array, Matrix
from riskmin.hypotheses.design import Design, SparseDesign

_LEAST_ENTRIES = 200_000  # Below so many, any product takes a moment.
_MOST_PADDING = 2.5  # Numbers and codes may take so many places for each stored entry.
_PIECE = 2**20  # Places that one thread takes at a time.
_PAIRS_A_CELL = 4  # A piece counts at least so many pairs for each cell of the table that it must clear.


class CodedDesign(SparseDesign):
    """`levels` has each indicator's value, and 0 for `numeric` columns. Higher codes stand for none."""

    def __init__(self, values: Matrix, intercept: bool, levels: Array, numbers: Array, codes: Array) -> None:
        super().__init__(values, intercept)
        self.levels = levels
        self.numeric = np.flatnonzero(levels == 0)
        self.numbers = numbers
        self.codes = codes
        self.cost = numbers.size + 2 * codes.size
        self._piece = _PIECE // (numbers.shape[1] + codes.shape[1])

    @property
    def gram_cost(self) -> float:
        return float(self.shape[0] * (len(self.numeric) + self.codes.shape[1]) ** 2)

    def multiply(self, theta: Array) -> Array:
        from riskmin._loops.codes import add_coded

        if theta.ndim > 1:
            return super().multiply(theta)
        out = np.empty(self.shape[0])
        effects = np.append(theta * self.levels, np.zeros(self.codes.shape[1]))

        def fill(rows: slice) -> None:
            np.matmul(self.numbers[rows], theta[self.numeric], out=out[rows])
            add_coded(self.codes[rows], effects, out[rows])

        parallel_map(fill, slices(self.shape[0], self._piece))
        return out

    def transposed(self, vector: Array) -> Array:
        from riskmin._loops.codes import count_coded

        if vector.ndim > 1:
            return super().transposed(vector)

        def add_up(rows: slice) -> Array:
            counts = np.zeros(self.shape[1] + self.codes.shape[1])
            count_coded(self.codes[rows], np.ascontiguousarray(vector[rows]), counts)
            out = counts[: self.shape[1]] * self.levels
            out[self.numeric] = vector[rows] @ self.numbers[rows]
            return np.asarray(out)

        return sum_over(add_up, self.shape[0], self._piece)

    def gram_of(self, columns: Array, weights: Array) -> Array:
        from riskmin._loops.codes import count_pairs, weighted_dots

        levels = self.levels[columns]
        width = len(self.numeric)
        coded = np.flatnonzero(levels)
        numeric = np.flatnonzero(levels == 0)
        places = np.full(self.shape[1] + self.codes.shape[1], -1)
        chosen = np.searchsorted(self.numeric, columns[numeric])
        places[columns[coded]] = np.arange(len(coded))

        def add_up(rows: slice) -> Array:
            out = np.zeros((len(coded), width + len(coded)))
            count_pairs(self.codes[rows], self.numbers[rows], weights[rows], places, out)
            return out

        counts = sum_over(add_up, self.shape[0], max(self._piece, _PAIRS_A_CELL * len(coded) ** 2))
        # The numbers come first, for now.
        gram = np.empty((len(columns),) * 2)
        first = len(numeric)
        gram[:first, :first] = weighted_dots(self.numbers.T, chosen, weights)
        gram[first:, :first], gram[:first, first:] = counts[:, chosen], counts[:, chosen].T
        np.maximum(counts[:, width:], counts[:, width:].T, out=gram[first:, first:])
        order = np.argsort(np.append(numeric, coded))
        scales = np.where(levels == 0, 1, levels)
        return np.asarray(gram.take(order, 0).take(order, 1) * np.outer(scales, scales))

    def _take(self, rows: Array | slice) -> Design:
        numbers = np.asfortranarray(self.numbers[rows])
        return CodedDesign(self.values[rows], self.intercept, self.levels, numbers, self.codes[rows])

    @cached_property
    def _squared(self) -> "CodedDesign":
        return CodedDesign(self.values, self.intercept, self.levels**2, self.numbers**2, self.codes)

    def _moments(self, weights: Array) -> tuple[Array, Array]:
        shares = weights / weights.sum()
        return self.transposed(shares), self._squared.transposed(shares)


def sparse_design(values: Matrix, intercept: bool) -> Design:
    """Return the design of sorted CSR rows: in codes, if they are many and mostly numbers and indicators."""
    (rows, width) = values.shape
    room = _MOST_PADDING * values.nnz / values.shape[0]
    if values.nnz < _LEAST_ENTRIES or np.diff(values.indptr).max() > room:
        return SparseDesign(values, intercept)
    from riskmin._loops.codes import single_values, split_rows

    levels = single_values(values.data, values.indices, width)
    levels[levels == 0], levels[0] = 1.0, 0.0  # An empty column is an indicator, and the intercept a number.
    numeric = np.flatnonzero(np.nan_to_num(levels, copy=False) == 0)
    if len(numeric) > room:
        return SparseDesign(values, intercept)
    places = np.full(width, -1)
    places[numeric] = np.arange(len(numeric))
    numbers = np.zeros((rows, len(numeric)), order="F")
    # Each place has a code of its own for none, so that counting need not wait for one sum again and again.
    codes = np.tile(width + np.arange(np.diff(values.indptr).max(), dtype=np.uint32), (rows, 1))
    split_rows(values.data, values.indices, values.indptr, places, numbers, codes)
    used = sum(bool((slot < width).any()) for slot in codes.T)
    if not 0 < used <= room - len(numeric):
        return SparseDesign(values, intercept)
    return CodedDesign(values, intercept, levels, numbers, np.ascontiguousarray(codes[:, :used]))
