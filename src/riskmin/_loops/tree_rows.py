"""Boosting's passes over rows: weigh and sample them, fit and add a tree's leaves, and predict.

Slopes and curvatures are float32 arrays by output and row, which include the rows' weights.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array

_RANGE = 2.0**30  # Of a histogram's sums. It leaves half of 31 bits for the rounding of each row.
_TINY = 1e-20
_POOLING_SWEEPS = 8  # They bring a tree near its monotone projection. The envelopes then make it exact.
_BLOCK = 512  # Rows whose values stay in cache from one tree to the next.


@jit(allocates=False)
def _uniform(seed: int, index: int) -> np.float32:
    """Return a number in [0, 1) by hashing, which unlike a generator needs no order."""
    x = np.uint32(np.uint32(index) * np.uint32(0x9E3779B1) + np.uint32(seed))
    x = np.uint32(np.uint32(x ^ np.uint32(x >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    x = np.uint32(np.uint32(x ^ np.uint32(x >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.float32(np.int32(x >> np.uint32(8))) * np.float32(2.0**-24)


@jit()
def find_bins(edges: Array, values: Array) -> Array:
    """Return how many of at most 255 sorted edges are below each value, which for a gap is none."""
    padded = np.full(256, np.inf)
    for place in range(len(edges)):
        padded[place] = edges[place]
    bins = np.empty(len(values), np.uint8)
    for row in range(len(values)):
        below = 0
        for bit in range(7, -1, -1):  # A bisection without branches, which would be mispredicted.
            below += (padded[np.uint64(below + (1 << bit) - 1)] < values[row]) << bit
        bins[row] = below
    return bins


@jit(allocates=False)
def weigh(values: Array, weights: Array, scale: float, out: Array) -> None:
    for row in range(len(out)):
        out[row] = scale * weights[row] * values[row] if weights[row] > 0 else 0.0


@jit(reorder=True, allocates=False)
def draw_rows(slopes: Array, curvatures: Array, size: float, seed: int, factors: Array, rows: Array) -> int:
    """Draw about `size` rows, and return their number. `factors` get the inverse of their chances, or 0.

    Half of a row's chance follows its slope, and half its curvature, so both sums have a low variance.
    """
    chances = factors
    chances[:] = 0
    for output in range(len(slopes)):
        g, h = slopes[output], curvatures[output]
        slope_sum = curvature_sum = _TINY
        for row in range(len(g)):
            slope_sum += abs(g[row])
            curvature_sum += h[row]
        per_slope = np.float32(size / (2 * len(slopes) * slope_sum))
        per_curvature = np.float32(size / (2 * len(slopes) * curvature_sum))
        for row in range(len(g)):
            chances[row] += per_slope * abs(g[row]) + per_curvature * h[row]
    one = np.float32(1)
    for row in range(len(chances)):
        factors[row] = max(one, one / chances[row]) if _uniform(seed, row) < chances[row] else np.float32(0)
    count = 0
    for row in range(len(factors)):
        rows[np.uint64(count)] = row
        count += factors[row] > 0
    return count


@jit(reorder=True, allocates=False)
def quantize(slopes: Array, curvatures: Array, factors: Array, packed: Array) -> tuple[float, float]:
    """Pack the drawn rows for the histograms. Return a curvature of 1 and the gain of noise, as packed."""
    slope_sum = curvature_sum = _TINY
    square_sum = 0.0
    for output in range(len(slopes)):
        g, h = slopes[output], curvatures[output]
        for row in range(len(g)):
            slope = np.float64(g[row] * factors[row])
            slope_sum += abs(slope)
            square_sum += slope * slope
            curvature_sum += h[row] * factors[row]
    per_slope, per_curvature = np.float32(_RANGE / slope_sum), np.float32(_RANGE / curvature_sum)
    for output in range(len(slopes)):
        g, h, out = slopes[output], curvatures[output], packed[output]
        for row in range(len(g)):
            high = np.int32(np.rint(per_slope * (g[row] * factors[row])))
            low = np.int32(np.rint(per_curvature * (h[row] * factors[row])))
            out[row] = (np.int64(high) << 32) + low
    return float(per_curvature), square_sum * _RANGE / slope_sum**2


@jit(allocates=False)
def _make_monotone(steps: Array, masses: Array, signs: Array, lower: Array) -> None:
    """Let no leaf fall, or rise, with the bit of a level that has a sign. `lower` is room for a copy."""
    for sweep in range(_POOLING_SWEEPS + 1):
        if sweep == _POOLING_SWEEPS:
            for leaf in range(len(steps)):
                lower[leaf] = steps[leaf]
        for level in range(len(signs)):
            for below in range(len(steps) if signs[level] else 0):
                if (below >> level) & 1 != (signs[level] < 0):
                    continue
                above = below ^ (1 << level)
                if sweep == _POOLING_SWEEPS:
                    steps[above] = max(steps[above], steps[below])
                    lower[below] = min(lower[below], lower[above])
                elif steps[below] > steps[above]:
                    share = masses[above] / (masses[above] + masses[below])
                    steps[above] = steps[below] = steps[below] + share * (steps[above] - steps[below])
    for leaf in range(len(steps)):
        steps[leaf] = (steps[leaf] + lower[leaf]) / 2


@jit()
def fit_leaves(slopes: Array, curvatures: Array, leaves: Array, signs: Array, ridge: float) -> Array:
    """Return each leaf's Newton step, by leaf and output. `signs` has each level's monotone direction.

    The ridge draws a node's step towards its parent's, not towards 0, so that an interaction must earn its
    place (hierarchical shrinkage). Node k of a level that has n is at n + k.
    """
    count = 1 << len(signs)
    out = np.empty((count, len(slopes)))
    steps = np.zeros(2 * count)
    for output in range(len(slopes)):
        sums = np.zeros((2 * count, 2))
        g, h, by_leaf = slopes[output], curvatures[output], sums[count:]
        for row in range(len(leaves)):
            by_leaf[leaves[row], 0] += g[row]
            by_leaf[leaves[row], 1] += h[row]
        for level in range(len(signs), 0, -1):
            nodes = 1 << level
            for node in range(nodes):
                parent = (nodes >> 1) + (node & ((nodes >> 1) - 1))
                sums[parent, 0] += sums[nodes + node, 0]
                sums[parent, 1] += sums[nodes + node, 1]
        steps[1] = -sums[1, 0] / (sums[1, 1] + ridge)
        for level in range(1, len(signs) + 1):
            nodes = 1 << level
            for node in range(nodes):
                inherited = steps[(nodes >> 1) + (node & ((nodes >> 1) - 1))]
                steps[nodes + node] = (ridge * inherited - sums[nodes + node, 0]) / (
                    sums[nodes + node, 1] + ridge
                )
        if signs.any():
            _make_monotone(steps[count:], by_leaf[:, 1] + ridge, signs, np.empty(count))
        for leaf in range(count):
            out[leaf, output] = steps[count + leaf]
    return out


@jit(allocates=False)
def add_leaves(values: Array, leaves: Array, scores: Array) -> None:
    """Add to each row's scores the `values` of its leaf."""
    if scores.shape[1] == 1:
        for row in range(len(leaves)):
            scores[row, 0] += values[leaves[row], 0]
        return
    for row in range(len(leaves)):
        for output in range(scores.shape[1]):
            scores[row, output] += values[leaves[row], output]


