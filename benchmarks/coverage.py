"""Simulate how often `assess` and `assessment_` cover their target, and how often `compare` rejects a tie.

    python benchmarks/coverage.py [--sets N] [CASE ...]

Every case has at most 5,000 rows, so `auto` is `corrected-t`, whose target is the procedure's mean risk at
80% of the rows. The truth is that mean: each data set's model is scored on 2,000 fresh rows of its own.
The automatic models are judged by their own `assessment_`.
In the cases with time it is `forward`, and the truth is the mean risk over the next tenth of the rows.
It runs on one core, prints a Markdown row as each case ends, and exits with 1 if a case misses its mark.
"""

import argparse
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.signal import lfilter
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import has_fit_parameter

import riskmin as rm

if __name__ == "coverage":  # Numba looks for the package of this name, and finds this script first.
    raise ImportError("benchmarks/coverage.py is a script, not the coverage package")

SLOPES = np.array([0.8, 0.5, -0.33, 0.0, 0.0])
FRESH_ROWS, GROUP_SIZE = 2_000, 6
SETS, AUTOMATIC_SETS = 1000, 300  # They leave a coverage unsure by 0.7 and 1.3 points.


def classifier():
    return rm.ERMClassifierCV(alphas=[0.1, 0.003], cv=3, n_jobs=1)


def untuned():
    return rm.ERMClassifier(n_jobs=1)


def lasso():
    return rm.ERMRegressorCV(penalty="l1", alphas=[0.3, 0.1, 0.01], cv=3, n_jobs=1)


def ridge():
    return rm.ERMRegressor(alpha=0.01, n_jobs=1)


def auto_classifier():
    return rm.AutoClassifier(n_jobs=1)


def auto_regressor():
    return rm.AutoRegressor(n_jobs=1)


def neighbour():
    return KNeighborsClassifier(1)


def labels(generator, rows, strength=2.0, shift=0.0, columns=5):
    X = generator.normal(size=(rows, columns))
    return X, (strength * X[:, :5] @ SLOPES + shift + generator.logistic(size=rows) > 0) * 1, {}


def numbers(generator, rows, columns=5, skewed=False):
    X = generator.normal(size=(rows, columns))
    noise = generator.lognormal(0, 0.6, rows) if skewed else generator.normal(size=rows)
    return X, X[:, :5] @ SLOPES + noise, {}


def curved(generator, rows):
    X = generator.normal(size=(rows, 5))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + 0.5 * generator.normal(size=rows), {}


def grouped(generator, rows, equal=True, classes=False):
    """Rows of one group share most of their features and most of their noise."""
    count = rows // GROUP_SIZE
    groups = np.repeat(np.arange(count), GROUP_SIZE if equal else generator.geometric(1 / GROUP_SIZE, count))
    shared = generator.normal(size=(count, len(SLOPES) + 1))[groups]
    columns = 0.9 * shared + 0.44 * generator.normal(size=shared.shape)
    y = columns[:, 1:] @ SLOPES + columns[:, 0]
    return columns[:, 1:], (y > 0) * 1 if classes else y, {"groups": groups}


def series(generator, rows, memory):
    """Each error keeps a share of the one before it. With all of it, they are a random walk."""
    X, _, _ = numbers(generator, rows)
    noise = lfilter([1], [1, -memory], generator.normal(size=rows))
    return np.column_stack([X, np.arange(rows)]), X @ SLOPES + noise, {"time": np.arange(rows)}


@dataclass(frozen=True)
class Case:
    learner: Callable
    draw: Callable
    rows: int
    own: bool = False  # Whether the learner's own assessment is judged.


