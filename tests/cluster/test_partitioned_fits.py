"""Fits from sums over partitions, against fits in memory and against CVXPY."""

import cvxpy as cp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import riskmin as rm
from riskmin.cluster import newton, survey

pytestmark = pytest.mark.usefixtures("in_process")

CASES = [
    ("squared", "numbers"),
    (rm.Huber(0.5), "numbers"),
    (rm.Pinball(0.8), "numbers"),
    (rm.EpsilonInsensitive(0.3), "numbers"),
    ("poisson", "counts"),
    ("logistic", "two"),
    ("logistic", "three"),
    ("probit", "two"),
    ("hinge", "two"),
    ("squared_hinge", "two"),
]
PENALTIES = ["l2", "l1", rm.ElasticNet(l1_ratio=0.7, factors=[0, 1, 2, 1, 1, 1]), None]


def estimator(target, *arguments, **settings):
    return (rm.ERMRegressor if target in ("numbers", "counts") else rm.ERMClassifier)(*arguments, **settings)


def assert_brackets(certificate, optimum, tolerance=1e-4):
    assert certificate.status == "optimal"
    assert certificate.dual <= optimum * (1 + 1e-9)
    assert optimum * (1 - 1e-8) <= certificate.primal <= optimum * (1 + 1.01 * tolerance)


@pytest.mark.parametrize("penalty", PENALTIES, ids=["l2", "l1", "elasticnet", "none"])
@pytest.mark.parametrize(("loss", "target"), CASES, ids=str)
def test_every_loss_and_penalty_reaches_the_local_optimum(data, cut, loss, target, penalty):
    y, model = getattr(data, target), estimator(target, loss, penalty=penalty, alpha=0.01)
    local = clone(model).set_params(tol=1e-9).fit(data.X, y, data.weights)
    model.fit(cut(data.X), cut(y), cut(data.weights))
    assert_brackets(model.certificate_, local.certificate_.primal)
    kinked = model.loss_.name in ("hinge", "pinball", "epsilon_insensitive", "huber")
    ours, theirs = model.coef_table()["standardized"], local.coef_table()["standardized"]
    np.testing.assert_allclose(ours, theirs, atol=0.05 if kinked else 1e-5)
    assert model.n_passes_ <= (40 if kinked else 12)


@pytest.mark.parametrize("steps", [0, 3, 300])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", ["hinge", "pinball", "logistic"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_certificate_bounds_the_unsmoothed_problem_at_any_point(cut, monkeypatch, loss, penalty, steps):
    rng = np.random.default_rng(1)
    X = rng.integers(3, size=(400, 4)) + 2.0  # Many rows tie at the kink.
    latent = X @ [1, -1, 0.5, 0] + rng.logistic(size=400)
    y = latent.round() if loss == "pinball" else np.where(latent > 2.5, 1, -1)
    w, b = cp.Variable(4), cp.Variable()
    f = X @ w + b
    losses = {
        "hinge": cp.pos(1 - cp.multiply(y, f)),
        "logistic": cp.logistic(-cp.multiply(y, f)),
        "pinball": cp.maximum(0.8 * (y - f), -0.2 * (y - f)),
    }
    objective = cp.mean(losses[loss]) + 0.01 * (cp.sum_squares(w) / 2 if penalty == "l2" else cp.norm1(w))
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    monkeypatch.setattr(newton, "_MOST_STEPS", steps)
    model = rm.ERMRegressor(rm.Pinball(0.8)) if loss == "pinball" else rm.ERMClassifier(loss)
    model.set_params(penalty=penalty, alpha=0.01, standardize=False, tol=1e-6)
    certificate = model.fit(cut(X, (100, 300)), y).certificate_
    w.value, b.value = np.ravel(model.coef_), np.ravel(model.intercept_)[0]
    assert certificate.primal == pytest.approx(objective.value, rel=1e-12)
    assert certificate.dual <= optimum * (1 + 1e-7)
    if steps != 3:
        assert certificate.status == ("optimal" if steps else "stopped")


