import datetime
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import riskmin as rm
from riskmin.errors import TableWarning
from riskmin.io.state import Reader, Writer
from riskmin.tables.coder import ColumnCoder
from riskmin.tables.encoding import Encoding
from riskmin.tables.times import read_times

WORDS = ["the", "room", "was", "clean", "noisy", "staff", "kind", "rude", "and", "très", "cheap", "Bed!"]


@pytest.fixture
def stays():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"B{number}" for number in range(60)],
            "guest": [f"Smith, Mr. John {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in range(60)],
            "price": np.where(np.arange(60) == 7, np.nan, rng.uniform(50, 90, 60)),
            "town": rng.choice(["Bern", "Basel", "Chur"], 60),
            "day": pd.date_range("2024-01-20", periods=60).strftime("%Y-%m-%d"),
            "review": [" ".join(rng.choice(WORDS, 6)) for _ in range(60)],
        }
    )


def test_each_source_column_stays_whole(stays):
    coder = ColumnCoder()
    values = coder.fit_transform(stays).values
    assert coder.get_feature_names_out().tolist() == ["price", "town", "day", "day (weekday)", "day (month)"]
    assert coder.encoding_.levels.tolist() == [0, 3, 0, 0, 0]
    assert [coder.encoding_.column_names()[at] for at in coder.encoding_.owners()[2:]] == ["day"] * 3
    days = pd.to_datetime(stays["day"])
    np.testing.assert_array_equal(values[:, 0], stays["price"])
    assert [coder.encoding_.labels(1)[int(code)] for code in values[:, 1]] == (
        "town=" + stays["town"]
    ).tolist()
    expected = [(days - pd.Timestamp(0)).dt.days, days.dt.day_of_week, days.dt.month]
    np.testing.assert_array_equal(values[:, 2:].T, expected)
    assert sum("identifier" in note for note in coder.notes_) == 2


def test_sentences_become_the_tf_idf_of_words_and_pieces(stays):
    coder = ColumnCoder()
    text = coder.fit_transform(stays).words
    halves = [
        TfidfVectorizer(min_df=2, sublinear_tf=True, **settings).fit_transform(stays["review"]).toarray()
        for settings in (
            {"token_pattern": r"\w+", "ngram_range": (1, 2)},
            {"analyzer": "char_wb", "ngram_range": (2, 5)},
        )
    ]
    np.testing.assert_allclose(text.toarray(), np.hstack(halves) / np.sqrt(2))
    assert coder.encoding_.text_slices() == [slice(0, text.shape[1])]
    assert "review" not in " ".join(rm.TableEncoder().fit(stays).get_feature_names_out())


def test_every_container_gives_the_same_rows_also_after_saving(stays):
    coder, writer = ColumnCoder().fit(stays), Writer()
    records = stays.to_dict("records")
    dated = [record | {"day": datetime.date.fromisoformat(record["day"])} for record in records]
    coded = coder.transform(stays)
    values, text = coded.values, coded.words
    word_scores = np.random.default_rng(0).normal(size=(text.shape[1], 2))
    description = writer.describe(replace(coder.encoding_, word_scores=word_scores), "coder")
    loaded = Reader(writer.arrays).build(description)
    forms = (records, records[:5], dated[:5], records[0], stays.to_dict("list"), stays.to_numpy())
    for X in (*forms, pl.DataFrame(records)):
        found = loaded.transform(X, [])
        np.testing.assert_array_equal(found[:, :-2], values[: len(found)])
        np.testing.assert_allclose(found[:, -2:], (text @ word_scores)[: len(found)])


