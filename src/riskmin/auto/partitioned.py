"""The automatic model on rows that no process holds. Each member on each random shard is one task.

The first shard gets the ordinary fit: it settles how the columns are read, and its folds test the members.
The other shards add their own fits, and a member is the mean over all. Their scores of the tested rows count
too, unless a group, the future or a copy could have told them the answer. Then the stacker, the head and the
assessment follow as in memory, on a worker. The calling process gets only the model.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn import clone

from riskmin._types import Array
from riskmin.assessment.question import Question
from riskmin.auto.averaging import mean_fit
from riskmin.auto.blending import blend_candidates, usable_members
from riskmin.auto.fitting import CodedTable, Setup, job_of
from riskmin.auto.job import Job
from riskmin.auto.members import Candidate, Member, MemberFit
from riskmin.auto.shard_rows import check_worker_rows, default_worker_rows, joined, with_every_class
from riskmin.cluster.shards import RawCensus, Shards
from riskmin.cluster.source import Source, source_of
from riskmin.cluster.tasks import run_tasks, task, task_memory, task_slots
from riskmin.data.given import GivenRows
from riskmin.data.notes import Note
from riskmin.data.observed import Data
from riskmin.data.targets import declared_levels
from riskmin.errors import RiskminError, setting
from riskmin.model import Model
from riskmin.selection.task import Task
from riskmin.tables.coding import Coding
from riskmin.tables.identifiers import without_counters
from riskmin.tables.records import has_names
from riskmin.tables.times import read_times

if TYPE_CHECKING:
    from riskmin.auto.base import Automatic


class ShardedFit(NamedTuple):
    model: Model
    worker_rows: int
    shards: int


class _Brief(NamedTuple):
    """What the first shard tells the others. They score its `tested` rows if it `is_apart` from them."""

    coding: Coding
    levels: Array
    signs: Array
    task: Task
    members: list[str]
    tested: Data
    is_apart: bool


class _Shard(NamedTuple):
    """The `job` has weights with a mean of 1. `weight` is their total as they were given."""

    job: Job
    weight: float


class _ShardResult(NamedTuple):
    """A member's fit to a shard, and its scores of the tested rows as in a `Candidate`, if they count."""

    fit: MemberFit
    weight: float
    scores: Array | None = None
    cross_fitted: Array | None = None


def _first_shard(setup: Setup) -> _Shard:
    return _Shard(setup.job, float(setup.table.data.weights.sum()))


def _first_result(member: Member, brief: _Brief, shard: _Shard) -> _ShardResult | None:
    if member.name not in brief.members:
        return None
    candidate = member.candidate(shard.job)
    return _ShardResult(candidate.finish(), shard.weight, candidate.scores, candidate.cross_fitted)


def _further_result(member: Member, brief: _Brief, shard: _Shard | None) -> _ShardResult | None:
    if shard is None or member.name not in brief.members:
        return None
    fit = member.candidate(shard.job).finish()
    if not brief.is_apart:
        return _ShardResult(fit, shard.weight)
    scores = fit.function.scores(brief.tested.X)
    return _ShardResult(fit, shard.weight, scores, scores)


def _mean_candidate(results: list[_ShardResult]) -> Candidate:
    weights = np.array([result.weight for result in results])
    scoring = [result for result in results if result.scores is not None]
    shares = weights[: len(scoring)] / weights[: len(scoring)].sum()
    return Candidate(
        np.tensordot(shares, np.array([result.scores for result in scoring]), 1),
        np.tensordot(shares, np.array([result.cross_fitted for result in scoring]), 1),
        lambda: mean_fit([result.fit for result in results], weights / weights.sum()),
    )


def _is_apart(setup: Setup) -> bool:
    """Say whether the rows of other shards know nothing of the first shard's."""
    data = setup.job.data
    has_copies = len(data.y) < len(setup.table.data.y)
    return data.groups is None and data.time is None and not has_copies


def _has_variety(y: Array) -> bool:
    """Say whether some targets, or times with their events, could teach anything."""
    return bool(y[:, -1].any() if y.ndim > 1 else len(y) and (y != y[0]).any())


