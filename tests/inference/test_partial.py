"""Effects among many controls. benchmarks/partial_effects.py measures the coverage."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import riskmin as rm

rng = np.random.default_rng(0)
CONTROLS = rng.normal(size=(200, 250))
DOSE = CONTROLS[:, :3].sum(axis=1) + rng.normal(size=200)
Y = 0.5 * DOSE + 2 * CONTROLS[:, :3].sum(axis=1) + rng.normal(size=200)
X = np.column_stack([DOSE, CONTROLS])
TABLE = pd.DataFrame(X[:, :8], columns=["dose", *"abcdefg"])


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_more_controls_than_rows_cost_little(container):
    result = rm.partial_effect(container(X), Y, of=0)
    oracle = rm.infer(rm.ERMRegressor(penalty=None), X[:, :4], Y, cov="HC1")
    assert result.names == ["x0"] and abs(result.coef[0] - oracle.coef[1]) < oracle.se[1]
    assert oracle.se[1] < result.se[0] < 1.5 * oracle.se[1]
    assert np.isnan(result.r_squared) and result.test("x0 = 0.5").p_value > 0.01


def test_frames_categories_and_gaps():
    arm = np.resize(["control", "high", "low"], 200)
    table = TABLE.assign(arm=arm, a=TABLE.a.mask(TABLE.index == 0), dose=TABLE.dose.mask(TABLE.index == 1))
    ours, other = (
        rm.partial_effect(each, Y + 3 * (arm == "high"), ["dose", "arm"])
        for each in (table, pl.from_pandas(table))
    )
    assert ours.names == ["dose", "arm=high", "arm=low"] and (ours.rows, ours.dropped) == (199, 1)
    assert (np.abs(ours.coef - [0.5, 3, 0]) < 3 * ours.se).all() and ours.coef.tolist() == other.coef.tolist()
    with pytest.raises(rm.RiskminError, match="cannot predict"):
        ours.predict(table)


def test_groups_stay_whole_and_cluster_the_errors():
    class Watcher(RegressorMixin, BaseEstimator):
        def fit(self, X, y, groups):
            assert np.array_equal(groups, X[:, 0])
            self.seen_ = X[:, 0]
            return self

        def predict(self, X):
            assert not np.isin(X[:, 0], self.seen_).any()
            return np.zeros(len(X))

    groups = np.arange(200) // 4
    result = rm.partial_effect(np.column_stack([DOSE, groups]), Y, 0, Watcher(), groups=groups)
    plain = rm.regress("y ~ x", {"x": DOSE, "y": Y}, groups=groups)
    assert [result.coef[0], result.se[0]] == pytest.approx([plain.coef[1], plain.se[1]], rel=0.01)


@pytest.mark.parametrize("learner", [KNeighborsRegressor(15), "auto"])
def test_bent_confounding_needs_a_learner_that_bends(learner):
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, 400)
    dose = x**2 + rng.normal(size=400)
    X, y = np.column_stack([dose, x]), 0.5 * dose + x**2 + rng.normal(size=400)
    result = rm.partial_effect(X, y, 0, learner, cv=2)
    assert abs(result.coef[0] - 0.5) < 2.5 * result.se[0] and rm.partial_effect(X, y, 0).low[0] > 0.8


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"of": "dos"}, "did you mean 'dose'"),
        ({"of": []}, "one or more columns"),
        ({"of": list(TABLE)}, "leave some as controls"),
        ({"X": TABLE.assign(dose=1)}, "'dose' is constant"),
        ({"X": TABLE.assign(dose=TABLE.a - TABLE.b)}, "controls determine 'dose'"),
        ({"learner": "laso"}, "did you mean 'lasso'"),
        ({"learner": rm.SVC()}, "a regressor"),
        ({"groups": np.arange(200) % 6}, "20 groups or more"),
        ({"y": np.resize(list("abc"), 200)}, "must hold numbers"),
    ],
)
def test_what_has_no_partial_effect_is_refused(change, words):
    with pytest.raises(rm.RiskminError, match=words):
        rm.partial_effect(**{"X": TABLE, "y": Y, "of": "dose"} | change)


def confounded_units(units, rows):
    rng = np.random.default_rng(0)
    unit = np.arange(units).repeat(rows)
    effect, x = 2 * rng.normal(size=units)[unit], rng.normal(size=len(unit))
    table = pd.DataFrame({"dose": effect + x + rng.normal(size=len(unit)), "x": x + effect / 4, "unit": unit})
    return table, table.dose + table.x + 2 * effect + rng.normal(size=len(unit))


@pytest.mark.parametrize("spelling", ["text", "numbers", "indicators", "sparse", "alone"])
@pytest.mark.parametrize(("units", "rows", "grouped"), [(50, 10, True), (200, 3, False)])
def test_a_control_that_names_units_is_absorbed(spelling, units, rows, grouped):
    table, y = confounded_units(units, rows)
    groups = table.unit if grouped else None
    indicators = pd.get_dummies(table, columns=["unit"], drop_first=True)
    X = {
        "text": table.assign(unit="u" + table.unit.astype(str)),
        "numbers": table,
        "indicators": indicators,
        "sparse": scipy.sparse.csr_array(indicators.to_numpy(float)),
        "alone": table[["dose", "unit"]],
    }[spelling]
    result = rm.partial_effect(X, y, 0, groups=groups)
    formula = "y ~ dose | unit" if spelling == "alone" else "y ~ dose + x | unit"
    within = rm.regress(formula, table.assign(y=y), cov="HC1", groups=groups)
    assert result.coef[0] == pytest.approx(within.coef[0], abs=0.01)
    assert result.se[0] == pytest.approx(within.se[0], rel=0.1) and "Absorbed: " in str(result)


def test_any_learner_works_within_units():
    table, y = confounded_units(200, 3)
    result = rm.partial_effect(table, y, "dose", KNeighborsRegressor(15))
    assert abs(result.coef[0] - 1) < 2 * result.se[0] < 0.15


def test_codes_for_missing_are_refused_until_they_are_named():
    table = TABLE.assign(dose=TABLE.dose.mask(TABLE.index < 5, -999), a=TABLE.a.mask(TABLE.index > 195, -999))
    gaps, model = table.replace(-999, np.nan), rm.ERMRegressor(penalty=None)
    for job in (
        lambda X, **options: rm.partial_effect(X, Y, "dose", **options),
        lambda X, **options: rm.infer(model, X, Y, **options),
        lambda X, **options: rm.infer(make_pipeline(rm.TableEncoder(), model), X, Y, **options),
    ):
        with pytest.raises(rm.RiskminError, match="-999"):
            job(table)
        assert job(table, missing=-999).coef == pytest.approx(job(gaps).coef)
        assert job(table, missing="none").rows == 200
