from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from shapley import brute_force

import riskmin as rm
from riskmin.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
RANDOM = np.random.default_rng(0)
SIZE, AGE, GOOD = RANDOM.normal(size=150), RANDOM.normal(size=150), RANDOM.random(150) < 0.5
WORDS = ["near", "the", "old", "market", "with", "a", "view", "of", "hills", "and", "river", "bank"]
TABLE = pl.DataFrame(
    {
        "size": [None if row % 9 == 0 else size for row, size in enumerate(SIZE)],
        "age": AGE,
        "town": np.resize(["a", "b", "c"], 150),
        "text": [" ".join([*RANDOM.choice(WORDS, 7), "lovely" if good else "awful"]) for good in GOOD],
    }
)
LINE = 2 * AGE + (TABLE["town"] == "a").to_numpy() + 0.3 * RANDOM.normal(size=150)


@pytest.mark.parametrize(
    ("kind", "y", "columns", "members"),
    [
        (rm.AutoRegressor, LINE, 3, ["linear"]),
        (rm.AutoRegressor, 3 * SIZE * AGE + LINE + 4 * GOOD, 4, None),
        (rm.AutoClassifier, np.digitize(AGE * SIZE, [-0.2, 0.2]), 3, None),
        (rm.AutoClassifier, GOOD ^ (np.arange(150) % 10 == 0), 4, ["linear", "additive"]),
    ],
)
def test_the_automatic_models_get_shapley_values_by_source_column(kind, y, columns, members):
    frame = TABLE[:, :columns]
    model = kind(members=members).fit(frame, y)
    method = getattr(model, "decision_function", model.predict)
    assert model.model_.holds_rows == (members is None)

    def score(rows):
        return method(pl.DataFrame(rows, schema=frame.schema, orient="row"))

    _, values, alone = brute_force(score, frame.row(0), frame[5:10].rows())
    reasons = rm.explain(model, frame[:1], background=frame[5:10])
    assert reasons.exact and reasons.columns == frame.columns
    np.testing.assert_allclose(reasons.contributions[0], values, atol=1e-9)
    np.testing.assert_allclose(reasons.effect("town").effects[0], alone[2], atol=1e-9)
    reasons = rm.explain(model, frame[:8], y[:8])
    np.testing.assert_allclose(
        reasons.baseline + reasons.contributions.sum(axis=1), method(frame[:8]), atol=1e-9
    )
    np.testing.assert_allclose(reasons.baseline, method(frame).mean(axis=0), atol=0.02 * method(frame).std())
    assert len(reasons.effect(columns - 1).values) > 2 and reasons.error_rise.max() > 0
    np.testing.assert_allclose(
        rm.explain(model, frame.row(1, named=True)).contributions[0], reasons.contributions[1], atol=1e-9
    )


@pytest.mark.parametrize("y", [4 * GOOD + AGE, GOOD, np.where(GOOD, "good", np.where(AGE > 0, "old", "new"))])
def test_a_column_of_sentences_names_its_words(y, tmp_path, monkeypatch):
    kind = rm.AutoRegressor if y.dtype == float else rm.AutoClassifier
    model = kind(members=["linear"]).fit(TABLE, y)
    new = TABLE[:4].with_columns(text=pl.Series(["The LOVELY, old bank", "awful view of hills", "zzz", None]))
    reasons = rm.explain(model, new)
    assert reasons.words("text", 1) == [["lovely"], ["awful"], [], []]
    assert reasons.to_frame()["text (words)"][0].startswith("lovely")
    with pytest.raises(rm.RiskminError, match="'age' as sentences"):
        reasons.words("age")
    monkeypatch.chdir(tmp_path)
    rm.save(model, "a.rmin")
    new.write_csv("new.csv")
    assert main(["predict", "a.rmin", "new.csv", "--explain", "2", "--out", "b.csv"]) == 0
    first = pl.read_csv("b.csv").row(0, named=True)
    assert first["reason_1"] == "text" and first["words_1"].startswith("lovely") and first["words_2"] is None


def test_an_explanation_is_a_frame_and_a_table():
    frame = pl.DataFrame({"<b>size</b>": SIZE, "age": AGE})
    reasons = rm.explain(rm.ERMRegressor().fit(frame, SIZE - 2 * AGE), frame)
    assert reasons.to_frame().columns == frame.columns
    np.testing.assert_array_equal(reasons.to_frame(), reasons.contributions)
    assert "<td>&lt;b&gt;size&lt;/b&gt;</td>" in reasons._repr_html_()
    model = rm.ERMClassifier().fit(frame, np.digitize(AGE, [-0.5, 0.5]) + 7)
    reasons = rm.explain(model, frame)
    np.testing.assert_array_equal(reasons.to_frame()["age (8)"], reasons.contributions[:, 1, 1])
    one = rm.explain(rm.ERMRegressor().fit(frame, -AGE), frame.filter(pl.col("age") > 1)[:1])
    assert repr(one).splitlines()[1].split() == ["age", f"{one.contributions[0, 1]:.4g}"]


def test_long_work_goes_in_steps_that_change_nothing(monkeypatch):
    rows = np.random.default_rng(1).normal(size=(600, 5))
    model = rm.AutoRegressor().fit(rows[:150], rows[:150, 0] * rows[:150, 1])
    whole = rm.explain(model, rows)
    assert not whole.exact
    np.testing.assert_allclose(whole.baseline + whole.contributions.sum(axis=1), model.predict(rows))
    steps = []
    monkeypatch.setattr("riskmin.explanation.choice._FEW_SECONDS_OF_WORK", 1)
    monkeypatch.setattr("riskmin.explanation.choice.progress_bar", lambda *_: nullcontext(steps.append))
    np.testing.assert_allclose(rm.explain(model, rows).contributions, whole.contributions, atol=1e-9)
    assert steps == [200] * 3
