"""The second derivative of a risk in the scores, as the few operations that solvers need."""

from typing import TYPE_CHECKING

import numpy as np

from riskmin._threads import sum_over
from riskmin._types import Array

if TYPE_CHECKING:
    from riskmin.hypotheses.design import Design


class Curvature:
    """Row i has weightsᵢ·valuesᵢ. A subclass may couple the scores, if that only takes curvature away."""

    def __init__(self, weights: Array, values: Array) -> None:
        self.weights = weights
        self.values = values

    @property
    def typical(self) -> float:
        """The weighted sum of `values` for one output: a yardstick for damping and for grids."""
        sums = self.weights @ self.values
        return float(sums if self.values.ndim == 1 else sums.mean())

    def floored(self, share: float) -> "Curvature":
        """Return this with a share of the typical value added, where all rows could lack curvature."""
        return Curvature(self.weights, self.values + share * (self.typical or 1.0))

    def times(self, change: Array) -> Array:
        """Return the change in each row's slope for a change in the scores, without the weights."""
        return np.asarray(self.values * change)

    def apply(self, change: Array) -> Array:
        """Return `times` with the weights."""
        slopes = self.times(change)
        slopes *= self.weights if slopes.ndim == 1 else self.weights[:, None]
        return slopes

    def of_intercept(self) -> Array:
        """Return the Hessian in the intercepts alone."""
        return np.array([[self.weights @ self.values]])

    def hessian(self, design: "Design", entries: Array) -> Array:
        """Return the Hessian in some entries of the flattened coefficients, given in increasing order."""
        return design.gram_of(entries, self.weights * self.values)

    def by_row(self) -> tuple[Array, Array]:
        """Return D and v, by output and row, with row i's block at most diag(Dᵢ) − vᵢvᵢᵀ. v may be empty."""
        return (self.weights * self.values)[None], np.zeros((0, 0))


class SoftmaxCurvature(Curvature):
    """Row i has weightsᵢ·(diag(p) − ppᵀ), where its `values` are probabilities p."""

    def floored(self, share: float) -> Curvature:
        return self

    def times(self, change: Array) -> Array:
        centred = change - np.einsum("ik,ik->i", self.values, change)[:, None]
        centred *= self.values
        return np.asarray(centred)

    def of_intercept(self) -> Array:
        return np.asarray(np.diag(self.weights @ self.values) - (self.values.T * self.weights) @ self.values)

    def hessian(self, design: "Design", entries: Array) -> Array:
        columns, outputs = np.divmod(entries, self.values.shape[1])
        distinct, places = np.unique(columns, return_inverse=True)
        narrow = design.select(distinct)
        used = np.flatnonzero(self.weights)
        groups = [np.flatnonzero(outputs == output) for output in np.unique(outputs)]

        def add_up(piece: slice) -> Array:
            rows = used[piece]
            plain = (narrow.take(rows).dense() * np.sqrt(self.weights[rows])[:, None]).T[places]
            scaled = plain * self.values[rows].T[outputs]
            total = -(scaled @ scaled.T)
            for group in groups:
                total[np.ix_(group, group)] += scaled[group] @ plain[group].T
            return np.asarray(total)

        return sum_over(add_up, len(used), max(512, 2**17 // len(entries)))

    def by_row(self) -> tuple[Array, Array]:
        values = np.ascontiguousarray(self.values.T)
        return values * self.weights, values * np.sqrt(self.weights)
