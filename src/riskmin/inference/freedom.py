"""The degrees of freedom of t and F, which fall where a variance is learned from few clusters or rows.

An estimated variance is a quadratic form in the errors. Satterthwaite (1946) gives it the χ² distribution
with the same mean and variance. For several restrictions, Pustejovsky and Tipton (2018) do the same with
Wishart's, which makes the statistic Hotelling's T².
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import chdtrc, fdtrc

from riskmin._types import Array


class SandwichUnits(Protocol):
    """The clusters or rows that a sandwich is summed over."""

    def freedom(self, contrasts: Array) -> float:
        """Return the degrees of freedom of the estimated covariance of some contrasts, one a row."""


class Wald(NamedTuple):
    """`statistic` is on the χ² scale, and `freedom` is the denominator's of F."""

    statistic: float
    p_value: float
    freedom: float


@dataclass(frozen=True)
class Freedom:
    """`count` is the usual number, and infinite for the normal distribution.

    Where the `units` give an estimate fewer than `few`, those hold instead. `contrasts` has a row for each
    estimate, in their coordinates.
    """

    count: float
    units: SandwichUnits | None = None
    contrasts: Array | None = None
    few: float = math.inf

    def of(self, gradients: Array) -> "Freedom":
        """Return the same for some functions of the estimates."""
        return self if self.contrasts is None else replace(self, contrasts=gradients @ self.contrasts)

    def each(self, known: Array) -> Array:
        """Return the degrees of freedom of each estimate whose error is `known`."""
        counts = np.full(len(known), float(self.count))
        if self.units is not None:
            for at in np.flatnonzero(known):
                counts[at] = self._together(slice(at, at + 1))[1]
        return counts

    def wald(self, estimates: Array, covariance: Array) -> Wald:
        """Test that all the estimates are zero. The result is NaN if their covariance cannot show that."""
        size = len(estimates)
        untestable = Wald(math.nan, math.nan, math.nan)
        if not size or not (np.diag(covariance) > 0).all():
            return untestable
        errors = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
        if values[0] <= 1e-12 * values[-1]:
            return untestable
        scale, freedom = self._together(slice(size))
        if not freedom > 0:
            return untestable
        statistic = scale * float(np.sum((estimates / errors @ vectors) ** 2 / values))
        if math.isinf(freedom):
            return Wald(statistic, float(chdtrc(size, statistic)), freedom)
        return Wald(statistic, float(fdtrc(size, freedom, statistic / size)), freedom)

    def _together(self, estimates: slice) -> tuple[float, float]:
        """Return the factor that makes a Wald statistic an F, and the degrees of freedom of that."""
        if self.units is None or self.contrasts is None:
            return 1.0, self.count
        contrasts = self.contrasts[estimates]
        wishart = self.units.freedom(contrasts)
        if not wishart < min(self.few, self.count):
            return 1.0, self.count
        freedom = wishart - len(contrasts) + 1
        return freedom / wishart, freedom


def whiten(contrasts: Array, covariance: Array) -> Array:
    """Return combinations of the contrasts, as columns, that are uncorrelated with a variance of 1."""
    contrasts = np.linalg.qr(contrasts.T)[0]
    values, vectors = np.linalg.eigh(contrasts.T @ covariance @ contrasts)
    return np.asarray(contrasts @ vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1] + 1e-300)))


@dataclass(frozen=True)
class IndependentRows:
    """Each row of `roots` moves the estimates by its own standard normal error, in each of its `copies`."""

    roots: Array
    copies: Array
    covariance: Array

    def freedom(self, contrasts: Array) -> float:
        lengths = np.square(self.roots @ whiten(contrasts, self.covariance)).sum(axis=1)
        return float(len(contrasts) * (len(contrasts) + 1) / (2 * (lengths**2 / self.copies).sum()))
