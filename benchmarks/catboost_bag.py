"""The peer of `riskmin fit`: five CatBoost models, each stopped early on the fold that it did not see.

python benchmarks/catboost_bag.py FILE.csv TARGET classification|regression
"""

import sys

import catboost
import numpy as np
import pandas as pd

FOLDS = 5
SETTINGS = {"iterations": 1500, "learning_rate": 0.06, "early_stopping_rounds": 60, "thread_count": 1}


def main(path: str, target: str, task: str) -> None:
    table = pd.read_csv(path).dropna(subset=[target])
    y = table.pop(target)
    loss = "RMSE"
    if task == "classification":
        y, classes = pd.factorize(y)
        loss = "Logloss" if len(classes) == 2 else "MultiClass"
    categories = list(table.select_dtypes(exclude=["number", "bool"]))
    table[categories] = table[categories].fillna("missing").astype(str)
    rows = catboost.Pool(table, y, cat_features=categories)
    folds = np.random.default_rng(0).permutation(len(table)) % FOLDS
    for fold in range(FOLDS):
        held_out = rows.slice(np.flatnonzero(folds == fold))
        model = catboost.CatBoost(SETTINGS | {"loss_function": loss, "allow_writing_files": False})
        model.fit(rows.slice(np.flatnonzero(folds != fold)), eval_set=held_out, verbose=False)
        model.predict(held_out)


if __name__ == "__main__":
    main(*sys.argv[1:])
