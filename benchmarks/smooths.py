"""Time the choice of smoothnesses by REML, in seconds of CPU on one thread.

A formula's three smooths on 100,000 rows must take under 10 times as long as the same fit with their
smoothnesses given. An additive model of a whole table is timed for five folds and a final fit.
"""

import sys
import time
from functools import partial

import numpy as np
from scipy.special import expit

import riskmin as rm
from riskmin._threads import thread_budget
from riskmin.additive.table import AdditiveTable
from riskmin.data.features import Features
from riskmin.data.observed import Observed
from riskmin.losses import Logistic, Squared

MOST_RATIO = 10


def seconds(work, repeats=2):
    """Return the least time of some runs, since the first may compile."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def rows_of(rows, columns):
    """Return uniform columns of which three have an effect, and targets by their loss."""
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns))
    score = np.sin(6 * X[:, 0]) + X[:, 1] + np.exp(-30 * (X[:, 2] - 0.5) ** 2) - 1
    signs = np.where(rng.random(rows) < expit(score), 1.0, -1.0)
    return X, {Squared(): score + rng.normal(size=rows), Logistic(): signs}


def ratio_of_formula(X, y, loss):
    data = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y}
    choose = partial(rm.regress, "y ~ s(a) + s(b) + s(c)", data, loss)
    terms = [f"{name[:-1]}, smoothness={value})" for name, value in choose().smoothness.items()]
    chosen, fixed = seconds(choose), seconds(partial(rm.regress, f"y ~ {' + '.join(terms)}", data, loss))
    print(f"three smooths, {loss.name}: REML {chosen:.2f} s, fixed {fixed:.2f} s, {chosen / fixed:.1f}×")
    return chosen / fixed


def fit_folds(X, y, loss):
    table = AdditiveTable(Features.of_numbers(X))
    for fold in range(6):  # No row is in the last.
        weights = 1.0 * (np.arange(len(y)) % 5 != fold)
        table.fit([loss._bind(Observed(y, weights), weights.sum())])


def main():
    X, targets = rows_of(100_000, 3)
    ratios = [ratio_of_formula(X, y, loss) for loss, y in targets.items()]
    for rows, columns in (3000, 20), (50_000, 40):
        X, targets = rows_of(rows, columns)
        for loss, y in targets.items():
            taken = seconds(partial(fit_folds, X, y, loss))
            print(f"six additive fits of {rows:,} × {columns}, {loss.name}: {taken:.2f} s")
    return max(ratios) >= MOST_RATIO


if __name__ == "__main__":
    with thread_budget(1):
        sys.exit(main())
