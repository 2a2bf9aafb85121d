"""Random forests with every kind of input and test, which no fit is sure to give."""

import numpy as np

from riskmin.trees.forest import Forest, Lookup, Ratio

LEVELS = 40


def random_rows(random, count):
    """Three numbers on a grid with gaps and zeros, then two categories, of which −1 is a new level."""
    numbers = random.integers(-3, 8, (count, 3)) / 10
    numbers[random.random(numbers.shape) < 0.15] = np.nan
    return np.column_stack([numbers, random.integers(-1, LEVELS, (count, 2))])


def random_forest(random, trees, depth, outputs):
    """Its thresholds are values that the rows have, so ties are common."""

    def lookup(columns):
        keys = np.flatnonzero(random.random((LEVELS + 1) ** len(columns)) < 0.6)
        strides = (LEVELS + 1) ** np.arange(len(columns))
        return Lookup(columns, strides, keys, random.integers(16, size=len(keys)), 7.0)

    derived = Ratio((0, 1)), Ratio((2, 0)), lookup((3,)), lookup((4, 3)), lookup((4, 3)), Ratio((0, 1))
    intercepts = random.normal(size=outputs)
    shape = trees, depth
    splits = random.integers(5 + len(derived), size=shape, dtype=np.int32)
    rows = random_rows(random, 50)
    inputs = np.vstack([rows.T, *(each.at(rows) for each in derived)])
    highs = np.nan_to_num(inputs[splits, random.integers(50, size=shape)], nan=np.inf, posinf=np.inf)
    lows = np.where((random.random(shape) < 0.2) & np.isfinite(highs), highs, -np.inf)
    leaves = random.normal(size=(trees, 2**depth, outputs))
    return Forest(5, derived, splits, lows, highs, random.random(shape) < 0.5, leaves, intercepts)
