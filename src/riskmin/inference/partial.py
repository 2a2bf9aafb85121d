"""`partial_effect`: a few coefficients among many controls, by double machine learning.

The model is  y = d·θ + g(x) + noise.  A learner predicts y and each d from the controls x, for rows that it
has not seen, and θ is the slope between what is left of them. An error in either prediction then moves θ
only through its product with the other's (Chernozhukov and others 2018, Double/debiased machine learning).
"""

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing, check_random_state

from riskmin._names import check_count, check_number
from riskmin._threads import thread_budget
from riskmin._types import Array
from riskmin.assessment.sample import numbers
from riskmin.data.rows import take
from riskmin.data.splits import k_folds
from riskmin.errors import RiskminError
from riskmin.inference.absorbed import solve_absorbed
from riskmin.inference.analysis import analyse
from riskmin.inference.basis import make_basis
from riskmin.inference.controls import ControlLearner, DoubleSelection, resolve_learner
from riskmin.inference.covariance import Covariance, sandwich
from riskmin.inference.fitted import Fitted
from riskmin.inference.goodness import Goodness
from riskmin.inference.interest import is_matrix, observe_interest
from riskmin.inference.levels import Factor
from riskmin.inference.observations import Observations
from riskmin.inference.projection import Projection
from riskmin.inference.result import Inference
from riskmin.inference.unit_effects import find_units
from riskmin.losses import Squared
from riskmin.tables.missing import Missing, MissingCodes
from riskmin.tables.words import quoted

_LITTLE_LEFT = 0.02  # With less of a column's variance left, the learner's own errors are most of it.
_NOTHING_LEFT = 1e-10
_FEW_ROWS = 5_000  # Beyond this, the draw of the folds hardly matters.
_UNITS_A_FOLD = 4


def partial_effect(
    X: Any,
    y: Any,
    of: Any,
    learner: Any = "lasso",
    *,
    groups: Any = None,
    cv: int = 5,
    repeats: int | None = None,
    level: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
    missing: Missing = None,
) -> Inference:
    """Estimate the effect of a few columns on y, with all other columns as controls.

    It is a causal effect only if the controls hold every common cause of those columns and y, and nothing
    that the columns themselves affect.

    Parameters
    ----------
    X : frame, array or sparse matrix
        A control that names many small units is absorbed.
    y : array
        Numbers, or two classes. Rows with a gap in y, in `of` or in `groups` are dropped and counted.
    of : name, position, or a list of them
        A category gets a row for each level but the first.
    learner : "lasso", "auto" or estimator
        What predicts y and those columns from the controls. "lasso" needs few of them to matter, and
        linearly. "auto" is `AutoRegressor`, which also follows bends and interactions.
    groups : array, optional
        Rows of one group stay in one fold, and the errors are clustered.
    cv : int
        The number of folds.
    repeats : int, optional
        How many times to draw the folds. The residuals are averaged, and the variance between the draws is
        added to the error. By default 3 for the lasso on up to 5,000 rows, and otherwise 1.
    level : float
        The confidence level.
    random_state : int
        Seeds the folds.
    n_jobs : int, optional
        Threads, by default one a core. The result does not depend on it.
    missing : code, list of codes, or dict of those by column, optional
        As for `infer`.

    Returns
    -------
    Inference
        With a row for each column in `of`, robust errors, and no intercept.

    Examples
    --------
    >>> import numpy as np, riskmin as rm
    >>> X = np.random.default_rng(0).normal(size=(200, 300))
    >>> X[:, 0] += X[:, 1]
    >>> result = rm.partial_effect(X[:, :-1], 2 * X[:, 0] + 3 * X[:, 1] + X[:, -1], of=0)
    >>> result.names, bool(result.low[0] < 2 < result.high[0])
    (['x0'], True)
    """
    level = check_number("level", level, 0, 1)
    folds = check_count("cv", cv, 2)
    if isinstance(random_state, int):
        check_number("random_state", random_state, 0, 2**32 - 1, closed=True)
    learn = resolve_learner(learner, random_state, n_jobs)
    data, controls, names, codes = observe_interest(X, y, of, groups, missing)
    clusters = data.clusters[0] if data.clusters else None
    own = isinstance(learner, str)  # The caller's own learner gets the controls as they came.
    factors, others = find_units(controls, names, data.X, clusters, coded=own or not is_matrix(controls))
    units = _fold_units(data, factors, folds)
    usual = 3 if isinstance(learn, DoubleSelection) and len(units) <= _FEW_ROWS else 1
    repeats = usual if repeats is None else check_count("repeats", repeats)
    targets = np.column_stack([data.y, data.X])
    if isinstance(learn, DoubleSelection) and isinstance(controls, np.ndarray):  # No encoder will see them.
        codes.check(dict(zip(names, numbers("Outside a frame, X", controls).T, strict=True)))
    rest = _safe_indexing(controls, others, axis=1) if factors and others else controls
    with thread_budget(n_jobs):
        seeds = check_random_state(random_state).randint(2**31 - 1, size=repeats)
        splits = [_Folds(units, clusters is not None, folds, seed) for seed in seeds]
        if not factors:
            prepared, notes = learn.prepare(controls, codes)
            each = [split.residuals(learn, prepared, targets) for split in splits]
        elif not others:
            each = [_within(targets, factors)]
            notes = []
        else:
            learners = [(resolve_learner("lasso", random_state, n_jobs), rest)]
            learners += [(learn, rest if own else controls)] * (not isinstance(learn, DoubleSelection))
            each, notes = _within_units(learners, codes, targets, factors, splits)
        left = np.mean(each, axis=0)
        shares = left.var(axis=0) / np.maximum(targets.var(axis=0), np.finfo(float).tiny)
        if spent := [
            name for name, share in zip(data.names, shares[1:], strict=True) if share < _NOTHING_LEFT
        ]:
            raise RiskminError(
                f"The controls determine {quoted(spent)}, so no effect can be told from theirs: drop "
                "those that restate it."
            )
        data = replace(data, X=left[:, 1:], y=left[:, 0], notes=data.notes + notes)
        fit = replace(_least_squares(data, factors), label="Partial effects")
        result = analyse(fit, _with_splits(fit, each), level, _remarks(learn, folds, data.names, shares))
    lacking: dict[str, Any] = {
        each.name: math.nan for each in fields(Goodness) if not each.name.startswith(("wald", "df"))
    }
    return replace(result, **lacking)


