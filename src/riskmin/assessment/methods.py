"""The methods of assessment: the default's choice, what `cv` means to each, and what each estimates."""

from numbers import Integral
from typing import Any

import numpy as np

from riskmin._names import check_count, check_number, unknown
from riskmin.assessment.models import is_linear
from riskmin.assessment.study import Study

METHODS = ("auto", "holdout", "corrected-t", "kfold", "bates")
SPLITS, TEST_SHARE = 25, 0.1  # Of "corrected-t".
_FOLDS, _HOLDOUT_SHARE = 10, 0.2


def check_method(method: object) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, METHODS)


def method_for_rows(rows: int) -> str:
    return "corrected-t" if rows <= 5000 else "holdout"


def default_method(study: Study) -> str:
    """Take one split where it tests enough rows, groups and members of the rarest class."""
    rows = study.rows
    few_groups = len(np.unique(study.sample.units[rows])) < 100
    rare = study.classes is not None and np.bincount(study.truth[rows]).min() * _HOLDOUT_SHARE < 100
    return (
        "corrected-t"
        if few_groups or (rare and all(map(is_linear, study.estimators)))
        else method_for_rows(len(rows))
    )


def settle_method(method: str, cv: Any, default: str) -> tuple[str, float]:
    """Return the method for a `cv` that is a number or None, with its test share or its count of splits."""
    if method == "auto":
        method = default if cv is None else "kfold" if isinstance(cv, Integral) else "holdout"
    if method == "holdout":
        return method, check_number(
            "For 'holdout', cv (the test share)", _HOLDOUT_SHARE if cv is None else cv, 0, 1
        )
    usual, meaning = (SPLITS, "splits") if method == "corrected-t" else (_FOLDS, "folds")
    return method, check_count(f"For {method!r}, cv (the {meaning})", usual if cv is None else cv, 2)


def target_of(
    method: str, risk: str, models: int, grouped: bool, splits: int, training: int, tested: int
) -> str:
    """Say what is estimated. The model in question learns from `training` rows; 0 if it is given."""
    new, model, procedure = "new groups" if grouped else "new rows", "model", "this procedure"
    if training == 0:
        return f"the {risk} of this model on {new} like these {tested:,}, if it was not fitted on them"
    if models == 2:
        risk, model, procedure = f"difference in {risk}", "two models", "the two procedures"
    return {
        "holdout": f"the {risk} on {new} of the {model} fitted on {training:,} rows, "
        f"without the {tested:,} test rows",
        "corrected-t": f"the mean {risk} on {new} of {procedure}, tuning included, "
        f"over training sets of {training:,} rows",
        "kfold": f"the mean {risk} on {new} of the models fitted in these {splits} splits",
        "bates": f"the {risk} on {new} of the {model} fitted on all {training:,} rows",
    }[method]
