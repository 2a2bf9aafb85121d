"""A design of codes gives what its dense matrix gives, and the compiled likelihoods what SciPy gives."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin.hypotheses.coded import CodedDesign
from riskmin.hypotheses.storage import design_of
from riskmin.losses import Logistic


@pytest.fixture(autouse=True)
def small_tables_count(monkeypatch):
    monkeypatch.setattr("riskmin.hypotheses.coded._LEAST_ENTRIES", 0)
    monkeypatch.setattr("riskmin.hypotheses.coded._PIECE", 1000)


def table(rows=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"size": rng.normal(size=rows), "town": [f"t{k}" for k in rng.integers(60, size=rows)]}
    )
    frame["kind"] = rng.choice(["a", "b", "c", None], rows, p=[0.7, 0.1, 0.1, 0.1])
    frame["age"] = np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows))
    return frame, rng.gamma(3, np.exp(frame["size"] / 2 + (frame.town < "t2")))


@pytest.mark.parametrize("intercept", [True, False])
def test_products_and_hessians_are_those_of_the_matrix(intercept):
    rng, X = np.random.default_rng(0), rm.TableEncoder().fit_transform(table()[0])
    X = np.column_stack([np.zeros(len(X)), X * rng.uniform(-3, 3, X.shape[1])])
    design, center = design_of(sparse.csr_array(X), intercept)
    assert isinstance(design, CodedDesign)
    rows, dense = rng.permutation(len(X))[:400], np.column_stack([np.full(len(X), intercept), X - center])
    for each, matrix in ((design, dense), (design.take(rows), dense[rows])):
        theta, weights = rng.normal(size=matrix.shape[1]), rng.integers(3, size=len(matrix)) / 2
        np.testing.assert_allclose(each.multiply(theta), matrix @ theta, atol=1e-12)
        np.testing.assert_allclose(each.transposed(weights), weights @ matrix, atol=1e-10)
        np.testing.assert_allclose(each.moments(weights)[1], weights @ matrix**2 / weights.sum())
        for columns in (np.arange(len(theta)), np.arange(1, len(theta), 3), np.array([0]), np.array([5])):
            expected = matrix[:, columns].T * weights @ matrix[:, columns]
            np.testing.assert_allclose(each.gram_of(columns, weights), expected, atol=1e-10)


@pytest.mark.parametrize(("loss", "penalty"), [("gamma", "l1"), ("squared", "group"), ("absolute", "l2")])
def test_a_sparse_encoder_gives_the_dense_ones_model(loss, penalty):
    frame, y = table()
    new = pd.DataFrame({"size": [0, 1], "town": ["unseen", "t3"], "kind": [None, "b"], "age": [0.5, None]})
    models = [
        make_pipeline(rm.TableEncoder(sparse_output=each), rm.ERMRegressor(loss, penalty=penalty, alpha=0.02))
        for each in (False, True)
    ]
    with pytest.warns(UserWarning, match="never saw"):
        np.testing.assert_allclose(*(model.fit(frame, y).predict(new) for model in models), rtol=1e-6)
    assert sparse.issparse(models[1][0].transform(frame[:2]))


def test_the_compiled_likelihoods_are_exact_to_rounding():
    f = np.concatenate([np.geomspace(1e-12, 250, 500), -np.geomspace(1e-12, 250, 500), [0]])
    np.testing.assert_allclose(Logistic().value(1, f), np.logaddexp(0, -f), rtol=2e-15)
    np.testing.assert_allclose(Logistic().derivatives(-1, f)[0], special.expit(f), rtol=2e-15)
    np.testing.assert_array_equal(Logistic().value(1, np.array([np.inf, -1e9, np.nan])), [0, 1e9, np.nan])
    np.testing.assert_allclose(rm.Tweedie(1).derivatives(1, f), [np.expm1(f), np.exp(f)], rtol=2e-15)
    np.testing.assert_allclose(rm.Tweedie(1.5).value(0, f), 2 * np.exp(f / 2), rtol=2e-15)
