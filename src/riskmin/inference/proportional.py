"""The test of proportional hazards: the score test for adding x·g(t) to Cox's model.

This is the exact test of Therneau's `cox.zph`, with the information of both blocks, and not the
approximation of Grambsch and Therneau (1994) that takes the variance of x to be alike at all times.
"""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import chdtrc

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.inference.life_table import life_table
from riskmin.inference.outcomes import Hazards
from riskmin.inference.weights import WeightKind

TRANSFORMS = ("km", "rank", "identity", "log")
_NO_INFORMATION = 1e-9  # As a share of the most that any direction has. Less is rounding.


def hazard_tests(fit: Hazards, transform: str, by_term: bool) -> dict[str, Any]:
    """Return the columns of a table with a test for each term, or each coefficient, and then for all."""
    data = fit.data
    terms = {name: [place] for place, name in enumerate(data.names)}
    if by_term:
        known = data.source.terms(data)
        terms = {name: known[name] for name in data.source.term_names(data)}
    score, variance, unit = _efficient_score(fit, _transformed_times(fit, transform))
    # Each column of X in the basis, whose first column is the intercept's.
    centred = data.X - np.average(data.X, axis=0, weights=data.weights)
    coordinates = (fit.basis.columns[:, 1:].T * data.weights) @ centred
    varies = ~fit.basis.constant[1:]
    coordinates[:, varies] /= np.linalg.norm(coordinates[:, varies], axis=0)
    coordinates[:, ~varies] = 0
    spans = [scipy.linalg.orth(coordinates[:, columns], _NO_INFORMATION) for columns in terms.values()]
    statistics = []
    ranks = []
    for span in [*spans, np.eye(len(score))]:
        values, vectors = np.linalg.eigh(span.T @ variance @ span)
        kept = values > _NO_INFORMATION * unit
        statistics.append(np.sum((score @ span @ vectors[:, kept]) ** 2 / values[kept]))
        ranks.append(np.count_nonzero(kept))
    df = np.array(ranks)
    statistic = np.where(df > 0, statistics, np.nan)
    return {"term": [*terms, "overall"], "statistic": statistic, "df": df, "p_value": chdtrc(df, statistic)}


def _transformed_times(fit: Hazards, transform: str) -> Array:
    """Return g at each row's event, standardized over the events. A censored row has 0."""
    y = fit.risk.observed.y
    copies = fit.data.copies
    events = y[:, -1] > 0
    times = y[events, -2]
    if not isinstance(transform, str) or transform not in TRANSFORMS:
        raise unknown("transform", transform, TRANSFORMS)
    if not np.ptp(times):
        raise RiskminError("All events are at one time, so no change of the hazard ratios can be tested.")
    if transform == "km":
        table = life_table(y, copies)
        values = 1 - np.append(1, table.survival)[np.searchsorted(table.times, times)]
    elif transform == "rank":
        distinct, codes = np.unique(y[:, -2], return_inverse=True)
        counts = np.bincount(codes, copies)
        values = (np.cumsum(counts) - counts / 2)[np.searchsorted(distinct, times)]
    elif transform == "log":
        if times.min() <= 0:
            raise RiskminError(
                f"An event at time {times.min():g} has no log: use {setting('transform', 'km')}."
            )
        values = np.log(times)
    else:
        values = times
    transformed = np.zeros(len(y))
    transformed[events] = (values - values.mean()) / (values.std() or 1.0)
    return transformed


def _efficient_score(fit: Hazards, by_row: Array) -> tuple[Array, Array, float]:
    """Return the score of the columns times g, and its variance, both given the fitted coefficients.

    The third value is the size of that variance before the coefficients take their part.
    """
    data = fit.data
    sets = fit.risk.sets
    curvature = fit.curvature
    columns = fit.basis.columns[:, 1:]
    residuals = fit.schoenfeld[:, 1:]
    means = np.column_stack([curvature.means(column) for column in columns.T])
    by_term = by_row[sets.rows[sets.last]]

    def information(power: int) -> Array:
        masses = sets.masses * by_term**power
        squares = (columns.T * (data.weights * curvature.handed_out(masses))) @ columns
        return np.asarray(squares - (means.T * masses) @ means)

    def score_residuals(power: int) -> Array:
        masses = sets.masses * by_term**power
        expected = np.column_stack([curvature.handed_out(masses * mean) for mean in means.T])
        expected = columns * curvature.handed_out(masses)[:, None] - expected
        return np.asarray(data.weights[:, None] * (residuals * by_row[:, None] ** power - expected))

    mixed = information(1)
    taken = np.linalg.solve(information(0), mixed)
    score = (data.weights * by_row) @ residuals - data.weights @ residuals @ taken
    if data.weight_kind is WeightKind.FREQUENCY:
        whole = information(2)
        return score, whole - mixed @ taken, float(np.trace(whole))
    # Other weights give no likelihood, so the variance is measured from the rows or their clusters.
    parts = score_residuals(1) - score_residuals(0) @ taken
    if data.clusters:
        coarsest = min(data.clusters, key=np.max)
        parts = np.column_stack([np.bincount(coarsest, column) for column in parts.T])
    return score, parts.T @ parts, float(np.sum(parts**2))
