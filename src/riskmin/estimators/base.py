"""What every estimator shares: reading its arguments, keeping a fitted model, and predicting."""

import math
import time
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskmin._names import check_number
from riskmin._observed import read_labels, read_numbers
from riskmin._sources import is_encoded
from riskmin._types import Array, Matrix
from riskmin.cluster.table import Table
from riskmin.errors import RiskminError, setting
from riskmin.estimators.answering import Answering
from riskmin.estimators.partitioned import lazy_on_partitions
from riskmin.estimators.validation import read_data, read_rows
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kinds import resolve_hypothesis, uses_kernel
from riskmin.kernels import Precomputed
from riskmin.kernels.products import take_rows
from riskmin.losses import LOSSES, EpsilonInsensitive, Hinge, NegativeBinomial, Ordinal, Squared, SquaredHinge
from riskmin.penalties import Ridge, resolve_penalty
from riskmin.problem import Stop
from riskmin.problem.problem import OUT_OF_STEPS, OUT_OF_TIME
from riskmin.selection.inputs import Data, Settings
from riskmin.selection.learner import Trained
from riskmin.selection.notes import CUT_SHORT
from riskmin.selection.sampling import typical_rows
from riskmin.selection.task import Task, choose_task
from riskmin.solvers.margins import squared_norm

# By why the solver returned. None is a search that was cut short, or a fit on partitions.
_CURES = {
    OUT_OF_TIME: "allow more time",
    OUT_OF_STEPS: "raise max_iter",
    None: "allow more time, standardize the columns, or raise alpha or tol",
}
_RIDGE = Ridge()
_LEARNED = {"_calibration", "_costs", "_ranges", "_typical_rows", "_coef_sign", "_yielding"}


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | np.ndarray) else [given]


def is_named(given: Any, name: str) -> bool:
    return isinstance(given, str) and given == name


