from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from statsmodels.genmod.families import Binomial

import riskmin as rm

LIFT = "infer flats.csv --target lift --drop rent"


def test_least_squares_on_the_complete_rows(run, flats):
    gappy = flats.with_columns(
        area=pl.when(pl.int_range(80) >= 3).then("area"), rent=pl.when(pl.int_range(80) < 78).then("rent")
    )
    gappy.write_csv("gappy.csv")
    result = run("infer gappy.csv --target rent --drop lift --cov hc1 --json")
    theirs = smf.ols("rent ~ area + age + town", gappy.to_pandas()).fit(cov_type="HC1")
    order = ["Intercept", "area", "age", "town[T.Bern]", "town[T.Zürich]"]
    assert result.json["names"][1:] == ["area", "age", "town=Bern", "town=Zürich"]
    np.testing.assert_allclose(result.json["coef"], theirs.params[order], rtol=1e-7)
    np.testing.assert_allclose(result.json["se"], theirs.bse[order], rtol=1e-7)
    assert (result.json["rows"], result.json["dropped"]) == (75, 5)
    assert "Skipped 2 rows" in result.err and "Dropped 3" in result.err


@pytest.mark.parametrize(
    ("flag", "model"), [("", smf.logit), ("--loss probit", smf.probit), ("--loss squared", smf.ols)]
)
def test_a_target_of_yes_and_no(run, flats, flag, model):
    frame = flats.with_columns(y=(pl.col("lift") == "Yes").cast(pl.Int64)).to_pandas()
    theirs = model("y ~ area + age", frame).fit(disp=0)
    result = run(f"{LIFT} --columns area,age {flag} --margins --json").json
    np.testing.assert_allclose(result["coef"], theirs.params, rtol=1e-6)
    np.testing.assert_allclose(result["se"], theirs.bse, rtol=1e-6)
    effects = theirs.params[1:] if model == smf.ols else theirs.get_margeff().margeff
    np.testing.assert_allclose(result["margins"]["coef"], effects, rtol=1e-6)


