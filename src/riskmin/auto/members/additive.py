"""A smooth for each number and a shrunken effect for each category, each with its own smoothness by REML."""

import numpy as np

from riskmin._types import Array
from riskmin.additive.table import MOST_CURVES, AdditiveTable
from riskmin.auto.job import Job
from riskmin.auto.members.base import Candidate, Member, MemberFit, untuned
from riskmin.hypotheses import Spline
from riskmin.model.records import Objective
from riskmin.penalties import Ridge

# The tolerance of a fit that only scores held-out rows, and of the last.
_ROUGH = 1e-3
_FINAL = 1e-4

_MOST_OUTPUTS = 30  # Each has curves of its own, which with more would cost as much as all other members.


class AdditiveMember(Member):
    name = "additive"
    readable = True
    monotone = True

    def affords(self, job: Job) -> bool:
        """Too many numbers get only slopes. Where those outnumber the rows, a lasso is far quicker."""
        numbers = int(np.count_nonzero(job.levels == 0))
        return job.outputs <= _MOST_OUTPUTS and numbers <= max(MOST_CURVES, len(job.data.y))

    def candidate(self, job: Job) -> Candidate:
        table = AdditiveTable(job.features, job.signs, job.outputs)

        def fit(rows: Array) -> MemberFit:
            found = table.fit(job.fold_risks(rows), _FINAL if len(rows) == len(job.data.y) else _ROUGH)
            return MemberFit(
                found.function, found.certificate, Objective(job.task.loss, Spline(), Ridge(), 1 / len(rows))
            )

        return untuned(job, fit)
