"""Kernel machines on float32 rows, with their certificates recomputed in extended precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import estimator, kernel_features, long_gaussians, minimize, sample
from scipy import sparse
from sklearn.datasets import make_blobs

import riskmin as rm
from riskmin.hypotheses.gram import Gram
from riskmin.solvers import row_cache

ROWS = 500


@pytest.fixture(params=["streamed", "kept if wanted again", "shrunk", "cached"])
def as_if_large(request, monkeypatch, singly):
    monkeypatch.setattr("riskmin.solvers.smo._FEW_ROWS", 0)
    monkeypatch.setattr("riskmin.solvers.routes.polishing_is_cheap", lambda problem: False)
    if request.param != "cached":
        monkeypatch.setattr(row_cache, "LONG_ROWS", 0)
        monkeypatch.setattr(row_cache, "_STREAMING_INTAKE", row_cache.Intake(64, 64, True))
        monkeypatch.setattr(row_cache, "_STORING", 1e9 if request.param == "streamed" else 0)
    if request.param == "shrunk":
        monkeypatch.setattr("riskmin.solvers.smo._FULL", 0)


@pytest.fixture
def spared(monkeypatch):
    """How many rows each certificate took from float32."""
    counts, refined = [], Gram.refined

    def record(*arguments):
        product = refined(*arguments)
        counts.append(np.count_nonzero(product.errors))
        return product

    monkeypatch.setattr(Gram, "refined", record)
    return counts


def table(quirk):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 4))
    if quirk == "near copies":
        X[ROWS // 2 :] = X[: ROWS // 2] + 1e-7 * rng.normal(size=(ROWS // 2, 4))
    signal = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=ROWS)
    if quirk == "offset":
        X += 1e9
    if quirk == "outliers":
        X[1:9] += np.repeat([12, 90, 1e4, 1e30], 2)[:, None]
    return X, signal


def exact_bounds(model, X, y):
    """Return the primal and the dual of the model's own coefficients."""
    beta = np.zeros(len(y), np.longdouble)
    beta[model.support_] = model.dual_coef_[0]
    assert np.abs(beta).max() <= model.C * (1 + 1e-12) and abs(beta.sum()) <= 1e-12 * np.abs(beta).sum()
    products = long_gaussians(X, model.gamma) @ beta
    scores, half_norm = products + model.intercept_[0], beta @ products / 2
    if isinstance(model, rm.SVC):
        assert (beta * y >= 0).all()
        losses, reached = np.maximum(1 - y * scores, 0), beta @ y
    else:
        losses = np.maximum(np.abs(y - scores) - model.epsilon, 0)
        reached = beta @ y - model.epsilon * np.abs(beta).sum()
    return np.array([model.C * losses.sum() + half_norm, reached - half_norm], float) / (model.C * len(y))


CASES = {
    "plain": {},
    "offset": {},
    "near copies": {},
    "outliers": {},
    "tiny gamma": {"gamma": 1e-7, "C": 100},
    "large gamma": {"gamma": 3.0},
    "huge gamma": {"gamma": 1e5},
    "tiny C": {"C": 1e-6},
    "large C": {"C": 300},
    "huge C": {"C": 1e7, "gamma": 1.0},
    "tight": {"tol": 1e-10},
}


@pytest.mark.parametrize("quirk", CASES)
def test_the_certificate_is_that_of_exact_kernel_values(quirk, as_if_large, spared):
    (X, signal), arguments = table(quirk), {"gamma": 0.2, **CASES[quirk]}
    for model, y in ((rm.SVC(**arguments), np.sign(signal)), (rm.SVR(epsilon=0.3, **arguments), signal)):
        found = model.fit(X, y).certificate_
        assert found.status == "optimal"
        primal, dual = exact_bounds(model, X, y)
        allowed = (1e-7 if quirk == "huge C" else 1e-11) * primal
        assert abs(found.primal - primal) <= allowed and abs(found.dual - dual) <= allowed
        if quirk in ("plain", "offset", "near copies", "outliers"):
            assert spared[-1] > ROWS / 3


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "epsilon_insensitive", "pinball", "huber"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_bounds_hold_the_oracles_optimum(loss, intercept, as_if_large):
    X, y, weights = sample(loss, 70)
    model = estimator(loss, hypothesis=rm.RBF(0.4), alpha=0.01, standardize=False, fit_intercept=intercept)
    best = minimize(loss, kernel_features(X, "rbf", gamma=0.4), y, weights, l2=0.01, intercept=intercept)
    found = model.fit(X, y, weights).certificate_
    assert found.status == "optimal" and found.dual - 1e-8 <= best.objective <= found.primal + 1e-8


