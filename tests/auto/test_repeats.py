"""Tables in which records repeat, so that new rows repeat them too."""

import numpy as np
import polars as pl
import pytest
from runtimes import check

import riskmin as rm
from riskmin.model.recall import Fingerprints, Recall

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.normal(size=(300, 2))
RECORDS = pl.DataFrame(
    {
        "a": NUMBERS[:, 0],
        "b": np.where(RANDOM.random(300) < 0.1, np.nan, NUMBERS[:, 1]),
        "town": RANDOM.choice(["Bern", "Chur", "Sion"], 300),
    }
).fill_nan(None)
AMOUNTS = NUMBERS[:, 0] + RANDOM.normal(size=300)
DRAWN = RANDOM.integers(200, size=220)
SEEN, FRESH = np.unique(DRAWN), np.arange(200, 300)
MEMBERS = ["linear", "kernels"]


def recalls(model):
    return any("equal another in every column" in note for note in model.notes_)


@pytest.fixture(scope="module")
def regressor():
    return rm.AutoRegressor(members=MEMBERS).fit(RECORDS[DRAWN], AMOUNTS[DRAWN])


def test_a_repeat_gets_its_records_target_and_a_fresh_row_what_weights_would_give(regressor):
    weighted = rm.AutoRegressor(members=MEMBERS)
    weighted.fit(RECORDS[SEEN], AMOUNTS[SEEN], sample_weight=np.bincount(DRAWN)[SEEN])
    assert recalls(regressor) and not recalls(weighted)
    assert regressor.predict(RECORDS[SEEN]) == pytest.approx(AMOUNTS[SEEN], abs=0.05)
    assert regressor.predict(RECORDS[FRESH]) == pytest.approx(weighted.predict(RECORDS[FRESH]), abs=1e-6)


def test_the_stated_error_is_that_of_fresh_rows(regressor):
    assert regressor.assessment_.estimate > 0.7


def test_twins_with_noise_of_their_own_are_trusted_in_part():
    y = AMOUNTS[DRAWN] + np.random.default_rng(1).normal(size=len(DRAWN))
    model = rm.AutoRegressor(members=MEMBERS).fit(RECORDS[DRAWN], y)
    means = np.bincount(DRAWN, y)[SEEN] / np.bincount(DRAWN)[SEEN]
    assert recalls(model)
    assert np.std(model.predict(RECORDS[SEEN]) - AMOUNTS[SEEN]) < 0.9 * np.std(means - AMOUNTS[SEEN])


def test_three_classes():
    y = np.digitize(AMOUNTS, [-0.7, 0.7])
    model = rm.AutoClassifier(members=MEMBERS).fit(RECORDS[DRAWN], y[DRAWN])
    assert np.mean(model.predict(RECORDS[SEEN]) == y[SEEN]) == 1
    assert np.median(model.predict_proba(RECORDS[FRESH]).max(axis=1)) < 0.8


def test_twins_whose_targets_are_unrelated_teach_nothing():
    y = NUMBERS[DRAWN, 0] + np.random.default_rng(1).normal(size=len(DRAWN))
    assert not recalls(rm.AutoRegressor(members=MEMBERS).fit(RECORDS[DRAWN], y))


@pytest.mark.parametrize(
    ("rows", "settings", "beside"),
    [
        (np.tile(np.arange(100), 2), {"members": MEMBERS}, {}),
        (DRAWN, {"members": ["linear"]}, {}),
        (DRAWN, {"members": MEMBERS, "monotone": {"a": 1}}, {}),
        (DRAWN, {"members": MEMBERS}, {"groups": DRAWN}),
    ],
    ids=["the whole table twice", "no rows may be held", "monotone", "groups"],
)
def test_where_nothing_is_recalled(rows, settings, beside):
    assert not recalls(rm.AutoRegressor(**settings).fit(RECORDS[rows], AMOUNTS[rows], **beside))


def test_it_is_saved_exported_and_explained(regressor, tmp_path):
    rows = RECORDS[180:220]
    rm.save(regressor, tmp_path / "a.riskmin")
    assert np.array_equal(rm.load(tmp_path / "a.riskmin").predict(rows), regressor.predict(rows))
    check(regressor, rows, tmp_path, sql=False)
    reasons = rm.explain(regressor, rows)
    assert reasons.baseline + reasons.contributions.sum(axis=1) == pytest.approx(regressor.predict(rows))


def test_rows_of_flags_do_not_collide_and_a_gap_is_no_number():
    flags = np.unique(np.random.default_rng(0).integers(2, size=(20_000, 30)), axis=0).astype(float)
    prints = Fingerprints.learn(flags)
    assert len(np.unique(prints.of(flags))) == len(flags)
    recall = Recall(prints, prints.of(flags[:1]), np.ones((1, 1)))
    others = np.tile(flags[0], (4, 1))
    others[1:, 0] = [np.nan, 1e300, flags[0, 0] + 1e-6]
    assert recall.scores(others)[:, 0].tolist() == [1, 0, 0, 0]
