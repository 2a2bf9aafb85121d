"""The game of a forest of symmetric trees."""

from dataclasses import replace

import numpy as np
from scipy import special

from riskmin._threads import checkpoint, parallel_map, slices
from riskmin._types import Array, Matrix
from riskmin.explanation.games import Subsets
from riskmin.kernels.products import as_dense
from riskmin.trees.forest import Derived, Forest

_BLOCK_VALUES = 2**23  # Of the inputs and the results of a block of rows: 64 MB.
_MOST_ROWS = 4096  # Of a block, which solves each game once however many of its rows play it.

# A compiled call takes so many trees, and threads share so many sums of calls.
_PIECE_TREES = 256
_PIECES = 8


class OfTrees(Subsets):
    """Exact, unless the trees take turns at the background: each then meets only `each` of its rows."""

    def __init__(self, forest: Forest, background: Array, owners: Array, count: int, each: int) -> None:
        super().__init__(forest.scores, background, owners, count)
        self.forest = forest
        self.each = min(each, len(background))
        self.exact = self.each == len(background)
        self.others = forest.inputs(background)
        features = [(column,) for column in range(forest.width)] + [own.columns for own in forest.derived]
        columns = owners[[(own[0], own[-1]) for own in features]]
        crosses = columns[:, 0] != columns[:, 1]
        self.readers = np.column_stack([columns, np.where(crosses, np.cumsum(crosses) - 1, -1)])
        self.crossing = [forest.derived[place - forest.width] for place in np.flatnonzero(crosses)]
        self.chances = _chances(2 * forest.splits.shape[1]) / self.each

    def shares(self, rows: Matrix) -> Array:
        values = len(self.others) + 2 * len(self.crossing) * len(self.background)
        values += _PIECES * self.count * len(self.baseline)
        blocks = slices(rows.shape[0], min(_MOST_ROWS, _BLOCK_VALUES // values))
        shares = np.concatenate([self._of_block(as_dense(rows[some])) for some in blocks])
        return shares if self.exact else self.adding_up(shares, self.score(rows))

    def _of_block(self, rows: Array) -> Array:
        from riskmin._loops.shapley_trees import share_trees

        forest = self.forest
        inputs = forest.inputs(rows)
        crossed = np.empty((len(self.crossing), 2, len(self.background), len(rows)))
        for derived, out in zip(self.crossing, crossed, strict=True):
            _cross(derived, rows, self.background, out)
        pieces = slices(len(forest.splits), _PIECE_TREES)

        def share(group: slice) -> Array:
            out = np.zeros((len(rows), self.count, len(self.baseline)))
            for some in pieces[group]:
                checkpoint()
                tests = forest.splits[some], forest.lows[some], forest.highs[some], forest.gaps_outside[some]
                trees = *tests, forest.leaves[some]
                share_trees(trees, self.readers, inputs, self.others, crossed, self.chances, self.each, out)
            return out

        return np.asarray(sum(parallel_map(share, slices(len(pieces), -(-len(pieces) // _PIECES)))))


def _cross(derived: Derived, rows: Array, background: Array, out: Array) -> None:
    """Write an input of two columns, when one is a row's and the other a background row's."""
    of_pairs = replace(derived, columns=(0, 1))
    for side in (0, 1):
        values, places = np.unique(rows[:, derived.columns[side]], return_inverse=True)
        pairs = np.empty((2, len(background), len(values)))
        pairs[side] = values
        pairs[1 - side] = background[:, derived.columns[1 - side], None]
        out[side] = of_pairs.at(pairs.reshape(2, -1).T).reshape(len(background), -1)[:, places]


def _chances(most: int) -> Array:
    """Return Shapley's weights for up to so many players, as `share_trees` takes them."""
    chances = np.zeros((most + 1, most + 1, 2))
    for players in range(1, most + 1):
        joined = 1 / (players * special.comb(players - 1, np.arange(players)))
        chances[players, :players] = joined[:, None]
        chances[players, 1 : players + 1, 1] += joined
    return chances
