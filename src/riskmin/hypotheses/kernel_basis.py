"""The kernel functions of some training rows, which a kernel model is a sum of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.hypotheses.scaling import Scaling
from riskmin.kernels import Adaptive, BaseKernel, Kernel, Points, Precomputed
from riskmin.kernels.products import dense_if_small
from riskmin.kernels.tiles import kernel_product


@dataclass(frozen=True)
class KernelBasis:
    """The functions k(·, row), for some training rows.

    `rows` are as the caller gave them, and `positions` says where. A precomputed kernel needs no more
    than the positions.
    """

    kernel: BaseKernel
    scaling: Scaling
    rows: Matrix
    positions: Array

    @classmethod
    def unscaled(cls, kernel: Adaptive | Precomputed, rows: Matrix, positions: Array) -> "KernelBasis":
        """Return the basis of a kernel that has scales of its own, or needs none."""
        return cls(kernel, Scaling(np.zeros(0), np.ones(0)), rows, positions)

    def embed(self, X: Matrix) -> Points:
        if isinstance(self.kernel, Adaptive | Precomputed):
            return self.kernel.embed(X)
        if sparse.issparse(X) and not sparse.issparse(self.rows):
            X = X.toarray()
        elif not isinstance(self.kernel, Kernel):  # A caller's function gets the caller's kind of matrix.
            X = dense_if_small(X)
        return self.kernel.embed(self.scaling.apply(X))

    @cached_property
    def points(self) -> Points:
        if isinstance(self.kernel, Precomputed):
            return Points(self.rows, self.positions)
        return self.embed(self.rows)

    def multiply(self, X: Matrix, coefficients: Matrix) -> Array:
        return kernel_product(self.kernel, self.embed(X), self.points, coefficients)
