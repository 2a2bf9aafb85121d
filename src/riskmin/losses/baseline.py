"""The cumulative hazard of a score of 0, which turns Cox's scores into survival curves.

Each term of the partial likelihood adds its mass over its total hazard: Breslow's (1974) estimate, or its
like under Efron's rule.
"""

from dataclasses import dataclass

import numpy as np

from riskmin._types import Array
from riskmin.data.follow_up import ROUNDING
from riskmin.errors import RiskminError
from riskmin.losses.cox import CoxRisk

_MOST_PROBABILITIES = 200_000_000  # 1.6 GB. By default there is a time for each event, so it is soon reached.


@dataclass(frozen=True)
class Baseline:
    """The steps of stratum k lie from `starts`[k] on. Logs keep columns far from 0 from overflowing."""

    strata: Array | None
    starts: Array
    times: Array
    log_hazards: Array
    in_days: bool = False  # The times were durations, so their unit is known.

    @classmethod
    def of(cls, risk: CoxRisk, scores: Array, in_days: bool = False) -> "Baseline":
        sets = risk.sets
        ends, firsts = np.unique(sets.last, return_index=True)
        steps = np.logaddexp.reduceat(np.log(sets.masses) - risk.log_totals(scores), firsts)
        times = risk.observed.y[sets.rows[ends], -2]
        strata = risk.strata[sets.rows[ends]]
        order = np.lexsort((times, strata))
        starts = np.searchsorted(strata, np.arange(len(risk.labels) + 1))
        logs = np.concatenate([np.logaddexp.accumulate(own) for own in np.split(steps[order], starts[1:-1])])
        labels = None if risk.observed.strata is None else risk.labels
        return cls(labels, starts, times[order], logs, in_days)

    def _codes(self, strata: Array | None, rows: int) -> Array:
        if (strata is None) != (self.strata is None):
            raise RiskminError(
                "This model was fitted with strata, each with a curve of its own: pass `strata`."
                if strata is None
                else "This model was fitted without strata: leave them out, or fit again with them."
            )
        if strata is None or self.strata is None:
            return np.zeros(rows, int)
        known = {label: code for code, label in enumerate(self.strata.tolist())}
        codes = np.array([known.get(label, -1) for label in strata.tolist()])
        if codes.min() < 0:
            row = int(codes.argmin())
            raise RiskminError(
                f"The stratum {strata.tolist()[row]!r} in row {row} was not in the training rows, so it has "
                "no curve: drop that row."
            )
        return codes

    def survival(self, scores: Array, times: Array, strata: Array | None) -> Array:
        """Return each row's probability of no event up to and at each of the times."""
        if len(scores) * len(times) > _MOST_PROBABILITIES:
            raise RiskminError(
                f"Curves for {len(scores):,} rows at {len(times):,} times would take "
                f"{8e-9 * len(scores) * len(times):,.1f} GB: pass a few `times`, or fewer rows at once."
            )
        times = times + ROUNDING * np.abs(times)  # An event at 45.4 − 45.1 has happened by 0.3.
        present, codes = np.unique(self._codes(strata, len(scores)), return_inverse=True)
        logs = np.empty((len(present), len(times)))
        for row, code in zip(logs, present.tolist(), strict=True):
            own = slice(self.starts[code], self.starts[code + 1])
            row[:] = np.append(-np.inf, self.log_hazards[own])[
                np.searchsorted(self.times[own], times, "right")
            ]
        curves: Array = logs[codes]  # It is large, so the rest is done in place.
        curves += scores[:, None]
        with np.errstate(over="ignore"):
            np.exp(curves, out=curves)
        np.negative(curves, out=curves)
        np.exp(curves, out=curves)
        return curves
