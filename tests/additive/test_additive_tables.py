import cvxpy as cp
import numpy as np
import pytest

import riskmin as rm
from riskmin._threads import thread_budget
from riskmin.additive.table import AdditiveTable, fit_additive
from riskmin.data.features import Features
from riskmin.data.observed import Observed
from riskmin.losses import Multinomial, resolve_loss
from riskmin.losses.cox import Cox

LEVELS = np.array([0, 0, 0, 0, 4, 200])
REGRESSIONS = ["squared", "absolute", "pinball", "huber", "epsilon_insensitive"]
LOSSES = [*REGRESSIONS, "poisson", "gamma", "tweedie", "logistic", "probit", "hinge", "squared_hinge"]
LOSSES += ["multinomial", "ordinal", "cox", "own"]


class LogCosh(rm.Loss):
    def value(self, y, f):
        return np.logaddexp(f - y, y - f) - np.log(2)

    def derivatives(self, y, f):
        return np.tanh(f - y), 1 - np.tanh(f - y) ** 2


def table(rows=1200, seed=0):
    """Return a wave, a line, a long tail with gaps, noise and two categories, and the true scores."""
    rng = np.random.default_rng(seed)
    numbers = [rng.uniform(-3, 3, rows), rng.normal(size=rows), rng.lognormal(0, 3, rows), rng.random(rows)]
    X = np.column_stack([*numbers, rng.integers(4, size=rows), rng.integers(200, size=rows)])
    truth = np.sin(2 * X[:, 0]) + X[:, 1] / 2 + np.tanh(np.log(X[:, 2])) / 2 + (X[:, 4] == 1) / 2
    truth += rng.normal(0, 0.2, 200)[X[:, 5].astype(int)]
    X[rng.random(rows) < 0.1, 2] = np.nan
    return X, truth


def target(name, truth, seed=1):
    rng = np.random.default_rng(seed)
    latent = truth + rng.logistic(size=len(truth)) / 2
    if name == "multinomial":
        return np.eye(3)[np.argmax(np.outer(truth, [-1, 0, 1]) + rng.gumbel(size=(len(truth), 3)), axis=1)]
    if name == "ordinal":
        return np.digitize(latent, [-0.5, 0.7])
    if name == "cox":
        return np.column_stack([rng.exponential(np.exp(-truth)), rng.random(len(truth)) < 0.8])
    if name in ("poisson", "tweedie"):
        return 1.0 * rng.poisson(np.exp(truth))
    if name == "gamma":
        return rng.gamma(2, np.exp(truth))
    return latent if name in (*REGRESSIONS, "own") else np.sign(latent)


def risk_of(name, y, weights=None, offset=None):
    loss = {"multinomial": Multinomial(), "cox": Cox(), "own": LogCosh()}.get(name) or resolve_loss(name)
    weights = np.ones(len(y)) if weights is None else weights
    return loss._bind(Observed(y, weights, offset), weights.sum())


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_finds_the_curves_and_learns_nothing_from_held_out_targets(name):
    X, truth = table()
    shared, y, held_out = AdditiveTable(Features(X, LEVELS)), target(name, truth), np.arange(len(X)) % 5 == 0
    fit = shared.fit([risk_of(name, y, 1.0 - held_out)])
    assert fit.certificate.status == ("stationary" if name == "own" else "optimal")
    assert "smoothness" in fit.certificate.assumes
    assert np.corrcoef(fit.scores[held_out, -1], truth[held_out])[0, 1] > 0.9
    assert fit.edf[0] > max(5, 2.5 * fit.edf[3])
    np.testing.assert_allclose(fit.function.scores(X), fit.scores, atol=1e-9)
    y[held_out] = y[held_out][::-1]
    np.testing.assert_allclose(shared.fit([risk_of(name, y, 1.0 - held_out)]).scores, fit.scores, atol=1e-9)


def test_the_design_agrees_with_its_values():
    X, _ = table(700)
    rng, whole = np.random.default_rng(0), AdditiveTable(Features(X, LEVELS)).design
    for design in (whole, whole.select(np.arange(3, whole.shape[1], 3)).take(np.arange(50, 650))):
        values, weights = design.dense(), rng.integers(3, size=design.shape[0]) / 2
        theta, vectors = rng.normal(size=(design.shape[1], 2)), rng.normal(size=(design.shape[0], 2))
        np.testing.assert_allclose(design.multiply(theta), values @ theta, atol=1e-10)
        np.testing.assert_allclose(design.transposed(vectors), values.T @ vectors, atol=1e-10)
        np.testing.assert_allclose(design.gram(weights), (values.T * weights) @ values, atol=1e-10)
        squares = np.average(values**2, axis=0, weights=weights)
        np.testing.assert_allclose(design.moments(weights)[1], squares, atol=1e-12)


