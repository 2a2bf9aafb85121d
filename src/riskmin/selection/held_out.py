"""The held-out scores that a search keeps, from which its winner learns probabilities and ranges."""

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Data, OutOfFold
from riskmin.data.splits import Fold

_MOST_ROWS = 10_000  # A range's coverage is then known to a third of a point.

# For all alphas together, which is 32 MB.
_MOST_VALUES = 2**22
_FEWEST_ROWS = 1000


class HeldOutScores:
    """`raw` has the axes alpha, row and output. Of many rows it has a sample, with all of a rare class."""

    def __init__(self, data: Data, folds: list[Fold] | None, alphas: int, outputs: int) -> None:
        tests = [np.arange(len(data.y))] if folds is None else [test for _, test in folds]
        rows = np.concatenate(tests)
        self.starts = np.cumsum([0, *map(len, tests)])
        # Forward splits start from rows that none of them tests.
        self.in_time = folds is not None and not np.bincount(rows, minlength=len(data.y))[folds[0][0]].any()
        most = int(np.clip(_MOST_VALUES // (alphas * outputs), _FEWEST_ROWS, _MOST_ROWS))
        self.places = np.arange(len(rows))
        factors = np.ones(len(rows))
        if len(rows) > most:
            kinds = np.zeros(len(rows), int) if data.classes is None else data.y[rows]
            sizes = np.bincount(kinds)
            factors = np.maximum(sizes * len(sizes) / most, 1)[kinds]
            self.places = np.flatnonzero(np.random.default_rng(0).random(len(rows)) * factors < 1)
        self.data = data
        self.rows = rows[self.places]
        self.factors = factors[self.places]
        self.raw = np.zeros((alphas, len(self.rows), outputs))

    def of_fold(self, fold: int) -> slice:
        """Return where a fold's rows lie among those that are kept."""
        return slice(*np.searchsorted(self.places, self.starts[fold : fold + 2]))

    def keep(self, alpha: int, fold: int, raw: Array) -> None:
        """Take the scores of some alphas and folds, from these two on."""
        start = self.starts[fold]
        own = slice(*np.searchsorted(self.places, [start, start + raw.shape[1]]))
        self.raw[alpha : alpha + len(raw), own] = raw[:, self.places[own] - start]

    def at(self, alpha: int, everything: Data) -> OutOfFold:
        """Return the scores of one alpha. Rows are counted in `everything`, of which ours may be a part."""
        observed = self.data.observed.take(self.rows)
        rows = self.data.positions[self.rows]
        raw = self.raw[alpha] + (0 if observed.offset is None else observed.offset[:, None])
        rows = np.searchsorted(everything.positions, rows)
        weights = observed.weights * self.factors
        return OutOfFold(
            observed.y, weights, groups=observed.groups, rows=rows, scores=raw, in_time=self.in_time
        )
