"""Every metric as a weighted mean over rows, so that one theory of intervals serves them all.

That is plain for a loss. The area under the ROC curve is the mean of each row's placement among the other
class, weighted by the pairs that the row is in; as each pair has two rows, a row's influence counts twice
(DeLong, DeLong and Clarke-Pearson, 1988). So is the concordance. Ranks are compared within a test set, since
the scores of different fits have different scales. Totals, as for precision or R², are taken over all test
sets together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier

from riskmin._types import Array
from riskmin.assessment.study import Interest
from riskmin.errors import RiskminError
from riskmin.estimators.unwrapping import layers, reach
from riskmin.selection.concordance import pair_counts
from riskmin.selection.influence import ratio_values
from riskmin.selection.metrics import Metric, kind_of, row_values

# What log_loss charges for a probability of zero.
_UNSEEN_CLASS_LOSS = -np.log(np.finfo(float).eps)


@dataclass(frozen=True)
class Scores:
    """The held-out results of some rows. All but `rows` and `weights` have one entry for each model.

    `probabilities` are there if a metric asked for them.
    """

    rows: Array
    weights: Array
    values: Array
    predictions: Array
    labels: Array | None = None
    probabilities: Array | None = None

    @property
    def contrast(self) -> Array:
        """Return what is being estimated, by row: one model's values, or the first's less the second's."""
        values: Array = self.values[0] if len(self.values) == 1 else self.values[0] - self.values[1]
        return values

    @property
    def mean(self) -> float:
        return float(self.weights @ self.contrast / self.weights.sum())

    def take(self, kept: Array) -> "Scores":
        by_model = (self.values, self.predictions, self.labels, self.probabilities)
        parts: list[Any] = [None if each is None else each[:, kept] for each in by_model]
        return Scores(self.rows[kept], self.weights[kept], *parts)


def pool(parts: Sequence[Scores]) -> Scores:
    """Join the scores of several test sets. A row may then stand more than once."""

    def joined(name: str, axis: int) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if any(each is None for each in arrays) else np.concatenate(arrays, axis=axis)

    by_model = [joined(name, 1) for name in ("values", "predictions", "labels", "probabilities")]
    return Scores(joined("rows", 0), joined("weights", 0), *by_model)


def on_common_totals(
    parts: Sequence[Scores], metric: str | Metric, truth: Array, interest: Interest
) -> list[Scores]:
    """Return the scores of several test sets, with a ratio of totals taken over all of them."""
    if kind_of(metric).form != "ratio":
        return list(parts)
    whole = pool(parts)
    assert whole.labels is not None
    y = truth[whole.rows]
    values = [ratio_values(str(metric), y, each, whole.weights, interest.positive) for each in whole.labels]
    pieces = np.split(np.array(values), np.cumsum([len(part.rows) for part in parts])[:-1], axis=1)
    return [replace(part, values=piece) for part, piece in zip(parts, pieces, strict=True)]


class StoredAnswers(NamedTuple):
    """Scores and labels that are known already. `training_loss` is for those that are numbers."""

    classes: Array | None
    scores: Array
    labels: Array
    training_loss: Any = None
    has_given_proba: bool = False

    def score(self) -> Array:
        return self.scores

    def label(self) -> Array:
        return self.labels

    def proba(self) -> Array:
        raise RiskminError("This metric needs probabilities, which these predictions lack: use 'error'.")

    def loss(self, y: Array) -> Array:
        return np.asarray(self.training_loss.value(y, self.scores))


