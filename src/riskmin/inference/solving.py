"""Check that a model allows inference, and solve it again, exactly, on the complete rows."""

import warnings
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import polars as pl
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from riskmin._types import Array
from riskmin.assessment.models import is_linear
from riskmin.assessment.sample import encode, numbers
from riskmin.data.targets import level_order
from riskmin.errors import RiskminError, SeparationError, setting
from riskmin.estimators.base import Estimator
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.estimators.survival import ERMSurvival, Survival
from riskmin.inference.basis import Basis, make_basis
from riskmin.inference.families import FAMILIES
from riskmin.inference.fitted import Fitted
from riskmin.inference.observations import Observations
from riskmin.inference.outcomes import EstimatedTheta, Hazards, MultinomialLogit, Ordered
from riskmin.inference.shares import Shares
from riskmin.inference.weights import WeightKind, are_shares
from riskmin.losses import Ordinal, Probit, resolve_loss
from riskmin.losses.cox import Cox
from riskmin.penalties import Firth, resolve_penalty
from riskmin.tables.encoder import TableEncoder

_MANY_CLASSES = 10  # Beyond this, classes of a few rows each are taken for a mistake.
# A relative gap moves a coefficient by about √(rows × gap) standard errors. This is a hundredth of one.
_HARMLESS = 1e-4


def take_apart(model: Any) -> tuple[Any, Any]:
    """Return a model's TableEncoder, or None, and its estimator."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    encoders = [step for step in steps[:-1] if isinstance(step, TableEncoder)]
    if not isinstance(steps[-1], Estimator) or len(steps) > 1 + min(len(encoders), 1):
        raise RiskminError(
            "infer takes a riskmin estimator, alone or after a TableEncoder in a Pipeline, not "
            f"{' then '.join(type(step).__name__ for step in steps)}."
        )
    return (encoders[0] if encoders else None), steps[-1]


def exact_twin(estimator: Any) -> Any:
    """Return an unfitted estimator for the same problem at full precision, or refuse with the reason."""
    settings = estimator.get_params(deep=False)
    for_classes = is_classifier(estimator)
    if isinstance(estimator, Survival):
        settings["loss"] = Cox(estimator.ties)
    if "loss" not in settings:
        cure = f"fit an ERM estimator with {setting('penalty', None)}" + (
            "" if for_classes else f". {_after_selection()}"
        )
        _refuse(f"{type(estimator).__name__} is always penalized", cure)
    if not is_linear(estimator):
        _refuse(
            "only a linear model has a coefficient for each column", f"use {setting('hypothesis', 'linear')}"
        )
    usual = "logistic" if for_classes else "squared"
    loss = resolve_loss(usual if settings["loss"] == "auto" else settings["loss"])
    if type(loss) not in FAMILIES:
        cure = (
            "logistic, probit or ordinal"
            if for_classes
            else "squared, poisson, gamma, tweedie, negative_binomial or pinball"
        )
        _refuse(f"the {loss.name} loss is not a likelihood that infer knows", f"use the {cure} loss")
    penalty = resolve_penalty(settings["penalty"])
    if not isinstance(penalty, Firth):
        if penalty is not None and settings.get("alpha") != 0:
            cure = f"use {setting('penalty', None)}"
            cure += ", or Firth's for separated classes" * for_classes
            cure += "" if penalty.name == "l2" else f". {_after_selection()}"
            _refuse(f"the {penalty.name} penalty biases the coefficients toward zero", cure)
        if any(getattr(penalty, name, None) is not None for name in ("lower", "upper")):
            _refuse("a coefficient may sit at its bound", f"use {setting('penalty', None)}")
        penalty = None
    if settings.get("class_weight") is not None:
        _refuse("class_weight makes the fit describe other data than these", "leave it out")
    shared: dict[str, Any] = {"penalty": penalty, "tol": 1e-10} | {
        name: settings[name] for name in ("standardize", "n_jobs")
    }
    if isinstance(estimator, Survival):
        return ERMSurvival(ties=estimator.ties, **shared)
    return (ERMClassifier if for_classes else ERMRegressor)(
        loss, fit_intercept=settings["fit_intercept"], **shared
    )


def loss_of(twin: Any) -> Any:
    return Cox(twin.ties) if isinstance(twin, Survival) else twin.loss


def _after_selection() -> str:
    return (
        "Keep all the columns then: a refit on those that a lasso chose makes noise look significant. "
        f"To test a few columns among many, use {setting('of', python='`partial_effect`')}"
    )


def _refuse(reason: str, cure: str) -> NoReturn:
    raise RiskminError(f"This model has no valid standard errors, since {reason}: {cure}.")


def check_size(data: Observations, parameters: int) -> None:
    """Refuse rows that leave no degree of freedom."""
    if not parameters:
        raise RiskminError("The model has no coefficient to estimate: add a column that varies.")
    if not parameters < data.count:
        raise RiskminError(
            f"{data.count:g} observations cannot give standard errors for {parameters} independent "
            "coefficients: use more rows than columns. "
            f"For a few columns among many, use {setting('of', python='`partial_effect`')}."
        )


def solve(twin: Any, data: Observations, basis: Basis | None = None) -> Fitted:
    """Fit the twin on the complete rows, whose `basis` may be known."""
    basis = basis or make_basis(data.X, data.weights, twin.fit_intercept)
    check_size(data, basis.rank - isinstance(twin, Survival))
    shares = are_shares(loss_of(twin), data.y)
    if is_classifier(twin) and not shares:
        classes, y = _classes(twin, data)
    else:
        classes = None
        y = numbers("For a regressor, y", data.y)
    if y.ndim == 2 and data.weight_kind is not WeightKind.FREQUENCY:
        # Efron's rule would take a heavy row for several that tie.
        times = y[y[:, -1] == 1, -2]
        twin.ties = twin.ties if len(np.unique(times)) < len(times) else "breslow"
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # The tol is our own.
        (_fit_shares if shares else _fit)(twin, data, y)
    notes = data.notes + twin.notes_ * hasattr(twin, "theta_")
    if twin.certificate_.status == "stopped" and not twin.certificate_.relative_gap * len(y) <= _HARMLESS:
        notes.append("The fit stopped short of the optimum, so this table may be inexact.")
        warnings.warn(twin.notes_[-1], ConvergenceWarning, stacklevel=2)
    slopes = np.atleast_2d(twin.coef_).T[: len(data.names)]
    intercepts = np.ravel(twin.intercept_)
    kind = EstimatedTheta if _estimates_theta(twin, y) else Hazards if y.ndim == 2 else Fitted
    if shares:
        kind = Shares
    elif isinstance(twin.loss_, Ordinal):
        kind = Ordered
        slopes = slopes.repeat(len(twin.thresholds_), axis=1)
        intercepts = -twin.thresholds_
    elif len(intercepts) > 1:
        kind = MultinomialLogit
        slopes = slopes[:, 1:] - slopes[:, :1]
        intercepts = intercepts[1:] - intercepts[0]
    elif classes is not None:
        y = 2.0 * y - 1
    coefficients = np.vstack([intercepts, slopes]) if twin.fit_intercept else slopes
    firth = isinstance(twin.penalty, Firth)
    fit = kind(replace(data, notes=notes), basis, twin.loss_, y, coefficients, np.empty(0), classes, firth)
    return replace(fit, scores=fit.scores_of(data.X, data.offset))


def _estimates_theta(twin: Any, y: Array) -> bool:
    """A theta far above the counts stands for Poisson's infinite one, and is held there."""
    return bool(hasattr(twin, "theta_") and twin.loss._unknown and twin.theta_ < 1e3 * max(y.mean(), 1))


