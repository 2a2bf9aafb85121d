"""Averages over the fitted rows: of the prediction, and of how it moves with each variable."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.inference.estimable import left_open
from riskmin.inference.fitted import Fitted
from riskmin.inference.intervals import check_effects_are_known, score_gradients, uses
from riskmin.inference.observations import Change
from riskmin.losses.links import IDENTITY

_STEP = 1e-5  # In a score. It balances the two errors of a central difference.


class _Average(NamedTuple):
    """One value and one gradient in `gamma` for each of a row's predictions."""

    name: str
    values: Array
    gradients: Array
    identified: bool


class Averages(NamedTuple):
    """The rows of a table, with their gradients in `gamma`."""

    title: str
    names: list[str]
    values: Array
    gradients: Array
    identified: Array
    notes: list[str]


def average_effect(fit: Fitted, change: Change) -> tuple[Array, Array]:
    """Return the effect on each prediction, and its gradient in `gamma`."""
    shares = fit.data.weights / fit.data.weights.sum()
    moved = change.columns + len(fit.coefficients) - len(fit.data.names)
    coefficients = fit.coefficients[moved]
    lift = fit.basis.lift[moved]

    def gradient(jacobian: Array, shift: Array, directly: Array) -> Array:
        """`gamma` moves the fitted scores, under `jacobian`, and the shift of the columns, `directly`."""
        first, second = ((each.reshape(len(shares), -1).T * shares) for each in (jacobian, directly))
        return np.asarray(first @ fit.basis.columns + second @ shift @ lift).reshape(jacobian.shape[1], -1)

    if change.start is None:
        rates = change.end @ coefficients
        jacobian = fit.jacobian(fit.scores)
        steps = _STEP / np.maximum(np.abs(rates).max(axis=1, keepdims=True), 1e-200)
        bend = fit.jacobian(fit.scores + steps * rates) - fit.jacobian(fit.scores - steps * rates)
        effects = np.einsum("i,ikq,iq->k", shares, jacobian, rates)
        return effects, gradient(bend / (2 * steps[:, :, None]), change.end, jacobian)
    ends = []
    for shift in (change.end, change.start):
        scores = fit.scores + shift @ coefficients
        jacobian = fit.jacobian(scores)
        ends.append((shares @ fit.mean(scores), gradient(jacobian, shift, jacobian)))
    return ends[0][0] - ends[1][0], ends[0][1] - ends[1][1]


def marginal_effects(fit: Fitted, known: Array, discrete: bool, at: Any) -> Averages:
    """`known` marks the columns whose coefficients have standard errors."""
    data = fit.data
    known = known[len(known) - len(fit.data.names) :]
    found = []
    steps = []
    notes = []
    for point, suffix in _points(fit, at):
        moved = _held(fit, point)
        # Under a bent link, every effect depends on the coefficients of the columns that were moved.
        sound = (
            not point
            or (fit.loss.link is IDENTITY and fit.classes is None)
            or known[(moved.data.X != data.X).any(axis=0)].all()
        )
        for change in data.source.changes(data, discrete, point):
            effect, gradient = average_effect(moved, change)
            identified = sound and known[change.columns].all() and gradient.any()
            found.append(_Average(change.name + suffix, effect, gradient, bool(identified)))
            steps += [change.name] * (change.start is not None)
            notes += [change.note] if change.note else []
    if not found:
        raise RiskminError("The model has no variable that could have an effect: add a regressor.")
    notes += [f"Effects of a change from 0 to 1: {', '.join(dict.fromkeys(steps))}."] * bool(steps)
    return _gather(fit, "Average marginal effects on", found, [*notes, *_about_means(fit, at)])


def average_predictions(fit: Fitted, lost: Array, at: Any) -> Averages:
    """`lost` marks the coefficients that are identified, but have no standard error."""
    check_effects_are_known(fit)
    shares = fit.data.weights / fit.data.weights.sum()
    found = []
    for point, suffix in _points(fit, at):
        X = fit.data.source.columns_at(fit.data, point)
        design = fit.design(X)
        scores = fit.scores_of(X, fit.data.offset)
        slopes = np.einsum("i,ikq,iw->kqw", shares, fit.jacobian(scores), design, optimize=True)
        gradient = np.einsum("kqw,qwg->kg", slopes, score_gradients(fit))
        identified = not (left_open(fit, X, ()).any() or uses(fit, design, lost).any())
        found.append(_Average(f"mean{suffix}", shares @ fit.mean(scores), gradient, identified))
    return _gather(fit, "Average predictions of", found, _about_means(fit, at))


def _points(fit: Fitted, at: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each combination of the values to hold, and what tells it apart in a name."""
    if at is None or _at_means(at):
        yield ({} if at is None else fit.data.source.means(fit.data)), ""
        return
    if not isinstance(at, Mapping):
        raise RiskminError(f'{setting("at")} is "mean", or values such as {{"age": [30, 50]}}, not {at!r}.')
    choices = {}
    for name, values in at.items():
        if _at_means(values):
            values = fit.data.source.means(fit.data).get(name, values)  # It may also be a category's level.
        choices[name] = np.ravel(np.array(values, object)).tolist()
        if not choices[name]:
            raise RiskminError(f"{setting('at')} has no value for {name!r}: give one, or leave it out.")
    for values in itertools.product(*choices.values()):
        point = dict(zip(choices, values, strict=True))
        yield point, f" at {_spelled(point)}" * bool(point)


def _at_means(at: Any) -> bool:
    return isinstance(at, str) and at == "mean"


def _spelled(point: Mapping[str, Any]) -> str:
    values = [f"{value:.6g}" if isinstance(value, float) else value for value in point.values()]
    return ", ".join(f"{name}={value}" for name, value in zip(point, values, strict=True))


def _about_means(fit: Fitted, at: Any) -> list[str]:
    means = fit.data.source.means(fit.data) if _at_means(at) else {}
    return [f"Held at their means: {_spelled(means)}."] * bool(means)


def _held(fit: Fitted, point: Mapping[str, Any]) -> Fitted:
    """Return the fit as it scores its rows with some variables held at one value."""
    if not point:
        return fit
    X = fit.data.source.columns_at(fit.data, point)
    shift = X - fit.data.X
    first = len(fit.coefficients) - X.shape[1]
    return replace(
        fit,
        data=replace(fit.data, X=X),
        basis=replace(fit.basis, columns=fit.basis.columns + shift @ fit.basis.lift[first:]),
        scores=fit.scores + shift @ fit.coefficients[first:],
    )


def _gather(fit: Fitted, title: str, found: list[_Average], notes: list[str]) -> Averages:
    """With several classes, all the rows of the first come first."""
    values = np.array([each.values for each in found]).T
    names = [each.name for each in found]
    outcome = fit.data.outcome or "the prediction"
    if fit.y.ndim == 2:
        outcome = "the log hazard"
    elif fit.classes is not None and len(values) > 1:
        outcome = "each probability"
        names = [f"{label}: {name}" for label in fit.classes for name in names]
    elif fit.classes is not None:
        outcome = f"P({fit.data.outcome or 'y'} = {fit.classes[1]!r})"
    gradients = np.stack([each.gradients for each in found], axis=1).reshape(len(names), -1)
    identified = np.tile([each.identified for each in found], len(values))
    return Averages(
        f"{title} {outcome}", names, values.ravel(), gradients, identified, list(dict.fromkeys(notes))
    )
