"""The figures of a fit as plain data: the object that `--json` prints, and the source of the screen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from riskmin._names import describe
from riskmin._types import Array
from riskmin.model.class_heads import ClassHead, OrderedHead
from riskmin.model.coefficients import Coefficients, coefficients_of
from riskmin.model.heads import HazardHead

if TYPE_CHECKING:
    from riskmin.assessment import Assessment
    from riskmin.model import Model
    from riskmin.model.records import MemberRecord
    from riskmin.problem import Certificate
    from riskmin.workflow.fitting import FitResult

# With more features than this, those with a coefficient of zero are left out of the JSON.
_ZEROS_LISTED = 100_000
_FITS = {"kernels": "the kernel machines", "trees": "the trees"}


def fit_summary(result: FitResult) -> dict[str, Any]:
    """Return the object for `fit --json`."""
    model = result.model
    objective = model.objective
    certificate = model.certificate
    assert objective is not None and certificate is not None
    summary: dict[str, Any] = {
        "rows": result.rows,
        "task": result.data.task,
        "loss": describe(model.head.loss),
        "hypothesis": describe(objective.hypothesis),
        "penalty": describe(objective.penalty),
        "alpha": _finite(objective.alpha),
    }
    if (line := coefficients(result)) is not None:
        summary["coefficients"] = _by_output(line, [_by_name(line.names, each) for each in line.values.T])
        if not isinstance(model.head, OrderedHead | HazardHead):  # These have no intercept.
            summary["intercept"] = _by_output(line, line.intercepts.tolist())
    if cuts := thresholds(result):
        summary["thresholds"] = dict(zip(ordered_labels(result), cuts, strict=False))
    if model.is_automatic:
        summary["members"] = [_member_summary(member) for member in model.members]
    if result.assessment and result.assessment.by:
        summary["by"] = subgroup_summaries(result.assessment)
    return summary | {
        "certificate": _certificate_summary(certificate) | certificate_scope(model),
        "error": result.assessment and error_summary(result.assessment),
        "metrics": result.assessment and metric_summaries(result.assessment),
        "positive": result.focus.label,
        "training_error": _finite(result.training_error),
        "baseline": _finite(result.baseline),
        "notes": result.notes,
    }


def _certificate_summary(certificate: Certificate) -> dict[str, Any]:
    return {"relative_gap": _finite(certificate.relative_gap), "status": certificate.status}


def _member_summary(member: MemberRecord) -> dict[str, Any]:
    return {
        "name": member.name,
        "weight": member.weight,
        "held_out_loss": _finite(member.held_out_loss),
        "certificate": member.certificate and _certificate_summary(member.certificate),
    }


def certificate_scope(model: Model) -> dict[str, list[str]]:
    """Say what an automatic model's certificate `covers`, and what it `excludes`."""
    if not model.is_automatic:
        return {}
    covers: list[str] = []
    excludes: list[str] = []
    for member in model.members:
        is_proven = member.certificate is not None and member.certificate.status != "unproven"
        if member.weight:
            (covers if is_proven else excludes).append(_FITS.get(member.name, f"the {member.name} fit"))
    excludes += ["the learning of the kernels"] * ("kernels" in model.blended)
    excludes += ["the choice of penalties and weights", "the error on new data"]
    return {"covers": covers, "excludes": excludes}


def subgroup_summaries(assessment: Assessment) -> dict[str, Any]:
    """Return the object for `--by`. The rows with a gap have the value null."""
    subgroups = []
    for value, part in assessment.by.items():
        checks = {name: error_summary(check) for name, check in part.checks.items()}
        figures = {"error": error_summary(part), "metrics": metric_summaries(part), **checks}
        subgroups.append({"value": value, "rows": part.rows, **figures, "notes": part.notes})
    return {"column": assessment.by_column, "subgroups": subgroups}


def error_summary(assessment: Assessment) -> dict[str, Any]:
    """Return an estimate of the error with its interval."""
    summary: dict[str, Any] = {
        "metric": assessment.metric,
        "estimate": _finite(assessment.estimate),
        "low": _finite(assessment.low),
        "high": _finite(assessment.high),
        "method": assessment.method,
    }
    if assessment.last_period is not None:
        summary["last_period"] = error_summary(assessment.last_period)
    if assessment.scope:
        summary["scope"] = assessment.scope
    if assessment.alternatives:
        summary["alternatives"] = {
            name: error_summary(each) for name, each in assessment.alternatives.items()
        }
    return summary


def metric_summaries(assessment: Assessment) -> dict[str, Any]:
    return {name: error_summary(each) for name, each in assessment.metrics.items()}


def ordered_labels(result: FitResult) -> list[str]:
    """Return the labels of the classes, from the lowest to the highest if they have an order."""
    head = result.model.head
    return head.in_order(result.data.origin.labels) if isinstance(head, ClassHead) else []


def thresholds(result: FitResult) -> list[float]:
    """Return those between ordered classes."""
    head = result.model.head
    if not isinstance(head, OrderedHead) or head.thresholds is None:
        return []
    return list(head.thresholds.tolist())


def coefficients(result: FitResult) -> Coefficients | None:
    """Return a linear model's coefficients, with any classes spelled as in the file."""
    line = coefficients_of(result.model)
    if line is None or len(line.outputs) == 1:
        return line
    return line._replace(outputs=result.model.head.output_names(result.data.origin.labels))


def _by_output(line: Coefficients, values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else dict(zip(line.outputs, values, strict=True))


def _by_name(names: Sequence[str], coefficients: Array) -> dict[str, float]:
    listed = np.flatnonzero(coefficients).tolist() if len(names) > _ZEROS_LISTED else range(len(names))
    return {names[at]: float(coefficients[at]) for at in listed}


def _finite(value: float | None) -> float | None:
    """JSON has no NaN."""
    return float(value) if value is not None and math.isfinite(value) else None
