"""The curvature of a quantile loss, which is the density of the residuals at zero.

The loss itself has none, so a kernel estimates it, with the bandwidth of Hall and Sheather. Taken row by
row it gives Powell's sandwich, which allows the spread of y to vary with X. See Koenker (2005), Quantile
Regression, section 3.4.
"""

import numpy as np
from scipy.special import ndtri

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.losses.links import normal_density


def quantile_of_copies(values: Array, weights: Array, share: float) -> float:
    """Return NumPy's default quantile of the values, each repeated as often as its weight says."""
    order = np.argsort(values)
    ends = np.cumsum(weights[order])
    whole, fraction = divmod(share * (ends[-1] - 1), 1)
    places = np.minimum(np.searchsorted(ends, [whole, whole + 1], side="right"), len(values) - 1)
    return float(values[order[places]] @ [1 - fraction, fraction])


def densities(residuals: Array, weights: Array, quantile: float, alike: bool) -> Array:
    """Return each row's term of the density at zero or, if the rows are `alike`, one value for all."""
    count = weights.sum()
    z = ndtri(quantile)
    reach = (1.5 * (ndtri(0.975) * normal_density(z)) ** 2 / (2 * z * z + 1) / count) ** (1 / 3)
    while reach >= min(quantile, 1 - quantile):
        reach /= 2
    deviation = np.sqrt(weights @ (residuals - weights @ residuals / count) ** 2 / (count - 1))
    quartiles = quantile_of_copies(residuals, weights, 0.75) - quantile_of_copies(residuals, weights, 0.25)
    if quartiles <= 0:
        raise RiskminError(
            "Half of the residuals or more are equal, so they have no density and a quantile has no "
            "standard error: use a target with fewer ties, or another loss."
        )
    width = min(deviation, quartiles / 1.34) * (ndtri(quantile + reach) - ndtri(quantile - reach))
    if not alike:
        return np.asarray(normal_density(residuals / width) / width)
    # Epanechnikov's kernel, as in statsmodels.
    terms = 0.75 * np.maximum(1 - (residuals / width) ** 2, 0) / width
    return np.full(len(residuals), weights @ terms / count)
