"""Rows of the training rows' kernel matrix, from float32 points where those are accurate.

A Gaussian kernel's exponent x·x′ − tag − tag′ cancels, so its rounding grows with the tags. The rows of
outlying points are therefore computed in float64, as are those of every other kernel.

Sums of Gaussian rows come with a bound on their rounding. An inner product of m terms is off by at most m
roundings of Σ|xₖx′ₖ| ≤ tag + tag′, in any order of summation (Higham 2002, section 3.1), and an exponent that
is off by δ leaves the value K off by at most K·δ·exp(δ). So to first order a term is off by at most its size
times  rate·(a + a′),  where a is a point's tag plus a constant. For any τ > 0, Cauchy and Schwarz give
a + a′ ≤ hypot(a, τ)·hypot(a′, τ)/τ,  so one more sum over the same values bounds the error of the first.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskmin._threads import checkpoint, parallel_map, slices
from riskmin._types import Array
from riskmin.kernels.functions import RBF, BaseKernel
from riskmin.kernels.points import Points
from riskmin.kernels.tiles import fill_rows, kernel_matrix

_NEAR = 20.0  # The largest tag of a point whose row is computed in float32.
_VANISHING = 200.0  # From this tag on, a point's value against any near one is under exp(−93).

# Of a tile: its rows stay in cache, and it is worth a thread.
_ROWS = 2048
_COLUMNS = 4096

_THREADED = 2**20  # Kernel values that are worth threads.

_UNIT = 2.0**-24  # The relative error of one rounding to float32.
# Roundings of the exponent, in units of tag + tag′, besides one for each term of the inner product: two for
# the points, two for the tags and their sum, two for the difference, and four for the change to base 2.
_EXPONENT_ROUNDINGS = 10
_TERM_ROUNDINGS = 16 + 2  # The exponential's and the factor's, besides one for each addition in a run.
_UNDERFLOW = 1e-25  # Above the exponential's floor, and all that float32 loses near 0.
_SLIGHT = 1e-12  # Of the largest coefficient. A smaller change is not computed, but counted as an error.
_SECOND_ORDER = 1.01  # Covers the products of those roundings, the bound's own, and those of float64.
_MOST_TERMS = 50_000  # Of an inner product in float32. With more, an exponent could be off by over 1.


class BoundedProduct(NamedTuple):
    """K·beta. Each of its `values` is within its `errors` of the true one. An error of 0 means float64."""

    beta: Array
    values: Array
    errors: Array


class HeldRows(NamedTuple):
    """What `KernelRows` has computed for a solver, and a certificate need not compute again.

    Row i is `values[slots[i]]`, or missing if its slot is negative. `tally` is the total of all `sums`.
    """

    values: Array
    slots: Array
    tally: BoundedProduct


class _Rounding(NamedTuple):
    """A sum's error is at most `columns` times the sum of |factor|·`rows`·K."""

    rows: Array
    columns: Array


