"""The work that all folds of a problem share, and the kind of path that makes use of it."""

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.losses import Squared
from riskmin.problem import Problem
from riskmin.solvers.least_squares import Sums
from riskmin.solvers.paths import DualPath, Path, ScreenedPath, SquaresPath, WarmPath, WideSquaresPath
from riskmin.solvers.smo import precision_for, smo
from riskmin.solvers.table import choose


def _support_stays_small(problem: Problem) -> bool:
    """Whether the support stays near the number of rows, which takes a penalty that is mostly L1."""
    assert problem.strengths is not None and problem.scales is not None
    (l1, l2, _), (rows, width) = problem.strengths, problem.space.shape
    loose = np.count_nonzero(l2 > 4 * l1 * np.append(1, problem.scales)) + np.count_nonzero(l1 == 0)
    return bool(loose < 100) and (rows <= 2000 or width <= 4000)


class Whole:
    """The problem on all rows, with its Gram matrix stored, or with its sums of products."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.problem, self.sums, self.wide = problem, None, False
        space, (rows, width), self.dual = problem.space, problem.space.shape, choose(problem) is smo
        if not isinstance(space, Design):
            space.store(precision_for(problem, tolerance) if self.dual else np.float64)
        elif isinstance(problem.loss, Squared) and not problem.is_unpenalized:
            if width <= 300 or (width <= 2000 and (rows > width or not problem.penalty().l1.any())):
                anchor = float(problem.null_fit().coefficients[0])
                self.sums = Sums.of(space, problem.y, problem.weights, anchor)
            else:
                self.wide = isinstance(space, DenseDesign) and _support_stays_small(problem)
        lassoed = 0 if problem.strengths is None else np.count_nonzero(problem.strengths.l1)
        self.screened = lassoed > max(1000, 0.9 * width)
        if isinstance(space, DenseDesign) and (self.wide or self.screened) and self.sums is None:
            space.keep_single()

    def _sums_for(self, fold: Problem, held_out: Array, part: Design) -> Sums:
        """Return a fold's sums, by subtraction if it lacks just the held-out rows."""
        whole, total = self.problem, self.sums
        assert total is not None
        ratio = fold.total_weight / whole.total_weight
        missing = whole.weights - fold.weights * ratio
        missing[held_out] -= whole.weights[held_out]
        others_kept = np.abs(missing).max() <= 1e-13 * whole.weights.max()
        if others_kept and len(held_out) == np.count_nonzero(fold.weights == 0):
            gram, cross, _ = Sums.of(part, whole.y[held_out], whole.weights[held_out], total.anchor)
            # Subtraction loses the training rows' digits if the held-out ones dwarf them.
            if np.all(gram.diagonal() <= 0.999 * total.gram.diagonal()):
                return Sums((total.gram - gram) / ratio, (total.cross - cross) / ratio, total.anchor)
        return Sums.of(fold.design, fold.y, fold.weights, total.anchor)

    def path(self, fold: Problem, held_out: Array, keep: bool) -> Path:
        """Return the path of a problem that differs from the whole only in its weights and strengths."""
        if self.dual:
            return DualPath(fold, held_out, keep)
        if self.wide:
            return WideSquaresPath(fold, held_out)
        if self.sums is not None:
            part = fold.design.take(held_out)
            return SquaresPath(fold, part, self._sums_for(fold, held_out, part))
        return (ScreenedPath if self.screened else WarmPath)(fold, held_out, keep)
