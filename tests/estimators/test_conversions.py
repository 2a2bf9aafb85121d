"""The manual's table of conversions from scikit-learn."""

import pytest
from numpy.testing import assert_allclose
from oracles import sample
from sklearn import linear_model as linear
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import LinearSVC, LinearSVR

import riskmin as rm

ROWS, MIXED = 60, rm.ElasticNet(l1_ratio=0.3)
TIGHT, THROUGH_ZERO = {"tol": 1e-10, "max_iter": 100000}, {"fit_intercept": False}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (linear.LinearRegression(), rm.ERMRegressor(penalty=None)),
        (linear.Ridge(7), rm.ERMRegressor(alpha=7 / ROWS)),
        (
            KernelRidge(7, kernel="rbf", gamma=1),
            rm.ERMRegressor("squared", rm.RBF(1), alpha=7 / ROWS, **THROUGH_ZERO),
        ),
        (linear.ElasticNet(0.1, l1_ratio=0.3, **TIGHT), rm.ERMRegressor(penalty=MIXED, alpha=0.1)),
        (
            linear.QuantileRegressor(quantile=0.77, alpha=0.02),
            rm.ERMRegressor(rm.Pinball(0.77), penalty="l1", alpha=0.02),
        ),
        (linear.PoissonRegressor(alpha=0.3, **TIGHT), rm.ERMRegressor("poisson", alpha=0.3)),
        (
            linear.LogisticRegression(C=0.5, l1_ratio=0.3, solver="saga", **TIGHT),
            rm.ERMClassifier(penalty=MIXED, alpha=2 / ROWS),
        ),
        (
            LinearSVC(C=0.5, **TIGHT, **THROUGH_ZERO),
            rm.ERMClassifier("squared_hinge", alpha=2 / ROWS, **THROUGH_ZERO),
        ),
        (
            LinearSVR(C=0.5, epsilon=0.1, **TIGHT, **THROUGH_ZERO),
            rm.ERMRegressor("epsilon_insensitive", alpha=2 / ROWS, **THROUGH_ZERO),
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_same_fit(theirs, ours):
    classes = isinstance(ours, rm.ERMClassifier)
    X, y, _ = sample("logistic" if classes else "poisson", ROWS)
    models = theirs.fit(X, y), ours.set_params(standardize=False).fit(X, y)
    assert_allclose(
        *(model.decision_function(X) if classes else model.predict(X) for model in models), atol=1e-5
    )
