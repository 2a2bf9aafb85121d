"""Small subproblems that are solved in one call get the fits that they would get one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_certified, estimator, kernel_features, minimize, sample
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs

import riskmin as rm
from riskmin.problem.stack import Solution
from riskmin.selection import together
from riskmin.solvers import routes

KERNELS = [{}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1}, {"C": 1e3, "gamma": 2.0}]


@pytest.fixture
def stacks(monkeypatch):
    """The arguments and the status of each certificate of a stack."""
    seen, certify = [], together.certify_stack

    def record(*arguments):
        result = certify(*arguments)
        seen.append((arguments, result[0].status))
        return result

    monkeypatch.setattr(together, "certify_stack", record)
    return seen


@pytest.mark.parametrize("arguments", KERNELS)
@pytest.mark.parametrize(("classes", "rows", "columns"), [(2, 90, 3), (7, 150, 5), (3, 700, 2), (2, 60, 40)])
def test_together_as_singly(arguments, classes, rows, columns, stacks, request):
    X, y = make_blobs(rows, columns, centers=classes, center_box=(-2, 2), random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, rows)
    cases = [(rm.SVC, X, y), (rm.SVC, sparse.csr_array(X), y), (rm.SVR, X[:100], np.sin(X[:100, 0]))]

    def fits():
        return [kind(tol=1e-10, **arguments).fit(X, y, weights[: len(y)]) for kind, X, y in cases]

    quick = fits()
    assert [status for _, status in stacks] == ["optimal"] * 3
    request.getfixturevalue("singly")
    for found, expected in zip(quick, fits(), strict=True):
        assert_allclose(found.model_.function.scores(X), expected.model_.function.scores(X), atol=1e-5)
    assert len(stacks) == 3


@pytest.mark.parametrize("loss", ["hinge", "absolute", "pinball", "epsilon_insensitive"])
@pytest.mark.parametrize("hypothesis", ["linear", rm.RBF(0.4)])
def test_singly_they_reach_the_oracles_optimum_too(loss, hypothesis, singly):
    X, y, weights = sample(loss, 40)
    features = X if hypothesis == "linear" else kernel_features(X, "rbf", gamma=0.4)
    model = estimator(loss, hypothesis=hypothesis, alpha=0.02, standardize=False).fit(X, y, weights)
    assert_certified(model, minimize(loss, features, y, weights, l2=0.02))


def test_the_certificate_finds_a_fault_in_any_one_pair(stacks):
    rm.SVC().fit(*make_blobs(120, centers=4, cluster_std=3, random_state=0))
    stack, solution, *rest = stacks[0][0]
    beta, intercepts = solution[:2]
    own = np.arange(len(beta)) >= stack.starts[-2]
    unbalanced = np.where(own & (beta > 0), beta * (1 - 1e-9), beta)
    for faulty in [
        (np.where(own, 0.9 * beta, beta), intercepts),
        (np.where(own, (1 + 1e-9) * beta, beta), intercepts),
        (unbalanced, intercepts),
        (beta, intercepts + 0.3 * np.eye(6)[2]),
    ]:
        assert together.certify_stack(stack, Solution(*faulty, *solution[2:]), *rest)[0].status == "stopped"


@pytest.mark.parametrize(("spread", "statuses"), [(0.5, ["optimal"]), (9, [])])
def test_a_long_problem_stays_only_if_few_rows_will_do(spread, statuses, stacks):
    model = rm.SVC().fit(*make_blobs(2500, centers=2, cluster_std=spread, random_state=0))
    assert ([status for _, status in stacks], model.certificate_.status) == (statuses, "optimal")


@pytest.mark.parametrize(
    ("classes", "columns", "spread", "ways"),
    [
        (2, 100, 1, ["row_by_row"]),
        (2, 100, 80, ["row_by_row", "on_matrix"]),
        (2, 320, 1, ["in_chunks"]),
        (3, 480, 1, ["in_chunks"]),
        (3, 480, 200, ["in_chunks", "on_matrix"]),
    ],
)
def test_wide_points_store_their_matrix_only_if_few_rows_will_not_do(
    classes, columns, spread, ways, monkeypatch
):
    X, y = make_blobs(800, columns, centers=classes, cluster_std=spread, random_state=0)
    weights, tried = np.random.default_rng(0).uniform(0.5, 2, len(y)), []
    for name in ("row_by_row", "in_chunks", "on_matrix"):
        way = getattr(routes, name)
        monkeypatch.setattr(routes, name, lambda *given, way=way: tried.append(way.__name__) or way(*given))
    model = rm.SVC().fit(X, y, weights)
    assert (tried, model.certificate_.status) == (ways, "optimal")
    expected = svm.SVC(tol=1e-8, gamma=model.hypothesis_.gamma).fit(X, y, weights)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-4)


def test_threads_change_nothing():
    X, y = make_blobs(1500, 4, centers=6, cluster_std=5, random_state=0)
    one, two = (rm.SVC(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert np.array_equal(one.dual_coef_, two.dual_coef_)
