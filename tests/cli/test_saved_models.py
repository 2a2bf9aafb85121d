import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

import riskmin as rm

SAVE = "--alpha 0.01 --assess none --out m.rmin"


@pytest.fixture
def lift(run, flats):
    assert run(f"fit flats.csv --target lift --drop rent {SAVE}").status == 0


def test_predictions_match_the_loaded_model(run, flats, lift):
    table, model = run("predict m.rmin flats.csv --keep rent").table, rm.load("m.rmin")
    assert table.columns == ["rent", "prediction", "probability_No", "probability_Yes"]
    assert table["prediction"].to_list() == model.predict(flats).tolist()
    np.testing.assert_allclose(table[:, 2:].cast(pl.Float64), model.predict_proba(flats))


def test_an_svm_gives_a_score(run, flats):
    run(f"fit flats.csv --target lift --loss hinge {SAVE}")
    table = run("predict m.rmin flats.csv").table
    assert table.columns == ["prediction", "score"]
    assert ((table["score"].cast(pl.Float64) > 0) == (table["prediction"] == "Yes")).all()


def test_a_file_saved_another_way_gets_the_same_predictions(run, flats, lift):
    other = flats.select(Town=pl.col("town").str.to_uppercase(), note=pl.lit("x"), AGE="age", area="area")
    text = "Flats of 2024\n\n" + other.write_csv(separator=";", decimal_comma=True)
    Path("other.csv").write_bytes(text.encode("utf-16"))
    other.write_excel("other.xlsx")
    other.write_parquet("other.parquet")
    for name in ("other.csv", "other.xlsx", "other.parquet"):
        assert run(f"predict m.rmin {name}").out == run("predict m.rmin flats.csv").out


def test_every_row_gets_a_prediction(run, lift):
    Path("new.csv").write_text("area,age,town,lift\nNA,NA,NA,\n50,3,Chur,\n60,old,Bern,No\n70,2,Bern,No\n")
    result = run("predict m.rmin new.csv")
    assert result.table.height == 4 and result.table["prediction"].null_count() == 0
    assert "'Chur'" in result.err and "'old' on line 4" in result.err


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (("-1", "+1"), ("-1", "+1")),
        (("01", "02"), ("01", "02")),
        (("0.5", "1.50"), ("0.5", "1.50")),
        (("-", "+"), ("-", "+")),
        (("None", "TRUE"), ("None", "TRUE")),
        (("=1+1", "@home"), ("'=1+1", "'@home")),
    ],
)
def test_labels_keep_their_spelling_and_formulas_stay_text(run, labels, written):
    rows = "".join(f"{x + 0.5},{labels[x > 4]},=A{x}\n" for x in range(10))
    Path("t.csv").write_text("x,y,=B\n" + rows)
    run(f"fit t.csv --target y {SAVE}")
    table = run("predict m.rmin t.csv --keep =B").table
    assert table["prediction"].to_list() == [written[0]] * 5 + [written[1]] * 5
    assert table.columns[:2] == ["'=B", "prediction"] and table[0, 0] == "'=A0"
    assert set(table.columns[2:]) == {f"probability_{label}" for label in labels}
    assert run("evaluate m.rmin t.csv --json").json["error"]["estimate"] == 0


def test_doubtful_cells_are_read_as_in_training(run):
    rows = [f"{day}/3/2024;{day}.{day % 7}00;{day * 1000},5" for day in range(1, 29)]
    Path("t.csv").write_text("\n".join(["day;amount;y", *rows]))
    Path("new.csv").write_text("day;amount\n2/3/2024;2.200\n")
    run(f"fit t.csv --target y {SAVE}")
    alone, among = run("predict m.rmin new.csv").table[0, 0], run("predict m.rmin t.csv").table[1, 0]
    assert float(alone) == pytest.approx(float(among), rel=1e-9)


def test_names_are_never_patterns(run):
    Path("t.csv").write_text("^a$,*,y\n1.5, 2,3.3\n2,5,1\n7,1,2\n4,4,4\n")
    run(f"fit t.csv --target y {SAVE}")
    assert run("predict m.rmin t.csv --keep * --keep ^a$").table.row(0)[:2] == ("2", "1.5")


def test_output_files(run, lift):
    expected = run("predict m.rmin flats.csv").out
    for name in ("p.csv", "p.tsv.gz", "p.parquet"):
        assert run(f"predict m.rmin flats.csv --out {name}").out == ""
    assert Path("p.csv").read_text() == expected == pl.read_parquet("p.parquet").write_csv()
    assert gzip.decompress(Path("p.tsv.gz").read_bytes()).decode() == expected.replace(",", "\t")


