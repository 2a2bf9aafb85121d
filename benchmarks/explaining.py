"""The CPU time to explain 1,000 rows of a default model, as a multiple of the time to predict them.

    python benchmarks/explaining.py [--rows 2000] [--columns 15 100] [--members trees]

The goal is at most 50 times. The errors are over 5 rows, as a share of the root mean square of the Shapley
values. Those are estimated by walks through the columns: against the same 24 background rows, which shows the
method's own error, and against 200 training rows.
"""

import argparse
import sys
import time

import numpy as np

import riskmin as rm
from riskmin.explanation.choice import game_of
from riskmin.explanation.games import OfParts, OfTerms, Walks

EXPLAINED, COMPARED, GOAL = 1000, 5, 50


def cpu_seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def table(rows, columns):
    """Friedman's function, with an interaction of three columns added. Columns beyond eight say nothing."""
    random = np.random.default_rng(0)
    X = random.random((rows, columns))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, y + 20 * X[:, 5:8].prod(axis=1) + random.normal(size=rows)


def walked(game, rows):
    """Return the values of a game against its own background, with walks in place of each part's method."""
    if isinstance(game, OfParts):
        return sum(weight * walked(part, rows) for weight, part in zip(game.weights, game.games, strict=True))
    if isinstance(game, OfTerms):
        return game.shares(rows)
    return Walks(game.score, game.background, game.owners, game.count).shares(rows)


def measure(rows, columns, members):
    X, y = table(rows + EXPLAINED, columns)
    model = rm.AutoRegressor(members=members).fit(X[:rows], y[:rows])
    new = X[rows:]
    few = rm.explain(model, new[:COMPARED])
    predicting = min(cpu_seconds(lambda: model.predict(new)) for _ in range(3))
    explaining = cpu_seconds(lambda: rm.explain(model, new))
    features = model.model_.features(new[:COMPARED])
    errors = []
    for background in (None, model.model_.features(X[:200])):
        values = walked(game_of(model.model_, features, background), features)[:, :, 0]
        errors.append(np.linalg.norm(few.contributions - values) / np.linalg.norm(values))
    print(
        f"{columns} columns, {' + '.join(model.model_.blended)}: {explaining:.2f} s, which is "
        f"{explaining / predicting:.0f} times {predicting:.3f} s; errors {errors[0]:.1%} and {errors[1]:.1%}"
    )
    return explaining / predicting


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--columns", type=int, nargs="+", default=[15, 100])
    parser.add_argument("--members", nargs="+")
    options = parser.parse_args()
    ratios = [measure(options.rows, columns, options.members) for columns in options.columns]
    sys.exit(0 if max(ratios) <= GOAL else 1)


if __name__ == "__main__":
    main()
