"""Keep an L1 path on a few of many columns, and test the rest for a whole stretch of alphas at once.

The columns nearest to entering join the working set ahead of time, as under the strong rules (Tibshirani
and others 2012). One matrix product then shows the first alpha at which a column outside should have
entered. The solutions before it are exact, and the path resumes there.
"""

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.penalties import Strengths
from riskmin.problem import Stop


class Screen:
    """`nearness` ranks the columns by how soon they will enter."""

    def __init__(self, design: Design, strengths: Strengths) -> None:
        self.design, self.strengths = design, strengths
        self.inverse = np.divide(1, strengths.l1, out=np.zeros(len(strengths.l1)), where=strengths.l1 > 0)
        self.nearness = np.zeros(len(self.inverse))

    def nearest(self, count: int, present: Array) -> Array:
        """Return up to `count` columns to add to those that are present."""
        self.nearness[present] = 0
        columns = np.flatnonzero(self.nearness > 0)
        return np.sort(columns[np.argsort(-self.nearness[columns])[:count]])

    def settled(self, pulls: Array, columns: Array, alphas: Array, stop: Stop) -> int:
        """Return how many leading solutions on `columns` hold for all columns.

        `pulls` has each solution's weighted slopes, with the axes alpha, row and perhaps output.
        """
        scaled = (np.moveaxis(pulls, 0, -1) / -np.maximum(alphas, 1e-100)).reshape(pulls.shape[1], -1)
        sums = (self.design.transposed_roughly if stop.tolerance > 1e-5 else self.design.transposed)(scaled)
        # A row's norm bounds its entries and is quick to find. It rules out most columns.
        bounds = np.einsum("jk,jk->j", sums, sums) * self.inverse**2
        outside = np.ones(len(bounds), bool)
        outside[columns] = False
        near = np.flatnonzero(bounds > min(1, 0.1 * bounds.max(initial=0, where=outside)))
        ratios = self.strengths.pressure(sums[near]).reshape(
            len(near), sums.shape[1] // len(alphas), len(alphas)
        )
        ratios = np.ascontiguousarray(ratios.max(axis=1).T * self.inverse[near])
        blocking = (ratios > 1 + stop.tolerance) & outside[near]
        violated = np.flatnonzero(blocking.any(axis=1))
        count = int(violated[0]) if len(violated) and not stop.expired() else len(alphas)
        ahead = ratios[(first := min(count, len(alphas) - 1)) :]
        self.nearness[:] = 0
        # Those that block the way come first.
        self.nearness[near] = ahead.max(axis=0) + blocking[first] * ahead.max(initial=0)
        return count
