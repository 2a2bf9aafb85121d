"""Units, offsets, tails and constants: the answer must not depend on how the numbers are written."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import LOSSES, REGRESSION, assert_certified, estimator, minimize, sample, scores
from sklearn.datasets import load_iris

import riskmin as rm

RAW = {"standardize": False}
MODELS = [
    ("linear", "l2"),
    ("linear", "l1"),
    ("linear", None),
    ("rbf", "l2"),
    ("laplacian", "l2"),
    ("spline", "l2"),
]


def column(*values):
    return np.array(values, dtype=float)[:, None]


def test_the_small_cases_that_trip_other_tools():
    X = np.column_stack([1e7 * np.arange(1, 6), [0, 1, 1, 0, 1]])
    assert_allclose(rm.ERMRegressor(penalty=None, **RAW).fit(X, X @ [1e-7, 2]).coef_, [1e-7, 2])
    model = rm.ERMClassifier(**RAW).fit(1e6 + column(*range(8)), [0, 0, 1, 0, 1, 0, 1, 1])
    assert_allclose(model.coef_, 0.506847, atol=1e-6)
    x, y = column(0, 1, 2, 3), [0, 0, 1, 1]
    far = rm.SVC(gamma=1, C=10).fit(x + 1e9, y).decision_function(x + 1e9)
    assert_allclose(far, [-1, -1, 1, 1], atol=1e-6)
    model = rm.SVC(kernel="linear").fit(column(100, 101, 103, 104), y)
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, -102])
    model = rm.ERMRegressor(penalty="l1", alpha=0.25e-8, **RAW).fit(1e-4 * (x + 1), 1e-4 * (x[:, 0] + 1))
    assert_allclose(model.coef_, 0.8)
    model = rm.ERMClassifier("probit", penalty=None, **RAW).fit(column(-1, 1, 40), [0, 1, 0], [1e4, 1e4, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1.56289081, -0.01481434], atol=1e-8)
    model = rm.ERMRegressor("poisson", penalty=None, **RAW).fit(column(0, 0, 3000, 3000), [1, 3, 150, 250])
    assert_allclose([model.coef_[0], model.intercept_], [np.log(100) / 3000, np.log(2)], rtol=1e-10)
    model = rm.SVC(kernel="linear", C=1e6, tol=1e-10).fit(*(part[50:] for part in load_iris(return_X_y=True)))
    assert_allclose([model.budget_, model.margin_], [5.6, 0.04588121], rtol=2e-7)
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("loss", LOSSES)
def test_units_do_not_matter_without_a_penalty_or_with_scaling(loss):
    X, y, _ = sample(loss)
    units = np.array([1e9, 1e-8, 1])
    for arguments in ({"penalty": None, **RAW}, {"penalty": "l1"}, {"hypothesis": "rbf"}):
        plain, odd = (estimator(loss, **arguments).fit(rows, y) for rows in (X, X * units))
        assert_allclose(odd.certificate_.primal, plain.certificate_.primal, rtol=1e-7)
        assert_allclose(scores(odd, X * units), scores(plain, X), atol=1e-4)


@pytest.mark.parametrize(("hypothesis", "penalty"), MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_an_offset_in_the_columns_changes_nothing(loss, hypothesis, penalty):
    X, y, _ = sample(loss, 50, 2)
    X = np.round(64 * X) / 64  # Adding the offset is then exact.
    far = X + np.array([1e9, -1e6])
    hypothesis = {"rbf": rm.RBF(0.5), "laplacian": rm.Laplacian(0.5)}.get(hypothesis, hypothesis)
    plain, odd = (
        estimator(loss, hypothesis=hypothesis, penalty=penalty, **RAW).fit(rows, y) for rows in (X, far)
    )
    change = scores(odd, far) - scores(plain, X)
    # A shift of all the multinomial's scores together means nothing.
    assert_allclose(np.diff(change) if loss == "multinomial" else change, 0, atol=1e-5)


@pytest.mark.parametrize(("hypothesis", "penalty"), MODELS[:4])
@pytest.mark.parametrize("loss", REGRESSION[: REGRESSION.index("poisson")])
def test_an_offset_in_the_target_moves_only_the_intercept(loss, hypothesis, penalty):
    X, y, _ = sample(loss, 51)
    y = np.round(1024 * y) / 1024
    plain, odd = (
        estimator(loss, hypothesis=hypothesis, penalty=penalty).fit(X, y + shift) for shift in (0, 1e9)
    )
    assert_allclose(odd.predict(X) - 1e9, plain.predict(X), atol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(
    ("loss", "degree"), [("squared", 2), ("absolute", 1), ("pinball", 1), ("poisson", 1)]
)
def test_tiny_and_huge_targets(loss, degree, unit):
    X, y, _ = sample(loss, 51)
    for hypothesis, penalty, order in (("linear", "l1", 1), ("linear", "l2", 2), ("rbf", "l2", 2)):
        power = degree - order * (loss != "poisson")
        plain = estimator(loss, hypothesis=hypothesis, penalty=penalty, alpha=0.02).fit(X, y)
        odd = estimator(loss, hypothesis=hypothesis, penalty=penalty, alpha=0.02 * unit**power).fit(
            X, y * unit
        )
        assert_allclose(odd.predict(X) / unit, plain.predict(X), atol=1e-5)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("penalty", ["l2", "l1", None])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_constant_column_gets_zero(loss, penalty, standardize):
    X, y, weights = sample(loss, 49, 1)
    padded = np.column_stack([np.full(49, 0.1), 1e9 + X, np.zeros(49), np.full(49, 1e12 / 7)])
    model = estimator(loss, penalty=penalty, standardize=standardize).fit(padded, y, weights)
    alone = estimator(loss, penalty=penalty, standardize=standardize).fit(padded[:, 1:2], y, weights)
    assert not model.coef_[..., [0, 2, 3]].any()
    assert_allclose(model.certificate_.primal, alone.certificate_.primal, rtol=1e-7)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("hypothesis", "penalty"), MODELS[:4])
@pytest.mark.parametrize("loss", ["squared", "pinball", "logistic"])
def test_a_column_that_is_constant_only_within_a_fold(loss, hypothesis, penalty, standardize):
    X, y, _ = sample(loss, 30, 2)
    X[2:, 1], folds = 0.1, [(np.arange(10, 30), np.arange(10))]
    X[:2, 1], y[:2] = 1, (y.min(), y.max())
    model = estimator(loss, True, hypothesis=hypothesis, penalty=penalty, alphas=[0.05], cv=folds)
    model.set_params(standardize=standardize, metric="loss", tol=1e-10).fit(X, y)
    assert np.isfinite(model.cv_results_["score"]).all()
    if hypothesis == "linear":
        refit = estimator(loss, penalty=penalty, alpha=0.05, standardize=standardize).fit(X[10:, :1], y[10:])
        assert_allclose(model.cv_results_["score"], refit._row_losses(X[:10, :1], y[:10]).mean(), rtol=1e-3)


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize(("hypothesis", "penalty"), MODELS[:4])
@pytest.mark.parametrize("loss", REGRESSION)
def test_a_constant_target_gives_the_intercept_alone(loss, hypothesis, penalty, tuned):
    X, _, weights = sample(loss, 15)
    model = estimator(loss, tuned, hypothesis=hypothesis, penalty=penalty, **({"alphas": 3} if tuned else {}))
    assert_allclose(model.fit(X, np.full(15, 3.1), weights).predict(X + 1), 3.1, rtol=1e-12)
    assert any("target is constant" in note for note in model.notes_)


@pytest.mark.parametrize("loss", ["logistic", "probit"])
@pytest.mark.parametrize("far", [15, 300, 1e4])
def test_a_row_far_in_the_wrong_tail(loss, far):
    X, y, weights = column(-1, 1, far), np.array([0, 1, 0]), np.array([10 * far**2, 10 * far**2, 1])
    model = estimator(loss, penalty=None, **RAW).fit(X, y, weights)
    assert_certified(model, minimize(loss, X, y, weights), 1e-5)


@pytest.mark.parametrize("reach", [1e-6, 3e3, 1e12])
@pytest.mark.parametrize("counts", [(1, 3, 150, 250), (0, 1, 1e9, 3e9), (1e-7, 1e-7, 1, 2)])
def test_a_poisson_step_does_not_overflow(reach, counts):
    X = column(0, 0, reach, reach)
    model = rm.ERMRegressor("poisson", penalty=None, **RAW).fit(X, counts)
    assert_allclose(model.predict(X[1:3]), np.reshape(counts, (2, 2)).mean(axis=1), rtol=1e-6)


@pytest.mark.usefixtures("may_stop")
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic", "epsilon_insensitive"])
def test_bad_scaling_ends_with_a_true_certificate(loss):
    X, y = np.column_stack([1e6 * np.arange(1, 7), [0, 1, 0, 1, 1, 0]]), np.array([0, 1, 0, 1, 0, 1])
    assert_certified(
        estimator(loss, **RAW).fit(X, y), minimize(loss, X / [1e6, 1], y, l2=np.array([1e-12, 1]) / 6), 1e-4
    )
    x, y = 10 * column(1, 2, 3, 4, 5, 6), np.array([0, 0, 1, 0, 1, 1])
    model = estimator(loss, hypothesis=rm.Polynomial(3, 1.0, 0.0), **RAW).fit(x, y)
    optimum = minimize(loss, x**3 / 1e5, y, l2=1e-10 / 6).objective
    assert model.certificate_.dual <= optimum * (1 + 1e-6)
    assert model.certificate_.status == "stopped" or model.certificate_.primal <= optimum * (1 + 1e-4)


@pytest.mark.parametrize("alpha", [1e-6, 1e-9])
@pytest.mark.parametrize("shape", [(50, 80), (50, 30), (200, 20)])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "epsilon_insensitive"])
def test_a_large_cost_on_data_that_can_be_fitted_exactly(loss, shape, alpha):
    X, _, _ = sample(loss, *shape)
    y = X.sum(axis=1) if loss in REGRESSION else (X.sum(axis=1) > 0).astype(int)
    model = estimator(loss, alpha=alpha, **RAW).fit(X, y)
    # Dividing by alpha turns the objective into the squared norm at the hard limit, which is then stable.
    limit = minimize(loss.removeprefix("squared_"), X, y, l2=1e-6).objective / 1e-6
    assert_allclose(model.certificate_.primal / alpha, limit, rtol=2e-3)


@pytest.mark.usefixtures("may_stop")
@pytest.mark.parametrize("loss", ["pinball", "hinge", "logistic"])
def test_a_kernel_that_rounding_ruins_is_never_called_optimal_wrongly(loss):
    X, y, _ = sample(loss, 12, 1)
    model = estimator(loss, hypothesis="poly", alpha=0.01, **RAW).fit(X + 1e6, y)
    constant = minimize(loss, 0 * X, y).objective
    assert np.isfinite(scores(model, X + 1e6)).all()
    assert model.certificate_.dual <= constant * (1 + 1e-9)
    assert model.certificate_.status == "stopped" or model.certificate_.primal <= constant * (1 + 1e-4)
