"""How far a row or a cluster pulls the fit to itself, and so hides its own error from a sandwich.

In coordinates where the curvature is the identity, let H_g be the part of it that unit g gives. If errors are
independent and alike, the sandwich for the coefficient along a unit vector l falls short, on average, by the
share Σ_g ‖H_g·l‖². That is 1 for an indicator of one row or one cluster, whose residuals always sum to zero.
"""

import math

import numpy as np

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.basis import TILE
from riskmin.inference.fitted import Fitted
from riskmin.inference.working import masses_of, penalty_of

_INFLUENTIAL = 0.5  # Units of less leverage are passed over: together they hide less than this share.
_COLUMNS_AT_ONCE = 16  # Enough for a fast product, in little memory.


class Leverage:
    """`lift` has each column's l, and `values` the leverage of each row with all its copies."""

    def __init__(self, fit: Fitted, curvature: Array) -> None:
        self.fit = fit
        self.columns = fit.basis.columns
        self.masses = masses_of(fit, curvature)
        penalty = penalty_of(fit, curvature)[: fit.basis.rank, : fit.basis.rank]
        values, vectors = np.linalg.eigh(fit.products(self.masses) + penalty)
        self.rotation = vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        lift = fit.basis.lift @ self.rotation
        self.lift = lift / np.maximum(np.linalg.norm(lift, axis=1, keepdims=True), np.finfo(float).tiny)
        lengths = parallel_map(
            lambda rows: np.square(self.rotation.T @ self.columns[rows].T).sum(axis=0),
            slices(len(self.masses), TILE),
        )
        self.values = np.concatenate(lengths) * self.masses

    def hat_values(self) -> Array:
        """Return the leverage of one copy of each row, with that of one absorbed factor."""
        values = self.values
        if isinstance(self.fit, Absorbed):
            codes = self.fit.factors[0].codes
            values = values + self.masses / np.bincount(codes, self.masses)[codes]
        return np.asarray(values / np.maximum(self.fit.data.copies, 1))

    def hidden_by_rows(self, corrected: bool) -> Array:
        """Return that share for each column. A `corrected` sandwich misses only the rows of leverage 1."""
        values = self.values / np.maximum(self.fit.data.copies, 1)
        rows = values > (1 - 1e-10 if corrected else _INFLUENTIAL)
        return np.asarray(
            (self.masses * values)[rows] @ (self.columns[rows] @ self.rotation @ self.lift.T) ** 2
        )

    def hidden_by(self, clusters: Array) -> Array:
        """Return that share for each column."""
        shares = np.zeros(len(self.lift))
        for cluster in np.flatnonzero(np.bincount(clusters, self.values) > _INFLUENTIAL):
            rows = np.flatnonzero(clusters == cluster)
            root = self.columns[rows] @ self.rotation * np.sqrt(self.masses[rows, None])
            shares += np.square(np.linalg.multi_dot([root.T, root, self.lift.T])).sum(axis=0)
        return shares

    def fewest_clusters(self, clusters: Array, columns: Array, enough: int) -> float:
        """Return the least effective number of clusters among some columns, if it may be less than `enough`.

        That is 1/Σs², for each cluster's share s of the variance (Carter, Schnepel and Steigerwald 2017). No
        share exceeds the cluster's leverage, which settles the matter for most large tables.
        """
        variances = self.fit.data.variances
        if variances is None and np.bincount(clusters, self.values).max() * enough < 1:
            return math.inf
        masses = self.masses if variances is None else self.masses * variances
        directions = self.lift[np.unique(columns)] @ self.rotation.T
        fewest = math.inf
        for first in range(0, len(directions), _COLUMNS_AT_ONCE):
            for moves in directions[first : first + _COLUMNS_AT_ONCE] @ self.columns.T:
                parts = np.bincount(clusters, masses * moves**2)
                fewest = min(fewest, float(parts.sum() ** 2 / (parts @ parts)))
        return fewest
