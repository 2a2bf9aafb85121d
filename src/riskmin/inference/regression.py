"""`regress`: from a formula and a table to a regression table."""

import functools
import sys
from collections import ChainMap
from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._names import check_number, parse_part
from riskmin._threads import thread_budget
from riskmin.errors import RiskminError, setting
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.estimators.survival import ERMSurvival
from riskmin.inference.absorbed import solve_absorbed
from riskmin.inference.analysis import analyse, blaming_gaps
from riskmin.inference.covariance import check_kind, sandwich
from riskmin.inference.instrumented import analyse_stages
from riskmin.inference.instruments import solve_instrumented
from riskmin.inference.observations import cross
from riskmin.inference.result import Inference
from riskmin.inference.smoothed import analyse_smooths
from riskmin.inference.smoothing import solve_smooth
from riskmin.inference.solving import exact_twin, loss_of, solve
from riskmin.inference.weights import WeightKind, check_weight_kind, choose_kind, weigh
from riskmin.losses import Poisson, Squared, resolve_loss
from riskmin.losses.cox import Cox
from riskmin.tables.missing import Missing


def regress(
    formula: str,
    data: Any,
    loss: Any = "auto",
    cov: str = "auto",
    groups: Any = None,
    lags: int | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    penalty: Any = None,
    level: float = 0.95,
    weight_kind: str | None = None,
    missing: Missing = None,
    ties: str | None = None,
) -> Inference:
    """Fit the linear model that a formula describes, and give standard errors, tests and intervals.

    A formula can run Python, so take none from a source that you would not take code from.

    Parameters
    ----------
    formula : str
        Such as "log(wage) ~ educ * gender + I(age**2) | firm + year". The effects after `|` are absorbed.
        "wage ~ s(age) + educ" has a smooth curve of age, whose smoothness is chosen by REML.
        "wage ~ age | firm | educ ~ nearc4" is two-stage least squares, with nearc4 as the instrument of educ.
        "Surv(time, event) ~ dose | centre" is Cox's model, with strata. "Surv(start, stop, event)" is for
        delayed entry, and for columns that change over time.
    data : pandas or Polars frame, or dict of columns
        Rows with a missing value in a column that is used are dropped and counted.
    loss : str or Loss
        Any that `infer` takes, and "squared" or "poisson" with absorbed effects. "auto" is the logit for text
        or 0 and 1, and least squares for other numbers and with absorbed effects.
    cov, lags, level, weight_kind, missing
        As for `infer`.
    groups : str or list of two, optional
        The columns to cluster by.
    sample_weight : str, optional
        A column of weights, or of the trials behind an outcome of shares.
    offset : str, optional
        A column, or code such as "log(exposure)". These three also take arrays.
    penalty : Firth, optional
        For a logit whose classes are separated.
    ties : {"efron", "breslow"}, optional
        For Cox's model, the rule for events at one time. By default Efron's.

    Returns
    -------
    Inference

    Examples
    --------
    >>> import riskmin as rm
    >>> result = rm.regress("y ~ log(x)", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> result.names, result.coef.round(3)
    (['intercept', 'log(x)'], array([2.395, 1.676]))
    """
    from riskmin.inference.rows import FormulaRows  # formulaic and pandas are slow to load.

    caller = sys._getframe(1)
    scope = ChainMap(caller.f_locals, caller.f_globals)
    rows = FormulaRows(formula, data, groups, sample_weight, offset, scope, missing=missing)
    check_weight_kind(weight_kind, sample_weight is not None)
    if ties is not None:
        if not rows.survival or loss not in ("auto", "cox"):
            raise RiskminError(
                "`ties` is for an outcome Surv(time, event), with no other loss: leave it out."
            )
        loss = Cox(ties)
    return regress_rows(rows, loss, penalty, cov, lags, level, weight_kind)


def regress_rows(
    rows: Any, loss: Any, penalty: Any, cov: str, lags: int | None, level: float, weight_kind: str | None
) -> Inference:
    """The work of `regress`, for a front end that reads the rows itself."""
    from riskmin.inference.smooth_terms import smooth_terms  # It loads formulaic.

    level = check_number("level", level, 0, 1)
    check_kind(cov, bool(rows.ways), lags)
    twin = exact_twin(_estimator(rows, loss, penalty))
    loss = loss_of(twin)
    kind = choose_kind(weight_kind, rows.weights, rows.y, loss)
    data, factors = rows.observe(isinstance(loss, Poisson), kind is WeightKind.FREQUENCY)
    smooths = smooth_terms(data.source)
    data = weigh(data, kind, weight_kind, loss)
    if rows.survival and factors:
        strata = rows.strata(data, factors)
        data = replace(data, strata=functools.reduce(cross, strata.codes), strata_levels=strata)
        factors = []
    if data.levels is not None and isinstance(twin, ERMRegressor):
        if len(classes := [data.levels[code] for code in np.unique(data.y)]) != 2:
            raise RiskminError(
                f"{data.outcome!r} holds text, such as {classes[0]!r}: give numbers, or use "
                f"{setting('loss', 'logistic')}."
            )
        note = f"Coded the target as 1 for {classes[1]!r} and 0 for {classes[0]!r}."
        data = replace(data, y=1.0 * (data.y > data.y.min()), levels=None, notes=[*data.notes, note])
    with thread_budget(None), blaming_gaps(data):
        if smooths and rows.formula.endogenous:
            raise RiskminError(
                "Two-stage least squares cannot choose a smoothness: use a fixed spline, such as "
                f"cr({smooths[0].variable}, df=4, constraints='center'), in place of {smooths[0].name}."
            )
        if smooths:
            return analyse_smooths(solve_smooth(twin, data, smooths, factors), cov, lags, level)
        if rows.formula.endogenous:
            stages = solve_instrumented(data, rows.instruments(data), factors, rows.formula.intercept)
            return analyse_stages(stages, cov, lags, level)
        fit = solve_absorbed(twin.loss, data, factors) if factors else solve(twin, data)
        return analyse(fit, sandwich(fit, cov, lags), level)


def _estimator(rows: Any, loss: Any, penalty: Any) -> Any:
    if isinstance(loss, str) and loss.lower().startswith(Cox.name):
        loss = parse_part("loss", loss, {Cox.name: Cox})
    named = loss if isinstance(loss, str) else None
    absorbs = bool(rows.formula.absorbed)
    if rows.formula.endogenous:
        if named == "auto":
            loss = named = "squared"
        if rows.survival or penalty is not None or not isinstance(resolve_loss(loss), Squared):
            raise RiskminError(
                "Instruments are for least squares of one outcome, without a penalty: use "
                f"{setting('loss', 'squared')}, or leave out the instruments."
            )
    if rows.survival or isinstance(loss, Cox):
        if not rows.survival or not (named == "auto" or isinstance(loss, Cox)):
            raise RiskminError(
                "Cox's model, and no other, has the outcome Surv(time, event): change that or the loss."
            )
        return ERMSurvival(penalty=penalty, ties=loss.ties if isinstance(loss, Cox) else Cox.ties)
    if named == "auto":
        loss = "logistic" if not absorbs and (rows.levels is not None or rows.is_binary()) else "squared"
    loss = resolve_loss(loss)
    if absorbs and (not isinstance(loss, Squared | Poisson) or penalty is not None):
        raise RiskminError(
            "Effects can be absorbed only in least squares and Poisson regression, where leaving them "
            "unestimated biases nothing: write them as C(factor), or change the loss."
        )
    kind = ERMClassifier if loss.task == "classification" else ERMRegressor
    return kind(loss=loss, penalty=penalty, fit_intercept=rows.formula.intercept)
