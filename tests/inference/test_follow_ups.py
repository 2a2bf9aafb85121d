"""Intervals, margins, nested tests, diagnostics and tables, against statsmodels and brute force."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from statsmodels.genmod import families

import riskmin as rm

FAMILIES = {
    "squared": ("y", families.Gaussian()),
    "logistic": ("yes", families.Binomial()),
    "probit": ("yes", families.Binomial(families.links.Probit())),
    "poisson": ("count", families.Poisson()),
    "gamma": ("size", families.Gamma(families.links.Log())),
}


def close(expected, tolerance=1e-6):
    return pytest.approx(np.asarray(expected, float), rel=tolerance, abs=1e-9, nan_ok=True)


def make_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "z": rng.uniform(1, 3, 200)}, index=np.arange(200) + 500)
    frame["town"] = rng.choice(["a", "b", "c"], 200)
    frame["firm"] = rng.integers(40, size=200)
    frame["year"] = rng.integers(5, size=200)
    score = frame.x / 2 + (frame.town == "b") / 2
    frame["y"] = score + rng.normal(size=200)
    frame["yes"] = 1 * (score + rng.logistic(size=200) > 0)
    frame["grade"] = np.digitize(score + rng.logistic(size=200), [-0.5, 1])
    return frame.assign(count=rng.poisson(np.exp(score)), size=rng.gamma(3, np.exp(score)))


TABLE = make_table()


def both(loss, terms):
    outcome, family = FAMILIES[loss]
    theirs = smf.glm(f"{outcome} ~ {terms}", TABLE, family=family).fit(
        tol=1e-13, use_t=loss in ("squared", "gamma")
    )
    return rm.regress(f"{outcome} ~ {terms}", TABLE, loss, "expected"), theirs


@pytest.mark.parametrize("loss", FAMILIES)
def test_intervals_diagnostics_and_nested_tests(loss):
    ours, theirs = both(loss, "x * z + town")
    bands = ours.predict(TABLE[:9], interval=True)
    assert list(bands) == ["mean", "se", "low", "high"] and bands.index.equals(TABLE.index[:9])
    assert bands.to_numpy() == close(theirs.get_prediction(TABLE[:9]).summary_frame(), 1e-5)
    rows, influence = ours.diagnostics(), theirs.get_influence(observed=False)
    expected = [theirs.resid_response, theirs.resid_pearson, theirs.resid_deviance, influence.hat_matrix_diag]
    assert rows.index.equals(TABLE.index)
    assert rows.to_numpy() == close(np.column_stack([*expected, influence.cooks_distance[0]]), 1e-4)
    small, less = both(loss, "I(x + z)")
    test, gain = rm.anova(small, ours), (less.deviance - theirs.deviance) / theirs.scale
    assert test.df == 4 and test.statistic == close(gain / (4 if theirs.use_t else 1), 1e-5)
    assert rm.anova(ours, small) == test


def test_an_interval_for_a_new_outcome():
    theirs = smf.ols("y ~ x", TABLE).fit().get_prediction(TABLE[:3]).conf_int(obs=True)
    new = pl.DataFrame({"x": [*TABLE.x[:3], None]})
    ours = rm.regress("y ~ x", TABLE).predict(new, interval="prediction")
    assert ours["low", "high"][:3].to_numpy() == close(theirs) and ours.row(3) == (None,) * 4


@pytest.mark.parametrize("loss", ["logistic", "ordinal"])
def test_several_classes_have_a_band_each(loss):
    result = rm.regress("grade ~ x", TABLE, loss)
    bands = result.predict({"x": 0.5}, interval=True)
    averages = result.average_predictions({"x": 0.5})
    assert bands["class"].tolist() == [0, 1, 2] and bands["mean"].sum() == close(1)
    assert bands["se"].to_numpy() == close(averages.se) and (bands.low < bands["mean"]).all()
    ends = result.average_predictions({"x": [0.5 - 1e-5, 0.5 + 1e-5]})
    slope = ends.test(f"(`{ends.names[1]}` - `{ends.names[0]}`) / 2e-5").estimates
    effects = result.marginal_effects(at={"x": 0.5})
    assert [effects.coef[0], effects.se[0]] == close([slope.coef[0], slope.se[0]], 1e-4)
    large = rm.regress("grade ~ x + town", TABLE, loss, "HC1")
    assert rm.anova(result, large).statistic == close(large.test("town").statistic)


def test_cox_predictions_residuals_and_tests():
    small, large = (rm.regress(f"Surv(size, yes) ~ {terms}", TABLE) for terms in ("z", "z + town"))
    bands = small.predict({"z": [2.0]}, interval=True)
    assert bands.to_numpy()[0] == close(2 * np.r_[small.coef, small.se, small.low, small.high])
    assert rm.anova(small, large).statistic == close(large.lr_statistic - small.lr_statistic)
    rows = small.diagnostics()
    assert rows.response.sum() == close(0) and (rows.response <= TABLE.yes).all()
    moves = np.sqrt(rows.cooks_distance.sum()) * small.se  # The squares of the moves add up to the sandwich.
    assert moves == close(rm.regress("Surv(size, yes) ~ z", TABLE, cov="HC0").se)


@pytest.mark.parametrize("by_formula", [True, False])
def test_margins_at_values(by_formula):
    theirs = smf.logit("yes ~ x + z", TABLE).fit(disp=0)
    ours = rm.infer(rm.ERMClassifier(penalty=None), TABLE[["x", "z"]], TABLE.yes)
    if by_formula:
        ours = rm.regress("yes ~ x + z", TABLE)
    for at, peer in (("mean", {"at": "mean"}), ({"z": 0}, {"atexog": {2: 0.0}})):
        effects, expected = ours.marginal_effects(at=at), theirs.get_margeff(**peer)
        assert effects.coef == close(expected.margeff) and effects.se == close(expected.margeff_se, 1e-5)


def test_margins_go_through_every_term_and_terms_are_tested_whole():
    result = rm.regress("y ~ x + I(x**2) + x:z + town + poly(year, 2)", TABLE)
    effects = result.marginal_effects(at={"x": [0, 9], "z": 2})
    slope = result.test("x + 18 * I(x**2) + 2 * x:z").estimates
    at = effects.names.index("x at x=9, z=2")
    assert [effects.coef[at], effects.se[at]] == close([slope.coef[0], slope.se[0]])
    assert result.test("town").statistic == result.test("town[T.b], town[T.c]").statistic
    assert result.test("year = 0, z:x").df == 3
    encoded = rm.infer(
        make_pipeline(rm.TableEncoder(), rm.ERMRegressor(penalty=None)), TABLE[["town"]], TABLE.y
    )
    assert encoded.test("town").p_value == close(encoded.wald_p_value)
    assert encoded.average_predictions({"town": "b"}).coef == close([TABLE.y[TABLE.town == "b"].mean()])


@pytest.mark.parametrize(("loss", "outcome"), [("squared", "y"), ("poisson", "I(count + 1)")])
def test_absorbed_effects_have_the_leverage_and_the_tests_of_their_indicators(loss, outcome):
    def fit(terms):
        return rm.regress(f"{outcome} ~ {terms}", TABLE, loss, "observed")

    absorbed, written = fit("x | town + year"), fit("x + town + C(year)")
    assert absorbed.diagnostics().to_numpy() == close(written.diagnostics(), 1e-4)
    expected = rm.anova(fit("x + town"), written).statistic
    for pair in ((fit("x | town"), absorbed), (fit("x + town"), absorbed), (fit("x | town"), written)):
        assert rm.anova(*pair).statistic == close(expected)


def test_clustered_models_are_compared_by_their_own_errors():
    small, large = (rm.regress(f"y ~ {terms} | year", TABLE, groups="firm") for terms in ("x", "x + town"))
    test = rm.anova(small, large)
    assert test.name == "Wald" and test.p_value == close(large.test("town").p_value)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (lambda fit: rm.anova(rm.regress("y ~ z", TABLE), fit), "not nested.*'z'"),
        (lambda fit: rm.anova(rm.regress("y ~ x | year", TABLE), fit), "not nested"),
        (lambda fit: rm.anova(rm.regress("y ~ x", TABLE[1:]), fit), "other rows, 199 and 200"),
        (lambda fit: rm.anova(rm.regress("z ~ x", TABLE), fit), "another outcome"),
        (lambda fit: rm.anova(rm.regress("y ~ x", TABLE, "absolute"), fit), "Median regression"),
        (lambda fit: rm.anova(rm.regress("y ~ x", TABLE, offset="z"), fit), "offsets differ"),
        (lambda fit: rm.anova(fit, fit), "are the same"),
        (lambda fit: rm.anova(fit, "y ~ 1"), "two results"),
        (lambda fit: fit.test("town = 1"), "whole term"),
        (lambda fit: fit.test("x / 0"), "linear restriction"),
        (lambda fit: fit.test("x town[T.b]"), "linear restriction"),
        (lambda fit: fit.test("(x"), "linear restriction"),
        (lambda fit: fit.test(""), "linear restriction"),
        (lambda fit: fit.marginal_effects(at={"twon": "a"}), "did you mean 'town'"),
        (lambda fit: fit.marginal_effects(at={"town": "d"}), "no such level"),
        (lambda fit: fit.marginal_effects(at={"x": "high"}), "held numbers"),
        (lambda fit: fit.marginal_effects(at={"x": np.inf}), "has no value at"),
        (lambda fit: fit.marginal_effects(at={"x": []}), "no value for"),
        (lambda fit: fit.marginal_effects(at=3), "values such as"),
        (lambda fit: fit.predict(TABLE, interval=0.9), "interval is True"),
        (lambda fit: rm.regress("y ~ x | year", TABLE).predict(TABLE, interval=True), "C\\(factor\\)"),
        (lambda fit: rm.regress("yes ~ x", TABLE).predict(TABLE, interval="prediction"), "least squares"),
        (lambda fit: rm.regress("y ~ x", TABLE, "absolute").diagnostics(), "no leverage"),
        (
            lambda fit: rm.partial_effect(TABLE[["x", "z"]], TABLE.y, "x").average_predictions(),
            "cannot predict",
        ),
        (lambda fit: rm.tabulate(fit, exponentiate=["Logit"]), "column to exponentiate"),
        (lambda fit: rm.plots.coefficients(fit, along="x"), "category of a formula"),
    ],
)
def test_what_is_refused(job, words):
    with pytest.raises(rm.RiskminError, match=words):
        job(rm.regress("y ~ x + town", TABLE))


def test_ratios_and_labels():
    logit, line = rm.regress("yes ~ x * town", TABLE), rm.regress("y ~ x | year", TABLE)
    labels = {"x": "<Dose>", "town": "Town", "year": "Year", "yes": "Cured"}
    table = rm.tabulate({"Logit": logit, "Line": line}, exponentiate=["Logit"], labels=labels)
    ratio, low, high = np.exp([logit.coef[1], logit.low[1], logit.high[1]])
    for words in (f"{ratio:.3f}", f"[{low:#.4g}, {high:#.4g}]", f"({line.se[0]:.4g})", "<Dose> × Town: b"):
        assert words in table
    assert "Year effects" in table and "Cured = 1" in table and "<Dose>" not in table.html


@pytest.mark.parametrize("product", [":", " * "])
def test_an_event_study_is_drawn_along_its_periods(product):
    panel = TABLE.assign(treated=1 * (TABLE.firm < 20))
    result = rm.regress(f"y ~ C(year, contr.treatment(2)){product}treated | firm + year", panel)
    points, reference = rm.plots.coefficients(result, along="year", ax=Figure().add_subplot()).lines[:2]
    assert reference.get_xydata().tolist() == [[2, 0]]
    assert points.get_ydata()[[0, 1, 3, 4]] == close(result.coef[np.isfinite(result.coef)])


def test_ratios_are_drawn_in_rows():
    result = rm.regress("yes ~ x + town", TABLE)
    ax = rm.plots.coefficients([result] * 2, exponentiate=True, labels={"x": "$x"}, ax=Figure().add_subplot())
    assert [each.get_text() for each in ax.get_yticklabels()] == ["$x", "town[T.b]", "town[T.c]"]
    assert ax.get_xscale() == "log" and ax.lines[0].get_xdata() == close(np.exp(result.coef[1:]))
