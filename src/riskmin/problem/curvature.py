"""The second derivative of the risk in the scores: a number for each row, or the multinomial's blocks."""

from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design, sum_over


class Curvature(NamedTuple):
    """Row i has weightsᵢ·valuesᵢ, or weightsᵢ·(diag(p) − ppᵀ) if its values are probabilities p."""

    weights: Array
    values: Array

    def times(self, change: Array) -> Array:
        """Return the change in each row's slope for a change in its scores, without the weights."""
        if self.values.ndim == 1:
            return np.asarray(self.values * change)
        centred = change - np.einsum("ik,ik->i", self.values, change)[:, None]
        centred *= self.values
        return np.asarray(centred)

    def apply(self, change: Array) -> Array:
        slopes = self.times(change)
        slopes *= self.weights if slopes.ndim == 1 else self.weights[:, None]
        return slopes

    def of_intercept(self) -> Array:
        """Return the Hessian in the intercepts alone."""
        if self.values.ndim == 1:
            return np.array([[self.weights @ self.values]])
        return np.asarray(np.diag(self.weights @ self.values) - (self.values.T * self.weights) @ self.values)

    def hessian(self, design: Design, entries: Array) -> Array:
        """Return the Hessian in some entries of the flattened coefficients, given in increasing order."""
        if self.values.ndim == 1:
            return design.gram_of(entries, self.weights * self.values)
        columns, outputs = np.divmod(entries, self.values.shape[1])
        distinct, places = np.unique(columns, return_inverse=True)
        narrow, used = design.select(distinct), np.flatnonzero(self.weights)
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
