"""Solve one problem for falling alphas, each from the last, and score the rows that it holds out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.problem import Fit, Problem, Solver, Stop
from riskmin.solvers.least_squares import Sums, WorkingSums, narrow_path
from riskmin.solvers.newton import last_slopes
from riskmin.solvers.screening import Screen
from riskmin.solvers.smo import Smo, precision_for
from riskmin.solvers.wide_lasso import WideLasso

_SEGMENT = 8  # Alphas between two tests of the other columns.
_JOINING = 40  # Columns that join before a segment, besides one for each that is in use.

# Alphas are extrapolated if their ratio varies by less, and is above this.
_EVEN = 0.02
_CLOSE = 0.7

_SAME_WEIGHT = 1e-13  # Weights that differ by less are the same but for their normalization.

# The numbers that all folds' sums may hold; a design worth threads.
_KEPT_SUMS = 2**25
_THREADED = 2e5

_DWARFED = 0.999  # Subtraction loses the training rows' digits if the held-out ones hold this much of a sum.


class Segment(NamedTuple):
    """Results for some alphas, which run along the first axis. Coefficients are kept only if asked for."""

    scores: Array
    coefficients: Array | None


class Path:
    """The path of any problem: its solver, run once for each alpha.

    `share` does the work that serves all folds, whose problems differ only in their weights and regularizers.
    It is told the rows that each holds out, if those are rows of its problem.
    """

    cheap: ClassVar[bool] = False  # Whether the whole path costs little more than its first alpha.

    @staticmethod
    def share(whole: Problem, tolerance: float, folds: Sequence[Array]) -> Any:
        if not isinstance(whole.space, Design):
            whole.space.store(np.float64)

    def __init__(self, solver: Solver, shared: Any, problem: Problem, held_out: Array, keep: bool) -> None:
        self.solver = solver
        self.problem = problem
        self.held_out = held_out
        self.keep = keep
        self._begin(shared)

    def _begin(self, shared: Any) -> None:
        self.fit = self.problem.null_fit()

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        """Go on to these alphas, all below the earlier ones."""
        scores = []
        coefficients = []
        for alpha in alphas.tolist():
            self.fit = self.solver(self.problem.at(alpha), self.fit, stop)
            scores.append(self.fit.scores[self.held_out])
            coefficients += [self.fit.coefficients] * self.keep
        return Segment(np.array(scores), np.array(coefficients) if self.keep else None)


class DualPath(Path):
    """The path of a kernel dual. It keeps the solver's state, whose set-up outweighs a small solve."""

    @staticmethod
    def share(whole: Problem, tolerance: float, folds: Sequence[Array]) -> None:
        whole.gram.store(precision_for(whole, tolerance))

    def _begin(self, shared: None) -> None:
        self.state = Smo(self.problem, self.problem.null_fit())

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        state = self.state
        scores = np.empty((len(alphas), len(self.held_out)))
        coefficients = []
        for alpha, row in zip(alphas.tolist(), scores, strict=True):
            state.solve(alpha, stop)
            np.add(state.scores.take(self.held_out), state.intercept, out=row)
            if self.keep:
                coefficients.append(state.coefficients())
        return Segment(scores, np.array(coefficients) if self.keep else None)


def _evenly_spaced(alphas: Array) -> bool:
    """Whether the alphas fall by one small factor."""
    uneven = np.abs(alphas[2:] * alphas[:-2] - alphas[1:-1] ** 2) >= _EVEN * alphas[1:-1] ** 2
    return bool(np.all(alphas[1:] > _CLOSE * alphas[:-1]) and not uneven.any())


def _extrapolated(problem: Problem, before: Fit, last: Fit) -> Fit:
    """Return a guess at the next solution, from which one Newton step is mostly enough."""
    theta = 2 * last.coefficients - before.coefficients
    crossed = theta * (theta * last.coefficients <= 0)  # These stop at 0, which takes only their columns.
    crossed[0] = 0
    scores = 2 * last.scores - before.scores - problem.design.multiply(crossed)
    return replace(last, coefficients=theta - crossed, scores=scores)


