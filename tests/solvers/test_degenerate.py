"""Collinear columns, repeated rows and separated classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import BINARY, LOSSES, assert_certified, estimator, kernel_features, minimize, sample, scores
from scipy import sparse

import riskmin as rm


@pytest.mark.parametrize("loss", LOSSES)
def test_collinear_columns_reach_the_optimum_of_the_independent_ones(loss):
    X, y, _ = sample(loss, 61, 2)
    X[:, 1] = X[:, 1] > 0
    doubled = np.column_stack([X, 1 - X[:, 1], 1e6 * X[:, 0]])
    model = estimator(loss, penalty=None, standardize=False).fit(doubled, y)
    assert_certified(model, minimize(loss, X, y))
    assert_allclose(model._row_losses(doubled, y).mean(), model.certificate_.primal)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(30, 8, 4), (12, 90, 12), (1, 3, 1)])
def test_rank_deficient_least_squares_has_the_least_norm(shape, intercept, container):
    rows, columns, rank = shape
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)), rng.normal(size=rows)
    model = rm.ERMRegressor(penalty=None, standardize=False, fit_intercept=intercept).fit(container(X), y)
    expected = np.linalg.pinv(X - intercept * X.mean(axis=0), 1e-10) @ (y - intercept * y.mean())
    assert_allclose(model.coef_, expected, atol=1e-10)
    assert model.certificate_.status == "optimal"


def test_repeated_rows_in_the_small_case():
    model = rm.SVC(kernel="linear", C=10).fit([[0], [0], [2], [2]], [0, 0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, -1])


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian", "spline", "nystroem"])
@pytest.mark.parametrize("loss", BINARY)
def test_one_point_with_both_labels(loss, kernel):
    model = estimator(loss, hypothesis=kernel).fit([[1.0], [1.0]], [0, 1])
    assert_allclose(scores(model, [[1.0], [5.0]]), 0, atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_many_ties_and_repeats(loss):
    X, y, _ = sample(loss, 80, 2)
    X, y = np.sign(np.round(X)), np.ceil(y)
    for hypothesis, features in (("linear", X), (rm.RBF(1.0), kernel_features(X, "rbf", gamma=1))):
        model = estimator(loss, hypothesis=hypothesis, alpha=1e-3, standardize=False, tol=1e-9).fit(X, y)
        assert_certified(model, minimize(loss, features, y, l2=1e-3))


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-8, 0), (1e8, 0), (1, 1e9)])
@pytest.mark.parametrize("loss", ["logistic", "probit"])
def test_separation_is_found_at_any_scale(loss, unit, offset):
    model = estimator(loss, penalty=None, standardize=False)
    for x, y, rows in (
        ([-2, -1, 1, 2], [0, 0, 1, 1], [0, 1, 2, 3]),
        ([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 1, 1], [4, 5]),
    ):
        with pytest.raises(rm.SeparationError, match="Firth") as caught:
            model.fit(pd.DataFrame({"x": unit * np.array(x) + offset}), y)
        assert (caught.value.columns, caught.value.rows) == (["x"], rows)
    overlapping = unit * np.array([[-9], [-2], [0.001], [0], [2], [9]]) + offset
    assert model.fit(overlapping, [0, 0, 0, 1, 1, 1]).certificate_.status == "optimal"


def test_other_kinds_of_separation():
    X, y, _ = sample("multinomial")
    free_first = rm.ElasticNet(factors=[0, 1, 1, 1])
    for model, target in (
        (rm.ERMClassifier(penalty=None), y),
        (rm.ERMClassifier("probit", penalty=None), y),
        (rm.ERMClassifier(alpha=0), y == 0),
        (rm.ERMClassifier(penalty=free_first), y == 0),
        (rm.ERMClassifierCV(penalty=free_first, alphas=3), y == 0),
        (rm.ERMRegressor("poisson", penalty=None), y),
    ):
        with pytest.raises(rm.SeparationError) as caught:
            model.fit(np.column_stack([(y == 0) & (X[:, 1] > 0), X]), target)
        assert caught.value.columns == [0]


def test_firth_matches_logistf_on_separated_classes():
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    model = rm.ERMClassifier(penalty=rm.Firth()).fit(X[:100, :2], y[:100])
    assert_allclose(
        [*model.intercept_, *model.coef_[0]], [-24.50825193, 9.731779625, -8.897053638], rtol=1e-8
    )
    assert model.certificate_.status == "stationary"


@pytest.mark.parametrize("loss", ["squared", "logistic", "pinball", "poisson"])
def test_columns_that_only_the_rounding_of_an_offset_tells_apart(loss):
    X, y, _ = sample(loss, 61, 2)
    far = np.column_stack([X, 2 * X[:, 0]]) + 1e6
    model = estimator(loss, penalty=None).fit(far, y)
    assert_allclose(scores(model, far), minimize(loss, X, y).scores, atol=1e-4)


def test_a_path_that_ends_at_zero_keeps_its_penalty_until_then():
    X, y, _ = sample("logistic")
    X = X[:, [0, 0, 1]]
    path = rm.ERMClassifierCV(alphas=[1.0, 0], tol=1e-10).fit(X, y).coef_path_
    assert_allclose(path, [rm.ERMClassifier(alpha=alpha).fit(X, y).coef_[0] for alpha in (1.0, 0)], atol=1e-4)


def test_the_epsilon_insensitive_dual_stays_balanced():
    X, y, _ = sample("epsilon_insensitive", 15, 2, seed=5)
    for row in (6, 9):
        weights = np.random.default_rng(0).uniform(0.5, 2, 15)
        cost = 1 / (0.3 * weights.sum())
        weights[row] = 0
        assert abs(rm.SVR(gamma=0.3, epsilon=0.3, C=cost).fit(X, y, weights).dual_coef_.sum()) < 1e-12
