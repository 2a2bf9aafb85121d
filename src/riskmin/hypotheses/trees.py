"""Boosted trees as a hypothesis class. The package `trees` grows them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from riskmin._names import check_count, check_number
from riskmin.data.monotone import read_monotone
from riskmin.errors import RiskminError

_MOST_LEVELS = 8  # A row's leaf is one byte.


@dataclass(frozen=True)
class Trees:
    """A sum of symmetric trees, each a short Newton step on the loss. It takes gaps and categories as given.

    `alpha` is the strength of the ridge that draws each leaf towards its parent. Boosting is greedy, so the
    certificate is "unproven". A fitted `hypothesis_` has all defaults settled.

    Parameters
    ----------
    monotone : dict, optional
        1 for a column whose effect never falls and -1 for one whose effect never rises, by name or position.
        It holds everywhere, beyond the training range too.
    count : int, optional
        The number of trees. By default a `CV` estimator chooses it, and any other goes by the number of rows.
    depth : int, optional
        The questions that a tree asks, from 1 to 8. By default 6 to 8, by the number of rows.
    learning_rate : float, optional
        The share of each Newton step that is taken, up to 1. By default 0.06 to 0.35, by the number of rows.

    Examples
    --------
    >>> import numpy as np, riskmin as rm
    >>> X = np.arange(100.0)[:, None]
    >>> model = rm.ERMRegressor(hypothesis=Trees(monotone={0: 1})).fit(X, X[:, 0] >= 50)
    >>> model.predict([[-5], [500]]).round(1).tolist() == [0, 1], model.certificate_.status
    (True, 'unproven')
    """

    name: ClassVar[str] = "trees"
    monotone: Any = None
    _: KW_ONLY
    count: int | None = None
    depth: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "monotone", read_monotone(self.monotone))
        if self.count is not None:
            object.__setattr__(self, "count", check_count("The count of trees", self.count))
        if self.depth is not None:
            object.__setattr__(self, "depth", check_count("The depth of trees", self.depth))
            if self.depth > _MOST_LEVELS:
                raise RiskminError(f"The depth of trees must be at most {_MOST_LEVELS}, not {self.depth}.")
        if self.learning_rate is not None:
            object.__setattr__(self, "learning_rate", check_number("learning_rate", self.learning_rate, 0))
            if self.learning_rate > 1:
                raise RiskminError(f"learning_rate must be at most 1, not {self.learning_rate:g}.")
