"""Time exact leave-one-out beside scikit-learn's refits for an RBF SVM, and beside `RidgeCV`."""

import statistics
import time

import numpy as np
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.svm import SVC

import riskmin as rm


def compare(title, peer, ours, repeats):
    ours()  # Compiles what is not yet cached.
    seconds, scores = [[], []], [0, 0]
    for _ in range(repeats):
        for side, job in enumerate((peer, ours)):
            start = time.perf_counter()
            scores[side] = job()
            seconds[side].append(time.perf_counter() - start)
    theirs, own = map(statistics.median, seconds)
    print(f"| {title} | {theirs:.3g} | {own:.3g} | {theirs / own:.1f}× | {scores[0]:.6g} | {scores[1]:.6g} |")


def best(model):
    return model.cv_results_["score"].min()


def svm():
    X, y = make_classification(1000, 20, random_state=0)
    model = rm.ERMClassifierCV("hinge", rm.RBF(0.05), alphas=[1 / len(y)], cv="loo", standardize=False)
    compare(
        "RBF SVM, 1,000 × 20",
        lambda: 1 - cross_val_score(SVC(gamma=0.05), X, y, cv=LeaveOneOut(), n_jobs=2).mean(),
        lambda: best(model.fit(X, y)),
        3,
    )


def ridge(rows, columns):
    X, y = make_regression(rows, columns, noise=20, random_state=0)
    alphas = np.logspace(-3, 3, 20)
    model = rm.ERMRegressorCV(alphas=alphas / rows, cv="loo", standardize=False)
    compare(
        f"ridge, {rows:,} × {columns:,}, 20 alphas",
        lambda: -RidgeCV(alphas).fit(X, y).best_score_,
        lambda: best(model.fit(X, y)),
        7,
    )


if __name__ == "__main__":
    print("| Case | scikit-learn, s | riskmin, s | Ratio | Its score | Ours |\n|---|--:|--:|--:|--:|--:|")
    for shape in ((1000, 20), (50_000, 100), (500, 5000)):
        ridge(*shape)
    svm()