def test_evaluate_counts_the_errors(run, flats, lift):
    wrong = rm.load("m.rmin").predict(flats) != flats["lift"].to_numpy()
    flats.with_columns(
        lift=pl.when(pl.int_range(80) >= 10).then(pl.col("lift").str.to_lowercase())
    ).write_csv("t")
    result = run("evaluate m.rmin t --json").json
    assert result["rows"] == 70 and result["error"]["estimate"] == pytest.approx(wrong[10:].mean())
    assert result["error"]["low"] < result["error"]["estimate"] < result["error"]["high"]
    assert "95% interval" in run("evaluate m.rmin t --metric auc").out


def test_libsvm_keeps_the_base_and_the_width_of_training(run):
    Path("train").write_text("+1 0:1 2:5\n-1 0:1 1:5\n+1 2:4\n-1 1:4\n")
    Path("test").write_bytes(b"+1 qid:1 2:5 # narrow\r\n-1 1:5 9:1\r\n")
    assert list(run(f"fit train {SAVE} --json").json["coefficients"]) == ["0", "1", "2"]
    result = run("predict m.rmin test")
    assert result.table["prediction"].to_list() == ["+1", "-1"] and "Ignored 1 feature" in result.err
    assert run("evaluate m.rmin test --json").json["error"]["estimate"] == 0


def test_a_precomputed_kernel(run, flats):
    X = flats["area", "age"].to_numpy() / 50
    pl.DataFrame(X @ X.T).with_columns(flats["rent"]).write_csv("gram.csv")
    run(f"fit gram.csv --target rent --hypothesis precomputed {SAVE}")
    linear = rm.ERMRegressor(alpha=0.01, standardize=False).fit(X, flats["rent"])
    predicted = run("predict m.rmin gram.csv").table["prediction"].cast(pl.Float64)
    np.testing.assert_allclose(predicted, linear.predict(X), rtol=1e-3)


@pytest.mark.parametrize("form", ["pipeline", "frame", "array"])
def test_models_saved_from_python(run, flats, form):
    X, y = flats["area", "age"], flats["lift"].to_numpy() == "Yes"
    X.with_columns(y=y).write_csv("t.csv")
    X = X.to_numpy() if form == "array" else X
    model = make_pipeline(rm.TableEncoder(), rm.ERMClassifier()) if form == "pipeline" else rm.SVC()
    rm.save(model.fit(X, y), "m.rmin")
    error = run("evaluate m.rmin t.csv --target y --json").json["error"]["estimate"]
    assert error == pytest.approx(1 - model.score(X, y))
    assert "--target" in run("evaluate m.rmin t.csv").err or form == "array"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict absent.rmin flats.csv", "no model file"),
        ("predict flats.csv m.rmin", "not a riskmin model"),
        ("predict m.rmin narrow.csv", "add 'age', 'town'"),
        ("predict m.rmin sparse", "trained on a table"),
        ("predict m.rmin flats.csv --keep rant", "did you mean 'rent'"),
        ("predict m.rmin flats.csv --out flats.csv", "also uses it"),
        ("predict m.rmin flats.csv --out m.rmin", "also uses it"),
        ("predict m.rmin flats.csv --out p.xlsx", "end it in .csv"),
        ("evaluate m.rmin unlabelled.csv", "add 'lift'"),
        ("evaluate m.rmin flats.csv --target rent", "spell them as in training"),
        ("evaluate m.rmin flats.csv --metric mse", "is for numbers"),
    ],
)
def test_bad_input(run, flats, lift, line, message):
    flats.select("area", "rent").write_csv("narrow.csv")
    flats.drop("lift").write_csv("unlabelled.csv")
    Path("sparse").write_text("1 1:1\n")
    result = run(line)
    assert (result.status, result.out) == (2, "") and message in result.err


def test_predict_loads_no_solver_and_no_scikit_learn(run, flats):
    flags = ["--loss logistic --alpha 0.01", "--hypothesis rbf --alpha 0.01 --alpha 0.1"]
    for number, model in enumerate(flags):
        assert run(f"fit flats.csv --target lift {model} --assess holdout --out {number}.rmin").status == 0
    flats.with_columns(wave=(pl.col("area") / 9).sin() + (pl.col("town") == "Bern")).write_csv("wave.csv")
    assert "blend" in run("fit wave.csv --target wave --assess none --out 2.rmin").out
    flats[:10].write_csv("ten.csv")
    script = (
        "import sys, riskmin; heavy = {'numpy', 'polars'} & set(sys.modules); from riskmin.cli import main\n"
        "assert not any(main(['predict', f'{n}.rmin', 'ten.csv']) for n in range(3))\n"
        "print(heavy | {'sklearn', 'numba', 'pandas', 'riskmin.solvers'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.endswith("set()\n")
    for model in ("1.rmin", "2.rmin"):
        few, many = (
            run(f"predict {model} {name}.csv").table[:, -1].cast(pl.Float64) for name in ("ten", "flats")
        )
        np.testing.assert_allclose(few, many[:10], rtol=1e-7)
