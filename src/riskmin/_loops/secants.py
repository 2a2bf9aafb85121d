"""The loops that share a kernel's change among the columns, as they share the change in its distance."""

from riskmin._jit import jit
from riskmin._types import Array

_CLOSE = 1e-7  # Of two distances. Nearer than this, rounding spoils a secant more than the tangent misses it.


@jit(allocates=False)
def weigh_secants(
    distances: Array,
    values: Array,
    other: Array,
    factors: Array,
    coefficients: Array,
    out: Array,
    sums: Array,
) -> None:
    """Write the kernel's secants by row and centre, times `factors`·`coefficients`, and add them to `sums`.

    They run from an `other` row, which has its distances, values and tangents, to those of the rows.
    """
    starts, heights, tangents = other[0], other[1], other[2]
    for row in range(len(out)):
        weights, ends, tops, total = out[row], distances[row], values[row], sums[row]
        weights[:] = 0.0
        for output in range(len(coefficients)):
            factor, own = factors[row, output], coefficients[output]
            for i in range(len(weights)):
                weights[i] += factor * own[i]
        for i in range(len(weights)):
            step, tangent = ends[i] - starts[i], tangents[i]
            secant = (tops[i] - heights[i]) / step
            weights[i] *= secant if abs(step) > _CLOSE else tangent
        for i in range(len(weights)):
            total[i] += weights[i]


@jit(reorder=True, allocates=False)
def add_distances(
    points: Array, centres: Array, numbers: int, squared: bool, weights: Array, out: Array
) -> None:
    """Add up each column's part of the distances to the centres, with `weights` by row and centre.

    Points and centres lie along the second axis, as in `distances`. `out` is by row and column.
    """
    columns = out.shape[1]
    for row in range(len(out)):
        own = weights[row]
        for j in range(columns):
            x, others, total = points[j, row], centres[j], 0.0
            if j >= numbers:
                radius, radii = points[j + columns - numbers, row], centres[j + columns - numbers]
                for i in range(len(own)):
                    apart = own[i] * (radius + radii[i])
                    total += apart if others[i] != x else 0.0
            elif squared:
                for i in range(len(own)):
                    total += own[i] * (others[i] - x) ** 2
            else:
                for i in range(len(own)):
                    total += own[i] * abs(others[i] - x)
            out[row, j] += total
