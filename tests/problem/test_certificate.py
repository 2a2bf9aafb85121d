"""The bound holds at any candidate, and a candidate that is not the minimizer is refused."""

from dataclasses import replace

import numpy as np
import oracles
import pytest
from oracles import DISPERSED, LOSSES, estimator, minimize, sample
from sklearn.exceptions import ConvergenceWarning

import riskmin as rm
from riskmin.hypotheses import resolve_hypothesis
from riskmin.problem import Fit, certify
from riskmin.selection.learner import Learner

CASES = {
    "ridge": ("linear", "l2", 0, 0.02),
    "lasso": ("linear", "l1", 0.02, 0),
    "free": ("linear", None, 0, 0),
    "partly free": ("linear", rm.ElasticNet(l1_ratio=1, factors=[0, 1, 1]), np.array([0, 0.02, 0.02]), 0),
    "kernel": (rm.RBF(0.3), "l2", 0, 0.02),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("loss", LOSSES + DISPERSED)
def test_the_dual_stays_below_the_optimum_and_a_perturbed_fit_is_refused(loss, case):
    hypothesis, penalty, l1, l2 = CASES[case]
    X, y, weights = sample(loss, 50, seed=7)
    features = X if hypothesis == "linear" else oracles.kernel_features(X, "rbf", gamma=0.3)
    optimum = minimize(loss, features, y, weights, l1, l2).objective
    model = estimator(loss, penalty=penalty, standardize=False, tol=1e-9)
    data, _, _ = model._read(X, y, weights)
    learner = Learner(data, resolve_hypothesis(hypothesis), model._settings(X, model._stop()))
    problem, fit, _ = learner.fit(0.02).solved[0]
    rng = np.random.default_rng(0)
    for size in (1e-7, 1e-4, 0.1, 3):
        theta = fit.coefficients + size * rng.normal(size=fit.coefficients.shape)
        # The solver's own scores and slopes are stale or wild here, and must not be believed.
        for dual in (None, fit.dual, rng.normal(size=problem.risk.shape)):
            certificate = certify(problem, Fit(theta, fit.scores, dual), 1e-4)
            assert certificate.dual <= optimum * (1 + 1e-11)
            assert certificate.primal >= optimum * (1 - 1e-7)
            assert size < 0.1 or certificate.status == "stopped"
    moved = fit.coefficients.copy()
    moved.flat[0] += 0.5
    assert certify(problem, replace(fit, coefficients=moved), 1e-4).status == "stopped"


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize(("hypothesis", "penalty"), [("linear", "l1"), ("linear", None), ("rbf", "l2")])
@pytest.mark.parametrize("loss", ["squared", "pinball", "hinge", "multinomial"])
def test_max_time_leaves_a_usable_model_marked_stopped(loss, hypothesis, penalty, tuned):
    X, y, _ = sample(loss)
    with pytest.warns(ConvergenceWarning, match="stopped at a limit"):
        model = estimator(loss, tuned, hypothesis=hypothesis, penalty=penalty, max_time=0).fit(X, y)
    assert model.certificate_.status == "stopped"
    assert np.isfinite(oracles.scores(model, X)).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_an_indefinite_kernel_is_named_and_proves_nothing(loss):
    X, y, _ = sample(loss, 30)
    with pytest.warns(UserWarning, match="not positive semidefinite"):
        model = estimator(loss, hypothesis="precomputed", alpha=0.5).fit(np.tanh(X @ X.T / 3 - 0.5), y)
    other = estimator(loss, hypothesis=rm.Polynomial(2, 0.2, -0.2), alpha=0.5).fit(X, y)
    for each in (model, other):
        assert each.certificate_.status == "stationary"
        assert np.isnan(each.certificate_.relative_gap)
        assert "not positive semidefinite" in each.notes_[0]


def test_a_kernel_too_large_to_check_says_what_it_assumes(monkeypatch):
    monkeypatch.setattr("riskmin.hypotheses.gram._CHECKED_ROWS", 20)
    X, y, _ = sample("hinge")
    assert "semidefinite" in rm.SVC(kernel="precomputed").fit(X @ X.T, y).certificate_.assumes
