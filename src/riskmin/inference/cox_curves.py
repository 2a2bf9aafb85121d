"""Survival curves of Cox's model, with the errors of Tsiatis (1981).

The cumulative hazard of a row x is exp(f)·Σ mass/total, over the terms up to a time. It varies with the
events that make its steps, by exp(2f)·Σ mass/total², and with the coefficients, in which its gradient is
exp(f)·Σ mass/total·(x − the term's mean of the columns).
"""

from typing import Any, NamedTuple

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.inference.bands import check_band, read_times, steps_taken, with_band
from riskmin.inference.outcomes import Hazards

_MOST_POINTS = 20_000_000  # A frame of six columns, and 1 GB.
_TILE_VALUES = 2**20  # Of the gradients that are held at once.


class _Steps(NamedTuple):
    """The terms by stratum and rising time, for a row at the `centre` of the columns and of the `score`."""

    strata: Array
    times: Array
    hazards: Array
    variances: Array
    means: Array
    centre: Array
    score: float


def _steps(fit: Hazards) -> _Steps:
    data = fit.data
    risk = fit.risk
    sets = fit.risk.sets
    centre = np.average(data.X, axis=0, weights=data.weights)
    score = float(np.average(fit.scores[:, 0], weights=data.weights))
    inverses = np.exp(-risk.log_totals(fit.scores[:, 0] - score))
    # A weight that counts no copies enters a variance to the second power.
    opens = np.unique(sets.before) + 1
    weights = sets.weights * sets.events
    heft = np.add.reduceat(weights * sets.weights / data.copies[sets.rows], opens) / np.add.reduceat(
        weights, opens
    )
    variances = sets.masses * inverses**2 * heft[np.searchsorted(opens, sets.before + 1)]
    means = np.column_stack(
        [fit.curvature.means(column - mean) for column, mean in zip(data.X.T, centre, strict=True)]
    )
    leaders = sets.rows[sets.last]
    strata = risk.strata[leaders]
    times = risk.observed.y[leaders, -2]
    order = np.lexsort((times, strata))
    parts = (part[order] for part in (strata, times, sets.masses * inverses, variances, means))
    return _Steps._make([*parts, centre, score])


class CoxCurves(NamedTuple):
    """The cumulative hazards of some rows at some times, and their standard errors."""

    times: Array
    hazards: Array
    errors: Array

    def columns(self, level: float, band: str) -> dict[str, Array]:
        check_band(band)
        rows = np.arange(len(self.hazards))
        places = {"row": rows.repeat(len(self.times)), "time": np.tile(self.times, len(rows))}
        return places | with_band(np.exp(-self.hazards.ravel()), self.errors.ravel(), level, band)


def survival_curves(
    fit: Hazards, covariance: Array, data: Any, scores: Array, strata: Any, times: Any
) -> CoxCurves:
    """Return the curves of the new rows in `data`, which have these `scores`."""
    y = fit.risk.observed.y
    peers = np.zeros(len(scores), int)
    if fit.data.strata_levels is not None:
        peers = fit.data.strata_levels.peers(data, strata, len(scores))
    elif strata is not None:
        raise RiskminError("This model was fitted without strata: leave them out, or fit again with them.")
    times = np.unique(y[y[:, -1] > 0, -2]) if times is None else read_times(times, fit.data.in_days)
    return CoxCurves(
        times, *_cumulative_hazards(fit, covariance, fit.data.source.read(data).X, scores, peers, times)
    )


def _cumulative_hazards(
    fit: Hazards, covariance: Array, X: Array, scores: Array, peers: Array, times: Array
) -> tuple[Array, Array]:
    """Return the hazards of new rows up to some times, and their standard errors.

    `covariance` is that of the coefficients, and each row is in the stratum of the fitted one in `peers`.
    """
    if len(X) * len(times) > _MOST_POINTS:
        raise RiskminError(
            f"Curves for {len(X):,} rows at {len(times):,} times are too many points: give a few "
            f"{setting('times')}, or fewer rows at once."
        )
    steps = _steps(fit)
    strata = fit.risk.strata[peers]
    hazards, variances = np.empty((2, len(X), len(times)))
    for stratum in np.unique(strata):
        own = slice(*np.searchsorted(steps.strata, [stratum, stratum + 1]))
        taken = steps_taken(steps.times[own], times)
        baseline = _running(steps.hazards[own])[taken]
        of_events = _running(steps.variances[own])[taken]
        drift = _running(steps.hazards[own, None] * steps.means[own])[taken]
        members = np.flatnonzero(strata == stratum)
        hazards[members] = baseline
        for tile in slices(len(members), max(1, _TILE_VALUES // drift.size)):
            rows = members[tile]
            gradients = (X[rows] - steps.centre)[:, None] * baseline[:, None] - drift
            variances[rows] = of_events + np.sum(gradients @ covariance * gradients, axis=2)
    # In logs, so that a huge ratio leaves a hazard of 0 as it is.
    with np.errstate(divide="ignore", over="ignore"):
        ratios = (scores - steps.score)[:, None]
        return np.exp(np.log(hazards) + ratios), np.exp(np.log(np.maximum(variances, 0)) / 2 + ratios)


def _running(values: Array) -> Array:
    """Return the sums of the first 0, 1, 2, … rows."""
    return np.cumulative_sum(values, axis=0, include_initial=True)
