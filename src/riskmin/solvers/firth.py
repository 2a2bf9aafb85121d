"""Minimize  Σ sᵢ·log(1 + exp(−yᵢxᵢ·θ)) − ½·log det(XᵀWX),  where W is the logit's information.

Newton's method on the exact Hessian where that is cheap and positive, and otherwise the scoring step of
Kosmidis and Firth (2021), in which each row counts 1 + its leverage times.
"""

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.rank import independent_columns
from riskmin.losses.risk import Risk
from riskmin.penalties.firth import FirthTerms, firth_terms
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.descent import Descent, Point, Step, descend

_EXACT_WORK = 2e9  # Multiplications: a fraction of a second.
_LEAST_CURVATURE = 1e-3  # Where the information is 1. Below it the exact Hessian's step is wild.
_LONGEST_CHANGE = 5.0  # In a row's log odds, beyond which no quadratic model holds.
_FLAT = 1e-25  # A squared gradient that is all rounding.


def _hessian(terms: FirthTerms) -> Array:
    whitened = terms.whitened
    probability = terms.probability
    information = terms.information
    variance = probability * (1 - probability)
    leverage = information * np.einsum("ij,ij->i", whitened, whitened)
    if whitened.size * whitened.shape[1] ** 2 < _EXACT_WORK:
        exact = (whitened.T * (information - leverage * (1 - 6 * variance) / 2)) @ whitened
        for column in whitened.T:
            third = (whitened.T * (information * (1 - 2 * probability) * column)) @ whitened
            exact += third @ third / 2
        if np.linalg.eigvalsh(exact)[0] > _LEAST_CURVATURE:
            return np.asarray(exact)
    return np.asarray((whitened.T * (information + leverage * variance)) @ whitened)


class _FirthDescent(Descent):
    """Its steps are in whitened coordinates, so it follows only the scores."""

    def __init__(self, columns: Array, risk: Risk, scores: Array) -> None:
        self.columns = columns
        self.risk = risk
        self.scores = scores
        self.terms = firth_terms(columns, risk, scores)
        self.objective = self.terms.value

    def propose(self) -> Step | None:
        terms = self.terms
        if terms.gradient @ terms.gradient < _FLAT:
            return None
        step = -np.linalg.solve(_hessian(terms), terms.gradient)
        step *= min(1, _LONGEST_CHANGE / np.abs(terms.whitened @ step).max())
        return Step(step, terms.whitened @ step, -float(terms.gradient @ step))

    def along(self, step: Step, length: float) -> Point:
        terms = firth_terms(self.columns, self.risk, scores := self.scores + length * step.scores)
        return Point(length, terms.value, float(terms.slopes @ step.scores), scores, terms)

    def move(self, step: Step, point: Point) -> bool:
        self.scores = point.scores
        self.terms = point.at
        return False


def firth(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Columns that repeat earlier ones get the coefficient 0."""
    kept = independent_columns(problem.design, problem.risk.weights)
    run = _FirthDescent(columns := problem.design.select(kept).dense(), problem.risk, start.scores)
    ending = descend(run, stop, start.steps)
    theta = np.zeros(problem.design.shape[1])
    norms = np.linalg.norm(columns, axis=0)
    theta[kept] = np.linalg.lstsq(columns / norms, run.scores)[0] / norms
    return Fit(theta, run.scores, None, None, *ending)
