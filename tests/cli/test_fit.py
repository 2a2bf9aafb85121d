import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import riskmin as rm
from riskmin._names import describe
from riskmin.cli import parts
from riskmin.workflow import defaults

RENT = "fit flats.csv --target rent --drop lift"
LIFT = "fit flats.csv --target lift --drop rent"
QUICK = "--assess none --json"
KEYS = {"rows", "task", "loss", "hypothesis", "penalty", "alpha", "coefficients", "intercept", "certificate"}
KEYS |= {"error", "metrics", "positive", "training_error", "baseline", "notes"}


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from riskmin.cli import main; assert main(['--help']) == 0\n"
        "print({'numpy', 'polars', 'sklearn', 'numba', 'matplotlib', 'rich'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.endswith("set()\n")
    assert all(command in out for command in ("fit", "predict", "evaluate", "infer", "theory"))


def test_the_module_runs_and_exits_with_2_for_bad_input():
    command = [sys.executable, "-m", "riskmin.cli", "fit", "--no-such-flag"]
    assert subprocess.run(command, capture_output=True).returncode == 2


def test_the_default_fit_is_one_screen(run, flats):
    result = run(f"{RENT} --assess holdout")
    assert result.status == 0 and len(result.out.splitlines()) <= 24
    for text in (
        "automatic: linear",
        "area",
        "town=Zürich",
        "optimal",
        "95% interval",
        "training",
        "constant",
    ):
        assert text in result.out


def test_json_matches_an_independent_ridge(run, flats):
    result = run("fit flats.csv --target rent --columns area,age --alpha 0.5 --no-standardize --json").json
    X, y = flats["area", "age"].to_numpy(), flats["rent"].to_numpy()
    ridge = Ridge(alpha=0.5 * 80).fit(X, y)
    assert set(result) == KEYS
    assert result["coefficients"] == pytest.approx(dict(zip(["area", "age"], ridge.coef_, strict=True)))
    assert result["intercept"] == pytest.approx(ridge.intercept_)
    assert result["training_error"] == pytest.approx(np.mean((ridge.predict(X) - y) ** 2))
    assert result["baseline"] == pytest.approx(y.var())
    assert (result["rows"], result["task"], result["alpha"]) == (80, "regression", 0.5)
    theirs = rm.assess(rm.ERMRegressor(alpha=0.5, standardize=False), X, y)
    assert result["error"] == pytest.approx(
        {name: getattr(theirs, name) for name in ("metric", "estimate", "low", "high", "method")}
    )


def test_each_class_gets_its_own_coefficients(run, flats):
    line = "fit flats.csv --target town --columns area,age,rent --alpha 0.1 --no-standardize --assess none"
    result = run(f"{line} --json").json
    theirs = LogisticRegression(C=1 / 8, tol=1e-10, solver="newton-cholesky")
    theirs.fit(flats["area", "age", "rent"].to_numpy(), flats["town"])
    assert list(result["coefficients"]) == theirs.classes_.tolist()
    ours = [list(row.values()) for row in result["coefficients"].values()]
    np.testing.assert_allclose(ours, theirs.coef_, atol=5e-3)
    first = next(text.split() for text in run(line).out.splitlines() if "[" in text)
    assert float(first[2]) == pytest.approx(result["coefficients"][first[1][1:-1]][first[0]], rel=1e-3)
    assert "Bern against Basel" in run(f"{line} --loss hinge --json").json["coefficients"]


def test_weights_are_copies(run, flats):
    copies = np.arange(80) % 3
    flats.with_columns(copies=copies).write_csv("weighted.csv")
    flats[np.repeat(np.arange(80), copies)].write_csv("copied.csv")
    weighted = run(f"fit weighted.csv --target rent --weights copies --alpha 0.1 {QUICK}").json
    copied = run(f"fit copied.csv --target rent --alpha 0.1 {QUICK}").json
    for key in ("coefficients", "training_error", "baseline"):
        assert weighted[key] == pytest.approx(copied[key])


