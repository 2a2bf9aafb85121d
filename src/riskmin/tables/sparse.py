"""Rows of numbered features, as LIBSVM's format has them.

The format does not say whether indices count from 0 or from 1, nor how many there are. Both are settled by
the training file and stored, since a later file may happen to lack the first feature or the last.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.tables.table import Table
from riskmin.tables.words import count

LABEL = "label"
_WIDE = 2**20  # A fit takes about 200 bytes for each column, used or not.


@dataclass(frozen=True)
class SparseTable:
    """The pairs of a LIBSVM file. `table` has the column "label", and "qid" where the file does."""

    table: Table
    rows: Array
    indices: Array
    values: Array

    def extent(self) -> tuple[int, int]:
        """Return the first index and the number of features, for a model trained on this file."""
        base = min(1, int(self.indices.min()))
        return base, int(self.indices.max()) + 1 - base

    def few_indices(self) -> Array | None:
        """Return the indices that occur, if a column for each of the others would waste much memory."""
        width = self.extent()[1]
        return used if width > _WIDE and 10 * len(used := np.unique(self.indices)) < width else None

    def matrix(self, base: int, width: int, notes: list[str], indices: Array | None = None) -> Matrix:
        """Return the rows as a CSR array of the given extent, or with a column for each of `indices`."""
        if (self.indices < base).any():
            place = self.table.place(int(self.rows[self.indices.argmin()]))
            raise RiskminError(
                f"The model counts features from 1, but {place} has index 0: "
                "number the features as in the training file."
            )
        known = self.indices < base + width if indices is None else np.isin(self.indices, indices)
        columns = self.indices - base if indices is None else indices.searchsorted(self.indices)
        if not known.all():
            unseen = np.unique(self.indices[~known])
            rows = np.unique(self.rows[~known])
            notes.append(
                f"Ignored {count(len(unseen), 'feature')} that training never saw (the first has index "
                f"{unseen[0]:,}), in {count(len(rows), 'row')}."
            )
        where = (self.rows[known], columns[known].astype(np.int32))
        return scipy.sparse.csr_array((self.values[known], where), shape=(self.table.frame.height, width))
