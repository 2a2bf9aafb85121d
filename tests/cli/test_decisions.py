import sqlite3

import numpy as np
import polars as pl
import pytest
from scipy import special

import riskmin as rm

QUICK = "fit loans.csv --target status --hypothesis linear --alpha 0.01"


@pytest.fixture
def loans(tmp_path):
    random = np.random.default_rng(0)
    debt, income = random.normal(size=(2, 600)).round(2)
    bad = random.random(600) < special.expit(debt - 0.3 * income - 3.2)
    table = pl.DataFrame({"debt": debt, "income": income, "status": np.where(bad, "Bad", "Good")})
    table.write_csv(tmp_path / "loans.csv")
    return table


def test_a_rare_class_comes_before_the_error_rate(run, loans):
    screen = run(QUICK).out
    assert screen.index("Finding 'Bad'") < screen.index("area under the ROC curve") < screen.index("Error (")
    assert "--cost Bad=10" in screen
    summary = run(f"{QUICK} --json").json
    assert (summary["error"]["metric"], summary["positive"]) == ("error", "Bad")
    assert summary["metrics"]["auc"]["low"] > 0.5 > summary["metrics"]["recall"]["high"]


def test_costs_choose_the_labels_and_are_what_is_measured(run, loans):
    summary = run(f"{QUICK} --cost bad=10 --json --out model.rmin").json
    is_bad = (loans["status"] == "Bad").to_numpy()
    assert summary["error"]["metric"] == "cost" and summary["baseline"] == pytest.approx(10 * is_bad.mean())
    table = run("predict model.rmin loans.csv").table
    flagged = (table["prediction"] == "Bad").to_numpy()
    assert (flagged == (table["probability_Bad"].cast(float) > 1 / 11).to_numpy()).all() and flagged.any()
    scored = run("evaluate model.rmin loans.csv --json").json["metrics"]
    assert scored["cost"]["estimate"] == pytest.approx(np.mean((flagged != is_bad) * np.where(is_bad, 10, 1)))
    assert scored["recall"]["estimate"] == pytest.approx(flagged[is_bad].mean())
    other = run("evaluate model.rmin loans.csv --metric recall,f1 --positive good --json").json
    assert (
        other["error"]["estimate"] == pytest.approx(1 - flagged[~is_bad].mean()) and "f1" in other["metrics"]
    )
    assert rm.load("model.rmin")[-1].costs == {"Bad": 10}


@pytest.mark.parametrize(("metric", "constant"), [("f1", None), ("balanced_error", 0.5), ("brier", None)])
def test_each_metric_has_its_best_constant(run, loans, metric, constant):
    share = (loans["status"] == "Bad").mean()
    expected = constant or {"f1": 2 * share / (1 + share), "brier": share * (1 - share)}[metric]
    assert run(f"{QUICK} --metric {metric} --assess none --json").json["baseline"] == pytest.approx(
        expected, rel=1e-3
    )


def test_a_hinge_gets_probabilities_and_keeps_its_score(run, loans):
    assert run(f"{QUICK} --loss squared_hinge --probability --assess none --out model.rmin").status == 0
    assert run("predict model.rmin loans.csv").table.columns == [
        "prediction",
        "probability_Bad",
        "probability_Good",
        "score",
    ]


def test_predict_gives_the_ranges_of_the_saved_model(run, flats):
    run("fit flats.csv --target rent --hypothesis linear --assess none --out model.rmin")
    model, table = rm.load("model.rmin"), run("predict model.rmin flats.csv --interval 0.8").table.cast(float)
    np.testing.assert_allclose(
        table["low", "high"], model[-1].predict_interval(model[0].transform(flats), 0.8)
    )
    assert "below 1" in run("predict model.rmin flats.csv --interval 90").err
    assert "needs 999 held-out rows" in run("predict model.rmin flats.csv --interval 0.999").err
    run("fit flats.csv --target rent --alpha 1 --assess none --out model.rmin")
    assert "no ranges" in run("predict model.rmin flats.csv --interval 0.8").err


@pytest.mark.parametrize("flags", ["--target rent", "--target town --hypothesis linear"])
def test_predict_gives_each_rows_largest_reasons(run, flats, flags):
    run(f"fit flats.csv {flags} --assess none --out model.rmin")
    model, table = rm.load("model.rmin"), run("predict model.rmin flats.csv --explain 2").table
    reasons = rm.explain(model, flats)
    shares = reasons.contributions
    support = np.abs(shares)
    if shares.ndim == 3:
        support = shares[np.arange(80), :, np.searchsorted(model.classes_, model.predict(flats))]
    assert table.columns[-4:] == ["reason_1", "contribution_1", "reason_2", "contribution_2"]
    first = [reasons.columns[row.argmax()] if row.max() > 0 else None for row in support]
    assert table["reason_1"].to_list() == first
    second = np.sort(support)[:, -2]
    np.testing.assert_allclose(
        table["contribution_2"].cast(float).abs(), np.where(second > 0, second, np.nan)
    )
    assert "--explain must be" in run("predict model.rmin flats.csv --explain 0").err


def test_the_default_model_takes_costs(run, loans):
    run("fit loans.csv --target status --cost Bad=10 --assess none --out model.rmin")
    assert isinstance(model := rm.load("model.rmin"), rm.AutoClassifier)
    assert ((model.predict(loans) == "Bad") == (model.predict_proba(loans)[:, 0] > 1 / 11)).all()


def test_export_writes_a_query_with_the_costs(run, loans, tmp_path):
    run(f"{QUICK} --cost Bad=10 --assess none --out model.rmin")
    assert run("export model.rmin --out model.sql").status == 0
    loans.to_pandas().to_sql("data", database := sqlite3.connect(":memory:"))
    labels = [row[0] for row in database.execute((tmp_path / "model.sql").read_text(encoding="utf-8"))]
    assert labels == run("predict model.rmin loans.csv").table["prediction"].to_list() and "Bad" in labels
    assert "end the name in .onnx or .sql" in run("export model.rmin --out model.txt").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--cost 10", "as in --cost yes=10"),
        ("--cost Bad=0", "above 0"),
        ("--cost late=3", "its classes are 'Bad', 'Good'"),
        ("--cost Bad=2 --cost bad=3", "twice"),
        ("--positive late", "--positive names 'late'"),
        ("--metric cost", "--cost"),
        ("--metric auc,r2", "for numbers"),
    ],
)
def test_bad_flags_are_named(run, loans, flags, words):
    result = run(f"{QUICK} {flags}")
    assert result.status == 2 and words in result.err
