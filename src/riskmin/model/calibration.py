"""Scores become probabilities by a logit with one slope and an intercept for each class.

    minimize  Σᵢ wᵢ·(cross-entropy of softmax(slope·scoresᵢ + intercepts) against row i's target)

For two classes this is Platt's method (1999). As there, a class of n rows has the target (n + 1)/(n + 2) and
not 1, so that the slope stays finite where the held-out scores separate the classes.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.likelihoods import Multinomial
from riskmin.model.stacking import Stacked, StackPrior, stack

# In log-odds for one standard deviation of the scores. Above 0, so that useless scores keep their order.
_LEAST_SLOPE = 1e-3
_SLOPE_SPREAD = 0.18  # By how much the slopes of several models are expected to differ, in the same units.
_ROUNDING = 1e-9  # A prediction that varies by no more than this share of its size says nothing.
LEAD = 1e-9  # Of a label over the classes that it pools with.
LARGEST_LOG_ODDS = 300
_SHARPNESSES = (1, 2, 4, 8, 16)  # The log-odds that a pair's typical score may stand for.


@dataclass(frozen=True)
class Calibration:
    """The map from scores to log-odds. Two classes have one score a row, and more have one a class.

    Where pairs of classes vote, their scores times `sharpness` are taken for log-odds and coupled first.
    Unless it `decides`, the model keeps its own scores and labels, and the probabilities yield to them.
    """

    slope: float
    intercepts: Array
    sharpness: float | Array | None = None
    decides: bool = True

    @classmethod
    def learn(cls, scores: Array, y: Array, weights: Array) -> "Calibration":
        """Fit to the scores of rows that the model had not seen. `y` holds the positions of their classes."""
        slopes, intercepts = calibrate(scores.reshape(len(scores), -1, 1), y, weights)
        return cls(float(slopes[0]), intercepts)

    @classmethod
    def learn_from_pairs(cls, raw: Array, y: Array, weights: Array, classes: int) -> "Calibration":
        """Fit to the scores of all pairs of classes, which say more than their votes do."""

        def trial(sharpness: float) -> tuple[float, Calibration]:
            found = cls.learn(scores := coupled(sharpness * raw, classes), y, weights)
            logs = special.log_softmax(found.log_odds(scores), axis=1)[np.arange(len(y)), y]
            return -float(weights @ logs), replace(found, sharpness=sharpness)

        typical = float(np.abs(raw).mean()) or 1.0
        return min((trial(each / typical) for each in _SHARPNESSES), key=lambda pair: pair[0])[1]

    @classmethod
    def flat(cls, y: Array, weights: Array, classes: int) -> "Calibration":
        """Give every row the shares of the classes."""
        logs = np.log(np.bincount(y, weights, classes) + weights.mean())
        return cls(0.0, np.diff(logs) if classes == 2 else logs)

    def log_odds(self, scores: Array) -> Array:
        return np.asarray(self.slope * scores + self.intercepts)


def calibrate(predictions: Array, y: Array, weights: Array) -> Stacked:
    """Return what turns predictions on any scale into log-odds. They are by row, output and model."""
    rows, outputs, count = predictions.shape
    wide = predictions if outputs > 1 else np.concatenate([np.zeros_like(predictions), predictions], axis=1)
    classes = wide.shape[1]
    shares = weights / weights.sum()
    means = np.tensordot(shares, wide, 1)
    spreads = np.sqrt(np.tensordot(shares, (wide - means).var(axis=1), 1))
    spreads[spreads <= _ROUNDING * np.abs(wide).max(axis=(0, 1))] = np.inf

    doubts = 1 / (np.bincount(y)[y, None] + 2.0)
    targets = np.where(y[:, None] == np.arange(classes), 1 - doubts, doubts / (classes - 1))
    base = np.tile(np.log(shares @ targets), (rows, 1))
    risk = Multinomial()._bind(Observed(targets, rows * shares, offset=base), 1.0)
    prior = StackPrior(np.full(count, 1 / count), _SLOPE_SPREAD, least=_LEAST_SLOPE)
    found = stack((wide - means) / spreads, [risk], prior)

    slopes = found.weights / spreads
    intercepts = base[0] + found.intercepts - means @ slopes
    return Stacked(slopes, np.diff(intercepts) if outputs == 1 else intercepts - intercepts.mean())


@lru_cache(maxsize=4)
def pair_classes(classes: int) -> tuple[Array, Array]:
    """Return each pair's negative class, and its positive one."""
    negative, positive = np.triu_indices(classes, 1)
    return negative, positive


@lru_cache(maxsize=4)
def pair_sides(classes: int) -> tuple[Array, Array, Array]:
    """Return indicators of each pair's negative and positive class, and the second less the first."""
    negative, positive = (np.eye(classes)[side] for side in pair_classes(classes))
    return negative, positive, positive - negative


def led_by(labels: Array, probabilities: Array) -> Array:
    """Return the nearest probabilities in which each row's label leads, by pooling it with any above it."""
    own = np.arange(probabilities.shape[1]) == labels[:, None]
    ordered = np.take_along_axis(probabilities, np.argsort(-probabilities - own, axis=1), axis=1)
    level = (ordered.cumsum(axis=1) / np.arange(1, own.shape[1] + 1)).max(axis=1, keepdims=True)
    pooled = np.where(own, level, np.minimum(probabilities, (1 - LEAD) * level))
    return np.asarray(pooled / pooled.sum(axis=1, keepdims=True))


def coupled(log_odds: Array, classes: int) -> Array:
    """Return each class's log-probability from the log-odds of all pairs.

    This is the formula of Price, Knerr, Personnaz and Dreyfus (1995).
    """
    (negative, positive, _) = pair_sides(classes)
    odds = np.exp(np.clip(log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    return np.asarray(special.log_softmax(-np.log1p(1 / odds @ positive + odds @ negative), axis=1))


def by_class(scores: Array) -> Array:
    """Return a column for each class."""
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
