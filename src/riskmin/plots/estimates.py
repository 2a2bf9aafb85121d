"""Pictures of the coefficients of a regression, with their intervals."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from riskmin.errors import RiskminError, setting
from riskmin.inference import Estimates, Inference
from riskmin.inference.labelling import check_labels, chosen_names, headed, readable
from riskmin.plots import _style
from riskmin.plots._style import GREY, LITERAL

_DODGE = 0.5  # The share of the space between two places over which several series are spread.
_ROW_INCHES = 0.3
_MOST_UPRIGHT = 8  # More names of levels than this are turned, so as not to overlap.


def coefficients(
    results: Sequence[Estimates] | Mapping[str, Estimates] | Estimates,
    keep: Sequence[str] | str | None = None,
    *,
    along: str | None = None,
    exponentiate: bool = False,
    labels: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw estimates with their intervals: one row for each, or an event study along its periods.

    Parameters
    ----------
    results : result, list or dict
        As for `tabulate`. A dict's keys make the legend.
    keep : list of str, optional
        The coefficients or whole terms to draw. By default all but the intercept.
    along : str, optional
        A category of the formula, whose levels make the horizontal axis. Its products, as in
        `C(year):treated`, are drawn if it has any. The reference level is a hollow point.
    exponentiate : bool
        Draw odds, rate or hazard ratios, on a log scale.
    labels : dict, optional
        Readable names, as for `tabulate`.
    ax : Axes, optional

    Examples
    --------
    >>> import riskmin as rm
    >>> ax = rm.plots.coefficients(rm.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}))
    """
    tables = headed(results, "plots.coefficients")
    labels = check_labels(labels)
    names = chosen_names(list(tables.values()), keep)
    levels = {table.level for table in tables.values()}
    words = "ratio" if exponentiate else "estimate"
    words += f", with its {100 * levels.pop():g}% interval" if len(levels) == 1 else ", with its interval"
    if along is None:
        if keep is None:
            names = [name for name in names if name.rpartition(": ")[2] != "intercept"] or names
        ax = _in_rows(tables, names, exponentiate, labels, ax)
    else:
        ax = _along(tables, names, along, exponentiate, labels, ax)
    (ax.axvline if along is None else ax.axhline)(int(exponentiate), color=GREY, linewidth=1, zorder=1)
    if exponentiate:
        _style.log_scale(ax, "x" if along is None else "y")
    if along is None:
        return _style.finish(ax, words, "")
    return _style.finish(ax, readable(along, labels), words)


def size_for(rows: int) -> tuple[float, float]:
    """Return the inches of a figure that has room for so many names."""
    return 6.0, float(np.clip(1 + _ROW_INCHES * rows, 2.5, 30))


def _estimated(table: Estimates) -> dict[str, int]:
    return {name: at for at, name in enumerate(table.names) if table._has_estimate(at)}


def _figures(table: Estimates, names: Sequence[str | None], exponentiate: bool) -> Any:
    """Return the estimates and the two ends, with NaN for a name that has no estimate."""
    places = _estimated(table)
    whole = np.column_stack([[table.coef, table.low, table.high], np.full(3, np.nan)])
    figures = whole[:, [places.get(name or "", -1) for name in names]]
    with np.errstate(over="ignore"):
        return np.exp(figures) if exponentiate else figures


def _shift(index: int, count: int) -> float:
    return _DODGE * (index - (count - 1) / 2) / count


def _in_rows(
    tables: Mapping[Any, Estimates],
    names: list[str],
    exponentiate: bool,
    labels: Mapping[str, str],
    ax: Axes | None,
) -> Axes:
    estimated = set().union(*map(_estimated, tables.values()))
    names = [name for name in names if name in estimated]
    if not names:
        raise RiskminError("None of these coefficients has an estimate to draw: see the notes of the result.")
    if ax is None:
        ax = _style.many_axes(None, 1, 1, size_for(len(names)))[0]
    for index, (head, table) in enumerate(tables.items()):
        estimates, low, high = _figures(table, names, exponentiate)
        rows = np.arange(len(names)) + _shift(index, len(tables))
        label = _style.short(head) if len(tables) > 1 else None
        ax.plot(estimates, rows, "o", color=_style.color(index), label=label)
        ax.hlines(rows, low, high, color=_style.color(index))
    ax.set_yticks(range(len(names)), [_style.short(readable(name, labels), 36) for name in names], **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def _along(
    tables: Mapping[Any, Estimates],
    names: list[str],
    variable: str,
    exponentiate: bool,
    labels: Mapping[str, str],
    ax: Axes | None,
) -> Axes:
    series = []
    for head, table in tables.items():
        found = _series(table, names, variable)
        for rest, by_level in found.items():
            parts = [str(head)] * (len(tables) > 1) + [readable(rest, labels)] * (len(found) > 1)
            series.append((", ".join(parts), table, by_level))
    levels = list(dict.fromkeys(level for _, _, by_level in series for level in by_level))
    numeric = all(isinstance(level, Real) and not isinstance(level, bool) for level in levels)
    places = {level: float(level if numeric else at) for at, level in enumerate(levels)}
    spacing = np.diff(sorted(places.values())).min()
    ax = _style.one_axes(ax)
    for index, (label, table, by_level) in enumerate(series):
        shade = _style.color(index)
        x = np.array([places[level] for level in by_level]) + spacing * _shift(index, len(series))
        estimates, low, high = _figures(table, list(by_level.values()), exponentiate)
        ax.plot(x, estimates, "o", color=shade, label=_style.short(label, 36) or None)
        ax.vlines(x, low, high, color=shade)
        base = x[[name is None or name in table._references for name in by_level.values()]]
        ax.plot(base, np.full(len(base), int(exponentiate)), "o", color=shade, markerfacecolor="white")
    if not numeric:
        turn = 90 * (len(levels) > _MOST_UPRIGHT)
        ax.set_xticks(
            range(len(levels)), [_style.short(level, 16) for level in levels], rotation=turn, **LITERAL
        )
    elif all(place.is_integer() for place in places.values()):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _series(table: Estimates, names: list[str], variable: str) -> dict[str, dict[Any, str | None]]:
    """Return the coefficient of each level, or None for the reference, by what the category multiplies."""
    categories = table._fit.data.source.levels_of(variable) if isinstance(table, Inference) else {}
    series: dict[str, dict[Any, str | None]] = {}
    for label, levels in categories.items():
        for level in levels:
            piece = re.compile(
                rf"(?:^|(?<=[: ])){re.escape(label)}\[(?:T\.)?{re.escape(str(level))}\](?::|$)"
            )
            for name in filter(piece.search, table.names):
                series.setdefault(piece.sub("", name).strip(": "), dict.fromkeys(levels))[level] = name
    drawn = _estimated(table).keys() & set(names)
    series = {rest: by_level for rest, by_level in series.items() if drawn & set(by_level.values())}
    if not series:
        raise RiskminError(
            f"The result has no coefficients for the levels of {variable!r}: {setting('along')} names a "
            'category of a formula, as year in "y ~ C(year):treated | state + year".'
        )
    if len(series) > 1:
        series.pop("", None)
    return series
