"""Wide designs, low-rank kernels and tight memory take other code, and must give the same answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import LOSSES, assert_certified, estimator, minimize, sample, scores
from scipy import sparse
from sklearn.linear_model import ElasticNetCV, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import riskmin as rm


@pytest.mark.parametrize("stored", [True, False], ids=["stored", "tiled"])
@pytest.mark.parametrize("loss", LOSSES)
def test_nystroem_at_full_rank_is_the_exact_kernel(loss, stored, monkeypatch):
    if not stored:
        monkeypatch.setattr("riskmin.hypotheses.nystroem._STORED_VALUES", 0)
    X, y, weights = sample(loss, 31)
    for tuned, extra in (
        (False, {"alpha": 0.01}),
        (True, {"alphas": [0.1, 0.01], "cv": 2, "metric": "loss"}),
    ):
        exact, low_rank = (
            estimator(loss, tuned, hypothesis=hypothesis, tol=1e-10, **extra).fit(X, y, weights)
            for hypothesis in (rm.RBF(0.5), rm.Nystroem(rm.RBF(0.5), 31))
        )
        assert_allclose(scores(low_rank, X + 0.1), scores(exact, X + 0.1), atol=1e-4)
        assert "low-rank" in low_rank.certificate_.assumes
    assert_allclose(low_rank.cv_results_["score"], exact.cv_results_["score"], rtol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "pinball", "squared", "multinomial"])
def test_a_tiny_kernel_memory_changes_nothing(loss, monkeypatch):
    X, y, weights = sample(loss, 300)
    single = estimator(loss, hypothesis="rbf", tol=1e-9)
    tuned = estimator(
        loss, True, hypothesis=[rm.RBF(0.1), rm.RBF(1.0)], alphas=[0.1, 0.01], cv=2, metric="loss", tol=1e-9
    )

    def results():
        return scores(single.fit(X, y, weights), X), tuned.fit(X, y, weights).cv_results_["score"]

    roomy = results()
    monkeypatch.setattr("riskmin.hypotheses.gram.KERNEL_MEMORY", 2**14)
    for found, expected in zip(results(), roomy, strict=True):
        assert_allclose(found, expected, atol=5e-4)


@pytest.mark.parametrize(
    ("penalty", "l1", "l2"), [("l1", 0.03, 0), ("elasticnet", 0.015, 0.015), ("l2", 0, 0.03)]
)
@pytest.mark.parametrize("loss", LOSSES)
def test_wide_fits_reach_the_oracles_optimum(loss, penalty, l1, l2):
    X, y, weights = sample(loss, 30, 3200 if penalty == "l2" else 310, density=0.1)
    # Under a ridge the solution lies in the span of the rows.
    optimum = minimize(loss, np.linalg.qr(X.T, mode="r").T if penalty == "l2" else X, y, weights, l1, l2)
    for rows in (X, sparse.csr_array(X)):
        for tol in (1e-4, 1e-9):
            model = estimator(loss, penalty=penalty, alpha=0.03, standardize=False, tol=tol).fit(
                rows, y, weights
            )
            assert_certified(model, optimum, max(tol, 1e-6))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("shape", "l1_ratio"), [((50, 2500), 1), ((50, 700), 0.5), ((50, 700), 0.05), ((400, 330), 1)]
)
def test_wide_paths_match_scikit_learn(shape, l1_ratio, container):
    X, y, weights = sample("squared", *shape, density=0.4)
    shared = {"alphas": np.geomspace(0.3, 0.03, 15) / l1_ratio, "cv": KFold(3), "tol": 1e-9}
    peer = ElasticNetCV(l1_ratio=l1_ratio, max_iter=100000, **shared).fit(X, y, weights)
    model = rm.ERMRegressorCV(penalty=rm.ElasticNet(l1_ratio=l1_ratio), standardize=False, **shared)
    model.fit(container(X), y, weights)
    assert_allclose(model.cv_results_["score"], peer.mse_path_.mean(axis=1), rtol=1e-4)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "hinge"])
def test_wide_searches_agree_dense_and_sparse(loss, penalty):
    X, y, _ = sample(loss, 60, 1200, density=0.3)
    model = estimator(
        loss, True, penalty=penalty, alphas=[0.1, 0.05], cv=2, metric="loss", standardize=True, tol=1e-8
    )
    dense = model.fit(X, y).cv_results_["score"]
    assert_allclose(model.fit(sparse.csr_array(X), y).cv_results_["score"], dense, rtol=1e-3)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_many_classes_on_correlated_columns_match_scikit_learn(intercept, container):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(400, 4))
    X = hidden @ rng.normal(size=(4, 60)) + 0.05 * rng.normal(size=(400, 60))
    X[:, 5], X[:, 6] = 3.0, X[:, 7]
    y, weights = (
        np.argmax(hidden @ rng.normal(size=(4, 12)) + rng.gumbel(size=(400, 12)), axis=1),
        rng.integers(1, 4, 400),
    )
    alphas, folds = [0.1, 0.01], list(KFold(2).split(X))
    model = rm.ERMClassifierCV(alphas=alphas, cv=folds, standardize=False, fit_intercept=intercept, tol=1e-8)
    model.fit(container(X), y, weights)

    def peer(alpha, rows):
        cost = 1 / (alpha * weights[rows].sum())
        settings = {"solver": "newton-cg", "tol": 1e-10, "fit_intercept": intercept}
        return LogisticRegression(C=cost, **settings).fit(X[rows], y[rows], weights[rows])

    expected = [
        [
            log_loss(y[test], peer(alpha, train).predict_proba(X[test]), sample_weight=weights[test])
            for train, test in folds
        ]
        for alpha in alphas
    ]
    assert_allclose(model.cv_results_["score"], np.mean(expected, axis=1), rtol=1e-3)
    assert_allclose(model.predict_proba(X), peer(model.alpha_, slice(None)).predict_proba(X), atol=1e-3)


def test_many_classes_are_tuned_on_a_sample_and_fitted_on_all_rows(monkeypatch):
    monkeypatch.setattr("riskmin.selection.sampling._LINEAR_WORK", 1)
    monkeypatch.setattr("riskmin.selection.sampling._FEWEST_ROWS", 100)
    X, y, _ = sample("multinomial", 400)
    tuned = rm.ERMClassifierCV().fit(X + 50, y)
    assert any("linear model was tuned on 10" in note for note in tuned.notes_)
    assert_allclose(tuned.coef_, rm.ERMClassifier(alpha=tuned.alpha_).fit(X + 50, y).coef_, atol=1e-5)
    assert tuned.coef_path_.shape == (len(tuned.alphas_), 3, 3)
    for whole in (rm.ERMClassifierCV(alphas=5), rm.ERMClassifierCV(penalty="l1")):
        assert not any("tuned on" in note for note in whole.fit(X, y).notes_)


@pytest.mark.parametrize("loss", ["hinge", "pinball", "huber"])
def test_a_low_rank_kernel_has_the_same_scores_by_rows_and_by_features(loss, monkeypatch):
    X, y, weights = sample(loss, 90)
    hypothesis = rm.Nystroem(rm.RBF(0.5), 10)
    model = estimator(loss, True, hypothesis=hypothesis, alphas=[0.1, 0.01], cv=2, metric="loss", tol=1e-10)
    by_rows = model.fit(X, y, weights).cv_results_["score"]
    monkeypatch.setattr("riskmin.selection.learner.Learner.for_tuning", lambda learner: learner)
    assert_allclose(by_rows, model.fit(X, y, weights).cv_results_["score"], rtol=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "huber"])
def test_a_screened_path_passes_through_the_single_fits(loss):
    X, y, _ = sample(loss, 80, 1500, density=0.3)
    shared = {"penalty": "l1", "standardize": False, "tol": 1e-9}
    tuned = estimator(loss, True, alphas=np.geomspace(0.1, 0.02, 20), cv=2, **shared).fit(
        sparse.csr_array(X), y
    )
    for index in (7, 13, 19):
        single = estimator(loss, alpha=tuned.alphas_[index], **shared).fit(X, y)
        assert_allclose(tuned.coef_path_[index], np.ravel(single.coef_), atol=2e-3)


@pytest.mark.parametrize("memory", [2**30, 2**19], ids=["roomy", "tight"])
@pytest.mark.parametrize("loss", ["hinge", "epsilon_insensitive", "huber"])
def test_the_ways_of_a_long_kernel_matrix_change_nothing(loss, memory, monkeypatch):
    X, y, weights = sample(loss, 900)
    expected = estimator(loss, hypothesis="rbf", tol=1e-9).fit(X, y, weights)
    monkeypatch.setattr("riskmin.solvers.row_cache.LONG_ROWS", 0)
    monkeypatch.setattr("riskmin.hypotheses.gram._MIRRORED_ROWS", 1)
    monkeypatch.setattr("riskmin.hypotheses.gram.KERNEL_MEMORY", memory)
    monkeypatch.setattr("riskmin.kernels.tiles._SIDE", 128)
    monkeypatch.setattr("riskmin.solvers.routes.polishing_is_cheap", lambda problem: False)
    model = estimator(loss, hypothesis="rbf").fit(X, y, weights)
    found = model.certificate_
    assert found.status == "optimal" and found.dual <= expected.certificate_.primal <= found.primal * (
        1 + 1e-8
    )
    assert_allclose(scores(model, X), scores(expected, X), atol=0.1)
