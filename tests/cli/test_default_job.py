"""`riskmin fit` without a flag for the model is the automatic model, and nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import riskmin as rm

WORDS = ["the", "flat", "is", "near", "a", "park", "quiet", "noisy", "and", "bright", "old"]


@pytest.fixture
def ads(tmp_path, flats):
    rng = np.random.default_rng(1)
    texts = [" ".join(rng.choice(WORDS, 5)) for _ in range(80)]
    table = flats.with_columns(
        rent=pl.col("rent") + 600 * np.array(["quiet" in text for text in texts]),
        ad=pl.Series(texts),
        code=pl.Series([f"F-{number}" for number in range(80)]),
        free=np.datetime64("2024-01-01") + rng.integers(300, size=80),
        fee=pl.Series([f"{share}%" for share in rng.integers(1, 9, 80)]),
    )
    table.write_csv(tmp_path / "ads.csv")
    return pd.read_csv(tmp_path / "ads.csv")


def test_the_command_and_the_class_are_one_model(run, ads):
    fit = run("fit ads.csv --target rent --out m.rmin --json").json
    X, y = ads.drop(columns="rent"), ads["rent"]
    predicted = run("predict m.rmin ads.csv")
    model = rm.AutoRegressor().fit(X, y)
    expected = model.predict(X)
    np.testing.assert_allclose(predicted.table["prediction"].cast(pl.Float64), expected, rtol=1e-9)
    np.testing.assert_allclose(rm.load("m.rmin").predict(X.iloc[0].to_dict()), expected[:1], rtol=1e-9)
    assert not predicted.err
    assert fit["error"]["estimate"] == pytest.approx(model.assessment_.estimate)
    assert rm.load("m.rmin").assessment_.low == fit["error"]["low"]
    assert run("evaluate m.rmin ads.csv --json").json["error"]["estimate"] == pytest.approx(
        fit["training_error"]
    )
    assert "'ad' as sentences" in str(fit["notes"]) and "Left out 'code'" in str(fit["notes"])
    assert fit["error"]["high"] < run("fit ads.csv --target rent --drop ad --json").json["error"]["low"]


def test_two_classes_get_probabilities_and_keep_their_score(run, flats):
    run("fit flats.csv --target lift --assess none --out m.rmin")
    table = run("predict m.rmin flats.csv").table
    assert table.columns == ["prediction", "probability_No", "probability_Yes", "score"]
    no, yes, score = table[:, 1:].cast(pl.Float64)
    np.testing.assert_allclose(np.log(yes / no), score)
    assert ((score > 0) == (table["prediction"] == "Yes")).all()


def test_the_coefficients_of_a_linear_choice_give_its_predictions(run, flats):
    fit = run("fit flats.csv --target rent --drop lift --assess none --out m.rmin --json").json
    weights = fit["coefficients"]
    by_hand = [
        fit["intercept"] + weights["area"] * area + weights["age"] * age + weights[f"town={town}"]
        for area, age, town in flats["area", "age", "town"].rows()
    ]
    np.testing.assert_allclose(rm.load("m.rmin").predict(flats), by_hand)


def test_coin_flips_with_many_columns_cannot_be_predicted(run):
    rng = np.random.default_rng(0)
    pl.DataFrame(rng.normal(size=(200, 60))).with_columns(y=rng.integers(2, size=200)).write_csv("coins.csv")
    error = run("fit coins.csv --target y --json").json["error"]
    assert 0.3 < error["low"] < 0.5 < error["high"] < 0.7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n", "no rows"),
        ("x,y\n1.5,3.5\n2,3.5\n4,3.5\n", "constant"),
        ("x,y\n1.5,3\n2,3\n4,3\n", "constant"),
        ("x,y\n1,3.5\n1,2\n1,7\n", "'x' never changes"),
    ],
)
def test_a_table_with_nothing_to_learn(run, text, message):
    Path("t.csv").write_text(text)
    result = run("fit t.csv --target y")
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize(("column", "cell"), [("area", "large"), ("town", 3)])
def test_a_column_that_changed_kind(run, flats, column, cell):
    run("fit flats.csv --target rent --assess none --out m.rmin")
    flats.with_columns(pl.lit(cell).alias(column)).write_csv("new.csv")
    result = run("predict m.rmin new.csv")
    assert result.status == 2 and f"'{column}' held" in result.err


def test_a_split_whose_target_is_constant_predicts_that_constant():
    result = rm.assess(rm.AutoRegressor(), {"x": np.sqrt(np.arange(12))}, [1.0] * 11 + [5.0], cv=2)
    assert result.predictions[-1] == 1
