"""The evidence for an adaptive kernel: the marginal likelihood of a Gaussian process, and its gradient.

    log evidence = −½·Σ yᵀC⁻¹y − (outputs/2)·log det C,    C = kernel + noise/weights,

summed over the outputs, with the intercept integrated out. Its derivative by any parameter is
½·trace((ααᵀ − outputs·C⁻¹)·∂C), where α = C⁻¹y (Rasmussen and Williams 2006, section 5.4.1).
"""

from typing import NamedTuple

import numpy as np

from riskmin import _lapack
from riskmin._types import Array
from riskmin.kernels.adaptive import Axis, LearnedKernel, along_axes, padded, similarities
from riskmin.kernels.axes import SEGMENTS, Layout

_NUGGET = 3e-5  # Of the kernel's diagonal. With less noise than this, float32 could not factorize it.


class Parameters(NamedTuple):
    """All but `mixing` are logarithms.

    `weights` are the inverse lengthscales of automatic relevance determination: one for each warp, then one
    for each category. `stretches` scale a warp's segments, and `radii` a category's levels.
    """

    noise: Array
    shared: Array
    signal: Array
    weights: Array
    stretches: Array
    radii: Array
    mixing: Array
    trends: Array


class Evidence:
    """Some rows laid out once, so that any batch of them can be weighed. `targets` are standardized."""

    def __init__(
        self, layout: Layout, X: Array, targets: Array, weights: Array, groups: Array | None, smooth: bool
    ) -> None:
        self.layout = layout
        self.smooth = smooth
        self.groups = groups
        self.targets = targets.astype(np.float32)
        self.variances = weights.mean() / weights
        self.lengths = np.array([np.pad(each, (0, SEGMENTS - len(each))) for each in layout.lengths])
        self.lengths = self.lengths.reshape(-1, SEGMENTS)
        places = along_axes(layout.grids, X)
        self.segments = np.minimum(places, SEGMENTS - 1).astype(np.int32)
        self.fractions = (places - self.segments).astype(np.float32)
        self.segments += SEGMENTS * np.arange(len(places), dtype=np.int32)[:, None]
        self.passed = self._by_segment(np.ones_like(places), slice(None)) / len(X)
        self.starts = np.cumsum([0, *(count for _, count in layout.categories)])
        self.codes = X[:, [column for column, _ in layout.categories]].T.astype(int) + self.starts[:-1, None]
        self.owners = np.repeat(np.arange(len(self.codes)), np.diff(self.starts))
        trends = along_axes(layout.trends, X)
        self.centres = trends.mean(axis=1)
        self.spreads = trends.std(axis=1)
        self.spreads[self.spreads == 0] = np.inf
        self.trends = ((trends.T - self.centres) / self.spreads).astype(np.float32, order="C")
        self._triangle: Array = np.zeros((0, 0), np.float32)

    def _by_segment(self, amounts: Array, rows: Array | slice) -> Array:
        """Return the derivative of Σ amounts·coordinates by the length of each segment."""
        segments = self.segments[:, rows].ravel()
        shape = self.lengths.shape
        whole, part = (
            np.bincount(segments, each.ravel(), self.lengths.size).reshape(shape)
            for each in (amounts, amounts * self.fractions[:, rows])
        )
        return np.asarray(whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1) + part)

    def _sizes(self, at: Parameters) -> tuple[Array, Array, Array]:
        """Return each segment's length and centred start, and each level's radius."""
        numbers = at.weights[: len(self.lengths)]
        categories = at.weights[len(self.lengths) :]
        lengths = self.lengths * np.exp(at.stretches + numbers[:, None] / (1 + self.smooth))
        starts = lengths.cumsum(axis=1) - lengths - (lengths * self.passed).sum(axis=1, keepdims=True)
        return lengths, starts, np.exp(at.radii + categories[self.owners])

    def _points(self, at: Parameters, rows: Array | slice) -> tuple[Array, int]:
        lengths, starts, radii = (each.astype(np.float32) for each in self._sizes(at))
        segments = self.segments[:, rows]
        codes = self.codes[:, rows]
        numbers = padded(sum(at.mixing.shape))
        warped = starts.take(segments) + lengths.take(segments) * self.fractions[:, rows]
        padding = np.zeros((numbers - sum(at.mixing.shape), codes.shape[1]))
        parts = [warped, at.mixing.T.astype(np.float32) @ warped, padding, codes, radii[codes]]
        return np.ascontiguousarray(np.concatenate(parts, dtype=np.float32)), numbers

    def nearest(self, at: Parameters, row: int, count: int) -> Array:
        """Return the rows nearest to one."""
        points, numbers = self._points(at, slice(None))
        closeness = similarities(points[:, [row]].copy(), points, numbers, self.smooth)[1][0]
        return np.argsort(-closeness, kind="stable")[:count]

    def _covariance_slopes(self, covariance: Array, rows: Array) -> Array:
        """Return the derivative by each entry of the lower triangle of C, which is overwritten."""
        targets = self.targets[rows]
        outputs = self.targets.shape[1]
        factor = _lapack.factorize(covariance)
        solved = _lapack.solve(factor, np.column_stack([targets, np.ones(len(rows), np.float32)]))
        level = solved[:, -1] / solved[:, -1].sum()
        solved[:, :-1] -= np.outer(solved[:, -1], level @ targets)
        solved[:, -1] *= np.sqrt(outputs / solved[:, -1].sum())
        slopes = _lapack.invert_product(factor)
        slopes *= -outputs
        slopes += solved @ solved.T.copy()
        if len(self._triangle) != len(rows):
            self._triangle = np.tri(len(rows), dtype=np.float32) - np.eye(len(rows), dtype=np.float32) / 2
        slopes *= self._triangle
        return slopes

    def gradient(self, at: Parameters, rows: Array) -> Parameters:
        """Return the gradient of the log evidence of some rows."""
        from riskmin._loops.distances import distance_slopes

        points, numbers = self._points(at, rows)
        shapes, decays = similarities(points, points, numbers, self.smooth, lower=True)
        signal, shared, scales = (
            np.exp(each, dtype=np.float32) for each in (at.signal, at.shared, at.trends)
        )
        trends = self.trends[rows]
        noises = np.exp(at.noise) * self.variances[rows]
        covariance = (trends * scales) @ trends.T
        covariance += signal * shapes
        together = None if self.groups is None else self.groups[rows, None] == self.groups[rows]
        if together is not None:
            covariance += shared * together
        covariance.flat[:: len(rows) + 1] += noises + _NUGGET * covariance.diagonal()

        slopes = self._covariance_slopes(covariance, rows)
        by_noise = slopes.diagonal() @ noises
        by_signal = signal * np.vdot(slopes, shapes)
        by_shared = shared * (0 if together is None else slopes[together].sum())
        by_trend = ((slopes @ trends) * trends).sum(axis=0) * scales
        slopes *= decays
        by_point = distance_slopes(slopes, points, numbers, self.smooth) * (-signal / (1 + self.smooth))
        (lengths, _, radii) = self._sizes(at)
        count = len(self.lengths)
        by_mixed = by_point[count : sum(at.mixing.shape)]
        by_stretch = self._by_segment(by_point[:count] + at.mixing @ by_mixed, rows) * lengths
        by_level = by_point[numbers + len(self.codes) :].ravel()
        by_radius = np.bincount(self.codes[:, rows].ravel(), by_level, len(radii)) * radii
        by_weight = [by_stretch.sum(axis=1) / (1 + self.smooth), np.bincount(self.owners, by_radius)]
        by_mixing = points[:count] @ by_mixed.T
        return Parameters(
            by_noise,
            by_shared,
            by_signal,
            np.concatenate(by_weight),
            by_stretch,
            by_radius,
            by_mixing,
            by_trend,
        )

    def kernel(self, at: Parameters, columns: int) -> LearnedKernel:
        """Return the kernel at these parameters, divided by the noise of a row of mean weight."""
        layout = self.layout
        (lengths, starts, radii) = self._sizes(at)
        signal = float(np.exp(at.signal))
        scales = np.exp(at.trends)
        noise = float(np.exp(at.noise)) + _NUGGET * (signal + float(scales.sum()))
        ends = np.column_stack([starts, starts[:, -1] + lengths[:, -1]])
        warps = [
            grid.through(np.arange(SEGMENTS + 1), own) for grid, own in zip(layout.grids, ends, strict=True)
        ]
        typical = np.exp(at.weights[len(warps) :])
        pieces = np.split(radii, self.starts[1:-1])
        radius_axes = [
            Axis(
                column,
                np.arange(-1.0, count),
                np.append(typical[place], pieces[place]),
                float(typical[place]),
            )
            for place, (column, count) in enumerate(layout.categories)
        ]
        trends = map(Axis.scaled, layout.trends, np.sqrt(scales / noise) / self.spreads, self.centres)
        shared = 0.0 if self.groups is None else float(np.exp(at.shared)) / noise
        owners = np.array([axis.column for axis in warps + radius_axes], dtype=int)
        distances = np.bincount(owners, self._distances(at), columns)
        return LearnedKernel(
            self.smooth,
            warps=tuple(warps),
            mixing=at.mixing.copy(),
            radii=tuple(radius_axes),
            trends=tuple(trends),
            signal=signal / noise,
            shared=shared,
            weights=distances / (distances.sum() or 1),
        )

    def _distances(self, at: Parameters) -> Array:
        """Return what each warp and each category adds to the distance of two rows, on average."""
        points, numbers = self._points(at, slice(None))
        others = np.roll(points, points.shape[1] // 2, axis=1)
        categories = len(self.codes)
        apart = np.abs(points - others)
        by_level = (points + others)[numbers + categories :] * (apart[numbers : numbers + categories] > 0)
        return np.asarray(np.vstack([apart[: len(self.lengths)] ** (1 + self.smooth), by_level]).mean(axis=1))
