"""Tune hypotheses and alphas by cross-validation, and refit the winner on all rows.

Hypotheses run in waves that fit the kernel memory budget. Within a wave, every fold of every hypothesis
is one task, so threads stay busy. A default grid advances in stretches, and is dropped once its curve has
turned; a grid that the caller gave is searched whole.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riskmin._progress import progress_bar
from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.hypotheses import gram
from riskmin.hypotheses.kinds import Hypothesis, uses_kernel
from riskmin.selection.curve import Curve, edge_notes, metrics_for, winner
from riskmin.selection.folds import Fold, rare_classes
from riskmin.selection.grids import alpha_grid, expand
from riskmin.selection.learner import Data, Learner, Settings, Trained, choose_task
from riskmin.selection.metrics import Metric
from riskmin.selection.trial import Trial


@dataclass(frozen=True)
class Plan:
    """What to search and how. `alphas` is None for the default grid, a count, falling values, or a function
    that makes them. `folds` is None for leave-one-out. `runner` runs all trials elsewhere."""

    hypotheses: Sequence[object]
    alphas: int | Array | Callable[[Learner], Array] | None
    folds: list[Fold] | None
    metric: str | Metric | None = None
    rule: str = "min"
    prefer_first: bool = False
    progress: bool = False
    runner: Callable[[list[Trial], bool, Callable[[int], None]], None] | None = None


class Outcome(NamedTuple):
    """`path` has the axes alpha, column and output, for a linear winner."""

    trained: Trained
    curves: list[Curve]
    winner: int
    chosen: int
    path: Array | None
    notes: list[str]


class _Result(NamedTuple):
    """What outlasts a trial. A linear one keeps its design, and its coefficients for each alpha and part."""

    curve: Curve
    linear: tuple[Learner, Array] | None


def tuning_rows(rows: int) -> int:
    """Return how many rows the default search tunes a kernel on."""
    return min(rows, max(3000, min(rows // 8, 6000)))


def _subsample(data: Data, folds: list[Fold]) -> tuple[Data, list[Fold]]:
    """Return an even draw from each class or from the range of y, with the folds cut down to it."""
    keys = data.y if data.y.ndim == 1 else data.y[:, 0]
    order = np.lexsort((np.random.default_rng(0).random(len(keys)), keys))
    kept = order[np.linspace(0, len(order) - 1, tuning_rows(len(order))).astype(int)]
    kept = np.unique(kept if data.classes is None else np.append(kept, np.unique(keys, return_index=True)[1]))
    numbers = np.full(len(keys), -1)
    numbers[kept] = np.arange(len(kept))
    cut = [(numbers[train][numbers[train] >= 0], numbers[test][numbers[test] >= 0]) for train, test in folds]
    cut = [(train, test) for train, test in cut if len(train) and len(test)]
    return (data.take(kept), cut) if cut else (data, folds)


def stretch_of(trial: Trial) -> int:
    """Return how many alphas a default grid advances before its curve is looked at."""
    return -(-len(trial.alphas) // 10) * (1 if trial.done else 4)


def _run(wave: list[Trial], stops_early: bool, report: Callable[[int], None]) -> None:
    for trial in wave:
        trial.prepare()
    going = wave
    while going:
        counts = {
            trial: min(
                len(trial.alphas) - trial.done,
                stretch_of(trial) if stops_early and not trial.is_cheap else 10**9,
            )
            for trial in going
        }

        def advance(task: tuple[Trial, int, int]) -> None:
            task[0].advance(*task[1:])
            report(100 * task[2] // (len(task[0].alphas) * task[0].lanes))

        tasks = [(trial, lane, counts[trial]) for trial in going for lane in reversed(range(trial.lanes))]
        parallel_map(advance, tasks, worthwhile=any(trial.heavy for trial in going))
        for trial in going:
            trial.done += counts[trial]
            if trial.done < len(trial.alphas) and (trial.curve().has_turned() or trial.stop.expired()):
                report(100 * (len(trial.alphas) - trial.done) // len(trial.alphas))
                trial.alphas = trial.alphas[: trial.done]
                trial.paths.clear()
        going = [trial for trial in going if trial.done < len(trial.alphas)]


def _waves(entries: list[tuple[int, Hypothesis, Data]]) -> Iterator[list[tuple[int, Hypothesis, Data]]]:
    """Group the hypotheses so that each group's kernel values fit the budget."""
    wave: list[tuple[int, Hypothesis, Data]] = []
    held = 0
    for entry in entries:
        size = 12 * len(entry[2].y) ** 2 if uses_kernel(entry[1]) else 0
        if wave and (held + size > gram.KERNEL_MEMORY or not size or not held):
            yield wave
            wave, held = [], 0
        wave.append(entry)
        held += size
    yield wave


