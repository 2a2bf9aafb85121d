"""Refits that the verdict rests on, on few enough rows to stay quick whatever the size of the table.

Training error close to held-out error does not show underfitting, since the rest may be noise that no model
can predict. So the report tries more flexible models on the same splits, and sees whether one does better.
"""

import dataclasses
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from riskmin._threads import parallel_map, thread_budget
from riskmin.assessment.sample import Sample
from riskmin.assessment.scores import EstimatorAnswers, Scores
from riskmin.assessment.splits import Split
from riskmin.assessment.study import make_study
from riskmin.assessment.tasks import run_split, score_all
from riskmin.data.rows import take
from riskmin.data.splits import Fold
from riskmin.errors import RiskminError
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.estimators.holding import FittedModel
from riskmin.estimators.unwrapping import as_model
from riskmin.hypotheses import Linear, Spline
from riskmin.kernels.functions import RBF, BaseKernel, Laplacian
from riskmin.losses import Absolute, EpsilonInsensitive, Pinball, resolve_loss
from riskmin.losses.links import IDENTITY
from riskmin.model import Model
from riskmin.penalties import resolve_penalty
from riskmin.theory.learning import LearningCurve, bounded_splits, curve_through, doublings

_FEW_ROWS = 600
_MANY_CLASSES = 8
_MOST_ROWS = 20_000
_MOST_CELLS = 1_000_000

# A kernel fit with a likelihood solves a dense system at every Newton step, for every class.
_KERNEL_ROWS = 1500
_LIKELIHOOD_KERNEL_ROWS = 600

_WEAKER = 30
_SPLINE_TERMS = 10  # About so many functions of each column.
# Of the table. On fewer rows a refit is another model, and a flexible one is at a disadvantage.
ENOUGH_ROWS = 1 / 3


@dataclass(frozen=True)
class Rival:
    """A more flexible model's mean score, having learned from so many `rows`, beside the report's own."""

    words: str
    score: float
    own_score: float
    se: float  # Of the difference.
    rows: int


@dataclass(frozen=True)
class Probes:
    """What the refits found. If there is no curve, `trouble` says why."""

    curve: LearningCurve | None
    rivals: list[Rival]
    trouble: str = ""


def probe(learner: Any, sample: Sample, metric: str | None) -> Probes:
    """Refit the chosen model, and more flexible ones, on parts of the rows that the `learner` saw."""
    model = learner.model if isinstance(learner, FittedModel) else as_model(learner)
    with warnings.catch_warnings(), thread_budget(model.n_jobs):
        # These fits are not the user's model, whose own certificate is on the page.
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            twin = _twin(model)
            splits = _splits(twin, sample, metric)
            sizes = doublings(min(len(train) for train, _ in splits))
            studies = {size: make_study([_for_rows(twin, size, sample)], sample, metric) for size in sizes}
            curve = curve_through(studies, splits)
        except RiskminError as error:
            return Probes(None, [], str(error))
        rivals = [_race(learner, twin, *rival, sample, metric) for rival in _rivals(twin, sample, metric)]
        return Probes(curve, [rival for rival in rivals if rival is not None])


def _twin(model: Model) -> Any:
    """Return an estimator that repeats the final fit, without the search that led to it."""
    objective = model.objective
    assert objective is not None
    settings: dict[str, Any] = {
        "loss": model.head.loss,
        "hypothesis": objective.hypothesis,
        "penalty": objective.penalty,
        "alpha": objective.alpha or None,
        "standardize": objective.standardize,
        "fit_intercept": objective.intercept,
        "tol": 1e-3,
        "n_jobs": 1,
    }
    if model.classes is not None:
        return ERMClassifier(class_weight=objective.class_weight, **settings)
    return ERMRegressor(**settings)


