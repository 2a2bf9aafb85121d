"""The ridge on a learned kernel, in one cell and in many, against dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import riskmin as rm
from riskmin.data.features import Features
from riskmin.hypotheses import cell_gram
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.kernels.learning import learn_kernel
from riskmin.losses.joint_squares import JointSquares
from riskmin.penalties.regularizer import KernelNorm
from riskmin.problem import Problem, Stop, certify
from riskmin.selection.cells import CellSizes, KernelInCells
from riskmin.solvers import cell_ridge
from riskmin.solvers.certified import solve

ROWS, LANDMARKS = 120, 15


def stated(cell_rows, outputs=2, intercept=True, unit=1.0):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(ROWS, 2)), random.integers(3, size=ROWS)])
    y = np.sin(X[:, :outputs] + X[:, 2:]) + 0.3 * random.normal(size=(ROWS, outputs))
    weights = random.uniform(0.5, 2, ROWS)
    kernel = learn_kernel(Features(X, np.array([0, 0, 3])), y, weights, None, smooth=outputs > 1, quick=True)
    basis = KernelBasis.unscaled(kernel, X, np.arange(ROWS))
    cells = KernelInCells(basis, None, intercept, CellSizes(0, cell_rows, LANDMARKS))
    return cells, Problem(cells.gram, JointSquares(unit * y, weights), KernelNorm(), 1 / weights.sum())


def dense_matrix(cells):
    kernel, points = cells.basis.kernel, cells.basis.points
    K = kernel.tile(points, points)
    if cells.tree is None:
        return K
    homes, marked = cells.tree.find(kernel, points), cells.marked
    assert np.bincount(homes).tolist() == [30] * 4
    among = K[np.ix_(marked, marked)] * (1 + cell_gram._JITTER * np.eye(LANDMARKS))
    return np.where(homes[:, None] == homes, K, K[:, marked] @ np.linalg.solve(among, K[marked]))


@pytest.mark.parametrize(("outputs", "intercept"), [(1, True), (2, True), (2, False)])
@pytest.mark.parametrize("cell_rows", [ROWS, 40])
def test_the_fit_is_that_of_the_dense_system(cell_rows, outputs, intercept, monkeypatch):
    monkeypatch.setattr(cell_ridge, "_KEPT_BYTES", 8000)  # Some factors are kept, and others are not.
    cells, problem = stated(cell_rows, outputs, intercept)
    fit, certificate = solve(problem, Stop(1e-13), polish=False)

    K, observed = dense_matrix(cells), problem.risk.observed
    ones = np.full((ROWS, 1), float(intercept))
    system = np.block([[K + np.diag(1 / observed.weights), ones], [ones.T, 1 - intercept]])
    solution = np.linalg.solve(system, np.vstack([observed.y, np.zeros(outputs)]))
    scores = K @ solution[:-1] + solution[-1]
    squares = observed.weights @ ((scores - observed.y) ** 2).sum(axis=1)
    objective = (squares + np.vdot(solution[:-1], K @ solution[:-1])) / (2 * observed.weights.sum())

    assert cells.function(fit.coefficients).scores(cells.basis.rows) == pytest.approx(scores, abs=1e-5)
    assert certificate.status == "optimal" and certificate.primal == pytest.approx(objective, rel=1e-9)
    assert ("cells" in certificate.assumes) == (cell_rows < ROWS)


@pytest.mark.parametrize("cell_rows", [ROWS, 40])
def test_the_certificate_sees_wrong_coefficients(cell_rows):
    _, problem = stated(cell_rows)
    fit, best = solve(problem, Stop(1e-6), polish=False)
    for wrong in (
        replace(fit, coefficients=0.9 * fit.coefficients),
        replace(fit, coefficients=fit.coefficients + 0.01),
    ):
        for guess in (fit.dual, fit.dual + 0.1, None):
            worse = certify(problem, replace(wrong, dual=guess), 1e-4)
            assert worse.status == "stopped" and worse.dual <= best.primal < worse.primal


@pytest.mark.parametrize(("unit", "weakening"), [(1e-60, 1), (1e60, 1), (1, 1e-7)])
def test_what_float32_cannot_hold_is_solved_too(unit, weakening):
    _, problem = stated(40, unit=unit)
    assert solve(problem.at(weakening * problem.alpha), Stop(1e-4), polish=False)[1].status == "optimal"


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_regressor_takes_cells_on_a_large_table(container, intercept, monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    X, new = random.normal(size=(2, 400, 3))
    y = np.abs(X[:, :2]) + 0.1 * random.normal(size=(400, 2))
    weights = random.integers(0, 4, 400)
    model = rm.ERMRegressor(hypothesis="adaptive", fit_intercept=intercept)
    exact = model.fit(X, y, weights).predict(new)
    assert "cells" not in model.certificate_.assumes

    monkeypatch.setattr("riskmin.solvers.routes.EXACT_LEARNED_ROWS", 100)
    monkeypatch.setattr("riskmin.selection.cells.cell_sizes", lambda rows, final: CellSizes(0, 100, 100))
    predicted = model.fit(container(X), y, weights).predict(container(new))
    assert model.certificate_.status == "optimal" and "within cells" in model.certificate_.assumes
    assert np.abs(predicted - exact).mean() < 0.02
    rm.save(model, tmp_path / "model.rmin")
    assert rm.load(tmp_path / "model.rmin").predict(container(new[:3])) == pytest.approx(predicted[:3])


def test_a_search_refits_its_winner_in_cells_with_the_offset(monkeypatch):
    monkeypatch.setattr("riskmin.solvers.routes.EXACT_LEARNED_ROWS", 100)
    monkeypatch.setattr("riskmin.selection.cells.cell_sizes", lambda rows, final: CellSizes(0, 50, 50))
    X = np.random.default_rng(0).normal(size=(150, 2))
    offset = np.arange(150) % 7
    y = 100 + np.abs(X[:, 0]) + offset
    model = rm.ERMRegressorCV(hypothesis="adaptive", alphas=3, cv=2).fit(X, y, offset=offset)
    assert model.certificate_.status == "optimal" and "within cells" in model.certificate_.assumes
    assert model.score(X, y, offset=offset) > 0.99
