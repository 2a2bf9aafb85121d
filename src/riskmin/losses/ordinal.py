"""Ordinal regression: classes in an order, one score a row, and a threshold between every two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.errors import RiskminError
from riskmin.losses.coupled import CoupledLoss
from riskmin.losses.links import LOGIT, HeadKind
from riskmin.losses.risk import Risk
from riskmin.losses.thresholds import OrdinalRisk

NARROWEST = 1e-12  # The room given to a level that a fold lacks, so that its loss stays finite.


def _log_probabilities(raw: Array) -> Array:
    """Return each level's, from the log-odds of being above each threshold."""
    logs = np.zeros((len(raw), raw.shape[1] + 1))
    logs[:, :-1] += special.log_expit(-raw)
    logs[:, 1:] += special.log_expit(raw)
    logs[:, 1:-1] += np.log(-np.expm1(np.minimum(np.diff(raw, axis=1), -NARROWEST)))
    return logs


@dataclass(frozen=True)
class Ordinal(CoupledLoss):
    """The proportional odds model, P(y ≤ `loss_.levels`[k]) = σ(`thresholds_`[k] − f).

    Parameters
    ----------
    levels : sequence, optional
        The classes from the lowest to the highest. By default they are in the order of an ordered
        Categorical or a Polars Enum, or of their values if they are numbers.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["low", "low", "mid", "high", "mid", "high"]
    >>> rm.ERMClassifier(Ordinal(["low", "mid", "high"])).fit(X, y).predict([[0], [9]]).tolist()
    ['low', 'high']
    """

    name: ClassVar[str] = "ordinal"
    task: ClassVar[str] = "classification"
    link = LOGIT
    head = HeadKind.ORDERED
    levels: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if self.levels is None:
            return
        levels = np.asarray(self.levels, dtype=object)
        if levels.ndim != 1 or len(levels) < 2 or len(set(levels)) < len(levels):
            raise RiskminError(
                f"levels must list two or more classes, each once and the lowest first, not {self.levels!r}."
            )
        object.__setattr__(self, "levels", tuple(levels.tolist()))

    def value(self, y: Array, f: Array) -> Array:
        """Return each row's loss, for positions among the levels and the scores less each threshold."""
        return np.asarray(-_log_probabilities(f)[np.arange(len(y)), y])

    def _score(self, raw: Array) -> Array:
        return raw[:, 0] if raw.shape[1] == 1 else _log_probabilities(raw)

    def _bind(self, observed: Observed, total_weight: float) -> Risk:
        return OrdinalRisk(self, observed, total_weight)
