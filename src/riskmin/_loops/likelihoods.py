"""The value, slope and curvature of the commonest likelihoods, in one pass that vectorizes.

A call to the C library would not, so exp and log are series here, exact to rounding. See `lanes`.
"""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array

_ROUNDER = 1.5 * 2.0**52  # Adding it rounds a number, and leaves that in the low bits.
_LOG_TWO = 0.6931471803691238, 1.9082149292705877e-10  # In two parts, of which the first multiplies exactly.
_UNDERFLOW = -700.0


@jit()
def _exponential(x: float) -> tuple[float, float]:
    """Return exp(x) and exp(x) − 1, for x up to 700."""
    rounded = (_UNDERFLOW if x < _UNDERFLOW else x) * 1.4426950408889634 + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG_TWO[0] - k * _LOG_TWO[1]
    square = r * r
    even = 1 / 40320 + square * (1 / 3628800 + square * (1 / 479001600))
    even = 1 / 2 + square * (1 / 24 + square * (1 / 720 + square * even))
    odd = 1 / 5040 + square * (1 / 362880 + square * (1 / 39916800 + square * (1 / 6227020800)))
    odd = 1 / 6 + square * (1 / 120 + square * odd)
    power = float(np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64))
    rest = power * (r + square * (even + r * odd))
    return (0.0, -1.0) if x < _UNDERFLOW else (rest + power, rest + (power - 1.0))


@jit()
def _log1p(x: float) -> float:
    """Return log(1 + x) for x from 0 to 1: twice an inverse hyperbolic tangent, about 1 or about 2."""
    z = (x - 1.0 if x > 0.41 else x) / (x + 3.0 if x > 0.41 else x + 2.0)
    square = z * z
    fourth = square * square
    even = 1 / 5 + fourth * (1 / 9 + fourth * (1 / 13 + fourth * (1 / 17 + fourth * (1 / 21))))
    odd = 1 / 3 + fourth * (1 / 7 + fourth * (1 / 11 + fourth * (1 / 15 + fourth * (1 / 19))))
    return 2 * (z + z * square * (odd + square * even)) + (0.6931471805599453 if x > 0.41 else 0.0)


@jit()
def logistic(y: Array, f: Array, values: Array, slopes: Array, curvatures: Array) -> None:
    """Evaluate log(1 + exp(−y·f))."""
    for i in range(f.size):
        margin = y[i] * f[i]
        small = _exponential(-abs(margin))[0]
        likelier = 1.0 / (1.0 + small)
        values[i] = _log1p(small) - (0.0 if margin > 0.0 else margin)
        slopes[i] = -y[i] * (likelier if margin < 0.0 else small * likelier)
        curvatures[i] = small * likelier * likelier


@jit()
def multinomial(y: Array, f: Array, values: Array, slopes: Array, probabilities: Array) -> None:
    """Evaluate log Σₖ exp(fₖ) − y·f for each row. A row is too short to vectorize, so exp runs over all."""
    rows, classes = f.shape
    for i in range(rows):
        largest = f[i, 0]
        for k in range(1, classes):
            largest = max(largest, f[i, k])
        values[i] = 0.0
        for k in range(classes):
            probabilities[i, k] = f[i, k] - largest
            values[i] -= y[i, k] * probabilities[i, k]
    odds = probabilities.ravel()
    for entry in range(len(odds)):
        odds[entry] = _exponential(odds[entry])[0]
    for i in range(rows):
        total = 0.0
        for k in range(classes):
            total += probabilities[i, k]
        values[i] += np.log(total)
        for k in range(classes):
            probabilities[i, k] /= total
            slopes[i, k] = probabilities[i, k] - y[i, k]


@jit()
def power_deviance(
    targets: Array, power: float, cap: float, f: Array, values: Array, slopes: Array, curvatures: Array
) -> None:
    """Evaluate `losses.power`. The rows of `targets` are log y, yᵇ, and yᵇ again but with 0 for y = 0."""
    down, up = power - 1.0, 2.0 - power
    over_down, over_up = 1.0 / down if down else 0.0, 1.0 / up if up else 0.0
    linear = (up == 0.0) * 1.0 - (down == 0.0)  # The limit of a term whose exponent vanishes.
    logs, scales, positive = targets[0], targets[1], targets[2]
    for i in range(f.size):
        excess = f[i] - logs[i]
        rising, rise = _exponential(cap if up * excess > cap else up * excess)
        falling, fall = _exponential(cap if -down * excess > cap else -down * excess)
        rising, falling = scales[i] * rising, positive[i] * falling
        value = positive[i] * (rise * over_up + fall * over_down + linear * excess)
        values[i] = value if positive[i] > 0.0 else rising / up
        slopes[i] = positive[i] * (rise - fall) if positive[i] > 0.0 else rising
        curvatures[i] = up * rising + down * falling
