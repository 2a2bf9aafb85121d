"""One raw record through a default model with kernels, beside CatBoost's `predict_proba` of the same row.

CatBoost must be installed in this environment. Both sides get a frame of one row, and then their quickest
form: a dict for riskmin, and a list of cells for CatBoost.
"""

import timeit
import warnings
from functools import partial

from accuracy import split, texts
from catboost import CatBoostClassifier

import riskmin as rm

TABLES = ["credit_data", "mlc_churn", "attrition"]
CALLS = 200


def milliseconds(predict, row):
    return 1000 * min(timeit.repeat(partial(predict, row), number=CALLS, repeat=5)) / CALLS


def filled(X):
    return X.fillna(dict.fromkeys(texts(X), "missing")).astype(dict.fromkeys(texts(X), str))


def main():
    warnings.simplefilter("ignore")
    print("| Table | Form | CatBoost, ms | riskmin, ms | Ratio |\n|---|---|--:|--:|--:|")
    for name in TABLES:
        X, new, y, _ = split(name, "tuned")
        ours = rm.AutoClassifier().fit(X, y)
        assert ours.members_["kernels"].weight
        theirs = CatBoostClassifier(cat_features=texts(X), verbose=False, allow_writing_files=False)
        theirs.fit(filled(X), y)
        row = new[:1]
        forms = {"frame": (row, filled(row)), "plain": (row.iloc[0].to_dict(), filled(row).iloc[0].tolist())}
        for form, (own, other) in forms.items():
            quick, slow = milliseconds(theirs.predict_proba, other), milliseconds(ours.predict_proba, own)
            print(f"| {name} | {form} | {quick:.2f} | {slow:.2f} | {quick / slow:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
