"""The automatic model of a time to an event."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riskmin._types import Array
from riskmin.auto.base import Automatic
from riskmin.auto.fitting import CodedTable
from riskmin.auto.heads import hazard_head
from riskmin.auto.job import Job
from riskmin.data.alignment import check_alignment
from riskmin.data.follow_up import in_days
from riskmin.data.given import GivenRows
from riskmin.data.observed import Data, Observed
from riskmin.data.targets import read_survival
from riskmin.estimators.survival import PredictsHazards, check_events
from riskmin.losses.cox import Cox
from riskmin.model import Function, Head
from riskmin.selection.task import Task
from riskmin.tables.coding import Coding


@dataclass(eq=False, repr=False, kw_only=True)
class AutoSurvival(PredictsHazards, Automatic):
    """The default model for times that may be censored: the members of `AutoRegressor` under Cox's loss.

    Its attributes are `AutoRegressor`'s, and `event_times_`.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        The rule for events at the same time.
    members : list of str, optional
        Those of "linear", "additive", "kernels" and "trees" that it may use. By default all.
    monotone : dict, optional
        1 for each column in which the hazard may never fall, and -1 for never rise. The kernels are then left
        out.
    columns : list of str, optional
        The columns to use. By default all but identifiers and constants.
    categorical : list of str, optional
        Columns of numbers that are to be read as categories.
    time : str, optional
        The column that orders the rows, such as the date of entry. It is not the time to the event.
    missing : code, list of codes, or dict of those by column, optional
        What stands for a missing value, such as -999. The time to the event is called "y".
    n_jobs : int, optional
        Threads, by default one a core. The result does not depend on it.
    random_state : int
        Seeds the folds and the samples.
    progress : bool
        Show a bar if standard error is a terminal.
    worker_rows : int, optional
        For a Dask X, the rows that one task holds. By default as many as suit a worker of 2 GB.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> ages = rng.uniform(40, 80, 200)
    >>> y = np.column_stack([rng.exponential(np.exp(-ages / 10)), rng.random(200) < 0.7])
    >>> young, old = AutoSurvival().fit({"age": ages}, y).predict({"age": [45, 75]})
    >>> bool(young < old)
    True
    """

    ties: str = "efron"

    def fit(
        self,
        X: Any,
        y: Any,
        strata: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        offset: Any = None,
    ) -> Self:
        """Read the table, test the members on held-out rows, and fit their blend to all rows.

        X is as for `AutoRegressor`, and the other arguments are those of `ERMSurvivalCV.fit`. Where one
        subject has several rows, give the subjects as `groups`.
        """
        self._fit(GivenRows(X, y, sample_weight, groups, offset, strata))
        self.event_times_ = np.unique(self._baseline().times)
        return self

    def _observed(self, given: GivenRows, rows: int, may_be_zero: bool = False) -> Observed:
        check_alignment(given.X, given.y)
        times = read_survival(given.y, rows)
        return given._replace(y=times).checked(rows, matrix=True, may_be_zero=may_be_zero)

    def _task(self, data: Data, y: Any, notes: list[str]) -> tuple[Data, Task]:
        return data, Task(Cox(self.ties), None)

    def _coded(self, *arguments: Any) -> CodedTable:
        table = super()._coded(*arguments)
        check_events(table.data, np.array(table.coding.feature_names()))
        return table

    def _head(self, job: Job, coding: Coding, function: Function, scores: Array, y: Any) -> Head:
        return hazard_head(job, function, scores, in_days(y)[1])
