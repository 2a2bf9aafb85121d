"""Many classes, many targets, and a loss of the user's own."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import BINARY, estimator, sample, scores
from scipy import special

import riskmin as rm


@pytest.mark.parametrize("hypothesis", ["linear", "rbf"])
@pytest.mark.parametrize("loss", BINARY)
def test_predict_is_the_argmax_of_the_scores_and_the_probabilities(loss, hypothesis):
    rng = np.random.default_rng(0)
    X, y, new = (
        rng.normal(size=(30, 2)),
        np.arange(30) % 5,
        rng.normal(size=(500, 2)) * np.geomspace(1, 1e4, 500)[:, None],
    )
    model = estimator(loss, hypothesis=hypothesis, alpha=1e-3)
    assert hasattr(model, "predict_proba") == (loss in ("logistic", "probit"))
    labels = model.fit(X, y).predict(new)
    assert np.array_equal(labels, model.decision_function(new).argmax(axis=1))
    if loss in ("logistic", "probit"):
        assert np.array_equal(labels, model.predict_proba(new).argmax(axis=1))
        assert_allclose(model.predict_proba(new).sum(axis=1), 1)
    else:
        assert not hasattr(model, "predict_proba")


def test_tied_votes_give_one_decision():
    model = rm.SVC(kernel="linear", C=100).fit(
        [(0, 0), (1, 3), (4, 0), (5, 1), (2, 5), (6, 4)], list("AABBCC")
    )
    tied = model.decision_function([(3.2, 3.1)])[0]
    assert np.round(tied).tolist() == [1, 1, 1]
    assert model.predict([(3.2, 3.1)])[0] == "ABC"[tied.argmax()]


@pytest.mark.parametrize("loss", BINARY[1:])
def test_one_against_one_is_each_pair_at_the_same_cost(loss):
    X, y, _ = sample("multinomial")
    model = estimator(loss, standardize=False).fit(X, y)
    for coefficients, pair in zip(model.coef_, itertools.combinations(range(3), 2), strict=True):
        rows = np.isin(y, pair)
        assert_allclose(
            coefficients, estimator(loss, standardize=False).fit(X[rows], y[rows]).coef_[0], atol=1e-6
        )


@pytest.mark.parametrize(
    ("hypothesis", "penalty"),
    [("linear", "l1"), ("linear", None), ("rbf", "l2"), ("spline", "l2"), ("nystroem", "l2")],
)
def test_a_matrix_y_is_one_fit_for_each_column(hypothesis, penalty):
    X, y, weights = sample("squared")
    Y, model = np.column_stack([y, y**2]), rm.ERMRegressor(hypothesis=hypothesis, penalty=penalty)
    apart = np.column_stack([model.fit(X, each, weights).predict(X) for each in Y.T])
    assert_allclose(model.fit(X, Y, weights).predict(X), apart, atol=1e-6)
    assert model.intercept_.shape == (2,)
    assert hypothesis != "linear" or model.coef_.shape == (2, 3)
    assert model.fit(X, Y[:, :1]).predict(X).shape == (60, 1)
    for cv in (3, "loo"):
        tuned = rm.ERMRegressorCV(hypothesis=hypothesis, penalty=penalty, alphas=[0.1], cv=cv, tol=1e-10)
        apart = np.mean([tuned.fit(X[:20], each[:20]).cv_results_["score"] for each in Y.T], axis=0)
        assert_allclose(tuned.fit(X[:20], Y[:20]).cv_results_["score"], apart, rtol=1e-6)


def test_the_table_of_coefficients():
    X, y, weights = sample("squared")
    model = rm.ERMRegressor().fit(X * [1, 10, 100], y, weights)
    table = model.coef_table()
    assert table["name"].tolist() == ["x0", "x1", "x2"]
    assert_allclose(table["coefficient"], model.coef_)
    deviations = np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0))) * [1, 10, 100]
    assert_allclose(table["standardized"], model.coef_ * deviations)


class OwnLogit(rm.Loss):
    task = "classification"

    def value(self, y, f):
        return np.logaddexp(0, -y * f)

    def derivatives(self, y, f):
        return -y * special.expit(-y * f), special.expit(f) * special.expit(-f)


class OwnSquares(rm.Loss):
    def value(self, y, f):
        return (f - y) ** 2 / 2

    def derivatives(self, y, f):
        return f - y, np.ones_like(f)

    def conjugate(self, y, u):
        return y * u + u * u / 2


@pytest.mark.parametrize(
    ("hypothesis", "penalty"),
    [
        *(("linear", penalty) for penalty in (None, "l1", "l2", "elasticnet")),
        *((kind, "l2") for kind in ("rbf", "poly", "laplacian", "precomputed", "nystroem")),
        ("spline", rm.Roughness()),
    ],
)
@pytest.mark.parametrize(
    ("own", "loss", "status"), [(OwnLogit(), "logistic", "stationary"), (OwnSquares(), "squared", "optimal")]
)
def test_a_users_loss_fits_and_tunes_like_the_built_in_one(own, loss, status, hypothesis, penalty):
    X, y, weights = sample(loss, 40)
    X = X @ X.T if hypothesis == "precomputed" else X
    for tuned, extra in ((False, {}), (True, {"alphas": [1, 0.1, 0.01], "cv": 2})):
        built_in = estimator(loss, tuned, hypothesis=hypothesis, penalty=penalty, tol=1e-8, **extra)
        expected = scores(built_in.fit(X, y, weights), X)
        model = built_in.set_params(loss=own).fit(X, y, weights)
        assert_allclose(scores(model, X), expected, atol=1e-4)
        assert model.certificate_.status == status


def test_a_users_loss_can_be_assessed():
    X, y, _ = sample("logistic")
    results = [
        rm.assess(rm.ERMClassifierCV(loss, alphas=3), X, y, method="holdout", metric="loss").estimate
        for loss in (OwnLogit(), "logistic")
    ]
    assert_allclose(*results, rtol=1e-6)
