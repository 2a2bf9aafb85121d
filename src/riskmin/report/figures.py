"""The figures on new data, as the sentences and the small tables of the page."""

import math
from typing import NamedTuple

import numpy as np

from riskmin.assessment import Assessment
from riskmin.assessment.intervals import symmetric
from riskmin.assessment.layout import subgroup_remarks
from riskmin.errors import setting
from riskmin.report.subject import Subject
from riskmin.report.verdict import Finding, figure
from riskmin.selection.metrics import FOR_ONE_CLASS, kind_of
from riskmin.workflow.judging import gain_over_constant

_PRICES = (1, 3, 10, 30, 100)  # Of a miss, in false alarms.
_TOP = 0.1
_MEANINGS = {
    "auc": "It is the chance of ranking two rows of different classes rightly: 0.5 by luck.",
    "concordance": "It is the chance that the earlier of two events had the higher risk: 0.5 by luck.",
    "log_loss": "It is the mean surprise at what happened, in nats: 0.69 for a coin, and 0 at best.",
    "brier": "It is the mean squared miss of the probabilities.",
    "loss": "It is the misfit that the model was trained to lower, and means something only beside another.",
}


class Grid(NamedTuple):
    """A table whose first column names its rows."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    caption: str


def metrics_table(subject: Subject, lead: Assessment) -> Grid:
    rows: list[tuple[str, ...]] = []
    for name, result in ({lead.metric: lead} | subject.assessment.metrics).items():
        if name == "mse" and lead.metric == "rmse":
            continue
        kind = kind_of(name)
        words = kind.words[0].upper() + kind.words[1:] + " ↑" * kind.higher_is_better
        for each in result.scopes():
            ends = f"{figure(each.low, name)} to {figure(each.high, name)}"
            rows.append((f"{words} {each.scope}".rstrip(), figure(each.estimate, name), ends))
    caption = "Higher is better where there is an arrow, and otherwise lower."
    if {"rmse", "mae"} & set(subject.assessment.metrics):
        caption += f" The root mean squared and the absolute error are in {subject.units}."
    if set(FOR_ONE_CLASS) & set(subject.assessment.metrics) and (label := subject.focus.label) is not None:
        caption += f" Recall is the share of “{label}” that gets that label, and precision the share of"
        caption += " those labels that are right."
    return Grid("Scores", ("", "Estimate", f"{100 * subject.assessment.level:g}% interval"), rows, caption)


def meaning(subject: Subject, metric: str) -> str:
    """Say what a metric measures, or in which units."""
    if metric in ("rmse", "mae"):
        return f"It is in {subject.units}."
    if metric == "mse":
        return f"It is in the square of {subject.units}."
    return _MEANINGS.get(metric, "")


def subgroups_table(lead: Assessment) -> Grid | None:
    if not lead.by:
        return None
    (column, *names), *rows = map(tuple, lead.subgroup_table())
    header = (column, *(name[0].upper() + name[1:] for name in names))
    caption = [f"In brackets are {100 * lead.level:g}% intervals.", *subgroup_remarks(lead)]
    return Grid(f"By {lead.by_column}", header, rows, " ".join(caption))


def prices_table(subject: Subject) -> Grid | None:
    """Return what the labels of two classes would be under other costs."""
    held = subject.assessment.held_out
    label = subject.focus.label
    if held is None or held.probabilities is None or len(subject.classes) != 2:
        return None
    weights = subject.sample.weights[held.rows]
    marked = subject.sample.y[held.rows] == label
    if not marked.any():
        return None
    rows = []
    for price in _PRICES:
        flagged = held.probabilities[:, np.asarray(held.classes).tolist().index(label)] > 1 / (1 + price)
        hits = weights @ (flagged & marked)
        said = weights @ flagged
        shares = (
            1 / (1 + price),
            said / weights.sum(),
            hits / (weights @ marked),
            hits / said if said else math.nan,
        )
        rows.append((f"{price}", *("–" if math.isnan(share) else f"{share:.0%}" for share in shares)))
    caption = (
        f"If missing a “{label}” costs as much as so many false alarms, these are the labels of least cost. "
        f"Name the cost with {setting('costs')}."
    )
    return Grid("Under other costs", ("Cost", "Cut-off", "Flagged", "Recall", "Precision"), rows, caption)


def saving(subject: Subject, lead: Assessment) -> tuple[float, float] | None:
    """Return an interval for what the model saves over the best constant, on the same rows."""
    sample = subject.sample
    gain = gain_over_constant(subject.model, lead, sample.y, subject.side)
    return None if gain is None else symmetric(gain, lead.level)


def rare_class(subject: Subject) -> Finding:
    """Say how much of a rare class the ranking finds, and how much the labels do."""
    from riskmin.plots._held_out import gains, tested

    label, share, _ = subject.focus
    question = f"How much of “{label}” does it find?"
    opening = f"Only {figure(share, 'error')} of the rows are “{label}”."
    rows = tested(subject.sample.y, subject.assessment, subject.sample.given_weights, "scores")
    if label not in rows.truth.tolist():
        return Finding(question, "Cannot tell", f"{opening} None of them was among the test rows.", "plain")
    found = float(gains(rows, rows.place_of(label), np.array([_TOP]))[0])
    reason = f"{opening} The new rows that it ranks highest hold {found / _TOP:.1f} times as many as chance."
    if (recall := subject.assessment.metrics.get("recall")) is not None:
        reason += f" Its labels catch {recall.estimate:.0%} of them"
        if not subject.costs and recall.estimate < 0.5:
            reason += (
                f", since a miss counts no more than a false alarm: say what it costs with {setting('costs')}"
            )
        reason += "."
    return Finding(question, f"{found:.0%}, in the top {_TOP:.0%} of rows", reason, "plain")


def typical_miss(subject: Subject) -> Finding | None:
    """Say how far off a predicted number is."""
    metrics = subject.assessment.metrics
    # Of a count that is mostly 0, a row's miss says nothing. The bands speak for such a model.
    if not {"mae", "r2"} <= set(metrics) or subject.has_exposure:
        return None
    explained = metrics["r2"].estimate
    reason = f"On new data it accounts for {f'{explained:.0%}' if explained > 0 else 'none'} of the variance."
    if subject.ranges is not None:
        narrow, usual, wide = (
            figure(each, "mae") for each in np.quantile(np.diff(subject.ranges[2]), [0.1, 0.5, 0.9])
        )
        reason += f" A range that holds 90% of new values is typically {usual} wide"
        reason += "." if narrow == wide else f", and from {narrow} to {wide} for most rows."
    answer = f"By {figure(metrics['mae'].estimate, 'mae')} on average"
    return Finding("How far off is it?", answer, f"That is in {subject.units}. {reason}", "plain")
