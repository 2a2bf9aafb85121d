"""The fit as a whole: its likelihood, and tests against the model that has no slopes."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import chdtrc, fdtrc, gammaln, xlogy

from riskmin._types import Array
from riskmin.inference.fitted import Fitted


@dataclass(frozen=True, eq=False, repr=False)
class Goodness:
    """The figures under a regression table. NaN stands for one that does not exist."""

    log_likelihood: float
    penalized_log_likelihood: float
    aic: float
    bic: float
    r_squared: float
    df: int
    lr_statistic: float
    lr_p_value: float
    wald_statistic: float
    wald_p_value: float


def measure(fit: Fitted, covariance: Array, freedom: float) -> Goodness:
    """Return the figures, with the conventions of statsmodels: the variance of y is not a parameter."""
    weights, rank = fit.data.weights, fit.basis.rank
    count, slopes = weights.sum(), rank - (fit.basis.level is not None)
    loss, null_loss = (
        np.dot(weights, fit.loss.value(fit.y, scores)) for scores in (fit.scores, _null_scores(fit))
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has an infinite likelihood.
        likelihood, null_likelihood = _log_likelihood(fit, loss), _log_likelihood(fit, null_loss)
        by_loss = fit.quantile is not None or fit.loss.name == "squared"
        r_squared = 1 - (np.divide(loss, null_loss) if by_loss else np.divide(likelihood, null_likelihood))
        penalized, ratio = math.nan, 2 * (likelihood - null_likelihood)
        wald = _wald(fit, covariance)
    if fit.firth:
        # The null model keeps the full penalty (Heinze and Schemper, 2002), which adds rank/2 to each class.
        penalized = _firth_likelihood(fit, fit.scores)
        ratio = 2 * (penalized - _firth_likelihood(fit, _null_scores(fit, rank / 2)))
    ratio = np.maximum(ratio, 0) if slopes else math.nan
    wald_p = chdtrc(slopes, wald) if math.isinf(freedom) else fdtrc(slopes, freedom, wald / max(slopes, 1))
    aic, bic = (cost * rank - 2 * likelihood for cost in (2, math.log(count)))
    figures = (float(likelihood), float(penalized), float(aic), float(bic), float(r_squared))
    return Goodness(*figures, slopes, float(ratio), float(chdtrc(slopes, ratio)), float(wald), float(wald_p))


def _null_scores(fit: Fitted, prior: float = 0.0) -> Array:
    """Return the best constant score, or zero for a model that cannot be constant."""
    weights = fit.data.weights
    if fit.basis.level is None:
        return np.zeros(len(weights))
    if fit.quantile is not None:
        return np.full(len(weights), np.quantile(fit.y, fit.quantile, weights=weights, method="inverted_cdf"))
    outcome = fit.y if fit.classes is None else fit.y > 0
    return fit.family.link(np.full(len(weights), (weights @ outcome + prior) / (weights.sum() + 2 * prior)))


def _log_likelihood(fit: Fitted, loss: float) -> float:
    """Turn a total loss into a log-likelihood."""
    weights, y = fit.data.weights, fit.y
    if fit.quantile is not None:
        return math.nan
    if fit.loss.name == "squared":
        return float(-weights.sum() / 2 * (np.log(4 * np.pi * loss / weights.sum()) + 1))
    if fit.loss.name == "poisson":  # The loss is measured from the likelihood of a perfect fit.
        return float(weights @ (xlogy(y, y) - y - gammaln(y + 1)) - loss)
    return -loss


def _firth_likelihood(fit: Fitted, scores: Array) -> float:
    columns, weights = fit.basis.columns, fit.data.weights
    information = (columns.T * (weights * fit.family.information(scores))) @ columns
    penalty = np.linalg.slogdet(information)[1] / 2 + fit.basis.log_volume
    return float(penalty - weights @ fit.loss.value(fit.y, scores))


def _wald(fit: Fitted, covariance: Array) -> float:
    """Return the χ² statistic for all slopes, or NaN if their covariance is singular (few clusters)."""
    basis = fit.basis
    slopes = np.eye(basis.rank) if basis.level is None else scipy.linalg.null_space(basis.level[None, :])
    values, vectors = np.linalg.eigh(slopes.T @ covariance @ slopes)
    if not len(values) or values[0] <= 1e-12 * values[-1]:
        return math.nan
    gamma = (fit.data.weights * fit.scores) @ basis.columns
    return float(np.sum((gamma @ slopes @ vectors) ** 2 / values))
