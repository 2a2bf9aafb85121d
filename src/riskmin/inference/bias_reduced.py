"""CR2: clustered errors without the bias that the fit leaves in its residuals (Bell and McCaffrey 2002).

Let U be the working rows, whose errors have the variances φ, and U_g those of cluster g. Only the part of its
errors that U_g sees matters, and that has at most p dimensions, however many rows the cluster has. So factor

    U_g'·φ·U_g = F'·F,    U_g'·U_g = F'·K,    with F and K of r ≤ p rows.

The cluster's score is then F'·ρ, where ρ_g = z_g − K_g·Σ_h F_h'·z_h for standard normal z. With D = Σ F'·F,

    cov(ρ_g, ρ_h) = [g = h]·I − F_g·K_h' − K_g·F_h' + K_g·D·K_h'.

CR2 multiplies each ρ by A, the inverse square root of its covariance. That is a pseudo-inverse, since the fit
may follow a cluster entirely (Pustejovsky and Tipton 2018). No matrix of rows by rows is ever formed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._threads import checkpoint
from riskmin._types import Array
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.basis import gram
from riskmin.inference.fitted import Fitted
from riskmin.inference.freedom import whiten
from riskmin.inference.levels import Factor, independent_levels, is_nested
from riskmin.inference.projection import Projection
from riskmin.inference.working import WorkingRows, masses_of

_ROUNDING = 1e-12  # A share of a block's greatest eigenvalue that counts as 0.
_FOLLOWED = 1e-9  # A residual with less of its error's variance is taken for 0.

# Absorbed levels are written out as indicators up to these sizes, which take some tenths of a second.
_MOST_LEVELS = 250
_MOST_CELLS = 3_000_000

# The degrees of freedom count the covariances among so many clusters, those that weigh most. The others would
# change them by about 1. With several restrictions there are fewer, to keep to a matrix of this order.
_MOST_PAIRED = 200
_LARGEST_ORDER = 1000


class _Blocks(NamedTuple):
    """Clusters of one r, each as a matrix of r × p: F without what the fit follows, K, and A·F."""

    seen: Array
    fitted: Array
    adjusted: Array


@dataclass(frozen=True)
class BiasReduced:
    """The clusters of one way. `meat` is in `gamma`, which `coordinates` turns into those of the blocks."""

    meat: Array
    coordinates: Array
    blocks: list[_Blocks]
    whole: Array  # D.
    seen: Array  # What the residuals can show of it.

    @classmethod
    def of(
        cls, fit: Fitted, codes: Array, slopes: Array, curvature: Array, gradients: Array
    ) -> "BiasReduced":
        working = WorkingRows.of(fit, curvature)
        weights = fit.data.weights
        variances = fit.data.variances
        rows = working.rows
        own = working.coordinates.shape[1]
        scores = _totals(gradients, weights, codes) @ working.coordinates
        inflation = 1.0
        if isinstance(fit, Absorbed):
            masses = masses_of(fit, curvature)
            effects, inflation = _effects(fit.factors, codes, masses, variances is not None)
            rows = np.concatenate([rows, (effects * np.sqrt(masses)[:, None])[:, None]], axis=2)
            scores = np.hstack([scores, _totals(effects, weights * slopes[:, 0], codes)])
        flat = rows.reshape(-1, rows.shape[2])
        whole = np.eye(flat.shape[1]) if variances is None else gram(flat, variances.repeat(rows.shape[1]))
        parts = defaultdict(list)
        for clusters, members in _by_size(codes):
            checkpoint()
            scales = None if variances is None else np.sqrt(variances[members]).repeat(rows.shape[1], axis=1)
            block = rows[members].reshape(len(clusters), -1, rows.shape[2])
            blocks, scores[clusters] = _adjust(*_factor(block, scales), whole, scores[clusters])
            parts[blocks.seen.shape[1]].append(blocks)
        merged = [_Blocks(*map(np.concatenate, zip(*part, strict=True))) for part in parts.values()]
        seen = np.concatenate([each.seen.reshape(-1, len(whole)) for each in merged])
        totals = scores[:, :own] @ np.linalg.pinv(working.coordinates)
        coordinates = np.pad(working.coordinates, [(0, 0), (0, len(whole) - own)])
        return cls(inflation * totals.T @ totals, coordinates, merged, whole, seen.T @ seen)

    def unseen_shares(self, gradients: Array) -> Array:
        """Return the share of each estimate's variance that lies where the fit follows a cluster entirely."""
        contrasts = gradients @ self.coordinates
        seen, whole = (((contrasts @ each) * contrasts).sum(axis=1) for each in (self.seen, self.whole))
        return np.asarray((whole - seen) / np.maximum(whole, np.finfo(float).tiny))

    def freedom(self, contrasts: Array) -> float:
        """With M_gh the covariance of two clusters' terms, sum tr(M_gh·M_gh) + tr(M_gh)² over all pairs."""
        size = len(contrasts)
        directions = whiten(contrasts, self.seen)
        variance = 0.0
        traces = []
        for each in self.blocks:
            roots = _times(each.seen, directions)
            products = roots @ roots.mT if roots.shape[1] < size else roots.mT @ roots
            traces.append(np.trace(products, axis1=1, axis2=2))
            variance += np.square(products).sum() + np.square(traces[-1]).sum()
        paired = np.zeros(sum(map(len, traces)), bool)
        paired[np.argsort(-np.concatenate(traces))[: min(_MOST_PAIRED, _LARGEST_ORDER // size + 1)]] = True
        seen = []
        fitted = []
        for each, chosen in zip(self.blocks, np.split(paired, np.cumsum([*map(len, traces)])), strict=False):
            multipliers = _times(each.adjusted[chosen], directions).mT
            seen.append(multipliers @ each.seen[chosen])
            fitted.append(multipliers @ each.fitted[chosen])
        f, k = (np.concatenate(each).reshape(-1, len(self.whole)) for each in (seen, fitted))
        half = (k @ self.whole / 2 - f) @ k.T
        count = len(half) // size
        pairs = (half + half.T).reshape(count, size, count, size) * (1 - np.eye(count))[:, None, :, None]
        variance += np.einsum("gsht,gths->", pairs, pairs) + np.square(np.einsum("gshs->gh", pairs)).sum()
        return float(size * (size + 1) / variance)


def _times(blocks: Array, matrix: Array) -> Array:
    """One product for all the blocks is much faster than one for each."""
    return np.asarray(blocks.reshape(-1, len(matrix)) @ matrix).reshape(*blocks.shape[:2], matrix.shape[1])


def _totals(columns: Array, weights: Array, codes: Array) -> Array:
    totals = [np.bincount(codes, weights * column) for column in columns.T]
    return np.reshape(totals, (-1, codes.max() + 1)).T


def _by_size(codes: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the clusters of each size, and a row of members for each. NumPy factors them in one call."""
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")  # A radix sort, if small.
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        clusters = np.flatnonzero(sizes == size)
        yield clusters, order[starts[clusters, None] + np.arange(size)]


def _factor(rows: Array, scales: Array | None) -> tuple[Array, Array]:
    """Return F and K for clusters × rows × p, whose errors have the standard deviations `scales`.

    The rows of F are orthogonal, and 0 beyond its rank.
    """
    scaled = rows if scales is None else rows * scales[:, :, None]
    wide = rows.shape[1] <= rows.shape[2]
    values, vectors = np.linalg.eigh(scaled @ scaled.mT if wide else scaled.mT @ scaled)
    real = (values > _ROUNDING * values[:, -1:])[:, :, None]
    turn = vectors.mT * real
    if wide:
        seen = turn @ scaled
        return seen, seen if scales is None else turn @ (rows / scales[:, :, None])
    roots = np.sqrt(np.where(real, values[:, :, None], 1))
    seen = turn * roots
    return seen, seen if scales is None else turn @ (rows.mT @ rows) / roots


def _adjust(seen: Array, fitted: Array, whole: Array, scores: Array) -> tuple[_Blocks, Array]:
    """Return the blocks, and the scores with A·ρ in place of ρ."""
    lengths = np.square(seen).sum(axis=2)
    if fitted is seen:  # The covariance is I − F·F', which is diagonal already.
        values = 1 - lengths
        vectors = np.eye(seen.shape[1])
    else:
        half = (_times(fitted, whole) / 2 - seen) @ fitted.mT
        values, vectors = np.linalg.eigh(np.eye(seen.shape[1]) + half + half.mT)
    residuals = (seen @ scores[:, :, None]) / np.where(lengths > 0, lengths, 1)[:, :, None]
    kept = (values > _FOLLOWED)[:, :, None]
    turned = vectors.mT @ seen * kept
    adjusted = turned / np.sqrt(np.maximum(values, _FOLLOWED))[:, :, None]
    # Cox's scores have a part beyond the working rows, which stays as it is.
    scores = scores + (adjusted.mT @ (vectors.mT @ residuals) - seen.mT @ residuals)[:, :, 0]
    return _Blocks(turned, vectors.mT @ fitted, adjusted), scores


def _effects(factors: Sequence[Factor], codes: Array, masses: Array, uneven: bool) -> tuple[Array, float]:
    """Return orthonormal columns for the absorbed effects that have leverage, and a factor for any others.

    A factor that is nested in the clusters has none on what it leaves, unless the variances are `uneven`. Too
    many levels to write out are taken to spread their leverage evenly, as they do in a balanced panel.
    """

    def affordable(some: Sequence[Factor]) -> bool:
        levels = sum(len(each.labels) for each in some)
        return levels <= _MOST_LEVELS and levels * len(codes) <= _MOST_CELLS

    nested: list[Factor] = []
    crossed: list[Factor] = []
    everything = uneven and affordable(factors)
    for each in factors:
        (nested if not everything and is_nested(each.codes, codes) else crossed).append(each)
    if not crossed or not affordable(crossed):
        left = len(codes) - independent_levels(nested)
        return np.empty((len(codes), 0)), left / max(len(codes) - independent_levels(factors), 1)
    indicators = np.vstack([each.codes == np.arange(len(each.labels))[:, None] for each in crossed]) * 1.0
    indicators /= np.sqrt(indicators @ masses)[:, None]
    if nested:
        Projection([each.codes for each in nested]).remove(indicators, masses)
    values, vectors = np.linalg.eigh(gram(indicators.T, masses))
    real = values > _FOLLOWED
    return indicators.T @ (vectors[:, real] / np.sqrt(values[real])), 1.0
