"""What inference needs to know of a loss beyond its derivatives: how the score gives the mean."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtr, ndtri

from riskmin._types import Array

Curve = Callable[[Array], Array]


@dataclass(frozen=True)
class Family:
    """A kind of regression. Each curve but `link` is a function of the score f."""

    title: str
    mean: Curve
    link: Curve  # The inverse of `mean`.
    slope: Curve  # The first derivative of `mean`,
    bend: Curve  # and the second.
    information: Curve  # The expected curvature of the loss.


def normal_density(f: Array) -> Array:
    return np.asarray(np.exp(-f * f / 2) / np.sqrt(2 * np.pi))


def _logistic_density(f: Array) -> Array:
    return np.asarray(expit(f) * expit(-f))


def _probit_information(f: Array) -> Array:
    """Return φ²/(Φ·(1 − Φ)) by its logarithm, since all three vanish in a tail."""
    return np.asarray(np.exp(-f * f - log_ndtr(f) - log_ndtr(-f)) / (2 * np.pi))


def _linear(title: str) -> Family:
    return Family(title, np.positive, np.positive, np.ones_like, np.zeros_like, np.ones_like)


FAMILIES = {
    "squared": _linear("Least squares"),
    "logistic": Family(
        "Logit",
        expit,
        logit,
        _logistic_density,
        lambda f: -np.tanh(f / 2) * _logistic_density(f),
        _logistic_density,
    ),
    "probit": Family(
        "Probit", ndtr, ndtri, normal_density, lambda f: -f * normal_density(f), _probit_information
    ),
    "poisson": Family("Poisson regression", np.exp, np.log, np.exp, np.exp, np.exp),
    "pinball": _linear("Quantile regression"),
    "absolute": _linear("Median regression"),
}
