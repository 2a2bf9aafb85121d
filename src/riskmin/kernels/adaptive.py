"""The adaptive kernel: what a user asks for, and what is learned from the rows."""

from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.kernels.functions import FEW_POINTS, BaseKernel
from riskmin.kernels.points import Points
from riskmin.kernels.products import as_dense

ASSUMES = "the learned kernel, whose weights are not themselves proven best"


@dataclass(frozen=True)
class Adaptive(BaseKernel):
    """A kernel that learns from the target how much each column matters, and where along its range.

    Neighbouring columns of 0 and 1 that exclude each other count as one category. The fit on the learned
    kernel is convex, and its certificate assumes that kernel. `hypothesis_.weights` then holds each column's
    share of the distance between rows.

    Parameters
    ----------
    smooth : bool
        False gives exp(−Σ wⱼ·|uⱼ − u′ⱼ|), which suits thresholds and additive effects. True gives Matérn's
        kernel of order 3/2 on the Euclidean distance, which suits smooth surfaces.

    Examples
    --------
    >>> import riskmin as rm
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = rm.ERMRegressor(hypothesis=Adaptive()).fit(X, np.abs(X[:, 1]))
    >>> int(model.hypothesis_.weights.argmax()), model.certificate_.status
    (1, 'optimal')
    """

    name: ClassVar[str] = "adaptive"
    assumes: ClassVar[str] = ASSUMES
    smooth: bool = False

    def tile(self, left: Points, right: Points) -> Array:
        raise NotImplementedError("An adaptive kernel has values only once it is learned.")


@dataclass(frozen=True)
class Axis:
    """A piecewise linear function of one column, flat beyond its knots, with the value `gap` for NaN."""

    column: int
    knots: Array
    values: Array
    gap: float

    def at(self, X: Array) -> Array:
        cells = X[:, self.column]
        return np.where(np.isnan(cells), self.gap, np.interp(cells, self.knots, self.values))

    def scaled(self, factor: float, origin: float = 0.0) -> "Axis":
        return Axis(
            self.column, self.knots, (self.values - origin) * factor, float((self.gap - origin) * factor)
        )

    def through(self, knots: Array, values: Array) -> "Axis":
        """Return this followed by another piecewise linear function, which bends only at our `values`."""
        gap = float(np.interp(self.gap, knots, values))
        return Axis(self.column, self.knots, np.interp(self.values, knots, values), gap)


def padded(count: int) -> int:
    """Return how many coordinates the compiled loops want for `count` of them."""
    return -(-count // 4) * 4


def similarities(
    left: Array, right: Array, numbers: int, smooth: bool, lower: bool = False
) -> tuple[Array, Array]:
    """Return shape(distance) and exp(−distance) between points, laid out as `_loops.distances` has them."""
    from riskmin._loops.distances import negative_distances
    from riskmin._loops.gaussian import gaussian_of_products

    tile = np.empty((left.shape[1], right.shape[1]), left.dtype)
    negative_distances(left, right, numbers, smooth, lower, tile)
    growth, zeros = 1 - tile if smooth else None, np.zeros(max(tile.shape), tile.dtype)
    gaussian_of_products(tile, zeros, zeros)
    return tile if growth is None else np.multiply(growth, tile, out=growth), tile


def few_similarities(left: Array, right: Array, numbers: int, smooth: bool) -> Array:
    """Return shape(distance) as `similarities` does, without compiled loops."""
    (codes, radii), (others, reaches) = (np.split(side[numbers:], 2) for side in (left, right))
    distances = np.empty((left.shape[1], right.shape[1]), left.dtype)
    for row, out in enumerate(distances):
        gaps = right[:numbers] - left[:numbers, row, None]
        out[:] = (gaps * gaps if smooth else np.abs(gaps)).sum(axis=0)
        out += ((reaches + radii[:, row, None]) * (others != codes[:, row, None])).sum(axis=0)
    distances = np.sqrt(distances) if smooth else distances
    return np.asarray(np.exp(-distances) * (1 + distances if smooth else 1))


def with_codes(X: Array, indicators: tuple[tuple[int, int], ...]) -> Array:
    """Return X with each range of `indicators` as one code, in its first column. No indicator gives 0."""
    X = X.copy() if indicators else X
    for start, stop in indicators:
        block = X[:, start:stop]
        codes = (block.argmax(axis=1) + 1) * (block.max(axis=1) > 0.5)
        X[:, start:stop] = 0
        X[:, start] = codes
    return X


@dataclass(frozen=True, eq=False)
class LearnedKernel(Adaptive):
    """k(x, x′) = signal·shape(distance(x, x′)) + trends(x)·trends(x′), in units of the noise's variance.

    A row's coordinates are its `warps`, and then those times `mixing`. Each category in which two rows differ
    adds their two `radii` to the L1 distance, or to the square of the Euclidean one. The shape is exp(−d), or
    if `smooth` (1 + d)·exp(−d). Points with the same tag belong to one group, and have `shared` added.
    """

    _: KW_ONLY
    warps: tuple[Axis, ...] = field(repr=False)
    mixing: Array = field(repr=False)
    radii: tuple[Axis, ...] = field(repr=False)
    trends: tuple[Axis, ...] = field(repr=False)
    signal: float = field(repr=False)
    shared: float = field(repr=False)
    weights: Array = field(repr=False)
    indicators: tuple[tuple[int, int], ...] = field(default=(), repr=False)

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def numbers(self) -> int:
        """The number of coordinates. A point has those, then codes, radii and trends."""
        return padded(sum(self.mixing.shape))

    @property
    def local(self) -> int:
        """Where a point's trends start."""
        return self.numbers + 2 * len(self.radii)

    def embed(self, X: Matrix) -> Points:
        X, count = with_codes(as_dense(X), self.indicators), len(self.warps)
        values = np.zeros((len(X), self.local + len(self.trends)))
        places = [*range(count), *range(self.numbers + len(self.radii), values.shape[1])]
        for place, axis in zip(places, self.warps + self.radii + self.trends, strict=True):
            values[:, place] = axis.at(X)
        values[:, count : sum(self.mixing.shape)] = values[:, :count] @ self.mixing
        values[:, self.numbers : self.numbers + len(self.radii)] = X[:, [axis.column for axis in self.radii]]
        return Points(values, np.full(len(X), np.nan))

    def tile(self, left: Points, right: Points) -> Array:
        near, far = (np.ascontiguousarray(side.values[:, : self.local].T) for side in (left, right))
        if near.shape[1] <= FEW_POINTS:
            tile = few_similarities(near, far, self.numbers, self.smooth)
        else:
            tile = similarities(near, far, self.numbers, self.smooth)[0]
        tile *= self.signal
        tile += left.values[:, self.local :] @ right.values[:, self.local :].T
        if self.shared:
            np.add(tile, self.shared, out=tile, where=left.tags[:, None] == right.tags)
        return tile

    def diagonal(self, points: Points) -> Array:
        trends = (points.values[:, self.local :] ** 2).sum(axis=1)
        return np.asarray(self.signal + trends + self.shared * np.isfinite(points.tags))
