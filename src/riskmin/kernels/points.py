"""Rows as a kernel wants them. A tile of them meets many partners, so each other layout is made once."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.kernels.products import (
    MOSTLY_ZERO,
    as_dense,
    compressed,
    in_panels,
    inner_products,
    stored_in_row,
)

Made = TypeVar("Made")

# In so narrow or small a tile, zeros are not worth skipping.
_NARROW = 32
_FEW_VALUES = 4000

_SHORT_ROW = 40  # Up to so many values in a row, one fused loop beats a matrix product and a second pass.
FAR = 1e4  # So far from the centre, ‖x‖² + ‖x′‖² − 2x·x′ loses the digits that tell neighbours apart.
CACHED_COLUMNS = 150  # A panel of so many stays near the processor, and its values are quick to compute.
_HALF_ZERO = 0.5  # In such a panel, skipping the zeros pays below this share of nonzero values.


class Points:
    """`tags` has one number of the kernel's own for each row."""

    def __init__(self, values: Matrix, tags: Array) -> None:
        self.values = values
        self.tags = tags
        self._made: dict[object, Any] = {}

    def _once(self, name: object, make: Callable[[], Made]) -> Made:
        """`cached_property` would make all threads wait for one lock."""
        if name not in self._made:
            self._made[name] = make()
        return cast(Made, self._made[name])

    @property
    def reach(self) -> float:
        """The largest tag."""
        return float(self._once("reach", self.tags.max))

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_dense(self) -> bool:
        return isinstance(self.values, np.ndarray)

    @property
    def stored_in_row(self) -> float:
        return self._once("stored", lambda: stored_in_row(self.values))

    @property
    def has_short_rows(self) -> bool:
        return self.stored_in_row <= _SHORT_ROW

    @property
    def worth_mirroring(self) -> bool:
        """NumPy computes half of a matrix's product with itself, and mirrors it. That repays long rows."""
        return self.is_dense and not self.has_short_rows

    @property
    def mostly_zero(self) -> bool:
        return bool(self.stored_in_row < MOSTLY_ZERO * self.width)

    @property
    def skips_zeros(self) -> bool:
        """Whether a Gaussian kernel's values are quicker to compute from the nonzero values alone."""
        half_zero = self.width <= CACHED_COLUMNS and self.stored_in_row < _HALF_ZERO * self.width
        return bool(not self.is_dense or self.mostly_zero or half_zero)

    @property
    def single(self) -> "Points":
        """A Gaussian kernel's points in float32.

        Those beyond `FAR` are drawn in to there, which keeps them finite and as good as infinitely far from
        any point near the centre.
        """
        return self._once("single", self._in_single)

    def _in_single(self) -> "Points":
        values = self.values
        if self.reach > FAR:
            values = sparse.diags_array(np.sqrt(FAR / np.maximum(self.tags, FAR))) @ values
        values = values.astype(np.float32)
        if values.shape[1] <= CACHED_COLUMNS:  # Only the panels of dense rows are kept.
            values = as_dense(values)
        elif not self.is_dense:
            values = values.tocsr()
        return Points(values, np.minimum(self.tags, FAR).astype(np.float32))

    @property
    def most_stored(self) -> int:
        """A number of nonzero values that no row exceeds."""
        if not self.is_dense:
            return int(np.diff(self.values.indptr).max())
        if not self.skips_zeros:
            return self.width
        return int(self._once("most", lambda: np.count_nonzero(self.values, axis=1).max()))

    @property
    def compressed(self) -> tuple[Array, Array, Array]:
        return self._once("compressed", lambda: compressed(self.values))

    @property
    def panels(self) -> Array:
        """Those of sparse rows are not kept, since together they would be the dense matrix."""
        if not self.is_dense:
            return in_panels(self.values, self.tags)
        return self._once("panels", lambda: in_panels(self.values, self.tags))

    def take(self, rows: Array | slice) -> "Points":
        quick = isinstance(rows, np.ndarray) and self.is_dense
        values = self.values.take(rows, axis=0) if quick else self.values[rows]
        return Points(values, np.ascontiguousarray(self.tags[rows]))

    def pieces(self, size: int) -> list[tuple[slice, "Points"]]:
        """Return the points cut into tiles, which are kept for the next call. All but the last are full."""
        count = len(self.tags)
        cuts = (slice(start, min(start + size, count)) for start in range(0, count, size))
        return list(self._once(size, lambda: [(rows, self.take(rows)) for rows in cuts]))

    def products(self, other: "Points") -> Array:
        """Return the inner products with other points, in a new array."""
        dense = self.is_dense and other.is_dense
        if dense and self.values.shape[1] >= _NARROW and self.values.size > _FEW_VALUES and self.mostly_zero:
            from riskmin._loops.sparse import times_dense

            return times_dense(*self.compressed, other._once("transposed", other.values.T.copy))
        return inner_products(self.values, other.values)
