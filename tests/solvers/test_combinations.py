"""Every loss × hypothesis × penalty: the optimum where it has a meaning, and a refusal where it has none."""

import numpy as np
import oracles
import pytest
from oracles import LOSSES, assert_certified, estimator, minimize, sample, scores
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import riskmin as rm

ALPHA = 0.02
# The argument, and its L1 and L2 shares.
PENALTIES = {
    "none": (None, 0, 0),
    "l2": ("l2", 0, 1),
    "l1": ("l1", 1, 0),
    "elasticnet": (rm.ElasticNet(l1_ratio=0.3), 0.3, 0.7),
    "factors": (rm.ElasticNet(l1_ratio=0.8, factors=[0, 2.5]), 0.8, 0.2),
    "slope": (rm.Roughness(1, 2), 0, 1),
    "variation": (rm.Roughness(1, 1), 1, 0),
    "bend": (rm.Roughness(2, 2), 0, 1),
}
KERNELS = {
    "rbf": (rm.RBF(0.4), {"metric": "rbf", "gamma": 0.4}),
    "poly": (rm.Polynomial(3, 0.3, 0.5), {"metric": "poly", "degree": 3, "gamma": 0.3, "coef0": 0.5}),
    "laplacian": (rm.Laplacian(0.4), {"metric": "laplacian", "gamma": 0.4}),
    "precomputed": ("precomputed", {"metric": "rbf", "gamma": 0.5}),
    "function": (rm.Kernel(rbf_kernel), {"metric": "rbf"}),
    "nystroem": (rm.Nystroem(rm.Laplacian(0.4), 1000), {"metric": "laplacian", "gamma": 0.4}),
}
MEANINGFUL = [
    *(("linear", penalty) for penalty in PENALTIES if penalty != "bend"),
    *(("spline", penalty) for penalty in PENALTIES),
    *((kernel, "l2") for kernel in KERNELS),
]


def statement(hypothesis, penalty, X, weights, standardize):
    """Return riskmin's hypothesis, and the oracle's features with the penalty's factor on each."""
    argument = PENALTIES[penalty][0]
    seen = oracles.standardized(X, weights) if standardize else X
    if hypothesis in KERNELS:
        return KERNELS[hypothesis][0], oracles.kernel_features(seen, **KERNELS[hypothesis][1]), 1.0
    rough, factors = (
        isinstance(argument, rm.Roughness),
        np.array(getattr(argument, "factors", None) or [1, 1]),
    )
    if hypothesis == "linear":
        return "linear", X / np.ptp(X, axis=0) if rough else seen, factors
    knots = [np.array([x.min(), -0.4, 0.5, x.max()]) for x in X.T]
    if rough:
        parts = [oracles.roughness_features(*pair, argument.order) for pair in zip(X.T, knots, strict=True)]
    else:
        parts = [(oracles.cardinal_splines(X[:, j], knots[j]), np.full(4, factors[j])) for j in range(2)]
    return rm.Spline(knots), np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize(("hypothesis", "penalty"), MEANINGFUL)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_combination_reaches_the_oracles_optimum(loss, hypothesis, penalty, weighted):
    X, y, weights = sample(loss, 40 if hypothesis in KERNELS else 120, 2, seed=3, density=0.8)
    X, weights = X * [1, 1.6], weights if weighted else np.ones(len(y))
    standardize = weighted and hypothesis != "precomputed"
    argument, features, factors = statement(hypothesis, penalty, X, weights, standardize)
    given, l1, l2 = PENALTIES[penalty]
    optimum = minimize(loss, features, y, weights, ALPHA * l1 * factors, ALPHA * l2 * factors)
    risk = np.average(oracles.row_losses(loss, y, optimum.scores), weights=weights)
    X = rbf_kernel(X) if hypothesis == "precomputed" else X
    for rows in (X, sparse.csr_array(X)):
        model = estimator(
            loss, hypothesis=argument, penalty=given, alpha=ALPHA, standardize=standardize, tol=1e-9
        )
        assert_certified(model.fit(rows, y, weights if weighted else None), optimum)
        losses = oracles.row_losses(loss, y, scores(model, rows))
        assert np.average(losses, weights=weights) == pytest.approx(risk, rel=1e-4)


@pytest.mark.parametrize(
    ("hypothesis", "penalty"), [("linear", name) for name in ("none", "l1", "l2")] + [("rbf", "l2")]
)
@pytest.mark.parametrize("loss", LOSSES)
def test_without_an_intercept(loss, hypothesis, penalty):
    X, y, weights = sample(loss, 40, 2, seed=4)
    argument, features, _ = statement(hypothesis, penalty, X + 1, weights, False)
    given, l1, l2 = PENALTIES[penalty]
    model = estimator(loss, hypothesis=argument, penalty=given, alpha=ALPHA, standardize=False, tol=1e-9)
    model.set_params(fit_intercept=False).fit(X + 1, y, weights)
    assert_certified(model, minimize(loss, features, y, weights, ALPHA * l1, ALPHA * l2, intercept=False))
    assert np.all(model.intercept_ == 0)


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize(
    ("hypothesis", "penalty"),
    [(kind, name) for kind in ("linear", *KERNELS) for name in PENALTIES if (kind, name) not in MEANINGFUL],
)
def test_other_combinations_are_refused_with_the_nearest(hypothesis, penalty, tuned):
    X, y, _ = sample("squared", 12, 12)
    argument = KERNELS[hypothesis][0] if hypothesis in KERNELS else hypothesis
    with pytest.raises(rm.RiskminError, match=r"penalty='l2'.*hypothesis='\w+'|hypothesis='spline'"):
        estimator("squared", tuned, hypothesis=argument, penalty=PENALTIES[penalty][0]).fit(X @ X.T, y)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "logistic"])
def test_firth_is_only_for_the_two_class_logit(loss):
    with pytest.raises(rm.RiskminError, match="loss='logistic' with two classes"):
        estimator(loss, penalty=rm.Firth()).fit(*sample(loss))


@pytest.mark.parametrize(("norm", "plain"), [(2, "l2"), (1, "l1")])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "huber"])
def test_roughness_with_knots_at_the_ends_is_the_ridge_or_the_lasso(loss, norm, plain):
    X, y, _ = sample(loss)
    X, beyond = X * [1, 30, 0.01] + 5, 2 * X * [1, 30, 0.01] + 5
    low, span = X.min(axis=0), np.ptp(X, axis=0)
    spline = estimator(loss, hypothesis=rm.Spline(2), penalty=rm.Roughness(1, norm), alpha=0.01).fit(X, y)
    line = estimator(loss, penalty=plain, alpha=0.01, standardize=False).fit((X - low) / span, y)
    np.testing.assert_allclose(scores(spline, beyond), scores(line, (beyond - low) / span), atol=1e-6)


def test_a_knot_at_every_point_gives_the_smoothing_spline():
    from scipy.interpolate import make_smoothing_spline

    x = np.linspace(0, 1, 25) ** 1.5
    y = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.2, 25)
    model = rm.ERMRegressor(hypothesis=rm.Spline(x), penalty=rm.Roughness(2), alpha=1e-5).fit(x[:, None], y)
    grid = np.linspace(0, 1, 77)
    np.testing.assert_allclose(
        model.predict(grid[:, None]), make_smoothing_spline(x, y, lam=25e-5)(grid), atol=1e-7
    )
    outside = model.predict([[1.0], [2.0], [3.0]])
    assert outside[2] - outside[1] == pytest.approx(outside[1] - outside[0])
