"""One loss, one hypothesis class, one penalty and one alpha."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from riskmin._names import check_number
from riskmin._threads import thread_budget
from riskmin.cluster.draws import HashedFolds
from riskmin.cluster.search import OnPartitions, survey_for
from riskmin.cluster.source import Source, is_partitioned, source_of
from riskmin.estimators.base import Classifier, Regressor
from riskmin.estimators.partitioned import read_partitions
from riskmin.estimators.reading import TableEstimator, TrainingRows
from riskmin.hypotheses import resolve_hypothesis
from riskmin.selection.alternation import InMemory, fit_estimating
from riskmin.selection.learner import Trained
from riskmin.selection.settings import Settings


@dataclass(eq=False, repr=False)
class _Single(TableEstimator):
    loss: Any = "auto"
    hypothesis: Any = "linear"
    penalty: Any = "l2"
    alpha: float | None = None
    _: KW_ONLY
    standardize: bool | str = "auto"
    fit_intercept: bool = True
    tol: float = 0.0001
    max_time: float | None = None
    n_jobs: int | None = None
    columns: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    missing: Any = None

    def _alpha(self, settings: Settings, total_weight: float) -> float:
        alpha = 1 / total_weight if self.alpha is None else check_number("alpha", self.alpha, 0, closed=True)
        return 0.0 if settings.penalty is None or not settings.penalty._has_alpha else alpha

    def _fit_partitions(self, source: Source) -> Self:
        settings = self._settings(source, self._stop())
        hypothesis = resolve_hypothesis(self.hypothesis)
        survey = survey_for(read_partitions(self, source), HashedFolds(), [hypothesis], settings)
        trained, notes = fit_estimating(
            OnPartitions(survey), hypothesis, self._alpha(settings, survey.weight()), settings
        )
        self._keep_partitioned(trained, survey, settings, notes)
        return self

    def _fit_rows(self, rows: TrainingRows, settings: Settings) -> tuple[Trained, list[str]]:
        resolve_hypothesis(self.hypothesis)  # A list is refused.
        alpha = self._alpha(settings, float(rows.data.weights.sum()))
        return fit_estimating(InMemory(rows.data), resolve_hypothesis(rows.hypotheses[0]), alpha, settings)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Minimize the objective and certify the result.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            A frame may hold categories, dates and sentences, and then gaps too. Trees take gaps in any X.
        y : array
        sample_weight : array, optional
            A weight of k means k copies of the row.
        offset : array, optional
            Added to each row's score, such as the log of its exposure. The model then needs one to predict.
        """
        stop = self._stop()
        with thread_budget(self.n_jobs):
            if is_partitioned(X):
                return self._fit_partitions(source_of(X, y, sample_weight, offset=offset))
            rows = self._read_training(X, y, sample_weight, offset=offset)
            settings = self._settings(rows.X, stop)
            trained, notes = self._fit_rows(rows, settings)
            self._keep_fit(trained, rows, settings, notes)
        return self


class ERMRegressor(Regressor, _Single):
    """Minimize the weighted mean loss plus alpha times the penalty, for a target of numbers.

    Parameters
    ----------
    loss : str or Loss
        "squared" (which "auto" means), "absolute", "huber", "pinball", "epsilon_insensitive", "poisson",
        "gamma", "tweedie" or "negative_binomial". Under squared loss, y may be a matrix.
    hypothesis : str or object
        "linear", "rbf", "poly", "laplacian", "adaptive", "spline", "trees", "precomputed", or an object
        such as `RBF`.
    penalty : str, object or None
        "l2", "l1", "elasticnet", or an object such as `ElasticNet`. The intercept is never penalized.
    alpha : float, optional
        By default one over the total weight, which is LIBSVM's C = 1. For trees it is the leaves' ridge.
    standardize : bool or "auto"
        Whether the penalty and the kernel see centred and scaled columns. "auto" does so except for
        precomputed input, and sparse words or indicators. `coef_` is in the caller's units either way.
    fit_intercept : bool
        Whether there is an intercept.
    tol : float
        The relative duality gap at which a fit counts as optimal.
    max_time : float, optional
        Seconds after which to return the model so far, marked "stopped".
    n_jobs : int, optional
        Threads, by default one a core. The result does not depend on it.
    columns, categorical, missing : optional
        As for `TableEncoder`. With any of them, a frame of numbers or an array is read as a raw table too.

    Examples
    --------
    >>> model = ERMRegressor(penalty=None).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(6), model.certificate_.status
    (array([2.]), 'optimal')
    """


@dataclass(eq=False, repr=False, kw_only=True)
class ERMClassifier(Classifier, _Single):
    """Minimize the weighted mean loss plus alpha times the penalty, for a target of classes.

    Parameters
    ----------
    loss : str or Loss
        "logistic", "probit", "hinge" or "squared_hinge". "auto" is the hinge with a kernel, and logistic
        otherwise. Beyond two classes the logistic is multinomial, and the others go one against one.
    hypothesis, penalty, alpha, standardize, fit_intercept, tol, max_time, n_jobs
        As for `ERMRegressor`.
    columns, categorical, missing
        As for `ERMRegressor`.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights.

    Attributes
    ----------
    support_ : array
        The rows that shape a hinge model under the "l2" penalty.
    margin_, slack_, C_, budget_
        For two classes: 1/‖w‖, each row's slack, LIBSVM's cost, and the total weighted slack.

    Examples
    --------
    >>> model = ERMClassifier(loss="hinge", standardize=False).fit([[0], [1], [3], [4]], list("aabb"))
    >>> model.predict([[1.5]]).tolist(), round(model.margin_, 6)
    (['a'], 1.0)
    """

    class_weight: Any = None
