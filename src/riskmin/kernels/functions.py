"""Kernels. Each turns rows into `Points` once, and two sets of points into a tile of kernel values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from riskmin._names import check_count, check_number
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.kernels.points import FAR, Points
from riskmin.kernels.products import WIDEST_DENSE_TILE, as_dense, distances, squared_norms, tile_times

if TYPE_CHECKING:
    from riskmin._loops.gaussian import Target

FEW_POINTS = 32  # NumPy predicts so few rows in less time than Numba takes to load.
EXPONENTIAL = 30  # What one costs, in multiplications.
_LITTLE_WORK = 2**21  # Multiplications. A cheaper tile does not repay the other layouts of its points.


class BaseKernel(ABC):
    """The base of all kernels."""

    name: ClassVar[str]
    shift_invariant: ClassVar[bool] = False
    assumes: ClassVar[str] = ""  # What a certificate takes for granted with this kernel.

    def __post_init__(self) -> None:
        gamma = getattr(self, "gamma", "scale")
        if not (isinstance(gamma, str) and gamma in ("scale", "auto")):
            check_number("gamma, unless 'scale' or 'auto',", gamma, 0, closed=True)
        check_number("coef0", getattr(self, "coef0", 0))

    @property
    def semidefinite(self) -> bool | None:
        """Whether every matrix of this kernel is positive semidefinite; None if only a check can tell."""
        return True

    def embed(self, X: Matrix) -> Points:
        """Return the points of scaled rows, which it may overwrite."""
        return Points(X, np.zeros(X.shape[0]))

    @abstractmethod
    def tile(self, left: Points, right: Points) -> Array:
        """Return a new array of the kernel's value for each left point and each right point."""

    def writes_in_place(self, left: Points, right: Points) -> bool:
        """Whether `write` needs no tile."""
        return False

    def write(self, left: Points, right: Points, out: Array, slots: Array, columns: slice) -> None:
        """Write a tile to `out[slots, columns]`. The columns are a multiple of 64, or the last ones."""
        out[slots, columns] = self.tile(left, right)

    def times(self, left: Points, right: Points, factors: Matrix) -> Array:
        """Return a large tile times `factors`."""
        return tile_times(self.tile(left, right), factors)

    def diagonal(self, points: Points) -> Array:
        if self.shift_invariant:
            return np.ones(len(points.tags))
        pieces = [points.take(slice(start, start + 64)) for start in range(0, len(points.tags), 64)]
        return np.concatenate([np.diag(self.tile(piece, piece)) for piece in pieces])


def _send_gaussians(left: Points, right: Points, target: "Target") -> None:
    from riskmin._loops.gaussian import gaussian_dense, gaussian_rows

    panels = right.panels
    if left.skips_zeros:
        gaussian_rows(left.compressed, left.tags, panels, target)
    else:
        sums = np.zeros((6, panels.shape[2]), panels.dtype)
        gaussian_dense(np.require(left.values, requirements=["C", "W"]), left.tags, panels, target, sums)


