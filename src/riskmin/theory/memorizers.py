"""Two classes that can memorize any labeling of distinct points, and so have infinite VC dimension."""

import functools
import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.theory._exact import ExactRows, as_labels, exact, show
from riskmin.theory.base import HypothesisClass


@functools.lru_cache(maxsize=32)
def _squared_distances(rows: ExactRows, centres: ExactRows) -> list[list[Fraction]]:
    return [
        [sum(((a - b) ** 2 for a, b in zip(row, centre, strict=True)), Fraction(0)) for centre in centres]
        for row in rows
    ]


@functools.lru_cache(maxsize=32)
def _nearest(rows: ExactRows, centres: ExactRows) -> Array:
    """Return the position of the nearest centre to each row, the first if several tie."""
    return np.array([line.index(min(line)) for line in _squared_distances(rows, centres)], dtype=int)


@functools.lru_cache(maxsize=32)
def _narrow_gamma(centres: ExactRows) -> Fraction:
    """Return a gamma at which each bump, at its centre, outweighs all others: they sum to under n·e⁻ⁿ."""
    gaps = [gap for gap in itertools.chain(*_squared_distances(centres, centres)) if gap]
    return len(centres) / min(gaps, default=Fraction(1))


@functools.lru_cache(maxsize=32)
def _bumps(rows: ExactRows, centres: ExactRows, gamma: Fraction) -> Array:
    """Return the kernel values, with each row divided by its largest so that none underflows as a whole."""
    gaps = np.array(_squared_distances(rows, centres), dtype=object).reshape(len(rows), len(centres))
    exponents = np.minimum((gaps - gaps.min(axis=1, keepdims=True)) * gamma, 800)
    return np.asarray(np.exp(-exponents.astype(float)))


@dataclass(frozen=True)
class NearestLabel:
    """The function that gives a point the label of the nearest of `centres`."""

    centres: ExactRows
    labels: tuple[int, ...]

    def __call__(self, points: Any) -> Array:
        return np.array(self.labels)[_nearest(exact(points, len(self.centres[0])), self.centres)]

    def __str__(self) -> str:
        return "the label of the nearest point"


@dataclass(frozen=True)
class BumpSign:
    """The function that is 1 where Σ ±exp(−gamma·‖x − centre‖²) is positive, with + for the label 1."""

    centres: ExactRows
    labels: tuple[int, ...]
    gamma: Fraction

    def __call__(self, points: Any) -> Array:
        return np.asarray(self.heights(points) > 0, dtype=int)

    def heights(self, points: Any) -> Array:
        """Return the sum at each point, over the largest bump there."""
        bumps = _bumps(exact(points, len(self.centres[0])), self.centres, self.gamma)
        return np.asarray(bumps @ (2 * np.array(self.labels) - 1))

    def __str__(self) -> str:
        return f"the sign of one bump on each point, with gamma = {show(self.gamma)}"


def _memorize(points: Any, labels: Any) -> tuple[ExactRows, tuple[int, ...]] | None:
    """Return centres and their labels, unless one point is asked to have both labels."""
    rows = exact(points)
    wanted = np.array(as_labels(labels, len(rows)))
    if not rows:
        return exact(np.zeros((1, np.shape(points)[-1] or 1))), (0,)
    return (rows, tuple(wanted.tolist())) if (wanted[_nearest(rows, rows)] == wanted).all() else None


@dataclass(frozen=True)
class NearestNeighbor(HypothesisClass):
    """The one-nearest-neighbour rules of all finite labelled sets. The VC dimension is infinite.

    Examples
    --------
    >>> from riskmin.theory import NearestNeighbor, shatters
    >>> bool(shatters(NearestNeighbor(), range(8))), bool(shatters(NearestNeighbor(), [1, 2, 1]))
    (True, False)
    """

    def find_member(self, points: Array, labels: Array) -> NearestLabel | None:
        memory = _memorize(points, labels)
        return None if memory is None else NearestLabel(*memory)

    def _dimension(self) -> float:
        return math.inf


@dataclass(frozen=True)
class GaussianKernel(HypothesisClass):
    """The signs of sums of Gaussian bumps of any one width. The VC dimension is infinite.

    Examples
    --------
    >>> from riskmin.theory import GaussianKernel, shatters
    >>> bool(shatters(GaussianKernel(), [0, 1e-200, 1, 1e200]))
    True
    """

    def find_member(self, points: Array, labels: Array) -> BumpSign | None:
        memory = _memorize(points, labels)
        return None if memory is None else BumpSign(*memory, _narrow_gamma(memory[0]))

    def _dimension(self) -> float:
        return math.inf
