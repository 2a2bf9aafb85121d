"""What the objective leaves open where columns are not penalized: which optimum, and whether there is one."""

import numpy as np

from riskmin._types import Array
from riskmin.cluster.lane import Lane
from riskmin.cluster.newton import Newton
from riskmin.cluster.passes import Asking
from riskmin.cluster.questions import MOVED, Movers, Products
from riskmin.selection.notes import separation_error
from riskmin.selection.task import Task


class Unpenalized:
    """The unpenalized `columns` of a lane's design, the intercept's among them."""

    def __init__(self, lane: Lane, task: Task, scales: Array, names: Array | None) -> None:
        self.lane, self.task, self.scales, self.names = lane, task, np.append(0.0, scales), names
        self.columns = np.flatnonzero(lane.penalty.unpenalized.reshape(lane.shape[0], -1)[:, 0])
        self.norms = np.sqrt(lane.sizes.reshape(lane.shape[0], -1)[:, 0])
        self.idle: Array | None = None  # The combinations of columns that are zero in every row.

    def _least(self, flat: Array) -> Array:
        """Return the coefficients of least norm among those that give the same predictions."""
        theta = flat.reshape(self.lane.shape[0], -1).copy()
        if self.task.multinomial:
            shiftable = self.lane.penalty.l1.reshape(theta.shape)[:, 0] == 0
            theta[shiftable] -= theta[shiftable].mean(axis=1, keepdims=True)
        if self.idle is not None and self.idle.size:
            scales = self.scales[self.columns, None]
            theta[self.columns] -= (
                self.idle @ np.linalg.lstsq(scales * self.idle, scales * theta[self.columns])[0]
            )
        return theta.ravel()

    def settle(self, newton: Newton) -> Asking[None]:
        """Move a finished descent to the optimum of least norm. Raises `SeparationError` if there is none."""
        lane = self.lane
        if self.idle is None and self.columns.any():
            answer = yield Products(*lane.address(newton.theta), 0.0, self.columns)
            assert answer.hessian is not None
            norms = np.sqrt(np.where(answer.hessian.diagonal() > 0, answer.hessian.diagonal(), 1))
            values, vectors = np.linalg.eigh(answer.hessian / norms / norms[:, None])
            self.idle = vectors[:, values <= 1e-14 * len(values)] / norms[:, None]
        newton.theta = self._least(newton.theta)
        if self.columns.any() and self.task.loss._escape(np.ones(1)) is not None:
            yield from self._check_separation(self._least(newton.last_step))

    def _check_separation(self, step: Array) -> Asking[None]:
        """Under separation, Newton's steps gain ever less but keep their length."""
        sizes = np.abs(step.reshape(len(self.norms), -1)).max(axis=1) * self.norms
        if sizes.sum() * np.sqrt(self.lane.rows) < MOVED:
            return
        answer = yield Movers(*self.lane.address(step), 0.0)
        if count := int(answer.numbers[0]):
            columns = np.flatnonzero(sizes[1:] > 1e-3 * sizes[1:].max()).tolist()
            raise separation_error(columns, (answer.positions or [])[:100], count, self.names, False)
