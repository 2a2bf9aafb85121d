"""A cell means what its column and training say it means, or it is refused."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskmin import RiskminError, TableEncoder
from riskmin.tables.columns import read_columns
from riskmin.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")


def read(cells, trained=None):
    """Return the values of a column of text, read by itself or after a training column."""
    known = None
    for texts in filter(None, (trained, cells)):
        known, column = read_columns(Table(pl.DataFrame({"x": texts})), {"x": known}, [])["x"]
    return column.to_list()


@pytest.mark.parametrize(
    "labels",
    [
        ["AA", "Aa", "aa"],
        ["AA", "Aa", "aa", "unknown"],
        ["AaBb", "AABB", "aaBB"],
        ["A/A", "A/a", "a/a"],
        ["A", "a", "B", "b"],
        ["aB3x", "Ab3X", "q9"],
        ["Co", "CO", "Fe", "Zn"],
    ],
)
def test_case_is_kept_where_it_matters(labels):
    assert read(labels * 10) == labels * 10
    for column in (labels * 10, pd.Categorical(labels * 10)):
        encoder = TableEncoder().fit(pd.DataFrame({"x": column}))
        features = encoder.transform([{"x": label} for label in labels])
        assert len(np.unique(features, axis=0)) == len(labels)


@pytest.mark.parametrize(
    "labels",
    [["Yes", "yes", "YES", "No", "no", "NO"], ["M", "m", "F", "f"], ["NY", "ny", "CA", "ca"]],
)
def test_case_is_a_spelling_elsewhere(labels):
    assert len(set(read(labels * 10))) == 2
    assert set(read(["A", "B"] * 20 + ["a"])) == {"A", "B"}


def test_na_among_regions_is_one_of_them():
    for labels in (["NA", "EU", "APAC"], ["na", "emea"], ["AF", "AS", "NA"]):
        assert read([*labels, ""]) == [*labels, None]
    assert read(["M", "F", "NA"]) == ["M", "F", None]


def test_a_percentage_does_not_depend_on_its_batch():
    fractions, points, signed = ["0.1", "0.45", "0.9"], ["10", "45", "90"], ["10%", "45%", "90%"]
    assert read(["0.5%"], fractions) == [0.005]
    assert read(["0.5%", "30%", "0.25"], fractions) == [0.005, 0.3, 0.25]
    assert read(["0.5%"], points) == read(["0.5%"], signed) == [0.5]
    assert read(["3000%"], points) == [3000]
    assert read(["0.5", "30"], signed) == [0.5, 30]
    for cells, trained in ((["0.5", "0.3"], signed), (["50%"], ["0.2", "1.5"]), ([*signed, "0.3"], None)):
        with pytest.raises(RiskminError, match=r"12 or 0\.12|write it with its sign"):
            read(cells, trained)


def test_a_decimal_mark_does_not_depend_on_the_sizes_in_its_batch():
    trained = ["1.500,5", "2,5", "950.000", *["20"] * 500]
    assert read(["900.000"], trained) == [900_000]
    assert read(["900.000", "1.234"], trained) == [900_000, 1234]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["432K"] * 30 + ["3.9M"], [432e3] * 30 + [3.9e6]),
        (["950", "1.2k", "15k"], [950, 1200, 15e3]),
        (["$432K", "$3.9M", "-$1.5bn", "$12"], [432e3, 3.9e6, -1.5e9, 12]),
        (["3,9M €", "432K €"], [3.9e6, 432e3]),
        (["2.5 million", "1 billion", "750,000"], [2.5e6, 1e9, 75e4]),
        (["432K", "510K"], [432e3, 510e3]),
        (["2700K", "6500K"], [2700, 6500]),
        (["300 K", "295 K", "280 K"], [300, 295, 280]),
        (["1 lb", "2 lbs", "3 LB"], [1, 2, 3]),
    ],
)
def test_magnitudes_are_scaled(cells, values):
    assert read(cells) == pytest.approx(values)
    assert read(cells[-1:], cells) == pytest.approx(values[-1:])


@pytest.mark.parametrize(
    ("cells", "trained"),
    [
        (["150 lb"], ["60", "70"]),
        (["150 lb", "160 lb"], ["60", "70"]),
        (["65", "70", "150 lb"], ["60", "70"]),
        (["65 kg", "70 kg", "150 lb"], ["60 kg", "70 kg"]),
        (["3.9M", "400", "500"], ["432", "510"]),
        (["$5", "$6", "€7"], ["$1", "$2"]),
        ([f"{weight} kg" for weight in range(50, 80)] + ["150 lb"], None),
    ],
)
def test_another_unit_is_refused(cells, trained):
    with pytest.raises(RiskminError, match="convert it"):
        read(cells, trained)


def test_a_few_labels_in_two_units_are_categories():
    labels = ["1 year", "2 years", "3 years", "4 years", "5 years", "6 months"] * 4
    assert read(labels) == labels


def test_a_unit_among_other_stray_cells_is_one_more():
    cells = [*map(str, range(50)), "1A", "20B", "3C", "91L"]
    assert read(cells) == read(cells, cells) == [*range(50), *[None] * 4]


def test_eurostat_gaps_and_flags():
    plain = [str(number) for number in range(100, 120)]
    cells = [*plain, "3810 p", "12.5 bep", "7 s", *[":"] * 40, ": c", ": z"]
    assert read(cells) == [*range(100, 120), 3810, 12.5, 7, *[None] * 42]
    assert read(["3810 p", ":"], plain) == [3810, None]


def test_years_of_two_digits_that_wrap_around_are_refused():
    for years in (range(30, 100), range(45, 56), range(100)):
        with pytest.raises(RiskminError, match="century"):
            read([f"01/15/{year:02}" for year in years])
    assert {day.year for day in read([f"01/15/{year % 100:02}" for year in range(1955, 2025)])} == {
        *range(1955, 2025)
    }


def test_training_settles_the_century():
    days = read(["02/29/32 18:30", "01/15/99"], ["01/15/1930", "01/15/1999"])
    assert days == [datetime.datetime(1932, 2, 29, 18, 30), datetime.datetime(1999, 1, 15)]


@pytest.mark.parametrize("form", ["%b-%y", "%b %y", "%B-%y", "%b%y"])
def test_months_are_dates(form):
    months = pd.date_range("1998-01-01", periods=60, freq="MS")
    text = months.strftime(form)
    assert read(text.tolist()) == read(text.str.upper().tolist()) == months.tolist()


def test_days_without_a_year_are_no_months():
    days = pd.date_range("2021-01-01", periods=90).strftime("%b-%d").tolist()
    assert read(days) == days


@pytest.mark.parametrize("declared", [None, ["x"]])
def test_long_codes_keep_their_digits(declared):
    codes = [2**53, 2**53 + 1, 2**60 + 1, 2**60 + 2, None] * 5
    for table in (
        pd.DataFrame({"x": pd.array(codes, "Int64")}),
        pd.DataFrame({"x": pd.array(codes, "Int64").astype("category")}),
        pl.DataFrame({"x": codes}),
        pl.DataFrame({"x": codes}).cast(pl.String),
    ):
        encoder = TableEncoder(categorical=declared).fit(table)
        for rows in (table, {"x": codes}):
            assert sorted(encoder.transform(rows)[:5].tolist(), reverse=True) == np.eye(5).tolist()
