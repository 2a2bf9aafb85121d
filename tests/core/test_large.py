"""Wide designs, low-rank kernels and tight memory take other code, and must give the same answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import LOSSES, assert_certified, estimator, minimize, sample, scores
from scipy import sparse
from sklearn.linear_model import ElasticNetCV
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
