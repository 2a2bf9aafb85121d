"""What every estimator shares: reading its arguments, keeping a fitted model, and predicting."""

import math
import time
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from riskmin._names import check_number
from riskmin._types import Array, Matrix
from riskmin._warnings import warn
from riskmin.cluster.survey import Survey
from riskmin.data.notes import Note
from riskmin.data.observed import Data
from riskmin.data.sources import has_measurements
from riskmin.errors import RiskminError, setting
from riskmin.estimators.holding import ModelHolder
from riskmin.estimators.mixins import Classifying, Regressing
from riskmin.estimators.partitioned import lazy_on_partitions
from riskmin.estimators.validation import read_data, read_rows
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kinds import resolve_hypothesis, uses_kernel
from riskmin.hypotheses.trees import Trees
from riskmin.kernels import Precomputed
from riskmin.kernels.products import take_rows
from riskmin.losses import (
    EpsilonInsensitive,
    Hinge,
    NegativeBinomial,
    Squared,
    SquaredHinge,
    peek_at_loss,
)
from riskmin.model import Head, Model
from riskmin.model.background import made_up_rows
from riskmin.model.class_heads import OrderedHead
from riskmin.model.encoder import NumberColumns
from riskmin.model.expansions import LinearFunction
from riskmin.model.records import Objective
from riskmin.penalties import Ridge, resolve_penalty
from riskmin.problem import Stop
from riskmin.problem.problem import OUT_OF_STEPS, OUT_OF_TIME
from riskmin.profiles.seen import seen_in, thinned
from riskmin.selection.boosting import tree_features
from riskmin.selection.learner import Trained
from riskmin.selection.sampling import typical_rows
from riskmin.selection.settings import Settings
from riskmin.selection.task import choose_task
from riskmin.solvers.margins import squared_norm

_RIDGE = Ridge()


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | np.ndarray) else [given]


def is_named(given: Any, name: str) -> bool:
    return isinstance(given, str) and given == name


def _cure_for_stopping(trained: Trained, stop: Stop) -> str:
    reasons = [fit.reason for _, fit, certificate in trained.solved if certificate.status == "stopped"]
    if trained.cut_short or OUT_OF_TIME in reasons or stop.expired():
        return f"allow more time with {setting('max_time')}"
    if OUT_OF_STEPS in reasons:
        return "raise max_iter"
    if trained.solved and not reasons:  # Each solver arrived, and the caller's units then lost the digits.
        return "a column far from 0 leaves its scores too few digits, so subtract its typical value"
    return "standardize the columns, or raise alpha or tol"


def _stopping_note(trained: Trained, stop: Stop) -> str:
    if isinstance(trained.hypothesis, Trees):
        cure = _cure_for_stopping(trained, stop)
        return f"The fit stopped at a limit, after tree {trained.hypothesis.count}: {cure}."
    gap = trained.certificate.relative_gap
    where = "short of a stationary point" if math.isnan(gap) else f"with a relative gap of {gap:.2g}"
    return f"The fit stopped at a limit, {where}: {_cure_for_stopping(trained, stop)}."


def _support(trained: Trained, settings: Settings, data: Data) -> Array | None:
    """Return the caller's rows that shape a support vector machine, and None for any other model."""
    has_flat_part = isinstance(trained.task.loss, Hinge | SquaredHinge | EpsilonInsensitive)
    if not (has_flat_part and settings.penalty == _RIDGE and trained.alpha > 0):
        return None
    if isinstance(trained.hypothesis, Trees):
        return None
    return data.positions[np.bincount(trained.duals().rows).nonzero()]


