"""A prediction as a graph of a few array operations, which each format then spells in its own way.

A node has `width` numbers for each row. Its operation is one of these:

    number, category, matrix            what is read from the table; a gap among numbers is NaN
    take                                the row of a constant table that a code names
    find                                a whole number's place among sorted keys, from 1 on, or else 0
    trees                               a sum of one leaf of each symmetric tree
    blank, within                       a gap in place of one number; of all those outside two limits
    curve                               polynomials between knots
    gap, fill                           1 for a gap and else 0; the number, or a constant in its gaps
    join, pick, times, total            nodes side by side; some columns; a matrix product; a sum of nodes
    largest, argmax                     over a node's columns; a tie goes to the first
    sub, mul, div, above, at_most, at_least, exp, log, abs, floor, sqrt, tanh
                                        one number at a time, with broadcasting
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array


@dataclass(frozen=True, eq=False)
class Node:
    """`inputs` are other nodes, and constants. Arithmetic on a table of constants is done at once."""

    operation: str
    inputs: tuple[Any, ...]
    width: int = 1

    __array_ufunc__ = None  # An array on the left then leaves the arithmetic to us.

    def __add__(self, other: Any) -> "Node":
        return total([self, other])

    def __sub__(self, other: Any) -> "Node":
        return each("sub", self, other)

    def __mul__(self, other: Any) -> "Node":
        return each("mul", self, other)

    def __truediv__(self, other: Any) -> "Node":
        return each("div", self, other)

    def __matmul__(self, matrix: Array) -> "Node":
        if self.operation == "take":
            return take(self.inputs[0], self.inputs[1] @ matrix)
        return Node("times", (self, np.asarray(matrix, dtype=float)), matrix.shape[1])

    def __getitem__(self, columns: int | slice) -> "Node":
        chosen = np.atleast_1d(np.arange(self.width)[columns])
        if self.operation == "take":
            return take(self.inputs[0], self.inputs[1][:, chosen])
        return self if len(chosen) == self.width else Node("pick", (self, chosen), len(chosen))


class Pieces(NamedTuple):
    """Polynomials before, between and after knots. `powers` of x − start go by piece, degree and column."""

    knots: Array
    starts: Array
    powers: Array


class TreeTables(NamedTuple):
    """Test t holds if the input `columns[t]` is outside its limits, and for a gap if `gaps_outside[t]`.

    `tests` are by tree and level, and give the bits of a row's leaf. `leaves` are by tree, leaf and output.
    """

    columns: Array
    lows: Array
    highs: Array
    gaps_outside: Array
    tests: Array
    leaves: Array


class Program(NamedTuple):
    """`outputs` starts with "prediction", which for a classifier is a position in `classes`.

    The table has so many `columns`. If it `may_lack` an answer, for a gap that nothing fills, that is NaN.
    """

    outputs: dict[str, Node]
    classes: Array | None = None
    columns: int = 1
    may_lack: bool = False


def each(operation: str, *inputs: Any) -> Node:
    """Apply an operation to each number of some nodes and rows of constants."""
    given = [one if isinstance(one, Node) else np.atleast_1d(np.asarray(one, dtype=float)) for one in inputs]
    return Node(
        operation, tuple(given), max(one.width if isinstance(one, Node) else len(one) for one in given)
    )


def take(code: Node, table: Array) -> Node:
    table = np.asarray(table, dtype=float).reshape(len(table), -1)
    return Node("take", (code, table), table.shape[1])


def find(key: Node, keys: Array) -> Node:
    return Node("find", (key, keys))


def join(nodes: Sequence[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else Node("join", tuple(nodes), sum(node.width for node in nodes))


def total(terms: Iterable[Any]) -> Node:
    """Add up nodes and constants. Tables that one code reads become one table."""
    tables: dict[Node, Array] = {}
    others = []
    for term in terms:
        if isinstance(term, Node) and term.operation == "take":
            tables[term.inputs[0]] = tables.get(term.inputs[0], 0) + term.inputs[1]
        else:
            others.append(term)
    merged = [*(take(code, table) for code, table in tables.items()), *others]
    return merged[0] if len(merged) == 1 else each("total", *merged)


def across(node: Node) -> Node:
    """Add up a node's columns."""
    return node @ np.ones((node.width, 1))


def at_most(node: Node, bound: Any) -> Node:
    return each("at_most", node, bound)


def at_least(node: Node, bound: Any) -> Node:
    return each("at_least", node, bound)


def leaves(nodes: Iterable[Node]) -> list[Node]:
    """Return the nodes that read the table for these."""
    seen = dict.fromkeys(nodes)
    waiting = list(seen)
    while waiting:
        unseen = [one for one in waiting.pop().inputs if isinstance(one, Node) and one not in seen]
        seen |= dict.fromkeys(unseen)
        waiting += unseen
    return [node for node in seen if isinstance(node.inputs[0], str)]


def mapped(x: Node, function: Callable[[Array], Array]) -> Node:
    """Return any function of a number that is taken from a table."""
    return take(x.inputs[0], function(x.inputs[1][:, 0]))


def singles(blocks: Iterable[Node]) -> list[Node]:
    """Return each column of some nodes by itself."""
    return [block[at] for block in blocks for at in range(block.width)]


def curve(x: Node, function: Callable[[Array], Array], knots: Array, degree: int) -> Node:
    """Return a function of one number, which is a polynomial between its knots and a line beyond them.

    The polynomials are read off the function's own values, so nothing here repeats how it is computed.
    """
    if x.operation == "take":
        return mapped(x, function)
    span = knots[-1] - knots[0] or 1.0
    starts = np.append(knots[0], knots)
    lengths = np.array([-span, *np.diff(knots), span])
    steps = (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2  # Chebyshev's, for accuracy.
    values = function((starts[:, None] + lengths[:, None] * steps).ravel()).reshape(
        len(starts), degree + 1, -1
    )
    powers = np.linalg.solve(np.vander(steps, increasing=True), values)
    for end in (0, -1):  # Rounding must not bend a line that goes on for ever.
        powers[end, 1], powers[end, 2:] = values[end, -1] - values[end, 0], 0
    powers /= np.where(lengths == 0, 1, lengths)[:, None, None] ** np.arange(degree + 1)[:, None]
    return Node("curve", (x, Pieces(np.asarray(knots, dtype=float), starts, powers)), powers.shape[2])
