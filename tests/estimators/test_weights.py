"""A weight of k is k copies of the row, everywhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import BINARY, LOSSES, estimator, sample, scores

import riskmin as rm


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("hypothesis", ["linear", "rbf", "poly", "spline"])
@pytest.mark.parametrize("loss", LOSSES)
def test_weights_are_copies(loss, hypothesis, standardize):
    X, y, weights = sample(loss, 30, 2)
    weights[:3], X[0] = 0, 1e6
    copies = np.repeat(np.arange(30), weights.astype(int))
    model = estimator(loss, hypothesis=hypothesis, standardize=standardize)
    assert_allclose(
        scores(model.fit(X, y, weights), X[1:]), scores(model.fit(X[copies], y[copies]), X[1:]), atol=1e-5
    )


def test_the_default_gamma_counts_copies():
    x, y, weights = np.array([[0], [1], [2], [3], [10]]), np.array([0, 1, 0, 1, 1]), [5, 1, 1, 1, 1]
    repeated = rm.SVC().fit(x.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(
        rm.SVC().fit(x, y, weights).decision_function(x), repeated.decision_function(x), atol=1e-8
    )


@pytest.mark.parametrize(("hypothesis", "penalty"), [("linear", "l1"), ("linear", "l2"), ("rbf", "l2")])
@pytest.mark.parametrize("loss", ["squared", "logistic", "huber"])
def test_the_grid_and_the_scores_count_copies(loss, hypothesis, penalty):
    X, y, weights = sample(loss, 30, 2)
    copies = np.repeat(np.arange(30), weights.astype(int))

    def results(rows, weights):
        folds = [(np.flatnonzero(rows % 2 != side), np.flatnonzero(rows % 2 == side)) for side in (0, 1)]
        model = estimator(loss, True, hypothesis=hypothesis, penalty=penalty, alphas=3, cv=folds, tol=1e-11)
        return model.fit(X[rows], y[rows], weights).cv_results_

    weighted, repeated = results(np.arange(30), weights), results(copies, None)
    assert_allclose(weighted["alpha"], repeated["alpha"], rtol=1e-9)
    assert_allclose(weighted["score"], repeated["score"], rtol=1e-3)


@pytest.mark.parametrize(
    "model", [rm.SVC(C=10), rm.SVC(kernel="linear"), *(estimator(loss) for loss in BINARY)]
)
def test_a_class_without_weight_is_no_class(model):
    x = np.array([[0], [1], [5], [6], [10], [11]])
    model.fit(x, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert model.predict(x[2:]).tolist() == list("bbcc")
    if isinstance(model, rm.SVC):
        assert model.support_.min() >= 2
        assert np.array_equal(model.support_vectors_, x[model.support_])


@pytest.mark.parametrize("hypothesis", ["linear", "rbf"])
@pytest.mark.parametrize("loss", [*BINARY, "multinomial"])
def test_class_weight_multiplies_the_weights(loss, hypothesis):
    X, y, weights = sample(loss)
    totals = np.bincount(y, weights)
    for given, factors in (({1: 3.0}, np.where(y == 1, 3, 1)), ("balanced", (totals.mean() / totals)[y])):
        by_class = estimator(loss, hypothesis=hypothesis, class_weight=given).fit(X, y, weights)
        by_row = estimator(loss, hypothesis=hypothesis).fit(X, y, weights * factors)
        assert_allclose(scores(by_class, X), scores(by_row, X), atol=1e-7)


@pytest.mark.parametrize(("metric", "expected"), [("mse", 10), ("mae", 1), ("loss", 5)])
def test_held_out_scores_are_weighted(metric, expected):
    model = rm.ERMRegressorCV(alphas=[1.0], cv=[([0, 1], [2, 3])], metric=metric)
    model.fit([[0], [1], [2], [3]], [0, 0, 0, 10], [1, 1, 9, 1])
    assert_allclose(model.cv_results_["score"], expected)


@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_rows_without_weight_are_dropped_before_splitting(loss):
    X, y, weights = sample(loss, 40)
    weights[::3] = 0
    kept, model = weights > 0, estimator(loss, True, alphas=4)
    expected = model.fit(X[kept], y[kept], weights[kept]).cv_results_["score"]
    assert np.array_equal(model.fit(X, y, weights).cv_results_["score"], expected)
