"""Kernel rows that the pairs of many classes share, where long rows of numbers make each value dear.

A support vector mostly serves several pairs, and half of its row is the same in all: that against its own
class. Each value is summed in one order, so it does not matter which pair or thread comes first.
"""

from functools import cached_property

import numpy as np

from riskmin._threads import checkpoint
from riskmin._types import Array, Matrix
from riskmin.kernels.functions import RBF
from riskmin.kernels.points import Points
from riskmin.kernels.rows import KernelRows


class PairPoints(Points):
    """Some `rows` of dense points. A pair reads only a few of them, so all are copied only if asked for."""

    def __init__(self, whole: Points, rows: Array) -> None:
        self.whole = whole
        self.rows = rows
        self.tags = whole.tags[rows]
        self._made = {}

    @cached_property
    def values(self) -> Matrix:
        return self.whole.values.take(self.rows, axis=0)

    @property
    def width(self) -> int:
        return self.whole.width

    @property
    def is_dense(self) -> bool:
        return True

    @property
    def stored_in_row(self) -> float:
        return self.whole.stored_in_row

    def take(self, rows: Array | slice) -> Points:
        return self.whole.take(self.rows[rows])


class ClassRows:
    """The float32 points of one class, and those rows of their own matrix that are `known` so far."""

    def __init__(self, kernel: RBF, points: Points) -> None:
        count = len(points.tags)
        self.kernel = kernel
        self.points = points.single
        self.values = np.empty((count, count), np.float32)
        self.known = np.zeros(count, bool)

    def write(self, left: Points, places: Array, out: Array) -> None:
        """Write k(left, this class). `places` says which member each left point is; -1 for none."""
        is_member = places >= 0
        known = is_member & self.known[places]
        out[known] = self.values[places[known]]
        if len(missing := np.flatnonzero(~known)):
            checkpoint()
            self.kernel.write(left.take(missing), self.points, out, missing, slice(0, out.shape[1]))
        new = is_member & ~known
        self.values[places[new]] = out[new]
        self.known[places[new]] = True


class PairRows(KernelRows):
    """The float32 rows of a pair's matrix. `sides` has each row's class, as a position in `classes`."""

    def __init__(self, kernel: RBF, points: Points, classes: list[ClassRows], sides: Array) -> None:
        super().__init__(kernel, points, np.float32)
        self.classes = classes
        self.sides = sides
        self.places = np.empty(len(sides), int)  # Each row's place within its class.
        for side in range(len(classes)):
            self.places[sides == side] = np.arange(np.count_nonzero(sides == side))
        self.columns = np.argsort(np.argsort(sides, kind="stable"))  # Its place with the classes end to end.

    def write(self, rows: Array, out: Array, slots: Array) -> None:
        rounded = self.rounded[rows]
        if not rounded.all():
            super().write(rows[~rounded], out, slots[~rounded])
        rows = rows[rounded]
        slots = slots[rounded]
        if not len(rows):
            return
        left = self.points.take(rows).single
        tiles = []
        for side, own in enumerate(self.classes):
            tiles.append(np.empty((len(rows), len(own.known)), np.float32))
            own.write(left, np.where(self.sides[rows] == side, self.places[rows], -1), tiles[-1])
        out[slots] = np.hstack(tiles).take(self.columns, axis=1)