class KernelRows:
    """The rows of k(points, points), about as accurate as `dtype` can hold them."""

    def __init__(self, kernel: BaseKernel, points: Points, dtype: type) -> None:
        self.kernel = kernel
        self.points = points
        self.dtype = dtype
        self._rounding: _Rounding | None = None
        self.rounded = np.zeros(len(points.tags), bool)
        if dtype is np.float32 and isinstance(kernel, RBF):
            near = points.tags <= _NEAR
            is_short = points.width <= _MOST_TERMS or points.most_stored <= _MOST_TERMS
            if is_short and 2 * np.count_nonzero(near) > len(near):
                self.rounded = near

    def _by_precision(self, rows: Array) -> Iterator[tuple[Array, Points]]:
        """Yield the places of the rows that float32 serves and of the others, each with its points."""
        rounded = self.rounded[rows]
        if rounded.any():
            yield np.flatnonzero(rounded), self.points.single
        if not rounded.all():
            yield np.flatnonzero(~rounded), self.points

    def write(self, rows: Array, out: Array, slots: Array) -> None:
        """Write these rows to `out[slots]`."""
        for places, points in self._by_precision(rows):
            fill_rows(self.kernel, points.take(rows[places]), points, out, slots[places])

    def among(self, rows: Array | slice) -> Array:
        """Return the matrix of some rows among themselves."""
        rounded = self.rounded[rows]
        if not rounded.any():
            return kernel_matrix(self.kernel, self.points.take(rows), self.dtype)
        matrix = kernel_matrix(self.kernel, self.points.single.take(rows), self.dtype)
        if not rounded.all():
            points = self.points.take(rows)
            far = np.flatnonzero(~rounded)
            fill_rows(self.kernel, points.take(far), points, matrix, far)
        return matrix

    def sums(self, rows: Array, factors: Array, columns: Array | None = None) -> tuple[Array, Array]:
        """Return Σ factor·row of a Gaussian kernel and a bound on its error, in some columns or all.

        No row is stored.
        """
        rounding = self._bound()
        total = np.zeros((2, len(self.rounded if columns is None else columns)))
        scale = np.abs(factors).max(initial=0.0) or 1.0  # Factors may be beyond the range of float32.
        lines = np.array([factors, np.abs(factors) * rounding.rows[rows]]) / scale
        for places, points in self._by_precision(rows):
            right = points if columns is None else points.take(columns)
            self._add_sums(points.take(rows[places]), right, lines[:, places], total)
        total *= scale
        errors = total[1] * (rounding.columns if columns is None else rounding.columns[columns])
        return total[0], errors + _UNDERFLOW * scale * len(rows)

    def _add_sums(self, left: Points, right: Points, lines: Array, total: Array) -> None:
        kernel = self.kernel
        assert isinstance(kernel, RBF)
        # Where the values are written in place, a tile takes no memory.
        size = _ROWS if kernel.writes_in_place(left, right) else _ROWS // 8
        tiles = [(left.take(rows), lines[:, rows]) for rows in slices(len(left.tags), size)]

        def add_up(piece: tuple[slice, Points]) -> None:
            columns, others = piece
            for points, own in tiles:
                checkpoint()
                total[:, columns] += kernel.sums(points, others, own)

        worthwhile = len(left.tags) * len(right.tags) > _THREADED
        parallel_map(add_up, right.pieces(_COLUMNS), worthwhile=worthwhile)

    def _held_sums(self, rows: Array, factors: Array, held: HeldRows) -> tuple[Array, Array]:
        """Return the same as `sums`, from rows that are at hand."""
        from riskmin._loops.block_rows import add_rows

        rounding = self._bound()
        slots = held.slots[rows]
        values, sizes = np.zeros((2, len(self.rounded)))
        weights = np.abs(factors) * rounding.rows[rows]

        def add_up(columns: slice) -> None:
            add_rows(held.values, slots, factors, values[columns], columns.start)
            add_rows(held.values, slots, weights, sizes[columns], columns.start)

        parallel_map(add_up, slices(len(values), _COLUMNS), worthwhile=len(rows) * len(values) > _THREADED)
        return values, sizes * rounding.columns + _UNDERFLOW * np.abs(factors).sum()

    def _bound(self) -> _Rounding:
        from riskmin._loops.gaussian import RUN

        if self._rounding is None:
            roundings = self.points.most_stored + _EXPONENT_ROUNDINGS
            constant = (_TERM_ROUNDINGS + RUN) / roundings / 2
            near = constant + np.minimum(self.points.tags, _NEAR)  # The other rows are from float64.
            reached = constant + np.minimum(self.points.tags, _VANISHING)
            typical = float(np.median(near))
            rate = roundings * _UNIT
            higher_orders = _SECOND_ORDER * math.exp(rate * (_NEAR + _VANISHING))
            columns = higher_orders * rate * np.hypot(reached, typical) / typical
            self._rounding = _Rounding(np.hypot(near, typical), columns)
        return self._rounding

    def bounded_product(self, beta: Array, columns: Array, held: HeldRows) -> tuple[Array, Array]:
        """Return some entries of K·beta for a Gaussian kernel, and how far each can be from the true one."""
        values, errors = np.zeros((2, len(columns)))
        change = beta - held.tally.beta
        slight = np.abs(change) <= _SLIGHT * np.abs(beta).max()
        if np.count_nonzero(~slight) < np.count_nonzero(beta):
            values += held.tally.values[columns]
            errors += held.tally.errors[columns] + _SECOND_ORDER * np.abs(change[slight]).sum()  # K ≤ 1.
            beta = np.where(slight, 0.0, change)
        if len(rows := np.flatnonzero((beta != 0) & (held.slots >= 0))):
            found, bound = self._held_sums(rows, beta[rows], held)
            values += found[columns]
            errors += bound[columns]
        rows = np.flatnonzero((beta != 0) & (held.slots < 0))
        found, bound = self.sums(rows, beta[rows], columns)
        return values + found, errors + bound
