import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from riskmin import RiskminError, TableEncoder
from riskmin.errors import TableWarning
from riskmin.tables import limits

PLAYERS = {
    "Hits": [80.0, None, 140.0, 110.0],
    "Division": ["W", "E", "W", "E"],
    "Base": ["first", "second", None, "first"],
    "Left": [True, False, False, True],
    "Born": [datetime.datetime(1970, 1, day) for day in (2, 4, 6, 8)],
}
NAMES = [
    "Hits",
    "Hits (missing)",
    "Division=W",
    "Base=first",
    "Base=second",
    "Base (missing)",
    "Left=true",
    "Born",
]
MATRIX = [
    [80, 0, 1, 1, 0, 0, 1, 1],
    [110, 1, 0, 0, 1, 0, 0, 3],
    [140, 0, 1, 0, 0, 1, 0, 5],
    [110, 0, 0, 1, 0, 0, 1, 7],
]


def noise(rows=200, **columns):
    rng = np.random.default_rng(0)
    return pl.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows), **columns})


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(PLAYERS),
        pl.DataFrame(PLAYERS).cast(pl.String),
        pl.DataFrame(PLAYERS).cast({"Hits": pl.Int16, "Base": pl.Categorical, "Born": pl.Date}),
        pl.DataFrame(PLAYERS).cast({"Division": pl.Enum(["W", "unused", "E"]), "Hits": pl.Decimal(9, 2)}),
        pd.DataFrame(PLAYERS),
        pd.DataFrame(PLAYERS).convert_dtypes(),
        pd.DataFrame(PLAYERS).astype({"Base": "category", "Hits": object, "Division": object}),
        pd.DataFrame(PLAYERS).assign(Born=lambda table: table.Born.dt.tz_localize("UTC")),
    ],
)
def test_every_container_gives_one_matrix(frame):
    encoder = TableEncoder()
    assert encoder.fit_transform(frame).tolist() == MATRIX
    assert encoder.get_feature_names_out().tolist() == NAMES
    assert encoder.transform(pl.DataFrame(PLAYERS)).tolist() == MATRIX
    assert pickle.loads(pickle.dumps(encoder)).transform(frame).tolist() == MATRIX


@pytest.mark.parametrize("drop_first", [False, True])
def test_indicators_match_scikit_learn(drop_first):
    frame = pd.DataFrame(np.random.default_rng(1).choice(list("abcd"), (100, 3)), columns=list("xyz"))
    theirs = OneHotEncoder(drop="first" if drop_first else None).fit_transform(frame).toarray()
    np.testing.assert_array_equal(TableEncoder(drop_first=drop_first).fit_transform(frame), theirs)


def test_columns_are_matched_by_name():
    frame = pl.DataFrame(PLAYERS)
    encoder = TableEncoder().fit(frame)
    other = frame.select(frame.columns[::-1]).rename({"Hits": " HITS", "Born": "born"}).with_columns(extra=1)
    assert encoder.transform(other.with_columns(pl.col("Base").str.to_uppercase())).tolist() == MATRIX
    with pytest.raises(RiskminError, match=r"lacks 2 columns .* 'Hits', 'Left', or rename 'Hitz'"):
        encoder.transform(frame.rename({"Hits": "Hitz"}).drop("Left"))


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_names_are_never_patterns(frame):
    table = frame({"^a$": ["1.5", "2"], "*": ["u", "v"]})
    assert TableEncoder().fit(table).transform(table).tolist() == [[1.5, 0], [2, 1]]


def test_a_column_never_stands_in_for_its_namesake():
    frame = pl.DataFrame({"x": [1.5, 2, 4], "X": [7, 7, 7]})
    with pytest.raises(RiskminError, match="add 'x'"):
        TableEncoder().fit(frame).transform(frame.drop("x"))


def test_new_rows_get_training_values_and_a_warning():
    encoder = TableEncoder().fit(pl.DataFrame({"x": [1.0, 2, 3, 6], "c": ["a", "b", "b", "b"]}))
    with pytest.warns(TableWarning) as caught:
        matrix = encoder.transform(pl.DataFrame({"x": [None, 900.0], "c": ["new", None]}))
    assert matrix.tolist() == [[3, 0.75], [900, 0.75]]
    said = " ".join(str(warning.message) for warning in caught)
    assert "never saw ('new')" in said and "1 gap in 'x'" in said and "far outside" in said


