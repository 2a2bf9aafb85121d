import sqlite3
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from runtimes import by_databases, by_onnxruntime, check
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin.selection.cells import CellSizes

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
SIZE, TOWN = 'size "m²"; --', "it's a {town}"
TOWNS = ["O'Fallon", 'The "Hague"', "Zürich", "ÉVRY", "St. Ives.", "a|b\\c*", "Na", "x'); SELECT 1 --"]


def table(rows, towns=TOWNS):
    random = np.random.default_rng(rows)
    start = datetime(1968, 1, 1)
    return pl.DataFrame(
        {
            SIZE: [None if row % 7 == 0 else 1e3 + 5 * random.normal() for row in range(rows)],
            TOWN: [None if row % 11 == 0 else towns[row % len(towns)] for row in range(rows)],
            "when": [start + timedelta(seconds=int(s)) for s in random.integers(0, 2e9, rows)],
            "score": random.normal(size=rows),
            "member": random.random(rows) < 0.5,
            "zone": random.choice([1.0, 2.0, 7.5], rows),
        }
    )


TRAINING = table(150)
NEW = table(61, [*TOWNS, "never seen", " o'fallon ", "ZÜRICH", "St.  Ives", "NA", ""]).with_columns(
    pl.when(pl.int_range(61) % 9 > 0).then(pl.col("when", "member", "zone")),
    score=pl.when(pl.int_range(61) % 8 > 0).then(4 * pl.col("score")),
)
SIGNAL = (
    np.sin(TRAINING[SIZE].fill_null(990).to_numpy() / 4)
    + TRAINING[TOWN].rank("dense").fill_null(0).to_numpy() / 4
    + TRAINING.select(pl.col("score") + pl.col("member") + pl.col("when").dt.year() / 30 - 67)
    .to_series()
    .to_numpy()
)
TWO, THREE = np.where(SIGNAL > 1.5, "it's bad", "fine"), np.digitize(SIGNAL, [0.5, 1.5]) * 5


def encoded(learner, y):
    return make_pipeline(rm.TableEncoder(columns=TRAINING.columns, categorical=["zone"]), learner).fit(
        TRAINING, y
    )


@pytest.mark.parametrize(
    ("learner", "y"),
    [
        (rm.ERMRegressor(), SIGNAL),
        (rm.ERMRegressor(), np.c_[SIGNAL, SIGNAL**2]),
        (rm.ERMRegressor("poisson", "spline"), np.exp(SIGNAL).round()),
        (rm.ERMRegressor("huber", "spline", rm.Roughness(order=1)), SIGNAL),
        (rm.ERMRegressor(penalty="l1", alpha=100), SIGNAL),
        (rm.ERMClassifier(), TWO),
        (rm.ERMClassifier(hypothesis="spline"), THREE),
        (rm.ERMClassifier("hinge"), SIGNAL > 1),
        (rm.ERMClassifier("hinge"), THREE),
        (rm.ERMClassifier("probit"), TWO),
        (rm.ERMClassifier("probit", alpha=0.1), THREE),
        (rm.ERMClassifier(rm.Ordinal([10, 5, 0])), THREE),
        (rm.ERMClassifierCV("ordinal", alphas=2, costs={0: 3}), THREE),
        (rm.ERMRegressor(rm.Tweedie()), np.exp(SIGNAL)),
        (rm.ERMSurvival(), np.c_[np.exp(-SIGNAL), np.arange(150) % 4 > 0]),
        (rm.ERMClassifierCV("probit", alphas=2, costs={"fine": 8}), TWO),
        (rm.ERMClassifierCV("hinge", alphas=2, costs={5: 4}), THREE),
    ],
)
def test_all_runtimes_agree_on_gaps_unseen_categories_and_quotes(learner, y, tmp_path):
    check(encoded(learner, y), NEW, tmp_path)


@pytest.mark.parametrize("hypothesis", ["rbf", "laplacian", "poly", "adaptive", rm.Nystroem("rbf", 20)])
def test_kernels_run_in_onnx(hypothesis, tmp_path):
    check(encoded(rm.ERMRegressor(hypothesis=hypothesis), SIGNAL), NEW, tmp_path, sql=False)
    check(encoded(rm.ERMClassifier(hypothesis=hypothesis), THREE), NEW, tmp_path, sql=False)


def test_the_automatic_models(tmp_path):
    parts = TRAINING.select(
        pl.col("when").dt.hour() / 9 + pl.col("when").dt.month() / 5 + pl.col("when").dt.weekday() / 3
    )
    line = (
        parts.to_series().to_numpy()
        + TRAINING["score"].to_numpy()
        + np.random.default_rng(0).normal(size=150)
    )
    bent = np.abs(TRAINING["score"].to_numpy()) + SIGNAL / 9
    for model, y, linear in [
        (rm.AutoRegressor(members=["linear"]), line, True),
        (rm.AutoRegressor(members=["kernels"]), np.exp(bent), False),
        (rm.AutoClassifier(members=["linear", "kernels"], costs={True: 3}), bent > 1, False),
        (rm.AutoClassifier(members=["kernels"]), np.digitize(bent, [0.5, 1.2]), False),
    ]:
        assert (model.fit(TRAINING, y).hypothesis_.name == "linear") == linear
        check(model, NEW, tmp_path, sql=linear)
    with pytest.raises(rm.RiskminError, match=r"'adaptive' kernel to SQL.*members="):
        rm.export(model, tmp_path / "a.sql")
    X = TRAINING.select(SIZE, "score").to_numpy()
    check(rm.AutoRegressor().fit(X, bent), X * 1.001, tmp_path, sql=False)
    with pytest.raises(rm.RiskminError, match="'text', which holds sentences"):
        texts = [f"a flat of {row % 9} rooms on floor {row % 7} in street {row}" for row in range(150)]
        rm.export(
            rm.AutoRegressor(members=["linear"]).fit(TRAINING.with_columns(text=pl.Series(texts)), line),
            tmp_path / "a.onnx",
        )


