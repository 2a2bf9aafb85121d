"""Searches and assessments on partitions, against the same splits in memory."""

import numpy as np
import pytest
from sklearn import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit

import riskmin as rm
from riskmin.assessment import evaluate
from riskmin.cluster import survey
from riskmin.cluster.draws import TESTING, HashedFolds, hashed, uniform

pytestmark = pytest.mark.usefixtures("in_process")
ALPHAS = [0.3, 0.03, 0.003]


def folds_of(y, weights, groups=None):
    """Return the fold of each row, as the workers work it out."""
    strata = np.zeros(len(y), int) if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
    ranks = (np.cumsum(np.eye(3, dtype=int)[strata] * (weights > 0)[:, None], axis=0) - 1)[
        np.arange(len(y)), strata
    ]
    return HashedFolds(3, 0, groups is not None).of(
        strata, ranks, ranks if groups is None else hashed(groups)
    )


@pytest.mark.parametrize(
    ("model", "target", "grouped"),
    [
        (rm.ERMRegressorCV(penalty="l1"), "numbers", False),
        (rm.ERMRegressorCV(rm.Pinball(0.3)), "numbers", True),
        (rm.ERMClassifierCV(penalty="elasticnet", class_weight="balanced"), "two", True),
        (rm.ERMClassifierCV(metric="log_loss", rule="1se"), "three", False),
        (rm.ERMClassifierCV("squared_hinge", metric="loss"), "three", False),
    ],
    ids=str,
)
def test_the_search_matches_the_local_one_on_the_same_folds(data, cut, model, target, grouped):
    y, groups = getattr(data, target), data.groups if grouped else None
    model = clone(model).set_params(alphas=ALPHAS, cv=3, tol=1e-6)
    local = clone(model).set_params(cv=PredefinedSplit(folds_of(y, data.weights, groups)))
    local.fit(data.X, y, data.weights)
    model.fit(cut(data.X), cut(y), cut(data.weights), groups)
    np.testing.assert_allclose(model.cv_results_["score"], local.cv_results_["score"], rtol=1e-3)
    assert (model.alpha_, model.certificate_.status) == (local.alpha_, "optimal")
    deviations = data.X.std(axis=0)
    np.testing.assert_allclose(model.coef_path_ * deviations, local.coef_path_ * deviations, atol=0.02)


def test_folds_are_stratified_and_do_not_depend_on_the_partitions(data, cut):
    tally = np.bincount(3 * data.three + folds_of(data.three, np.ones(1500))).reshape(3, 3)
    assert np.ptp(tally, axis=1).max() <= 1
    model = rm.ERMClassifierCV(alphas=ALPHAS)
    scores = [
        model.fit(cut(data.X, sizes), data.two).cv_results_["score"] for sizes in ((1500,), (1, 999, 500))
    ]
    np.testing.assert_allclose(*scores, rtol=1e-9)


def test_more_alphas_and_folds_take_no_more_passes(data, cut):
    assert rm.ERMRegressorCV(penalty="l1", cv=10).fit(cut(data.X), data.numbers).n_passes_ <= 8
    assert rm.ERMClassifierCV().fit(cut(data.X), data.two).n_passes_ <= 16


@pytest.mark.parametrize("alphas", [None, [1e-2, 1e-3]])
def test_a_low_rank_kernel_wins_where_it_should(data, cut, alphas):
    X = data.X[:, 3:] / [1, 5, 1] + [3, 0, 0]
    y = (X**2).sum(axis=1) > 3
    model = rm.ERMClassifierCV(hypothesis=["linear", rm.Nystroem(rm.RBF(0.3), 20)], alphas=alphas, cv=3)
    assert model.fit(cut(X), y).hypothesis_.name == "nystroem"
    assert model.certificate_.status == "optimal"
    assert model.score(X, y) > 0.93


