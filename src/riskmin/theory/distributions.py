"""Distributions whose best predictor is known, so that risk can be measured rather than estimated.

Risk is the mean squared error for numbers, where the best predictor is the conditional mean, and the error
rate for classes, where it is the likelier class.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from riskmin._names import check_count, check_number
from riskmin._types import Array


class Distribution(ABC):
    """A source of independent rows. Write `draw` and `best` to define your own.

    Set `task = "classification"` if y holds classes.

    Examples
    --------
    >>> from riskmin import theory
    >>> class Parabola(theory.Distribution):
    ...     def draw(self, n, rng):
    ...         X = rng.uniform(-1, 1, (n, 1))
    ...         return X, self.best(X) + rng.normal(0, 0.5, n)
    ...     def best(self, X):
    ...         return X[:, 0] ** 2
    >>> round(theory.risk(Parabola().best, Parabola()), 2)
    0.25
    """

    task: ClassVar[str] = "regression"

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return X and y for `n` new rows, using only `rng` for chance."""

    @abstractmethod
    def best(self, X: Array) -> Array:
        """Return the predictions with the least possible risk."""

    def sample(self, n: int, random_state: int | np.random.Generator = 0) -> tuple[Array, Array]:
        """Return X and y for `n` new rows, from a seed or a generator."""
        return self.draw(check_count("n", n), np.random.default_rng(random_state))


@dataclass(frozen=True)
class LinearGaussian(Distribution):
    """`p` standard normal columns, and y = (x₁ + … + xₚ)/√p plus normal noise.

    Parameters
    ----------
    p : int
        The number of columns.
    noise : float
        The standard deviation of the noise.

    Examples
    --------
    >>> from riskmin.theory import LinearGaussian
    >>> LinearGaussian(p=3).sample(10)[0].shape
    (10, 3)
    """

    p: int = 5
    noise: float = 1.0

    def __post_init__(self) -> None:
        check_count("p", self.p)
        check_number("noise", self.noise, 0, closed=True)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        X = rng.normal(size=(n, self.p))
        return X, self.best(X) + rng.normal(0, self.noise, n)

    def best(self, X: Array) -> Array:
        return np.asarray(X.sum(axis=1) / np.sqrt(self.p))


@dataclass(frozen=True)
class NoisySine(Distribution):
    """One column, uniform on [−1, 1], and y = sin(πx) plus normal noise.

    Parameters
    ----------
    noise : float
        The standard deviation of the noise.

    Examples
    --------
    >>> from riskmin.theory import NoisySine
    >>> X, y = NoisySine(noise=0.1).sample(50)
    """

    noise: float = 0.3

    def __post_init__(self) -> None:
        check_number("noise", self.noise, 0, closed=True)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        X = rng.uniform(-1, 1, (n, 1))
        return X, self.best(X) + rng.normal(0, self.noise, n)

    def best(self, X: Array) -> Array:
        return np.asarray(np.sin(np.pi * X[:, 0]))


@dataclass(frozen=True)
class TwoGaussians(Distribution):
    """Equally likely classes 0 and 1: standard normal in `p` columns, with means `distance` apart.

    The best rule is a halfspace, and its risk is Φ(−distance/2).

    Parameters
    ----------
    p : int
        The number of columns.
    distance : float
        The Euclidean distance between the means of the classes.

    Examples
    --------
    >>> from riskmin.theory import TwoGaussians
    >>> X, y = TwoGaussians(p=2, distance=3).sample(50)
    """

    task: ClassVar[str] = "classification"
    p: int = 2
    distance: float = 2.0

    def __post_init__(self) -> None:
        check_count("p", self.p)
        check_number("distance", self.distance, 0, closed=True)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        y = rng.integers(2, size=n)
        return rng.normal(size=(n, self.p)) + (y[:, None] - 0.5) * self.distance / np.sqrt(self.p), y

    def best(self, X: Array) -> Array:
        return np.asarray(X.sum(axis=1) > 0, dtype=int)


@dataclass(frozen=True)
class NoisyInterval(Distribution):
    """One column, uniform on [0, 1], and y = 1 between `low` and `high`, flipped with chance `flip`.

    Parameters
    ----------
    low, high : float
        The ends of the interval.
    flip : float
        The chance that a label is flipped.

    Examples
    --------
    >>> from riskmin.theory import NoisyInterval
    >>> X, y = NoisyInterval(flip=0.2).sample(50)
    """

    task: ClassVar[str] = "classification"
    low: float = 0.3
    high: float = 0.7
    flip: float = 0.1

    def __post_init__(self) -> None:
        check_number("high", self.high, check_number("low", self.low, 0, 1, closed=True), 1, closed=True)
        check_number("flip", self.flip, 0, 0.5, closed=True)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        X = rng.uniform(size=(n, 1))
        return X, self.best(X) ^ (rng.uniform(size=n) < self.flip)

    def best(self, X: Array) -> Array:
        return np.asarray((self.low <= X[:, 0]) & (X[:, 0] <= self.high), dtype=int)