def search(data: Data, settings: Settings, plan: Plan) -> Outcome:
    notes = [] if plan.folds is None else rare_classes(data, plan.folds)
    entries = [
        (entry, hypothesis)
        for entry, given in enumerate(plan.hypotheses)
        for hypothesis in expand(given, data, settings.standardize)
    ]
    for _, hypothesis in entries:
        choose_task(settings.loss, hypothesis, settings.penalty, data.classes)
    sample, sample_folds = data, plan.folds
    too_many = tuning_rows(len(data.y)) < len(data.y) and any(uses_kernel(each) for _, each in entries)
    if plan.alphas is None and plan.folds is not None and too_many:
        sample, sample_folds = _subsample(data, plan.folds)
        notes.append(
            f"The kernel was tuned on {len(sample.y):,} of the {len(data.y):,} rows, and keeps that cost "
            "C on all; "
            "give a grid of alphas to tune on all."
        )

    def begin(entry: int, hypothesis: Hypothesis, rows: Data) -> Trial:
        learner = Learner(rows, hypothesis, settings)
        alphas = plan.alphas(learner) if callable(plan.alphas) else plan.alphas
        if not isinstance(alphas, np.ndarray) or settings.penalty is None:
            alphas = alpha_grid(learner, None if isinstance(alphas, np.ndarray) else alphas)
        folds = plan.folds if rows is data else sample_folds
        return Trial(learner, entry, metrics_for(learner.task, plan.metric), alphas, folds)

    def finish(trial: Trial) -> _Result:
        curve, share = trial.curve(), trial.learner.data.weights.sum() / data.weights.sum()
        linear = (trial.learner, np.concatenate(trial.coefficients)) if trial.coefficients else None
        return _Result(replace(curve, alphas=curve.alphas * share), linear)

    # The refit must be left some of a limited time.
    whole, settings = settings, replace(settings, stop=settings.stop.share(0.75))
    results: list[_Result] = []
    with progress_bar("Tuning", 100 * len(entries), plan.progress) as report:
        members = [(entry, each, sample if uses_kernel(each) else data) for entry, each in entries]
        for group in [members] if plan.runner else _waves(members):
            if results and settings.stop.expired():
                break
            wave = [begin(*member) for member in group]
            (plan.runner or _run)(wave, plan.alphas is None, report)
            results += map(finish, wave)
            del wave
    cut_short = settings.stop.expired()

    curves = [result.curve for result in results]
    index = winner(curves, plan.prefer_first)
    curve, linear = results[index]
    chosen, start, path = curve.best(plan.rule), None, None
    if linear is None:
        learner = Learner(data, curve.hypothesis, whole)
    else:
        learner, thetas = linear
        learner.settings, start = whole, thetas[chosen]
        path = thetas[:, 0, 1:] if thetas.ndim == 4 else thetas[:, :, 1:].transpose(0, 2, 1)
    trained = learner.fit(float(curve.alphas[chosen]), start)
    if cut_short:
        trained = trained._replace(certificate=replace(trained.certificate, status="stopped"))
        notes.append("The search reached max_time, so its scores and its choice are rough.")
    return Outcome(trained, curves, index, chosen, path, notes + edge_notes(curves, index))
