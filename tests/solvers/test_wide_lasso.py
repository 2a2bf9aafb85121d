"""The path of a wide lasso, against its optimality conditions and against single certified fits."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import riskmin as rm
from riskmin.solvers import wide_lasso

ROWS, COLUMNS = 40, 400
QUIRKS = ("plain", "common factor", "copies", "scales", "offset", "few values")
FACTORS = np.r_[0.0, 0.0, np.linspace(0.5, 2, COLUMNS - 2)]
PENALTIES = {
    "lasso": rm.ElasticNet(l1_ratio=1.0),
    "elastic net": rm.ElasticNet(l1_ratio=0.5),
    "free columns": rm.ElasticNet(l1_ratio=1.0, factors=FACTORS),
    "positive": rm.ElasticNet(l1_ratio=1.0, lower=0),
    "box": rm.ElasticNet(l1_ratio=0.9, lower=np.r_[0.1, np.full(COLUMNS - 1, -0.2)], upper=0.3),
}


def table(quirk, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, COLUMNS))
    if quirk == "common factor":
        X += 5 * rng.normal(size=(ROWS, 1))
    if quirk == "copies":
        X[:, 200:] = X[:, :200]
        X[:, 7] = 0.1
    if quirk == "few values":
        X = np.sign(X - 0.3)
    y = X[:, :6] @ rng.normal(size=6) + rng.normal(size=ROWS)
    if quirk == "scales":
        X *= 10 ** rng.uniform(-3, 3, COLUMNS)
    if quirk == "offset":
        X += 1e4
    return X, y, rng.integers(1, 4, ROWS)


def violations(penalty, X, y, weights, alpha, theta, intercept):
    """Return by how much of alpha each correlation misses the subgradients of its coefficient."""
    shares = weights / weights.sum()
    if intercept:
        X = X - shares @ X
        y = y - shares @ y
    correlations = X.T @ (shares * (y - X @ theta)) / alpha
    factors = np.array(penalty.factors or 1.0)
    l1 = factors * penalty.l1_ratio
    pull = correlations - factors * (1 - penalty.l1_ratio) * theta
    lower, upper = map(np.array, penalty._bounds())
    assert np.all((lower <= theta) & (theta <= upper))
    up = (pull - np.where(theta >= 0, l1, -l1)) * (theta < upper)
    down = (np.where(theta > 0, l1, -l1) - pull) * (theta > lower)
    return np.maximum(up, down)


def search(penalty, X, y, weights, count, ratio=1e-3, **options):
    largest = np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max() / ROWS
    alphas = np.geomspace(largest, largest * ratio, count)
    folds = [(np.arange(10, ROWS), np.arange(10))]
    options = {"standardize": False, "alphas": alphas, "cv": folds} | options
    return rm.ERMRegressorCV(penalty=penalty, **options).fit(X, y, sample_weight=weights)


def assert_optimal(model, X, y, weights):
    for alpha, theta in zip(model.alphas_, model.coef_path_, strict=True):
        worst = violations(model.penalty, X, y, weights, alpha, theta, model.fit_intercept).max()
        assert worst <= 50 * model.tol  # A search works to 10·tol, and a factor of 2 doubles a threshold.


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("quirk", QUIRKS)
def test_every_solution_on_the_path_is_optimal(quirk, penalty):
    X, y, weights = table(quirk)
    assert_optimal(search(PENALTIES[penalty], X, y, weights, 40), X, y, weights)


@pytest.mark.parametrize("options", [{"tol": 1e-9}, {"fit_intercept": False}, {"ratio": 1e-6}])
@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("quirk", ["common factor", "copies"])
def test_long_steps_tight_tolerances_and_more_columns_than_the_rows_can_tell_apart(quirk, count, options):
    X, y, weights = table(quirk)
    assert_optimal(search(PENALTIES["lasso"], X, y, weights, count, **options), X, y, weights)


@pytest.mark.parametrize("unit", [1e-50, 1e50])
def test_a_target_beyond_the_range_of_float32(unit):
    X, y, weights = table("plain")
    assert_optimal(search(PENALTIES["lasso"], X, unit * y, weights, 40), X, unit * y, weights)


def test_a_column_that_was_not_watched_is_found(monkeypatch):
    monkeypatch.setattr(wide_lasso, "_SIGMAS", 0.05)
    X, y, weights = table("common factor")
    assert_optimal(search(PENALTIES["lasso"], X, y, weights, 60), X, y, weights)


@pytest.mark.parametrize("penalty", ["lasso", "box"])
def test_held_out_scores_are_those_of_single_fits(penalty):
    X, y, weights = table("common factor")
    X[:10, 3] *= 1e3  # Held-out rows must not set a column's scale.
    options = {"standardize": True, "tol": 1e-7}
    model = search(PENALTIES[penalty], X, y, weights, 20, **options)
    for index in (2, 11, 19):
        single = rm.ERMRegressor(penalty=PENALTIES[penalty], alpha=model.alphas_[index], **options)
        single.fit(X[10:], y[10:], sample_weight=weights[10:])
        expected = np.average((single.predict(X[:10]) - y[:10]) ** 2, weights=weights[:10])
        assert model.cv_results_["score"][index] == pytest.approx(expected, rel=1e-3)


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2500)) + rng.normal(size=(100, 1))
    y = X[:, :5].sum(axis=1) + rng.normal(size=100)
    one, two = (rm.ERMRegressorCV(penalty="l1", n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert np.array_equal(one.coef_path_, two.coef_path_)
    assert np.array_equal(one.cv_results_["score"], two.cv_results_["score"])


def test_a_constant_target_and_an_alpha_of_zero():
    X, y, _ = table("plain")
    flat = rm.ERMRegressorCV(penalty="l1", alphas=[1.0, 0.1]).fit(X, np.full(ROWS, 3.0))
    assert not flat.coef_path_.any()
    path = rm.ERMRegressorCV(penalty="l1", alphas=[0.1, 0.0]).fit(X, y).coef_path_
    assert np.ptp(y - X @ path[-1]) < 1e-6


def test_a_path_that_runs_out_of_time_ends_and_says_so():
    X, y, weights = table("common factor")
    with pytest.warns(ConvergenceWarning):
        model = search(PENALTIES["lasso"], X, y, weights, 3, ratio=1e-6, max_time=1e-9)
    assert model.certificate_.status == "stopped"
    assert np.isfinite(model.cv_results_["score"]).all()