CASES = {
    **{f"classifier-{rows}": Case(classifier, labels, rows) for rows in (60, 300, 2000)},
    **{f"lasso-{rows}": Case(lasso, numbers, rows) for rows in (60, 300, 2000)},
    "rare-errors": Case(untuned, partial(labels, strength=40.0), 300),
    "minority": Case(untuned, partial(labels, strength=1.5, shift=-3.0), 300),
    "coin-flips": Case(untuned, partial(labels, strength=0.0, columns=60), 200),
    "neighbour": Case(neighbour, labels, 100),
    "wide": Case(ridge, partial(numbers, columns=30), 100),
    "skewed": Case(ridge, partial(numbers, skewed=True), 200),
    "groups": Case(lasso, grouped, 300),
    "few-groups": Case(ridge, grouped, 120),
    "unequal-groups": Case(ridge, partial(grouped, equal=False), 240),
    "grouped-classes": Case(untuned, partial(grouped, classes=True), 180),
    "auto-coin-flips": Case(auto_classifier, partial(labels, strength=0.0, columns=60), 200, own=True),
    "auto-curved": Case(auto_regressor, curved, 100, own=True),
    "auto-wide": Case(auto_regressor, partial(numbers, columns=30), 100, own=True),
    "auto-groups": Case(auto_regressor, grouped, 180, own=True),
    "auto-classes": Case(auto_classifier, labels, 200, own=True),
    "time-memory": Case(ridge, partial(series, memory=0.7), 500),
    "time-walk": Case(ridge, partial(series, memory=1.0), 500),
}
# One path of a random walk does not hold the mean over all paths. The case shows how far that misleads.
BEYOND_REACH = {"time-walk"}
TIES = {
    "tie-classifier": Case(untuned, labels, 200),
    "tie-lasso": Case(lasso, numbers, 200),
}


def generators(name, sets):
    return (np.random.default_rng([zlib.crc32(name.encode()), seed]) for seed in range(sets))


def one_data_set(case, generator, number):
    """Return the estimate and its interval, and the true risk of one model. Few automatic ones are needed."""
    X, y, side = case.draw(generator, case.rows)
    if case.own:
        result = case.learner().fit(X, y, **side).assessment_
    else:
        result = rm.assess(case.learner(), X, y, n_jobs=1, **side)
    if "time" in side:
        X, y, _ = case.draw(generator, case.rows * 11 // 10)
        truth = risk_of(case.learner().fit(X[: case.rows], y[: case.rows]), X[case.rows :], y[case.rows :])
        return result.estimate, result.low, result.high, truth
    if case.own and number % 4:
        return result.estimate, result.low, result.high, np.nan
    X, y, side = case.draw(generator, case.rows * 4 // 5)
    model = case.learner().fit(X, y, **(side if has_fit_parameter(case.learner(), "groups") else {}))
    return result.estimate, result.low, result.high, risk_of(model, *case.draw(generator, FRESH_ROWS)[:2])


def risk_of(model, X, y):
    """Return the mean squared error, which for labels 0 and 1 is the error rate."""
    return np.mean((y - model.predict(X)) ** 2)


def cover(name, sets):
    """Print one case, and return its coverage and its half-width as a multiple of the needed one."""
    case = CASES[name]
    sets = sets or (AUTOMATIC_SETS if case.own else SETS)
    estimate, low, high, risk = np.transpose(
        [one_data_set(case, generator, number) for number, generator in enumerate(generators(name, sets))]
    )
    truth = np.nanmean(risk)
    coverage, half = np.mean((low <= truth) & (truth <= high)), np.median(high - low) / 2
    excess = half / np.quantile(np.abs(estimate - truth), 0.95)
    print(
        f"| {name} | {truth:.3f} | {estimate.mean():.3f} | {coverage:.1%} | {half:.3f} | {excess:.2f} |",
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
    parser.add_argument("--sets", type=int, help="data sets in each case")
    arguments = parser.parse_args()
    names = arguments.cases or list(CASES | TIES)
    if strangers := set(names) - set(CASES | TIES):
        parser.error(f"unknown case {strangers.pop()!r}")
    print("| Case | Truth | Mean estimate | Coverage | Half-width | ÷ needed |")
    print("|---|---|---|---|---|---|", flush=True)
    results = {name: cover(name, arguments.sets) for name in names if name in CASES}
    judged = [result for name, result in results.items() if name not in BEYOND_REACH]
    passed = all(coverage >= 0.93 and excess <= 1.35 for coverage, excess in judged)
    rejections = [tie(name, arguments.sets or SETS) for name in names if name in TIES]
    return 0 if passed and all(share <= 0.07 for share in rejections) else 1


if __name__ == "__main__":
    sys.exit(main())
