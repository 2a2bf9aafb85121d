"""Tune hypotheses and alphas by cross-validation, and refit the winner on all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riskmin._progress import progress_bar
from riskmin._types import Array
from riskmin.data.observed import Data, OutOfFold
from riskmin.data.splits import Fold
from riskmin.errors import setting
from riskmin.hypotheses.kinds import Hypothesis, Linear, resolve_hypothesis, uses_kernel
from riskmin.hypotheses.representation import Columns
from riskmin.hypotheses.trees import Trees
from riskmin.selection.boosting import TreeLearner
from riskmin.selection.curve import Curve, winner
from riskmin.selection.grids import alpha_grid, expand
from riskmin.selection.learner import Learner, Trained
from riskmin.selection.metrics import Metric
from riskmin.selection.notes import CUT_SHORT, edge_notes, rare_classes, sample_note
from riskmin.selection.sampling import subsample, tuning_rows
from riskmin.selection.schedule import Runner, batches, run_here
from riskmin.selection.scoring import metrics_for
from riskmin.selection.settings import Settings
from riskmin.selection.task import choose_task
from riskmin.selection.tree_trial import TreeTrial, tree_folds
from riskmin.selection.trial import Trial

SEARCHING_SHARE = 0.75  # Of a limited time. The rest is the refit's.


@dataclass(frozen=True)
class Plan:
    """What to search and how.

    `alphas` is None for the default grid, a count, falling values, or a function that makes them. `folds` is
    None for leave-one-out. `runner` runs all trials elsewhere. `keeps_path` asks for a linear model's
    coefficients at every alpha, and `keeps_scores` for the winner's held-out scores.
    """

    hypotheses: Sequence[object]
    alphas: int | Array | Callable[[Learner], Array] | None
    folds: list[Fold] | None
    metric: str | Metric | None = None
    rule: str = "min"
    prefer_first: bool = False
    progress: bool = False
    runner: Runner | None = None
    keeps_path: bool = True
    keeps_scores: bool = False

    def grid(self, learner: Learner) -> Array:
        alphas = self.alphas(learner) if callable(self.alphas) else self.alphas
        if not isinstance(alphas, np.ndarray):
            return alpha_grid(learner, alphas)
        return np.zeros(1) if learner.settings.penalty is None else alphas

    def tree_alphas(self, total_weight: float) -> list[float]:
        """Return the leaves' ridges. A grid is on the scale of the other hypotheses, if there are any."""
        alone = all(isinstance(resolve_hypothesis(each), Trees) for each in self.hypotheses)
        if alone and isinstance(self.alphas, np.ndarray):
            return list(self.alphas.tolist())
        count = self.alphas if alone and isinstance(self.alphas, int) else 1
        return list((np.logspace(1, -1, count + 2)[1:-1] / total_weight).tolist())


class Outcome(NamedTuple):
    """`path` has the axes alpha, column and output, for a linear winner."""

    trained: Trained
    curves: list[Curve]
    winner: int
    chosen: int
    path: Array | None
    notes: list[str]
    out_of_fold: OutOfFold | None


class Result(NamedTuple):
    """What outlasts a trial: its curve, a linear model's coefficients by alpha and part, and the final fit.

    `refit` takes an alpha, and the coefficients at that alpha if there are any. `out_of_fold` has the
    scores at the alpha that the rule chooses.
    """

    curve: Curve
    thetas: Array | None
    refit: Callable[[float, Array | None], Trained]
    out_of_fold: OutOfFold | None = None


def by_output(thetas: Array) -> Array:
    """Turn the axes alpha, subproblem, column and perhaps class into alpha, column and output."""
    return thetas[:, 0] if thetas.ndim == 4 else thetas.transpose(0, 2, 1)


def conclude(results: Sequence[Result], plan: Plan, notes: list[str], cut_short: bool) -> Outcome:
    """Choose the winner and refit it."""
    curves = [result.curve for result in results]
    index = winner(curves, plan.prefer_first)
    curve, thetas, refit, out_of_fold = results[index]
    chosen = curve.best(plan.rule)
    trained = refit(float(curve.alphas[chosen]), None if thetas is None else thetas[chosen])
    if cut_short:
        trained = trained.stopped()
    notes = [
        *dict.fromkeys(notes),
        *[CUT_SHORT.format(setting("max_time"))] * cut_short,
        *edge_notes(curves, index),
    ]
    return Outcome(
        trained,
        curves,
        index,
        chosen,
        None if thetas is None else by_output(thetas)[:, 1:],
        notes,
        out_of_fold,
    )


