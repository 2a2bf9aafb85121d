"""Predictions that the data leave open: the empty cell of an interaction, or levels that no rows connect.

Some changes of the coefficients leave every fitted score as it is. A new row has a prediction only if they
leave its score too. Two random changes stand in for all.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.fitted import Fitted

_PROBES = 2
_MOVED = 1e-5  # Of a score, where the change's terms are about 1. Rounding and the projection leave far less.


def left_open(fit: Fitted, X: Array, levels: Sequence[Any]) -> Array:
    """Mark the new rows whose score depends on which of the equally good fits is taken."""
    known = fit.data.X
    null = fit.basis.null
    several = isinstance(fit, Absorbed) and len(fit.factors) > 1
    if not null.shape[1] and not several:
        return np.zeros(len(X), bool)
    generator = np.random.default_rng(0)
    centred = isinstance(fit, Absorbed) or len(fit.coefficients) > known.shape[1]
    origin = known[0] * centred
    known = known - origin
    X = X - origin
    sizes = np.abs(known).max(axis=0) @ np.abs(null)
    # A constant column has no spread to go by.
    sizes = np.where(sizes > 0, sizes, np.abs(origin) @ np.abs(null))
    changes = null / np.where(sizes > 0, sizes, 1) @ generator.normal(size=(null.shape[1], _PROBES))
    moves = X @ changes
    if isinstance(fit, Absorbed):
        for change, move in zip(changes.T, moves.T, strict=True):
            drawn = [generator.normal(size=len(each.labels)) for each in fit.factors]
            sums = known @ change + sum(new[each.codes] for new, each in zip(drawn, fit.factors, strict=True))
            undone = [new - found for new, found in zip(drawn, fit.effects_in(sums), strict=True)]
            move += fit.sum_at(undone, levels)
    return np.asarray((np.abs(moves) > _MOVED * (1 + np.abs(X) @ np.abs(changes))).any(axis=1))
