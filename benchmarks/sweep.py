"""Time `SVC`, `SVR` and `LassoCV` beside scikit-learn's over sizes and shapes, all with their defaults.

Each cell is scikit-learn's time over riskmin's. Exits with 1 if one is below 1. The large cells would
take scikit-learn hours, so it is stopped there once it has had `PATIENCE` times our time, and they say ">".
"""

import argparse
import itertools
import multiprocessing
import sys
import time
import warnings

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm

import riskmin as rm

PEERS = {"SVC": svm.SVC, "SVR": svm.SVR, "LassoCV": linear_model.LassoCV}
# A clean table has few support vectors, which is where LIBSVM is quickest.
NOISES = {"clean": 0.02, "noisy": 0.5}
SECONDS_A_CELL, MOST_REPEATS = 0.1, 9
FEWEST_REPEATS = 2  # The first fit after a fork pays for copying its pages.
LONG_SECONDS, PATIENCE = 0.15, 2


def table(rows, columns, classes, is_sparse, noise):
    """Return rows and classes around random centres, or for 0 classes a smooth target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    if classes:
        y = rng.permutation(rows) % classes
        X = rng.normal(size=(classes, columns))[y] + X * 2 * noise * max(1, np.sqrt(columns / 10))
    if is_sparse:
        X *= rng.random(X.shape) < np.clip(5 / columns, 0.05, 0.5)
    if not classes:
        y = np.tanh(X[:, :10].sum(axis=1) / 3) + noise * rng.normal(size=rows)
    return sparse.csr_array(X) if is_sparse else X, y


def timed(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def outlasts(model, X, y, seconds):
    """Whether a fit is still at work after so many seconds, from its start in a process of its own."""
    context = multiprocessing.get_context("fork")
    started = context.Event()
    process = context.Process(target=lambda: (started.set(), model.fit(X, y)))
    process.start()
    started.wait()
    process.join(seconds)
    at_work = process.is_alive()
    process.kill()
    return at_work


def ratio(name, X, y):
    """Return the ratio of the best times, or infinity if it is above `PATIENCE` and dear to measure."""
    models, seconds = (PEERS[name](), getattr(rm, name)()), []
    ours = timed(models[1], X, y)  # It may need a loop that is not yet loaded.
    if models[1].certificate_.status != "optimal":
        raise RuntimeError(f"not optimal: {models[1].certificate_}")
    if ours > LONG_SECONDS and outlasts(models[0], X, y, PATIENCE * ours):
        return np.inf
    while len(seconds) < (MOST_REPEATS if np.sum(seconds) < SECONDS_A_CELL else FEWEST_REPEATS):
        seconds.append([timed(model, X, y) for model in models])
    return np.divide(*np.min(seconds, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 500, 2000, 5000, 20000])
    parser.add_argument("--columns", type=int, nargs="+", default=[2, 20, 100, 500])
    parser.add_argument("--classes", type=int, nargs="+", default=[2, 3, 10, 50])
    parser.add_argument("--noises", nargs="+", default=list(NOISES), choices=list(NOISES))
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # A peer that stops at its own default limit is timed as it is.

    shapes, least = list(itertools.product(options.rows, options.columns)), np.inf
    print("| Model | Table | " + " | ".join(f"{rows:,} × {columns}" for rows, columns in shapes) + " |")
    print("|---|---|" + "--:|" * len(shapes))
    for name in options.models:
        counts = options.classes if name == "SVC" else [0]
        for classes, is_sparse, noise in itertools.product(counts, (False, True), options.noises):
            cells = [
                ratio(name, *table(rows, columns, classes, is_sparse, NOISES[noise]))
                for rows, columns in shapes
            ]
            least = min(least, *cells)
            model = f"{name}, {classes} classes" if classes else name
            text = " | ".join(f">{PATIENCE}" if cell == np.inf else f"{cell:.1f}" for cell in cells)
            print(f"| {model} | {'sparse' if is_sparse else 'dense'}, {noise} | {text} |", flush=True)
    print(f"\nThe least ratio is {least:.2f}.")
    return 0 if least >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
