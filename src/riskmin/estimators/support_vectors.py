"""What the drop-in support vector machines share: LIBSVM's arguments, and its layout of a fit."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from riskmin._names import check_count, check_number, unknown
from riskmin._threads import thread_budget
from riskmin._types import Array, Matrix
from riskmin.cluster.source import is_partitioned
from riskmin.data.alignment import check_orders
from riskmin.data.given import as_riskmin_error
from riskmin.data.observed import Data
from riskmin.data.splits import dealt_by_class
from riskmin.errors import RiskminError
from riskmin.estimators.base import Classifier, Regressor, is_named
from riskmin.estimators.drop_ins import FollowsCoefficients
from riskmin.estimators.validation import class_factors
from riskmin.hypotheses import Hypothesis, Linear
from riskmin.hypotheses.representation import Entries
from riskmin.kernels import RBF, Kernel, Polynomial, Precomputed, Sigmoid
from riskmin.kernels.products import take_rows
from riskmin.model.calibration import Calibration, pair_classes
from riskmin.model.class_heads import ClassHead
from riskmin.problem import Problem, Stop
from riskmin.selection.learner import Learner, Solved, Trained
from riskmin.selection.settings import Settings

Method = Callable[[Problem, Stop], Solved] | None
_LOOSEST = 1e-4  # LIBSVM's `tol` is not a gap, so its default must not loosen ours.
_FOLDS = 5  # For probabilities, as in LIBSVM.


def _for_function(X: Any) -> Any:
    """Return X as a caller's kernel gets it: lists of numbers as an array, and all else as it is."""
    if isinstance(X, list | tuple):
        try:
            return array if (array := np.asarray(X)).dtype.kind in "fiub" else X
        except ValueError:  # Rows of different lengths.
            return X
    return X


def _count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _is_plain_matrix(X: Any) -> bool:
    return bool((isinstance(X, np.ndarray) or sparse.issparse(X)) and X.ndim == 2 and X.dtype == float)


def _all_stored(kind: Any, values: Array) -> Matrix:
    """Return a CSR matrix that stores even the zeros, as scikit-learn's `dual_coef_` does."""
    rows, width = values.shape
    places = np.arange(values.size, dtype=np.int32) % max(width, 1)
    return kind((values.ravel(), places, width * np.arange(rows + 1, dtype=np.int32)), values.shape)


