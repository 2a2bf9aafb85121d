"""The three questions: how good is this procedure, this fitted model, and which of two is better."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from riskmin._names import check_number
from riskmin._threads import thread_count
from riskmin.assessment import cautions
from riskmin.assessment.codes import screened, without_coded_targets
from riskmin.assessment.copies import copied_records
from riskmin.assessment.dependence import OF_INTERVALS, OF_SPLITS, Dependence, dependences, with_alternatives
from riskmin.assessment.findings import findings
from riskmin.assessment.models import check_inner_splits, chosen_columns, is_for_classes, share_time
from riskmin.assessment.partitioned import evaluate_partitions, resample_partitions
from riskmin.assessment.result import Assessment, Comparison
from riskmin.assessment.sample import Sample, make_sample, with_horizon, with_subgroups_of
from riskmin.assessment.scores import EstimatorAnswers
from riskmin.assessment.splits import SplitPlan, make_plan
from riskmin.assessment.study import Metrics, make_study, settle_metric
from riskmin.assessment.tasks import SplitOutcome, run_splits, score_all
from riskmin.cluster.source import Source, is_partitioned, source_of
from riskmin.data.rows import take
from riskmin.errors import RiskminError
from riskmin.estimators.base import Estimator
from riskmin.estimators.reading import check_cells


def assess(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    cv: Any = None,
    metric: Metrics = None,
    level: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    offset: Any = None,
    time: Any = None,
    positive: Any = None,
    strata: Any = None,
    by: Any = None,
    horizon: Any = None,
) -> Assessment:
    """Estimate the error on new data, repeating all tuning and scaling inside every split.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn classifier, regressor, pipeline or search. It is cloned and left as it is.
    X, y : array, sparse matrix or frame
        The rows and their targets, in any form that the estimator takes.
    method : {"auto", "holdout", "corrected-t", "kfold", "bates", "forward"}
        "auto" is "corrected-t" (five fits) up to 5,000 rows and usually "holdout" above. With `time` it is
        "forward", and with `cv` whichever suits that.
    cv : int, float, "loo", splitter or list of (train, test), optional
        The outer splits: their count, or the test share for "holdout".
    metric : str, Metric, or a list of them, optional
        For numbers "mse", "rmse", "mae" or "r2". For classes "error", "balanced_error", "cost", "log_loss",
        "brier", "auc", "average_precision", "precision", "recall" or "f1". For both, the training "loss".
        By default "cost" for a model with `costs`, "error" for other classifiers, "concordance" for a
        survival model, "loss" for a riskmin regressor whose loss is fixed and not squared, else "mse". All in
        a list come from the same fits: the result is that of the first, and `result["f1"]` that of another.
    level : float
        The confidence level.
    groups : array, optional
        Rows with one label stay together, in the outer splits and in the estimator's own search.
    sample_weight : array, optional
        Weights for the fits and the scores. The interval counts rows, not weights.
    random_state : int, Generator or None
        Seeds the outer splits.
    n_jobs : int, optional
        The threads that share the splits; all cores by default. It does not change the result.
    progress : bool
        Show a progress bar on a terminal.
    offset : array, optional
        A known part of each row's score, such as the log of its exposure, for the fits and the predictions.
    time : str or array, optional
        A column of `X`, or a date or number for each row. Every split then tests later rows than it trains
        on, in the estimator's own search too. By default it is the estimator's `time`, if it has one.
    positive : label, optional
        The class that "precision", "recall", "f1" and "average_precision" are for. By default it is the
        costliest, or else the second of two. Among more they are averaged over all classes.
    strata : array, optional
        Those of a survival model, for its fits. Its "concordance" then compares rows within a stratum.
    by : str or array, optional
        A column of `X`, or a label for each row. `result.by[value]` then has the metrics, the calibration and
        the share flagged of each subgroup, from the same fits.
    horizon : number, str or timedelta, optional
        How far ahead each forward split predicts: in the units of `time`, which for dates are days, or as
        "12h", "7d" or "4w". By default the splits are 5 to 30, as many as it takes to test 200 rows.

    Returns
    -------
    Assessment
        If a frame shows groups or a time that the call does not declare, its `alternatives` have the error
        on new groups or on later rows too. That takes as many fits again.

    Examples
    --------
    >>> import riskmin as rm
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> result = rm.assess(GaussianNB(), *load_wine(return_X_y=True))
    >>> result.method, result.low < result.estimate < result.high < 0.1
    ('corrected-t', True)
    """
    estimators, time = share_time([estimator], time)
    sample = read_sample(X, y, sample_weight, groups, offset, time, strata, by, horizon)
    return _resample(estimators, sample, method, cv, metric, level, random_state, n_jobs, progress, positive)


def compare(
    a: Any,
    b: Any,
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    cv: Any = None,
    metric: Metrics = None,
    level: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    offset: Any = None,
    time: Any = None,
    positive: Any = None,
    strata: Any = None,
    by: Any = None,
    horizon: Any = None,
) -> Comparison:
    """Estimate the risk of `a` minus that of `b`, on splits that they share.

    Parameters
    ----------
    a, b : estimator
        Two classifiers or two regressors.
    X, y, method, cv, metric, level, groups, sample_weight, random_state, n_jobs, progress
        As in `assess`.
    offset, time, positive, strata, by, horizon
        As in `assess`. Regressors with different losses are compared on "mse" by default.

    Returns
    -------
    Comparison
        A negative estimate favours `a`, except where higher is better, as for "auc" and "r2".

    Examples
    --------
    >>> import riskmin as rm
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> result = rm.compare(GaussianNB(), DummyClassifier(), *load_wine(return_X_y=True))
    >>> result.high < 0, result.p_value < 0.001
    (True, True)
    """
    estimators, time = share_time([a, b], time)
    sample = read_sample(X, y, sample_weight, groups, offset, time, strata, by, horizon)
    result = _resample(
        estimators, sample, method, cv, metric, level, random_state, n_jobs, progress, positive
    )
    return cast(Comparison, result)


def read_sample(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    time: Any = None,
    strata: Any = None,
    by: Any = None,
    horizon: Any = None,
) -> Sample | Source:
    """Check the rows, which may lie in this process or in partitions."""
    if not is_partitioned(X):
        sample = make_sample(X, y, sample_weight, groups, offset, time, strata)
        return with_horizon(with_subgroups_of(sample, by), horizon, time)
    if by is not None:
        raise RiskminError("Subgroups need all rows in one process: call .compute() on X.")
    if strata is not None:
        raise RiskminError("Cox's model needs all rows in one process: call .compute() on X.")
    if time is not None or horizon is not None:
        raise RiskminError("Forward splits need all rows in one process: call .compute() on X.")
    return source_of(X, y, sample_weight, groups, offset)


def _resample(
    estimators: Sequence[Any],
    sample: Sample | Source,
    method: str,
    cv: Any,
    metric: Metrics,
    level: float,
    random_state: Any,
    n_jobs: int | None,
    progress: bool,
    positive: Any,
) -> Assessment:
    level = check_number("level", level, 0, 1)
    thread_count(n_jobs)
    if isinstance(sample, Source):
        return resample_partitions(estimators, sample, method, cv, metric, level, random_state, progress)
    study = make_study(estimators, without_coded_targets(sample, estimators[0]), metric, positive=positive)
    for estimator in estimators:
        check_inner_splits(estimator)
        if isinstance(estimator, Estimator):  # Inside a split, a bad cell would be named by the wrong row.
            check_cells(estimator, sample.X)
    study = replace(study, estimators=tuple(screened(each, study.sample) for each in estimators))
    plan = make_plan(study, method, cv, random_state)
    if plan.method == "bates":
        fits = len(plan.splits) * len(estimators)
        print(f"The method 'bates' makes {fits:,} fits, each with all of its tuning.", file=sys.stderr)
    outcomes = run_splits(study, plan.splits, n_jobs, progress)
    records = copied_records(study)
    notes = [*cautions.about_splits(study, plan, cv, records), *cautions.about_fits(study, outcomes)]
    result = findings(study, plan, outcomes, level, notes)
    if not isinstance(cv, Real | str | None):  # Whoever makes the splits has said what new data are.
        return result

    def allowing_for(dependence: Dependence) -> Assessment:
        """Only the splits know of it. The fits stay those of the procedure that the caller has."""
        declared = replace(study, sample=dependence.declared(study.sample))
        strict = make_plan(declared, "holdout" if plan.method == "holdout" else "auto", None, random_state)
        return findings(declared, strict, run_splits(study, strict.splits, n_jobs, progress), level, [])

    found = dependences(study.sample.X, study, chosen_columns(estimators[0]))
    if records is not None and not found:
        found = [Dependence("copies", "", records)]
    return with_alternatives(result, found, OF_SPLITS, allowing_for)


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Metrics = None,
    level: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    positive: Any = None,
    strata: Any = None,
    time: Any = None,
    by: Any = None,
) -> Assessment:
    """Estimate the error of a fitted model from rows that it has not seen. Nothing is refitted.

    Parameters
    ----------
    model : estimator
        Any fitted scikit-learn classifier, regressor, pipeline or search.
    X, y, metric, level, groups, sample_weight, offset, positive, strata, by
        As in `assess`.
    time : str or array, optional
        Orders the rows, so that the interval allows for errors that run on from one to the next.

    Returns
    -------
    Assessment
        Its method is "holdout".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> evaluate(GaussianNB().fit(X[::2], y[::2]), X[1::2], y[1::2]).high < 0.2
    True
    """
    level = check_number("level", level, 0, 1)
    is_for_classes(model)
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise RiskminError("The model is not fitted: call fit first, or use assess, which fits it.") from None
    sample = read_sample(X, y, sample_weight, groups, offset, time, strata, by)
    return evaluate_sample(model, sample, metric, positive, level, table=X)


def evaluate_sample(
    model: Any,
    sample: Sample | Source,
    metric: Metrics,
    positive: Any,
    level: float = 0.95,
    table: Any = None,
) -> Assessment:
    """Do as `evaluate` does. Groups and a time are looked for in the rows' `table`, if it is given."""
    if isinstance(sample, Source):
        return evaluate_partitions(model, sample, metric, level)
    classes = np.asarray(model.classes_) if is_for_classes(model) else None
    study = make_study([model], without_coded_targets(sample, model), metric, classes, positive)
    rows = study.rows
    notes = []
    chosen, loss = settle_metric(study.metric, [model])
    X = sample.X if len(rows) == len(sample.y) else take(sample.X, rows)
    answers = EstimatorAnswers(model, X, study.classes, sample.offset_of(rows))
    scores, *others = ([each] for each in score_all(study, [answers], chosen, rows))
    if study.classes is not None and (unseen := study.classes[len(model.classes_) :].tolist()):
        notes.append(f"y has {len(unseen)} label(s) that the model cannot predict, such as {unseen[0]!r}.")

    def summary(of: Sample) -> Assessment:
        outcome = SplitOutcome(scores, chosen, loss, others=tuple(others))
        return findings(replace(study, sample=of), SplitPlan("holdout", []), [outcome], level, notes)

    found = dependences(table, study, chosen_columns(model))
    return with_alternatives(
        summary(study.sample), found, OF_INTERVALS, lambda each: summary(each.declared(study.sample))
    )
