"""Forward splits of a given length, and the baseline that repeats the past."""

import datetime

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

import riskmin as rm
from riskmin.data.horizon import horizon_splits

STEPS = np.arange(140)
DAYS = np.datetime64("2024-01-01") + STEPS
X = np.zeros((140, 1))


@pytest.mark.parametrize("seed", range(10))
def test_a_window_follows_its_training_rows_within_the_horizon(seed):
    rng = np.random.default_rng(seed)
    times, horizon = rng.integers(200, size=150).astype(float), rng.integers(1, 150)
    splits = horizon_splits(times, horizon, None)
    for train, test in splits:
        ahead = times - times[train].max()
        assert set(test) == set(np.flatnonzero((ahead > 0) & (ahead <= ahead[test].max())))
        assert ahead[test].max() <= horizon
        assert len(train) == np.count_nonzero(ahead <= 0)
    assert np.bincount(np.concatenate([test for _, test in splits])).max() == 1


@pytest.mark.parametrize("horizon", [7, "1w", "168h", datetime.timedelta(7), np.timedelta64(7, "D")])
def test_a_weekly_pattern_repeats_exactly(horizon):
    result = rm.assess(DummyRegressor(), X, STEPS % 7, time=DAYS, horizon=horizon, cv=3)
    assert result.rows == 21 and result.estimate == pytest.approx(4)
    assert result.last_period.estimate == 0 and "one horizon earlier" in result.last_period.target


def test_each_series_repeats_its_own_last_value():
    time, shop = np.divmod(STEPS, 2)
    result = rm.assess(DummyRegressor(), X, time + 100 * shop, time=time, groups=shop, metric=["mae", "mse"])
    assert result.last_period.estimate == pytest.approx(np.mean(np.arange(1, 8)))
    assert result["mse"].last_period.estimate == pytest.approx(np.mean(np.arange(1, 8) ** 2))


def test_a_class_is_repeated_but_has_no_probability():
    result = rm.assess(DummyClassifier(), X, STEPS >= 60, time=STEPS, metric=["brier", "error"])
    assert result.last_period is None and result["error"].last_period.estimate == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 7}, "needs `time`"),
        ({"horizon": "7d", "time": STEPS}, "numbers, not dates"),
        ({"horizon": -1, "time": STEPS}, "positive number"),
        ({"horizon": 0.5, "time": STEPS}, "1 or more"),
        ({"horizon": 500, "time": STEPS}, "nothing to learn"),
        ({"horizon": 7, "time": STEPS, "method": "kfold"}, "forward in time"),
    ],
)
def test_bad_horizons(arguments, message):
    with pytest.raises(rm.RiskminError, match=message):
        rm.assess(DummyRegressor(), X, STEPS, **arguments)
