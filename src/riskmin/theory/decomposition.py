"""Two ways to say where a learner's risk comes from.

`decompose` asks what the class can do: best possible risk + approximation error + estimation error.
`bias_variance` asks what the learner does on average: noise + bias² + variance. A penalty leaves the class
as it is, so its cost is estimation error in the first and bias in the second.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._names import check_count
from riskmin._threads import slices
from riskmin.errors import RiskminError
from riskmin.theory._best_in_class import approximation_error
from riskmin.theory.distributions import Distribution
from riskmin.theory.simulation import (
    TEST_ROWS,
    Estimate,
    check_distribution,
    excess,
    fresh_fit,
    generator,
    losses,
    mean_of,
    predictions,
)


def _sum_table(parts: dict[str, Estimate]) -> str:
    signs = [" ", *"+" * (len(parts) - 2), "="]
    return "\n".join(f"{sign} {name:<20} {parts[name]}" for sign, name in zip(signs, parts, strict=True))


@dataclass(frozen=True)
class Decomposition:
    """The result of `decompose`: `best_risk` + `approximation_error` + `estimation_error` = `risk`."""

    best_risk: Estimate
    approximation_error: Estimate
    estimation_error: Estimate
    risk: Estimate
    notes: list[str]

    def __str__(self) -> str:
        parts = {
            "best possible risk": self.best_risk,
            "approximation error": self.approximation_error,
            "estimation error": self.estimation_error,
            "risk": self.risk,
        }
        return _sum_table(parts)


def decompose(
    learner: Any,
    distribution: Distribution,
    n: int = 100,
    *,
    repeats: int = 100,
    best_in_class: Any = None,
    rows: int = 100_000,
    random_state: int = 0,
) -> Decomposition:
    """Split a learner's mean risk into the best possible risk, approximation error and estimation error.

    Parameters
    ----------
    learner : estimator
    distribution : Distribution
    n : int
        The rows in each training set.
    repeats : int
        The number of training sets.
    best_in_class : function or estimator, optional
        The best predictor of the class, or a learner that finds it from many rows. By default it is the
        learner without its penalty; it is needed for a penalized estimator from another library.
    rows : int
        The rows that measure the best possible risk, and that find the best of the class.
    random_state : int

    Examples
    --------
    >>> from riskmin import theory
    >>> parts = theory.decompose(theory.Thresholds(), theory.NoisyInterval(), n=50)
    >>> round(parts.best_risk, 2), round(parts.approximation_error, 2)
    (0.1, 0.24)
    """
    check_distribution(distribution, learner)
    rng = generator(random_state)
    rows = check_count("rows", rows, 2)
    excesses = []
    found = None
    for _ in range(check_count("repeats", repeats, 2)):
        model = fresh_fit(learner, *distribution.sample(n, rng), rng)
        if found is None and type(model) is type(learner):
            found = approximation_error(model, best_in_class, distribution, rows, rng)
        excesses.append(excess(model, distribution, *distribution.sample(TEST_ROWS, rng)).mean())
    if found is None:
        raise RiskminError(f"No training set of {n} rows held two classes: raise n.")
    (approximation, notes) = found
    above = mean_of(excesses)
    best = mean_of(losses(distribution.best, distribution, *distribution.sample(rows, rng)))
    estimation = Estimate(above - approximation, math.hypot(above.se, approximation.se))
    total = Estimate(best + above, math.hypot(best.se, above.se))
    return Decomposition(best, approximation, estimation, total, notes)


@dataclass(frozen=True)
class BiasVariance:
    """The result of `bias_variance`.

    `risk` is measured by itself, so `noise` + `bias_squared` + `variance` meets it within Monte Carlo error.
    """

    noise: Estimate
    bias_squared: Estimate
    variance: Estimate
    risk: Estimate

    def __str__(self) -> str:
        return _sum_table(
            {"noise": self.noise, "bias²": self.bias_squared, "variance": self.variance, "risk": self.risk}
        )


def bias_variance(
    learner: Any, distribution: Distribution, n: int = 100, *, repeats: int = 200, random_state: int = 0
) -> BiasVariance:
    """Split a regressor's mean squared error into noise, bias² and variance.

    The arguments are those of `decompose`. The estimate of bias² is unbiased, so it can be slightly negative.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from riskmin import theory
    >>> round(theory.bias_variance(DummyRegressor(), theory.NoisySine(), n=20).bias_squared, 1)
    0.5
    """
    check_distribution(distribution, learner)
    if distribution.task != "regression":
        raise RiskminError("Bias and variance add up only for squared error: use decompose for classes.")
    rng = generator(random_state)
    repeats = check_count("repeats", repeats, 4)
    batches = []
    # The fits of a batch share test rows. Batches are independent, and many of them steady the errors.
    for batch in slices(repeats, max(3, repeats // 40)):
        X, y = distribution.sample(TEST_ROWS, rng)
        models = [fresh_fit(learner, *distribution.sample(n, rng), rng) for _ in range(repeats)[batch]]
        fits = np.array([predictions(model, X) for model in models])
        best = predictions(distribution.best, X)
        variance = fits.var(axis=0, ddof=1).mean()
        # The mean of a few fits still varies, which would pass for bias.
        bias_squared = np.mean((fits.mean(axis=0) - best) ** 2) - variance / len(fits)
        noise, risk = (np.mean((guess - np.ravel(y)) ** 2) for guess in (best, fits))
        batches.append((noise, bias_squared, variance, risk))
    return BiasVariance(*map(mean_of, zip(*batches, strict=True)))