def test_new_records_are_read_as_a_file_would_be(stays):
    coder, record = ColumnCoder().fit(stays), stays.iloc[0].to_dict()
    with warnings.catch_warnings(action="error"):
        coded = coder.transform(record | {"price": "61.5", "town": " CHUR", "day": None, "review": None})
        values, text = coded.values, coded.words
    assert values[0, :2].tolist() == [61.5, 2] and np.isnan(values[0, 2:]).all() and text.nnz == 0
    with pytest.warns(TableWarning, match="never saw .'Sion'"):
        assert coder.transform(record | {"town": "Sion"}).values[0, 1] == -1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(price="cheap"), "'price' held numbers in training"),
        (lambda table: table.assign(day="soon"), "'day' held dates in training"),
        (lambda table: table.assign(town=1.5), "'town' held categories such as 'basel'"),
        (lambda table: table.drop(columns="review").iloc[0].to_dict(), "add 'review'"),
        (lambda table: table[:0], "is empty"),
        (lambda table: np.zeros((2, 3)), "expecting 6 features"),
        (lambda table: {"price": [1, 2], "town": "Bern"}, "same length"),
    ],
)
def test_bad_new_rows(stays, change, message):
    with pytest.raises(rm.RiskminError, match=message):
        ColumnCoder().fit(stays).transform(change(stays))


def test_an_array_keeps_a_column_that_counts():
    X = np.column_stack([np.arange(40), np.arange(40) % 3])
    np.testing.assert_array_equal(ColumnCoder().fit_transform(X).values, X)


def test_a_time_column_must_order_every_row(stays):
    assert np.diff(read_times(stays, "Day")).tolist() == [1] * 59
    for name, message in (
        ("price", "row 8: every row needs its time"),
        ("town", "a date or a number"),
        ("dy", "'day'"),
    ):
        with pytest.raises(rm.RiskminError, match=message):
            read_times(stays, name)


@pytest.mark.parametrize("encoder", [rm.TableEncoder(), rm.TableEncoder(drop_first=True), ColumnCoder()])
def test_a_few_rows_are_coded_as_among_many(stays, encoder, monkeypatch):
    stays = stays.assign(
        town=stays["town"].where(stays.index != 3),
        seen=pd.date_range("2023-12-31 22:30", periods=60, freq="7h"),
        pets=stays.index % 3 == 0,
        rooms=stays.index % 4,
    )
    encoding = encoder.fit(stays).encoding_
    expected = encoding.transform(stays, [])
    monkeypatch.setattr(Encoding, "encode", None)  # None of them needs a frame.
    for few in (stays[:9], stays[:9].to_dict("records")):
        np.testing.assert_allclose(encoding.transform(few, []), expected[:9], rtol=1e-15)


def test_a_note_names_time_where_errors_follow_the_dates():
    rng = np.random.default_rng(0)
    days, x = rng.permutation(300), rng.normal(size=(2, 300))
    walk = x[0].cumsum()[days]
    X = pl.DataFrame({"day": np.datetime64("2020-01-01") + days, "x": x[1]})

    def noted(X, y, **settings):
        return any("time='day'" in note for note in ColumnCoder(**settings).fit(X, y).notes_)

    assert noted(X, walk) and noted(X, np.where(walk > np.median(walk), "up", "down"))
    assert not noted(X, walk, time="day") and not noted(X, days / 50 + x[0])
    assert not noted(X.with_columns(walk=walk), walk + x[0])


def diagnoses(lettered):
    numbers = [f"{code / 10:g}" for code in range(2500, 2800, 3)]
    return pl.DataFrame({"diagnosis": 10 * numbers + lettered})


def test_codes_with_a_letter_make_a_column_of_recurring_numbers_a_category():
    table = diagnoses(8 * ["V56", "V57.1", "E849"])
    y = table["diagnosis"].is_in(["V56", "250.3"]).to_numpy() * 10.0
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        model = rm.AutoRegressor(members=["linear"]).fit(table, y)
    assert any("as categories, since it mixes numbers with 'V56'" in note for note in model.model_.notes)
    found = model.predict(pl.DataFrame({"diagnosis": ["V56", "E849", "250.3", "250.6"]}))
    np.testing.assert_allclose(found, [10, 0, 10, 0], atol=0.5)


@pytest.mark.parametrize(
    "table",
    [
        diagnoses(["o250", "l2", "q3"]),
        diagnoses(30 * ["M99"]),
        diagnoses(8 * ["refused", "pending", "lost"]),
        pl.DataFrame({"diagnosis": [*map(str, range(7, 7000, 7)), *(f"R{each}" for each in range(12))]}),
    ],
)
def test_slips_and_words_leave_a_column_of_numbers(table):
    coder = ColumnCoder(columns=["diagnosis"]).fit(table)
    assert coder.encoding_.readings["diagnosis"].kind == "number"
