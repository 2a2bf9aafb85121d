"""Gaussian kernel values  exp(x·x′ − tag − tag′),  in float32 or float64."""

from typing import Any

import numpy as np

from riskmin._jit import jit
from riskmin._loops.lanes import (
    LANE_BYTES,
    STRIP_BYTES,
    _gaussian,
    _load,
    _load_rest,
    _load_strip,
    _multiply_add,
    _prefetch,
    _store,
    _zero_strip,
    _zeros,
)
from riskmin._types import Array

_AHEAD = 4  # Rows. Their values take about as long as a line of memory needs to arrive.
# (out, slots, first, factors): row i goes to out[slots[i], first:], or is added there times factors[i].
Target = tuple[Array, Array, int, Array | None]


@jit(allocates=False)
def _deliver(row: Array, column: int, values: Any, factors: Array | None, i: int) -> None:
    if factors is not None:
        values = _multiply_add(factors[i], values, _load_rest(row, column))
    _store(row, column, values)


@jit(allocates=False)
def gaussian_rows(rows: tuple[Array, Array, Array], tags: Array, panels: Array, target: Target) -> None:
    """Send the values of CSR `rows` against the points of some panels to the target.

    A panel holds a point for each lane, transposed, and then their tags. It stays in the nearest cache.
    """
    (values, indices, starts), (out, slots, first, factors) = rows, target
    lanes = LANE_BYTES // panels.itemsize
    for p in range(len(panels)):
        panel, column = panels[p], first + p * lanes
        for i in range(tags.size):
            _prefetch(out[slots[min(i + _AHEAD, tags.size - 1)]], column)
            total = _zeros(panel)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                total = _multiply_add(values[at], _load(panel, indices[at] * lanes), total)
            total = _gaussian(total, tags[i], _load(panel, panel.size - lanes))
            _deliver(out[slots[i]], column, total, factors, i)


@jit(allocates=False)
def gaussian_dense(rows: Array, tags: Array, panels: Array, target: Target, sums: Array) -> None:
    """The same for an array. Six rows share each load from a panel (Goto and van de Geijn 2008).

    `sums` is room for their lanes.
    """
    out, slots, first, factors = target
    lanes, strip, last = LANE_BYTES // rows.itemsize, STRIP_BYTES // rows.itemsize, len(rows) - 1
    for p in range(len(panels)):
        panel, column = panels[p], first + p * lanes
        for a in range(0, len(rows), 6):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            e, f = min(a + 4, last), min(a + 5, last)
            for i in range(a, f + 1):
                _prefetch(out[slots[i]], column)
            for lane in range(0, min(lanes, out.shape[1] - column), strip):
                sa = sb = sc = sd = se = sf = _zero_strip(panel)
                for k in range(rows.shape[1]):
                    points = _load_strip(panel, k * lanes + lane)
                    sa, sb = _multiply_add(rows[a, k], points, sa), _multiply_add(rows[b, k], points, sb)
                    sc, sd = _multiply_add(rows[c, k], points, sc), _multiply_add(rows[d, k], points, sd)
                    se, sf = _multiply_add(rows[e, k], points, se), _multiply_add(rows[f, k], points, sf)
                for i, total in enumerate((sa, sb, sc, sd, se, sf)):
                    _store(sums, i * lanes + lane, total)
            for i in range(a, f + 1):
                total = _gaussian(_load(sums, (i - a) * lanes), tags[i], _load(panel, panel.size - lanes))
                _deliver(out[slots[i]], column, total, factors, i)


@jit(allocates=False)
def gaussian_of_products(tile: Array, left: Array, right: Array) -> None:
    """Replace tile[i, j] by exp(tile[i, j] − left[i] − right[j])."""
    for i in range(len(tile)):
        row = tile[i]
        for j in range(0, row.size, LANE_BYTES // row.itemsize):
            _store(row, j, _gaussian(_load_rest(row, j), left[i], _load_rest(right, j)))
