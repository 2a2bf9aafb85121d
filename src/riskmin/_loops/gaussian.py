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
    _prefetch_line,
    _store,
    _store_whole,
    _zero_strip,
    _zeros,
)
from riskmin._types import Array

_AHEAD = 4  # Rows. Their values take about as long as a line of memory needs to arrive.
RUN = 32  # So many terms of a sum are added in the points' precision, and then those sums in float64.
Factors = tuple[tuple[Array, ...], Array]  # For each sum the rows' factors, and zeros for the lanes of a run.
# (out, slots, first, factors): row i goes to out[slots[i], first:]. With factors, it is instead added to each
# row of `out`, times its factor in that sum.
Target = tuple[Array, Array, int, Factors | None]


@jit(allocates=False)
def _flush(runs: Array, out: Array, column: int) -> None:
    for line in range(len(runs)):
        run, total = runs[line], out[line, column:]
        for lane in range(min(run.size, total.size)):
            total[lane] += run[lane]
        _store_whole(run, 0, _zeros(run))


@jit(allocates=False)
def _expect(out: Array, slot: int, column: int, factors: Factors | None) -> None:
    if factors is None:
        _prefetch(out[slot], column)


@jit(allocates=False)
def _deliver(out: Array, slot: int, column: int, values: Any, factors: Factors | None, i: int) -> None:
    if factors is None:
        _store(out[slot], column, values)
    else:
        own, runs = factors
        for line in range(len(own)):
            _store_whole(runs[line], 0, _multiply_add(own[line][i], values, _load(runs[line], 0)))
        if i % RUN == RUN - 1 or i == own[0].size - 1:
            _flush(runs, out, column)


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
            _expect(out, slots[min(i + _AHEAD, tags.size - 1)], column, factors)
            total = _zeros(panel)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                total = _multiply_add(values[at], _load(panel, indices[at] * lanes), total)
            total = _gaussian(total, tags[i], _load(panel, panel.size - lanes))
            _deliver(out, slots[i], column, total, factors, i)


@jit(allocates=False)
def gaussian_dense(rows: Array, tags: Array, panels: Array, target: Target, sums: Array) -> None:
    """The same for an array. Six rows share each load from a panel (Goto and van de Geijn 2008).

    `sums` is room for their lanes. Meanwhile the next panel is fetched, since a few rows would wait for it.
    """
    out, slots, first, factors = target
    lanes, strip, last = LANE_BYTES // rows.itemsize, STRIP_BYTES // rows.itemsize, len(rows) - 1
    pace = -(-strip // (last // 6 + 1))  # Numbers of the next panel for each load from this one.
    for p in range(len(panels)):
        panel, column = panels[p], first + p * lanes
        ahead = panel.size
        for a in range(0, len(rows), 6):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            e, f = min(a + 4, last), min(a + 5, last)
            for i in range(a, f + 1):
                _expect(out, slots[i], column, factors)
            for lane in range(0, min(lanes, out.shape[1] - column), strip):
                sa = sb = sc = sd = se = sf = _zero_strip(panel)
                for k in range(rows.shape[1]):
                    _prefetch_line(panel, ahead)
                    ahead += pace
                    points = _load_strip(panel, k * lanes + lane)
                    sa, sb = _multiply_add(rows[a, k], points, sa), _multiply_add(rows[b, k], points, sb)
                    sc, sd = _multiply_add(rows[c, k], points, sc), _multiply_add(rows[d, k], points, sd)
                    se, sf = _multiply_add(rows[e, k], points, se), _multiply_add(rows[f, k], points, sf)
                for i, total in enumerate((sa, sb, sc, sd, se, sf)):
                    _store_whole(sums, i * lanes + lane, total)
            for i in range(a, f + 1):
                total = _gaussian(_load(sums, (i - a) * lanes), tags[i], _load(panel, panel.size - lanes))
                _deliver(out, slots[i], column, total, factors, i)


@jit(allocates=False)
def gaussian_of_products(tile: Array, left: Array, right: Array) -> None:
    """Replace tile[i, j] by exp(tile[i, j] − left[i] − right[j])."""
    for i in range(len(tile)):
        row = tile[i]
        for j in range(0, row.size, LANE_BYTES // row.itemsize):
            _store(row, j, _gaussian(_load_rest(row, j), left[i], _load_rest(right, j)))
