"""Drop-in `NuSVC`, `NuSVR` and `OneClassSVM`, in which a share of the rows replaces C or epsilon."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin

from riskmin._names import check_number
from riskmin._types import Array, Matrix
from riskmin._warnings import warn
from riskmin.data.observed import Data
from riskmin.errors import RiskminError
from riskmin.estimators.base import is_named
from riskmin.estimators.support_vectors import (
    Method,
    SupportVectorClassifier,
    SupportVectorRegressor,
    SupportVectors,
)
from riskmin.estimators.validation import read_rows
from riskmin.hypotheses import Hypothesis, Linear
from riskmin.hypotheses.scaling import column_moments, spreads, typical_row
from riskmin.kernels import Polynomial
from riskmin.kernels.products import as_dense
from riskmin.losses import Hinge
from riskmin.model import Head
from riskmin.model.class_heads import OutlierHead
from riskmin.model.expansions import KernelExpansion, LinearFunction
from riskmin.problem.tails import FEASIBLE
from riskmin.selection.learner import Trained
from riskmin.selection.settings import Settings
from riskmin.solvers.margins import NARROWEST, squared_norm
from riskmin.solvers.nu import nu_classifier, nu_regressor, one_class


class _Nu(SupportVectors):
    """These are solved through their duals alone, so a linear one is a kernel's until it is fitted."""

    def _share(self) -> float:
        if (nu := check_number("nu", self.nu, 0, 1, closed=True)) == 0:
            raise RiskminError("nu must be above 0: it is the least share of support vectors.")
        return nu

    def _hypothesis(self) -> Hypothesis:
        return Polynomial(1, 1.0, 0.0) if is_named(self.kernel, "linear") else super()._hypothesis()

    def _train(self, data: Data, settings: Settings, plain: Array) -> Trained:
        trained = super()._train(data, settings, plain)
        if not is_named(self.kernel, "linear"):
            return trained
        expansion = trained.function
        assert isinstance(expansion, KernelExpansion)
        coefficients = as_dense(expansion.basis.rows.T @ expansion.coefficients)
        deviations = spreads(*column_moments(data.X, data.weights, typical_row(data.X)))
        linear = LinearFunction(coefficients, expansion.intercepts, deviations)
        return trained._replace(hypothesis=Linear(), function=linear)


@dataclass(eq=False, repr=False, kw_only=True)
class NuSVC(_Nu, SupportVectorClassifier):
    """The ν support vector classifier, with the arguments and attributes of scikit-learn's `NuSVC`.

    It is `SVC` at the cost that `nu` calls for, which for two classes is `C_`.

    Parameters
    ----------
    nu : float
        In each pair of classes, at most this share of the weight is inside the margin or beyond it, and at
        least this share belongs to support vectors. It cannot exceed twice the smaller class's share.
    probability, class_weight, decision_function_shape, break_ties, random_state
        As for `SVC`.
    kernel, degree, gamma, coef0, tol, max_iter, max_time, n_jobs, shrinking, cache_size, verbose
        As for `SVR`.

    Examples
    --------
    >>> round(NuSVC(kernel="linear", nu=1).fit([[0], [2]], [0, 1]).margin_, 6)
    1.0
    """

    nu: float = 0.5
    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: Any = False
    tol: float = 0.001
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None
    max_time: float | None = None
    n_jobs: int | None = None

    def _method(self, data: Data) -> tuple[float, Method]:
        assert data.classes is not None
        nu = self._share()
        totals = np.bincount(data.y, data.weights)
        if nu > (1 + FEASIBLE) * (most := 2 * totals.min() / (totals.min() + totals.max())):
            small, large = data.classes[[totals.argmin(), totals.argmax()]].tolist()
            raise RiskminError(
                f"nu={nu:g} is infeasible: it can be at most {most:.6g}, twice the share of class {small!r} "
                f"against {large!r}. Lower nu, or pass class_weight='balanced'."
            )
        return 1.0, partial(nu_classifier, nu=nu)


