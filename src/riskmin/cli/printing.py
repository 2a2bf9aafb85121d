"""Results on standard output, notes on standard error."""

from __future__ import annotations

import json
import math
import shlex
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from riskmin._names import describe
from riskmin._terminal import printable
from riskmin.assessment import layout
from riskmin.assessment.layout import figure
from riskmin.cli import summary
from riskmin.data.notes import Note
from riskmin.model.class_heads import ClassHead
from riskmin.selection.metrics import FOR_ONE_CLASS, kind_of
from riskmin.tables.words import count, quoted

if TYPE_CHECKING:
    from riskmin.assessment import Assessment
    from riskmin.cli.inferring import Tables
    from riskmin.inference import KaplanMeier
    from riskmin.io.scoring import FileEvaluation
    from riskmin.model import Model
    from riskmin.workflow.fitting import FitResult

_COEFFICIENTS_SHOWN = 8
_HEADING_WIDTH = 13
_LINE_WIDTH = 110
_FOR_A_RARE_CLASS = ("auc", "average_precision", "recall", "precision")


def notes(sentences: Sequence[str]) -> None:
    """Print notes, one a line."""
    for sentence in sentences:
        print(printable(sentence if Note.of(sentence).is_warning else f"Note: {sentence}"), file=sys.stderr)


def fit_result(result: FitResult, as_json: bool) -> None:
    """Print one screen: the model, its largest coefficients, its certificate and its errors."""
    if as_json:
        return _print_json(summary.fit_summary(result))
    lines = [
        *_model_lines(result),
        *_coefficient_lines(result),
        *(rare := _rare_class_lines(result)),
    ]
    lines += ["", _heading(result.metric)]
    assessment = result.assessment
    errors = [
        *(
            (f"new data {each.scope}".rstrip(), _interval(each))
            for each in (assessment.scopes() if assessment else ())
        ),
        ("training rows", figure(result.training_error)),
        ("constant prediction", figure(result.baseline)),
        *_last_period(assessment),
    ]
    width = max(len(name) for name, _ in errors) + 2
    lines += [f"  {name:<{width}}{text}" for name, text in errors]
    if assessment is not None:
        lines += assessment.targets('"New data"')
        if (repeated := _repeated(assessment)) is not None:
            lines.append(f'"Last period" is {repeated.target}.')
        shown = {result.metric, *(_FOR_A_RARE_CLASS if rare else ())}
        for each in _by_scope(assessment):
            lines += _other_lines(f"Also on new data {each[0].scope}", each, shown, result.focus.label)
        lines += _subgroup_lines(assessment)
    _print_lines(lines)


def evaluation(result: FileEvaluation, as_json: bool) -> None:
    """Print a saved model's error."""
    notes(result.notes)
    error = result.assessment
    expected = result.expected
    if as_json:
        figures: dict[str, Any] = {
            "error": summary.error_summary(error),
            "metrics": summary.metric_summaries(error),
        }
        if error.by:
            figures["by"] = summary.subgroup_summaries(error)
        return _print_json({"rows": result.rows, **figures, "notes": result.notes})
    lines = [f"{_heading(error.metric)} on {count(result.rows, 'row')}"]
    lines += [f"  {_interval(each)} {each.scope}".rstrip() for each in error.scopes()]
    lines += error.targets("This")
    if expected and expected.metric == error.metric:
        for each in expected.scopes():
            lines.append(
                f"When it was fitted, the estimate was {_interval(each)} {each.scope}".rstrip() + "."
            )
    for results in _by_scope(error):
        lines += _other_lines(f"Also {results[0].scope}", results, {error.metric}, result.positive)
    _print_lines(lines + _subgroup_lines(error))


def inference(tables: Tables, format: str | None, as_json: bool) -> None:
    """Print a regression table, with the marginal effects and the test if there are any."""
    notes(tables.notes)
    if as_json:
        return _print_json(tables.to_dict())
    _print_lines([tables.text(format)])


def kaplan_meier(curves: KaplanMeier, times: list[float] | None, as_json: bool) -> None:
    """Print each group's median and the log-rank test, and the curves at any `times`."""
    from riskmin.cli.survival import table_text

    notes(curves.notes)
    if as_json:
        return _print_json(curves.to_dict(times))
    lines = [str(replace(curves, notes=[]))]
    if times is not None:
        lines += ["", table_text("Survival", curves.to_frame(times))]
    _print_lines(lines)