def test_a_row_that_only_rounding_keeps_from_the_margin_is_computed_again(as_if_large, monkeypatch):
    """Every float32 score errs as far as its bound allows, and to the side that flatters the fit."""
    X, signal = table("plain")
    y, estimate = np.sign(signal), Gram.estimate

    def flattering(*arguments):
        product = estimate(*arguments)
        slips = 0.5 * (product.errors > 0)
        return product._replace(values=product.values + y * slips, errors=product.errors + slips)

    monkeypatch.setattr(Gram, "estimate", flattering)
    with pytest.warns(match="stopped|max_iter"):
        model = rm.SVC(gamma=0.2, max_iter=100).fit(X, y)
    assert_allclose(
        [model.certificate_.primal, model.certificate_.dual], exact_bounds(model, X, y), rtol=1e-11
    )


def test_neither_threads_nor_the_container_change_a_long_fit(monkeypatch):
    X, y = make_blobs(8200, 6, centers=2, cluster_std=5, random_state=0)
    X[np.abs(X) < 4] = 0
    monkeypatch.setattr("riskmin.kernels.products._SMALL", 0)
    one, two = (rm.SVC(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert np.array_equal(one.dual_coef_, two.dual_coef_) and one.certificate_ == two.certificate_
    found = rm.SVC().fit(sparse.csr_array(X), y).certificate_
    assert found.status == "optimal" and found.dual <= one.certificate_.primal
    assert one.certificate_.dual <= found.primal


def test_pairs_that_share_rows_get_the_fits_that_they_would_get_alone(singly, monkeypatch):
    X, y = make_blobs([400, 450, 380, 420], 170, cluster_std=25, random_state=0)
    X[:3] *= 30
    monkeypatch.setattr("riskmin.solvers.routes.polishing_is_cheap", lambda problem: False)
    shared, classes, rows_in = [], [], Gram.rows_in
    monkeypatch.setattr(Gram, "rows_in", lambda *given: classes.append(rows_in(*given)) or classes[-1])
    for jobs in (1, 2):
        shared.append(rm.SVC(gamma=5e-6, n_jobs=jobs).fit(X, y))
    assert {type(each).__name__ for each in classes} == {"PairRows"}
    monkeypatch.setattr(Gram, "of_pair", lambda gram, rows, labels: gram.take(rows))
    alone = rm.SVC(gamma=5e-6).fit(X, y)
    assert all(np.array_equal(model.dual_coef_, alone.dual_coef_) for model in shared)


def test_a_search_on_wide_pairs_scores_them_as_if_they_shared_nothing(monkeypatch):
    X, y = make_blobs(120, 170, centers=3, cluster_std=25, random_state=0)
    arguments = {"hypothesis": rm.RBF(0.005), "alphas": [1e-2, 1e-3], "cv": 3, "metric": "loss"}
    shared = estimator("hinge", tuned=True, **arguments).fit(X, y)
    monkeypatch.setattr(Gram, "of_pair", lambda gram, rows, labels: gram.take(rows))
    alone = estimator("hinge", tuned=True, **arguments).fit(X, y)
    assert_allclose(shared.cv_results_["score"], alone.cv_results_["score"], rtol=1e-12)


def test_a_search_that_ends_on_small_violations_has_the_scores_of_a_tight_one():
    X, y, _ = sample("hinge", 900)
    arguments = {"hypothesis": rm.RBF(2.0), "alphas": np.geomspace(1e-2, 1e-6, 5), "cv": 3, "metric": "loss"}
    quick, tight = (estimator("hinge", tuned=True, tol=tol, **arguments).fit(X, y) for tol in (1e-4, 1e-9))
    assert_allclose(quick.cv_results_["score"], tight.cv_results_["score"], rtol=0.01)