def test_groups_keep_copies_from_looking_learnable(run):
    rng = np.random.default_rng(0)
    people = pl.DataFrame({"a": rng.normal(size=40), "b": rng.normal(size=40), "y": rng.integers(2, size=40)})
    pl.concat([people.with_row_index("person")] * 4).write_csv("twice.csv")
    line = (
        "fit twice.csv --target y --hypothesis rbf:gamma=50 --alpha 1e-4 --alpha 1e-3 --assess kfold --json"
    )
    naive = run(f"{line} --drop person").json
    assert naive["error"]["estimate"] < 0.1 and any("repeated rows" in note for note in naive["notes"])
    assert run(f"{line} --groups person").json["error"]["estimate"] > 0.3


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{RENT} --loss pinball:quantile=0.9 --alpha 0.01", {"loss": "pinball:quantile=0.9"}),
        (f"{RENT} --loss poisson --penalty none", {"penalty": "none", "hypothesis": "linear"}),
        (f"{RENT} --penalty l1 --rule 1se --cv 3", {"penalty": "l1", "hypothesis": "linear"}),
        (f"{RENT} --penalty roughness:order=1,norm=1 --alpha 1", {"penalty": "roughness:order=1,norm=1"}),
        (f"{RENT} --hypothesis linear --cv loo --alpha 1e-3 --alpha 100", {"alpha": 1e-3}),
        (f"{LIFT} --penalty firth", {"penalty": "firth", "loss": "logistic"}),
        (f"{LIFT} --hypothesis rbf:gamma=0.1 --alpha 0.01", {"hypothesis": "rbf:gamma=0.1", "loss": "hinge"}),
        (f"{LIFT} --metric auc --hypothesis linear", {"baseline": 0.5}),
        (f"{LIFT} --metric log_loss", {"loss": "logistic"}),
        ("fit --example breast-cancer --alpha 0.01", {"rows": 569, "task": "classification"}),
        ("fit --example diabetes --alpha 0.01", {"rows": 442, "task": "regression"}),
    ],
)
def test_flags_reach_the_model(run, flats, line, expected):
    assert run(f"{line} {QUICK}").json.items() >= expected.items()


def test_the_baseline_of_a_quantile_is_the_best_constant(run, flats):
    y = flats["rent"].to_numpy()
    best = min(np.maximum(0.9 * (y - value), 0.1 * (value - y)).mean() for value in y)
    result = run(f"{RENT} --loss pinball:quantile=0.9 --alpha 0.01 {QUICK}").json
    assert result["baseline"] == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize(
    "part",
    [rm.RBF(0.5), rm.Polynomial(2, 0.5, 1.0), rm.Spline(7), rm.Nystroem(rm.Laplacian(0.25), 40)],
    ids=describe,
)
def test_what_is_printed_can_be_typed(part):
    assert parts.parse_hypothesis(describe(part)) == part


def test_lists_as_parameters():
    assert parts.parse_penalty(["elasticnet:factors=[0,1,2],l1_ratio=1"], "") == rm.ElasticNet(
        l1_ratio=1, factors=[0, 1, 2]
    )


def test_large_tables_get_a_cheaper_default(run, flats, monkeypatch):
    monkeypatch.setattr(defaults, "EXACT_RIDGE_ROWS", 50)
    result = run(f"{RENT} --assess none --penalty l2")
    assert "linear and nystroem" in result.out and "--hypothesis rbf" in result.err
    monkeypatch.setattr(defaults, "ANY_KERNEL_ROWS", 60)
    assert "only a linear model" in run(f"{RENT} --assess none --penalty l2").err


def test_task_settles_a_target_of_small_codes(run, flats):
    flats.with_columns(grade=pl.col("age") % 3 + 1).write_csv("graded.csv")
    line = f"fit graded.csv --target grade --alpha 1 {QUICK}"
    guessed = run(line).json
    assert guessed["task"] == "classification" and "--task regression" in guessed["notes"][0]
    assert run(f"{line} --task regression").json["task"] == "regression"
    assert run(f"{line} --loss poisson").json["task"] == "regression"


def test_each_oddity_of_a_table_gets_a_note(run, flats):
    table = flats.sort("rent").with_columns(
        log=pl.col("rent").log(),
        months=12 * pl.col("age"),
        country=pl.lit("CH"),
        area=pl.when(pl.col("age") > 3).then(pl.col("area").cast(pl.String)).otherwise(pl.lit("?")),
        rent=pl.when(pl.col("age") < 58).then("rent"),
    )
    table.with_row_index("").write_csv("odd.csv")
    result = run(f"fit odd.csv --target rent --alpha 1 {QUICK}")
    for text in (
        "row numbers",
        "'country'",
        "as '?'",
        "without a value",
        "'log' gives",
        "'months'",
        "sorted",
    ):
        assert text in result.err and text in " ".join(result.json["notes"])


@pytest.mark.parametrize(
    ("column", "flags"),
    [
        (pl.int_range(80) == 3, "--columns odd --alpha 1"),  # Constant in some splits.
        (
            pl.int_range(80) % 4,
            "--groups odd --hypothesis linear --alpha 1 --alpha 2",
        ),  # Too few for five folds.
    ],
)
def test_thin_data_can_still_be_assessed(run, flats, column, flags):
    flats.with_columns(odd=column).write_csv("thin.csv")
    assert run(f"fit thin.csv --target rent {flags} --json").json["error"]["estimate"] > 0


