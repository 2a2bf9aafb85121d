"""The one way to cut by rows, whatever holds them."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from riskmin._types import Array


@dataclass(frozen=True)
class ByRow:
    """A record whose fields in `_by_row` have an entry for each row, or are None."""

    _by_row: ClassVar[tuple[str, ...]] = ()

    def take(self, rows: Array | slice) -> Self:
        parts = {name: getattr(self, name) for name in self._by_row}
        return replace(self, **{name: take(part, rows) for name, part in parts.items() if part is not None})


def take(values: Any, rows: Array | slice) -> Any:
    """Return some rows of an array, a sparse matrix, a record, a frame or a list, as one of the same kind."""
    if isinstance(values, np.ndarray) or sparse.issparse(values):
        return values[rows]
    if isinstance(values, ByRow):
        return values.take(rows)
    from sklearn.utils import _safe_indexing

    return _safe_indexing(values, rows)
