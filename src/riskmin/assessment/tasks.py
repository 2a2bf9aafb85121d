"""One task for each split: fit fresh clones on the training rows, and score them on the rest.

A task is a function of (study, split) alone, so it can run in any thread or process.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.dummy import DummyClassifier

from riskmin._progress import progress_bar
from riskmin._threads import parallel_map, thread_budget
from riskmin._types import Array
from riskmin.assessment.models import fit_arguments, fresh_clone
from riskmin.assessment.scores import EstimatorAnswers, Scores, score
from riskmin.assessment.splits import Split
from riskmin.assessment.study import Study, settle_metric
from riskmin.cluster.spread import dask_client, spread
from riskmin.data.notes import Note
from riskmin.data.rows import take
from riskmin.errors import RiskminError, SeparationError, TableWarning
from riskmin.estimators.erm import ERMRegressor
from riskmin.estimators.unwrapping import layers
from riskmin.hypotheses.trees import Trees
from riskmin.selection.metrics import Metric


@dataclass(frozen=True)
class SplitOutcome:
    """The scores of each test set of a split, and what is worth knowing about its fits."""

    scores: list[Scores]
    metric: str | Metric
    loss: Any  # What the metric "loss" stands for.
    training_rows: int = 0
    unseen: tuple[int, ...] = ()  # Classes that were tested but not trained on.
    stopped: bool = False
    alarms: tuple[str, ...] = ()  # What an encoder warned of.
    others: tuple[list[Scores], ...] = ()  # The same as `scores`, for each further metric.
    seen: tuple[Scores, ...] = ()  # Those of some training rows, in every metric.

    def of_metric(self, place: int) -> "SplitOutcome":
        """Return the outcome in one of the metrics alone."""
        seen = (self.seen[place],) if self.seen else ()
        return replace(self, scores=[self.scores, *self.others][place], others=(), seen=seen)


def run_splits(study: Study, splits: list[Split], n_jobs: int | None, progress: bool) -> list[SplitOutcome]:
    """Return the outcome of each split. A single split leaves the threads to the estimator."""
    with progress_bar("Assessing", len(splits), progress) as advance, warnings.catch_warnings():
        # In a split, unseen categories and new gaps are expected, and their cost is in the estimate.
        warnings.simplefilter("ignore", TableWarning)

        def task(split: Split) -> SplitOutcome:
            outcome = run_split(study, split)
            advance(1)
            return outcome

        if len(splits) == 1:
            return [task(splits[0])]
        if dask_client():
            return spread(run_split, study, splits, lambda: advance(1))
        with thread_budget(n_jobs):
            return parallel_map(task, splits)


def run_split(study: Study, split: Split) -> SplitOutcome:
    """Fit every estimator of the study from scratch, tuning and scaling included, and score it."""
    train = split.training_rows(study)
    with config_context(**study.config):
        models = [_fit(study, which, train) for which in range(len(study.estimators))]
        metric, loss = settle_metric(study.metric, models)

        def scores_of(rows: Array) -> list[Scores]:
            offset = study.sample.offset_of(rows)
            answers = [
                EstimatorAnswers(model, _features(study, which, rows, train), study.classes, offset)
                for which, model in enumerate(models)
            ]
            return score_all(study, answers, metric, rows)

        scores = [scores_of(test) for test in split.tests]
        seen = () if split.seen is None else tuple(scores_of(split.seen))
    unseen: list[int] = []
    if study.classes is not None:
        trained = np.bincount(study.truth[train], minlength=len(study.classes))
        unseen = np.flatnonzero(trained == 0).tolist()
    certificates = [getattr(layers(model)[-1], "certificate_", None) for model in models]
    stopped = any(getattr(certificate, "status", None) == "stopped" for certificate in certificates)
    steps = [step for model in models for _, step in getattr(model, "steps", [("", model)])]
    alarms = tuple(note for step in steps for note in getattr(step, "notes_", ()) if Note.of(note).is_warning)
    first, *others = map(list, zip(*scores, strict=True))
    return SplitOutcome(first, metric, loss, len(train), tuple(unseen), stopped, alarms, tuple(others), seen)


def score_all(
    study: Study, answers: list[EstimatorAnswers], metric: str | Metric, rows: Array
) -> list[Scores]:
    """Score some rows by `metric`, and by each of the study's others."""
    y = study.truth[rows]
    weights = study.weights[rows]
    if study.sample.by is not None and all(each.offers_proba for each in answers):
        for each in answers:  # The scores then keep them, for the calibration of each subgroup.
            each.proba()
    return [score(answers, each, rows, y, weights, study.interest) for each in (metric, *study.others)]


def _features(study: Study, which: int, rows: Array, train: Array) -> Any:
    X = study.sample.X
    if not study.pairwise[which]:
        return take(X, rows)
    X = X if hasattr(X, "tocsr") else np.asarray(X)
    if X.shape != (len(study.truth),) * 2:
        raise RiskminError(f"A precomputed kernel must be a square matrix over all rows, not {X.shape}.")
    return X[np.ix_(rows, train)]


def _fit(study: Study, which: int, train: Array) -> Any:
    sample = study.sample
    X = _features(study, which, train, train)
    y = sample.y[train]
    y = y if sample.ordered is None else take(sample.ordered, train)
    if study.classes is not None and np.ptp(study.truth[train]) == 0:
        return DummyClassifier().fit(X, y)  # Most classifiers refuse one class, and all would predict it.
    model = fresh_clone(study.estimators[which])
    learner = layers(model)[-1]
    if hasattr(learner, "time") and study.truth.ndim == 1 and np.ptp(study.truth[train]) == 0:
        # An automatic model refuses a constant target. A tree takes the same tables, losses and offsets.
        model = learner = ERMRegressor(learner.loss, Trees(count=1))
    for argument in ("class_weight", "costs"):  # A class that this split lacks would be refused.
        if isinstance(given := getattr(learner, argument, None), dict):
            present = set(sample.y[train].tolist())
            learner.set_params(**{argument: {label: given[label] for label in given if label in present}})
    own = sample.observed.take(train)
    weights = own.weights if sample.weighted else None
    arguments = fit_arguments(model, y, weights, own.groups, own.offset, own.time, own.strata)
    try:
        model.fit(X, y, **arguments)
    except SeparationError as error:
        message = f"In the training rows of one split: {error}"
        raise SeparationError(message, error.columns, train[error.rows].tolist()) from None
    return model
