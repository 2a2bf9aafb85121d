"""Risk sets of (start, stop] rows, as unions of a few nested sets.

Rows leave such sets as well as join them, and a running total from which they were subtracted would lose
every digit once the hazards differ enough. Nothing is subtracted here. Number the ties: a row is at risk
for a range of them. Cut that range at its roundest binary number, and each of the two pieces reaches one end
of an aligned block of 2ᵏ ties (a disjoint sparse table). The pieces of a block form a chain, nested like
the rows of a right-censored stratum, and a risk set is one prefix of a chain for each k.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.losses.ties import RiskSets

# Of pairs that the search for a separation compares. A row mostly needs one, but at worst one for each tie.
_PAIRS_FOR_EACH_ROW = 16
_PAIRS_BESIDE = 2**20


class Spans(NamedTuple):
    """Each place of the `RiskSets` is at risk for the ties from `low` to `high`, and an event for its own.

    That is the one before `low`. Ties are numbered as the terms are sorted, and `ends` is the last place of
    each.
    """

    low: Array
    high: Array
    ends: Array


class Chains(NamedTuple):
    """The pieces belong to `rows` and have their `weights`. `first` marks where a chain begins.

    Term t sums the prefixes that end at the pieces `prefixes`[`bounds`[t] : `bounds`[t + 1]], each times its
    entry in `factors`.
    """

    rows: Array
    weights: Array
    first: Array
    prefixes: Array
    factors: Array
    bounds: Array


def time_keys(y: Array, strata: Array) -> Array:
    """Return whole numbers for each row's start and stop, which rise with the stratum and as time falls."""
    distinct, ranks = np.unique(-y[:, :2], return_inverse=True)
    return np.asarray(strata[:, None] * len(distinct) + ranks.reshape(-1, 2))


def spans_of(sets: RiskSets, keys: Array) -> Spans:
    ends = np.unique(sets.last)
    low = np.searchsorted(ends, np.arange(len(sets.rows))) + sets.events
    high = np.searchsorted(keys[sets.rows[ends], 1], keys[sets.rows, 0]) - 1
    return Spans(low, high, ends)


def _pieces(spans: Spans) -> Iterator[tuple[int, Array, Array]]:
    """Yield each k that has pieces, their places, and the ties at their free ends."""
    low, high, _ = spans
    levels = np.maximum(np.frexp(low ^ high)[1] - 1, 0)  # The highest bit in which the two ends differ.
    for level in np.unique(levels[low <= high]).tolist():
        own = np.flatnonzero((levels == level) & (low <= high))
        cut = own[low[own] < high[own]]
        yield level, np.append(own, cut), np.append(low[own], high[cut])


def _in_chain_order(ties: Array, level: int) -> Array:
    """Mirror the odd blocks, whose pieces reach back to the block's beginning and not on to its end."""
    return np.asarray(ties ^ ((ties >> level & 1) * (2**level - 1)))


def chains_of(sets: RiskSets, spans: Spans) -> Chains:
    term_ties = np.searchsorted(spans.ends, sets.last)
    events = np.flatnonzero(sets.events)
    # The events of a tie are a chain of their own, the last, since Efron's rule counts them in part.
    layers = [*_pieces(spans), (0, events, spans.low[events] - 1)]
    places = []
    first = []
    prefixes = np.empty((len(term_ties), len(layers)), np.intp)
    count = 0
    for layer, (level, members, ties) in enumerate(layers):
        keys = _in_chain_order(ties, level)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        places.append(members[order])
        first.append(np.diff(keys >> level, prepend=-1) != 0)
        found = np.searchsorted(keys, _in_chain_order(term_ties, level), "right") - 1
        in_block = (found >= 0) & (keys[found] >> level == term_ties >> level)
        prefixes[:, layer] = np.where(in_block, count + found, -1)
        count += len(keys)
    used = prefixes >= 0
    bounds = np.append(0, np.cumsum(used.sum(axis=1)))
    factors = np.ones(bounds[-1])
    factors[bounds[1:] - 1] -= sets.gone
    pieces = np.concatenate(places)
    return Chains(
        sets.rows[pieces], sets.weights[pieces], np.concatenate(first), prefixes[used], factors, bounds
    )


def ordered_pairs(sets: RiskSets, spans: Spans) -> tuple[Array, Array] | None:
    """Return pairs of places, ordered if and only if each event tops its risk set. None if they are too many.

    The last event of a tie is its leader. It is itself at risk for some earlier ties, whose leaders are then
    above it, so a row below it need not be compared with those.
    """
    low, high, ends = spans
    beyond = list(range(1, len(ends) + 1))  # For each tie, the next whose leader may be lower.
    for tie, reach in reversed(list(enumerate(high[ends].tolist()))):
        while beyond[tie] <= reach:
            beyond[tie] = beyond[beyond[tie]]
    following = np.array(beyond, np.intp)
    events = np.flatnonzero(sets.events)
    leaders = [ends[low[events] - 1]]
    others = [events]
    room = _PAIRS_FOR_EACH_ROW * len(low) + _PAIRS_BESIDE
    places = np.flatnonzero(low <= high)
    ties = low[places]
    while len(places):
        room -= len(places)
        if room < 0:
            return None
        leaders.append(ends[ties])
        others.append(places)
        ties = following[ties]
        left = ties <= high[places]
        places = places[left]
        ties = ties[left]
    return np.concatenate(leaders), np.concatenate(others)


def linked_ties(spans: Spans, events: Array) -> Array:
    """Return for each tie the number of its run, in which each shares a row with the next."""
    low = spans.low - events
    linking = low < spans.high
    size = len(spans.ends)
    crossings = np.bincount(low[linking], minlength=size) - np.bincount(spans.high[linking], minlength=size)
    return np.append(0, np.cumsum(np.cumsum(crossings) == 0)[:-1])