@pytest.mark.parametrize(("loss", "target"), [CASES[0], CASES[2], CASES[6], CASES[8]], ids=str)
def test_nystroem_is_the_linear_fit_on_its_landmarks(data, cut, loss, target):
    y = getattr(data, target)
    model = estimator(target, loss, rm.Nystroem("rbf", 20), alpha=1e-3).fit(cut(data.X), cut(y))
    scaled = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0)
    landmarks = scaled[model.model_.function.basis.positions]
    values, vectors = np.linalg.eigh(rbf_kernel(landmarks))
    features = rbf_kernel(scaled, landmarks) @ vectors / np.sqrt(values)
    oracle = estimator(target, loss, alpha=1e-3, standardize=False, tol=1e-9).fit(features, y)
    assert_brackets(model.certificate_, oracle.certificate_.primal)
    np.testing.assert_allclose(
        model.model_.function.scores(data.X), oracle.model_.function.scores(features), atol=0.15
    )
    assert "low-rank" in model.certificate_.assumes


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("three", {"loss": "squared_hinge", "class_weight": "balanced"}),
        ("three", {"loss": "probit", "class_weight": {0: 0, 1: 2, 2: 1}}),
        ("two", {"fit_intercept": False, "penalty": "l1"}),
        ("numbers", {"fit_intercept": False, "standardize": False}),
        ("numbers", {"penalty": rm.Roughness(order=1, norm=1), "alpha": 0.01}),
    ],
)
def test_other_settings_match(data, cut, target, settings):
    y, X = getattr(data, target), data.X - [0, 1e4, 0, 0, 0, 0]
    model = estimator(target, **settings).fit(cut(X), cut(y), cut(data.weights))
    local = clone(model).fit(X, y, data.weights)
    np.testing.assert_allclose(model.model_.function.scores(X), local.model_.function.scores(X), atol=1e-4)
    assert model.alpha_ == pytest.approx(local.alpha_)


def test_frames_keep_their_names_and_predict_lazily(data, tmp_path):
    frame = pd.DataFrame(data.X, columns=list("abcdef")).assign(y=data.two, w=data.weights, row=range(1500))
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path / "rows")
    lazy = dd.read_parquet(tmp_path / "rows")
    lazy, frame = lazy[lazy["row"] >= 400], frame[400:]  # Empties the first partition.
    X = lazy[list("abcdef")]
    local = rm.ERMClassifier().fit(frame[list("abcdef")], frame["y"], frame["w"])
    for y, weights in ((lazy["y"], lazy["w"]), (frame["y"], lazy["w"].repartition(npartitions=2))):
        model = rm.ERMClassifier().fit(X, y, weights)
        np.testing.assert_allclose(model.coef_, local.coef_, rtol=1e-5)
    assert model.feature_names_in_.tolist() == list("abcdef")
    assert isinstance(labels := model.predict(X), da.Array)
    assert (labels.compute() == local.predict(frame[list("abcdef")])).all()
    rm.save(model, tmp_path / "model.rmin")
    probabilities = rm.load(tmp_path / "model.rmin").predict_proba(X).compute()
    np.testing.assert_allclose(probabilities, local.predict_proba(frame[list("abcdef")]), atol=1e-6)


def test_a_matrix_target_and_chunks_that_differ(data, cut):
    Y = np.column_stack([data.numbers, data.counts])
    model = rm.ERMRegressor().fit(da.from_array(data.X, chunks=(400, 2)), cut(Y))
    np.testing.assert_allclose(model.coef_, rm.ERMRegressor().fit(data.X, Y).coef_, rtol=1e-7)


@pytest.mark.parametrize("target", ["numbers", "two"])
def test_collinear_and_constant_columns_get_the_least_norm(data, cut, target):
    X, y = (
        np.column_stack([data.X, 2 * data.X[:, 3] - data.X[:, 5], np.full(1500, 0.1)]),
        getattr(data, target),
    )
    model = estimator(target, penalty=None).fit(cut(X), cut(y))
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.coef_, clone(model).fit(X, y).coef_, rtol=1e-6, atol=1e-9)


def test_a_column_that_the_sample_misses(data, cut):
    rare = np.isin(np.arange(1500), [3, 700, 701, 1200, 1201])
    X, y = np.column_stack([data.X, rare]), np.where(rare, 500, data.counts)
    model = rm.ERMRegressor("poisson").fit(cut(X), cut(y))
    assert_brackets(model.certificate_, clone(model).fit(X, y).certificate_.primal)


def test_separation_is_found_and_named(data, cut):
    with pytest.raises(rm.SeparationError) as caught:
        rm.ERMClassifier(penalty=None).fit(cut(np.column_stack([data.X, np.arange(1500) < 3])), data.two)
    assert (caught.value.columns, caught.value.rows) == ([6], [0, 1, 2])
    with pytest.raises(rm.SeparationError):
        rm.ERMClassifier(penalty=None).fit(cut(data.X), data.X[:, 0] > 0)


def test_a_loss_without_a_conjugate_is_only_stationary(data, cut):
    class LogCosh(rm.Loss):
        def value(self, y, f):
            return np.logaddexp(f - y, y - f) - np.log(2)

        def derivatives(self, y, f):
            return np.tanh(f - y), 1 - np.tanh(f - y) ** 2

    model = rm.ERMRegressor(LogCosh()).fit(cut(data.X), cut(data.numbers))
    assert model.certificate_.status == "stationary"
    np.testing.assert_allclose(model.predict(data.X), clone(model).fit(data.X, data.numbers).predict(data.X))


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_a_constant_target_gives_the_intercept(data, cut, loss):
    model = rm.ERMRegressor(loss).fit(cut(data.X), np.full(1500, 3.0))
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.predict(data.X), 3)


