"""Rows that depend on each other in a way that the caller has not declared: in groups, or through time.

The error on a known patient's next visit and that on a new patient are both real, and the table does not say
which is wanted. So where it shows groups or a time, both figures are given, each under its name.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.assessment.result import Assessment
from riskmin.assessment.sample import Sample
from riskmin.assessment.study import Study
from riskmin.errors import RiskminError
from riskmin.tables.columns import as_floats, read_columns
from riskmin.tables.grouping import group_column, searched
from riskmin.tables.records import as_frame, has_names
from riskmin.tables.table import Table
from riskmin.tables.times import may_be_time, time_column

# The scope of the first figure, and that of the second. New splits change the estimate itself, whereas a
# fitted model has only one, and its interval changes.
Wording = dict[str, tuple[str, str]]
OF_SPLITS: Wording = {
    "groups": ("for a known {!r}", "for a new {!r}"),
    "time": ("within the period of {!r}", "for a later {!r}"),
    "copies": ("with copies of known rows", "without copies of known rows"),
}
OF_INTERVALS: Wording = {
    "groups": ("with each row as one draw", "with each {!r} as one draw"),
    "time": ("with each row as one draw", "with each stretch of {!r} as one draw"),
}


class Dependence(NamedTuple):
    """Its `kind` is "groups", "time" or "copies". `values` has each row's group, time or record."""

    kind: str
    column: str
    values: Array

    @classmethod
    def along(cls, kind: str, column: pl.Series) -> "Dependence":
        """Take a typed column. Its gaps are one more group, or come before all times."""
        if kind == "groups":
            return cls(kind, column.name, column.to_physical().rank("dense").fill_null(0).to_numpy())
        return cls(kind, column.name, as_floats(column.fill_null(strategy="min")))

    def declared(self, sample: Sample) -> Sample:
        if self.kind == "time":
            return replace(sample, time=self.values)
        return replace(sample, groups=np.unique(self.values, return_inverse=True)[1])


def dependences(table: Any, study: Study, features: Collection[str] | None = None) -> list[Dependence]:
    """Look for groups and a time in the table of a study's rows. The model may read only some `features`."""
    sample = study.sample
    if sample.time is not None or not has_names(table) or (frame := typed_columns(table)).is_empty():
        return []
    found = []
    used = frame if len(study.rows) == len(frame) else frame[study.rows]
    if sample.groups is None and (name := group_column(used)):
        found.append(Dependence.along("groups", frame[name]))
    if features is not None:
        used = used[[each.name for each in used if each.name in features or may_be_time(each)]]
    truth = study.truth[study.rows]
    target = truth.reshape(len(truth), -1)[:, 0] if study.classes is None else truth.astype(str)
    if name := time_column(used, target):
        found.append(Dependence.along("time", frame[name]))
    return found


def typed_columns(table: Any) -> pl.DataFrame:
    """Return the columns that can be read, with a meaningful index among them. The model may take others."""
    columns = []
    with suppress(RiskminError):
        written = Table(as_frame(_narrowed(table)))
        for name in written.frame.columns:
            with suppress(RiskminError):
                columns.append(read_columns(written, {name: None}, [])[name][1])
    return pl.DataFrame(columns)


def _narrowed(table: Any) -> Any:
    if nw.dependencies.is_pandas_dataframe(table):
        index = table.index
        if (any(index.names) or index.dtype.kind == "M") and not table.columns.isin(index.names).any():
            table = table.reset_index(allow_duplicates=True)
        return table.iloc[:, searched(list(map(str, table.columns)))]
    frame = as_frame(table)
    return frame[:, searched(frame.columns)]


def with_alternatives(
    result: Assessment,
    found: Sequence[Dependence],
    wording: Wording,
    allowing_for: Callable[[Dependence], Assessment],
) -> Assessment:
    """Name the scope of a result, and add the one that allows for each dependence."""
    if not found:
        return result
    alternatives = {}
    failures = []
    for each in found:
        scope = wording[each.kind][1].format(each.column)
        try:
            alternatives[each.kind] = scope, allowing_for(each)
        except ValueError as error:  # Another library's encoder may refuse a category that is new.
            failures.append(f"There is no figure {scope}, which may be much worse: {error}")

    def named(own: Assessment) -> Assessment:
        scope = " and ".join(dict.fromkeys(wording[each.kind][0].format(each.column) for each in found))
        others = {
            kind: replace(other[own.metric], scope=words, others=())
            for kind, (words, other) in alternatives.items()
        }
        return replace(own, scope=scope, alternatives=others, notes=own.notes + failures)

    return replace(named(result), others=tuple(map(named, result.others)))
