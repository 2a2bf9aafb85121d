"""Whether the likelihood's own errors can be trusted. Poisson's and the binomial's fix the variance of y."""

import numpy as np
from scipy.special import chdtrc, ndtr

from riskmin._types import Array
from riskmin.inference.fitted import Fitted
from riskmin.inference.shares import Shares
from riskmin.inference.weights import WeightKind, is_whole
from riskmin.losses import Poisson

# The level of the tests for overdispersion. It is lax, since robust errors that were not needed cost little.
_LEVEL = 0.1
OVERDISPERSED = 1.5  # The likelihood's errors are then a fifth too small.


def has_fixed_variance(fit: Fitted) -> bool:
    return isinstance(fit, Shares) or isinstance(fit.loss, Poisson)


def likelihood_holds(fit: Fitted) -> bool:
    data = fit.data
    if data.weight_kind is WeightKind.SAMPLING:
        return False
    if not has_fixed_variance(fit):
        # Precisions have no scale of their own, so the likelihood must estimate one.
        return data.weight_kind is WeightKind.FREQUENCY or (fit.family.dispersed and fit.quantile is None)
    if isinstance(fit, Shares):
        counted = is_whole(data.weights) and bool((data.weights > 1).any())
    else:
        counted = is_whole(fit.y * data.weights / data.copies)
    return counted and not is_overdispersed(fit)


def is_overdispersed(fit: Fitted) -> bool:
    """Pearson's test counts all rows alike. Dean and Lawless's (1989) heeds the large ones."""
    copies = fit.data.copies
    left = fit.data.count - fit.parameters()
    squares, variances = _moments(fit)
    excess = copies @ (squares - variances * left / fit.data.count) / np.sqrt(2 * copies @ variances**2)
    return bool(min(chdtrc(left, fit.pearson), ndtr(-excess)) < _LEVEL)


def count_variances(fit: Fitted) -> Array:
    """Return each row's variance over the likelihood's, which grows with a count as in a mixture of rates."""
    if not has_fixed_variance(fit):
        return np.ones(len(fit.y))
    squares, variances = _moments(fit)
    growth = fit.data.copies @ (squares - variances) / (fit.data.copies @ variances**2)
    return np.asarray(1 + max(growth, 0) * variances)


def _moments(fit: Fitted) -> tuple[Array, Array]:
    """Return the squared score of one copy of each row, and what the likelihood expects of it."""
    slopes, information = fit.derivatives(expected=True)
    trials = fit.data.weights / fit.data.copies
    return (trials * slopes[:, 0]) ** 2, trials * information[:, 0, 0]
