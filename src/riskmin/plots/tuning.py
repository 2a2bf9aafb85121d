"""Pictures of why a model was chosen: the validation curve, the coefficient path and the learning curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.estimators.unwrapping import as_model
from riskmin.model.expansions import LinearFunction
from riskmin.model.records import Tuning
from riskmin.plots import _style
from riskmin.plots._style import COLORS, FAINT, GREY, INK
from riskmin.selection.metrics import kind_of
from riskmin.theory.learning import LearningCurve

_ALPHA = "alpha (stronger penalty →)"
_MOST_FAINT_PATHS = 60
_NEEDS_A_SEARCH = "This plot needs a fitted ERMClassifierCV or ERMRegressorCV"


def _alpha_axis(ax: Axes, alphas: Any) -> None:
    if np.min(alphas) > 0:
        _style.log_scale(ax, "x")


def tree_counts(tuning: Tuning) -> Array:
    """Return the number of trees in each row of a search, which is 0 for other hypotheses."""
    return tuning.results.get("trees", np.zeros(len(tuning.results["alpha"]), int))


def validation_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a tuned model's validation score against alpha, with one standard error and the chosen point.

    Other hypotheses appear as thin lines if they were scored by the same metric. If trees won, the curve is
    against their number.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMRegressorCV().fit(*rm.theory.LinearGaussian().sample(50))
    >>> ax = rm.plots.validation_curve(model)
    """
    if (tuning := as_model(model).tuning) is None:
        raise RiskminError(f"{_NEEDS_A_SEARCH}.")
    table = tuning.results
    best = tuning.best
    trees = tree_counts(tuning)
    axis = "trees" if trees[best] else "alpha"
    comparable = (table["metric"] == table["metric"][best]) & ((trees > 0) == (trees[best] > 0))
    winner = table["hypothesis"][best]
    ax = _style.one_axes(ax)
    for index, name in enumerate(dict.fromkeys([winner, *table["hypothesis"][comparable]])):
        rows = np.flatnonzero(comparable & (table["hypothesis"] == name))
        alpha, score, se = (table[key][rows[table[axis][rows].argsort()]] for key in (axis, "score", "se"))
        if index == 0:
            _style.band(ax, alpha, score, se, COLORS[0], f"{_style.short(name, 40)}, ± 1 s.e.", "-")
        elif index < len(COLORS):
            ax.plot(alpha, score, color=COLORS[index], linewidth=0.9, label=_style.short(name, 40), zorder=1)
        else:
            ax.plot(alpha, score, color=FAINT, linewidth=0.7, zorder=0)
    chosen = table[axis][best]
    choice = f"{chosen:,} trees" if trees[best] else f"alpha = {chosen:.3g}"
    ax.plot(chosen, table["score"][best], "o", color=INK, label=f"chosen: {choice}")
    _alpha_axis(ax, table[axis][comparable])
    metric = str(table["metric"][best])
    return _style.finish(
        ax, "number of trees" if trees[best] else _ALPHA, f"validation {kind_of(metric).words}"
    )


def coefficient_path(model: Any, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw a tuned linear model's coefficients against alpha, and name the eight largest at the chosen one.

    They are standardized, so that their sizes can be compared. Beyond two classes, each column is drawn for
    the class where it is largest. `names` replaces the names of the columns.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMRegressorCV(penalty="l1").fit(*rm.theory.LinearGaussian().sample(50))
    >>> ax = rm.plots.coefficient_path(model)
    """
    fitted = as_model(model)
    tuning = fitted.tuning
    if tuning is None or tuning.path is None or not isinstance(fitted.function, LinearFunction):
        raise RiskminError(f"{_NEEDS_A_SEARCH} whose chosen hypothesis is linear.")
    alphas = tuning.alphas
    alpha = tuning.results["alpha"][tuning.best]
    width = fitted.encoder.feature_count()
    paths = np.reshape(tuning.path, (len(alphas), -1, width)) * fitted.function.spreads
    names = fitted.encoder.feature_names() if names is None else list(names)
    if len(names) != width:
        raise RiskminError(f"The model has {width} columns: give as many names, not {len(names)}.")
    chosen = np.abs(paths[np.argmin(np.abs(alphas - alpha))])
    paths = paths[:, chosen.argmax(axis=0), np.arange(width)]
    ax = _style.one_axes(ax)
    order = np.lexsort((-np.abs(paths).max(axis=0), -chosen.max(axis=0)))
    named = order[: len(COLORS)]
    others = order[len(COLORS) :][:_MOST_FAINT_PATHS]
    ax.plot(alphas, paths[:, others], color=FAINT, linewidth=0.7)
    lines = [ax.plot(alphas, paths[:, j], color=shade)[0] for j, shade in zip(named, COLORS, strict=False)]
    lines.append(ax.axvline(alpha, color=GREY, linestyle=":"))
    _alpha_axis(ax, alphas)
    _style.finish(ax, _ALPHA, "standardized coefficient")
    labels = [*(_style.short(names[j], 22) for j in named), "chosen alpha"]
    # Paths fill the axes, so the legend gets a strip of its own above them.
    columns = 3 if max(map(len, labels)) <= 12 else 2
    (low, high) = ax.get_ylim()
    ax.set_ylim(low, high + 0.085 * -(-len(labels) // columns) * (high - low))
    _style.legend(ax, lines, labels, fontsize="x-small", loc="upper center", ncols=columns, columnspacing=1)
    return ax


def learning_curve(curve: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Draw a result of `theory.learning_curve`.

    Examples
    --------
    >>> from riskmin import plots, theory
    >>> X, y = theory.NoisyInterval().sample(100)
    >>> ax = plots.learning_curve(theory.learning_curve(theory.Intervals(), X, y))
    """
    if not isinstance(curve, LearningCurve):
        raise RiskminError("This plot takes the result of riskmin.theory.learning_curve(model, X, y).")
    ax = _style.one_axes(ax)
    _style.estimates(ax, curve.sizes, curve.held_out, COLORS[0], "held-out rows")
    _style.estimates(ax, curve.sizes, curve.training, COLORS[1], "training rows")
    _style.log_scale(ax, "x")
    return _style.finish(ax, "training rows", kind_of(curve.metric).words)
