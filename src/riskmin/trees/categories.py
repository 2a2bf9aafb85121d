"""Target encoding and count encoding, which let a tree split categories, and pairs of them too.

A level's target statistic is the Newton step that its rows ask of the constant model, which under the squared
loss is their shrunken mean. A training row's own is taken from the rows before it in a random order, so it
never sees its own target (Prokhorenkova et al. 2018, CatBoost).
"""

import itertools
from typing import NamedTuple

import numpy as np

from riskmin._loops.tree_rows import find_bins, ordered_steps
from riskmin._loops.tree_splits import ORDERED
from riskmin._types import Array
from riskmin.trees.binning import ONE_HOT_LEVELS, Block, Cuts, block_of, quantile_edges
from riskmin.trees.forest import Lookup

_PRIOR_ROWS = 1.0  # A level's statistic is shrunk as if it had so many more rows with a slope of 0.
_STATISTIC_BINS = 16  # They are noisy, so finer bins would only invite overfitting.
_FEWEST_LEVELS = 4  # With fewer, one level against the rest is every split there is.
_MOST_OUTPUTS = 6  # Of many classes, only the commonest get statistics.
_MOST_PAIRS = 36  # All those of nine columns. Choosing pairs by the target would flatter the chosen ones.
_REFINEMENT = 1.1  # A pair must have so many times the levels of either column, or it repeats that one.


class Levels(NamedTuple):
    """The levels of one category or of a pair, as a `Lookup` has their `keys`, and each row's place there."""

    columns: tuple[int, ...]
    strides: Array
    keys: Array
    places: Array


def find_levels(X: Array, levels: Array) -> list[Levels]:
    """Return the levels of each category, then of pairs of those with too many for a tree to cross them."""
    singles = [
        Levels((column,), np.ones(1, int), np.arange(levels[column] + 1), X[:, column].astype(np.int32) + 1)
        for column in np.flatnonzero(levels >= _FEWEST_LEVELS).tolist()
    ]
    large = sorted(
        (each for each in singles if len(each.keys) > ONE_HOT_LEVELS + 1), key=lambda each: -len(each.keys)
    )
    candidates = ((first, second) for place, second in enumerate(large) for first in large[:place])
    pairs = []
    for first, second in itertools.islice(candidates, _MOST_PAIRS):
        strides = np.array([1, len(first.keys)])
        keys, places = np.unique(first.places + strides[1] * second.places, return_inverse=True)
        if len(keys) > _REFINEMENT * len(first.keys):
            pairs.append(Levels(first.columns + second.columns, strides, keys, places.astype(np.int32)))
    return singles + pairs


def category_block(
    categories: list[Levels], slopes: Array, curvatures: Array, training: Array, random: np.random.Generator
) -> Block:
    """Return the inputs that a fold learns from its `training` rows, which is a mask.

    Slopes and curvatures are by output and row, at the constant model, and in units of an average row.
    """
    order = random.permutation(np.flatnonzero(training))
    outputs = np.argsort(-curvatures.sum(axis=1), kind="stable")[:_MOST_OUTPUTS]
    inputs = []
    for levels in categories:
        sizes = np.bincount(levels.places, training, len(levels.keys))
        is_small = len(sizes) <= ONE_HOT_LEVELS + 1
        for output in outputs:
            terms = slopes[output], curvatures[output], _PRIOR_ROWS
            by_row, by_key = ordered_steps(levels.places, len(sizes), order, *terms)
            if is_small:  # A few levels are merely put in an order, in which all rows of one have one place.
                by_row = by_key[levels.places]
            inputs.append(_binned(levels, sizes > 0, by_key, by_row, by_key if is_small else by_row[order]))
        if not is_small:  # A new row is not counted in its level, so neither is a training row.
            others = sizes[levels.places] - training
            inputs.append(_binned(levels, sizes > 0, sizes, others, others[order]))
    return block_of(inputs, len(training))


def _binned(levels: Levels, seen: Array, by_key: Array, by_row: Array, sample: Array) -> tuple[Cuts, Array]:
    """Bin a statistic that is 0 for a level never `seen`. Its lookup gives the bins themselves."""
    edges = quantile_edges(sample, _STATISTIC_BINS)
    unseen = float(edges.searchsorted(0.0))
    lookup = Lookup(levels.columns, levels.strides, levels.keys[seen], find_bins(edges, by_key[seen]), unseen)
    return Cuts(lookup, ORDERED, np.arange(len(edges)) + 0.5), find_bins(edges, by_row)
