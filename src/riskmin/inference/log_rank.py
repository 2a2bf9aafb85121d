"""The log-rank test (Mantel 1966): each group's events against those expected of its rows at risk."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.inference.estimates import probability
from riskmin.inference.life_table import life_table

_TILE_TIMES = 2**14  # A count for each group is held at so many times at once.
_NO_VARIANCE = 1e-10  # As a share of the greatest. Less is rounding.


@dataclass(frozen=True, eq=False, repr=False)
class LogRankTest:
    """The test that all groups have one survival curve.

    Attributes
    ----------
    statistic, p_value : float
        On the χ² scale. NaN if no two groups are at risk together for any event.
    df : int
        One less than the number of groups that are.
    observed, expected : ndarray
        The events of each group.
    """

    statistic: float
    df: int
    p_value: float
    observed: Array
    expected: Array

    def __repr__(self) -> str:
        if not self.df:
            return "No log-rank test: no two groups are at risk for one event."
        return f"Log-rank χ²({self.df}) = {self.statistic:.2f}, p = {probability(self.p_value)}"


def rows_by_code(codes: Array) -> list[Array]:
    """Return the positions of each code that occurs, from the lowest."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def log_rank(y: Array, weights: Array, groups: Array, strata: Array) -> LogRankTest:
    """Compare the groups, which are codes from 0, within each stratum."""
    observed = np.bincount(groups, weights * y[:, -1])
    expected = np.zeros(len(observed))
    variance = np.zeros((len(observed), len(observed)))
    for rows in rows_by_code(strata):
        present = np.unique(groups[rows])
        tables = [life_table(y[rows[own]], weights[rows[own]]) for own in rows_by_code(groups[rows])]
        all_times = np.unique(np.concatenate([table.times for table in tables]))
        for tile in slices(len(all_times), _TILE_TIMES):
            at_risk = np.array([table.at_risk(all_times[tile]) for table in tables])
            events = np.sum([table.events_at(all_times[tile]) for table in tables], axis=0)
            total = at_risk.sum(axis=0)
            shares = at_risk / total
            spread = events * (total - events) / np.maximum(total - 1, 1)  # The hypergeometric's.
            expected[present] += shares @ events
            variance[np.ix_(present, present)] += np.diag(shares @ spread) - (shares * spread) @ shares.T
    values, vectors = np.linalg.eigh(variance)
    kept = values > _NO_VARIANCE * max(values.max(), 1)
    df = int(np.count_nonzero(kept))
    statistic = (
        float(np.sum(((observed - expected) @ vectors[:, kept]) ** 2 / values[kept])) if df else math.nan
    )
    return LogRankTest(statistic, df, float(chdtrc(df, statistic)), observed, expected)
