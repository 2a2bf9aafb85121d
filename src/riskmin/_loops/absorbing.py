"""Loops that take absorbed effects out of a column. `inference/projection.py` states the problem.

A *group* is a level of the factor with the most levels. The levels of all other factors are numbered
together, and `levels[row]` lists a row's. A *cell* is the rows of a group that share all of theirs. The cells
of group g are `starts[g]` to `starts[g + 1]`.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._loops.lanes import _multiply_add, _sources, _store
from riskmin._types import Array

BLOCK = 4  # Columns that share a walk through the cells. They fill one vector register.
_zero_block, _load_block = _sources(8 * BLOCK)


@jit()
def group_sums(values: Array, weights: Array, groups: Array, size: int) -> Array:
    sums = np.zeros(size)
    for row in range(values.size):
        sums[groups[row]] += weights[row] * values[row]
    return sums


@jit()
def subtract_means(values: Array, weights: Array, groups: Array, totals: Array) -> Array:
    """Centre the values within each group, in place, and return the means."""
    means = group_sums(values, weights, groups, totals.size)
    for group in range(totals.size):
        means[group] /= totals[group]
    for row in range(values.size):
        values[row] -= means[groups[row]]
    return means


@jit()
def level_sums(values: Array, weights: Array, levels: Array, size: int) -> tuple[Array, float]:
    """Return each level's weighted sum of the values, and their weighted sum of squares."""
    sums, squares = np.zeros(size), 0.0
    for row in range(values.size):
        squares += weights[row] * values[row] ** 2
        for factor in range(levels.shape[1]):
            sums[levels[row, factor]] += weights[row] * values[row]
    return sums, squares


@jit()
def subtract_effects(values: Array, levels: Array, effects: Array) -> None:
    for row in range(values.size):
        for factor in range(levels.shape[1]):
            values[row] -= effects[levels[row, factor]]


@jit()
def find_cells(groups: Array, sizes: Array, levels: Array, size: int) -> tuple[Array, Array, Array]:
    """Return `starts`, each cell's levels, and each row's cell, counted from 1.

    A group of one cell links no levels. It is left out, and its rows get cell 0.
    """
    rows, factors = levels.shape
    places, order = np.zeros(sizes.size, np.int64), np.empty((rows, 2), np.uint32)
    for group in range(1, sizes.size):
        places[group] = places[group - 1] + sizes[group - 1]
    for row in range(rows):  # A row's first level travels with its number, which spares a look-up.
        order[places[groups[row]], 0], order[places[groups[row]], 1] = row, levels[row, 0]
        places[groups[row]] += 1
    starts, cells = np.zeros(sizes.size + 1, np.int64), np.empty((rows, factors), np.uint32)
    owners, latest = np.empty(rows, np.uint32), np.zeros(size, np.int64)
    linking = count = 0
    for group in range(sizes.size):
        first, members = count, order[places[group] - sizes[group] : places[group]]
        for at in range(len(members)):
            row, lead = members[at, 0], members[at, 1]
            # Only the latest cell with this row's first level is tried. A cell in two parts does no harm.
            owner = latest[lead]
            same = owner > first
            for factor in range(1, factors):
                same = same and cells[owner - 1, factor] == levels[row, factor]
            if not same:
                cells[count, 0] = lead
                for factor in range(1, factors):
                    cells[count, factor] = levels[row, factor]
                count += 1
                owner = latest[lead] = count
            owners[row] = owner
        if count > first + 1:
            linking += 1
            starts[linking] = count
        else:
            count, latest[cells[first, 0]] = first, 0
            for row in members[:, 0]:
                owners[row] = 0
    return starts[: linking + 1], cells[:count], owners


@jit(allocates=False)
def schur_product(
    effects: Array, starts: Array, cells: tuple[Array, ...], weights: Array, out: Array
) -> None:
    """Give each cell its effects, centre these within groups, and add each level's weighted sum to `out`.

    Both are levels × `BLOCK`: a walk through the cells takes no longer for that many columns than for one.
    `cells` has their levels of each factor. Being a tuple, it has a length that the compiler knows.
    """
    for group in range(starts.size - 1):
        total, mass = _zero_block(effects), 0.0
        first, end = np.uint64(starts[group]), np.uint64(starts[group + 1])
        for cell in range(first, end):
            for levels in cells:
                total = _multiply_add(weights[cell], _load_block(effects, BLOCK * levels[cell]), total)
            mass += weights[cell]
        for cell in range(first, end):
            centred = _multiply_add(-1 / mass, total, 0.0)
            for levels in cells:
                centred = _multiply_add(1.0, _load_block(effects, BLOCK * levels[cell]), centred)
            for levels in cells:
                at = BLOCK * levels[cell]
                _store(out, at, _multiply_add(weights[cell], centred, _load_block(out, at)))


