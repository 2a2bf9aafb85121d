"""Solve one problem for falling alphas, each from the last, and score the rows that it holds out."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design, used_rows
from riskmin.losses import Squared
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.least_squares import Sums, WidePath, narrow_path
from riskmin.solvers.screening import Screen
from riskmin.solvers.smo import precision_for, smo
from riskmin.solvers.table import choose, is_unpenalized

_STRETCH = 8


class Stretch(NamedTuple):
    """Results for some alphas, which run along the first axis. Coefficients are kept only if asked for."""

    scores: Array
    coefficients: Array | None


class Path(Protocol):
    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        """Go on to these alphas, all below the earlier ones."""


class WarmPath:
    """The path of any problem: its solver, run once for each alpha."""

    def __init__(self, problem: Problem, held_out: Array, keep: bool) -> None:
        self.problem, self.held_out, self.keep = problem, held_out, keep
        self.solver, self.fit = choose(problem), problem.null_fit()

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        scores, coefficients = [], []
        for alpha in alphas.tolist():
            self.fit = self.solver(self.problem.at(alpha), self.fit, stop)
            scores.append(self.fit.scores[self.held_out])
            coefficients += [self.fit.coefficients] * self.keep
        return Stretch(np.array(scores), np.array(coefficients) if self.keep else None)


def _evenly_spaced(alphas: Array) -> bool:
    """Whether the alphas fall by one small factor."""
    return bool(
        np.all(np.abs(alphas[2:] * alphas[:-2] - alphas[1:-1] ** 2) < 0.02 * alphas[1:-1] ** 2)
        and np.all(alphas[1:] > 0.7 * alphas[:-1])
    )


def _extrapolated(problem: Problem, before: Fit, last: Fit) -> Fit:
    """Return a guess at the next solution, from which one Newton step is mostly enough."""
    theta = 2 * last.coefficients - before.coefficients
    theta[1:] *= theta[1:] * last.coefficients[1:] > 0
    return replace(last, coefficients=theta, scores=problem.design.multiply(theta))


class ScreenedPath:
    """The path of an L1 penalty on many columns: the solver sees only those near to entering."""

    def __init__(self, problem: Problem, held_out: Array, keep: bool) -> None:
        assert problem.strengths is not None
        self.problem, self.held_out, self.keep = problem, held_out, keep
        self.screen, self.fit = Screen(problem.design, problem.strengths), problem.null_fit()
        self.columns = np.flatnonzero(problem.strengths.l1 == 0)
        self.fit = replace(self.fit, coefficients=self.fit.coefficients[self.columns])
        pull = problem.weighted(problem.loss.derivatives(problem.y, self.fit.scores)[0])
        self.screen.settled(pull[None], self.columns, np.ones(1), Stop(1e-3))

    def _restricted(self) -> Problem:
        """Choose the next columns, and return the problem on them."""
        theta, used = self.fit.coefficients, used_rows(self.fit.coefficients)
        entering = self.screen.nearest(50 + len(used))
        columns = np.union1d(self.columns, entering)
        start = np.zeros((len(columns), *theta.shape[1:]))
        start[np.searchsorted(columns, self.columns)] = theta
        self.columns, self.fit = columns, replace(self.fit, coefficients=start, memory=None)
        space, strengths = self.problem.design.select(columns), self.screen.strengths.take(columns)
        return replace(self.problem, space=space, strengths=strengths, scales=None)

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        scores: list[Array] = []
        whole = np.zeros((len(alphas) * self.keep, self.problem.space.shape[1], *self.problem.y.shape[1:]))
        while (done := len(scores)) < len(alphas):
            problem, stretch = self._restricted(), alphas[done : done + _STRETCH]
            fits, solver, smooth = (
                [self.fit],
                choose(problem),
                problem.box() is None and _evenly_spaced(stretch),
            )
            for alpha in stretch.tolist():
                start = _extrapolated(problem, *fits[-2:]) if smooth and len(fits) > 2 else fits[-1]
                fits.append(solver(problem.at(alpha), start, stop))
            slopes = [fit.memory.local.gradient if fit.dual is None else fit.dual for fit in fits[1:]]
            settled = self.screen.settled(
                np.array([problem.weighted(u) for u in slopes]), self.columns, stretch, stop
            )
            for index, fit in enumerate(fits[1 : settled + 1], done):
                scores.append(fit.scores[self.held_out])
                if self.keep:
                    whole[index, self.columns] = fit.coefficients
            self.fit = fits[min(settled + 1, len(stretch))]
        return Stretch(np.array(scores), whole if self.keep else None)


class SquaresPath:
    """The path of squared loss on a design. `whole` lets a fold get its sums by subtraction."""

    def __init__(self, problem: Problem, held_out: Array, whole: "Whole") -> None:
        assert problem.strengths is not None
        self.strengths, self.held_out = problem.strengths, problem.design.take(held_out)
        self.theta = np.zeros(problem.design.shape[1])
        self.source: Sums | WidePath = (
            WidePath(problem.design, problem.y, problem.weights, problem.strengths)
            if whole.sums is None
            else whole.sums_for(problem, held_out, self.held_out)
        )

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        if isinstance(self.source, WidePath):
            thetas = self.source.advance(alphas, stop)
            used = np.flatnonzero(thetas.any(axis=0))
            return Stretch(thetas[:, used] @ self.held_out.select(used).dense().T, thetas)
        thetas = narrow_path(self.source, self.strengths, alphas, self.theta, stop)
        self.theta = thetas[-1]
        if isinstance(self.held_out, DenseDesign):
            return Stretch(thetas @ self.held_out.dense().T, thetas)
        return Stretch(self.held_out.multiply(thetas.T).T, thetas)


class Whole:
    """The problem on all rows, with the work that its folds share: a Gram matrix, or sums of products."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.problem, self.sums, self.wide = problem, None, False
        space = problem.space
        if not isinstance(space, Design):
            space.store(precision_for(problem, tolerance) if choose(problem) is smo else np.float64)
        elif (
            isinstance(problem.loss, Squared)
            and problem.strengths is not None
            and not is_unpenalized(problem)
        ):
            rows, width = space.shape
            if width <= 300 or (width <= 2000 and (rows > width or not problem.strengths.l1.any())):
                self.sums = Sums.of(
                    space, problem.y, problem.weights, float(problem.null_fit().coefficients[0])
                )
            else:
                # The support must stay near the number of rows, which takes a penalty that is mostly L1.
                assert problem.scales is not None
                l1, l2, _ = problem.strengths
                mostly_l1 = (
                    np.count_nonzero(l2 > 4 * l1 * np.append(1, problem.scales)) + np.count_nonzero(l1 == 0)
                    < 100
                )
                self.wide = (
                    isinstance(space, DenseDesign) and bool(mostly_l1) and (rows <= 2000 or width <= 4000)
                )

    def sums_for(self, fold: Problem, held_out: Array, part: Design) -> Sums:
        whole, total = self.problem, self.sums
        assert total is not None
        ratio = fold.total_weight / whole.total_weight
        missing = whole.weights - fold.weights * ratio
        missing[held_out] -= whole.weights[held_out]
        if np.abs(missing).max() <= 1e-13 * whole.weights.max() and len(held_out) == np.count_nonzero(
            fold.weights == 0
        ):
            gram, cross, _ = Sums.of(part, whole.y[held_out], whole.weights[held_out], total.anchor)
            # Subtraction loses the training rows' digits if the held-out ones dwarf them.
            if np.all(gram.diagonal() <= 0.999 * total.gram.diagonal()):
                return Sums((total.gram - gram) / ratio, (total.cross - cross) / ratio, total.anchor)
        return Sums.of(fold.design, fold.y, fold.weights, total.anchor)

    def path(self, fold: Problem, held_out: Array, keep: bool) -> Path:
        """Return the path of a problem that differs from the whole only in its weights and strengths."""
        if self.wide or self.sums is not None:
            return SquaresPath(fold, held_out, self)
        if fold.strengths is not None and 1000 < np.count_nonzero(fold.strengths.l1) > 0.9 * len(
            fold.strengths.l1
        ):
            return ScreenedPath(fold, held_out, keep)
        return WarmPath(fold, held_out, keep)
