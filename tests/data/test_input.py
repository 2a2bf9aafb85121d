"""Any container gives one answer, and bad input one clear sentence."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import estimator, sample, scores
from scipy import sparse

import riskmin as rm


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def long_indices(X):
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_repeats(X):
    rows, columns = X.shape
    order = np.tile(np.arange(columns)[::-1], 2)
    return sparse.csr_matrix(
        (X[:, order].ravel() / 2, np.tile(order, rows), 2 * columns * np.arange(rows + 1))
    )


CONTAINERS = [
    np.asfortranarray,
    lambda X: X.astype(np.float32),
    lambda X: X.astype(np.int8),
    lambda X: X.astype(">f8"),
    lambda X: X.repeat(2, axis=1)[:, ::2],
    np.ndarray.tolist,
    read_only,
    sparse.csr_matrix,
    sparse.coo_array,
    lambda X: sparse.csc_array(X.astype(np.int8)),
    lambda X: long_indices(sparse.csr_array(X)),
    lambda X: long_indices(sparse.csc_matrix(X)),
    unsorted_with_repeats,
    lambda X: pd.DataFrame(X, columns=list("abc"), index=np.arange(len(X))[::-1]).convert_dtypes(),
    lambda X: pl.DataFrame(X, schema=list("abc")),
]


@pytest.mark.parametrize(
    ("loss", "tuned", "arguments"),
    [
        ("squared", True, {"penalty": "l1", "alphas": 4}),
        ("logistic", False, {"penalty": None}),
        ("hinge", False, {}),
        ("hinge", False, {"hypothesis": "rbf"}),
        ("poisson", False, {"hypothesis": "laplacian"}),
        ("multinomial", False, {"hypothesis": "poly"}),
        ("huber", False, {"hypothesis": "spline"}),
        ("squared", False, {"hypothesis": rm.Nystroem(rank=9)}),
    ],
)
def test_every_container_gives_one_answer_and_is_left_unchanged(loss, tuned, arguments):
    X, y, weights = sample(loss, 40, density=0.7)
    X, y, weights = np.round(4 * X), read_only(y), read_only(weights)
    first = estimator(loss, tuned, standardize=False, **arguments).fit(X, y, weights)
    for container in CONTAINERS:
        rows = container(X)
        before = pickle.dumps(rows.data if sparse.issparse(rows) else np.asarray(rows))
        model = estimator(loss, tuned, standardize=False, **arguments).fit(rows, y, weights)
        assert_allclose(scores(model, rows), scores(first, X), atol=1e-5)
        if not hasattr(rows, "columns"):
            assert_allclose(scores(first, rows), scores(model, X), atol=1e-5)
        assert pickle.dumps(rows.data if sparse.issparse(rows) else np.asarray(rows)) == before


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("model", [rm.ERMClassifier(), rm.SVC(), rm.SVR(), rm.LassoCV(alphas=3)])
def test_swapped_columns_are_refused(model, frame):
    X, y, _ = sample("logistic")
    model.fit(frame({"a": X[:, 0], "b": X[:, 1]}), y)
    with pytest.raises(rm.RiskminError, match="same order"):
        model.predict(frame({"b": X[:, 1], "a": X[:, 0]}))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [2.5, 7.5], [3, 10**17]])
def test_any_labels(labels):
    X, y, _ = sample("logistic")
    plain = rm.ERMClassifier().fit(X, y).predict(X)
    for container in (list, pl.Series, pd.Series, pd.Categorical):
        model = rm.ERMClassifier().fit(X, container([labels[each] for each in y]))
        assert model.predict(X).tolist() == [labels[each] for each in plain]


X4, Y4 = [[0.0], [1], [2], [3]], [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("model", "arguments", "words"),
    [
        (rm.ERMClassifier(), ([[0], [np.nan], [2], [3]], Y4), "X has NaN in row 1, column 0"),
        (rm.SVC(), (sparse.csr_array([[0], [1], [np.inf], [3]]), Y4), "X has infinity in row 2"),
        (rm.ERMRegressor(), (X4, [0, 1, np.nan, 2]), "y has NaN in row 2"),
        (rm.ERMClassifier(), (X4, ["a", None, "b", "a"]), "no label.* row 1"),
        (rm.ERMClassifier(), (X4, list("aaaa")), "only one class, 'a'"),
        (rm.ERMClassifierCV(), (X4, Y4, [1, 0, 1, 0]), "only one class"),
        (rm.ERMClassifier("logisic"), (X4, Y4), "Unknown loss 'logisic': did you mean 'logistic'"),
        (rm.ERMClassifier("squared"), (X4, Y4), "use ERMRegressor"),
        (rm.ERMRegressor("hinge"), (X4, Y4), "use ERMClassifier"),
        (rm.ERMRegressor(hypothesis="rfb"), (X4, Y4), "did you mean 'rbf'"),
        (rm.ERMRegressor(penalty="L1"), (X4, Y4), "did you mean 'l1'"),
        (rm.ERMRegressor(alpha=-1), (X4, Y4), "alpha must be"),
        (rm.ERMRegressor(hypothesis="rbf", alpha=0), (X4, Y4), "small alpha"),
        (rm.ERMRegressorCV(hypothesis="rbf", alphas=[1, 0], cv=2), (X4, Y4), "small alpha"),
        (rm.ERMRegressor("poisson"), (X4, [0, -1, 2, 3]), "for counts"),
        (rm.ERMRegressor("huber"), (X4, np.eye(4)), "matrix y needs loss='squared'"),
        (rm.ERMRegressor(), (X4, [[0], [1, 2], [2], [3]]), "y "),
        (rm.ERMRegressor(), (X4, Y4[:3]), "4 rows but y has 3"),
        (rm.ERMRegressor(), (X4, Y4, [1, -1, 1, 1]), "not be negative"),
        (rm.ERMRegressor(), ([["a"], ["b"], ["a"], ["b"]], Y4), "TableEncoder"),
        (rm.ERMRegressor(penalty=rm.ElasticNet(factors=[1, 2])), (X4, Y4), "2 factors for 1 columns"),
        (rm.ERMRegressor(hypothesis="precomputed"), (X4, Y4), "must be square"),
        (rm.ERMRegressor(hypothesis="precomputed"), (np.tri(4), Y4), "not symmetric"),
        (rm.ERMRegressorCV(), (X4, Y4), "5 folds need 5 rows"),
        (rm.ERMClassifierCV(penalty=rm.Firth(), cv=2), (X4, Y4), "no alpha to tune"),
        (rm.ERMClassifierCV("hinge", metric="log_loss", cv=2), (X4, Y4), "no probabilities"),
        (rm.SVC(C=0), (X4, Y4), "C must be"),
    ],
)
def test_bad_input_gets_one_sentence(model, arguments, words):
    with pytest.raises(rm.RiskminError, match=words) as caught:
        model.fit(*arguments)
    assert "\n" not in str(caught.value)


def test_a_zero_under_the_gamma_loss_names_its_row():
    with pytest.raises(rm.RiskminError, match="y has 0 in row 2"):
        rm.ERMRegressor("gamma").fit([[0], [1], [2], [3]], [-1, 2, 0, 3], [0, 1, 1, 1])
