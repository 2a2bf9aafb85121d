"""One value in two spellings or types is one value, and what only looks like a gap is none."""

import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskmin import RiskminError, TableEncoder
from riskmin.errors import TableWarning
from riskmin.tables.coder import ColumnCoder


def encoded(trained, new, **settings):
    """Return the features of the same values in two forms, which must draw no warning."""
    with warnings.catch_warnings(action="error"):
        encoder = TableEncoder(**settings).fit(pd.DataFrame({"x": trained}))
        return (encoder.transform(pd.DataFrame({"x": each})).tolist() for each in (trained, new))


@pytest.mark.parametrize("declared", [None, ["x"]])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([True, False], [1, 0]),
        (["TRUE", "FALSE"], [1.0, 0.0]),
        (["True", "False"], [True, False]),
        ([-1.0, 1.0], [-1, 1]),
        (["-1.0", "2.50"], [-1, 2.5]),
    ],
)
def test_two_spellings_are_one_value(one, other, declared):
    for pair in ((one, other), (other, one)):
        first, second = encoded(*(values * 20 for values in pair), categorical=declared)
        assert first == second and first[0] != first[1]


def test_a_float32_category_is_its_float64():
    wide = np.array([0.1, 0.2, 0.7])
    for narrow in (wide.astype("float32"), wide.astype("float32").astype(float)):
        for pair in ((wide, narrow), (narrow, wide)):
            assert list(encoded(*pair, categorical=["x"])) == [np.eye(3).tolist()] * 2


def test_long_codes_that_differ_stay_apart():
    encoder = TableEncoder(categorical=["x"]).fit(pl.DataFrame({"x": [2**60, 5]}))
    with pytest.warns(TableWarning, match="never saw"):
        encoder.transform(pl.DataFrame({"x": [2**60 + 1]}))


def test_na_is_a_category_where_the_column_is_declared():
    regions = ["NA", "EU", "AS", None]
    for frame, declared in (
        (pd.DataFrame({"x": pd.Categorical(regions)}), None),
        (pl.DataFrame({"x": regions}, {"x": pl.Categorical}), None),
        (pl.DataFrame({"x": regions}), ["x"]),
    ):
        encoder = TableEncoder(categorical=declared).fit(frame)
        assert encoder.get_feature_names_out().tolist() == ["x=AS", "x=EU", "x=NA", "x (missing)"]
        assert encoder.transform(pl.DataFrame({"x": ["NA", ""]})).tolist() == [[0, 0, 1, 0], [0, 0, 0, 1]]
    without = TableEncoder(categorical=["x"]).fit(pl.DataFrame({"x": regions[1:]}))
    assert without.transform(pl.DataFrame({"x": ["NA"]})).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    "values",
    [
        [datetime.time(hour, 30) for hour in range(24)],
        [datetime.timedelta(hours=3 * hour) for hour in range(24)],
        *(pd.period_range("2015-01-01", periods=24, freq=unit) for unit in ("Q", "M", "W", "D", "h")),
    ],
)
def test_times_and_periods_are_no_identifiers(values):
    column = TableEncoder(calendar=False).fit_transform(pd.DataFrame({"x": pd.Series(values, dtype=object)}))
    assert column.shape == (24, 1) and np.corrcoef(column[:, 0], range(24))[0, 1] > 0.9999


def test_a_time_zone_on_one_side_only_is_refused():
    clock = pd.Series(pd.date_range("2024-06-01", periods=3, freq="h"))
    berlin = clock.dt.tz_localize("Europe/Berlin")
    for zoned in (berlin, berlin.astype(str), clock.dt.tz_localize("+05:30")):
        for trained, new, where in ((zoned, clock, "in training"), (clock, zoned, "here")):
            for encoder in (TableEncoder(), ColumnCoder()):
                with pytest.raises(RiskminError, match=f"time zone {where} only"):
                    encoder.fit(trained.to_frame("x")).transform(new.to_frame("x"))
    with pytest.raises(RiskminError, match="row 2 has no time zone"):
        TableEncoder().fit(pd.DataFrame({"x": ["2024-06-01 12:00+09:00", "2024-06-01 13:00"]}))
    for other in (berlin.dt.tz_convert("UTC"), berlin.dt.tz_convert("Asia/Tokyo"), berlin.astype(str)):
        first, second = encoded(berlin, other)
        assert first == second


def test_names_that_clash_as_text_are_refused():
    with pytest.raises(RiskminError, match="both called '1'"):
        TableEncoder().fit(pd.DataFrame({1: [1.5, 2], "1": [3.5, 4]}))
