"""A forest's sum over its trees."""

from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.exports.nodes import Node, TreeTables, each, find, join, mapped, singles, take, total
from riskmin.trees.forest import Forest, Lookup, Ratio

_LARGEST = np.finfo(float).max


def forest_sum(forest: Forest, features: list[Node]) -> Node:
    """Return its scores without the intercepts."""
    inputs = _Inputs(forest, singles(features))
    used, places = np.unique(forest.splits, return_inverse=True)
    # The forests of a blend repeat their ratios, and all trees repeat their tests.
    nodes = [inputs.node(place) for place in used]
    distinct = {node: at for at, node in enumerate(dict.fromkeys(nodes))}
    splits = np.array([distinct[node] for node in nodes])[places]
    by_level = [table.ravel() for table in (splits, forest.lows, forest.highs, forest.gaps_outside)]
    tests, chosen = np.unique(np.column_stack(by_level), axis=0, return_inverse=True)
    columns, lows, highs, gaps_outside = tests.T
    tables = TreeTables(
        columns.astype(int), lows, highs, gaps_outside > 0, chosen.reshape(forest.splits.shape), forest.leaves
    )
    return Node("trees", (join(list(distinct)), tables), forest.leaves.shape[2])


class _Inputs:
    """Does as `Forest.inputs` does. The statistics of one pair of categories share one search for its key."""

    def __init__(self, forest: Forest, columns: list[Node]) -> None:
        self.forest = forest
        self.columns = columns
        self.ratios: dict[Ratio, Node] = {}
        self.searches: dict[tuple[int, ...], Node] = {}

    def node(self, place: int) -> Node:
        if place < self.forest.width:
            return self.columns[place]
        derived = self.forest.derived[place - self.forest.width]
        if isinstance(derived, Ratio):
            return self._ratio(derived)
        return self._lookup(derived)

    def _ratio(self, ratio: Ratio) -> Node:
        if ratio not in self.ratios:
            above, below = (self.columns[column] for column in ratio.columns)
            self.ratios[ratio] = each("within", above / each("blank", below, 0), -_LARGEST, _LARGEST)
        return self.ratios[ratio]

    def _lookup(self, lookup: Lookup) -> Node:
        codes = [self.columns[column] for column in lookup.columns]
        if len(codes) == 1 and codes[0].operation == "take":
            return mapped(codes[0], lambda levels: _values(lookup, (levels + 1) * lookup.strides[0]))
        name = _key_name(lookup)
        if name not in self.searches:
            alike = [own for own in self.forest.derived if isinstance(own, Lookup) and _key_name(own) == name]
            key = total((code + 1) * stride for code, stride in zip(codes, lookup.strides, strict=True))
            self.searches[name] = find(key, np.unique(np.concatenate([own.keys for own in alike])))
        search = self.searches[name]
        return take(search, np.append(lookup.default, _values(lookup, search.inputs[1])))


def _values(lookup: Lookup, keys: Array) -> Array:
    """Ask the lookup itself, as one of a single column that has these keys."""
    return replace(lookup, columns=(0,), strides=np.ones(1, int)).at(keys[:, None] - 1)


def _key_name(lookup: Lookup) -> tuple[int, ...]:
    return (*lookup.columns, *lookup.strides.tolist())
