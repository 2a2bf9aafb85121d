"""The fit as a whole: its likelihood, and tests against the model that has no slopes."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg
from scipy.special import chdtrc

from riskmin._types import Array
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.basis import gram
from riskmin.inference.covariance import Covariance
from riskmin.inference.fitted import Fitted
from riskmin.inference.freedom import Wald
from riskmin.inference.weights import WeightKind


@dataclass(frozen=True, eq=False, repr=False)
class Goodness:
    """The figures under a regression table. NaN stands for one that does not exist."""

    log_likelihood: float
    penalized_log_likelihood: float
    aic: float
    bic: float
    r_squared: float
    within_r_squared: float
    df: float
    lr_statistic: float
    lr_p_value: float
    wald_statistic: float
    wald_p_value: float


def measure(fit: Fitted, covariance: Covariance, test: Wald) -> Goodness:
    """Return the figures, with the conventions of statsmodels: the variance of y is not a parameter."""
    df = len(_slopes(fit))
    loss = fit.total(fit.scores)
    null_loss = fit.null_total(fit.total)
    with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has an infinite likelihood.
        likelihood = _log_likelihood(fit, loss)
        explained = _explained(fit, loss, null_loss)
        penalized = math.nan
        within = math.nan
        ratio = 2 * (likelihood - _log_likelihood(fit, null_loss))
        if isinstance(fit, Absorbed):
            within = explained
            explained = _explained(fit, loss, fit.constant_total(fit.total))
    if fit.firth:  # The null model keeps the full penalty (Heinze and Schemper, 2002).
        penalized = -_firth_total(fit, fit.scores)
        ratio = 2 * (penalized + fit.null_total(partial(_firth_total, fit)))
    ratio = float(np.maximum(ratio, 0)) if df and not covariance.distrusts_likelihood else math.nan
    # A weighted sum of log densities is no likelihood.
    if fit.data.weight_kind is WeightKind.SAMPLING or not fit.has_likelihood:
        likelihood = penalized = ratio = math.nan
    # Times tell only as much as their events do (Volinsky and Raftery 2000).
    size = fit.data.count if fit.events is None else fit.events
    aic, bic = (cost * fit.parameters() - 2 * likelihood for cost in (2, math.log(size)))
    tests = (ratio, float(chdtrc(df, ratio)), test.statistic, test.p_value)
    return Goodness(likelihood, penalized, aic, bic, explained, within, df, *tests)


def wald_of_slopes(fit: Fitted, covariance: Covariance) -> Wald:
    """Test that all slopes are zero, unless the residuals cannot show the variance of some."""
    slopes = _slopes(fit)
    matrix = slopes @ covariance.matrix @ slopes.T
    lost = covariance.hollow or (covariance.lost & ~fit.basis.constant[fit.owners]).any()
    return covariance.freedom.of(slopes).wald(slopes @ fit.gamma, matrix * (np.nan if lost else 1))


def _slopes(fit: Fitted) -> Array:
    """Return, as rows, the functions of `gamma` that are zero in a model of constants."""
    basis = fit.basis
    if basis.level is None:
        return fit.untie(basis.rank)
    levels = np.kron(np.eye(fit.scores.shape[1]), basis.level) @ fit.tie(basis.rank)
    return np.asarray(scipy.linalg.null_space(levels).T @ fit.untie(basis.rank))


def _explained(fit: Fitted, loss: float, null_loss: float) -> float:
    if not fit.family.dispersed:
        loss = _log_likelihood(fit, loss)
        null_loss = _log_likelihood(fit, null_loss)
    return float(1 - np.divide(loss, null_loss))


def _firth_total(fit: Fitted, scores: Array) -> float:
    information = gram(fit.basis.columns, fit.data.weights * fit.information(scores[:, 0]))
    penalty = np.linalg.slogdet(information)[1] / 2 + fit.basis.log_volume
    return float(fit.total(scores) - fit.peaks(1.0) - penalty)


def _log_likelihood(fit: Fitted, loss: float) -> float:
    """Turn a total loss into a log-likelihood. As in R, the dispersion is then the mean deviance."""
    weights = fit.data.weights
    dispersion = 2 * loss / weights.sum() if fit.family.dispersed else 1.0
    return float(fit.peaks(dispersion) - (weights.sum() / 2 if fit.family.dispersed else loss))
