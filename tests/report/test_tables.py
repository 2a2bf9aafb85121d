"""The tables of the page, against figures that are worked out another way."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.pipeline import make_pipeline
from statsmodels.api import families

import riskmin as rm
from riskmin.assessment.focus import Focus
from riskmin.assessment.sample import make_sample
from riskmin.report import method, page, pictures
from riskmin.report.bands import expected_events, score_bands
from riskmin.report.rating import rating
from riskmin.report.subject import Subject


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(pictures, "_picture", lambda title, caption, _: pictures.Picture(title, caption, ""))


def policies(rows=1500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"area": rng.choice(["<i>", "B", "C"], rows, p=[0.2, 0.5, 0.3]), "power": rng.integers(1, 4, rows)}
    )
    exposure = rng.uniform(0.2, 1, rows)
    claims = rng.poisson(exposure * np.exp(0.5 * (X["area"] == "C") + 0.2 * X["power"] - 1))
    return X, pd.Series(claims, name="claims"), exposure


def written(tmp_path, model, X, y, **options):
    rm.write_report(model, X, y, tmp_path / "page.html", **options)
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_rating_table_is_that_of_a_poisson_regression():
    X, y, exposure = policies()
    offset = np.log(exposure)
    model = make_pipeline(
        rm.TableEncoder(drop_first=True), rm.ERMRegressor("poisson", penalty=None, tol=1e-9)
    )
    assessment = rm.assess(model, X, y, offset=offset, cv=3)
    model.fit(X, y, ermregressor__offset=offset)
    subject = Subject(model, make_sample(X, y, None, None, offset), assessment, Focus(), "claims")
    oracle = smf.glm(
        "y ~ C(area, Treatment('B')) + power", X.assign(y=y), offset=offset, family=families.Poisson()
    ).fit()
    found = rating(subject)
    tables = {table.title: table.rows for table in found.tables}
    names, sizes, factors, _ = zip(*tables["area"], strict=True)
    assert names == ("<i>", "B (base)", "C")
    assert list(map(float, sizes)) == pd.Series(exposure).groupby(X["area"]).sum().round().tolist()
    assert list(map(float, factors)) == pytest.approx(
        np.exp([oracle.params.iloc[1], 0, oracle.params.iloc[2]]), abs=6e-4
    )
    base = pd.Series(exposure).groupby(X["power"]).sum().idxmax()
    assert (
        f"predicts {np.exp(oracle.params.iloc[0] + base * oracle.params['power']):.4g} for"
        in found.introduction
    )
    bands = np.array([row[1:4] for row in score_bands(subject).rows], dtype=float)
    assert bands[:, 0] @ bands[:, 2] == pytest.approx(y.sum(), rel=0.01)
    assert (np.diff(bands[:, 1]) <= 0).all()


def test_expected_events_are_breslows_with_late_entry_ties_and_strata():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 3, 60)
    y = np.column_stack([start, start + rng.integers(1, 6, 60), rng.random(60) < 0.7]).astype(float)
    scores, weights, strata = rng.normal(size=60), rng.uniform(1, 2, 60), rng.integers(0, 2, 60)
    by_hand = np.zeros(60)
    for row in np.flatnonzero(y[:, 2]):
        at_risk = (y[:, 0] < y[row, 1]) & (y[row, 1] <= y[:, 1]) & (strata == strata[row])
        hazards = at_risk * weights * np.exp(scores)
        by_hand += weights[row] * hazards / hazards.sum()
    assert expected_events(y, scores, weights, strata) == pytest.approx(by_hand)


def test_an_automatic_model_is_not_refitted_unless_the_rows_are_others(tmp_path, monkeypatch):
    X, y, exposure = policies(400)
    model = rm.AutoRegressor(loss="poisson", members=["linear", "trees"]).fit(X, y, offset=np.log(exposure))
    monkeypatch.setattr(page, "assess", lambda *_, **__: pytest.fail("refitted"))
    html = written(tmp_path, model, X, y, offset=np.log(exposure))
    assert date.today().isoformat() in html and "<i>" not in html and "&lt;i&gt;" in html
    assert all(title in html for title in ("Score bands", "Rating table", "The data", "Members"))
    assert f"{model.members_['linear'].weight:.2f}" in html
    before = html[html.index("<body>") : html.index("How it was fitted")].lower()
    assert not any(word in before for word in ("alpha", "penalty", "kernel", "certificate", "tuning"))
    with pytest.raises(pytest.fail.Exception, match="refitted"):
        written(tmp_path, model, X, y.to_numpy()[::-1], offset=np.log(exposure))


def test_the_certificate_says_that_it_leaves_the_trees_out():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, 3))
    y = 2 * (X[:, 0] * X[:, 1] > 0) + 3 * X[:, 2] + rng.normal(0, 0.3, 300)
    covered, left_out = method.coverage(rm.AutoRegressor(members=["linear", "trees"]).fit(X, y).model_)
    assert "trees" not in covered and ("trees" in left_out or covered == "Nothing.")


def test_subgroups_trees_quantiles_and_survival_on_a_raw_table(tmp_path):
    X, y, exposure = policies(240)
    html = written(tmp_path, rm.ERMClassifier().fit(X, y > 0), X, y > 0, by="area")
    assert "By area" in html and "Flagged" in html and "<i>" not in html
    html = written(tmp_path, rm.ERMRegressorCV("poisson", "trees", cv=2).fit(X, y), X, y)
    assert "Columns interact" in html and "Validation curve" in html and "Nothing." in html
    quantile = rm.AutoRegressor(loss=rm.Pinball(0.9), members=["linear"]).fit(X, exposure)
    assert "is at most its prediction" in written(tmp_path, quantile, X, exposure)
    times = np.column_stack([exposure / X["power"], y < 2])
    html = written(tmp_path, rm.AutoSurvival(members=["linear"]).fit(X, times), X, times)
    assert (
        f"{(y < 2).sum()} of the 240 rows end in the event" in html and "Survival by predicted risk" in html
    )
