"""Columns as bins of one byte. Nothing here sees a target, so all folds share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riskmin._loops.tree_rows import find_bins
from riskmin._loops.tree_splits import GAPPED, ORDERED, UNORDERED, WORD, Slots
from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.trees.forest import Derived, Ratio

# A byte also has to hold the gaps.
_FEWEST_BINS = 32
_MOST_BINS = 254

_BINS_PER_ROOT = 3  # Times the root of the rows. Finer bins would cost more to scan than to fill.
_EDGE_ROWS = 100_000  # They place a quantile well within a bin.
ONE_HOT_LEVELS = 16  # Up to so many, a split may set any one level against the rest.

# Splits along the axes hardly see where two columns part that rise and fall together. Their ratio does.
_RATIO_CORRELATION = 0.7
_RATIO_VALUES = 20
_MOST_RATIOS = 64

_RATIO_ROWS = 2000
_RATIO_COLUMNS = 500


@dataclass(frozen=True)
class Cuts:
    """How an input, which is a column's position or derived, is cut into bins.

    Bin b of an ordered input holds the values above `edges[b - 1]` up to `edges[b]`, and its gaps are in
    `gap_bin`. Bin b of an unordered one holds the value `edges[b]`. `sign` is its monotone direction.
    """

    source: int | Derived
    kind: int
    edges: Array
    gap_bin: int = 0
    sign: int = 0

    def interval(self, low: int, high: int) -> tuple[float, float, bool]:
        """Return the values that some bins hold, and whether gaps are outside of them."""
        if high >= len(self.edges):
            return -np.inf, np.inf, False
        if self.kind == UNORDERED:
            return self.edges[low], self.edges[high], True
        return -np.inf, self.edges[high], not low <= self.gap_bin <= high


class Block(NamedTuple):
    """The bins of some inputs, twice: by input and row, and by row in words, the last padded with blanks."""

    cuts: list[Cuts]
    columns: Array
    words: Array


_BLANK = Cuts(0, ORDERED, np.array([np.inf]))


def block_of(binned: Sequence[tuple[Cuts, Array]], rows: int) -> Block:
    width = -(-len(binned) // WORD) * WORD
    columns = np.zeros((width, rows), np.uint8)
    for place, (_, bins) in enumerate(binned):
        columns[place] = bins
    words = np.ascontiguousarray(columns.T).view(np.uint64).reshape(rows, width // WORD)
    return Block([cuts for cuts, _ in binned] + [_BLANK] * (width - len(binned)), columns, words)


def quantile_edges(values: Array, bins: int) -> Array:
    """Return the upper edges of at most so many bins, each midway between two values, and then infinity."""
    ordered = np.sort(values[:: 1 + len(values) // _EDGE_ROWS])
    distinct = np.unique(ordered)
    tops = distinct
    if len(distinct) > bins:
        tops = np.unique(ordered[np.arange(1, bins) * len(ordered) // bins])
        spare = bins - len(tops)  # Ties have taken several quantiles each. The distinct values get those.
        tops = np.union1d(tops, distinct[np.arange(1, spare) * len(distinct) // spare])
    places = distinct.searchsorted(tops)
    places = places[places < len(distinct) - 1]
    below = distinct[places]
    above = distinct[places + 1]
    middles = below / 2 + above / 2
    return np.append(np.where(middles < above, middles, below), np.inf)


def _bin_numbers(source: int | Derived, values: Array, bins: int, sign: int) -> tuple[Cuts, Array]:
    gaps = np.isnan(values)
    if gaps.any():
        edges = np.append(-np.inf, quantile_edges(values[~gaps], bins))
        return Cuts(source, GAPPED, edges, 0, sign), find_bins(edges, values)
    edges = quantile_edges(values, bins)
    binned = find_bins(edges, values)
    median = int(np.bincount(binned).cumsum().searchsorted(len(values) / 2))  # Where a later gap goes.
    return Cuts(source, ORDERED, edges, median, sign), binned


def _ratios(X: Array, candidates: Array) -> list[Ratio]:
    """Return ratios of the columns whose ranks agree most, and at most as many as there are columns."""
    sample = X[:: 1 + len(X) // _RATIO_ROWS]
    columns = [
        int(each) for each in candidates[:_RATIO_COLUMNS] if len(np.unique(sample[:, each])) > _RATIO_VALUES
    ]
    if len(columns) < 2:
        return []
    ranks = np.array([np.sort(sample[:, each]).searchsorted(sample[:, each]) for each in columns])
    first, second = np.tril_indices(len(columns), -1)
    correlations = np.abs(np.corrcoef(ranks))[first, second]
    closest = np.argsort(-correlations, kind="stable")[: min(len(columns), _MOST_RATIOS)]
    closest = closest[correlations[closest] > _RATIO_CORRELATION]
    return [Ratio((columns[first[pair]], columns[second[pair]])) for pair in closest]


def bin_table(X: Array, levels: Array, signs: Array) -> Block:
    """Bin the numbers, their ratios, and the codes of the categories that have few `levels`."""
    bins = int(np.clip(_BINS_PER_ROOT * np.sqrt(len(X)), _FEWEST_BINS, _MOST_BINS))

    def binned(source: int | Ratio) -> tuple[Cuts, Array]:
        if isinstance(source, Ratio):
            return _bin_numbers(source, source.at(X), bins, 0)
        values = np.ascontiguousarray(X[:, source])
        if levels[source]:  # A level that is new has the code −1.
            return Cuts(source, UNORDERED, np.arange(-1.0, levels[source])), (values + 1).astype(np.uint8)
        return _bin_numbers(source, values, bins, int(signs[source]))

    sources: list[int | Ratio] = [*np.flatnonzero(levels <= ONE_HOT_LEVELS).tolist()]
    sources += _ratios(X, np.flatnonzero((levels == 0) & (signs == 0)))
    return block_of(parallel_map(binned, sources), len(X))


def slots_of(inputs: Sequence[Cuts]) -> Slots:
    """Lay out a histogram for whole words of inputs."""
    starts = []
    bounds = [0]
    parts: list[Array] = []
    end = 0
    for column, cuts in enumerate(inputs):
        starts.append(end)
        tops = np.arange(len(cuts.edges))
        signs = cuts.sign * (cuts.edges > -np.inf)  # Setting the gaps apart orders no two numbers.
        runs: list[tuple[Any, ...]] = [(column, tops if cuts.kind == UNORDERED else 0, tops, signs)]
        if cuts.kind == GAPPED:
            runs.append((column, 1, tops, signs))
        if is_last := column % WORD == WORD - 1:
            runs.append((column, 0, np.array([np.iinfo(np.uint8).max]), 0))
        parts += [np.array(np.broadcast_arrays(*run)) for run in runs]
        end += sum(len(highs) for _, _, highs, _ in runs)
        if is_last:
            bounds.append(end)
    columns, lows, highs, signs = np.hstack(parts)
    sizes = np.array([len(cuts.edges) for cuts in inputs])
    kinds = np.array([cuts.kind for cuts in inputs])
    return Slots(
        np.array(starts), sizes, kinds, np.array(bounds), columns, lows, highs, signs.astype(np.float32)
    )
