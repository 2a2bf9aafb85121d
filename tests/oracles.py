"""The objective, stated again with none of riskmin's code, and minimized by CVXPY or SciPy."""

import warnings
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import optimize, special
from scipy.interpolate import CubicSpline
from sklearn.metrics.pairwise import pairwise_kernels

import riskmin as rm

DELTA, QUANTILE, EPSILON, POWER, THETA = 0.7, 0.8, 0.3, 1.3, 2.5
REGRESSION = ["squared", "absolute", "huber", "pinball", "epsilon_insensitive", "poisson", "gamma"]
DISPERSED = ["tweedie", "negative_binomial"]  # They share their routes with "poisson".
BINARY = ["logistic", "probit", "hinge", "squared_hinge"]
LOSSES = [*REGRESSION, *BINARY, "multinomial"]
_ARGUMENTS = {
    "huber": rm.Huber(DELTA),
    "pinball": rm.Pinball(QUANTILE),
    "epsilon_insensitive": rm.EpsilonInsensitive(EPSILON),
    "tweedie": rm.Tweedie(POWER),
    "negative_binomial": rm.NegativeBinomial(THETA),
    "multinomial": "logistic",
}


def estimator(loss, tuned=False, **arguments):
    """Return riskmin's estimator for one of `LOSSES`."""
    kinds = (
        (rm.ERMRegressor, rm.ERMRegressorCV)
        if loss in REGRESSION + DISPERSED
        else (rm.ERMClassifier, rm.ERMClassifierCV)
    )
    return kinds[tuned](loss=_ARGUMENTS.get(loss, loss), **arguments)


def scores(model, X):
    """Return f(x) + b through the public methods."""
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    logged = model.loss_.name in ("poisson", "gamma", *DISPERSED)
    return np.log(model.predict(X)) if logged else model.predict(X)


def target(loss, signal, rng):
    """Return a noisy target of the kind that the loss takes. Classes are 0, 1 and perhaps 2."""
    noisy = signal + rng.normal(size=len(signal))
    if loss == "poisson":
        return rng.poisson(np.exp(0.5 + np.tanh(signal))).astype(float)
    if loss == "gamma":
        return rng.gamma(3, np.exp(np.tanh(signal)))
    if loss == "tweedie":
        return rng.gamma(2.0 * rng.poisson(np.exp(np.tanh(signal))))
    if loss == "negative_binomial":
        return rng.poisson(np.exp(0.5 + np.tanh(signal)) * rng.gamma(2, 0.5, len(signal))).astype(float)
    if loss in REGRESSION:
        return noisy + 2
    return np.digitize(noisy, np.quantile(noisy, [0.35, 0.7] if loss == "multinomial" else [0.55]))


