"""The ν machines reach the optimum of their own problems, and give scikit-learn's attributes."""

import cvxpy as cp
import numpy as np
import pytest
from drop_ins import KERNELS, assert_alike
from numpy.testing import assert_allclose
from oracles import kernel_features, sample
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskmin as rm

NAMES = ["NuSVC", "NuSVR", "OneClassSVM"]


def rows_for(name, count=50, seed=2):
    X, y, weights = sample("hinge" if name == "NuSVC" else "squared", count, seed=seed)
    return X + 1.5 * (name == "OneClassSVM"), y, weights


def optimum(name, features, y, weights, nu):
    """Return the least objective, as Schölkopf and others state it, in the certificate's units."""
    w, b, edge = cp.Variable(features.shape[1]), cp.Variable(), cp.Variable()
    f, shares, alpha = features @ w, weights / weights.sum(), 1 / weights.sum()
    if name == "NuSVC":
        risk, alpha = shares @ cp.pos(edge - cp.multiply(2 * y - 1, f + b)) - nu * edge, 1
    elif name == "NuSVR":
        risk = shares @ cp.pos(cp.abs(y - f - b) - edge) + nu * edge
    else:
        risk = shares @ cp.pos(edge - f) - nu * edge
    problem = cp.Problem(cp.Minimize(risk + alpha * cp.sum_squares(w) / 2))
    return problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-11, tol_feas=1e-11)


@pytest.mark.parametrize("polished", [True, False])
@pytest.mark.parametrize(("kernel", "nu"), [("rbf", 0.15), ("rbf", 0.5), ("linear", 0.75)])
@pytest.mark.parametrize("name", NAMES)
def test_the_gap_holds_the_optimum(name, kernel, nu, polished, monkeypatch):
    monkeypatch.setattr("riskmin.solvers.routes.POLISHED_ROWS", 2000 * polished)
    X, y, weights = rows_for(name)
    features = X if kernel == "linear" else kernel_features(X, "rbf", gamma=0.4)
    best = optimum(name, features, y, weights, nu)
    certificate = getattr(rm, name)(nu=nu, kernel=kernel, gamma=0.4).fit(X, y, weights).certificate_
    assert certificate.status == "optimal"
    assert certificate.relative_gap <= (1e-8 if polished else 1e-4)
    assert certificate.dual - 1e-7 * abs(best) <= best <= certificate.primal + 1e-7 * abs(best)


@pytest.mark.parametrize("arguments", [each for each in KERNELS if "C" not in each])
@pytest.mark.parametrize(("name", "classes"), [("NuSVC", 2), ("NuSVC", 3), ("NuSVR", 0), ("OneClassSVM", 0)])
def test_as_scikit_learn(name, classes, arguments):
    X, y, _ = rows_for("OneClassSVM")
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    kernel = arguments.get("kernel")
    X = rbf_kernel(X) if kernel == "precomputed" else X
    for rows in (X, sparse.csr_array(X)) if kernel in (None, "linear") else (X,):
        ours, theirs = (
            getattr(each, name)(nu=0.77, tol=1e-8, **arguments).fit(rows, y) for each in (rm, svm)
        )
        method = "predict" if name == "NuSVR" else "decision_function"
        assert_allclose(getattr(ours, method)(rows), getattr(theirs, method)(rows), atol=2e-3)
        assert_alike(ours, theirs, 1e-3 * max(10, abs(theirs.dual_coef_).max()))


@pytest.mark.parametrize("name", NAMES)
def test_the_arguments_and_their_defaults(name):
    expected = getattr(svm, name)().get_params()
    expected |= {"probability": False} if "probability" in expected else {}
    assert {key: getattr(rm, name)().get_params()[key] for key in expected} == expected


