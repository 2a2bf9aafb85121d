"""The scores of a search are those of plain refits, and its choices follow the rules."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import LOSSES, estimator, row_losses, sample, scores
from sklearn import metrics
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

import riskmin as rm

ALPHAS = [0.3, 0.03, 0.003]
KERNEL = rm.RBF(0.3)
MODELS = [("linear", "l2"), ("linear", "l1"), (KERNEL, "l2")]


@pytest.mark.parametrize(("hypothesis", "penalty"), MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_fold_scores_and_the_path_equal_refits(loss, hypothesis, penalty):
    X, y, _ = sample(loss, 45)
    X, weights = X * [1, 3, 0.3], np.random.default_rng(0).uniform(0.5, 2, 45)
    shared = {
        "hypothesis": hypothesis,
        "penalty": penalty,
        "standardize": hypothesis == "linear",
        "tol": 1e-10,
    }
    model = estimator(loss, True, alphas=ALPHAS, cv=KFold(3), metric="loss", **shared).fit(X, y, weights)
    expected = np.zeros((3, 3))
    for (row, alpha), (fold, (train, test)) in itertools.product(
        enumerate(ALPHAS), enumerate(KFold(3).split(X))
    ):
        refit = estimator(loss, alpha=alpha, **shared).fit(X[train], y[train], weights[train])
        expected[row, fold] = np.average(
            row_losses(loss, y[test], scores(refit, X[test])), weights=weights[test]
        )
    assert_allclose(model.cv_results_["score"], expected.mean(axis=1), rtol=2e-4)
    assert_allclose(model.cv_results_["se"], expected.std(axis=1, ddof=1) / np.sqrt(3), atol=2e-4)
    assert model.alpha_ == ALPHAS[expected.mean(axis=1).argmin()]
    if hypothesis == "linear":
        path = [estimator(loss, alpha=alpha, **shared).fit(X, y, weights).coef_ for alpha in ALPHAS]
        assert_allclose(model.coef_path_, np.squeeze(path), atol=1e-3)


@pytest.mark.parametrize(("hypothesis", "penalty"), MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_leave_one_out_equals_n_refits(loss, hypothesis, penalty):
    X, y, _ = sample(loss, 10, 2, seed=5)
    weights = np.random.default_rng(0).uniform(0.5, 2, 10)
    shared = {"hypothesis": hypothesis, "penalty": penalty, "standardize": False}
    model = estimator(loss, True, alphas=ALPHAS[:2], cv="loo", metric="loss", **shared).fit(X, y, weights)
    for alpha, score in zip(ALPHAS[:2], model.cv_results_["score"], strict=True):
        losses = []
        for row in range(10):
            others = np.where(np.arange(10) == row, 0, weights)
            refit = estimator(loss, alpha=alpha * weights.sum() / others.sum(), **shared).fit(X, y, others)
            losses.append(row_losses(loss, y, scores(refit, X))[row])
        assert_allclose(score, np.average(losses, weights=weights), rtol=2e-4)


@pytest.mark.parametrize("shape", [(40, 5), (10, 60)])
@pytest.mark.parametrize("intercept", [False, True])
def test_leave_one_out_for_the_ridge_holds_the_scaling_fixed(shape, intercept):
    from sklearn.linear_model import RidgeCV

    X, y, _ = sample("squared", *shape)
    model = rm.ERMRegressorCV(alphas=ALPHAS, cv="loo", fit_intercept=intercept).fit(X * 1e3, y)
    peer = RidgeCV(np.multiply(ALPHAS, len(y)), fit_intercept=intercept, store_cv_results=True).fit(
        X / X.std(axis=0), y
    )
    assert_allclose(model.cv_results_["score"], peer.cv_results_.mean(axis=0), rtol=1e-9)


@pytest.mark.parametrize(
    ("metric", "function"),
    [
        ("error", lambda y, p: np.mean(y != (p > 0.5))),
        ("log_loss", metrics.log_loss),
        ("auc", metrics.roc_auc_score),
        (rm.Metric(lambda y, p: (y - p[:, 1]) ** 2, "proba"), metrics.brier_score_loss),
    ],
)
def test_metrics_on_shuffled_stratified_folds_of_a_sorted_file(metric, function):
    X, y, _ = sample("logistic")
    X, y = X[np.argsort(y)], np.sort(y)
    model = rm.ERMClassifierCV(penalty="l1", alphas=[0.1, 0.01], metric=metric, tol=1e-10).fit(X, y)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    expected = [
        np.mean(
            [
                function(y[test], refit.fit(X[train], y[train]).predict_proba(X[test])[:, 1])
                for train, test in folds
            ]
        )
        for refit in (rm.ERMClassifier(penalty="l1", alpha=alpha) for alpha in model.alphas_)
    ]
    assert_allclose(model.cv_results_["score"], expected, rtol=1e-5)
    assert model.best_index_ == (np.argmax if metric == "auc" else np.argmin)(expected)


@pytest.mark.parametrize("alphas", list(itertools.permutations([1e-3, 1e-2, 0.1])))
def test_a_tie_goes_to_the_largest_alpha(alphas):
    X, y = np.r_[np.arange(6), 20 + np.arange(6)][:, None], np.repeat([0, 1], 6)
    for model in (
        rm.ERMClassifierCV("hinge"),
        rm.ERMClassifierCV(metric="auc"),
        rm.ERMClassifierCV(hypothesis="rbf"),
    ):
        assert model.set_params(alphas=alphas, cv=3).fit(X, y).alpha_ == 0.1
        assert any("edge of the grid" in note for note in model.notes_)


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("labels", ["aaaaaabbbbbbc", "aaaaaaaaaaaac"])
@pytest.mark.parametrize(
    ("loss", "hypothesis"),
    [("logistic", "linear"), ("probit", "linear"), ("hinge", KERNEL), ("logistic", KERNEL)],
)
def test_a_rare_class_gets_finite_scores_and_a_note(loss, hypothesis, labels, cv):
    model = rm.ERMClassifierCV(loss, hypothesis, alphas=3, cv=cv).fit(np.arange(13.0)[:, None], list(labels))
    assert np.isfinite(model.cv_results_["score"]).all()
    assert any("'c'" in note for note in model.notes_)


@pytest.mark.parametrize("cv", [3, "loo", KFold(3, shuffle=True, random_state=0)])
def test_groups_stay_on_one_side(cv):
    rng = np.random.default_rng(0)
    X, y, groups = (
        rng.normal(size=(12, 9)).repeat(3, 0),
        rng.normal(size=12).repeat(3),
        np.arange(12).repeat(3),
    )
    model = rm.ERMRegressorCV(hypothesis=rm.RBF(5.0), alphas=[1e-6], cv=cv)
    if isinstance(cv, KFold):
        with pytest.warns(UserWarning, match="groups parameter is ignored"):
            model.fit(X, y, groups=groups)
    else:
        assert model.fit(X, y, groups=groups).cv_results_["score"][0] > y.var()
        assert model.fit(X, y).cv_results_["score"][0] < y.var() / 2


@pytest.mark.parametrize("cv", [[(np.arange(15, 45), np.arange(15)), (np.arange(30), np.arange(30, 45))]])
@pytest.mark.parametrize(("hypothesis", "penalty"), MODELS)
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_no_warm_start_has_seen_the_held_out_labels(loss, hypothesis, penalty, cv):
    """Flipping the first fold's held-out labels must leave its scores alone, however loose the solves."""
    X, y, _ = sample(loss, 45)

    def held_out_scores(labels):
        seen = []
        metric = rm.Metric(lambda y, score: seen.append(score.copy()) or 0 * score, "score")
        arguments = {
            "hypothesis": hypothesis,
            "penalty": penalty,
            "alphas": ALPHAS,
            "cv": cv,
            "metric": metric,
        }
        estimator(loss, True, tol=1e-2, n_jobs=1, **arguments).fit(X, labels)
        return seen

    plain, flipped = held_out_scores(y), held_out_scores(np.where(np.arange(45) < 15, 1 - y, y))
    assert sum(np.allclose(a, b, atol=1e-9) for a, b in zip(plain, flipped, strict=True)) >= len(ALPHAS)


