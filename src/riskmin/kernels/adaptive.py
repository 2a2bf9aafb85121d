"""The adaptive kernel: what a user asks for, and what is learned from the rows."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.kernels.functions import FEW_POINTS, BaseKernel
from riskmin.kernels.points import Points
from riskmin.kernels.products import as_dense, tile_times

ASSUMES = "the learned kernel, whose weights are not themselves proven best"
MANY_LEVELS = 100  # With more, neither a batch of rows nor a set of landmarks shows each level often.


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


def along_axes(axes: Sequence[Axis], X: Array, compiled: bool = True) -> Array:
    """Return a row for each axis. Without the `compiled` loop that is slower, but Numba need not load."""
    if not compiled:
        return np.array([axis.at(X) for axis in axes]).reshape(len(axes), len(X))
    from riskmin._loops.interpolation import interpolate

    along = np.ascontiguousarray(X.T[[axis.column for axis in axes]], float)
    for axis, cells in zip(axes, along, strict=True):
        # Copies are writable, so the loop is not compiled again for the arrays of a file.
        interpolate(cells, np.array(axis.knots, float), np.array(axis.values, float), float(axis.gap))
    return along


class AxisTable:
    """Many axes end to end, so that one search places a row on all of them.

    Complex numbers sort by their real part first, so a key is an axis's number plus i times a knot.
    """

    def __init__(self, axes: tuple[Axis, ...]) -> None:
        self.columns = np.array([axis.column for axis in axes], int)
        self.gaps = np.array([axis.gap for axis in axes])
        self.firsts = np.array([axis.knots[0] for axis in axes])
        self.lasts = np.array([axis.knots[-1] for axis in axes])
        self.numbers = np.arange(len(axes))
        self.knots = np.concatenate([[], *(axis.knots for axis in axes)])
        self.values = np.concatenate([[], *(axis.values for axis in axes)])
        slopes = (np.append(np.diff(axis.values) / np.diff(axis.knots), 0) for axis in axes)
        self.slopes = np.concatenate([[], *slopes])
        self.keys = self.numbers.repeat([len(axis.knots) for axis in axes]) + 1j * self.knots

    def at(self, X: Array) -> Array:
        """Return a column for each axis."""
        cells = X[:, self.columns]
        within = np.fmin(np.fmax(cells, self.firsts), self.lasts)
        pieces = self.keys.searchsorted(self.numbers + 1j * within, "right") - 1
        values = self.slopes[pieces] * (within - self.knots[pieces]) + self.values[pieces]
        return np.where(np.isnan(cells), self.gaps, values)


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
    zeros = np.zeros(max(tile.shape), tile.dtype)
    if not smooth:
        gaussian_of_products(tile, zeros, zeros)
        return tile, tile
    shapes = 1 - tile
    gaussian_of_products(tile, zeros, zeros)
    shapes *= tile
    return shapes, tile


def few_similarities(left: Array, right: Array, numbers: int, smooth: bool) -> Array:
    """Return shape(distance) as `similarities` does, without compiled loops."""
    first_radius = (numbers + len(left)) // 2
    distances = np.empty((left.shape[1], right.shape[1]), left.dtype)
    terms = np.empty((first_radius, right.shape[1]), left.dtype)
    gaps = terms[:numbers]
    categories = terms[numbers:]
    ones = np.ones(first_radius, left.dtype)
    for point, out in zip(left.T[:, :, None], distances, strict=True):
        np.subtract(right[:numbers], point[:numbers], out=gaps)
        (np.square if smooth else np.abs)(gaps, out=gaps)
        np.add(right[first_radius:], point[first_radius:], out=categories)
        categories *= right[numbers:first_radius] != point[numbers:first_radius]
        np.dot(ones, terms, out=out)
    if not smooth:
        return np.asarray(np.exp(-distances))
    distances = np.sqrt(distances)
    return np.asarray(np.exp(-distances) * (1 + distances))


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

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def numbers(self) -> int:
        """The number of coordinates. A point has those, then codes, radii and trends."""
        return padded(sum(self.mixing.shape))

    @property
    def local(self) -> int:
        """Where a point's trends start."""
        return self.numbers + 2 * len(self.radii)

    @property
    def many_level_categories(self) -> list[int]:
        """The places among `radii` of the categories that have many levels, the weightiest first."""
        places = [place for place, axis in enumerate(self.radii) if len(axis.knots) > MANY_LEVELS]
        return sorted(places, key=lambda place: -self.radii[place].gap)

    @property
    def columns_of_rare_levels(self) -> list[int]:
        """The columns of codes whose many levels have too few rows to be ordered by a warp."""
        columns = {self.radii[place].column for place in self.many_level_categories}
        columns -= {axis.column for axis in self.warps}
        return sorted(columns - {start for start, _ in self.indicators})

    @cached_property
    def _table(self) -> AxisTable:
        return AxisTable(self.warps + self.radii + self.trends)

    def embed(self, X: Matrix, compiled: bool = True) -> Points:
        X = with_codes(as_dense(X), self.indicators)
        warps = len(self.warps)
        categories = len(self.radii)
        if len(X) <= FEW_POINTS:
            along = self._table.at(X)
        else:
            along = along_axes(self.warps + self.radii + self.trends, X, compiled).T
        first_radius = self.numbers + categories
        values = np.zeros((len(X), self.local + len(self.trends)))
        values[:, :warps] = along[:, :warps]
        values[:, warps : sum(self.mixing.shape)] = values[:, :warps] @ self.mixing
        values[:, self.numbers : first_radius] = X[:, [axis.column for axis in self.radii]]
        values[:, first_radius:] = along[:, warps:]
        return Points(values, np.full(len(X), np.nan))

    def transposed(self, points: Points) -> Array:
        """Return all but the trends of some points, with a column for each point."""
        return np.ascontiguousarray(points.values[:, : self.local].T)

    def shapes(self, left: Array, right: Array) -> Array:
        """Return shape(distance) between `transposed` points."""
        if left.shape[1] <= FEW_POINTS:
            return few_similarities(left, right, self.numbers, self.smooth)
        return similarities(left, right, self.numbers, self.smooth)[0]

    def times(self, left: Points, right: Points, factors: Matrix) -> Array:
        if self.shared and np.isfinite(left.tags).any() and np.isfinite(right.tags).any():
            return super().times(left, right, factors)
        shapes = self.shapes(self.transposed(left), self.transposed(right))
        slopes = tile_times(right.values[:, self.local :].T, factors)
        return np.asarray(self.signal * tile_times(shapes, factors) + left.values[:, self.local :] @ slopes)

    def tile(self, left: Points, right: Points) -> Array:
        tile = self.shapes(self.transposed(left), self.transposed(right))
        tile *= self.signal
        tile += left.values[:, self.local :] @ right.values[:, self.local :].T
        if self.shared:
            np.add(tile, self.shared, out=tile, where=left.tags[:, None] == right.tags)
        return tile

    def diagonal(self, points: Points) -> Array:
        trends = (points.values[:, self.local :] ** 2).sum(axis=1)
        return np.asarray(self.signal + trends + self.shared * np.isfinite(points.tags))


class Centres:
    """Σ coefficientᵢ·k(·, pointᵢ), laid out once for calls with a few rows. All trends add up to one line."""

    def __init__(self, kernel: LearnedKernel, points: Points, coefficients: Matrix) -> None:
        self.kernel = kernel
        self.transposed = kernel.transposed(points)
        self.coefficients = kernel.signal * coefficients
        self.slopes = tile_times(points.values[:, kernel.local :].T, coefficients)

    def at(self, points: Points) -> Array:
        kernel = self.kernel
        shapes = kernel.shapes(kernel.transposed(points), self.transposed)
        return np.asarray(
            tile_times(shapes, self.coefficients) + points.values[:, kernel.local :] @ self.slopes
        )
