"""What a tuned estimator learns from its search's held-out scores: ranges, or probabilities and labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.cluster.source import is_partitioned
from riskmin.data.observed import Data, OutOfFold
from riskmin.errors import RiskminError, setting
from riskmin.estimators.base import Classifier, Regressor, is_named
from riskmin.model.calibration import Calibration
from riskmin.model.class_heads import ClassHead
from riskmin.model.costs import read_costs
from riskmin.model.head import Answers
from riskmin.model.ranges import Ranges
from riskmin.selection.metrics import row_losses
from riskmin.selection.task import Task

_CHECKED_ROWS = 2000  # Enough to see whether a calibration carries over to the final model.


class Ranged(Regressor):
    def _prepare(self, data: Data | None) -> tuple[Data | None, Any, bool]:
        """Return the rows to search on, the metric, and whether to keep scores. Partitions have no `data`."""
        return data, self.metric, self._keeps_path and data is not None and data.y.ndim == 1

    def _learn_from(self, out_of_fold: OutOfFold, task: Task, data: Data) -> None:
        predicted = replace(out_of_fold, scores=task.answers(out_of_fold.scores).label())
        self._hold(self.model_.with_head(ranges=Ranges.learn(data.X, predicted, data.y)))

    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Array:
        """Return a (low, high) row for each row of X, which holds its target with the probability `level`.

        The ranges are conformal, from the search's held-out errors, and wider where those are larger.
        """
        if is_partitioned(X):
            raise RiskminError("Ranges are for rows in memory: compute() them, or map over the partitions.")
        return self._interval(X, level, offset)


class Calibrated(Classifier):
    def _choices(self) -> tuple[Any, Any, Any]:
        by_probabilities = any(is_named(self.metric, name) for name in ("log_loss", "brier"))
        by_probabilities |= self.costs is not None or getattr(self.metric, "response", "") == "proba"
        loss = "logistic" if by_probabilities and is_named(self.loss, "auto") else self.loss
        return loss, self.hypothesis, self.penalty

    def _calibrates(self) -> bool:
        return bool(self.probability) or self.costs is not None

    def _prepare(self, data: Data | None) -> tuple[Data | None, Any, bool]:
        """Do as `Ranged` does. With costs, a likelihood is tuned for its probabilities.

        A hinge learns nothing but its boundary, so the costs must move that: they become weights.
        """
        if not isinstance(self.probability, bool | np.bool_):
            raise RiskminError(f"probability must be True or False, not {self.probability!r}.")
        if self.costs is None and is_named(self.metric, "cost"):
            raise RiskminError(f"The metric 'cost' needs {setting('costs')}: give some, or another metric.")
        if data is None and self._calibrates():
            raise RiskminError(
                "Calibration needs the rows in one process: on partitioned data leave out "
                f"{setting('probability')} and {setting('costs')}, and use the logistic loss."
            )
        if self.costs is None or data is None or data.classes is None:
            return data, self.metric, self._calibrates()
        costs = read_costs(self.costs, data.classes)
        metric = None if is_named(self.metric, "cost") else self.metric
        if self._has_likelihood():
            return data, metric or "loss", True
        return replace(data, weights=data.weights * costs[data.y]), metric, True

    def _learn_from(self, out_of_fold: OutOfFold, task: Task, data: Data) -> None:
        head = task.head
        assert isinstance(head, ClassHead)
        costs = None if self.costs is None else read_costs(self.costs, head.classes)
        if costs is not None and not head.has_probabilities:  # They had become weights.
            out_of_fold = replace(out_of_fold, weights=out_of_fold.weights / costs[out_of_fold.y])
        calibration = head.calibration_for(out_of_fold.scores, out_of_fold.y, out_of_fold.weights)
        model = self.model_
        if not head.has_probabilities:
            # A hinge that gives up on a rare class has scores of mere rounding, which differ from fit to fit.
            flat = Calibration.flat(out_of_fold.y, out_of_fold.weights, len(head.classes))
            learned, constant = self._log_losses([calibration, flat], out_of_fold, data)
            if learned >= constant:
                calibration = flat
                model = model.with_notes([_flat_note()])
        self._hold(model.with_head(calibration=calibration, costs=costs))

    def _log_losses(self, calibrations: list[Calibration], out_of_fold: OutOfFold, data: Data) -> list[float]:
        """Return the final model's total log loss on some of the rows, under each calibration."""
        some = out_of_fold.take(slice(None, None, 1 + len(out_of_fold.y) // _CHECKED_ROWS))
        raw = self.model_.answers(data.X[some.rows], data.offset_of(some.rows)).raw
        heads = [self.model_.with_head(calibration=each).head for each in calibrations]
        losses = [row_losses("log_loss", some.y, Answers(head, raw)) for head in heads]
        return [float(some.weights @ each) for each in losses]


def _flat_note() -> str:
    return (
        "The scores say nothing about the classes, so every row gets the same probabilities. If a class is "
        f"rare, use {setting('loss', 'logistic')} or {setting('costs')}."
    )
