"""Piecewise linear functions. On unsorted cells, NumPy's `interp` mispredicts every other branch."""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array

_RUN = 64  # Cells that are bisected in step, so that none waits for its own last comparison.


@jit()
def interpolate(cells: Array, knots: Array, values: Array, gap: float) -> None:
    """Overwrite each cell with the function's value: flat beyond the knots, and `gap` for NaN."""
    slopes = np.zeros(len(knots))
    for piece in range(len(knots) - 1):
        slopes[piece] = (values[piece + 1] - values[piece]) / (knots[piece + 1] - knots[piece])
    pieces = np.empty(_RUN, np.uint64)
    for start in range(0, len(cells), _RUN):
        run = cells[start : start + _RUN]
        pieces[:] = 0
        remaining = len(knots)
        while remaining > 1:
            half = np.uint64(remaining // 2)
            for place in range(len(run)):
                pieces[place] += half * (knots[pieces[place] + half] <= run[place])
            remaining -= remaining // 2
        for place in range(len(run)):
            own = pieces[place]
            within = min(max(run[place], knots[0]), knots[-1])
            run[place] = gap if np.isnan(run[place]) else slopes[own] * (within - knots[own]) + values[own]
