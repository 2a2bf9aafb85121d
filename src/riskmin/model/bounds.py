"""How far the scores of a model that riskmin chose may stray from what it was trained on.

Trends and logarithms go on beyond the training rows, so one mistyped cell could give any prediction at all.
Nobody asked for that extrapolation, so it stops a little past the targets. Only time may carry it further.
"""

from dataclasses import dataclass

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.kernels.products import as_dense

# Of the targets' range. The mean of a new row from the same source is hardly ever further out.
_MARGIN = 0.25
# A trend may move so many times faster than one that crossed the whole range during the training period.
_GROWTH = 4.0


@dataclass(frozen=True)
class Bounds:
    """Scores stay between `low` and `high`, which give way for rows outside the training period.

    Each of the feature columns `times` ran from its entry of `starts` to that of `ends`. For each such period
    that a row lies outside, both bounds move out by `pace`, but never past `floor` and `ceiling`. Along a
    time that has one of the `signs` of a monotone effect, only the bound that the effect heads for moves.
    """

    low: float
    high: float
    floor: float
    ceiling: float
    times: Array
    starts: Array
    ends: Array
    pace: float
    signs: Array | None = None

    @classmethod
    def learn(cls, values: Array, X: Matrix, times: Array, signs: Array, logarithmic: bool) -> "Bounds":
        """Bound the scores by `values`: the training targets, or the rates where there is an exposure.

        `times` lists the columns of X that hold times, and `signs` are the monotone ones of all columns.
        A `logarithmic` score is that of a log link.
        """
        least = float(values.min())
        most = float(values.max())
        margin = _MARGIN * (most - least)
        low = least - margin
        high = most + margin
        floor = -np.inf
        ceiling = np.inf
        if least >= 0:  # Amounts keep their sign, and positive ones stay clear of 0.
            floor = 0.0
            low = max(low, least / 2)
        if most <= 0:
            ceiling = 0.0
            high = min(high, most / 2)
        pace = _GROWTH * (most - least)
        if logarithmic:
            with np.errstate(divide="ignore"):
                low, high, floor, ceiling = np.log([low, high, floor, np.inf]).tolist()
            pace = _GROWTH
        moments = as_dense(X[:, times])
        starts = np.fmin.reduce(moments, axis=0)
        ends = np.fmax.reduce(moments, axis=0)
        varied = ends > starts
        times = times[varied]
        return cls(low, high, floor, ceiling, times, starts[varied], ends[varied], pace, signs[times])

    def paces(self, direction: int) -> tuple[Array, Array]:
        """Return how fast the low (−1) or the high (1) bound moves out before each period, and after it."""
        signs = np.zeros(len(self.times)) if self.signs is None else direction * self.signs
        paces = self.pace / (self.ends - self.starts)
        return paces * (signs <= 0), paces * (signs >= 0)

    def apply(self, scores: Array, X: Matrix) -> Array:
        """Return the scores of the rows of X, one column for each output, within their bounds."""
        if not len(self.times):
            return np.asarray(np.clip(scores, self.low, self.high))
        moments = as_dense(X[:, self.times])
        early = np.fmax(self.starts - moments, 0)  # A gap is inside.
        late = np.fmax(moments - self.ends, 0)

        def slack(direction: int) -> Array:
            before, after = self.paces(direction)
            return np.asarray((early * before + late * after).sum(axis=1, keepdims=True))

        low = np.maximum(self.low - slack(-1), self.floor)
        high = np.minimum(self.high + slack(1), self.ceiling)
        return np.asarray(np.clip(scores, low, high))
