"""Half deviances with a log link, for counts and amounts that vary more than Poisson's."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from riskmin._names import check_number
from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.errors import RiskminError, setting
from riskmin.losses.base import Local, Loss, RowMean, refuse_targets
from riskmin.losses.likelihoods import Gamma, Likelihood, Poisson
from riskmin.losses.links import LARGEST_EXPONENT, LOG
from riskmin.losses.power import PowerRisk, evaluate_power
from riskmin.losses.risk import Risk

# Of the search for a conjugate's supremum. Its error is the step squared.
_MOST_STEPS = 30
_SETTLED = 1e-7

_LEAST_THETA = 1e-8
_LIKE_POISSON = 1e4  # At theta this many times the mean, the variance is Poisson's to four digits.


class _Dispersed(Likelihood):
    """It shares Poisson's link, its best constant, and its zeros, whose loss falls for ever."""

    link = LOG
    _positive_only = True

    def conjugate(self, y: Array, u: Array) -> Array:
        f = np.log(np.where(y > 0, y, 1))
        return np.asarray(self._slack(y, f, u) - self.value(y, f) + u * f)

    def _best_constant(self, y: Array, weights: Array) -> float:
        return Poisson()._best_constant(y, weights)

    def _escape(self, y: Array) -> Array:
        return Poisson()._escape(y)

    def _check_targets(self, y: Array, rows: Array | None) -> None:
        refuse_targets(y < 0, y, rows, f"{self.name!r} loss is for counts and amounts", "squared")
        if y.max() == 0:
            raise RiskminError("Every value in y is 0, so its mean has no finite log: check the target.")


@dataclass(frozen=True)
class Tweedie(_Dispersed):
    """Half the Tweedie deviance, for the mean μ = exp(f) and a variance in proportion to μ^power.

    Parameters
    ----------
    power : float
        From 1, which is Poisson's loss, to 2, which is gamma's. Between them y is an amount that may be
        exactly 0, such as a year's insurance claims.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMRegressor(Tweedie(1.3), penalty=None).fit([[0], [0], [1], [1]], [0, 3, 2, 7])
    >>> model.predict([[0], [1]]).round(6)
    array([1.5, 4.5])
    """

    name: ClassVar[str] = "tweedie"
    power: float = 1.5

    def __post_init__(self) -> None:
        check_number("power", self.power, 1, 2, closed=True)

    @property
    def _limit(self) -> Likelihood | None:
        return Poisson() if self.power == 1 else Gamma() if self.power == 2 else None

    def _evaluate(self, y: Array, f: Array) -> Local:
        return evaluate_power(self.power, y, f)

    def _slack(self, y: Array, f: Array, u: Array) -> Array | None:
        """The loss is a rising and a falling exponential, and any split of u between them bounds the slack.

        The best split is their slopes at f + t, where these differ by u. In logs that equation is convex or
        concave in t, so Newton's method converges.
        """
        if self._limit:
            return self._limit._slack(y, f, u)
        down = self.power - 1
        up = 2 - self.power
        zero = y == 0
        rising = up * f
        falling = np.log(np.where(zero, 1, y)) - down * f
        above = np.maximum(u, 0)
        below = np.maximum(-u, 0)
        t = np.zeros_like(f)
        for _ in range(_MOST_STEPS):
            left = np.exp(rising + up * t)
            right = np.exp(falling - down * t)
            rate = up * left / (left + below) + down * right / (right + above)
            step = np.log((left + below) / (right + above)) / rate
            t -= step
            if not (np.abs(step) > _SETTLED).any():
                break
        common = np.where(zero, 0, np.exp(np.where(u < 0, rising + up * t, falling - down * t)))
        rest = np.where(zero, np.where(u < 0, np.inf, 0), Poisson().value(common + below, falling) / down)
        return np.asarray(Poisson().value(common + above, rising) / up + rest)

    def _bind(self, observed: Observed, total_weight: float) -> Risk:
        return PowerRisk(self, observed, total_weight, self.power)

    def _check_targets(self, y: Array, rows: Array | None) -> None:
        if self.power == 2:
            Gamma()._check_targets(y, rows)
        super()._check_targets(y, rows)


def _theta_score(theta: float, y: Array, f: Array) -> Array:
    """Return the derivative in theta of each row's log-likelihood."""
    from scipy.special import digamma

    mean = LOG.mean(f)
    return np.asarray(
        digamma(y + theta) - digamma(theta) - np.log1p(mean / theta) + (mean - y) / (mean + theta)
    )


def _target(y: Array, f: Array) -> Array:
    return y


@dataclass(frozen=True)
class NegativeBinomial(_Dispersed):
    """Half the negative binomial deviance, for the mean μ = exp(f) and the variance μ + μ²/theta.

    Parameters
    ----------
    theta : float, optional
        By default it is estimated with the coefficients, by maximum likelihood. Either way the model has it
        as `theta_`. statsmodels' `alpha` is its inverse.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, counts = [[0], [0], [0], [1], [1], [1]], [0, 1, 8, 2, 5, 20]
    >>> round(rm.ERMRegressor(NegativeBinomial(), penalty=None).fit(X, counts).theta_, 2)
    1.02
    """

    name: ClassVar[str] = "negative_binomial"
    theta: float | None = None

    def __post_init__(self) -> None:
        if self.theta is not None:
            check_number("theta", self.theta, 0)

    @property
    def _unknown(self) -> str | None:
        return "theta" if self.theta is None else None

    @property
    def _theta(self) -> float:
        """An estimate starts from the geometric distribution."""
        return self.theta or 1.0

    def _evaluate(self, y: Array, f: Array) -> Local:
        theta = self._theta
        mean = LOG.mean(f)
        excess = np.minimum(f - np.log(np.where(y > 0, y, 1)), LARGEST_EXPONENT)
        surplus = np.where(y > 0, y * np.expm1(excess), mean)
        share = theta / (mean + theta)
        values = (y + theta) * np.log1p(surplus / (y + theta)) - y * excess
        return Local(values, share * surplus, (y + theta) * share * mean / (mean + theta))

    def _slack(self, y: Array, f: Array, u: Array) -> Array:
        # It is a binomial's, with y successes and theta failures at the log-odds f − log theta.
        theta = np.full_like(f, self._theta)
        scale = np.log(y + theta) - np.logaddexp(f, np.log(theta))
        return np.asarray(
            Poisson()._slack(y, scale + f, u) + Poisson()._slack(theta, scale + np.log(theta), -u)
        )

    def _estimated(self, mean_of: RowMean) -> tuple[Loss, list[str]]:
        from scipy.optimize import brentq

        def score(log_theta: float) -> float:
            return mean_of(partial(_theta_score, math.exp(log_theta)))

        least = math.log(_LEAST_THETA)
        most = math.log(_LIKE_POISSON * max(mean_of(_target), 1))
        here = math.log(self._theta)
        step = 1.0 if score(here) > 0 else -1.0
        while score(there := min(max(here + step, least), most)) * step > 0:
            if there in (least, most):
                note = (
                    "The counts vary no more than Poisson's do, so theta has no finite estimate and was held "
                    f"at {math.exp(there):.3g}: use {setting('loss', 'poisson')}."
                )
                return replace(self, theta=math.exp(there)), [note] * (there == most)
            here = there
            step = 2 * step
        return replace(self, theta=math.exp(brentq(score, here, there, xtol=1e-11))), []
