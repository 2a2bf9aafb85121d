"""What Cox's and the ordinal model share: rows that are coupled, and no regard for a common shift.

They are fitted with an intercept all the same, so that columns are centred and collinear ones found as for
any loss. Its slope is always 0. The curvature pins it, and the fitted model drops it.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.base import Loss
from riskmin.losses.curvature import Curvature
from riskmin.losses.risk import Risk

if TYPE_CHECKING:
    from riskmin.hypotheses.design import Design


class CoupledLoss(Loss):
    """It takes y as it is, and fits one score a row. `value` prices the raw scores of its risk's making."""

    _couples_rows = True

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        raise NotImplementedError(f"The {self.name!r} loss has no derivatives for a single row.")

    @abstractmethod
    def _bind(self, observed: Observed, total_weight: float) -> Risk: ...


class CoupledRisk(Risk):
    best_constant = 0.0
    only_side = 0.0

    def __init__(self, loss: Loss, observed: Observed, total_weight: float) -> None:
        super().__init__(loss, observed, total_weight)
        self.shape = observed.weights.shape
        self.outputs = 1

    def intercepts(self, scores: Array, fitted: Array) -> Array:
        return np.zeros(1)


class CoupledCurvature(Curvature, ABC):
    """A Hessian that is 0 along a common shift, plus vvᵀ/Σv with v = weights·values.

    That is still at most diag(v). It changes no Newton step but for the shift, which it holds still.
    """

    @abstractmethod
    def unpinned(self, change: Array) -> Array:
        """Return `times` for the risk's own Hessian."""

    @abstractmethod
    def unpinned_hessian(self, design: "Design", entries: Array) -> Array: ...

    def floored(self, share: float) -> Curvature:
        return self

    def times(self, change: Array) -> Array:
        shift = self.weights @ (self.values * change) / (self.typical or 1.0)
        return np.asarray(self.unpinned(change) + shift * self.values)

    def hessian(self, design: "Design", entries: Array) -> Array:
        sums = design.transposed(self.weights * self.values)[entries]
        return self.unpinned_hessian(design, entries) + np.outer(sums, sums / (self.typical or 1.0))
