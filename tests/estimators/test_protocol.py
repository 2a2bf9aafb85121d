"""The estimators keep scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import sample
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskmin as rm

SEVEN = [
    rm.ERMClassifier(tol=1e-12),
    rm.ERMRegressor(tol=1e-12),
    rm.ERMClassifierCV(tol=1e-12, alphas=[1, 0.1], cv=2),
    rm.ERMRegressorCV(tol=1e-12, alphas=3),
    rm.SVC(tol=1e-12),
    rm.SVR(tol=1e-12),
    rm.LassoCV(tol=1e-12, alphas=5),
]


@parametrize_with_checks(SEVEN)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", SEVEN, ids=lambda model: type(model).__name__)
def test_pipelines_searches_pickles_and_column_names(model):
    X, y, _ = sample("logistic" if is_classifier(model) else "squared")
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), clone(model))
    search = GridSearchCV(
        pipeline, {f"{pipeline.steps[-1][0]}__tol": [1e-4, 1e-8]}, cv=2, error_score="raise"
    )
    restored = pickle.loads(pickle.dumps(search.fit(frame, y)))
    assert np.array_equal(restored.predict(frame), search.predict(frame))
    assert restored.best_estimator_[-1].feature_names_in_.tolist() == ["a", "b", "c"]


def test_a_precomputed_kernel_is_split_by_rows_and_columns():
    X, y, _ = sample("hinge")
    direct = cross_val_score(rm.SVC(kernel="linear"), X, y)
    for model in (rm.SVC(kernel="precomputed"), rm.ERMClassifier(hypothesis="precomputed")):
        assert np.array_equal(cross_val_score(model, X @ X.T, y), direct)
