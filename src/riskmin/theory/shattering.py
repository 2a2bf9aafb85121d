"""Which labelings a class gives a set of points, found by asking it for each one.

The restriction of a class to n points is the set of labelings that its members give them. The class
shatters the points if that is all 2ⁿ. Every member that a class offers is run on the points before it
counts, so a "yes" never rests on the class's word.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskmin._names import check_count
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.theory._exact import as_points
from riskmin.theory.base import HypothesisClass, Member, check_class

Labeling = tuple[int, ...]
MAX_POINTS = 16


@dataclass(frozen=True, eq=False)
class Shattering:
    """Whether a class shatters some points, with the evidence. It is truthy if it does.

    Attributes
    ----------
    points : ndarray
        One point a row.
    members : dict
        If shattered, a checked member for each labeling; call it on points. Otherwise empty.
    counterexample : tuple or None
        If not shattered, a labeling that no member gives.
    """

    points: Array
    members: dict[Labeling, Member] = field(repr=False)
    counterexample: Labeling | None

    def __bool__(self) -> bool:
        return self.counterexample is None

    def __str__(self) -> str:
        if self:
            return f"Shattered: each of the {len(self.members):,} labelings has a checked member."
        return f"Not shattered: no member gives the labeling {self.counterexample}."


def checked_member(cls: HypothesisClass, points: Array, labeling: Labeling) -> Member | None:
    """Return a member that has been seen to give `labeling`, or None if the class has none."""
    member = cls.find_member(points, np.array(labeling, dtype=int))
    if member is None:
        return None
    name = f"{type(cls).__name__}.find_member"
    if not callable(member):
        raise RiskminError(f"{name} must return a function of the points or None, not {member!r}.")
    given = tuple(np.ravel(member(points)).tolist())
    if given != labeling:
        raise RiskminError(
            f"{name} was asked for the labeling {labeling} but its member gives {given}: "
            "return None where no member fits."
        )
    return member


def labelings(n: int) -> Iterator[Labeling]:
    """Yield all labelings of `n` points, counting up from all zeros."""
    return itertools.product((0, 1), repeat=n)


def enumerable(cls: HypothesisClass, points: Any, max_points: int) -> Array:
    """Return the points as a class is given them, unless there are too many."""
    array = as_points(points, check_class(cls)._columns()).copy()
    if len(array) > check_count("max_points", max_points):
        raise RiskminError(
            f"{len(array):,} points have 2^{len(array)} labelings, too many to enumerate: "
            f"the limit is {max_points} points, so give fewer or raise max_points."
        )
    array.flags.writeable = False
    return array


def restriction(cls: HypothesisClass, points: Any, *, max_points: int = MAX_POINTS) -> set[Labeling]:
    """Return the labelings that members of a class give some points, as tuples of 0 and 1.

    Parameters
    ----------
    cls : HypothesisClass
    points : array-like
        One point a row, or plain numbers for points on a line. Fractions are welcome.
    max_points : int
        More points than this are refused at once, since each one can double the work.

    Examples
    --------
    >>> from riskmin.theory import Thresholds, restriction
    >>> sorted(restriction(Thresholds(), [1, 2, 3]))
    [(0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1)]
    """
    array = enumerable(cls, points, max_points)
    found: list[Labeling] = [()]
    # A labeling is possible only if its start is, so the work follows the size of the answer, not 2ⁿ.
    for size in range(1, len(array) + 1):
        longer = ((*start, label) for start in found for label in (0, 1))
        found = [labeling for labeling in longer if checked_member(cls, array[:size], labeling) is not None]
    return set(found)


def shatters(cls: HypothesisClass, points: Any, *, max_points: int = MAX_POINTS) -> Shattering:
    """Decide whether a class gives some points every labeling. The arguments are those of `restriction`.

    Examples
    --------
    >>> from riskmin.theory import Intervals, shatters
    >>> print(shatters(Intervals(), [1, 2]).members[0, 1])
    1 where 1.5 ≤ x ≤ 2.5
    >>> print(shatters(Intervals(), [1, 2, 3]))
    Not shattered: no member gives the labeling (1, 0, 1).
    """
    array = enumerable(cls, points, max_points)
    members = {}
    for labeling in labelings(len(array)):
        member = checked_member(cls, array, labeling)
        if member is None:
            return Shattering(array, {}, labeling)
        members[labeling] = member
    return Shattering(array, members, None)


def find_shattered(
    cls: HypothesisClass, candidates: Any, *, max_points: int = 8, tries: int = 20, random_state: int = 0
) -> Shattering:
    """Search for a large shattered set. Its size is a lower bound on the VC dimension, and no more than that.

    Each try goes through the candidates in a random order, and keeps each that leaves the set shattered.

    Parameters
    ----------
    cls : HypothesisClass
    candidates : array-like
        The points to choose from, one a row.
    max_points : int
        The search ends at a set of this size.
    tries : int
    random_state : int

    Examples
    --------
    >>> import numpy as np
    >>> from riskmin.theory import Boxes, find_shattered
    >>> len(find_shattered(Boxes(2), np.random.default_rng(0).normal(size=(30, 2))).points)
    4
    """
    pool = as_points(candidates, check_class(cls)._columns())
    most = min(check_count("max_points", max_points), cls._dimension() or max_points, len(pool))
    rng = np.random.default_rng(check_count("random_state", random_state, 0))
    best = Shattering(pool[:0], {}, None)
    for _ in range(check_count("tries", tries)):
        kept: list[int] = []
        for index in rng.permutation(len(pool)):
            if len(best.points) == most:
                return best
            if result := shatters(cls, pool[[*kept, index]], max_points=max_points):
                kept.append(index)
                best = result if len(kept) > len(best.points) else best
    return best
