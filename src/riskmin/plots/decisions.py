"""Pictures for acting on predictions: calibration, lift, costs and ranges.

Those for classes take the result of `assess`, or held-out arrays.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import special

from riskmin._types import Array
from riskmin.data.alignment import check_orders
from riskmin.errors import RiskminError
from riskmin.model.costs import read_costs
from riskmin.plots import _style
from riskmin.plots._held_out import PlottedRows, gains, sweep, tested
from riskmin.plots._style import COLORS, GREY

_MOST_BINS = 10
_ROWS_A_BIN = 25
_MOST_RANGES = 80


def calibration(
    y: Any, probabilities: Any, *, positive: Any = None, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how often a class occurs against the probability that it was given, with 95% intervals.

    Parameters
    ----------
    y : array-like
        The true classes.
    probabilities : Assessment or array-like
        A column for each class in sorted order, or for two classes the second's alone.
    positive : label, optional
        By default the second of two classes, and among more each row's likeliest.
    sample_weight : array-like, optional
    ax : Axes, optional

    Examples
    --------
    >>> from riskmin import plots
    >>> plots.calibration([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]).get_xlabel()
    'predicted probability of 1'
    """
    rows = _with_probabilities(y, probabilities, sample_weight)
    if positive is None and len(rows.classes) > 2:
        places = rows.given.argmax(axis=1)
        name = "the likeliest class"
    else:
        places = np.full(len(rows.truth), place := rows.place_of(positive))
        name = _style.short(rows.classes[place])
    said = rows.given[np.arange(len(places)), places]
    happened = rows.truth == rows.classes[places]
    scale = min(len(said), np.size(y)) / rows.weights.sum()  # The intervals count rows, not weights.
    count = int(np.clip(scale * rows.weights.sum() // _ROWS_A_BIN, 1, _MOST_BINS))
    bins = np.searchsorted(np.quantile(said, np.linspace(0, 1, count + 1)[1:-1]), said)
    sums = np.array([np.bincount(bins, scale * rows.weights * each) for each in (1, said, happened)])
    sizes, expected, seen = sums[:, sums[0] > 0]
    ends = special.betaincinv(seen + 0.5, np.maximum(sizes - seen, 0) + 0.5, [[0.025], [0.975]])  # Jeffreys'.
    ax = _style.one_axes(ax)
    top = min(1, 1.08 * max(ends.max(), (expected / sizes).max()))
    ax.plot([0, top], [0, top], ":", color=GREY, linewidth=1)
    ax.vlines(expected / sizes, *ends, color=COLORS[0], alpha=0.45)
    ax.plot(expected / sizes, seen / sizes, "o-", color=COLORS[0], markersize=4)
    _in_percent(ax)
    return _style.finish(ax, f"predicted probability of {name}", "share that were")


def lift(
    y: Any, scores: Any, *, positive: Any = None, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw how much of a class is found by taking the rows with the highest scores first.

    The arguments are those of `calibration`, with any scores in place of the probabilities.

    Examples
    --------
    >>> from riskmin import plots
    >>> plots.lift([0] * 8 + [1, 1], range(10)).get_legend().texts[0].get_text()
    'the top 10% hold 50%: a lift of 5.0'
    """
    rows = tested(y, scores, sample_weight, "scores")
    shares = np.linspace(0, 1, 201)
    found = gains(rows, place := rows.place_of(positive), shares)
    ax = _style.one_axes(ax)
    ax.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    ax.plot(shares, found, color=COLORS[0])
    ax.plot(
        0.1,
        found[20],
        "o",
        color=COLORS[1],
        label=f"the top 10% hold {found[20]:.0%}: a lift of {10 * found[20]:.1f}",
    )
    _in_percent(ax)
    name = _style.short(rows.classes[place])
    return _style.finish(
        ax, "share of rows, highest score first", f"share of {name} found", loc="lower right"
    )


def cost_curve(
    y: Any,
    probabilities: Any,
    costs: Mapping[Any, float],
    *,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean cost against the probability above which the costlier of two classes is predicted.

    `costs` has the cost of missing each class. The cut-off of least expected cost is marked.

    Examples
    --------
    >>> from riskmin import plots
    >>> plots.cost_curve([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], {1: 4}).get_legend().texts[0].get_text()
    'cut-off 20%: cost 0.25'
    """
    rows = _with_probabilities(y, probabilities, sample_weight)
    if len(rows.classes) != 2:
        raise RiskminError(
            f"A cut-off is for two classes, and y has {len(rows.classes)}: draw the confusion."
        )
    prices = read_costs(costs, rows.classes)
    place = int(prices[1] >= prices[0])
    said = rows.given[:, place]
    chosen = prices[1 - place] / prices.sum()
    hits, alarms = sweep(rows.truth == rows.classes[place], said, rows.weights / rows.weights.sum())
    totals = (hits[-1] - hits) * prices[place] + alarms * prices[1 - place]
    levels = np.unique(-said)

    def cost(cutoffs: Any) -> Array:
        return np.asarray(totals[np.searchsorted(levels, -cutoffs)])

    cutoffs = np.linspace(0, min(1, max(3 * chosen, np.quantile(said, 0.99))), 201)
    ax = _style.one_axes(ax)
    ax.plot(cutoffs, cost(cutoffs), color=COLORS[0])
    ax.plot(
        chosen,
        cost(chosen),
        "o",
        color=COLORS[1],
        label=f"cut-off {100 * chosen:.3g}%: cost {cost(chosen):.3g}",
    )
    ax.axhline(min(totals[[0, -1]]), linestyle=":", color=GREY, linewidth=1, label="the best constant guess")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=5)
    name = _style.short(rows.classes[place], 20)
    return _style.finish(ax, f"cut-off on the probability of {name}", "mean cost of a row", loc="lower right")


def ranges(y: Any, predicted: Any, intervals: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the true values of up to 80 rows against their predictions, each on its range.

    `intervals` has the (low, high) rows of `predict_interval`.

    Examples
    --------
    >>> from riskmin import plots
    >>> ax = plots.ranges([1.0, 3.5], [1.2, 2.0], [[0.5, 2.0], [1.0, 3.0]])
    """
    check_orders(y=y, predicted=predicted, intervals=intervals)
    if np.shape(intervals) != (len(y), 2) or np.shape(predicted) != (len(y),):
        raise RiskminError(f"y has {len(y):,} rows: give one prediction and one (low, high) pair for each.")
    rows = tested(y, np.column_stack([predicted, intervals]), None, "scores")
    shown = _style.some_rows(len(rows.truth), _MOST_RANGES)
    truth = rows.truth[shown].astype(float)
    (middle, low, high) = rows.given[shown].T
    ax = _style.one_axes(ax)
    inside = (low <= truth) & (truth <= high)
    ax.vlines(middle, low, high, color=COLORS[5], alpha=0.6, label="range")
    ax.plot(*[[middle.min(), middle.max()]] * 2, ":", color=GREY, linewidth=1)
    for some, shade, label in ((inside, COLORS[0], "inside"), (~inside, COLORS[1], "outside")):
        ax.plot(middle[some], truth[some], "o", color=shade, markersize=3.5, label=label)
    return _style.finish(ax, "prediction", "true value", loc="upper left")


def _with_probabilities(y: Any, probabilities: Any, sample_weight: Any) -> PlottedRows:
    rows = tested(y, probabilities, sample_weight, "probabilities")
    given = np.column_stack([1 - rows.given, rows.given]) if rows.given.ndim == 1 else rows.given
    if given.shape[1] != len(rows.classes) or given.min() < 0 or given.max() > 1:
        raise RiskminError(
            f"Give a probability from 0 to 1 for each of the {len(rows.classes)} classes in y."
        )
    return rows._replace(given=given)


def _in_percent(ax: Axes) -> None:
    ax.locator_params(nbins=5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(
            PercentFormatter(1, decimals=0 if axis.get_view_interval()[1] > 0.2 else None)
        )
