"""An automatic model's `assessment_`, and the width of an interval from folds."""

import pickle
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import riskmin as rm
from riskmin.assessment.models import fresh_clone
from riskmin.auto import base
from riskmin.auto.job import Job

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = X[:, 0] + RNG.normal(size=200)


def line(**settings):
    return rm.AutoRegressor(members=["linear"], **settings)


def test_the_estimate_is_the_weighted_mean_of_the_held_out_losses(tmp_path):
    weights = RNG.uniform(size=200) * (np.arange(200) > 9)
    model = line().fit(X, Y + 50, weights, offset=np.full(200, 50))
    found = model.assessment_
    assert np.isnan(found.predictions[:10]).all() and 0.7 < found.estimate < 1.4
    squares = (Y + 50 - found.predictions)[10:] ** 2
    assert found.estimate == pytest.approx(np.average(squares, weights=weights[10:]))
    rm.save(model, tmp_path / "m.rmin")
    for copy in (pickle.loads(pickle.dumps(model)), rm.load(tmp_path / "m.rmin")):
        kept = copy.assessment_
        assert kept["mae"].high == found["mae"].high
        assert not len(kept.predictions) and kept.held_out is None and kept.tested is None


def test_copies_count_once_and_twins_by_chance_each():
    once = line().fit(X, Y).assessment_
    thrice = line().fit(np.tile(X, (3, 1)), np.tile(Y, 3)).assessment_
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high), rel=1e-3)
    coarse = rm.AutoClassifier(members=["linear"]).fit(X > 0, Y > 0).assessment_
    assert coarse.rows == 200 and coarse.high - coarse.low < 0.2


def test_a_class_that_is_commoner_by_luck_is_no_skill():
    """Over all samples of coin flips, a guess from the class shares alone is wrong half of the time."""
    counts = np.arange(4, 17)
    errors = [
        rm.AutoClassifier(members=["linear"], random_state=seed)
        .fit(1 + 1e-15 * np.arange(20)[:, None], np.arange(20) < count)
        .assessment_.estimate
        for count in counts
        for seed in range(3)
    ]
    # Stratified folds alone would give 0.41.
    assert np.average(errors, weights=binom.pmf(counts, 20, 0.5).repeat(3)) == pytest.approx(0.5, abs=0.04)


def test_a_folds_choice_gains_little_from_its_chance_agreement_with_other_folds():
    """On noise, a fit beats the constant on a fold by the sum of its agreements with each other fold."""
    agreements = np.triu(np.random.default_rng(0).normal(size=(20_000, 5, 5)), 1)
    by_fold = agreements.sum(axis=1) + agreements.sum(axis=2)
    by_fold = np.vstack([by_fold, -by_fold])  # Their mean is then exactly 0.

    def optimism(time):
        job = Job(SimpleNamespace(time=time), None, None, None, folds=[None] * 5, seed=0)
        return -np.mean([losses * job.choices(np.array([0 * losses, losses]))[1] for losses in by_fold])

    left_out = optimism(time=np.arange(5))  # Folds in time are only left out.
    assert left_out == pytest.approx(4 / np.sqrt(2 * np.pi * 28), abs=0.02)
    assert 0 < optimism(time=None) < 0.6 * left_out


def test_undeclared_groups_get_both_figures():
    who = np.arange(200) // 8
    table = pl.DataFrame({"x": X[:, 0], "patient": [f"P{each}" for each in who]})
    y = Y + 3 * np.random.default_rng(1).normal(size=25)[who]
    found = line().fit(table, y).assessment_
    assert found.scope == "for a known 'patient'" and found.alternatives["groups"].estimate > 3 * found.high
    declared = line().fit(table, y, groups=who).assessment_
    assert (
        not declared.alternatives and "new groups" in declared.target and declared.estimate > 3 * found.high
    )


def test_a_fit_needs_no_assessment(monkeypatch):
    assert fresh_clone(line()).fit(X, Y).assessment_ is None
    monkeypatch.setattr(base, "own_assessment", lambda *_: 1 / 0)
    model = line().fit(X, Y)
    assert model.assessment_ is None and "could not be estimated" in model.notes_[-1]


@pytest.mark.parametrize(
    ("model", "least", "most"), [(Ridge(), 1.15, 1.35), (KNeighborsRegressor(1), 1.4, 1.7)]
)
def test_only_an_unstable_model_gets_a_wide_interval(model, least, most):
    found = rm.assess(model, X, Y)
    by_rows = 1.97 * np.std((Y - found.predictions) ** 2, ddof=1) / 200**0.5
    half_width = found.estimate * np.log(found.high / found.low) / 2  # A skew moves both ends up.
    assert least < half_width / by_rows < most


def test_two_rows_say_nothing_of_the_spread():
    found = rm.AutoRegressor().fit(X[:2], Y[:2]).assessment_
    assert found.low == 0 and found.high == np.inf
