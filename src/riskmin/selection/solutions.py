"""From the coefficients that solvers found to a function, with nothing of the training left in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.hypotheses.representation import Entries, Expansion, Representation, Solution
from riskmin.hypotheses.scaling import spreads
from riskmin.kernels.products import take_rows
from riskmin.model.expansions import BasisExpansion, KernelExpansion, LinearFunction, SplineFunction

_SPARSE_SHARE = 0.1  # A kernel model with fewer nonzero coefficients keeps them in a sparse matrix.


def function_of(
    representation: Representation, solutions: Sequence[Solution], weights: Array
) -> BasisExpansion:
    """Return the function that has an output for each subproblem, or for each class of a joint one."""
    if isinstance(representation, Expansion):
        duals = Entries.of([(rows, theta[1:]) for rows, theta in solutions])
        return expansion_of(representation.basis, duals, np.hstack([theta[0] for _, theta in solutions]))
    theta = np.column_stack([coefficients for _, coefficients in solutions])
    coefficients = theta[1:]
    intercepts = theta[0] - representation.center @ coefficients
    basis = representation.basis
    if isinstance(basis, KernelBasis):
        return KernelExpansion(representation.whitener @ coefficients, intercepts, basis)
    shifted_means, squares = representation.space.moments(weights)
    means = representation.center + shifted_means[1:]
    if basis is None:
        return LinearFunction(coefficients, intercepts, spreads(shifted_means, squares)[1:], means)
    return SplineFunction(coefficients, intercepts, basis, means)


def expansion_of(basis: KernelBasis, duals: Entries, intercepts: Array) -> KernelExpansion:
    """Return the kernel expansion that keeps only the rows with a coefficient."""
    used, places = duals.support(len(basis.positions))
    basis = replace(basis, rows=take_rows(basis.rows, used), positions=basis.positions[used])
    shape = len(used), len(intercepts)
    if len(places) < _SPARSE_SHARE * shape[0] * shape[1]:
        return KernelExpansion(duals._replace(rows=places).matrix(shape), intercepts, basis)
    coefficients = np.zeros(shape)
    coefficients[places, duals.outputs] = duals.values
    return KernelExpansion(coefficients, intercepts, basis)
