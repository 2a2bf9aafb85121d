"""What `predict --explain` gives as reasons, and how names from a file are printed."""

import numpy as np
import polars as pl
import pytest

import riskmin as rm

ESCAPED = "\x1b]0;title\x07\x1b[2Jage\x9b"


@pytest.fixture
def loans(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    merit = X @ [2, -1.5, 1, -1] + rng.normal(size=300)
    table = pl.DataFrame(X, ["income", "debt", "savings", "arrears"])
    decisions = {
        "granted": np.where(merit > 0, "yes", "no"),
        "outcome": np.where(merit > 0, "approved", "refused"),
        "grade": np.array(["low", "mid", "high"])[np.digitize(merit, [-1.5, 1.5])],
    }
    table.with_columns(**decisions).write_csv(tmp_path / "loans.csv")
    return table


@pytest.mark.parametrize(
    ("flags", "refusal", "approval"),
    [
        ("--target granted", "no", "yes"),
        ("--target outcome --loss hinge --alpha 0.01", "refused", "approved"),
        ("--target grade --loss ordinal:levels=[low,mid,high] --alpha 0.01", "low", "high"),
    ],
)
def test_reasons_speak_for_the_label_that_was_given(run, loans, flags, refusal, approval):
    run(f"fit loans.csv {flags} --columns income,debt,savings,arrears --assess none --out model.rmin")
    table = run("predict model.rmin loans.csv --explain 3").table
    helps = (loans.to_numpy() - loans.to_numpy().mean(axis=0)) * [1, -1, 1, -1]
    sizes = np.abs(rm.explain(rm.load("model.rmin"), loans).contributions)
    for label, sign in ((refusal, -1), (approval, 1)):
        for row in (table["prediction"] == label).arg_true():
            reasons = [loans.columns[at] for at in np.argsort(-sizes[row]) if sign * helps[row, at] > 0]
            assert [table[f"reason_{rank}"][row] for rank in (1, 2, 3)] == [*reasons, None, None, None][:3]


def test_a_bounded_prediction_is_still_the_sum_of_its_reasons(flats):
    model = rm.AutoRegressor().fit(flats["area", "age"], flats["rent"])
    huge = pl.DataFrame({"area": [80.0, 250.0], "age": [20, 20]})
    reasons = rm.explain(model, huge)
    assert model.predict(huge)[1] == model.model_.head.bounds.high
    np.testing.assert_allclose(reasons.baseline + reasons.contributions.sum(axis=1), model.predict(huge))


def is_plain(text):
    return all(line.isprintable() for line in text.split("\n"))


def test_control_characters_are_shown_as_text(run, flats):
    table = flats.rename({"age": ESCAPED})
    model = rm.ERMRegressor().fit(table["area", ESCAPED], table["rent"])
    printed = repr(rm.explain(model, table["area", ESCAPED]))
    assert is_plain(printed) and r"\x1b[2Jage" in printed
    assert is_plain(str(rm.RiskminError(ESCAPED)))
    table.with_columns(pl.col("town") + ESCAPED).write_parquet("flats.parquet")
    for line in ("fit flats.parquet --target rent --alpha 1", "infer flats.parquet --target rent"):
        outcome = run(line)
        assert outcome.status == 0 and is_plain(outcome.out + outcome.err)
