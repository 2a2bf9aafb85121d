"""Tell a stray number, such as a typing error, from the long tail of a column."""

import numpy as np

from riskmin._types import Array

# A stray is so many times further from the median than every ordinary value. No tail has such a gap.
_GAP = 20.0

# More are a kind of row, whose meaning a model can learn.
_MOST_STRAYS = 5
_MOST_SHARE = 0.05


def fences(values: Array) -> tuple[float, float]:
    """Return the least and the greatest number that is no stray, among `values` and in later rows alike."""
    known = values[~np.isnan(values)]
    median = float(np.median(known))
    distances = np.abs(known - median)
    most = min(_MOST_STRAYS, int(_MOST_SHARE * np.count_nonzero(distances)))
    largest = np.sort(np.partition(distances, -1 - most)[-1 - most :])
    before_gap = largest[:-1][largest[1:] > _GAP * largest[:-1]]
    reach = _GAP * float(before_gap.min(initial=largest[-1])) or np.inf
    return median - reach, median + reach
