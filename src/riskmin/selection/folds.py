"""Turn a `cv` argument into pairs of training and held-out rows."""

import warnings
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from riskmin._names import check_count
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.selection.inputs import Data
from riskmin.selection.notes import rare_class_notes

Fold = tuple[Array, Array]


def _default_splitter(count: int, data: Data, seed: Any) -> Any:
    from sklearn import model_selection

    groups = data.groups
    units, kind = (len(data.y), "rows") if groups is None else (len(np.unique(groups)), "groups")
    if units < count:
        raise RiskminError(
            f"{count} folds need {count} {kind}, but there are {units} (n_samples={len(data.y)}): "
            f"lower {setting('cv')}."
        )
    stratify = data.classes is not None and np.bincount(data.y).max() >= count
    if groups is None:
        splitter = model_selection.StratifiedKFold if stratify else model_selection.KFold
    else:  # Many groups balance the classes by themselves, and stratifying them is slow.
        splitter = (
            model_selection.StratifiedGroupKFold if stratify and units <= 200 else model_selection.GroupKFold
        )
    return splitter(count, shuffle=True, random_state=seed)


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
        splits = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in cv]
        if all(train.ndim == test.ndim == 1 for train, test in splits):
            return splits
    raise RiskminError(
        "cv must be a count, 'loo', a splitter, or a list of (train, test) pairs of positions below "
        f"{len(y)}: one split is [(train, test)]."
    )


def renumbered(folds: list[Fold], kept: Array, count: int) -> list[Fold]:
    """Return splits of `count` rows as splits of those that are `kept`."""
    numbers = np.full(count, -1)
    numbers[kept] = np.arange(len(kept))
    pairs = ((numbers[train], numbers[test]) for train, test in folds)
    return [(train[train >= 0], test[test >= 0]) for train, test in pairs]


def make_folds(cv: Any, data: Data, seed: Any) -> list[Fold]:
    """Return the folds. A count gives shuffled ones, stratified for classes, that never divide a group.

    The caller's own splitter sees the caller's own rows, those without weight too.
    """
    counted = isinstance(cv, Integral)
    seen = data if counted else data.all_rows or data
    cv = _default_splitter(check_count("cv", cv, 2), data, seed) if counted else cv
    folds = read_splits(cv, seen.X, seen.y, seen.groups)
    folds = folds if seen is data else renumbered(folds, data.positions, data.given)
    folds = [(train, test) for train, test in folds if len(train) and len(test)]
    if not folds:
        raise RiskminError(
            "cv gave no split with rows on both sides: pass a count, or a list (a generator runs out)."
        )
    return folds


def rare_classes(data: Data, folds: list[Fold]) -> list[str]:
    """Return a note on the classes that some fold cannot train on or that are fewer than the folds.

    Leave-one-out has no list of folds, and lacks only a class of one row.
    """
    if data.classes is None:
        return []
    rare = np.bincount(data.y) < min(len(folds) or 2, 10)
    for train, _ in folds:
        rare |= np.bincount(data.y[train], minlength=len(data.classes)) == 0
    return rare_class_notes(data.classes[rare])
