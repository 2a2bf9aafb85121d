"""Put the outcomes of all splits together into one result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.assessment import cautions, intervals
from riskmin.assessment.crossing import crossing_factor
from riskmin.assessment.intervals import MeanEstimate, Spread, effective_count
from riskmin.assessment.methods import target_of
from riskmin.assessment.result import Assessment, Comparison, HeldOut, Tested
from riskmin.assessment.scores import Scores, on_common_totals, pool
from riskmin.assessment.splits import SplitPlan, places_in_time
from riskmin.assessment.study import Study, common_metric
from riskmin.assessment.tasks import SplitOutcome
from riskmin.errors import RiskminError
from riskmin.selection.metrics import FOR_ONE_CLASS, Metric, kind_of, metric_name, ranked


def summarize(
    study: Study, plan: SplitPlan, outcomes: Sequence[SplitOutcome], level: float, notes: Sequence[str]
) -> Assessment:
    """Return an Assessment of one estimator, or a Comparison of two, in each of the study's metrics."""
    results: list[Assessment] = []
    for place, metric in enumerate(metrics_of(study, outcomes)):
        own = [outcome.of_metric(place) for outcome in outcomes]
        if not results or any(part.weights.any() for outcome in own for part in outcome.scores):
            results.append(in_metric(study, plan, own, metric, level, notes))
        else:  # The other metrics are not lost with it.
            results.append(blank(results[0], metric))
    last = [outcome.of_metric(-1).scores[0] for outcome in outcomes if len(outcome.scores) == 1]
    predictions = _by_row(pool(last), len(study.truth))
    held_out = None
    if len(study.estimators) == 1:
        predictions = predictions[0]
        held_out = _held_out(last, study)
    first, *others = (replace(each, predictions=predictions) for each in results)
    return replace(first, others=tuple(others), held_out=held_out)


def metrics_of(study: Study, outcomes: Sequence[SplitOutcome]) -> list[str | Metric]:
    return [common_metric([(outcome.metric, outcome.loss) for outcome in outcomes]), *study.others]


def blank(like: Assessment, metric: str | Metric, note: str = "") -> Assessment:
    """Return a result without figures. By default the reason is that no two rows could be ranked."""
    note = note or f"No test set holds {ranked(metric)}, so there is no {kind_of(metric).words}."
    figures: dict[str, Any] = dict.fromkeys(["estimate", "low", "high"], math.nan)
    if isinstance(like, Comparison):
        figures["p_value"] = math.nan
    return replace(
        like,
        **figures,
        metric=metric_name(metric),
        notes=[note],
        predictions=np.zeros(0),
        others=(),
        held_out=None,
        tested=None,
    )


def draws_of(study: Study, plan: SplitPlan, tested: int) -> tuple[Array, int]:
    """Number the independent draws. In time order they are blocks, whose length is returned, or else 0."""
    if (places := places_in_time(study, plan)) is None:
        return study.sample.units, 0
    return places // math.isqrt(tested), math.isqrt(tested)


def _held_out(parts: list[Scores], study: Study) -> HeldOut:
    whole = pool(parts)
    assert whole.labels is not None
    splits = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
    probabilities = None if whole.probabilities is None else whole.probabilities[0]
    return HeldOut(whole.rows, splits, whole.predictions[0], whole.labels[0], probabilities, study.classes)


def _on_common_totals(
    study: Study, outcomes: Sequence[SplitOutcome], metric: str | Metric
) -> list[SplitOutcome]:
    parts = [part for outcome in outcomes for part in outcome.scores]
    fresh = iter(on_common_totals(parts, metric, study.truth, study.interest))
    return [replace(outcome, scores=[next(fresh) for _ in outcome.scores]) for outcome in outcomes]


def _crossed(
    study: Study, plan: SplitPlan, outcomes: Sequence[SplitOutcome], metric: str | Metric, spread: Spread
) -> MeanEstimate:
    scores = pool([outcome.scores[0] for outcome in outcomes])
    seen = None
    if parts := [part for outcome in outcomes for part in outcome.seen if len(part.rows)]:
        seen = pool(on_common_totals(parts, metric, study.truth, study.interest))
    kind = kind_of(metric)
    zero_one = bool(np.isin(scores.values, (0, 1)).all()) and kind.form != "ranks"
    of_labels = zero_one or metric == "cost" or (kind.form == "ratio" and kind.task == "classes")
    return spread.crossed(
        scores, zero_one, crossing_factor(scores, seen, spread.units, plan.change, of_labels)
    )


