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
    """`nearness` ranks the columns outside the working set by how soon they will enter."""

    def __init__(self, design: Design, strengths: Strengths) -> None:
        self.design, self.strengths = design, strengths
        self.inverse = np.divide(1, strengths.l1, out=np.zeros(len(strengths.l1)), where=strengths.l1 > 0)
        self.nearness = np.zeros(len(self.inverse))

    def nearest(self, count: int) -> Array:
        """Return up to `count` columns to add."""
        count = min(count, len(self.nearness) - 1)
        columns = np.argpartition(-self.nearness, count)[:count]
        return np.sort(columns[self.nearness[columns] > 0])

    def settled(self, pulls: Array, columns: Array, alphas: Array, stop: Stop) -> int:
        """Return how many leading solutions on `columns` hold for all columns.

        `pulls` has each solution's weighted slopes, with the axes alpha, row and perhaps output.
        """
        stacked = np.moveaxis(pulls, 1, 0).reshape(pulls.shape[1], -1)
        sums = (
            self.design.transposed_roughly(stacked)
            if stop.tolerance > 1e-5
            else self.design.transposed(stacked)
        )
        ratios = self.strengths.pressure(-sums.T).reshape(len(alphas), -1, len(self.inverse))
        ratios = (ratios[:, 0] if ratios.shape[1] == 1 else ratios.max(axis=1)) * self.inverse
        ratios[:, columns] = 0
        violated = np.flatnonzero(ratios.max(axis=1) > (1 + stop.tolerance) * alphas)
        count = int(violated[0]) if len(violated) and not stop.expired() else len(alphas)
        ahead = ratios[min(count, len(alphas) - 1) :] / np.maximum(
            alphas[min(count, len(alphas) - 1) :, None], 1e-100
        )
        self.nearness = ahead.max(axis=0)
        self.nearness[ahead[0] > 1 + stop.tolerance] += self.nearness.max()  # These block the way.
        return count
