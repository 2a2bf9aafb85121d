"""Sentences that say when an interval should not be trusted, and why."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.assessment.intervals import FEW_PERIODS
from riskmin.assessment.models import chosen_columns, weight_arguments
from riskmin.assessment.scores import Scores, pool
from riskmin.assessment.splits import SplitPlan
from riskmin.assessment.study import Study
from riskmin.assessment.tasks import SplitOutcome
from riskmin.data.notes import Topic, topic_of
from riskmin.estimators.unwrapping import layers
from riskmin.selection.metrics import FOR_ONE_CLASS, Metric, kind_of

_FEW_ROWS = 10
_FEW_GROUPS = 20
_DRIFT = 4  # Chance seldom makes one period's mean loss this many times another's.


def about_units(count: int, grouped: bool) -> Iterator[str]:
    if count < (_FEW_GROUPS if grouped else _FEW_ROWS):
        yield f"The score rests on few {'groups' if grouped else 'rows'} ({count}), so the interval is rough."


def about_limits(stopped: Sequence[bool]) -> Iterator[str]:
    if any(stopped):
        yield f"In {sum(stopped)} of {len(stopped)} splits the fit stopped at a limit, short of the optimum."


def rows_that_count(study: Study, scores: Scores, metric: str | Metric) -> Array:
    """Return the tested rows that a metric rests on. For one class, those of it or labelled so."""
    if metric not in FOR_ONE_CLASS or (positive := study.interest.positive) is None:
        return np.unique(scores.rows)
    assert scores.labels is not None
    actual = study.truth[scores.rows] == positive
    said = (scores.labels == positive).any(axis=0)
    return np.unique(
        scores.rows[said if metric == "precision" else actual | said if metric == "f1" else actual]
    )


def about_scores(study: Study, parts: Sequence[Scores], metric: str | Metric, scale: str) -> Iterator[str]:
    """Warn of too little evidence: few groups, few errors, or a few rows that carry the whole loss."""
    scores = pool(parts)
    tested = np.unique(scores.rows)
    grouped = study.sample.groups is not None and study.sample.time is None
    yield from about_units(len(np.unique(study.sample.units[tested])) if grouped else len(tested), grouped)
    sizes = np.bincount(scores.rows, scores.weights * np.abs(scores.contrast))
    if scale == "auc":
        if (count := np.bincount(study.truth[tested], minlength=2).min()) < _FEW_ROWS:
            yield f"The rarer class has few tested rows ({count}), so the interval is rough."
    elif metric == "concordance":
        if (count := int(study.truth[tested, 1].sum())) < _FEW_ROWS:
            yield f"The tested rows have few events ({count}), so the interval is rough."
    elif scale == "share":
        yield from _about_share(study, parts, str(metric))
    elif metric == "r2" and not np.ptp(study.truth[tested], axis=0).all():
        yield "The target is constant on the tested rows, so R² has no meaning and is given as 0."
    elif kind_of(metric).form == "ratio":
        return
    elif scale == "zero-one" or metric == "cost":
        if (count := int(np.count_nonzero(sizes))) < _FEW_ROWS:
            what = (
                "are few errors" if len(scores.values) == 1 else "are few rows that only one model gets right"
            )
            yield f"There {what} ({count} of {len(tested)} tested rows), so the interval is rough."
    elif not sizes.any():
        what = "loss is zero" if len(scores.values) == 1 else "two models have the same loss"
        yield f"The {what} on every tested row, so the interval has no width and cannot allow for rare cases."
    else:
        # With normal residuals it takes an eighth of the rows to make up half of the squared error.
        count = int(np.searchsorted(np.cumsum(np.sort(sizes)[::-1]), sizes.sum() / 2)) + 1
        if count <= min(0.05 * len(tested), 30):
            yield (
                f"The loss has heavy tails: {count} of {len(tested)} tested rows make up half of it, so the "
                "interval may be too narrow. Check those rows, or use a metric such as "
                + ("'mae'." if study.classes is None else "'error'.")
            )


def about_periods(parts: Sequence[Scores]) -> Iterator[str]:
    """Warn where the tested periods say little about the next one."""
    means = [part.mean for part in parts if part.weights.any()]
    sizes = [np.count_nonzero(part.contrast) for part in parts]
    if len(means) < FEW_PERIODS:
        yield "There are few periods to test, so the interval cannot allow for change from one to the next."
    elif len(parts[0].values) == 1 and min(sizes) >= _FEW_ROWS and 0 < _DRIFT * min(means) < max(means):
        yield (
            f"The score drifts between periods, from {min(means):.3g} to {max(means):.3g}, so that of the "
            "next one may well lie outside the interval."
        )


def _about_share(study: Study, parts: Sequence[Scores], metric: str) -> Iterator[str]:
    words = kind_of(metric).words
    count = len(rows_that_count(study, pool(parts), metric))
    if count == 0:
        yield f"The {words} is given as 0, since it has no row to rest on."
    elif count < _FEW_ROWS:
        yield f"The {words} rests on few rows ({count}), so its interval is rough."
    elif metric == "average_precision":
        counts = [len(rows_that_count(study, part, metric)) for part in parts]
        if np.mean(counts) < _FEW_ROWS:
            yield f"A test set has under {_FEW_ROWS} rows of the class, which flatters the {words}."


def about_fits(study: Study, outcomes: Sequence[SplitOutcome]) -> Iterator[str]:
    """Report what kept the fits from being what the caller asked for."""
    if study.classes is not None and (unseen := sorted({k for each in outcomes for k in each.unseen})):
        names = ", ".join(map(repr, study.classes[unseen[:5]].tolist())) + (", …" if unseen[5:] else "")
        yield f"Some training sets had no row of class {names}, so their models could not predict it."
    yield from about_limits([outcome.stopped for outcome in outcomes])
    timed = study.sample.time is not None
    yield from (alarm for alarm in outcomes[0].alarms if not (timed and topic_of(alarm) is Topic.TIME_ORDER))
    for estimator in study.estimators:
        if study.sample.weighted and not weight_arguments(estimator):
            name = type(layers(estimator)[-1]).__name__
            yield f"{name} takes no sample_weight, so the weights enter its score but not its fit."


def about_splits(study: Study, plan: SplitPlan, cv: Any, records: Array | None) -> Iterator[str]:
    """Warn of splits that leak or that hide variance. `records` are those of `copied_records`."""
    if "Stratified" in type(cv).__name__ and plan.method in ("corrected-t", "bates"):
        yield (
            "Stratified outer splits hide how the class shares vary, so the interval may be too narrow: "
            "leave cv out, or use a splitter that does not stratify."
        )
    groups = study.sample.groups
    if study.sample.time is not None and groups is not None:
        yield "The splits follow time, so a group may be on both sides: the estimate is not for new groups."
    elif groups is None:
        # Whoever chose an encoder's columns has seen the others, which may tell the rows apart.
        if records is not None and chosen_columns(study.estimators[0]) is None:
            copies = len(study.rows) - len(np.unique(records[study.rows]))
            yield (
                f"{copies} of {len(study.rows)} rows are exact copies of another. If they are duplicate "
                "records, copies on both sides of a split make the estimate optimistic: merge them into "
                "weights, or name them in groups."
            )
    elif any(
        split.train is not None and np.isin(groups[split.tests[0]], groups[split.train]).any()
        for split in plan.splits
    ):
        yield (
            "cv puts rows of one group on both sides of a split, so the estimate is optimistic for new "
            "groups: leave cv out, or use a splitter such as GroupKFold."
        )
