"""The stacker under the user's loss, which must first be put in nats."""

from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.auto.job import Job
from riskmin.losses.box import BoxRisk
from riskmin.losses.links import IDENTITY, HeadKind
from riskmin.losses.majorizing import safe_curvatures, typical_distance
from riskmin.losses.risk import Risk
from riskmin.model.stacking import Stacked, StackPrior, joint_risk, stack

_ROUNDED_KINK = 0.05  # Of a typical residual. The stacker needs a smooth risk.
_NEARLY_EXACT = 0.002  # Of the scores' variance. Less noise than this counts as this much.


class HeldOutEvidence(NamedTuple):
    """The `risks` of some tested rows in nats, and a change of their scores that matters."""

    risks: list[Risk]
    unit: float
    rows: int

    def nats(self, scores: Array) -> float:
        return joint_risk(self.risks, scores)[0]


def _dispersion(risks: list[Risk], scores: Array) -> float:
    """Return Pearson's estimate, the slopes' variance over their curvature. Wild rows have little say."""
    squares = curvature = 0.0
    for risk, own in zip(risks, scores.T, strict=True):
        at = risk.evaluate(own := np.ascontiguousarray(own))
        squares += float(risk.weights @ at.slopes**2)
        curvature += float(risk.weights @ safe_curvatures(risk, own, at))
    mean_curvature = curvature / sum(float(risk.weights.sum()) for risk in risks)
    return max(squares / (curvature or 1), _NEARLY_EXACT * mean_curvature * float(scores.var())) or 1.0


def evidence_of(job: Job, predictions: Array, mask: Array) -> HeldOutEvidence:
    """A loss that is no likelihood of its own is divided by the dispersion that the best model leaves."""
    rows = job.tested[mask]
    loss = job.task.loss
    risks = job.risks_of(rows)
    best = min(predictions[mask].transpose(2, 0, 1), key=lambda prediction: joint_risk(risks, prediction)[0])
    observed = job.data.observed.take(rows)
    # Uneven weights say less (Kish).
    dispersion = observed.weights @ observed.weights / observed.weights.sum()
    if not (loss.has_probabilities or loss.head is HeadKind.HAZARD):
        dispersion *= _dispersion(risks, best)
    unit = 1.0
    if loss.head is HeadKind.MEAN and loss.link is IDENTITY:
        distances = np.abs(observed.y - risks[0].with_offset(best[:, 0]))
        unit = max(typical_distance(distances, observed.weights), _NEARLY_EXACT * float(best.std())) or 1.0
    return HeldOutEvidence(
        [_smoothed(risk, unit) for risk in job.risks_of(rows, float(dispersion))], unit, len(rows)
    )


def _smoothed(risk: Risk, unit: float) -> Risk:
    if not isinstance(risk, BoxRisk) or risk.box.quadratic:
        return risk
    return risk.smoothed(_ROUNDED_KINK * unit, np.zeros(1))


def weigh(job: Job, predictions: Array, mask: Array, prior: StackPrior) -> Stacked:
    """Stack the `predictions` of those tested rows that the `mask` marks."""
    evidence = evidence_of(job, predictions, mask)
    return stack(predictions[mask], evidence.risks, prior, evidence.unit)
