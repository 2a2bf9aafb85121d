"""What a class of yes-or-no functions must offer for its capacity to be measured."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from riskmin._types import Array
from riskmin.errors import RiskminError

# A function from points, one a row, to a 0 or 1 for each.
Member = Callable[[Any], Any]


class HypothesisClass(ABC):
    """A set of functions from points to 0 and 1. Write `find_member` to define your own.

    Examples
    --------
    >>> from riskmin import theory
    >>> class Discs(theory.HypothesisClass):
    ...     "Discs about the origin."
    ...     def find_member(self, points, labels):
    ...         squares = (points**2).sum(axis=1)
    ...         limit = max(squares[labels == 1], default=-1)
    ...         if (squares[labels == 0] <= limit).any():
    ...             return None
    ...         return lambda new: (new**2).sum(axis=1) <= limit
    >>> sorted(theory.restriction(Discs(), [[1, 0], [0, 2]]))
    [(0, 0), (1, 0), (1, 1)]
    """

    @abstractmethod
    def find_member(self, points: Array, labels: Array) -> Member | None:
        """Return a function of the class that gives `points` these `labels`, or None if none does.

        `points` has one point a row, as floats, or as fractions where floats would round them. `labels`
        holds 0 and 1. The function is called on such an array, and what it returns is checked.
        """

    def _columns(self) -> int | None:
        """Return the number of coordinates of a point, or None if any will do."""
        return None

    def _dimension(self) -> float | None:
        """Return the VC dimension, where a theorem gives it."""
        return None

    def _growth(self, n: int) -> int | None:
        """Return the growth function beyond the VC dimension, where a theorem gives it."""
        return None


def check_class(cls: Any) -> HypothesisClass:
    """Return `cls` if it is a hypothesis class."""
    if isinstance(cls, HypothesisClass):
        return cls
    raise RiskminError(
        f"Expected a hypothesis class such as Intervals() or Halfspaces(2), not {cls!r}: "
        "for your own, pass an instance of a subclass of riskmin.theory.HypothesisClass."
    )
