"""Fitted symmetric trees, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from riskmin._threads import parallel_map, slices
from riskmin._types import Array, Matrix
from riskmin.kernels.products import as_dense
from riskmin.model.function import Function

# A piece of rows has inputs of at most 16 MB.
_PIECE_CELLS = 2**21
_PIECE_ROWS = 2**13


@dataclass(frozen=True)
class Ratio:
    """The first of two `columns` over the second, and a gap where that is not finite."""

    columns: tuple[int, int]

    def at(self, X: Array) -> Array:
        with np.errstate(all="ignore"):
            ratios = X[:, self.columns[0]] / X[:, self.columns[1]]
        return np.where(np.isfinite(ratios), ratios, np.nan)


@dataclass(frozen=True)
class Lookup:
    """A statistic of the categories in `columns`: the `values` of the sorted `keys`, or else the `default`.

    A row's key is Σ strides·(code + 1).
    """

    columns: tuple[int, ...]
    strides: Array
    keys: Array
    values: Array
    default: float

    def at(self, X: Array) -> Array:
        keys = (X[:, self.columns].astype(np.int64) + 1) @ self.strides
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], self.default)


Derived: TypeAlias = Ratio | Lookup


@dataclass(frozen=True)
class Forest(Function):
    """The scores are `intercepts` plus one leaf of each tree.

    A tree's inputs are the `width` columns of a row, and then those `derived` from them. `splits`, `lows`,
    `highs` and `gaps_outside` are by tree and level. Bit d of a row's leaf is 1 if the input `splits[d]` is
    outside [`lows[d]`, `highs[d]`], and for a gap if `gaps_outside[d]`. `leaves` are by tree, leaf and
    output.
    """

    width: int
    derived: tuple[Derived, ...]
    splits: Array
    lows: Array
    highs: Array
    gaps_outside: Array
    leaves: Array
    intercepts: Array

    def __post_init__(self) -> None:
        """Compiled code trusts these arrays, which may have come from a damaged file."""
        trees, depth = self.splits.shape
        shapes = {each.shape for each in (self.lows, self.highs, self.gaps_outside)}
        if shapes != {self.splits.shape} or self.leaves.shape[:2] != (trees, 2**depth):
            raise ValueError("the arrays of a forest differ in shape")
        if not np.all((self.splits >= 0) & (self.splits < self.width + len(self.derived))):
            raise ValueError("a tree splits on an input that its forest lacks")

    def inputs(self, X: Array) -> Array:
        """Return the inputs of some rows, by input and row."""
        inputs = np.empty((self.width + len(self.derived), len(X)))
        inputs[: self.width] = X.T
        for place, derived in enumerate(self.derived, self.width):
            inputs[place] = derived.at(X)
        return inputs

    def scores(self, X: Matrix) -> Array:
        """Return a column for each output. X has NaN in its gaps, and codes for its categories."""
        from riskmin._loops.tree_rows import add_trees

        scores = np.zeros((X.shape[0], self.leaves.shape[2]))
        trees = self.splits, self.lows, self.highs, self.gaps_outside, self.leaves

        def fill(rows: slice) -> None:
            add_trees(self.inputs(as_dense(X[rows])), *trees, scores[rows])

        size = min(_PIECE_ROWS, _PIECE_CELLS // (self.width + len(self.derived)))
        parallel_map(fill, slices(len(scores), size))
        return np.asarray(scores + self.intercepts)

    def work(self, width: int) -> float:
        return float(self.splits.size + len(self.leaves) * self.leaves.shape[2])


def average_forests(forests: Sequence[Forest]) -> Forest:
    """Return one forest whose scores are the mean of theirs. They have one depth."""
    width = forests[0].width
    derived: list[Derived] = []
    splits = []
    for forest in forests:
        splits.append(np.where(forest.splits < width, forest.splits, forest.splits + len(derived)))
        derived += forest.derived
    return Forest(
        width,
        tuple(derived),
        np.concatenate(splits),
        np.concatenate([forest.lows for forest in forests]),
        np.concatenate([forest.highs for forest in forests]),
        np.concatenate([forest.gaps_outside for forest in forests]),
        np.concatenate([forest.leaves for forest in forests]) / len(forests),
        np.mean([forest.intercepts for forest in forests], axis=0),
    )