class EstimatorAnswers:
    """A fitted model's responses to some rows, in terms of all classes, of which it may know only some."""

    def __init__(self, model: Any, X: Any, classes: Array | None, offset: Array | None = None) -> None:
        self._offset = {} if offset is None or isinstance(model, DummyClassifier) else {"offset": offset}
        if self._offset:  # A pipeline does not hand it on to all methods.
            model, X = reach(model, X)
        self.model = model
        self.X = X
        self.classes = classes
        self._cache: dict[str, Array] = {}
        self._position = {} if classes is None else {label: k for k, label in enumerate(classes.tolist())}
        self._known = np.arange(0) if classes is None else self._positions(model.classes_)

    def _positions(self, labels: Any) -> Array:
        return np.array([self._position[label] for label in np.ravel(labels).tolist()], dtype=np.intp)

    def _ask(self, method: str) -> Array:
        if method not in self._cache:
            if not hasattr(self.model, method):
                raise RiskminError(
                    f"This metric needs {method}, which this {type(layers(self.model)[-1]).__name__} lacks: "
                    "use 'error', or a model with probabilities, such as one with the logistic loss."
                )
            self._cache[method] = np.asarray(self._call(method))
        return self._cache[method]

    def _call(self, method: str) -> Any:
        # Not for a subclass, which may have methods of its own.
        if not vars(type(layers(self.model)[-1])).get("_scores_once"):
            return getattr(self.model, method)(self.X, **self._offset)
        if method == "predict":
            return self._own.prediction()
        return self._own.proba() if method == "predict_proba" else self._own.score()

    @cached_property
    def _own(self) -> Any:
        """The raw scores of one of our estimators, from which all of its answers follow."""
        learner, X = reach(self.model, self.X)
        return learner._answers(X, **self._offset)

    def _widen(self, columns: Array, fill: float) -> Array:
        wide = np.full((len(columns), len(self._position)), fill)
        wide[:, self._known] = columns
        return wide

    def label(self) -> Array:
        labels = self._ask("predict")
        if self.classes is not None:
            return self._positions(labels)
        return (labels[:, 0] if labels.shape[1:] == (1,) else labels).astype(float)

    def proba(self) -> Array:
        return self._widen(self._ask("predict_proba"), 0.0)

    @property
    def offers_proba(self) -> bool:
        return self.classes is not None and hasattr(self.model, "predict_proba")

    @property
    def has_given_proba(self) -> bool:
        return "predict_proba" in self._cache

    def score(self) -> Array:
        """Return decision values, else probabilities, else votes. Two classes have a single column."""
        if self.classes is None:
            return self.label()
        scores = self._decisions()
        if scores is None:
            scores = self.proba() if self.offers_proba else np.eye(len(self.classes))[self.label()]
        return scores[:, 1] if len(self.classes) == 2 else scores

    def _decisions(self) -> Array | None:
        by_pairs = getattr(layers(self.model)[-1], "decision_function_shape", None) == "ovo"
        if not hasattr(self.model, "decision_function") or (by_pairs and len(self._known) > 2):
            return None
        values = self._ask("decision_function")
        return self._widen(np.column_stack([-values, values]) if values.ndim == 1 else values, -np.inf)

    def loss(self, y: Array) -> Array:
        learner, X = reach(self.model, self.X)
        if self.classes is None:
            return np.asarray(learner._row_losses(X, y, **self._offset))
        if len(self._known) == 1:
            return np.asarray(_UNSEEN_CLASS_LOSS * (y != self._known[0]))
        seen = np.isin(y, self._known)
        losses = learner._row_losses(X, self.classes[np.where(seen, y, self._known[0])], **self._offset)
        return np.asarray(np.where(seen, losses, _UNSEEN_CLASS_LOSS))


def score(
    answers: Sequence[EstimatorAnswers | StoredAnswers],
    metric: str | Metric,
    rows: Array,
    y: Array,
    weights: Array,
    interest: Interest,
) -> Scores:
    """Score the answers of one or two models. `y` and `weights` are those of `rows` alone."""
    predictions = np.array([each.score() for each in answers])
    labels = np.array([each.label() for each in answers])
    values = np.array([row_values(metric, y, each, weights, interest.positive) for each in answers])
    if metric == "concordance":
        right, compared = np.stack([pair_counts(y, each, weights) for each in predictions], axis=1)
        values = right / np.where(compared > 0, compared, 1)
        weights = weights * compared[0]
    elif kind_of(metric).form == "ranks" and (
        np.ptp(y) == 0 or interest.positive not in (None, *np.unique(y))
    ):
        values = np.zeros_like(values)
        weights = np.zeros_like(weights)
    elif metric == "auc":
        weights = weights * np.where(y == 1, weights[y == 0].sum(), weights[y == 1].sum())
    elif metric == "cost" and interest.costs is not None:
        values = values * interest.costs[y]
    if not np.isfinite(values).all():
        raise RiskminError(
            "The model's loss on a held-out row is NaN or infinite: look for extreme values in X and y."
        )
    asked = all(each.has_given_proba for each in answers)
    return Scores(
        rows,
        weights,
        values,
        predictions,
        labels,
        np.array([each.proba() for each in answers]) if asked else None,
    )
