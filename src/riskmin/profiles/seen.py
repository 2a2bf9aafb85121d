"""A profile that is worked out when it is first needed, so that a fit pays only for copying some rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.profiles.profile import ColumnKind, Profile, summarize

# The first give a share to within 0.007.
_MOST_ROWS = 5000
_FEWEST_ROWS = 500

_MOST_CELLS = 250_000
_MOST_COLUMNS = 2000  # Beyond them the summaries would be most of a model's file.
_GOLDEN_STEP = (5**0.5 - 1) / 2  # Being irrational, it falls in with no period of the rows.


class Seen:
    """A `Profile`, or what makes one. Only the profile is ever saved, pickled or copied, and never a row."""

    def __init__(self, profile: Profile | Callable[[], Profile]) -> None:
        self._profile = profile

    @property
    def profile(self) -> Profile:
        profile = self._profile
        if not isinstance(profile, Profile):
            profile = profile()
            self._profile = profile
        return profile

    def __reduce__(self) -> tuple[Any, ...]:
        return Seen, (self.profile,)


def spread_rows(rows: int, most: int) -> Array:
    """Return all rows, or so many from all over a table."""
    if rows <= most:
        return np.arange(rows)
    places = np.sort((np.modf(np.arange(most) * _GOLDEN_STEP)[0] * rows).astype(int))
    return places[np.diff(places, prepend=-1) > 0]  # Several times as quick as `np.unique`, which hashes.


def thinned(weights: Array) -> Array:
    """Return the rows of a weighted sample that are left when each light one is kept in proportion."""
    return np.flatnonzero(np.arange(len(weights)) * _GOLDEN_STEP % 1 < weights / np.median(weights))


def rows_to_summarize(rows: int, width: int) -> Array:
    return spread_rows(rows, min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // max(width, 1))))


def columns_at(X: Matrix, places: Array) -> Array:
    chosen = X if len(places) == X.shape[1] else X[:, places]
    return np.asarray(chosen.toarray() if sparse.issparse(chosen) else chosen)


def seen_in(X: Matrix) -> Seen:
    """Return what is remembered of a matrix of numbers."""
    rows = rows_to_summarize(*X.shape)
    if sparse.issparse(X):
        return Seen(partial(_of_sparse, X[rows]))
    places = spread_rows(X.shape[1], _MOST_COLUMNS)
    if (len(rows), len(places)) == X.shape:
        sample = X.copy()
    elif len(places) == X.shape[1]:
        sample = X[rows]
    elif len(rows) == len(X):  # Whole columns are several times quicker to copy than single cells.
        sample = X[:, places]
    else:
        sample = X[np.ix_(rows, places)]
    return Seen(partial(summarize, sample, places, np.full(len(places), ColumnKind.NUMBER)))


def _of_sparse(sample: Matrix) -> Profile:
    """Of very many columns, those that are filled most often stand for all."""
    places = np.arange(min(sample.shape[1], _MOST_COLUMNS))
    if sample.shape[1] > _MOST_COLUMNS:
        filled, counts = np.unique(sample.tocsr().indices, return_counts=True)
        places = np.sort(filled[np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]])
    return summarize(columns_at(sample, places), places, np.full(len(places), ColumnKind.NUMBER))
