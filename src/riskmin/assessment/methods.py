"""The methods of assessment: the default's choice, what `cv` means to each, and what each estimates."""

from numbers import Integral
from typing import Any

from riskmin._names import check_count, check_number, unknown
from riskmin.tables.words import count

METHODS = ("auto", "holdout", "corrected-t", "kfold", "bates", "forward")
# "corrected-t" cuts the rows into as many folds as it has splits, or into ten again and again.
MOST_FOLDS = 10
_SPLITS = {"corrected-t": 5, "forward": 5, "kfold": 10, "bates": 10}
_HOLDOUT_SHARE = 0.2

# One split is enough beyond this many rows, if it tests this many groups and rows of rarer classes.
_HOLDOUT_ROWS = 5000
_LEAST_TESTED = 100


def check_method(method: object) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, METHODS)


def default_method(rows: int, groups: int, minority: int) -> str:
    """Take one split where it tests enough. `minority` counts the rows outside the commonest class."""
    enough = rows > _HOLDOUT_ROWS and min(groups, minority) * _HOLDOUT_SHARE >= _LEAST_TESTED
    return "holdout" if enough else "corrected-t"


def settle_method(method: str, cv: Any, default: str) -> tuple[str, float]:
    """Return the method for a `cv` that is a number or None, with its test share or its count of splits."""
    if method == "auto":
        method = default if cv is None else "kfold" if isinstance(cv, Integral) else "holdout"
    if method == "holdout":
        return method, check_number(
            "For 'holdout', cv (the test share)", _HOLDOUT_SHARE if cv is None else cv, 0, 1
        )
    return method, check_count(f"For {method!r}, cv (the splits)", _SPLITS[method] if cv is None else cv, 2)


def target_of(
    method: str, risk: str, models: int, grouped: bool, splits: int, training: int, tested: int
) -> str:
    """Say what is estimated. The model in question learns from `training` rows; 0 if it is given."""
    new = "new groups" if grouped else "new rows"
    model = "model"
    procedure = "this procedure"
    if training == 0:
        return f"the {risk} of this model on {new} like these {tested:,}, if it was not fitted on them"
    if models == 2:
        risk = f"difference in {risk}"
        model = "two models"
        procedure = "the two procedures"
    return {
        "holdout": f"the {risk} on {new} of the {model} fitted on {training:,} rows, "
        f"without the {tested:,} test rows",
        "corrected-t": f"the mean {risk} on {new} of {procedure}, tuning included, "
        f"over training sets of {training:,} rows",
        "kfold": f"the mean {risk} on {new} of the models fitted in these {splits} splits",
        "forward": f"the mean {risk} of {procedure} over the next {count(round(tested / splits), 'row')} "
        "in time, when it has learned from all earlier rows",
        "bates": f"the {risk} on {new} of the {model} fitted on all {training:,} rows",
    }[method]
