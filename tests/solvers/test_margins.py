"""Hard margins and slack budgets, against their own statements in CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import kernel_features, sample
from scipy import sparse
from sklearn.datasets import load_iris

import riskmin as rm

KERNELS = {"linear": {}, "rbf": {"gamma": 1.0}, "poly": {"gamma": 1.0, "degree": 2, "coef0": 1.0}}
IRIS = load_iris(return_X_y=True)


def widest_margin(features, y, weights, budget):
    w, b = cp.Variable(features.shape[1]), cp.Variable()
    margins = cp.multiply(2 * y - 1, features @ w + b)
    limit = weights @ cp.pos(1 - margins) <= budget if budget else margins >= 1
    return 1 / cp.Problem(cp.Minimize(cp.norm(w)), [limit]).solve("CLARABEL")


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-7, 0), (1e7, 0), (1, 1e6)])
def test_the_maximal_margin_of_the_irises(unit, offset):
    for arguments in ({"C": np.inf}, {"budget": 0}):
        model = rm.SVC(kernel="linear", **arguments).fit(IRIS[0][:100] * unit + offset, IRIS[1][:100])
        assert_allclose(model.margin_ / unit, 0.8175557693, rtol=1e-8)
        assert model.support_.tolist() == [23, 41, 98]
        assert np.inf == model.C_ and model.budget_ < 1e-8


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", range(3))
def test_the_hard_margin(kernel, seed):
    X, _, weights = sample("hinge", 30, 2, seed)
    y = (X[:, 0] + X[:, 1] > 0.3).astype(int)
    model = rm.SVC(kernel=kernel, C=np.inf, **KERNELS[kernel]).fit(X, y, weights)
    assert_allclose(
        model.margin_, widest_margin(kernel_features(X, kernel, **KERNELS[kernel]), y, weights, 0), rtol=1e-5
    )
    assert_allclose(((2 * y - 1) * model.decision_function(X)).min(), 1, atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("share", [0.8, 0.97])
def test_a_budget_is_met_exactly_with_the_widest_margin(kernel, share):
    X, y, weights = sample("hinge", 40, 2, seed=1)
    X[:, 0] += y
    budget = share * 2 * np.bincount(y, weights).min()
    model = rm.SVC(kernel=kernel, budget=budget, **KERNELS[kernel]).fit(X, y, weights)
    features = kernel_features(X, kernel, **KERNELS[kernel])
    assert_allclose(model.margin_, widest_margin(features, y, weights, budget), rtol=1e-5)
    assert_allclose(model.slack_, np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)), atol=1e-8)
    assert_allclose([model.budget_, weights @ model.slack_], budget, rtol=1e-8)


@pytest.mark.parametrize("budget", [-1, 0, 5.59, 100, 1e6])
def test_a_budget_outside_the_range_is_told_the_range(budget):
    with pytest.raises(rm.RiskminError, match=r"from 5\.6 .* 100 "):
        rm.SVC(kernel="linear", budget=budget).fit(IRIS[0][50:], IRIS[1][50:])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("arguments", "x", "y"),
    [
        ({"kernel": "linear"}, [0, 1, 2], [0, 1, 0]),
        ({"kernel": "linear"}, [0, 1, 1, 2], [0, 0, 1, 1]),
        ({"kernel": "linear"}, [0, 1, 2, 3, 9], [0, 1, 0, 1, 2]),
        ({"kernel": "poly", "degree": 2, "coef0": 1}, [0, 1, 2, 3], [0, 1, 0, 1]),
        ({"kernel": "rbf"}, [0, 1, 1], [0, 1, 0]),
        ({"kernel": "rbf"}, [0, 1, 1 + 1e-9], [0, 1, 0]),
        ({"kernel": "rbf"}, np.arange(60.0), np.arange(60) % 2),
    ],
)
def test_no_hard_margin(arguments, x, y, container):
    with pytest.raises(rm.NotSeparableError, match="finite C"):
        rm.SVC(C=np.inf, **arguments).fit(container(np.array(x, float)[:, None]), y)


@pytest.mark.parametrize("hypothesis", ["linear", "rbf"])
def test_every_two_class_svm_reports_its_margin(hypothesis):
    X, y, _ = sample("hinge")
    model = rm.ERMClassifierCV("hinge", hypothesis, alphas=[0.05], standardize=False).fit(X, y)
    assert_allclose(model.C_, 1 / (0.05 * 60))
    assert_allclose(model.certificate_.primal, model.budget_ / 60 + 0.05 / (2 * model.margin_**2))
    assert set(np.flatnonzero(model.slack_ > 1e-6)) <= set(model.support_)
    assert np.all((2 * y - 1)[model.support_] * model.decision_function(X)[model.support_] < 1 + 1e-6)
