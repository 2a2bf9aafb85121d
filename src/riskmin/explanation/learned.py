"""The games of a learned kernel, whose distance is a sum over the columns.

Between a background row and the explained row, each column changes the distance to a centre by its own
amount. `Secants` shares the kernel's change in those proportions, and likewise the change of a map that
follows: Aumann and Shapley's value, or the rescale rule of Shrikumar et al. (2017). That is the Shapley value
up to the third derivatives of the kernel and the map, and takes one pass over the columns.
"""

from collections.abc import Iterator

import numpy as np

from riskmin._threads import checkpoint, parallel_map, slices
from riskmin._types import Array, Matrix
from riskmin.explanation.games import Product, Subsets
from riskmin.kernels import Points
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.kernels.products import as_dense
from riskmin.model.expansions import KernelExpansion
from riskmin.model.maps import Mapped

# Of a tile of weights, which then stays in the cache.
_ROWS = 128
_CENTRES = 512

_NUDGE = 1e-7  # Relative. Between scores that are closer, a map's secant is taken over this step.


def is_by_column(kernel: LearnedKernel, owners: Array) -> bool:
    """Say whether each part of its distance reads one source column, or is a square of a sum of such."""
    whole = all(len(set(owners[start:stop])) == 1 for start, stop in kernel.indicators)
    return whole and (kernel.smooth or not kernel.mixing.size)


class _Layout:
    """Where a kernel's points have what, and matrices that add those parts up by source column."""

    def __init__(self, kernel: LearnedKernel, owners: Array, count: int) -> None:
        self.kernel = kernel
        self.warps = slice(len(kernel.warps))
        self.mixed = slice(len(kernel.warps), sum(kernel.mixing.shape))
        self.codes = slice(kernel.numbers, kernel.numbers + len(kernel.radii))
        self.radii = slice(self.codes.stop, kernel.local)
        self.trends = slice(kernel.local, None)
        self.of_parts = np.zeros((self.codes.stop, count))
        self.of_parts[self.warps] = owners[[axis.column for axis in kernel.warps], None] == np.arange(count)
        self.of_parts[self.codes] = owners[[axis.column for axis in kernel.radii], None] == np.arange(count)
        self.of_trends = 1.0 * (owners[[axis.column for axis in kernel.trends], None] == np.arange(count))

    def parts(self, point: Array, centres: Array) -> Array:
        """Return what each coordinate and category adds to a point's distance from each centre."""
        parts = centres[:, : self.codes.stop] - point[: self.codes.stop]
        differs = parts[:, self.codes] != 0
        (np.square if self.kernel.smooth else np.abs)(parts, out=parts)
        parts[:, self.codes] = differs * (centres[:, self.radii] + point[self.radii])
        return np.asarray(parts)

    def across(self, points: Array) -> Array:
        """Return points as the compiled loops take them."""
        return np.ascontiguousarray(points[:, : self.kernel.local].T)

    def shapes(self, points: Array, centres: Array) -> tuple[Array, Array, Array]:
        """Return the sums of the `parts` by point and centre, the kernel's shape there, and its slope."""
        from riskmin._loops.distances import negative_distances

        kernel = self.kernel
        negative = np.empty((len(points), len(centres)))
        sides = self.across(points), self.across(centres)
        negative_distances(*sides, kernel.numbers, kernel.smooth, False, negative)
        decay = np.exp(negative)
        if kernel.smooth:
            return negative**2, (1 - negative) * decay, decay / -2
        return -negative, decay, -decay


class LaplaceProduct(Product):
    """The exact values of a rough kernel, which is a product over the columns plus a trend along each."""

    def __init__(self, function: KernelExpansion, background: Array, owners: Array, count: int) -> None:
        kernel = function.basis.kernel
        assert isinstance(kernel, LearnedKernel)
        self.layout = _Layout(kernel, owners, count)
        self.centres = function.basis.points.values
        coefficients = as_dense(function.coefficients)
        super().__init__(
            function.scores, background, owners, count, self._factors, kernel.signal * coefficients
        )
        self.slopes = self.centres[:, self.layout.trends].T @ coefficients
        self.means = kernel.embed(background).values[:, self.layout.trends].mean(axis=0)

    def _factors(self, rows: Array, some: slice) -> Array:
        layout = self.layout
        points = layout.kernel.embed(rows).values
        return np.exp([-layout.of_parts.T @ layout.parts(point, self.centres[some]).T for point in points])

    def _integrate(self, rows: Matrix, order: int) -> Array:
        steps = self.layout.kernel.embed(rows).values[:, self.layout.trends] - self.means
        trends = self.layout.of_trends.T @ (steps[:, :, None] * self.slopes)
        return np.asarray(super()._integrate(rows, order) + trends)


