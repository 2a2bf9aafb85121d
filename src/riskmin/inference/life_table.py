"""Counts of the rows at risk and of their events, and the product-limit estimate that they give."""

from typing import NamedTuple

import numpy as np

from riskmin._types import Array


class WeightByTime(NamedTuple):
    """Sorted times, and the weight of the rows from each of them on."""

    times: Array
    later: Array

    @classmethod
    def of(cls, times: Array, weights: Array) -> "WeightByTime":
        distinct, codes = np.unique(times, return_inverse=True)
        return cls(distinct, np.append(np.cumsum(np.bincount(codes, weights)[::-1])[::-1], 0.0))

    def since(self, times: Array) -> Array:
        return np.asarray(self.later[np.searchsorted(self.times, times)])

    def after(self, times: Array) -> Array:
        return np.asarray(self.later[np.searchsorted(self.times, times, "right")])


class LifeTable(NamedTuple):
    """The curve steps down at the `times` of the events. `variances` are Greenwood's, of its log."""

    starts: WeightByTime
    stops: WeightByTime
    events: WeightByTime
    survival: Array
    variances: Array

    @property
    def times(self) -> Array:
        return self.events.times

    def at_risk(self, times: Array) -> Array:
        return np.asarray(self.stops.since(times) - self.starts.since(times))

    def events_at(self, times: Array) -> Array:
        return np.asarray(self.events.since(times) - self.events.after(times))

    def censored_times(self) -> Array:
        times = self.stops.times
        return times[self.stops.since(times) - self.stops.after(times) > self.events_at(times)]


def life_table(y: Array, weights: Array) -> LifeTable:
    """`y` holds time and event, or start, stop and event. A weight counts copies."""
    starts = WeightByTime(np.zeros(0), np.zeros(1))
    if y.shape[1] == 3:
        starts = WeightByTime.of(y[:, 0], weights)
    happened = y[:, -1] > 0
    events = WeightByTime.of(y[happened, -2], weights[happened])
    table = LifeTable(starts, WeightByTime.of(y[:, -2], weights), events, np.zeros(0), np.zeros(0))
    counts = table.events_at(table.times)
    at_risk = table.at_risk(table.times)
    left = np.maximum(at_risk - counts, 0)
    with np.errstate(divide="ignore"):
        return table._replace(
            survival=np.cumprod(left / at_risk), variances=np.cumsum(counts / (at_risk * left))
        )
