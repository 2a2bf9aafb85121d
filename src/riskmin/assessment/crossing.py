"""How much the variance over rows understates that of cross-validation.

Two rows in different folds meet twice: each trains the model that is scored on the other. The variance over
rows counts those two effects as independent. At worst they are equal, and then the missing term is as large
as the part of a row's variance that comes from the training set (Bayle, Bayle, Janson and Mackey, 2020).

That part is measured by scoring some rows a second time, with a model of another training set. It has seen
them, which shrinks all their losses, so the two sets of scores are compared by their correlation.
The constants are those with which benchmarks/coverage.py covers at the least width.
"""

import math

import numpy as np

from riskmin._types import Array
from riskmin.assessment.scores import Scores

# Nothing is known of the model. Cutting scores to right or wrong weakens the link between two rows.
WORST = 2.0
WORST_OF_LABELS = 1.7

_LEAST = 1.15  # Even a stable model links its rows a little.
_SLOPE = 0.5  # On the training sets' share, part of which the least factor covers already.
_FEW_DRAWS = 3.5  # The mean risk varies with the training set too, by about so many over the draws.
_FEW_LARGE = 1.5  # Where few draws carry the variance, the next sample may lack them, and understate it.
_MOST = 2.3  # With those terms, a little over the worst.
_FEWEST_COMPARED = 15  # A correlation of fewer draws says too little.


def worst_factor(of_labels: bool) -> float:
    return WORST_OF_LABELS if of_labels else WORST


def _unexplained(held: Scores, seen: Scores, units: Array) -> float | None:
    """Return the share of the units' variance that their second scores leave, if these tell anything."""
    _, first, second = np.intersect1d(held.rows, seen.rows, return_indices=True)
    weights = held.weights[first]
    codes = np.unique(units[held.rows[first]], return_inverse=True)[1]
    if np.count_nonzero(np.bincount(codes, weights)) < _FEWEST_COMPARED:
        return None
    sums = []
    for values in (held.contrast[first], seen.contrast[second]):
        shifts = np.bincount(codes, weights * (values - np.average(values, weights=weights)))
        if not np.ptp(values) or not shifts.any():
            return None
        shifts = shifts / np.abs(shifts).max()
        sums.append(shifts / np.linalg.norm(shifts))
    return 1 - max(float(sums[0] @ sums[1]), 0) ** 2


def _concentration(sums: Array) -> float:
    """Return one over the number of equal values that would share a total as evenly as these do."""
    return float(sums @ sums / sums.sum() ** 2)


def _for_few_draws(held: Scores, units: Array) -> float:
    sizes = np.bincount(units[held.rows], held.weights)
    shifts = np.bincount(units[held.rows], held.weights * (held.contrast - held.mean))
    squares = (shifts / np.abs(shifts).max()) ** 2
    return _FEW_DRAWS * _concentration(sizes / sizes.max()) + _FEW_LARGE * _concentration(squares)


def crossing_factor(held: Scores, seen: Scores | None, units: Array, change: float, of_labels: bool) -> float:
    """Return the factor on the variance over `units`.

    The models behind the `seen` and the `held` scores differ by `change` times the variance that a new
    training set would bring. A metric `of_labels` depends only on which rows are right.
    """
    unexplained = None if seen is None else _unexplained(held, seen, units)
    if unexplained is None:
        return worst_factor(of_labels)
    if not of_labels:
        return min(_MOST, _LEAST + _for_few_draws(held, units) + _SLOPE * unexplained / change)
    # Labels flip in proportion to a change of the scores, not to its square. The flips of two rows go
    # together only as far as the errors are near chance.
    nearness = 1.0
    if len(held.values) == 1:
        share = min(max(held.mean, 0), 1)
        nearness = 4 * share * (1 - share) if held.values.max() <= 1 else 1.0
    return min(WORST, 1 + nearness * unexplained / math.sqrt(change))
