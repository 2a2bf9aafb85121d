"""One subproblem on partitioned rows: all that its solver knows without asking."""

from dataclasses import dataclass

import numpy as np

from riskmin._types import Array
from riskmin.penalties.regularizer import Regularizer


@dataclass(frozen=True)
class PartitionedSubproblem:
    """Subproblem `part` at one alpha, on the folds `training`, whose weights add up to `weight`.

    Coefficients are kept flat, and `shape` unfolds them. `sizes` are the mean squares of their columns.
    `null_risk` is about that of the intercept alone, and `width` is how far kinks are rounded at first.
    """

    training: tuple[int, ...]
    part: int
    weight: float
    rows: int
    shape: tuple[int, ...]
    penalty: Regularizer
    sizes: Array
    null_risk: float
    width: float
    quadratic: float | None  # The box's own, if the loss has one.

    def address(self, *vectors: Array) -> tuple[tuple[int, ...], int, Array]:
        """Return the first arguments of any question."""
        return self.training, self.part, np.reshape(vectors, (len(vectors), *self.shape))
