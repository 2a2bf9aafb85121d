"""Cells of neighbouring rows, within which a kernel of a large table is exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.kernels import Points

GOLDEN_STEP = (np.sqrt(5) - 1) / 2  # Its multiples lie evenly between two whole numbers.


def cell_coordinates(kernel: Any, points: Points) -> Array:
    """Return a learned kernel's coordinates, and for each category a line on which its levels are spread."""
    first_radius = kernel.local - len(kernel.radii)
    numbers = points.values[:, : kernel.numbers]
    codes = points.values[:, kernel.numbers : first_radius]
    radii = points.values[:, first_radius : kernel.local]
    if kernel.smooth:
        radii = np.sqrt(radii)
    scatter = (codes * GOLDEN_STEP) % 1 - 0.5
    return np.column_stack([numbers, 4 * scatter * radii, np.zeros(len(codes))])


@dataclass(frozen=True)
class CellTree:
    """A complete binary tree. A row goes from node i to 2i + 1, or to 2i + 2 if beyond the threshold."""

    projection: Array
    directions: Array
    thresholds: Array

    @property
    def depth(self) -> int:
        return len(self.thresholds).bit_length()

    def find(self, kernel: Any, points: Points) -> Array:
        """Return the cell of each point of a learned kernel."""
        places = cell_coordinates(kernel, points) @ self.projection
        nodes = np.zeros(len(places), int)
        for _ in range(self.depth):
            beyond = (places * self.directions[nodes]).sum(axis=1) > self.thresholds[nodes]
            nodes = 2 * nodes + 1 + beyond
        return np.asarray(nodes - len(self.thresholds))


@dataclass(frozen=True)
class Cells:
    """Cell c has the coefficients from `starts[c]` to `starts[c + 1]`. `centres` names the row of each."""

    tree: CellTree
    starts: Array
    centres: Array

    def entries(self, cell: int) -> slice:
        return slice(self.starts[cell], self.starts[cell + 1])
