"""Boosted trees: the mean of a few forests on all rows, as long as the splits' held-out loss was falling.

Two variants are tried where they may do better. Trees are flat beyond their rows and need many steps for a
slope, so they also start from a line that is nearly as good. And where deep trees soon overfit, shallow ones
are grown too. The held-out rows choose one of these, or the mean of two.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.auto.job import Job
from riskmin.auto.members.base import Candidate, Member, MemberFit
from riskmin.auto.members.linear import plain_lines
from riskmin.hypotheses.trees import Trees
from riskmin.model.combinations import Sum
from riskmin.model.function import Function
from riskmin.model.records import Objective
from riskmin.penalties import Ridge
from riskmin.problem import Certificate
from riskmin.trees.booster import NO_BOUND, BinnedTable, Booster
from riskmin.trees.forest import average_forests
from riskmin.trees.pace import ROUND, Pace, Schedule, grow_while_gaining

# Long steps on small samples. In a blend the kernels make up for much of what they miss.
_QUICK = Schedule(rates=(0.06, 0.15, 0.3, 0.35), shares=(0.6, 0.3, 0.2, 0.1))

# Shorter steps on larger samples than that: about 1% less error for three times the work.
_SLOWER = 0.4
_WIDER = 2.0
_MOST_SHARE = 0.7

_SLOWEST = 0.04
_MOST_TREES = (100, 2000)  # One a row, within these. Without noise the held-out loss would fall for ever.
# With more rows or columns, one forest at the quick pace is nearly as good as several slow ones.
_LARGE_ROWS, _LARGE_COLUMNS = 200_000, 1000

# With more outputs a tree's leaves cost more than its splits, and rows times outputs are limited.
_FEW_OUTPUTS = 10
_MOST_SCORES = 10**6

_NEARLY = 1.5  # Times the trees' held-out loss. A line that is worse is seldom a good start.
_SOON = 200  # Trees. A loss that stops falling within so many is mostly noise.

# Shallow trees have so many levels fewer, and take longer steps.
_SHALLOWER = 3
_BOLDER = 1.5

_LONGER = 1.15  # All rows bear more trees than the four fifths of a split.
_SHORT_FOREST = 500  # Trees. Four forests are averaged if they are this short, and else two.


class _Variant(NamedTuple):
    """A `pace`, and the line that each split's trees start from, if any."""

    pace: Pace
    lines: Sequence[Function] = ()


class _Tried(NamedTuple):
    """The best number of `trees`, and each split's `scores` there and at the number best for the others."""

    variant: _Variant
    trees: int
    scores: list[Array]
    cross_fitted: list[Array]


def _is_large(job: Job) -> bool:
    return len(job.data.y) > _LARGE_ROWS or len(job.levels) > _LARGE_COLUMNS


def _pace(job: Job) -> Pace:
    pace = _QUICK.pace(len(job.data.y))
    if _is_large(job):
        return pace
    share = min(_MOST_SHARE, _WIDER * pace.share)
    return pace._replace(learning_rate=max(_SLOWEST, _SLOWER * pace.learning_rate), share=share)


def _less(job: Job, line: Function | None) -> Job:
    """Return the job of what a line leaves to be explained."""
    if line is None:
        return job
    return replace(job, data=replace(job.data, y=job.data.y - line.scores(job.data.X)[:, 0]))


def _try(job: Job, table: BinnedTable, variant: _Variant) -> _Tried:
    splits = range(len(job.splits))
    tests = [test for _, test in job.splits]
    lines: Sequence[Function | None] = variant.lines or [None] * len(splits)
    starts = [line.scores(job.data.X[test]) if line else 0.0 for line, test in zip(lines, tests, strict=True)]

    def begin(split: int) -> Booster:
        risks = _less(job, lines[split]).fold_risks(job.splits[split].train)
        return Booster(table, risks, variant.pace, [job.seed, split])

    boosters = parallel_map(begin, splits)
    curve: list[Array] = []

    def held_out_loss() -> float:
        curve.append(job.split_losses([boosters[at].scores[tests[at]] + starts[at] for at in splits]))
        return float(curve[-1].sum())

    def scores_at(rounds: int, split: int) -> Array:
        return boosters[split].forest(ROUND * rounds).scores(job.data.X[tests[split]]) + starts[split]

    grow_while_gaining(boosters, held_out_loss, int(np.clip(len(job.data.y), *_MOST_TREES)))
    best, by_split = job.choices(np.array(curve))
    scores = [scores_at(best, split) for split in splits]
    cross_fitted = [scores[at] if own == best else scores_at(own, at) for at, own in enumerate(by_split)]
    return _Tried(variant, ROUND * best, scores, cross_fitted)


