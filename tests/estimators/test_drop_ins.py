"""`SVC`, `SVR` and `LassoCV` give scikit-learn's attributes, in its shapes and signs."""

import numpy as np
import pandas as pd
import pytest
from drop_ins import KERNELS, assert_alike
from numpy.testing import assert_allclose
from oracles import sample
from scipy import sparse
from sklearn import config_context, linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline

import riskmin as rm

PAIRS = [(rm.SVC, svm.SVC), (rm.SVR, svm.SVR), (rm.LassoCV, linear_model.LassoCV)]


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


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_sparse_attributes_have_scikit_learns_type(interface):
    X, y, _ = sample("hinge", density=0.7)
    with config_context(sparse_interface=interface):
        ours, theirs = (kind(kernel="linear").fit(sparse.csr_array(X), y) for kind in PAIRS[0])
        for name in ("support_vectors_", "dual_coef_", "coef_"):
            assert type(getattr(ours, name)) is type(getattr(theirs, name))


@pytest.mark.parametrize("kinds", PAIRS[:2])
@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_kernel_gets_the_callers_own_rows(kinds, container):
    def shared_letters(left, right):
        return np.array([[len(set(a) & set(b)) for b in right] for a in left])

    words, y = container(["ab", "abc", "cd", "de", "ae", "bcd"]), [0, 0, 1, 1, 0, 1]
    ours, theirs = (kind(kernel=shared_letters, tol=1e-9).fit(words, y) for kind in kinds)
    assert_allclose(ours.predict(container(["abe", "d"])), theirs.predict(container(["abe", "d"])), atol=1e-6)


def test_a_kernel_gets_integers_and_frames():
    X, y, _ = sample("hinge")
    expected, table = rm.SVC(kernel="linear").fit(X, y).decision_function(X), X @ X.T
    by_number = rm.SVC(kernel=lambda a, b: table[a, b.T]), np.arange(len(y))[:, None]
    by_name = rm.SVC(kernel=lambda a, b: a[["u", "v", "w"]].dot(b.T)), pd.DataFrame(X, columns=list("uvw"))
    for model, rows in (by_number, by_name):
        assert_allclose(model.fit(rows, y).decision_function(rows[:9]), expected[:9], atol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_infinite_cost_keeps_every_row_in_the_tube(kernel):
    X, y, _ = sample("squared", 12, 15)
    model = rm.SVR(kernel=kernel, C=np.inf).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert_allclose(model.predict(X), svm.SVR(kernel=kernel, C=1e9, tol=1e-9).fit(X, y).predict(X), atol=1e-5)
    with pytest.raises(rm.NotSeparableError, match="within epsilon"):
        model.fit([[0], [0], [1]], [0, 1, 1])


@pytest.mark.parametrize("model", [rm.LassoCV(), rm.SVR(kernel="linear"), rm.SVC(kernel="linear")])
def test_predictions_follow_edited_coefficients(model):
    X, y, _ = sample("multinomial")
    model.fit(X, y).coef_[..., 0] = 0
    model.intercept_ = model.intercept_ + 1
    if hasattr(model, "classes_"):
        model.predict = model.set_params(decision_function_shape="ovo").decision_function
    assert_allclose(model.predict(X), np.squeeze(X @ model.coef_.T + model.intercept_))
    model.coef_ = np.zeros(9)
    with pytest.raises(rm.RiskminError, match="another shape"):
        model.predict(X)


@pytest.mark.parametrize("name", ["groups", "towns"])
def test_groups_are_routed_to_the_lassos_splitter(name):
    X, y, _ = sample("squared")
    with config_context(enable_metadata_routing=True):
        cv = GroupKFold(3).set_split_request(groups=name)
        ours, theirs = (
            make_pipeline(kind(cv=cv, alphas=5, tol=1e-10)).fit(X, y, **{name: np.arange(60) % 7})[-1]
            for kind in PAIRS[2]
        )
    assert_allclose(ours.mse_path_, theirs.mse_path_, atol=1e-6)


@pytest.mark.parametrize(
    "arguments", [{"alphas": 6}, {"alphas": [0.01, 0.2], "positive": True, "copy_X": False}]
)
def test_the_lassos_path(arguments):
    X, y, _ = sample("squared", 40, 6)
    for found, expected in zip(
        *(kind.path(X + 1, y, tol=1e-12, **arguments) for kind in PAIRS[2]), strict=True
    ):
        assert_allclose(found, expected, atol=1e-6)
