"""Spread whole paths and splits over a cluster, inside `joblib.parallel_config(backend="dask")`.

The rows are in this process's memory. They are sent to each worker once, and every task refers to that copy.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import joblib

from riskmin._threads import thread_budget
from riskmin._types import Array
from riskmin.hypotheses.kinds import Hypothesis
from riskmin.selection.learner import Learner
from riskmin.selection.scoring import Metrics
from riskmin.selection.settings import Settings
from riskmin.selection.trial import Trial


def dask_client() -> Any:
    """Return the client of joblib's dask back end, or None if another is active."""
    backend = joblib.parallel.get_active_backend()[0]
    return backend.client if type(backend).__name__ == "DaskDistributedBackend" else None


class _Parcel:
    """Keeps Dask from taking its content apart."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _task(function: Callable[[Any, Any], Any], shared: Any, item: _Parcel) -> Any:
    if not isinstance(shared, _Parcel):  # With a cluster of one thread, joblib runs the task here.
        shared = shared.result()
    # The cluster is full already, so nothing inside a task spreads again.
    with joblib.parallel_config(backend="sequential"), thread_budget(1):
        return function(shared.content, item.content)


def spread(
    function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any], finished: Callable[[], None]
) -> list[Any]:
    """Return function(shared, item) for each item, in order."""
    sent = dask_client().scatter(_Parcel(shared), broadcast=True, hash=False)
    tasks = (joblib.delayed(_task)(function, sent, _Parcel(item)) for item in items)
    results = []
    for result in joblib.Parallel(n_jobs=-1, batch_size=1, pre_dispatch="all", return_as="generator")(tasks):
        results.append(result)
        finished()
    return results


class _Path(NamedTuple):
    """One fold of a trial. Its settings hold a deadline on the wall clock, which machines have in common."""

    table: int
    hypothesis: Hypothesis
    settings: Settings
    metrics: Metrics
    alphas: Array
    keeps_path: bool
    keeps_scores: bool
    folds: range


def _shifted(settings: Settings, seconds: float) -> Settings:
    return replace(settings, stop=settings.stop._replace(deadline=settings.stop.deadline + seconds))


def _follow(tables: list[Any], path: _Path) -> tuple[Array, list[Array], bool, Array | None]:
    data, folds = tables[path.table]
    learner = Learner(data, path.hypothesis, _shifted(path.settings, time.monotonic() - time.time()))
    trial = Trial(learner, 0, path.metrics, path.alphas, folds, path.keeps_path, path.keeps_scores)
    trial.prepare()
    for piece in trial.pieces(trial.left):
        trial.advance(path.folds, piece)
    return trial.scores, trial.coefficients, trial.is_cheap, trial.held.raw if trial.held else None


def run_on_cluster(trials: list[Trial], stops_early: bool, report: Callable[[int], None]) -> None:
    """Follow every path to its end, and then cut each where a search in one process would have stopped."""
    tables = {trial.learner.data.positions.tobytes(): (trial.learner.data, trial.folds) for trial in trials}
    tasks = [(trial, group) for trial in trials for group in trial.tasks(apart=True)]
    paths = [
        _Path(
            list(tables).index(trial.learner.data.positions.tobytes()),
            trial.learner.asked,
            _shifted(trial.learner.settings, time.time() - time.monotonic()),
            trial.metrics,
            trial.alphas,
            trial.keeps_path,
            trial.held is not None,
            group,
        )
        for trial, group in tasks
    ]
    results = spread(_follow, list(tables.values()), paths, lambda: report(100 * len(trials) // len(tasks)))
    watched: set[Trial] = set()
    for (trial, _), (scores, coefficients, cheap, held) in zip(tasks, results, strict=True):
        trial.scores += scores
        trial.coefficients += coefficients
        if trial.held:
            trial.held.raw += held
        watched |= {trial} if stops_early and not cheap else set()
    for trial in trials:
        while trial.left:
            trial.close_segment(trial.segment(trial in watched))
        trial.coefficients = [each[: trial.done] for each in trial.coefficients]
