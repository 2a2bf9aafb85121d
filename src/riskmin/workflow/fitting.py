"""The job behind `riskmin fit`, in steps: build the model, fit it, and assess it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskmin.assessment import Assessment, assess
from riskmin.assessment.focus import Focus, focus_of, metrics_beside
from riskmin.assessment.intervals import MeanEstimate
from riskmin.assessment.models import chosen_columns, fit_arguments
from riskmin.assessment.question import Question, ask
from riskmin.assessment.risk import evaluate_sample, read_sample
from riskmin.assessment.sample import Subgroups, make_sample
from riskmin.assessment.study import make_study
from riskmin.auto.base import Automatic
from riskmin.cluster.source import Source
from riskmin.data.horizon import horizon_splits, read_horizon
from riskmin.errors import RiskminError, SeparationError, setting
from riskmin.estimators.holding import hold
from riskmin.estimators.unwrapping import as_model, layers
from riskmin.model import Model
from riskmin.model.encoder import NumberColumns
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.encoding import Encoding
from riskmin.tables.training import TrainingData
from riskmin.tables.words import match_names
from riskmin.workflow.defaults import Size
from riskmin.workflow.judging import (
    constant_score,
    gain_over_constant,
    usefulness_notes,
)
from riskmin.workflow.notes import separation_message, warnings_as_notes
from riskmin.workflow.recipe import Recipe

Tell = Callable[[Sequence[str]], None]
Assessor = Callable[[list[str], Any], Assessment | None]  # Takes the metrics and the class of interest.


@dataclass(frozen=True)
class FitResult:
    """A fitted estimator or pipeline, and everything that is said about it."""

    estimator: Any
    data: TrainingData
    assessment: Assessment | None
    metric: str
    training_error: float
    baseline: float
    gain: MeanEstimate | None  # Over the best constant, on the tested rows.
    focus: Focus
    notes: list[str]
    rows: int

    @cached_property
    def model(self) -> Model:
        return as_model(self.estimator)

    def told(self, warned: list[str], tell: Tell) -> "FitResult":
        """Tell the notes of the fit and its assessment and what they warned of, and return this with them."""
        assessed = self.assessment.notes if self.assessment else []
        useless = usefulness_notes(self.assessment, self.baseline, self.gain)
        found = dict.fromkeys([*layers(self.estimator)[-1].notes_, *assessed, *useless, *warned])
        tell(late := [note for note in found if note not in self.notes])
        return replace(self, notes=self.notes + late)


def fit(data: TrainingData, recipe: Recipe, tell: Tell, by: Subgroups | None = None) -> FitResult:
    """Fit and assess. `tell` gets each new note as soon as it is known."""
    if "time" in data.side and (
        recipe.cv == "loo" or recipe.assess not in ("auto", "forward", "holdout", "none")
    ):
        raise RiskminError(
            f"With {setting('time')} every split is forward in time: give {setting('cv')} a count, and "
            f"{setting('method')} forward, holdout or none."
        )
    recipe = recipe.for_classes_of(data)
    asked: dict[str, Any] = {"by": by, "horizon": _horizon(data, recipe)}
    recipe = _with_column_names(recipe, data)
    model, early = _build_model(data, recipe)
    tell(early)
    if (time := getattr(model, "time", None)) and time not in data.X:  # A time need not be a feature.
        data = replace(data, X=data.X.with_columns(pl.Series(time, data.side["time"])))
    late: list[str] = []
    with warnings_as_notes(late):
        table = _with_unused(model, data)
        fitted = clone(model)
        # Its own folds serve unless the user asks for other splits.
        on_own_folds = isinstance(model, Automatic) and recipe.assess == "auto" and recipe.horizon is None
        ask(fitted, _question(model, data, recipe, by, table) if on_own_folds else None)
        found = _fit_all_rows(fitted, data, recipe)

        def assessed(metrics: list[str], positive: Any) -> Assessment | None:
            if on_own_folds:
                return found
            return _nested(model, table, data.y, data.side | asked, recipe, metrics, positive)

        figures = _errors(fitted, table, data.y, data.side, recipe, assessed)
    return FitResult(fitted, data, *figures, [*data.notes, *early], len(data.y)).told(late, tell)


def _fit_shards(data: TrainingData, source: Source, rows: int, recipe: Recipe, tell: Tell) -> FitResult:
    """Fit the automatic model, which assesses itself. Its other figures come from the sample."""
    fitted = _with_column_names(recipe, data).automatic_estimator(data)
    late: list[str] = []
    with warnings_as_notes(late):
        ask(fitted, None if recipe.assess == "none" else _question(fitted, data, recipe, None, None))
        tell(data.notes)
        with _final_fit(fitted, data, recipe):
            fitted.fit(source, None)
        _remember_columns(fitted, data)
        figures = _errors(fitted, data.X, data.y, data.side, recipe, lambda *_: fitted.assessment_)
    return FitResult(fitted, data, *figures, data.notes, rows).told(late, tell)


def fit_partitions(
    data: TrainingData, source: Source, rows: int, encoder: TableEncoder | None, recipe: Recipe, tell: Tell
) -> FitResult:
    """Do as `fit` does, for rows that stay on a cluster. Any `encoder` was fitted to the sample `data`."""
    recipe = recipe.for_classes_of(data)
    if encoder is None:
        return _fit_shards(data, source, rows, recipe, tell)
    recipe.check_without_table("a folder with one model")
    chosen = replace(recipe, hypotheses=recipe.hypotheses or ["linear"])
    estimator, _ = chosen.estimator(data.task, _size_of(data, rows))
    early = list(data.notes)
    if not recipe.hypotheses and recipe.searches and recipe.penalty_name == "l2":
        early.append(
            f"With these flags only a linear model is tried on a folder; {setting('hypothesis', 'nystroem')} "
            "tries a kernel."
        )
    tell(early)
    late: list[str] = []
    with warnings_as_notes(late):
        with _final_fit(fitted := clone(estimator), data, recipe):
            fitted.fit(replace(source, names=encoder.get_feature_names_out()), None)
        del fitted.feature_names_in_  # They served the messages. Behind an encoder, it is given arrays.
        _amend(fitted, encoder=replace(fitted.model_.encoder, named=False))
        figures = _errors(
            fitted, source, None, {}, recipe, partial(_nested, estimator, source, None, {}, recipe)
        )
    model = Pipeline([("encoder", encoder), ("model", fitted)])
    return FitResult(model, data, *figures, early, rows).told(late, tell)


def _with_column_names(recipe: Recipe, data: TrainingData) -> Recipe:
    """Return the recipe with its monotone columns as the file spells them."""
    if not recipe.monotone or not isinstance(data.X, pl.DataFrame):
        return recipe
    names = match_names(list(recipe.monotone), data.X.columns)
    return replace(recipe, monotone={names.get(name, name): sign for name, sign in recipe.monotone.items()})


def _horizon(data: TrainingData, recipe: Recipe) -> float | None:
    """Return the horizon in the units of the time. One that does not suit the rows should not cost a fit."""
    if recipe.horizon is None:
        return None
    horizon = read_horizon(recipe.horizon, dated=data.origin.side["time"].kind == "date")
    horizon_splits(data.side["time"], horizon, 1)
    return horizon


def _question(model: Any, data: TrainingData, recipe: Recipe, by: Subgroups | None, table: Any) -> Question:
    """Return what an automatic model is to assess. A metric that cannot be had should not cost a fit."""
    metrics = [name for name in (recipe.metric, *recipe.others) if name]
    if metrics:
        make_study([model], make_sample(data.X, data.y, None, None), metrics)
    return Question(tuple(metrics), recipe.positive, by, table)


def _size_of(data: TrainingData, rows: int) -> Size:
    """Return the size of a table of so many rows, of which `data` is all or a sample."""
    if isinstance(data.X, pl.DataFrame):  # Skipping zeros costs about four times as much for each value.
        work = sum(4 if isinstance(dtype, pl.Enum) else 1 for dtype in data.X.dtypes)
    else:
        work = 4 * data.X.nnz / len(data.y)
    groups = len(np.unique(data.side["groups"])) if "groups" in data.side else rows
    return Size(rows, data.X.shape[1], work, len(data.origin.labels), groups)


def _build_model(data: TrainingData, recipe: Recipe) -> tuple[Any, list[str]]:
    """Return the automatic model, or else the estimator, behind an encoder if the data are a table."""
    if recipe.automatic and isinstance(data.X, pl.DataFrame):
        return recipe.automatic_estimator(data), []
    estimator, notes = recipe.estimator(data.task, _size_of(data, len(data.y)))
    if not isinstance(data.X, pl.DataFrame):
        recipe.check_without_table("a LIBSVM file")
        return estimator, notes
    if (recipe.reads_columns or data.has_sentences) and not recipe.precomputed:
        return estimator.set_params(**data.columns()), notes
    if recipe.precomputed:
        if any(column.dtype != pl.Float64 or column.null_count() for column in data.X):
            raise RiskminError(
                f"A precomputed kernel needs a number in every cell: {setting('drop')} the other columns."
            )
        return estimator, notes
    encoder = data.encoder(drop_first=not recipe.has_alpha)
    return Pipeline([("encoder", encoder), ("model", estimator)]), notes


@contextmanager
def _final_fit(estimator: Any, data: TrainingData, recipe: Recipe) -> Iterator[None]:
    """Show the progress of the fit in this block, and then let the estimator remember its file."""
    shown = {"progress": True} if recipe.searches and sys.stderr.isatty() else {}
    estimator.set_params(**shown)
    yield
    estimator.set_params(**dict.fromkeys(shown, False))
    _amend(estimator, origin=replace(data.origin, metric=recipe.metric))


def _amend(estimator: Any, **changes: Any) -> None:
    """Change some fields of the model that a fitted estimator, or the end of a pipeline, holds."""
    learner = layers(estimator)[-1]
    hold(learner, replace(learner.model_, **changes))


def _fit_all_rows(model: Any, data: TrainingData, recipe: Recipe) -> Assessment | None:
    """Fit an estimator, and return any assessment that it made of itself, with its held-out rows."""
    arguments = fit_arguments(model, data.y, **data.side)
    try:
        with _final_fit(layers(model)[-1], data, recipe):
            model.fit(data.X, data.y, **arguments)
            found = model.assessment_ if isinstance(model, Automatic) else None
    except SeparationError as error:
        cure = f"{_against_separation(recipe)}, or {setting('drop')} a column"
        raise separation_message(error, data.places, _feature_names(model, data), cure) from None
    if "time" in data.side and isinstance(cv := getattr(layers(model)[-1], "cv", None), list):
        layers(model)[-1].cv = len(cv)  # The file need not hold the rows of each period.
    _remember_columns(model, data)
    return found


def _remember_columns(estimator: Any, data: TrainingData) -> None:
    """Tell a fitted estimator how the file's columns were read and named, which its X did not show."""
    encoder = as_model(estimator).encoder
    if isinstance(encoder, Encoding):
        encoder = encoder.as_read(data.readings, data.spellings)
    elif not isinstance(data.X, pl.DataFrame):
        encoder = NumberColumns(data.X.shape[1], np.array(data.origin.feature_numbers(data.X.shape[1])))
    if isinstance(estimator, Pipeline):
        estimator[0].encoding_ = encoder
        encoder = NumberColumns(encoder.feature_count(), estimator[0].get_feature_names_out())
    _amend(estimator, encoder=encoder)


