"""The workloads. Each prepares its data, and returns the work to time for riskmin and for its peer.

A job returns a `Result`, whose validation error is computed after the clock has stopped.
Imports are local, because a peer's environment holds nothing but that peer.
"""

import importlib
from dataclasses import dataclass

import numpy as np
from data import load
from tables_and_groups import workload

COSTS, GAMMAS = np.logspace(-1, 3, 9), np.logspace(-3, -1, 5)


def folds_of(y, count, stratified):
    from sklearn.model_selection import KFold, StratifiedKFold

    return list((StratifiedKFold if stratified else KFold)(count, shuffle=True, random_state=0).split(y, y))


def certified(model):
    if model.certificate_.status != "optimal":
        raise RuntimeError(f"not optimal: {model.certificate_}")
    return model


@dataclass(frozen=True)
class Result:
    error: object
    model: object = None


def constant(value, model=None):
    return Result(lambda: float(value), model)


def best_score(model):
    return constant(certified(model).cv_results_["score"][model.best_index_], model)


def svm_class(side, name):
    """Return SVC or SVR from riskmin, scikit-learn or its Intel extension."""
    module = {"riskmin": "riskmin", "scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}[side]
    return getattr(importlib.import_module(module), name)


def svm_search(side, rows, jobs, standardize):
    """Return the search over C and gamma, for five folds of `rows` rows."""
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    if side != "riskmin":
        return GridSearchCV(svm_class(side, "SVC")(), {"C": COSTS, "gamma": GAMMAS}, cv=cv, n_jobs=jobs)
    import riskmin as rm

    kernels, alphas = [rm.RBF(gamma) for gamma in GAMMAS], 1 / (COSTS * 0.8 * rows)
    return rm.ERMClassifierCV("hinge", kernels, alphas=alphas, cv=cv, standardize=standardize, n_jobs=jobs)


def tune_svm(name):
    def prepare(folder, side, jobs):
        X, y = load(folder, name)
        search = svm_search(side, len(y), jobs, False)
        return lambda: (
            best_score(search.fit(X, y)) if side == "riskmin" else constant(1 - search.fit(X, y).best_score_)
        )

    return prepare


def nested_svm(folder, side, jobs):
    from sklearn.model_selection import ShuffleSplit, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = load(folder, "oj")
    outer = ShuffleSplit(25, test_size=0.1, random_state=0)
    if side == "riskmin":
        import riskmin as rm

        search = svm_search(side, 0.9 * len(y), jobs, True)
        return lambda: constant(rm.assess(search, X, y, method="corrected-t", cv=outer, n_jobs=jobs).estimate)
    search = make_pipeline(StandardScaler(), svm_search(side, None, None, None))
    return lambda: constant(1 - cross_val_score(search, X, y, cv=outer, n_jobs=jobs).mean())


def split(X, y, training):
    """Return `training` random rows, and up to 5,000 others."""
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:training], order[training : training + 5000]
    return X[train], y[train], X[test], y[test]


def error_of(side, model, X, y):
    predicted = (certified(model) if side == "riskmin" else model).predict(X)
    return float(np.mean(predicted != y if hasattr(model, "classes_") else (predicted - y) ** 2))


def single_fit(make, name, rows=None):
    """Time a fit on all rows, or on `rows` of them. With none to spare, a second fit on 80% is validated."""

    def prepare(folder, side, jobs):
        X, y = load(folder, name)
        X_train, y_train, X_test, y_test = split(X, y, rows or int(0.8 * len(y)))

        def job():
            model = make(side, jobs).fit(*((X_train, y_train) if rows else (X, y)))
            if side == "riskmin":
                certified(model)
            return Result(
                lambda: error_of(
                    side, model if rows else make(side, jobs).fit(X_train, y_train), X_test, y_test
                ),
                model,
            )

        return job

    return prepare


def svm(name, **arguments):
    return lambda side, jobs: svm_class(side, name)(
        **arguments, **({"n_jobs": jobs} if side == "riskmin" else {})
    )


def linear_svm(side, jobs):
    from sklearn.svm import LinearSVC

    return (
        svm("SVC", kernel="linear")(side, jobs)
        if side == "riskmin"
        else LinearSVC(loss="hinge", random_state=0)
    )


def predict_svm(folder, side, jobs):
    X, y = load(folder, "adult")
    model, rows = svm("SVC")(side, jobs).fit(X, y), np.ascontiguousarray(X[:5000])
    if side == "riskmin":
        certified(model)
    return lambda: constant(np.mean(model.predict(rows) != y[:5000]), model)


def adelie_fold(X, y, alphas, logistic, rows):
    """Fit one fold's path, or the full one if it holds out no rows, and return the held-out losses."""
    import adelie
    from scipy import sparse

    weights = np.ones(len(y))
    weights[rows] = 0
    family = (adelie.glm.binomial if logistic else adelie.glm.gaussian)(y, weights=weights / weights.sum())
    matrix = adelie.matrix.sparse(X, method="naive") if sparse.issparse(X) else X
    state = adelie.grpnet(matrix, family, lmda_path=alphas, early_exit=False, progress_bar=False)
    if len(rows) == 0:
        return None
    scores = state.betas @ X[rows].T
    scores = (scores.toarray() if sparse.issparse(scores) else scores) + state.intercepts[:, None]
    return np.mean(
        np.logaddexp(0, scores) - y[rows] * scores if logistic else (scores - y[rows]) ** 2, axis=1
    )


