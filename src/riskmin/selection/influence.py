"""Metrics that are no mean of a loss, written as one: each row's value is the metric plus its influence.

The weighted mean of these values is the metric itself, and their spread gives its standard error by the
delta method. So one theory of intervals serves all metrics.
"""

import numpy as np

from riskmin._types import Array


def ratio_values(metric: str, y: Array, predicted: Array, weights: Array, positive: int | None) -> Array:
    """Return the rows' values of a metric that is made of totals, from labels or predicted numbers.

    Without a `positive` class, precision, recall and f1 are averaged over the classes that occur.
    """
    shares = weights / weights.sum()
    if metric in ("rmse", "r2"):
        y = y.reshape(len(y), -1)
        squares = (predicted.reshape(y.shape) - y) ** 2
        if metric == "r2":
            # Equal targets must have no spread at all, whatever the rounding of their mean.
            return 1 - _ratios(squares, (y - y[0] - shares @ (y - y[0])) ** 2, shares, empty=1.0)
        root = np.sqrt(shares @ (squares := squares.mean(axis=1)))
        return np.asarray((root + squares / root) / 2 if root else squares)
    classes = np.unique(y) if metric == "balanced_error" else np.union1d(y, predicted)
    classes = classes if positive is None or metric == "balanced_error" else np.array([positive])
    actual = y[:, None] == classes
    said = predicted[:, None] == classes
    among = said if metric == "precision" else (1.0 * actual + said) / 2 if metric == "f1" else actual
    values = _ratios(actual & said, among, shares, empty=0.0)
    return 1 - values if metric == "balanced_error" else values


def _ratios(above: Array, below: Array, shares: Array, empty: float) -> Array:
    """Average over columns the ratio of two means. One with nothing below is `empty`."""
    totals = shares @ below
    inverses = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
    ratios = np.where(totals > 0, shares @ above * inverses, empty)
    return np.asarray((ratios + (above - ratios * below) * inverses).mean(axis=1))


def placements(positive: Array, score: Array, weights: Array) -> Array:
    """Return the weighted share of the other class that each row is ranked rightly against; a tie is half.

    Its weighted mean over either class is the area under the ROC curve. It is NaN if a class is absent.
    """
    _, rank = np.unique(score, return_inverse=True)
    ups = np.bincount(rank, weights * positive)
    downs = np.bincount(rank, weights * ~positive)
    if ups.sum() == 0 or downs.sum() == 0:
        return np.full(len(score), np.nan)
    downs_below = (np.cumsum(downs) - downs / 2) / downs.sum()
    ups_above = 1 - (np.cumsum(ups) - ups / 2) / ups.sum()
    return np.asarray(np.where(positive, downs_below[rank], ups_above[rank]))


def precision_values(positive: Array, score: Array, weights: Array) -> Array:
    """Return the rows' values of the average precision, or NaN if a class is absent.

    A row adds its own precision if it is positive, and moves that of every positive row at or below it.
    """
    _, rank = np.unique(score, return_inverse=True)
    if positive.all() or not positive.any():
        return np.full(len(score), np.nan)
    ups = np.bincount(rank, weights * positive)
    everyone = np.bincount(rank, weights)
    reached = np.cumsum(everyone[::-1])[::-1]
    precisions = np.cumsum(ups[::-1])[::-1] / reached
    average = ups @ precisions / ups.sum()
    own = positive * (precisions - average + np.cumsum(ups / reached))[rank]
    influence = own - np.cumsum(ups / reached * precisions)[rank]
    return np.asarray(average + influence * everyone.sum() / ups.sum())
