"""The screen, the JSON, the model file and the report all give both errors of a table of patients."""

import numpy as np
import polars as pl
import pytest

FIT = "fit visits.csv --target score --alpha 0.001"


@pytest.fixture(autouse=True)
def visits(tmp_path):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(30), 8)
    dose = rng.normal(size=240)
    score = dose + 2 * rng.normal(size=30)[who] + 0.5 * rng.normal(size=240)
    table = pl.DataFrame({"patient": [f"P{each}" for each in who], "dose": dose, "score": score})
    table.write_csv(tmp_path / "visits.csv")


def test_every_output_names_both_errors(run, tmp_path):
    error = run(f"{FIT} --json").json["error"]
    new = error["alternatives"]["groups"]
    assert error["high"] < 0.5 and new["low"] < 4.25 < new["high"]
    screen = run(f"{FIT} --out m.rmin --report page.html").out
    later = run("evaluate m.rmin visits.csv").out
    page = (tmp_path / "page.html").read_text(encoding="utf-8").replace("&#39;", "'")
    for each in (error, new):
        for text in (screen, later):
            assert any(
                each["scope"] in line and f"{each['estimate']:.4g}" in line for line in text.split("\n")
            )
        assert f"{each['estimate'] ** 0.5:#.3g} {each['scope']}" in page
    assert "Is it as good for a new 'patient'?" in page


def test_dropping_the_column_does_not_hide_the_groups(run):
    assert run(f"{FIT} --drop patient --json").json["error"]["scope"] == "for a known 'patient'"
    assert "scope" not in run(f"{FIT} --groups patient --json").json["error"]
