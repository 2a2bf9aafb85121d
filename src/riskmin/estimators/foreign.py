"""Models of which a part is code, such as another library's. They can be explained, but not saved."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.losses import Hinge, Logistic, Squared
from riskmin.model import Function, Head, Model
from riskmin.model.class_heads import ClassHead
from riskmin.model.encoder import NumberColumns
from riskmin.model.head import Answers
from riskmin.model.heads import MeanHead


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelWithCode(Model):
    """`code` names a class whose code takes part in the predictions. Any `steps` come before the encoder."""

    code: str
    steps: tuple[Any, ...] = ()

    def table(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X


class ForeignColumns(NumberColumns):
    """Another library's estimator knows best whether it takes gaps."""

    def transform(self, X: Any, notes: list[str]) -> Matrix:
        return self.matrix(X)


@dataclass(frozen=True)
class ForeignFunction(Function):
    """What one `method` of a fitted scikit-learn estimator returns. Of two probabilities, the second."""

    estimator: Any
    method: str

    @classmethod
    def of(cls, estimator: Any) -> "ForeignFunction":
        """Return a regressor's predictions, or a classifier's decision values or else its probabilities."""
        if not is_classifier(estimator):
            return cls(estimator, "predict")
        for method in ("decision_function", "predict_proba"):
            if hasattr(estimator, method):
                return cls(estimator, method)
        raise RiskminError("The model has no score to explain: it needs decision_function or predict_proba.")

    def scores(self, X: Matrix) -> Array:
        scores = _call(self.estimator, self.method, X).reshape(X.shape[0], -1)
        if self.method == "predict_proba" and scores.shape[1] == 2:
            return scores[:, 1:]
        return scores


def _call(estimator: Any, method: str, X: Matrix) -> Array:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return np.asarray(getattr(estimator, method)(X))


def foreign_head(estimator: Any) -> Head:
    """Return a head that takes the estimator's scores as they are. Its loss is only a stand-in."""
    if is_classifier(estimator):
        return ClassHead(Hinge(), np.asarray(estimator.classes_))
    return MeanHead(Squared())


@dataclass(frozen=True, repr=False, kw_only=True)
class ForeignModel(ModelWithCode):
    """Another library's estimator. Its answers need not follow from its scores, so they are asked for."""

    estimator: Any

    @property
    def explained(self) -> Function:
        return self.function

    def answers(self, features: Matrix, offset: Any = None) -> Answers:
        if self.classes is None:
            return Answers(self.head, self.function.scores(features))
        if hasattr(self.estimator, "predict_proba"):
            probabilities = _call(self.estimator, "predict_proba", features)
            return Answers(_GivenHead(Logistic(), self.classes), probabilities)
        labels = _call(self.estimator, "predict", features)
        return Answers(_GivenHead(Hinge(), self.classes), labels[:, None] == self.classes)


class _GivenHead(ClassHead):
    """Its raw scores are each class's probability already, or its vote."""

    def score(self, raw: Array) -> Array:
        return raw

    def proba(self, raw: Array) -> Array:
        return raw
