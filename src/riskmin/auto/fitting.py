"""Around the blend: before it, arrange the rows and score any text; after it, learn the head."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.additive.table import fit_additive
from riskmin.assessment.sample import Sample
from riskmin.auto.blending import Blend
from riskmin.auto.heads import raw_scores
from riskmin.auto.job import Job, arrange, latest_periods, random_folds
from riskmin.auto.text import with_text_scores
from riskmin.data.notes import Note
from riskmin.data.observed import Data
from riskmin.errors import RiskminError, setting
from riskmin.losses.base import RowFunction
from riskmin.model import Function, Head, Model
from riskmin.model.background import made_up_rows
from riskmin.model.expansions import LinearFunction
from riskmin.model.indicators import IndicatorFunction
from riskmin.selection.sampling import typical_rows
from riskmin.selection.task import Task
from riskmin.tables.coding import Coding
from riskmin.tables.words import count, quoted

_ALONE = {"linear": "A linear", "additive": "An additive"}


@dataclass(frozen=True)
class CodedTable:
    """`data.X` has the values that `coding` gives, and `words` the words of any sentences."""

    coding: Coding
    data: Data
    words: Matrix | None
    signs: Array


@dataclass(frozen=True)
class Setup:
    """All that comes before the members. The `sample` was read as the `table`, and that gave the `job`.

    `coding` gives new rows the job's features. `task` and `y` are as the caller gave them.
    """

    sample: Sample
    table: CodedTable
    job: Job
    coding: Coding
    task: Task
    y: Any
    notes: list[str]


class CrossFitted(NamedTuple):
    """The `raw` scores of the rows that the `job` tests, which neither a fit nor a choice had seen.

    The fits may have learned from so many rows `elsewhere` too.
    """

    job: Job
    raw: Array
    elsewhere: int = 0


def job_of(table: CodedTable, levels: Array, task: Task, seed: int) -> tuple[Job, Coding]:
    """Arrange the rows and draw their folds. Any words become scores, which the coding then gives."""
    random = np.random.default_rng(seed)
    rows, weights = arrange(table.data, table.words, random)
    data = replace(table.data.take(rows), weights=weights)
    folds = random_folds(data, random)
    tests = folds if data.time is None else latest_periods(data.time)
    job = Job(data, levels, table.signs, task, tests, seed)
    if table.words is None:
        return job, table.coding
    return with_text_scores(job, table.coding, table.words[rows], folds)


def _with_estimated_loss(job: Job, rows: Array, scores: Array, notes: list[str]) -> Job:
    """Return the job with its loss's open parameter at its best for the scores of some rows."""
    observed = job.data.observed.take(rows)
    f = scores[:, 0] if observed.offset is None else scores[:, 0] + observed.offset

    def mean_of(function: RowFunction) -> float:
        return float(np.average(function(observed.y, f), weights=observed.weights))

    loss, said = job.task.loss._estimated(mean_of)
    notes += said
    return replace(job, task=replace(job.task, loss=loss))


def _background(job: Job, function: Function) -> tuple[Function, Array | None]:
    """Return the function, and the rows that `explain` compares a row with. A line needs only its means."""
    data = job.data
    if isinstance(function, IndicatorFunction) and isinstance(function.function, LinearFunction):
        means = data.weights @ function.indicators.matrix(data.X) / data.weights.sum()
        function = replace(function, function=replace(function.function, means=means))
        if len(job.task.pairs) <= 1:  # The votes of several pairs of classes are no line.
            return function, None
    if function.holds_rows:
        return function, data.X[typical_rows(data.weights)]
    return function, made_up_rows(job.features, data.weights)


def _notes_on(blend: Blend) -> list[str]:
    kept = [record.name for record in blend.members if record.weight]
    if not kept:
        return ["No member predicts the held-out rows better than a constant, so the model reads no column."]
    if len(blend.members) > 1 and len(kept) == 1 and kept[0] in _ALONE:
        return [f"{_ALONE[kept[0]]} model predicts the held-out rows as well as a blend, so it was kept."]
    return []


def _check_counts(job: Job) -> None:
    """Under a log link, a member that has seen only zeros would give every row a mean of 0."""
    y = job.data.y
    if job.task.loss._positive_only and not all(y[train].any() for train, _ in job.splits):
        rows = count(int(np.count_nonzero(y)), "row")
        raise RiskminError(
            f"The target is above 0 in {rows}, and all such rows are held out "
            "together when the members are tested: give more rows, groups or earlier periods that have a "
            f"target above 0, or fit one model, such as ERMRegressor with {setting('hypothesis', 'linear')}."
        )


def _check_pairs(job: Job) -> None:
    """Under a loss that sets each class against each other, every pair needs a row in every split."""
    if job.data.classes is None or len(job.task.pairs) <= 1:
        return
    for train, _ in job.splits:
        lacking = np.delete(job.data.classes, job.data.y[train])
        if len(lacking) > 1:
            raise RiskminError(
                f"The {job.task.loss.name!r} loss is fitted to each pair of classes, and all rows of "
                f"{quoted(list(map(str, lacking)))} are held out together when the members are tested: use "
                f"{setting('loss', 'logistic')}, or merge these classes with others."
            )


def set_up(sample: Sample, table: CodedTable, task: Task, y: Any, notes: list[str], seed: int) -> Setup:
    job, coding = job_of(table, table.coding.levels, task, seed)
    _check_counts(job)
    _check_pairs(job)
    if task.loss._unknown:
        pilot = fit_additive(job.features, job.fold_risks(job.all_rows))
        job = _with_estimated_loss(job, job.all_rows, pilot.scores, [])
    return Setup(sample, table, job, coding, task, y, notes)


def model_of(
    setup: Setup, blend: Blend, head_of: Callable[[Job, Function, Array], Head]
) -> tuple[Model, CrossFitted]:
    """`head_of` makes the head, from the job, the blend and its held-out scores."""
    job = setup.job
    task = setup.task
    notes = list(setup.notes)
    if task.loss._unknown:
        job = _with_estimated_loss(job, job.tested, blend.scores, notes)
    function, background = _background(job, blend.function)
    head = head_of(job, function, blend.scores)
    model = Model(
        setup.coding,
        function,
        head,
        needs_offset=job.data.offset is not None,
        background=background,
        certificate=blend.certificate,
        objective=blend.objective and replace(blend.objective, loss=task.loss),
        members=blend.members,
        notes=tuple(map(Note.of, notes + _notes_on(blend))),
    )
    return model, CrossFitted(job, raw_scores(job, head, blend.cross_fitted))
