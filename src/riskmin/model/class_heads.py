"""The heads for classes: all at once, one against one, in an order, or inliers against outliers."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, cast

import numpy as np
from scipy import special

from riskmin._types import Array, Matrix
from riskmin.losses import Loss, Ordinal
from riskmin.losses.links import LOGIT
from riskmin.model.calibration import Calibration, by_class, coupled, led_by, pair_sides
from riskmin.model.combinations import Sum
from riskmin.model.function import Function
from riskmin.model.head import Head

_LEAST_PROBABILITY = 1e-150  # So that the odds of a pair stay finite.


@lru_cache(maxsize=4)
def _pairs_of(classes: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(classes), 2))


@dataclass(frozen=True)
class ClassHead(Head):
    """One of the `labels`. With a `calibration` the scores are its log-odds.

    With `costs`, which are those of missing each class, the label is the one of least expected cost.
    """

    labels: Array
    calibration: Calibration | None = None
    costs: Array | None = None

    @property
    def classes(self) -> Array:
        return self.labels

    @property
    def has_probabilities(self) -> bool:
        return self.calibration is not None or self.loss.has_probabilities

    @property
    def deciding(self) -> Calibration | None:
        """The calibration, unless it leaves scores and labels as they are."""
        if self.calibration is not None and self.calibration.decides:
            return self.calibration
        return None

    @property
    def scale(self) -> str:
        return "log-odds" if self.deciding or self.loss.link is LOGIT else "score"

    @cached_property
    def joint_loss(self) -> Loss | None:
        """The loss that takes over two classes at once, with a score for each, if there is one."""
        return self.loss._for_many_classes() if len(self.labels) > 2 else None

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The negative and positive class of each one-against-one subproblem."""
        return [] if self.joint_loss else _pairs_of(len(self.labels))

    def named_costs(self) -> dict[Any, float]:
        """Return the cost of missing each class, where that is not 1."""
        if self.costs is None:
            return {}
        costs = zip(self.labels.tolist(), self.costs.tolist(), strict=True)
        return {label: cost for label, cost in costs if cost != 1}

    def in_order(self, labels: Sequence[Any]) -> list[Any]:
        """Return a label for each of the classes, from the lowest class up if they have an order."""
        return list(labels)

    def count(self, y: Array) -> int:
        return max(len(self.pairs), 1)

    def part(self, y: Array, index: int) -> tuple[Array, Array | None]:
        if self.joint_loss:
            return np.eye(len(self.labels))[y], None
        negative, positive = self.pairs[index]
        signs = np.array([-1.0, 1.0]).take((y == positive).view(np.int8))
        if len(self.pairs) == 1:
            return signs, None
        return signs, np.flatnonzero((y == negative) | (y == positive))

    def output_names(self, labels: Sequence[object]) -> list[str]:
        if not self.pairs:
            return super().output_names(labels)
        return [f"{labels[positive]} against {labels[negative]}" for negative, positive in self.pairs]

    def calibration_for(self, raw: Array, y: Array, weights: Array) -> Calibration:
        """Return the calibration under which these held-out scores best fit their true classes."""
        if len(self.pairs) > 1 and not self.loss.has_probabilities:
            return Calibration.learn_from_pairs(raw, y, weights, len(self.labels))
        return Calibration.learn(self._uncalibrated(raw), y, weights)

    def explained(self, function: Function) -> Function:
        if len(self.pairs) > 1:
            return ClassScores(function, self)
        if calibration := self.deciding:
            return Sum.affine(function, calibration.slope, calibration.intercepts)
        return function

    def score(self, raw: Array) -> Array:
        if (calibration := self.deciding) is None:
            return self._uncalibrated(raw)
        if calibration.sharpness is None:
            return calibration.log_odds(self._uncalibrated(raw))
        return calibration.log_odds(coupled(calibration.sharpness * raw, len(self.labels)))

    def _uncalibrated(self, raw: Array) -> Array:
        classes = len(self.labels)
        if len(self.pairs) <= 1:
            return self.loss._score(raw)
        if self.loss.has_probabilities:
            wins = np.maximum(self.loss.probability(raw), _LEAST_PROBABILITY)
            defeats = np.maximum(self.loss.probability(-raw), _LEAST_PROBABILITY)
            return coupled(np.log(wins / defeats), classes)
        signs = pair_sides(classes)[2]
        # A class is the negative one against each later class.
        votes = (raw > 0) @ signs + np.arange(classes - 1, -1, -1)
        confidence = raw @ signs
        # The confidence breaks ties and never outweighs a vote.
        return np.asarray(votes + confidence / (3 * (np.abs(confidence) + 1)))

    def label(self, raw: Array) -> Array:
        scores = self.score(raw)
        if self.costs is not None:
            scores = by_class(scores) + np.log(self.costs)
        if scores.ndim == 1:
            return (scores > 0).astype(int)
        return np.asarray(scores.argmax(axis=1))

    def proba(self, raw: Array) -> Array:
        if not self.has_probabilities:
            return super().proba(raw)
        if self.calibration and not self.calibration.decides:
            unyielding = replace(self, calibration=replace(self.calibration, decides=True))
            return led_by(self.label(raw), unyielding.proba(raw))
        scores = self.score(raw)
        if scores.ndim > 1:
            return np.asarray(special.softmax(scores, axis=1))
        probability = special.expit if self.calibration else self.loss.probability
        return np.column_stack([probability(-scores), probability(scores)])

    def losses(self, raw: Array, y: Array) -> Array:
        if not self.pairs:
            return (self.joint_loss or self.loss).value(self.part(y, 0)[0], raw)
        total = np.zeros(len(y))
        for index in range(len(self.pairs)):
            signs, rows = self.part(y, index)
            own = slice(None) if rows is None else rows
            total[own] += self.loss.value(signs[own], raw[own, index])
        return total / (len(self.labels) - 1)


