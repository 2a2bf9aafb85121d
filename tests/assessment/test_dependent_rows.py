"""Where a table shows groups or a time that nobody declared, both errors are given, each under its name."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import riskmin as rm
from riskmin.assessment import evaluate


def visits(patients=60, name="patient", seed=0):
    """A known patient is missed by the noise, with a variance of 0.25, and a new one by 4.25."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(patients), 8))
    dose = rng.normal(size=len(who))
    y = dose + 2 * rng.normal(size=patients)[who] + 0.5 * rng.normal(size=len(who))
    return pd.DataFrame({name: [f"P{seed}-{each}" for each in who], "dose": dose}), y


def ridge():
    return make_pipeline(rm.TableEncoder(), rm.ERMRegressor(alpha=1e-3))


@pytest.mark.parametrize("name", ["patient", "store_id", "Subject No"])
def test_a_column_of_patients_gives_the_error_on_known_and_on_new_ones(name):
    X, y = visits(name=name)
    result = rm.assess(ridge(), X, y, metric=["mse", "r2"])
    new = result.alternatives["groups"]
    assert result.low < 0.29 < result.high and new.low < 4.25 < new.high
    assert new.estimate == rm.assess(ridge(), X, y, groups=X[name]).estimate
    assert result["r2"].alternatives["groups"].estimate < 0.3
    assert f"for a known {name!r}" in repr(result) and f"{new.estimate:.4g}" in repr(result)
    assert new.scope == f"for a new {name!r}"


@pytest.mark.parametrize("kept_in", ["dates", "counter", "index"])
def test_a_random_walk_gives_the_error_on_later_rows(kept_in):
    walk = np.random.default_rng(0).normal(size=300).cumsum()
    days = pd.date_range("2024-01-01", periods=300)
    X = {
        "dates": pl.DataFrame({"when": days.strftime("%Y-%m-%d").tolist()}),
        "counter": pd.DataFrame({"day": np.arange(300)}),
        "index": pd.DataFrame({"x": np.arange(300) / 7}, index=days),
    }[kept_in]
    model = make_pipeline(rm.TableEncoder(), KNeighborsRegressor(1))
    result = rm.assess(model, X, walk)
    later = result.alternatives["time"]
    periods = [walk[start : start + 30] - walk[start - 1] for start in range(150, 300, 30)]
    assert later.method == "forward" and later.estimate == pytest.approx(np.mean(np.square(periods)))
    assert result.estimate < 2 and "for a later" in repr(result)


def test_copies_of_records_give_the_error_without_them_but_a_rare_class_is_no_copy():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(200, 2)), 3, axis=0)
    result = rm.assess(KNeighborsRegressor(1), X, np.repeat(rng.normal(size=200), 3))
    assert result.high < 0.5 and result.alternatives["copies"].low < 2 < result.alternatives["copies"].high
    coarse = rm.assess(DummyClassifier(), np.sign(X), rng.random(600) < 0.03)
    assert not coarse.alternatives and "copies" not in str(coarse.notes)


def test_a_code_for_missing_is_judged_on_the_whole_table():
    X = pd.DataFrame({"balance": np.r_[np.linspace(1, 50, 55), -999, -999, -999, -990, -1500]})
    y = X["balance"].to_numpy() / 100 + np.random.default_rng(0).normal(size=60)
    ridge().fit(X, y)
    assert rm.assess(ridge(), X, y, cv=[(np.arange(58), np.arange(58, 60))]).estimate < 10
    with pytest.raises(rm.RiskminError, match="-999"):
        rm.assess(ridge(), X[:58], y[:58])


def test_a_target_that_is_a_code_for_missing_is_not_scored():
    X = pd.DataFrame({"x": np.linspace(0, 1, 40)})
    y = np.where(np.arange(40) % 8, 2 * X["x"] + np.random.default_rng(0).normal(0, 0.1, 40), -999)
    result = rm.assess(rm.AutoRegressor(missing=-999), X, y, cv=0.5)
    assert result.estimate < 0.1 and np.isnan(result.predictions[y == -999]).all()


def test_declared_or_independent_rows_have_one_figure():
    X, y = visits()
    plain = pd.DataFrame({"dose": X["dose"], "day": np.arange(len(y)), "arm": np.arange(len(y)) % 3})
    for result in (
        rm.assess(ridge(), X, y, groups=X["patient"]),
        rm.assess(ridge(), X, y, cv=KFold(3)),
        rm.assess(ridge(), plain, y),
    ):
        assert not result.alternatives and not result.scope


def test_a_model_that_cannot_take_a_new_group_keeps_its_first_figure():
    X, y = visits(12)
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["patient"])), Ridge())
    result = rm.assess(model, X, y)
    assert not result.alternatives and result.scope == "for a known 'patient'"
    assert "There is no figure for a new 'patient'" in result.notes[-1]


def test_a_comparison_has_a_verdict_for_each():
    X, y = visits()
    blind = make_pipeline(rm.TableEncoder(columns=["dose"]), rm.ERMRegressor(alpha=1e-3))
    printed = repr(rm.compare(ridge(), blind, X, y))
    assert "Model a is better for a known 'patient'." in printed
    assert "do not show which model is better for a new 'patient'." in printed


@pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
def test_a_fitted_model_gets_the_interval_that_counts_patients():
    X, y = visits(seed=1)
    model = ridge().fit(*visits())
    result = evaluate(model, X, y)
    grouped = evaluate(model, X, y, groups=X["patient"])
    assert result.alternatives["groups"].high == pytest.approx(grouped.high) and grouped.high > result.high


@pytest.mark.parametrize(("classes", "top"), [(2, 1), (3, 2)])
def test_two_groups_leave_every_interval_within_its_range(classes, top):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    y = np.digitize(X[:, 0], [-0.4, 0.4][: classes - 1])
    groups = np.arange(90) % 2
    noisy = np.where(groups, y, rng.integers(classes, size=90))
    model = rm.ERMClassifierCV(alphas=[0.01], cv=2, costs={1: 5})
    metrics = ["brier", "cost", "error", "balanced_error", "f1", "recall", "average_precision"]
    evaluated = evaluate(model.fit(X, y), X, noisy, groups=groups, metric=metrics)
    compared = rm.compare(rm.ERMClassifier(), DummyClassifier(), X, noisy, groups=groups, metric=metrics[::2])
    assert evaluated["brier"].high == top and evaluated["cost"].high == 5
    for name, result in evaluated.metrics.items():
        assert 0 <= result.low <= result.estimate <= result.high <= {"brier": top, "cost": 5}.get(name, 1)
    for name, result in compared.metrics.items():
        assert max(-result.low, result.high) <= (top if name == "brier" else 1)
