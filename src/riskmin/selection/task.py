"""How targets become subproblems, each with the risk of one loss."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Data, Observed
from riskmin.errors import RiskminError, setting
from riskmin.hypotheses.kinds import Hypothesis, check_combination, uses_kernel
from riskmin.losses import Hinge, Logistic, Loss, Squared, resolve_loss
from riskmin.losses.risk import Risk
from riskmin.model.class_heads import ClassHead
from riskmin.model.head import Answers, Head
from riskmin.model.heads import head_for
from riskmin.penalties import Penalty


@dataclass(frozen=True)
class Task:
    """A loss and, for a classifier, its classes. Targets are numbers, or positions in `classes`.

    Subproblems and raw scores are measured from `origin`, one number for each column of the target, so that
    a large offset costs the solvers no digits.
    """

    loss: Loss
    classes: Array | None
    origin: Array | None = None

    @cached_property
    def head(self) -> Head:
        return head_for(self.loss, self.classes)

    @property
    def multinomial(self) -> bool:
        return self.solver_loss is not self.loss

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The negative and positive class of each one-against-one subproblem."""
        return self.head.pairs if isinstance(self.head, ClassHead) else []

    @property
    def solver_loss(self) -> Loss:
        if isinstance(self.head, ClassHead) and self.head.joint_loss:
            return self.head.joint_loss
        return self.loss

    def for_rows(self, data: Data) -> "Task":
        """Return the task with the order of these rows' classes, or refuse their offset."""
        if (
            data.offset is not None
            and data.classes is not None
            and len(data.classes) > 2
            and not self.loss._couples_rows
        ):
            raise RiskminError(
                f"An offset moves one score a row, but y has {len(data.classes)} classes: "
                "pass it as a column of X."
            )
        if data.order is None:
            return self
        ordinal: Any = self.loss
        return replace(self, loss=replace(ordinal, levels=data.order))

    def count(self, y: Array) -> int:
        """Return the number of subproblems."""
        return self.head.count(y)

    def part(self, y: Array, index: int) -> tuple[Array, Array | None]:
        """Return a subproblem's target for every row, and the rows that belong to it if not all do."""
        target, rows = self.head.part(y, index)
        if self.origin is not None:
            target = target - self.origin[index]
        return np.ascontiguousarray(target), rows

    def answers(self, raw: Array) -> Answers:
        """Return what the subproblems' raw scores say."""
        return Answers(self.head, raw if self.origin is None else raw + self.origin)

    def losses(self, raw: Array, y: Array) -> Array:
        """Return each row's training loss, which has more digits than that of the `answers`."""
        return self.head.losses(raw, y if self.origin is None else y - self.origin)

    def risk(
        self, observed: Observed, index: int, total_weight: float, masked: bool
    ) -> tuple[Risk, Array | None]:
        """Return a subproblem's risk, and its rows if not all. If `masked`, the others stay, with no weight.

        The weights are not rescaled, so every pair of classes has the same cost C.
        """
        target, rows = self.part(observed.y, index)
        observed = replace(observed, y=target)
        if rows is not None and masked:
            observed = replace(observed, weights=observed.weights * np.bincount(rows, minlength=len(target)))
        elif rows is not None:
            observed = observed.take(rows)
        return self.solver_loss._bind(observed, total_weight), rows


def choose_task(
    given: object, hypothesis: Hypothesis, penalty: Penalty | None, classes: Array | None
) -> Task:
    """Settle the loss, and refuse any combination that has no meaning."""
    loss: Loss
    if isinstance(given, str) and given == "auto":
        loss = Squared() if classes is None else Hinge() if uses_kernel(hypothesis) else Logistic()
    else:
        loss = resolve_loss(given)
    if classes is None and loss.task == "classification":
        raise RiskminError(
            f"The {loss.name!r} loss is for classes: use ERMClassifier or AutoClassifier, or "
            f"{setting('loss', 'squared')}."
        )
    if classes is not None and loss.task != "classification":
        raise RiskminError(
            f"The {loss.name!r} loss is for numbers: use ERMRegressor or AutoRegressor, or "
            f"{setting('loss', 'logistic')}."
        )
    check_combination(hypothesis, penalty)
    if penalty is not None:
        penalty._check(loss, classes)
    return Task(loss, classes)
