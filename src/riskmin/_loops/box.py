"""A piecewise loss, evaluated from its conjugate."""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array


@jit()
def evaluate_box(
    target: Array, epsilon: float, quadratic: float, low: Array, high: Array, scores: Array
) -> Array:
    """Maximize u·(score − target) − ε|u| − q·u²/2 over [low, high]. At a kink, u is 0.

    Returns three rows: the maximum, the maximizer, and its derivative in the score.
    """
    out = np.empty((3, scores.size))
    values, slopes, curvatures = out[0], out[1], out[2]
    inverse = 1.0 / quadratic
    bend = inverse if quadratic > 0.0 else 0.0
    for i in range(scores.size):
        residual = scores[i] - target[i]
        excess = abs(residual) - epsilon
        shrunk = np.copysign(excess if excess > 0.0 else 0.0, residual)
        free = shrunk * inverse if excess > 0.0 else 0.0
        slope = free if free > low[i] else low[i]
        slope = slope if slope < high[i] else high[i]
        values[i] = slope * (shrunk - 0.5 * quadratic * slope)
        slopes[i] = slope
        curvatures[i] = bend if (slope == free) & (excess >= 0.0) else 0.0
    return out
