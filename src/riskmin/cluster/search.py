"""Tune on partitioned rows. A hypothesis's folds and alphas share their passes, and one more scores them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from riskmin._names import check_count
from riskmin._progress import progress_bar
from riskmin._types import Array
from riskmin.cluster.draws import HashedFolds, seed_of
from riskmin.cluster.learner import PartitionedLearner, check_scope
from riskmin.cluster.passes import WorkerDesign
from riskmin.cluster.survey import EVERY_ROW, Survey
from riskmin.cluster.table import PartitionedTable, PartitionRows
from riskmin.data.observed import Observed
from riskmin.data.splits import folds_of
from riskmin.errors import RiskminError
from riskmin.hypotheses.kinds import Hypothesis, Linear, resolve_hypothesis, uses_kernel
from riskmin.losses.base import RowFunction
from riskmin.model.function import Function
from riskmin.selection.curve import Curve
from riskmin.selection.grids import expand
from riskmin.selection.learner import Trained
from riskmin.selection.metrics import kind_of
from riskmin.selection.notes import rare_class_notes, sample_note
from riskmin.selection.sampling import kernel_rows
from riskmin.selection.scoring import Metrics, fold_scores, metrics_for
from riskmin.selection.search import SEARCHING_SHARE, Outcome, Plan, Result, by_output, conclude, search
from riskmin.selection.settings import Settings
from riskmin.selection.task import Task, choose_task


def check_additive(metric: Any) -> None:
    if metric is not None and (kind_of(metric).form != "mean" or metric == "cost"):
        others = "'mse' or 'mae'" if kind_of(metric).task == "numbers" else "'log_loss' or 'error'"
        raise RiskminError(
            f"The metric {metric!r} needs all rows in one process: on partitioned data use {others}."
        )


def folds_for(cv: Any, random_state: Any, table: PartitionedTable) -> HashedFolds:
    """Return the folds that a `cv` argument stands for."""
    if not isinstance(cv, Integral | None):
        raise RiskminError(
            "On partitioned data cv must be a count of folds: pass groups to keep rows together."
        )
    count = check_count("cv", 5 if cv is None else cv, 2)
    return HashedFolds(count, seed_of(random_state), table.census.grouped)


def survey_for(
    table: PartitionedTable, folds: HashedFolds, given: Sequence[object], settings: Settings
) -> Survey:
    """Check that the hypotheses can be fitted, and survey the table for them."""
    hypotheses = [resolve_hypothesis(each) for each in given]
    check_scope(hypotheses, settings.penalty)
    for hypothesis in hypotheses:
        loss = choose_task(settings.loss, hypothesis, settings.penalty, table.classes).loss
        if loss._couples_rows:
            raise RiskminError(
                f"The {loss.name!r} loss needs all rows in one process: on partitioned data use 'logistic'."
            )
    features = max(len(table.census.center), *(getattr(each, "rank", 0) for each in hypotheses))
    return Survey.of(table, folds, features, settings.penalty is not None and settings.penalty._uses_ranges)


def _held_out(
    features: WorkerDesign,
    task: Task,
    folds: HashedFolds,
    metrics: Metrics,
    models: dict[int, Array],
    rows: PartitionRows,
) -> Array:
    """Return weighted sums by metric, alpha and fold. A model has the axes alpha, column and output."""
    fold = folds.of(rows.codes, rows.ranks, rows.units)
    shape = next(iter(models.values())).shape
    sums = np.zeros((len(metrics), shape[0], len(models)))
    for piece, values in features.tiles(rows.X, 8 * shape[0] * shape[2]):
        offset = None if rows.offset is None else rows.offset[piece]
        for place, (held_out, thetas) in enumerate(models.items()):
            # Scoring all rows and dropping most is quicker than gathering rows that lie by column.
            if len(held := np.flatnonzero(fold[piece] == held_out)):
                own = Observed(rows.y[piece], rows.weights[piece], offset).take(held)
                raw = (thetas.transpose(0, 2, 1).reshape(-1, shape[1]) @ values.T)[:, held]
                raw = raw.reshape(shape[0], shape[2], -1).transpose(0, 2, 1)
                sums[:, :, place] += (
                    own.weights.sum() * fold_scores(task, metrics, own, raw, np.zeros(1, int))[:, :, 0]
                )
    return sums


def _try(
    learner: PartitionedLearner, entry: int, plan: Plan, report: Callable[[int], None]
) -> tuple[Curve, Array | None]:
    """Return a hypothesis's curve and, if it is linear, its coefficients on all rows by alpha and part."""
    survey = learner.survey
    passes = learner.passes
    parts = learner.local.parts
    alphas = plan.grid(learner.local)
    stop = learner.settings.stop._replace(tolerance=10 * learner.settings.stop.tolerance)
    scored = np.flatnonzero(survey.totals.sum(axis=1)).tolist()
    linear = plan.keeps_path and isinstance(learner.columns.hypothesis, Linear)
    folds = scored + [EVERY_ROW] * linear
    solvers = (
        each for fold in folds for part in range(parts) for each in learner.path(fold, part, alphas, stop)
    )
    steps = iter(np.diff(np.linspace(0, 100, len(folds) * parts * len(alphas) + 1).astype(int)).tolist())
    found = passes.together(solvers, learner.size, lambda: report(next(steps)))
    thetas = np.reshape(found, (len(folds), parts, len(alphas), *learner.shape)).swapaxes(1, 2)
    models = {fold: passes.unmixed(by_output(thetas[place])) for place, fold in enumerate(scored)}
    metrics = metrics_for(learner.task, plan.metric)
    sums = survey.table.add_up(
        partial(_held_out, passes.features, learner.task, survey.folds, metrics, models)
    )
    curve = Curve(
        learner.columns.hypothesis, entry, metrics, alphas, sums / survey.totals.sum(axis=1)[scored]
    )
    return curve, thetas[-1] if linear else None