def sample(loss, rows=60, columns=3, seed=0, density=1.0):
    """Return X, y and whole-number weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    y = target(loss, 0.7 * X[:, 0] - 0.4 * X[:, -1], rng)
    return X, y, rng.integers(1, 4, rows).astype(float)


def _saturated(y):
    return special.xlogy(y, y) - (y + THETA) * np.log(y + THETA)


def row_losses(loss, y, f):
    if loss == "multinomial":
        return special.logsumexp(f, axis=1) - f[np.arange(len(y)), y]
    r, m, a, b = y - f, (2 * y - 1) * f, POWER - 1, 2 - POWER
    return {
        "squared": lambda: r**2 / 2,
        "absolute": lambda: abs(r),
        "huber": lambda: special.huber(DELTA, r),
        "pinball": lambda: np.maximum(QUANTILE * r, (QUANTILE - 1) * r),
        "epsilon_insensitive": lambda: np.maximum(abs(r) - EPSILON, 0),
        "poisson": lambda: special.kl_div(y, np.exp(f)),
        "gamma": lambda: y * np.exp(-f) + f - np.log(y) - 1,
        "tweedie": lambda: y * np.exp(-a * f) / a + np.exp(b * f) / b - y**b / (a * b),
        "negative_binomial": lambda: (y + THETA) * np.logaddexp(f, np.log(THETA)) - y * f + _saturated(y),
        "logistic": lambda: np.logaddexp(0, -m),
        "probit": lambda: -special.log_ndtr(m),
        "hinge": lambda: np.maximum(1 - m, 0),
        "squared_hinge": lambda: np.maximum(1 - m, 0) ** 2,
    }[loss]()


def _convex_losses(loss, y, f):
    if loss == "multinomial":
        return cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(np.eye(y.max() + 1)[y], f), axis=1)
    r, m, a, b = y - f, cp.multiply(2 * y - 1, f), POWER - 1, 2 - POWER
    return {
        "squared": lambda: cp.square(r) / 2,
        "absolute": lambda: cp.abs(r),
        "huber": lambda: cp.huber(r, DELTA) / 2,
        "pinball": lambda: cp.maximum(QUANTILE * r, (QUANTILE - 1) * r),
        "epsilon_insensitive": lambda: cp.pos(cp.abs(r) - EPSILON),
        "poisson": lambda: cp.exp(f) - cp.multiply(y, f) + special.xlogy(y, y) - y,
        "gamma": lambda: cp.multiply(y, cp.exp(-f)) + f - np.log(y) - 1,
        "tweedie": lambda: cp.multiply(y / a, cp.exp(-a * f)) + cp.exp(b * f) / b,
        "negative_binomial": lambda: (
            cp.multiply(y + THETA, cp.logistic(f - np.log(THETA))) - cp.multiply(y, f)
        ),
        "logistic": lambda: cp.logistic(-m),
        "hinge": lambda: cp.pos(1 - m),
        "squared_hinge": lambda: cp.square(cp.pos(1 - m)),
    }[loss]()


class Optimum(NamedTuple):
    """`objective` is recomputed at the solution, so it is never below the true minimum."""

    objective: float
    scores: np.ndarray
    coefficients: np.ndarray


def _probit(features, y, shares, l1, l2, intercept):
    """CVXPY cannot state log Φ. Splitting w into two signs makes the problem smooth."""
    count, signs = features.shape[1], 2 * y - 1

    def objective(z):
        w = z[1 : count + 1] - z[count + 1 :]
        m = signs * (features @ w + z[0])
        slopes = -shares * signs * np.exp(-m * m / 2 - special.log_ndtr(m)) / np.sqrt(2 * np.pi)
        gradient = slopes @ features + l2 * w
        value = -shares @ special.log_ndtr(m) + np.tile(l1, 2) @ z[1:] + l2 @ w**2 / 2
        return value, np.concatenate([[slopes.sum()], l1 + gradient, l1 - gradient])

    bounds = [(None, None) if intercept else (0, 0)] + [(0, None)] * (2 * count)
    options = {"ftol": 1e-16, "gtol": 1e-11, "maxiter": 20000, "maxcor": 30}
    z = optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).x
    return z[1 : count + 1] - z[count + 1 :], z[0]


def minimize(loss, features, y, weights=None, l1=0.0, l2=0.0, intercept=True):
    """Minimize the weighted mean loss of features·w + b, plus Σ l1ⱼ|wⱼ| + l2ⱼwⱼ²/2."""
    weights = np.ones(len(y)) if weights is None else weights
    shares, count = weights / weights.sum(), features.shape[1]
    l1, l2 = l1 + np.zeros(count), l2 + np.zeros(count)
    if loss == "probit":
        w, b = _probit(features, y, shares, l1, l2, intercept)
    else:
        outputs = (y.max() + 1,) if loss == "multinomial" else ()
        theta = cp.Variable((count + 1, *outputs))
        f = np.column_stack([np.full(len(y), float(intercept)), features]) @ theta
        value = shares @ _convex_losses(loss, y, f)
        value += cp.sum(l1 @ cp.abs(theta[1:])) if l1.any() else 0
        value += cp.sum_squares(cp.multiply(np.sqrt(l2).reshape(-1, *[1] * len(outputs)), theta[1:])) / 2
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # "May be inaccurate", which the caller's comparison would show.
            cp.Problem(cp.Minimize(value)).solve(
                "CLARABEL", canon_backend="SCIPY", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11
            )
        w, b = theta.value[1:], theta.value[0] * intercept
    f = features @ w + b
    return Optimum(shares @ row_losses(loss, y, f) + np.sum(l1 @ abs(w)) + np.sum(l2 @ w**2) / 2, f, w)


def standardized(X, weights):
    centred = X - np.average(X, axis=0, weights=weights)
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))


def kernel_features(X, metric, **parameters):
    """Return features whose inner products are scikit-learn's kernel."""
    values, vectors = np.linalg.eigh(pairwise_kernels(X, metric=metric, **parameters))
    kept = values > 1e-12 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def long_gaussians(X, gamma):
    """Return a Gaussian kernel's matrix from the rows' differences, in extended precision."""
    X = np.asarray(X, np.longdouble)
    return np.exp(-np.longdouble(gamma) * np.array([np.square(X - row).sum(axis=1) for row in X]))


def cardinal_splines(x, knots):
    """Return the natural cubics that are 1 at one knot and 0 at the others, for x within the knots."""
    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x)


def roughness_features(x, knots, order):
    """Return features, and factors that make ∫(h^(order))² a weighted sum of their squared coefficients.

    The knots span the data, whose range counts as [0, 1]. For order 1 the coefficients are slopes.
    """
    x, knots = (x - knots[0]) / np.ptp(knots), (knots - knots[0]) / np.ptp(knots)
    gaps = np.diff(knots)
    if order == 1:
        return np.clip(x[:, None] - knots[:-1], 0, gaps), gaps
    curves = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    nodes, masses = np.polynomial.legendre.leggauss(3)
    bends = curves((knots[:-1, None] + gaps[:, None] * (nodes + 1) / 2).ravel(), 2)
    values, vectors = np.linalg.eigh(bends.T * np.outer(gaps / 2, masses).ravel() @ bends)
    features = np.column_stack([x, curves(x) @ (vectors[:, 2:] / np.sqrt(values[2:]))])
    return features, np.arange(len(gaps)).clip(max=1.0)


def assert_certified(model, optimum, tolerance=1e-6):
    """The fit reaches the oracle's objective, says so, and claims no bound above it."""
    certificate = model.certificate_
    assert certificate.status == "optimal", certificate
    assert certificate.dual <= optimum.objective * (1 + 1e-11), (certificate, optimum.objective)
    assert abs(certificate.primal - optimum.objective) <= tolerance * optimum.objective
