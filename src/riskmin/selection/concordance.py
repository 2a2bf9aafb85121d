"""Harrell's concordance: how often, of two rows, the one with the earlier event has the higher score.

Pairs lie within a stratum, and a tie in the score counts half. Two events at one time are not compared, and
a row censored at the time of an event outlives it. A (start, stop] row is compared with the events after its
start. The count takes n·log n steps.
"""

import numpy as np

from riskmin._types import Array

_CANCELLED = 1e-12  # As a share of all weight, what rounding leaves of a count that should be 0.


def _within_strata(ranks: Array, added: Array, strata: Array, blocks: Array) -> Array:
    """Return `outranked` without the earlier strata, all of whose ranks are lower."""
    from riskmin._loops.risk_sets import outranked

    sums = outranked(ranks, added, np.append(np.flatnonzero(np.diff(blocks, prepend=-1)), len(blocks)))
    starts = np.maximum.accumulate(np.arange(len(strata)) * (np.diff(strata, prepend=-1) != 0))
    return np.asarray(sums - sums[1, starts])


def with_strata(y: Array, strata: Array | None) -> Array:
    """Return the target as a metric takes it: time, event and, if there are strata, a code for each.

    Rows with a start always have that code, and the start after it.
    """
    if y.shape[1] == 3:
        codes = np.zeros(len(y)) if strata is None else np.unique(strata, return_inverse=True)[1]
        return np.column_stack([y[:, 1:], codes, y[:, 0]])
    return y if strata is None else np.column_stack([y, np.unique(strata, return_inverse=True)[1]])


def _after_entry(y: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """A twin of negative weight, censored at a row's start, takes back its pairs with earlier events."""
    twins = np.column_stack([y[:, 3], np.zeros(len(y)), y[:, 2]])
    both = pair_counts(np.vstack([y[:, :3], twins]), np.tile(scores, 2), np.append(weights, -weights))
    right, compared = (counts[: len(y)] - counts[len(y) :] for counts in both)
    compared[compared < _CANCELLED * weights.sum()] = 0
    return np.clip(right, 0, compared), compared


def pair_counts(y: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weight that each row is ranked rightly against, and all that it is compared with."""
    if y.shape[1] == 4:
        return _after_entry(y, scores, weights)
    codes = np.zeros(len(y), int) if y.shape[1] == 2 else y[:, 2].astype(int)
    order = np.lexsort((y[:, 1], -y[:, 0], codes))
    (times, events) = y[order, :2].T
    codes = codes[order]
    weights = weights[order]
    ranks = np.unique(codes * len(y) + np.unique(scores[order], return_inverse=True)[1], return_inverse=True)[
        1
    ]
    blocks = np.cumsum(
        np.append(True, (np.diff(codes) != 0) | (np.diff(times) != 0) | (np.diff(events) != 0))
    )
    as_event = events * _within_strata(ranks, weights, codes, blocks)
    backwards = (
        np.ascontiguousarray(each[::-1]) for each in (ranks.max() - ranks, weights * events, codes, blocks)
    )
    counts = np.empty((2, len(y)))
    counts[:, order] = as_event + _within_strata(*backwards)[:, ::-1]
    return counts[0], counts[1]


def concordance(y: Array, scores: Array, weights: Array) -> float:
    """Return the share of pairs that are ranked rightly, or NaN if no two rows can be compared."""
    right, compared = pair_counts(y, scores, weights)
    return float(weights @ right / (weights @ compared)) if weights @ compared > 0 else np.nan
