"""The games of trees and of learned kernels, against Shapley's formula."""

from dataclasses import replace

import numpy as np
import pytest
from forests import random_forest, random_rows
from shapley import brute_force

import riskmin as rm
from riskmin._threads import thread_budget
from riskmin.explanation.explainers import Players, explainer
from riskmin.explanation.games import Subsets
from riskmin.selection.cells import CellSizes

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=(300, 5)), RANDOM.integers(4, size=300)])
Y = np.sin(X[:, 0]) * X[:, 1] + np.abs(X[:, 2]) + (X[:, 5] == 2) * X[:, 0] + RANDOM.normal(size=300) / 9


@pytest.mark.parametrize("owners", [[0, 1, 2, 3, 4], [0, 0, 1, 2, 1]])
@pytest.mark.parametrize(("trees", "depth", "outputs"), [(1, 1, 1), (12, 3, 2), (5, 8, 1), (600, 2, 1)])
def test_a_forest_gets_its_shapley_values(trees, depth, outputs, owners):
    random = np.random.default_rng(trees)
    forest = random_forest(random, trees, depth, outputs)
    rows, background = random_rows(random, 300), random_rows(random, 7)
    players = np.array(owners), max(owners) + 1
    game = explainer(forest, Players(background, *players))
    assert game.exact
    np.testing.assert_allclose(
        game.shares(rows), Subsets(forest.scores, background, *players).shares(rows), atol=1e-10
    )
    if players[1] == 5:
        wanted = brute_force(lambda some: forest.scores(np.array(some)), rows[0], background)[1]
        np.testing.assert_allclose(game.shares(rows[:1])[0], wanted, atol=1e-10)


def test_trees_that_take_turns_at_the_background_add_up_on_any_threads():
    forest = random_forest(np.random.default_rng(1), 50, 4, 1)
    tables = {name: getattr(forest, name) for name in ("splits", "lows", "highs", "gaps_outside", "leaves")}
    chosen = np.random.default_rng(2).integers(50, size=2500)  # Boosting comes back to its splits like this.
    forest = replace(forest, **{name: table[chosen] for name, table in tables.items()})
    rows = random_rows(np.random.default_rng(3), 54)
    players = Players(rows[:24], np.arange(5), 5)
    game = explainer(forest, players._replace(quick=True))
    found, wanted = game.shares(rows), explainer(forest, players).shares(rows)
    assert not game.exact and 0 < np.linalg.norm(found - wanted) < 0.1 * np.linalg.norm(wanted)
    np.testing.assert_allclose(game.baseline + found.sum(axis=1), forest.scores(rows), atol=1e-9)
    with thread_budget(2):
        np.testing.assert_array_equal(game.shares(rows), found)


def test_a_learned_laplace_kernel_gets_its_shapley_values():
    rows = np.column_stack([X, RANDOM.normal(size=(300, 2))])[:80]
    model = rm.ERMRegressor(hypothesis="adaptive").fit(rows, Y[:80])
    reasons = rm.explain(model, X[80:81, [0, 1, 2, 3, 4, 5, 0, 1]], background=rows[:9])
    assert reasons.exact
    wanted = brute_force(model.predict, X[80, [0, 1, 2, 3, 4, 5, 0, 1]], rows[:9])[1]
    np.testing.assert_allclose(reasons.contributions[0], wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "y", "cells"),
    [
        (rm.AutoRegressor, np.exp(Y / 2), False),
        (rm.AutoRegressor, Y, True),
        (rm.AutoClassifier, Y > 1, False),
        (rm.AutoClassifier, np.digitize(Y, [0.4, 1.2]), False),
    ],
)
def test_learned_kernels_behind_a_map_come_close(kind, y, cells, monkeypatch):
    if cells:
        monkeypatch.setattr("riskmin.auto.members.kernels.cell_sizes", lambda *_, **__: CellSizes(99, 80, 60))
    model = kind(members=["kernels"], categorical=["x5"]).fit(X[:280], y[:280]).model_
    function, rows = model.function, model.features(X[280:])
    players = Players(model.background[:12], np.arange(6), 6, quick=True)
    game = explainer(function, players)
    found, wanted = game.shares(rows), Subsets(function.scores, *players[:3]).shares(rows)
    assert not game.exact and np.linalg.norm(found - wanted) < 0.25 * np.linalg.norm(wanted)
    np.testing.assert_allclose(game.baseline + found.sum(axis=1), function.scores(rows), atol=1e-9)
    np.testing.assert_allclose(game.shares(rows[3:4]), found[3:4], atol=1e-9)
    # A row that differs from the background in one column owes all to that column.
    moved = np.where(np.arange(6) == 1, rows, rows[0])
    alone = explainer(function, players._replace(background=rows[:1])).shares(moved)
    np.testing.assert_allclose(np.delete(alone, 1, axis=1), 0, atol=1e-7 if not cells else 0.2)
