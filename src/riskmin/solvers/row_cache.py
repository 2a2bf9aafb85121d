"""Kernel rows for the dual solver: the whole matrix if it is stored, else the rows used most lately.

A Gaussian kernel's value on few columns takes less time to compute than to store. So a long row of such
values is added to the scores as it leaves the registers, and is kept only if it is wanted again and again.
"""

import numpy as np

from riskmin._loops.block_choice import Intake
from riskmin._loops.block_rows import PADDING, Kept, Rows, add_rows
from riskmin._loops.block_smo import LONG_ROWS
from riskmin._loops.smo_steps import LARGEST_BLOCK
from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import RBF
from riskmin.kernels.points import CACHED_COLUMNS, Points
from riskmin.kernels.rows import BoundedProduct, HeldRows

_FEWEST_ROWS = 64  # Whatever the budget, a block needs so many.
_FIRST_VALUES = 2**24  # What the cache opens with.
_REGROWTH = 4  # Slots opened for each row that keeps coming back after its eviction.
_TIMES_COMPUTED = 2  # A support vector enters once and is adjusted once; only a third call is a habit.
_STORING = 512  # Storing a value costs as much as multiplying so many bytes of its point.
_INTAKE = Intake(96, 512, False)  # Each violator costs a row, whether it moves or not.
_DEAR_INTAKE = Intake(48, 512, False)
_STREAMING_INTAKE = Intake(768, 768, True)  # Only one that moves does.

# Scores that stay in cache; the least work that threads share.
_PIECE = 8192
_THREADED_VALUES = 1e6


class RowCache:
    """Rows of at least the precision `dtype`, within the matrix's share of the memory budget."""

    def __init__(self, gram: Gram, dtype: type) -> None:
        self.gram = gram
        self.reset(dtype)

    def reset(self, dtype: type) -> None:
        gram = self.gram
        count = self.gram.shape[0]
        self.source = gram.rows_in(dtype)
        if gram.stored is not None and gram.stored.itemsize >= np.dtype(dtype).itemsize:
            values = gram.stored
            self.owners = np.arange(count)
            slots = self.owners
        else:
            capacity = min(count, max(_FEWEST_ROWS, gram.memory // (count * np.dtype(dtype).itemsize)))
            values = np.empty((capacity, count), dtype)
            self.owners = np.full(capacity, -1)
            slots = np.full(count, -1)
        self.rows = Rows(values, slots, np.zeros(len(values), np.int64), np.ones(1, np.int64))
        self.held = HeldRows(values, slots, BoundedProduct(*np.zeros((3, count))))
        self.computed = np.zeros(count, int)
        self.filled = 0
        self.opened = _FIRST_VALUES // count
        self.largest_block = min(LARGEST_BLOCK - PADDING, len(values) + PADDING // 2 * (len(values) == count))
        self.streams = False
        self.intake = _INTAKE
        self.patience = 0.0
        if isinstance(gram.kernel, RBF) and values is not gram.stored:
            self._plan(gram.points)

    def _plan(self, points: Points) -> None:
        """Settle how to come by a Gaussian kernel's rows, and after how many uses one is kept."""
        count = len(points.tags)
        width = points.width
        terms = points.stored_in_row if points.skips_zeros else width
        in_single = bool(self.source.rounded.any())
        if width <= CACHED_COLUMNS and count >= LONG_ROWS and (points.is_dense or in_single):
            self.streams = True
            self.intake = _STREAMING_INTAKE
            self.patience = max(_TIMES_COMPUTED, _STORING / (max(terms, 1) * self.rows.values.itemsize))
        elif terms > CACHED_COLUMNS:
            self.intake = _DEAR_INTAKE

    def room_for_block(self) -> Kept:
        """NumPy, unlike Numba, asks for huge pages, which spare each step the lookup of its rows."""
        side = (self.largest_block // PADDING + 1) * PADDING
        side += PADDING // 2  # Rows a power of two apart would evict each other from cache.
        return Kept(np.empty((side, side), self.rows.values.dtype), np.zeros(side, bool), np.full(side, -1))

    def among(self, members: Array) -> Array:
        """Return the matrix of some rows among themselves. Unless it streams, they are then at hand."""
        if self.streams:
            return self.source.among(members)
        self.load(members)
        return np.asarray(self.rows.values[self.rows.slot[members][:, None], members])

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
        self.source.write(missing, values, freed)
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

    def _stream(self, which: Array, factors: Array) -> Array:
        """Return the sum of multiples of some rows, and enter it in the tally."""
        values, errors = self.source.sums(which, factors)
        tally = self.held.tally
        tally.beta[which] += factors
        tally.values[:] += values
        tally.errors[:] += errors
        self.computed[which] += 1
        return values

    def add(self, which: Array, factors: Array, scores: Array) -> None:
        """Add multiples of some rows to the scores. Unless it streams, they must be at hand."""
        moved = np.flatnonzero(factors[: len(which)])
        which = which[moved]
        factors = factors[moved]
        if self.streams:
            passing = (self.rows.slot[which] < 0) & (self.computed[which] < self.patience)
            scores += self._stream(which[passing], factors[passing])
            which = which[~passing]
            factors = factors[~passing]
            self.load(which)
        values = self.rows.values
        slots = self.rows.slot[which]
        parallel_map(
            lambda piece: add_rows(values, slots, factors, scores[piece], piece.start),
            slices(len(scores), _PIECE),
            worthwhile=len(which) * len(scores) > _THREADED_VALUES,
        )