def test_nystroem_search_matches_when_the_landmarks_do(data, cut, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 1500)
    model = rm.ERMRegressorCV(hypothesis=rm.Nystroem(rm.RBF(0.1), 15), alphas=ALPHAS, cv=3)
    local = clone(model).set_params(cv=PredefinedSplit(folds_of(data.numbers, np.ones(1500))))
    model.fit(cut(data.X), data.numbers), local.fit(data.X, data.numbers)
    np.testing.assert_allclose(model.cv_results_["score"], local.cv_results_["score"], rtol=1e-7)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_class_of_one_row_is_noted(data, cut, loss):
    y = np.append(data.two[1:], "odd")
    model = rm.ERMClassifierCV(loss, alphas=[0.1], cv=3).fit(cut(data.X), y)
    assert np.isfinite(model.cv_results_["score"]).all()
    assert any("'odd'" in note for note in model.notes_)


def splits_of(units, edges, seed=0):
    draws = uniform(units, seed, TESTING)
    tests = [(low <= draws) & (draws < high) for low, high in edges]
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]


def assert_same(ours, theirs):
    assert (ours.method, ours.metric) == (theirs.method, theirs.metric)
    figures = [(each.estimate, each.low, each.high) for each in (ours, theirs)]
    np.testing.assert_allclose(*figures, rtol=1e-5)


POSITIONS = np.arange(1500, dtype=np.uint64)


def test_holdout_matches_the_same_split_in_memory(data, cut):
    model, cv = rm.ERMClassifier(), splits_of(POSITIONS, [(0, 0.2)])
    ours = rm.assess(model, cut(data.X), cut(data.three), method="holdout")
    assert_same(ours, rm.assess(model, data.X, data.three, cv=cv))


@pytest.mark.parametrize(("model", "target"), [(rm.ERMRegressor(), "numbers"), (rm.ERMClassifier(), "two")])
def test_kfold_with_groups_and_weights_matches(data, cut, model, target):
    y, given = getattr(data, target), {"groups": data.groups, "sample_weight": data.weights}
    cv = splits_of(hashed(data.groups), [(0, 0.5), (0.5, 1)])
    assert_same(rm.assess(model, cut(data.X), y, cv=2, **given), rm.assess(model, data.X, y, cv=cv, **given))


def test_corrected_t_and_compare_match(data, cut):
    models = rm.ERMRegressor(), rm.ERMRegressor(alpha=1.0)
    cv = splits_of(POSITIONS, [(fold / 3, (fold + 1) / 3) for fold in range(3)])
    ours = rm.compare(*models, cut(data.X), data.numbers, method="corrected-t", cv=3)
    theirs = rm.compare(*models, data.X, data.numbers, method="corrected-t", cv=cv)
    assert_same(ours, theirs)
    assert ours.p_value == pytest.approx(theirs.p_value, rel=1e-4)


def test_evaluate_matches(data, cut):
    model = rm.ERMRegressor("poisson").fit(data.X, data.counts)
    assert_same(evaluate(model, cut(data.X), cut(data.counts)), evaluate(model, data.X, data.counts))


def test_tuning_on_noise_shows_no_optimism(cut):
    rng = np.random.default_rng(0)
    X, y = cut(rng.normal(size=(300, 60)), (100, 200)), rng.random(300) < 0.5
    model = rm.ERMClassifierCV(alphas=[1e-2, 1e-3], metric="error", cv=3)
    assert model.fit(X, y).cv_results_["score"].min() > 0.42 > 1 - model.score(X.compute(), y)
    result = rm.assess(model, X, y, cv=2)
    assert result.low < 0.5 < result.high


def test_what_needs_all_rows_is_refused(data, cut):
    with pytest.raises(rm.RiskminError, match="holdout"):
        rm.assess(rm.ERMRegressor(), cut(data.X), data.numbers, method="bates")
    with pytest.raises(rm.RiskminError, match="joblib"):
        rm.assess(Ridge(), cut(data.X), data.numbers)