@jit()
def eliminate(starts: Array, cells: Array, weights: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """Factor, roughly, the Laplacian of the graph that joins each group to the levels of each factor.

    The groups go first, then the levels in the order of their numbers. Eliminating a vertex should join all
    its neighbours to each other. A random tree with that expectation stands in, so edges never multiply.
    Return each level's inverse pivot, and its later neighbours with their shares, as rows of a CSR matrix.
    """
    factors = cells.shape[1]
    # An edge is kept in a linked list at its earlier end. Those not in use form a list too.
    heads, following = np.full(size, -1), np.arange(1, cells.size + 1)
    ends, strengths, unused = np.empty(cells.size, np.int64), np.empty(cells.size), 0
    ties, near, running = np.zeros(size), np.empty(size, np.int64), np.empty(size)
    inverses, bounds, neighbours, shares = np.zeros(size), np.zeros(size + 1, np.int64), [0], [0.0]
    state = np.uint64(0)
    for vertex in range(-(starts.size - 1) * factors, size):
        count = 0
        if vertex < 0:
            group, factor = divmod(-1 - vertex, factors)
            for cell in range(starts[group], starts[group + 1]):
                count = _tie(cells[cell, factor], weights[cell], ties, near, count)
        while vertex >= 0 and heads[vertex] >= 0:
            edge = heads[vertex]
            count = _tie(ends[edge], strengths[edge], ties, near, count)
            heads[vertex], following[edge], unused = following[edge], unused, edge
        _sort(near[:count], ties)
        total = 0.0
        for at in range(count):
            total += ties[near[at]]
            running[at] = total
        for at in range(count - 1):  # Each neighbour draws a heavier one, with odds as their weights.
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's.
            heavier = total - running[at]
            drawn, other = running[at] + heavier * (state / 2.0**64), at + 1
            other += np.searchsorted(running[other : count - 1], drawn)
            edge, unused = unused, following[unused]
            earlier, ends[edge] = min(near[at], near[other]), max(near[at], near[other])
            strengths[edge] = ties[near[at]] * (heavier / total)
            following[edge], heads[earlier] = heads[earlier], edge
        for at in range(count):
            if vertex >= 0:
                neighbours.append(near[at])
                shares.append(ties[near[at]] / total)
            ties[near[at]] = 0.0
        if vertex >= 0:  # The last level of a connected set has no neighbour, and its effect stays 0.
            inverses[vertex], bounds[vertex + 1] = 1 / total if count else 0.0, bounds[vertex] + count
    return inverses, bounds, np.array(neighbours)[1:], np.array(shares)[1:]


@jit()
def _tie(level: int, weight: float, ties: Array, near: Array, count: int) -> int:
    """Add an edge to the neighbours `near[:count]`, and return their new count."""
    if ties[level] == 0 and weight > 0:
        near[count] = level
        count += 1
    ties[level] += weight
    return count


@jit()
def _sort(items: Array, keys: Array) -> None:
    """Shell's sort by `keys[item]`. Most lists are short, and `argsort` would allocate for each."""
    gap = items.size
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for start in range(gap, items.size):
            item, at = items[start], start
            while at >= gap and keys[items[at - gap]] > keys[item]:
                items[at] = items[at - gap]
                at -= gap
            items[at] = item


@jit(allocates=False)
def substitute(values: Array, inverses: Array, bounds: Array, neighbours: Array, shares: Array) -> None:
    """Solve with the factor from `eliminate`, in place. The values are levels × `BLOCK`."""
    for level in range(len(values)):
        value = _load_block(values, BLOCK * level)
        for at in range(bounds[level], bounds[level + 1]):
            place = BLOCK * neighbours[at]
            _store(values, place, _multiply_add(shares[at], value, _load_block(values, place)))
    for level in range(len(values) - 1, -1, -1):
        value = _multiply_add(inverses[level], _load_block(values, BLOCK * level), 0.0)
        for at in range(bounds[level], bounds[level + 1]):
            value = _multiply_add(shares[at], _load_block(values, BLOCK * neighbours[at]), value)
        _store(values, BLOCK * level, value)


@jit()
def peel(levels: Array, kept: Array, light: Array) -> Array:
    """Mark the `light` rows that are alone in a level, or come to be. `levels` is factors × rows."""
    factors, rows = levels.shape
    sizes = np.zeros((factors, levels.max() + 1), np.int64)
    sums, peeled = np.zeros_like(sizes), np.zeros(rows, np.bool_)  # The sum of one row's number names it.
    for factor in range(factors):
        for row in range(rows):
            if kept[row]:
                sizes[factor, levels[factor, row]] += 1
                sums[factor, levels[factor, row]] += row
    waiting = [sums.flat[at] for at in range(sizes.size) if sizes.flat[at] == 1]
    while waiting:
        row = waiting.pop()
        if light[row] and not peeled[row]:
            peeled[row] = True
            for factor in range(factors):
                level = levels[factor, row]
                sizes[factor, level] -= 1
                sums[factor, level] -= row
                if sizes[factor, level] == 1:
                    waiting.append(sums[factor, level])
    return peeled