class Secants(Subsets):
    """An estimate for any learned kernel, in cells or not, and perhaps behind a map of its scores."""

    exact = False

    def __init__(
        self, function: KernelExpansion | Mapped, background: Array, owners: Array, count: int
    ) -> None:
        super().__init__(function.scores, background, owners, count)
        self.map = function if isinstance(function, Mapped) else None
        expansion = function.function if isinstance(function, Mapped) else function
        assert isinstance(expansion, KernelExpansion)
        assert isinstance(expansion.basis.kernel, LearnedKernel)
        self.expansion = expansion
        self.layout = _Layout(expansion.basis.kernel, owners, count)
        self.others = expansion.basis.embed(background).values

    def shares(self, rows: Matrix) -> Array:
        points = self.expansion.basis.embed(rows)
        shares = np.empty((rows.shape[0], self.count, len(self.baseline)))

        def fill(block: tuple[Array, slice]) -> None:
            some, entries = block
            shares[some] = self._of_block(points.values[some], entries)

        parallel_map(fill, self._blocks(points))
        return self.adding_up(shares, self.score(rows))

    def _blocks(self, points: Points) -> Iterator[tuple[Array, slice]]:
        """Yield some rows of one cell, whose function then stands for the whole, and its coefficients."""
        cells = self.expansion.cells
        homes = np.zeros(len(points.values), int)
        starts = np.array([0, self.expansion.coefficients.shape[0]])
        if cells is not None:
            homes = cells.tree.find(self.layout.kernel, points)
            starts = cells.starts
        for cell in np.unique(homes):
            rows = np.flatnonzero(homes == cell)
            for some in slices(len(rows), _ROWS):
                yield rows[some], slice(starts[cell], starts[cell + 1])

    def _of_block(self, points: Array, entries: slice) -> Array:
        layout = self.layout
        expansion = self.expansion
        chosen = entries if expansion.cells is None else expansion.cells.centres[entries]
        centres = expansion.basis.points.values[chosen]
        coefficients = as_dense(expansion.coefficients[entries])
        slopes = centres[:, layout.trends].T @ coefficients
        coefficients = layout.kernel.signal * coefficients
        both = np.vstack([points, self.others])
        pieces = slices(len(centres), _CENTRES)
        shapes = [layout.shapes(both, centres[some]) for some in pieces]
        scores = expansion.intercepts + both[:, layout.trends] @ slopes
        scores += sum(
            values @ coefficients[some] for some, (_, values, _) in zip(pieces, shapes, strict=True)
        )
        factors = self._map_secants(*np.split(scores, [len(points)])) / len(self.others)
        steps = points[:, layout.trends] - self.others[:, None, layout.trends]
        outputs = []
        for own in slices(len(expansion.intercepts), len(expansion.intercepts) // len(self.baseline)):
            weights = np.ascontiguousarray(factors[:, :, own])
            shares = (steps * (weights @ slopes[:, own].T)).sum(axis=0) @ layout.of_trends
            for some, shape in zip(pieces, shapes, strict=True):
                checkpoint()
                parts = self._of_tile(points, centres[some], shape, weights, coefficients[some, own].T.copy())
                shares += parts @ layout.of_parts
            outputs.append(shares)
        return np.stack(outputs, axis=2)

    def _map_secants(self, scores: Array, others: Array) -> Array:
        """Return what a unit of each of the kernel's scores is worth, by background row, row and score."""
        steps = scores - others[:, None]
        if self.map is None:
            return np.ones(steps.shape)
        least = _NUDGE * np.abs(others).max(axis=0) + np.finfo(float).tiny
        steps = np.where(np.abs(steps) < least, least, steps)
        ends = np.concatenate([others[:, None], others[:, None] + steps], axis=1)
        predictions = self.map.predictions(ends.reshape(-1, ends.shape[2])) * self.map.weights
        worths = predictions.reshape(*ends.shape, -1).sum(axis=3)  # Each prediction reads one score.
        return np.asarray((worths[:, 1:] - worths[:, :1]) / steps)

    def _of_tile(
        self, points: Array, centres: Array, shape: tuple[Array, ...], factors: Array, coefficients: Array
    ) -> Array:
        """Return each row's shares by part of the distance. `shape` has the rows, then the background's."""
        from riskmin._loops.secants import add_distances, weigh_secants

        layout = self.layout
        kernel = layout.kernel
        mixed = layout.mixed
        rows = len(points)
        theirs = np.stack([table[rows:] for table in shape], axis=1)
        weights = np.empty((rows, len(centres)))
        sums = np.zeros_like(weights)
        shares = np.zeros((rows, layout.codes.stop))
        for other, their_shape, own in zip(self.others, theirs, factors, strict=True):
            weigh_secants(shape[0], shape[1], their_shape, own, coefficients, weights, sums)
            shares -= weights @ layout.parts(other, centres)
            if kernel.mixing.size:  # A square of a sum changes by each term's step times its slope midway.
                pulls = (points[:, mixed] + other[mixed]) * weights.sum(axis=1, keepdims=True)
                pulls -= 2 * (weights @ centres[:, mixed])
                shares[:, layout.warps] += (points - other)[:, layout.warps] * (pulls @ kernel.mixing.T)
        add_distances(
            layout.across(points), layout.across(centres), kernel.numbers, kernel.smooth, sums, shares
        )
        return shares
