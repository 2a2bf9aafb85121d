"""A member whose scores are on another scale than the loss's, such as those of least squares on classes."""

from collections.abc import Callable

import numpy as np

from riskmin._types import Array
from riskmin.auto.job import Job
from riskmin.auto.members.base import Candidate, MemberFit
from riskmin.model.stacking import Stacked


def stacked_candidate(
    job: Job, predictions: Array, weigh: Callable[[Array], Stacked], finish: Callable[[Stacked], MemberFit]
) -> Candidate:
    """`predictions` are those of the tested rows, and `weigh` learns from some of these, given as a mask."""
    stacked = weigh(np.full(len(predictions), True))
    scores = stacked.scores(predictions)
    cross_fitted = scores.copy()
    if len(job.splits) > 1:
        for split in range(len(job.splits)):
            own = job.split_of == split
            cross_fitted[own] = weigh(~own).scores(predictions[own])
    return Candidate(scores, cross_fitted, lambda: finish(stacked))