@dataclass(frozen=True)
class _Plan:
    """The steps of one fit, as tasks take them. `levels` are those of a target that declares an order."""

    estimator: "Automatic"
    members: list[Member]
    shards: Shards
    size: int
    levels: list[Any] | None
    question: Question | None

    def _rows(self, pieces: list[GivenRows | None]) -> GivenRows:
        return joined([piece for piece in pieces if piece is not None], self.levels)

    def set_up(self, pieces: list[GivenRows | None]) -> Setup:
        estimator = self.estimator
        given = self._rows(pieces)
        if self.shards.count == 1:
            return estimator._set_up(given, self.shards.seed)
        notes: list[str] = []
        if estimator.columns is None and has_names(given.X):
            kept = [] if estimator.time is None else [estimator.time]
            given = given._replace(X=without_counters(given.X, self.shards.edges[1], kept, notes))
        try:
            setup = estimator._set_up(given, self.shards.seed)
        except RiskminError as error:
            raise RiskminError(f"In a random shard of about {self.size:,} rows: {error}") from None
        return replace(setup, notes=notes + setup.notes)

    def brief(self, setup: Setup) -> _Brief:
        job = setup.job
        names = [member.name for member in usable_members(job, self.members)]
        tested = job.data.take(job.tested)
        return _Brief(setup.coding, job.levels, job.signs, job.task, names, tested, _is_apart(setup))

    def further_shard(self, number: int, brief: _Brief, pieces: list[GivenRows | None]) -> _Shard | None:
        """Read a shard as the first was read. One with nothing to teach is left out."""
        if all(piece is None for piece in pieces):
            return None
        estimator = self.estimator
        frame, observed = estimator._read(self._rows(pieces))
        data = estimator._usable_rows(frame, observed, [])
        if len(data.y) < len(frame):
            frame = frame[data.positions]
        data = replace(data, X=brief.coding.transform(frame, []))
        if estimator.time is not None:
            data = replace(data, time=read_times(frame, estimator.time))
        random = np.random.default_rng([self.shards.seed, number])
        if brief.tested.classes is not None:
            data = with_every_class(data, brief.tested, random)
        if not _has_variety(data.y):
            return None
        table = CodedTable(brief.coding, data, None, brief.signs)
        job = job_of(table, brief.levels, brief.task, int(random.integers(2**31)))[0]
        return _Shard(job, float(data.weights.sum()))

    def _notes(self, is_apart: bool) -> list[str]:
        shards = self.shards
        rows = self.shards.census.rows
        if shards.count == 1:
            return []
        notes = [
            f"The members are means over {shards.count} random shards of the {rows:,} rows, as "
            f"{setting('worker_rows', self.size)} allows. The first shard settled how the columns are read, "
            "and any counts in other notes are its own."
        ]
        if shards.edges[-1] < 1:
            notes.append(
                f"The shards hold {shards.edges[-1]:.1%} of the rows. To learn from more, raise "
                f"{setting('worker_rows')} as far as the workers' memory allows."
            )
        if not is_apart:
            notes.append(
                "Other shards hold the groups, the future or copies of the tested rows, so the error on new "
                "data is that of the first shard's fit. The mean over all shards should do a little better."
            )
        return notes

    def conclude(self, setup: Setup, brief: _Brief, results: list[list[_ShardResult | None]]) -> Model:
        """`results` are by member and shard."""
        members = []
        candidates = []
        for member, own in zip(self.members, results, strict=True):
            if member.name in brief.members:
                members.append(member)
                candidates.append(_mean_candidate([result for result in own if result is not None]))
        blend = blend_candidates(setup.job, members, candidates, lambda steps: None)
        edges = self.shards.edges
        elsewhere = round(self.shards.census.rows * (edges[-1] - edges[1])) if brief.is_apart else 0
        estimator = clone(self.estimator)
        estimator._conclude(setup, blend, self.question, elsewhere)
        model: Model = estimator.model_
        return replace(model, notes=(*map(Note.of, self._notes(brief.is_apart)), *model.notes))


def _fitted(plan: _Plan, source: Source, progress: bool) -> Model:
    setup = task("first-shard", plan.set_up, plan.shards.pieces(source, 0, after=[]))
    brief = task("brief", plan.brief, setup)
    shard = task("shard", _first_shard, setup)
    by_member = [[task(each.name, partial(_first_result, each), brief, shard)] for each in plan.members]
    by_shard = [[own[0] for own in by_member]]
    at_once = max(2, task_slots())
    for number in range(1, plan.shards.count):
        # A shard is read once an earlier one is done with, or the workers would fill up with rows.
        earlier = by_shard[number - at_once] if number >= at_once else []
        pieces = plan.shards.pieces(source, number, after=earlier)
        shard = task("shard", partial(plan.further_shard, number), brief, pieces)
        by_shard.append([])
        for member, own in zip(plan.members, by_member, strict=True):
            if number < member.most_shards:
                own.append(task(member.name, partial(_further_result, member), brief, shard))
                by_shard[-1].append(own[-1])
    steps = [step for own in by_member for step in own]
    model: Model = run_tasks(task("blend", plan.conclude, setup, brief, by_member), steps, progress)
    return model


def fit_on_shards(
    estimator: "Automatic", given: GivenRows, members: list[Member], seed: int, question: Question | None
) -> ShardedFit:
    """Return the model of an unfitted `estimator` on rows whose X is partitioned."""
    size = check_worker_rows(estimator.worker_rows)
    if given.strata is not None:
        raise RiskminError(
            f"A shard may lack a stratum, so {setting('strata')} need all rows in one process: leave them "
            "out, or fit on rows that memory holds."
        )
    source = source_of(given.X, given.y, given.weights, given.groups, given.offset)
    on_workers = clone(estimator).set_params(n_jobs=1, progress=False)
    census = RawCensus.of(source, on_workers._check_partition)
    size = size or default_worker_rows(census, task_memory())
    shards = Shards.of(census, size, seed)
    plan = _Plan(on_workers, members, shards, size, declared_levels(given.y), question)
    return ShardedFit(_fitted(plan, source, estimator.progress), size, shards.count)
