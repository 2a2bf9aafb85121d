"""The uncertainty of predictions. An interval is made on the link's scale, to stay where a mean can be."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.covariance import Covariance
from riskmin.inference.fitted import Fitted
from riskmin.inference.weights import WeightKind
from riskmin.losses import Squared


def check_effects_are_known(fit: Fitted) -> None:
    if isinstance(fit, Absorbed):
        raise RiskminError(
            "Absorbed effects have no standard errors, so a prediction has none: write the factors as "
            "C(factor) before the |, or ask for marginal effects, which need none."
        )


def score_gradients(fit: Fitted) -> Array:
    """Return the derivatives of the coefficients in `gamma`, as scores × columns × gamma."""
    width = len(fit.coefficients)
    return np.asarray(fit.tie(width) @ fit.lift).reshape(fit.scores.shape[1], width, -1)


def uses(fit: Fitted, design: Array, marks: Array) -> Array:
    """Mark the rows of a design in which any of the marked coefficients has a part."""
    return np.asarray((design[:, fit.owners[marks]] != 0).any(axis=1))


def bands(
    fit: Fitted, covariance: Covariance, design: Array, scores: Array, level: float, of_outcome: bool
) -> dict[str, Array]:
    """Return `mean`, `se`, `low` and `high`, each as rows × predictions.

    `of_outcome` adds the spread of a new y around its mean.
    """
    gradients = design @ score_gradients(fit)
    variances = np.einsum("aig,big->iab", gradients @ covariance.matrix, gradients)
    if of_outcome:
        variances += _residual_variance(fit)
    variances[uses(fit, design, covariance.lost & fit.basis.identified[fit.owners])] = np.nan
    means = fit.mean(scores)
    jacobian = fit.jacobian(scores)
    errors = np.sqrt(np.maximum(np.einsum("ika,iab,ikb->ik", jacobian, variances, jacobian), 0))
    multiples = stdtrit(_freedom(fit, covariance, design), (1 + level) / 2)[:, None]
    if means.shape[1] == 1:
        half = multiples * np.sqrt(np.maximum(variances[:, 0], 0))
        return {"mean": means, "se": errors, "low": fit.mean(scores - half), "high": fit.mean(scores + half)}
    # One class among several has no score of its own, so its log odds serve.
    half = multiples * errors / np.maximum(means * (1 - means), np.finfo(float).eps)
    return {
        "mean": means,
        "se": errors,
        "low": expit(logit(means) - half),
        "high": expit(logit(means) + half),
    }


def _residual_variance(fit: Fitted) -> float:
    if not isinstance(fit.loss, Squared) or fit.data.weight_kind is WeightKind.PRECISION:
        raise RiskminError(
            "An interval for a new outcome is for least squares whose rows have one variance: ask for that "
            "of the mean, or use `predict_interval` of an estimator."
        )
    return fit.dispersion


def _freedom(fit: Fitted, covariance: Covariance, design: Array) -> Array:
    """Give each row the fewest degrees of freedom among its coefficients. Its own would cost a pass."""
    counts = np.full(len(design), float(covariance.freedom.count))
    known = fit.basis.identified[fit.owners] & ~covariance.lost
    for owner, count in zip(fit.owners, covariance.freedom.of(fit.lift).each(known), strict=True):
        counts[(design[:, owner] != 0) & (counts > count)] = count
    return counts
