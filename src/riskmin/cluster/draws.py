"""Random choices that any worker can repeat: each is a hash of the row's number, or of its group.

So folds, test sets and samples need no list of rows, and do not depend on how the rows are partitioned.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._names import check_count
from riskmin._types import Array


def hashed(values: Array) -> Array:
    """Return 64 well-mixed bits for each value."""
    from pandas.util import hash_array

    if values.dtype.kind in "iu":
        return np.asarray(hash_array(values.astype(np.uint64)))
    return np.asarray(hash_array(values + 0.0 if values.dtype.kind == "f" else values.astype(object)))


def uniform(units: Array, seed: int, purpose: int) -> Array:
    """Return a number in [0, 1) for each unit. Different seeds or purposes give independent numbers."""
    key = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)
    return np.asarray((hashed(hashed(units) ^ key) >> np.uint64(11)) / 2.0**53)


def seed_of(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count("random_state", random_state, 0)


SAMPLING, TUNING, TESTING, SHARDING = range(4)


@dataclass(frozen=True)
class HashedFolds:
    """Folds that never divide a group. Without groups they are stratified: each run of `count` rows of a
    class is dealt out to the folds, starting at a random one."""

    count: int = 1
    seed: int = 0
    grouped: bool = False

    def of(self, strata: Array, ranks: Array, units: Array) -> Array:
        """Return each row's fold."""
        if self.count == 1:
            return np.zeros(len(ranks), int)
        if self.grouped:
            return (self.count * uniform(units, self.seed, TUNING)).astype(int)
        first = self.count * uniform(ranks // self.count + (strata << 48), self.seed, TUNING)
        return np.asarray((ranks + first.astype(int)) % self.count)
