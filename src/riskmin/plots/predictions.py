"""Pictures of predictions against the truth. Give them the result of `assess`, or held-out arrays.

Rows whose prediction is NaN are left out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.plots import _style
from riskmin.plots._held_out import PlottedRows, sweep, tested
from riskmin.plots._style import COLORS, GREY, INK, LITERAL

_MOST_DOTS = 1500
_ROC_POINTS = 401


def _roc_curve(rows: PlottedRows, place: int) -> tuple[Array, Array, float]:
    """Return the false and true positive rates, and the area. A split counts by its pairs of rows."""
    marked = rows.truth == rows.classes[place]
    scores = rows.ranking(place)
    sweeps = [sweep(marked[own], scores[own], rows.weights[own]) for own in rows.sets(marked)]
    pairs = sum(hits[-1] * alarms[-1] for hits, alarms in sweeps)
    area = sum(np.trapezoid(hits, alarms) for hits, alarms in sweeps) / pairs
    false = np.linspace(0, 1, _ROC_POINTS)
    true = sum(np.interp(false * alarms[-1], alarms, hits) * alarms[-1] for hits, alarms in sweeps) / pairs
    return np.append(0, false), np.append(0, true), float(area)


def roc(
    y: Any, scores: Any, *, sample_weight: Any = None, ax: Axes | None = None, positive: Any = None
) -> Axes:
    """Draw ROC curves, with the area under each.

    Parameters
    ----------
    y : array-like
        The true classes.
    scores : Assessment or array-like, or a dict of them by model name
        For two classes, one score a row, higher for the second class in sorted order. Otherwise a column for
        each class, which is drawn against the rest. An assessment's rows are compared within their splits.
    sample_weight : array-like, optional
    ax : Axes, optional
    positive : label, optional
        The only class to draw.

    Examples
    --------
    >>> from riskmin import plots
    >>> plots.roc([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]).get_legend().texts[0].get_text()
    '1: area 0.750'
    """
    curves = []
    for name, given in scores.items() if isinstance(scores, Mapping) else [(None, scores)]:
        rows = tested(y, given, sample_weight, "scores")
        rows = rows._replace(given=rows.given[:, 0]) if rows.given.shape[1:] == (1,) else rows
        labels = rows.classes.tolist()
        single = len(rows.classes) == 2 or positive is not None
        for place in [rows.place_of(positive)] if single else range(len(labels)):
            if 0 < np.sum(rows.truth == labels[place]) < len(rows.truth):
                words = [labels[place]] if name is None else [name] if single else [name, labels[place]]
                curves.append((words, *_roc_curve(rows, place)))
    if not curves:
        raise RiskminError("A ROC curve needs scored rows of at least two classes.")
    ax = _style.one_axes(ax)
    ax.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    lines = []
    labels = []
    # The legend has room for as many curves as there are colours, so it names the worst.
    for index, (words, false, true, area) in enumerate(sorted(curves, key=lambda curve: curve[-1])):
        if index < len(COLORS):
            lines += ax.plot(false, true, color=COLORS[index])
            labels.append(f"{', '.join(map(_style.short, words))}: area {area:.3f}")
        else:
            ax.plot(false, true, color=_style.FAINT, linewidth=0.7, zorder=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _style.finish(ax, "false positive rate", "true positive rate")
    _style.legend(ax, lines, labels, loc="lower right")
    return ax


def confusion(y: Any, predicted: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Draw how many rows of each true class got each prediction. The shade is the share of the true class.

    Examples
    --------
    >>> from riskmin import plots
    >>> [text.get_text() for text in plots.confusion(["a", "a", "b"], ["a", "b", "b"]).texts]
    ['1', '1', '0', '1']
    """
    truth, given, weights, *_ = tested(y, predicted, sample_weight, "labels")
    classes, codes = np.unique(np.concatenate([truth, given]), return_inverse=True)
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (codes[: len(truth)], codes[len(truth) :]), weights)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    ax = _style.one_axes(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    size = float(np.clip(75 / len(classes), 6, 11))
    for row, column in np.ndindex(counts.shape if len(classes) <= 12 else (0, 0)):
        count = counts[row, column]
        shade = "white" if shares[row, column] > 0.55 else INK
        text = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
        ax.text(column, row, text, ha="center", va="center", color=shade, fontsize=size)
    ticks = range(0, len(classes), -(-len(classes) // 30))
    names = [_style.short(classes[tick], 18) for tick in ticks]
    crowded: dict[str, Any] = (
        {"rotation": 40, "ha": "right"} if max(map(len, names)) * len(names) > 45 else {}
    )
    ax.set_xticks(ticks, names, fontsize=min(size, 10), **LITERAL, **crowded)
    ax.set_yticks(ticks, names, fontsize=min(size, 10), **LITERAL)
    ax.spines[:].set_visible(False)
    return _style.finish(ax, "predicted", "true")


def residuals(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw y − prediction against the prediction. A bend in the mean is a pattern that the model missed.

    Beyond 1,500 rows the dots are a sample, while the means use all rows.

    Examples
    --------
    >>> from riskmin import plots
    >>> ax = plots.residuals([1.0, 2.5, 2.9], [1.2, 2.0, 3.0])
    """
    truth, given, *_ = tested(y, predicted, None, "scores")
    if truth.size != len(truth) or given.size != len(given):
        raise RiskminError("Residuals are drawn for one output: pass one column of y and of the predictions.")
    given = given.ravel().astype(float)
    missed = truth.ravel() - given
    shown = _style.some_rows(len(given), _MOST_DOTS)
    ax = _style.one_axes(ax)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(given[shown], missed[shown], "o", color=COLORS[0], alpha=0.4, markersize=3.5, markeredgewidth=0)
    if len(given) >= 60:
        parts = np.array_split(np.argsort(given, kind="stable"), min(12, len(given) // 20))
        means = [[values[part].mean() for part in parts] for values in (given, missed)]
        ax.plot(*means, "o-", color=COLORS[1], markersize=3.5, label="mean of nearby rows")
    return _style.finish(ax, "prediction", "true value − prediction", loc="upper left")
