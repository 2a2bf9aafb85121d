"""The default model's place among the published methods of TabArena-Lite (Erickson et al., 2025).

    python benchmarks/leaderboard.py FOLDER [--half development|sealed] [--members trees]

FOLDER holds, for each table, NAME.parquet with a column `is_test`, and two more files:

    tables.json    by name: "target", "categorical" (a list), "half", and "kind" (regression, binary or other)
    published.csv  the errors, with a column "dataset" and one for each method

The errors are the RMSE, 1 − AUC for two classes, and the log loss for more.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import riskmin as rm

OURS, CATBOOST, FOREST = "riskmin", "CAT (default)", "RF (default)"
FOREST_ELO = 1000
ELO_A_NAT = 400 / np.log(10)


def error_on(path, about, members):
    """Fit the training rows, and return the error on the test rows and the CPU seconds of the fit."""
    X = pd.read_parquet(path)
    is_test = X.pop("is_test").to_numpy()
    is_regression = about["kind"] == "regression"
    y = X.pop(about["target"]).to_numpy(float if is_regression else str)
    kind = rm.AutoRegressor if is_regression else rm.AutoClassifier
    model = kind(members=members, categorical=about["categorical"] or None, n_jobs=1)
    start = time.process_time()
    model.fit(X[~is_test].reset_index(drop=True), y[~is_test])
    seconds = time.process_time() - start
    if is_regression:
        return root_mean_squared_error(y[is_test], model.predict(X[is_test])), seconds
    probabilities = model.predict_proba(X[is_test])
    if about["kind"] == "binary":
        return 1 - roc_auc_score(y[is_test], probabilities[:, 1]), seconds
    return log_loss(y[is_test], probabilities), seconds


def ratings(errors):
    """Return each method's Elo rating: Bradley and Terry's logit of who has the lower error on a table."""
    methods = errors.columns
    first, second = np.triu_indices(len(methods), 1)
    values = errors.to_numpy()
    won = (values[:, first] < values[:, second]) + 0.5 * (values[:, first] == values[:, second])
    design = np.eye(len(methods))[first] - np.eye(len(methods))[second]
    shares = won.mean(axis=0)
    logit = rm.ERMClassifier(alpha=1e-9, fit_intercept=False, standardize=False, tol=1e-9)
    logit.fit(
        np.vstack([design, design]),
        np.repeat([1, 0], len(design)),
        sample_weight=np.append(shares, 1 - shares),
    )
    elo = pd.Series(ELO_A_NAT * logit.coef_.ravel(), methods)
    return (elo - elo[FOREST] + FOREST_ELO).sort_values(ascending=False)


def print_standing(title, errors):
    elo = ratings(errors)
    ratios = errors.div(errors[CATBOOST], axis=0)
    means = np.exp(np.log(ratios).mean())
    place = elo.index.get_loc(OURS) + 1
    print(f"\n{title}, {len(errors)} tables: place {place} of {len(elo)}\n")
    print("| Method | Elo | Error over CatBoost's | Worst table |\n|---|--:|--:|--:|")
    for method in dict.fromkeys([*elo.index[: place + 2], CATBOOST]):
        print(f"| {method} | {elo[method]:.0f} | {means[method]:.3f} | {ratios[method].max():.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=["development", "sealed"], help="both by default")
    parser.add_argument("--members", nargs="+", help="all by default")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # Test rows hold categories that the training rows lack.
    tables = json.loads((options.folder / "tables.json").read_text(encoding="utf-8"))
    halves = pd.Series({name: about["half"] for name, about in tables.items()})
    names = [name for name in tables if options.half in (None, halves[name])]
    errors = pd.read_csv(options.folder / "published.csv", index_col="dataset").loc[names]
    print("| Table | Error | Over CatBoost's | CPU seconds |\n|---|--:|--:|--:|")
    for name in names:
        error, seconds = error_on(options.folder / f"{name}.parquet", tables[name], options.members)
        errors.loc[name, OURS] = error
        ratio = error / errors.loc[name, CATBOOST]
        print(f"| {name} | {error:.5g} | {ratio:.3f} | {seconds:.1f} |", flush=True)
    for half, own in errors.groupby(halves):
        print_standing(f"The {half} half", own)
    if options.half is None:
        print_standing("All", errors)


if __name__ == "__main__":
    main()
