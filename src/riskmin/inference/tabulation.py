"""`tabulate`: several regression tables side by side."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskmin._names import check_count, unknown
from riskmin.inference.estimates import Estimates
from riskmin.inference.formats import FORMATS, CellGrid
from riskmin.inference.labelling import check_labels, chosen_names, headed, readable
from riskmin.inference.result import Inference

_STARS = (0.1, 0.05, 0.01)
_LATEX_LINE = 90  # Characters of a footnote. LaTeX would widen the table to hold it on one line.


class Tabulated(str):
    """Text that a notebook shows as a table."""

    html: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self.html


def tabulate(
    results: Sequence[Estimates] | Mapping[str, Estimates] | Estimates,
    format: str = "text",
    *,
    keep: Sequence[str] | None = None,
    digits: int = 4,
    stars: bool = True,
    exponentiate: bool | Sequence[str] = False,
    labels: Mapping[str, str] | None = None,
) -> str:
    """Set several results side by side, with each standard error in brackets under its estimate.

    Their notes become footnotes.

    Parameters
    ----------
    results : list or dict
        Results of `regress`, `infer` or `partial_effect`, or their marginal effects. A dict's keys head the
        columns.
    format : {"text", "markdown", "html", "latex"}
    keep : list of str, optional
        The coefficients or whole terms to show, in this order.
    digits : int
        Significant digits.
    stars : bool
        Mark p-values under 0.1, 0.05 and 0.01.
    exponentiate : bool or list of str
        Show odds, rate or hazard ratios with their intervals: in all columns, or in those with these heads.
    labels : dict, optional
        Readable names for coefficients, outcomes and absorbed factors. A variable's label also serves its
        levels and its products.

    Examples
    --------
    >>> import riskmin as rm
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
    >>> table = rm.tabulate([rm.regress("y ~ x", data), rm.regress("y ~ log(x)", data)], "latex")
    >>> table.splitlines()[0]
    '\\\\begin{tabular}{lcc}'
    """
    if not isinstance(format, str) or format.lower() not in FORMATS:
        raise unknown("format", format, FORMATS)
    check_count("digits", digits)
    results = headed(results, "tabulate")
    labels = check_labels(labels)
    tables = list(results.values())
    ratios = _exponentiated(list(results), exponentiate)
    body = []
    for name in chosen_names(tables, keep):
        cells = [_cells(table, name, digits, stars, head in ratios) for head, table in results.items()]
        estimates, errors = zip(*cells, strict=True)
        body += [[readable(name, labels), *estimates], ["", *errors]]
    facts: list[Any] = [
        _facts(each, digits, labels) if isinstance(each, Inference) else [{}, {}, {}] for each in tables
    ]
    outcomes, effects, figures = (
        [
            [label, *(each.get(label, "") for each in part)]
            for label in {key: 0 for each in part for key in each}
        ]
        for part in zip(*facts, strict=True)
    )
    legend = _legend(results, ratios) + " * p < 0.1, ** p < 0.05, *** p < 0.01." * stars
    footnotes = _footnotes(results)
    if format.lower() == "latex":
        footnotes = [line for note in footnotes for line in textwrap.wrap(note, _LATEX_LINE)]
    grid = CellGrid(
        "", [[["", *map(str, results)], *outcomes], body, effects + figures], [legend, *footnotes]
    )
    table = Tabulated(FORMATS[format.lower()](grid))
    table.html = None if format.lower() in ("latex", "markdown") else FORMATS["html"](grid)
    return table


def _exponentiated(heads: list[str], exponentiate: Any) -> list[str]:
    if isinstance(exponentiate, bool | np.bool_):
        return heads * bool(exponentiate)
    chosen = list(exponentiate) if isinstance(exponentiate, list | tuple | set) else [exponentiate]
    for head in chosen:
        if head not in heads:
            raise unknown("column to exponentiate", head, map(str, heads))
    return chosen


def _legend(results: Mapping[str, Estimates], ratios: list[str]) -> str:
    if not ratios:
        return "Standard errors in brackets."
    levels = " or ".join(dict.fromkeys(f"{100 * results[head].level:g}%" for head in ratios))
    words = f"Exponentiated coefficients, with {levels} intervals in square brackets."
    if set(ratios) == set(results):
        return words
    return f"Standard errors in round brackets. {', '.join(map(str, ratios))}: {words}"


def _footnotes(results: Mapping[str, Estimates]) -> list[str]:
    """Give each note once, after the heads of its columns."""
    heads: dict[str, list[str]] = {}
    for head, table in results.items():
        for note in table.notes:
            heads.setdefault(note, []).append(str(head))
    return [
        f"{', '.join(some) if len(some) < len(results) else 'Note'}: {note}" for note, some in heads.items()
    ]


def _figure(value: float, digits: int) -> str:
    """No exponent, unless the number is tiny or huge."""
    if not math.isfinite(value):
        return str(value)
    size = math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{max(digits - 1 - size, 0)}f}" if -7 < size < 12 else f"{value:.{digits - 1}e}"


def _cells(table: Estimates, name: str, digits: int, stars: bool, ratio: bool) -> tuple[str, str]:
    if name not in table.names:
        return "", ""
    at = table.names.index(name)
    if not table._has_estimate(at):
        return table._absence(at), ""
    marks = "*" * sum(stars and table.p_value[at] < level for level in _STARS)
    if ratio:
        with np.errstate(over="ignore"):
            figures = np.exp([table.coef[at], table.low[at], table.high[at]])
        estimate, low, high = (_figure(each, digits) for each in figures)
        return estimate + marks, "[none]" if math.isnan(table.se[at]) else f"[{low}, {high}]"
    error = "none" if math.isnan(table.se[at]) else _figure(table.se[at], digits)
    return _figure(table.coef[at], digits) + marks, f"({error})"


def _facts(table: Inference, digits: int, labels: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return what stands above a column, its absorbed effects, and the figures below it."""
    fit = table._fit
    explained = table._explained() | table._further_figures()
    outcome = fit.data.outcome and readable(fit.data.outcome, labels)
    if outcome and fit.classes is not None and len(fit.classes) == 2:
        outcome += f" = {fit.classes[1]}"
    figures = {"model": fit.method, "standard errors": table._sandwich.description, "rows": f"{table.rows:,}"}
    if table.events is not None:
        figures["events"] = f"{table.events:,.10g}"
    return [
        {"": outcome} if outcome else {},
        {f"{readable(name, labels)} effects": "yes" for name in table._absorbed()},
        figures | {name: f"{value:.{digits}f}" for name, value in explained.items() if math.isfinite(value)},
    ]
