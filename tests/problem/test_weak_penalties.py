"""Nearly collinear columns under a weak penalty: the optimum is reached, and the bound stays below it."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import riskmin as rm
from riskmin.hypotheses import resolve_hypothesis
from riskmin.problem import certify
from riskmin.selection.learner import Learner

ALPHA = 1e-10
RISKS = {"huber": lambda r: cp.huber(r, 1) / 2, "squared": lambda r: cp.square(r) / 2, "absolute": cp.abs}


def near_copies(distance, rows=80, columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 1)) + distance * rng.normal(size=(rows, columns))
    return X, X[:, 0] + np.sin(X[:, 1]) + rng.standard_t(3, rows)


def least_objective(loss, X, y):
    """CVXPY solves it in an orthonormal basis, where only the penalty is ill conditioned."""
    basis, root = np.linalg.qr(X - X.mean(axis=0))
    turned, intercept = cp.Variable(X.shape[1]), cp.Variable()
    risk = cp.sum(RISKS[loss](y - basis @ turned - intercept)) / len(y)
    problem = cp.Problem(cp.Minimize(risk + cp.norm1(ALPHA * np.linalg.inv(root) @ turned)))
    return problem.solve(cp.CLARABEL)


@pytest.mark.parametrize("distance", [1e-5, 1e-6, 1e-7, 1e-8])
@pytest.mark.parametrize("loss", RISKS)
def test_a_weak_lasso_reaches_the_optimum(loss, distance):
    X, y = near_copies(distance)
    certificate = rm.ERMRegressor(loss, penalty="l1", alpha=ALPHA, standardize=False).fit(X, y).certificate_
    least = least_objective(loss, X, y)
    assert certificate.status == "optimal"
    assert certificate.dual <= least * (1 + 1e-7)
    assert certificate.primal == pytest.approx(least, rel=1e-4)


def test_a_fit_that_misses_the_narrow_directions_is_refused():
    X, y = near_copies(1e-7)
    model = rm.ERMRegressor("huber", penalty="l1", standardize=False)
    data, _, _ = model._read(X, y, None)
    learner = Learner(data, resolve_hypothesis("linear"), model._settings(X, model._stop()))
    problem, fit, _ = learner.fit(ALPHA).solved[0]
    least = least_objective("huber", X, y)
    broad = learner.fit(1e-6).solved[0][1].coefficients
    for share in (1, 0.5, 0.2):
        theta = share * broad + (1 - share) * fit.coefficients
        certificate = certify(problem, replace(fit, coefficients=theta), 1e-4)
        assert certificate.status == "stopped"
        assert certificate.dual <= least * (1 + 1e-7)


@pytest.mark.parametrize("penalty", ["l2", "l1", "roughness"])
@pytest.mark.parametrize("distance", [1e-4, 1e-8])
def test_a_weakly_penalized_spline_is_optimal(distance, penalty):
    X, y = near_copies(distance)
    model = rm.ERMRegressor("huber", hypothesis="spline", penalty=penalty, alpha=1e-7)
    assert model.fit(X, 100 * y).certificate_.status == "optimal"
