"""The same held-out predictions, looked at one subgroup at a time. Nothing is fitted again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.assessment import intervals
from riskmin.assessment.intervals import Spread, effective_count
from riskmin.assessment.layout import subgroup_name
from riskmin.assessment.result import Assessment
from riskmin.assessment.scores import Scores, StoredAnswers, pool, score
from riskmin.assessment.splits import SplitPlan
from riskmin.assessment.study import Study
from riskmin.assessment.summary import blank, draws_of, in_metric, metrics_of
from riskmin.assessment.tasks import SplitOutcome
from riskmin.estimators.unwrapping import layers
from riskmin.losses import Absolute, Pinball, peek_at_loss
from riskmin.selection.metrics import Metric, kind_of


class _Check(NamedTuple):
    """A mean over rows. `noise` is each row's variance if the model is right, where the model states one."""

    name: str
    target: str
    values: Array
    is_share: bool = False
    noise: Array | None = None


def _quantile_of(study: Study) -> float | None:
    loss = peek_at_loss(vars(layers(study.estimators[0])[-1]).get("loss"))
    if isinstance(loss, Pinball):
        return loss.quantile
    return 0.5 if isinstance(loss, Absolute) else None


def _of_numbers(study: Study, y: Array, predicted: Array) -> Iterator[_Check]:
    if (quantile := _quantile_of(study)) is None:
        yield _Check("actual", "the mean target", y)
        yield _Check("predicted", "the mean prediction", predicted)
        yield _Check("calibration", "the mean target less the mean prediction", y - predicted)
        return
    below = (y <= predicted).astype(float)
    words = "the share of targets that are at most their prediction"
    noise = np.full(len(y), quantile * (1 - quantile))
    yield _Check("actual", words, below, is_share=True)
    yield _Check("calibration", f"{words}, less {quantile:g}", below - quantile, noise=noise)


def _of_classes(study: Study, y: Array, labels: Array, probabilities: Array | None) -> Iterator[_Check]:
    """Without a class of interest, each row's own label is the one to check."""
    assert study.classes is not None
    positive = study.interest.positive
    wanted = labels
    name = "the predicted class"
    if positive is not None:
        wanted = np.full(len(y), positive)
        name = repr(study.classes.tolist()[positive])
    actual = (y == wanted).astype(float)
    yield _Check("actual", f"the share of rows that are of {name}", actual, is_share=True)
    if probabilities is not None:
        chances = probabilities[np.arange(len(y)), wanted]
        yield _Check("predicted", f"the mean probability of {name}", chances, is_share=True)
        words = f"the share of {name} less its mean probability"
        yield _Check("calibration", words, actual - chances, noise=chances * (1 - chances))
    if positive is not None:
        yield _Check(
            "flagged", f"the share of rows labelled {name}", (labels == positive) * 1.0, is_share=True
        )


def _checks(study: Study, parts: Sequence[Scores], units: Array, like: Assessment) -> dict[str, Assessment]:
    """Return the calibration and the share flagged of some tested rows, in the manner of their result."""
    whole = pool(parts)
    if study.truth.ndim > 1 or len(whole.values) > 1 or not len(whole.rows):
        return {}
    assert whole.labels is not None
    y = study.truth[whole.rows]
    weights = study.sample.weights[whole.rows]
    if study.classes is None:
        found = _of_numbers(study, y, whole.labels[0])
    else:
        found = _of_classes(
            study, y, whole.labels[0], None if whole.probabilities is None else whole.probabilities[0]
        )
    spread = Spread(units, over_pairs=False)
    by_row = np.bincount(whole.rows, weights)
    rows = effective_count(by_row)
    draws = effective_count(np.bincount(units[whole.rows], weights))
    ends = np.cumsum([len(part.rows) for part in parts])[:-1]
    checks = {}
    for check in found:
        pieces = zip(parts, np.split(weights, ends), np.split(check.values, ends), strict=True)
        own = [Scores(part.rows, sizes, values[None], values[None]) for part, sizes, values in pieces]
        estimate = spread.by_periods(own) if like.method == "forward" else spread.by_rows(pool(own))
        if check.noise is not None:  # A few rows without the class do not show how much its share varies.
            least = float(np.average(check.noise, weights=weights)) / rows
            estimate = estimate._replace(variance=max(estimate.variance, least))
        if estimate.freedom < 1:
            low = high = math.nan
        elif check.is_share:
            estimate = estimate._replace(mean=min(estimate.mean, 1.0))
            low, high = intervals.wilson(
                estimate, like.level, math.inf if check.name == "predicted" else rows, draws
            )
        else:
            low, high = intervals.symmetric(estimate, like.level)
        about = (like.level, like.method, check.name, check.target)
        checks[check.name] = Assessment(estimate.mean, low, high, *about, [], np.zeros(0), rows=like.rows)
    return checks


