"""Awkward random problems, each checked against CVXPY by the coefficients that its fit returns."""

import itertools
import warnings
from contextlib import ExitStack
from typing import NamedTuple
from unittest import mock

import cvxpy as cp
import numpy as np
import oracles
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import riskmin as rm

# With these, a small problem takes the routes of a large one.
AS_IF_LARGE = {
    "riskmin.solvers.routes": {
        **dict.fromkeys(["NARROW", "WIDE", "MULTINOMIAL_NARROW"], 1),
        **dict.fromkeys(["ROUGH_PRODUCTS", "MULTINOMIAL_PRODUCTS", "KEPT_COST", "SPARSE_ENTRIES"], 0),
        "STACK_ROWS": 0,
        "polishing_is_cheap": lambda problem: False,
    },
    "riskmin.solvers.smo": {"_FEW_ROWS": 0, "_FULL": 0},
    "riskmin.solvers.row_cache": {"LONG_ROWS": 0},
    "riskmin.hypotheses.nystroem": {"_STORED_VALUES": 0},
}
QUIRKS = ("collinear", "offset", "scaled", "duplicated", "separable")


class Case(NamedTuple):
    loss: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    arguments: dict
    quirks: list
    large: bool


def case_for(seed):
    rng = np.random.default_rng(seed)
    loss, quirks = str(rng.choice(oracles.LOSSES)), [each for each in QUIRKS if rng.random() < 0.25]
    rows, columns = int(rng.integers(12, 70)), int(rng.choice([1, 2, 3, 5, 8, 30]))
    X = rng.normal(size=(rows, columns))
    if "collinear" in quirks:
        X[:, -1] = X[:, 0] - X[:, columns // 2] / 2 + rng.choice([0, 1e-4]) * rng.normal(size=rows)
    if "duplicated" in quirks:
        X[rows // 2 :] = X[rng.integers(rows // 2, size=rows - rows // 2)]
    signal = (
        X
        @ rng.normal(size=columns)
        * (1e3 if "separable" in quirks and loss not in oracles.REGRESSION else 1)
    )
    pairs = loss in oracles.BINARY and loss != "logistic" and rng.random() < 0.25
    y = oracles.target("multinomial" if pairs else loss, signal, rng)
    X = X * (10 ** rng.uniform(-3, 3, columns) if "scaled" in quirks else 1)
    X[:, 0] += 10 ** rng.uniform(2, 6) * ("offset" in quirks)
    gamma = 10 ** rng.uniform(-1.5, 0.5) / columns
    standardize, intercept = bool(rng.random() < 0.5), bool(rng.random() < 0.85)
    gamma /= 1 if standardize else X.var(axis=0).mean()
    X += 5 * X.std(axis=0) * (rng.random() < 0.3)
    polynomial = rm.Polynomial(int(rng.integers(2, 4)), gamma if standardize else "scale")
    kernels = [
        rm.RBF(gamma),
        rm.Laplacian(np.sqrt(gamma / columns)),
        polynomial,
        rm.Nystroem(rm.RBF(gamma), 10),
    ]
    factors = rng.choice([0.5, 1, 3], columns)
    penalties = ["l2", "l1", rm.ElasticNet(l1_ratio=rng.uniform(0.05, 0.95), factors=factors), None]
    choice = int(rng.integers(len(kernels) + len(penalties)))
    arguments = {"alpha": 10 ** rng.uniform(-10, 6), "standardize": standardize, "fit_intercept": intercept}
    arguments |= (
        {"hypothesis": kernels[choice]}
        if choice < len(kernels)
        else {"penalty": penalties[choice - len(kernels)]}
    )
    weights = rng.integers(1, 4, rows).astype(float) if rng.random() < 0.5 else np.ones(rows)
    return Case(loss, X, y, weights, arguments, quirks, bool(rng.random() < 0.3))


def fit(case):
    model = oracles.estimator(case.loss, n_jobs=1, **case.arguments)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ConvergenceWarning)
        for module, constants in AS_IF_LARGE.items() if case.large else ():
            stack.enter_context(mock.patch.multiple(module, **constants))
        as_sparse = case.large and "penalty" in case.arguments and len(case.y) % 2
        return model.fit(sparse.csr_array(case.X) if as_sparse else case.X, case.y, case.weights)


def _kernel_matrix(kernel, rows):
    if kernel.name == "poly":
        return (kernel.gamma * rows @ rows.T + kernel.coef0) ** kernel.degree
    return np.exp(-kernel.gamma * cdist(rows, rows, "sqeuclidean" if kernel.name == "rbf" else "cityblock"))


def _as_features(case, model):
    """Return features with their L1 and L2 strengths, and the model's scores and penalty by output."""
    X, weights, alpha, function = case.X, case.weights, model.alpha_, model.model_.function
    centred = X - np.average(X, axis=0, weights=weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    if model.hypothesis_.name == "linear":
        w = np.atleast_2d(model.coef_).T
        ratio = getattr(model.penalty_, "l1_ratio", float(case.arguments["penalty"] == "l1"))
        factors = alpha * np.asarray(getattr(model.penalty_, "factors", 1.0))
        seen = spreads if model.standardize else np.ones(len(spreads))
        l1, l2 = factors * ratio * seen, factors * (1 - ratio) * seen**2
        features = centred if model.fit_intercept else X
        sizes = np.sqrt(np.mean(features**2, axis=0))
        return (
            features / sizes,
            l1 / sizes,
            l2 / sizes**2,
            X @ w + model.intercept_,
            l1 @ abs(w) + l2 @ w**2 / 2,
        )
    kernel = getattr(model.hypothesis_, "kernel", model.hypothesis_)
    if model.standardize:  # Far from 0 the mean's last digit moves a polynomial, so take the model's own.
        center = function.basis.scaling.center
        assert kernel.shift_invariant or np.allclose(X - center, centred, atol=1e-14 * abs(X).max(), rtol=0)
        centred = X - center
    matrix, used = (
        _kernel_matrix(kernel, centred / spreads if model.standardize else X),
        function.basis.positions,
    )
    beta = sparse.csr_array(function.coefficients).toarray()
    span = used if model.hypothesis_.name == "nystroem" else np.arange(len(X))
    values, vectors = np.linalg.eigh(matrix[np.ix_(span, span)])
    kept = values > 1e-10 * values[-1]
    features = matrix[:, span] @ (vectors[:, kept] / values[kept])
    penalty = alpha * np.einsum("ik,ij,jk->k", beta, matrix[np.ix_(used, used)], beta) / 2
    return (
        features,
        0 * values[kept],
        alpha / values[kept],
        matrix[:, used] @ beta + model.intercept_,
        penalty,
    )


def true_gap(case, model):
    """Return a lower bound on the worst subproblem's relative gap. CVXPY's failures prove nothing."""
    features, l1, l2, scores, penalty = _as_features(case, model)
    sizes = np.sqrt(np.mean(features**2, axis=0) + l2)  # The oracles need features of one size.
    features, l1, l2 = features / sizes, l1 / sizes, l2 / sizes**2
    loss, y, shares = case.loss, case.y, case.weights / case.weights.sum()
    if loss in oracles.BINARY:
        pairs = enumerate(itertools.combinations(range(y.max() + 1), 2))
        parts = [(np.isin(y, pair), 1 * (y == pair[1]), scores[:, k], penalty[k]) for k, pair in pairs]
    else:
        parts = [(np.ones(len(y), bool), y, scores if loss == "multinomial" else scores[:, 0], penalty.sum())]
    gaps = [0.0]
    for rows, target, own, paid in parts:
        target, weights, share = target[rows], shares[rows], shares[rows].sum()
        ours = weights @ oracles.row_losses(loss, target, own[rows]) + paid
        try:
            with np.errstate(all="ignore"):
                best = oracles.minimize(
                    loss, features[rows], target, weights, l1 / share, l2 / share, model.fit_intercept
                )
                null = oracles.minimize(
                    loss, 0 * features[rows, :1], target, weights, 0, 1, model.fit_intercept
                )
        except (cp.SolverError, TypeError):
            continue
        gaps.append(
            np.nan_to_num((ours - share * best.objective) / max(ours, 1e-10 * share * null.objective), nan=0)
        )
    return max(gaps)


def verdict(seed):
    """Return the fit's status, "separated", or "understated" for a gap that is below the true one."""
    case = case_for(seed)
    try:
        model = fit(case)
    except rm.SeparationError:
        assert case.arguments["penalty"] is None
        return "separated"
    # The allowance is for the rounding of the recomputed objective.
    with threadpool_limits(1):
        honest = true_gap(case, model) <= 1.01 * model.certificate_.relative_gap + 1e-7
    return model.certificate_.status if honest else "understated"