@jit()
def add_trees(
    inputs: Array, splits: Array, lows: Array, highs: Array, gaps_outside: Array, values: Array, scores: Array
) -> None:
    """Add a `Forest`'s trees to the scores of some rows, whose `inputs` are by input and row."""
    room = np.empty(_BLOCK, np.uint8)
    for start in range(0, len(scores), _BLOCK):
        stop = min(start + _BLOCK, len(scores))
        leaves = room[: stop - start]
        for tree in range(len(splits)):
            leaves[:] = 0
            for level in range(splits.shape[1]):
                cells, bit = inputs[splits[tree, level], start:stop], np.uint8(1 << level)
                low, high, gap_outside = lows[tree, level], highs[tree, level], gaps_outside[tree, level]
                for row in range(len(leaves)):
                    outside = (cells[row] < low) | (cells[row] > high) | (gap_outside & np.isnan(cells[row]))
                    leaves[row] |= bit if outside else np.uint8(0)
            add_leaves(values[tree], leaves, scores[start:stop])


@jit()
def ordered_steps(
    keys: Array, count: int, order: Array, slopes: Array, curvatures: Array, ridge: float
) -> tuple[Array, Array]:
    """Return each row's Newton step from the earlier rows of its key, and each key's step from all its rows.

    A row that is not in the `order` gets the latter.
    """
    slope_sums, curvature_sums = np.zeros(count), np.full(count, ridge)
    by_row = np.full(len(keys), np.nan)
    for row in order:
        by_row[row] = -slope_sums[keys[row]] / curvature_sums[keys[row]]
        slope_sums[keys[row]] += slopes[row]
        curvature_sums[keys[row]] += curvatures[row]
    by_key = -slope_sums / curvature_sums
    for row in range(len(keys)):
        if np.isnan(by_row[row]):
            by_row[row] = by_key[keys[row]]
    return by_row, by_key
