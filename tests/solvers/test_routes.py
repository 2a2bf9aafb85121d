"""Each route is reached by a real problem, and ends within a bounded number of steps.

Every solver looks at its limits once a step, so those looks are what is counted.
"""

import sys
from collections import Counter

import numpy as np
import pytest
from oracles import estimator, sample, target
from scipy import sparse

import riskmin as rm


def text_like(loss, rows, columns, stored=20):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=stored / columns, rng=rng, format="csr")
    return X, target(loss, X @ rng.normal(size=columns), rng)


def dense(loss, rows, columns):
    return sample(loss, rows, columns)[:2]


def collinear(loss, rows, columns):
    X, y = dense(loss, rows, columns)
    return np.column_stack([X, X[:, 0] + X[:, 1]]), y


def many_classes(loss, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, np.argmax(X[:, :12] + rng.gumbel(size=(rows, 12)), axis=1)


ONE, TUNED = False, True
INDEFINITE = rm.Polynomial(2, 0.2, -0.2)
PAIRS = rm.GroupLasso(np.arange(400) // 2)
# The function that marks the route: the loss, its rows and their shape, the estimator, and the most steps.
ROUTES = {
    "dense_step": ("logistic", dense, (500, 20), ONE, {}, 11),
    "updated_step": ("logistic", dense, (8000, 60), ONE, {}, 11),
    "diagonal": ("logistic", text_like, (500, 3200), ONE, {}, 24),
    "kronecker": ("multinomial", many_classes, (4000, 100), ONE, {}, 17),
    "coordinate_step": (
        "logistic",
        text_like,
        (2000, 900),
        TUNED,
        {"penalty": "l1", "alphas": [1e-3, 2e-4]},
        51,
    ),
    "multipliers": ("hinge", dense, (500, 10), ONE, {}, 81),
    "row_space": ("hinge", dense, (60, 400), ONE, {}, 4),
    "dual_descent": ("hinge", text_like, (3200, 3000), ONE, {}, 27),
    "_sample_has_full_rank": ("logistic", dense, (2000, 5), ONE, {"penalty": None}, 11),
    "_least_norm": ("logistic", collinear, (200, 5), ONE, {"penalty": None}, 11),
    "iterative_least_squares": ("squared", text_like, (4000, 9000), ONE, {"penalty": None}, 121),
    "smo": ("hinge", dense, (500, 5), ONE, {"hypothesis": "rbf"}, 14),
    "kernel_newton": ("logistic", dense, (300, 5), ONE, {"hypothesis": "rbf"}, 33),
    "kernel_ridge": ("squared", dense, (300, 5), TUNED, {"hypothesis": rm.RBF(0.2)}, 56),
    "indefinite_newton": ("logistic", dense, (30, 3), ONE, {"hypothesis": INDEFINITE, "alpha": 0.5}, 11),
    "firth": ("logistic", dense, (60, 3), ONE, {"penalty": rm.Firth()}, 9),
    "Path.advance": ("logistic", dense, (300, 5), TUNED, {}, 86),
    "DualPath.advance": ("hinge", dense, (300, 5), TUNED, {"hypothesis": rm.RBF(0.2)}, 12),
    "ScreenedPath.advance": ("logistic", dense, (80, 1500), TUNED, {"penalty": "l1", "alphas": 20}, 139),
    "SquaresPath.advance": ("squared", dense, (500, 20), TUNED, {"penalty": "l1"}, 5),
    "WideLassoPath.advance": ("squared", dense, (50, 2500), TUNED, {"penalty": "l1"}, 20),
    "WideSquaresPath.advance": ("squared", dense, (50, 400), TUNED, {"penalty": PAIRS}, 420),
    "on_rows": ("hinge", dense, (200, 5), TUNED, {"hypothesis": rm.Nystroem(rm.RBF(0.2), 30)}, 76),
    "hat_of": ("squared", dense, (200, 5), TUNED, {"cv": "loo"}, 7),
    "_refits": ("hinge", dense, (60, 3), TUNED, {"hypothesis": rm.RBF(0.2), "cv": "loo", "alphas": 3}, 185),
}


def calls_of(work):
    calls = Counter()

    def count(frame, event, argument):
        if event == "call":
            calls[frame.f_code.co_qualname] += 1

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("route", ROUTES)
def test_the_route_is_reached_and_ends_in_few_steps(route, singly):
    loss, rows, shape, tuned, arguments, most = ROUTES[route]
    model = estimator(loss, tuned, n_jobs=1, **({"cv": 2} if tuned else {}) | arguments)
    X, y = rows(loss, *shape)
    model.fit(X, y)  # Compiling under the profiler would be slow.
    calls = calls_of(lambda: model.fit(X, y))
    assert calls[route] > 0
    assert model.certificate_.status != "stopped"
    assert calls["Stop.expired"] <= most


@pytest.mark.parametrize(
    ("loss", "penalty", "strength"),
    [
        ("logistic", "l1", 1),
        ("logistic", "elasticnet", 30),
        ("poisson", rm.GroupLasso([0, 0, 1, 1, 2, 2]), 1),
    ],
)
def test_batches_of_alphas_score_as_single_fits_do(loss, penalty, strength, monkeypatch):
    monkeypatch.setattr("riskmin.solvers.routes.UNCACHED", 0)
    rng = np.random.default_rng(0)
    X, alphas = rng.normal(size=(400, 6)), np.geomspace(0.5, 1e-3, 24)
    y = rng.poisson(np.exp(X[:, 0])) if loss == "poisson" else strength * X[:, 0] > rng.logistic(size=400)
    how = {"penalty": penalty, "standardize": False}
    folds = [(np.arange(300), np.arange(300, 400))]
    search = estimator(loss, True, alphas=alphas, cv=folds, **how).fit(X, y)
    for index in (5, 13, 22):
        single = estimator(loss, alpha=alphas[index], **how).fit(X[:300], y[:300])
        held_out = single._row_losses(X[300:], y[300:]).mean()
        assert search.cv_results_["score"][index] == pytest.approx(held_out, rel=0.01)
