"""A few of the problems of `benchmarks/random_problems.py`, and the kinds of problem that are hardest."""

import time

import numpy as np
import oracles
import pytest
from awkward import verdict
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import riskmin as rm


@pytest.mark.parametrize("seed", [*range(5000, 5100), 70609, 100087, 100157, 100508, 100948])
def test_the_stated_gap_covers_the_true_one(seed):
    assert verdict(seed) in ("optimal", "separated")


def test_an_exact_fit_is_not_claimed_from_scores_that_are_mostly_rounding():
    assert verdict(70291) == "stopped"  # A cubic kernel with values of 1e27, on a nearly hard margin.


def test_a_kernel_that_is_all_rounding_stops_without_overflow():
    assert verdict(300772) == "stopped"  # Values of 1e35, under the squared hinge.


@pytest.mark.parametrize(("kernel", "alpha"), [("rbf", 1e-10), ("poly", 1e-6), ("rbf", 1e-8)])
@pytest.mark.parametrize("loss", ["multinomial", "poisson"])
def test_a_kernel_with_a_tiny_alpha_is_solved(loss, kernel, alpha):
    X, y = load_iris(return_X_y=True)
    model = oracles.estimator(loss, hypothesis=kernel, alpha=alpha, standardize=False).fit(X, y)
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("penalty", ["l2", rm.ElasticNet()])
def test_the_gap_is_that_of_the_coefficients_which_are_returned(penalty):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y, shifted = X.sum(axis=1) > 0, X + np.array([1e6, 0, 0])
    model = rm.ERMClassifier("hinge", penalty=penalty, alpha=1e-8, standardize=False).fit(shifted, y)
    w, ratio = model.coef_[0], getattr(penalty, "l1_ratio", 0)
    risk = oracles.row_losses("hinge", y, model.decision_function(shifted)).mean()
    primal, certificate = risk + 1e-8 * (ratio * abs(w).sum() + (1 - ratio) * w @ w / 2), model.certificate_
    assert primal <= certificate.primal * (1 + 1e-8)
    assert primal - certificate.dual <= primal * (certificate.relative_gap + 1e-8)


def test_a_product_that_outlasts_the_time_limit_is_abandoned(monkeypatch, caplog):
    def slow(left, right):
        tiles.append(time.sleep(0.02 * (len(left) > 100)))
        return left @ right.T

    monkeypatch.setattr("riskmin.problem.problem._GRACE_SECONDS", 0)
    monkeypatch.setattr("riskmin.selection.learner._DEAR_KERNEL_ROWS", 10_000)
    monkeypatch.setattr("riskmin.hypotheses.gram._CHECKED_ROWS", 50)
    (X, y, _), tiles = oracles.sample("squared", 20_000), []
    with pytest.warns(ConvergenceWarning, match="allow more time"):
        model = rm.ERMRegressor(hypothesis=rm.Kernel(slow), max_time=0.2).fit(X, y)
    assert len(tiles) < 800  # One product has 1,600.
    assert np.isfinite(model.predict(X[:5])).all()
    assert "nystroem" in caplog.text
