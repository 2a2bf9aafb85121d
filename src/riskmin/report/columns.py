"""The training table in a few figures."""

import numpy as np

from riskmin._types import Array
from riskmin.model.heads import HazardHead
from riskmin.monitoring.watching import Watch, number
from riskmin.profiles.profile import ColumnKind
from riskmin.report.figures import Grid
from riskmin.report.subject import Subject
from riskmin.tables.words import count

_COLUMNS_SHOWN = 30
_CLASSES_SHOWN = 8
_MIDDLE = (0.05, 0.5, 0.95)


def level_name(watch: Watch, column: int, code: float) -> str:
    """Return a value for a table, in which a category needs no quotes."""
    if watch.profile.kinds[column] != ColumnKind.CATEGORY:
        return watch.spelled(column, code)
    return watch.category(column, code) or "(rare categories)"


def target_sentence(subject: Subject) -> str:
    """Say how the target is distributed."""
    weights = subject.sample.weights
    if isinstance(subject.model.head, HazardHead):
        y = subject.follow_up[weights > 0]
        events = int(y[:, -1].sum())
        return (
            f"{events:,} of the {len(y):,} rows end in the event, and the others are censored. Half are "
            f"followed to {number(np.median(y[:, -2]))} and the longest to {number(y[:, -2].max())}, "
            f"in {subject.units}."
        )
    y = subject.sample.y
    if subject.classes:
        shares = [(weights @ (y == label) / weights.sum(), label) for label in subject.classes]
        shares.sort(key=lambda pair: -pair[0])
        listed = ", ".join(f"“{label}” in {share:.1%}" for share, label in shares[:_CLASSES_SHOWN])
        rest = f" It has {len(shares):,} classes in all." if len(shares) > _CLASSES_SHOWN else ""
        return f"The target, {subject.target}, is {listed} of the rows.{rest}"
    if y.ndim > 1:
        return f"Each row has {y.shape[1]} targets."
    y = y.astype(float)
    least, median, most = map(number, np.quantile(y[weights > 0], (0, 0.5, 1)))
    sentence = f"The target, {subject.target}, runs from {least} to {most}, with a median of {median}"
    if not subject.has_exposure:
        return f"{sentence} and a mean of {number(np.average(y, weights=weights))}."
    total = subject.exposure.sum()
    amount = float(weights @ y)
    rate = number(amount / total)
    return f"{sentence}. It totals {number(amount)} on an exposure of {number(total)}: a rate of {rate}."


def _cells(watch: Watch, column: int, known: Array) -> tuple[str, str]:
    """Return what is typical of a column, and how it varies."""
    if not len(known):
        return "–", "–"
    if watch.profile.kinds[column] == ColumnKind.CATEGORY:
        codes, rows = np.unique(known, return_counts=True)
        commonest = f"{level_name(watch, column, codes[rows.argmax()])} ({rows.max() / len(known):.0%})"
        return commonest, count(len(codes), "category", "categories")
    low, median, high = (
        watch.spelled(column, each) for each in np.quantile(known, _MIDDLE, method="nearest")
    )
    return median, f"{low} to {high}"


def columns_table(subject: Subject) -> Grid | None:
    if (columns := subject.columns) is None or not columns.order:
        return None
    lines: list[tuple[str, ...]] = []
    names = columns.watch.names()
    for column in columns.order[:_COLUMNS_SHOWN]:
        values = columns.values[:, column]
        gaps = np.isnan(values)
        missing = f"{gaps.sum():,} ({gaps.mean():.0%})" if gaps.any() else "none"
        lines.append((names[column], *_cells(columns.watch, column, values[~gaps]), missing))
    caption = (
        "Typical is the median or the commonest category, and a range holds the middle 90% of the values."
    )
    if len(columns.order) > _COLUMNS_SHOWN:
        caption += f" These are the first {_COLUMNS_SHOWN} columns, by their importance where that is known."
    if len(columns.rows) < np.count_nonzero(subject.sample.weights):
        caption += f" The figures are of {len(columns.rows):,} rows drawn at random."
    return Grid("Columns", ("Column", "Typical", "Range", "Missing"), lines, caption)
