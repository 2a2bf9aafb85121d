from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin import plots

RANDOM = np.random.default_rng(0)
CHANCES = RANDOM.random(5000) ** 2
Y = np.where(RANDOM.random(5000) < CHANCES, "yes", "no")


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_true_probabilities_lie_on_the_diagonal(ax, positive):
    said, seen = plots.calibration(Y, CHANCES, positive=positive, ax=ax).lines[1].get_data()
    assert len(said) == 10 and np.abs(said - seen).max() < 0.05
    assert said.mean() == pytest.approx(np.mean(positive == Y), abs=0.02)


def test_the_lift_and_the_costs_are_those_of_counting(ax):
    shares, found = plots.lift(Y, CHANCES, ax=ax).lines[1].get_data()
    top = Y[np.argsort(-CHANCES)[:1000]]
    assert np.interp(0.2, shares, found) == pytest.approx(np.sum(top == "yes") / np.sum(Y == "yes"))
    ax.clear()
    for cutoff, cost in plots.cost_curve(Y, CHANCES, {"yes": 5}, ax=ax).lines[0].get_xydata()[::40]:
        assert cost == pytest.approx(np.mean(np.where(Y == "yes", 5 * (cutoff >= CHANCES), cutoff < CHANCES)))
    assert ax.lines[1].get_xdata() == pytest.approx([1 / 6])


def test_ranges_mark_the_rows_outside(ax):
    lines = plots.ranges([1, 5, 3], [1, 2, 3], [[0, 2], [1, 3], [2, 4]], ax=ax).lines
    assert [line.get_ydata().tolist() for line in lines[1:]] == [[1, 3], [5]]


def test_effects_of_numbers_gaps_dates_and_categories(ax):
    size = [None if row % 9 == 0 else float(row % 13) for row in range(90)]
    days = [date(2020, 1, 1) + timedelta(days=7 * row % 61) for row in range(90)]
    X = pl.DataFrame({"size": size, "day": days, "$town": ["$\\frac$", "b", None] * 30})
    y = np.where((X["size"].fill_null(20) > 6).to_numpy() ^ (np.arange(90) % 7 == 0), "big", "small")
    reasons = rm.explain(make_pipeline(rm.TableEncoder(columns=X.columns), rm.ERMClassifier()).fit(X, y), X)
    assert plots.importance(reasons, ax=ax).get_yticklabels()[0].get_text() == "size"
    drawn = [plots.effect(reasons, name, positive="big", ax=Figure().add_subplot()) for name in X.columns]
    assert (np.diff(drawn[0].lines[1].get_ydata()) > 0).all() and "log-odds of big" in drawn[0].get_ylabel()
    assert drawn[0].get_legend().texts[0].get_text() == "if missing"
    assert {text.get_text() for text in drawn[2].get_yticklabels()} == {"$\\frac$", "b", "(missing)"}
    drawn[1].figure.draw_without_rendering()


@pytest.mark.filterwarnings("error:AutoDateLocator")
def test_three_years_of_dates_get_ticks(ax):
    X = pl.DataFrame({"day": [date(2018, 1, 1) + timedelta(days=11 * row) for row in range(100)]})
    reasons = rm.explain(rm.ERMRegressor().fit(X, np.arange(100.0)), X)
    assert 2 <= len(plots.effect(reasons, "day", ax=ax).get_xticks()) <= 7


def test_bad_input_is_named(ax):
    without = rm.assess(rm.ERMClassifier("hinge"), CHANCES[:60, None], Y[:60], cv=2)
    for call, words in [
        (lambda: plots.calibration(Y[:60], without, ax=ax), "no probabilities"),
        (lambda: plots.calibration(Y, 3 * CHANCES, ax=ax), "from 0 to 1"),
        (lambda: plots.lift(Y, CHANCES, positive="maybe", ax=ax), "one of the classes"),
        (
            lambda: plots.lift(Y, rm.assess(GaussianNB(), CHANCES[:60, None], Y[:60], cv=2), ax=ax),
            "5,000 rows",
        ),
        (lambda: plots.ranges([1, 2], [1, 2], [1, 2], ax=ax), r"\(low, high\)"),
    ]:
        with pytest.raises(rm.RiskminError, match=words):
            call()
