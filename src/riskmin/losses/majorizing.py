"""A curvature for each row that is safe to divide by, under any loss."""

import numpy as np

from riskmin._types import Array
from riskmin.losses.links import IDENTITY
from riskmin.losses.risk import Evaluation, Risk

# Of the typical distance from the targets. It is added to each, or a row on its kink would have all the say.
_SOFTENING = 0.5
_SAMPLE_ROWS = 500
_WILD = 10.0  # A distance counts as at most so many times the one that nine rows in ten stay within.


def targets_of(risk: Risk) -> Array | None:
    """Return the scores at which a loss that may have kinks or straight tails is least."""
    if risk.box is not None:
        return risk.box.target
    if risk.is_quadratic or risk.loss.task != "regression" or risk.loss.link is not IDENTITY:
        return None
    return np.asarray(risk.observed.y - risk.with_offset(np.zeros(1)))


def typical_distance(distances: Array, weights: Array) -> float:
    """Return the mean over the rows with weight, in which a few wild ones count for little."""
    step = 1 + len(distances) // _SAMPLE_ROWS
    sample = np.sort(distances[::step][weights[::step] > 0])
    cap = _WILD * sample[len(sample) * 9 // 10] if len(sample) else 0.0
    return float(weights @ np.minimum(distances, cap or np.inf) / (weights.sum() or 1))


def safe_curvatures(risk: Risk, scores: Array, at: Evaluation) -> Array:
    """Return the Hessian's diagonal `at` the scores. Where a loss is straight, a touching parabola's."""
    curvatures = at.curvature.values
    if risk.outputs > 1:  # They are the probabilities of a softmax.
        return np.asarray(curvatures * (1 - curvatures))
    if (targets := targets_of(risk)) is None:
        return curvatures
    distances = np.abs(scores - targets)
    softening = _SOFTENING * typical_distance(distances, risk.weights) or 1.0
    return np.asarray(np.maximum(curvatures, np.abs(at.slopes) / (distances + softening)))
