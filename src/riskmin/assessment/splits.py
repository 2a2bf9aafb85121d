"""The outer splits.

They are never stratified: that would hide how much the class shares vary from sample to sample, and the
interval would be far too narrow. They never divide a group, and they leave out rows without weight.
"""

import itertools
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from riskmin._names import check_count
from riskmin._types import Array
from riskmin.assessment.methods import MOST_FOLDS, check_method, default_method, settle_method
from riskmin.assessment.models import only_predicts, uses_groups
from riskmin.assessment.study import Study
from riskmin.data.horizon import horizon_splits
from riskmin.data.splits import dealt, forward_splits, held_out, read_splits
from riskmin.errors import RiskminError, setting

_BATES_ROUNDS = 40


class Split(NamedTuple):
    """The test sets of one fit, and its training rows. None stands for all other rows, to save memory.

    The `seen` rows, which it trains on and another split tests, show how stable the fits are.
    """

    tests: tuple[Array, ...]
    train: Array | None = None
    seen: Array | None = None

    def training_rows(self, study: Study) -> Array:
        if self.train is not None:
            return self.train
        used = study.sample.weights > 0
        for test in self.tests:
            used[test] = False
        return np.flatnonzero(used)


@dataclass(frozen=True)
class SplitPlan:
    """A method with its splits. For "bates", each round has `folds` single folds and then every pair.

    `change` is how far apart the two models are that score a seen row, as `crossing_factor` takes it.
    """

    method: str
    splits: list[Split]
    folds: int = 0
    change: float = 1.0


