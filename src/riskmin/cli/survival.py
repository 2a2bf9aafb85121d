"""The job behind `riskmin kaplan-meier`, and the survival tables of `riskmin infer`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from riskmin.cli.after_inference import write_figure
from riskmin.errors import RiskminError
from riskmin.inference.estimates import probability
from riskmin.inference.formats import FORMATS, CellGrid
from riskmin.inference.product_limit import KaplanMeier, kaplan_meier
from riskmin.io.files import read_file
from riskmin.io.source import ReadOptions
from riskmin.tables.columns import read_columns
from riskmin.tables.roles import Roles, usable_rows
from riskmin.tables.sparse import SparseTable


@dataclass(frozen=True)
class SurvivalFlags:
    """What `riskmin infer` is asked of Cox's model. `curves` names a file of new rows."""

    test_hazards: bool = False
    transform: str | None = None
    curves: str | None = None
    times: list[float] | None = None
    band: str = "log"

    def check(self, has_formula: bool) -> None:
        if self.transform is not None and not self.test_hazards:
            raise RiskminError("A --transform is the scale of time in --test-hazards: add that.")
        if self.curves is None and (self.times is not None or self.band != "log"):
            raise RiskminError("--times and --band are for curves: name a file of new rows with --survival.")
        if self.curves is not None and not has_formula:
            raise RiskminError("--survival needs the model as a --formula, such as 'Surv(days, died) ~ age'.")


def parse_times(texts: Sequence[str] | None) -> list[float] | None:
    if not texts:
        return None
    try:
        return [float(time) for text in texts for time in text.split(",")]
    except ValueError:
        raise RiskminError(f"--times takes numbers, as in --times 90,365, not {','.join(texts)!r}.") from None


def estimate(path: str, options: ReadOptions, roles: Roles, groups: str | None, band: str) -> KaplanMeier:
    """Return the curves of a file's rows, with the notes on reading it."""
    if not roles.target or "event" not in roles.side:
        raise RiskminError("Name the column of times with --target, and that of events with --event.")
    table = read_file(path, options, [*roles.hints(), *filter(None, [groups])])
    if isinstance(table, SparseTable):
        raise RiskminError("A LIBSVM file has no column of events: give a table.")
    target = table.column(roles.target, "target")
    notes = list(table.notes)
    rows = usable_rows(table, target, {target: None}, roles, options, notes)
    rows.check_any(target)
    if rows.read[target].dtype != pl.Float64:
        raise RiskminError(f"{target!r} must hold times of follow-up as numbers: name another --target.")
    times = rows.read[target].to_numpy()
    options.codes(table).check({target: times})
    y, side = rows.with_events(times, target)
    labels = None
    if groups is not None:
        name = table.column(groups, "groups")
        labels = read_columns(rows.written, {name: None}, notes, options, [name])[name][1].cast(pl.String)
    curves = kaplan_meier(
        pl.Series(y[:, -2]),
        y[:, -1],
        labels,
        start=y[:, 0] if "start" in roles.side else None,
        strata=side.get("strata"),
        sample_weight=side.get("sample_weight"),
        band=band,
    )
    return replace(curves, notes=[*notes, *curves.notes])


def write_picture(curves: KaplanMeier, path: str) -> None:
    from matplotlib.figure import Figure

    from riskmin import plots

    figure = Figure(figsize=(6, 4), layout="constrained")
    plots.survival(curves, ax=figure.add_subplot())
    write_figure(figure, path)


def table_text(title: str, frame: pl.DataFrame, format: str | None = None) -> str:
    """Return curves, or the tests of hazards, as a table to print."""
    body = [[_cell(name, value) for name, value in row.items()] for row in frame.iter_rows(named=True)]
    return FORMATS[(format or "text").lower()](CellGrid(title, [[frame.columns], body], []))


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if name == "p_value":
        return probability(value)
    return f"{value:.10g}" if name in ("time", "at_risk", "events") else f"{value:.4f}"