def _other_variants(job: Job, plain: _Tried) -> Iterator[_Variant]:
    pace = plain.variant.pace
    if job.task.loss._is_quadratic and not job.levels.all():
        lines = plain_lines(job, [train for train, _ in job.splits])
        scores = [line.scores(job.data.X[test]) for line, (_, test) in zip(lines, job.splits, strict=True)]
        if job.split_losses(scores).sum() <= _NEARLY * job.split_losses(plain.scores).sum():
            yield _Variant(pace, lines)
    if plain.trees <= _SOON:
        shallow = pace._replace(depth=pace.depth - _SHALLOWER, learning_rate=_BOLDER * pace.learning_rate)
        yield _Variant(shallow)


def _forests_each(job: Job, trials: Sequence[_Tried]) -> int:
    if _is_large(job):
        return 1
    return 4 if len(trials) == 1 and trials[0].trees <= _SHORT_FOREST else 2


def _refit(job: Job, table: BinnedTable, trials: Sequence[_Tried]) -> MemberFit:
    """Return the mean of the trials' variants, each grown on all rows from several seeds."""
    line = plain_lines(job, [job.all_rows])[0] if any(trial.variant.lines for trial in trials) else None
    each = _forests_each(job, trials)

    def grow(number: int) -> Booster:
        trial = trials[number // each]
        risks = _less(job, line if trial.variant.lines else None).fold_risks(job.all_rows)
        booster = Booster(table, risks, trial.variant.pace, [job.seed, len(job.folds) + number])
        booster.grow(round(_LONGER * trial.trees))
        return booster

    boosters = parallel_map(grow, range(each * len(trials)))
    forests = [booster.forest(booster.count) for booster in boosters]
    parts: list[Function] = [average_forests(forests[at : at + each]) for at in range(0, len(forests), each)]
    if line is not None:
        parts.append(line)
    function = parts[0]
    if len(parts) > 1:
        function = Sum(tuple(parts), np.full(len(parts), 1 / len(trials)), np.zeros(job.outputs))
    first = boosters[0]
    hypothesis = Trees(
        count=max(first.count, 1), depth=first.pace.depth, learning_rate=first.pace.learning_rate
    )
    risk = float(np.mean([booster.risks[-1] for booster in boosters]))
    objective = Objective(job.task.loss, hypothesis, Ridge(), 1 / len(job.data.y))
    return MemberFit(function, Certificate.unproven(risk, NO_BOUND), objective)


class TreeMember(Member):
    name = "trees"
    prior = 4.0  # The last forests are better than the single ones that gave the held-out scores.
    monotone = True

    def affords(self, job: Job) -> bool:
        return job.outputs <= _FEW_OUTPUTS or job.outputs * len(job.data.y) <= _MOST_SCORES

    def candidate(self, job: Job) -> Candidate:
        table = BinnedTable(job.features, job.signs)
        plain = _try(job, table, _Variant(_pace(job)))
        trials = [plain, *(_try(job, table, variant) for variant in _other_variants(job, plain))]
        mixes = [mix for size in (1, 2) for mix in itertools.combinations(trials, size)]
        splits = range(len(job.splits))
        scores = [[np.mean([trial.scores[at] for trial in mix], axis=0) for at in splits] for mix in mixes]
        best, by_split = job.choices(np.array([job.split_losses(each) for each in scores]))
        cross_fitted = [
            np.mean([trial.cross_fitted[at] for trial in mixes[own]], axis=0)
            for at, own in enumerate(by_split)
        ]
        return Candidate(
            np.vstack(scores[best]), np.vstack(cross_fitted), lambda: _refit(job, table, mixes[best])
        )
