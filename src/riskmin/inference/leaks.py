"""Terms that would leak into a row: the time that the model explains, or another unit's past."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import polars as pl

from riskmin.errors import RiskminError
from riskmin.inference.expressions import FactorCode
from riskmin.inference.frames import typed

_FEWEST_UNITS = 3  # A category of two runs is more likely a before and an after.


def check_time_is_no_regressor(times: list[FactorCode], others: Iterable[FactorCode]) -> None:
    """Refuse a term of Cox's model that uses the time. The entry of `exit - entry` is known at the start."""
    *starts, time = times
    ends = time.columns_in(time.tree, _known_at_entry).difference(*(start.columns for start in starts))
    for other in others:
        for name in ends.intersection(other.columns):
            raise RiskminError(
                f"{other.label} uses {name!r}, the time that the model explains. It would hold each row's "
                "final time from the start, and not an effect that changes with time: leave it out. To let "
                "a category's hazard change freely, make it a stratum, after a |. For an effect that "
                "changes, cut the rows into Surv(start, stop, event) and use the start."
            )


def _known_at_entry(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div):
        return [node.right]
    if isinstance(node, ast.Compare):
        return list(ast.iter_child_nodes(node))
    return []


def lies_in_runs(category: pd.Series) -> bool:
    """Say whether each level's rows lie together, as those of a unit do in a panel."""
    codes = category.cat.codes
    levels = codes.nunique()
    return bool(_FEWEST_UNITS <= levels == (codes.diff() != 0).sum())


def check_window_stays_in_unit(expression: FactorCode, units: list[str], columns: Mapping[str, Any]) -> None:
    """Refuse a window that runs down the whole table, if the `units` say that it may be a panel.

    Nothing tells a panel's firms from the months of one series, unless a date rises through the table.
    """
    if units and not any(map(_is_clock, columns.values())):
        unit = "group" if units[0] == "groups" else units[0]
        raise RiskminError(
            f"{expression.label} reads earlier rows of the table, so the first row of one {unit} would "
            f"take the last of another. In a panel name the unit, as in lag(x, by={unit}) or "
            f"x.groupby({unit}).diff(). If the table is one series, write lag(x, by=None)."
        )


def _is_clock(column: Any) -> bool:
    is_date = (
        column.dtype in (pl.Date, pl.Datetime) if isinstance(column, pl.Series) else column.dtype.kind == "M"
    )
    return bool(is_date and (times := typed(column)).is_monotonic_increasing and times.is_unique)