@pytest.mark.parametrize("name", ["squared", "logistic", "pinball"])
def test_signs_hold_everywhere(name):
    X, truth = table(600)
    fit = fit_additive(
        Features(X, LEVELS), [risk_of(name, target(name, truth))], np.array([1, -1, 1, 0, 0, 0])
    )
    assert fit.certificate.status == "optimal"
    grid = np.r_[-1e12, np.linspace(-5, 5, 2001), 1e12]
    for curve, sign in zip(fit.function.curves, [1, -1, 1], strict=False):
        assert (sign * np.diff(curve.effect(grid)[:, 0])).min() >= -1e-14
    assert np.ptp(fit.function.curves[2].effect(grid)) > 0.1


def test_the_certificate_bounds_the_optimum_of_cvxpy(monkeypatch):
    X, truth = table(300)
    y, problems, certify = target("pinball", truth), [], rm.additive.table.certify
    monkeypatch.setattr(
        rm.additive.table, "certify", lambda *given: problems.append(given[0]) or certify(*given)
    )
    certificate = fit_additive(Features(X[:, :5], LEVELS[:5]), [risk_of("pinball", y)]).certificate
    values, ridges = problems[0].design.dense(), problems[0].penalty.curvature
    theta = cp.Variable(len(ridges))
    objective = cp.norm1(values @ theta - y) / (2 * len(y)) + ridges @ cp.square(theta) / 2
    best = cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    assert certificate.dual - 1e-7 <= best <= certificate.primal + 1e-7 <= best * (1 + 2e-4)


def test_units_and_the_scale_of_weights_change_nothing_and_an_offset_is_taken_off():
    X, truth = table()
    y, weights = target("squared", truth), np.random.default_rng(0).uniform(1, 3, len(X))
    plain = fit_additive(Features(X, LEVELS), [risk_of("squared", y, weights)]).scores
    X[:, 0] = 1e6 * X[:, 0] + 1e9
    moved = fit_additive(
        Features(X, LEVELS), [risk_of("squared", 1e5 * (y + X[:, 3]), 1e3 * weights, 1e5 * X[:, 3])]
    )
    np.testing.assert_allclose(moved.scores / 1e5, plain, atol=1e-5)


def test_pairs_of_classes_are_outputs_and_threads_change_nothing():
    X, truth = table(8000)
    shared, classes = AdditiveTable(Features(X, LEVELS), outputs=2), target("ordinal", truth)
    risks = [
        risk_of("logistic", np.where(classes > 0, 1.0, -1), 1.0 * (classes != other)) for other in (1, 2)
    ]
    with thread_budget(2):
        both = shared.fit(risks)
    with thread_budget(1):
        np.testing.assert_array_equal(both.scores[:, 1:], shared.fit(risks[1:]).scores)


def test_the_terms_add_up_to_the_scores_and_know_their_means():
    X, truth = table()
    fit = fit_additive(Features(X, LEVELS), [risk_of("multinomial", target("multinomial", truth))])
    terms = fit.function.terms()
    np.testing.assert_allclose(terms.expand(X) @ terms.coefficients + terms.intercepts, fit.scores, atol=1e-9)
    np.testing.assert_allclose(terms.expand(X).mean(axis=0), terms.means, atol=1e-12)
    assert terms.sources.tolist() == np.arange(6).repeat(3).tolist()


def test_new_values_get_safe_effects():
    X, truth = table()
    function = fit_additive(Features(X, LEVELS), [risk_of("squared", target("squared", truth))]).function
    new = np.array([[1e300, -np.inf, 1e300, np.nan, -1, -1], [3, -9, 1e9, np.nan, -1, -1]])
    first, second = function.scores(new)
    assert first == second
    assert abs(first) < 4


@pytest.mark.parametrize("name", ["squared", "pinball", "poisson", "logistic", "hinge"])
@pytest.mark.parametrize("columns", [[], [0], [1], [2], [3], [0, 1, 2, 3, 4, 4]])
def test_columns_and_targets_without_information_are_harmless(name, columns):
    rows = np.arange(12.0)
    X = np.column_stack([0 * rows, rows * np.nan, np.where(rows < 3, np.nan, 1), 0 * rows - 1, rows])
    levels = np.array([0, 0, 0, 3, 0])
    for y in (np.ones(12), np.where(rows < 6, 0 if name == "poisson" else -1, 1.0)):
        fit = fit_additive(Features(X[:, columns], levels[columns]), [risk_of(name, y)])
        assert np.isfinite(fit.function.scores(X[:, columns])).all()
        assert fit.certificate.primal <= risk_of(name, y).value(np.zeros(12)) + 1e-9
