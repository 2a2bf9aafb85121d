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
def _routine(name: str) -> tuple[Any, Any]:
    """Return a routine, and the type of its integers: SciPy can be built with 32 or with 64 bits."""
    capsule = (cython_lapack.__pyx_capi__ | cython_blas.__pyx_capi__)[name]
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = label(capsule)  # The routine's declaration in C.
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    integer = ctypes.c_int if b" int *" in signature else ctypes.c_int64
    return ctypes.CFUNCTYPE(None)(address), integer


def _call(name: str, options: str, *arguments: Array | int) -> list[int]:
    """Call a routine with letters, then sizes and arrays, each by reference.

    Return the integers as it leaves them. LAPACK writes its status into the last.
    """
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    assert all(each.flags.c_contiguous and each.dtype == arrays[0].dtype for each in arrays)
    routine, integer = _routine("sd"[arrays[0].itemsize == 8] + name)
    integers = []
    references: list[Any] = [letter.encode() for letter in options]
    for each in arguments:
        if isinstance(each, np.ndarray):
            references.append(ctypes.c_void_p(each.ctypes.data))
        else:
            integers.append(integer(each))
            references.append(ctypes.byref(integers[-1]))
    routine(*references)
    return [each.value for each in integers]


def _in_place(name: str, options: str, matrix: Array) -> Array:
    *_, status = _call(name, options, len(matrix), matrix, max(1, len(matrix)), 0)
    if status:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return matrix


def factorize(matrix: Array) -> Array:
    """Overwrite a positive definite matrix with L, where LLᵀ is the matrix."""
    return _in_place("potrf", "U", matrix)


def invert_product(factor: Array) -> Array:
    """Overwrite L with the inverse of LLᵀ."""
    return _in_place("potri", "U", factor)


def tridiagonalize(matrix: Array) -> Array:
    """Overwrite a symmetric matrix with Q, where it is QᵀTQ. Returns T's diagonal and the one beside it."""
    size = len(matrix)
    bands = np.zeros((3, size), matrix.dtype)
    work = np.empty(_BLOCK * size, matrix.dtype)
    _call("sytrd", "U", size, matrix, size, bands[0], bands[1], bands[2], work, len(work), 0)
    _call("orgtr", "U", size, matrix, size, bands[2], work, len(work), 0)
    return bands[:2]


def divide(factor: Array, right: Array, transposed: bool = False) -> Array:
    """Return L⁻¹·right, or L⁻ᵀ·right, in a new matrix of the factor's type."""
    out = np.array(right, factor.dtype, order="C")
    one = np.ones(1, factor.dtype)
    if out.size:
        rows, columns = out.shape
        _call("trsm", "RUTN" if transposed else "RUNN", columns, rows, one, factor, rows, out, columns)
    return out


def subtract_product(matrix: Array, columns: Array) -> None:
    """Subtract columns·columnsᵀ from a symmetric matrix."""
    size, width = columns.shape
    one = np.ones(1, matrix.dtype)
    _call("syrk", "UT", size, width, -one, columns, width, one, matrix, size)


def solve(factor: Array, right: Array) -> Array:
    """Return (LLᵀ)⁻¹·right."""
    return divide(factor, divide(factor, right), transposed=True)
