"""The ERM estimators read a raw frame themselves."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin.tables.coder import ColumnCoder

TREES = rm.Trees(depth=3, learning_rate=0.3)


def sales(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "town": random.choice(["Bern", "Chur", "Thun"], rows),
            "size": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1400, size=rows), "D"),
        }
    )
    y = 2 * (table.town == "Chur") + table["size"].fillna(1) + (table.sold.dt.day_of_week == 2)
    return table, y.to_numpy() + 0.1 * random.normal(size=rows)


TABLE, Y = sales(600, 0)
NEW = TABLE[:200]


@pytest.mark.parametrize("settings", [{}, {"penalty": "group"}, {"hypothesis": "rbf"}, {"penalty": None}])
def test_a_frame_fits_as_it_does_behind_a_table_encoder(settings):
    weights = np.arange(600) % 3
    model = rm.ERMRegressor(**settings).fit(TABLE, Y, weights)
    encoder = rm.TableEncoder(drop_first=settings == {"penalty": None})
    piped = make_pipeline(encoder, rm.ERMRegressor(**settings))
    piped.fit(TABLE, Y, tableencoder__sample_weight=weights, ermregressor__sample_weight=weights)
    np.testing.assert_allclose(model.predict(NEW[["sold", "size", "town"]]), piped.predict(NEW), atol=1e-6)
    assert model.feature_names_in_.tolist() == ["town", "size", "sold"]
    if "hypothesis" not in settings:
        assert model.coef_table()["name"].tolist() == encoder.get_feature_names_out().tolist()


@pytest.mark.parametrize("hypothesis", ["linear", "spline", TREES, ["linear", TREES], [TREES, "poly"]])
def test_any_hypothesis_learns_from_a_frame_and_is_saved_with_its_reader(hypothesis, tmp_path):
    model = rm.ERMRegressorCV(hypothesis=hypothesis, cv=3).fit(TABLE, Y)
    new, y = sales(300, 1)
    assert model.score(new, y) > 0.93
    rm.save(model, tmp_path / "model.rmin")
    again = rm.load(tmp_path / "model.rmin")
    np.testing.assert_allclose(again.predict_interval(new), model.predict_interval(new))
    np.testing.assert_allclose(again.predict(new[:2].to_dict("records")), model.predict(new)[:2])


@pytest.mark.parametrize("hypothesis", ["linear", TREES])
def test_thousands_of_levels_are_learned(hypothesis):
    random = np.random.default_rng(0)
    shops, effects = random.integers(1500, size=12_000), random.normal(size=1500)
    table = pl.DataFrame({"shop": [f"s{each}" for each in shops]})
    y = effects[shops] + 0.2 * random.normal(size=12_000)
    assert rm.ERMRegressorCV(hypothesis=hypothesis, cv=2).fit(table, y).score(table, effects[shops]) > 0.85


@pytest.mark.parametrize("hypothesis", ["linear", "rbf", TREES])
def test_sentences_are_read_and_do_not_leak(hypothesis):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghij"), 5)) for _ in range(300)]
    liked = random.random(500) < 0.5
    remarks = [" ".join([*random.choice(words, 6), "lovely" if each else "awful"]) for each in liked]
    table = pd.DataFrame({"remark": remarks})
    model = rm.ERMClassifierCV(hypothesis=hypothesis, cv=3)
    assert model.fit(table[:300], liked[:300]).score(table[300:], liked[300:]) > 0.97
    model.set_params(metric="error").fit(table, random.random(500) < 0.5)
    assert model.cv_results_["score"].min() > 0.4


@pytest.mark.parametrize("kind", [rm.Spline, rm.Trees])
@pytest.mark.parametrize("column", ["size", 1])
def test_monotone_goes_by_source_column(kind, column):
    y = Y + 2 * np.sin(3 * TABLE["size"].fillna(0))
    model = rm.ERMRegressor(hypothesis=kind(monotone={column: 1})).fit(TABLE, y)
    probes = TABLE.iloc[[0] * 100].assign(size=np.linspace(-20, 20, 100))
    steps = np.diff(model.predict(probes))
    assert steps.min() >= -1e-12 and steps.sum() > 2
    for name, message in ("town", "is a category"), ("sold", "weekday"), ("sise", "did you mean 'size'"):
        with pytest.raises(rm.RiskminError, match=message):
            rm.ERMRegressor(hypothesis=kind(monotone={name: 1})).fit(TABLE, y)


def test_a_frame_of_numbers_is_a_matrix_unless_a_setting_says_otherwise():
    numbers = pd.DataFrame({"zone": np.arange(600) % 4, "size": TABLE["size"]})
    y = 1.0 * (numbers.zone == 2)
    with pytest.raises(rm.RiskminError, match="X has NaN"):
        rm.ERMRegressor().fit(numbers, y)
    assert rm.ERMRegressor(categorical=["zone"]).fit(numbers, y).score(numbers, y) > 0.99
    coded = numbers.fillna(-999)
    with pytest.raises(rm.RiskminError, match="missing="):
        rm.ERMRegressor(categorical=["zone"]).fit(coded, y)
    assert "size (missing)" in rm.ERMRegressor(missing=-999).fit(coded, y).coef_table()["name"]


def test_assess_and_survival_take_a_raw_frame():
    assert rm.assess(rm.ERMRegressor(), TABLE, Y, cv=3).estimate < 0.02
    times = np.column_stack([np.random.default_rng(0).exponential(np.exp(-Y)), np.ones(600)])
    assert rm.ERMSurvivalCV(hypothesis=["linear", TREES], cv=3).fit(TABLE, times).score(TABLE, times) > 0.75


def test_a_holiday_is_foreseen_in_the_next_year():
    days = pd.date_range("2019-01-01", "2021-12-31")
    sales = np.random.default_rng(0).normal(10, 0.5, len(days)) - 6 * (days.strftime("%m-%d") == "07-04")
    model = rm.AutoRegressor(members=["linear", "additive"]).fit(pd.DataFrame({"day": days}), sales)
    eve, holiday = model.predict({"day": ["2022-07-03", "2022-07-04"]})
    assert eve > 9 and holiday < 8


def test_a_holiday_has_one_day_of_the_year():
    days = pd.DataFrame({"day": pd.date_range("2019-01-01", "2021-12-31")})
    coder = ColumnCoder()
    values = coder.fit_transform(days).values
    assert coder.get_feature_names_out()[-2] == "day (day of year)"
    expected = [pd.Timestamp(2020, each.month, each.day).day_of_year for each in days.day]
    np.testing.assert_array_equal(values[:, -2:].T, [expected, expected])
    assert coder.encoding_.transform({"day": "2023-12-25"}, [])[0, -1] == 360
    assert "day (day of year)" not in ColumnCoder().fit(days[:300]).get_feature_names_out()
