"""Conformal ranges from held-out residuals, each measured in the typical error of its own row.

A new row's range holds every value whose scaled residual would be no further from the median one than that
of a share level·(n + 1)/n of the n held-out draws (normalized conformal prediction, as in Lei, G'Sell,
Rinaldo, Tibshirani and Wasserman, 2018). The residuals come from the folds' models and the prediction from
the final one, so the level holds closely but is not a theorem.
"""

import math
from dataclasses import dataclass

import numpy as np

from riskmin._names import check_number
from riskmin._types import Array, Matrix
from riskmin.data.observed import OutOfFold
from riskmin.errors import RiskminError
from riskmin.model.noise import Noise, design_effect, learn_noise

# So many distances are kept, and all of the largest hundred, since those set the highest levels.
_STEPS = 500


@dataclass(frozen=True)
class Ranges:
    """The scaled residuals lie at `distances` from `center`, and `shares` of them are that near or nearer.

    `draws` counts the independent rows or groups behind them. `lowest` is 0 if no target was negative, and
    `highest` if none was positive. `whole` says that all of them were whole numbers.
    """

    noise: Noise
    center: float
    distances: Array
    shares: Array
    draws: float
    grouped: bool
    lowest: float
    highest: float = math.inf
    whole: bool = False

    @classmethod
    def learn(cls, X: Matrix, out_of_fold: OutOfFold, targets: Array | None = None) -> "Ranges":
        """Learn from the held-out predictions of some rows of `X`. `targets` are those of all rows."""
        rows = out_of_fold.rows
        predictions = out_of_fold.scores
        y = out_of_fold.y
        weights = out_of_fold.weights
        groups = out_of_fold.groups
        residuals = y - predictions
        units = np.unique(rows if groups is None else groups, return_inverse=True)[1]
        # The errors of one period go together, as those of one group do.
        periods = out_of_fold.in_time and groups is None
        related = np.arange(len(y)) // math.isqrt(len(y)) if periods else units
        noise, sizes = learn_noise(X, rows, predictions, np.abs(residuals), related)
        scaled = residuals / sizes
        center = float(np.quantile(scaled, 0.5, weights=weights, method="inverted_cdf"))
        distances = np.abs(scaled - center)
        order = np.argsort(distances)
        masses = np.bincount(units, weights / weights.sum())
        shares = np.cumsum(weights[order]) / weights.sum()
        from_top = np.arange(len(y))[::-1]
        kept = (from_top < 100) | (from_top % (len(y) // _STEPS or 1) == 0)
        draws = float(1 / (masses @ masses))
        draws /= design_effect(distances, related) if periods else 1
        targets = y if targets is None else targets
        return cls(
            noise,
            center,
            distances[order[kept]],
            shares[kept],
            draws,
            grouped=groups is not None,
            lowest=0.0 if targets.min() >= 0 else -math.inf,
            highest=0.0 if targets.max() <= 0 else math.inf,
            whole=bool((targets == targets.round()).all()),
        )

    def around(self, X: Matrix, predictions: Array, level: float) -> Array:
        """Return the low and the high end for each row."""
        level = check_number("level", level, 0, 1)
        share = level * (self.draws + 1) / self.draws - 1e-9  # So that rounding never costs a rank.
        if share > 1:
            kind = "groups" if self.grouped else "rows"
            most = self.draws / (self.draws + 1)
            raise RiskminError(
                f"A {100 * level:g}% range needs {math.ceil(level / (1 - level) - 1e-9):,} held-out {kind}, "
                f"and the fit had the worth of {int(self.draws + 1e-6):,}: fit on more {kind}, or ask for a "
                f"level of at most {math.floor(1e4 * most + 1e-6) / 1e4:g}."
            )
        reach = self.distances[min(int(np.searchsorted(self.shares, share)), len(self.shares) - 1)]
        steps = np.outer(self.noise.sizes(X, predictions), [self.center - reach, self.center + reach])
        # A range holds the prediction, or the nearest value to it that a target can take.
        low = predictions + np.minimum(steps[:, 0], 0)
        high = predictions + np.maximum(steps[:, 1], 0)
        if self.whole:
            low = np.minimum(low, predictions.round())
            high = np.maximum(high, predictions.round())
        return np.asarray(np.column_stack([low, high]).clip(self.lowest, self.highest))
