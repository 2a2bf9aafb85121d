"""Cox's proportional hazards model, for times to an event that may be censored."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from riskmin._threads import thread_budget
from riskmin._types import Array
from riskmin.cluster.source import is_partitioned
from riskmin.data.alignment import check_alignment
from riskmin.data.follow_up import in_days
from riskmin.data.given import read_beside, read_numbers, read_weights
from riskmin.data.observed import Data
from riskmin.data.targets import read_survival
from riskmin.errors import RiskminError, setting
from riskmin.estimators.erm import _Single
from riskmin.estimators.holding import ModelHolder
from riskmin.estimators.partitioned import lazy_on_partitions
from riskmin.estimators.reading import TableEstimator, TrainingRows
from riskmin.estimators.tuned import _Tuned
from riskmin.losses.baseline import Baseline
from riskmin.losses.cox import Cox, CoxRisk
from riskmin.model.heads import HazardHead
from riskmin.selection.concordance import concordance, with_strata
from riskmin.selection.learner import Trained
from riskmin.selection.search import search
from riskmin.selection.settings import Settings

_SAMPLED_TIMES = 48  # A column is compared with the time in so many rows,
_FEWEST_TIMES = 12  # and is a multiple of it by no chance in this many,
_MOST_MULTIPLES = 4  # if the multiples are as few as the levels of a category.


def check_events(data: Data, names: Array | None) -> None:
    """Refuse rows without any event, or with the time among their columns, which have these `names`."""
    if not data.y[:, -1].any():
        raise RiskminError("y has no event: every row is censored, so check that 1 stands for the event.")
    _check_time_is_no_column(replace(data, names=names))


def _check_time_is_no_column(data: Data) -> None:
    """Refuse the time among the columns, and its product, or that of its log, with a category's codes."""
    if data.y.shape[1] == 3 and not np.ptp(data.y[:, 1] - data.y[:, 0]):
        return  # Every stop follows from its start.
    times, rows = np.unique(data.y[:, -2], return_index=True)
    rows = rows[(times > 0) & (times != 1)]
    rows = rows[:: len(rows) // _SAMPLED_TIMES + 1]
    sample = data.X[rows]
    columns = np.flatnonzero((sample != 0).sum(axis=0) >= _FEWEST_TIMES)
    sample = sample[:, columns].toarray() if sparse.issparse(sample) else sample[:, columns]
    times = data.y[rows, -2:-1]
    # A column that is just the log orders the events perfectly, which is a separation.
    for form, fewest in ((times, 1), (np.log(times), 2)):
        ratios = np.sort(sample / form, axis=0)
        multiples = 1 + np.count_nonzero(~np.isclose(ratios[1:], ratios[:-1], 1e-6, 0), axis=0)
        for at in columns[(fewest <= multiples) & (multiples <= _MOST_MULTIPLES)]:
            column = int(at) if data.names is None else str(data.names[at])
            raise RiskminError(
                f"The column {column!r} is made of the time that the model explains, which nobody knows "
                "at the start: drop it."
            )


def _check_seen(data: Data, risk: CoxRisk) -> None:
    """Refuse a column that varies, but never within a risk set. Without a penalty any coefficient fits it."""

    def varies(rows: Array, others: Array) -> Array:
        return np.asarray((data.X[rows] != data.X[others]).sum(axis=0) > 0)

    rows, peers = risk.peers()
    _, firsts, codes = np.unique(peers, return_index=True, return_inverse=True)
    everyone = np.arange(len(data.y))
    if (unseen := varies(everyone, 0 * everyone) & ~varies(rows, rows[firsts[codes]])).any():
        column = int(unseen.argmax()) if data.names is None else str(data.names[unseen.argmax()])
        raise RiskminError(
            f"The column {column!r} never differs among the rows of a stratum that are at risk together, so "
            f"it has no estimate: drop it, or use {setting('penalty', 'l2')}."
        )


class PredictsHazards(ModelHolder):
    """What any model under Cox's loss answers."""

    _attributes: ClassVar[tuple[str, ...]] = ("event_times_",)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "survival"
        tags.target_tags.required = True
        return tags

    def _baseline(self) -> Baseline:
        head = self._model().head
        assert isinstance(head, HazardHead) and head.baseline is not None
        return head.baseline

    @lazy_on_partitions
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return each row's log hazard ratio f(x). The higher it is, the sooner the event."""
        return self._answers(X, offset).score()

    def predict_survival(self, X: Any, times: Any = None, strata: Any = None, *, offset: Any = None) -> Array:
        """Return the probability that each row is still without the event at each time.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        times : number or array, optional
            By default `event_times_`, where the curves step down. They are level after the last. After a fit
            on durations, they are durations or numbers of days.
        strata : array, optional
            Needed if the model was fitted with them.

        Returns
        -------
        array of shape (rows, times)
        """
        baseline = self._baseline()
        times, are_durations = in_days(np.ravel(self.event_times_ if times is None else times))
        if are_durations and not baseline.in_days:
            raise RiskminError(
                "The model was fitted on plain numbers, so it cannot place a duration: give `times` as "
                "numbers in the same unit."
            )
        scores = np.asarray(self.predict(X, offset=offset))
        strata = read_beside(X, len(scores), strata=strata).get("strata")
        return baseline.survival(scores, read_numbers("times", times, len(times)), strata)

    def score(
        self, X: Any, y: Any, strata: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """Return Harrell's concordance, over the pairs within any `strata`. A coin has 0.5."""
        check_alignment(X, y)
        scores = np.asarray(self.predict(X, offset=offset))
        rows = len(scores)
        strata = read_beside(X, rows, strata=strata).get("strata")
        y = with_strata(read_survival(y, rows), strata)
        return concordance(y, scores, read_weights(sample_weight, rows))


class Survival(PredictsHazards, TableEstimator):
    ties: str

    def _choices(self) -> tuple[Any, Any, Any]:
        return Cox(self.ties), self.hypothesis, self.penalty

    def _read_times(self, X: Any, y: Any, sample_weight: Any, **columns: Any) -> TrainingRows:
        if is_partitioned(X):
            raise RiskminError(
                "Cox's model compares each event with all rows at risk, so it needs them in one process: "
                "call .compute() on X and y."
            )
        check_alignment(X, y)
        y = read_survival(y, X.shape[0] if hasattr(X, "shape") else len(X))
        rows = self._read_training(X, y, sample_weight, **columns)
        check_events(rows.data, rows.data.names)
        return rows

    def _keep_with_curves(
        self, trained: Trained, rows: TrainingRows, settings: Settings, y: Any, notes: list[str]
    ) -> None:
        risk = Cox(self.ties)._bind(rows.data.observed, 1.0)
        if trained.alpha == 0:
            _check_seen(rows.data, risk)
        data = self._keep_fit(trained, rows, settings, notes)
        baseline = Baseline.of(risk, trained.function.scores(data.X)[:, 0], in_days(y)[1])
        self._hold(self.model_.with_head(baseline=baseline))
        self.event_times_ = np.unique(baseline.times)


@dataclass(eq=False, repr=False, kw_only=True)
class ERMSurvival(Survival, _Single):
    """Minimize minus the log partial likelihood over the total weight, plus alpha times the penalty.

    Parameters
    ----------
    hypothesis, penalty, alpha, standardize, tol, max_time, n_jobs, columns, categorical, missing
        As for `ERMRegressor`. There is no intercept.
    ties : {"efron", "breslow"}
        The rule for events at the same time. Efron's is the more accurate, and R's default.

    Attributes
    ----------
    event_times_ : array
        The distinct times of the training rows' events.

    Examples
    --------
    >>> X, y = [[0], [0], [1], [1]], [[5, 1], [9, 0], [2, 1], [6, 1]]
    >>> model = ERMSurvival(penalty=None).fit(X, y)
    >>> model.coef_.round(3), model.predict_survival([[1]], [1, 5.5]).round(2)
    (array([0.941]), array([[1. , 0.4]]))
    """

    loss: ClassVar[None] = None  # type: ignore[misc]
    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]
    ties: str = "efron"

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, strata: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Minimize the objective and certify the result.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y : array or data frame
            Two columns, the time and the event (1, or 0 if the row was censored then), or scikit-survival's
            record array. Durations count days. With three columns, start, stop and event, a row is at risk
            after its start and up to its stop.
        strata : array, optional
            Labels. Each stratum has a baseline hazard of its own, and all share the coefficients.
        sample_weight : array, optional
            A weight of k means k copies of the row, which tie with each other.
        offset : array, optional
            Added to each row's score. The model then needs one to predict.
        """
        stop = self._stop()
        with thread_budget(self.n_jobs):
            rows = self._read_times(X, y, sample_weight, strata=strata, offset=offset)
            settings = self._settings(rows.X, stop)
            trained, notes = self._fit_rows(rows, settings)
            self._keep_with_curves(trained, rows, settings, y, notes)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class ERMSurvivalCV(Survival, _Tuned):
    """`ERMSurvival` with the hypothesis and alpha chosen by cross-validation.

    Its attributes are those of `ERMRegressorCV` and `ERMSurvival`.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        The rule for events at the same time.
    cv : int, splitter, or list of (train, test)
        A count gives shuffled folds that share the events evenly.
    metric : {"loss", "concordance"}, optional
        By default "loss", the cross-validated partial likelihood.
    hypothesis, alphas, rule, prefer_first, random_state, progress
        As for `ERMRegressorCV`.
    penalty, standardize, tol, max_time, n_jobs, columns, categorical, missing
        As for `ERMRegressor`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5))
    >>> y = np.column_stack([rng.exponential(np.exp(-X[:, 0])), rng.random(200) < 0.7])
    >>> np.flatnonzero(ERMSurvivalCV(penalty="l1", rule="1se").fit(X, y).coef_)
    array([0])
    """

    loss: ClassVar[None] = None  # type: ignore[misc]
    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]
    ties: str = "efron"

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        strata: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        offset: Any = None,
    ) -> Self:
        """Search, then refit the winner on all rows and certify it.

        The arguments are those of `ERMSurvival.fit`. Rows of one of the `groups` stay on one side of every
        split.
        """
        stop = self._stop()
        with thread_budget(self.n_jobs):
            rows = self._read_times(X, y, sample_weight, strata=strata, groups=groups, offset=offset)
            settings = self._settings(rows.X, stop)
            data = rows.data
            folds = self._folds(replace(data, y=data.y[:, -1].astype(int), classes=np.arange(2)))
            outcome = search(data, settings, self._plan(rows.hypotheses, settings, folds, self.metric, False))
            self._keep_with_curves(outcome.trained, rows, settings, y, outcome.notes)
            self._keep_search(outcome)
        return self
