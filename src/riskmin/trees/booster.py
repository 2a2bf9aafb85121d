"""Newton boosting of symmetric trees (Friedman 2001; Prokhorenkova et al. 2018).

Each tree is a shortened step on the quadratic model of the risk at the present scores,

    minimize  Σᵢ weightᵢ·[slopeᵢ·t(xᵢ) + curvatureᵢ·t(xᵢ)²/2]  +  ridge·Σ_nodes (step − parent's step)²/2,

whose splits are chosen greedily on a sample of the rows. That search is not convex, and has no bound.
"""

import math
import time
from collections.abc import Sequence

import numpy as np

from riskmin._loops import tree_rows, tree_splits
from riskmin._threads import checkpoint, free_threads, parallel_map
from riskmin._types import Array
from riskmin.data.features import Features
from riskmin.losses.risk import Risk
from riskmin.trees.binning import bin_table, slots_of
from riskmin.trees.categories import category_block, find_levels
from riskmin.trees.derivatives import Derivatives
from riskmin.trees.forest import Derived, Forest
from riskmin.trees.pace import Pace

NO_BOUND = "nothing, for boosting is a greedy search: there is no bound on how far it is from the best trees"
# Splits for more outputs are chosen on so many random sums of them (Iosipoi and Vakhrushev 2022).
_SKETCH = 4

# A tree of a wide table sees a random share of its columns.
_FEWEST_WORDS = 16
_WORD_SHARE = 0.2

_THREADED_CELLS = 2**20  # Of the sample. With fewer, a level is over before a thread has woken.
_KINKED_RIDGE = 4.0  # Times the ridge, under a kinked loss: its slopes tell only on which side a row lies.
_MOST_HALVINGS = 30
_UNSEEN_RISE = 1e-3  # Of the risk. A kink may make it rise so little without any step being too long.


class BinnedTable:
    """What all boosters of one table share. `signs` are the directions of monotone columns."""

    def __init__(self, features: Features, signs: Array) -> None:
        self.width = len(features.levels)
        self.shared = bin_table(features.values, features.levels, signs)
        self.categories = find_levels(features.values, features.levels)


