"""What a wrong label costs: cₖ for missing a row of class k, whichever label it got.

Saying k is then expected to cost Σ pⱼcⱼ − pₖcₖ, so the label of least cost has the largest pₖcₖ.
"""

from collections.abc import Mapping

import numpy as np

from riskmin._names import check_number
from riskmin._types import Array
from riskmin.errors import RiskminError, setting


def read_costs(costs: object, classes: Array) -> Array:
    """Return the cost of missing each class. A class that is not named costs 1."""
    labels = classes.tolist()
    if not isinstance(costs, Mapping):
        raise RiskminError(
            f"costs must be a dict from a class to the cost of missing it, such as {{{labels[-1]!r}: 10}}."
        )
    if strangers := [label for label in costs if label not in labels]:
        raise RiskminError(
            f"{setting('costs')} names {strangers[0]!r}, but the classes are {labels[:20]}: use those."
        )
    return np.array([check_number(f"The cost of missing {k!r}", costs.get(k, 1), 0) for k in labels])