def _try_on_sample(survey: Survey, entry: int, settings: Settings, plan: Plan) -> list[Curve]:
    """Return a kernel's curves on the sample, with the alphas that keep each cost C on all rows."""
    sample = survey.sample
    share = len(survey.sample.y) / survey.table.length
    folds = folds_of(survey.sample_folds)
    own = replace(plan, hypotheses=[plan.hypotheses[entry]], folds=folds, progress=False, keeps_scores=False)
    curves = search(replace(sample, weights=share * sample.weights), settings, own).curves
    return [replace(curve, entry=entry, alphas=share * curve.alphas) for curve in curves]


def search_partitions(survey: Survey, settings: Settings, plan: Plan) -> Outcome:
    """Do what `riskmin.selection.search.search` does, with the survey's folds."""
    check_additive(plan.metric)
    table = survey.table
    notes = []
    if np.count_nonzero(survey.totals.sum(axis=1)) < 2:
        raise RiskminError("All rows fell into one fold: tuning needs more rows, or more groups.")
    if table.classes is not None:
        notes += rare_class_notes(table.classes[(survey.totals[survey.totals.any(axis=1)] == 0).any(axis=0)])
    limited = replace(settings, stop=settings.stop.share(SEARCHING_SHARE))
    found: list[tuple[Curve, Array | None]] = []
    entries = [expand(given, survey.sample, settings.standardize) for given in plan.hypotheses]
    with progress_bar("Tuning", 100 * sum(map(len, entries)), plan.progress) as report:
        for entry, hypotheses in enumerate(entries):
            if plan.alphas is None and uses_kernel(hypotheses[0]):
                found += [(curve, None) for curve in _try_on_sample(survey, entry, limited, plan)]
                report(100 * len(hypotheses))
                if (used := kernel_rows(len(survey.sample.y))) < table.length:
                    notes.append(sample_note(True, used, table.length))
            else:
                found += [
                    _try(PartitionedLearner(survey, each, limited), entry, plan, report)
                    for each in hypotheses
                ]

    def refit(curve: Curve, alpha: float, starts: Array | None) -> Trained:
        return PartitionedLearner(survey, curve.hypothesis, settings).fit(alpha, starts)

    results = [Result(curve, thetas, partial(refit, curve)) for curve, thetas in found]
    return conclude(results, plan, notes, limited.stop.expired())


def _total(fitted: Function, function: RowFunction, rows: PartitionRows) -> float:
    scores = fitted.scores(rows.X)[:, 0]
    return float(rows.weights @ function(rows.y, scores if rows.offset is None else scores + rows.offset))


class OnPartitions(NamedTuple):
    """The `riskmin.selection.alternation.Training` of partitioned rows."""

    survey: Survey

    def fit(self, hypothesis: Hypothesis, alpha: float, settings: Settings) -> Trained:
        return PartitionedLearner(self.survey, hypothesis, settings).fit(alpha)

    def search(self, settings: Settings, plan: Plan) -> Outcome:
        return search_partitions(self.survey, settings, plan)

    def mean(self, trained: Trained, function: RowFunction) -> float:
        total = self.survey.table.add_up(partial(_total, trained.function, function))
        return float(total / self.survey.weight())
