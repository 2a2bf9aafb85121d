"""Records that stand in a table more than once. On both sides of a split they make noise look learnable."""

from typing import Any

import numpy as np
import scipy.sparse

from riskmin._types import Array
from riskmin.assessment.study import Study

_FEWEST_COPIES = 0.05  # Of the rows. Fewer hardly move an estimate.
# Rows that are alike by chance, in coarse columns, differ in their targets about as often as any two rows.
# Those of one record do so at most this share as often.
_DISAGREEMENT = 0.1


def copied_records(study: Study) -> Array | None:
    """Number each row's record, if many rows repeat another and no groups or time are given."""
    sample = study.sample
    rows = study.rows
    if sample.groups is not None or sample.time is not None or (prints := _fingerprints(sample.X)) is None:
        return None
    if len(np.unique(prints[rows])) > (1 - _FEWEST_COPIES) * len(rows):
        return None
    patterns = np.unique(prints, return_inverse=True)[1]
    records = np.unique(np.column_stack([patterns, study.truth]), axis=0, return_inverse=True)[1].ravel()
    among_alike = 1 - _pairs(records[rows]) / _pairs(patterns[rows])
    among_all = 1 - _pairs(study.truth[rows]) / (len(rows) * (len(rows) - 1))
    return records if among_alike < _DISAGREEMENT * among_all else None


def _pairs(values: Array) -> float:
    """Count the ordered pairs of equal rows."""
    counts = np.unique(values, axis=0, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1))


def _fingerprints(X: Any) -> Array | None:
    """Return a number for each row that equal rows share, or None for a container that is not known."""
    if scipy.sparse.issparse(X):
        return np.asarray(X @ np.random.default_rng(0).random(X.shape[1]))
    if isinstance(X, np.ndarray) and X.dtype != object:
        return np.array([hash(row.tobytes()) for row in X])
    if hasattr(X, "hash_rows"):
        return np.asarray(X.hash_rows())
    try:
        if hasattr(X, "iloc"):
            from pandas.util import hash_pandas_object

            return np.asarray(hash_pandas_object(X, index=False))
        return np.array([hash(row if isinstance(row, str) else tuple(row)) for row in X])
    except TypeError:
        return None