class Estimator(Answering, BaseEstimator):
    """The base of all estimators.

    Attributes
    ----------
    loss_, hypothesis_, penalty_, alpha_
        What was fitted, with defaults such as gamma settled.
    certificate_ : Certificate
        With `primal`, `dual`, `relative_gap`, `status` and `assumes`.
    notes_ : list of str
        What you should know about this fit.
    intercept_, coef_
        In the caller's units and scikit-learn's shapes. Only linear models have `coef_`.
    """

    _typical_rows: Matrix | None = None  # What `explain` compares a row with, where means will not do.

    def _choices(self) -> tuple[Any, Any, Any]:
        """Return the loss, hypothesis and penalty as the caller gave them."""
        return self.loss, self.hypothesis, self.penalty

    def _is_precomputed(self) -> bool:
        return any(
            is_named(each, "precomputed") or isinstance(each, Precomputed)
            for each in as_list(self._choices()[1])
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self._is_precomputed()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def _forget(self) -> None:
        state = self.__dict__
        for name in [name for name in state if name[-1] == "_" != name[0] or name in _LEARNED]:
            del state[name]

    def _read(self, X: Any, y: Any, sample_weight: Any, **columns: Any) -> tuple[Data, Array, Matrix]:
        """Forget any earlier fit, and return what `read_data` does."""
        self._forget()
        classifier, matrix = isinstance(self, ClassifierMixin), False
        if not classifier and hasattr(self, "loss"):
            # Where the loss takes no matrix the learner refuses it, and can say why.
            matrix = getattr(y, "ndim", None) != 1 and (
                self.__sklearn_tags__().target_tags.multi_output or np.shape(np.asarray(y))[1:] > (1,)
            )
        data, plain, X = read_data(self, X, y, sample_weight, classifier, matrix, **columns)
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
        standardize, intercept = getattr(self, "standardize", False), getattr(self, "fit_intercept", True)
        if is_named(standardize, "auto"):
            standardize = (not sparse.issparse(X) or is_encoded(X)) and not self._is_precomputed()
        for name, value in (("standardize, unless 'auto',", standardize), ("fit_intercept", intercept)):
            if not isinstance(value, bool | np.bool_):
                raise RiskminError(f"{name} must be True or False, not {value!r}.")
        if standardize and self._is_precomputed():
            raise RiskminError(
                f"A precomputed kernel has no columns to standardize: use {setting('standardize', False)}."
            )
        loss, _, penalty = self._choices()
        return Settings(loss, resolve_penalty(penalty), bool(standardize), bool(intercept), stop)

    def _adopt(self, trained: Trained, settings: Settings, notes: list[str], flat: bool) -> None:
        """Keep a fitted model. `flat` says that y was a single column of numbers."""
        self.loss_, self.hypothesis_, self.penalty_ = trained.task.loss, trained.hypothesis, settings.penalty
        self.alpha_, self.certificate_, self.notes_ = trained.alpha, trained.certificate, notes
        self.predictor_ = predictor = trained.predictor
        if trained.task.classes is not None:
            self.classes_ = trained.task.classes
        if isinstance(self.loss_, NegativeBinomial):
            self.theta_ = self.loss_.theta
        if isinstance(self.loss_, Ordinal):
            self.thresholds_ = -predictor.intercepts
        self.intercept_: Any = float(predictor.intercepts[0]) if flat else predictor.intercepts.copy()
        if predictor.basis is None:
            self.coef_ = predictor.coefficients[:, 0].copy() if flat else predictor.coefficients.T.copy()
        if trained.certificate.status == "stopped":
            gap = trained.certificate.relative_gap
            where = "short of a stationary point" if math.isnan(gap) else f"with a relative gap of {gap:.2g}"
            reason = next((fit.reason for _, fit, each in trained.solved if each.status == "stopped"), None)
            cure = _CURES.get(reason, "standardize the columns, or raise alpha or tol")
            if reason is None and trained.solved and CUT_SHORT not in notes:
                cure = "a column far from 0 leaves its scores too few digits, so subtract its typical value"
            notes.append(f"The fit stopped at a limit, {where}: {cure}.")
            warnings.warn(notes[-1], ConvergenceWarning, stacklevel=4)

    def _keep(self, trained: Trained, data: Data, settings: Settings, X: Matrix, notes: list[str]) -> None:
        """Keep a model that was fitted to rows in memory, with what it says about those rows."""
        space = trained.solved[0][0].space if trained.solved else None
        semidefinite = not isinstance(space, Gram) or space.semidefinite
        if isinstance(space, Gram) and not semidefinite:
            notes.append(
                "The kernel matrix is not positive semidefinite, so the fit is only a stationary point."
            )
            if space.kernel.semidefinite is None:
                warnings.warn(notes[-1], UserWarning, stacklevel=3)
        if data.classes is None and data.offset is None and (data.y == data.y[0]).all():
            notes.append("The target is constant, so there is nothing for the columns to explain.")
        if settings.penalty is not None and trained.predictor.basis is None:
            notes += settings.penalty._notes(data.described.sources is not None)
        if data.levels is not None:
            notes.append(
                f"y is an ordered Categorical ({' < '.join(map(str, data.levels))}), but this model treats "
                "its classes as unordered: ERMClassifier(loss='ordinal') uses the order."
            )
        flat = data.classes is None and (data.y.ndim == 1 or trained.task.loss._couples_rows)
        self._adopt(trained, settings, notes, flat)
        self._keep_typical_rows(trained, data)
        if not (
            isinstance(self.loss_, Hinge | SquaredHinge | EpsilonInsensitive)
            and self.penalty_ == _RIDGE
            and trained.alpha > 0
        ):
            return
        self.support_ = data.positions[np.bincount(trained.duals().rows).nonzero()]
        if data.classes is not None and len(data.classes) == 2 and semidefinite:
            problem, fit, _ = trained.solved[0]
            self.slack_ = np.zeros(X.shape[0])
            self.slack_[data.positions] = Hinge().value(
                problem.risk.observed.y, problem.risk.with_offset(fit.scores)
            )
            norm = squared_norm(problem, fit)
            self.margin_ = 1 / math.sqrt(norm) if norm > 0 else math.inf
            self.C_ = 1 / (problem.alpha * problem.risk.total_weight)
            self.budget_ = float(data.weights @ self.slack_[data.positions])

    def _keep_typical_rows(self, trained: Trained, data: Data) -> None:
        if uses_kernel(trained.hypothesis) and not self._is_precomputed():
            self._typical_rows = take_rows(data.X, typical_rows(data.weights))

    def _keep_partitioned(self, trained: Trained, table: Table, settings: Settings, notes: list[str]) -> None:
        """Keep a model that was fitted to Dask partitions, which leaves nothing about single rows."""
        self.n_passes_ = table.passes
        self._adopt(trained, settings, notes, table.classes is None and table.census.extremes.ndim == 1)

    def _rows(self, X: Any) -> Matrix:
        if not self.__sklearn_is_fitted__():  # Much quicker than the check that words the error.
            check_is_fitted(self)
        return read_rows(self, X, reset=False)

    def _row_losses(self, X: Any, y: Any, offset: Any = None) -> Array:
        """Return the training loss of each row."""
        answers = self._answers(X, offset)
        if answers.classes is None:
            return answers.loss(read_numbers("y", y, len(answers.raw), matrix=answers.raw.shape[1] > 1))
        labels = read_labels(y, len(answers.raw))
        known = np.isin(labels, answers.classes)
        if not known.all():
            raise RiskminError(
                f"The model never saw the class {labels[~known].tolist()[0]!r}, so it has no loss: use "
                f"{setting('metric', 'error')}."
            )
        order = np.argsort(answers.classes)
        return answers.loss(order[np.searchsorted(answers.classes, labels, sorter=order)])

    def _predicted(self, X: Any, offset: Any) -> Any:
        """A caller's subclass may have a `predict` that takes no offset."""
        return self.predict(X) if offset is None else self.predict(X, offset=offset)

    def coef_table(self) -> dict[str, Array]:
        """List a linear model's coefficients by name.

        Returns
        -------
        dict of arrays
            The columns `name`, `coefficient` (in the caller's units) and `standardized` (for a change of one
            standard deviation), and `output` if there are several. pandas and Polars take it as it is.
        """
        check_is_fitted(self)
        coefficients, spreads = self.predictor_.coefficients, self.predictor_.spreads
        if spreads is None:
            raise RiskminError(
                f"A {self.hypothesis_.name!r} model has no coefficient for each column: use "
                f"{setting('hypothesis', 'linear')}."
            )
        unnamed = getattr(self, "_feature_labels", [f"x{column}" for column in range(len(spreads))])
        names = getattr(self, "feature_names_in_", unnamed)
        table = {
            "name": np.tile(np.array(names, dtype=object), coefficients.shape[1]),
            "coefficient": coefficients.T.flatten(),
            "standardized": (coefficients.T * spreads).ravel(),
        }
        if coefficients.shape[1] > 1:
            labels = getattr(self, "classes_", range(coefficients.shape[1]))
            outputs = Task(self.loss_, getattr(self, "classes_", None)).output_names(list(labels))
            table["output"] = np.repeat(np.array(outputs, dtype=object), len(spreads))
        return table


class Classifier(ClassifierMixin, Estimator):
    def _has_probabilities(self) -> bool:
        if hasattr(self, "loss_"):
            return self._calibration is not None or hasattr(self.loss_, "probability")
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
        return all(hasattr(task.loss, "probability") for task in tasks)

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

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the share of rows whose class is predicted."""
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self._predicted(X, offset), sample_weight=sample_weight))


class Regressor(RegressorMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags, loss = super().__sklearn_tags__(), getattr(self, "loss", None)
        kind = {**LOSSES, "auto": Squared}.get(loss) if isinstance(loss, str) else loss
        tags.target_tags.multi_output = getattr(kind, "_is_quadratic", False)
        tags.target_tags.positive_only = getattr(kind, "_positive_only", False)
        return tags

    @lazy_on_partitions
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return each row's prediction; under a log link, its mean."""
        answers = self._answers(X, offset)
        return answers.label().reshape(len(answers.raw), *np.shape(self.intercept_))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R²."""
        from sklearn.metrics import r2_score

        return float(r2_score(y, self._predicted(X, offset), sample_weight=sample_weight))
