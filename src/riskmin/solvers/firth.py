"""Minimize  Σ sᵢ·log(1 + exp(−yᵢxᵢ·θ)) − ½·log det(XᵀWX),  where W is the logit's information.

Newton's method on the exact Hessian where that is cheap and positive, and otherwise the scoring step of
Kosmidis and Firth (2021), in which each row counts 1 + its leverage times.
"""

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.rank import independent_columns
from riskmin.penalties.firth import FirthTerms, firth_terms
from riskmin.problem import Fit, Problem, Stop


def _hessian(terms: FirthTerms) -> Array:
    whitened, probability, information = terms.whitened, terms.probability, terms.information
    variance = probability * (1 - probability)
    leverage = information * np.einsum("ij,ij->i", whitened, whitened)
    if whitened.size * whitened.shape[1] ** 2 < 2e9:
        exact = (whitened.T * (information - 0.5 * leverage * (1 - 6 * variance))) @ whitened
        for column in whitened.T:
            third = (whitened.T * (information * (1 - 2 * probability) * column)) @ whitened
            exact += 0.5 * third @ third
        if np.linalg.eigvalsh(exact)[0] > 1e-3:
            return np.asarray(exact)
    return np.asarray((whitened.T * (information + leverage * variance)) @ whitened)


def firth(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Columns that repeat earlier ones get the coefficient 0."""
    kept = independent_columns(problem.design, problem.weights)
    columns, counts = problem.design.select(kept).dense(), problem.weights * problem.total_weight
    scores = start.scores
    terms = firth_terms(columns, problem.y, counts, scores)
    for _ in range(1000):
        if terms.gradient @ terms.gradient < 1e-25 or stop.expired():
            break
        change = -terms.whitened @ np.linalg.solve(_hessian(terms), terms.gradient)
        for length in min(1, 5 / np.abs(change).max()) * 0.5 ** np.arange(30):
            trial = firth_terms(columns, problem.y, counts, scores + length * change)
            flatter = trial.gradient @ trial.gradient < terms.gradient @ terms.gradient
            rounding = 1e-13 * (abs(terms.value) + 1)
            if trial.value < terms.value + (rounding if flatter else -rounding):
                scores, terms = scores + length * change, trial
                break
        else:
            break
    theta, norms = np.zeros(problem.design.shape[1]), np.linalg.norm(columns, axis=0)
    theta[kept] = np.linalg.lstsq(columns / norms, scores)[0] / norms
    return Fit(theta, scores)
