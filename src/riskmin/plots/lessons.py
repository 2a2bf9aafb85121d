"""Pictures of the theory: losses, shattering, the bound, bias and variance, and double descent."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskmin import theory
from riskmin._names import check_count
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.losses.links import LOG
from riskmin.plots import _style
from riskmin.plots._style import COLORS, FAINT, GREY, INK
from riskmin.theory import simulation
from riskmin.theory.base import Member
from riskmin.theory.counts import as_dimension
from riskmin.theory.decomposition import BiasVariance
from riskmin.theory.descent import DoubleDescent
from riskmin.theory.shattering import checked_member, enumerable, labelings

_MOST_POINTS = 6


def losses(
    names: Sequence[Any] = ("hinge", "squared_hinge", "logistic", "probit"), *, ax: Axes | None = None
) -> Axes:
    """Draw losses for classes against the margin y·f, or losses for numbers against the residual y − f.

    Poisson's loss does not depend on the residual alone, so with it all are drawn against f at y = 1.

    Examples
    --------
    >>> import riskmin as rm
    >>> ax = rm.plots.losses(["squared", "absolute", rm.Huber(1.0)])
    """
    from riskmin._names import describe
    from riskmin.losses import resolve_loss

    chosen = [resolve_loss(name) for name in (names if isinstance(names, list | tuple) else [names])]
    if len({loss.task for loss in chosen}) != 1:
        raise RiskminError("Give one or more losses, either all for classes or all for numbers.")
    ax = _style.one_axes(ax)
    x = np.linspace(-3, 3, 601)
    y = x
    f = np.zeros_like(x)
    xlabel = "residual y − f"
    if chosen[0].task == "classification":
        y = np.ones_like(x)
        f = x
        xlabel = "margin y·f"
        ax.plot([-3, 0, 0, 3], [1, 1, 0, 0], color=INK, linewidth=1, label="0-1")
    elif any(loss.link is LOG for loss in chosen):
        y = np.ones_like(x)
        f = x
        xlabel = "score f, where y = 1"
    for index, loss in enumerate(chosen):
        ax.plot(x, loss.value(y, f), color=_style.color(index), label=_style.short(describe(loss), 40))
    ax.set(xlim=(-3, 3), ylim=(-0.1, min(4, ax.get_ylim()[1])))
    return _style.finish(ax, xlabel, "loss")


def shattering(cls: theory.HypothesisClass, points: Any, *, axes: Any = None) -> list[Axes]:
    """Draw each labeling of up to six points on a line or in the plane, with a member that gives it.

    Filled points are labelled 1, and the member is 1 in the shaded part. `axes` needs 2ⁿ panels.

    Examples
    --------
    >>> import riskmin as rm
    >>> len(rm.plots.shattering(rm.theory.Halfspaces(2), [[0, 0], [1, 0], [0, 1]]))
    8
    """
    array = enumerable(cls, points, 10**9)
    if not 0 < len(array) <= _MOST_POINTS or array.shape[1] > 2:
        raise RiskminError(f"The grid shows 1 to {_MOST_POINTS} points of one or two coordinates each.")
    flat = array.shape[1] == 1
    count = 2 ** len(array)
    places = array.astype(float)
    panels = _style.many_axes(axes, count, min(count, 4 if count <= 16 else 8), (1.5, 0.7 if flat else 1.5))
    sides = [_side(column, 400 if flat else 61) for column in places.T]
    for ax, labeling in zip(panels, labelings(len(array)), strict=True):
        member = checked_member(cls, array, labeling)
        if member is None:
            ax.set_facecolor("#FBE9DF")
            ax.text(0.5, 0.97, "impossible", color=COLORS[1], ha="center", va="top", transform=ax.transAxes)
        else:
            _shade(ax, member, sides)
        heights = np.zeros(len(array)) if flat else places[:, 1]
        fills = [COLORS[0] if label else "white" for label in labeling]
        ax.scatter(places[:, 0], heights, s=55, c=fills, edgecolors=INK, zorder=3)
        ax.set(xticks=[], yticks=[], xlim=sides[0][[0, -1]], ylim=(-1, 1.6) if flat else sides[1][[0, -1]])
        ax.spines[:].set_color(FAINT)
    return panels


def _side(values: Array, steps: int) -> Array:
    """Return a grid around some coordinates, with a line through each, so that thin regions show."""
    room = 0.35 * (np.ptp(values) or abs(values[0]) or 1.0)
    return np.union1d(np.linspace(values.min() - room, values.max() + room, steps), values)


def _shade(ax: Axes, member: Member, sides: list[Array]) -> None:
    grid = np.stack(np.meshgrid(*sides), axis=-1)
    # A member with a smooth function behind it gets a smooth edge.
    height = getattr(member, "heights", lambda points: np.asarray(member(points)) - 0.5)
    inside = np.reshape(height(grid.reshape(-1, len(sides))), grid.shape[:-1])
    heights = sides[1] if len(sides) == 2 else np.array([-1, 1.6])
    inside = np.broadcast_to(inside, (len(heights), len(sides[0])))
    ax.contourf(sides[0], heights, inside, [0, 1e9], colors=[COLORS[0]], alpha=0.22)


def bound_and_gap(
    learner: Any,
    distribution: theory.Distribution,
    sizes: Sequence[int] = (30, 100, 300, 1000, 3000, 10_000),
    *,
    dimension: float | None = None,
    delta: float = 0.05,
    repeats: int = 50,
    random_state: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the gap between risk and training error that `vc_bound` allows, and the gap that occurs.

    A classifier is fitted to `repeats` training sets of each of the `sizes`. `dimension` is the VC dimension
    of its class; `Thresholds()` and `Intervals()` know their own.

    Examples
    --------
    >>> from riskmin import plots, theory
    >>> ax = plots.bound_and_gap(theory.Intervals(), theory.NoisyInterval(), [30, 300], repeats=5)
    """
    simulation.check_distribution(distribution, learner)
    if distribution.task != "classification":
        raise RiskminError("The VC bound is for 0-1 loss: use a distribution of two classes.")
    if dimension is None and not isinstance(learner, theory.HypothesisClass):
        raise RiskminError("Give dimension, the VC dimension of the learner's class.")
    d = as_dimension(learner if dimension is None else dimension)
    rng = simulation.generator(random_state)
    sizes, gaps = sorted(sizes), np.empty((2, len(sizes), check_count("repeats", repeats, 2)))
    vacuous = np.zeros(gaps.shape[1:], dtype=bool)
    for index, repeat in np.ndindex(vacuous.shape):
        n = sizes[index]
        # Far more test rows than training rows, or their own noise would pass for the gap.
        train = distribution.sample(n, rng)
        test = distribution.sample(max(10 * n, simulation.TEST_ROWS), rng)
        model = simulation.fresh_fit(learner, *train, rng)
        seen, unseen = (simulation.losses(model, distribution, *rows).mean() for rows in (train, test))
        bound = theory.vc_bound(seen, n, d, delta)
        gaps[:, index, repeat], vacuous[index, repeat] = (bound - seen, abs(unseen - seen)), bound.vacuous
    ax = _style.one_axes(ax)
    allowed = gaps[0].mean(axis=1)
    empty = vacuous.mean(axis=1) > 0.5
    ax.plot(sizes, allowed, "o-", color=COLORS[1], markersize=3.5, label="allowed by the VC bound")
    if empty.any():
        ax.plot(np.array(sizes)[empty], allowed[empty], "x", color=INK, markersize=9, label="vacuous")
    ax.plot(sizes, gaps[1].max(axis=1), ":", color=COLORS[0], label=f"largest of {repeats} measured")
    _style.estimates(ax, sizes, list(map(simulation.mean_of, gaps[1])), COLORS[0], "mean measured")
    _style.log_scale(ax, "x")
    _style.log_scale(ax, "y")
    return _style.finish(ax, "training rows", "gap between risk and training error")


