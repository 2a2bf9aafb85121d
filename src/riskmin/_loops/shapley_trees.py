"""Shapley values of symmetric trees.

All nodes of a level have one test, so a mixture of a row and a background row reaches a leaf whose bits are
picked from four: the row's leaf, the background row's and, for the tests that read two columns, those of the
two ways to cross them. Rows that agree in these share one small game, whose players are the columns that can
change a bit. Sets of levels are bit masks.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array

_BYTE = 255  # A leaf fits in one.
_MOST_PLAYERS = 16  # Two for each of eight levels.
_SLOTS = 1024  # Of the cache of games. It has a slot for every leaf, and a few for crossed ones.
# splits, lows, highs, gaps_outside and leaves, as a `Forest` has them.
Trees = tuple[Array, Array, Array, Array, Array]


@jit(allocates=False)
def _add_bit(cells: Array, trees: Trees, tree: int, level: int, shift: int, keys: Array) -> None:
    low, high, gap_outside = trees[1][tree, level], trees[2][tree, level], trees[3][tree, level]
    bit = np.int32(1 << (level + shift))
    for row in range(len(keys)):
        outside = (cells[row] < low) | (cells[row] > high) | (gap_outside & np.isnan(cells[row]))
        keys[row] |= bit if outside else np.int32(0)


@jit(allocates=False)
def _find_players(readers: Array, splits: Array, players: Array) -> int:
    """Give each column of a tree a row: itself, the levels that read it first, and those that do second."""
    count = 0
    for level in range(len(splits)):
        for side in range(2):
            column = readers[splits[level], side]
            place = 0
            while place < count and players[place, 0] != column:
                place += 1
            if place == count:
                players[place, 0] = column
                players[place, 1] = 0
                players[place, 2] = 0
                count += 1
            players[place, 1 + side] |= 1 << level
    return count


@jit(allocates=False)
def _play(
    key: int,
    other: int,
    crossing: int,
    players: Array,
    leaves: Array,
    chances: Array,
    room: tuple[Array, Array, Array, Array],
    out: Array,
) -> None:
    """Add one game's values to `out`, by player and output.

    `key` has three bytes: the row's leaf, then the `crossing` levels with its first and its second column.
    """
    masks, sizes, worths, active = room
    own = key & _BYTE
    first = (key >> 8) & _BYTE | own & ~crossing
    second = key >> 16 | other & ~crossing
    by_first = (first ^ other) | (own ^ second)
    by_second = (second ^ other) | (own ^ first)
    count = 0
    masks[0] = 0
    for player in range(len(players)):
        if players[player, 1] & by_first | players[player, 2] & by_second:
            mask = players[player, 1] | players[player, 2] << 8
            half = np.uint64(1 << count)
            for subset in range(half):
                masks[half + subset] = masks[subset] | mask
            active[count] = player
            count += 1
    subsets = np.uint64(1 << count)
    both = own ^ first ^ second ^ other
    for subset in range(subsets):
        firsts = masks[subset] & _BYTE
        seconds = masks[subset] >> 8
        flips = (firsts & (first ^ other)) ^ (seconds & (second ^ other)) ^ (firsts & seconds & both)
        masks[subset] = other ^ flips
    for output in range(leaves.shape[1]):
        # A set's worth counts against all players, and for its own by that much more.
        against = 0.0
        for subset in range(subsets):
            worth = leaves[np.uint64(masks[subset]), output]
            against += chances[count, sizes[subset], 0] * worth
            worths[subset] = chances[count, sizes[subset], 1] * worth
        for place in range(count - 1, -1, -1):
            half = np.uint64(1 << place)
            gain = -against
            for subset in range(half):
                gain += worths[half + subset]
                worths[subset] += worths[half + subset]
            out[active[place], output] += gain


@jit()
def share_trees(
    trees: Trees,
    readers: Array,
    inputs: Array,
    others: Array,
    crossed: Array,
    chances: Array,
    each: int,
    out: Array,
) -> None:
    """Add up the rows' values against `each` of the others a tree, in turn. `out` is by row, column, output.

    `inputs` and `others` are by input and row. `readers` has each input's two columns, and its place in
    `crossed` or −1. That is by place, the side that is the row's, other and row. By the number of players and
    a set's size, `chances` has its weight as a set that a player joins, and that plus its weight as a result.
    """
    splits, leaves = trees[0], trees[4]
    rows, outputs = out.shape[0], out.shape[2]
    most = 1 << min(2 * splits.shape[1], out.shape[1])
    sizes = np.zeros(most, np.uint8)
    for subset in range(1, most):
        sizes[subset] = sizes[subset >> 1] + (subset & 1)
    room = np.empty(most, np.int32), sizes, np.empty(most), np.empty(_MOST_PLAYERS, np.uint8)
    found = np.empty((_MOST_PLAYERS, 3), np.int64)
    own, keys = np.empty(rows, np.int32), np.empty(rows, np.int32)
    theirs = np.empty(others.shape[1], np.int32)
    cached = np.empty(_SLOTS, np.int32)
    games = np.empty((_SLOTS, _MOST_PLAYERS, outputs))
    for tree in range(len(splits)):
        players = found[: _find_players(readers, splits[tree], found)]
        own[:] = 0
        theirs[:] = 0
        crossing = 0
        for level in range(splits.shape[1]):
            _add_bit(inputs[splits[tree, level]], trees, tree, level, 0, own)
            _add_bit(others[splits[tree, level]], trees, tree, level, 0, theirs)
            crossing |= (readers[splits[tree, level], 2] >= 0) << level
        # Without crossing levels a row's leaf decides all its games, so one pass over the rows serves them.
        together = 1 if crossing else each
        for start in range(tree * each, (tree + 1) * each, together):
            for row in range(rows):
                keys[row] = own[row]
            for level in range(splits.shape[1]):
                if crossing >> level & 1:
                    sides = crossed[readers[splits[tree, level], 2]]
                    _add_bit(sides[0, start % len(theirs)], trees, tree, level, 8, keys)
                    _add_bit(sides[1, start % len(theirs)], trees, tree, level, 16, keys)
            cached[:] = -1
            for row in range(rows):
                key = keys[row]
                slot = np.uint64((key ^ (key >> 8) * 0x9E3779B1 >> 16) & (_SLOTS - 1))
                if cached[slot] != key:
                    cached[slot] = key
                    games[slot, : len(players)] = 0.0
                    for turn in range(start, start + together):
                        other = theirs[turn % len(theirs)]
                        _play(key, other, crossing, players, leaves[tree], chances, room, games[slot])
                for output in range(outputs):
                    for player in range(len(players)):
                        out[row, np.uint64(players[player, 0]), output] += games[slot, player, output]