@dataclass(frozen=True)
class RBF(BaseKernel):
    """The Gaussian kernel exp(−gamma·‖x − x′‖²).

    Parameters
    ----------
    gamma : float, "scale" or "auto"
        "scale" is 1/(columns · the variance of all entries), and "auto" is 1/columns.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMClassifier(hypothesis=RBF(gamma=0.1))
    """

    name: ClassVar[str] = "rbf"
    shift_invariant: ClassVar[bool] = True
    gamma: Any = "scale"

    def embed(self, X: Matrix) -> Points:
        X *= float(np.sqrt(2 * self.gamma))
        return Points(X, 0.5 * squared_norms(X))

    def writes_in_place(self, left: Points, right: Points) -> bool:
        if left.reach > FAR and right.reach > FAR:
            return False
        if left.is_dense and right.is_dense:
            return True
        narrow = left.values.shape[1] <= WIDEST_DENSE_TILE
        return narrow and (left.has_short_rows or left.mostly_zero)

    def write(self, left: Points, right: Points, out: Array, slots: Array, columns: slice) -> None:
        if not self.writes_in_place(left, right):
            return super().write(left, right, out, slots, columns)
        return _send_gaussians(left, right, (out, slots, columns.start, None))

    def times(self, left: Points, right: Points, factors: Matrix) -> Array:
        """One column of factors needs no tile: each value is added up as it leaves the registers."""
        one_column = isinstance(factors, np.ndarray) and factors.size == len(factors)
        plain = len(left.tags) > FEW_POINTS and left.tags.dtype == right.tags.dtype == np.float64
        if not (one_column and plain and self.writes_in_place(right, left)):
            return super().times(left, right, factors)
        return self.sums(right, left, factors.reshape(1, -1)).reshape(-1, *factors.shape[1:])

    def sums(self, left: Points, right: Points, factors: Array) -> Array:
        """Return factors·tile in float64, for one row of factors or two."""
        from riskmin._loops.lanes import LANE_BYTES

        if not self.writes_in_place(left, right):
            return np.asarray(factors @ self.tile(left, right))
        dtype = left.tags.dtype
        out = np.zeros((len(factors), len(right.tags)))
        runs = np.zeros((len(factors), LANE_BYTES // dtype.itemsize), dtype)
        lines = tuple(factors.astype(dtype, order="C"))
        _send_gaussians(left, right, (out, np.zeros(len(left.tags), int), 0, (lines, runs)))
        return out

    def tile(self, left: Points, right: Points) -> Array:
        if left.reach > FAR and right.reach > FAR:
            return np.asarray(np.exp(-0.5 * distances(left.values, right.values, "sqeuclidean")))
        rows = len(left.tags)
        columns = len(right.tags)
        large = rows * columns * (left.values.shape[1] + EXPONENTIAL) > _LITTLE_WORK
        mirrored = left is right and left.worth_mirroring
        if rows > FEW_POINTS and large and not mirrored and self.writes_in_place(left, right):
            tile = np.empty((rows, columns), left.tags.dtype)
            self.write(left, right, tile, np.arange(rows), slice(0, columns))
            return tile
        tile = left.products(right)
        if rows <= FEW_POINTS:
            tile -= np.add.outer(left.tags, right.tags)
            return np.asarray(np.exp(np.minimum(tile, 0, out=tile), out=tile))
        from riskmin._loops.gaussian import gaussian_of_products

        gaussian_of_products(tile, left.tags, right.tags)
        return tile


@dataclass(frozen=True)
class Laplacian(BaseKernel):
    """The kernel exp(−gamma·‖x − x′‖₁).

    Parameters
    ----------
    gamma : float, "scale" or "auto"
        As for `RBF`.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMRegressor(hypothesis=Laplacian(gamma=0.1))
    """

    name: ClassVar[str] = "laplacian"
    shift_invariant: ClassVar[bool] = True
    gamma: Any = "scale"

    def tile(self, left: Points, right: Points) -> Array:
        return np.asarray(np.exp(-self.gamma * distances(left.values, right.values, "cityblock")))


@dataclass(frozen=True)
class Polynomial(BaseKernel):
    """The kernel (gamma·x·x′ + coef0)^degree.

    Parameters
    ----------
    degree : int
        The power.
    gamma : float, "scale" or "auto"
        As for `RBF`.
    coef0 : float
        Below 0 the kernel is indefinite, and a fit is only `stationary`.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMClassifier(hypothesis=Polynomial(degree=2))
    """

    name: ClassVar[str] = "poly"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("degree", self.degree, 0)

    @property
    def semidefinite(self) -> bool:
        return self.coef0 >= 0

    def tile(self, left: Points, right: Points) -> Array:
        return self._of_products(left.products(right))

    def diagonal(self, points: Points) -> Array:
        return self._of_products(squared_norms(points.values))

    def _of_products(self, products: Array) -> Array:
        base = self.gamma * products + self.coef0
        tile: Array = np.ones_like(base)
        with np.errstate(over="ignore"):
            for _ in range(self.degree):
                tile *= base
        return tile


@dataclass(frozen=True)
class Sigmoid(BaseKernel):
    """tanh(gamma·x·x′ + coef0), which is indefinite. It is here for the sake of `SVC` and `SVR`."""

    name: ClassVar[str] = "sigmoid"
    gamma: Any = "scale"
    coef0: float = 0.0

    @property
    def semidefinite(self) -> bool:
        return False

    def tile(self, left: Points, right: Points) -> Array:
        return np.asarray(np.tanh(self.gamma * left.products(right) + self.coef0))


@dataclass(frozen=True)
class Precomputed(BaseKernel):
    """X holds kernel values against the training rows. A training row's tag is its column."""

    name: ClassVar[str] = "precomputed"

    @property
    def semidefinite(self) -> None:
        return None

    def tile(self, left: Points, right: Points) -> Array:
        return np.ascontiguousarray(as_dense(left.values[:, right.tags]))


@dataclass(frozen=True)
class Kernel(BaseKernel):
    """A kernel of your own.

    Parameters
    ----------
    function : callable
        Takes two matrices of rows, and returns the kernel's value for each pair. It is called on tiles.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMClassifier(hypothesis=Kernel(lambda a, b: (1 + a @ b.T) ** 2))
    """

    name: ClassVar[str] = "kernel"
    function: Callable[[Matrix, Matrix], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise RiskminError(
                "Kernel takes a function of two matrices of rows, such as lambda a, b: a @ b.T."
            )

    @property
    def semidefinite(self) -> None:
        return None

    def tile(self, left: Points, right: Points) -> Array:
        return self._values(left.values, right.values, (len(left.tags), len(right.tags)))

    def _values(self, left: Any, right: Any, shape: tuple[int, int]) -> Array:
        tile = np.array(as_dense(self.function(left, right)), dtype=float, order="C")
        if tile.shape != shape or not np.isfinite(tile).all():
            raise RiskminError(
                f"A kernel's function must return a finite value for each pair of rows, here shape {shape}, "
                f"but it returned shape {tile.shape}"
                + (" with NaN or infinity." if tile.shape == shape else ".")
            )
        return tile
