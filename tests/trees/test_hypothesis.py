"""Trees as a hypothesis of the ERM estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskmin as rm

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.uniform(-1, 1, (2, 1000, 3))
NOISE = RANDOM.normal(size=1000)
QUICK = rm.Trees(depth=3, learning_rate=0.25)


def truth(X):
    return 2.0 * (X[:, 0] > 0.2) * (X[:, 1] > -0.5) - 0.6


F = truth(X)
Y = F + 0.3 * NOISE
GRADES = np.digitize(2 * F + RANDOM.logistic(size=1000), [-1, 1])


class LogCosh(rm.Loss):
    def value(self, y, f):
        return np.logaddexp(f - y, y - f) - np.log(2)

    def derivatives(self, y, f):
        return np.tanh(f - y), 1 - np.tanh(f - y) ** 2


class Flat(LogCosh):
    def derivatives(self, y, f):
        return np.sign(f - y), 0 * f

    def predict(self, f):
        return f


@parametrize_with_checks(
    [
        rm.ERMRegressor(hypothesis=rm.Trees(count=10, depth=3, learning_rate=0.5)),
        rm.ERMClassifierCV(hypothesis=rm.Trees(count=5, depth=2, learning_rate=1.0), cv=2),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("loss", "y", "best"),
    [
        ("squared", Y + 1e9, truth(NEW) + 1e9),
        ("absolute", Y, truth(NEW)),
        ("huber", Y, truth(NEW)),
        ("epsilon_insensitive", Y, truth(NEW)),
        (rm.Pinball(0.9), Y, truth(NEW) + 0.3 * special.ndtri(0.9)),
        (LogCosh(), Y, truth(NEW)),
        ("poisson", RANDOM.poisson(np.exp(F)), np.exp(truth(NEW))),
        ("gamma", RANDOM.gamma(5, np.exp(F) / 5), np.exp(truth(NEW))),
        ("tweedie", RANDOM.poisson(np.exp(F)), np.exp(truth(NEW))),
        ("squared", np.column_stack([Y, 5 - Y]), np.column_stack([truth(NEW), 5 - truth(NEW)])),
    ],
)
def test_every_loss_of_numbers_finds_its_own_best_prediction(loss, y, best):
    model = rm.ERMRegressorCV(loss, QUICK, cv=3).fit(X, y)
    assert np.abs(model.predict(NEW) - best).mean() < 0.16 * best.std(axis=0).max()
    assert model.certificate_.status == "unproven" and "no bound" in model.certificate_.assumes


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("loss", ["logistic", "probit", "hinge", "squared_hinge", "ordinal"])
def test_every_loss_of_classes_gives_labels_and_calibrated_probabilities(loss, classes):
    def labels(X):
        return (classes * (X[:, 0] + 1) / 2).astype(int)

    model = rm.ERMClassifierCV(loss, rm.Trees(count=30, learning_rate=0.3), cv=2, probability=True)
    model.fit(X[:500], labels(X[:500]))
    assert model.score(NEW, labels(NEW)) > 0.92
    assert model.predict_proba(NEW)[np.arange(1000), labels(NEW)].mean() > 0.85


def test_ordered_classes_have_the_true_probabilities():
    model = rm.ERMClassifierCV("ordinal", QUICK).fit(X, GRADES)
    below = special.expit(np.array([-np.inf, -1, 1, np.inf]) - 2 * truth(NEW)[:, None])
    assert np.abs(model.predict_proba(NEW) - np.diff(below)).mean() < 0.045


@pytest.mark.parametrize("kind", [rm.ERMSurvival, rm.ERMSurvivalCV])
def test_cox_finds_the_hazard_ratio_within_strata(kind):
    random = np.random.default_rng(1)
    strata = X[:, 2] > 0
    y = np.column_stack([random.exponential(np.exp(-F - 3 * strata)), random.random(1000) < 0.8])
    model = kind(hypothesis=QUICK).fit(X, y, strata=strata)
    assert np.std(model.predict(NEW) - truth(NEW)) < 0.45
    assert model.predict_survival(NEW[:2], [0.1, 1], strata=[True, False]).shape == (2, 2)


@pytest.mark.parametrize("kind", [rm.ERMRegressor, rm.ERMRegressorCV])
def test_theta_comes_from_held_out_rows_and_an_offset_stays_out_of_the_trees(kind):
    random = np.random.default_rng(2)
    offset = 2 + X[:, 2]
    counts = random.negative_binomial(4, 4 / (4 + np.exp(F + offset)))
    model = kind("negative_binomial", QUICK).fit(X, counts, offset=offset)
    assert 2.7 < model.theta_ < 5
    assert np.abs(np.log(model.predict(NEW, offset=0)) - truth(NEW)).mean() < 0.2


def test_the_search_lists_its_counts_and_its_refit_is_the_plain_fit():
    tuned = rm.ERMRegressorCV(hypothesis=["linear", QUICK]).fit(X, Y)
    results = pd.DataFrame(tuned.cv_results_)
    assert results.trees[tuned.best_index_] == tuned.hypothesis_.count < results.trees.max()
    assert results.score.idxmin() == tuned.best_index_
    assert (results.trees[results.hypothesis == "linear"] == 0).all()
    plain = rm.ERMRegressor(hypothesis=tuned.hypothesis_).fit(X[::-1], Y[::-1])
    np.testing.assert_allclose(plain.predict(NEW), tuned.predict(NEW), atol=1e-6)
    simpler = rm.ERMRegressorCV(hypothesis=QUICK, rule="1se").fit(X, Y)
    assert simpler.hypothesis_.count <= tuned.hypothesis_.count
    assert (
        rm.ERMRegressorCV(hypothesis=[rm.Trees(count=20), "linear"]).fit(X, X @ [1, 2, 3]).hypothesis_.name
        == "linear"
    )


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)])
def test_ranges_cover_and_the_score_is_that_of_held_out_rows(cv):
    model = rm.ERMRegressorCV(hypothesis=QUICK, cv=cv, metric="mae").fit(X, Y)
    assert 0.23 < model.cv_results_["score"][model.best_index_] < 0.3  # The noise alone has 0.24.
    low, high = model.predict_interval(NEW, 0.9).T
    y = truth(NEW) + 0.3 * NOISE[::-1]
    assert 0.87 < np.mean((low <= y) & (y <= high)) < 0.95


def test_groups_keep_trees_from_memorizing_them():
    groups = np.arange(600) // 10
    rows, y = X[groups] + 1e-6 * X[:600], NOISE[groups]
    scores = [
        rm.ERMRegressorCV(hypothesis=rm.Trees(count=40, learning_rate=0.5)).fit(rows, y, groups=each)
        for each in (None, groups)
    ]
    assert scores[0].cv_results_["score"][0] < 0.2 < 0.7 < scores[1].cv_results_["score"][0]


def test_alpha_shrinks_the_leaves_and_a_grid_of_them_is_searched():
    one = rm.Trees(count=1, learning_rate=1.0)
    spreads = [rm.ERMRegressor(hypothesis=one, alpha=a).fit(X, Y).predict(X).std() for a in (1e-4, 0.1, 10)]
    assert spreads[0] > spreads[1] > spreads[2]
    assert rm.ERMRegressorCV(hypothesis=one, alphas=[10, 1e-4]).fit(X, Y).alpha_ == 1e-4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson"])
def test_monotone_effects_hold_exactly_and_far_beyond_the_rows(loss, seed):
    random = np.random.default_rng(seed)
    rows = np.where(random.random((400, 3)) < 0.1, np.nan, X[:400])
    rows[:, 2] = X[:400, 0] + 0.1 * X[:400, 2]  # It would make a ratio with the first.
    y = np.exp(np.sin(5 * X[:400, 0]) * X[:400, 1] + X[:400, 0] - X[:400, 1] + 0.3 * NOISE[:400])
    frame = pd.DataFrame(rows, columns=list("abc"))
    model = rm.ERMRegressor(loss, rm.Trees({"a": 1, "b": -1}, count=40, learning_rate=0.3)).fit(frame, y)
    grid = np.concatenate([[-1e12], np.linspace(-1.2, 1.2, 60), [1e12]])
    for name, sign in ("a", 1), ("b", -1):
        probes = frame.iloc[np.arange(40).repeat(len(grid))].assign(**{name: np.tile(grid, 40)})
        steps = sign * np.diff(model.predict(probes).reshape(40, -1))
        assert steps.min() >= 0 < steps.sum()


def test_threads_sparse_rows_and_a_file_change_nothing(tmp_path):
    rows = np.where(X > 0.9, np.nan, X * (X > -0.5))
    first = rm.ERMClassifierCV(hypothesis=QUICK, n_jobs=1).fit(rows, GRADES)
    second = rm.ERMClassifierCV(hypothesis=QUICK, n_jobs=2).fit(sparse.csr_array(rows), GRADES)
    rm.save(second, tmp_path / "trees.rmin")
    expected = first.predict_proba(rows)
    np.testing.assert_array_equal(second.predict_proba(sparse.csc_array(rows)), expected)
    np.testing.assert_array_equal(rm.load(tmp_path / "trees.rmin").predict_proba(rows), expected)
    assert rm.assess(rm.ERMRegressor(hypothesis=QUICK), rows, Y, cv=3).estimate < 0.3


@pytest.mark.parametrize("kind", [rm.ERMRegressor, rm.ERMRegressorCV])
def test_a_fit_without_time_keeps_its_first_tree_and_says_so(kind):
    with pytest.warns(ConvergenceWarning, match="after tree 1: allow more time"):
        model = kind(hypothesis="trees", max_time=0).fit(X, Y)
    assert model.certificate_.status == "stopped" and model.score(X, Y) > 0


def test_columns_and_targets_with_nothing_to_learn_give_a_constant():
    empty = np.column_stack([np.full(20, np.nan), np.ones(20)])
    assert np.ptp(rm.ERMRegressorCV(hypothesis="trees").fit(empty, Y[:20]).predict(NEW[:, :2])) == 0
    assert (rm.ERMRegressorCV("absolute", "trees").fit(X[:20], np.full(20, 3)).predict(NEW) == 3).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rm.ERMRegressor(hypothesis="trees", penalty="l1"), "ridge on their leaves"),
        (rm.ERMRegressor(hypothesis="trees", alpha=0), "alpha above 0"),
        (rm.ERMRegressor(hypothesis="trees", fit_intercept=False), "a level of its own"),
        (rm.ERMRegressorCV(hypothesis="trees", cv="loo"), "anew for every row"),
        (rm.ERMRegressor(Flat(), "trees"), "cannot be boosted"),
        (rm.ERMRegressor(hypothesis=rm.Trees({"dept": 1})), "did you mean 'debt'"),
        (rm.ERMClassifier(hypothesis=rm.Trees({"debt": 1})), "3 classes"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(rm.RiskminError, match=message):
        model.fit(pd.DataFrame(X, columns=["debt", "b", "c"]), GRADES)


def test_refused_rows_and_settings():
    with pytest.raises(rm.RiskminError, match="infinity in row 1, column 0"):
        rm.ERMRegressor(hypothesis="trees").fit([[np.nan], [np.inf]], [0, 1])
    with pytest.raises(rm.RiskminError, match="NaN in row 0"):
        rm.ERMRegressorCV(hypothesis=["trees", "linear"]).fit([[np.nan], [1]], [0, 1])
    with pytest.raises(rm.RiskminError, match="read every cell"):
        rm.ERMRegressor(hypothesis="trees").fit(sparse.eye_array(1000, 10**6), Y)
    for settings in ({"depth": 9}, {"count": 0}, {"learning_rate": 2}, {"learning_rate": 0}):
        with pytest.raises(rm.RiskminError, match=next(iter(settings))):
            rm.Trees(**settings)


@pytest.mark.parametrize(("classes", "rate"), [(2, 0.22), (3, 0.15)])
def test_a_million_rows_lengthen_the_step_unless_classes_compete(classes, rate):
    x = np.linspace(0, 1, 10**6, endpoint=False)
    model = rm.ERMClassifier(hypothesis=rm.Trees(count=1, depth=1)).fit(x[:, None], (classes * x).astype(int))
    assert model.hypothesis_.learning_rate == pytest.approx(rate)
