"""The sign that a table's rows come in groups, such as the visits of one patient."""

import functools
import re
from collections.abc import Callable, Sequence

import polars as pl

from riskmin.errors import setting
from riskmin.tables.identifiers import COUNTER_NAME, ID_NAME

_GROUP_NAME = re.compile(
    r"(subject|patient|participant|person|individual|respondent|household|firm|company|school|cluster|animal"
    r"|customer|client|user|hospital|clinic|donor|speaker|device|store)([\W_]?(id|no|nr|number|code|name))?",
    re.IGNORECASE,
)
# With fewer groups, a column is more likely a treatment, and gives too few for a split.
_FEWEST_GROUPS = 10
_CROWDED = 0.3  # Of the rows. With so many at one value, a `status_id` is a code and names no subjects.
# The search for a panel looks at pairs of columns, so it stops at this many.
_COLUMNS_SEARCHED = 100
_FIRST_ROWS = 100  # Nearly every column of measurements shows a fraction among these.


def searched(names: Sequence[str]) -> list[int]:
    """Return the places of the columns in which groups are looked for."""
    return [
        place
        for place, name in enumerate(names)
        if place < _COLUMNS_SEARCHED or _GROUP_NAME.fullmatch(name) or ID_NAME.search(name)
    ]


def group_column(frame: pl.DataFrame) -> str | None:
    """Return the first column of a typed frame that seems to name subjects with several rows each."""
    columns = [frame.to_series(place) for place in searched(frame.columns)]
    levels = functools.cache(lambda name: frame[name].n_unique())
    for column in filter(_holds_labels, columns):
        if _FEWEST_GROUPS <= levels(column.name) <= len(column) / 1.5:
            others = [each for each in columns if each.name != column.name and levels(each.name) > 1]
            if _names_groups(column, others, levels):
                return column.name
    return None


def group_notes(frame: pl.DataFrame) -> list[str]:
    if (name := group_column(frame)) is None:
        return []
    return [
        f"{name!r} seems to name groups of rows. If you will predict for new ones, "
        f"{setting('groups')} tunes the model for that."
    ]


def _holds_labels(column: pl.Series) -> bool:
    if column.dtype != pl.Float64:
        return column.dtype == pl.Enum
    return not ((column.head(_FIRST_ROWS) % 1 != 0).any() or (column % 1 != 0).any())


def _names_groups(column: pl.Series, others: Sequence[pl.Series], levels: Callable[[str], int]) -> bool:
    rows = len(column)
    groups = levels(column.name)

    def pairs(other: pl.Series) -> int:
        return pl.DataFrame([column, other]).n_unique()

    def holds_together() -> bool:
        """Its rows stand together, or they share another column's value, as a chick's share its diet."""
        shared = (pairs(other) == groups for other in others if levels(other.name) < groups)
        return column.rle_id()[-1] + 1 == groups or any(shared)

    if ID_NAME.search(column.name):
        largest = column.drop_nulls().unique_counts().to_numpy().max()
        is_code = largest > _CROWDED * column.count() and not _GROUP_NAME.fullmatch(column.name)
        return groups <= column.count() / 1.5 and not is_code  # Its gaps are no group.
    if _GROUP_NAME.fullmatch(column.name):
        # Years of `school` and the size of a `household` heap up at a few values, as groups do not.
        even = column.unique_counts().to_numpy().max() <= 3 * rows / groups + 3
        return column.dtype == pl.Enum or even or holds_together()
    # A panel: each subject is seen once on each of a few occasions, too regularly for chance.
    occasions = (other for other in others if rows <= groups * levels(other.name) <= 1.5 * rows)
    return (
        not COUNTER_NAME.fullmatch(column.name)
        and any(pairs(other) == rows for other in occasions)
        and holds_together()
    )
