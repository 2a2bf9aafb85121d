"""Solve one problem for falling alphas, each from the last, and score the rows that it holds out."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign, Design, used_rows
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.least_squares import Sums, WideLasso, narrow_path
from riskmin.solvers.screening import Screen
from riskmin.solvers.smo import Smo
from riskmin.solvers.table import choose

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


class DualPath:
    """The path of a kernel dual. It keeps the solver's state, whose set-up outweighs a small solve."""

    def __init__(self, problem: Problem, held_out: Array, keep: bool) -> None:
        self.state, self.held_out, self.keep = Smo(problem, problem.null_fit()), held_out, keep

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        state, scores, coefficients = self.state, np.empty((len(alphas), len(self.held_out))), []
        for alpha, row in zip(alphas.tolist(), scores, strict=True):
            state.solve(alpha, stop)
            np.add(state.scores.take(self.held_out), state.intercept, out=row)
            if self.keep:
                coefficients.append(state.coefficients())
        return Stretch(scores, np.array(coefficients) if self.keep else None)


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
        self.before: Fit | None = None  # The fit before the last, if the path went straight on from there.
        self.passed = np.zeros(0)  # The alphas of those two.
        self.fit = replace(self.fit, coefficients=self.fit.coefficients[self.columns])
        pull = problem.weighted(problem.slopes(self.fit))
        self.screen.settled(pull[None], self.columns, np.ones(1), Stop(1e-3))

    def _restricted(self) -> Problem:
        """Choose the next columns, and return the problem on them. Idle ones must earn their place again."""
        theta, strengths = self.fit.coefficients, self.screen.strengths
        kept = np.union1d(used := used_rows(theta), np.flatnonzero(strengths.l1[self.columns] == 0))
        if self.before is None:  # After a column was missed none leaves, so that the path gets on.
            kept = np.arange(len(theta))
        columns = self.columns[kept]
        columns = np.union1d(columns, self.screen.nearest(40 + len(used), columns))

        def moved(fit: Fit) -> Fit:
            theta = np.zeros((len(columns), *fit.coefficients.shape[1:]))
            theta[np.searchsorted(columns, self.columns[kept])] = fit.coefficients[kept]
            return replace(fit, coefficients=theta, memory=None)

        self.fit, self.before = moved(self.fit), self.before and moved(self.before)
        self.columns = columns
        space, strengths = self.problem.design.select(columns), strengths.take(columns)
        return replace(self.problem, space=space, strengths=strengths, scales=None)

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        scores: list[Array] = []
        whole = np.zeros((len(alphas) * self.keep, self.problem.space.shape[1], *self.problem.y.shape[1:]))
        while (done := len(scores)) < len(alphas):
            problem, stretch = self._restricted(), alphas[done : done + _STRETCH]
            fits, solver = [self.before or self.fit, self.fit], choose(problem)
            smooth = problem.box is None and _evenly_spaced(np.append(self.passed, stretch))
            for alpha in stretch.tolist():
                start = (
                    _extrapolated(problem, *fits[-2:])
                    if smooth and len(fits) + len(self.passed) > 3
                    else fits[-1]
                )
                fits.append(solver(problem.at(alpha), start, stop))
            slopes = [fit.memory.local.gradient if fit.dual is None else fit.dual for fit in fits[2:]]
            settled = self.screen.settled(
                np.array([problem.weighted(u) for u in slopes]), self.columns, stretch, stop
            )
            for index, fit in enumerate(fits[2 : settled + 2], done):
                scores.append(fit.scores[self.held_out])
                if self.keep:
                    whole[index, self.columns] = fit.coefficients
            if settled == len(stretch):
                self.before, self.fit, self.passed = fits[-2], fits[-1], np.append(self.passed, stretch)[-2:]
            else:
                self.before, self.fit, self.passed = None, fits[settled + 2], np.zeros(0)
        return Stretch(np.array(scores), whole if self.keep else None)


class SquaresPath:
    """The path of squared loss on a design, from its sums of products."""

    def __init__(self, problem: Problem, held_out: Design, sums: Sums) -> None:
        assert problem.strengths is not None
        self.strengths, self.held_out, self.sums = problem.strengths, held_out, sums
        self.theta = np.zeros(problem.design.shape[1])

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        thetas = narrow_path(self.sums, self.strengths, alphas, self.theta, stop)
        self.theta = thetas[-1]
        if isinstance(self.held_out, DenseDesign):
            return Stretch(thetas @ self.held_out.dense().T, thetas)
        return Stretch(self.held_out.multiply(thetas.T).T, thetas)


class WideSquaresPath:
    """The path of a lasso with too many columns for all their sums."""

    def __init__(self, problem: Problem, held_out: Array) -> None:
        assert problem.strengths is not None
        self.design, self.held_out = problem.design, held_out
        self.solver = WideLasso(problem.design, problem.y, problem.weights, problem.strengths)

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        thetas = self.solver.advance(alphas, stop)
        used = np.flatnonzero(thetas.any(axis=0))
        return Stretch(thetas[:, used] @ self.design.select(used).take(self.held_out).dense().T, thetas)
