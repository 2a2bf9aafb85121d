"""Kernel rows for the dual solver: the whole matrix if it is stored, else the rows used most lately."""

import numpy as np

from riskmin._loops.block_smo import LONG_ROWS, Rows, add_rows
from riskmin._loops.smo_steps import LARGEST_BLOCK
from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import RBF
from riskmin.kernels.tiles import fill_rows, kernel_matrix

_FEWEST_ROWS = 64  # Whatever the budget, a block needs so many.
_FIRST_VALUES = 2**24  # What the cache opens with.
_REGROWTH = 4  # Slots opened for each row that keeps coming back after its eviction.
_TIMES_COMPUTED = 2  # A support vector enters once and is adjusted once; only a third call is a habit.
_PADDING = 32  # A block is padded to a multiple of this, for vector instructions.
_CHEAP_COLUMNS = 150  # Up to so many, computing a kernel value beats fetching it from a long row.
_PIECE, _THREADED_VALUES = 8192, 1e6  # Scores that stay in cache; the least work that threads share.


class RowCache:
    """Rows of at least the precision `dtype`, within the matrix's share of the memory budget."""

    def __init__(self, gram: Gram, dtype: type) -> None:
        self.gram = gram
        self.reset(dtype)

    def reset(self, dtype: type) -> None:
        gram, count = self.gram, self.gram.shape[0]
        if gram.stored is not None and gram.stored.itemsize >= np.dtype(dtype).itemsize:
            values, self.owners, self.points = gram.stored, np.arange(count), gram.points
            slots = self.owners
        else:
            capacity = min(count, max(_FEWEST_ROWS, gram.memory // (count * np.dtype(dtype).itemsize)))
            values = np.empty((capacity, count), dtype)
            self.owners, slots = np.full(capacity, -1), np.full(count, -1)
            self.points = gram.points_in(dtype)
        self.rows = Rows(values, slots, np.zeros(len(values), np.int64), np.ones(1, np.int64))
        self.computed, self.filled, self.opened = np.zeros(count, int), 0, _FIRST_VALUES // count
        self.largest_block = min(
            LARGEST_BLOCK - _PADDING, len(values) + _PADDING // 2 * (len(values) == count)
        )
        points = self.points.values
        cheap = (
            isinstance(gram.kernel, RBF)
            and isinstance(points, np.ndarray)
            and points.shape[1] <= _CHEAP_COLUMNS
        )
        self.computes_blocks = cheap and count >= LONG_ROWS and values is not gram.stored

    def block(self, members: Array) -> Rows:
        """Return the matrix of some rows among themselves, and count their whole rows as used."""
        values, slots, last_used, clock = self.rows
        held, self.opened = slots[members], max(self.opened, 2 * len(members))
        last_used[held[held >= 0]] = clock[0] + 1  # The time of the `load` that follows.
        matrix = kernel_matrix(self.gram.kernel, self.points.take(members), values.dtype.type)
        return Rows(matrix, np.arange(len(members)), last_used, clock)

    def load(self, wanted: Array) -> None:
        """Make sure that these rows are at hand, in place of those unused for longest."""
        values, slots, last_used, clock = self.rows
        held = slots[wanted]
        missing = wanted[held < 0]
        clock += 1
        last_used[held[held >= 0]] = clock[0]
        if len(missing) == 0:
            return
        freed = self._make_room(missing, len(wanted))
        fill_rows(self.gram.kernel, self.points.take(missing), self.points, values, freed)
        self.owners[freed], slots[missing], last_used[freed] = missing, freed, clock[0]

    def _make_room(self, missing: Array, wanted: int) -> Array:
        """Return slots for the missing rows, out of `wanted` that must all be at hand."""
        values, slots, last_used, _ = self.rows
        # Fresh memory costs about as much as a kernel value, and most rows are wanted once or twice.
        # So the cache grows only as evicted rows keep coming back.
        if self.opened < len(values):
            returning = int(np.count_nonzero(self.computed[missing] >= _TIMES_COMPUTED))
            self.opened = max(self.opened + _REGROWTH * returning, 2 * wanted)
            self.computed[missing] += 1
        self.filled += len(missing)
        if self.filled <= min(self.opened, len(values)):
            return np.arange(self.filled - len(missing), self.filled)
        freed = np.argsort(last_used[: self.opened], kind="stable")[: len(missing)]
        evicted = self.owners[freed]
        slots[evicted[evicted >= 0]] = -1
        self.filled = len(values)  # From now on the empty slots need not be the last ones.
        return freed

    def add(self, which: Array, factors: Array, scores: Array) -> None:
        """Add multiples of rows that are at hand to the scores."""
        pieces = slices(len(scores), _PIECE)
        parallel_map(
            lambda piece: add_rows(self.rows, which, factors, scores[piece], piece.start),
            pieces,
            worthwhile=int(np.count_nonzero(factors[: len(which)])) * len(scores) > _THREADED_VALUES,
        )
