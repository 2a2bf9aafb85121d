"""The error on new data, with an interval that covers it.

`methods` chooses how, `splits` divides the rows, `tasks` repeats the whole fit on each training part and
scores the rest, `intervals` turns those scores into an interval, and `cautions` says when not to trust it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from riskmin.assessment.result import Assessment, Comparison

if TYPE_CHECKING:
    from riskmin.assessment.risk import assess, compare, evaluate

__all__ = ["Assessment", "Comparison", "assess", "compare", "evaluate"]


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that a model file's stored result needs no scikit-learn."""
    if name in __all__:
        return vars(importlib.import_module("riskmin.assessment.risk"))[name]
    raise AttributeError(f"module 'riskmin.assessment' has no attribute {name!r}")
