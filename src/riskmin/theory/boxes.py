"""Thresholds, intervals and boxes: classes that only compare coordinates.

If any member gives a labeling, the tightest one around the points labelled 1 does. On a line the member
with the fewest errors is found by one pass over the sorted rows, so these are also learners that minimize
the 0-1 loss exactly, which is what the VC bound and the error decomposition are usually stated for.
"""

import functools
import itertools
import math
from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from riskmin._names import check_count
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.theory._exact import ExactRows, as_labels, as_points, exact, show
from riskmin.theory.base import HypothesisClass


@dataclass(frozen=True)
class BoxIndicator:
    """The function that is 1 where `low` ≤ x ≤ `high` in every coordinate."""

    low: tuple[Fraction | float, ...]
    high: tuple[Fraction | float, ...]

    def __call__(self, points: Any) -> Array:
        return np.array(self.labels(exact(points, len(self.low))), dtype=int)

    def labels(self, rows: ExactRows) -> list[bool]:
        return [all(a <= x <= b for a, x, b in zip(self.low, row, self.high, strict=True)) for row in rows]

    def __str__(self) -> str:
        if math.inf in self.low:
            return "0 everywhere"
        names = ["x"] if len(self.low) == 1 else [f"x{index + 1}" for index in range(len(self.low))]
        return "1 where " + " and ".join(
            f"{show(low)} ≤ {name}" + ("" if high == math.inf else f" ≤ {show(high)}")
            for low, name, high in zip(self.low, names, self.high, strict=True)
        )


@functools.lru_cache(maxsize=64)
def _room(rows: ExactRows) -> list[Fraction]:
    """Return half the least step in each coordinate. A box can grow by that and take in no other point."""
    steps = [
        [b - a for a, b in itertools.pairwise(sorted(set(values)))] for values in zip(*rows, strict=True)
    ]
    return [min(column, default=Fraction(1)) / 2 for column in steps]


def _tightest_box(points: Any, labels: Any, columns: int, *, bounded: bool = True) -> BoxIndicator | None:
    rows = exact(points, columns)
    wanted = as_labels(labels, len(rows))
    ones = [row for row, label in zip(rows, wanted, strict=True) if label]
    if not ones:
        return BoxIndicator((math.inf,) * columns, (math.inf,) * columns)
    sides = list(zip(zip(*ones, strict=True), _room(rows), strict=True))
    box = BoxIndicator(
        tuple(min(values) - room for values, room in sides),
        tuple(max(values) + room if bounded else math.inf for values, room in sides),
    )
    return box if box.labels(rows) == wanted else None


@dataclass(frozen=True)
class Boxes(HypothesisClass):
    """Boxes with sides along the axes of `p` coordinates, 1 inside. The VC dimension is 2p.

    Parameters
    ----------
    p : int
        The number of coordinates.

    Examples
    --------
    >>> from riskmin.theory import Boxes, shatters
    >>> bool(shatters(Boxes(2), [[0, 1], [0, -1], [1, 0], [-1, 0]]))
    True
    """

    p: int

    def __post_init__(self) -> None:
        check_count("p", self.p)

    def find_member(self, points: Array, labels: Array) -> BoxIndicator | None:
        return _tightest_box(points, labels, self.p)

    def _columns(self) -> int:
        return self.p

    def _dimension(self) -> int:
        return 2 * self.p

    def _growth(self, n: int) -> int | None:
        return Intervals()._growth(n) if self.p == 1 else None


class _OnALine(HypothesisClass, ClassifierMixin, BaseEstimator):
    """A class whose members say 1 on one run of the sorted values, and its exact learner."""

    @abstractmethod
    def _best_run(self, totals: Array) -> tuple[int, int]:
        """Return the allowed (start, stop) with the largest totals[stop] − totals[start]."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find a member with the least weighted 0-1 loss. Its ends lie midway between values of X."""
        x = as_points(X, 1)[:, 0].astype(float)
        y = np.asarray(y)
        weights = np.ones(len(x)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        if y.shape != x.shape or weights.shape != x.shape:
            raise RiskminError(f"y and sample_weight need one value for each of the {len(x)} rows of X.")
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise RiskminError("Give at least one row with a positive weight, and no negative weights.")
        classes = np.unique(y)
        if len(classes) == 1 and classes[0] in (0, 1):
            classes = np.array([0, 1], dtype=y.dtype)  # A small sample may well miss one class.
        if len(classes) != 2 or (classes != classes).any():
            raise RiskminError(f"{self!r} tells two classes apart: give y two values, and none missing.")
        positive = y == classes[1]
        kept = weights > 0
        values, position = np.unique(x[kept], return_inverse=True)
        gains = np.bincount(position, np.where(positive, weights, -weights)[kept])
        start, stop = self._best_run(np.concatenate([[0.0], np.cumsum(gains)]))
        # Between neighbouring floats the middle rounds to one of them, and must not take in the lower.
        middles = np.maximum(values[:-1] / 2 + values[1:] / 2, np.nextafter(values[:-1], np.inf))
        cuts = np.concatenate([[-np.inf], middles, [np.inf]])
        self.classes_ = classes
        self.n_features_in_ = 1
        self.low_, self.high_ = (float(cuts[start]), float(cuts[stop])) if start < stop else (np.inf, np.inf)
        self.training_error_ = float(np.average(self.predict(x) != y, weights=weights))
        return self

    def predict(self, X: Any) -> Array:
        """Return the second class where `low_` ≤ x < `high_`, and the first elsewhere."""
        check_is_fitted(self)
        x = as_points(X, 1)[:, 0]
        return np.asarray(self.classes_[((self.low_ <= x) & (x < self.high_)).astype(int)])

    def _columns(self) -> int:
        return 1


class Thresholds(_OnALine):
    """The functions that are 1 from some point of the line onwards. The VC dimension is 1.

    It is also a scikit-learn classifier. `fit` sets `low_` (the threshold) and `training_error_`.

    Examples
    --------
    >>> from riskmin.theory import Thresholds
    >>> model = Thresholds().fit([1, 2, 3, 4], [0, 0, 1, 1])
    >>> model.low_, model.training_error_
    (2.5, 0.0)
    """

    def find_member(self, points: Array, labels: Array) -> BoxIndicator | None:
        return _tightest_box(points, labels, 1, bounded=False)

    def _best_run(self, totals: Array) -> tuple[int, int]:
        return int(totals.argmin()), len(totals) - 1

    def _dimension(self) -> int:
        return 1

    def _growth(self, n: int) -> int:
        return n + 1


class Intervals(_OnALine):
    """The functions that are 1 on one interval of the line. The VC dimension is 2.

    It is also a scikit-learn classifier. `fit` sets `low_`, `high_` and `training_error_`.

    Examples
    --------
    >>> from riskmin.theory import Intervals
    >>> model = Intervals().fit([1, 2, 3, 4], [0, 1, 1, 0])
    >>> model.low_, model.high_
    (1.5, 3.5)
    """

    def find_member(self, points: Array, labels: Array) -> BoxIndicator | None:
        return _tightest_box(points, labels, 1)

    def _best_run(self, totals: Array) -> tuple[int, int]:
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        return int(totals[: stop + 1].argmin()), stop

    def _dimension(self) -> int:
        return 2

    def _growth(self, n: int) -> int:
        return math.comb(n + 1, 2) + 1
