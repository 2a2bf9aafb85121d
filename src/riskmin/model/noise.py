"""How large a model's errors are, from row to row.

The log of the typical absolute error is a sum of broken lines: one in the prediction, and one in each of the
few columns that clearly say more. It is a gamma regression, fitted by Fisher scoring. The working weights of
that are constant, so one inverse serves every step and gives each row's leave-one-out value too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from riskmin._threads import slices
from riskmin._types import Array, Matrix

# A level of noise from fewer rows is mostly noise itself.
_ROWS_A_PIECE = 60
_MOST_PIECES = 6

_MOST_COLUMNS = 6
_FALSE_ALARMS = 0.01  # The chance that any column is taken although the noise follows none.
_SCREENED_CELLS = 2**20  # Bounds the time that the screening adds to a fit.
_CACHED = 2**15
_FEW_COLUMNS = 32
_RIDGE = 4.0  # Rows' worth of belief that the noise is the same at neighbouring knots.
_LARGEST_RATIO = 6.0  # An error beyond so many typical ones counts as that many, lest an outlier set a level.
_STEPS = 12
_FLOOR = 0.02  # Of the mean error, added to each: errors of exactly 0 would send the log to −∞.


@dataclass(frozen=True)
class Noise:
    """Broken lines with their `knots` and `levels`, flat beyond the ends.

    The first is in the prediction, and the others in `columns`.
    """

    columns: Array
    knots: tuple[Array, ...]
    levels: tuple[Array, ...]

    def sizes(self, X: Matrix, predictions: Array) -> Array:
        """Return the typical absolute error of each row."""
        lines = zip(
            [predictions, *_values(X, np.arange(X.shape[0]), self.columns).T],
            self.knots,
            self.levels,
            strict=True,
        )
        return np.asarray(
            np.exp(sum(np.interp(_filled(x, knots), knots, levels) for x, knots, levels in lines))
        )


def learn_noise(
    X: Matrix, rows: Array, predictions: Array, errors: Array, units: Array
) -> tuple[Noise, Array]:
    """Return the noise, and each row's typical error as the other rows tell it.

    `errors` are the absolute ones of some `rows` of X, and `units` numbers the independent draws.
    """
    errors = errors + (_FLOOR * errors.mean() or np.finfo(float).tiny)
    lines = [predictions]
    noise, sizes = _fit(np.zeros(0, int), lines, errors, 1.0)
    if (effect := design_effect(surprises := _surprises(errors / sizes), units)) > 1:
        noise, sizes = _fit(noise.columns, lines, errors, effect)
    if _pieces(len(rows) / effect) > 1 and len(columns := _predictive_columns(X, rows, surprises, units)):
        return _fit(columns, [*lines, *_values(X, rows, columns).T], errors, effect)
    return noise, sizes


def design_effect(values: Array, units: Array) -> float:
    """Return how many rows say as much about a mean as one independent row does (Kish), at least 1."""
    centred = values - values.mean()
    sums = np.bincount(units, centred)
    return max(1.0, round(float(sums @ sums / (centred @ centred or 1)), 6))


def _pieces(draws: float) -> int:
    return min(_MOST_PIECES, int(draws // _ROWS_A_PIECE) + (draws >= _ROWS_A_PIECE // 2))


def _dense_values(X: Array, rows: Array, columns: Array) -> Array:
    """A run of columns is a slice, which is many times quicker than picking each cell."""
    if len(columns) and np.all(np.diff(columns) == 1):
        return np.asarray(X[rows, columns[0] : columns[-1] + 1])
    return np.asarray(X[np.ix_(rows, columns)])


def _values(X: Matrix, rows: Array, columns: Array) -> Array:
    return np.asarray(
        X[rows][:, columns].toarray() if sparse.issparse(X) else _dense_values(X, rows, columns)
    )


def _means(values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=0) / np.maximum(np.count_nonzero(values == values, axis=0), 1))


def _surprises(ratios: Array) -> Array:
    return np.asarray(np.minimum(ratios, _LARGEST_RATIO) - 1)


def _strengths(values: Array, surprises: Array, by_unit: Matrix | None) -> Array:
    """Return each column's larger score statistic. `by_unit` sums the surprises of dependent rows."""
    evenly = np.full(len(values), 1 / len(values))
    gaps = np.isnan(means := evenly @ values).any()
    values = np.nan_to_num(values - _means(values)) if gaps else values - means
    distances = np.abs(values)
    strengths = np.zeros(len(means))
    varies = (values != values[0]).any(axis=0)
    distances -= evenly @ distances
    for feature in (values, distances):
        sums = feature if by_unit is None else by_unit @ feature
        factors = surprises if by_unit is None else np.ones(len(sums))
        total = np.abs(factors @ sums)
        spread = np.sqrt(factors**2 @ np.square(sums, out=sums))
        strengths = np.maximum(strengths, total / np.where(spread > 0, spread, np.inf))
    return np.asarray(strengths * varies)


