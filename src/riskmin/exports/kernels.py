"""A kernel expansion's sum over its centres."""

import functools
import operator

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.exports.adaptive import learned_product
from riskmin.exports.nodes import Node, across, each, join, singles, total
from riskmin.kernels import RBF, Laplacian, Polynomial, Sigmoid
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.kernels.products import as_dense
from riskmin.model.expansions import KernelExpansion

_MOST_VALUES = 2**27  # An ONNX file holds at most 2 GB, which is twice as many.


def kernel_product(function: KernelExpansion, features: list[Node]) -> Node:
    """Return its scores without the intercepts."""
    basis = function.basis
    kernel = basis.kernel
    if not isinstance(kernel, RBF | Laplacian | Polynomial | Sigmoid | LearnedKernel):
        kind = "a kernel of your own" if kernel.name == "kernel" else f"the {kernel.name!r} kernel"
        raise RiskminError(f"Cannot export {kind}: use 'adaptive', 'rbf', 'laplacian', 'poly' or 'sigmoid'.")
    if basis.rows.shape[0] * basis.rows.shape[1] > _MOST_VALUES:
        raise RiskminError(
            f"Cannot export a kernel of {basis.rows.shape[0]:,} centres and {basis.rows.shape[1]:,} "
            "features, which would take over 1 GB: fit a linear or a 'nystroem' model."
        )
    coefficients = as_dense(function.coefficients)
    if isinstance(kernel, LearnedKernel):
        return learned_product(kernel, singles(features), basis.points.values, coefficients, function.cells)
    x = (join(features) - basis.scaling.center) / basis.scaling.scale
    centres = (as_dense(basis.rows) - basis.scaling.center) / basis.scaling.scale
    return _kernel(kernel, x, centres) @ coefficients


def _kernel(kernel: RBF | Laplacian | Polynomial | Sigmoid, x: Node, centres: Array) -> Node:
    """Return the kernel's value at each centre."""
    if isinstance(kernel, Laplacian):
        steps = (each("abs", x[at] - own) for at, own in enumerate(centres.T))
        # One at a time, which keeps a runtime's memory small.
        return each("exp", functools.reduce(operator.add, steps) * -kernel.gamma)
    if isinstance(kernel, RBF):
        squares = total([across(x * x), x @ (-2 * centres.T), (centres**2).sum(axis=1)])
        return each("exp", squares * -kernel.gamma)
    base: Node = x @ (kernel.gamma * centres.T) + kernel.coef0
    if isinstance(kernel, Sigmoid):
        return each("tanh", base)
    power = base * 0 + 1
    for _ in range(kernel.degree):
        power = power * base
    return power