def _among(study: Study, scores: Scores, metric: str | Metric, members: Array) -> Scores:
    """Return the scores of the rows that `members` marks. They are ranked only against each other."""
    own = scores.take(members[scores.rows])
    if kind_of(metric).form != "ranks" or not len(own.rows):
        return own
    assert own.labels is not None
    answers = [StoredAnswers(study.classes, *pair) for pair in zip(own.predictions, own.labels, strict=True)]
    ranked = score(answers, metric, own.rows, study.truth[own.rows], study.weights[own.rows], study.interest)
    return replace(own, weights=ranked.weights, values=ranked.values)


def _subgroup(
    study: Study,
    plan: SplitPlan,
    outcomes: Sequence[SplitOutcome],
    whole: Assessment,
    code: int,
    units: Array,
) -> Assessment:
    assert study.sample.by is not None
    name = repr(subgroup_name(study.sample.by.values[code]))
    members = study.sample.by.codes == code
    results = []
    for place, metric in enumerate(metrics_of(study, outcomes)):
        own = []
        for outcome in (each.of_metric(place) for each in outcomes):
            scores = [_among(study, each, metric, members) for each in outcome.scores]
            seen = tuple(_among(study, each, metric, members) for each in outcome.seen)
            own.append(replace(outcome, scores=scores, seen=seen))
        parts = [outcome.scores[0] for outcome in own if len(outcome.scores) == 1]
        tested = np.unique(pool(parts).rows)
        if not len(tested):
            result = blank(whole, metric, f"No row of the subgroup {name} was tested, so it has no figures.")
        elif not pool(parts).weights.any():
            result = blank(whole, metric)
        else:
            result = in_metric(study, plan, own, metric, whole.level)
            result = replace(result, target=f"{result.target}, in the subgroup {name}")
        draws = units if result.tested is None else result.tested.units
        if len(np.unique(draws[tested])) == 1:
            one = "row" if len(tested) == 1 else "group or period"
            note = f"The subgroup {name} has only one tested {one}, so its figures have no interval."
            result = replace(result, low=math.nan, high=math.nan, notes=[note])
        results.append(replace(result, rows=len(tested), tested=None))
    return replace(results[0], others=tuple(results[1:]), checks=_checks(study, parts, units, results[0]))


def with_subgroups(
    result: Assessment, study: Study, plan: SplitPlan, outcomes: Sequence[SplitOutcome]
) -> Assessment:
    """Give a result, and that of each further metric, its `by`."""
    if (by := study.sample.by) is None:
        return result
    units = draws_of(study, plan, result.rows)[0]
    present = np.unique(by.codes[study.rows]).tolist()
    found: dict[Any, Assessment] = {
        by.values[code]: _subgroup(study, plan, outcomes, result, code, units) for code in present
    }
    last = [outcome.of_metric(-1).scores[0] for outcome in outcomes if len(outcome.scores) == 1]
    checks = _checks(study, last, units, result)
    others = []
    for each in result.others:
        own = {value: replace(part[each.metric], checks=part.checks) for value, part in found.items()}
        others.append(replace(each, by=own, by_column=by.name, checks=checks))
    return replace(result, by=found, by_column=by.name, checks=checks, others=tuple(others))
