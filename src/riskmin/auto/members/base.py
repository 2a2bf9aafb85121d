"""A member fits a `Function` to the rows of a `Job`, under its loss."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.auto.job import Job
from riskmin.cluster.shards import MOST_SHARDS
from riskmin.model.function import Function
from riskmin.model.records import Objective
from riskmin.problem import Certificate


class MemberFit(NamedTuple):
    function: Function
    certificate: Certificate | None = None
    objective: Objective | None = None


class Candidate(NamedTuple):
    """A member's out-of-fold `scores` of the tested rows, and what then makes its fit to all rows.

    Whatever the member chose by those scores flatters them. In `cross_fitted`, each split has the scores
    under the choice that the other splits would have made.
    """

    scores: Array
    cross_fitted: Array
    finish: Callable[[], MemberFit]


class Member:
    """A subclass gives a `name` and `fit`. One that tunes itself on the splits gives `candidate` instead.

    `prior` is its expected weight in a blend, relative to the others. A `readable` member is kept alone where
    that does as well as the blend. One that is not `monotone` is left out if a column must be. On a cluster
    it is the mean of its fits to at most `most_shards` shards.
    """

    name: ClassVar[str]
    prior: ClassVar[float] = 1.0
    readable: ClassVar[bool] = False
    monotone: ClassVar[bool] = False
    holds_rows: ClassVar[bool] = False  # Unless some member does, nothing else in the model may.
    most_shards: ClassVar[int] = MOST_SHARDS

    def fit(self, job: Job, rows: Array) -> MemberFit:
        """Return a function with `job.outputs` scores, learned from some rows of `job.data`."""
        raise NotImplementedError

    def affords(self, job: Job) -> bool:
        """Say whether a table of this shape is worth the member's time."""
        return True

    def candidate(self, job: Job) -> Candidate:
        return untuned(job, lambda rows: self.fit(job, rows))


def untuned(job: Job, fit: Callable[[Array], MemberFit]) -> Candidate:
    """Return the candidate of a member that chooses nothing by the held-out rows."""
    parts = parallel_map(lambda split: fit(split.train).function.scores(job.data.X[split.test]), job.splits)
    scores = np.vstack(parts)
    return Candidate(scores, scores, lambda: fit(job.all_rows))


def tuned(
    best: int,
    by_split: Sequence[int],
    scores_of: Callable[[int, int], Array],
    finish: Callable[[], MemberFit],
) -> Candidate:
    """Return the candidate of a member that chose an option. `scores_of` takes an option and a split."""
    wanted = sorted({(option, split) for split, own in enumerate(by_split) for option in (best, own)})
    found = dict(zip(wanted, parallel_map(lambda pair: scores_of(*pair), wanted), strict=True))
    scores = np.vstack([found[best, split] for split in range(len(by_split))])
    return Candidate(scores, np.vstack([found[own, split] for split, own in enumerate(by_split)]), finish)
