"""Low-rank kernels (Williams and Seeger 2001): a linear model on k(x, landmarks)·K_landmarks^(−1/2)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import block_diag

from riskmin._names import check_count, resolve
from riskmin._threads import checkpoint, parallel_map, slices, sum_over
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.hypotheses.design import DenseDesign, Design, used_rows
from riskmin.kernels import RBF, Adaptive, BaseKernel, Laplacian, Points, Polynomial
from riskmin.kernels.tiles import kernel_matrix, kernel_product

_STORED_VALUES = 2**24  # Features are kept up to 128 MB, and made in tiles beyond.
_TILE_ROWS = 512


@dataclass(frozen=True)
class Nystroem:
    """A kernel model spanned by `rank` of the training rows, drawn with a fixed seed.

    A pass costs rows × rank kernel values, and memory does not grow with that product. The certificate
    holds for this low-rank problem.

    Parameters
    ----------
    kernel : "rbf", "laplacian", "poly", "adaptive" or a kernel object
        In a search, a bare name brings its grid of gammas.
    rank : int
        The number of landmark rows, and so of features.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMClassifier(hypothesis=Nystroem(rm.RBF(gamma=0.05), rank=1000))
    """

    name: ClassVar[str] = "nystroem"
    kernel: Any = "rbf"
    rank: int = 500

    def __post_init__(self) -> None:
        check_count("rank", self.rank)
        if self.resolved_kernel.semidefinite is False or self.resolved_kernel.name == "precomputed":
            raise RiskminError(
                "Nystroem needs a positive semidefinite kernel that it can compute, such as 'rbf'."
            )

    @property
    def resolved_kernel(self) -> BaseKernel:
        return resolve(
            "kernel",
            self.kernel,
            {kind.name: kind for kind in (RBF, Laplacian, Polynomial, Adaptive)},
            BaseKernel,
        )


def choose_landmarks(weights: Array, rank: int) -> Array:
    """Return the positions of `rank` rows, drawn by weight without replacement."""
    count = min(rank, len(weights))
    return np.sort(
        np.random.default_rng(0).choice(len(weights), count, replace=False, p=weights / weights.sum())
    )


def whitening(kernel: BaseKernel, landmarks: Points) -> Array:
    """Return T with TᵀKT = I, leaving out directions that rounding would swamp."""
    values, vectors = np.linalg.eigh(kernel_matrix(kernel, landmarks))
    if not values[-1] > 0 or values[0] < -1e-6 * values[-1]:
        raise RiskminError(
            "The kernel matrix is zero or not positive semidefinite: Nystroem needs one that is."
        )
    kept = values > 1e-11 * values[-1]
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


class TiledDesign(Design):
    """The design [1, k(points, landmarks)]·mixing. Sums are whitened, never the tiles."""

    def __init__(
        self, kernel: BaseKernel, points: Points, landmarks: Points, mixing: Array, intercept: bool
    ) -> None:
        self.kernel = kernel
        self.points = points
        self.landmarks = landmarks
        self.mixing = mixing
        self.intercept = intercept
        self.shape = (len(points.tags), mixing.shape[1])
        self.cost = 4 * len(points.tags) * len(mixing)

    @property
    def gram_cost(self) -> float:
        return self.cost * (1 + self.shape[1] / 64)

    def _tile(self, rows: Array | slice) -> Array:
        checkpoint()
        values = self.kernel.tile(self.points.take(rows), self.landmarks)
        return np.hstack([np.ones((len(values), 1)), values])

    def multiply(self, theta: Array) -> Array:
        mixed = self.mixing @ theta
        if not mixed[1:].any():
            return np.broadcast_to(mixed[0], (self.shape[0], *theta.shape[1:])).copy()
        return np.asarray(mixed[0] + kernel_product(self.kernel, self.points, self.landmarks, mixed[1:]))

    def transposed(self, vector: Array) -> Array:
        used = used_rows(vector)

        def add_up(piece: slice) -> Array:
            return kernel_product(
                self.kernel, self.landmarks, self.points.take(used[piece]), vector[used[piece]]
            )

        sums = sum_over(add_up, len(used), 8 * _TILE_ROWS)
        return np.asarray(self.mixing.T @ np.concatenate([[vector.sum(axis=0)], sums]))

    def gram(self, weights: Array) -> Array:
        used = used_rows(weights)
        if len(used) == 0:
            return np.zeros((self.shape[1], self.shape[1]))

        def square(piece: slice) -> Array:
            tile = self._tile(used[piece])
            tile *= np.sqrt(weights[used[piece]])[:, None]
            return np.asarray(tile.T @ tile)

        return np.asarray(self.mixing.T @ sum_over(square, len(used), 2 * _TILE_ROWS) @ self.mixing)

    def _take(self, rows: Array | slice) -> Design:
        points = self.points.take(rows)
        return _stored_if_small(TiledDesign(self.kernel, points, self.landmarks, self.mixing, self.intercept))

    def select(self, columns: Array) -> Design:
        if len(columns) == self.shape[1]:
            return self
        mixing = self.mixing[:, columns]
        if not mixing[1:].any():
            return DenseDesign(np.tile(mixing[0], (self.shape[0], 1)), self.intercept)
        return TiledDesign(self.kernel, self.points, self.landmarks, mixing, self.intercept)

    def dense(self) -> Array:
        return np.vstack(
            parallel_map(lambda rows: self._tile(rows) @ self.mixing, slices(self.shape[0], _TILE_ROWS))
        )

    def _moments(self, weights: Array) -> tuple[Array, Array]:
        # Features serve only as yardsticks here, since they are never standardized: a sample will do.
        sample = slice(None, None, self.shape[0] // 4000 + 1)
        return DenseDesign(self.take(sample).dense(), self.intercept).moments(weights[sample] + 1e-300)


def _stored_if_small(design: TiledDesign) -> Design:
    small = 0 < design.shape[0] * design.shape[1] <= _STORED_VALUES
    return DenseDesign(design.dense(), design.intercept) if small else design


def nystroem_design(
    kernel: BaseKernel, points: Points, landmarks: Points, whitener: Array, intercept: bool
) -> Design:
    """Return the design of the low-rank features."""
    return _stored_if_small(
        TiledDesign(kernel, points, landmarks, block_diag(float(intercept), whitener), intercept)
    )
