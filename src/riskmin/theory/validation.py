"""Two experiments on cross-validation itself: the optimism of its winner, and the choice of k."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._names import check_count
from riskmin.data.splits import Fold, consecutive, folds_of
from riskmin.errors import RiskminError
from riskmin.theory.distributions import Distribution
from riskmin.theory.simulation import (
    TEST_ROWS,
    Estimate,
    check_distribution,
    fresh_fit,
    generator,
    losses,
    mean_of,
)


def _folds(n: int, k: int) -> list[Fold]:
    """Cut `n` rows into `k` folds. Simulated rows are in random order already."""
    if check_count("The number of folds", k, 2) > n:
        raise RiskminError(f"{n} rows cannot be cut into {k} folds: use at most {n}.")
    return folds_of(consecutive(n, k))


@dataclass(frozen=True)
class SelectionBias:
    """The result of `selection_bias`: the `winner`'s own validation error, and the `nested` estimate."""

    winner: Estimate
    nested: Estimate

    def __str__(self) -> str:
        return (
            f"winner's own error  {self.winner}\nnested estimate     {self.nested}\ntrue risk           0.5"
        )


def selection_bias(
    n: int = 100, candidates: int = 1000, *, folds: int = 5, repeats: int = 200, random_state: int = 0
) -> SelectionBias:
    """Pick the best of many useless rules on coin-flip labels, and estimate its risk in two ways.

    Each candidate predicts by a coin-flip column of its own, so its true risk is 0.5. The winner's error on
    the rows that picked it is far lower. Nesting picks again without each fold, and scores on that fold.

    Examples
    --------
    >>> from riskmin.theory import selection_bias
    >>> result = selection_bias(100, 1000)
    >>> round(result.winner, 2), round(result.nested, 1)
    (0.34, 0.5)
    """
    shape = check_count("n", n, 2), check_count("candidates", candidates)
    rng = generator(random_state)
    parts = _folds(n, folds)
    winner = []
    nested = []
    for _ in range(check_count("repeats", repeats, 2)):
        wrong = rng.integers(2, size=shape, dtype=bool) != rng.integers(2, size=(n, 1), dtype=bool)
        by_fold = np.array([wrong[test].sum(axis=0) for _, test in parts])
        total = by_fold.sum(axis=0)
        winner.append(total.min() / n)
        nested.append(sum(fold[(total - fold).argmin()] for fold in by_fold) / n)
    return SelectionBias(mean_of(winner), mean_of(nested))


@dataclass(frozen=True)
class KFoldBiasVariance:
    """The result of `kfold_bias_variance`, with one entry for each number of `folds`.

    Attributes
    ----------
    folds : list of int
    bias : list of Estimate
        The mean k-fold estimate, less the mean risk of a fit to all n rows.
    variance : list of Estimate
        The variance of the k-fold estimate over training sets.
    """

    folds: list[int]
    bias: list[Estimate]
    variance: list[Estimate]

    def __str__(self) -> str:
        rows = zip(self.folds, self.bias, self.variance, strict=True)
        return "\n".join([f"folds  {'bias':<22}  variance", *(f"{k:5}  {b!r:<22}  {v}" for k, b, v in rows)])


def kfold_bias_variance(
    learner: Any,
    distribution: Distribution,
    n: int = 40,
    *,
    folds: Sequence[int] | None = None,
    repeats: int = 100,
    random_state: int = 0,
) -> KFoldBiasVariance:
    """Measure the bias and the variance of the k-fold estimate of risk, for several k.

    `folds` is by default 2, 5, 10 and n. The other arguments are those of `decompose`.

    Examples
    --------
    >>> from riskmin import theory
    >>> theory.kfold_bias_variance(theory.Intervals(), theory.NoisyInterval(), 8, repeats=10).folds
    [2, 5, 8]
    """
    check_distribution(distribution, learner)
    n = check_count("n", n, 2)
    repeats = check_count("repeats", repeats, 2)
    rng = generator(random_state)
    counts = sorted({min(k, n) for k in (2, 5, 10, n)}) if folds is None else list(folds)
    splits = [_folds(n, k) for k in counts]
    risks = np.empty(repeats)
    estimates = np.zeros((len(counts), repeats))
    for repeat in range(repeats):
        X, y = distribution.sample(n, rng)
        full = fresh_fit(learner, X, y, rng)
        risks[repeat] = losses(full, distribution, *distribution.sample(TEST_ROWS, rng)).mean()
        for index, parts in enumerate(splits):
            for train, test in parts:
                model = fresh_fit(learner, X[train], y[train], rng)
                estimates[index, repeat] += losses(model, distribution, X[test], y[test]).sum() / n
    squares = (estimates - estimates.mean(axis=1, keepdims=True)) ** 2 * repeats / (repeats - 1)
    return KFoldBiasVariance(counts, [mean_of(row - risks) for row in estimates], list(map(mean_of, squares)))