def _print_lines(lines: list[str]) -> None:
    print(printable("\n".join(lines)))


def _print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def _interval(error: Assessment) -> str:
    ends = f"{figure(error.low)} to {figure(error.high)}"
    return f"{figure(error.estimate)}  ({100 * error.level:g}% interval {ends}, {error.method})"


def _heading(metric: str) -> str:
    kind = kind_of(metric)
    words = "share of wrong predictions" if metric == "error" else kind.words
    return f"Score ({words}, higher is better)" if kind.higher_is_better else f"Error ({words})"


def _metric_lines(results: list[Assessment], label: Any = None) -> list[str]:
    names = [
        kind_of(each.metric).words.replace("²", " squared")  # Not every terminal has the sign.
        + f" for {label!r}" * (label is not None and each.metric in FOR_ONE_CLASS)
        for each in results
    ]
    width = max(map(len, names)) + 1
    return [
        f"  {name:<{width}} {figure(each.estimate):<8} ({figure(each.low)} to {figure(each.high)})"
        for name, each in zip(names, results, strict=True)
    ]


def _by_scope(assessment: Assessment) -> list[Sequence[Assessment]]:
    """Return the results in all metrics, and then those of each alternative."""
    return list(zip(*(each.scopes() for each in assessment.metrics.values()), strict=True))


def _other_lines(title: str, results: Sequence[Assessment], shown: set[str], label: Any) -> list[str]:
    others = [each for each in results if each.metric not in shown and math.isfinite(each.estimate)]
    return ["", title.rstrip(), *_metric_lines(others, label)] if others else []


def _repeated(assessment: Assessment | None) -> Assessment | None:
    """Return the baseline that repeats the last period, in the first metric that has one."""
    results = assessment.metrics.values() if assessment else ()
    return next((each.last_period for each in results if each.last_period is not None), None)


def _last_period(assessment: Assessment | None) -> list[tuple[str, str]]:
    if assessment is None or (repeated := _repeated(assessment)) is None:
        return []
    if repeated.metric == assessment.metric:
        return [("last period", _interval(repeated))]
    own = figure(assessment[repeated.metric].estimate)
    return [("last period", f"{figure(repeated.estimate)} in {repeated.metric}, where the model has {own}")]


def _subgroup_lines(assessment: Assessment) -> list[str]:
    lines = []
    for each in assessment.scopes():
        if each.by:
            title = f"By {each.by_column!r}, with {100 * each.level:g}% intervals"
            lines += ["", f"{title} {each.scope}".rstrip()]
            lines += [f"  {line}" for line in layout.as_lines(each.subgroup_table())]
    return lines + layout.subgroup_remarks(assessment)


def _rare_class_lines(result: FitResult) -> list[str]:
    """Say how well a rare class is found, ahead of an error rate that a constant would nearly match."""
    (label, share, rare) = result.focus
    assessment = result.assessment
    if not rare or result.metric != "error" or assessment is None or "recall" not in assessment.metrics:
        return []
    chance = {"auc": 0.5, "average_precision": share}
    lines = []
    for results in _by_scope(assessment):
        finding = [each for name in _FOR_A_RARE_CLASS for each in results if each.metric == name]
        title = f"Finding {label!r}, which is {share:.1%} of the rows, on new data {results[0].scope}"
        lines += ["", title.rstrip()]
        for each, line in zip(finding, _metric_lines(finding), strict=True):
            lines.append(line + (f", by chance {chance[each.metric]:.2g}" if each.metric in chance else ""))
    if assessment["recall"].estimate < 0.5:
        cure = f"--cost {shlex.quote(f'{label}=10')}"
        lines.append(
            f"Most are missed, since a miss counts no more than a false alarm: {cure} says it costs ten."
        )
    return lines


