"""One tree against brute force, and what boosting must never do."""

import itertools

import numpy as np
import pytest

from riskmin._loops.tree_rows import fit_leaves
from riskmin._threads import thread_budget
from riskmin.data.features import Features
from riskmin.data.observed import Observed
from riskmin.losses import Logistic, Squared
from riskmin.trees import booster as boosting
from riskmin.trees.booster import BinnedTable, Booster
from riskmin.trees.pace import Pace

EVERY_ROW = 1e6  # A share at which no row is left out of the sample.


def booster_of(X, y, pace, levels=None, weights=None, loss=None):
    levels = np.zeros(X.shape[1], int) if levels is None else np.array(levels)
    weights = np.ones(len(y)) if weights is None else weights
    risk = (loss or Squared())._bind(Observed(y, weights), weights.sum())
    return Booster(BinnedTable(Features(X, levels), 0 * levels), [risk], pace, [0])


def cell_means(cells, y):
    return (np.bincount(cells, y) / np.maximum(np.bincount(cells), 1))[cells]


def questions(X, levels):
    """Yield every split: of one level from the rest, or at a threshold with the gaps on either side."""
    for column, count in zip(X.T, levels, strict=True):
        for value in np.unique(column[~np.isnan(column)]):
            yield from [column == value] if count else [column > value, ~(column <= value)]
        yield np.isnan(column)


@pytest.mark.parametrize("seed", range(5))
def test_each_level_takes_the_best_split_and_each_leaf_its_mean(seed):
    random = np.random.default_rng(seed)
    X = random.integers(12, size=(3000, 4)).astype(float)
    X[:, 3] %= 3
    X[random.random(3000) < 0.2, 1] = np.nan
    cuts = random.integers(3, 9, 2)
    gaps_above = ~(X[:, 1] <= cuts[1]) if seed % 2 else X[:, 1] > cuts[1]
    y = 8 * (X[:, 0] > cuts[0]) + 4 * gaps_above + 2 * (X[:, 3] == 1) + 0.3 * random.normal(size=3000)
    levels = [0, 0, 0, 3]
    cells = np.zeros(3000, int)
    for _ in range(3):
        options = (2 * cells + answer for answer in questions(X, levels))
        cells = min(options, key=lambda option: ((y - cell_means(option, y)) ** 2).sum())
    booster = booster_of(X, y, Pace(3, 1.0, 1e-6, EVERY_ROW), levels)
    booster.grow(1)
    np.testing.assert_allclose(booster.forest(1).scores(X)[:, 0], cell_means(cells, y), atol=1e-4)


def test_a_leaf_is_the_newton_step_drawn_towards_its_parent():
    random = np.random.default_rng(0)
    slopes, curvatures = random.normal(size=(2, 50)), random.random((2, 50))
    leaves = random.integers(7, size=50).astype(np.uint8)  # The last leaf is empty.
    found = fit_leaves(slopes.astype("f4"), curvatures.astype("f4"), leaves, np.zeros(3, "f4"), 2.0)
    for leaf, output in itertools.product(range(8), range(2)):
        step = 0.0
        for level in range(4):
            own = leaves % 2**level == leaf % 2**level
            step = (2 * step - slopes[output, own].sum()) / (curvatures[output, own].sum() + 2)
        assert found[leaf, output] == pytest.approx(step, abs=1e-6)


def mixed_table(rows, width=6):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    X[:, 1] += 3 * X[:, 0]
    X[::7, 2] = np.nan
    X[:, 3:6] = random.integers([5, 40, 300], size=(rows, 3))
    y = X[:, 0] + np.sin(X[:, 4]) + (X[:, 3] == 2) + random.normal(size=rows)
    return X, y, [0, 0, 0, 5, 40, 300] + [0] * (width - 6)


@pytest.mark.parametrize("width", [6, 200])
def test_the_forest_gives_held_out_rows_the_scores_that_tuned_it_whatever_their_targets(width):
    X, y, levels = mixed_table(900, width)
    held = np.arange(900) % 3 == 0
    scores = []
    for targets in (y, np.where(held, -5 * y, y)):
        booster = booster_of(X, targets, Pace(5, 0.2, 10.0, 0.5), levels, 1.0 - held)
        booster.grow(20)
        scores.append(booster.forest(20).scores(X[held]))
        np.testing.assert_allclose(scores[-1], booster.scores[held], atol=1e-12)
        assert booster.risks[-1] < 0.7 * booster.risks[0]
    np.testing.assert_array_equal(*scores)


def test_a_category_of_noise_does_not_leak_its_own_rows_targets():
    random = np.random.default_rng(0)
    X, y = random.integers(2000, size=(4000, 1)).astype(float), random.choice([-1.0, 1.0], 4000)
    booster = booster_of(X, y, Pace(4, 0.1, 10.0, 0.5), [2000], loss=Logistic())
    booster.grow(50)
    assert booster.risks[-1] > 0.97 * np.log(2)  # The levels' own means would give under 0.4.


def test_threads_within_a_tree_change_nothing(monkeypatch):
    monkeypatch.setattr(boosting, "_THREADED_CELLS", 0)
    X, y, levels = mixed_table(2000, 30)
    scores = []
    for threads in (1, 2, 3):
        with thread_budget(threads):
            booster = booster_of(X, y, Pace(6, 0.2, 10.0, 0.5), levels)
            booster.grow(8)
        scores.append(booster.scores)
    np.testing.assert_array_equal(scores[0], scores[1])
    np.testing.assert_array_equal(scores[0], scores[2])
