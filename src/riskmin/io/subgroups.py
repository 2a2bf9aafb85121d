"""The column of a file that `by` names."""

import numpy as np
import polars as pl

from riskmin.assessment.sample import Subgroups
from riskmin.errors import setting
from riskmin.tables.columns import CellOptions, read_columns
from riskmin.tables.table import Table


def read_subgroups(table: Table, name: str, options: CellOptions) -> Subgroups:
    """Return the rows' labels as they are spelled, in the order of their numbers if all have one."""
    name = table.column(name, f"{setting('by')} column")
    labels = read_columns(table, {name: None}, [], options, [name])[name][1].cast(pl.String)
    distinct = labels.drop_nulls().unique().sort()
    numbers = distinct.cast(pl.Float64, strict=False)
    if not numbers.null_count():
        distinct = distinct[np.argsort(numbers.to_numpy(), kind="stable")]
    return Subgroups.of(labels.cast(pl.Enum(distinct)))
