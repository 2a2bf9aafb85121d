"""An offset is added to the score in every route, in tuning, and in prediction."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracles import LOSSES, estimator, sample

import riskmin as rm

SINGLE = [loss for loss in LOSSES if loss != "multinomial"]
SHIFT = np.array([0.3, -0.2, 0.1])


def scores(model, X, **offset):
    if hasattr(model, "decision_function"):
        return model.decision_function(X, **offset)
    return np.log(model.predict(X, **offset)) if model.loss_._positive_only else model.predict(X, **offset)


@pytest.mark.parametrize("loss", SINGLE)
def test_an_offset_along_unpenalized_columns_only_moves_their_coefficients(loss):
    X, y, weights = sample(loss, 80)
    plain = estimator(loss, penalty=None, tol=1e-10).fit(X, y, weights)
    moved = estimator(loss, penalty=None, tol=1e-10).fit(X, y, weights, offset=X @ SHIFT + 40)
    assert moved.certificate_.status == "optimal"
    assert moved.certificate_.primal == pytest.approx(plain.certificate_.primal, rel=1e-8)
    np.testing.assert_allclose(scores(moved, X, offset=X @ SHIFT + 40), scores(plain, X), atol=1e-4)


@pytest.mark.parametrize("hypothesis", ["linear", "spline", rm.RBF(0.3), rm.Nystroem(rm.RBF(0.3), 20)])
@pytest.mark.parametrize("loss", ["squared", "poisson", "pinball", "hinge", "logistic"])
@pytest.mark.parametrize("cv", [3, "loo"])
def test_a_constant_offset_changes_no_validation_score(loss, hypothesis, cv):
    X, y, _ = sample(loss, 30)
    arguments = {"hypothesis": hypothesis, "cv": cv, "alphas": [0.1], "metric": "loss", "tol": 1e-10}
    plain = estimator(loss, True, **arguments).fit(X, y)
    moved = estimator(loss, True, **arguments).fit(X, y, offset=3.0)
    np.testing.assert_allclose(moved.cv_results_["score"], plain.cv_results_["score"], rtol=2e-2)
    np.testing.assert_allclose(scores(moved, X, offset=3.0), scores(plain, X), atol=1e-4)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("cv", [4, "loo"])
def test_under_squared_loss_an_offset_is_subtracted_from_the_target(penalty, cv):
    X, y, weights = sample("squared", 40)
    offset = np.random.default_rng(0).normal(size=40) * 100
    plain = rm.ERMRegressorCV(penalty=penalty, cv=cv, alphas=5).fit(X, y, weights)
    moved = rm.ERMRegressorCV(penalty=penalty, cv=cv, alphas=5).fit(X, y + offset, weights, offset=offset)
    np.testing.assert_allclose(moved.cv_results_["score"], plain.cv_results_["score"], rtol=1e-7)
    np.testing.assert_allclose(moved.coef_path_, plain.coef_path_, atol=1e-8)
    assert moved.score(X, y + offset, offset=offset) > 0.99


def test_a_poisson_lasso_with_exposures_matches_cvxpy():
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(100, 4)), rng.uniform(-2, 5, 100)
    y = rng.poisson(np.exp(offset + 0.5 * X[:, 0] - 1))
    w, b = cp.Variable(4), cp.Variable()
    score = X @ w + b + offset
    cp.Problem(cp.Minimize(cp.mean(cp.exp(score) - cp.multiply(y, score)) + 0.5 * cp.norm1(w))).solve()
    model = rm.ERMRegressor("poisson", penalty="l1", alpha=0.5, standardize=False).fit(X, y, offset=offset)
    np.testing.assert_allclose(model.coef_, w.value, atol=1e-4)
    np.testing.assert_allclose(model.predict(X, offset=offset), np.exp(score.value), rtol=1e-3)


def test_firths_estimate_moves_with_the_offset():
    X, y, _ = sample("logistic", 30)
    plain = rm.ERMClassifier(penalty=rm.Firth()).fit(X, y)
    moved = rm.ERMClassifier(penalty=rm.Firth()).fit(X, y, offset=X @ SHIFT)
    np.testing.assert_allclose(moved.coef_ + SHIFT, plain.coef_, atol=1e-8)


def test_bad_offsets_are_refused():
    X, y, _ = sample("poisson", 30)
    with pytest.raises(rm.RiskminError, match="fitted with an offset"):
        rm.ERMRegressor("poisson").fit(X, y, offset=X[:, 0]).predict(X)
    with pytest.raises(rm.RiskminError, match="fitted without an offset"):
        rm.ERMRegressor("poisson").fit(X, y).predict(X, offset=X[:, 0])
    with pytest.raises(rm.RiskminError, match="offset has infinity in row 2"):
        rm.ERMRegressor("poisson").fit(X, y, offset=np.where(np.arange(30) == 2, -np.inf, 0))
    with pytest.raises(rm.RiskminError, match="30 rows but offset has 29"):
        rm.ERMRegressor("poisson").fit(X, y, offset=X[1:, 0])
    with pytest.raises(rm.RiskminError, match="3 classes"):
        rm.ERMClassifier().fit(X, np.arange(30) % 3, offset=X[:, 0])


@pytest.mark.parametrize("name", ["sample_weight", "groups", "offset"])
def test_a_side_column_in_another_order_is_refused(name):
    X, y, _ = sample("squared", 30)
    shuffled = pd.DataFrame(X).sample(frac=1, random_state=0)
    with pytest.raises(rm.RiskminError, match=f"X and {name} have the same index in different orders"):
        rm.ERMRegressorCV().fit(shuffled, y, **{name: pd.Series(1 + np.arange(30) % 6)})


def test_a_gap_among_groups_names_its_row():
    X, y, _ = sample("squared", 30)
    with pytest.raises(rm.RiskminError, match="groups has a gap in row 29"):
        rm.ERMRegressorCV().fit(X, y, groups=[*"abcdefghij" * 2, *"abcdefghi", None])
