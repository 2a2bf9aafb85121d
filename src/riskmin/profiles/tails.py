"""How far beyond the values that were seen a new one from the same source may lie."""

import math

import numpy as np

from riskmin._types import Array

_TAIL_VALUES = 20  # Enough to measure a tail's scale, and few enough to be in the tail.
_FALSE_ALARMS = 0.002  # The share of ordinary rows that may pass any of the fences of one test.
_LEAST_SCALES = 0.5  # However many rows there were, a value just beyond them is no news.
_HEAVINESS = 0.2  # The shape of a generalized Pareto tail. Most real columns have a lighter one.
_LEAST_STEP = 0.25  # A tail of ties has no spread, so its scale is this share of a step between values.
_ROUNDING = 1e-6  # Of a value that has been through a float32.


def upper_fence(ordered: Array, fences: int) -> float:
    """Return a bound on values like these, which rise. There are so many `fences` to pass in all.

    A new value is the largest once in n + 1 times. A Pareto tail, whose scale is the mean excess of the
    largest values, says how much further one must go for that to be rare enough.
    """
    if len(ordered) < 2:
        return math.inf
    tail = ordered[-1 - min(_TAIL_VALUES, len(ordered) // 2) :]
    scale = float(np.mean(tail[1:] - tail[0]))
    if len(steps := np.diff(np.unique(ordered))) > 1:
        scale = max(scale, _LEAST_STEP * float(np.median(steps)))
    rarer = fences / (_FALSE_ALARMS * len(ordered))
    scales = max(_LEAST_SCALES, (rarer**_HEAVINESS - 1) / _HEAVINESS)
    return float(tail[-1] + scales * scale + _ROUNDING * abs(tail[-1]))
