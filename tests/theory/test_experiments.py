import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import ExtraTreeRegressor

import riskmin as rm
from riskmin import RiskminError, theory
from riskmin.theory import LinearGaussian, NoisyInterval, NoisySine, TwoGaussians

LINE_MISSES = 1 / 2 - 3 / np.pi**2  # The mean of (sin πx − 3x/π)² on [−1, 1].


def agrees(estimate, truth, precision):
    """Within Monte Carlo error, and that error is small enough for this to mean something."""
    return abs(estimate - truth) <= 3.5 * estimate.se + 1e-12 and estimate.se < precision


def least_squares_excess(n, p, noise):
    """With an intercept and normal columns, from the mean of an inverse Wishart matrix."""
    return noise**2 * (1 / n + (1 + 1 / n) * p / (n - p - 2))


def test_least_squares_decomposes_as_the_closed_form_says():
    parts = theory.decompose(rm.ERMRegressor(penalty=None), LinearGaussian(5, 2.0), n=30, repeats=300)
    assert agrees(parts.best_risk, 4, 0.03) and agrees(parts.approximation_error, 0, 0.001)
    assert agrees(parts.estimation_error, least_squares_excess(30, 5, 2.0), 0.06)
    assert parts.best_risk + parts.approximation_error + parts.estimation_error == pytest.approx(parts.risk)


def test_least_squares_has_the_closed_form_variance_and_no_bias():
    parts = theory.bias_variance(rm.ERMRegressor(penalty=None), LinearGaussian(5, 2.0), n=30, repeats=400)
    excess = least_squares_excess(30, 5, 2.0)
    assert agrees(parts.noise, 4, 0.03) and agrees(parts.bias_squared, 0, 0.02)
    assert agrees(parts.variance, excess, 0.06) and agrees(parts.risk, 4 + excess, 0.07)
    assert abs(parts.noise + parts.bias_squared + parts.variance - parts.risk) < parts.risk.se


def test_ridge_has_the_closed_form_bias():
    # With one column the slope shrinks by S/(S + n·alpha), where S is chi-squared on n.
    ridge = rm.ERMRegressor(alpha=1.0, fit_intercept=False, standardize=False)
    kept = stats.chi2(20).expect(lambda s: s / (s + 20))
    assert agrees(theory.bias_variance(ridge, LinearGaussian(1), n=20).bias_squared, (1 - kept) ** 2, 0.02)


@pytest.mark.parametrize(
    "learner", [rm.ERMRegressor(alpha=100.0), rm.ERMRegressor(penalty="l1", alpha=5.0), LinearRegression()]
)
def test_approximation_error_is_that_of_the_class_whatever_the_penalty(learner):
    assert agrees(theory.decompose(learner, NoisySine(), repeats=2).approximation_error, LINE_MISSES, 0.002)


def test_richer_classes_have_their_own_approximation_error():
    def approximation(learner, **options):
        return theory.decompose(learner, NoisySine(), repeats=2, **options).approximation_error

    cubic_misses = LINE_MISSES - 7 * ((np.pi**2 - 15) / np.pi**3) ** 2  # Less the third Legendre term.
    assert agrees(approximation(rm.ERMRegressor(hypothesis=rm.Polynomial(3))), cubic_misses, 2e-4)
    assert agrees(approximation(make_pipeline(PolynomialFeatures(3), rm.ERMRegressor())), cubic_misses, 2e-4)
    assert agrees(approximation(rm.ERMRegressor(hypothesis=rm.Polynomial(2, coef0=0))), 0.5, 0.004)
    assert approximation(rm.ERMRegressor(hypothesis="rbf")) == 0
    assert approximation(rm.ERMRegressorCV(hypothesis=["linear", "rbf"], alphas=2)) == 0
    assert approximation(rm.ERMRegressor(hypothesis="spline"), rows=20_000) < 0.001
    assert agrees(approximation(Ridge(), best_in_class=lambda X: 3 * X[:, 0] / np.pi), LINE_MISSES, 0.002)


def test_classifiers_decompose():
    world = NoisyInterval(0.3, 0.7, 0.1)
    assert agrees(theory.decompose(theory.Thresholds(), world, repeats=2).approximation_error, 0.24, 0.003)
    few, many = (theory.decompose(theory.Intervals(), world, n, repeats=30) for n in (20, 500))
    assert many.approximation_error < 0.001 and few.estimation_error > 5 * many.estimation_error > 0
    svm = theory.decompose(rm.SVC(kernel="linear"), TwoGaussians(), repeats=5)
    assert agrees(svm.best_risk, stats.norm.cdf(-1), 0.002) and svm.approximation_error < 0.001


def test_a_sample_of_one_class_predicts_that_class():
    assert 0.3 < theory.decompose(rm.ERMClassifier(), TwoGaussians(), n=2, repeats=30, rows=2000).risk < 0.5


def test_errors_are_calibrated_and_results_are_seeded():
    world = LinearGaussian(1)
    runs = [theory.bias_variance(DummyRegressor(), world, 10, repeats=30, random_state=s) for s in range(40)]
    scores = [(run.variance - 0.2) / run.variance.se for run in runs]
    assert 0.7 < np.std(scores) < 1.7
    first, second = (theory.bias_variance(ExtraTreeRegressor(), NoisySine(), 9, repeats=4) for _ in "ab")
    assert first == second and runs[0] != runs[1]


