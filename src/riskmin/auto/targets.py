"""What the kernels are fitted to: a number on several scales, or the indicators of the classes."""

from dataclasses import replace

import numpy as np
from scipy import optimize, sparse

from riskmin._types import Array, Matrix
from riskmin.model.maps import LogScales

_CROWD = 15  # With more, a batch of rows would hold too few of the other classes.
_WIDEST_SHIFT = 100.0  # In standard deviations. There a logarithm is as good as a line.
_LEAST_SHIFT = 0.05  # Of the mean distance from the lowest target, where that is not positive.
_ROUNDING = 1e-9  # A symmetric target must not be mirrored for the order in which its rows were added.
_HEADROOM = 0.25  # A logarithm's prediction may pass the largest target by this share of their range.


def indicators(y: Array, classes: int) -> Matrix:
    """Return a column for each class, or for the second of two."""
    if classes == 2:
        return y[:, None].astype(float)
    return sparse.csr_array((np.ones(len(y)), y, np.arange(len(y) + 1)), shape=(len(y), classes))


def sampling_shares(y: Array) -> Array:
    """Return each row's chance to be in a sample in which no class outnumbers the rest by over `_CROWD`."""
    sizes = np.bincount(y)
    return np.asarray(np.minimum(1, _CROWD * (len(y) - sizes) / sizes)[y])


def is_left_skewed(y: Array, weights: Array) -> bool:
    deviations = (y - np.average(y, weights=weights)) / np.ptp(y)
    moments = np.average([deviations**3, np.abs(deviations) ** 3], weights=weights, axis=1)
    return bool(moments[0] < -_ROUNDING * moments[1])


def choose_scales(y: Array) -> LogScales:
    """Return the logarithm that makes y most nearly symmetric, and one between that and y's own scale."""
    lowest = y.min()
    spread = y.std()
    above = (y - lowest) / spread

    def skewness(logarithm: float) -> float:
        values = np.log(above + np.exp(logarithm))
        return float(((values - values.mean()) ** 3).mean())

    # A positive target has an origin of its own, and the logarithm goes no nearer.
    nearest = lowest / spread if lowest > 0 else _LEAST_SHIFT * above.mean()
    low, high = np.log(np.clip([nearest, _WIDEST_SHIFT], 1e-12, _WIDEST_SHIFT))
    if skewness(low) >= 0:
        root = low
    elif skewness(high) <= 0:
        root = high
    else:
        root = optimize.brentq(skewness, low, high)
    shifts = (np.exp(root) + np.array([0, above.mean()])) * spread - lowest
    return LogScales(shifts, np.ones(2), float(y.max() + _HEADROOM * np.ptp(y)))


def unbiased(scales: LogScales, scores: Array, y: Array, weights: Array) -> LogScales:
    """Return the scales with the factors that make the mean of held-out predictions that of y."""
    predicted = weights @ (scales.back(scores)[:, 1:] + scales.shifts)
    return replace(scales, factors=weights @ (y[:, None] + scales.shifts) / predicted)
