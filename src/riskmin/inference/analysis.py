"""`infer`: from a model and its rows to a regression table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from riskmin._names import check_number
from riskmin._threads import thread_budget
from riskmin.data.notes import Topic, topic_of
from riskmin.errors import RiskminError, setting
from riskmin.estimators.unwrapping import as_model
from riskmin.inference import notes
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.columns import observe
from riskmin.inference.covariance import Covariance, check_kind, sandwich
from riskmin.inference.estimates import carry
from riskmin.inference.fitted import Fitted
from riskmin.inference.goodness import measure, wald_of_slopes
from riskmin.inference.observations import Observations
from riskmin.inference.result import Inference
from riskmin.inference.solving import exact_twin, loss_of, solve, take_apart
from riskmin.inference.weights import check_weight_kind, choose_kind, weigh
from riskmin.model import Model
from riskmin.model.heads import HazardHead
from riskmin.tables.missing import Missing


def infer(
    model: Any,
    X: Any,
    y: Any,
    *,
    cov: str = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    level: float = 0.95,
    offset: Any = None,
    lags: int | None = None,
    strata: Any = None,
    weight_kind: str | None = None,
    missing: Missing = None,
) -> Inference:
    """Give standard errors, tests and intervals for a linear model without a penalty.

    The model is solved again, to full precision, on the rows that have no missing value. It is not changed.

    Parameters
    ----------
    model : estimator or Pipeline
        An ERM estimator with `penalty=None` and a likelihood or a quantile as its loss, `ERMSurvival` among
        them, or with `penalty=Firth()`. A `TableEncoder` may come before it.
    X, y : array, sparse matrix or frame
        The rows that it was fitted on. Under the logistic or probit loss, y may hold shares.
    cov : {"auto", "observed", "expected", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster", "CR2"}
        The observed or expected information, or a sandwich that is robust to a wrong likelihood. "HAC" is
        Newey and West's, for rows in the order of time, and "CR2" Bell and McCaffrey's, for few clusters.
        "auto" is "observed", but robust for sampling weights and overdispersed counts. With `groups` it is
        "cluster", or "CR2" if an estimate rests on few of them.
    groups : array, optional
        Cluster labels, in one column or two. With them the errors are clustered; under "HAC", each group is
        a series of its own.
    sample_weight : array, optional
        See `weight_kind`. For shares, the number of trials.
    level : float
        The confidence level.
    offset : array, optional
        A known part of each score, such as the log of an exposure.
    lags : int, optional
        For "HAC". By default 4·(rows/100)^(2/9), rounded down.
    strata : array, optional
        For Cox's model: labels, each with a baseline hazard of its own.
    weight_kind : {"frequency", "sampling", "precision"}, optional
        Whether a weight counts identical observations, is the inverse of a row's chance to be drawn, or is
        the inverse of its variance. By default fractions are sampling weights and whole numbers are
        frequencies, but whole numbers that are large enough to be populations are refused.
    missing : code, list of codes, or dict of those by column, optional
        What stands for a missing value, such as -999. A number that looks like such a code is refused until
        it is named here, or until "none" says that the numbers are real. The target is called "y". By default
        it is the `TableEncoder`'s own.

    Returns
    -------
    Inference

    Raises
    ------
    SeparationError
        If the estimate does not exist.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5]
    >>> result = rm.infer(rm.ERMRegressor(penalty=None).fit(X, y), X, y)
    >>> result.coef.round(3), result.se.round(3)
    (array([2.2, 0.6]), array([0.938, 0.283]))
    """
    level = check_number("level", level, 0, 1)
    check_kind(cov, groups is not None, lags)
    check_weight_kind(weight_kind, sample_weight is not None)
    encoder, estimator = take_apart(model)
    twin = exact_twin(estimator)
    if estimator.__sklearn_is_fitted__():
        _check_as_fitted(as_model(estimator), offset, strata)
    data = observe(encoder, estimator, X, y, groups, sample_weight, offset, strata, missing)
    loss = loss_of(twin)
    data = weigh(data, choose_kind(weight_kind, data.weights, data.y, loss), weight_kind, loss)
    with thread_budget(twin.n_jobs), blaming_gaps(data):
        fit = solve(twin, data)
        other = encoder is None and _differs(estimator, fit)
        remark = "These are the estimates for the given rows and weights. The model was fitted on others."
        return analyse(fit, sandwich(fit, cov, lags), level, [remark] * other)


def _check_as_fitted(model: Model, offset: Any, strata: Any) -> None:
    if offset is None and model.needs_offset:
        raise RiskminError(f"The model was fitted with an offset: pass {setting('offset')} here too.")
    baseline = model.head.baseline if isinstance(model.head, HazardHead) else None
    if strata is None and baseline is not None and baseline.strata is not None:
        raise RiskminError("The model was fitted with strata: pass `strata` here too.")


@contextmanager
def blaming_gaps(data: Observations) -> Iterator[None]:
    """Add the notes on dropped rows to an error, since too few complete rows may be its real cause."""
    try:
        yield
    except RiskminError as error:
        for note in data.notes:
            if topic_of(note) is Topic.OMITTED_ROWS:
                error.add_note(note)
        raise


def analyse(fit: Fitted, covariance: Covariance, level: float, remarks: Sequence[str] = ()) -> Inference:
    """Return the table of a solved model."""
    data = fit.data
    basis = fit.basis
    names = fit.names
    identified = basis.identified[fit.owners]
    lost = identified & covariance.lost
    coef = fit.untie(len(basis.lift)) @ fit.coefficients.T.ravel()
    if isinstance(fit, Absorbed):
        coef[basis.constant] = np.nan
    cautions = list(notes.about_errors(fit, covariance))
    test = wald_of_slopes(fit, covariance)
    events = "" if fit.events is None else f", {fit.events:,.10g} events"
    return Inference(
        names,
        coef,
        carry(covariance.matrix, fit.lift, identified & ~lost),
        level,
        [*data.notes, *notes.about_columns(fit), *cautions, *remarks],
        f"{fit.title}, {len(data.rows):,} rows{events}; standard errors: {covariance.description}",
        covariance.freedom.of(fit.lift),
        data.polars,
        **vars(measure(fit, covariance, test)),
        cov=covariance.kind,
        rows=len(data.rows),
        dropped=data.dropped,
        _lost={name for name, marked in zip(names, lost, strict=True) if marked},
        _fit=fit,
        _sandwich=covariance,
        _known=basis.identified & ~np.isin(np.arange(len(basis.lift)), fit.owners[lost]),
        _references=fit.references,
        _wald=test,
        _cautions=cautions,
    )


def _differs(estimator: Any, fit: Fitted) -> bool:
    """Say whether a fitted estimator is further from this solution than its tolerance explains."""
    if not hasattr(estimator, "coef_") or type(fit) is not Fitted or np.size(estimator.intercept_) != 1:
        return False
    scores = (fit.data.X @ np.ravel(estimator.coef_) + np.ravel(estimator.intercept_) + fit.data.offset)[
        :, None
    ]
    theirs = fit.total(scores)
    ours = fit.total(fit.scores)
    return bool(abs(theirs - ours) > 2 * estimator.tol * ours and not np.allclose(scores, fit.scores))
