"""Keep a path on a few of many columns, and test the rest for a whole segment of alphas at once.

The columns nearest to entering join the working set ahead of time, as under the strong rules (Tibshirani
and others 2012). One matrix product then shows the first alpha at which a column outside should have
entered. The solutions before it are exact, and the path resumes there.
"""

import numpy as np

from riskmin._types import Array
from riskmin.problem.problem import Problem, Stop

_ROUGH = 1e-5  # Above this tolerance, correlations in float32 will do.
_LEAST_ALPHA = 1e-100  # It stands in for 0, and its inverse can be squared.
_FAR = 0.3  # A column with less than this share of the largest dual norm outside will not enter soon.


class Screen:
    """`nearness` ranks the columns by how soon they will enter, at first from a fit on `columns`."""

    def __init__(self, problem: Problem, weighted: Array, columns: Array) -> None:
        self.design = problem.design
        self.regularizer = problem.regularizer
        self.nearness = np.zeros(self.design.shape[1])
        self.settled(weighted[None], columns, np.ones(1), Stop(2 * _ROUGH))

    def nearest(self, count: int, present: Array) -> Array:
        """Return about `count` columns to add to those that are present."""
        self.nearness[present] = 0
        columns = np.flatnonzero(self.nearness > 0)
        return self.regularizer.whole(np.sort(columns[np.argsort(-self.nearness[columns])[:count]]))

    def settled(self, weighted: Array, columns: Array, alphas: Array, stop: Stop) -> int:
        """Return how many leading solutions on `columns` hold for all columns.

        `weighted` has each solution's weighted slopes, with the axes alpha, row and perhaps output.
        """
        scaled = (np.moveaxis(weighted, 0, -1) / -np.maximum(alphas, _LEAST_ALPHA)).reshape(
            weighted.shape[1], -1
        )
        sums = (self.design.transposed_roughly if stop.tolerance > _ROUGH else self.design.transposed)(scaled)
        # A row's norm bounds its entries and is quick to find. It rules out most columns.
        sizes = np.sqrt(np.einsum("jk,jk->j", sums, sums))
        bounds = np.maximum(self.regularizer.dual_norms(sizes), self.regularizer.dual_norms(-sizes))
        outside = np.ones(len(bounds), bool)
        outputs = sums.shape[1] // len(alphas)
        outside[columns] = False
        near = np.flatnonzero(bounds > min(1, _FAR * bounds.max(initial=0, where=outside)))
        norms = (
            self.regularizer.take(near).scaled(1.0, outputs).dual_norms(sums[near].reshape(-1, len(alphas)))
        )
        norms = np.ascontiguousarray(norms.reshape(len(near), outputs, len(alphas)).max(axis=1).T)
        blocking = (norms > 1 + stop.tolerance) & outside[near]
        violated = np.flatnonzero(blocking.any(axis=1))
        count = int(violated[0]) if len(violated) and not stop.expired() else len(alphas)
        ahead = norms[(first := min(count, len(alphas) - 1)) :]
        self.nearness[:] = 0
        # Those that block the way come first.
        self.nearness[near] = ahead.max(axis=0) + blocking[first] * ahead.max(initial=0)
        return count
