"""Gather the figures, the verdict and the pictures, and fill in the template."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from importlib import resources
from typing import Any

import numpy as np

from riskmin import __version__
from riskmin.assessment import Assessment, assess
from riskmin.assessment.focus import focus_of, metrics_beside
from riskmin.assessment.risk import evaluate_sample
from riskmin.assessment.sample import make_sample
from riskmin.assessment.scores import pool
from riskmin.auto.base import Automatic
from riskmin.data.alignment import check_orders
from riskmin.errors import RiskminError, TableWarning
from riskmin.estimators.holding import FittedModel
from riskmin.estimators.unwrapping import as_model, layers, reach
from riskmin.io.atomic import PathLike, atomic_write, check_output
from riskmin.model import Model
from riskmin.model.class_heads import OutlierHead
from riskmin.model.heads import HazardHead
from riskmin.model.overview import settings
from riskmin.report import figures, method
from riskmin.report.bands import score_bands
from riskmin.report.columns import columns_table, target_sentence
from riskmin.report.pictures import pictures, quiet_matplotlib
from riskmin.report.probes import Probes, probe
from riskmin.report.rating import rating
from riskmin.report.subject import Subject
from riskmin.report.verdict import Verdict, figure
from riskmin.selection.metrics import FOR_ONE_CLASS, NAMES, kind_of
from riskmin.tables.coding import Coding
from riskmin.workflow.judging import constant_score, leading

_COLUMNS_NAMED = 10


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: PathLike,
    *,
    name: str | None = None,
    positive: Any = None,
    assessment: Assessment | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    strata: Any = None,
    by: Any = None,
    horizon: Any = None,
) -> None:
    """Write one HTML page that says how good a model is, what drives it, and how to act on it.

    Parameters
    ----------
    model : estimator or Pipeline
        One of riskmin's estimators, fitted, alone or at the end of a pipeline.
    X, y, sample_weight, groups, offset, strata
        What it was fitted on. The name of a Series `y` becomes the title.
    path : str or Path
    name : str, optional
        What to call the data, such as the name of its file.
    positive : label, optional
        The class of interest. By default it is the costliest, a rare one, or the second of two.
    assessment : Assessment, optional
        A result of `assess` for these rows. Without it, an automatic model that was just fitted gives its
        `assessment_`, and any other is assessed here, which refits it.
    by : str or array, optional
        A column of X, or a label for each row, whose subgroups get figures of their own. This refits.
    horizon : optional
        How far ahead a model with `time` is tested, as in `assess`. This refits.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.LinearGaussian().sample(60)
    >>> rm.write_report(rm.ERMRegressor().fit(X, y), X, y, "report.html")  # doctest: +SKIP
    """
    check_output(path)
    fitted = _reportable(model)
    if assessment is not None and (by is not None or horizon is not None):
        raise RiskminError("The assessment is made already: give `by` and `horizon` to the call of assess.")
    check_orders(X=X, y=y, sample_weight=sample_weight)
    side = {"sample_weight": sample_weight, "groups": groups, "offset": offset, "strata": strata}
    focus = focus_of(fitted, y, sample_weight, positive)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TableWarning)  # What these rows hold was said at the fit.
        if assessment is None and by is None and horizon is None:
            assessment = _own_assessment(model, y, focus == focus_of(fitted, y, sample_weight, None))
        if assessment is None:
            first = evaluate_sample(model, make_sample(X, y, **side), None, None).metric
            metrics = metrics_beside(fitted, [first], focus)
            assessment = assess(
                model,
                X,
                y,
                metric=metrics,
                positive=focus.label,
                n_jobs=fitted.n_jobs,
                by=by,
                horizon=horizon,
                **side,
            )
        unnamed = "the time to the event" if isinstance(fitted.head, HazardHead) else "y"
        target = str(getattr(y, "name", None) or unnamed)
        page = render_report(
            model,
            X,
            y,
            target=target,
            assessment=assessment,
            name=name,
            positive=positive,
            **side,
        )
    with atomic_write(path) as file:
        file.write(page.encode())


def render_report(
    model: Any,
    X: Any,
    y: Any,
    *,
    target: str,
    assessment: Assessment,
    training_error: float | None = None,
    baseline: float | None = None,
    notes: Sequence[str] = (),
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    name: str | None = None,
    positive: Any = None,
    strata: Any = None,
) -> str:
    """Return the page of `write_report` as text. It has no script and loads nothing.

    `target` names y, and `notes` say what was done to the data. `training_error` and `baseline` are the
    scores on these rows of the model and of the best constant, in the assessment's first metric; they are
    needed only if that is a `Metric` of your own.
    """
    import jinja2

    fitted = _reportable(model)
    sample = make_sample(X, y, sample_weight, groups, offset, strata=strata)
    if len(assessment.predictions) != len(sample.y) or assessment.held_out is None:
        raise RiskminError("The assessment is of other rows: pass the result of assess on this X and y.")
    subject = Subject(model, sample, assessment, focus_of(fitted, y, sample_weight, positive), target)
    lead, steady = (_evidence(subject, each, training_error, baseline) for each in _judged(subject))
    probes = Probes(None, [], "A metric of your own cannot be repeated from its name.")
    # An automatic model has tried simple and flexible fits itself. The probes have no twin of trees or Cox's.
    # They shuffle the rows, which in a series would favour whatever model copies a row's neighbours.
    in_time = assessment.tested is not None and assessment.tested.in_time
    is_forest = fitted.certificate is not None and fitted.certificate.status == "unproven"
    if unprobed := fitted.is_automatic or is_forest or isinstance(fitted.head, HazardHead) or in_time:
        probes = Probes(None, [])
    elif steady.assessment.metric in NAMES:
        learner, features = reach(model, X)
        if isinstance(fitted.encoder, Coding):  # It reads a raw table, and its twins take the features.
            learner = FittedModel(fitted)
            features = fitted.features(X)
        probes = probe(learner, replace(sample, X=features), steady.assessment.metric)
    with quiet_matplotlib():
        sections = pictures(subject, probes.curve)
        aim = figures.rare_class(subject) if subject.focus.rare else figures.typical_miss(subject)
    saving = figures.saving(subject, lead.assessment)
    findings = [
        lead.useful(saving),
        *lead.on_other_rows(),
        *filter(None, [aim]),
        *steady.on_the_fit(None if unprobed else probes, fitted.is_automatic or is_forest),
    ]
    remarks = [*notes, *fitted.notes, *assessment.notes]
    remarks += [f"There is no learning curve. {probes.trouble}"] if probes.trouble else []
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["score"] = lambda value: figure(value, lead.assessment.metric)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # Where only some rows were tested, the constant is scored on those, as in the verdict.
    constant = lead.constant(saving) if np.isnan(assessment.predictions).any() else lead.baseline
    scores = [lead.assessment.estimate, lead.assessment.high, lead.training, constant]
    scores += [each.estimate for each in lead.assessment.alternatives.values()]
    if lead.assessment.last_period is not None:
        scores.append(lead.assessment.last_period.estimate)
    columns = fitted.encoder.column_names()
    assert fitted.certificate is not None
    return environment.from_string(template).render(
        target=target,
        name=name,
        today=date.today().isoformat(),
        rows=lead.rows,
        columns=columns[:_COLUMNS_NAMED],
        column_count=len(columns),
        costs=subject.costs,
        lead=lead,
        constant=constant,
        results=lead.assessment.scopes(),
        targets=lead.assessment.targets("This"),
        higher=kind_of(lead.assessment.metric).higher_is_better,
        full_bar=max([score for score in scores if math.isfinite(score)], default=0) or 1,
        findings=findings,
        no_reasons=subject.reasons if isinstance(subject.reasons, str) else "",
        tables=[
            figures.metrics_table(subject, lead.assessment),
            *filter(None, [figures.prices_table(subject)]),
        ],
        meaning=figures.meaning(subject, lead.assessment.metric),
        bands=score_bands(subject),
        subgroups=figures.subgroups_table(lead.assessment),
        rating=rating(subject),
        target_sentence=target_sentence(subject),
        columns_table=columns_table(subject),
        sections=sections,
        members=method.members_table(fitted),
        coverage=method.coverage(fitted),
        settings=settings(fitted),
        coefficients=method.coefficients(fitted),
        notes=list(dict.fromkeys(remarks)),
        certificate=fitted.certificate,
        status_words=method.STATUS_WORDS[fitted.certificate.status],
        version=__version__,
    )


def _reportable(estimator: Any) -> Model:
    model = as_model(estimator)
    if isinstance(model.head, OutlierHead):
        raise RiskminError("A OneClassSVM has no target to report on: use `explain` for its reasons.")
    if model.certificate is None:
        raise RiskminError("A report needs one of riskmin's estimators, fitted, alone or ending a pipeline.")
    return model


def _own_assessment(estimator: Any, y: Any, same_focus: bool) -> Assessment | None:
    """Return an automatic model's assessment, if it still has the scores of its folds and they are of y."""
    learner = layers(estimator)[-1]
    found: Assessment | None = learner.assessment_ if isinstance(learner, Automatic) else None
    if found is None or found.held_out is None or len(found.predictions) != len(y):
        return None
    held = found.held_out
    witness = found.metrics.get("mae" if held.classes is None else "error")
    if witness is not None and witness.tested is not None:
        truth = np.asarray(y)[held.rows]
        misses = np.abs(truth - held.labels) if held.classes is None else truth != held.classes[held.labels]
        if not np.isclose(misses.sum(), pool(witness.tested.parts).values.sum()):
            return None
    if same_focus:
        return found
    if found.metric in FOR_ONE_CLASS:
        return None
    return replace(found, others=tuple(each for each in found.others if each.metric not in FOR_ONE_CLASS))


def _judged(subject: Subject) -> tuple[Assessment, Assessment]:
    """Return the result that the page leads with, and one that refits without costs can be compared in."""
    lead = leading(subject.assessment, subject.focus)
    metrics = subject.assessment.metrics
    if lead.metric not in ("cost", *FOR_ONE_CLASS):
        return lead, lead
    return lead, metrics.get("auc") or metrics.get("balanced_error") or lead


def _evidence(
    subject: Subject, result: Assessment, training: float | None, baseline: float | None
) -> Verdict:
    model = subject.model
    sample = subject.sample
    metric = result.metric
    label = subject.focus.label
    if result is not subject.assessment or training is None or baseline is None:
        if metric not in NAMES:
            raise RiskminError("A report cannot repeat a Metric of your own: assess by a named one first.")
        training = evaluate_sample(subject.estimator, sample, metric, label).estimate
        baseline = constant_score(model, sample.X, sample.y, metric, subject.side, label)
    return Verdict(result, training, baseline, int(np.count_nonzero(sample.weights)))
