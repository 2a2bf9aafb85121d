"""The hard margin and the slack budget, as hinge problems at the right cost C = 1/(alpha·Σs).

Maximize the margin subject to  Σ sᵢ·slackᵢ ≤ budget  (James, Witten, Hastie and Tibshirani, chapter 9).
C is that constraint's multiplier. The total slack falls with C, piecewise linearly, so a root finder
meets the budget exactly; and once no row's dual variable is at its bound, the margin is hard.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from riskmin.errors import NotSeparableError, RiskminError
from riskmin.hypotheses.gram import Gram
from riskmin.problem import Certificate, Fit, Problem, Stop
from riskmin.solvers.certified import solve

_NARROWEST = 1e-6  # With a kernel, a margin below this share of the points' radius counts as none.


def squared_norm(problem: Problem, fit: Fit) -> float:
    """Return ‖f‖², whose root is one over the margin."""
    if problem.strengths is None:
        return max(float(fit.coefficients[1:] @ (fit.scores - fit.coefficients[0])), 0.0)
    return 2 * problem.strengths.value(fit.coefficients)


class _Costs:
    """Solves the problem at one cost after another, each from the last solution."""

    def __init__(self, problem: Problem, stop: Stop) -> None:
        self.problem, self.stop, self.counts = problem, stop, problem.weights * problem.total_weight
        space = problem.space
        if isinstance(space, Gram) and not space.semidefinite:
            raise RiskminError(
                "The kernel is not positive semidefinite, so it has no margin: give a finite C."
            )
        self.radius = (
            math.sqrt(space.diagonal.max() if isinstance(space, Gram) else space.sizes[1:].sum()) or 1.0
        )
        self.first: float = 1 / (self.radius**2 * float(self.counts.mean()))
        self.fit = problem.null_fit()

    def slack_at(self, cost: float) -> float:
        """Solve at this cost, and return the total slack."""
        self.problem = self.problem.at(1 / (cost * self.problem.total_weight))
        self.fit, certificate = solve(self.problem, self.stop._replace(tolerance=1e-11), self.fit)
        met = certificate.relative_gap <= self.stop.tolerance
        self.certificate = replace(certificate, status="optimal" if met else "stopped")
        return float(self.counts @ self.problem.loss.value(self.problem.y, self.fit.scores))

    def result(self, stopped: bool) -> tuple[Problem, Fit, Certificate]:
        return (
            self.problem,
            self.fit,
            replace(self.certificate, status="stopped") if stopped else self.certificate,
        )

    def exhausted(self, cost: float) -> bool:
        """Whether a kernel's margin has shrunk to nothing, or the cost has outgrown float64."""
        if self.problem.strengths is not None:
            return cost > 1e24 * self.first
        # ‖w‖/Σ|β| is half the distance between a point of each class's hull: no hard margin is wider.
        spread: float = _NARROWEST * self.radius * np.abs(self.fit.coefficients[1:]).sum()
        return math.sqrt(squared_norm(self.problem, self.fit)) < spread or cost > 1e14 * self.first

    def least_slack(self) -> float:
        """Return the least total slack of any function in the class."""
        problem = self.problem
        if problem.strengths is not None:
            fit, certificate = solve(problem.at(0.0), self.stop._replace(tolerance=1e-11))
            return 0.0 if np.all(problem.y * fit.scores > 0) else certificate.primal * problem.total_weight
        if problem.gram.kernel.shift_invariant:
            # Such a kernel separates any points that differ.
            values = problem.gram.points.values
            keys = (
                values @ np.random.default_rng(0).random((values.shape[1], 2))
                if sparse.issparse(values)
                else values
            )
            groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
            sides = [np.bincount(groups, self.counts * (problem.y == sign)) for sign in (-1, 1)]
            return float(2 * np.minimum(*sides).sum())
        cost = self.first
        while (slack := self.slack_at(cost)) > 1e-6 * self.counts.min():
            if self.exhausted(cost) or self.stop.expired(self.fit.steps):
                return slack
            cost *= 30
        return 0.0


def hard_margin(problem: Problem, stop: Stop) -> tuple[Problem, Fit, Certificate]:
    """Return the hinge problem whose solution has the maximal margin, with that solution."""
    costs = _Costs(problem, stop)
    cost, separable = 10 * costs.first, costs.least_slack() == 0
    while separable or stop.expired(costs.fit.steps):
        costs.slack_at(cost)
        assert costs.fit.dual is not None
        if np.abs(costs.fit.dual).max() < 0.99:
            return costs.result(False)
        if stop.expired(costs.fit.steps):
            return costs.result(True)
        cost, separable = 10 * cost, not costs.exhausted(cost)
    raise NotSeparableError(
        "No surface of this kind separates the classes, so there is no hard margin: give a finite C, or "
        "a budget."
    )


def within_budget(problem: Problem, stop: Stop, budget: float) -> tuple[Problem, Fit, Certificate]:
    """Return the hinge problem whose solution has the widest margin within the budget, with that solution."""
    costs = _Costs(problem, stop)
    least = costs.least_slack()
    most = 2 * min(costs.counts[problem.y > 0].sum(), costs.counts[problem.y < 0].sum())

    def outside(least: float) -> RiskminError:
        return RiskminError(
            f"A budget of {budget:g} is outside the feasible range, from {least:.6g} (the least total slack "
            f"of any surface) up to but not including {most:.6g} (where the margin is unbounded)."
        )

    def excess(cost: float) -> float:
        difference = costs.slack_at(cost) - budget
        return 0.0 if abs(difference) <= 1e-10 * budget or stop.expired(costs.fit.steps) else difference

    if not least * (1 - 1e-9) <= budget < most * (1 - 1e-12):
        raise outside(least)
    if budget == 0:
        return hard_margin(problem, stop)
    budget = max(budget, least)
    cost = costs.first
    direction = np.sign(found := excess(cost))
    while direction * found > 0:
        if direction > 0 and costs.exhausted(cost):
            raise outside(budget + found)
        cost *= 10.0**direction
        found = excess(cost)
    if found != 0:
        costs.slack_at(brentq(excess, cost, cost / 10.0**direction, xtol=1e-300, rtol=1e-14, disp=False))
    return costs.result(stop.expired(costs.fit.steps))
