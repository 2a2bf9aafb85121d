"""Tables at the edge of what the automatic models take: hardly any signal, many columns, far-off rows."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

import riskmin as rm
from riskmin.auto.members import Member, MemberFit
from riskmin.auto.members.additive import AdditiveMember
from riskmin.model.expansions import LinearFunction

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")


def test_a_table_with_over_a_thousand_columns_and_fewer_rows_gets_no_additive_member(monkeypatch):
    monkeypatch.delattr(AdditiveMember, "candidate")  # It would take minutes.
    X = np.random.default_rng(0).normal(size=(80, 1001))
    model = rm.AutoRegressor(members=["linear", "additive"]).fit(X[:60], X[:60, 0])
    assert list(model.members_) == ["linear"]
    assert model.score(X[60:], X[60:, 0]) > 0.9


@pytest.mark.parametrize("sign", [1, -1])
def test_the_bounds_give_way_along_a_monotone_time_without_breaking_its_order(sign, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"year": random.integers(2000, 2020, 100), "size": random.normal(size=100)})
    y = X["size"] + 0.05 * sign * (X["year"] - 2010) + random.normal(0, 0.1, 100)
    model = rm.AutoRegressor(members=["linear"], monotone={"year": sign}).fit(X, y)
    new = pd.DataFrame({"year": np.tile(np.arange(1900, 2200, 5), 3), "size": np.repeat([-9, 0, 9], 60)})
    predictions = model.predict(new)
    assert (sign * np.diff(predictions.reshape(3, -1)) >= 0).all()
    assert np.ptp(predictions[60:120]) == pytest.approx(0.05 * 295, rel=0.1)  # The trend goes on.

    rm.export(model, tmp_path / "trend.sql")
    new.to_sql("data", database := sqlite3.connect(":memory:"))
    exported = database.execute((tmp_path / "trend.sql").read_text(encoding="utf-8")).fetchall()
    database.close()
    assert np.ravel(exported) == pytest.approx(predictions)


def test_a_monotone_curve_is_level_to_the_last_digit_where_the_data_fall():
    x = np.random.default_rng(0).uniform(0, 20, (300, 1))
    model = rm.AutoRegressor(members=["additive"], monotone={0: 1}).fit(x, x[:, 0] + 3 * np.sin(x[:, 0]))
    steps = np.diff(model.predict(np.linspace(-5, 25, 3000)[:, None]))
    assert steps.min() == 0
    assert (steps[500:2500] == 0).any()


def test_a_linear_model_of_pairs_of_classes_explains_one_row():
    x = np.random.default_rng(0).normal(size=(60, 2))
    model = rm.AutoClassifier(loss="probit", members=["linear"]).fit(x, np.digitize(x[:, 0], [-0.5, 0.5]))
    reasons = rm.explain(model, x[:1])
    assert reasons.baseline + reasons.contributions.sum(axis=1) == pytest.approx(
        model.decision_function(x[:1])
    )


class Contrary(Member):
    name = "contrary"

    def fit(self, job, rows):
        return MemberFit(
            LinearFunction(np.array([[-50.0]]), np.zeros(1)),
            rm.ERMRegressor().fit([[0], [1]], [0, 1]).certificate_,
        )


def test_a_model_in_which_no_member_has_weight_says_so_and_has_a_certificate():
    x = np.random.default_rng(0).normal(size=(400, 1))
    model = rm.AutoClassifier(members=[Contrary()]).fit(x, x[:, 0] > 0)
    assert model.members_["contrary"].weight == 0
    assert model.certificate_.status == "optimal"
    assert model.predict_proba(x)[:, 1] == pytest.approx(np.mean(x > 0))
    assert any("better than a constant" in note for note in model.notes_)


def test_counts_that_one_split_holds_out_together_are_refused_as_that():
    x = np.random.default_rng(0).normal(size=(40, 1))
    groups = np.arange(40) // 4
    with pytest.raises(rm.RiskminError, match="above 0 in 4 rows, and all such rows are held out"):
        rm.AutoRegressor(loss="poisson").fit(x, 1.0 * (groups == 3), groups=groups)


def test_counts_so_rare_that_the_rows_for_tuning_have_none(monkeypatch):
    monkeypatch.setattr("riskmin.auto.members.linear._TUNING_ROWS", 10)
    x = np.random.default_rng(0).normal(size=(2000, 1))
    model = rm.AutoRegressor(loss="poisson", members=["linear"]).fit(x, 1.0 * (np.arange(2000) < 4))
    assert model.predict(x).sum() == pytest.approx(4, rel=0.3)


def test_a_target_that_is_its_offset_is_refused():
    x = np.arange(30.0)
    with pytest.raises(rm.RiskminError, match="the offset plus 2 in all rows"):
        rm.AutoRegressor().fit(x[:, None] % 7, x + 2, offset=x)


def test_times_in_place_of_a_name_are_refused():
    x = np.arange(30.0)
    with pytest.raises(rm.RiskminError, match="name of a column"):
        rm.AutoRegressor(time=x).fit(x[:, None], x)


@pytest.mark.parametrize("loss", ["hinge", "probit"])
def test_pairs_of_classes_where_a_split_lacks_the_last(loss):
    x = np.linspace(-1, 1, 41)[:, None]
    model = rm.AutoClassifier(loss=loss).fit(x, np.append(x[:40, 0] > 0, 2))
    assert model.predict_proba(x).shape == (41, 3)
    assert model.predict([[-0.7], [0.4]]).tolist() == [0, 1]


def test_a_pair_of_classes_that_a_split_lacks_is_named():
    x = np.arange(40.0)[:, None]
    with pytest.raises(rm.RiskminError, match=r"all rows of 'c'.*'d' are held out together"):
        rm.AutoClassifier(loss="hinge").fit(x, [*"ab" * 19, "c", "d"], groups=np.arange(40) // 4)


def test_a_split_with_a_constant_target_is_scored_under_the_loss():
    x = np.arange(12.0)[:, None]
    y = np.append(np.ones(10), [3, 5])
    model = rm.AutoRegressor(loss="absolute", members=["linear"])
    assert rm.assess(model, x, y, cv=[(np.arange(10), [10, 11])], metric="loss").estimate == pytest.approx(3)
