"""Half the deviance under a variance of μ^power, from Poisson's at 1 to gamma's at 2, for μ = exp(f).

With e = log(μ/y), a = power − 1 and b = 2 − power, it is  yᵇ·[(exp(be) − 1)/b + (exp(−ae) − 1)/a].
"""

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.base import Local, Loss, in_rows
from riskmin.losses.curvature import Curvature
from riskmin.losses.links import LARGEST_EXPONENT
from riskmin.losses.risk import Evaluation, Risk


def _targets(y: Array, power: float) -> Array:
    positive = np.where(y > 0, y, 1.0)
    scales = positive ** (2 - power)
    return np.array([np.log(positive), scales, scales * (y > 0)])


def _evaluate(targets: Array, power: float, f: Array, *out: Array) -> None:
    from riskmin._loops.likelihoods import power_deviance

    power_deviance(targets, float(power), LARGEST_EXPONENT, f, *out)


def evaluate_power(power: float, y: Array, f: Array) -> Local:
    return in_rows(lambda y, *rest: _evaluate(_targets(y, power), power, *rest), y, f)


class PowerRisk(Risk):
    """It takes the targets' logs and powers only once."""

    def __init__(self, loss: Loss, observed: Observed, total_weight: float, power: float) -> None:
        super().__init__(loss, observed, total_weight)
        self.power = power
        self._targets = _targets(observed.y, power)

    def evaluate(self, scores: Array) -> Evaluation:
        values, slopes, curvature = in_rows(
            lambda _, *rest: _evaluate(self._targets, self.power, *rest), scores, self.with_offset(scores)
        )
        return Evaluation(float(self.weights @ values), slopes, Curvature(self.weights, curvature))

    def escape_slopes(self, scores: Array) -> Array | None:
        """The slopes are in units of y^(2 − power)."""
        slopes = super().escape_slopes(scores)
        mean = np.average(self.observed.y, weights=self.weights)
        return None if slopes is None else slopes * mean ** (self.power - 1)
