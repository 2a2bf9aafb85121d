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
from riskmin.problem.problem import FLOOR, TINY
from riskmin.solvers.certified import solve

NARROWEST = 1e-6  # With a kernel, a margin below this share of the points' radius counts as none.
_TOLERANCE = 1e-11  # Of each solve, so that the slack is smooth enough for a root finder.
_BUDGET_TOLERANCE = 1e-10
_GROWTH = 10.0  # From one cost to the next, until the root is bracketed.

# Times the first cost. Beyond, float64 has no digits left.
_DEAREST = 1e24
_DEAREST_KERNEL = 1e14

_NO_SLACK = 1e-6  # Of the lightest row's.
_AT_BOUND = 0.99  # A slope this steep is that of a row with slack.


def squared_norm(problem: Problem, fit: Fit) -> float:
    """Return ‖f‖², whose root is one over the margin."""
    if isinstance(problem.space, Gram):
        return max(float(fit.coefficients[1:] @ (fit.scores - fit.coefficients[0])), 0.0)
    return 2 * problem.regularizer.value(fit.coefficients)


class _Costs:
    """Solves the problem at one cost after another, each from the last solution."""

    def __init__(self, problem: Problem, stop: Stop) -> None:
        self.problem = problem
        self.stop = stop
        self.counts = problem.risk.observed.weights
        self.positive = problem.kinked.box.low < 0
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
        self.problem = self.problem.at(1 / (cost * self.problem.risk.total_weight))
        self.fit, certificate = solve(self.problem, self.stop._replace(tolerance=_TOLERANCE), self.fit)
        met = certificate.relative_gap <= self.stop.tolerance
        self.certificate = replace(certificate, status="optimal" if met else "stopped")
        return self.problem.risk.value(self.fit.scores) * self.problem.risk.total_weight

    def result(self, stopped: bool) -> tuple[Problem, Fit, Certificate]:
        return (
            self.problem,
            self.fit,
            replace(self.certificate, status="stopped") if stopped else self.certificate,
        )

    def exhausted(self, cost: float) -> bool:
        """Whether a kernel's margin has shrunk to nothing, or the cost has outgrown float64."""
        if not isinstance(self.problem.space, Gram):
            return cost > _DEAREST * self.first
        # ‖w‖/Σ|β| is half the distance between a point of each class's hull: no hard margin is wider.
        spread: float = NARROWEST * self.radius * np.abs(self.fit.coefficients[1:]).sum()
        return math.sqrt(squared_norm(self.problem, self.fit)) < spread or cost > _DEAREST_KERNEL * self.first

    def least_slack(self) -> float:
        """Return the least total slack of any function in the class."""
        problem = self.problem
        if not isinstance(problem.space, Gram):
            fit, certificate = solve(problem.at(0.0), self.stop._replace(tolerance=_TOLERANCE))
            box = problem.kinked.box
            if problem.risk.loss.task == "classification":
                separates = np.all(np.where(self.positive, fit.scores, -fit.scores) > 0)
            else:
                separates = certificate.primal <= FLOOR * np.ptp(box.target)
            return 0.0 if separates else certificate.primal * problem.risk.total_weight
        if problem.gram.kernel.shift_invariant and problem.risk.loss.task == "classification":
            # Such a kernel separates any points that differ.
            values = problem.gram.points.values
            keys = (
                values @ np.random.default_rng(0).random((values.shape[1], 2))
                if sparse.issparse(values)
                else values
            )
            groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
            sides = [np.bincount(groups, self.counts * side) for side in (self.positive, ~self.positive)]
            return float(2 * np.minimum(*sides).sum())
        cost = self.first
        while (slack := self.slack_at(cost)) > _NO_SLACK * self.counts.min():
            if self.exhausted(cost) or self.stop.expired(self.fit.steps):
                return slack
            cost *= _GROWTH
        return 0.0


def hard_margin(problem: Problem, stop: Stop) -> tuple[Problem, Fit, Certificate]:
    """Return the problem at a cost that leaves no slack, with its solution: the widest margin."""
    costs = _Costs(problem, stop)
    cost = _GROWTH * costs.first
    separable = costs.least_slack() == 0
    while separable or stop.expired(costs.fit.steps):
        costs.slack_at(cost)
        assert costs.fit.dual is not None
        if np.abs(costs.fit.dual).max() < _AT_BOUND:
            return costs.result(False)
        if stop.expired(costs.fit.steps):
            return costs.result(True)
        cost, separable = _GROWTH * cost, not costs.exhausted(cost)
    if problem.risk.loss.task != "classification":
        raise NotSeparableError(
            "No function of this kind comes within epsilon of every row: give a finite C, or raise epsilon."
        )
    raise NotSeparableError(
        "No surface of this kind separates the classes, so there is no hard margin: give a finite C, or "
        "a budget."
    )


def within_budget(problem: Problem, stop: Stop, budget: float) -> tuple[Problem, Fit, Certificate]:
    """Return the hinge problem whose solution has the widest margin within the budget, with that solution."""
    costs = _Costs(problem, stop)
    least = costs.least_slack()
    most = 2 * min(costs.counts[costs.positive].sum(), costs.counts[~costs.positive].sum())

    def outside(least: float) -> RiskminError:
        return RiskminError(
            f"A budget of {budget:g} is outside the feasible range, from {least:.6g} (the least total slack "
            f"of any surface) up to but not including {most:.6g} (where the margin is unbounded)."
        )

    def excess(cost: float) -> float:
        difference = costs.slack_at(cost) - budget
        return (
            0.0
            if abs(difference) <= _BUDGET_TOLERANCE * budget or stop.expired(costs.fit.steps)
            else difference
        )

    if not least * (1 - 1e-9) <= budget < most * (1 - _TOLERANCE):
        raise outside(least)
    if budget == 0:
        return hard_margin(problem, stop)
    budget = max(budget, least)
    cost = costs.first
    direction = np.sign(found := excess(cost))
    while direction * found > 0:
        if direction > 0 and costs.exhausted(cost):
            raise outside(budget + found)
        cost *= _GROWTH**direction
        found = excess(cost)
    if found != 0:
        costs.slack_at(brentq(excess, cost, cost / _GROWTH**direction, xtol=TINY, rtol=1e-14, disp=False))
    return costs.result(stop.expired(costs.fit.steps))
