"""What inference needs to know of a loss beyond its derivatives. A likelihood is one line of `FAMILIES`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from riskmin._types import Array
from riskmin.losses import (
    Absolute,
    Gamma,
    Logistic,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Pinball,
    Poisson,
    Probit,
    Squared,
    Tweedie,
)
from riskmin.losses.cox import Cox


def _unknown_peak(y: Array, dispersion: Any, loss: Any) -> Any:
    return np.nan


def _certain(y: Array, dispersion: Any, loss: Any) -> Any:
    return 0.0


def _normal_peak(y: Array, dispersion: Any, loss: Any) -> Any:
    return -np.log(2 * np.pi * dispersion) / 2


def _poisson_peak(y: Array, dispersion: Any, loss: Any) -> Any:
    return xlogy(y, y) - y - gammaln(y + 1)


def _gamma_peak(y: Array, dispersion: Any, loss: Any) -> Any:
    return -(np.log(dispersion) + 1) / dispersion - gammaln(1 / dispersion) - np.log(y)


def _negative_binomial_peak(y: Array, dispersion: Any, loss: Any) -> Any:
    theta = loss.theta
    return xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta) - betaln(y + 1, theta) - np.log(y + theta)


class Family(NamedTuple):
    """A kind of regression."""

    title: str
    # The log density of a y that is predicted exactly. The loss is measured from there, in units of the
    # dispersion.
    peak: Callable[[Array, Any, Any], Any] = _unknown_peak
    dispersed: bool = False  # The spread of y is estimated, and does not follow from its mean.


# By the exact class: a subclass may change the likelihood.
FAMILIES: dict[type, Family] = {
    Squared: Family("Least squares", _normal_peak, dispersed=True),
    Logistic: Family("Logit", _certain),
    Multinomial: Family("Multinomial logit", _certain),
    Probit: Family("Probit", _certain),
    Ordinal: Family("Ordered logit", _certain),
    Cox: Family("Cox regression", _certain),
    Poisson: Family("Poisson regression", _poisson_peak),
    Gamma: Family("Gamma regression", _gamma_peak, dispersed=True),
    Tweedie: Family("Tweedie regression", dispersed=True),
    NegativeBinomial: Family("Negative binomial regression", _negative_binomial_peak),
    Pinball: Family("Quantile regression", dispersed=True),
    Absolute: Family("Median regression", dispersed=True),
}
