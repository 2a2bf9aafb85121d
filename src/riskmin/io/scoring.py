"""The job behind `riskmin evaluate`."""

from dataclasses import dataclass
from typing import Any

from riskmin.assessment import Assessment
from riskmin.assessment.risk import evaluate_sample, read_sample
from riskmin.errors import RiskminError, setting
from riskmin.estimators.holding import FittedModel
from riskmin.io.applying import read_new_data
from riskmin.io.model_file import read_model
from riskmin.io.source import ReadOptions
from riskmin.io.subgroups import read_subgroups
from riskmin.model.heads import HazardHead
from riskmin.tables.columns import Reading
from riskmin.tables.roles import Roles
from riskmin.tables.targets import Origin
from riskmin.tables.words import match_names
from riskmin.workflow.notes import warnings_as_notes


@dataclass(frozen=True)
class FileEvaluation:
    """A saved model's error on the rows of a file."""

    rows: int
    assessment: Assessment
    notes: list[str]
    expected: Assessment | None  # What the fit estimated.
    positive: Any


def evaluate(
    model_path: str,
    path: str,
    options: ReadOptions,
    roles: Roles,
    metrics: list[str],
    positive: str | None,
    by: str | None,
) -> FileEvaluation:
    """Score the rows that have a target, by default in the metric that the fit used."""
    model = read_model(model_path)
    origin = model.origin
    data = read_new_data(model, path, options, roles, scored=True)
    is_for_survival = isinstance(model.head, HazardHead)
    if is_for_survival != (data.y is not None and data.y.ndim == 2):
        need = "This survival model needs" if is_for_survival else "Only a survival model takes"
        raise RiskminError(f"{need} {setting('event')}: the column that says which times are censored.")
    notes = list(data.notes)
    fitted_with = {role: reading.name for role, reading in origin.side.items()} if origin else {}
    notes += [
        f"The fit had {setting(role, name)}. Without it, related rows make this interval too narrow."
        for role in ("groups", "time")
        if (name := fitted_with.get(role)) and role not in data.side
    ]
    classes = [] if model.classes is None else model.classes.tolist()
    expected = model.assessment
    origin = origin or Origin(Reading("the target", "category"), tuple(map(str, classes)))
    place = origin.positive if positive is None else origin.place_of(positive, "positive")
    label = None if place is None else classes[place]
    # Without a choice, the rows are scored as the fit was.
    asked = metrics or (list(expected.metrics) if expected else origin.metric)
    written = data.written.frame
    table = written.drop(match_names([roles.target or origin.target.name], written.columns).values())
    subgroups = None if by is None else read_subgroups(data.written, by, options)
    with warnings_as_notes(notes):
        sample = read_sample(data.X, data.y, **data.side, by=subgroups)
        result = evaluate_sample(FittedModel(model), sample, asked, label, table=table)
    return FileEvaluation(data.X.shape[0], result, notes + result.notes, expected, label)