def bias_variance(
    results: Mapping[float, BiasVariance], label: str = "alpha", *, ax: Axes | None = None
) -> Axes:
    """Draw results of `theory.bias_variance` against the setting, named `label`, that each was found with.

    Examples
    --------
    >>> import riskmin as rm
    >>> world = rm.theory.LinearGaussian()
    >>> results = {a: rm.theory.bias_variance(rm.ERMRegressor(alpha=a), world, repeats=6) for a in (0.01, 1)}
    >>> ax = rm.plots.bias_variance(results)
    """
    if not isinstance(results, Mapping) or not results:
        raise RiskminError(
            "Give a dict from each setting, such as alpha, to its theory.bias_variance result."
        )
    ax = _style.one_axes(ax)
    x = sorted(results)
    for name, text, shade, style in [
        ("risk", "risk", INK, "o-"),
        ("bias_squared", "bias²", COLORS[0], "o-"),
        ("variance", "variance", COLORS[1], "o-"),
        ("noise", "noise", GREY, "--"),
    ]:
        _style.estimates(ax, x, [getattr(results[value], name) for value in x], shade, text, style)
    if not isinstance(x[0], str) and 0 < 30 * x[0] < x[-1]:
        _style.log_scale(ax, "x")
    ax.set_ylim(bottom=0)
    return _style.finish(ax, label, "mean squared error")


def double_descent(result: DoubleDescent, *, ax: Axes | None = None) -> Axes:
    """Draw a result of `theory.double_descent`.

    Examples
    --------
    >>> from riskmin import plots, theory
    >>> ax = plots.double_descent(theory.double_descent(10, columns=[3, 10, 30], repeats=3))
    """
    ax = _style.one_axes(ax)
    ax.axvline(result.n, color=GREY, linestyle=":", label="columns = rows")
    _style.estimates(ax, result.columns, result.risk, COLORS[1], "least squares")
    _style.estimates(ax, result.columns, result.ridge_risk, COLORS[0], "tuned ridge")
    ax.set_ylim(0.7 * min(*result.risk, *result.ridge_risk), 1.5 * max(*result.risk, *result.ridge_risk))
    _style.log_scale(ax, "x")
    _style.log_scale(ax, "y")
    return _style.finish(ax, "columns", "risk (mean squared error)", loc="upper left")
