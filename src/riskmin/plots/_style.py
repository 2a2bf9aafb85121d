"""What all plots share: where they draw, their colours, and text that is never read as markup."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, ScalarFormatter

from riskmin._types import Array
from riskmin.errors import RiskminError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#8C6D31")
INK = "#222222"
GREY = "#777777"
FAINT = "#C8C8C8"
# Matplotlib would read a column named $x_1$ as a formula, and fail on one named $\frac$.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def short(name: object, length: int = 28) -> str:
    """Return a name on one line, cut in the middle if it is long, since names often differ at the end."""
    text = _UNPRINTABLE.sub(" ", str(name))
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def one_axes(ax: Axes | None) -> Axes:
    """Return `ax`. Only if there is none does pyplot come in, to make a figure that can be shown."""
    return ax if ax is not None else many_axes(None, 1, 1, (6.0, 4.0))[0]


def many_axes(axes: Any, count: int, columns: int, size: tuple[float, float]) -> list[Axes]:
    """Return `count` axes: the caller's, or those of a new figure with panels of `size` inches."""
    if axes is not None:
        given = list(np.ravel(axes))
        if len(given) < count:
            raise RiskminError(f"This plot has {count} panels but was given {len(given)} axes: pass {count}.")
        return given[:count]
    from matplotlib import pyplot

    rows = -(-count // columns)
    figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def finish(ax: Axes, xlabel: str, ylabel: str, **legend_options: Any) -> Axes:
    """Label the axes, and list whatever was drawn with a label."""
    ax.set_xlabel(short(xlabel, 60), **LITERAL)
    ax.set_ylabel(short(ylabel, 60), **LITERAL)
    for axis in (ax.xaxis, ax.yaxis):  # Long numbers, such as prices, would run into each other.
        if (
            type(axis.get_major_formatter()) is ScalarFormatter
            and 1e4 < np.ptp(axis.get_view_interval()) < 1e9
        ):
            axis.set_major_formatter("{x:,.0f}")
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.spines[["top", "right"]].set_visible(False)
    legend(ax, *ax.get_legend_handles_labels(), **legend_options)
    return ax


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], **options: Any) -> None:
    """Add a legend whose labels are shown as they are, even those that start with an underscore."""
    if handles:
        style: dict[str, Any] = {"fontsize": "small", "framealpha": 0.85, "edgecolor": "none"} | options
        for text, label in zip(ax.legend(handles, ["-"] * len(handles), **style).texts, labels, strict=True):
            text.set(text=label, **LITERAL)


def log_scale(ax: Axes, which: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers. Call it after drawing."""
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = sorted(axis.get_view_interval())

    def some(value: float, _: int) -> str:
        return f"{value:g}" if high < 4 * low or f"{value:e}"[0] in "25" else ""

    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(FuncFormatter(some) if high < 150 * low else NullFormatter())


def band(ax: Axes, x: Any, middle: Any, spread: Any, shade: str, label: str, style: str = "o-") -> None:
    """Draw a line with a band of `spread` on either side."""
    middle = np.asarray(middle, dtype=float)
    spread = np.asarray(spread, dtype=float)
    ax.plot(x, middle, style, color=shade, label=label, markersize=3.5)
    ax.fill_between(x, middle - spread, middle + spread, color=shade, alpha=0.18, linewidth=0)


def estimates(ax: Axes, x: Any, values: Sequence[Any], shade: str, label: str, style: str = "o-") -> None:
    """Draw simulated numbers, with one Monte Carlo error on either side."""
    band(ax, x, values, [value.se for value in values], shade, label, style)


def some_rows(count: int, most: int) -> Array:
    """Return the positions of all rows, or of a fixed random `most` of them."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