def in_metric(
    study: Study,
    plan: SplitPlan,
    outcomes: Sequence[SplitOutcome],
    metric: str | Metric,
    level: float,
    notes: Sequence[str] = (),
) -> Assessment:
    """Return the figures of outcomes that are in one metric, as yet without the predictions."""
    outcomes = _on_common_totals(study, outcomes, metric)
    # The models that lack two folds serve only to measure the variance.
    parts = [outcome.scores[0] for outcome in outcomes if len(outcome.scores) == 1]
    scores = pool(parts)
    if not scores.weights.any():
        needed = ranked(metric) if kind_of(metric).form == "ranks" else "a row with weight"
        raise RiskminError(f"No test set holds {needed}: use larger test sets, or another metric.")
    notes = [*study.notes, *notes]
    tested = len(np.unique(scores.rows))
    units, block = draws_of(study, plan, tested)
    if block and study.sample.time is None:
        notes.append(f"The splits are in time order, so blocks of {block} rows count as single draws.")
    spread = Spread(units, over_pairs=metric in ("auc", "concordance"))
    training_rows = np.mean([outcome.training_rows for outcome in outcomes if len(outcome.scores) == 1])
    if plan.method == "corrected-t" and tested == len(scores.rows):
        estimate = _crossed(study, plan, outcomes, metric, spread)
    elif plan.method == "forward":
        estimate = spread.by_periods(parts)
        notes += cautions.about_periods(parts)
    elif plan.method == "corrected-t":
        estimate = spread.corrected(parts, len(scores.rows) / len(parts) / float(training_rows))
    elif plan.method == "bates":
        estimate = spread.nested([outcome.scores for outcome in outcomes], plan.folds)
    else:
        estimate = spread.by_rows(scores)
    scale = scale_of(metric, not np.isin(scores.values, (0, 1)).all(), bool(scores.values.min() < 0))
    learned = len(study.rows) if plan.method == "bates" else round(training_rows)
    kind = (
        plan.method,
        _subject(study, metric),
        len(study.estimators),
        study.sample.groups is not None and not block,
    )
    target = target_of(*kind, len(plan.splits), learned, len(scores.rows))
    notes += cautions.about_scores(study, parts, metric, scale)
    about = (level, plan.method, metric_name(metric), target, notes, np.zeros(0))
    floor = spread.by_rows(scores).variance if len(scores.values) == 2 else None
    result = conclude(estimate, scale, _trials(study, plan, metric, scores, units), floor, about)
    result = within(result, largest_value(metric, scale, study.classes, study.interest.costs))
    return replace(result, rows=tested, tested=Tested(parts, units, in_time=block > 0))


def _subject(study: Study, metric: str | Metric) -> str:
    kind = kind_of(metric)
    positive = study.interest.positive
    if metric not in FOR_ONE_CLASS:
        return (
            str(metric).upper()
            if metric in ("auc", "rmse")
            else "risk"
            if kind.form == "mean"
            else kind.words
        )
    assert study.classes is not None
    which = "all classes alike" if positive is None else repr(study.classes.tolist()[positive])
    return f"{kind.words} for {which}"


class Trials(NamedTuple):
    """The independent draws behind a share: at `most`, by the rows' weights, and by those of their groups.

    `binomial` says that they are all alike, and each tested once.
    """

    most: float
    weighted: float
    grouped: float
    binomial: bool


def scale_of(metric: str | Metric, fractional: bool, negative: bool) -> str:
    """Name the range of the metric. That of a user's own is read off its values."""
    if isinstance(metric, str):
        return kind_of(metric).scale
    return "signed" if negative else "positive" if fractional else "zero-one"


def largest_value(metric: str | Metric, scale: str, classes: Array | None, costs: Array | None) -> float:
    """Return the top of a metric's range, if that runs from 0 to a finite number."""
    if metric == "brier":
        assert classes is not None
        return 1.0 if len(classes) == 2 else 2.0
    if metric == "cost":
        return 1.0 if costs is None else float(costs.max())
    return 1.0 if scale in ("zero-one", "share", "auc") else math.inf


