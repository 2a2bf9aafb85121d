"""The column to predict: numbers or classes, and how its labels were spelled."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.tables import limits
from riskmin.tables.cells import as_text, spelled, without
from riskmin.tables.columns import Reading
from riskmin.tables.words import category_key, match_names, quoted, tidy, value_key

TASKS = ("classification", "regression")

# Whole numbers with up to this many values are guessed to be classes. Up to the second figure, we say so.
_FEW_VALUES = 10
_DOUBTFUL_VALUES = 30
_RECURRING = 10  # A word that stands so often among a few codes is one of them.


@dataclass(frozen=True)
class Origin:
    """What a model remembers of its training file, so that later files are read and answered alike."""

    target: Reading
    labels: tuple[str, ...] = ()  # The spelling of each of `classes_`.
    first_index: int | None = None  # In a LIBSVM file.
    metric: str | None = None
    side: dict[str, Reading] = field(default_factory=dict)  # By role, as in `Roles`.
    positive: int | None = None  # The position of the class of interest.
    indices: Array | None = None  # Of each feature, if a LIBSVM file leaves most numbers unused.
    screened: bool = False  # Whether a number like a code for "missing" is refused in the target.

    def place_of(self, text: str, option: str) -> int:
        """Return the position of the class that the user spelled so."""
        keys = [category_key(label, self.target.match_case) for label in self.labels]
        if (key := category_key(text, self.target.match_case)) not in keys:
            found = f"its classes are {quoted(self.labels, 12)}" if keys else "it holds numbers, not classes"
            raise RiskminError(
                f"{setting(option)} names {text!r}, which {self.target.name!r} lacks: {found}."
            )
        return keys.index(key)

    def feature_numbers(self, width: int) -> Sequence[int]:
        """Return the LIBSVM index of each of the model's features."""
        first = self.first_index or 0
        return range(first, first + width) if self.indices is None else self.indices.tolist()


def guess_task(column: pl.Series, notes: list[str]) -> str:
    """Return the task that a target without gaps suggests, with a note where the other is plausible."""
    if column.dtype != pl.Float64:
        return "classification"
    distinct = column.n_unique()
    if distinct == 2:
        return "classification"
    if distinct > min(_DOUBTFUL_VALUES, len(column) / 3) or (column % 1 != 0).any():
        return "regression"
    task, other = TASKS if distinct <= _FEW_VALUES else TASKS[::-1]
    notes.append(
        f"{column.name!r} takes {distinct} whole values, read as "
        f"{'classes' if task == 'classification' else 'numbers'}; {setting('task', other)} says otherwise."
    )
    return task


def has_class_in_words(written: pl.Series, reading: Reading, read: pl.Series) -> bool:
    """Say whether a word recurs among a few codes, as U does among grades, and so is no stray cell."""
    if written.dtype != pl.String or reading.kind != "number" or read.drop_nulls().n_unique() > _FEW_VALUES:
        return False
    words = as_text(without(written, reading.missing)).filter(read.is_null()).drop_nulls()
    return bool((words.unique_counts() >= _RECURRING).any())


def check_target(column: pl.Series, task: str) -> None:
    """Refuse a target without gaps that cannot serve its task."""
    name = column.name
    distinct = column.n_unique()
    if column.dtype == pl.Datetime:
        raise RiskminError(f"The target {name!r} holds dates: predict a number, such as days until then.")
    if distinct == 1 and task == "classification":
        raise RiskminError(
            f"The target {name!r} is constant, with only one class, {quoted(spelled(column.head(1)))}: "
            "add rows with another value."
        )
    if task != "classification" and column.dtype != pl.Float64:
        labels = quoted(column.unique(maintain_order=True), 3)
        raise RiskminError(
            f"The target {name!r} holds text ({labels}), and {task} needs numbers: "
            f"use a loss for classes, or another {setting('target')}."
        )
    if task == "classification" and (distinct > limits.CLASSES or distinct > max(10, len(column) / 2)):
        raise RiskminError(
            f"The target {name!r} has {distinct:,} classes in {len(column):,} rows, and the limit is "
            f"{limits.CLASSES} with two rows each on average: merge classes, or use numbers and regression."
        )


def class_values(column: pl.Series, whole: bool | None = None) -> Array:
    """Return a column of classes as an estimator takes them: integers where they are `whole`, else text."""
    if isinstance(column.dtype, pl.Enum):
        return np.array(column.dtype.categories.to_list(), dtype=str).take(column.to_physical().to_numpy())
    if whole is None:
        whole = bool(((column % 1 == 0) & (column.abs() < 2**53)).all())
    return column.to_numpy().astype(np.int64) if whole else spelled(column).to_numpy().astype(str)


def spellings(y: Array, written: pl.Series) -> tuple[str, ...]:
    """Return the commonest spelling of each class, in the order of `classes_`."""
    tally = pl.DataFrame({"class": y, "text": spelled(written)}).group_by("class", "text").len()
    commonest = dict(tally.sort("len", "text", descending=[False, True]).select("class", "text").iter_rows())
    return tuple(tidy(commonest[value]) for value in sorted(commonest))


def known_classes(column: pl.Series, classes: Array, reading: Reading) -> Array:
    """Return a new file's labels as the model's own classes. Others are left as they are."""
    if column.dtype == pl.Float64 and classes.dtype.kind in "iuf":
        y = column.to_numpy()
        y = y.astype(classes.dtype) if (y == y.astype(classes.dtype)).all() else y
    else:
        labels, codes = np.unique(class_values(column, whole=False), return_inverse=True)
        own = {category_key(str(value), reading.match_case): value for value in classes.tolist()}
        keys = [category_key(label, reading.match_case) for label in labels.tolist()]
        same = match_names(keys, own, key=value_key)
        y = np.array([own[same[key]] if key in same else labels[at] for at, key in enumerate(keys)])[codes]
    if not set(np.unique(y).tolist()) & set(classes.tolist()):
        raise RiskminError(
            f"{column.name!r} has the labels {quoted(np.unique(y))}, but the model knows {quoted(classes)}: "
            "spell them as in training."
        )
    return y
