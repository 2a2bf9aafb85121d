"""The flags that shape the automatic model, and those that ask more of its assessment."""

import numpy as np
import polars as pl
import pytest

import riskmin as rm
from riskmin.auto import base

FIT = "fit flats.csv --target rent --members linear"


@pytest.mark.parametrize(
    ("flags", "loss"),
    [
        ("--loss pinball:quantile=0.9", "pinball:quantile=0.9"),
        ("--metric mae", "absolute"),
        ("--metric loss", "squared"),
        ("--exposure area", "poisson"),
        ("--event lift --strata town", "cox:ties=efron"),
    ],
)
def test_one_automatic_fit_under_any_loss(run, flats, monkeypatch, flags, loss):
    fits, original = [], base.fit_blend
    monkeypatch.setattr(base, "fit_blend", lambda *given: fits.append(1) or original(*given))
    result = run(f"{FIT} {flags} --json").json
    assert result["loss"] == loss and [each["name"] for each in result["members"]] == ["linear"]
    assert len(fits) == 1 and result["error"]["low"] < result["error"]["estimate"] < result["error"]["high"]


@pytest.mark.parametrize("model", ["--members linear,trees", "--hypothesis trees", "--hypothesis spline"])
def test_monotone_holds_against_the_data(run, flats, model):
    result = run(f"fit flats.csv --target rent {model} --monotone area=-1,age=-1 --assess none --out m.rmin")
    assert result.status == 0, result.err
    rows = flats[[0] * 10].with_columns(area=np.linspace(30, 120, 10))
    assert (np.diff(rm.load("m.rmin").predict(rows)) <= 1e-9).all()


def test_the_screen_shows_members_and_subgroups(run, flats):
    screen = run(f"{FIT},trees --by town").out
    assert "held-out loss" in screen and "It does not cover" in screen and "By 'town'" in screen
    assert ", trees " in screen and "for the linear fit" in screen and "\n  Zürich " in screen


def test_subgroups_follow_the_rows_that_are_used(run, flats):
    flats.with_columns(flats["rent"].scatter([0, 1, 2], None)).write_csv("flats.csv")
    fit = run(f"{FIT} --drop town --by town --out m.rmin --json").json
    later = run("evaluate m.rmin flats.csv --by town --json").json
    for result in (fit, later):
        for part in result["by"]["subgroups"]:
            rents = flats[3:].filter(pl.col("town") == part["value"])["rent"]
            assert (part["rows"], part["actual"]["estimate"]) == pytest.approx((len(rents), rents.mean()))


def test_a_horizon_and_the_last_period(run):
    steps = np.arange(70)
    pl.DataFrame({"day": np.datetime64("2024-01-01") + steps, "y": 1.5 * steps}).write_csv("t.csv")
    line = "fit t.csv --target y --time day --horizon 1w --alpha 1 --metric mae"
    assert run(f"{line} --json").json["error"]["last_period"]["estimate"] == pytest.approx(1.5 * 4)
    assert "last period" in run(line).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--members forest", "Unknown member"),
        ("--members linear --penalty l1", "those of the automatic model"),
        ("--monotone area", "debt=1,income=-1"),
        ("--monotone area=1 --monotone area=-1", "both signs"),
        ("--monotone area=1 --hypothesis rbf", "--hypothesis trees"),
        ("--monotone town=1", "category"),
        ("--by county", "'county'"),
        ("--by town --assess none", "leave out --assess none"),
        ("--horizon 7", "needs --time"),
        ("--horizon 7d --time age", "numbers, not dates"),
    ],
)
def test_bad_flags(run, flats, flags, message):
    result = run(f"fit flats.csv --target rent {flags}")
    assert result.status == 2 and message in result.err