class Booster:
    """Adds trees for some risks of a table's rows. A row without weight has no say, but gets `scores`."""

    def __init__(self, table: BinnedTable, risks: Sequence[Risk], pace: Pace, seed: Sequence[int]) -> None:
        self.table = table
        self.pace = pace
        self.random = np.random.default_rng(seed)
        self.terms = terms = Derivatives(risks)
        rows = len(terms.training)
        self.scores = np.tile(terms.start, (rows, 1))
        self.risks = [terms.update(self.scores)]  # On the training rows, by the number of trees.
        self.own = category_block(
            table.categories, terms.slopes, terms.curvatures, terms.training, self.random
        )
        self.cuts = table.shared.cuts + self.own.cuts
        self.slots = slots_of(self.cuts)
        self.chosen: list[Array] = []
        self.leaves: list[Array] = []
        self._ridge = pace.ridge * (1.0 if risks[0].box is None else _KINKED_RIDGE)
        self._size = pace.share * terms.training.sum()

    @property
    def count(self) -> int:
        return len(self.leaves)

    def grow(self, count: int, deadline: float = math.inf) -> None:
        """Add so many trees, or fewer by the `deadline`. Their memory is then freed, as folds take turns."""
        rows = len(self.scores)
        outputs = min(_SKETCH, self.scores.shape[1])
        nodes = 2**self.pace.depth
        slots = len(self.slots.columns)
        growth = tree_splits.Growth(
            leaves=np.empty(rows, np.uint8),
            places=np.zeros(nodes, int),
            smaller=np.zeros(nodes, np.uint8),
            kept=np.empty(rows + 1, np.uint32),
            grouped=np.empty(rows, np.uint32),
            ends=np.zeros(nodes + 1, int),
            histograms=np.empty((nodes // 2, outputs, slots), np.int64),
            gains=np.empty(slots, np.float32),
            chosen=np.empty(self.pace.depth, int),
        )
        factors = np.empty(rows, np.float32)
        drawn = np.empty(rows + 1, np.uint32)
        packed = np.empty((outputs, rows), np.int64)
        for seed in self.random.integers(2**31, size=count).tolist():
            checkpoint()
            if time.monotonic() > deadline:
                return
            slopes, curvatures = self._sketch(seed)
            size = tree_rows.draw_rows(slopes, curvatures, self._size, seed, factors, drawn)
            unit, noise = tree_rows.quantize(slopes, curvatures, factors, packed)
            self._split(drawn[:size], packed, self._ridge * unit, noise, seed, growth)
            self._step(growth)

    def _sketch(self, seed: int) -> tuple[Array, Array]:
        slopes = self.terms.slopes
        curvatures = self.terms.curvatures
        if len(slopes) <= _SKETCH:
            return slopes, curvatures
        sums = np.random.default_rng(seed).normal(size=(_SKETCH, len(slopes))).astype(np.float32)
        return sums @ slopes, np.tile(curvatures.mean(axis=0), (_SKETCH, 1))

    def _split(
        self, rows: Array, packed: Array, ridge: float, noise: float, seed: int, growth: tree_splits.Growth
    ) -> None:
        """Choose a tree's splits, and find each row's leaf."""
        words = self.table.shared.words, self.own.words
        columns = self.table.shared.columns, self.own.columns
        slots = self.slots
        active = np.arange(len(slots.bounds) - 1)
        if len(active) > _FEWEST_WORDS:
            size = max(_FEWEST_WORDS, int(_WORD_SHARE * len(active)))
            active = np.sort(np.random.default_rng(seed).permutation(active)[:size])
        threads = min(free_threads(), len(active))
        if threads == 1 or len(rows) * len(active) * tree_splits.WORD < _THREADED_CELLS:
            tree_splits.grow_tree(words, columns, active, rows, packed, slots, ridge, noise, seed, growth)
            return
        for level in range(self.pace.depth):

            def scan(part: Array, level: int = level) -> None:
                tree_splits.scan_level(words, part, packed, slots, level, ridge, growth)

            tree_splits.group_rows(rows, level, growth)
            parallel_map(scan, np.array_split(active, threads))
            tree_splits.split_level(columns, active, slots, level, noise, seed, growth)

    def _step(self, growth: tree_splits.Growth) -> None:
        """Fit the leaves to all rows and add them, halved for as long as they raise the risk."""
        terms = self.terms
        signs = self.slots.signs[growth.chosen]
        values = tree_rows.fit_leaves(terms.slopes, terms.curvatures, growth.leaves, signs, self._ridge)
        values *= self.pace.learning_rate * terms.unit
        change = values
        for _ in range(_MOST_HALVINGS):
            tree_rows.add_leaves(change, growth.leaves, self.scores)
            risk = terms.update(self.scores)
            if risk <= self.risks[-1] * (1 + _UNSEEN_RISE):
                break
            values = values / 2
            change = -values
        self.risks.append(risk)
        self.chosen.append(growth.chosen.copy())
        self.leaves.append(values)

    def forest(self, count: int) -> Forest:
        """Return the first so many trees, with only the derived inputs that they use."""
        shape = count, self.pace.depth
        used, places = np.unique(np.array(self.chosen[:count], int), return_inverse=True)
        derived: list[Derived] = []
        inputs: dict[int, int] = {}
        table = np.empty((len(used), 4))
        for row, slot in enumerate(used):
            column = self.slots.columns[slot]
            cuts = self.cuts[column]
            if isinstance(cuts.source, int):
                inputs[column] = cuts.source
            elif column not in inputs:
                inputs[column] = self.table.width + len(derived)
                derived.append(cuts.source)
            table[row] = inputs[column], *cuts.interval(self.slots.lows[slot], self.slots.highs[slot])
        splits, lows, highs, gaps_outside = (column[places].reshape(shape) for column in table.T)
        leaves = np.array(self.leaves[:count]).reshape(count, 2**self.pace.depth, self.scores.shape[1])
        trees = splits.astype(np.int32), lows, highs, gaps_outside.astype(bool), leaves
        return Forest(self.table.width, tuple(derived), *trees, self.terms.start)
