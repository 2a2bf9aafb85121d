"""Products with cubic splines of many columns, each cell given by its piece and its place in [0, 1] there.

A cubic is the four coefficients of the powers of the place.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array


@jit(allocates=False)
def locate(x: Array, knots: Array, pieces: Array, places: Array) -> None:
    """Write each value's piece and place. One beyond the knots is at their end. Gaps have a last piece."""
    last = knots.size - 1
    for i in range(x.size):
        value = x[i]
        if np.isnan(value):
            pieces[i], places[i] = last, 0.0
            continue
        piece = 0
        for k in range(1, last):
            piece += value >= knots[k]
        place = (value - knots[piece]) / (knots[piece + 1] - knots[piece])
        pieces[i], places[i] = piece, min(max(place, 0.0), 1.0)


@jit(allocates=False)
def add_cubics(pieces: Array, places: Array, table: Array, out: Array) -> None:
    """Add the sum of the splines to `out`, of outputs × rows. `table` is outputs × columns × pieces × 4."""
    for output in range(out.shape[0]):
        scores = out[output]
        for j in range(pieces.shape[0]):
            cubics, own, at = table[output, j], pieces[j], places[j]
            for i in range(scores.size):
                k, t = own[i], at[i]
                scores[i] += cubics[k, 0] + t * (cubics[k, 1] + t * (cubics[k, 2] + t * cubics[k, 3]))


@jit(allocates=False)
def sum_powers(pieces: Array, places: Array, weights: Array, table: Array) -> None:
    """Do the transpose: add each row's weight times the powers of its places to the table."""
    for output in range(weights.shape[0]):
        amounts = weights[output]
        for j in range(pieces.shape[0]):
            sums, own, at = table[output, j], pieces[j], places[j]
            for i in range(amounts.size):
                k, t, amount = own[i], at[i], amounts[i]
                square = amount * t * t
                sums[k, 0] += amount
                sums[k, 1] += amount * t
                sums[k, 2] += square
                sums[k, 3] += square * t


@jit(allocates=False)
def fill_cubics(pieces: Array, places: Array, cubics: Array, out: Array) -> None:
    """Write the functions of one column to `out`, of functions × rows. `cubics` is functions × pieces × 4."""
    for function in range(out.shape[0]):
        values, own = out[function], cubics[function]
        for i in range(values.size):
            k, t = pieces[i], places[i]
            values[i] = own[k, 0] + t * (own[k, 1] + t * (own[k, 2] + t * own[k, 3]))
