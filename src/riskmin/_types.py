"""Type names shared by every layer."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A float64 NumPy array or a SciPy CSR array. SciPy ships no annotations.
Matrix: TypeAlias = Any
