"""A fitted estimator holds one `Model`, and answers through it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskmin._fitted import FittedAsData
from riskmin._types import Array, Matrix
from riskmin.data.alignment import check_orders
from riskmin.data.given import read_labels, read_numbers
from riskmin.errors import RiskminError, setting
from riskmin.model import Model
from riskmin.model.class_heads import ClassHead, OutlierHead
from riskmin.model.coefficients import coefficients_of
from riskmin.model.head import Answers
from riskmin.model.heads import HazardHead

if TYPE_CHECKING:
    import polars as pl

_ESTIMATOR_TYPES = {"classification": "classifier", "regression": "regressor", "survival": "survival"}


class ModelHolder(FittedAsData, BaseEstimator):
    """The base of all estimators. What the model knows is also shown under scikit-learn's sort of names."""

    model_: Model
    n_jobs: int | None
    _held = "model_"
    _attributes: ClassVar[tuple[str, ...]] = ("n_features_in_", "feature_names_in_", "intercept_")

    def _hold(self, model: Model) -> None:
        self.model_ = model
        self.loss_: Any = model.head.loss
        self.certificate_: Any = model.certificate
        self.notes_: list[str] = list(model.notes)
        if isinstance(model.head, ClassHead) and not isinstance(model.head, OutlierHead):
            self.classes_ = model.head.classes
        if model.objective is not None:
            self.hypothesis_ = model.objective.hypothesis
            self.penalty_ = model.objective.penalty
            self.alpha_ = model.objective.alpha
        if model.assessment is not None:
            self.assessment_ = model.assessment

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _model(self) -> Model:
        """Return the model as it stands, with any settings that were changed after the fit."""
        if not self.__sklearn_is_fitted__():  # Much quicker than the check that words the error.
            check_is_fitted(self)
        if self.n_jobs == self.model_.n_jobs:
            return self.model_
        return replace(self.model_, n_jobs=self.n_jobs)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {self._held: self._model()}

    def _features(self, X: Any) -> Matrix:
        return self.model_.features(X)

    def _answers(self, X: Any, offset: Any = None) -> Answers:
        model = self._model()
        if offset is not None:
            check_orders(X=X, offset=offset)
        return model.answers(self._features(X), offset)

    def _interval(self, X: Any, level: float, offset: Any = None) -> Array:
        model = self._model()
        check_orders(X=X, offset=offset)
        features = self._features(X)
        return model.interval(features, model.answers(features, offset).label(), level)

    def _row_losses(self, X: Any, y: Any, offset: Any = None) -> Array:
        """Return the training loss of each row."""
        check_orders(X=X, y=y, offset=offset)
        answers = self._answers(X, offset)
        rows, outputs = answers.raw.shape
        if isinstance(answers.head, HazardHead):
            raise RiskminError(
                f"Cox's model has no loss for a single new row: use {setting('metric', 'concordance')}."
            )
        if answers.classes is None:
            return answers.loss(read_numbers("y", y, rows, matrix=outputs > 1))
        labels = read_labels(y, rows)
        known = np.isin(labels, answers.classes)
        if not known.all():
            raise RiskminError(
                f"The model never saw the class {labels[~known].tolist()[0]!r}, so it has no loss: use "
                f"{setting('metric', 'error')}."
            )
        order = np.argsort(answers.classes)
        return answers.loss(order[np.searchsorted(answers.classes, labels, sorter=order)])

    def to_frame(self) -> "pl.DataFrame":
        """Return the fit as a Polars frame.

        An automatic model has a row for each `member`, with its `weight`, `held_out_loss` and `certificate`.
        Another linear model has those of `coef_table`, and any other a `setting` and its `value` in each.
        """
        from riskmin.model.overview import model_frame

        return model_frame(self._model())

    def _html_repr(self) -> str:
        """scikit-learn asks this for a notebook's picture. Until the fit, its own shows the parameters."""
        from riskmin.model.overview import model_html

        if not self.__sklearn_is_fitted__():
            return str(super()._html_repr())
        return model_html(type(self).__name__, self._model())

    def coef_table(self) -> dict[str, Array]:
        """List a linear model's coefficients by name.

        Returns
        -------
        dict of arrays
            The columns `name`, `coefficient` (in the caller's units) and `standardized` (for a change of one
            standard deviation; in an automatic model's indicator, from 0 to 1), and `output` if there are
            several. pandas and Polars take it as it is.
        """
        model = self._model()
        if (coefficients := coefficients_of(model)) is not None:
            return coefficients.table()
        if model.is_automatic:
            raise RiskminError(
                "The blend predicts better than a linear model here, and has no coefficient for each column: "
                "use riskmin.explain, or fit ERMRegressorCV or ERMClassifierCV."
            )
        raise RiskminError(
            f"A {self.hypothesis_.name!r} model has no coefficient for each column: use "
            f"{setting('hypothesis', 'linear')}."
        )


def hold(estimator: ModelHolder, model: Model) -> None:
    """Let a fitted estimator answer through a model that has learned more since, such as its error."""
    estimator._hold(model)


class FittedModel(ModelHolder):
    """A `Model` as a fitted estimator of its own features, for whatever scores any estimator."""

    _scores_once = True

    def __init__(self, model: Model) -> None:
        self.model = model
        self.n_jobs = model.n_jobs
        self._hold(model)
        # Scoring looks for these among an estimator's parameters.
        if model.objective is not None:
            self.loss = model.objective.loss
            self.class_weight = model.objective.class_weight
        if model.classes is not None:
            self.classes_ = model.classes
        if isinstance(model.head, ClassHead) and model.head.costs is not None:
            self.costs = model.head.named_costs()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = _ESTIMATOR_TYPES[self.model.head.loss.task]
        return tags

    def _features(self, X: Matrix) -> Matrix:
        return X

    def predict(self, X: Matrix, *, offset: Any = None) -> Array:
        return self._answers(X, offset).prediction()

    def decision_function(self, X: Matrix, *, offset: Any = None) -> Array:
        return self._answers(X, offset).score()

    @available_if(lambda self: self.model.head.has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Matrix, *, offset: Any = None) -> Array:
        return self._answers(X, offset).proba()


class RawScores(FittedModel):
    """A model whose X is its raw scores already."""

    def _answers(self, X: Any, offset: Any = None) -> Answers:
        return Answers(self.model.head, X)
