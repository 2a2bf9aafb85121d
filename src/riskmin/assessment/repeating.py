"""The baseline of a forecast: repeat the last known period. A model that cannot beat it is of no use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from riskmin._types import Array
from riskmin.assessment.dependence import typed_columns
from riskmin.assessment.result import Assessment
from riskmin.assessment.scores import StoredAnswers, score
from riskmin.assessment.splits import SplitPlan
from riskmin.assessment.study import Study
from riskmin.assessment.summary import in_metric, metrics_of
from riskmin.assessment.tasks import SplitOutcome
from riskmin.data.horizon import earlier_by
from riskmin.losses.links import IDENTITY
from riskmin.selection.metrics import Metric, kind_of
from riskmin.tables.grouping import group_column
from riskmin.tables.records import has_names

# A repeated value is a label or a number: it has no probability, and ranks no rows.
_OF_LABELS = ("error", "cost", "mse", "mae")


class _History:
    """The mean target, or the commonest class, of each series at each of its times."""

    def __init__(self, study: Study, series: Array) -> None:
        assert study.sample.time is not None
        rows = study.rows
        self.series = series
        self.times, ranks = np.unique(study.sample.time[rows], return_inverse=True)
        self.keys, cells = np.unique(series[rows] * len(self.times) + ranks, return_inverse=True)
        y = study.truth[rows]
        weights = study.sample.weights[rows]
        if study.classes is None:
            self.values = np.bincount(cells, weights * y) / np.bincount(cells, weights)
        else:
            self.values = np.ravel(sparse.csr_array((weights, (cells, y))).argmax(axis=1))

    def latest(self, rows: Array, until: Array) -> tuple[Array, Array]:
        """Return the last value of each row's series up to a time, and whether it has one."""
        starts = self.series[rows] * len(self.times)
        ranks = np.searchsorted(self.times, until, side="right") - 1
        places = np.searchsorted(self.keys, starts + ranks, side="right") - 1
        return self.values[places], (places >= 0) & (self.keys[places] >= starts)


def _series(study: Study) -> Array | None:
    """Number the series of a panel: its groups, whether they are declared or only show in a column."""
    sample = study.sample
    assert sample.time is not None
    if sample.groups is not None or not has_names(sample.X) or len(np.unique(sample.time)) == len(sample.y):
        return sample.groups
    frame = typed_columns(sample.X)
    if frame.is_empty() or (name := group_column(frame)) is None:
        return None
    return frame[name].to_physical().rank("dense").fill_null(0).to_numpy().astype(int)


def _forecasts(study: Study, plan: SplitPlan) -> dict[str, list[Array]]:
    """Return each rule in words, with its labels for the rows of each split."""
    time = study.sample.time
    horizon = study.sample.horizon
    assert time is not None
    histories = [_History(study, np.zeros(len(time), int))]
    own = ""
    if (series := _series(study)) is not None:
        histories.append(_History(study, series))
        own = " of the same group"
    rules: dict[str, list[Array]] = {}
    for split in plan.splits:
        (rows,) = split.tests
        end = time[split.training_rows(study)].max()
        limits = {f"the last known value{own}": np.full(len(rows), end)}
        if horizon is not None:
            earlier = np.clip(earlier_by(time[rows], horizon), histories[0].times[0], end)
            limits[f"the value{own} one horizon earlier"] = earlier
        for words, until in limits.items():
            labels = histories[0].latest(rows, until)[0]
            values, known = histories[-1].latest(rows, until)
            rules.setdefault(words, []).append(np.where(known, values, labels))
    return rules


def _suits(metric: str | Metric, outcome: SplitOutcome, study: Study) -> bool:
    if isinstance(metric, Metric):
        return metric.response == "label"
    if metric == "loss":
        return study.classes is None and outcome.loss is not None and outcome.loss.link is IDENTITY
    return metric in _OF_LABELS or kind_of(metric).form == "ratio"


def last_period(
    study: Study, plan: SplitPlan, outcomes: Sequence[SplitOutcome], level: float
) -> dict[str, Assessment]:
    """Return the score of the better way to repeat the past, by metric, where the splits follow a time."""
    sample = study.sample
    if sample.time is None or sample.offset is not None or study.truth.ndim > 1 or len(study.estimators) > 1:
        return {}
    for split in plan.splits:  # The caller's own splits need not follow the time.
        if (
            len(split.tests) > 1
            or sample.time[split.training_rows(study)].max() >= sample.time[split.tests[0]].min()
        ):
            return {}
    metrics = [each for each in metrics_of(study, outcomes) if _suits(each, outcomes[0], study)]
    if not plan.splits or not metrics:
        return {}
    candidates = []
    for words, forecasts in _forecasts(study, plan).items():
        results = {}
        for metric in metrics:
            repeated = []
            for outcome, split, labels in zip(outcomes, plan.splits, forecasts, strict=True):
                (rows,) = split.tests
                answers = StoredAnswers(study.classes, labels, labels, outcome.loss)
                scores = score(
                    [answers], metric, rows, study.truth[rows], study.weights[rows], study.interest
                )
                repeated.append(replace(outcome, scores=[scores], others=()))
            found = in_metric(study, plan, repeated, metric, level)
            target = f"the {kind_of(metric).words} of repeating {words}, on the same rows"
            results[found.metric] = replace(found, target=target, notes=[]).without_rows()
        candidates.append(results)
    sign = -1 if kind_of(metrics[0]).higher_is_better else 1
    return min(candidates, key=lambda results: sign * next(iter(results.values())).estimate)