def _splits(model: Any, sample: Sample, metric: str | None) -> list[Fold]:
    """Return as many splits, of as many rows, as fits of this model can afford."""
    study = make_study([model], sample, metric)
    X = sample.X
    outputs = 1 if study.classes is None else len(study.classes) - 1
    cells_a_row = outputs * (X.nnz / X.shape[0] if sparse.issparse(X) else np.shape(X)[1])
    if isinstance(model.hypothesis, Spline):
        cells_a_row *= _SPLINE_TERMS
    most = min(_MOST_ROWS, max(200, int(_MOST_CELLS / max(cells_a_row, 1))))
    if not isinstance(model.hypothesis, Linear | Spline):
        likelihood = model.loss.has_probabilities or model.loss.link is not IDENTITY
        most = min(most, _LIKELIHOOD_KERNEL_ROWS if likelihood else _KERNEL_ROWS)
    # Many classes make each fit dear. A small table's fits are cheap, and its scores noisy.
    repeats = 4 if outputs >= _MANY_CLASSES else 12 if len(study.rows) <= _FEW_ROWS else 6
    return bounded_splits(study, repeats, most, 0)


def _for_rows(model: Any, rows: int, sample: Sample) -> Any:
    """Raise alpha for fewer rows, about as tuning would: as 1/n for an L2 penalty and as 1/√n otherwise."""
    if model.alpha is None or model.penalty is None:
        return model
    power = 1.0 if model.penalty.name == "l2" else 0.5
    return clone(model).set_params(alpha=model.alpha * (np.count_nonzero(sample.weights) / rows) ** power)


def _rivals(twin: Any, sample: Sample, metric: str | None) -> list[tuple[str, Any]]:
    rivals = []
    hypothesis = twin.hypothesis
    if twin.alpha is not None and twin.penalty is not None and twin.penalty.name != "firth":
        weaker = clone(twin).set_params(alpha=twin.alpha / _WEAKER)
        rivals.append(("a closer fit", weaker))
    if not isinstance(hypothesis, BaseKernel):
        loss = resolve_loss("hinge") if is_classifier(twin) and metric in ("error", "auc") else twin.loss
        # C = 1 or so, in the units of y where the loss grows only linearly.
        units = np.std(sample.y) if isinstance(loss, Absolute | Pinball | EpsilonInsensitive) else 1.0
        alpha = 1 / (3 * (units or 1.0) * sample.weights.sum())
        curved = {"hypothesis": RBF(), "penalty": resolve_penalty("l2"), "standardize": "auto"}
        rivals.append(("a model that can bend", clone(twin).set_params(loss=loss, alpha=alpha, **curved)))
    elif isinstance(hypothesis, RBF | Laplacian):
        narrower = dataclasses.replace(hypothesis, gamma=4 * hypothesis.gamma)
        rivals.append(("a model that bends more sharply", clone(twin).set_params(hypothesis=narrower)))
    return rivals


def _race(
    learner: Any, twin: Any, words: str, rival: Any, sample: Sample, metric: str | None
) -> Rival | None:
    """Score a rival beside a refit on the same rows or, if those are too few, beside the model itself.

    That has seen the test rows, so a rival that beats it is surely better.
    """
    splits = _splits(rival, sample, metric)
    rows, tested = (min(len(split[part]) for split in splits) for part in (0, 1))
    refitted = rows >= ENOUGH_ROWS * np.count_nonzero(sample.weights)
    models = [rival, twin] if refitted else [rival]
    study = make_study([_for_rows(model, rows, sample) for model in models], sample, metric)

    def score_both(split: Fold) -> Scores:
        train, test = split
        outcome = run_split(study, Split((test,), train))
        (scores,) = outcome.scores
        if refitted:
            return scores
        answers = EstimatorAnswers(learner, take(sample.X, test), study.classes, sample.offset_of(test))
        own = score_all(study, [answers], outcome.metric, test)[0]
        return dataclasses.replace(scores, values=np.vstack([scores.values, own.values]))

    try:
        parts = [scores for scores in parallel_map(score_both, splits) if scores.weights.any()]
    except RiskminError:
        return None  # A rival that cannot be fitted is no evidence either way.
    if len(parts) < 2:
        return None
    means = np.array([np.average(part.values, axis=1, weights=part.weights) for part in parts])
    # Splits share rows, so their spread is widened as Nadeau and Bengio do.
    overlap = tested / (len(study.rows) - tested)
    se = float(np.std(means[:, 0] - means[:, 1], ddof=1)) * math.sqrt(1 / len(parts) + overlap)
    return Rival(words, float(means[:, 0].mean()), float(means[:, 1].mean()), se, rows)
