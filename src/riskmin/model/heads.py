"""The heads for numbers and for times to an event, and the choice of a head by its loss."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.losses import HeadKind, Loss
from riskmin.losses.links import IDENTITY, LOG
from riskmin.model.bounds import Bounds
from riskmin.model.class_heads import ClassHead, OrderedHead
from riskmin.model.head import Head
from riskmin.model.ranges import Ranges

if TYPE_CHECKING:
    from riskmin.losses.baseline import Baseline

_SCALES = {IDENTITY: "prediction", LOG: "log of the prediction"}


@dataclass(frozen=True)
class MeanHead(Head):
    """A number for each column of y, through the loss's link, from scores that may be held to `bounds`."""

    bounds: Bounds | None = None
    ranges: Ranges | None = None

    @property
    def scale(self) -> str:
        return _SCALES.get(self.loss.link, "score")

    def count(self, y: Array) -> int:
        return 1 if y.ndim == 1 else int(y.shape[1])

    def part(self, y: Array, index: int) -> tuple[Array, None]:
        return y.reshape(len(y), -1)[:, index], None

    def raw(self, scores: Array, X: Matrix) -> Array:
        if self.bounds is None:
            return scores
        return self.bounds.apply(scores, X)

    def losses(self, raw: Array, y: Array) -> Array:
        outputs = range(raw.shape[1])
        return np.asarray(
            np.mean([self.loss.value(self.part(y, at)[0], raw[:, at]) for at in outputs], axis=0)
        )


@dataclass(frozen=True)
class HazardHead(Head):
    """A log hazard ratio, which the `baseline` turns into survival curves."""

    baseline: "Baseline | None" = None

    @property
    def scale(self) -> str:
        return "log hazard ratio"


def head_for(loss: Loss, classes: Array | None = None) -> Head:
    """Return the head that a loss declares, before it has learned anything from held-out scores."""
    if loss.head is HeadKind.MEAN:
        return MeanHead(loss)
    if loss.head is HeadKind.HAZARD:
        return HazardHead(loss)
    assert classes is not None
    if loss.head is HeadKind.ORDERED:
        return OrderedHead(loss, classes)
    return ClassHead(loss, classes)