def test_risk_is_measured_on_other_rows_than_the_training_sample():
    memorizer = ExtraTreeRegressor(random_state=0).fit(*NoisySine(1.0).sample(2000))
    assert theory.risk(memorizer, NoisySine(1.0), rows=2000) > 1.5
    assert agrees(
        theory.risk(lambda X: X[:, 0] > 0, TwoGaussians(2, 2.0)), stats.norm.cdf(-(0.5**0.5)), 0.002
    )


def test_double_descent_peaks_at_p_equal_n_and_tuned_ridge_does_not():
    result = theory.double_descent(20, columns=[2, 6, 10, 16, 20, 24, 40, 100], repeats=12)
    at = result.columns.index(20)
    assert result.peak == 20 and result.risk[at] > 10 * result.risk[-1]
    assert result.training_error[at - 1] > 1e-3 and max(result.training_error[at:]) < 1e-12
    assert result.ridge_risk[-1] < result.ridge_risk[at] < min(result.ridge_risk[:2])


def test_the_winner_looks_better_than_it_is_and_nesting_mends_that():
    result = theory.selection_bias(100, 1000)
    least_of_binomials = (stats.binom.sf(np.arange(100), 100, 0.5) ** 1000).sum() / 100
    assert agrees(result.winner, least_of_binomials, 0.002) and agrees(result.nested, 0.5, 0.01)


def test_kfold_bias_of_the_mean_has_its_closed_form():
    # The mean of m rows has risk var·(1 + 1/m), and here var = 2.
    result = theory.kfold_bias_variance(DummyRegressor(), LinearGaussian(1), 4, folds=[2, 4], repeats=800)
    assert agrees(result.bias[0], 2 * (1 / 2 - 1 / 4), 0.12) and agrees(
        result.bias[1], 2 * (1 / 3 - 1 / 4), 0.1
    )
    # Leave-one-out is n/(n − 1) times the sample variance, whose own variance is 2·var²/(n − 1).
    assert agrees(result.variance[1], (4 / 3) ** 2 * 8 / 3, 0.6)


def test_the_learning_curve_follows_the_closed_form_and_keeps_to_its_rows():
    X, y = LinearGaussian(5).sample(20_000)
    curve = theory.learning_curve(
        rm.ERMRegressor(penalty=None), X, y, sizes=[20, 400], repeats=40, max_rows=400
    )
    for size, seen, unseen in zip(curve.sizes, curve.training, curve.held_out, strict=True):
        assert agrees(seen, 1 - 6 / size, 0.06) and agrees(unseen, 1 + least_squares_excess(size, 5, 1), 0.1)
    assert theory.learning_curve(DummyRegressor(), X, y, max_rows=64).sizes == [8, 16, 32, 64]


def test_the_learning_curve_keeps_groups_whole():
    X, y = (np.repeat(part, 10, axis=0) for part in NoisySine(1.0).sample(50))
    tree, groups = ExtraTreeRegressor(random_state=0), np.arange(500) // 10
    assert theory.learning_curve(tree, X, y).held_out[-1] < 0.01
    assert theory.learning_curve(tree, X, y, groups=groups).held_out[-1] > 1


@pytest.mark.parametrize("model", [rm.SVC(gamma=0.2), rm.SVC(kernel="linear")])
def test_the_margin_bound_holds_and_tightens(model):
    world, bounds = TwoGaussians(distance=4), []
    for n in (30, 500, 4000):
        X, y = world.sample(n)
        bounds.append(theory.margin_bound(model.fit(X, y), X, y))
        assert theory.risk(model, world, rows=5000) < bounds[-1]
    assert bounds[0].vacuous and bounds[2] < bounds[1] and bounds[2] < 0.4


def test_the_margin_bound_is_the_formula():
    X, y = TwoGaussians(distance=4).sample(1000)
    model = rm.SVC(gamma=0.2).fit(X, y)
    norm, margins = 1 / model.margin_, (2 * y - 1) * model.decision_function(X)

    def at(j):
        B = 2 ** (j / 4)
        c = np.ceil(B / norm * abs(model.intercept_[0]))
        delta = 0.05 / (2 * (j + 1) * (j + 2) * (c + 1) * (c + 2))
        ramp = np.clip(1 - B / norm * margins, 0, 1).mean()
        return ramp + 2 * (B + c) / 1000**0.5 + 3 * np.sqrt(np.log(2 / delta) / 2000)

    assert theory.margin_bound(model, X, y) == pytest.approx(min(map(at, range(30))), rel=1e-4)


def test_the_margin_bound_is_not_fooled_by_memorized_noise():
    X, y = TwoGaussians(distance=0).sample(300)
    model = rm.SVC(gamma=1e4, C=100).fit(X, y)
    assert model.score(X, y) == 1 and theory.margin_bound(model, X, y).vacuous


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.decompose(Ridge(), NoisySine()), "best_in_class"),
        (lambda: theory.decompose(theory.Intervals(), NoisySine()), "use a regressor"),
        (lambda: theory.decompose(Ridge(), "sine"), "Expected a distribution"),
        (lambda: theory.decompose(rm.ERMClassifier(), TwoGaussians(), n=1), "raise n"),
        (lambda: theory.decompose(len, NoisySine()), "must be an estimator"),
        (lambda: theory.bias_variance(theory.Intervals(), NoisyInterval()), "only for squared error"),
        (lambda: theory.risk(lambda X: 0, NoisySine()), "one value a row"),
        (lambda: theory.selection_bias(3, folds=5), "at most 3"),
        (lambda: theory.double_descent(columns=[]), "empty"),
        (lambda: theory.margin_bound(Ridge(), [[1]], [1]), "two classes"),
        (lambda: theory.learning_curve(Ridge(), *NoisySine().sample(10), sizes=[9]), "at most 8"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(RiskminError, match=message):
        call()
