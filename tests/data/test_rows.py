"""A container cuts all that it has for each row, and nothing else."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from riskmin.assessment.sample import make_sample, with_subgroups_of
from riskmin.data.features import Features
from riskmin.data.observed import Data

ROWS = np.array([4, 1, 1])
NUMBERS = np.arange(6.0)


def test_data_cuts_its_features_and_their_words():
    X = np.c_[NUMBERS, NUMBERS % 2]
    coded = Features(X, np.array([0, 2]), words=sparse.csr_array(np.diag(NUMBERS)))
    data = Data(NUMBERS, NUMBERS + 1, time=-NUMBERS, X=X, positions=np.arange(6), given=6, coded=coded)
    some = data.take(ROWS)
    found = (some.y, some.weights - 1, -some.observed.time, some.X[:, 0], some.positions)
    for values in (*found, some.coded.values[:, 0], some.coded.words.sum(axis=1)):
        assert values.tolist() == ROWS.tolist()
    assert some.offset is None and some.given == 6 and some.coded.levels.tolist() == [0, 2]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_sample_cuts_the_callers_own_frame(frame):
    sample = make_sample(frame({"x": NUMBERS, "town": list("abcdef")}), NUMBERS, None, None)
    some = with_subgroups_of(sample, "town").take(ROWS)
    assert type(some.X) is frame and list(some.X["x"]) == some.y.tolist() == some.by.codes.tolist()
    assert some.given_weights is None and some.weights.tolist() == [1, 1, 1]


def test_the_one_hot_view_is_that_of_pandas():
    rng = np.random.default_rng(0)
    size = pd.Series(rng.normal(5, 2, 40)).mask(rng.random(40) < 0.2)
    town = rng.integers(3, size=40)
    features = Features(np.c_[town, size, np.full(40, 0.1)], np.array([3, 0, 0]))
    standardized = ((size - size.mean()) / size.std(ddof=0)).fillna(0)
    expected = np.c_[standardized, np.zeros(40), size.isna(), pd.get_dummies(town)]
    view = features.one_hot()
    np.testing.assert_allclose(view.matrix(features.values), expected, atol=1e-12)
    assert view.sources.tolist() == [1, 2, 1, 0, 0, 0]
