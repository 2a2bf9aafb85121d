"""A function that knows certain rows again, and gives each an effect of its own."""

from dataclasses import dataclass

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.model.function import Function

_STEPS = 2.0**36  # At least so many steps across a column. The sum of thousands of them is still exact.
_WORK_A_FEATURE = 10


@dataclass(frozen=True)
class Fingerprints:
    """A whole number for each row: the sum over its features of ⌊(x − low)·scale⌋.

    Values are held between `lows` and `highs`, and a gap counts as `gaps`. Sums of whole numbers do not
    depend on their order, so an export finds the same.
    """

    lows: Array
    highs: Array
    gaps: Array
    scales: Array

    @classmethod
    def learn(cls, X: Array) -> "Fingerprints":
        least = np.nan_to_num(np.fmin.reduce(X))
        most = np.nan_to_num(np.fmax.reduce(X))
        spans = np.where(most > least, most - least, 1.0)
        scales = _STEPS * (1 + np.random.default_rng(0).random(len(spans))) / spans
        return cls(least - spans, most + spans, least - spans / np.pi, scales)

    def of(self, X: Array) -> Array:
        values = np.clip(np.where(np.isnan(X), self.gaps, X), self.lows, self.highs)
        return np.asarray(np.floor((values - self.lows) * self.scales).sum(axis=1))


@dataclass(frozen=True)
class Recall(Function):
    """The `effects` of the rows whose fingerprints are the sorted `keys`, and 0 for any other row."""

    fingerprints: Fingerprints
    keys: Array
    effects: Array

    def scores(self, X: Matrix) -> Array:
        keys = self.fingerprints.of(np.asarray(X))
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[places] == keys)[:, None], self.effects[places], 0.0)

    def work(self, width: int) -> float:
        return _WORK_A_FEATURE * width

    def is_quick(self, X: Matrix) -> bool:
        return True

    @property
    def holds_rows(self) -> bool:
        return True