class Estimator(ModelHolder):
    """The base of the estimators that fit one hypothesis class to a matrix of numbers.

    Attributes
    ----------
    model_ : Model
        The fit as plain data, which is what is saved, exported and explained.
    loss_, hypothesis_, penalty_, alpha_
        What was fitted, with defaults such as gamma settled.
    certificate_ : Certificate
        With `primal`, `dual`, `relative_gap`, `status` and `assumes`.
    notes_ : list of str
        What you should know about this fit.
    intercept_, coef_
        In the caller's units and scikit-learn's shapes. Only linear models have `coef_`.
    """

    _attributes: ClassVar[tuple[str, ...]] = (
        "coef_",
        "support_",
        "slack_",
        "margin_",
        "C_",
        "budget_",
        "n_passes_",
    )

    def _choices(self) -> tuple[Any, Any, Any]:
        """Return the loss, hypothesis and penalty as the caller gave them."""
        return self.loss, self.hypothesis, self.penalty

    def _is_precomputed(self) -> bool:
        hypothesis = self._choices()[1]
        if isinstance(hypothesis, str):
            return hypothesis == "precomputed"
        return any(
            is_named(each, "precomputed") or isinstance(each, Precomputed) for each in as_list(hypothesis)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_precomputed()
        return tags

    def _hold(self, model: Model) -> None:
        super()._hold(model)
        if isinstance(self.loss_, NegativeBinomial):
            self.theta_ = self.loss_.theta
        if isinstance(model.head, OrderedHead):
            self.thresholds_ = model.head.thresholds

    def _takes_gaps(self) -> bool:
        return False

    def _read(
        self, X: Any, y: Any, sample_weight: Any, rows: int | None = None, **columns: Any
    ) -> tuple[Data, Array, Matrix]:
        """Forget any earlier fit, and return what `read_data` does and all of X.

        A raw table gives the number of its `rows`, which are then returned without any columns.
        """
        self._forget()
        classifier = isinstance(self, ClassifierMixin)
        matrix = False
        if not classifier and hasattr(self, "loss"):
            # Where the loss takes no matrix the learner refuses it, and can say why.
            matrix = getattr(y, "ndim", None) != 1 and (
                self.__sklearn_tags__().target_tags.multi_output or np.shape(np.asarray(y))[1:] > (1,)
            )
        given = X
        X = read_rows(self, X, reset=True, gaps=self._takes_gaps()) if rows is None else np.empty((rows, 0))
        data, plain = read_data(self, given, X, y, sample_weight, matrix, **columns)
        if self._is_precomputed() and X.shape[0] != X.shape[1]:
            raise RiskminError(
                f"A precomputed kernel must be square, but X has shape {X.shape}: pass k(rows, rows)."
            )
        return data, plain, X

    def _stop(self) -> Stop:
        limit = getattr(self, "max_time", None)
        seconds = math.inf if limit is None else check_number("max_time", limit, 0, closed=True)
        return Stop(check_number("tol", self.tol, 0, closed=True), time.monotonic() + seconds)

    def _settings(self, X: Matrix, stop: Stop) -> Settings:
        standardize = getattr(self, "standardize", False)
        intercept = getattr(self, "fit_intercept", True)
        if is_named(standardize, "auto"):
            standardize = not self._is_precomputed() and (not sparse.issparse(X) or has_measurements(X))
        for name, value in (("standardize, unless 'auto',", standardize), ("fit_intercept", intercept)):
            if not isinstance(value, bool | np.bool_):
                raise RiskminError(f"{name} must be True or False, not {value!r}.")
        if standardize and self._is_precomputed():
            raise RiskminError(
                f"A precomputed kernel has no columns to standardize: use {setting('standardize', False)}."
            )
        loss, _, penalty = self._choices()
        return Settings(loss, resolve_penalty(penalty), bool(standardize), bool(intercept), stop)

    def _head(self, trained: Trained) -> Head:
        return trained.head

    def _adopt(
        self, trained: Trained, settings: Settings, notes: list[str], flat: bool, rows: Matrix, **known: Any
    ) -> None:
        """Hold a model of these `rows`, of which more may be `known`. `flat` says that y was one column."""
        if trained.certificate.status == "stopped":
            notes = [*notes, _stopping_note(trained, settings.stop)]
            warn(notes[-1], ConvergenceWarning)
        names = vars(self).get("feature_names_in_")
        objective = Objective(
            settings.loss,
            trained.hypothesis,
            settings.penalty,
            trained.alpha,
            settings.standardize,
            settings.intercept,
            vars(self).get("class_weight"),
        )
        seen = None if self._is_precomputed() else seen_in(rows)
        model = Model(
            NumberColumns(self.n_features_in_, names, named=names is not None, seen=seen),
            trained.function,
            self._head(trained),
            certificate=trained.certificate,
            objective=objective,
            notes=tuple(map(Note.of, notes)),
            n_jobs=self.n_jobs,
            **known,
        )
        self._hold(model)
        function = trained.function
        intercepts = function.intercepts if trained.thresholds is None else -trained.thresholds
        self.intercept_: Any = float(intercepts[0]) if flat else intercepts.copy()
        if isinstance(function, LinearFunction):
            self.coef_ = function.coefficients[:, 0].copy() if flat else function.coefficients.T.copy()

    def _keep(self, trained: Trained, data: Data, settings: Settings, notes: list[str]) -> None:
        """Keep a model that was fitted to rows in memory, with what it says about those rows."""
        space = trained.solved[0][0].space if trained.solved else None
        semidefinite = not isinstance(space, Gram) or space.semidefinite
        if isinstance(space, Gram) and not semidefinite:
            notes.append(
                "The kernel matrix is not positive semidefinite, so the fit is only a stationary point."
            )
            if space.kernel.semidefinite is None:
                warn(notes[-1], UserWarning)
        if data.classes is None and data.offset is None and (data.y == data.y[0]).all():
            notes.append("The target is constant, so there is nothing for the columns to explain.")
        if settings.penalty is not None and isinstance(trained.function, LinearFunction):
            notes += settings.penalty._notes(data.X, data.names)
        if data.levels is not None:
            notes.append(
                f"y is an ordered Categorical ({' < '.join(map(str, data.levels))}), but this model treats "
                "its classes as unordered: ERMClassifier(loss='ordinal') uses the order."
            )
        flat = data.classes is None and (data.y.ndim == 1 or trained.task.loss._couples_rows)
        support = _support(trained, settings, data)
        self._adopt(
            trained,
            settings,
            notes,
            flat,
            data.X,
            needs_offset=data.offset is not None,
            background=self._background(trained, data),
            support_size=None if support is None else len(support),
        )
        if support is None:
            return
        self.support_ = support
        if data.classes is not None and len(data.classes) == 2 and semidefinite:
            problem, fit, _ = trained.solved[0]
            self.slack_ = np.zeros(data.given)
            self.slack_[data.positions] = Hinge().value(
                problem.risk.observed.y, problem.risk.with_offset(fit.scores)
            )
            norm = squared_norm(problem, fit)
            self.margin_ = 1 / math.sqrt(norm) if norm > 0 else math.inf
            self.C_ = 1 / (problem.alpha * problem.risk.total_weight)
            self.budget_ = float(data.weights @ self.slack_[data.positions])

    def _background(self, trained: Trained, data: Data) -> Matrix | None:
        """Return the rows that `explain` compares a row with, where their means will not do."""
        if isinstance(trained.hypothesis, Trees):
            return made_up_rows(tree_features(data), data.weights)
        if not uses_kernel(trained.hypothesis) or self._is_precomputed():
            return None
        return take_rows(data.X, typical_rows(data.weights))

    def _keep_partitioned(
        self, trained: Trained, survey: Survey, settings: Settings, notes: list[str]
    ) -> None:
        """Keep a model that was fitted to Dask partitions, which leaves nothing about single rows."""
        table = survey.table
        self.n_passes_ = table.passes
        flat = table.classes is None and table.census.extremes.ndim == 1
        rows = survey.sample.X[thinned(survey.sample.weights)]  # The sample favours rare classes.
        self._adopt(trained, settings, notes, flat, rows, needs_offset=survey.sample.offset is not None)

    def _features(self, X: Any) -> Matrix:
        """scikit-learn's conventions want its own checks, with their messages, of a matrix."""
        encoder = self.model_.encoder
        if isinstance(encoder, NumberColumns):
            return read_rows(self, X, reset=False, gaps=encoder.gaps)
        return self.model_.features(X)


class Classifier(Classifying, Estimator):
    def _has_probabilities(self) -> bool:
        if self.__sklearn_is_fitted__():
            return self.model_.head.has_probabilities
        return self._calibrates() or self._has_likelihood()

    def _calibrates(self) -> bool:
        return False

    def _has_likelihood(self) -> bool:
        loss, hypotheses, _ = self._choices()
        try:
            tasks = [
                choose_task(loss, resolve_hypothesis(each), Ridge(), np.arange(2))
                for each in as_list(hypotheses)
            ]
        except RiskminError:
            return False
        return all(task.loss.has_probabilities for task in tasks)

    @lazy_on_partitions
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return each row's class: that of the largest score or, given `costs`, of least expected cost."""
        positions = self._answers(X, offset).label()
        return np.asarray(self.classes_[positions])

    @lazy_on_partitions
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Return a score that is positive for `classes_[1]`, or one score a class beyond two classes."""
        return self._answers(X, offset).score()

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @lazy_on_partitions
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Return each class's probability. This exists only for a likelihood, or a calibrated model."""
        return self._answers(X, offset).proba()


class Regressor(Regressing, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        loss = getattr(self, "loss", None)
        kind = Squared if loss == "auto" else peek_at_loss(loss)
        tags.target_tags.multi_output = getattr(kind, "_is_quadratic", False)
        tags.target_tags.positive_only = getattr(kind, "_positive_only", False)
        return tags

    @lazy_on_partitions
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return each row's prediction; under a log link, its mean."""
        answers = self._answers(X, offset)
        return answers.label().reshape(len(answers.raw), *np.shape(self.intercept_))
