"""Survival curves with their bands."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes

from riskmin.errors import RiskminError
from riskmin.inference.product_limit import KaplanMeier
from riskmin.plots._style import COLORS, color, finish, legend, one_axes, short

_COLUMNS = ("time", "survival", "low", "high")
_MOST_CURVES = 40
_MOST_MARKS = 300  # On one curve, more marks of censored rows would hide it.
_DASHES = ("-", "--", ":", "-.")  # For when the colours are used up.


def survival(
    curves: Any, *, labels: Sequence[Any] | None = None, bands: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw survival curves as steps, each with its pointwise band.

    Parameters
    ----------
    curves : KaplanMeier or frame
        What `kaplan_meier` returns, whose censored rows get a tick, or a frame from its `to_frame` or from
        `survival` of a Cox regression.
    labels : list, optional
        A name for each curve.
    bands : bool
    ax : Axes, optional
    """
    estimate = curves if isinstance(curves, KaplanMeier) else None
    columns = _columns(curves if estimate is None else estimate.to_frame())
    owners = columns["group" if "group" in columns else "row"]
    keys = list(dict.fromkeys(owners.tolist()))
    if len(keys) > _MOST_CURVES:
        raise RiskminError(f"{len(keys):,} curves cannot be told apart: draw at most {_MOST_CURVES}.")
    if labels is None:
        labels = keys if "group" in columns else [f"row {key}" for key in keys]
    if isinstance(labels, str) or len(labels) != len(keys):
        raise RiskminError(f"There are {len(keys)} curves: give a list of as many labels.")
    ax = one_axes(ax)
    lines = []
    origin = min(0.0, columns["time"].min()) if estimate is None else estimate._origin
    for index, key in enumerate(keys):
        rows = np.flatnonzero(owners == key)
        rows = rows[np.argsort(columns["time"][rows], kind="stable")]
        times = np.append(origin, columns["time"][rows])
        middle, low, high = (np.append(1.0, columns[name][rows]) for name in _COLUMNS[1:])
        dashes = _DASHES[index // len(COLORS) % len(_DASHES)]
        lines += ax.step(times, middle, where="post", color=color(index), linestyle=dashes)
        if bands:
            ax.fill_between(times, low, high, step="post", color=color(index), alpha=0.18, linewidth=0)
        if estimate is not None and len(marks := estimate._tables[index].censored_times()) <= _MOST_MARKS:
            ax.plot(marks, middle[np.searchsorted(times, marks, "right") - 1], "|", color=color(index))
    ax.set_xlim(left=origin)
    ax.set_ylim(0, 1.02)
    finish(ax, "time", "probability of no event")
    if len(keys) > 1 or labels != ["all"]:
        test = None if estimate is None or estimate.log_rank is None else repr(estimate.log_rank)
        legend(ax, lines, map(short, labels), title=test, title_fontsize="small")
    return ax


def _columns(table: Any) -> dict[str, Any]:
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    names = set(frame.columns) if isinstance(frame, nw.DataFrame) and len(frame) else set()
    if not (names >= set(_COLUMNS) and names & {"group", "row"}):
        raise RiskminError(
            "plots.survival draws the result of kaplan_meier, or of survival(data) on a Cox regression: "
            "pass one of those."
        )
    return {name: frame[name].to_numpy() for name in names}
