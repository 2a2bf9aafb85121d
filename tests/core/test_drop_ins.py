"""`SVC`, `SVR` and `LassoCV` give scikit-learn's attributes, in its shapes and signs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import sample
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import ShuffleSplit

import riskmin as rm

KERNELS = [
    {},
    {"gamma": "auto", "C": 5},
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 2, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.02},
    {"kernel": "precomputed"},
    {"kernel": laplacian_kernel},
]
PAIRS = [(rm.SVC, svm.SVC), (rm.SVR, svm.SVR), (rm.LassoCV, linear_model.LassoCV)]


def assert_alike(ours, theirs, tolerance):
    for name in dir(theirs):
        if name.endswith("_") and not name.startswith(("_", "prob")) and hasattr(theirs, name):
            found, expected = getattr(ours, name), getattr(theirs, name)
            assert (np.shape(found), sparse.issparse(found)) == (
                np.shape(expected),
                sparse.issparse(expected),
            ), name
            if sparse.issparse(expected):
                found, expected = found.toarray(), expected.toarray()
            if name not in ("n_iter_", "dual_gap_"):
                assert_allclose(found, expected, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_the_arguments_and_their_defaults(ours, theirs):
    expected = theirs().get_params()
    if "probability" in expected:
        expected["probability"] = False
    assert {name: ours().get_params()[name] for name in expected} == expected


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("arguments", KERNELS)
def test_support_vector_machines(arguments, classes):
    X, y, _ = sample("squared", 50, seed=2, density=0.9)
    y = np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1] ** 1.2)) if classes else y
    kernel = arguments.get("kernel")
    X = laplacian_kernel(X) if kernel == "precomputed" else X + (X != 0) * 0.5
    extra = {"class_weight": {0: 0.77, 1: 1.31}, "break_ties": True} if classes else {"epsilon": 0.3}
    for rows in (X, sparse.csr_array(X)) if kernel in (None, "linear") else (X,):
        ours, theirs = (kind(tol=1e-9, **arguments, **extra).fit(rows, y) for kind in PAIRS[classes == 0])
        assert_alike(ours, theirs, 1e-3)
        assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-4)
        for shape in ("ovr", "ovo") if classes else ():
            found, expected = (
                each.set_params(decision_function_shape=shape).decision_function(rows)
                for each in (ours, theirs)
            )
            assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("class_weight", [{0: 2.0}, "balanced"])
def test_weights_scale_the_cost(class_weight):
    X, y, weights = sample("multinomial")
    weights = None if class_weight == "balanced" else weights
    arguments = {"gamma": 0.5, "C": 5, "class_weight": class_weight, "tol": 1e-9}
    assert_alike(rm.SVC(**arguments).fit(X, y, weights), svm.SVC(**arguments).fit(X, y, weights), 1e-3)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"alphas": 7, "eps": 0.05, "cv": 3},
        {"alphas": [0.01, 0.3, 0.1], "cv": ShuffleSplit(3, random_state=0)},
        {"alphas": 9, "fit_intercept": False},
        {"alphas": 9, "positive": True},
    ],
)
def test_the_lasso(arguments, weighted):
    X, y, weights = sample("squared", 60, 8, density=0.6)
    X[:, 0] *= 0.3
    for rows in (X, sparse.csr_array(X)):
        ours, theirs = (
            kind(tol=1e-11, **arguments).fit(rows, y, weights if weighted else None) for kind in PAIRS[2]
        )
        assert_alike(ours, theirs, 1e-6)


@pytest.mark.parametrize(
    "model", [rm.SVC(max_iter=1), rm.SVC(kernel="linear", max_iter=1), rm.SVR(max_iter=1)]
)
def test_max_iter_is_a_limit(model):
    with pytest.warns(ConvergenceWarning):
        assert model.fit(*sample("hinge")).fit_status_ == 1
