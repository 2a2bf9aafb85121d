"""Matrix factors, in place and without the interpreter lock, which SciPy's own wrappers keep.

Matrices are C-ordered, in float32 or float64, and only their lower triangles are read or written. LAPACK
sees each as the upper triangle of its transpose.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from riskmin._types import Array

_BLOCK = 64  # Columns of workspace, which let LAPACK use matrix products.


@functools.cache
def _routine(name: str) -> Any:
    capsule = (cython_lapack.__pyx_capi__ | cython_blas.__pyx_capi__)[name]
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return ctypes.CFUNCTYPE(None)(
        pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, label(capsule))
    )


def _call(name: str, options: str, *arguments: Array | int) -> None:
    """Call a routine with letters, then sizes and arrays, each by reference."""
    arrays = [each for each in arguments if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
    assert all(each.flags.c_contiguous and each.dtype == arrays[0].dtype for each in arrays)
    references = [
        ctypes.c_void_p(each.ctypes.data)
        if isinstance(each, np.ndarray)
        else ctypes.byref(ctypes.c_int(each))
        for each in arguments
    ]
    _routine("sd"[arrays[0].itemsize == 8] + name)(*(letter.encode() for letter in options), *references)


def _in_place(name: str, options: str, matrix: Array) -> Array:
    status = np.zeros(1, np.intc)
    _call(name, options, len(matrix), matrix, max(1, len(matrix)), status)
    if status[0]:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return matrix


def factorize(matrix: Array) -> Array:
    """Overwrite a positive definite matrix with L, where LLᵀ is the matrix."""
    return _in_place("potrf", "U", matrix)


def invert_product(factor: Array) -> Array:
    """Overwrite L with the inverse of LLᵀ."""
    return _in_place("potri", "U", factor)


def invert_factor(factor: Array) -> Array:
    """Overwrite L with its inverse."""
    return _in_place("trtri", "UN", factor)


def tridiagonalize(matrix: Array) -> Array:
    """Overwrite a symmetric matrix with Q, where it is QᵀTQ. Returns T's diagonal and the one beside it."""
    size, status = len(matrix), np.zeros(1, np.intc)
    bands, work = np.zeros((3, size), matrix.dtype), np.empty(_BLOCK * size, matrix.dtype)
    _call("sytrd", "U", size, matrix, size, bands[0], bands[1], bands[2], work, len(work), status)
    _call("orgtr", "U", size, matrix, size, bands[2], work, len(work), status)
    return bands[:2]


def divide(factor: Array, right: Array, transposed: bool = False) -> Array:
    """Return L⁻¹·right, or L⁻ᵀ·right, in a new matrix of the factor's type."""
    out, one = np.array(right, factor.dtype, order="C"), np.ones(1, factor.dtype)
    if out.size:
        rows, columns = out.shape
        _call("trsm", "RUTN" if transposed else "RUNN", columns, rows, one, factor, rows, out, columns)
    return out


def solve(factor: Array, right: Array) -> Array:
    """Return (LLᵀ)⁻¹·right."""
    return divide(factor, divide(factor, right), transposed=True)
