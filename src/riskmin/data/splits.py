"""Every way in which rows in memory are cut into folds.

| Folds | Made by | For |
|---|---|---|
| scikit-learn's | `k_folds` | tuning, text scores and `partial_effect` |
| dealt out | `dealt`, `held_out` | assessment, which must not stratify, and the automatic model's groups |
| dealt out by class | `dealt_by_class` | the probabilities of `SVC` |
| consecutive | `consecutive` | rows that are in a random order already |
| forward in time | `forward_splits`, and `horizon.py` | rows that have a time |
| the caller's | `read_splits` | a splitter or a list |

A *unit* is what no fold divides: a group, or else a row. Units are numbered from 0, with none unused.
"""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError, setting

# The earlier half is never tested: a model of fewer rows says little about the model of all.
_TESTED_SHARE = 0.5
_MOST_STRATIFIED_GROUPS = 200  # More balance the classes by themselves, and stratifying them is slow.


class Fold(NamedTuple):
    """The positions of the rows that one fit learns from, and of those that test it."""

    train: Array
    test: Array


def k_folds(
    count: int,
    y: Array,
    groups: Array | None,
    *,
    stratified: bool = False,
    shuffle: bool = True,
    seed: Any = None,
) -> list[Fold]:
    """Return folds that test every row once and divide no group. `stratified` ones share out y's labels."""
    from sklearn import model_selection

    units = len(y) if groups is None else len(np.unique(groups))
    if units < count:
        kind = "rows" if groups is None else "groups"
        raise RiskminError(
            f"{count} folds need {count} {kind}, but there are {units} (n_samples={len(y)}): "
            f"lower {setting('cv')}."
        )
    stratified = stratified and np.unique(y, return_counts=True)[1].max() >= count
    if groups is None:
        splitter = model_selection.StratifiedKFold if stratified else model_selection.KFold
    elif stratified and units <= _MOST_STRATIFIED_GROUPS:
        splitter = model_selection.StratifiedGroupKFold
    else:
        splitter = model_selection.GroupKFold
    return read_splits(splitter(count, shuffle=shuffle, random_state=seed), y, y, groups)


def dealt(units: Array, count: int, random: np.random.Generator) -> Array:
    """Return each row's fold, once the units are shuffled and dealt out to `count` folds in turn."""
    return np.asarray(random.permutation(units.max() + 1)[units] % count)


def dealt_by_class(y: Array, count: int, random: np.random.RandomState) -> Array:
    """Deal out the shuffled rows of one class after another. Unlike `k_folds` it takes any number of rows."""
    folds = np.empty(len(y), int)
    folds[np.lexsort((random.random(len(y)), y))] = np.arange(len(y)) % count
    return folds


def held_out(units: Array, size: int, random: np.random.Generator) -> Array:
    """Mark the rows of `size` random units."""
    return np.asarray(random.permutation(units.max() + 1)[units] < size)


def consecutive(rows: int, count: int) -> Array:
    """Return each row's fold, where each of `count` folds is a run of neighbours."""
    return np.arange(rows) * count // rows


def folds_of(numbers: Array) -> list[Fold]:
    """Return a fold for each of the distinct `numbers`, which tests the rows that have it."""
    return [
        Fold(np.flatnonzero(numbers != each), np.flatnonzero(numbers == each)) for each in np.unique(numbers)
    ]


def forward_splits(times: Array, count: int, share: float = _TESTED_SHARE) -> list[Fold]:
    """Cut the last `share` of the rows into at most `count` periods, each tested on all that came before it.

    Rows of one time stay together.
    """
    ordered = np.sort(times)
    later = ordered[ordered > ordered[0]]
    if not len(later):
        raise RiskminError("Forward splits need rows at two different times or more.")
    starts = len(times) - np.ceil(len(times) * share * np.arange(1, count + 1) / count - 1e-9).astype(int)
    cuts = np.unique(np.maximum(ordered[starts], later[0]))
    period = np.searchsorted(cuts, times, side="right") - 1
    return [Fold(np.flatnonzero(period < each), np.flatnonzero(period == each)) for each in range(len(cuts))]


def read_splits(cv: Any, X: Any, y: Array, groups: Array | None) -> list[Fold]:
    """Return the splits of a splitter or of a list, whose parts may be masks, as positions among all rows."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # The search notes it by name.
            warnings.filterwarnings("ignore", "The groups parameter is ignored by PredefinedSplit")
            try:
                if len(getattr(cv, "test_fold", y)) != len(y):
                    raise ValueError(f"it must have one entry for each of the {len(y)} rows.")
                cv = list(cv.split(X, y, groups))
            except ValueError as error:
                raise RiskminError(f"{type(cv).__name__} cannot split these rows: {error}") from None
    rows = np.arange(len(y))
    with suppress(IndexError, TypeError, ValueError):
        splits = [Fold(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in cv]
        if all(train.ndim == test.ndim == 1 for train, test in splits):
            return splits
    raise RiskminError(
        "cv must be a count, 'loo', a splitter, or a list of (train, test) pairs of positions below "
        f"{len(y)}: one split is [(train, test)]."
    )


def renumbered(folds: Iterable[Fold], kept: Array, rows: int) -> list[Fold]:
    """Return splits of so many `rows` as splits of those that are `kept`."""
    numbers = np.full(rows, -1)
    numbers[kept] = np.arange(len(kept))
    pairs = ((numbers[train], numbers[test]) for train, test in folds)
    return [Fold(train[train >= 0], test[test >= 0]) for train, test in pairs]


def two_sided(folds: Iterable[Fold]) -> list[Fold]:
    """Return the folds that have rows to learn from and rows to test."""
    return [fold for fold in folds if len(fold.train) and len(fold.test)]
