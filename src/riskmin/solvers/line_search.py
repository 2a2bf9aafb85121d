"""A search along a line for a convex objective, guided by its slope."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.losses import Local


class Trial(NamedTuple):
    """The objective and its slope at some length along the line."""

    length: float
    objective: float
    slope: float
    scores: Array
    local: Local


def search_line(
    evaluate: Callable[[float], Trial], objective: float, slope: float, accuracy: float, extend: bool = False
) -> Trial | None:
    """Return a point that lowers `objective` and has at most `accuracy` of `slope`; None if there is none.

    A full step is tried first, and taken if it still descends, unless `extend` allows longer ones.
    """
    low, low_slope, high, high_slope = 0.0, slope, np.inf, np.inf
    length, best = 1.0, None
    for _ in range(60):
        with np.errstate(over="ignore", invalid="ignore"):
            trial = evaluate(length)
        # Near the optimum a gain drowns in rounding, but a slope that is still negative proves it.
        rounding = abs(objective) * (1e-9 if trial.slope <= 0 else 1e-15)
        descends = trial.objective <= objective + 1e-4 * length * slope + rounding
        if descends and abs(trial.slope) <= -accuracy * slope:
            return trial
        if descends and trial.slope < 0:
            if high == np.inf and (not extend or length > 1e12):
                return trial
            low, low_slope, best = length, trial.slope, trial
        else:
            high, high_slope = length, trial.slope
        if high == np.inf:
            length *= 4
            continue
        if high - low < 0.02 * low:
            break
        share = low_slope / (low_slope - high_slope) if 0 < high_slope < np.inf else 0.1
        length = low + (high - low) * min(max(share, 0.2 if low else 0.1), 0.9)
    return best