def _result(trial: Trial, data: Data, settings: Settings, rule: str) -> Result:
    """Return a finished trial's result, with the alphas that keep each cost C on all of `data`."""
    curve = trial.curve()
    curve = replace(curve, alphas=curve.alphas * (trial.learner.data.weights.sum() / data.weights.sum()))
    # A linear model's design serves again. Any other's memory must be freed for the next batch.
    tuned = trial.learner if isinstance(curve.hypothesis, Linear) else None

    def refit(alpha: float, start: Array | None) -> Trained:
        learner = tuned if tuned and tuned.data is data else Learner(data, curve.hypothesis, settings)
        learner.settings = settings
        if start is not None and tuned and learner is not tuned:
            old = tuned.representation
            new = learner.representation
            assert isinstance(old, Columns) and isinstance(new, Columns)
            start = np.array(
                [[theta[0] + (new.center - old.center) @ theta[1:], *theta[1:]] for theta in start]
            )
        return learner.fit(alpha, start)

    out_of_fold = trial.held.at(curve.best(rule), data) if trial.held else None
    return Result(
        curve, np.concatenate(trial.coefficients) if trial.coefficients else None, refit, out_of_fold
    )


class _Entry(NamedTuple):
    """A hypothesis with its place in the caller's list, and the rows and folds that tune it."""

    place: int
    hypothesis: Hypothesis
    data: Data
    folds: list[Fold] | None

    def begin(self, settings: Settings, plan: Plan) -> Trial:
        learner = Learner(self.data, self.hypothesis, settings)
        keeps_path = plan.keeps_path and isinstance(self.hypothesis, Linear)
        metrics = metrics_for(learner.task, plan.metric)
        return Trial(
            learner, self.place, metrics, plan.grid(learner), self.folds, keeps_path, plan.keeps_scores
        )

    def boost(self, alpha: float, settings: Settings, plan: Plan, report: Callable[[int], None]) -> Result:
        """Return the result of trees, whose refit has grown along with the folds."""
        assert isinstance(self.hypothesis, Trees)
        folds = tree_folds(self.folds)
        learner = TreeLearner(self.data, self.hypothesis, alpha, settings, folds)
        trial = TreeTrial(learner, self.place, plan.metric, folds)
        trial.run(settings.stop, report)
        curve = trial.curve()
        assert curve.counts is not None
        trained = trial.trained(int(curve.counts[curve.best(plan.rule)]), plan.keeps_scores)
        return Result(curve, None, lambda *_: trained, trained.out_of_fold if plan.keeps_scores else None)


def _entries(data: Data, settings: Settings, plan: Plan, notes: list[str]) -> list[_Entry]:
    entries = []
    tables = {len(data.y): (data, plan.folds)}
    for place, given in enumerate(plan.hypotheses):
        for hypothesis in expand(given, data, settings.standardize):
            choose_task(settings.loss, hypothesis, settings.penalty, data.classes)
            if isinstance(hypothesis, Trees):
                tree_folds(plan.folds)
            rows = len(data.y)
            if plan.alphas is None and plan.folds is not None:
                rows = tuning_rows(data, hypothesis, settings.penalty)
                tables[rows] = tables.get(rows) or subsample(data, plan.folds, rows)
            if (used := len(tables[rows][0].y)) < len(data.y):
                notes.append(sample_note(uses_kernel(hypothesis), used, len(data.y)))
            entries.append(_Entry(place, hypothesis, *tables[rows]))
    return entries


def search(data: Data, settings: Settings, plan: Plan) -> Outcome:
    notes = rare_classes(data, plan.folds or [])
    entries = _entries(data, settings, plan, notes)
    limited = replace(settings, stop=settings.stop.share(SEARCHING_SHARE))
    kernel_rows = [len(entry.data.y) * uses_kernel(entry.hypothesis) for entry in entries]
    results: list[Result] = []
    tree_alphas = plan.tree_alphas(float(data.weights.sum()))
    with progress_bar("Tuning", 100 * len(entries) * len(tree_alphas), plan.progress) as report:
        for group in [slice(None)] if plan.runner else batches(kernel_rows):
            if results and limited.stop.expired():
                break
            trees = [entry for entry in entries[group] if isinstance(entry.hypothesis, Trees)]
            others = [entry for entry in entries[group] if not isinstance(entry.hypothesis, Trees)]
            if batch := [entry.begin(limited, plan) for entry in others]:
                (plan.runner or run_here)(batch, plan.alphas is None, report)
            results += [_result(trial, data, settings, plan.rule) for trial in batch]
            del batch
            results += [entry.boost(alpha, limited, plan, report) for entry in trees for alpha in tree_alphas]
    results.sort(key=lambda result: result.curve.entry)
    return conclude(results, plan, notes, limited.stop.expired())
