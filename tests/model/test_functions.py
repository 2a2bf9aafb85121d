"""Any function can be part of a model: blended, explained and, given a rule for it, exported and saved."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from runtimes import check
from shapley import brute_force
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import riskmin as rm
from riskmin.data.features import Indicators
from riskmin.estimators.foreign import ModelWithCode
from riskmin.estimators.holding import hold
from riskmin.estimators.unwrapping import as_model
from riskmin.io.model_file import read_model
from riskmin.losses import Logistic, Ordinal, Poisson, Squared
from riskmin.losses.cox import Cox
from riskmin.model import Function, Model
from riskmin.model.coefficients import coefficients_of
from riskmin.model.combinations import Composition, Sum
from riskmin.model.expansions import LinearFunction
from riskmin.model.heads import head_for
from riskmin.model.indicators import IndicatorFunction, without_words
from riskmin.problem.certificate import Certificate, worst
from riskmin.tables.coder import ColumnCoder

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.1 * RANDOM.normal(size=60)
TABLE = pl.DataFrame({"size": [None, *X[1:, 0]], "age": X[:, 1], "town": ["a", "b", "c"] * 20})


class Largest(Function):
    def scores(self, X):
        return X.max(axis=1, keepdims=True)


def function(hypothesis, rows=X):
    return rm.ERMRegressor(hypothesis=hypothesis).fit(rows, Y).model_.function


def holding(parts):
    """Return a regressor that answers with a weighted sum."""
    estimator = rm.ERMRegressor().fit(X, Y)
    blend = Sum(tuple(parts), np.linspace(0.5, 1, len(parts)), np.ones(1))
    hold(estimator, replace(estimator.model_, function=blend, background=X[:9]))
    return estimator


def test_a_function_of_ones_own_is_blended_and_explained(tmp_path):
    estimator = holding([Largest(), function("linear"), function("rbf")])
    parts = X.max(axis=1), function("linear").scores(X)[:, 0], function("rbf").scores(X)[:, 0]
    np.testing.assert_allclose(estimator.predict(X), 1 + np.array([0.5, 0.75, 1]) @ parts)
    baseline, values, alone = brute_force(estimator.predict, X[20], X[:9])
    reasons = rm.explain(estimator, X[20:21])
    assert reasons.exact and reasons.baseline == pytest.approx(baseline)
    np.testing.assert_allclose(reasons.contributions[0], values, atol=1e-10)
    np.testing.assert_allclose([reasons.effect(at).effects[0] for at in range(3)], alone, atol=1e-10)
    for write, name in ((rm.export, "a.onnx"), (rm.save, "a.rmin")):
        with pytest.raises(rm.RiskminError, match="a Largest"):
            write(estimator, tmp_path / name)


def test_a_sum_of_additive_parts_is_additive_and_holds_no_rows():
    blend = Sum((function("linear"), function("spline")), np.array([2.0, -1.0]), np.ones(1))
    terms = blend.terms()
    np.testing.assert_allclose(terms.intercepts + terms.expand(X) @ terms.coefficients, blend.scores(X))
    np.testing.assert_allclose(terms.means, terms.expand(X).mean(axis=0), atol=1e-12)
    assert not blend.holds_rows
    with_kernel = replace(blend, parts=(function("linear"), function("rbf")))
    assert with_kernel.terms() is None and with_kernel.holds_rows


def test_sums_and_compositions_are_exported_and_saved(tmp_path):
    inner = function("linear")
    rows = np.hstack([X[:, :2], inner.scores(X)])
    outer = function("spline", rows)
    np.testing.assert_allclose(Composition(inner, outer, 2).scores(X), outer.scores(rows))
    estimator = holding([inner, Composition(inner, outer, 2)])
    check(estimator, 2 * X, tmp_path)
    rm.save(estimator, tmp_path / "a.rmin")
    np.testing.assert_array_equal(read_model(tmp_path / "a.rmin").answers(X).label(), estimator.predict(X))


def test_any_function_can_stand_behind_indicators(tmp_path):
    estimator = rm.AutoRegressor(members=["linear", "kernels"]).fit(TABLE, X[:, 1] + 0.3 * X[:, 2])
    model = estimator.model_
    assert [member.name for member in model.members] == ["linear", "kernels"]
    assert [member.weight for member in model.members] == [pytest.approx(1, abs=0.02), 0]
    indicators = model.function.indicators
    splines = function("spline", indicators.matrix(model.features(TABLE)))
    hold(estimator, replace(model, function=IndicatorFunction(indicators, splines)))
    check(estimator, TABLE, tmp_path)
    reasons = rm.explain(estimator, TABLE)
    np.testing.assert_allclose(reasons.baseline + reasons.contributions.sum(axis=1), estimator.predict(TABLE))


def test_the_words_of_two_texts_have_coefficients_that_give_the_prediction():
    words = np.array(["red", "green", "blue", "tall", "short", "wide", "near", "far"])
    random = np.random.default_rng(1)
    drawn = random.integers(8, size=(2, 80, 7))
    frame = pl.DataFrame(
        {name: list(map(" ".join, words[own])) for name, own in zip("ab", drawn, strict=True)}
    )
    frame = frame.insert_column(1, pl.Series("x", random.normal(size=80)))
    coder = ColumnCoder()
    coded = coder.fit_transform(frame)
    values, text = coded.values, coded.words
    indicators = Indicators(coder.encoding_.levels, np.array([0.5]), np.array([2.0]), np.zeros(0, int))
    line = LinearFunction(random.normal(size=(1 + text.shape[1], 3)), np.arange(3.0))
    expected = line.scores(np.hstack([indicators.matrix(values), text.toarray()]))
    on_scores, word_scores = without_words(indicators, line, texts=2)
    model = Model(replace(coder.encoding_, word_scores=word_scores), on_scores, head_for(Squared()))
    np.testing.assert_allclose(model.answers(model.features(frame)).label(), expected)
    found = coefficients_of(model)
    assert found.names[0] == "x" and found.names[-1].startswith("b: ")
    np.testing.assert_allclose(
        found.intercepts + np.hstack([values, text.toarray()]) @ found.values, expected
    )
    assert model.encoder.owners().tolist() == [1, 0, 0, 0, 2, 2, 2]


def test_a_loss_declares_its_head():
    raw, classes = np.array([[0.0], [np.log(3)]]), np.array(["b", "a"])
    assert head_for(Poisson()).label(raw) == pytest.approx([1, 3])
    assert head_for(Cox()).label(raw) == pytest.approx(raw[:, 0])
    assert head_for(Logistic(), classes).proba(raw)[:, 1] == pytest.approx([0.5, 0.75])
    assert head_for(Ordinal(["a", "b"]), classes).proba(raw)[:, 1] == pytest.approx([0.5, 0.25])


def test_a_certificate_without_a_bound_is_worse_than_any_that_arrived():
    unproven = Certificate.unproven(1.0)
    assert worst([Certificate(1.0, 1.0, 0.0, "optimal"), unproven]) is unproven
    assert worst([unproven, Certificate(1.0, 0.0, 1.0, "stopped")]).status == "stopped"


def test_pipelines_and_searches_unwrap_to_one_model():
    search = GridSearchCV(rm.ERMRegressor(), {"alpha": [0.01, 1]}, cv=2)
    pipeline = make_pipeline(rm.TableEncoder(), search).fit(TABLE, Y)
    model = as_model(pipeline)
    assert not isinstance(model, ModelWithCode) and as_model(model) is model
    assert model.encoder.column_names() == TABLE.columns
    np.testing.assert_array_equal(model.answers(model.features(TABLE)).label(), pipeline.predict(TABLE))
    scaled = make_pipeline(StandardScaler(), rm.ERMRegressor()).fit(X, Y)
    model = as_model(scaled)
    assert model.code == "StandardScaler"
    np.testing.assert_array_equal(model.answers(model.features(X)).label(), scaled.predict(X))


@pytest.mark.parametrize(
    ("learner", "y", "method"),
    [
        (GradientBoostingRegressor(n_estimators=5), Y, "predict"),
        (LogisticRegression(), np.digitize(Y, [-0.5, 0.5]), "decision_function"),
        (LinearSVC(), np.where(Y > 0, "up", "down"), "decision_function"),
    ],
)
def test_another_librarys_model_is_explained_by_source_column(learner, y, method):
    pipeline = make_pipeline(rm.TableEncoder(), learner).fit(TABLE, y)
    reasons = rm.explain(pipeline, TABLE, y)
    totals = reasons.baseline + reasons.contributions.sum(axis=1)
    np.testing.assert_allclose(totals, getattr(pipeline, method)(TABLE), atol=1e-9)
    assert reasons.columns == TABLE.columns and reasons.error_rise[0] > reasons.error_rise[2]


def test_columns_in_another_order_are_refused():
    frame = pl.DataFrame(X, ["a", "b", "c"])
    with pytest.raises(rm.RiskminError, match="in their order"):
        rm.explain(rm.ERMRegressor().fit(frame, Y), frame["b", "a", "c"])


def test_a_model_needs_no_scikit_learn():
    script = "import sys, riskmin.model; print({'sklearn', 'polars', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
