"""The binomial model: y is the share of a row's trials that succeeded, and its weight is their number."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr, gammaln

from riskmin._types import Array
from riskmin.inference.fitted import Fitted


class Shares(Fitted):
    """A row's loss is that of a success and that of a failure, mixed by its share."""

    @property
    def method(self) -> str:
        return f"{super().method} for shares"

    def _mixed(self, function: Callable[[Array, Array], Array], shares: Array, score: Array) -> Array:
        ones = np.ones(len(score))
        return np.asarray(
            shares * np.asarray(function(ones, score)) + (1 - shares) * np.asarray(function(-ones, score))
        )

    def local(self, score: Array) -> tuple[Array, Array]:
        slopes, curvature = self._mixed(self.loss.derivatives, self.y, score)
        return slopes, curvature

    def information(self, score: Array) -> Array:
        return np.asarray(self._mixed(self.loss.derivatives, self.loss.link.mean(score), score)[1])

    def total(self, scores: Array) -> float:
        return float(self.data.weights @ self._mixed(self.loss.value, self.y, scores[:, 0]))

    def peaks(self, dispersion: float) -> float:
        """Return the log of the binomial coefficients."""
        trials = self.data.weights
        ways = gammaln(trials + 1) - gammaln(trials * self.y + 1) - gammaln(trials * (1 - self.y) + 1)
        return float(ways.sum())

    def deviances(self) -> Array:
        saturated = entr(self.y) + entr(1 - self.y)
        return np.asarray(2 * (self._mixed(self.loss.value, self.y, self.scores[:, 0]) - saturated))

    def shape_parameters(self) -> dict[str, float]:
        return {"deviance": float(self.data.weights @ self.deviances()), "dispersion": self.dispersion}
