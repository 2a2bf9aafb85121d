"""The binned table that folds share."""

import numpy as np

from riskmin.trees.binning import bin_table


def test_a_binned_cell_takes_two_bytes():
    X = np.random.default_rng(0).normal(size=(1000, 16))
    block = bin_table(X, np.zeros(16, int), np.zeros(16, int))
    assert block.columns.nbytes + block.words.nbytes == 2 * X.size


def test_bins_keep_the_order_of_the_values():
    X = np.random.default_rng(0).lognormal(size=(1000, 1))
    bins = bin_table(X, np.zeros(1, int), np.zeros(1, int)).columns[0][np.argsort(X[:, 0])].astype(int)
    assert (np.diff(bins) >= 0).all() and len(set(bins)) > 30
