"""Made-up rows for reasons to compare a row with, in a model that must hold no training row.

They are a sample of a Gaussian copula. Each takes its ranks from a random mixture of all training rows, which
keeps the columns' correlations. Each value is then a summary of a run of neighbouring values of its column.
"""

import numpy as np

from riskmin._types import Array
from riskmin.data.features import Features

_ROWS = 200  # As many as a kernel model keeps of its own.
_LEAST_RUN = 5  # No number stands for fewer rows than this: the usual threshold of disclosure control.
_SAMPLE_ROWS = 2000  # Ten for each made-up row.


def made_up_rows(features: Features, weights: Array) -> Array:
    """Return values that are spread as those of the features are."""
    random = np.random.default_rng(0)
    present = np.flatnonzero(weights > 0)
    sample = random.choice(present, min(len(present), _SAMPLE_ROWS), replace=False)
    X = features.values[sample]
    shares = weights[sample] / weights[sample].sum()
    mixtures = random.normal(size=(_ROWS, len(X))) * np.sqrt(shares)
    quantiles = (np.arange(_ROWS) + 0.5) / _ROWS
    rows = np.empty((_ROWS, X.shape[1]))
    for column, values in enumerate(X.T):
        order = np.argsort(values, kind="stable")
        ordered = values[order]
        ranks = ordered.searchsorted(values) + ordered.searchsorted(values, side="right")
        places = np.argsort(mixtures @ (ranks - shares @ ranks), kind="stable")
        summaries = ordered if features.levels[column] else _summaries(ordered)
        rows[places, column] = summaries[np.cumsum(shares[order]).searchsorted(quantiles)]
    return rows


def _summaries(ordered: Array) -> Array:
    """Replace each sorted number that few rows share by the mean of a run of such numbers."""
    ties = ordered.searchsorted(ordered, side="right") - ordered.searchsorted(ordered)
    rare = np.flatnonzero((ties < _LEAST_RUN) & ~np.isnan(ordered))
    summaries = ordered.copy()
    if len(rare) >= _LEAST_RUN:
        runs = np.arange(len(rare)) * (len(rare) // _LEAST_RUN) // len(rare)
        summaries[rare] = (np.bincount(runs, ordered[rare]) / np.bincount(runs))[runs]
    elif len(rare):  # Too few for a run of their own, so all numbers of the column are theirs.
        summaries[rare] = np.nanmean(ordered)
    return summaries
