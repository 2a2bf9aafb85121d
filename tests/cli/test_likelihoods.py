"""Times to an event, classes in an order, and dispersed counts."""

import numpy as np
import polars as pl
import pytest

import riskmin as rm

COX = "fit lets.csv --target days --event gone --columns area,age"
GRADES = "fit lets.csv --target grade --columns area,age --penalty none"


@pytest.fixture
def lets(flats, tmp_path):
    rng = np.random.default_rng(1)
    table = flats.with_columns(
        days=np.ceil(rng.exponential(flats["area"].to_numpy() ** 2 / 100)),
        gone=np.where(rng.random(80) < 0.8, "TRUE", "FALSE"),
        grade=np.array(["Poor", "Fair", "Good"])[np.digitize(flats["rent"], [1200, 1700])],
    )
    table.write_csv(tmp_path / "lets.csv")
    return table


def test_a_survival_model_is_fitted_saved_applied_and_scored(run, lets):
    X, y = lets.select("area", "age").to_numpy(), np.c_[lets["days"], lets["gone"] == "TRUE"]
    expected = rm.ERMSurvival(penalty=None, ties="breslow").fit(X, y, lets["town"])
    found = run(f"{COX} --strata town --loss cox:ties=breslow --penalty none --out m --json").json
    assert (found["task"], found["loss"], found["baseline"]) == ("survival", "cox:ties=breslow", 0.5)
    assert list(found["coefficients"].values()) == pytest.approx(expected.coef_)
    assert found["error"]["metric"] == "concordance"
    assert run("evaluate m lets.csv --json").json["error"]["estimate"] == pytest.approx(
        expected.score(X, y, lets["town"])
    )
    lets.select("age", "area").write_csv("new.csv")
    assert run("predict m new.csv").table["prediction"].cast(float).to_numpy() == pytest.approx(
        expected.predict(X)
    )
    curves = rm.load("m")[-1].predict_survival(X, 30, lets["town"])
    assert curves == pytest.approx(expected.predict_survival(X, 30, lets["town"]))
    assert "log hazard ratios" in run(f"{COX} --hypothesis linear --assess none").out


def test_bad_times_and_events_name_their_line(run, lets):
    for column, value, message in [("days", -3, "-3 on line 7"), ("gone", "maybe", "'maybe' on line 7")]:
        lets.with_columns(lets[column].clone().scatter(5, value)).write_csv("lets.csv")
        assert message in run(COX).err
    assert "leave out --loss" in run(f"{COX} --loss poisson").err
    assert "need --event" in run("fit lets.csv --target days --strata town").err


def test_levels_keep_their_order_from_the_flag_to_the_predictions(run, lets):
    X, levels = lets.select("area", "age").to_numpy(), ["Poor", "Fair", "Good"]
    expected = rm.ERMClassifier(rm.Ordinal(levels), penalty=None).fit(X, lets["grade"])
    found = run(f"{GRADES} --loss ordinal:levels=[poor,fair,good] --out m --json").json
    assert found["thresholds"] == pytest.approx(dict(zip(levels, expected.thresholds_, strict=False)))
    table = run("predict m lets.csv").table
    assert table["prediction"].to_list() == expected.predict(X).tolist()
    assert table["probability_Poor"].cast(pl.Float64).to_numpy() == pytest.approx(
        expected.predict_proba(X)[:, expected.classes_.tolist().index("Poor")]
    )
    assert run("evaluate m lets.csv --json").json["error"]["estimate"] == pytest.approx(
        1 - expected.score(X, lets["grade"])
    )
    assert "--loss ordinal:levels=" in run(f"{GRADES} --loss ordinal").err
    assert "lack 'Fair'" in run(f"{GRADES} --loss ordinal:levels=[poor,good]").err


def test_dispersed_losses_take_an_exposure(run, lets):
    line = "fit lets.csv --target days --columns area --exposure age --penalty none --json --loss"
    expected = rm.ERMRegressor("negative_binomial", penalty=None)
    expected.fit(lets.select("area"), lets["days"], offset=np.log(lets["age"]))
    assert run(f"{line} negative_binomial").json["loss"] == f"negative_binomial:theta={expected.theta_:.4g}"
    assert run(f"{line} tweedie:power=1.2").json["error"]["metric"] == "loss"