@dataclass(frozen=True)
class ClassScores(Function):
    """The score of each class, from a `function` that has one for each pair of classes."""

    function: Function
    head: ClassHead

    def scores(self, X: Matrix) -> Array:
        return self.head.score(self.function.scores(X))

    def work(self, width: int) -> float:
        return self.function.work(width)


@dataclass(frozen=True)
class OrderedHead(ClassHead):
    """Classes in an order, into which `thresholds` cut one score. `labels` need not be in that order.

    A raw score is the log-odds of being above one threshold. Inside a search each fold has its own.
    """

    thresholds: Array | None = None

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return []

    @property
    def scale(self) -> str:
        return "score" if len(self.labels) > 2 else super().scale

    @cached_property
    def ranks(self) -> Array:
        """Each class's place, from the lowest up."""
        levels = cast(Ordinal, self.loss).levels
        if levels is None:
            return np.arange(len(self.labels))
        return np.argsort(np.argsort([levels.index(label) for label in self.labels.tolist()]))

    @property
    def direction(self) -> int:
        """Of two classes, the function favours the higher and the score the second: −1 if those differ."""
        return int(self.ranks[1] - self.ranks[0])

    def in_order(self, labels: Sequence[Any]) -> list[Any]:
        return [labels[place] for place in np.argsort(self.ranks)]

    def part(self, y: Array, index: int) -> tuple[Array, None]:
        return self.ranks[y], None

    def raw(self, scores: Array, X: Matrix) -> Array:
        assert self.thresholds is not None
        return np.asarray(scores - self.thresholds)

    def explained(self, function: Function) -> Function:
        assert self.thresholds is not None
        if len(self.labels) > 2:
            return function
        return super().explained(Sum.affine(function, self.direction, -self.direction * self.thresholds))

    def _uncalibrated(self, raw: Array) -> Array:
        scores = self.loss._score(raw)
        if scores.ndim == 1:
            return self.direction * scores
        return scores[:, self.ranks]


@dataclass(frozen=True)
class OutlierHead(ClassHead):
    """−1 for an outlier and 1 for an inlier, which were learned from no target."""
