"""The error on new data, with an interval that covers it.

`methods` chooses how, `splits` divides the rows, `tasks` repeats the whole fit on each training part and
scores the rest, `intervals` turns those scores into an interval, and `cautions` says when not to trust it.
"""

from riskmin.assessment.result import Assessment, Comparison
from riskmin.assessment.risk import assess, compare, evaluate

__all__ = ["Assessment", "Comparison", "assess", "compare", "evaluate"]