def _against_separation(recipe: Recipe) -> str:
    firth = "" if getattr(recipe.loss, "_couples_rows", False) else f"{setting('penalty', 'firth')} or "
    return f"use {firth}{setting('penalty', 'l2')}"


def _with_unused(model: Any, data: TrainingData) -> Any:
    """A column that the model does not read may still show the assessment that the rows come in groups."""
    return data.X if chosen_columns(model) is None else data.X.hstack(data.unused.get_columns())


def _nested(
    model: Any, X: Any, y: Any, side: dict[str, Any], recipe: Recipe, metrics: list[str], positive: Any
) -> Assessment | None:
    """Repeat the whole fit in each split."""
    if recipe.assess == "none":
        return None
    how: dict[str, Any] = {"method": recipe.assess, "random_state": recipe.seed, "n_jobs": recipe.jobs}
    try:
        return assess(model, X, y, metric=metrics, positive=positive, progress=True, **how, **side)
    except SeparationError:
        raise RiskminError(
            "The outcomes are separated in one of the splits, so the error cannot be estimated: "
            f"{_against_separation(recipe)}, or {setting('method', 'none')}."
        ) from None


def _errors(
    fitted: Any, X: Any, y: Any, side: dict[str, Any], recipe: Recipe, assessed: Assessor
) -> tuple[Assessment | None, str, float, float, MeanEstimate | None, Focus]:
    """Return the figures of a `FitResult`, from its assessment to its focus."""
    scoring = {name: side[name] for name in side.keys() - {"groups", "time"}}
    final = as_model(fitted)
    assert final.origin is not None
    focus = Focus()
    if not isinstance(X, Source):
        focus = focus_of(final, y, side.get("sample_weight"), recipe.positive)
    if final.classes is not None and focus.label is not None:
        _amend(fitted, origin=replace(final.origin, positive=final.classes.tolist().index(focus.label)))
    training = evaluate_sample(fitted, read_sample(X, y, **scoring), recipe.metric, focus.label)
    metrics = [metric := training.metric, *recipe.others]
    metrics = metrics if isinstance(X, Source) else metrics_beside(final, metrics, focus)
    if (found := assessed(metrics, focus.label)) is not None:
        _amend(fitted, assessment=found.without_rows())
    baseline = constant_score(final, X, y, metric, scoring, focus.label)
    gain = None if found is None else gain_over_constant(final, found, y, scoring)
    return found, metric, training.estimate, baseline, gain, focus


def _feature_names(model: Any, data: TrainingData) -> Sequence[str | int]:
    if isinstance(model, Pipeline):
        return list(model[0].get_feature_names_out())
    if isinstance(data.X, pl.DataFrame):
        return data.X.columns
    return data.origin.feature_numbers(data.X.shape[1])
