"""Simulate how often `assess` covers its target, and how often `compare` rejects a tie.

    python benchmarks/coverage.py [--sets 400] [CASE ...]

Every case has at most 5,000 rows, so `auto` is `corrected-t`, whose target is the procedure's mean risk at
90% of the rows. The truth is that mean: each data set's model is scored on 20,000 fresh rows of its own.
The naive interval beside it is the mean ± 2·SE over the five folds of a nested cross-validation.
It runs on one core, prints a Markdown row as each case ends, and exits with 1 if a case misses its mark.
"""

import argparse
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import riskmin as rm

if __name__ == "coverage":  # Numba looks for the package of this name, and finds this script first.
    raise ImportError("benchmarks/coverage.py is a script, not the coverage package")

SLOPES = np.array([0.8, 0.5, -0.33, 0.0, 0.0])
FRESH_ROWS, GROUP_SIZE, FOLDS = 20_000, 6, 5


def classifier():
    return rm.ERMClassifierCV(alphas=[0.1, 0.003], cv=3, n_jobs=1)


def untuned():
    return rm.ERMClassifier(n_jobs=1)


def lasso():
    return rm.ERMRegressorCV(penalty="l1", alphas=[0.3, 0.1, 0.01], cv=3, n_jobs=1)


def labels(generator, rows, strength=2.0, shift=0.0):
    X = generator.normal(size=(rows, len(SLOPES)))
    return X, (strength * X @ SLOPES + shift + generator.logistic(size=rows) > 0) * 1, None


def numbers(generator, rows):
    X = generator.normal(size=(rows, len(SLOPES)))
    return X, X @ SLOPES + generator.normal(size=rows), None


def grouped(generator, rows):
    """Rows of one group share most of their features and most of their noise."""
    groups = np.arange(rows) // GROUP_SIZE
    shared = generator.normal(size=(groups[-1] + 1, len(SLOPES) + 1))[groups]
    columns = 0.9 * shared + 0.44 * generator.normal(size=shared.shape)
    return columns[:, 1:], columns[:, 1:] @ SLOPES + columns[:, 0], groups


@dataclass(frozen=True)
class Case:
    learner: Callable
    draw: Callable
    rows: int


CASES = {
    **{f"classifier-{rows}": Case(classifier, labels, rows) for rows in (60, 300, 2000)},
    **{f"lasso-{rows}": Case(lasso, numbers, rows) for rows in (60, 300, 2000)},
    "rare-errors": Case(untuned, partial(labels, strength=40.0), 300),
    "minority": Case(untuned, partial(labels, strength=1.5, shift=-3.0), 300),
    "groups": Case(lasso, grouped, 300),
}
TIES = {
    "tie-classifier": Case(untuned, labels, 200),
    "tie-lasso": Case(lasso, numbers, 200),
}


def generators(name, sets):
    return (np.random.default_rng([zlib.crc32(name.encode()), seed]) for seed in range(sets))


def one_data_set(case, generator):
    """Return the estimate and its interval, the naive interval, and the true risk of one model."""
    X, y, groups = case.draw(generator, case.rows)
    result = rm.assess(case.learner(), X, y, groups=groups, n_jobs=1)

    def fit(rows):
        return case.learner().fit(X[rows], y[rows], **({} if groups is None else {"groups": groups[rows]}))

    # The rows come in random order, and a tenth of them holds whole groups.
    folds = [risk_of(fit(train), X[test], y[test]) for train, test in KFold(FOLDS).split(X)]
    naive = np.mean(folds) + np.array([-2, 2]) * np.std(folds, ddof=1) / np.sqrt(FOLDS)
    truth = risk_of(fit(slice(case.rows * 9 // 10)), *case.draw(generator, FRESH_ROWS)[:2])
    return result.estimate, result.low, result.high, *naive, truth


def risk_of(model, X, y):
    """Return the mean squared error, which for labels 0 and 1 is the error rate."""
    return np.mean((y - model.predict(X)) ** 2)


def cover(name, sets):
    """Print one case, and return its coverage and its half-width as a multiple of the needed one."""
    estimate, low, high, naive_low, naive_high, risk = np.transpose(
        [one_data_set(CASES[name], generator) for generator in generators(name, sets)]
    )
    truth = risk.mean()
    coverage, half = np.mean((low <= truth) & (truth <= high)), np.median(high - low) / 2
    excess = half / np.quantile(np.abs(estimate - truth), 0.95)
    naive_coverage = np.mean((naive_low <= truth) & (truth <= naive_high))
    print(
        f"| {name} | {truth:.3f} | {coverage:.1%} | {half:.3f} | {excess:.2f} "
        f"| {naive_coverage:.1%} | {np.median(naive_high - naive_low) / 2:.3f} |",
        flush=True,
    )
    return coverage, excess


def tie(name, sets):
    """Print and return how often `compare` tells apart two learners that see equally noisy copies of X."""
    case, width, rejected = TIES[name], len(SLOPES), 0
    a = make_pipeline(FunctionTransformer(lambda X: X[:, :width]), case.learner())
    b = make_pipeline(FunctionTransformer(lambda X: X[:, width:]), case.learner())
    for generator in generators(name, sets):
        X, y, _ = case.draw(generator, case.rows)
        copies = np.hstack([X, X]) + 0.7 * generator.normal(size=(case.rows, 2 * width))
        rejected += rm.compare(a, b, copies, y, n_jobs=1).p_value < 0.05
    print(f"{name}: compare rejects {rejected / sets:.1%} of {sets} at the 5% level", flush=True)
    return rejected / sets


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES | TIES)}; all by default")
    parser.add_argument("--sets", type=int, default=400, help="data sets in each case")
    arguments = parser.parse_args()
    names = arguments.cases or list(CASES | TIES)
    if strangers := set(names) - set(CASES | TIES):
        parser.error(f"unknown case {strangers.pop()!r}")
    print("| Case | Truth | Coverage | Half-width | ÷ needed | ± 2·SE coverage | ± 2·SE half-width |")
    print("|---|---|---|---|---|---|---|", flush=True)
    results = [cover(name, arguments.sets) for name in names if name in CASES]
    passed = all(coverage >= 0.90 and excess <= 1.6 for coverage, excess in results)
    if len(results) == len(CASES):
        mean = np.mean([coverage for coverage, _ in results])
        print(f"\nMean coverage {mean:.1%}", flush=True)
        passed &= mean >= 0.93
    rejections = [tie(name, arguments.sets) for name in names if name in TIES]
    return 0 if passed and all(share <= 0.07 for share in rejections) else 1


if __name__ == "__main__":
    sys.exit(main())