def _model_lines(result: FitResult) -> list[str]:
    model = result.model
    origin = result.data.origin
    kind = f"classes {quoted(origin.labels, 4)}" if origin.labels else "a number"
    if "event" in origin.side:
        events = count(round(result.data.y[:, -1].mean() * result.rows), "event")
        about = "about " * (len(result.data.y) < result.rows)  # Of a folder there is only a sample.
        kind = f"the time to {origin.side['event'].name}, with {about}{events}"
    width = count(model.encoder.feature_count(), "feature")
    if model.is_automatic:
        width = count(len(model.encoder.column_names()), "column")
    lines = [
        ("Target", f"{origin.target.name}: {kind}"),
        ("Data", f"{count(result.rows, 'row')}, {width}"),
        ("Model", _description(model)),
    ]
    if model.is_automatic:
        losses = ", ".join(f"{member.name} {figure(member.held_out_loss)}" for member in model.members)
        lines.append(("Members", f"held-out loss: {losses}"))
    if cuts := summary.thresholds(result):
        lowest, *higher = summary.ordered_labels(result)
        steps = zip(map(figure, cuts), higher, strict=True)
        lines.append(("Thresholds", " | ".join([lowest, *(part for step in steps for part in step)])))
    if isinstance(model.head, ClassHead) and (costs := model.head.named_costs()):
        named = ", ".join(f"missing {label!r} {cost:g}" for label, cost in costs.items())
        lines.append(("Costs", f"{named}, any other mistake 1"))
    if (tuning := model.tuning) is not None:
        tried = count(len(tuning.results["alpha"]), "setting")
        lines.append(("Chosen from", f"{tried} of {' and '.join(tuning.hypothesis_names())}"))
    lines.append(("Certificate", _certificate(model)))
    return [f"{name:<{_HEADING_WIDTH}}{text}" for name, text in lines]


def _description(model: Model) -> str:
    if model.is_automatic:
        terms = [f"{member.weight:.2f} {member.name}" for member in model.members if member.weight]
        blend = f"a blend of {' + '.join(terms)}"
        if len(model.blended) <= 1:
            blend = f"{next(iter(model.blended), 'a constant')} alone"
        return f"automatic: {blend}, loss {describe(model.head.loss)}"
    objective = model.objective
    assert objective is not None
    penalty = describe(objective.penalty)
    text = f"{describe(objective.hypothesis)}, loss {describe(model.head.loss)}, penalty {penalty}"
    return text if penalty in ("none", "firth") else f"{text}, alpha {objective.alpha:.3g}"


def _listed(names: Sequence[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _certificate(model: Model) -> str:
    certificate = model.certificate
    assert certificate is not None
    lines = [certificate.status]
    if math.isfinite(certificate.relative_gap):
        lines[0] += f", relative gap {certificate.relative_gap:.1e}"
    proofs = [certificate]
    if scope := summary.certificate_scope(model):
        kept = [member.certificate for member in model.members if member.weight]
        proofs = [proof for proof in kept if proof is not None and proof.status != "unproven"]
        if scope["covers"]:
            lines[0] += f", for {_listed(scope['covers'], 'and')}"
        lines.append(f"It does not cover {_listed(scope['excludes'], 'or')}.")
    assumed = [proof.assumes for proof in proofs if proof.assumes]
    lines += [f"It assumes {each}." for each in dict.fromkeys(assumed)]
    wrapped = [part for line in lines for part in textwrap.wrap(line, _LINE_WIDTH - _HEADING_WIDTH)]
    return f"\n{'':<{_HEADING_WIDTH}}".join(wrapped)


def _coefficient_lines(result: FitResult) -> list[str]:
    if (line := summary.coefficients(result)) is None:
        return []
    if not (places := line.largest(_COEFFICIENTS_SHOWN)):
        return ["", "Every coefficient is zero: the model predicts a constant."]
    several = len(line.outputs) > 1
    nonzero = int((line.values != 0).sum())
    title = "Coefficients" if nonzero == len(places) else f"Largest {len(places)} of {nonzero:,} coefficients"
    if (labels := summary.ordered_labels(result)) and not several:
        title += f", towards {quoted(labels[-1:])}"
    if result.data.task == "survival":
        title += ", as log hazard ratios"
    names = [f"  {line.names[row]}" + f" [{line.outputs[column]}]" * several for row, column in places]
    width = max(map(len, [title, *names]))
    table = [
        f"{name:<{width}}{figure(line.values[place]):>12}{figure(line.standardized[place]):>14}"
        for name, place in zip(names, places, strict=True)
    ]
    return ["", f"{title:<{width}}{'per unit':>12}{'standardized':>14}", *table]