def test_the_cells_of_a_large_table(tmp_path, monkeypatch):
    monkeypatch.setattr("riskmin.auto.members.kernels.cell_sizes", lambda rows, final: CellSizes(60, 40, 20))
    model = rm.AutoRegressor(members=["kernels"]).fit(
        TRAINING, np.abs(TRAINING["score"].to_numpy()) + SIGNAL / 9
    )
    kernels = model.model_.function.parts[-1].parts
    assert kernels and all(len(each.function.cells.starts) > 3 for each in kernels)
    check(model, NEW, tmp_path, sql=False)


def test_arrays_sparse_rows_named_columns_and_many_of_them(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 1100)).clip(0)
    check(rm.ERMRegressor().fit(sparse.csr_array(X), X[:, 0]), X, tmp_path)
    X = X[:, :3]
    check(rm.SVC(kernel="sigmoid").fit(X, X[:, 0] > 0), X, tmp_path, sql=False)
    check(rm.SVR().fit(sparse.csr_array(X), X[:, 0]), X, tmp_path, sql=False)
    frame = pl.DataFrame(X, ["prediction", "b", "c"])
    check(rm.LassoCV(alphas=3).fit(frame, X[:, 0]), frame, tmp_path)


def test_the_other_support_vector_machines_are_exported_and_explained(tmp_path):
    X = np.random.default_rng(1).normal(size=(90, 3))
    y = np.digitize(X[:, 0] + X[:, 2], [-0.5, 1.5])
    for model, target, sql in [
        (rm.OneClassSVM(), None, False),
        (rm.NuSVR(), y, False),
        (rm.NuSVC(nu=0.2, probability=True), y, False),
        (rm.SVC(kernel="linear", C=0.02, probability=True), y, True),
        (rm.SVC(kernel="linear", C=0.02, probability=True), y > 1, True),
    ]:
        check(model.fit(X[:, :2], target), X[:, 1:], tmp_path, sql)
        reasons, score = rm.explain(model, X[:4, 1:]), getattr(model, "decision_function", model.predict)
        np.testing.assert_allclose(
            reasons.baseline + reasons.contributions.sum(axis=1), score(X[:4, 1:]), atol=1e-9
        )


def test_codes_for_missing_values_are_gaps(tmp_path):
    model = encoded(rm.ERMRegressor(), SIGNAL)
    encoding = model[0].encoding_
    readings = {name: replace(reading, missing=("-200",)) for name, reading in encoding.readings.items()}
    model[0].encoding_ = encoding.as_read(readings, encoding.spellings)
    check(
        model,
        NEW.with_columns(pl.col("score", "zone").fill_null(-200), pl.col(TOWN).fill_null("-200")),
        tmp_path,
    )


def test_an_offset_is_one_more_input(tmp_path):
    frame, offset = TRAINING.select("score"), np.log(np.arange(1, 151))
    model = rm.ERMRegressor("poisson").fit(frame, np.arange(150) % 7, offset=offset)
    for name in ("a.onnx", "a.sql"):
        rm.export(model, tmp_path / name)
    rows = frame.with_columns(offset=offset)
    for (found,) in [by_onnxruntime(tmp_path / "a.onnx", rows), *by_databases(tmp_path / "a.sql", rows)]:
        np.testing.assert_allclose(found, model.predict(frame, offset=offset), atol=1e-9)


def test_a_table_of_text_and_a_missing_column(tmp_path):
    model = make_pipeline(rm.TableEncoder(), rm.ERMRegressor()).fit(TRAINING.select(SIZE, "score"), SIGNAL)
    rm.export(model, tmp_path / "model.sql")
    text = pl.DataFrame({SIZE: ["", "NA", " 1001.5", "999"], "score": ["1", "-2e-1", "nan", "?"]})
    for (found,) in by_databases(tmp_path / "model.sql", text):
        np.testing.assert_allclose(found, model.predict(text), atol=1e-9)
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        next(by_databases(tmp_path / "model.sql", text.drop("score")))


def test_what_cannot_be_exported_is_named_and_leaves_no_file(tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 2))
    for model, rows, name, words in [
        (rm.SVR(), X, "a.sql", "'rbf' kernel to SQL"),
        (rm.SVR(kernel="precomputed"), X @ X.T, "a.onnx", "'precomputed' kernel"),
        (rm.ERMRegressor(hypothesis=rm.Kernel(lambda a, b: a @ b.T)), X, "a.onnx", "kernel of your own"),
        (make_pipeline(StandardScaler(), rm.SVR()), X, "a.onnx", "StandardScaler"),
        (Ridge(), X, "a.sql", "export a Ridge"),
        (rm.ERMRegressor(), pl.DataFrame(X, ["x", "X"]), "a.sql", "one name in SQL"),
        (rm.ERMRegressor(), X, "a.pmml", "end the name in"),
    ]:
        with pytest.raises(rm.RiskminError, match=words):
            rm.export(model.fit(rows, X[:, 0]), tmp_path / name)
    with pytest.raises(rm.RiskminError, match="not fitted"):
        rm.export(rm.SVR(), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())