def make_plan(study: Study, method: str, cv: Any, random_state: Any) -> SplitPlan:
    """Choose the method where the caller has not, and split the rows for it."""
    check_method(method)
    rows = study.rows
    units = np.unique(study.sample.units[rows], return_inverse=True)[1]
    count = int(units.max()) + 1
    if count < 2:
        kind = "rows" if study.sample.groups is None else "groups"
        raise RiskminError(f"There is nothing to hold out: at least two {kind} with weight are needed.")
    if isinstance(cv, str):
        if cv != "loo":
            raise RiskminError(f"cv must be a count, a share, 'loo', a splitter or splits, not {cv!r}.")
        cv = count
    if (horizon := study.sample.horizon) is not None:
        return _horizon_plan(study, horizon, method, cv)
    if cv is not None and not isinstance(cv, Real):
        return _given_plan(study, method, cv)
    if (time := study.sample.time) is not None or method == "forward":
        return _forward_plan(rows, time, method, cv)
    minority = len(rows) - (0 if study.classes is None else np.bincount(study.truth[rows]).max())
    method, amount = settle_method(method, cv, default_method(len(rows), count, minority))
    generator = _generator(random_state)

    def partition(folds: int) -> list[Array]:
        fold = dealt(units, folds, generator)
        return [rows[fold == k] for k in range(folds)]

    if method == "holdout":
        size = min(max(round(amount * count), 2), count - 1)
        return SplitPlan(method, [Split((rows[held_out(units, size, generator)],))])
    if method == "corrected-t":
        amount = count if cv is None and count <= MOST_FOLDS else amount  # So few can spare only one.
        folds = min(int(amount), MOST_FOLDS, count)
        # Rounds whose folds are single groups would only repeat each other.
        rounds = [partition(folds) for _ in range(1 if folds == count else math.ceil(amount / folds))]
        if len(rounds) == 1 and all(map(only_predicts, study.estimators)):
            tests = rounds[0]
            splits = [Split((test,), seen=tests[place - 1]) for place, test in enumerate(tests)]
            # Two training sets differ by one fold each.
            return SplitPlan(method, splits, change=2 / (folds - 1))
        return SplitPlan(method, [Split((test,)) for tests in rounds for test in tests][: int(amount)])
    folds = int(amount if cv is not None else min(amount, count // 2 if method == "bates" else count))
    if folds > count:
        raise RiskminError(
            f"{setting('cv', folds)} is more folds than the {count} rows or groups: use fewer."
        )
    if method == "kfold":
        return SplitPlan(method, [Split((test,)) for test in partition(folds)])
    return _nested_plan(study, [partition(folds) for _ in range(_BATES_ROUNDS)])


def _forward_plan(rows: Array, time: Array | None, method: str, cv: Any) -> SplitPlan:
    if time is None:
        raise RiskminError(f"Forward splits need {setting('time')}: name the column that orders the rows.")
    if method not in ("auto", "forward", "holdout"):
        raise RiskminError(
            f"{setting('method', method)} shuffles the rows, so it cannot respect {setting('time')}: "
            f"use {setting('method', 'forward')} or {setting('method', 'holdout')}."
        )
    method, amount = settle_method(
        "forward" if method == "auto" and not isinstance(cv, float) else method, cv, ""
    )
    pairs = forward_splits(time[rows], *((1, amount) if method == "holdout" else (int(amount),)))
    return SplitPlan(method, [Split((rows[test],), rows[train]) for train, test in pairs])


def _horizon_plan(study: Study, horizon: float, method: str, cv: Any) -> SplitPlan:
    assert study.sample.time is not None
    if method not in ("auto", "forward", "holdout") or (method == "holdout" and cv is not None):
        raise RiskminError(
            f"With {setting('horizon')} the splits go forward in time, and it sets their length: use "
            f"{setting('method', 'forward')}, or {setting('method', 'holdout')} without a test share."
        )
    count = None if cv is None else check_count(f"With {setting('horizon')}, cv (the splits)", cv, 1)
    rows = study.rows
    pairs = horizon_splits(study.sample.time[rows], horizon, 1 if method == "holdout" else count)
    splits = [Split((rows[test],), rows[train]) for train, test in pairs]
    return SplitPlan("holdout" if method == "holdout" else "forward", splits)


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    elif random_state is not None and not isinstance(random_state, np.random.Generator):
        random_state = check_count("random_state", random_state, 0)
    return np.random.default_rng(random_state)


def _nested_plan(study: Study, rounds: list[list[Array]]) -> SplitPlan:
    units = study.sample.units
    if len(rounds[0]) < 3 or any(np.ptp(units[fold]) == 0 for folds in rounds for fold in folds):
        raise RiskminError("'bates' needs three folds or more, each with at least two rows or groups.")
    # The model without folds j and k serves twice: inside the outer fold j, and inside k.
    splits = [
        Split(tests) for folds in rounds for size in (1, 2) for tests in itertools.combinations(folds, size)
    ]
    return SplitPlan("bates", splits, len(rounds[0]))


def _given_plan(study: Study, method: str, cv: Any) -> SplitPlan:
    sample = study.sample
    pairs = read_splits(cv, sample.X, sample.y, sample.groups if uses_groups(cv) else None)
    splits = [_checked_split(study, *pair) for pair in pairs]
    splits = [split for split in splits if len(split.tests[0])]
    if not splits:
        raise RiskminError(
            "cv gives no test row with weight: pass at least one (train, test) pair that does."
        )
    tests = [split.tests[0] for split in splits]
    if method == "auto":
        overlap = np.bincount(np.concatenate(tests)).max() > 1
        method = "holdout" if len(splits) == 1 else "corrected-t" if overlap else "kfold"
    if (method == "holdout") != (len(splits) == 1):
        raise RiskminError(
            f"cv gives {len(splits)} split(s), but 'holdout' takes exactly one and the other methods "
            "take several: leave method at 'auto'."
        )
    if method != "bates":
        return SplitPlan(method, splits)
    rows = study.rows
    folds = int(np.searchsorted(np.cumsum([len(test) for test in tests]), len(rows))) + 1
    rounds = [tests[start : start + folds] for start in range(0, len(tests), folds)]
    if any(len(each) < folds or not np.array_equal(np.sort(np.concatenate(each)), rows) for each in rounds):
        raise RiskminError("'bates' needs folds that test every row once a round: use RepeatedKFold as cv.")
    return _nested_plan(study, rounds)


def _checked_split(study: Study, train: Array, test: Array) -> Split:
    used = study.sample.weights > 0
    train = train[used[train]]
    test = test[used[test]]
    if not len(train) or np.isin(test, train, kind="table").any():
        raise RiskminError(
            "Each split in cv needs training rows with weight, and none of them in its test set."
        )
    return Split((test,), train)


def places_in_time(study: Study, plan: SplitPlan) -> Array | None:
    """Return each row's place in time: by its time, or by position if all splits train on earlier rows."""
    if study.sample.time is not None:
        return np.argsort(np.argsort(study.sample.time, kind="stable"))
    ordered = len(plan.splits) > 1 and all(
        split.train is not None and split.train.max() < split.tests[0].min() for split in plan.splits
    )
    return np.arange(len(study.truth)) if ordered and study.sample.groups is None else None
