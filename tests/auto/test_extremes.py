"""Large targets are real, mistyped cells are not, and predictions stay where targets can be."""

import numpy as np
import pandas as pd
import pytest

import riskmin as rm

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_a_rare_dear_plan_gets_its_price():
    random = np.random.default_rng(0)
    plans = random.choice(["basic", "plus", "firm"], 600, p=[0.6, 0.36, 0.04])
    prices = pd.Series(plans).map({"basic": 10, "plus": 20, "firm": 500}) + random.normal(size=600)
    model = rm.AutoRegressor().fit({"plan": plans, "age": random.uniform(20, 70, 600)}, prices)
    new = {"plan": ["basic", "plus", "firm"], "age": [40] * 3}
    assert model.predict(new) == pytest.approx([10, 20, 500], abs=2)


def test_large_claims_at_random_count_in_the_total():
    random = np.random.default_rng(0)
    X = random.normal(size=(1600, 2))
    claims = np.exp(0.3 * X[:, 0]) * random.gamma(4, 25, 1600) + 20_000 * (random.random(1600) < 0.01)
    assert rm.AutoRegressor().fit(X, claims).predict(X).sum() == pytest.approx(claims.sum(), rel=0.05)


def test_a_stray_target_is_named_and_a_long_tail_is_not():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = np.append(1e6, X[1:, 0])
    assert any("1 value far from all others" in note for note in rm.AutoRegressor().fit(X, y).notes_)
    assert not any("far from" in note for note in rm.AutoRegressor().fit(X, X[:, 0] ** 3).notes_)


def test_a_stray_cell_is_a_gap_in_the_fit_and_in_a_prediction():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"iq": random.normal(100, 10, 200), "age": random.normal(40, 5, 200)})
    y = 2 * X["iq"] + random.normal(size=200)
    X.loc[0, "iq"] = 99_999
    model = rm.AutoRegressor().fit(X, y)
    stray, gap, usual = model.predict({"iq": [99_999, np.nan, 110], "age": [40] * 3})
    assert stray == gap == pytest.approx(200, abs=30)
    assert usual == pytest.approx(220, abs=1)


@pytest.fixture(scope="module")
def houses():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"area": random.uniform(50, 250, 300), "latitude": random.uniform(38.2, 39, 300)})
    prices = 1500 * X["area"] + 1e5 * (X["latitude"] - 38) + random.normal(0, 1e4, 300)
    return rm.AutoRegressor().fit(X, prices), prices


@pytest.mark.parametrize("typo", [{"latitude": 0}, {"latitude": 35}, {"area": 2000}, {"area": -150}])
def test_a_typing_error_leaves_the_prediction_near_the_targets(houses, typo, tmp_path):
    model, prices = houses
    row = {"area": 200, "latitude": 38.6} | typo
    assert prices.min() / 2 <= model.predict(row)[0] <= 1.25 * prices.max()
    rm.save(model, tmp_path / "model.rmin")
    assert rm.load(tmp_path / "model.rmin").predict(row) == model.predict(row)


def test_a_model_asked_for_by_name_goes_on():
    x = np.arange(50.0)[:, None]
    assert rm.ERMRegressor(alpha=0).fit(x, 2 * x[:, 0]).predict([[500]]) == pytest.approx([1000])


@pytest.mark.parametrize("name", ["date", "year"])
def test_a_trend_in_time_goes_on(name):
    steps = np.arange(120)
    times = pd.date_range("2020-01-01", periods=120, freq="7D") if name == "date" else 1900 + steps
    y = 10 + 2 * steps + np.random.default_rng(0).normal(size=120)
    X = pd.DataFrame({name: times})
    assert rm.AutoRegressor().fit(X[:60], y[:60]).predict(X[-1:]) == pytest.approx([248], rel=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_amounts_and_their_ranges_keep_their_sign(sign):
    random = np.random.default_rng(0)
    X, new = random.normal(size=(2, 500, 3))
    claims = (random.random(500) < 0.06 * np.exp(X[:, 0] - 0.5)) * random.gamma(2, 500, 500)
    model = rm.AutoRegressor().fit(X, sign * claims)
    assert (sign * model.predict(2 * new)).min() >= 0
    assert (sign * model.predict_interval(2 * new)).min() >= 0


def test_a_range_for_a_count_holds_a_whole_number():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2))
    low, high = rm.AutoRegressor().fit(X, random.poisson(0.07 * np.exp(X[:, 0]))).predict_interval(X, 0.8).T
    assert (np.ceil(low) <= high).all()


def test_the_mirror_image_of_a_target_gets_the_mirror_image_of_the_model():
    random = np.random.default_rng(0)
    X, new = random.normal(size=(2, 200, 2))
    y = np.exp(X[:, 0] + 0.5 * X[:, 1] + 0.1 * random.normal(size=200))
    right = rm.AutoRegressor().fit(X, y)
    left = rm.AutoRegressor().fit(X, -y)
    assert left.predict(new) == pytest.approx(-right.predict(new), rel=1e-9)
    assert left.predict_interval(new) == pytest.approx(
        -right.predict_interval(new)[:, ::-1], rel=0.05, abs=0.02
    )
    shifted = rm.AutoRegressor().fit(X, 100 - y)
    assert rmse(100 - shifted.predict(new), right.predict(new)) < 0.25 * y.std()
