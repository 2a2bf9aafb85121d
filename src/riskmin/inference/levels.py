"""The levels of absorbed factors, and how many effects they can tell apart.

Two factors have one redundant level for each set of levels that rows connect (Abowd, Creecy and Kramarz
2002). No such rule holds for three.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from riskmin._types import Array
from riskmin.inference.observations import renumber

_LINKS_TRIED = 20  # For each level. So many links at random connect them all, and spare a look at the rest.
_MOST_RANKED = 500  # Levels, beside the largest factor's, whose rank takes some hundredths of a second.


@dataclass(frozen=True, eq=False)
class Factor:
    """An absorbed factor: each row's level, as a position in `labels`."""

    name: str
    codes: Array
    labels: Any  # A pandas Index.

    def take(self, rows: Array | slice) -> "Factor":
        codes, used = renumber(self.codes[rows])
        return Factor(self.name, codes, self.labels[used])


def is_nested(inner: Array, outer: Array) -> bool:
    return inner is outer or bool((_homes(inner, outer) == outer).all())


def _homes(inner: Array, outer: Array) -> Array:
    """Return, for each row, the outer level of the last row of its inner level."""
    homes = np.empty(inner.max() + 1, outer.dtype)
    homes[inner] = outer
    return np.asarray(homes[inner])


def independent_levels(factors: Sequence[Factor]) -> int:
    """Return the rank of the factors' indicators. For three or more large ones it may be a little less."""
    ordered = sorted(factors, key=lambda each: -len(each.labels))
    sizes = [len(each.labels) for each in ordered]
    if len(ordered) > 2 and sum(sizes[1:]) <= _MOST_RANKED:
        return sizes[0] + _rank_within(ordered[0], ordered[1:])
    redundant = (
        max(_connected_sets(earlier, ordered[at]) for earlier in ordered[:at]) for at in range(1, len(sizes))
    )
    return sum(sizes) - sum(redundant)


def _connected_sets(larger: Factor, smaller: Factor) -> int:
    size = len(smaller.labels)
    homes = _homes(larger.codes, smaller.codes)
    links = np.flatnonzero(homes != smaller.codes)

    def count(rows: Array) -> int:
        graph = scipy.sparse.coo_array((np.ones(len(rows)), (homes[rows], smaller.codes[rows])), (size, size))
        return int(connected_components(graph, directed=False, return_labels=False))

    stride = len(links) // (_LINKS_TRIED * size)
    return 1 if stride > 1 and count(links[::stride]) == 1 else count(links)


def _rank_within(largest: Factor, others: Sequence[Factor]) -> int:
    """Return the rank of the others' indicators, each row less one row of its level of the largest."""
    rows = np.arange(len(largest.codes))
    indicators = scipy.sparse.hstack(
        [
            scipy.sparse.csr_array((np.ones(len(rows)), each.codes, np.append(rows, len(rows))))
            for each in others
        ],
        format="csr",
    )
    differences = indicators - indicators[_homes(largest.codes, rows)]
    return int(np.linalg.matrix_rank((differences.T @ differences).toarray(), hermitian=True))
