"""Grow a symmetric tree a level at a time, from histograms of whole numbers.

A symmetric (oblivious) tree asks all rows the same question at each level, so bit d of a row's leaf is its
answer at level d. A histogram's entry is one int64: the sum of slopes in its high half, and of curvatures in
its low half. One addition serves both, and sums are exact in any order, so threads change nothing. Only the
smaller child of a node is summed, for its sibling is the difference.

Eight columns of bins make a word. A table is a pair of blocks: what all folds share, then a fold's own.
"""

from typing import NamedTuple

import numpy as np

from riskmin._jit import jit
from riskmin._loops.lanes import _prefetch_line
from riskmin._loops.tree_rows import _uniform
from riskmin._types import Array

WORD = 8
UNORDERED, ORDERED, GAPPED = 0, 1, 2  # Kinds of columns. Bin 0 of a gapped one may go with either end.
_BATCH = 1024  # Rows that stay in cache from one word to the next.
_AHEAD = 24  # Rows. A node's are scattered over the table, and so many take as long as a read from memory.
_LOW_HALF = 0xFFFFFFFF
# Of the root of the gain that noise would give. Chance then varies the trees where gains are about equal.
_JITTER = 0.5


class Slots(NamedTuple):
    """Each slot of a histogram is a candidate split: the bins from `lows` to `highs` against the others.

    Column c has `sizes[c]` bins, and its slots begin at `starts[c]`. Those of word w begin at `bounds[w]`,
    and the last of them holds the node's total. `signs` are the directions in which splits must not fall.
    """

    starts: Array
    sizes: Array
    kinds: Array
    bounds: Array
    columns: Array
    lows: Array
    highs: Array
    signs: Array


class Growth(NamedTuple):
    """A tree's state between levels.

    `leaves` has each row's node, and `places` each node's place in `histograms`. The rows of the `smaller`
    child of parent p are `grouped[ends[p]:ends[p + 1]]`. `chosen` gets the slot of each level.
    """

    leaves: Array
    places: Array
    smaller: Array
    kept: Array
    grouped: Array
    ends: Array
    histograms: Array
    gains: Array
    chosen: Array


@jit()
def group_rows(rows: Array, level: int, growth: Growth) -> None:
    """List the sampled `rows` of the smaller children, parent by parent."""
    leaves, smaller, kept, grouped, ends = (
        growth.leaves,
        growth.smaller,
        growth.kept,
        growth.grouped,
        growth.ends,
    )
    ends[:] = 0
    if level == 0:
        leaves[:] = 0
        growth.places[0] = 0
        ends[1] = len(rows)
        for place in range(len(rows)):
            grouped[place] = rows[place]
        return
    parents = 1 << (level - 1)
    mask = np.uint8(parents - 1)
    count = 0
    for place in range(len(rows)):
        kept[np.uint64(count)] = rows[place]
        count += smaller[leaves[rows[place]]]
    cursors = np.zeros(parents, np.uint64)
    for place in range(count):
        cursors[leaves[kept[place]] & mask] += np.uint64(1)
    for parent in range(parents):
        ends[parent + 1] = ends[parent] + np.int64(cursors[parent])
        cursors[parent] = ends[parent]
    for place in range(count):
        parent = leaves[kept[place]] & mask
        grouped[cursors[parent]] = kept[place]
        cursors[parent] += np.uint64(1)


@jit(allocates=False)
def _add_rows(words: Array, word: int, rows: Array, packed: Array, starts: Array, out: Array) -> None:
    """Add rows to the histograms of one word's columns. Spelled out, their addresses stay in registers."""
    out0, out1, out2, out3 = out[starts[0] :], out[starts[1] :], out[starts[2] :], out[starts[3] :]
    out4, out5, out6, out7 = out[starts[4] :], out[starts[5] :], out[starts[6] :], out[starts[7] :]
    byte = np.uint64(255)
    for place in range(len(rows)):
        later = np.int64(rows[np.uint64(min(place + _AHEAD, len(rows) - 1))])
        _prefetch_line(words, later * words.shape[1] + word)
        _prefetch_line(packed, later)
        bins = words[rows[place], np.uint64(word)]
        value = packed[rows[place]]
        out0[bins & byte] += value
        out1[(bins >> np.uint64(8)) & byte] += value
        out2[(bins >> np.uint64(16)) & byte] += value
        out3[(bins >> np.uint64(24)) & byte] += value
        out4[(bins >> np.uint64(32)) & byte] += value
        out5[(bins >> np.uint64(40)) & byte] += value
        out6[(bins >> np.uint64(48)) & byte] += value
        out7[bins >> np.uint64(56)] += value


@jit(allocates=False)
def _accumulate(histogram: Array, word: int, slots: Slots) -> None:
    """Turn a word's sums by bin into sums by slot."""
    total = 0
    for column in range(WORD * word, WORD * (word + 1)):
        size, own = slots.sizes[column], histogram[slots.starts[column] :]
        total = 0
        if slots.kinds[column] == UNORDERED:
            for place in range(size):
                total += own[place]
            continue
        for place in range(size):
            total += own[place]
            own[place] = total
        if slots.kinds[column] == GAPPED:
            without_gaps, gaps = own[size:], own[0]
            for place in range(size):
                without_gaps[place] = own[place] - gaps
    histogram[slots.bounds[word + 1] - 1] = total


