"""A dated random walk: shuffled splits flatter it, and forward splits do not."""

import numpy as np
import polars as pl
import pytest

import riskmin as rm

FIT = "fit walk.csv --target level --json"


@pytest.fixture
def walk(tmp_path):
    rng = np.random.default_rng(1)
    days = np.datetime64("2023-01-01") + np.arange(200)
    table = pl.DataFrame({"day": days, "x": rng.normal(size=200), "level": rng.normal(size=200).cumsum()})
    table.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "walk.csv")
    return table


@pytest.mark.parametrize("flags", ["", "--hypothesis spline:knots=20 --alpha 1e-6 --alpha 1e-3"])
def test_time_gives_the_error_on_later_rows(run, walk, flags):
    shuffled, forward = run(f"{FIT} {flags}").json, run(f"{FIT} {flags} --time day --out m.rmin").json
    assert "--time day" in str(shuffled["notes"]) and "--time" not in str(forward["notes"])
    assert forward["error"]["method"] == "forward"
    assert forward["error"]["estimate"] > 3 * shuffled["error"]["estimate"]
    model = rm.load("m.rmin")
    assert getattr(model, "_final_estimator", model).assessment_.high == forward["error"]["high"]
    alone = run("evaluate m.rmin walk.csv")
    assert "forward" in alone.out and "The fit had" not in alone.err
    assert alone.out == run("evaluate m.rmin walk.csv --time day").out


def test_a_time_need_not_be_a_feature(run, walk):
    result = run(f"{FIT} --time day --drop day --alpha 1 --assess holdout").json
    assert list(result["coefficients"]) == ["x"]
    assert result["error"]["estimate"] == pytest.approx(
        ((walk["level"][160:] - walk["level"][:160].mean()) ** 2).mean(), rel=0.02
    )


def test_bad_times(run, walk):
    assert "forward, holdout or none" in run(f"{FIT} --time day --assess kfold").err
    walk.with_columns(walk["day"].scatter(5, None)).write_csv("walk.csv")
    result = run(f"{FIT} --time day")
    assert result.status == 2 and "on line 7: every row needs its time" in result.err