def within(result: Assessment, largest: float) -> Assessment:
    """Cut an interval to the range of its metric, or of a difference in it. Few draws carry it far beyond."""
    if largest == math.inf:
        return result
    least = -largest if isinstance(result, Comparison) else 0.0
    estimate, low, high = np.clip([result.estimate, result.low, result.high], least, largest).tolist()
    return replace(result, estimate=estimate, low=low, high=high)


def conclude(
    estimate: MeanEstimate,
    scale: str,
    trials: Trials,
    floor: float | None,
    about: tuple[float, str, str, str, list[str], Array],
) -> Assessment:
    """Give an estimate the interval that suits its scale. `about` holds the result's fields from `level` on.

    A comparison has a `floor`, the variance over rows: that over a few splits is itself noisy, and a test
    must keep its level.
    """
    level = about[0]
    if floor is not None:
        # One imagined disagreement each way (Bonett and Price, 2012), lest a handful seem decisive.
        imagined = 2 / trials.weighted**2 if scale in ("zero-one", "share") else 0
        estimate = estimate._replace(variance=max(estimate.variance, floor) + imagined)
        low, high = intervals.symmetric(estimate, level)
        return Comparison(estimate.mean, low, high, *about, intervals.p_value(estimate))
    if scale == "below-one":  # What it lacks of 1 is positive.
        lack = conclude(
            estimate._replace(mean=1 - estimate.mean, skew=-estimate.skew), "positive", trials, None, about
        )
        return Assessment(1 - lack.estimate, 1 - lack.high, 1 - lack.low, *about)
    if scale != "signed":  # The correction for bias in "bates" can overshoot.
        estimate = estimate._replace(mean=np.clip(estimate.mean, 0, None if scale == "positive" else 1))
    if scale in ("signed", "positive"):
        low, high = (intervals.symmetric if scale == "signed" else intervals.logarithmic)(estimate, level)
    elif trials.binomial:
        low, high = intervals.exact_binomial(round(estimate.mean * trials.most), round(trials.most), level)
    else:
        low, high = intervals.wilson(estimate, level, trials.most, trials.grouped)
    return Assessment(float(estimate.mean), float(low), float(high), *about)


def _trials(study: Study, plan: SplitPlan, metric: str | Metric, scores: Scores, units: Array) -> Trials:
    rows = cautions.rows_that_count(study, scores, metric)
    if not len(rows):
        return Trials(1e-12, 1e-12, 1e-12, False)  # A share of nothing may be anything.
    weights = study.weights[rows]
    units = units[rows]
    if metric in ("auc", "balanced_error"):
        sides = [study.truth[rows] == k for k in np.unique(study.truth[rows])]
        most = len(sides) ** 2 / sum(1 / effective_count(weights[side]) for side in sides)
        return Trials(
            most, most, min(effective_count(np.bincount(units[side], weights[side])) for side in sides), False
        )
    if metric == "concordance":  # Many pairs make it steadier than a share of the rows could be.
        pairs = effective_count(weights) * study.truth[rows, 1].sum()
        return Trials(
            pairs,
            effective_count(weights),
            effective_count(np.bincount(units, weights * study.truth[rows, 1])),
            False,
        )
    binomial = plan.method == "holdout" and np.ptp(weights) == 0 and len(np.unique(units)) == len(rows)
    counts = kind_of(metric).form == "mean" or (
        metric in ("precision", "recall") and study.interest.positive is not None
    )
    binomial = binomial and counts and len(np.unique(scores.rows)) == len(scores.rows)
    return Trials(
        len(rows), effective_count(weights), effective_count(np.bincount(units, weights)), bool(binomial)
    )


def _by_row(scores: Scores, count: int) -> Array:
    """Average each model's predictions for each of the caller's rows."""
    predictions = scores.predictions.swapaxes(0, 1)
    totals = np.zeros((count, *predictions.shape[1:]))
    np.add.at(totals, scores.rows, predictions)
    times = np.bincount(scores.rows, minlength=count)
    return np.asarray(totals.T / np.where(times > 0, times, np.nan)).T.swapaxes(0, 1)