# These weight the classes so unevenly that nu=0.5 cannot be met, and scikit-learn's own class fails them too.
UNEVEN = [
    "class_weight_classifiers",
    *(f"sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
]


@parametrize_with_checks(
    [rm.NuSVC(), rm.NuSVR(), rm.OneClassSVM()],
    expected_failed_checks=lambda model: {
        f"check_{name}": "nu" for name in UNEVEN if hasattr(model, "class_weight")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", UNEVEN[1:])
def test_a_weight_counts_copies_where_nu_can_be_met(name):
    getattr(estimator_checks, f"check_{name}")("NuSVC", rm.NuSVC(nu=0.3))


def test_nu_bounds_the_errors_and_the_support_and_names_the_ordinary_machine():
    X, y, _ = rows_for("NuSVC", 200)
    model = rm.NuSVC(nu=0.6).fit(X, y)
    assert np.mean(model.slack_ > 1e-8) <= 0.6 <= len(model.support_) / 200
    assert_allclose(rm.SVC(C=model.C_).fit(X, y).decision_function(X), model.decision_function(X), atol=1e-7)
    X, y, _ = rows_for("NuSVR", 200)
    model = rm.NuSVR(nu=0.3).fit(X, y)
    assert_allclose(rm.SVR(epsilon=model.loss_.epsilon).fit(X, y).predict(X), model.predict(X), atol=1e-7)
    model = rm.OneClassSVM(nu=0.1).fit(X)
    assert np.mean(model.predict(X) < 0) <= 0.1 <= len(model.support_) / 200


@pytest.mark.parametrize("name", NAMES)
def test_the_ends_of_nu_and_of_the_data(name):
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 1, 0, 1, 1])
    for nu, target in [(1, y), (1e-3, y), (0.5, y if name == "NuSVC" else 0 * y)]:
        assert getattr(rm, name)(nu=nu).fit(X, target).certificate_.status == "optimal"
    for nu in (0, 1.1, "half"):
        with pytest.raises(rm.RiskminError, match="nu must be"):
            getattr(rm, name)(nu=nu).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        assert getattr(rm, name)(max_iter=1).fit(*rows_for(name)).fit_status_ == 1


def test_a_nu_that_cannot_be_met():
    X, y = np.arange(8.0)[:, None], np.array(list("abababaa"))
    with pytest.raises(rm.RiskminError, match=r"at most 0.75, twice the share of class 'b' against 'a'"):
        rm.NuSVC(nu=0.8).fit(X, y)
    with pytest.raises(rm.RiskminError, match=r"nu=0.1 cannot be met: the classes overlap"):
        rm.NuSVC(nu=0.1, kernel="linear").fit(X, y)
    with pytest.warns(UserWarning, match="surround the origin"):
        rm.OneClassSVM(kernel="linear").fit(X - 3.5)


@pytest.mark.parametrize("name", NAMES)
def test_partitions_are_refused_by_name(name):
    import dask.array

    X, y, _ = rows_for(name)
    with pytest.raises(rm.RiskminError, match=f"{name} takes rows in memory"):
        getattr(rm, name)().fit(dask.array.from_array(X), dask.array.from_array(y))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("name", "classes"), [("SVC", 2), ("SVC", 4), ("NuSVC", 2), ("NuSVC", 3)])
def test_probabilities_are_as_good_as_libsvms_and_change_no_decision(name, classes):
    X, y = make_blobs(2000, centers=classes, center_box=(-2.5, 2.5), cluster_std=1.3, random_state=1)
    arguments = {"random_state": 0} | ({"nu": 0.6} if name == "NuSVC" else {})
    ours, theirs = (
        getattr(each, name)(probability=True, **arguments).fit(X[:240], y[:240]) for each in (rm, svm)
    )
    plain, shares = getattr(rm, name)(**arguments).fit(X[:240], y[:240]), ours.predict_proba(X[240:])
    assert not hasattr(plain, "predict_proba")
    assert np.array_equal(ours.decision_function(X), plain.decision_function(X))
    assert np.array_equal(shares.argmax(axis=1), plain.predict(X[240:]))
    assert_allclose(np.exp(ours.predict_log_proba(X[240:])).sum(axis=1), 1)
    assert log_loss(y[240:], shares) <= 1.03 * log_loss(y[240:], theirs.predict_proba(X[240:]))
    if classes == 2:
        assert_allclose([ours.probA_, ours.probB_], [theirs.probA_, theirs.probB_], atol=0.25)


def test_probabilities_with_a_class_of_one_row():
    shares = rm.SVC(probability=True).fit([[0], [1], [5], [6], [20]], list("aabbc")).predict_proba([[0], [9]])
    assert_allclose(shares.sum(axis=1), 1)