def test_groups_cluster_the_errors(run, flats):
    frame = flats.with_columns(house=pl.int_range(80) // 2)
    frame.write_csv("houses.csv")
    theirs = smf.ols("rent ~ area", frame.to_pandas()).fit(
        cov_type="cluster", cov_kwds={"groups": frame["house"].to_numpy()}
    )
    result = run("infer houses.csv --target rent --columns area --groups house --cov cluster --json").json
    np.testing.assert_allclose(result["se"], theirs.bse, rtol=1e-7)


def test_the_table_goes_to_standard_output(run, flats):
    result = run(f"{LIFT} --margins")
    assert result.status == 0 and result.out.count("std. error") == 2 and "Note" not in result.out


def test_separation_names_the_column_the_lines_and_the_cure(run):
    Path("t.csv").write_text("kids,y\n0,\n0,0\n0,1\n0,0\n0,1\n1,1\n1,1\n")
    result = run("infer t.csv --target y")
    assert result.status == 2 and "'kids' predicts 2 rows perfectly (line 7, line 8)" in result.err
    assert np.isfinite(run("infer t.csv --target y --penalty firth --json").json["se"]).all()


@pytest.mark.parametrize("flags", ["--loss hinge", "--penalty l2", "--cov cluster", "--cov HC9"])
def test_what_has_no_standard_errors_is_refused(run, flats, flags):
    result = run(f"{LIFT} {flags}")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_a_formula_with_effects_and_two_ways_of_clustering(run, flats):
    frame = flats.with_columns(house=pl.int_range(80) // 2, floor=pl.int_range(80) % 9)
    frame.rename(str.upper).write_csv("houses.csv", separator=";", decimal_comma=True)
    formula, flags = "log(rent)~area+lift+C(floor%2)|town", "--groups house --groups floor"
    result = run(f"infer houses.csv --formula {formula} {flags} --test area=0 --margins --json").json
    expected = rm.regress(formula, frame, groups=["house", "floor"])
    assert result["names"] == expected.names
    np.testing.assert_allclose(result["se"], expected.se)
    assert result["test"]["p_value"] == pytest.approx(expected.p_value[0])
    assert run("infer houses.csv --formula rent~. --format latex").out.startswith(r"\begin{tabular}")


def test_a_formula_with_an_exposure_and_lags(run, flats):
    result = run("infer flats.csv --formula age~town --exposure area --cov hac --lags 2 --json").json
    expected = rm.regress("age ~ town", flats, "poisson", "HAC", lags=2, offset="log(area)")
    np.testing.assert_allclose(result["se"], expected.se)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--formula rent~aera", "did you mean 'area'"),
        ("--formula rent~log(area-area)", "-inf in line 2"),
        ("--formula rent~area --target rent", "leave out --target"),
        ("--formula lift~I(lift=='Yes')", "separated"),
        ("--target rent --groups town,age", "--formula"),
        ("--target rent --of area --cov HC3", "leave out"),
        ("--target rent --of aera", "did you mean 'area'"),
        ("--target rent --format word", "--format"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(run, flats, flags, words):
    result = run(f"infer flats.csv {flags}")
    assert (result.status, result.out) == (2, "") and words in result.err


def test_partial_effects(run, flats):
    result = run("infer flats.csv --target rent --of area,town --json").json
    assert result["names"] == ["area", "town=Bern", "town=Zürich"]
    np.testing.assert_allclose(
        result["coef"], rm.partial_effect(flats.drop("rent"), flats["rent"], ["area", "town"]).coef
    )


def test_cox_and_ordinal_by_flags_or_by_formula(run, flats):
    flags = run("infer flats.csv --target age --event lift --strata town --columns area --json").json
    formula = run("infer flats.csv --formula Surv(age,lift=='Yes')~area|town --json").json
    assert flags["loss"] == "cox" and flags["se"] == pytest.approx(formula["se"])
    loss = "--loss ordinal:levels=[Bern,Zürich,Basel]"
    flags = run(f"infer flats.csv --target town --columns rent {loss} --json").json
    assert flags["names"] == ["rent", "Bern|Zürich", "Zürich|Basel"]
    assert flags["se"] == pytest.approx(run(f"infer flats.csv --formula town~rent {loss} --json").json["se"])
    assert "no order" in run("infer flats.csv --formula town~rent --loss ordinal").err


def test_a_counter_is_a_regressor(run):
    pl.DataFrame({"x": range(21), "z": np.arange(21) % 4 / 2, "y": np.sin(range(21))}).write_csv("t.csv")
    assert run("infer t.csv --target y --json").json["names"] == ["intercept", "x", "z"]


@pytest.mark.parametrize("model", ["--formula rent~area", "--target rent --columns area"])
def test_weights_have_a_kind_and_few_clusters_get_cr2(run, flats, model):
    frame = flats.with_columns(people=1000 * pl.int_range(1, 81), street=pl.int_range(80) % 6)
    frame.write_csv("t.csv")
    assert "--weight-kind precision" in run(f"infer t.csv {model} --weights people").err
    result = run(
        f"infer t.csv {model} --weights people --weight-kind precision --groups street --cov cr2 --json"
    )
    expected = rm.regress(
        "rent ~ area", frame, groups="street", sample_weight="people", weight_kind="precision"
    )
    assert result.json["cov"] == "CR2" and result.json["p_value"] == pytest.approx(expected.p_value)


@pytest.mark.parametrize("model", ["--formula share~dose", "--target share"])
def test_shares_take_their_trials_as_weights(run, model):
    Path("t.csv").write_text("dose,share,trials\n1,0.1,10\n2,0.25,20\n3,0.5,10\n4,0.8,15\n6,1,5\n")
    result = run(f"infer t.csv {model} --loss logistic --weights trials --json").json
    table = pl.read_csv("t.csv").to_pandas()
    theirs = smf.glm("share ~ dose", table, family=Binomial(), var_weights=table.trials).fit(tol=1e-12)
    assert result["se"] == pytest.approx(theirs.bse.to_numpy())


def test_groups_can_be_combinations_and_a_table_keeps_its_notes(run, flats):
    result = run("infer flats.csv --formula rent~area --groups town^lift --cov cluster --format markdown")
    assert "clustered in 6 groups" in result.out and "Note: With few groups (6)" in result.out
