"""The terms of a partial likelihood: who is at risk at each event, under Breslow's or Efron's rule for ties.

Where events of total weight D tie, Breslow (1974) has one term of mass D. Efron (1977) has one for each
r = 0, 1, … below D, from which the fraction r/D of the tied rows is gone. A weight counts copies of its row,
so the last term of a D that is not whole has the mass that is left.
"""

from typing import NamedTuple

import numpy as np

from riskmin._types import Array

_NODES = 8  # Of a Gauss rule. On a block as long as its distance from the pole, that leaves twelve digits.
_NO_MASS = 1e-13


class RiskSets(NamedTuple):
    """`rows` have weight, sorted by stratum and falling time, with events last among equal times.

    `weights`, `events` and `first`, which marks where a stratum begins, go with them. The others go with the
    terms: the tied events of one lie after the place `before`, up to `last`.
    """

    rows: Array
    weights: Array
    events: Array
    first: Array
    before: Array
    last: Array
    gone: Array
    masses: Array


def _gauss_rules(counts: Array) -> tuple[Array, Array]:
    """Return nodes and masses that stand in for a sum over 0, 1, …, count − 1: exactly, up to `_NODES`.

    They come from the recurrence of the discrete Chebyshev polynomials (Golub and Welsch 1969).
    """
    sizes, which = np.unique(counts, return_inverse=True)
    k = np.arange(1, _NODES)
    jacobi = np.zeros((len(sizes), _NODES, _NODES))
    jacobi[:, k, k - 1] = k * np.sqrt(np.maximum(sizes[:, None] ** 2 - k**2, 0) / (16 * k**2 - 4))
    nodes, vectors = np.linalg.eigh(jacobi)
    return (nodes + (sizes[:, None] - 1) / 2)[which], (sizes[:, None] * vectors[:, 0] ** 2)[which]


def _efron_terms(totals: Array) -> tuple[Array, Array, Array]:
    """Return each term's tie, fraction gone and mass.

    Survey weights would make millions of terms. They are smooth in r up to a pole beyond the last, so blocks
    that double in length from there are each summed by a Gauss rule. Its masses are positive,
    so the risk stays convex.
    """
    whole = np.floor(totals)
    parts = [(np.arange(len(totals)), whole / totals, totals - whole)]
    start = 0.0
    while len(ties := np.flatnonzero(whole > start)):
        end = max(2 * start, _NODES)
        nodes, masses = _gauss_rules(np.minimum(whole[ties], end) - start)
        gone = ((whole[ties] - 1 - start)[:, None] - nodes) / totals[ties, None]
        parts.append((ties.repeat(_NODES), gone.ravel(), masses.ravel()))
        start = end
    ties, gone, masses = map(np.concatenate, zip(*parts, strict=True))
    kept = np.flatnonzero(masses > _NO_MASS * np.minimum(totals[ties], 1))
    kept = kept[np.argsort(ties[kept], kind="stable")]
    return ties[kept], np.clip(gone[kept], 0, np.nextafter(1, 0)), masses[kept]


def risk_sets(order: Array, y: Array, strata: Array, weights: Array, efron: bool) -> RiskSets:
    """Return the risk sets of the rows that have weight. `order` sorts all, as `RiskSets.rows` are sorted."""
    rows = order[weights[order] > 0]
    times = y[rows, -2]
    events = y[rows, -1] > 0
    weights = weights[rows]
    first = np.diff(strata[rows], prepend=-1) != 0
    follows = events & np.roll(events, 1) & (times == np.roll(times, 1)) & ~first
    opens = np.flatnonzero(events & ~follows)
    last = np.flatnonzero(events & ~np.roll(follows, -1))
    totals = np.add.reduceat(weights * events, opens)
    ties, gone, masses = _efron_terms(totals) if efron else (np.arange(len(last)), 0 * totals, totals)
    return RiskSets(rows, weights, events, first, opens[ties] - 1, last[ties], gone, masses)