def _predictive_columns(X: Matrix, rows: Array, surprises: Array, units: Array) -> Array:
    """Return the columns whose value, or distance from its mean, goes with the surprises beyond chance."""
    candidates = np.arange(X.shape[1])
    most = max(1, _SCREENED_CELLS // len(rows))
    if len(candidates) > most:
        filled = np.bincount(X.indices, minlength=X.shape[1]) if sparse.issparse(X) else -candidates
        candidates = np.sort(np.argsort(-filled, kind="stable")[:most])
    surprises = surprises - surprises.mean()
    by_unit = None
    if np.bincount(units).max() > 1:
        by_unit = sparse.csr_array((surprises, (units, np.arange(len(units)))))
    # Dense columns are taken a few at a time, which keeps them in cache.
    pieces = slices(len(candidates), most if sparse.issparse(X) else max(_FEW_COLUMNS, _CACHED // len(rows)))
    strengths = np.concatenate(
        [_strengths(_values(X, rows, candidates[piece]), surprises, by_unit) for piece in pieces]
    )
    strongest = np.argsort(-strengths, kind="stable")[:_MOST_COLUMNS]
    chance = -special.ndtri(_FALSE_ALARMS / (4 * len(candidates)))  # Two features a column, and two signs.
    return np.asarray(candidates[strongest[strengths[strongest] > chance]])


def _fit(columns: Array, lines: list[Array], errors: Array, effect: float) -> tuple[Noise, Array]:
    """Fit each line's rise over each piece, after one level for all. `effect` rows count as one."""
    knots = [_knots(x, _pieces(len(x) / effect)) for x in lines]
    ramps = [
        np.clip((_filled(x, at)[:, None] - at[:-1]) / np.diff(at), 0, 1)
        for x, at in zip(lines, knots, strict=True)
    ]
    design = np.hstack([np.ones((len(errors), 1)), *ramps])
    ridge = np.append(0.0, np.full(design.shape[1] - 1, effect * _RIDGE))
    inverse = np.linalg.inv(design.T @ design + np.diag(ridge))
    rises = np.append(np.log(errors.mean()), np.zeros(len(ridge) - 1))
    for _ in range(_STEPS):
        rises += inverse @ (_surprises(errors * np.exp(-design @ rises)) @ design - ridge * rises)
    logs = design @ rises
    leverages = np.minimum(effect * ((design @ inverse) * design).sum(axis=1), 0.5)
    left_out = logs - leverages / (1 - leverages) * _surprises(errors * np.exp(-logs))
    parts = np.split(rises[1:], np.cumsum([len(at) - 1 for at in knots])[:-1])
    levels = [np.cumsum(np.append(rises[0] * (place == 0), part)) for place, part in enumerate(parts)]
    return Noise(columns, tuple(knots), tuple(levels)), np.exp(left_out)


def _filled(x: Array, knots: Array) -> Array:
    return np.where(np.isnan(x), knots[len(knots) // 2], x)


def _knots(x: Array, pieces: int) -> Array:
    """Return quantiles, with the ends a little inside so that an outlier does not flatten an outer piece."""
    ordered = np.sort(x[~np.isnan(x)])
    knots = np.unique(ordered[(np.linspace(0.01, 0.99, pieces + 1) * len(ordered)).astype(int)])
    return np.asarray(knots if len(knots) > 1 or pieces == 0 else np.unique(ordered[[0, -1]]))
