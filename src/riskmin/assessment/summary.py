"""Put the outcomes of all splits together into one result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.assessment import cautions, intervals
from riskmin.assessment.intervals import Estimate, Spread, effective_count
from riskmin.assessment.result import Assessment, Comparison
from riskmin.assessment.scores import Scores, pool
from riskmin.assessment.splits import Plan, in_time_order
from riskmin.assessment.study import Study
from riskmin.assessment.tasks import Outcome
from riskmin.errors import RiskminError
from riskmin.selection.metrics import Metric, metric_name


def summarize(
    study: Study, plan: Plan, outcomes: Sequence[Outcome], level: float, notes: Sequence[str]
) -> Assessment:
    """Return an Assessment of one estimator, or a Comparison of two."""
    metric = outcomes[0].metric
    losses = [outcome.loss for outcome in outcomes if outcome.loss is not None]
    if any(outcome.metric != metric for outcome in outcomes) or any(loss != losses[0] for loss in losses):
        raise RiskminError("The search chose different losses in different splits: name a metric for all.")
    # The models that lack two folds serve only to measure the variance.
    parts = [outcome.scores[0] for outcome in outcomes if len(outcome.scores) == 1]
    scores = pool(parts)
    if not scores.weights.any():
        needed = "both classes" if metric == "auc" else "a row with weight"
        raise RiskminError(f"No test set holds {needed}: use larger test sets, or another metric.")
    units, notes = study.sample.units, [*study.notes, *notes]
    if study.sample.groups is None and in_time_order(plan):
        length = math.isqrt(len(np.unique(scores.rows)))
        units = units // length
        notes.append(
            f"The splits are in time order, so blocks of {length} rows count as the independent draws."
        )
    spread = Spread(units, over_pairs=metric == "auc")
    training_rows = np.mean([outcome.training_rows for outcome in outcomes if len(outcome.scores) == 1])
    if plan.method == "corrected-t":
        estimate = spread.corrected(parts, len(scores.rows) / len(parts) / float(training_rows))
    elif plan.method == "bates":
        estimate = spread.nested([outcome.scores for outcome in outcomes], plan.folds)
    else:
        estimate = spread.by_rows(scores)
    scale = _scale(metric, scores)
    fields: dict[str, Any] = {
        "level": level,
        "method": plan.method,
        "metric": metric_name(metric),
        "target": _target(study, plan, round(training_rows), scores, "AUC" if scale == "auc" else "risk"),
        "notes": [*notes, *cautions.about_scores(study, scores, scale)],
    }
    predictions = _by_row(scores, len(units))
    if len(study.estimators) == 1:
        if scale != "signed":  # The correction for bias in "bates" can overshoot.
            estimate = estimate._replace(mean=np.clip(estimate.mean, 0, None if scale == "positive" else 1))
        low, high = _interval(study, plan, estimate, level, scale, scores, units)
        return Assessment(float(estimate.mean), float(low), float(high), predictions=predictions[0], **fields)
    # The variance over a few splits is itself noisy. A test must keep its level, so the rows set a floor.
    estimate = estimate._replace(variance=max(estimate.variance, spread.by_rows(scores).variance))
    if scale == "zero-one":
        # One imagined disagreement each way (Bonett and Price, 2012), lest a handful seem decisive.
        trials = effective_count(study.weights[np.unique(scores.rows)])
        estimate = estimate._replace(variance=estimate.variance + 2 / trials**2)
    low, high = intervals.symmetric(estimate, level)
    p_value = intervals.p_value(estimate)
    return Comparison(estimate.mean, low, high, predictions=predictions, p_value=p_value, **fields)


def _scale(metric: str | Metric, scores: Scores) -> str:
    """Name the range of the metric. That of a user's own is read off its values."""
    if isinstance(metric, str):
        return {"auc": "auc", "error": "zero-one"}.get(metric, "positive")
    if np.isin(scores.values, (0, 1)).all():
        return "zero-one"
    return "positive" if scores.values.min() >= 0 else "signed"


def _interval(
    study: Study, plan: Plan, estimate: Estimate, level: float, scale: str, scores: Scores, units: Array
) -> tuple[float, float]:
    if scale == "signed":
        return intervals.symmetric(estimate, level)
    if scale == "positive":
        return intervals.logarithmic(estimate, level)
    rows = np.unique(scores.rows)
    weights, units = study.weights[rows], units[rows]
    if scale == "auc":
        sides = [study.truth[rows] == 0, study.truth[rows] == 1]
        most = 4 / sum(1 / effective_count(weights[side]) for side in sides)
        cautious = min(effective_count(np.bincount(units[side], weights[side])) for side in sides)
        return intervals.wilson(estimate, level, most, cautious)
    if plan.method == "holdout" and np.ptp(weights) == 0 and len(np.unique(units)) == len(scores.rows):
        return intervals.exact_binomial(int(scores.contrast.sum()), len(rows), level)
    return intervals.wilson(estimate, level, len(rows), effective_count(np.bincount(units, weights)))


def _target(study: Study, plan: Plan, training_rows: int, scores: Scores, risk: str) -> str:
    new = "new rows" if study.sample.groups is None else "new groups"
    if not plan.splits:
        return (
            f"the {risk} of this model on {new} like these {len(scores.rows):,}, if it was not fitted on them"
        )
    model, procedure = "model", "this procedure"
    if len(study.estimators) == 2:
        risk, model, procedure = f"difference in {risk}", "two models", "the two procedures"
    return {
        "holdout": f"the {risk} on {new} of the {model} fitted on {training_rows:,} rows, "
        f"without the {len(scores.rows):,} test rows",
        "corrected-t": f"the mean {risk} on {new} of {procedure}, tuning included, "
        f"over training sets of {training_rows:,} rows",
        "kfold": f"the mean {risk} on {new} of the models fitted in these {len(plan.splits)} splits",
        "bates": f"the {risk} on {new} of the {model} fitted on all {len(study.rows):,} rows",
    }[plan.method]


def _by_row(scores: Scores, count: int) -> Array:
    """Average each model's predictions for each of the caller's rows."""
    predictions = scores.predictions.swapaxes(0, 1)
    totals = np.zeros((count, *predictions.shape[1:]))
    np.add.at(totals, scores.rows, predictions)
    times = np.bincount(scores.rows, minlength=count)
    return np.asarray(totals.T / np.where(times > 0, times, np.nan)).T.swapaxes(0, 1)
