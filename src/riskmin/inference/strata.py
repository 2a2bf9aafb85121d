"""The strata of Cox's model, and which of them a new row is in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.assessment.sample import for_each_row
from riskmin.data.alignment import check_alignment
from riskmin.errors import RiskminError


@dataclass(frozen=True)
class Strata:
    """A stratum is one level of each factor. `labels` has each factor's levels, and `codes` the rows'.

    `read` finds the levels of new rows in a table. Without it they are given.
    """

    labels: Sequence[Any]
    codes: Sequence[Array]
    read: Callable[[Any], Sequence[Any]] | None = None

    def peers(self, data: Any, given: Any, rows: int) -> Array:
        """Return for each new row the position of a fitted row in its stratum."""
        import pandas as pd

        levels = self._levels(data, given, rows)
        new = [pd.Index(labels).get_indexer(own) for labels, own in zip(self.labels, levels, strict=True)]
        fitted = pd.MultiIndex.from_arrays(self.codes)
        firsts = np.flatnonzero(~fitted.duplicated())
        found = fitted[firsts].get_indexer(pd.MultiIndex.from_arrays(new))
        if found.min() < 0:
            row = int(found.argmin())
            label = ", ".join(repr(own.tolist()[row]) for own in levels)
            raise RiskminError(
                f"The stratum {label} in row {row} was not in the fitted rows, so it has no curve: drop "
                "that row."
            )
        return np.asarray(firsts[found])

    def _levels(self, data: Any, given: Any, rows: int) -> Sequence[Any]:
        if self.read is not None:
            if given is not None:
                raise RiskminError(
                    "The formula names the strata: give them as columns, and leave out `strata`."
                )
            return self.read(data)
        if given is None:
            raise RiskminError(
                "This model was fitted with strata, each with a curve of its own: pass `strata`."
            )
        check_alignment(data, given, "strata")
        return [for_each_row("strata", given, rows)]