def sparse_path(name, count):
    def prepare(folder, side, jobs):
        logistic = name == "sms"
        X, y = load(folder, name)
        y = y.astype(float)
        largest = np.abs(X.T @ (y - y.mean())).max() / len(y)
        alphas, folds = np.geomspace(largest, largest / 100, count), folds_of(y, 5, logistic)
        if side == "riskmin":
            import riskmin as rm

            kind = rm.ERMClassifierCV if logistic else rm.ERMRegressorCV
            model = kind(penalty="l1", alphas=alphas, cv=folds, standardize=False, n_jobs=jobs)
            return lambda: best_score(model.fit(X, y))
        from joblib import Parallel, delayed

        X, held_out = X.tocsc() if logistic else X, [test for _, test in folds] + [np.zeros(0, int)]

        def job():
            losses = Parallel(jobs, max_nbytes="1M", mmap_mode="c")(
                delayed(adelie_fold)(X, y, alphas, logistic, rows) for rows in held_out
            )
            return constant(np.mean(losses[:5], axis=0).min())

        return job

    return prepare


def tall_lasso(folder, side, jobs):
    X, y = load(folder, "diamonds")
    kind = importlib.import_module("riskmin" if side == "riskmin" else "sklearn.linear_model").LassoCV
    model = kind(cv=folds_of(y, 10, False), n_jobs=jobs)

    def job():
        model.fit(X, y)
        return constant((certified(model) if side == "riskmin" else model).mse_path_.mean(axis=1).min())

    return job


def ridge_logistic(folder, side, jobs):
    X, y = load(folder, "adult")
    costs, folds = np.logspace(-4, 4, 20), folds_of(y, 5, True)
    if side == "riskmin":
        import riskmin as rm

        alphas = 1 / (costs * 0.8 * len(y))
        model = rm.ERMClassifierCV(
            "logistic", alphas=alphas, cv=folds, metric="error", standardize=False, n_jobs=jobs
        )
        return lambda: best_score(model.fit(X, y))
    from sklearn.linear_model import LogisticRegressionCV

    model = LogisticRegressionCV(
        Cs=costs,
        l1_ratios=(0,),
        cv=folds,
        solver="newton-cholesky",
        scoring="accuracy",
        use_legacy_attributes=False,
        n_jobs=jobs,
    )
    return lambda: constant(1 - model.fit(X, y).scores_.mean(axis=0).max())


def quantile(folder, side, jobs):
    X, y = load(folder, "diamonds")
    X_train, y_train, X_test, y_test = split(X, y, int(0.8 * len(y)))
    if side == "riskmin":
        import riskmin as rm

        def fit(X, y):
            model = rm.ERMRegressor(rm.Pinball(0.9), penalty=None, standardize=False, n_jobs=jobs)
            return certified(model.fit(X, y)).predict
    else:
        import statsmodels.api as sm

        def fit(X, y):
            result = sm.QuantReg(y, sm.add_constant(X)).fit(q=0.9)
            return lambda rows: result.predict(sm.add_constant(rows))

    def validate():
        residuals = y_test - fit(X_train, y_train)(X_test)
        return float(np.mean(np.maximum(0.9 * residuals, -0.1 * residuals)))

    return lambda: fit(X, y) and Result(validate)


@dataclass(frozen=True)
class Workload:
    """`rate` says that the validation error is a share of rows, and not a loss."""

    title: str
    peer: str
    target: float
    prepare: object
    rate: bool = True


WORKLOADS = {
    1: Workload("spam: tune an RBF SVM", "scikit-learn", 40, tune_svm("spam")),
    2: Workload("OJ: that search in 25 splits", "scikit-learn", 40, nested_svm),
    3: Workload("adult: RBF SVM", "intelex", 6, single_fit(svm("SVC"), "adult")),
    4: Workload("fashion: RBF SVM, 10 classes", "intelex", 6, single_fit(svm("SVC", C=10), "fashion")),
    5: Workload("letter: RBF SVM, 26 classes", "scikit-learn", 6, single_fit(svm("SVC", C=10), "letter")),
    6: Workload("diamonds: RBF SVR", "intelex", 6, single_fit(svm("SVR"), "diamonds", 20000), rate=False),
    7: Workload("adult: predict 5,000 rows", "intelex", 3, predict_svm),
    8: Workload("500 × 10,000: lasso path", "adelie", 4, sparse_path("wide", 100), rate=False),
    9: Workload("diamonds: lasso path", "scikit-learn", 20, tall_lasso, rate=False),
    10: Workload("sms: L1 logistic path", "adelie", 5, sparse_path("sms", 50), rate=False),
    11: Workload("adult: L2 logistic path", "scikit-learn", 15, ridge_logistic),
    12: Workload("adult: linear SVM", "scikit-learn", 3, single_fit(linear_svm, "adult")),
    13: Workload("diamonds: 0.9-quantile", "statsmodels", 25, quantile, rate=False),
    17: Workload(
        "200,000 policies: gamma and Tweedie lasso", "glum", 5, workload("gamma", "Tweedie"), rate=False
    ),
    18: Workload("5,000 × 1,000: group lasso path", "adelie", 3, workload("group lasso"), rate=False),
}
# Another table of a workload's kind, on which its target holds too. Its label is the number and a "b".
SECOND_TABLES = {
    1: Workload("churn: tune an RBF SVM", "scikit-learn", 40, tune_svm("churn")),
    3: Workload("flights: RBF SVM", "intelex", 6, single_fit(svm("SVC"), "flights")),
    4: Workload("skewed digits: RBF SVM, 10 classes", "intelex", 6, single_fit(svm("SVC", C=10), "digits")),
    6: Workload("wages: RBF SVR", "intelex", 6, single_fit(svm("SVR"), "wages", 20000), rate=False),
    8: Workload("the same, with a common factor", "adelie", 4, sparse_path("factor", 100), rate=False),
}
LABELLED = {str(number): each for number, each in WORKLOADS.items()}
LABELLED |= {f"{number}b": each for number, each in SECOND_TABLES.items()}
