"""Estimators that choose their hypothesis and alpha by cross-validation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from riskmin._names import check_count, check_number, unknown
from riskmin._threads import thread_budget
from riskmin._types import Array
from riskmin.cluster.search import OnPartitions, folds_for, survey_for
from riskmin.cluster.source import Source, is_partitioned, source_of
from riskmin.cluster.spread import dask_client, run_on_cluster
from riskmin.data.observed import Data
from riskmin.data.splits import Fold
from riskmin.errors import RiskminError
from riskmin.estimators.base import as_list
from riskmin.estimators.deciding import Calibrated, Ranged
from riskmin.estimators.partitioned import read_partitions
from riskmin.estimators.reading import TableEstimator
from riskmin.hypotheses.kinds import check_combination, resolve_hypothesis
from riskmin.model import Model
from riskmin.model.records import Tuning
from riskmin.penalties import Firth
from riskmin.selection.alternation import InMemory, search_estimating
from riskmin.selection.curve import RULES, results_table
from riskmin.selection.metrics import check_metric
from riskmin.selection.search import Outcome, Plan
from riskmin.selection.settings import Settings


def read_alphas(alphas: Any) -> int | Array | None:
    """Return None, a count, or the values from the largest down."""
    if alphas is None or isinstance(alphas, Integral):
        return None if alphas is None else check_count("A count of alphas", alphas)
    values = [check_number("Each alpha", alpha, 0, closed=True) for alpha in np.ravel(alphas).tolist()]
    if not values:
        raise RiskminError("alphas is empty: give a count, or one or more values.")
    return np.sort(values)[::-1].copy()


@dataclass(eq=False, repr=False)
class _Tuned(TableEstimator):
    _keeps_path = True  # `assess` switches it off in its clones, whose `coef_path_` and ranges nobody sees.

    loss: Any = "auto"
    hypothesis: Any = "linear"
    penalty: Any = "l2"
    alphas: Any = None
    _: KW_ONLY
    cv: Any = 5
    metric: Any = None
    rule: str = "min"
    prefer_first: bool = False
    standardize: bool | str = "auto"
    fit_intercept: bool = True
    tol: float = 0.0001
    max_time: float | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False
    columns: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    missing: Any = None

    def _folds(self, data: Data) -> list[Fold] | None:
        if not isinstance(self.cv, str):
            return data.splits(5 if self.cv is None else self.cv, self.random_state)
        if self.cv != "loo":
            raise RiskminError(f"cv must be a count, 'loo', a splitter or a list of splits, not {self.cv!r}.")
        if len(data.y) < 3:
            raise RiskminError(f"Leaving one out needs at least three rows, but n_samples={len(data.y)}.")
        if data.groups is None:
            return None
        from sklearn.model_selection import LeaveOneGroupOut

        return data.splits(LeaveOneGroupOut(), None)

    def _plan(
        self,
        hypotheses: list[Any],
        settings: Settings,
        folds: list[Fold] | None,
        metric: Any,
        keeps_scores: bool,
    ) -> Plan:
        if isinstance(settings.penalty, Firth):
            raise RiskminError("Firth's penalty has no alpha to tune: use it with ERMClassifier.")
        if not hypotheses or (self._is_precomputed() and len(hypotheses) > 1):
            raise RiskminError("hypothesis must list one or more classes, and 'precomputed' only by itself.")
        if self.rule not in RULES:
            raise unknown("rule", self.rule, RULES)
        if self.metric is not None:
            check_metric(self.metric, is_classifier(self), get_tags(self).estimator_type == "survival")
        alphas = read_alphas(self.alphas)
        runner = run_on_cluster if dask_client() else None
        if isinstance(alphas, np.ndarray) and alphas[-1] == 0:
            for hypothesis in map(resolve_hypothesis, hypotheses):
                check_combination(hypothesis, None)
        choices = (metric, self.rule, self.prefer_first, self.progress)
        return Plan(hypotheses, alphas, folds, *choices, runner, self._keeps_path, keeps_scores)

    def _hold(self, model: Model) -> None:
        super()._hold(model)
        if (tuning := model.tuning) is not None:
            self.cv_results_ = tuning.results
            self.best_index_ = tuning.best
            self.alphas_ = tuning.alphas
            if tuning.path is not None:
                self.coef_path_ = tuning.path

    def _keep_search(self, outcome: Outcome) -> None:
        """Add the search to the model that it led to."""
        path = None
        if outcome.path is not None:
            path = outcome.path.transpose(0, 2, 1)
            path = path[:, 0] if path.shape[1] == 1 else path
        best = sum(len(curve.alphas) for curve in outcome.curves[: outcome.winner]) + outcome.chosen
        curve = outcome.curves[outcome.winner]
        alphas = curve.alphas if curve.counts is None else curve.alphas[:1]
        tuning = Tuning(results_table(outcome.curves), best, alphas, path, self.rule, self.prefer_first)
        self._hold(replace(self.model_, tuning=tuning))

    def _fit_partitions(self, source: Source) -> Self:
        settings = self._settings(source, self._stop())
        plan = self._plan(as_list(self.hypothesis), settings, None, *self._prepare(None)[1:])
        table = read_partitions(self, source)
        survey = survey_for(table, folds_for(self.cv, self.random_state, table), plan.hypotheses, settings)
        outcome = search_estimating(OnPartitions(survey), settings, plan)
        self._keep_partitioned(outcome.trained, survey, settings, outcome.notes)
        self._keep_search(outcome)
        return self

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, offset: Any = None
    ) -> Self:
        """Search, then refit the winner on all rows and certify it.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            A frame may hold categories, dates and sentences, and then gaps too. Trees take gaps in any X.
        y : array
        sample_weight : array, optional
            A weight of k means k copies of the row, in the scores too. A fold never divides a row.
        groups : array, optional
            Rows of one group stay on one side of every split.
        offset : array, optional
            Added to each row's score, such as the log of its exposure. The model then needs one to predict.
        """
        stop = self._stop()
        with thread_budget(self.n_jobs):
            if is_partitioned(X):
                return self._fit_partitions(source_of(X, y, sample_weight, groups, offset))
            rows = self._read_training(X, y, sample_weight, groups=groups, offset=offset)
            settings = self._settings(rows.X, stop)
            data, *aims = self._prepare(rows.data)
            plan = self._plan(rows.hypotheses, settings, self._folds(data), *aims)
            outcome = search_estimating(InMemory(data), settings, plan)
            data = self._keep_fit(outcome.trained, rows._replace(data=data), settings, outcome.notes)
            self._keep_search(outcome)
            if outcome.out_of_fold is not None:
                self._learn_from(outcome.out_of_fold, outcome.trained.task, data)
        return self


class ERMRegressorCV(Ranged, _Tuned):
    """`ERMRegressor` with the hypothesis and alpha chosen by cross-validation.

    Parameters
    ----------
    loss, penalty, standardize, fit_intercept, tol, max_time, n_jobs, columns, categorical, missing
        As for `ERMRegressor`. Fits inside the search stop at 10·tol.
    hypothesis : str, object, or a list of them
        A bare kernel name brings five gammas. Of "trees" the number is chosen, in place of alpha.
    alphas : int or sequence of float, optional
        A count or the values, which are searched whole. By default the grid comes from the data, a path
        ends once its validation score has turned, and kernels are tuned on a sample of a large table.
    cv : int, "loo", splitter, or list of (train, test)
        A count gives shuffled folds, stratified for classes.
    metric : str or Metric, optional
        By default alpha is tuned on the training loss, or on the error rate for the hinges.
    rule : {"min", "1se"}
        The best alpha, or the largest within one standard error of it. Ties go to the larger.
    prefer_first : bool
        Keep the first hypothesis listed unless another wins by more than one standard error.
    random_state : int
        Seeds the folds.
    progress : bool
        Show a bar if standard error is a terminal.

    Attributes
    ----------
    cv_results_ : dict of arrays
        The columns `hypothesis`, `alpha`, `score`, `se` and `metric`, and the count of any `trees`. The
        winner's score, in row `best_index_`, is optimistic: use `assess` for the error on new data.
    alphas_ : array
        The winning hypothesis's alphas, from the largest down.
    coef_path_ : array
        A linear winner's coefficients on all rows, with one entry along the first axis for each alpha.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = ERMRegressorCV(penalty="l1", rule="1se").fit(*load_diabetes(return_X_y=True))
    >>> model.coef_path_.shape
    (100, 10)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ERMClassifierCV(Calibrated, _Tuned):
    """`ERMClassifier` with the hypothesis and alpha chosen by cross-validation.

    Its attributes are those of `ERMRegressorCV`.

    Parameters
    ----------
    loss, class_weight
        As for `ERMClassifier`.
    metric : str or Metric, optional
        By default alpha is tuned on the training loss, or on the error rate for the hinges, and hypotheses
        are compared on their error rate.
    probability : bool
        Calibrate the scores on the search's held-out rows, which gives `predict_proba` under any loss.
        `decision_function` then gives the calibrated log-odds.
    costs : dict, optional
        The cost of missing a row of each class, which is 1 where none is given. `predict` then gives the
        label of least expected cost. It implies `probability`, and makes the loss "auto" logistic.
    hypothesis, alphas, cv, rule, prefer_first, random_state, progress
        As for `ERMRegressorCV`.
    penalty, standardize, fit_intercept, tol, max_time, n_jobs, columns, categorical, missing
        As for `ERMRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(noise=0.05, random_state=0)
    >>> ERMClassifierCV(hypothesis=["linear", "rbf"]).fit(X, y).hypothesis_.name
    'rbf'
    """

    _scores_once = True  # `assess` may take labels, scores and probabilities from one call of `_answers`.

    class_weight: Any = None
    probability: bool = False
    costs: Any = None