def _fold_units(data: Observations, factors: list[Factor], folds: int) -> Array:
    """Return what a fold keeps whole. A unit's rows sum to zero, so each would betray the others."""
    units = data.clusters[0] if data.clusters else np.arange(len(data.y))
    needed = _UNITS_A_FOLD * folds
    if units.max() + 1 < needed:
        kind = "groups" if data.clusters else "complete rows"
        raise RiskminError(
            f"{folds} folds need {needed} {kind} or more, not {units.max() + 1}: use `regress`."
        )
    if data.clusters or not factors:
        return units
    finest = max(factors, key=lambda each: len(each.labels))
    return finest.codes if len(finest.labels) >= needed else units


class _Folds(NamedTuple):
    units: Array
    grouped: bool
    folds: int
    seed: int

    def residuals(self, learn: ControlLearner, controls: Any, targets: Array) -> Array:
        """Return what the controls leave of each target, in rows that the learner has not seen."""
        left = targets.copy()
        for train, test in k_folds(self.folds, targets, self.units, seed=self.seed):
            inner = self.units[train] if self.grouped else None
            left[test] -= learn.predict(take(controls, train), targets[train], inner, take(controls, test))
        return np.asarray(left - left.mean(axis=0))


def _within(columns: Array, factors: list[Factor]) -> Array:
    """Return what the units' effects leave of some columns."""
    left = np.array(columns.T, float, order="C")
    Projection([each.codes for each in factors]).remove(left, np.ones(len(columns)))
    # Scaled to a unit spread, the rounding that is left of an absorbed column would pass for a control.
    left[left.var(axis=1) <= _NOTHING_LEFT**1.5 * columns.var(axis=0)] = 0
    return left.T


def _within_units(
    learners: list[tuple[ControlLearner, Any]],
    codes: MissingCodes,
    targets: Array,
    factors: list[Factor],
    splits: list[_Folds],
) -> tuple[list[Array], list[str]]:
    """Return the residuals of each split, and notes. The first learner is the lasso, with its controls.

    It is linear, so it can learn from what the effects leave of them. Any other needs them as they are, and
    cannot see a unit's mean: least squares then weighs the two predictions.
    """
    (lasso, controls), *others = learners
    controls, notes = lasso.prepare(controls, codes)
    if scipy.sparse.issparse(controls):
        controls = controls.toarray()
    controls = _within(controls, factors)
    targets = _within(targets, factors)
    residuals = []
    for split in splits:
        left = _within(split.residuals(lasso, controls, targets), factors)
        for learn, raw in others:
            bent = _within(split.residuals(learn, raw, targets), factors)
            predictions = np.hstack([targets - left, targets - bent])
            left = targets - predictions @ np.linalg.lstsq(predictions, targets)[0]
        residuals.append(left)
    return residuals, notes


def _least_squares(data: Observations, factors: list[Factor]) -> Fitted:
    if factors:  # They are out already, but the errors must count them.
        return solve_absorbed(Squared(), data, factors)
    basis = make_basis(data.X, data.weights, False)
    coefficients = (basis.lift @ (data.y @ basis.columns))[:, None]
    return Fitted(data, basis, Squared(), data.y, coefficients, data.X @ coefficients)


def _with_splits(fit: Fitted, residuals: list[Array]) -> Covariance:
    """Add the variance between the splits to the robust one: it is the learner's share of the error."""
    covariance = sandwich(fit, "auto" if fit.data.clusters else "HC1", None)
    if len(residuals) > 1:
        slopes = np.array([np.linalg.lstsq(each[:, 1:], each[:, 0])[0] for each in residuals])
        gammas = slopes @ fit.data.X.T @ fit.basis.columns
        covariance = replace(covariance, matrix=covariance.matrix + np.cov(gammas.T))
    return covariance


def _remarks(learn: ControlLearner, folds: int, names: list[str], shares: Array) -> list[str]:
    explained = [
        f"{max(1 - share, 0):.0%} of {name}"
        for name, share in zip(["y", *map(repr, names)], shares, strict=True)
    ]
    remarks = [f"With {learn.name} in {folds} folds, the controls explain {', '.join(explained[:6])}."]
    if shares[0] < _NOTHING_LEFT:
        remarks.append("The controls determine y: drop the one that restates it.")
    if thin := [name for name, share in zip(names, shares[1:], strict=True) if share < _LITTLE_LEFT]:
        remarks.append(
            f"The controls all but determine {quoted(thin)}, so the estimate may be far off: look for a "
            "control that restates it."
        )
    return remarks
