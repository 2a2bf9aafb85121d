"""Means over simulated data, each with its Monte Carlo error, and the risk of a fitted model."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier

from riskmin._names import check_count, unknown
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.theory.distributions import Distribution

# Every repeat gets test rows of its own, so repeats are independent and their spread is the whole error.
TEST_ROWS = 2000


class Estimate(float):
    """A simulated number. `se` is its Monte Carlo standard error."""

    se: float

    def __new__(cls, value: float, se: float = 0.0) -> Self:
        estimate = super().__new__(cls, value)
        estimate.se = float(se)
        return estimate

    def __repr__(self) -> str:
        if not 1e-8 < self.se < 1e6:
            return f"{self:.4g} ± {self.se:.2g}"
        digits = max(0, 1 - math.floor(math.log10(self.se)))  # Two digits of the error, and no finer.
        return f"{self:.{digits}f} ± {self.se:.{digits}f}"


def mean_of(draws: Any) -> Estimate:
    """Return the mean of independent draws."""
    values = np.asarray(draws, dtype=float)
    return Estimate(values.mean(), values.std(ddof=1) / np.sqrt(len(values)))


def generator(random_state: int) -> np.random.Generator:
    """Return the source of chance for a seed."""
    return np.random.default_rng(check_count("random_state", random_state, 0))


def check_distribution(distribution: Any, model: Any = None) -> None:
    """Refuse what is not a distribution, and a scikit-learn model made for the other task."""
    if not isinstance(distribution, Distribution):
        raise RiskminError(
            f"Expected a distribution such as NoisySine(), not {distribution!r}: "
            "for your own, pass an instance of a subclass of riskmin.theory.Distribution."
        )
    if distribution.task not in ("regression", "classification"):
        raise unknown("task", distribution.task, ("regression", "classification"))
    classes = distribution.task == "classification"
    if hasattr(model, "__sklearn_tags__") and (is_regressor if classes else is_classifier)(model):
        raise RiskminError(
            f"{type(distribution).__name__} is a {distribution.task} problem: "
            f"use a {'classifier' if classes else 'regressor'} in place of {type(model).__name__}."
        )


def fresh_fit(learner: Any, X: Array, y: Array, rng: np.random.Generator) -> Any:
    """Return a fitted copy of a learner, seeded if it has chance of its own and no seed."""
    if not hasattr(learner, "fit") or not hasattr(learner, "get_params") or isinstance(learner, type):
        raise RiskminError(f"The learner must be an estimator such as ERMRegressor(), not {learner!r}.")
    if hasattr(learner, "__sklearn_tags__") and is_classifier(learner) and len(np.unique(y)) == 1:
        return DummyClassifier().fit(X, y)  # A few rows may hold one class, which most classifiers refuse.
    model = clone(learner)
    seed = int(rng.integers(2**31))
    settings = model.get_params().items()
    unseeded = [name for name, value in settings if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unseeded, seed)).fit(X, y)


def predictions(model: Any, X: Array) -> Array:
    """Return one prediction a row, from a fitted model or a plain function."""
    predict = getattr(model, "predict", model)
    if not callable(predict):
        raise RiskminError(f"Expected a fitted model or a function of X, not {model!r}.")
    values = np.ravel(predict(X))
    if len(values) != len(X):
        raise RiskminError(f"A predictor must give one value a row, but gave {len(values)} for {len(X)}.")
    return values


def losses(model: Any, distribution: Distribution, X: Array, y: Array) -> Array:
    """Return each row's squared error or 0-1 loss."""
    predicted = predictions(model, X)
    truth = np.ravel(y)
    wrong = predicted != truth if distribution.task == "classification" else (predicted - truth) ** 2
    return np.asarray(wrong, dtype=float)


def excess(model: Any, distribution: Distribution, X: Array, y: Array) -> Array:
    """Return each row's loss above the best predictor's. Pairing them cancels most of the noise."""
    return np.asarray(losses(model, distribution, X, y) - losses(distribution.best, distribution, X, y))


def risk(model: Any, distribution: Distribution, *, rows: int = 100_000, random_state: int = 0) -> Estimate:
    """Return the mean squared error, or the error rate, of a fitted model or a function on new rows.

    The rows are not those of `distribution.sample` with the same seed, so training on those leaks nothing.

    Examples
    --------
    >>> from riskmin import theory
    >>> world = theory.NoisyInterval(flip=0.1)
    >>> round(theory.risk(theory.Intervals().fit(*world.sample(5000)), world), 2)
    0.1
    """
    check_distribution(distribution, model)
    X, y = distribution.sample(check_count("rows", rows, 2), generator(random_state).spawn(1)[0])
    return mean_of(losses(model, distribution, X, y))