class SupportVectors(FollowsCoefficients):
    """A caller's kernel gets float64 matrices in tiles. Anything else it gets whole, as `_objects`."""

    n_iter_: Any
    _objects: Any = None
    _attributes: ClassVar[tuple[str, ...]] = (
        "support_vectors_",
        "dual_coef_",
        "n_support_",
        "n_iter_",
        "fit_status_",
        "shape_fit_",
    )

    def _is_precomputed(self) -> bool:
        return is_named(self.kernel, "precomputed")

    def _hypothesis(self) -> Hypothesis:
        kernels: dict[str, Callable[[], Hypothesis]] = {
            "linear": Linear,
            "rbf": lambda: RBF(self.gamma),
            "poly": lambda: Polynomial(self.degree, self.gamma, self.coef0),
            "sigmoid": lambda: Sigmoid(self.gamma, self.coef0),
            "precomputed": Precomputed,
        }
        if callable(self.kernel):
            return Kernel(self.kernel) if self._objects is None else Precomputed()
        if not isinstance(self.kernel, str) or self.kernel not in kernels:
            raise unknown("kernel", self.kernel, kernels)
        return kernels[self.kernel]()

    def _method(self, data: Data) -> tuple[float, Method]:
        """Return alpha, and what to solve with if not the plain solver."""
        return 1 / (check_number("C", self.C, 0) * float(data.weights.sum())), None

    def _train(self, data: Data, settings: Settings, plain: Array) -> Trained:
        alpha, method = self._method(data)
        return Learner(data, self._hypothesis(), settings, plain).fit(alpha, method=method)

    def _arrange(self, trained: Trained, data: Data, plain: Array, duals: Entries) -> tuple[Array, Array]:
        """Return the support vectors in scikit-learn's order, and `dual_coef_`."""
        self.n_support_ = np.array([len(duals.rows)], np.int32)
        self.n_iter_ = max(int(trained.steps[0]), 1)
        self.intercept_ = trained.function.intercepts.copy()
        return duals.rows, duals.values[None]

    def _calibrate(self, trained: Trained, data: Data, settings: Settings) -> None:
        pass

    def _kernel_values(self, X: Any) -> Array:
        return Kernel(self.kernel)._values(X, self._objects, (_count_rows(X), _count_rows(self._objects)))

    def _keep_alpha(self, alpha: float) -> None:
        """A budget, a hard margin or a share ν is solved at an alpha that it finds for itself."""
        assert self.model_.objective is not None
        if alpha != self.alpha_:
            self._hold(replace(self.model_, objective=replace(self.model_.objective, alpha=alpha)))

    def _features(self, X: Any) -> Matrix:
        if self._objects is not None:
            return self._kernel_values(_for_function(X))
        return super()._features(X)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit and certify the model. A weight of k means k copies of the row."""
        if is_partitioned(X):
            name = type(self).__name__
            raise RiskminError(f"{name} takes rows in memory: call .compute() on X, or use an ERM estimator.")
        most = math.inf if self.max_iter == -1 else check_count("max_iter, unless -1,", self.max_iter, 0)
        stop = self._stop()
        stop = stop._replace(tolerance=min(stop.tolerance, _LOOSEST), most_steps=most)
        self.__dict__.pop("_objects", None)
        if callable(self.kernel) and not _is_plain_matrix(X := _for_function(X)):
            check_orders(X=X, y=y, sample_weight=sample_weight)  # The kernel's values have no index.
            self._forget()
            self._objects = X
            X = self._kernel_values(X)
        with thread_budget(self.n_jobs):
            data, plain, X = self._read(X, y, sample_weight)
            settings = self._settings(X, stop)
            trained = self._train(data, settings, plain)
            self._keep(trained, data, settings, [])
            if hasattr(self, "coef_"):
                self.coef_ = np.atleast_2d(self.coef_)
            support, self.dual_coef_ = self._arrange(trained, data, plain, trained.duals())
            self._calibrate(trained, data, settings)
        self.support_ = data.positions[support].astype(np.int32)
        has_rows = not (self._is_precomputed() or callable(self.kernel))
        self.support_vectors_ = take_rows(data.X, support) if has_rows else np.empty((0, 0))
        self.fit_status_ = int(self.certificate_.status == "stopped")
        self.shape_fit_ = X.shape
        if self._objects is not None:
            self.shape_fit_ = getattr(self._objects, "shape", X.shape[:1])
            self.n_features_in_ = self.shape_fit_[-1]
            if len(self.shape_fit_) == 1:
                del self.n_features_in_
        elif has_rows and sparse.issparse(X):
            kind = (
                sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
            )
            self.support_vectors_ = kind(self.support_vectors_)
            for name in {"dual_coef_", "coef_"} & vars(self).keys():
                setattr(self, name, _all_stored(kind, getattr(self, name)))
        return self


class SupportVectorRegressor(Regressor, SupportVectors):
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return each row's prediction."""
        return self._answers(X, offset).label()


