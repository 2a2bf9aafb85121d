"""The automatic fit: each member scores rows that it has not seen, and the stacker weighs them by that.

Every choice follows from the shape of the table, or from those held-out scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin._progress import progress_bar
from riskmin._types import Array
from riskmin.auto.job import Job
from riskmin.auto.members import Candidate, Member, MemberFit
from riskmin.auto.weighing import evidence_of
from riskmin.errors import RiskminError, setting
from riskmin.model.combinations import Sum
from riskmin.model.expansions import LinearFunction
from riskmin.model.function import Function
from riskmin.model.indicators import IndicatorFunction
from riskmin.model.records import MemberRecord, Objective
from riskmin.model.stacking import Stacked, StackPrior, joint_risk, stack
from riskmin.problem.certificate import Certificate, worst

# The prior's standard deviations: of a weight, of the weights' sum, and of a shift in typical residuals.
_SPREAD = 0.15
_SUM_SPREAD = 0.1
_SHIFT_SPREAD = 0.1

_LEAST_WEIGHT = 0.03  # A member with less is not worth fitting, storing and running.

# A blend must beat a readable member by what its weights gain by luck, and by a share of the loss.
_LUCKY_NATS = 2.0
_LEAST_GAIN = 0.001

_CENTRING_ROWS = 2000


class Blend(NamedTuple):
    """`scores` are those that the tested rows got out of fold. In `cross_fitted`, no choice has seen them."""

    function: Function
    members: tuple[MemberRecord, ...]
    certificate: Certificate | None
    objective: Objective | None
    scores: Array
    cross_fitted: Array


def usable_members(job: Job, members: Sequence[Member]) -> list[Member]:
    """Leave out those that cannot be monotone, and those that a table of this shape cannot afford."""
    obedient = [member for member in members if member.monotone or not job.signs.any()]
    if not obedient:
        raise RiskminError(
            f"None of these {setting('members')} can obey {setting('monotone')}: add 'trees' or 'additive'."
        )
    return [member for member in obedient if member.affords(job)] or obedient


def _weigh_members(job: Job, members: Sequence[Member], predictions: Array, mask: Array) -> Stacked:
    """Return a weight for each member, learned from the tested rows that the `mask` marks."""
    evidence = evidence_of(job, predictions, mask)
    priors = np.array([member.prior for member in members])

    def blend_of(chosen: Array) -> Stacked:
        prior = StackPrior(priors[chosen] / priors[chosen].sum(), _SPREAD, _SUM_SPREAD, _SHIFT_SPREAD)
        found = stack(predictions[mask][:, :, chosen], evidence.risks, prior, evidence.unit)
        return found._replace(weights=np.bincount(chosen, found.weights, len(members)))

    blend = blend_of(np.arange(len(members)))
    heavy = np.flatnonzero(blend.weights >= min(_LEAST_WEIGHT, blend.weights.max()))
    if len(heavy) < len(members):
        blend = blend_of(heavy)
    nats = evidence.nats(blend.scores(predictions[mask]))
    allowed = nats + _LUCKY_NATS + _LEAST_GAIN * min(nats, evidence.rows / 2)
    for place, member in enumerate(members):
        if member.readable and len(members) > 1:
            alone = blend_of(np.array([place]))
            if evidence.nats(alone.scores(predictions[mask])) <= allowed:
                return alone
    return blend


def _centred(job: Job, scores: Array) -> Array:
    """Where a common shift means nothing, as in Cox's model, the splits and members need not agree on it."""
    if not job.task.loss._couples_rows:
        return scores
    means = np.bincount(job.split_of, scores[:, 0]) / np.bincount(job.split_of)
    return np.asarray(scores - means[job.split_of, None])


def _cross_fitted(job: Job, members: Sequence[Member], predictions: Array, nested: Array) -> Array:
    """Return each split's scores under the weights that the other splits give."""
    scores = np.empty(predictions.shape[:2])
    for split in range(len(job.splits)):
        own = job.split_of == split
        scores[own] = _weigh_members(job, members, predictions, ~own).scores(nested[own])
    return scores


