"""How badly each row is fitted, and how far it moves the fit (McCullagh and Nelder 1989, chapter 12)."""

import warnings

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError, TableWarning
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.basis import gram
from riskmin.inference.fitted import Fitted
from riskmin.inference.leverage import Leverage
from riskmin.inference.outcomes import EstimatedTheta, Hazards
from riskmin.inference.projection import Projection

# The leverage of a second absorbed factor needs its indicators, up to these sizes: about a second and 200 MB.
_MOST_LEVELS = 2000
_MOST_CELLS = 20_000_000

_ROUNDING = 1e-9  # Of an eigenvalue or a leverage, which are at most about 1.


def diagnose_rows(fit: Fitted) -> dict[str, Array]:
    """Return the columns of the table. A row with a frequency stands for one of its copies."""
    if isinstance(fit, Hazards):
        return _of_hazards(fit)
    if not fit.has_hat_values or fit.quantile is not None:
        raise RiskminError(
            f"{fit.method} has no residuals of Pearson's and no leverage: compare `predict` with the outcome."
        )
    weights = fit.data.weights / fit.data.copies
    observed = fit.y if fit.classes is None else (fit.y + 1) / 2
    response = observed - fit.mean(fit.scores)[:, 0]
    slopes, information = fit.derivatives(expected=True)
    pearson = -slopes[:, 0] * np.sqrt(weights / np.maximum(information[:, 0, 0], np.finfo(float).tiny))
    leverage = _leverage(fit, information)
    dispersion = fit.dispersion if fit.family.dispersed else 1.0
    size = fit.parameters() - isinstance(fit, EstimatedTheta)
    rest = np.where(leverage < 1 - _ROUNDING, 1 - leverage, np.nan)  # Without such a row there is no fit.
    with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has no dispersion.
        distances = (pearson / rest) ** 2 * leverage / (dispersion * size)
    return {
        "response": response,
        "pearson": pearson,
        "deviance": np.sign(response) * np.sqrt(np.maximum(weights * fit.deviances(), 0)),
        "leverage": leverage,
        "cooks_distance": distances,
    }


def _leverage(fit: Fitted, information: Array) -> Array:
    leverage = Leverage(fit, information)
    if not isinstance(fit, Absorbed) or len(fit.factors) == 1:
        return leverage.hat_values()
    largest, *others = sorted(fit.factors, key=lambda each: -len(each.labels))
    levels = sum(len(each.labels) for each in others)
    masses = leverage.masses
    if levels > _MOST_LEVELS or levels * len(masses) > _MOST_CELLS:
        message = f"Gave NaN for the leverage, since the smaller absorbed factors have {levels:,} levels."
        warnings.warn(message, TableWarning, stacklevel=4)
        return np.full(len(masses), np.nan)
    indicators = np.vstack([each.codes == np.arange(len(each.labels))[:, None] for each in others]) * 1.0
    indicators /= np.sqrt(indicators @ masses)[:, None]
    Projection([largest.codes]).remove(indicators, masses)
    values, vectors = np.linalg.eigh(gram(indicators.T, masses))
    real = values > _ROUNDING
    roots = (vectors[:, real] / np.sqrt(values[real])).T @ indicators
    effects = np.einsum("ji,ji->i", roots, roots) + 1 / np.bincount(largest.codes, masses)[largest.codes]
    return np.asarray((leverage.values + masses * effects) / np.maximum(fit.data.copies, 1))


def _of_hazards(fit: Hazards) -> dict[str, Array]:
    """A row's events against those expected of it. Its pull on the fit is that of its score residuals."""
    slopes, curvature = fit.derivatives(expected=False)
    martingale = -slopes[:, 0]
    events = fit.y[:, -1]
    expected = np.maximum(events - martingale, np.finfo(float).tiny)
    weights = fit.data.weights / fit.data.copies
    deviances = -2 * (martingale + events * np.log(expected))
    tie = fit.tie(fit.basis.rank)
    scores = fit.gradients(slopes, False) @ tie * weights[:, None]
    moves = np.linalg.solve(tie.T @ (fit.hessian(curvature, False) + fit.prior.penalty) @ tie, scores.T).T
    return {
        "response": martingale,
        "pearson": martingale * np.sqrt(weights / expected),
        "deviance": np.sign(martingale) * np.sqrt(np.maximum(weights * deviances, 0)),
        "leverage": np.full(len(events), np.nan),
        "cooks_distance": (scores * moves).sum(axis=1) / fit.parameters(),
    }