class ScreenedPath(Path):
    """The path of a selective penalty on many columns: the solver sees only those near to entering."""

    @staticmethod
    def share(whole: Problem, tolerance: float, folds: Sequence[Array]) -> None:
        if isinstance(whole.space, DenseDesign):
            whole.space.keep_single()

    def _begin(self, shared: None) -> None:
        problem = self.problem
        null = self.problem.feasible(self.problem.null_fit())
        self.columns = problem.regularizer.in_use(null.coefficients)
        self.fit = replace(null, coefficients=null.coefficients[self.columns])
        self.screen = Screen(problem, problem.risk.weighted(problem.slopes(null)), self.columns)
        self.before: Fit | None = None  # The fit before the last, if the path went straight on from there.
        self.passed = np.zeros(0)  # The alphas of those two.

    def _restricted(self) -> Problem:
        """Choose the next columns, and return the problem on them. Idle ones must earn their place again."""
        # The scores are extrapolated from the fit before the last too, so its columns stay as well.
        lately = np.abs(self.fit.coefficients) + np.abs((self.before or self.fit).coefficients)
        used = self.problem.regularizer.take(self.columns).in_use(lately)
        # After a column was missed none leaves, so that the path gets on.
        kept = np.arange(len(self.columns)) if self.before is None else used
        columns = self.columns[kept]
        columns = np.union1d(columns, self.screen.nearest(_JOINING + len(used), columns))

        def moved(fit: Fit) -> Fit:
            theta = np.zeros((len(columns), *fit.coefficients.shape[1:]))
            theta[np.searchsorted(columns, self.columns[kept])] = fit.coefficients[kept]
            return replace(fit, coefficients=theta, memory=None)

        self.fit, self.before = moved(self.fit), self.before and moved(self.before)
        self.columns = columns
        return self.problem.on_columns(columns)

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        scores: list[Array] = []
        whole = np.zeros((len(alphas) * self.keep, self.problem.space.shape[1], *self.problem.risk.shape[1:]))
        while (done := len(scores)) < len(alphas):
            problem = self._restricted()
            segment = alphas[done : done + _SEGMENT]
            fits = [self.before or self.fit, self.fit]
            smooth = problem.risk.box is None and _evenly_spaced(np.append(self.passed, segment))
            for solved, alpha in enumerate(segment.tolist(), len(self.passed)):
                start = _extrapolated(problem, *fits[-2:]) if smooth and solved >= 2 else fits[-1]
                fits.append(self.solver(problem.at(alpha), start, stop))
            weighted = np.array([problem.risk.weighted(last_slopes(problem, fit)) for fit in fits[2:]])
            settled = self.screen.settled(weighted, self.columns, segment, stop)
            for index, fit in enumerate(fits[2 : settled + 2], done):
                scores.append(fit.scores[self.held_out])
                if self.keep:
                    whole[index, self.columns] = fit.coefficients
            if settled == len(segment):
                self.before, self.fit, self.passed = fits[-2], fits[-1], np.append(self.passed, segment)[-2:]
            else:
                self.before = None
                self.fit = fits[settled + 2]
                self.passed = np.zeros(0)
        return Segment(np.array(scores), whole if self.keep else None)


def _part(whole: Problem, anchor: float, rows: Array) -> tuple[Design, Sums]:
    design = whole.design.take(rows)
    return design, Sums.of(design, whole.risk.take(rows), anchor)


class _SharedSums(NamedTuple):
    whole: Problem
    total: Sums
    held_out: dict[bytes, tuple[Design, Sums]]  # By the positions of those rows.


class SquaresPath(Path):
    """The path of a quadratic risk on a design, from its sums of products."""

    cheap = True

    @staticmethod
    def share(whole: Problem, tolerance: float, folds: Sequence[Array]) -> _SharedSums:
        """If each row is held out once, the sums of all are those of the folds together."""
        (rows, width) = whole.space.shape
        anchor = float(whole.null_fit().coefficients[0])
        held = np.bincount(np.concatenate([np.zeros(0, int), *folds]), minlength=rows)
        if len(folds) * width**2 > _KEPT_SUMS or np.any(held != 1):
            return _SharedSums(whole, Sums.of(whole.design, whole.risk, anchor), {})
        parts = parallel_map(partial(_part, whole, anchor), folds, worthwhile=whole.design.cost > _THREADED)
        gram, cross, _ = zip(*(sums for _, sums in parts), strict=True)
        known = {fold.tobytes(): part for fold, part in zip(folds, parts, strict=True)}
        return _SharedSums(whole, Sums(reduce(np.add, gram), reduce(np.add, cross), anchor), known)

    def _begin(self, shared: _SharedSums) -> None:
        """Get the fold's sums by subtraction, if it lacks just the held-out rows."""
        (whole, total, known) = shared
        risk = self.problem.risk
        held_out = self.held_out
        self.scored, (gram, cross, _) = known.get(held_out.tobytes()) or _part(whole, total.anchor, held_out)
        self.theta = np.zeros(whole.design.shape[1])
        ratio = risk.total_weight / whole.risk.total_weight
        missing = whole.risk.weights - risk.weights * ratio
        missing[held_out] -= whole.risk.weights[held_out]
        others_kept = np.abs(missing).max() <= _SAME_WEIGHT * whole.risk.weights.max()
        lacks_them = others_kept and len(held_out) == np.count_nonzero(risk.weights == 0)
        if lacks_them and np.all(gram.diagonal() <= _DWARFED * total.gram.diagonal()):
            self.sums = Sums((total.gram - gram) / ratio, (total.cross - cross) / ratio, total.anchor)
        else:
            self.sums = Sums.of(whole.design, risk, total.anchor)

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        thetas = narrow_path(self.sums, self.problem.regularizer, alphas, self.theta, stop)
        self.theta = thetas[-1]
        if isinstance(self.scored, DenseDesign):
            return Segment(thetas @ self.scored.dense().T, thetas)
        return Segment(self.scored.multiply(thetas.T).T, thetas)


class WideSquaresPath(Path):
    """The path of a selective penalty with too many columns for all their sums."""

    share = staticmethod(ScreenedPath.share)

    def _begin(self, shared: None) -> None:
        self.lasso = WorkingSums(self.problem)

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        thetas = self.lasso.advance(alphas, stop)
        used = np.flatnonzero(thetas.any(axis=0))
        return Segment(
            thetas[:, used] @ self.problem.design.select(used).take(self.held_out).dense().T, thetas
        )


class WideLassoPath(Path):
    """The path of a lasso or an elastic net with more columns than rows, from the columns themselves."""

    share = staticmethod(ScreenedPath.share)

    def _begin(self, shared: None) -> None:
        self.lasso = WideLasso(self.problem)

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        scores = np.empty((len(alphas), len(self.held_out)))
        coefficients = np.empty((len(alphas) * self.keep, self.problem.space.shape[1]))
        done = 0
        while done < len(alphas):
            found, thetas = self.lasso.advance(alphas[done:], stop)
            scores[done : done + len(found)] = found[:, self.held_out]
            if self.keep:
                coefficients[done : done + len(found)] = thetas
            done += len(found)
        return Segment(scores, coefficients if self.keep else None)
