"""Which variables make the next block of `block_smo`: the free ones, and some violators (Joachims 1999)."""

from typing import NamedTuple

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array

# `Rows` without its values, so that one compilation serves both precisions.
Usage = tuple[Array, Array, Array]
Spare = tuple[Array, Array]  # Room for a value and a position of each variable.


class Intake(NamedTuple):
    """A block takes in from `fewest` to `most` violators: the worst, or `scattered` ones.

    The worst are often neighbours, of which a few moves content all. But they are the surest to stay.
    """

    fewest: int
    most: int
    scattered: bool


@jit(allocates=False)
def _largest(values: Array, count: int, rank: int) -> float:
    """Return the value that `rank` of the first `count` values exceed, reordering them (Hoare's FIND)."""
    first, last = 0, count - 1
    while first < last:
        pivot, a, b = values[rank], first, last
        while a <= b:
            while values[a] > pivot:
                a += 1
            while values[b] < pivot:
                b -= 1
            if a <= b:
                values[a], values[b] = values[b], values[a]
                a, b = a + 1, b - 1
        first, last = (a if b < rank else first), (b if rank < a else last)
    return float(values[rank])


@jit(allocates=False)
def _take(gains: Array, sign: float, floor: float, quota: int, chosen: Array, spare: Spare) -> int:
    """Choose up to `quota` more variables, those with the largest sign·gains above `floor`."""
    (values, candidates), count = spare, np.uint64(0)
    for i in range(gains.size):
        candidates[count] = i
        count += np.uint64((sign * gains[i] > floor) & (not chosen[i]))
    found, threshold, ties = int(np.int64(count)), floor, quota
    if found > quota > 0:
        for a in range(found):
            values[a] = sign * gains[candidates[a]]
        threshold = _largest(values, found, quota - 1)
        for a in range(quota):
            ties -= values[a] > threshold
    for i in candidates[: found if quota > 0 else 0]:
        tied = sign * gains[i] == threshold
        chosen[i] = (sign * gains[i] > threshold) | (tied & (ties > 0))
        ties -= tied
    return max(0, min(found, quota))


@jit(allocates=False)
def _scatter(ups: Array, downs: Array, intercept: float, seed: int) -> None:
    """Shrink each violation by a factor that looks random, and is so uneven that it nearly sets the order."""
    for i in range(ups.size):
        mixed = np.uint32((i + 40503 * seed) * 2654435761)
        mixed = np.uint32((mixed ^ (mixed >> 15)) * 2246822519)
        factor = (np.int32(mixed >> 8) + 1) * 2.0**-24
        for _ in range(4):
            factor *= factor
        above, below = ups[i] - intercept, downs[i] - intercept
        ups[i] = above * factor if above > 0.0 else above
        downs[i] = below * factor if below < 0.0 else below


@jit()
def _choose(
    usage: Usage, beta: Array, ups: Array, downs: Array, intercept: float, intake: Intake, block: Array
) -> int:
    """Fill `block` with the free variables and some violators, and return their number."""
    size, (slots, last_used, clock), count = ups.size, usage, 0
    chosen, spare = np.empty(size, np.bool_), (np.empty(size), np.empty(size + 1, np.uint32))
    support = 0
    for i in range(size):
        chosen[i] = ups[i] == downs[i]
        count += chosen[i]
        support += beta[i] != 0.0
    fresh = min(max(intake.fewest, support // 4), intake.most)  # Early violators are poor guesses.
    fresh = min(fresh, block.size // 2, max(block.size - count, block.size // 4))
    if count > block.size - fresh:  # Those of the last block then come first, the worst of them first.
        recency = np.empty(size)
        for i in range(size):
            violation, recent = abs(ups[i] - intercept), slots[i] >= 0 and last_used[slots[i]] == clock[0]
            recency[i], chosen[i] = violation / (1.0 + violation) + recent if chosen[i] else -1.0, False
        _take(recency, 1.0, -0.5, block.size - fresh, chosen, spare)
    if intake.scattered:
        _scatter(ups, downs, intercept, clock[0])
        intercept = 0.0
    for sign in (1.0, -1.0):
        gains, partners = ups if sign > 0 else downs, min(4, fresh // 2)
        taken = _take(gains, sign, sign * intercept, fresh // 2, chosen, spare)
        if taken < partners:  # A violator needs a partner, even one that is content.
            _take(gains, sign, -np.inf, partners - taken, chosen, spare)
    count = 0
    for i in range(size):
        spare[1][count] = i
        count += chosen[i]
    for k in range(count):
        block[k] = spare[1][k]
    return count
