"""A regularizer is a penalty bound to columns. It is all that a solver knows of the penalty.

Its operations take θ flattened, intercept first. A correlation is minus the risk's gradient in θ.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from riskmin._types import Array

_JITTERS = 10.0 ** np.arange(-14, 8, 3)  # Tried in turn on the diagonal, until a matrix can be factored.


class Quadratic(NamedTuple):
    """gradientᵀd + ½dᵀ·hessian·d, for a step d from `theta`.

    It is solved to `tolerance`, or until `expired()`. A caller that only ever adds columns to it may pass
    the same `memory` each time.
    """

    hessian: Array
    gradient: Array
    theta: Array
    tolerance: float
    expired: Callable[[], bool]
    memory: dict[str, Any] | None = None


def solve_definite(matrix: Array, added: Array, vector: Array) -> Array:
    """Solve (matrix + diag(added))·x = vector, with as little more on the diagonal as rounding demands."""
    diagonal = np.abs(matrix.diagonal()) + added + 1e-300
    for excess in _JITTERS:
        system = matrix.copy()
        system.ravel()[:: len(system) + 1] = diagonal * (1 + excess)
        _, solution, failed = lapack.dposv(system.T, vector, lower=True, overwrite_a=True)
        if not failed:
            return np.asarray(solution)
    return np.asarray(vector / diagonal)


class Regularizer:
    """½Σ curvatureⱼ·θⱼ², to which a subclass that is not `smooth` adds kinks or bounds.

    Among equally good fits, the one with the least norm of θ times `scales` is chosen.
    """

    smooth = True

    def __init__(self, curvature: Array, scales: Array | None = None) -> None:
        self.curvature = curvature
        self.scales = scales

    @property
    def selectable(self) -> Array:
        """Marks the entries that a kink can hold at exactly 0."""
        return np.zeros(len(self.curvature), bool)

    @property
    def free(self) -> Array:
        """Marks the entries that it does not see."""
        return np.asarray(self.curvature == 0)

    def loose(self, theta: Array, correlation: Array) -> Array:
        """Marks entries with no penalty and no bound in the way, where a dual point has no correlation."""
        return self.free

    @property
    def is_ridge(self) -> bool:
        """Whether it is smooth, and only the intercept is free."""
        return self.smooth and bool(self.curvature[1:].all())

    def inverse_curvature(self) -> Array:
        """Return one over each entry's curvature, and 0 for the intercept and for those without any."""
        rest = self.curvature[1:]
        return np.append(0.0, np.divide(1, rest, out=np.zeros(len(rest)), where=rest > 0))

    def scaled(self, alpha: float, outputs: int = 1) -> "Regularizer":
        """Return alpha times this, for coefficients with `outputs` scores a row."""
        return Regularizer((alpha * self.curvature).repeat(outputs))

    def take(self, entries: Array | slice) -> "Regularizer":
        """Return this for some entries, which must be `whole` blocks."""
        return Regularizer(self.curvature[entries])

    def whole(self, entries: Array) -> Array:
        """Return increasing entries with the others of their blocks, which enter and leave as one."""
        return entries

    def in_use(self, theta: Array) -> Array:
        """Return the entries that are not held at 0, in `whole` blocks. θ may have a column a class."""
        nonzero = theta != 0 if theta.ndim == 1 else theta.any(axis=1)
        return self.whole(np.flatnonzero(nonzero | ~self.selectable))

    def moving(self, theta: Array) -> Array:
        """Return the entries that are on no kink and no bound."""
        return self.in_use(theta)

    def clip(self, theta: Array) -> Array:
        """Return the nearest point within the bounds. θ may have a column a class."""
        return theta

    def emptied(self) -> "Regularizer":
        """Return what an endless alpha makes of this, for the entries that are then `in_use`."""
        return self

    def stiffened(self, curvature: Array) -> "Regularizer":
        """Return this with a ridge added."""
        return Regularizer(self.curvature + curvature)

    def centred(self, theta: Array) -> Array:
        """Return coefficients by column and class, less each column's mean where that costs nothing."""
        shiftable = ~self.selectable.reshape(theta.shape)
        return np.asarray(theta - shiftable * theta.mean(axis=1, keepdims=True))

    def value(self, theta: Array) -> float:
        return float((self.curvature * theta) @ theta) / 2

    def gradient(self, theta: Array) -> Array:
        """Return the gradient, to which a kink at θ adds nothing."""
        return np.asarray(self.curvature * theta)

    def slope(self, theta: Array, step: Array) -> float:
        """Return the derivative along `step` on arriving at θ."""
        return float((self.curvature * theta) @ step)

    def descent(self, theta: Array, gradient: Array, step: Array) -> float:
        """Return the gain that a step promises, to first order in the risk and in the smooth part."""
        return -float((gradient + self.curvature * theta) @ step)

    def kinks(self) -> Array:
        """Return the slope on either side of 0 that each entry has by itself, as under a lasso."""
        return np.zeros(len(self.curvature))

    def dual_norms(self, correlations: Array) -> Array:
        """Return the least alpha that holds each entry's block at 0, or 0 if it is not `selectable`.

        Entries run along the first axis.
        """
        return np.zeros_like(correlations)

    def shrinkage(self, theta: Array, correlation: Array) -> float:
        """Return the largest factor ≤ 1 that brings the penalized entries into the conjugate's domain."""
        return 1.0

    def slack(self, theta: Array, correlation: Array) -> float:
        """Return value + conjugate − correlation·θ over all but the loose entries: their share of the gap."""
        curved = self.curvature > 0
        mismatch = (correlation - self.curvature * theta)[curved]
        return float(mismatch @ (mismatch / self.curvature[curved])) / 2

    def proximal_step(self, model: Quadratic, damping: Array) -> Array:
        """Return the step that minimizes this plus the model, with `damping` on its Hessian's diagonal."""
        slope = model.gradient + self.curvature * model.theta
        return -solve_definite(model.hessian, self.curvature + damping, slope)

    def proximal_path(self, model: Quadratic, alphas: Array) -> Array:
        """Return the minimizer of alpha times this plus the model, for each alpha. The model is used up."""
        hessian = model.hessian[:, : len(model.theta)]
        target = hessian @ model.theta - model.gradient
        return np.array([solve_definite(hessian, alpha * self.curvature, target) for alpha in alphas])

    def coordinate_step(
        self, columns: tuple[Any, ...], gradient: Array, theta: Array, damping: Array, accuracy: float
    ) -> tuple[Array, Array]:
        """Return `proximal_step` and its change in the scores, for a Hessian that is given by sparse columns.

        `columns` are the `hessian` of `_loops.column_lasso.descend`. A smooth one needs no such.
        """
        raise NotImplementedError


class KernelNorm(Regularizer):
    """½βᵀKβ, a ridge in the kernel's own inner product. Its two blocks are the intercept and all of β."""

    def __init__(self) -> None:
        super().__init__(np.array([0.0, 1.0]))

    def scaled(self, alpha: float, outputs: int = 1) -> Regularizer:
        return self

    def centred(self, theta: Array) -> Array:
        return np.vstack([theta[0] - theta[0].mean(), theta[1:]])
