"""The first step of a model, from what a user has to a matrix of features. Tables have theirs in `tables`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.data.given import check_values
from riskmin.errors import RiskminError
from riskmin.profiles.seen import Seen

_SMALL_INDEX = 2**30  # Compiled loops take 32-bit indices where those will do.
_GAP_CURE = "drop the row, or fill it in with riskmin.TableEncoder"


class Encoder(ABC):
    """Each feature comes from one of the user's columns."""

    @abstractmethod
    def transform(self, X: Any, notes: list[str]) -> Matrix:
        """Return the features of new rows, and add notes on whatever training did not prepare it for."""

    @abstractmethod
    def feature_names(self) -> list[str]: ...

    def feature_count(self) -> int:
        return len(self.feature_names())

    def column_names(self) -> list[str]:
        """Name the columns that give features."""
        return self.feature_names()

    def owners(self) -> Array:
        """Return each feature's position among the `column_names`."""
        return np.arange(self.feature_count())


@dataclass(frozen=True)
class NumberColumns(Encoder):
    """So many columns that are the features already. If `named`, a frame must have exactly these `names`.

    NaN is refused, unless the function takes `gaps`.
    """

    count: int
    names: Array | None = None
    named: bool = False
    gaps: bool = False
    seen: Seen | None = field(default=None, compare=False)

    def feature_count(self) -> int:
        return self.count

    def feature_names(self) -> list[str]:
        if self.names is None:
            return [f"x{column}" for column in range(self.count)]
        return list(map(str, self.names.tolist()))

    def transform(self, X: Any, notes: list[str]) -> Matrix:
        matrix = self.matrix(X)
        check_features(matrix, self.names, self.gaps)
        return matrix

    def matrix(self, X: Any) -> Matrix:
        """Return X as float64, whatever its values are."""
        given = getattr(X, "columns", None)
        if self.named and given is not None and list(given) != self.feature_names():
            raise RiskminError(
                f"X must have the columns that the model was fitted on, in their order: "
                f"{self.feature_names()[:12]}, not {list(given)[:12]}."
            )
        try:
            matrix = canonical(X.astype(float, copy=False)) if sparse.issparse(X) else np.asarray(X, float)
        except (TypeError, ValueError):
            raise RiskminError("The model must read numbers: put a TableEncoder before it.") from None
        if matrix.ndim != 2 or not matrix.shape[0]:
            raise RiskminError(f"X must have rows and columns, but it has the shape {matrix.shape}.")
        if matrix.shape[1] != self.count:
            raise RiskminError(
                f"X has {matrix.shape[1]} features, but the model is expecting {self.count} features as "
                "input: give it the columns that it was fitted on."
            )
        return matrix


def check_features(X: Matrix, names: Array | None, gaps: bool) -> None:
    """Refuse infinities and numbers too large to compute with, and NaN unless `gaps` are allowed."""
    if gaps and np.isnan(X.data if sparse.issparse(X) else X).any():
        X = X.copy()
        stored = X.data if sparse.issparse(X) else X
        stored[np.isnan(stored)] = 0
    check_values("X", X, names, "drop the row, or make the cell NaN" if gaps else _GAP_CURE)


def canonical(X: Matrix) -> Matrix:
    """Return sparse rows as CSR with sorted and distinct indices. X is not changed."""
    X = X.tocsr()
    X = sparse.csr_array(X, copy=not X.has_canonical_format)
    X.sum_duplicates()
    if X.indices.dtype != np.int32 and max(X.nnz, *X.shape) < _SMALL_INDEX:
        X = sparse.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    return X
