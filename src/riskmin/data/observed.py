"""The container of checked rows. A package that needs more for each row adds fields in a subclass."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

from riskmin._names import check_count
from riskmin._types import Array, Matrix
from riskmin.data.features import Features
from riskmin.data.rows import ByRow
from riskmin.data.splits import Fold, k_folds, read_splits, renumbered, two_sided
from riskmin.errors import RiskminError


@dataclass(frozen=True)
class Observed(ByRow):
    """`offset` is added to each row's score. `groups` stay together in splits, and `time` orders them."""

    _by_row: ClassVar[tuple[str, ...]] = ("y", "weights", "offset", "groups", "strata", "time")
    y: Array
    weights: Array
    offset: Array | None = None
    groups: Array | None = None
    strata: Array | None = None
    time: Array | None = None

    @cached_property
    def observed(self) -> "Observed":
        """These six fields without those of a subclass, which makes them cheap to cut."""
        return Observed(self.y, self.weights, self.offset, self.groups, self.strata, self.time)

    def offset_of(self, rows: Array) -> Array | None:
        return None if self.offset is None else self.offset[rows]


@dataclass(frozen=True, kw_only=True)
class Data(Observed):
    """What a fit starts from: the rows of positive weight, and their `positions` among the `given` rows."""

    _by_row = (*Observed._by_row, "X", "positions", "coded")
    X: Matrix
    positions: Array
    given: int
    classes: Array | None = None
    levels: list[Any] | None = None  # Of an ordered Categorical whose order the loss ignores.
    order: list[Any] | None = None  # The classes from the lowest up, if the loss has a use for that.
    names: Array | None = None
    all_rows: "Data | None" = None  # As the caller gave them, if some have no weight.
    origin: Array | None = None  # A typical target, for `Task`.
    coded: Features | None = None  # A raw table as trees read it. X may be its one-hot encoding.

    def splits(self, cv: Any, seed: Any) -> list[Fold]:
        """Return the folds that a count, a splitter or a list stands for.

        A count gives shuffled ones, stratified for classes, that never divide a group. The caller's own
        splitter sees the caller's own rows, those without weight too.
        """
        if isinstance(cv, Integral):
            count = check_count("cv", cv, 2)
            folds = k_folds(count, self.y, self.groups, stratified=self.classes is not None, seed=seed)
        elif (everyone := self.all_rows) is None:
            folds = read_splits(cv, self.X, self.y, self.groups)
        else:
            folds = read_splits(cv, everyone.X, everyone.y, everyone.groups)
            folds = renumbered(folds, self.positions, self.given)
        if not (folds := two_sided(folds)):
            raise RiskminError(
                "cv gave no split with rows on both sides: pass a count, or a list (a generator runs out)."
            )
        return folds


@dataclass(frozen=True, kw_only=True)
class OutOfFold(Observed):
    """The `scores` that some `rows` got from models that had not seen them. A row may stand more than once.

    Probabilities and ranges are learned from these. `y` holds numbers, or the positions of classes. Rows
    `in_time` stand in the order of their times.
    """

    _by_row = (*Observed._by_row, "rows", "scores")
    rows: Array
    scores: Array
    in_time: bool
