"""Where the default search would take too long on all rows, it tunes on a sample and keeps the cost C."""

import numpy as np
from scipy import sparse

from riskmin._types import Array
from riskmin.data.observed import Data
from riskmin.data.splits import Fold, renumbered, two_sided
from riskmin.hypotheses.kinds import Hypothesis, Linear, uses_kernel
from riskmin.penalties import Penalty

_FEWEST_ROWS = 3000
_MOST_KERNEL_ROWS = 6000
_TYPICAL_ROWS = 200  # Their means are within a fourteenth of a standard deviation.
_LINEAR_WORK = 1e8  # Rows times classes times the work for one score: a search of under a minute.


def kernel_rows(rows: int) -> int:
    """Return how many rows the default search tunes a kernel on."""
    return min(rows, max(_FEWEST_ROWS, min(rows // 8, _MOST_KERNEL_ROWS)))


def tuning_rows(data: Data, hypothesis: Hypothesis, penalty: Penalty | None) -> int:
    """Return how many rows the default search takes. Only a ridge's alpha carries over to more rows."""
    rows, columns = data.X.shape
    if uses_kernel(hypothesis):
        return kernel_rows(rows)
    if (
        not isinstance(hypothesis, Linear)
        or not (penalty and penalty._keeps_cost)
        or data.classes is None
        or len(data.classes) < 3
    ):
        return int(rows)
    some = data.X[:: rows // 100 + 1]
    stored = (some.nnz if sparse.issparse(some) else np.count_nonzero(some)) / some.shape[0]
    affordable = int(_LINEAR_WORK / (len(data.classes) * (min(columns, 4 * stored) + 30)))
    return int(rows if affordable > rows / 2 else min(rows, max(_FEWEST_ROWS, affordable)))


def typical_rows(weights: Array) -> Array:
    """Return all of a few equal rows, or else a draw by weight that is spread evenly over the table."""
    if len(weights) <= _TYPICAL_ROWS and weights.min() == weights.max():
        return np.arange(len(weights))
    # An irrational step falls in with no period of the rows.
    shares = np.sort((0.5 + np.arange(_TYPICAL_ROWS) * (np.sqrt(5) - 1) / 2) % 1)
    return np.asarray(np.searchsorted(np.cumsum(weights), shares * weights.sum()))


def subsample(data: Data, folds: list[Fold], count: int) -> tuple[Data, list[Fold]]:
    """Return an even draw from each class or from the range of y, with the folds cut down to it."""
    keys = data.y if data.y.ndim == 1 else data.y[:, 0]
    order = np.lexsort((np.random.default_rng(0).random(len(keys)), keys))
    kept = order[np.linspace(0, len(order) - 1, count).astype(int)]
    kept = np.unique(kept if data.classes is None else np.append(kept, np.unique(keys, return_index=True)[1]))
    cut = two_sided(renumbered(folds, kept, len(keys)))
    return (data.take(kept), cut) if cut else (data, folds)
