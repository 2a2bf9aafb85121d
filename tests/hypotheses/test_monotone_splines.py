import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import riskmin as rm
from riskmin.data.monotone import monotone_signs

PENALTIES = ["l2", "l1", "elasticnet", None, rm.Roughness(2), rm.Roughness(1), rm.Roughness(1, 1)]
SPLINE = rm.Spline(monotone={"debt": 1, "income": -1})


def table(seed=0, rows=300):
    """Neither effect is monotone in truth, so the bounds bind."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(size=rows), "income": rng.lognormal(size=rows)})
    X["age"] = rng.uniform(-2, 2, rows)
    y = np.sin(2 * X["debt"]) + X["debt"] / 2 + np.cos(X["income"]) + X["age"] ** 2
    return X, (y + rng.normal(size=rows) / 3).to_numpy()


def steps(scores, X, column):
    grid = X.iloc[np.zeros(405, int)].copy()
    grid[column] = np.r_[-1e9, -1e3, np.linspace(X[column].min() - 1, X[column].max() + 1, 401), 1e3, 1e9]
    return np.diff(scores(grid))


def assert_monotone(scores, X):
    assert steps(scores, X, "debt").min() >= -1e-14
    assert steps(scores, X, "income").max() <= 1e-14
    assert steps(scores, X, "debt").max() > 0 > steps(scores, X, "age").min()


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("loss", ["squared", "pinball", "poisson"])
def test_effects_are_monotone_everywhere_and_certified(loss, penalty):
    X, y = table()
    y = np.round(np.exp(y / 2)) if loss == "poisson" else y
    model = rm.ERMRegressor(loss, SPLINE, penalty, alpha=1e-4).fit(X, y)
    assert model.certificate_.status == "optimal"
    with np.errstate(over="ignore"):
        assert_monotone(lambda rows: np.minimum(model.predict(rows), 1e100), X)


@pytest.mark.parametrize("penalty", ["l2", "l1", rm.Roughness(2)], ids=str)
def test_tuning_keeps_them_monotone(penalty):
    X, y = table(1)
    regressor = rm.ERMRegressorCV(hypothesis=SPLINE, penalty=penalty).fit(X, y)
    assert_monotone(regressor.predict, X)
    assert regressor.score(X, y) > 0.7
    classifier = rm.ERMClassifierCV(hypothesis=SPLINE, penalty=penalty).fit(X, y > 1.5)
    assert classifier.certificate_.status == "optimal"
    assert_monotone(classifier.decision_function, X)


@pytest.mark.parametrize("alpha", [1e-6, 1e-3])
def test_a_monotone_smoothing_spline_matches_cvxpy(alpha):
    X, y = table(2)
    x = ((X["debt"] - X["debt"].min()) / np.ptp(X["debt"])).to_numpy()
    knots = np.array([0, 0.2, 0.35, 0.5, 0.7, 0.8, 1])
    spline = rm.Spline(knots, monotone={0: 1})
    model = rm.ERMRegressor(hypothesis=spline, penalty=rm.Roughness(2), alpha=alpha).fit(x[:, None], y)
    curves, heights, gaps = CubicSpline(knots, np.eye(7), bc_type="natural"), cp.Variable(7), np.diff(knots)
    left, right = curves(knots[:-1], 2) @ heights, curves(knots[1:], 2) @ heights
    roughness = gaps @ (cp.square(left) + cp.square(right) + cp.square(left + right)) / 6
    # The middle Bernstein coefficient of the slope on each piece.
    slopes = (curves(knots[:-1], 1) + gaps[:, None] / 2 * curves(knots[:-1], 2)) @ heights
    objective = cp.sum_squares(curves(x) @ heights - y) / (2 * len(y)) + alpha * roughness / 2
    best = cp.Problem(cp.Minimize(objective), [slopes >= 0]).solve(solver="CLARABEL")
    assert model.certificate_.primal == pytest.approx(best, rel=1e-6)
    assert model.certificate_.dual <= best * (1 + 1e-6)
    np.testing.assert_allclose(model.predict(knots[:, None]), heights.value, atol=1e-3)


def test_ordered_classes_and_hazards_can_be_monotone():
    X, y = table(3)
    ordinal = rm.ERMClassifier("ordinal", SPLINE).fit(X, np.digitize(y, [1, 2]))
    assert_monotone(lambda rows: ordinal.predict_proba(rows)[:, -1], X)
    times = np.random.default_rng(0).exponential(np.exp(-y))
    hazards = rm.ERMSurvival(hypothesis=SPLINE).fit(X, np.column_stack([times, np.ones(len(y))]))
    assert hazards.certificate_.status == "optimal"
    assert_monotone(hazards.predict, X)


def test_a_saved_model_keeps_its_signs(tmp_path):
    X, y = table()
    model = rm.ERMRegressor(hypothesis=SPLINE).fit(X, y)
    rm.save(model, tmp_path / "model.rmin")
    loaded = rm.load(tmp_path / "model.rmin")
    assert loaded.hypothesis == SPLINE
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("given", "names", "message"),
    [
        ({"dept": 1}, ["debt", "age"], "did you mean 'debt'"),
        ({"town": 1}, ["debt", "town=Bern"], "'town' is a category"),
        ({"day": 1}, ["debt", "day (weekday)"], "only as features such as"),
        ({"debt": 1}, None, "X has no names"),
        ({2: 1}, None, "0 to 1"),
        ({"debt": 2}, ["debt", "age"], "use 1 for"),
        ({"debt": 1, 0: -1}, ["debt", "age"], "both signs"),
        ("debt", ["debt", "age"], "gives columns a sign"),
    ],
)
def test_bad_columns_and_signs_are_named(given, names, message):
    with pytest.raises(rm.RiskminError, match=message):
        monotone_signs(given, names, 2)


def test_a_gap_indicator_has_no_sign_and_codes_take_none():
    assert monotone_signs({"debt": -1}, ["debt", "debt (missing)"], 2).tolist() == [-1, 0]
    with pytest.raises(rm.RiskminError, match="is a category"):
        monotone_signs({"town": 1}, ["debt", "town"], 2, np.array([False, True]))


def test_what_cannot_be_monotone_is_refused():
    X, y = table()
    with pytest.raises(rm.RiskminError, match="under the penalty 'group'"):
        rm.ERMRegressor(hypothesis=SPLINE, penalty="group").fit(X, y)
    with pytest.raises(rm.RiskminError, match="3 classes"):
        rm.ERMClassifier(hypothesis=SPLINE).fit(X, np.digitize(y, [1, 2]))
