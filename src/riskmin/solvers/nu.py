"""The ν machines of `problem.tails`, through the solver of the ordinary ones.

A ν classifier is the hinge at the right cost C, and a ν regressor is support vector regression at the right
epsilon (Chang and Lin 2001, 2002). The share Σ sᵢ·|slopeᵢ| falls with either, piecewise linearly. So a root
finder closes in on ν, and the mixture of its two ends that has exactly that share is the solution.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.losses import EpsilonInsensitive, Hinge
from riskmin.losses.box import BoxRisk
from riskmin.problem import Certificate, Fit, Problem, Stop
from riskmin.problem.problem import FLOOR, TINY
from riskmin.problem.tails import FEASIBLE, Tails
from riskmin.solvers import routes
from riskmin.solvers.certified import EXACT
from riskmin.solvers.margins import NARROWEST

_GROWTH = 4.0  # From one cost or epsilon to the next, until the root is bracketed.
_TIGHTER = 0.7  # Each solve's tolerance, as a share of the last one's.
_MOST_SOLVES = 100
_POLISHED = 10 * EXACT  # The gap of a mixture of exact solutions.
_THINNEST = 1e-3  # Below this share of the first epsilon, 0 is tried.
_INSET = 1e-9  # Of the edge, so that rounding makes no outliers of the rows that lie on it.
Solved = tuple[Problem, Fit, Certificate]


class _Search:
    """Solves ordinary machines, and keeps the best mixture. `pulls` are its alpha·β."""

    def __init__(self, problem: Problem, tails: Tails, stop: Stop, state: Callable[[float], Problem]) -> None:
        self.problem = problem
        self.tails = tails
        self.stop = stop
        self.state = state
        self.aim = min(stop.tolerance, _POLISHED if routes.polishing_is_cheap(problem) else 1.0)
        self.fit = problem.null_fit()
        self.tolerance = self.aim
        self.ends: dict[bool, tuple[float, Array]] = {}
        self.gap = math.inf
        self.pulls = np.zeros(len(tails.target))
        self.solves = 0

    def excess(self, parameter: float) -> float:
        """Solve, and return how far the share is above ν; 0 once the search is over."""
        problem = self.state(parameter)
        self.tolerance = max(_TIGHTER * self.tolerance, EXACT)
        self.fit = routes.run(problem, self.fit, self.stop._replace(tolerance=self.tolerance))
        theta = self.fit.coefficients
        self.solves = self.solves + 1
        both = problem.alpha * np.array([theta[1:], self.fit.scores - theta[0]])
        excess = float(np.abs(both[0]).sum()) - 2 * self.tails.share
        self.ends[excess > 0] = excess, both
        settled = len(self.ends) == 1 or abs(excess) <= FEASIBLE * self.tails.share / 2
        if not settled:
            (above, more) = self.ends[True]
            (below, less) = self.ends[False]
            both = less + (more - less) * below / (below - above)
            # Unless both ends have the same support vectors, the mixture has some that the solution lacks.
            settled = self.aim > _POLISHED or np.array_equal(more[0] != 0, less[0] != 0)
        beta, scores = both / self.problem.alpha
        gap = self.tails.gap(self.problem.alpha, beta, scores, self.tails.edges(scores))[-1]
        if gap <= max(self.gap, self.aim / 2):
            self.gap = gap
            self.pulls = both[0]
        exhausted = self.stop.expired(self.fit.steps) or self.solves >= _MOST_SOLVES
        over = exhausted or (settled and gap <= self.aim / 2)
        return 0.0 if over else excess

    def run(
        self, first: float, grown: Callable[[float, float], float]
    ) -> tuple[Array, Array, Array, Certificate]:
        """Return β, its true scores, its edges and its certificate. `grown` steps towards the root."""
        from scipy.optimize import brentq

        last = parameter = first
        known = {first: (found := self.excess(first))}
        while found and len(self.ends) == 1 and parameter:
            last = parameter
            parameter = grown(parameter, found)
            known[parameter] = found = self.excess(parameter)
        if found and len(self.ends) == 2:
            brentq(lambda at: known.pop(at, None) or self.excess(at), last, parameter, xtol=TINY, disp=False)
        beta = self.pulls / self.problem.alpha
        edges = self.tails.edges(scores := self.problem.gram.multiply(np.append(0.0, beta)))
        return beta, scores, edges, self.tails.certify(self.problem, beta, edges, self.stop.tolerance)


def _fit_of(problem: Problem, beta: Array, scores: Array, intercept: float, last: Fit) -> Fit:
    slopes = beta * -problem.alpha / problem.risk.weights
    return Fit(np.append(intercept, beta), scores + intercept, slopes, None, last.steps, last.reason)


def nu_classifier(problem: Problem, stop: Stop, nu: float) -> Solved:
    """Return the hinge problem whose solution is that of ν, or of the largest feasible ν, with it."""
    risk = problem.risk
    radius = math.sqrt(np.abs(problem.gram.diagonal).max()) or 1.0
    positive = problem.kinked.box.low < 0
    sides = [(1, risk.weights * positive), (-1, risk.weights * ~positive)]
    share = min(nu * risk.weights.sum() / 2, *(weights.sum() for _, weights in sides))
    tails = Tails(np.zeros(len(risk.weights)), sides, float(share))
    search = _Search(problem.at(1.0), tails, stop, lambda cost: problem.at(1 / (cost * risk.total_weight)))

    def refuse(least: float) -> RiskminError:
        return RiskminError(
            f"nu={nu:g} cannot be met: the classes overlap so much that no margin is left below about "
            f"{least:.3g}. Raise nu, or use a more flexible kernel."
        )

    def grown(cost: float, excess: float) -> float:
        if excess > 0:
            pulls, scores = search.ends[True][1]
            # As in `margins`, this is half the distance between a point of each class's hull.
            if abs(pulls @ scores) < (NARROWEST * radius * np.abs(pulls).sum()) ** 2:
                raise refuse(nu + excess / risk.weights.sum())
        return cost * _GROWTH if excess > 0 else cost / _GROWTH

    beta, scores, edges, certificate = search.run(
        1 / (radius**2 * float(risk.observed.weights.mean())), grown
    )
    margin = -edges.mean()
    intercept = (edges[0] - edges[1]) / 2
    if not margin > 0:
        if problem.gram.semidefinite and not stop.expired(search.fit.steps):
            raise refuse(nu)
        margin = abs(margin) or 1.0
    hinge = problem.at(float(margin))
    return hinge, _fit_of(hinge, beta / margin, scores / margin, intercept / margin, search.fit), certificate


def nu_regressor(problem: Problem, stop: Stop, nu: float) -> Solved:
    """Return the problem at the epsilon that leaves a share ν of the weight outside, with its solution."""
    risk = problem.risk
    target = problem.kinked.box.target

    def at(epsilon: float) -> Problem:
        return replace(problem, risk=EpsilonInsensitive(epsilon)._bind(risk.observed, risk.total_weight))

    tails = Tails(
        target, [(1, risk.weights), (-1, risk.weights)], nu / 2, FLOOR * float(np.ptp(target)) + TINY
    )
    # The constant's tube is a good first guess.
    first = float(tails.edges(np.zeros(len(target))).mean()) or float(np.ptp(target)) / _GROWTH

    def grown(epsilon: float, excess: float) -> float:
        return epsilon * _GROWTH if excess > 0 else epsilon / _GROWTH * (epsilon > _THINNEST * first)

    search = _Search(problem, tails, stop, at)
    beta, scores, edges, certificate = search.run(max(first, 0.0), grown)
    tube = at(max(float(edges.mean()), 0.0))
    return tube, _fit_of(tube, beta, scores, (edges[0] - edges[1]) / 2, search.fit), certificate


def one_class(problem: Problem, stop: Stop, nu: float) -> Solved:
    """Return the function that leaves a share ν of the weight below 0, as a hinge at 0 with Σβ held.

    SMO never changes Σβ, so it only has to start from the right sum. Rows far from the centre go first.
    """
    gram = problem.gram
    weights = problem.risk.weights
    observed = problem.risk.observed
    box = Hinge().box(np.ones(len(weights)))._replace(target=np.zeros(len(weights)))
    problem = replace(problem, risk=BoxRisk(Hinge(), observed, problem.risk.total_weight, box))
    floor = NARROWEST * np.abs(gram.diagonal).max() * nu**2 / problem.alpha
    tails = Tails(box.target, [(1, weights)], nu, floor + TINY)
    order = np.argsort(-gram.points.tags, kind="stable")
    theta = np.zeros(len(weights) + 1)
    costs = weights[order] / problem.alpha
    theta[1 + order] = np.clip(nu / problem.alpha - (costs.cumsum() - costs), 0, costs)
    theta[theta < FEASIBLE * costs.min()] = 0
    fit = Fit(theta, gram.multiply(theta))
    tolerance = EXACT if routes.polishing_is_cheap(problem) else stop.tolerance
    while True:
        fit = routes.run(problem, fit, stop._replace(tolerance=(tolerance := tolerance / _GROWTH)))
        beta = fit.coefficients[1:]
        edges = tails.edges(scores := gram.multiply(np.append(0.0, beta)))
        edges += min(_INSET, stop.tolerance / _GROWTH**2) * np.abs(edges)
        certificate = tails.certify(problem, beta, edges, stop.tolerance)
        if certificate.status != "stopped" or tolerance < EXACT or stop.expired(fit.steps):
            return problem, _fit_of(problem, beta, scores, float(edges[0]), fit), certificate
        fit = replace(fit, scores=scores + fit.coefficients[0])
