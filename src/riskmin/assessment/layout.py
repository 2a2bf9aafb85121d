"""An assessment as tables of text, for the screen, a notebook and the report."""

import html
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from riskmin.selection.metrics import kind_of

if TYPE_CHECKING:
    from riskmin.assessment.result import Assessment

Cells = list[list[str]]


def figure(value: float, digits: int = 4) -> str:
    """So many digits, but no exponent for the sizes that prices have."""
    text = f"{value:.{digits}g}"
    return f"{float(text):,.0f}" if 10**digits <= abs(float(text)) < 1e12 else text


def subgroup_name(value: Any) -> str:
    return "(missing)" if value is None else str(value)


def _with_interval(result: "Assessment | None") -> str:
    if result is None or math.isnan(result.estimate):
        return "-"
    if math.isnan(result.low):
        return f"{figure(result.estimate, 3)} (no interval)"
    return f"{figure(result.estimate, 3)} ({figure(result.low, 3)} to {figure(result.high, 3)})"


def metric_cells(result: "Assessment") -> Cells:
    """Return a header, and a line for each metric in each scope and for its baseline."""
    cells = [["metric", "estimate", f"{100 * result.level:g}% interval"]]
    for metric in result.metrics.values():
        named = [(each.scope, each) for each in metric.scopes()]
        if metric.last_period is not None:
            named.append(("of repeating the last period", metric.last_period))
        for words, each in named:
            ends = "-" if math.isnan(each.low) else f"{figure(each.low)} to {figure(each.high)}"
            estimate = "-" if math.isnan(each.estimate) else figure(each.estimate)
            cells.append([f"{each.metric} {words}".rstrip(), estimate, ends])
    return cells


def subgroup_cells(result: "Assessment") -> Cells:
    """Return a header, and a line for each subgroup."""
    checks = [name for name in ("calibration", "flagged") if name in result.checks]
    cells = [[result.by_column, "rows", kind_of(result.metric).words.replace("²", " squared"), *checks]]
    for value, part in result.by.items():
        figures = [part, *(part.checks.get(name) for name in checks)]
        cells.append([subgroup_name(value), f"{part.rows:,}", *map(_with_interval, figures)])
    return cells


def subgroup_remarks(result: "Assessment") -> list[str]:
    """Say what the columns of the subgroups mean, and which subgroups have no interval."""
    remarks = [
        f"{name.capitalize()} is {result.checks[name].target}."
        for name in ("calibration", "flagged")
        if result.by and name in result.checks
    ]
    for value, part in result.by.items():
        if math.isnan(part.estimate) and part.rows > 1:
            remarks.append(f"In {subgroup_name(value)!r}: {part.notes[0]}")
        elif math.isnan(part.low):
            remarks += part.notes
    return remarks


def as_lines(cells: Sequence[Sequence[str]]) -> list[str]:
    """Align the cells in columns. A line break in a name must not start a line of its own."""
    cells = [[" ".join(cell.splitlines()) for cell in line] for line in cells]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def as_html(cells: Sequence[Sequence[str]]) -> str:
    def row(line: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line) + "</tr>"

    body = "".join(row(line, "td") for line in cells[1:])
    return f"<table><thead>{row(cells[0], 'th')}</thead><tbody>{body}</tbody></table>"