@dataclass(eq=False, repr=False, kw_only=True)
class NuSVR(_Nu, SupportVectorRegressor):
    """ν support vector regression, with the arguments and attributes of scikit-learn's `NuSVR`.

    It is `SVR` at the epsilon that `nu` calls for, which is `loss_.epsilon`.

    Parameters
    ----------
    nu : float
        At most this share of the weight lies outside the tube. Unless the tube has no width, at least this
        share belongs to support vectors.
    C : float
        The cost of slack.
    kernel, degree, gamma, coef0, tol, max_iter, max_time, n_jobs, shrinking, cache_size, verbose
        As for `SVR`.

    Examples
    --------
    >>> model = NuSVR(kernel="linear", nu=0.1, C=100).fit([[0], [0], [1], [1]], [0, 2, 2, 4])
    >>> round(model.loss_.epsilon, 6)
    1.0
    """

    nu: float = 0.5
    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    tol: float = 0.001
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    max_time: float | None = None
    n_jobs: int | None = None

    def _choices(self) -> tuple[Any, Any, Any]:
        return "epsilon_insensitive", self.kernel, "l2"

    def _method(self, data: Data) -> tuple[float, Method]:
        return super()._method(data)[0], partial(nu_regressor, nu=self._share())

    def _train(self, data: Data, settings: Settings, plain: Array) -> Trained:
        trained = super()._train(data, settings, plain)
        return trained._replace(task=replace(trained.task, loss=trained.solved[0][0].risk.loss))


@dataclass(eq=False, repr=False, kw_only=True)
class OneClassSVM(OutlierMixin, _Nu):
    """Novelty detection, with the arguments and attributes of scikit-learn's `OneClassSVM`.

    Parameters
    ----------
    nu : float
        At most this share of the weight is called an outlier, and at least this share belongs to support
        vectors.
    kernel, degree, gamma, coef0, tol, max_iter, max_time, n_jobs, shrinking, cache_size, verbose
        As for `SVR`.

    Examples
    --------
    >>> OneClassSVM(nu=0.2, gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]]).tolist()
    [1, -1]
    """

    _attributes = ("offset_",)

    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    tol: float = 0.001
    nu: float = 0.5
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    max_time: float | None = None
    n_jobs: int | None = None

    def _choices(self) -> tuple[Any, Any, Any]:
        return "absolute", self.kernel, "l2"  # Any loss states the rows; `one_class` puts in its own.

    def _method(self, data: Data) -> tuple[float, Method]:
        return 1 / float(data.weights.sum()), partial(one_class, nu=self._share())

    def _read(
        self, X: Any, y: Any, sample_weight: Any, rows: int | None = None, **columns: Any
    ) -> tuple[Data, Array, Matrix]:
        rows = read_rows(BaseEstimator(), X, reset=True).shape[0]
        return super()._read(X, np.zeros(rows), sample_weight)

    def _keep(self, trained: Trained, data: Data, settings: Settings, notes: list[str]) -> None:
        problem, fit, _ = trained.solved[0]
        spread = NARROWEST * np.abs(fit.coefficients[1:]).sum()
        if (
            problem.gram.semidefinite
            and squared_norm(problem, fit) <= spread**2 * problem.gram.diagonal.max()
        ):
            notes.append(
                "The rows surround the origin, so the best function is 0 and its signs mean nothing: raise "
                "nu, or use kernel='rbf'."
            )
            warn(notes[-1], UserWarning)
        background = self._background(trained, data)
        self._adopt(trained, settings, notes, True, data.X, background=background)

    def _head(self, trained: Trained) -> Head:
        return OutlierHead(Hinge(), np.array([-1, 1]))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit and certify the model. `y` is ignored, and a weight of k means k copies of the row."""
        super().fit(X, None, sample_weight)
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> Array:
        """Return a score that is positive for an inlier."""
        return self._answers(X).score()

    def score_samples(self, X: Any) -> Array:
        """Return the score before `offset_` is subtracted."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def predict(self, X: Any) -> Array:
        """Return 1 for an inlier and −1 for an outlier."""
        return self._answers(X).prediction()
