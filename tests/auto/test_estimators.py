"""The automatic models as users meet them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskmin as rm
from riskmin.kernels import learning
from riskmin.selection.cells import CellSizes


def houses(rows=300, seed=0):
    random = np.random.default_rng(seed)
    size, age = random.lognormal(4.5, 0.4, rows), random.uniform(0, 60, rows)
    town = random.choice(["Bern", "Chur", "Sion"], rows)
    mean = 50 * size * np.where(town == "Bern", 2, 1) * np.where(age < 15, 1.5, 1)
    frame = pd.DataFrame(
        {"size": size, "age": np.where(random.random(rows) < 0.05, np.nan, age), "town": town}
    )
    return frame, mean * random.lognormal(0, 0.1, rows), mean


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.fixture(scope="module")
def priced():
    return rm.AutoRegressor().fit(*houses()[:2])


@parametrize_with_checks([rm.AutoRegressor(n_jobs=1), rm.AutoClassifier(n_jobs=1)])
def test_scikit_learn_accepts_them(estimator, check, monkeypatch):
    # The protocol does not depend on how long the kernels learn.
    monkeypatch.setattr(learning, "_STEPS", (2, 2))
    monkeypatch.setattr(learning, "_QUICK_STEPS", 1)
    monkeypatch.setattr("riskmin.auto.job.FOLDS", 2)
    check(estimator)


def test_a_skewed_target_with_a_threshold(priced):
    X, _, mean = houses(seed=1)
    known = X["age"].notna()
    assert rmse(priced.predict(X)[known], mean[known]) < 0.25 * mean.std()
    assert priced.certificate_.status == "optimal" and "learned kernel" in priced.certificate_.assumes
    assert priced.hypothesis_.name == "adaptive" and not hasattr(priced, "intercept_")
    with pytest.raises(rm.RiskminError, match="no coefficient"):
        priced.coef_table()


def test_every_form_of_rows_predicts_the_same_after_a_file(priced, tmp_path):
    X = houses(5, seed=2)[0].fillna(20)
    rm.save(priced, tmp_path / "model.rmin")
    model, expected, records = rm.load(tmp_path / "model.rmin"), priced.predict(X), X.to_dict("records")
    for rows in (X, X[X.columns[::-1]], pl.DataFrame(records), records, X.to_dict("list")):
        assert model.predict(rows) == pytest.approx(expected, rel=1e-12)
    assert model.predict(records[0]) == pytest.approx(expected[:1], rel=1e-12)


@pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
def test_rows_beyond_the_training_range(priced):
    largest = houses()[0]["size"].max()
    rows = [{"size": size, "age": 30, "town": "Chur"} for size in (largest, 2 * largest, 1e12)]
    edge, beyond, absurd = priced.predict(rows)
    assert 1.3 * edge < beyond < 3 * edge and absurd < 3 * edge
    assert 0 < priced.predict({"size": 100, "age": 30, "town": "Zug"})[0] < 15_000


def test_neither_threads_nor_the_order_of_rows_matter(priced):
    X, y, _ = houses()
    other = rm.AutoRegressor(n_jobs=1).fit(X[::-1], y[::-1])
    assert other.predict(X) == pytest.approx(priced.predict(X), rel=1e-9)


def test_many_rows_are_fitted_in_cells(monkeypatch, tmp_path):
    monkeypatch.setattr("riskmin.auto.members.kernels.cell_sizes", lambda rows, final: CellSizes(0, 250, 100))
    (X, y, _), (new, _, mean) = houses(1600), houses(seed=1)
    one, two = (rm.AutoRegressor(n_jobs=threads).fit(X, y) for threads in (1, 2))
    rm.save(two, tmp_path / "model.rmin")
    assert (one.predict(new) == rm.load(tmp_path / "model.rmin").predict(new)).all()
    known = new["age"].notna()
    assert rmse(one.predict(new)[known], mean[known]) < 0.15 * mean.std()
    assert one.certificate_.status == "optimal" and "cells" in one.certificate_.assumes


def test_a_linear_truth_gets_coefficients():
    X, _, _ = houses()
    y = 7 + 2 * X["size"] + 30 * (X["town"] == "Bern") + np.random.default_rng(1).normal(0, 10, len(X))
    model = rm.AutoRegressor().fit(X, y)
    assert model.hypothesis_.name == "linear" and any("linear model" in note for note in model.notes_)
    table = dict(zip(*list(model.coef_table().values())[:2], strict=True))
    assert table["size"] == pytest.approx(2, abs=0.05)
    assert table["town=Bern"] - table["town=Chur"] == pytest.approx(30, abs=4)
    expected = model.intercept_ + 100 * table["size"] + 5 * table["age"] + table["town=Sion"]
    assert model.predict({"size": 100, "age": 5, "town": "Sion"}) == pytest.approx([expected])


def test_few_rows_of_many_columns_get_a_lasso():
    X = np.random.default_rng(0).normal(size=(160, 40))
    model = rm.AutoRegressor().fit(X[:30], X[:30, :2].sum(axis=1))
    assert model.penalty_.name == "l1" and model.score(X[30:], X[30:, :2].sum(axis=1)) > 0.99


def test_probabilities_are_near_the_true_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(1800, 3))
    truth = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1]))
    model = rm.AutoClassifier().fit(X[:800], np.where(random.random(800) < truth[:800], "yes", "no"))
    assert rmse(model.predict_proba(X[800:])[:, 1], truth[800:]) < 0.09


def test_coin_flips_get_even_odds():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 60))
    model = rm.AutoClassifier().fit(X[:200], random.random(200) < 0.5)
    assert rmse(model.predict_proba(X[200:])[:, 1], 0.5) < 0.1


def test_many_classes_and_a_class_of_one_row():
    random = np.random.default_rng(0)
    centres, y = 3 * random.normal(size=(41, 4)), np.append(np.arange(640) % 40, 40)
    model = rm.AutoClassifier().fit(centres[y] + 0.3 * random.normal(size=(641, 4)), y)
    shares = model.predict_proba(centres[:40] + 0.3 * random.normal(size=(40, 4)))
    assert shares.shape == (40, 41) and shares.diagonal().mean() > 0.85
    assert any("40" in note for note in model.notes_)


def test_a_table_of_counts_is_its_rows():
    X, y, counts = {"dose": list("aabbcc")}, [0, 1] * 3, [90, 10, 50, 50, 20, 80]
    shares = rm.AutoClassifier().fit(X, y, counts).predict_proba({"dose": list("abc")})[:, 1]
    assert shares == pytest.approx([0.1, 0.5, 0.8], abs=0.05)


def test_groups_keep_the_model_from_learning_who_is_who():
    random = np.random.default_rng(0)
    groups = np.arange(400) // 10
    X, y = random.normal(size=(40, 5))[groups] + 0.01 * random.normal(size=(400, 5)), groups % 2
    new = random.normal(size=(200, 5))
    naive, told = (rm.AutoClassifier().fit(X, y, groups=each).predict_proba(new) for each in (None, groups))
    assert rmse(told, 0.5) < 0.15 < rmse(naive, 0.5)


def test_a_random_walk_goes_on_from_its_end():
    days, walk = pd.date_range("2020-01-01", periods=320), np.random.default_rng(0).normal(size=300).cumsum()
    model = rm.AutoRegressor(time="day").fit(pd.DataFrame({"day": days[:300]}), walk)
    assert abs(model.predict(pd.DataFrame({"day": days[300:305]})) - walk[-1]).max() < walk.std()


def test_text_counts_beside_the_other_columns():
    random = np.random.default_rng(0)
    words = np.array(["".join(each) for each in random.choice(list("abcdeilnorstu"), (60, 5))])
    drawn, size = random.integers(60, size=(500, 8)), random.normal(size=500)
    X = pd.DataFrame({"review": [" ".join(row) for row in words[drawn]], "size": size})
    y = (drawn < 10).sum(axis=1) + size**2
    model = rm.AutoRegressor().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.75


@pytest.mark.parametrize(
    ("X", "y", "settings", "message"),
    [
        (pd.DataFrame({"x": []}), [], {}, "table is empty"),
        ({"x": [1, 5, 2]}, [4, 4, 4], {}, "target is constant"),
        ({"x": [1, 5, 2], "t": [1, None, 3]}, [1, 2, 4], {"time": "t"}, "every row needs its time"),
    ],
)
def test_a_useless_table_is_refused(X, y, settings, message):
    with pytest.raises(rm.RiskminError, match=message):
        rm.AutoRegressor(**settings).fit(X, y)


def test_a_column_that_changed_kind_is_refused(priced):
    for row in ({"size": "large", "age": 3, "town": "Bern"}, {"size": 90, "age": 3, "town": 4.5}):
        with pytest.raises(rm.RiskminError, match=r"column '(size|town)'"):
            priced.predict(row)
