"""Rows as a kernel wants them. A tile of them meets many partners, so each other layout is made once."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.kernels.products import MOSTLY_ZERO, compressed, in_panels, inner_products, stored_in_row

Made = TypeVar("Made")
_NARROW, _FEW_VALUES = 32, 4000  # In so narrow or small a tile, zeros are not worth skipping.
_SHORT_ROW = 40  # Up to so many values in a row, one fused loop beats a matrix product and a second pass.


class Points:
    """`tags` has one number of the kernel's own for each row."""

    def __init__(self, values: Matrix, tags: Array) -> None:
        self.values, self.tags = values, tags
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
        return bool(self.stored_in_row < MOSTLY_ZERO * self.values.shape[1])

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