class SupportVectorClassifier(Classifier, SupportVectors):
    _attributes: ClassVar[tuple[str, ...]] = ("class_weight_", "probA_", "probB_")

    def _sign(self) -> int:
        """Beyond two classes, LIBSVM's pairs favour the first."""
        return 1 if len(self.classes_) == 2 else -1

    def _choices(self) -> tuple[Any, Any, Any]:
        return "hinge", self.kernel, "l2"

    def _train(self, data: Data, settings: Settings, plain: Array) -> Trained:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise unknown("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        return super()._train(data, settings, plain)

    def _arrange(self, trained: Trained, data: Data, plain: Array, duals: Entries) -> tuple[Array, Array]:
        count = len(self.classes_)
        support = np.bincount(duals.rows).nonzero()[0]
        support = support[data.y[support].argsort(kind="stable")]
        places = np.zeros(len(data.y), int)
        places[support] = np.arange(len(support))
        # LIBSVM keeps a vector's coefficient against each other class.
        sign = self._sign()
        own = data.y[duals.rows]
        other = np.add(*pair_classes(count))[duals.outputs] - own
        dual_coef = np.zeros((count - 1, len(support)))
        dual_coef[other - (other > own), places[duals.rows]] = sign * duals.values
        self.intercept_ = sign * self.intercept_
        if hasattr(self, "coef_"):
            self.coef_ = sign * self.coef_
        self.n_support_ = np.bincount(data.y[support], minlength=count).astype(np.int32)
        self.n_iter_ = np.maximum(trained.steps, 1).astype(np.int32)
        self.class_weight_ = class_factors(self.class_weight, self.classes_, np.bincount(data.y, plain))
        self.probA_ = np.empty(0)
        self.probB_ = np.empty(0)
        self._keep_alpha(trained.solved[0][0].alpha if trained.solved else trained.alpha)
        return support, dual_coef

    def _calibrates(self) -> bool:
        return bool(self.probability) and not is_named(self.probability, "deprecated")

    def _calibrate(self, trained: Trained, data: Data, settings: Settings) -> None:
        """Learn probabilities from scores of rows that were held out. A class's only row never is."""
        if not self._calibrates():
            return
        with as_riskmin_error():
            random = check_random_state(0 if self.random_state is None else self.random_state)
        folds = dealt_by_class(data.y, _FOLDS, random)
        folds[np.bincount(data.y)[data.y] == 1] = _FOLDS
        raw = trained.function.scores(data.X)
        method = self._method(data)[1]
        # One pair keeps the cost that it came to. Many may each have their own, which they must find again.
        alpha = trained.solved[0][0].alpha if trained.solved else trained.alpha
        method = method if len(trained.task.pairs) > 1 else None
        total = data.weights.sum()
        hypothesis = self._hypothesis() if is_named(self.kernel, "linear") else trained.hypothesis
        for fold in np.unique(folds[folds < _FOLDS]):
            rest = data.take(np.flatnonzero(folds != fold))
            held_out = np.flatnonzero(folds == fold)
            learner = Learner(rest, hypothesis, settings)
            function = learner.fit(alpha * total / learner.total_weight, method=method).function
            raw[held_out] = function.scores(data.X[held_out])
        slopes = np.ones(raw.shape[1])
        for pair in range(len(slopes)) if method else ():  # Each then has a scale of its own too.
            sides, rows = trained.task.part(data.y, pair)
            slopes[pair] = Calibration.learn(
                raw[rows, pair], (sides[rows] > 0).astype(int), data.weights[rows]
            ).slope
        assert isinstance(trained.head, ClassHead)
        learned = trained.head.calibration_for(raw * slopes, data.y, data.weights)
        yielding = replace(learned, sharpness=learned.sharpness and learned.sharpness * slopes, decides=False)
        self._hold(self.model_.with_head(calibration=yielding))
        if len(self.classes_) == 2:
            self.probA_ = np.array([-learned.slope])
            self.probB_ = learned.intercepts.copy()

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Return one score a row for two classes. Beyond, one a class ("ovr") or one a pair ("ovo")."""
        answers = self._answers(X, offset)
        by_pair = self.decision_function_shape == "ovo" and len(self.classes_) > 2
        return -answers.raw if by_pair else answers.score()

    @available_if(_calibrates)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Return each class's probability, given ``probability=True``. The prediction has the largest."""
        if not (answers := self._answers(X, offset)).has_probabilities:
            raise NotFittedError("This model was fitted with probability=False: fit it again.")
        return answers.proba()

    @available_if(_calibrates)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))