def _classes(twin: Any, data: Observations) -> tuple[list[Any], Array]:
    """Return the classes in their order, and each row's position among them. The twin sees only those."""
    labels, codes = encode("y", data.y)
    if labels.dtype == float and (labels == (whole := np.clip(labels, -(2**53), 2**53).astype(int))).all():
        labels = whole
    labels = labels if data.levels is None else np.array(data.levels, dtype=object)[labels]
    if len(labels) < 2 or (
        len(labels) > 2 and (isinstance(twin.loss, Probit) or isinstance(twin.penalty, Firth))
    ):
        raise RiskminError(
            f"This model needs two classes among the complete rows, not {len(labels)}: set one class against "
            f"another or against the rest. More than two take {setting('loss', 'logistic')}, with no penalty."
        )
    if (
        len(labels) > 2
        and labels.dtype == float
        and (labels % 1).any()
        and not isinstance(twin.loss, Ordinal)
    ):
        raise RiskminError(
            f"y has such values as {labels[labels % 1 != 0][0]:g}, which are no classes and no shares: "
            "divide percentages by 100, turn classes into text, or use a loss for numbers."
        )
    if len(labels) > max(_MANY_CLASSES, len(codes) / 5):
        raise RiskminError(
            f"y has {len(labels):,} classes in {len(codes):,} rows: merge them, or use a loss for numbers."
        )
    if isinstance(twin.loss, Ordinal):
        order = level_order(labels, codes, data.rows, twin.loss.levels or data.order)
        labels = labels[order]
        codes = np.argsort(order)[codes]
        twin.loss = replace(twin.loss, levels=None)
    return labels.tolist(), codes


def _fit_shares(twin: Any, data: Observations, shares: Array) -> None:
    """A row becomes two, its successes and its failures, the second of which lies beyond all the caller's."""
    size = len(shares)
    end = data.rows[-1] + 1
    twice = replace(
        data.take(np.tile(np.arange(size), 2)),
        weights=np.append(shares, 1 - shares) * np.tile(data.weights, 2),
        rows=np.append(data.rows, data.rows + end),
    )
    try:
        _fit(twin, twice, np.repeat([1, 0], size))
    except SeparationError as error:
        error.rows = sorted({int(row % end) for row in error.rows})
        raise


def _fit(twin: Any, data: Observations, target: Array) -> None:
    """Dropped rows stay in place without weight, so that an error names the caller's rows."""
    place = np.zeros(data.rows[-1] + 1, dtype=np.intp)
    weights = np.zeros(data.rows[-1] + 1)
    place[data.rows], weights[data.rows] = np.arange(len(data.rows)), data.weights
    X: Any = data.X if len(place) == len(data.X) else data.X[place]
    if not data.names:  # An estimator needs a column, even for an intercept alone.
        X = np.zeros((len(place), 1))
    elif data.named:
        X = pl.from_numpy(X, schema=data.names, orient="row")
    sides = {"offset": data.offset[place]} if data.offset.any() else {}
    sides |= {} if data.strata is None else {"strata": data.strata[place]}
    twin.fit(X, target[place], sample_weight=weights, **sides)
