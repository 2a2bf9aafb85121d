"""Pictures of a result of `explain`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.explanation import Explanation
from riskmin.plots import _style
from riskmin.plots._style import COLORS, GREY, LITERAL

_MOST_BARS = 12
_MOST_CATEGORIES = 40
_SMALL_TYPE = 8  # Points, for a long list of names.


def importance(explanation: Explanation, *, ax: Axes | None = None) -> Axes:
    """Draw the twelve columns that move the score most.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.LinearGaussian().sample(60)
    >>> ax = rm.plots.importance(rm.explain(rm.ERMRegressor().fit(X, y), X))
    """
    order = np.argsort(-explanation.importance, kind="stable")[:_MOST_BARS]
    ax = _style.one_axes(ax)
    ax.barh(range(len(order)), explanation.importance[order], color=COLORS[0], height=0.7)
    _name_rows(ax, [explanation.columns[place] for place in order])
    left_out = _some_of(len(order), len(explanation.columns), "largest of {} columns")
    return _style.finish(ax, f"mean change in the {explanation.scale}", left_out)


def effect(
    explanation: Explanation, column: str | int, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how one column moves the score: a curve for numbers and dates, or up to 40 categories.

    `positive` is the class whose score is drawn. By default it is the second of two, and among more, all.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.NoisySine().sample(60)
    >>> ax = rm.plots.effect(rm.explain(rm.ERMRegressor(hypothesis="spline").fit(X, y), X), "x0")
    """
    values, effects = explanation.effect(column)
    curves = _curves(explanation, effects, positive)
    name = explanation.columns[explanation._place(column)]
    ax = _style.one_axes(ax)
    words = f"change in the {explanation.scale}"
    if len(curves) == 1 and (only := next(iter(curves))) is not None:
        words += f" of {_style.short(only, 12)}"
    labels = [_style.short(label, 18) if len(curves) > 1 else None for label in curves]
    if values.dtype.kind not in "fM":
        order = np.argsort(-next(iter(curves.values()))[:_MOST_CATEGORIES], kind="stable")
        ax.axvline(0, color=GREY, linewidth=1)
        for index, (label, curve) in enumerate(zip(labels, curves.values(), strict=True)):
            ax.plot(curve[order], range(len(order)), "o", color=COLORS[index], label=label)
        _name_rows(ax, ["(missing)" if value is None else value for value in values[order]])
        ax.grid(axis="y", color=_style.FAINT, linewidth=0.5)
        left_out = _some_of(len(order), explanation._category_count(column), "commonest of {} categories")
        return _style.finish(ax, words, left_out)
    known = ~np.isnan(values)
    ax.axhline(0, color=GREY, linewidth=1)
    for index, (label, curve) in enumerate(zip(labels, curves.values(), strict=True)):
        ax.plot(values[known], curve[known], ".-", color=COLORS[index], label=label)
        for gap in curve[~known]:
            ax.axhline(
                gap, linestyle="--", linewidth=1, color=COLORS[index], label=None if index else "if missing"
            )
    if values.dtype.kind == "M":
        # With a higher least count, some spans have no step that gives few enough ticks.
        locator = AutoDateLocator(minticks=2, maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return _style.finish(ax, name, words)


def _curves(explanation: Explanation, effects: Array, positive: Any) -> dict[Any, Array]:
    """Return the curves to draw by their class or output, which for a single number is None."""
    classes = explanation.classes
    labels = [] if classes is None else classes.tolist()
    if positive is not None and positive not in labels:
        raise RiskminError(f"positive must name one of the model's classes, {labels[:20]}, not {positive!r}.")
    if effects.ndim == 1 and len(labels) != 2:
        return {None: effects}
    if effects.ndim == 1:
        return {labels[0]: -effects} if positive == labels[0] else {labels[1]: effects}
    names = (
        labels if len(labels) == effects.shape[1] else [f"output {k + 1}" for k in range(effects.shape[1])]
    )
    strongest = np.sort(np.argsort(-np.ptp(effects, axis=0), kind="stable")[: len(COLORS)])
    return {names[k]: effects[:, k] for k in (strongest if positive is None else [labels.index(positive)])}


def _some_of(shown: int, total: int, words: str) -> str:
    return "" if shown == total else f"the {shown} " + words.format(f"{total:,}")


def _name_rows(ax: Axes, names: list[Any]) -> None:
    ax.set_yticks(range(len(names)), [_style.short(name, 22) for name in names], **LITERAL)
    if len(names) > _MOST_BARS:
        points = 72 * ax.bbox.height / ax.figure.dpi
        ax.tick_params(axis="y", labelsize=min(_SMALL_TYPE, points / len(names)))
    ax.set_ylim(max(len(names), 3) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=5)
