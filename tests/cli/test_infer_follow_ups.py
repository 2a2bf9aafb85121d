"""The flags of `riskmin infer` give what Python gives."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskmin as rm

INFER = "infer flats.csv --formula rent~area+age+town"


def test_instruments(run, flats):
    found = run("infer flats.csv --formula rent~1|town|area~lift+age --json").json
    result = rm.regress("rent ~ 1 | town | area ~ lift + age", flats)
    assert found["first_stage"] == pytest.approx(result.first_stage)
    assert found["sargan"]["p_value"] == pytest.approx(result.sargan.p_value)


def test_a_smaller_model_is_fitted_on_the_same_rows(run, flats):
    flats.with_columns(age=pl.when(pl.int_range(80) >= 3).then("age")).write_csv("flats.csv")
    found = run(f"{INFER} --against rent~area --test town --diagnostics rows.csv --json").json
    small, large = (rm.regress(each, flats[3:]) for each in ("rent ~ area", "rent ~ area + age + town"))
    assert found["anova"]["statistic"] == pytest.approx(rm.anova(small, large).statistic)
    assert found["test"]["df"] == 2
    rows = pl.read_csv("rows.csv")
    assert rows["row"].to_list() == list(range(4, 81))
    np.testing.assert_allclose(rows["leverage"], large.diagnostics()["leverage"])


def test_predictions_and_margins_at_values(run, flats):
    flats[:3].drop("rent").rename({"area": "AREA"}).write_csv("new.csv")
    found = run(f"{INFER} --exposure area --predict new.csv --out means.csv --at town=Bern,Basel --json").json
    result = rm.regress("rent ~ area + age + town", flats, "poisson", offset="log(area)")
    np.testing.assert_allclose(pl.read_csv("means.csv"), result.predict(flats[:3], interval=True))
    assert found["margins"]["coef"] == pytest.approx(
        result.average_predictions({"town": ["Bern", "Basel"]}).coef
    )
    assert "age at area=50" in run(f"{INFER} --margins --at area=50").out


def test_ratios_labels_and_the_picture(run, flats):
    shown = run(
        "infer flats.csv --formula lift~age+town --exponentiate --label town=Town --plot a.svg --along town"
    )
    assert "Town: Bern" in shown.out and "Exponentiated" in shown.out
    assert "<svg" in Path("a.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--at area", "--at age=30,50"),
        ("--predict flats.csv", "give both"),
        ("--diagnostics flats.csv", "also uses it"),
        ("--plot a.doc", ".png"),
        ("--against rent~lift", "columns of --formula"),
    ],
)
def test_what_is_refused(run, flats, flags, words):
    outcome = run(f"{INFER} {flags}")
    assert outcome.status == 2 and words in outcome.err