def test_max_time_stops_with_a_warning(data, cut):
    with pytest.warns(ConvergenceWarning):
        model = rm.ERMClassifier("hinge", max_time=0).fit(cut(data.X), cut(data.two))
    assert model.certificate_.status == "stopped"


def test_only_a_bounded_sample_reaches_the_caller(data, cut, monkeypatch):
    sizes, original = [], survey.Survey.of
    monkeypatch.setattr(survey.Survey, "of", lambda *given: sizes.append(original(*given)) or sizes[-1])
    rm.ERMClassifier().fit(cut(data.X), cut(data.two))
    assert len(sizes[0].sample.y) < 1.3 * survey.SAMPLE_ROWS


def test_bad_input_is_named(data, cut):
    X, y, holed = cut(data.X), cut(data.two), data.X.copy()
    holed[160, 2] = np.nan
    unknown = X[cut(data.weights) > 0]
    for model, arguments, words in [
        (rm.ERMClassifier(), (cut(holed), y), "partition 3: X has NaN in row 3, column 2"),
        (rm.ERMClassifier(), (X, data.two[1:]), "1500 rows but y has 1499"),
        (rm.ERMClassifier(), (unknown, y), "partition them alike"),
        (rm.ERMClassifier(), (X, np.zeros(1500)), "one class"),
        (rm.ERMClassifier(), (X, data.numbers), "continuous"),
        (rm.ERMClassifier(), (X, y, -data.weights), "negative"),
        (rm.ERMClassifier(), (X, y, 0 * data.weights), "no row with a weight"),
        (rm.ERMClassifier(), (X[:, 0], y), "rows and columns"),
        (rm.ERMClassifier(hypothesis="rbf"), (X, y), "Nystroem"),
        (rm.ERMClassifier(penalty=rm.Firth()), (X, y), "Firth"),
        (rm.ERMRegressor(), (X, y), "must hold numbers"),
        (rm.ERMRegressor("poisson"), (X, np.append(data.counts[1:], -1)), "for counts"),
        (rm.ERMClassifierCV(cv="loo"), (X, y), "count of folds"),
        (rm.ERMClassifierCV(metric="auc"), (X, y), "auc"),
    ]:
        with pytest.raises(rm.RiskminError, match=words):
            model.fit(*arguments)


@pytest.mark.parametrize(("loss", "target"), [CASES[0], CASES[2], CASES[4], CASES[5]], ids=str)
def test_an_offset_is_fitted_tuned_and_predicted_as_in_memory(data, cut, loss, target):
    y, offset = getattr(data, target), np.random.default_rng(0).normal(size=len(data.X)) - 3
    local = estimator(target, loss, alpha=0.01, tol=1e-9).fit(data.X, y, data.weights, offset=offset)
    model = estimator(target, loss, alpha=0.01).fit(cut(data.X), cut(y), data.weights, offset=cut(offset))
    assert_brackets(model.certificate_, local.certificate_.primal)
    lazy = model.predict(cut(data.X), offset=offset)
    np.testing.assert_array_equal(lazy.compute()[:150], model.predict(data.X[:150], offset=offset[:150]))
    with pytest.raises(rm.RiskminError, match="fitted with an offset"):
        model.predict(cut(data.X))
    tuned = (rm.ERMClassifierCV if target == "two" else rm.ERMRegressorCV)(loss, alphas=[0.01])
    expected = clone(tuned).fit(data.X, y, offset=offset).cv_results_["score"]
    assert tuned.fit(cut(data.X), y, offset=offset).cv_results_["score"] == pytest.approx(expected, rel=0.02)


def test_a_loss_without_a_conjugate_is_graded_by_its_gradient(data, cut, monkeypatch):
    class LogCosh(rm.Loss):
        def value(self, y, f):
            return np.logaddexp(f - y, y - f) - np.log(2)

        def derivatives(self, y, f):
            return np.tanh(f - y), 1 - np.tanh(f - y) ** 2

    model = rm.ERMRegressor(LogCosh(), alpha=0.01)
    assert model.fit(cut(data.X), data.numbers).certificate_.status == "stationary"
    monkeypatch.setattr(newton.Newton, "descend", lambda *given, **named: iter(()))  # It claims to be done.
    with pytest.warns(ConvergenceWarning, match="short of a stationary point"):
        assert model.fit(cut(data.X), data.numbers).certificate_.status == "stopped"


def test_a_partition_whose_rows_change_their_order_between_passes_is_refused(data, cut):
    rng = np.random.default_rng(0)
    shuffled = cut(data.X).map_blocks(
        lambda part: part[rng.permutation(len(part))], dtype=float, name="shuffled"
    )
    with pytest.raises(rm.RiskminError, match="persist one frame"):
        rm.ERMRegressor().fit(shuffled, data.numbers)
