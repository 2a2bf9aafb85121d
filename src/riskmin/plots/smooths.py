"""The curves of a formula's smooth terms."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskmin.errors import RiskminError
from riskmin.inference.smoothed import SmoothInference
from riskmin.plots import _style


def smooth(result: SmoothInference, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a smooth's curve and its pointwise band, on the scale of the link.

    Ticks along the bottom mark the knots, between any two of which lie equally many distinct values.

    Parameters
    ----------
    result : Inference
        From `regress`, with a term such as `s(age)`.
    term : str, optional
        The smooth or its variable. It is needed only if several variables have one. The curves of all groups
        or classes are drawn together.
    ax : Axes, optional

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.NoisySine().sample(60)
    >>> ax = rm.plots.smooth(rm.regress("y ~ s(x)", {"x": X[:, 0], "y": y}))
    """
    if not isinstance(result, SmoothInference):
        raise RiskminError(
            'This draws the s() terms of a formula: pass a result such as regress("y ~ s(x)", data). For an '
            "estimator, use plots.effect."
        )
    terms = result._smooths.terms
    if term is None and len({each.variable for each in terms}) > 1:
        raise RiskminError(f"The model has several smooths: name one, such as {terms[0].name!r}.")
    places = result._places(terms[0].variable if term is None else term)
    curves: dict[str, dict[str, Any]] = {}
    for place in places:
        name = terms[place].name
        columns = result._curve(place)
        if "class" not in columns:
            curves[name] = columns
        for label in dict.fromkeys(columns.get("class", ())):
            rows = columns["class"] == label
            key = f"{name}, {label}" if len(places) > 1 else str(label)
            curves[key] = {part: values[rows] for part, values in columns.items()}
    first = terms[places[0]]
    ax = _style.one_axes(ax)
    ax.axhline(0, color=_style.GREY, linewidth=1)
    for index, (name, curve) in enumerate(curves.items()):
        label = _style.short(name) if len(curves) > 1 else ""
        spread = curve["high"] - curve["effect"]
        _style.band(ax, curve["x"], curve["effect"], spread, _style.color(index), label, "-")
    knots = first.basis.knots
    ax.plot(knots, np.zeros(len(knots)), "|", color=_style.INK, transform=ax.get_xaxis_transform())
    words = f"s({first.variable})" if len(places) > 1 else f"{first.name}, edf {result.edf[first.name]:.2f}"
    return _style.finish(ax, first.variable, words)
