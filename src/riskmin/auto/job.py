"""What all members of an automatic model share: the rows in an order of their own, and the splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.auto.targets import sampling_shares
from riskmin.data.features import Features
from riskmin.data.observations import observations, ranks
from riskmin.data.observed import Data
from riskmin.data.splits import Fold, consecutive, dealt, folds_of, forward_splits
from riskmin.errors import RiskminError, setting
from riskmin.losses.risk import Risk
from riskmin.model.stacking import joint_risk
from riskmin.selection.task import Task

FOLDS = 5

# All rows are tested up to the first count. Beyond it a share is, up to the last count.
_FEWEST_TESTED = 4000
_TESTED_SHARE = 0.2
_MOST_TESTED = 20_000

_LEAST_INFORMATIVE = 0.5  # Where one class crowds out the others, up to twice as many rows are tested.

# The share of a fold's luck that recurs in the other folds' losses: all of it where the options differ only
# in how much noise they fit, and none where they differ only in their bias.
_ECHO = 0.5


@dataclass(frozen=True)
class Job:
    """`data.X` and `levels` are those of the `features`, which have scores in place of any words.

    The `folds` test each row once, or with a time the later rows. Only the first of them, the `splits`, are
    needed to weigh the members. `signs` are the directions of monotone columns.
    """

    data: Data
    levels: Array
    signs: Array
    task: Task
    folds: list[Fold]
    seed: int

    @cached_property
    def splits(self) -> list[Fold]:
        data = self.data
        informative = 1.0 if data.classes is None else float(sampling_shares(data.y).mean())
        enough = np.clip(_TESTED_SHARE * len(data.y), _FEWEST_TESTED, _MOST_TESTED)
        enough /= max(informative, _LEAST_INFORMATIVE)
        before = np.cumsum([0, *(len(test) for _, test in self.folds[:-1])])
        needed = [fold for fold, done in zip(self.folds, before, strict=True) if done < enough]
        return [Fold(train, test[: int(enough)]) for train, test in needed]

    @cached_property
    def tested(self) -> Array:
        """The rows that the splits test, in the order of all held-out scores."""
        return np.concatenate([test for _, test in self.splits])

    @cached_property
    def split_of(self) -> Array:
        """The split of each of the `tested` rows."""
        return np.repeat(np.arange(len(self.splits)), [len(test) for _, test in self.splits])

    @cached_property
    def outputs(self) -> int:
        return sum(risk.outputs for risk in self.risks_of(self.tested))

    @property
    def features(self) -> Features:
        return Features(self.data.X, self.levels)

    @property
    def all_rows(self) -> Array:
        return np.arange(len(self.data.y))

    def risks_of(self, rows: Array, total_weight: float = 1.0) -> list[Risk]:
        """Return the risk of each subproblem on these rows alone. By default it is a sum, not a mean."""
        observed = self.data.observed.take(rows)
        parts = range(self.task.count(observed.y))
        return [self.task.risk(observed, part, total_weight, masked=True)[0] for part in parts]

    def fold_risks(self, train: Array) -> list[Risk]:
        """Return the mean risk of each subproblem on the `train` rows. All others stay, with no weight."""
        weights = self.data.weights * np.bincount(train, minlength=len(self.data.y))
        observed = replace(self.data.observed, weights=weights)
        parts = range(self.task.count(observed.y))
        return [self.task.risk(observed, part, float(weights.sum()), masked=True)[0] for part in parts]

    @cached_property
    def _test_risks(self) -> list[list[Risk]]:
        return [self.risks_of(test) for _, test in self.splits]

    def split_losses(self, scores: Sequence[Array]) -> Array:
        """Return the total loss of each split's test rows, given their scores."""
        return np.array([joint_risk(*pair)[0] for pair in zip(self._test_risks, scores, strict=True)])

    def choices(self, losses: Array) -> tuple[int, list[int]]:
        """Return the best option, and for each split the best without its own luck.

        `losses` are by option and split. Leaving a split's loss out is not enough, for the other folds' fits
        learned from its rows: where two folds agree by chance, each predicts the other well. So the split's
        loss has an echo in theirs, which is taken off. With a time, no two folds learn from each other.
        """
        totals = losses.sum(axis=1)
        best = int(totals.argmin())
        others = losses.shape[1] - 1
        if not others:
            return best, [best]
        echo = _ECHO * others / (len(self.folds) - 1) if self.data.time is None else 0.0
        return best, (totals[:, None] - (1 + echo) * losses).argmin(axis=0).tolist()


def _strata(data: Data) -> Array | None:
    """Return what the folds should share evenly: the classes, or the events."""
    if data.classes is not None:
        return data.y
    return data.y[:, -1].astype(int) if data.y.ndim > 1 else None


def distinguishing_columns(data: Data, words: Matrix | None) -> list[Array]:
    """Return all that tells one row from another."""
    beside = (data.offset, data.groups, data.strata, data.time)
    columns = [*data.X.T, *data.y.reshape(len(data.y), -1).T, *(each for each in beside if each is not None)]
    if words is not None:
        columns.append(words @ np.random.default_rng(0).random(words.shape[1]))
    return columns


def arrange(data: Data, words: Matrix | None, random: np.random.Generator) -> tuple[Array, Array]:
    """Return the rows that are observations, shuffled so that strata are evenly spread, and their weights."""
    chosen, weights = observations(distinguishing_columns(data, words), data.weights, random)
    order = np.arange(len(chosen))
    if (strata := _strata(data)) is not None:
        sizes = np.bincount(strata[chosen])
        places = np.concatenate([(np.arange(size) + random.random()) / max(size, 1) for size in sizes])
        order = np.argsort(strata[chosen], kind="stable")[np.argsort(places, kind="stable")]
    return chosen[order], weights[order] / weights.mean()


def random_folds(data: Data, random: np.random.Generator) -> list[Fold]:
    """Return folds of arranged rows that test every row once, and divide no group."""
    if data.groups is None:
        return folds_of(consecutive(len(data.y), FOLDS))
    groups = ranks(data.groups)
    if not groups.any():
        raise RiskminError(
            f"All rows are in one group: give two groups or more, or leave out {setting('groups')}."
        )
    return folds_of(dealt(groups, FOLDS, random))


def latest_periods(times: Array) -> list[Fold]:
    return forward_splits(times, FOLDS)[::-1]
