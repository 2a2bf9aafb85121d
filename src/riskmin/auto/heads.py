"""What the head of an automatic model learns from the blend's held-out scores."""

from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.auto.job import Job
from riskmin.data.observed import OutOfFold
from riskmin.losses.baseline import Baseline
from riskmin.losses.cox import CoxRisk
from riskmin.losses.links import IDENTITY, LOG
from riskmin.model import Function, Head
from riskmin.model.bounds import Bounds
from riskmin.model.class_heads import ClassHead, OrderedHead
from riskmin.model.heads import HazardHead, MeanHead
from riskmin.model.ranges import Ranges

_RATE_ROWS = 20_000  # Enough to find the largest rate that the model gives.


def raw_scores(job: Job, head: Head, scores: Array) -> Array:
    """Return what the head makes of the tested rows' scores, with their offsets."""
    raw = head.raw(scores, job.data.X[job.tested])
    return raw if job.data.offset is None else raw + job.data.offset[job.tested, None]


def _all_scores(job: Job, function: Function, scores: Array) -> Array:
    """Return a score for every row, so that no level or stratum is missed: out of fold where there is one."""
    everyone = np.empty(len(job.data.y))
    everyone[job.tested] = scores[:, 0]
    if len(untested := np.setdiff1d(job.all_rows, job.tested)):
        everyone[untested] = function.scores(job.data.X[untested])[:, 0]
    return everyone


def mean_head(job: Job, function: Function, scores: Array, times: Array) -> MeanHead:
    """`times` are the features along which a trend may go on."""
    data = job.data
    loss = job.task.loss
    head = MeanHead(loss)
    if loss.link in (IDENTITY, LOG):
        values = data.y
        if data.offset is not None and loss.link is LOG:
            # A count over a short exposure says little of a rate.
            values = loss.predict(function.scores(data.X[:_RATE_ROWS])[:, 0])
        elif data.offset is not None:
            values = data.y - data.offset
        head = replace(head, bounds=Bounds.learn(values, data.X, times, job.signs, loss.link is LOG))
    predictions = head.label(raw_scores(job, head, scores))
    order = np.arange(len(scores)) if data.time is None else np.argsort(data.time[job.tested], kind="stable")
    rows = job.tested[order]
    tested = data.observed.take(rows)
    out_of_fold = OutOfFold(
        **vars(tested), rows=rows, scores=predictions[order], in_time=data.time is not None
    )
    return replace(head, ranges=Ranges.learn(data.X, out_of_fold, data.y))


def class_head(job: Job, function: Function, scores: Array, costs: Array | None) -> ClassHead:
    """Return a head with probabilities, which under a likelihood the stacker has calibrated already."""
    head = job.task.head
    assert isinstance(head, ClassHead)
    if isinstance(head, OrderedHead):
        everyone = job.risks_of(job.all_rows)[0]
        head = replace(head, thresholds=-everyone.intercepts(_all_scores(job, function, scores), np.zeros(1)))
    if not head.has_probabilities:
        tested = job.data.observed.take(job.tested)
        head = replace(
            head, calibration=head.calibration_for(raw_scores(job, head, scores), tested.y, tested.weights)
        )
    return replace(head, costs=costs)


def hazard_head(job: Job, function: Function, scores: Array, in_days: bool) -> HazardHead:
    risk = job.risks_of(job.all_rows)[0]
    assert isinstance(risk, CoxRisk)
    return HazardHead(job.task.loss, Baseline.of(risk, _all_scores(job, function, scores), in_days))
