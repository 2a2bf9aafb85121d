"""Mistakes that a newcomer makes with an ordinary table, and the advice that each one gets."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin.tables.grouping import group_column


@pytest.fixture
def frame(flats):
    return pd.DataFrame(flats.to_dict(as_series=False))


def pipeline(**arguments):
    return make_pipeline(rm.TableEncoder(), rm.ERMRegressor(**arguments))


def test_rows_in_two_orders_are_refused(frame):
    X, y = frame[["area"]].sort_values("area"), frame["rent"]
    jobs = (rm.ERMRegressor().fit, pipeline().fit, lambda X, y: rm.infer(pipeline(penalty=None), X, y))
    for job in (*jobs, lambda X, y: rm.assess(rm.ERMRegressor(), X, y, cv=2)):
        with pytest.raises(rm.RiskminError, match="different orders"):
            job(X, y)
        with warnings.catch_warnings(action="error"):
            job(X, y.loc[X.index])
            job(X[:40], y[:40].reset_index(drop=True).set_axis(range(100, 140)))


def test_the_index_of_a_filtered_frame_is_no_predictor(run, frame):
    frame[frame["age"] > 40].assign(PID=lambda rows: 5000 + 37 * rows.index).to_csv("old.csv")
    result = run("infer old.csv --target rent --json")
    assert not {"column1", "PID"} & set(result.json["names"]) and "has no name" in result.err
    frame[["rent", "age", "area"]].drop_duplicates("rent").to_csv("bare.csv", index=False, header=False)
    assert "column1" in run("infer bare.csv --header 0 --target column3 --json").json["names"]


def test_a_panel_is_pointed_to_groups_in_fit_and_in_evaluate(run, flats):
    flats.with_columns(subject=np.arange(80) // 4).write_csv("panel.csv")
    line = "fit panel.csv --target rent --alpha 1 --assess none --out model.rmin"
    assert "'subject' seems to name groups" in run(line).err
    assert "seems to name" not in run(f"{line} --groups subject").err
    alone = run("evaluate model.rmin panel.csv")
    assert "on new groups" in alone.out and "if it was not fitted on them" in alone.out
    assert not run("evaluate model.rmin panel.csv --groups subject").err


def test_infer_names_the_references_and_the_columns_that_cost_rows(run, flats):
    rows = pl.int_range(pl.len())
    gappy = flats.with_columns(age=pl.when(rows < 60).then("age"), rooms=pl.when(rows >= 50).then(rows % 5))
    gappy.write_csv("gaps.csv")
    notes = run("infer gaps.csv --target rent --columns age,town").err
    assert "in 'age' (20)" in notes and "against 'town=Basel'" in notes
    assert (
        "Dropped 70 of 80 rows for missing values, in 'rooms' (50)" in run("infer gaps.csv --target lift").err
    )
    gappy.with_columns(rooms=pl.when(rows >= 60).then("rooms")).write_csv("gaps.csv")
    assert (
        "Every row has a missing value, in 'rooms' (60), 'age' (20)"
        in run("infer gaps.csv --target rent").err
    )


def test_assess_is_quiet_about_unseen_categories_but_not_about_a_giveaway(frame):
    X = frame.drop(columns="rent").assign(log=np.log(frame["rent"]), street=np.arange(80) // 2 % 17)
    X["street"] = "s" + X["street"].astype(str).where(X.index > 0, "new")
    with warnings.catch_warnings(action="error"):
        result = rm.assess(pipeline(), X, frame["rent"], cv=4)
    (warning,) = (note for note in result.notes if "gives the target away" in note)
    assert "--" not in warning


def test_labels_that_start_with_a_digit_are_plain_categories(run, flats):
    flats.with_columns(style=np.resize(["1Story", "2Story", "1Story", "Split"], 80)).write_csv("styles.csv")
    result = run("fit styles.csv --target rent --alpha 1 --json")
    assert "style=2Story" in result.json["coefficients"] and "mixes" not in result.err


def test_a_code_with_one_crowded_value_names_no_groups():
    codes = np.random.default_rng(0).integers(20, size=400).astype(float)
    assert group_column(pl.DataFrame({"status_id": codes})) == "status_id"
    codes[::2] = 1
    assert group_column(pl.DataFrame({"status_id": codes})) is None
