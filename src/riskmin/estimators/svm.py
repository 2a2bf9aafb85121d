"""Drop-in `SVC` and `SVR`: scikit-learn's arguments and attributes on riskmin's engine."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from riskmin._names import check_number
from riskmin._types import Array
from riskmin.data.observed import Data
from riskmin.errors import RiskminError
from riskmin.estimators.support_vectors import Method, SupportVectorClassifier, SupportVectorRegressor
from riskmin.hypotheses.representation import Entries
from riskmin.losses import EpsilonInsensitive
from riskmin.selection.learner import Trained
from riskmin.solvers.margins import hard_margin, within_budget


@dataclass(eq=False, repr=False, kw_only=True)
class SVR(SupportVectorRegressor):
    """Support vector regression, with the arguments and attributes of scikit-learn's `SVR`.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable
        A callable takes two sets of rows, and returns the matrix of their kernel values.
    degree : int
        The power of "poly".
    gamma : {"scale", "auto"} or float
        The factor on the squared distance of "rbf", and on the product of "poly" and "sigmoid". "scale" is
        1/(columns·X.var()), and "auto" 1/columns.
    coef0 : float
        The constant of "poly" and "sigmoid".
    tol : float
        The relative duality gap at which the fit is optimal. Above 1e-4 it counts as that.
    C : float
        The cost of slack. `math.inf` keeps every row within `epsilon`, or raises `NotSeparableError`.
    epsilon : float
        Half the width of the tube in which an error costs nothing.
    max_iter : int
        The most steps of the solver, or -1 for no limit.
    max_time, n_jobs
        As for `ERMRegressor`.
    shrinking, cache_size, verbose
        They change nothing.

    Examples
    --------
    >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
    array([[2.]])
    """

    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    tol: float = 0.001
    C: float = 1.0
    epsilon: float = 0.1
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    max_time: float | None = None
    n_jobs: int | None = None

    def _choices(self) -> tuple[Any, Any, Any]:
        return EpsilonInsensitive(self.epsilon), self.kernel, "l2"

    def _method(self, data: Data) -> tuple[float, Method]:
        return (1.0, hard_margin) if math.inf == self.C else super()._method(data)

    def _arrange(self, trained: Trained, data: Data, plain: Array, duals: Entries) -> tuple[Array, Array]:
        if math.inf == self.C:
            self._keep_alpha(0.0)
        return super()._arrange(trained, data, plain, duals)


@dataclass(eq=False, repr=False, kw_only=True)
class SVC(SupportVectorClassifier):
    """The support vector classifier, with the arguments and attributes of scikit-learn's `SVC`.

    Parameters
    ----------
    C : float
        The cost of slack. `math.inf` gives the maximal margin, or raises `NotSeparableError`.
    probability : bool
        Whether to learn `predict_proba` from five folds. It changes neither `predict` nor
        `decision_function`.
    budget : float, optional
        In place of C, for two classes: the widest margin whose total slack is at most this.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights.
    decision_function_shape : {"ovr", "ovo"}
        Whether `decision_function` has a column for each class, or for each pair.
    break_ties : bool
        It changes nothing: `predict` is always the argmax of the one-against-rest scores.
    random_state : int, optional
        Seeds the folds of `probability`. By default they are the same in every fit.
    kernel, degree, gamma, coef0, tol, max_iter, max_time, n_jobs, shrinking, cache_size, verbose
        As for `SVR`.

    Attributes
    ----------
    margin_, slack_, C_, budget_
        As for `ERMClassifier`.

    Examples
    --------
    >>> round(SVC(kernel="linear", C=math.inf).fit([[0], [1], [4], [9]], [0, 0, 1, 1]).margin_, 6)
    1.5
    """

    C: float = 1.0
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
    budget: float | None = None
    max_time: float | None = None
    n_jobs: int | None = None

    def _method(self, data: Data) -> tuple[float, Method]:
        if self.budget is None:
            return (1.0, hard_margin) if math.inf == self.C else super()._method(data)
        if data.y.max() > 1 or self.C != 1:
            raise RiskminError(
                "A budget is for two classes, and takes the place of C: give C or budget, not both."
            )
        budget = check_number("budget", self.budget)
        return 1.0, partial(within_budget, budget=budget)

    def _arrange(self, trained: Trained, data: Data, plain: Array, duals: Entries) -> tuple[Array, Array]:
        arranged = super()._arrange(trained, data, plain, duals)
        if math.inf == self.C or self.budget == 0:
            self._keep_alpha(0.0)
            if len(self.classes_) == 2:
                self.C_ = math.inf
        return arranged
