"""Where records repeat in a table, new rows repeat them too. Each distinct row then gets a random effect:

    minimize  Σᵢ wᵢ·loss(yᵢ, f(x) + b) + ½·precision·b²   over the rows i whose features are x

The blend f is left as it is, so a row that repeats none is predicted as before. The precision is the one
under which each tested row is best predicted from its twins.
"""

from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.auto.blending import Blend
from riskmin.auto.job import Job
from riskmin.auto.weighing import evidence_of
from riskmin.data.observations import is_coarse
from riskmin.data.observed import Data
from riskmin.losses.links import IDENTITY
from riskmin.losses.majorizing import safe_curvatures
from riskmin.losses.risk import Risk
from riskmin.model.combinations import Sum
from riskmin.model.recall import Fingerprints, Recall

_FEWEST_TWINS = 20  # Fewer rows with a twin cannot show how far to trust one.
_FEWEST_REPEATED = 0.05  # Of the rows. Fewer gain too little to be worth keeping a trace of every row.
_FEWEST_SINGLE = 0.2  # Of the rows. A table in which nearly all have twins was multiplied, not drawn so.
_MOST_ROWS = 200_000  # The blend scores every distinct row once more.
_MOST_HEARD = 8  # Twins of a tested row. More would tell no more.
_PRECISIONS = np.geomspace(10, 0.003, 8)  # In typical rows' curvatures.
_LUCKY_NATS = 3.0

# The limit is on the scale of a link, where curvature soon changes.
_NEWTON_STEPS = 12
_LONGEST_STEP = 1.0


def _derivatives(risks: list[Risk], scores: Array) -> tuple[Array, Array]:
    """Return weighted slopes and curvatures, by row and output."""
    slopes = []
    curvatures = []
    for risk, own in zip(risks, np.split(scores, len(risks), axis=1), strict=True):
        own = np.ascontiguousarray(own).reshape(risk.shape)
        at = risk.evaluate(own)
        slopes.append(risk.weighted(at.slopes))
        curvatures.append(risk.weighted(safe_curvatures(risk, own, at)))
    return np.column_stack(slopes), np.column_stack(curvatures)


def _effects(risks: list[Risk], owners: Array, scores: Array, precision: float) -> Array:
    """Return the effect to add to each of the `scores`. The rows of the `risks` each speak for an owner."""
    loss = risks[0].loss
    longest = np.inf if loss.link is IDENTITY and loss.task == "regression" else _LONGEST_STEP
    effects = np.zeros(scores.shape)
    for _ in range(_NEWTON_STEPS):
        slopes, curvatures = _derivatives(risks, (scores + effects)[owners])
        gradient = precision * effects
        hessian = np.full(scores.shape, precision)
        np.add.at(gradient, owners, slopes)
        np.add.at(hessian, owners, curvatures)
        effects -= np.clip(gradient / hessian, -longest, longest)
    return effects


def _twins(kinds: Array, rows: Array) -> tuple[Array, Array]:
    """Return the other rows of the same kind as some `rows`, and for each the place of its twin there."""
    by_kind = np.argsort(kinds, kind="stable")
    sizes = np.bincount(kinds)
    starts = np.cumsum(sizes) - sizes
    owners, turns = np.nonzero(np.arange(_MOST_HEARD) < sizes[kinds[rows], None])
    others = by_kind[starts[kinds[rows[owners]]] + turns]
    is_other = others != rows[owners]
    return others[is_other], owners[is_other]


def _best_precision(job: Job, whole: Job, kinds: Array, scores: Array) -> float | None:
    """Return None unless twins improve the held-out `scores`. `whole` has the rows as the table has them."""
    tested = np.searchsorted(whole.data.positions, job.data.positions[job.tested])
    others, owners = _twins(kinds, tested)
    if not len(others):
        return None
    risks = whole.risks_of(others)
    precisions = _PRECISIONS * float(_derivatives(risks, scores[owners])[1].mean())
    evidence = evidence_of(job, scores[:, :, None], np.full(len(scores), True))
    nats = [evidence.nats(scores + _effects(risks, owners, scores, each)) for each in precisions]
    if not min(nats) < evidence.nats(scores) - _LUCKY_NATS:
        return None
    return float(precisions[np.argmin(nats)])


def _may_repeat(job: Job) -> bool:
    """Groups and time say that new rows are new, and an effect for one row would not be monotone."""
    data = job.data
    return data.groups is None and data.time is None and not (job.signs.any() or job.task.loss._couples_rows)


def with_repeats(blend: Blend, job: Job, data: Data, notes: list[str]) -> Blend:
    """`data` has the table's rows as they were given, of which the `job` may have merged some."""
    if not _may_repeat(job) or len(data.y) > _MOST_ROWS:
        return blend
    fingerprints = Fingerprints.learn(data.X)
    keys, distinct, kinds, sizes = np.unique(
        fingerprints.of(data.X), return_index=True, return_inverse=True, return_counts=True
    )
    twins = int(sizes[sizes > 1].sum())
    if twins < _FEWEST_TWINS or not _FEWEST_REPEATED <= twins / len(kinds) <= 1 - _FEWEST_SINGLE:
        return blend
    # In a table of few distinct values rows are alike by chance, and the members see all that there is.
    if is_coarse(data.X.T, distinct):
        return blend
    whole = replace(job, data=replace(data, weights=data.weights / data.weights.mean()))
    precision = _best_precision(job, whole, kinds, blend.scores)
    if precision is None:
        return blend
    fitted = blend.function.scores(data.X[distinct])
    recall = Recall(fingerprints, keys, _effects(whole.risks_of(whole.all_rows), kinds, fitted, precision))
    notes.append(
        f"{twins:,} of {len(kinds):,} rows equal another in every column, and tend to share its target. "
        "So a new row that equals a training row is moved towards that row's target."
    )
    return blend._replace(function=Sum((blend.function, recall), np.ones(2), np.zeros(fitted.shape[1])))
