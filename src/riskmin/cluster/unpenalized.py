"""What the objective leaves open where columns are not penalized: which optimum, and whether there is one."""

import numpy as np

from riskmin._types import Array
from riskmin.cluster.newton import Newton
from riskmin.cluster.passes import Asking
from riskmin.cluster.questions import MOVED, Movers, Products
from riskmin.cluster.subproblem import PartitionedSubproblem
from riskmin.hypotheses.rank import span
from riskmin.selection.notes import separation_error
from riskmin.selection.task import Task


class Unpenalized:
    """The unpenalized `columns` of a subproblem's design, the intercept's among them."""

    def __init__(
        self, subproblem: PartitionedSubproblem, task: Task, scales: Array, names: Array | None
    ) -> None:
        self.subproblem = subproblem
        self.task = task
        self.scales = np.append(0.0, scales)
        self.names = names
        self.columns = np.flatnonzero(subproblem.penalty.free.reshape(subproblem.shape[0], -1)[:, 0])
        self.norms = np.sqrt(subproblem.sizes.reshape(subproblem.shape[0], -1)[:, 0])
        self.idle: Array | None = None  # The combinations of columns that are zero in every row.

    def _least(self, flat: Array) -> Array:
        """Return the coefficients of least norm among those that give the same predictions."""
        theta = flat.reshape(self.subproblem.shape[0], -1).copy()
        if self.task.multinomial:
            theta = self.subproblem.penalty.centred(theta)
        if self.idle is not None and self.idle.size:
            scales = self.scales[self.columns, None]
            theta[self.columns] -= (
                self.idle @ np.linalg.lstsq(scales * self.idle, scales * theta[self.columns])[0]
            )
        return theta.ravel()

    def settle(self, newton: Newton) -> Asking[None]:
        """Move a finished descent to the optimum of least norm. Raises `SeparationError` if there is none."""
        subproblem = self.subproblem
        if self.idle is None and self.columns.any():
            answer = yield Products(*subproblem.address(newton.theta), 0.0, self.columns)
            assert answer.hessian is not None
            *_, null, norms = span(answer.hessian, squared=True)
            self.idle = (null / norms).T
        newton.theta = self._least(newton.theta)
        if self.columns.any() and self.task.loss._escape(np.ones(1)) is not None:
            yield from self._check_separation(self._least(newton.last_step))

    def _check_separation(self, step: Array) -> Asking[None]:
        """Under separation, Newton's steps gain ever less but keep their length."""
        sizes = np.abs(step.reshape(len(self.norms), -1)).max(axis=1) * self.norms
        if sizes.sum() * np.sqrt(self.subproblem.rows) < MOVED:
            return
        answer = yield Movers(*self.subproblem.address(step), 0.0)
        if count := int(answer.numbers[0]):
            columns = np.flatnonzero(sizes[1:] > 1e-3 * sizes[1:].max()).tolist()
            raise separation_error(columns, (answer.positions or [])[:100], count, self.names, False)