def _weighted_sum(job: Job, fits: Sequence[MemberFit], weights: Array, intercepts: Array) -> Function:
    function = Sum(tuple(fit.function for fit in fits), weights, intercepts)
    if job.task.loss._couples_rows:
        intercepts = intercepts - function.scores(job.data.X[:_CENTRING_ROWS]).mean(axis=0)
    first = fits[0].function
    if len(fits) > 1 or not (
        isinstance(first, IndicatorFunction) and isinstance(first.function, LinearFunction)
    ):
        return replace(function, intercepts=intercepts)
    line = first.function  # A linear model alone stays one, whose coefficients can be read.
    return replace(
        first,
        function=LinearFunction(weights[0] * line.coefficients, weights[0] * line.intercepts + intercepts),
    )


def _certificate(records: Sequence[MemberRecord]) -> Certificate | None:
    """Return the least convincing certificate of the convex fits, with all that it assumes or leaves out."""
    # Where no member beats a constant, the first is fitted all the same, and stays in with no weight.
    kept = [record for record in records if record.weight] or records[:1]
    proofs = {each.name: each.certificate for each in kept if each.certificate is not None}
    convex = {name: proof for name, proof in proofs.items() if proof.status != "unproven"}
    if not convex:
        return next(iter(proofs.values()), None)
    assumed = [each for proof in convex.values() if proof.assumes for each in proof.assumes.split("; ")]
    assumed += [f"the {each.name}, for which there is no bound" for each in kept if each.name not in convex]
    return replace(worst(list(convex.values())), assumes="; ".join(dict.fromkeys(assumed)))


def fit_blend(job: Job, members: Sequence[Member], progress: bool) -> Blend:
    with progress_bar("Fitting", 2 * len(members), progress) as advance:
        candidates: list[Candidate] = []
        for member in members:
            candidates.append(member.candidate(job))
            advance(1)
        return blend_candidates(job, members, candidates, advance)


def blend_candidates(
    job: Job, members: Sequence[Member], candidates: Sequence[Candidate], advance: Callable[[int], None]
) -> Blend:
    """Weigh the members' candidates, and finish those that get any weight."""
    predictions = np.stack([_centred(job, each.scores) for each in candidates], axis=2)
    stacked = _weigh_members(job, members, predictions, np.full(len(predictions), True))
    if not stacked.weights.any():  # Their scores may be wild, as where a split lacks a class.
        constants = [risk.best_constant for risk in job.risks_of(job.all_rows)]
        stacked = stacked._replace(intercepts=np.hstack(constants))
    kept = np.flatnonzero(stacked.weights).tolist() or [0]
    fits: dict[int, MemberFit] = {}
    for place in kept:
        fits[place] = candidates[place].finish()
        advance(len(members) // len(kept))

    scores = cross_fitted = stacked.scores(predictions)
    if len(job.splits) > 1:
        nested = np.stack([_centred(job, each.cross_fitted) for each in candidates], axis=2)
        cross_fitted = _cross_fitted(job, members, predictions, nested)
    mean_risks = job.risks_of(job.tested, float(job.data.weights[job.tested].sum()))
    records = tuple(
        MemberRecord(
            member.name,
            float(stacked.weights[place]),
            joint_risk(mean_risks, predictions[:, :, place])[0],
            fits[place].certificate if place in fits else None,
        )
        for place, member in enumerate(members)
    )
    function = _weighted_sum(job, list(fits.values()), stacked.weights[kept], stacked.intercepts)
    # The member that bends most describes the blend, so that "linear" means a linear model alone.
    described = next((fits[at] for at in kept if members[at].name == "kernels"), fits[kept[-1]])
    return Blend(function, records, _certificate(records), described.objective, scores, cross_fitted)