def test_a_time_limit_leaves_a_stopped_model(run):
    result = run(f"fit --example breast-cancer --hypothesis rbf --alpha 1e-6 --max-time 1e-9 {QUICK}")
    assert result.json["certificate"]["status"] == "stopped"
    assert result.json["notes"] and ".py" not in result.err


def test_the_report(run, flats):
    flats.rename({"area": "<script>"}).write_csv("flats.csv")
    assert run(f"{LIFT} --alpha 0.1 --assess holdout --report page.html").status == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target rent", "no file 'absent.csv'"),
        ("fit flats.csv", "--target: one of 'area'"),
        ("fit", "--example"),
        ("fit --example iris", "choose from 'diabetes'"),
        ("fit flats.csv --target rant", "did you mean 'rent'"),
        (f"{RENT} --drop aera", "did you mean 'area'"),
        (f"{RENT} --columns rent", "is the target"),
        (f"{RENT} --loss hubber", "did you mean 'huber'"),
        (f"{RENT} --loss huber --loss squared", "give it once"),
        (f"{RENT} --loss pinball:quantil=0.9", "did you mean 'quantile'"),
        (f"{RENT} --loss pinball:quantile=high", "quantile must be"),
        (f"{RENT} --loss pinball:0.9", "as in pinball:quantile=0.9"),
        (f"{RENT} --loss hinge", "classes in 80 rows"),
        (f"{RENT} --loss hinge --task regression", "change --loss or --task"),
        (f"{RENT} --hypothesis rbf --penalty l1", "--penalty l2"),
        (f"{RENT} --alpha -1", "--alpha must be"),
        (f"{RENT} --alpha 1 --penalty none", "no effect"),
        (f"{RENT} --alpha 1 --cv 3", "Nothing is left to tune"),
        (f"{RENT} --cv 1", "--cv takes"),
        (f"{RENT} --weights town", "'town' has .* on line 2"),
        (f"{LIFT} --loss squared", "holds text"),
        ("fit one.csv --target y", "only one class"),
        ("fit apart.csv --target y --penalty none", "separated: 'x' .*line 2.* --penalty firth"),
        (f"{RENT} --out flats.csv", "also uses it"),
        (f"{RENT} --out same --report same", "also uses it"),
        ("fit absent.csv --target y --out absent/model.rmin", "folder does not exist"),
    ],
)
def test_bad_input_gets_one_sentence_and_status_2(run, flats, line, message):
    Path("one.csv").write_text("x,y\n1.5,a\n2,a\n3,a\n")
    Path("apart.csv").write_text("x,y\n-2,0\n-1,0\n1,1\n2,1\n")
    result = run(line)
    errors = [text for text in result.err.splitlines() if not text.startswith(("Note", "Warning"))]
    assert (result.status, result.out, len(errors)) == (2, "", 1)
    assert pl.Series(errors).str.contains(message).item(), errors


def test_a_full_disk_keeps_the_earlier_model_and_the_figures(run, flats, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("model.rmin").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    result = run(f"{RENT} --alpha 1 --assess none --out model.rmin")
    assert result.status == 1 and "No space left" in result.err and "Certificate" in result.out
    assert Path("model.rmin").read_text() == "earlier"


def test_settings_are_spelled_as_flags_and_the_users_text_is_left_alone(run, flats):
    assert "use --penalty l2 with" in run(f"{RENT} --hypothesis rbf --penalty l1").err
    assert "'cv=3'" in run("fit flats.csv --target cv=3").err


def test_flags_are_spelled_only_in_the_command_line():
    for file in Path(rm.__file__).parent.rglob("*.py"):
        assert file.parent.name == "cli" or not re.search(r"(?<![\w-])--[a-z]", file.read_text("utf-8")), file


def test_the_default_weighs_rows_and_classes():
    def tried(rows, columns, classes):
        hypotheses, notes = defaults.default_hypotheses(
            defaults.Size(rows, columns, columns, classes, rows), "l2", True
        )
        return [getattr(each, "name", each) for each in hypotheses[1:]], len(notes)

    assert tried(50_000, 10, 10) == (["rbf"], 0)
    assert tried(50_000, 10, 2) == tried(50_000, 99, 10) == (["nystroem"], 1)
    assert tried(500, 10, 40) == tried(50_000, 99, 11) == ([], 1)
