"""Every maker of folds, on seeded random rows."""

import numpy as np
import pytest
from sklearn import model_selection

from riskmin import RiskminError
from riskmin.data import splits


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def assert_tests_each_row_once(folds, groups):
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(groups)))
    for train, test in folds:
        assert len(train) + len(test) == len(groups)
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("name", ["KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold"])
def test_k_folds_are_scikit_learns(name, rng):
    y = rng.choice(["a", "b", "c"], 60)
    groups = rng.integers(15, size=60) if "Group" in name else None
    found = splits.k_folds(4, y, groups, stratified="Stratified" in name, seed=7)
    splitter = getattr(model_selection, name)(4, shuffle=True, random_state=7)
    np.testing.assert_equal(found, list(splitter.split(y, y, groups)))


def test_classes_with_fewer_rows_than_folds_are_not_stratified():
    assert_tests_each_row_once(splits.k_folds(3, np.arange(8) // 2, None, stratified=True), np.arange(8))
    with pytest.raises(RiskminError, match="3 folds need 3 groups, but there are 2"):
        splits.k_folds(3, np.arange(8), np.arange(8) % 2)


def test_units_are_dealt_out_whole_and_evenly(rng):
    units = np.unique(rng.integers(23, size=90), return_inverse=True)[1]
    folds = splits.folds_of(splits.dealt(units, 5, rng))
    assert_tests_each_row_once(folds, units)
    assert len(folds) == 5 and np.ptp([len(set(units[fold.test])) for fold in folds]) <= 1
    held = splits.held_out(units, 6, rng)
    assert len(set(units[held])) == 6 and not set(units[held]) & set(units[~held])


def test_each_class_is_dealt_out_evenly(rng):
    y = rng.choice(4, 50, p=[0.6, 0.3, 0.06, 0.04])
    counts = np.zeros((4, 5))
    np.add.at(counts, (y, splits.dealt_by_class(y, 5, np.random.RandomState(0))), 1)
    assert np.ptp(counts, axis=1).max() <= 1 and counts.sum(axis=0).tolist() == [10] * 5


@pytest.mark.parametrize(("rows", "sizes"), [(10, [2] * 5), (12, [3, 2, 3, 2, 2]), (3, [1, 1, 1])])
def test_consecutive_folds_are_runs_of_nearly_equal_length(rows, sizes):
    tests = [fold.test for fold in splits.folds_of(splits.consecutive(rows, 5))]
    assert list(map(len, tests)) == sizes
    assert np.concatenate(tests).tolist() == list(range(rows))


def test_a_forward_split_trains_on_all_of_its_past_and_nothing_else(rng):
    times = rng.integers(30, size=100).astype(float)
    folds = splits.forward_splits(times, 4)
    for train, test in folds:
        assert train.tolist() == np.flatnonzero(times < times[test].min()).tolist()
    tested = np.sort(np.concatenate([fold.test for fold in folds]))
    assert tested.tolist() == np.flatnonzero(times >= np.sort(times)[50]).tolist()


def test_renumbered_folds_hold_the_same_rows(rng):
    kept = np.sort(rng.choice(20, 12, replace=False))
    folds = splits.k_folds(3, np.zeros(20), None, seed=0)
    for whole, part in zip(folds, splits.renumbered(folds, kept, 20), strict=True):
        np.testing.assert_equal([kept[rows] for rows in part], [np.intersect1d(rows, kept) for rows in whole])
