"""A fit depends on the values of X, and not on where they came from."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import riskmin as rm
from riskmin.data.sources import source_labels

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "income": np.where(RNG.random(300) < 0.1, np.nan, RNG.lognormal(10, 1, 300)),
        "town": RNG.choice(list("abcde"), 300),
        "member": RNG.random(300) < 0.02,
        "hue": RNG.choice(["red", "green", "blue", None], 300),
        "rate": RNG.normal(size=300) / 100,
    }
)
Y = 100 * TABLE["rate"] + (TABLE["town"] == "b") + RNG.normal(size=300)


@pytest.mark.parametrize("penalty", ["l2", "group"])
def test_every_copy_of_an_encoders_matrix_gives_one_model(penalty):
    X = rm.TableEncoder(sparse_output=True).fit_transform(TABLE)
    frame = rm.TableEncoder().set_output(transform="pandas").fit_transform(TABLE)
    model = rm.ERMRegressor(penalty=penalty, alpha=0.05, tol=1e-10)
    expected = model.set_params(standardize=True).fit(frame, Y).coef_
    model.set_params(standardize="auto")
    for copy in (X, X.copy(), X[:300], sparse.csc_matrix(X), pickle.loads(pickle.dumps(X)), X.toarray()):
        np.testing.assert_allclose(model.fit(copy, Y).coef_, expected, rtol=1e-5, atol=1e-10)


@pytest.mark.parametrize("drop_first", [False, True])
def test_the_values_show_the_source_columns_that_the_names_do(drop_first):
    encoder = rm.TableEncoder(drop_first=drop_first)
    X = encoder.fit_transform(TABLE)
    found, named = (source_labels(X, names) for names in (None, encoder.get_feature_names_out()))
    assert pd.factorize(np.array(found))[0].tolist() == pd.factorize(np.array(named))[0].tolist()


def test_words_are_neither_scaled_nor_grouped():
    counts = sparse.csr_array(np.random.default_rng(0).poisson(0.6 / np.arange(1, 201) ** 0.7, (300, 200)))
    for X in (counts, counts.sign()):
        auto, plain = (rm.ERMRegressor(standardize=each).fit(X, Y).coef_ for each in ("auto", False))
        np.testing.assert_array_equal(auto, plain)
        assert len(set(source_labels(X, None))) == 200


def test_a_group_by_name_needs_names():
    with pytest.raises(rm.RiskminError, match="set_output"):
        rm.ERMRegressor(penalty=rm.GroupLasso([["town"]])).fit(rm.TableEncoder().fit_transform(TABLE), Y)
