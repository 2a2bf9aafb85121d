"""Whether a column's values have shifted since training.

Each column has a few shares: of its gaps, of its values up to each cut, or of each common category. It has
drifted if one of them has changed both by more than chance, among all that are compared, and by enough to
matter. So a small batch raises no false alarm, and neither does a huge one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from riskmin._types import Array
from riskmin.monitoring.watching import Watch
from riskmin.profiles.profile import ColumnKind, count_at

_FALSE_ALARMS = 0.01  # A bound on the chance that any column of an ordinary batch is named.
_LEAST_CHANGE = 0.15  # In Cohen's h: from 50% to 57.5%, or from 5% to 8.8%.
# Where more rows are outside the common categories, luck chose those, and their joint share falls back.
_MOST_UNCOMMON = 0.2


class Share(NamedTuple):
    """The rows that fit some `words`: `then` of `of_then` in training, and `now` of `of_now` new ones."""

    words: str
    then: float
    of_then: float
    now: float
    of_now: float


class Shift(NamedTuple):
    """A column's most significant change: its size as a share of the rows, its p-value, and its words."""

    column: str
    drifted: bool
    shift: float
    p_value: float
    change: str


class DriftCounts:
    """Counts of new rows at a profile's marks, which can be added up block by block."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.rows = 0
        self.gaps = np.zeros(len(watch.profile.places), int)
        self.counts = np.zeros(watch.profile.marks.shape, int)

    def add(self, values: Array) -> None:
        profile = self.watch.profile
        self.rows += len(values)
        self.gaps += np.isnan(values).sum(axis=0)
        for column, marks in enumerate(profile.marks):
            self.counts[column] += count_at(np.sort(values[:, column]), marks, profile.kinds[column])

    def _shares(self, column: int) -> Iterator[Share]:
        profile = self.watch.profile
        if np.isnan(profile.gaps[column]):
            return
        yield Share("are missing", profile.gaps[column], profile.rows, self.gaps[column], self.rows)
        of_then = profile.rows - profile.gaps[column]
        of_now = self.rows - self.gaps[column]
        if not (of_then and of_now):
            return
        used = ~np.isnan(profile.marks[column])
        then = profile.counts[column, used]
        now = self.counts[column, used]
        is_category = profile.kinds[column] == ColumnKind.CATEGORY
        verb = "are" if is_category else "are at most"
        for mark, before, after in zip(profile.marks[column, used], then, now, strict=True):
            yield Share(f"{verb} {self.watch.spelled(column, mark)}", before, of_then, after, of_now)
        if is_category and (uncommon := max(0, of_then - then.sum())) < _MOST_UNCOMMON * of_then:
            yield Share("are new or rare categories", uncommon, of_then, of_now - now.sum(), of_now)

    def shifts(self) -> list[Shift]:
        """Return each column that can be compared, the drifted ones first and then by their shift."""
        shares = [list(self._shares(column)) for column in range(len(self.gaps))]
        tests = sum(map(len, shares))
        named = zip(self.watch.names(), shares, strict=True)
        found = [_shift(name, own, tests) for name, own in named if own]
        return sorted(found, key=lambda each: (not each.drifted, -each.shift))


def _divergence(share: Array, other: Array) -> Array:
    return np.asarray(rel_entr(share, other) + rel_entr(1 - share, 1 - other))


def _shift(name: str, shares: list[Share], tests: int) -> Shift:
    then, of_then, now, of_now = np.array([share[1:] for share in shares], dtype=float).T
    before = np.minimum(then / of_then, 1)
    after = now / of_now
    pooled = np.minimum((then + now) / (of_then + of_now), 1)
    # Chernoff's bound on the tail of the likelihood ratio holds for small counts too.
    surprise = of_then * _divergence(before, pooled) + of_now * _divergence(after, pooled)
    p_values = np.minimum(1, tests * np.exp(-surprise))
    sizes = 2 * np.abs(np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
    drifted = (p_values < _FALSE_ALARMS) & (sizes >= _LEAST_CHANGE)
    changes = np.abs(after - before)
    at = int(np.argmax(changes + drifted))
    change = f"{after[at]:.0%} {shares[at].words}, against {before[at]:.0%} in training"
    return Shift(name, bool(drifted[at]), float(changes[at]), float(p_values[at]), change)
