"""Time each route that is there for speed against the one that takes its place, on one thread.

A route that is not 1.5 times as fast on the kind of problem that it is for should be deleted.
"""

import sys
import time
import warnings
from unittest import mock

import numpy as np
from scipy import sparse
from survival import patients

import riskmin as rm
from riskmin.solvers import routes


def table(rows, columns, classes=0, stored=None):
    """Return correlated columns, or sparse ones with `stored` entries a row, and a noisy target."""
    rng = np.random.default_rng(0)
    if stored:
        X = sparse.random_array((rows, columns), density=stored / columns, rng=rng, format="csr")
        effects = rng.normal(size=(columns, max(classes, 1)))
    else:
        X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
        effects = np.zeros((columns, max(classes, 1)))
        effects[:20] = rng.normal(size=effects[:20].shape) / 3
    scores = X @ effects + rng.gumbel(size=(rows, max(classes, 1)))
    return X, scores.argmax(axis=1) if classes else scores[:, 0]


Classifier, Regressor, RBF = rm.ERMClassifierCV, rm.ERMRegressorCV, rm.RBF()
GROUPS = rm.GroupLasso(np.arange(2000) // 5)
LOW_RANK = rm.Nystroem(rm.RBF(0.05), 200)
# A route's table, or the threshold that closes it at 0; then a model, and the arguments of its `table`.
CASES = {
    "row space": (routes.SOLVERS, rm.ERMClassifier("hinge"), (400, 3000, 2)),
    "dual descent": (routes.SOLVERS, rm.ERMClassifier("hinge"), (8000, 20000, 2, 30)),
    "kernel ridge": (routes.SOLVERS, Regressor(hypothesis=RBF), (1000, 10)),
    "coordinates": (routes.STEPS, Classifier(penalty="l1", alphas=[1e-3, 3e-4]), (3000, 3000, 2, 20)),
    "conjugate gradients by class": (routes.STEPS, rm.ERMClassifier(), (8000, 100, 15)),
    "conjugate gradients": (routes.STEPS, rm.ERMClassifier(), (3000, 2500, 2, 20)),
    "kept Hessian": (routes.STEPS, Classifier(alphas=10, cv=3), (10_000, 120, 2)),
    "kept dual": (routes.PATHS, Classifier("hinge", RBF, alphas=20), (400, 10, 6)),
    "sums of products": (routes.PATHS, Regressor(penalty="l1"), (10_000, 30)),
    "active set": (routes.PATHS, Regressor(penalty="l1", alphas=100, cv=3), (300, 5000)),
    "sums of a working set": (routes.PATHS, Regressor(penalty=GROUPS, cv=3), (100, 2000)),
    "batches of alphas": (routes.PATHS, rm.ERMSurvivalCV(penalty="l1", alphas=50), (10_000, 200)),
    "screened": (routes.PATHS, Classifier(penalty="l1", alphas=40, cv=3), (200, 20_000, 2)),
    "low rank by rows": ("LOW_RANK_ROWS", Classifier("hinge", LOW_RANK, alphas=10, cv=3), (2000, 10, 2)),
}


def closed(name, among):
    """Return the context in which a route is never taken."""
    if isinstance(among, str):
        return mock.patch.object(routes, among, 0)
    return mock.patch.dict(among, {key: route for key, route in among.items() if key != name}, clear=True)


def seconds(model, X, y):
    times = []
    while len(times) < 2 or (len(times) < 9 and sum(times) < 1):
        start = time.process_time()
        model.set_params(n_jobs=1).fit(X, y)
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Route | Rows × columns | Seconds | Gain |\n|---|---|--:|--:|")
    for name in sys.argv[1:] or CASES:
        among, model, shape = CASES[name]
        X, y = patients(shape[0])[:2] if isinstance(model, rm.ERMSurvivalCV) else table(*shape)
        taken = seconds(model, X, y)
        with closed(name, among):
            left = seconds(model, X, y)
        print(f"| {name} | {shape[0]:,} × {shape[1]:,} | {taken:.2g} | {left / taken:.1f}× |", flush=True)