def test_rare_categories_are_pooled_and_take_the_unseen():
    encoder = TableEncoder().fit(pl.DataFrame({"c": ["a"] * 150 + ["b"] * 150 + ["p", "q", "q"]}))
    assert encoder.get_feature_names_out().tolist() == ["c=a", "c=b", "c (other)"]
    with pytest.warns(TableWarning, match="a rare one"):
        assert encoder.transform(pl.DataFrame({"c": ["q", "z"]})).tolist() == [[0, 0, 1]] * 2
    many = pl.DataFrame({"c": [f"town {row % 30}" for row in range(600)]})
    assert TableEncoder(max_categories=10).fit_transform(many).shape == (600, 11)


def test_categorical_keeps_codes_and_letter_case():
    frame = pl.DataFrame({"gene": ["AA", "Aa", "aa"], "zip": [7, 8, 9]})
    encoder = TableEncoder(categorical=["gene", "zip"]).fit(frame)
    assert encoder.transform(pl.DataFrame({"gene": ["Aa"], "zip": ["09"]})).tolist() == [[0, 1, 0, 0, 0, 1]]


def test_weights_are_copies():
    frame, weights = pl.DataFrame(PLAYERS), [3, 1, 2, 0]
    copied = TableEncoder().fit(frame[np.repeat(range(4), weights)])
    np.testing.assert_allclose(
        TableEncoder().fit(frame, None, weights).transform(frame), copied.transform(frame)
    )


def test_row_numbers_identifiers_and_constants_are_left_out():
    frame = noise(
        row=range(1, 201),
        customer_id=np.arange(200) * 7 + 5000,
        name=[f"person {row % 150}" for row in range(200)],
        region=["east"] * 200,
        empty=[None] * 200,
        year=range(1800, 2000),
        StoreID=np.arange(200) % 5,
    )
    for rows in (frame, frame.sample(150, shuffle=True, seed=0)):
        encoder = TableEncoder().fit(rows)
        assert encoder.get_feature_names_out().tolist() == [
            "a",
            "b",
            "year",
            *(f"StoreID={n}" for n in range(5)),
        ]
        assert all(repr(name) in " ".join(encoder.notes_) for name in frame.columns[2:7])
    assert TableEncoder(columns=["row"]).fit_transform(frame).shape == (200, 1)


def test_a_counter_that_means_something_is_kept():
    assert "time" in TableEncoder().fit(noise(time=range(200))).get_feature_names_out()
    assert TableEncoder().fit_transform(pl.DataFrame({"id": range(9), "x": range(9)})).shape == (9, 1)


def test_give_aways_and_repeats_are_warned_of():
    y = np.random.default_rng(1).lognormal(size=200)
    high = y > 1
    assert "'log' gives the target away" in TableEncoder().fit(noise(log=np.log(y)), y).notes_[0]
    assert "'size' gives" in TableEncoder().fit(noise(size=y), high).notes_[0]
    assert "'paid' gives" in TableEncoder().fit(noise(paid=np.where(high, "yes", "no")), high).notes_[0]
    assert TableEncoder().fit(noise(strong=y * np.exp(noise()["a"].to_numpy() / 3)), y).notes_ == []
    assert "200 repeated rows" in TableEncoder().fit(pl.concat([noise()] * 2), np.tile(y, 2)).notes_[0]


def test_it_works_in_a_pipeline():
    frame = noise(c=["u", "v"] * 100).to_pandas()
    y = frame.a + 3 * (frame.c == "v")
    assert cross_val_score(make_pipeline(clone(TableEncoder()), Ridge(1e-6)), frame, y).min() > 0.999
    assert list(TableEncoder().set_output(transform="pandas").fit_transform(frame)) == ["a", "b", "c=v"]


def test_refusals(monkeypatch):
    with pytest.raises(RiskminError, match="data frame"):
        TableEncoder().fit(np.eye(3))
    with pytest.raises(RiskminError, match="No column is left"):
        TableEncoder().fit(pl.DataFrame({"a": [1, 1]}))
    with pytest.raises(RiskminError, match="did you mean 'Hits'"):
        TableEncoder(columns=["Hitz"]).fit(pl.DataFrame(PLAYERS))
    monkeypatch.setattr(limits, "CELLS", 20)
    with pytest.raises(RiskminError, match="the widest is 'Base'"):
        TableEncoder().fit(pl.DataFrame(PLAYERS))
