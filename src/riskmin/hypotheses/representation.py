"""A hypothesis class applied to training rows, which is what solvers work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError, setting
from riskmin.hypotheses.design import Design
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.hypotheses.kinds import Hypothesis, Linear
from riskmin.hypotheses.nystroem import Nystroem, choose_landmarks, nystroem_design, whitening
from riskmin.hypotheses.scaling import Scaling, column_moments, spreads, typical_row
from riskmin.hypotheses.spline import Spline, SplineBasis, spline_basis
from riskmin.hypotheses.storage import design_of
from riskmin.kernels import Adaptive, BaseKernel, Points, Polynomial, Precomputed
from riskmin.kernels.products import as_dense, dense_if_small
from riskmin.penalties import Penalty
from riskmin.penalties.regularizer import KernelNorm, Regularizer

# A subproblem's coefficients, and the rows that it was solved on if not all.
Solution: TypeAlias = tuple[Array | None, Array]
_FAINT_SPREAD = 1e-6  # Of the mean square. A smaller variance has under ten digits left.


class Entries(NamedTuple):
    """The nonzero numbers that subproblems hold for their rows, in the order of the outputs."""

    rows: Array
    outputs: Array
    values: Array

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> "Entries":
        """Gather them from solutions without their intercepts, of which each column is an output."""
        values = []
        positions = []
        for rows, numbers in solutions:
            for column in numbers.reshape(len(numbers), -1).T:
                used = np.flatnonzero(column)
                values.append(column[used])
                positions.append(used if rows is None else rows[used])
        outputs = np.arange(len(values)).repeat([len(each) for each in values])
        return cls(np.concatenate(positions), outputs, np.concatenate(values))

    def support(self, count: int) -> tuple[Array, Array]:
        """Return those of `count` rows that occur, and each entry's place among them."""
        occurs = np.bincount(self.rows, minlength=count) > 0
        return occurs.nonzero()[0], occurs.cumsum()[self.rows] - 1

    def matrix(self, shape: tuple[int, int]) -> Matrix:
        starts = self.outputs.searchsorted(np.arange(shape[1] + 1))
        return sparse.csc_array((self.values, self.rows, starts), shape).tocsr()


@dataclass(frozen=True)
class Columns:
    """A model with a coefficient for each column of a design.

    The penalty sees the coefficients times `scales`, or times the standard deviations if that is None,
    and is multiplied by `factors`. `whitener` maps low-rank features back to kernel functions.
    """

    hypothesis: Hypothesis
    space: Design
    center: Array
    penalty: Penalty | None
    scales: Array | None
    factors: Array | float = 1.0
    basis: SplineBasis | KernelBasis | None = None
    whitener: Array | None = None

    def scales_for(self, weights: Array) -> Array:
        """Return the scales for the rows that have weight."""
        if self.scales is not None:
            return self.scales
        means, squares = self.space.moments(weights)
        deviations = spreads(means, squares)
        # Without an intercept the design is not shifted, and an offset takes the digits of a small spread.
        if not self.space.intercept and len(far := np.flatnonzero(deviations**2 < _FAINT_SPREAD * squares)):
            values = self.space.select(far).dense()
            deviations[far] = spreads(*column_moments(values, weights, typical_row(values)))
        return np.where(deviations > 0, deviations, np.sqrt(self.space.sizes))[1:]

    def regularizer(self, weights: Array, scales: Array | None = None) -> Regularizer:
        """Return the penalty for the rows that have weight, unless their `scales` are given."""
        scales = self.scales_for(weights) if scales is None else scales
        regularizer = (self.penalty or Penalty())._bind(scales, self.factors, self.space.intercept)
        if isinstance(self.basis, SplineBasis):
            return self.basis.constrained(regularizer, self.penalty)
        return regularizer

    def sources(self, columns: list[int]) -> list[int]:
        """Return the caller's columns behind some of the design's, not counting the intercept's."""
        if not isinstance(self.basis, SplineBasis):
            return columns
        owners = [part.column for part in self.basis.parts for _ in range(part.values.shape[1])]
        return sorted({owners[column] for column in columns})


@dataclass(frozen=True)
class Expansion:
    """A model with a coefficient for each training row. `basis` holds them all."""

    hypothesis: Hypothesis
    space: Gram
    basis: KernelBasis

    def regularizer(self, weights: Array) -> Regularizer:
        return KernelNorm()


Representation: TypeAlias = Columns | Expansion


