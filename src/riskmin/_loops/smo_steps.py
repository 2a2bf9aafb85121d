"""The steps that `block_smo` and `small_duals` share, with second-order pairs (Fan, Chen and Lin 2005).

A `state` has four rows: each variable's residual, its two `_offsets`, and its diagonal.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from riskmin._jit import jit
from riskmin._types import Array

LARGEST_BLOCK = 2047  # A position within a block, and the stand-in for the intercept, fit in 11 bits.
_LARGEST_DOUBLE = 2**20 - 1  # A float64 has bits to spare for longer ones.


class Dual(NamedTuple):
    """The problem. A row without weight has the point 0 for its box."""

    target: Array
    ridge: Array
    low: Array
    high: Array
    diagonal: Array
    epsilon: float
    balanced: bool


def _tag(context: Any, value: Any, position: Any, signed: Any) -> Any:
    """Return an integer that orders like the float `value`, with `position` in its low bits.

    An integer maximum vectorizes, where a floating-point argmax does not. Unless `signed`, the values below
    0 are in no order among themselves.
    """
    width = value.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.IntType(width)
        bits = builder.bitcast(arguments[0], integer)
        sign = builder.lshr(builder.ashr(bits, integer(width - 1)), integer(1))
        kept = builder.and_(
            builder.select(arguments[2], builder.xor(bits, sign), bits),
            integer(~(LARGEST_BLOCK if width == 32 else _LARGEST_DOUBLE)),
        )
        return builder.or_(kept, builder.trunc(arguments[1], integer))

    return (types.int32 if width == 32 else types.int64)(value, position, types.boolean), generate


_tagged: Any = intrinsic(_tag)


@jit(allocates=False)
def _offsets(beta: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    """Return what turns a residual into the gain of raising the variable, and the cost of lowering it."""
    up = -np.inf if beta >= high else (-epsilon if beta >= 0.0 else epsilon)
    down = np.inf if beta <= low else (epsilon if beta <= 0.0 else -epsilon)
    return up, down


@jit(reorder=True, allocates=False)
def _measure(dual: Dual, beta: Array, scores: Array, ups: Array, downs: Array) -> tuple[float, float, float]:
    """Fill in the variables' gains and costs. Returns an intercept, the gap and the primal."""
    target, ridge, low, high, _, epsilon, balanced = dual
    total, free = 0.0, 0
    for i in range(beta.size):
        residual = target[i] - scores[i] - ridge[i] * beta[i]
        up, down = _offsets(beta[i], low[i], high[i], epsilon)
        ups[i], downs[i] = residual + up, residual + down
        total += residual + up if up == down else 0.0
        free += up == down
    intercept = total / free if balanced and free else 0.0
    if balanced and not free:
        highest, lowest = -np.inf, np.inf
        for i in range(beta.size):
            highest, lowest = max(highest, ups[i]), min(lowest, downs[i])
        intercept = lowest if highest == -np.inf else highest if lowest == np.inf else (highest + lowest) / 2
    gap = primal = 0.0
    for i in range(beta.size):
        residual = target[i] - scores[i] - intercept
        excess = abs(residual) - epsilon if abs(residual) > epsilon else 0.0
        above, below, unbounded = high[i], -low[i], excess / ridge[i]  # Without a ridge, infinite or NaN.
        best = above if residual > 0.0 else below
        best = unbounded if unbounded < best else best
        loss = best * (excess - 0.5 * ridge[i] * best)
        gap += loss - beta[i] * (residual - 0.5 * ridge[i] * beta[i]) + epsilon * abs(beta[i])
        primal += loss + 0.5 * beta[i] * scores[i]
    return intercept, gap, abs(primal)


@jit(allocates=False)
def _best_partner(row: Array, gain: Any, own: Any, state: Array, tiny: Any) -> int:
    """Return the variable whose step against the given one gains most."""
    residuals, down, diagonal = state[0], state[2], state[3]
    two, best = state.dtype.type(2), _tagged(tiny - tiny, 0, False)
    for k in range(residuals.size):
        violation = gain - residuals[k] - down[k]
        curvature = own + diagonal[k] - two * row[k]
        curvature = curvature if curvature > tiny else tiny
        best = max(best, _tagged(violation * abs(violation) / curvature, k, False))
    return int(best & (LARGEST_BLOCK if state.itemsize == 4 else _LARGEST_DOUBLE))


@jit(allocates=False)
def _move(first: Array, second: Array, step: Any, state: Array) -> int:
    """Update the residuals for a step, and return the variable that now gains most from rising."""
    residuals, up = state[0], state[1]
    best = _tagged(state.dtype.type(-np.inf), 0, True)
    for k in range(residuals.size):
        residuals[k] -= step * (first[k] - second[k])
        best = max(best, _tagged(residuals[k] + up[k], k, True))
    return int(best & (LARGEST_BLOCK if state.itemsize == 4 else _LARGEST_DOUBLE))
