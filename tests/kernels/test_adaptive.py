"""The adaptive kernel: its gradient, its values, and its use with every loss."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_score

import riskmin as rm
from riskmin.kernels import learning
from riskmin.kernels.adaptive import Axis, along_axes
from riskmin.kernels.axes import Layout, find_indicators
from riskmin.kernels.evidence import _NUGGET, Evidence


def table(rows=150, seed=0):
    """Only the second column and the category in the last three matter."""
    random = np.random.default_rng(seed)
    X, codes = random.normal(size=(rows, 4)), random.integers(3, size=rows)
    signal = np.abs(X[:, 1]) + 0.7 * (codes == 1)
    return np.hstack([X, np.eye(3)[codes]]), signal, random


@pytest.mark.parametrize("smooth", [False, True])
def test_the_gradient_is_that_of_the_evidence(smooth):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(80, 3)), random.integers(4, size=80)])
    X[:9, 0] = np.nan
    y, weights, groups = random.normal(size=(80, 2)), random.uniform(0.5, 2, 80), np.arange(80) // 4
    evidence = Evidence(Layout(X, np.array([0, 0, 0, 4]), y[:, 0]), X, y, weights, groups, smooth)
    at = learning._start(evidence, 2 * smooth, random)

    def value(at):
        kernel = evidence.kernel(at, 4)
        points = kernel.embed(X)
        points.tags = groups
        unit = np.exp(at.signal) / kernel.signal
        C = unit * kernel.tile(points, points) + np.diag(np.exp(at.noise) * weights.mean() / weights)
        C += np.diag(_NUGGET * C.diagonal()) + 1e6  # A vast constant stands for the free intercept.
        return -np.vdot(y, np.linalg.solve(C, y)) / 2 - np.linalg.slogdet(C)[1]

    for name, slopes in evidence.gradient(at, np.arange(80))._asdict().items():
        step = 1e-4 * random.normal(size=np.shape(slopes))
        up, down = (value(at._replace(**{name: getattr(at, name) + sign * step})) for sign in (1, -1))
        assert (up - down) / 2 == pytest.approx(np.vdot(slopes, step), rel=0.02, abs=2e-6), name


@pytest.mark.parametrize("smooth", [False, True])
def test_the_fit_is_the_ridge_on_the_learned_kernel(smooth):
    X, signal, random = table()
    y = signal + 0.1 * random.normal(size=len(X))
    model = rm.ERMRegressor(hypothesis=rm.Adaptive(smooth), tol=1e-10).fit(X, y)
    kernel = model.hypothesis_
    K = kernel.tile(kernel.embed(X), kernel.embed(X))
    assert np.linalg.eigvalsh(K)[0] > -1e-9 * K.max()
    bordered = np.block([[K + np.eye(len(X)), np.ones((len(X), 1))], [np.ones(len(X)), 0]])
    *beta, intercept = np.linalg.solve(bordered, np.append(y, 0))
    assert model.predict(X) == pytest.approx(K @ beta + intercept, abs=1e-4)
    assert kernel.indicators == ((4, 7),)
    assert kernel.weights[1] > kernel.weights[4] > max(kernel.weights[[0, 2, 3]])


@pytest.mark.parametrize(
    "loss", ["squared", "absolute", "huber", "epsilon_insensitive", "poisson", "gamma", "logistic", "hinge"]
)
def test_every_loss_is_certified_and_beats_the_line(loss):
    X, signal, random = table(400)
    classes = loss in ("logistic", "hinge")
    y = signal > 1 if classes else signal + random.uniform(0.1, 0.3, len(X))
    kind = rm.ERMClassifier if classes else rm.ERMRegressor
    model, line = (kind(loss, each).fit(X[:200], y[:200]) for each in ("adaptive", "linear"))
    assert model.certificate_.status == "optimal" and "learned kernel" in model.certificate_.assumes
    assert model.score(X[200:], y[200:]) > max(0.8, line.score(X[200:], y[200:]))


def test_a_weight_is_copies_and_units_do_not_matter():
    X, y, random = table(60)
    weights = random.integers(0, 4, len(X))
    fit = rm.ERMRegressor(hypothesis="adaptive", tol=1e-10).fit
    expected = fit(X, y, weights).predict(X)
    assert fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(X) == pytest.approx(expected, abs=1e-3)
    X[:, :4] *= 1e6
    assert fit(X, 1e-5 * y, weights).predict(X) == pytest.approx(1e-5 * expected, rel=0.02, abs=2e-7)


def test_a_search_with_groups_finds_it_and_saves_it(tmp_path):
    X, y, _ = table()
    hypotheses = ["linear", "adaptive", rm.Nystroem("adaptive", rank=20)]
    model = rm.ERMRegressorCV(hypothesis=hypotheses).fit(X, y, groups=np.arange(len(X)) // 5)
    assert model.hypothesis_.name != "linear"
    rm.save(model, tmp_path / "model.rmin")
    assert (rm.load(tmp_path / "model.rmin").predict(sparse.csr_array(X)) == model.predict(X)).all()


def test_each_fold_scores_as_a_model_of_its_own_rows_does():
    X, y, _ = table(60)
    search = rm.ERMRegressorCV(hypothesis="adaptive", alphas=[0.02], cv=KFold(2), tol=1e-9).fit(X, y)
    single = rm.ERMRegressor(hypothesis="adaptive", alpha=0.02, tol=1e-9)
    errors = -cross_val_score(single, X, y, cv=KFold(2), scoring="neg_mean_squared_error")
    assert search.cv_results_["score"][0] == pytest.approx(errors.mean(), rel=1e-3)


@pytest.mark.parametrize("cv", [5, "loo"])
def test_a_search_finds_nothing_in_noise(cv):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(80, 30)), random.normal(size=80)
    assert (
        rm.ERMRegressorCV(hypothesis="adaptive", cv=cv).fit(X, y).cv_results_["score"].min() > 0.95 * y.var()
    )


def test_indicators_that_exclude_each_other_are_one_category():
    X = np.array([[1, 0, 1, 0, 0.5, 1], [0, 1, 0, 0, 2, 0], [1, 0, 0, 1, 0, 0]])
    assert find_indicators(X) == ((0, 2), (2, 4))


def test_a_vocabulary_is_refused():
    with pytest.raises(rm.RiskminError, match="hypothesis='linear'"):
        rm.ERMRegressor(hypothesis="adaptive").fit(sparse.eye_array(5, 3000), np.arange(5))


@pytest.mark.parametrize("count", [1, 2, 3, 17, 140])
def test_axes_interpolate_as_numpy_does(count):
    random = np.random.default_rng(count)
    knots, values = np.sort(random.normal(size=count)), random.normal(size=count)
    cells = np.concatenate([knots, 2 * random.normal(size=200), [-np.inf, np.inf, np.nan]])
    X = np.column_stack([-cells, cells])
    [found] = along_axes([Axis(1, knots, values, gap=7.0)], X)
    np.testing.assert_allclose(found, [*np.interp(cells[:-1], knots, values), 7], atol=1e-14)
    np.testing.assert_array_equal(X[:, 1], cells)
