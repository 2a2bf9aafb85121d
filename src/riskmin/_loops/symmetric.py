"""A symmetric matrix times a vector. Memory sets the pace, so only one triangle is read."""

import numpy as np

from riskmin._jit import jit
from riskmin._types import Array


@jit(reorder=True)
def symmetric_product(matrix: Array, vector: Array) -> Array:
    """Return matrix @ vector from the lower triangle, two rows at a time."""
    size = vector.size
    out = np.zeros(size)
    for i in range(size % 2, size, 2):
        first, second = matrix[i], matrix[i + 1]
        first_weight, second_weight = vector[i], vector[i + 1]
        first_sum = first[i] * first_weight + second[i] * second_weight
        second_sum = second[i] * first_weight + second[i + 1] * second_weight
        for j in range(i):
            first_sum += first[j] * vector[j]
            second_sum += second[j] * vector[j]
            out[j] += first[j] * first_weight + second[j] * second_weight
        out[i], out[i + 1] = first_sum, second_sum
    if size % 2:
        out[0] += matrix[0, 0] * vector[0]
    return out
