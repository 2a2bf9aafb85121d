"""What a fit finds: a function from features to scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array, Matrix

_WORK_A_FEATURE = 100  # A guess for a function that does not say: dearer than a line, cheaper than a kernel.


class AdditiveTerms(NamedTuple):
    """The scores intercepts + expand(X)·coefficients, in which term j reads only the feature `sources[j]`.

    `means` are those of the terms over the training rows, if they are known.
    """

    expand: Callable[[Matrix], Matrix]
    coefficients: Array
    intercepts: Array
    sources: Array
    means: Array | None


class Function(ABC):
    """The base of all fitted functions. A subclass needs only `scores` to be blended and explained.

    >>> class Distance(Function):
    ...     def scores(self, X):
    ...         return np.linalg.norm(X, axis=1, keepdims=True)
    >>> Distance().scores(np.array([[3.0, 4.0]]))
    array([[5.]])
    """

    @abstractmethod
    def scores(self, X: Matrix) -> Array:
        """Return a row for each row of features, and a column for each output."""

    def terms(self) -> AdditiveTerms | None:
        """Return the function as a sum over single features, if it is one."""
        return None

    def work(self, width: int) -> float:
        """Return about how many multiplications it takes to score one row of so many features."""
        return _WORK_A_FEATURE * width

    def is_quick(self, X: Matrix) -> bool:
        """Say whether these rows take so little work that no thread would start, not even one of BLAS."""
        return False

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be read back from it."""
        return False


def in_blocks(scores: Callable[[Matrix], Array], X: Matrix, most_rows: int) -> Array:
    """Return the scores of X, of which at most so many rows are worked on at a time."""
    if X.shape[0] <= most_rows:
        return scores(X)
    return np.vstack([scores(X[rows]) for rows in slices(X.shape[0], most_rows)])
