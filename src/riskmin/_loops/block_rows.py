"""The kernel rows of `block_smo`: a block's matrix is gathered from them, and its steps are added from them.

Both wait on memory. Most variables stay from one block to the next, so the matrix is kept and only mended.
"""

from typing import NamedTuple

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array

PADDING = 32  # A block is padded to a multiple of this, for vector instructions.
_AT_ONCE = 8  # Rows that are added in one pass. Memory is quickest with several in flight.


class Rows(NamedTuple):
    """The kernel rows at hand: row i is `values[slot[i]]`, or missing if its slot is negative."""

    values: Array
    slot: Array
    last_used: Array
    clock: Array


class Kept(NamedTuple):
    """The last block's `matrix`, and which rows of that are `gathered`.

    `members` has that block's variables in their order, and then −1.
    """

    matrix: Array
    gathered: Array
    members: Array


@jit(allocates=False)
def _padded(size: int) -> int:
    return (size + PADDING - 1) // PADDING * PADDING


@jit(allocates=False)
def _gather(rows: Rows, block: Array, k: int, row: Array) -> None:
    """Write the k-th row of a block's matrix, with zeros where there is no variable."""
    for other in range(0 if k >= block.size else block.size, _padded(block.size + 1)):
        row[other] = 0
    if k < block.size:
        source = rows.values[rows.slot[block[k]]]
        for other in range(block.size):
            row[other] = source[np.uint64(block[other])]


@jit()
def _reseat(block: Array, last: Array, length: int) -> Array:
    """Reorder a block so that those who were in the `last` keep their places, and make it the last.

    Returns the other places.
    """
    size, arrivals, count = block.size, np.empty(block.size, np.int64), 0
    places, stays = np.zeros(length, np.int16), np.zeros(size, np.bool_)
    for k in range(size):
        if last[k] >= 0:
            places[last[k]] = k + 1
    for i in block:
        if places[i] > 0:
            stays[places[i] - 1] = True
        else:
            arrivals[count] = i
            count += 1
    count = 0
    for k in range(size):
        if stays[k]:
            block[k] = last[k]
        else:
            block[k] = arrivals[count]
            arrivals[count] = k
            count += 1
    for k in range(last.size):
        last[k] = block[k] if k < size else -1
    return arrivals[:count]


@jit(allocates=False)
def _renew(rows: Rows, block: Array, changed: Array, kept: Kept) -> None:
    """Bring the last block's matrix up to date. The new columns are the new rows, transposed."""
    matrix, gathered, _ = kept
    worthwhile = 2 * changed.size < block.size
    for k in range(block.size if worthwhile else 0, gathered.size):
        gathered[k] = False
    if not worthwhile:
        return
    for k in changed:
        _gather(rows, block, k, matrix[k])
        gathered[k] = True
    for k in range(block.size):
        if gathered[k]:
            row = matrix[k]
            for other in changed:
                row[np.uint64(other)] = matrix[np.uint64(other), k]
            for other in range(block.size, _padded(block.size + 1)):
                row[other] = 0


@jit()
def add_rows(values: Array, which: Array, factors: Array, scores: Array, first: int) -> None:
    """Add multiples of some rows to the scores, which start at column `first`."""
    slots, times, waiting = np.empty(_AT_ONCE, np.int64), np.empty(_AT_ONCE), 0
    for k in range(which.size):
        if factors[k] != 0.0:
            slots[waiting], times[waiting] = which[k], factors[k]
            waiting += 1
        if waiting == _AT_ONCE or (waiting > 0 and k == which.size - 1):
            for spare in range(waiting, _AT_ONCE):
                slots[spare], times[spare] = slots[0], 0.0
            a, b = values[slots[0], first:], values[slots[1], first:]
            c, d = values[slots[2], first:], values[slots[3], first:]
            e, f = values[slots[4], first:], values[slots[5], first:]
            g, h = values[slots[6], first:], values[slots[7], first:]
            of_a, of_b, of_c, of_d = times[0], times[1], times[2], times[3]
            of_e, of_f, of_g, of_h = times[4], times[5], times[6], times[7]
            for i in range(scores.size):
                half = of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
                scores[i] += half + (of_e * e[i] + of_f * f[i] + of_g * g[i] + of_h * h[i])
            waiting = 0
