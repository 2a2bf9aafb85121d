"""How trees grow by default, and how many. All of it follows from the number of rows."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from riskmin._threads import parallel_map

if TYPE_CHECKING:
    from riskmin.trees.booster import Booster

RIDGE_ROWS = 10.0  # A node's step leaves its parent's as if so many average rows agreed with the parent.
MOST_TREES = 3000
ROUND = 10  # Trees between two looks at the held-out rows.
# By the rows. More of them give surer steps, fill deeper trees, and leave less to lose by a sample.
_ROWS = (500, 10_000, 100_000, 1_000_000)
_STEPS = (7, 18, 60, 150)  # Trees times their rate, where no held-out rows choose the count.
_DEPTHS = {20_000: 6, 80_000: 7, np.inf: 8}

# A search ends after so many trees without a gain: as many as make this many whole steps, and a share more.
_IDLE_STEPS = 2.0
_IDLE_SHARE = 0.15

_LEAST_GAIN = 2e-4  # Of the held-out loss. A smaller gain is not worth waiting for.

# It is measured against the loss, but against no less and no more than these multiples of the gain so far.
_NEARLY_EXACT = 0.01
_MOSTLY_NOISE = 10.0


class Pace(NamedTuple):
    """`ridge` counts average rows, and a `share` of the rows chooses each tree's splits."""

    depth: int
    learning_rate: float
    ridge: float
    share: float


class Schedule(NamedTuple):
    """The learning rates and the shares of rows at 500, 10,000, 100,000 and a million rows."""

    rates: tuple[float, ...]
    shares: tuple[float, ...]

    def pace(self, rows: int) -> Pace:
        depth = next(depth for most, depth in _DEPTHS.items() if rows <= most)
        rate, share = (float(np.interp(np.log(rows), np.log(_ROWS), each)) for each in self)
        return Pace(depth, rate, RIDGE_ROWS, share)


# For a forest that predicts alone. Longer steps cost up to 6% where many columns interact.
# A small sample guards a small table against overfitting, and saves time on a huge one. In between, the 128
# nodes of a deep tree's last level need the rows: a share of 0.4 costs up to 1% there, and saves little.
ALONE = Schedule(rates=(0.06, 0.15, 0.15, 0.22), shares=(0.6, 0.4, 0.7, 0.2))

# Under a softmax each class takes a Newton step of its own, so the log odds of two rivals move twice as far.
# The longer step of a million rows would then cost 2%.
ALONE_MULTINOMIAL = ALONE._replace(rates=(0.06, 0.15, 0.15, 0.15))


def default_count(rows: int, learning_rate: float) -> int:
    steps = np.exp(np.interp(np.log(rows), np.log(_ROWS), np.log(_STEPS)))
    return min(MOST_TREES, ROUND * int(np.ceil(steps / learning_rate / ROUND)))


class Patience:
    """Follows a held-out loss, and says whether more trees are worth trying."""

    def __init__(self, learning_rate: float) -> None:
        self._idle_trees = _IDLE_STEPS / learning_rate
        self._mark = np.inf
        self._marked = 0
        self._first = np.inf

    def lasts(self, grown: int, loss: float) -> bool:
        if np.isinf(self._first):
            self._first = loss
        gained = self._first - loss
        scale = min(max(abs(loss), _NEARLY_EXACT * gained), _MOSTLY_NOISE * max(gained, 0.0))
        if loss + _LEAST_GAIN * scale < self._mark:
            self._mark = loss
            self._marked = grown
        return grown - self._marked < self._idle_trees + _IDLE_SHARE * self._marked


def grow_while_gaining(
    boosters: Sequence["Booster"], held_out_loss: Callable[[], float], most: int = MOST_TREES
) -> int:
    """Grow all boosters alike, and return the number of trees at which the held-out loss was least.

    `held_out_loss` is called before the first `ROUND` of trees and after each, to read the boosters' scores.
    """
    patience = Patience(boosters[0].pace.learning_rate)
    least = loss = held_out_loss()
    grown = best = 0
    while grown < most and patience.lasts(grown, loss):
        parallel_map(lambda booster: booster.grow(ROUND), boosters)
        grown += ROUND
        loss = held_out_loss()
        if loss < least:
            least = loss
            best = grown
    return best
