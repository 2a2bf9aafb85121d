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


@jit()
def shifted_inverses(bands: Array, rotation: Array, rotated: Array, shifts: Array) -> tuple[Array, Array]:
    """Return (A + shift)⁻¹·b and the diagonal of that inverse for each shift, given A = QᵀTQ and Q·b.

    With T + shift = LDLᵀ, the inverse is a sum over the rows z of L⁻¹Q of zzᵀ over their pivots.
    """
    size = rotated.size
    solutions, diagonals, z = np.zeros((shifts.size, size)), np.zeros((shifts.size, size)), np.zeros(size)
    for a in range(shifts.size):
        solution, diagonal, pivot, part = solutions[a], diagonals[a], 1.0, 0.0
        for k in range(size):
            beside, row = bands[1, k - 1] if k else 0.0, rotation[k]
            factor = beside / pivot
            # No pivot of a semidefinite matrix is below the shift, but for rounding.
            pivot, part = max(bands[0, k] - factor * beside, 0.0) + shifts[a], rotated[k] - factor * part
            inverse = 1.0 / pivot
            for i in range(size):
                z[i] = row[i] - factor * z[i]
                solution[i] += z[i] * (part * inverse)
                diagonal[i] += z[i] * z[i] * inverse
    return solutions, diagonals