def products_of(design: Design, scales: Array | float = 1.0) -> Gram:
    """Return the kernel matrix whose norm is the ridge on a design's coefficients, times `scales`."""
    products = Polynomial(degree=1, gamma=1.0, coef0=0.0)
    points = products.embed(np.ascontiguousarray(design.dense()[:, 1:] / scales))
    return Gram(products, points, design.intercept)


def on_rows(low_rank: Columns) -> Expansion:
    """Return a low-rank model as the kernel model of its features, which has the same scores."""
    assert isinstance(low_rank.basis, KernelBasis)
    return Expansion(low_rank.hypothesis, products_of(low_rank.space), low_rank.basis)


def kernel_scaling(
    kernel: BaseKernel, means: Array, deviations: Array, standardize: bool
) -> tuple[BaseKernel, Scaling]:
    """Return the kernel with a number for gamma, and the scaling of its rows, from the columns' moments."""
    scale = np.where(standardize & (deviations > 0), deviations, 1.0)
    gamma = getattr(kernel, "gamma", None)
    if isinstance(gamma, str):
        scaled = deviations / scale
        apart = means - means.sum() / len(means)
        variance = (scaled @ scaled + (0 if standardize else apart @ apart)) / len(means)
        number = 1 / len(means) if gamma == "auto" else 1 / (len(means) * variance) if variance > 0 else 1
        kernel = replace(kernel, gamma=float(number))  # type: ignore[type-var]
    return kernel, Scaling(means if standardize or kernel.shift_invariant else np.zeros_like(means), scale)


def kernel_basis(
    kernel: BaseKernel, X: Matrix, weights: Array, positions: Array, standardize: bool
) -> KernelBasis:
    """Return the kernel functions of all rows, with gamma and the scaling settled."""
    if isinstance(kernel, Precomputed):
        return KernelBasis.unscaled(kernel, np.zeros((len(positions), 0)), positions)
    if isinstance(kernel, Adaptive):
        return KernelBasis.unscaled(kernel, X, positions)
    values = dense_if_small(X)
    typical = typical_row(values)
    means, squares = column_moments(values, weights, typical)
    kernel, scaling = kernel_scaling(kernel, typical + means, spreads(means, squares), standardize)
    if kernel.shift_invariant:  # Any centre will do, and this one keeps zeros.
        scaling = Scaling(typical, scaling.scale)
    elif sparse.issparse(X) and standardize and X.shape[0] * X.shape[1] > 2**27:
        raise RiskminError(
            f"Centring would fill this sparse X for {kernel.name!r}: use {setting('standardize', False)}."
        )
    return KernelBasis(kernel, scaling, X, positions)


def represent(
    hypothesis: Hypothesis,
    penalty: Penalty | None,
    X: Matrix,
    weights: Array,
    positions: Array,
    standardize: bool,
    intercept: bool,
    names: Array | None = None,
) -> Representation:
    """Apply a hypothesis class to rows of positive weight, which the caller knows by `positions`."""
    if isinstance(hypothesis, Linear):
        scales = None if standardize else np.ones(X.shape[1])
        if penalty is not None and penalty._uses_ranges:
            ranges = as_dense(X.max(axis=0) - X.min(axis=0)).ravel()
            scales = np.where(ranges > 0, ranges, 1.0)
        return Columns(hypothesis, *design_of(X, intercept), penalty, scales)
    if isinstance(hypothesis, Spline):
        splines, owners, factors = spline_basis(hypothesis, penalty, X, weights, names)
        penalty = penalty and penalty._on_basis(owners)
        design, center = design_of(splines.expand(X), intercept)
        return Columns(hypothesis, design, center, penalty, np.ones(len(owners)), factors, splines)
    assert isinstance(hypothesis, BaseKernel | Nystroem)
    kernel = hypothesis.resolved_kernel if isinstance(hypothesis, Nystroem) else hypothesis
    basis = kernel_basis(kernel, X, weights, positions, standardize)
    points = Points(X, positions) if isinstance(kernel, Precomputed) else basis.points
    if isinstance(hypothesis, Nystroem):
        chosen = choose_landmarks(weights, hypothesis.rank)
        landmarks = points.take(chosen)
        whitener = whitening(basis.kernel, landmarks)
        design = nystroem_design(basis.kernel, points, landmarks, whitener, intercept)
        basis = replace(basis, rows=X[chosen], positions=positions[chosen])
        ones = np.ones(whitener.shape[1])
        return Columns(
            replace(hypothesis, kernel=basis.kernel), design, 0 * ones, penalty, ones, 1.0, basis, whitener
        )
    gram = Gram(basis.kernel, points, intercept)
    gram.check()
    return Expansion(basis.kernel, gram, basis)