@jit(allocates=False)
def _add_gains(histogram: Array, ridge: float, signs: Array, gains: Array) -> None:
    """Add what each slot would take off a node's risk, to second order, if its sides left the node's step."""
    halves = histogram.view(np.int32)
    curvature = np.float32(halves[-2])
    if curvature == 0:
        return
    penalty = np.float32(ridge)
    step = np.float32(halves[-1]) / curvature
    for slot in range(len(histogram)):
        inside = np.float32(halves[2 * slot])
        outside = curvature - inside
        excess = np.float32(halves[2 * slot + 1]) - step * inside
        gain = excess * excess * (curvature + penalty + penalty) / ((inside + penalty) * (outside + penalty))
        allowed = (min(inside, outside) > 0) & (excess * signs[slot] >= 0)
        gains[slot] += gain if allowed else np.float32(0)


@jit(allocates=False)
def scan_level(
    words: tuple[Array, Array],
    active: Array,
    packed: Array,
    slots: Slots,
    level: int,
    ridge: float,
    growth: Growth,
) -> None:
    """Make the histograms of a level's nodes for the `active` words, and sum their gains over the nodes."""
    bounds, ends, shared = slots.bounds, growth.ends, words[0].shape[1]
    parents = (1 << level) >> 1
    for word in active:
        growth.gains[bounds[word] : bounds[word + 1]] = 0
    for parent in range(max(1, parents)):
        first, last = ends[parent], ends[parent + 1]
        # The larger child has taken over its parent's place.
        larger = growth.places[parent + parents * growth.smaller[parent]]
        for output in range(len(packed)):
            small, large = growth.histograms[parents + parent, output], growth.histograms[larger, output]
            for word in active:
                small[bounds[word] : bounds[word + 1]] = 0
            for start in range(first, last, _BATCH):
                batch = growth.grouped[start : min(start + _BATCH, last)]
                for word in active:
                    block = np.int64(word >= shared)
                    starts = slots.starts[WORD * word :]
                    _add_rows(words[block], word - block * shared, batch, packed[output], starts, small)
            for word in active:
                own = slice(bounds[word], bounds[word + 1])
                part, rest = small[own], large[own]
                if first < last:
                    _accumulate(small, word, slots)
                    _add_gains(part, ridge, slots.signs[own], growth.gains[own])
                if level > 0:
                    for slot in range(len(part) if first < last else 0):
                        rest[slot] -= part[slot]
                    _add_gains(rest, ridge, slots.signs[own], growth.gains[own])


@jit(allocates=False)
def _argmax(gains: Array) -> int:
    bits = gains.view(np.int32)  # Positive floats are ordered as their bits are, whose maximum vectorizes.
    best = np.int32(0)
    for slot in range(len(bits)):
        best = max(best, bits[slot])
    for slot in range(len(bits)):
        if bits[slot] == best:
            return slot
    return 0


@jit(allocates=False)
def _best_slot(gains: Array, active: Array, slots: Slots, noise: float, seed: int) -> int:
    """Return the best slot of the column that wins once Gumbel noise is added to the roots of the gains."""
    chosen = slots.bounds[active[0] + 1] - 1  # A total, which splits nothing.
    best = -np.inf
    for word in active:
        for column in range(WORD * word, WORD * (word + 1)):
            start = slots.starts[column]
            slot = start + _argmax(gains[start : start + slots.sizes[column] * max(1, slots.kinds[column])])
            gumbel = -np.log(-np.log(_uniform(seed, column) + 1e-9))
            merit = np.sqrt(gains[slot]) + _JITTER * np.sqrt(noise) * gumbel
            if gains[slot] > 0 and merit > best:
                best = merit
                chosen = slot
    return int(chosen)


@jit(allocates=False)
def split_level(
    columns: tuple[Array, Array],
    active: Array,
    slots: Slots,
    level: int,
    noise: float,
    seed: int,
    growth: Growth,
) -> None:
    """Choose the level's split, and send every row to its child."""
    slot = growth.chosen[level] = _best_slot(growth.gains, active, slots, noise, seed + level + 1)
    column, shared, nodes = slots.columns[slot], len(columns[0]), 1 << level
    total = slots.bounds[column // WORD + 1] - 1
    for node in range(nodes):
        place = growth.places[node]
        excess = 0
        for histogram in growth.histograms[place]:
            excess += 2 * (histogram[slot] & _LOW_HALF) - (histogram[total] & _LOW_HALF)
        small = node + nodes * (excess > 0)
        growth.smaller[small], growth.smaller[small ^ nodes] = 1, 0
        growth.places[small], growth.places[small ^ nodes] = nodes + node, place
    bins = columns[0][column] if column < shared else columns[1][column - shared]
    low, width = np.uint8(slots.lows[slot]), np.uint8(slots.highs[slot] - slots.lows[slot])
    leaves, bit = growth.leaves, np.uint8(nodes)
    for row in range(len(leaves)):
        leaves[row] |= bit if np.uint8(bins[row] - low) > width else np.uint8(0)


@jit()
def grow_tree(
    words: tuple[Array, Array],
    columns: tuple[Array, Array],
    active: Array,
    rows: Array,
    packed: Array,
    slots: Slots,
    ridge: float,
    noise: float,
    seed: int,
    growth: Growth,
) -> None:
    """Grow all levels on one thread."""
    for level in range(len(growth.chosen)):
        group_rows(rows, level, growth)
        scan_level(words, active, packed, slots, level, ridge, growth)
        split_level(columns, active, slots, level, noise, seed, growth)
