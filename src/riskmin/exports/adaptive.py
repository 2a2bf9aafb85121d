"""The scores of a model on a learned adaptive kernel."""

import functools
import itertools
import operator
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.exports.nodes import Node, across, curve, each, join, take, total
from riskmin.kernels.adaptive import Axis, LearnedKernel
from riskmin.model.cells import GOLDEN_STEP, Cells, CellTree


class Embedded(NamedTuple):
    """The parts of a point of `LearnedKernel.embed`, one node a column."""

    coordinates: list[Node]
    codes: list[Node]
    radii: list[Node]
    trends: list[Node]


def embed(kernel: LearnedKernel, columns: list[Node]) -> Embedded:
    columns = list(columns)
    for start, stop in kernel.indicators:
        block = join(columns[start:stop])
        columns[start] = (Node("argmax", (block,)) + 1) * each("above", Node("largest", (block,)), 0.5)
    warps, radii, trends = (
        [_along(axis, columns[axis.column]) for axis in axes]
        for axes in (kernel.warps, kernel.radii, kernel.trends)
    )
    if kernel.mixing.size:
        mixed = join(warps) @ kernel.mixing
        warps += [mixed[at] for at in range(mixed.width)]
    return Embedded(warps, [columns[axis.column] for axis in kernel.radii], radii, trends)


def _along(axis: Axis, x: Node) -> Node:
    def function(values: Array) -> Array:
        return np.asarray(np.interp(values, axis.knots, axis.values))

    if x.operation == "take":
        return curve(x, function, axis.knots, 1)
    known = curve(each("fill", x, axis.knots[0]), function, axis.knots, 1)
    return total([known, each("gap", x) * (axis.gap - axis.values[0])])


def _cell(kernel: LearnedKernel, tree: CellTree, point: Embedded) -> Node:
    """Do as `CellTree.find` does."""
    coordinates = list(point.coordinates)
    for code, radius in zip(point.codes, point.radii, strict=True):
        turns = code * GOLDEN_STEP
        reach = each("sqrt", radius) if kernel.smooth else radius
        coordinates.append((turns - each("floor", turns) - 0.5) * reach * 4)
    rows = [*range(len(point.coordinates)), *(kernel.numbers + np.arange(len(point.codes)))]
    places = join(coordinates) @ tree.projection[rows]
    node = across(places) * 0
    for _ in range(tree.depth):
        beyond = each("above", across(places * take(node, tree.directions)), take(node, tree.thresholds))
        node = total([node * 2, 1, beyond])
    return node - len(tree.thresholds)


def learned_product(
    kernel: LearnedKernel, columns: list[Node], centres: Array, coefficients: Array, cells: Cells | None
) -> Node:
    """Return Σ coefficients·k(row, centre), over the embedded `centres` or those of the row's cell."""
    point = embed(kernel, columns)
    cell = None
    starts = np.array([0, len(centres)])
    if cells is not None:
        cell = _cell(kernel, cells.tree, point)
        starts = cells.starts
        centres = centres[cells.centres]
    spans = [slice(*ends) for ends in itertools.pairwise(starts)]
    longest = int(np.diff(starts).max())

    def in_cell(table: Array) -> Any:
        return table[0] if cell is None else take(cell, table)

    def own(values: Array) -> Any:
        """Give each cell as many centres as the largest has. The added ones have no coefficient."""
        return in_cell(np.array([np.pad(values[span], (0, longest - len(values[span]))) for span in spans]))

    steps = [x - own(centres[:, at]) for at, x in enumerate(point.coordinates)]
    steps = [step * step if kernel.smooth else each("abs", step) for step in steps]
    for at, (code, radius) in enumerate(zip(point.codes, point.radii, strict=True), kernel.numbers):
        differs = each("above", each("abs", code - own(centres[:, at])), 0.5)
        steps.append(differs * each("total", radius, own(centres[:, at + len(point.codes)])))
    distance = functools.reduce(operator.add, steps)  # One at a time, which keeps a runtime's memory small.
    distance = each("sqrt", distance) if kernel.smooth else distance
    shape = each("exp", distance * -1) * (distance + 1 if kernel.smooth else 1)
    if cell is None:
        local = shape @ (kernel.signal * coefficients)
    else:
        local = join([across(shape * own(kernel.signal * column)) for column in coefficients.T])
    slopes = np.array([centres[span, kernel.local :].T @ coefficients[span] for span in spans])
    return total([local, *(trend * in_cell(slopes[:, at]) for at, trend in enumerate(point.trends))])
