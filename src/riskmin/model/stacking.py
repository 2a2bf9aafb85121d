"""Stacking: weigh several models by the loss of their out-of-fold predictions (Breiman 1996).

    minimize  risk(Σⱼ wⱼ·predictionⱼ + intercepts) − log prior(w, intercepts)   over w ≥ least

The risk is in nats, and the prior is Gaussian, so it counts for less as the rows grow. With one model this
is a calibration.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.losses.risk import Risk

_OPTIONS = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 200}


class StackPrior(NamedTuple):
    """The weights are expected in the proportions of `shares`, which add up to 1, and never below `least`.

    The spreads are standard deviations: of a weight, of their sum around 1, and of an intercept's change.
    """

    shares: Array
    spread: float
    sum_spread: float = math.inf
    shift_spread: float = math.inf
    least: float = 0.0


class Stacked(NamedTuple):
    weights: Array
    intercepts: Array

    def scores(self, predictions: Array) -> Array:
        return np.asarray(predictions @ self.weights + self.intercepts)


def joint_risk(risks: Sequence[Risk], scores: Array) -> tuple[float, Array]:
    """Return the sum of some risks whose scores stand side by side, and its gradient in those."""
    value = 0.0
    gradients = []
    for risk, own in zip(risks, np.split(scores, len(risks), axis=1), strict=True):
        at = risk.evaluate(np.ascontiguousarray(own).reshape(risk.shape))
        value += at.value
        gradients.append(risk.weighted(at.slopes))
    return value, np.column_stack(gradients)


def stack(predictions: Array, risks: Sequence[Risk], prior: StackPrior, unit: float = 1.0) -> Stacked:
    """`predictions` are by row, output and model. `unit` is a change of the scores that matters."""
    from scipy.optimize import minimize

    rows, outputs, count = predictions.shape
    centre = predictions.mean(axis=0) @ prior.shares
    centred = predictions - centre[:, None]
    flat = centred.reshape(-1, count)
    size = max(unit, float(np.sqrt(np.mean(flat**2))))  # A shift of 1 then moves the scores as a weight does.
    shift_precision = (size / unit / prior.shift_spread) ** 2

    def objective(point: Array) -> tuple[float, Array]:
        weights = point[:count]
        shifts = point[count:]
        value, gradient = joint_risk(risks, centred @ weights + centre + size * shifts)
        unevenness = weights - prior.shares * weights.sum()
        pulls = unevenness / prior.spread**2
        excess = weights.sum() - 1
        value += (
            unevenness @ pulls + (excess / prior.sum_spread) ** 2 + shift_precision * shifts @ shifts
        ) / 2
        by_weight = gradient.ravel() @ flat + pulls - pulls @ prior.shares + excess / prior.sum_spread**2
        by_shift = size * gradient.sum(axis=0) + shift_precision * shifts
        return value / rows, np.append(by_weight, by_shift) / rows

    start = np.append(prior.shares, np.zeros(outputs))
    bounds = [(prior.least, None)] * count + [(None, None)] * outputs
    point = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=_OPTIONS).x
    weights = point[:count]
    return Stacked(weights, centre * (1 - weights.sum()) + size * point[count:])