@pytest.mark.parametrize("cv", [5, "loo"])
def test_scores_on_coin_flips_show_no_optimism(cv):
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        model = rm.ERMClassifierCV(hypothesis=rm.RBF(0.5), alphas=[1e-2, 1e-3], cv=cv, tol=1e-2)
        errors.append(model.fit(rng.normal(size=(60, 5)), rng.integers(2, size=60)).cv_results_["score"][-1])
    assert np.mean(errors) > 0.45


def test_the_default_search_finds_a_curved_boundary_and_keeps_a_straight_one():
    X, y, _ = sample("logistic", 120, 2)
    model = rm.ERMClassifierCV(hypothesis=["linear", "rbf"], prefer_first=True)
    assert model.fit(X, y).hypothesis_.name == "linear"
    assert model.fit(X, np.hypot(*X.T) > 1.2).hypothesis_.name == "rbf"
    assert len(set(model.cv_results_["hypothesis"])) == 6
    assert model.cv_results_["score"][model.best_index_] < 0.1
    assert not hasattr(model, "coef_")


class OwnSplits:
    def __init__(self, splits):
        self.splits = splits

    def split(self, X, y=None, groups=None):
        return iter(self.splits)

    def get_n_splits(self, X=None, y=None, groups=None):
        return len(self.splits)


@pytest.mark.parametrize("zeros", [False, True])
def test_a_splitter_gives_what_its_splits_give_as_a_list(zeros):
    X, y, weights = sample("squared", 40)
    weights[::3] *= not zeros
    listed = list(KFold(4).split(X))
    masks = [(np.isin(np.arange(40), train), np.isin(np.arange(40), test)) for train, test in listed]
    expected = rm.LassoCV(cv=listed, alphas=5).fit(X, y, weights).mse_path_
    error = rm.assess(rm.ERMRegressor(), X, y, cv=listed, sample_weight=weights).estimate
    for cv in (masks, OwnSplits(masks), OwnSplits(listed), check_cv(listed), KFold(4)):
        np.testing.assert_array_equal(rm.LassoCV(cv=cv, alphas=5).fit(X, y, weights).mse_path_, expected)
        assert rm.assess(rm.ERMRegressor(), X, y, cv=cv, sample_weight=weights).estimate == error


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_search_out_of_time_blames_the_time(penalty):
    X = np.random.default_rng(0).normal(size=(200, 5))
    with pytest.warns(UserWarning, match="allow more time with `max_time`"):
        model = rm.ERMRegressorCV(penalty=penalty, max_time=1e-6).fit(X, X[:, 0] + X[::-1, 1])
    assert not any("far from 0" in note for note in model.notes_)
