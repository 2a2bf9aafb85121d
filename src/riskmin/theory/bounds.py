"""Upper bounds on the 0-1 risk that hold for every member of a class at once, whatever the distribution.

Because they hold for every member, they hold for the one that training picked. The price is that they are
loose, and with few rows they exceed 1 and say nothing.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from riskmin._names import check_count, check_number
from riskmin.errors import RiskminError
from riskmin.theory.base import HypothesisClass
from riskmin.theory.counts import as_dimension


class Bound(float):
    """A number that the risk stays below with probability 1 − `delta`. Its text says if it is `vacuous`."""

    delta: float

    def __new__(cls, value: float, delta: float = 0.05) -> Self:
        bound = super().__new__(cls, value)
        bound.delta = delta
        return bound

    @property
    def vacuous(self) -> bool:
        """Whether it is 1 or more, which no error rate can exceed anyway."""
        return self >= 1

    def __repr__(self) -> str:
        return f"{self:.6g}" + " (vacuous)" * self.vacuous


def vc_bound(training_error: float, n: int, dimension: float | HypothesisClass, delta: float = 0.05) -> Bound:
    """Return Vapnik's bound on the 0-1 risk of any member of a class. It does not cover unbounded losses.

    With ε = 4·[d·(ln(2n/d) + 1) − ln(δ/4)]/n, it is training_error + (ε/2)·(1 + √(1 + 4·training_error/ε)).

    Parameters
    ----------
    training_error : float
        The share of the training rows that the member gets wrong.
    n : int
        The number of independent training rows. Unless it exceeds the dimension, the bound is infinite.
    dimension : int, math.inf or HypothesisClass
        The VC dimension d.
    delta : float
        The chance, over training sets, that the bound may fail.

    Examples
    --------
    >>> from riskmin.theory import vc_bound
    >>> vc_bound(0.1, 1000, 11, 0.05), vc_bound(0.1, 100, 11, 0.05)
    (0.469145, 2.08667 (vacuous))
    """
    error = check_number("training_error", training_error, 0, 1, closed=True)
    n = check_count("n", n)
    d = as_dimension(dimension)
    delta = check_number("delta", delta, 0, 1)
    if n <= d:
        return Bound(math.inf, delta)
    log_growth = d * (math.log(2 * n / d) + 1) if d else 0.0
    epsilon = 4 * (log_growth - math.log(delta / 4)) / n
    return Bound(error + epsilon / 2 * (1 + math.sqrt(1 + 4 * error / epsilon)), delta)


def rows_needed(
    gap: float, dimension: float | HypothesisClass, delta: float = 0.05, *, training_error: float = 0.0
) -> int:
    """Return the fewest rows at which `vc_bound` lies within `gap` of `training_error`.

    Examples
    --------
    >>> from riskmin.theory import rows_needed
    >>> rows_needed(0.37, 11, training_error=0.1)
    997
    """
    gap = check_number("gap", gap, 0, 1)
    d = as_dimension(dimension)
    if d == math.inf:
        raise RiskminError("No number of rows is enough at infinite VC dimension: use margin_bound instead.")

    def enough(n: int) -> bool:
        return vc_bound(training_error, n, d, delta) - training_error <= gap

    counts = range(1, 2**62)
    if not enough(counts[-1]):
        raise RiskminError(f"A gap of {gap:g} needs more than 10^18 rows: ask for a wider one.")
    return counts[bisect.bisect_left(counts, True, key=enough)]


@dataclass(frozen=True)
class StructuralChoice:
    """The result of `structural_risk_minimization`: one entry for each class, and the `best_index`."""

    models: list[Any]
    dimensions: list[float]
    training_errors: list[float]
    bounds: list[Bound]
    best_index: int

    @property
    def model(self) -> Any:
        """The fitted model with the least bound."""
        return self.models[self.best_index]

    def __str__(self) -> str:
        lines = ["VC dimension  training error  bound"]
        for index, bound in enumerate(self.bounds):
            chosen = "  <- chosen" * (index == self.best_index)
            lines.append(f"{self.dimensions[index]:12}  {self.training_errors[index]:14.4f}  {bound}{chosen}")
        return "\n".join(lines)


def structural_risk_minimization(
    learners: Sequence[Any], X: Any, y: Any, *, dimensions: Sequence[float] | None = None, delta: float = 0.05
) -> StructuralChoice:
    """Fit each of some nested classes, and choose the one with the least `vc_bound`.

    The classes share `delta` equally, so that all the bounds hold together. Ties go to the first.

    Parameters
    ----------
    learners : sequence of classifiers
        One for each class, listed before seeing the data.
    X, y : array-like
        The training rows, of two classes.
    dimensions : sequence, optional
        The VC dimension of each class. `Thresholds()` and `Intervals()` know their own.
    delta : float

    Examples
    --------
    >>> from riskmin import theory
    >>> X, y = theory.NoisyInterval().sample(2000, 0)
    >>> theory.structural_risk_minimization([theory.Thresholds(), theory.Intervals()], X, y).model
    Intervals()
    """
    if dimensions is None and not all(isinstance(learner, HypothesisClass) for learner in learners):
        raise RiskminError("Give dimensions, the VC dimension of each learner's class.")
    sizes = [as_dimension(size) for size in (learners if dimensions is None else dimensions)]
    if not sizes or len(sizes) != len(learners):
        raise RiskminError("Give at least one learner, and as many dimensions as learners.")
    if len(np.unique(y)) > 2:
        raise RiskminError("The VC bound is for two classes, but y has more values than that.")
    share = check_number("delta", delta, 0, 1) / len(sizes)
    models = [clone(learner).fit(X, y) for learner in learners]
    errors = [float(np.mean(model.predict(X) != np.asarray(y))) for model in models]
    bounds = [vc_bound(error, len(y), size, share) for error, size in zip(errors, sizes, strict=True)]
    return StructuralChoice(models, sizes, errors, bounds, int(np.argmin(bounds)))
