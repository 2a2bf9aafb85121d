"""How many labelings a class can give n points, by theorem rather than by enumeration.

Up to the VC dimension the count is 2ⁿ. Beyond it the count grows only as a polynomial in n, which is why
fitting the training rows well starts to mean something.
"""

import math

from riskmin._names import check_count
from riskmin.errors import RiskminError
from riskmin.theory.base import HypothesisClass, check_class


def vc_dimension(cls: HypothesisClass) -> float:
    """Return the size of the largest set that a built-in class shatters: a whole number, or `math.inf`.

    Examples
    --------
    >>> from riskmin import theory
    >>> theory.vc_dimension(theory.Halfspaces(2)), theory.vc_dimension(theory.Sine())
    (3, inf)
    """
    dimension = check_class(cls)._dimension()
    if dimension is None:
        raise RiskminError(
            f"No theorem here gives the VC dimension of {type(cls).__name__}: "
            "find_shattered searches for a lower bound."
        )
    return dimension


def as_dimension(dimension: float | HypothesisClass) -> float:
    """Return a VC dimension that was given as a number or as a class."""
    if isinstance(dimension, HypothesisClass):
        return vc_dimension(dimension)
    return math.inf if dimension == math.inf else check_count("The VC dimension", dimension, 0)


def growth_function(cls: HypothesisClass, n: int) -> int:
    """Return the most labelings that a built-in class gives any `n` points.

    Examples
    --------
    >>> from riskmin import theory
    >>> [theory.growth_function(theory.Intervals(), n) for n in range(1, 6)]
    [2, 4, 7, 11, 16]
    """
    n = check_count("n", n, 0)
    count = 1 << n if n <= vc_dimension(cls) else cls._growth(n)
    if count is None:
        raise RiskminError(
            f"No formula here gives the growth function of {cls!r} at {n} points: "
            "sauer_bound gives an upper bound, and len(restriction(cls, points)) a lower one."
        )
    return count


def sauer_bound(n: int, dimension: float | HypothesisClass) -> int:
    """Return Σ C(n, k) over k ≤ `dimension`. No class of that VC dimension gives `n` points more labelings.

    Examples
    --------
    >>> from riskmin.theory import sauer_bound
    >>> sauer_bound(4, 3)
    15
    """
    n = check_count("n", n, 0)
    dimension = as_dimension(dimension)
    return 1 << n if n <= dimension else sum(math.comb(n, k) for k in range(int(dimension) + 1))


def cover_count(n: int, p: int) -> int:
    """Return how many labelings halfspaces give `n` points in general position in `p` coordinates.

    Examples
    --------
    >>> from riskmin.theory import cover_count
    >>> cover_count(4, 2)
    14
    """
    n = check_count("n", n, 0)
    p = check_count("p", p)
    return 2 * sauer_bound(n - 1, p) if n else 1
