"""From the user's choices to an estimator. What can be checked without the data is checked first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riskmin._names import check_count, check_number, unknown
from riskmin._threads import thread_count
from riskmin.assessment.methods import METHODS
from riskmin.auto.estimators import AutoClassifier, AutoRegressor
from riskmin.auto.members import MEMBERS
from riskmin.auto.shard_rows import check_worker_rows
from riskmin.auto.survival import AutoSurvival
from riskmin.data.horizon import read_horizon
from riskmin.errors import RiskminError, setting
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.estimators.survival import ERMSurvival, ERMSurvivalCV
from riskmin.estimators.tuned import ERMClassifierCV, ERMRegressorCV
from riskmin.hypotheses import Spline, Trees
from riskmin.losses import Ordinal
from riskmin.selection.curve import RULES
from riskmin.selection.metrics import FOR_CLASSES, FOR_NUMBERS, NAMES, check_metric
from riskmin.tables.targets import TASKS
from riskmin.tables.training import TrainingData
from riskmin.tables.words import quoted
from riskmin.workflow.defaults import Size, default_folds, default_hypotheses

_ESTIMATORS: dict[str, tuple[Any, Any]] = {
    "classification": (ERMClassifier, ERMClassifierCV),
    "regression": (ERMRegressor, ERMRegressorCV),
    "survival": (ERMSurvival, ERMSurvivalCV),
}
_MONOTONE = {Trees.name: Trees, Spline.name: Spline}


def _name_of(hypothesis: Any) -> str:
    return hypothesis if isinstance(hypothesis, str) else str(hypothesis.name)


def _with_monotone(hypothesis: Any, monotone: Mapping[str, int]) -> Any:
    if isinstance(hypothesis, str):
        hypothesis = _MONOTONE[hypothesis]()
    return replace(hypothesis, monotone=monotone)


@dataclass(frozen=True)
class Recipe:
    """What the user asked for. None, or an empty list, leaves the choice to us.

    `automatic` says that no hypothesis, penalty or tuning was asked for, so that a table gets the automatic
    model.
    """

    loss: Any
    hypotheses: Sequence[Any]
    penalty: Any
    alphas: Sequence[float]
    standardize: bool
    cv: int | str | None
    metric: str | None
    rule: str | None
    assess: str
    seed: int
    jobs: int | None
    max_time: float | None
    others: Sequence[str]  # Further metrics.
    costs: Mapping[Any, float]
    positive: Any
    probability: bool
    automatic: bool
    members: Sequence[str] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    horizon: str | None = None
    worker_rows: int | None = None

    def __post_init__(self) -> None:
        choices = (
            *(("metric", name, NAMES) for name in (self.metric, *self.others)),
            *(("member", name, tuple(MEMBERS)) for name in self.members),
            ("rule", self.rule, RULES),
            ("method", self.assess, (*METHODS, "none")),
        )
        for kind, name, known in choices:
            if name is not None and name not in known:
                raise unknown(kind, name, known)
        cv = setting("cv")
        alpha = setting("alpha")
        seed = setting("random_state")
        if self.cv not in (None, "loo") and not (isinstance(self.cv, int) and self.cv >= 2):
            raise RiskminError(f"{cv} takes a number of folds, 2 or more, or loo, not {self.cv!r}.")
        for value in self.alphas:
            check_number(alpha, value, 0, closed=True)
        if self.max_time is not None:
            check_number(setting("max_time"), self.max_time, 0)
        if check_count(seed, self.seed, 0) >= 2**32:
            raise RiskminError(f"{seed} must be below {2**32}, not {self.seed}.")
        thread_count(self.jobs)
        check_worker_rows(self.worker_rows)
        self._check_members_and_monotone()
        if self.horizon is not None:
            read_horizon(self.horizon, dated=True)
        penalty = setting("penalty", self.penalty_name)
        if self.penalty_name == "firth" and (self.costs or self.probability):
            raise RiskminError(f"{setting('costs')} and {setting('probability')} do not go with {penalty}.")
        if self.alphas and not self.has_alpha:
            raise RiskminError(f"{alpha} has no effect with {penalty}: leave one out.")
        if len(self.hypotheses) > 1 and not self.has_alpha:
            raise RiskminError(f"With {penalty} nothing is tuned: give one {setting('hypothesis')}.")
        if (self.cv or self.rule) and not self.searches:
            raise RiskminError(
                f"Nothing is left to tune with these options: leave out {cv} and {setting('rule')}."
            )

    def _check_members_and_monotone(self) -> None:
        if self.members and not self.automatic:
            raise RiskminError(
                f"{setting('members')} are those of the automatic model: leave out {setting('hypothesis')}, "
                f"{setting('penalty')} and the flags of tuning."
            )
        obedient = bool(self.hypotheses) and all(_name_of(each) in _MONOTONE for each in self.hypotheses)
        if self.monotone and not (self.automatic or obedient):
            raise RiskminError(
                f"{setting('monotone')} needs the automatic model, {setting('hypothesis', 'trees')} or "
                f"{setting('hypothesis', 'spline')}: choose among those."
            )

    def check_without_table(self, source: str) -> None:
        """Refuse what only a table in one file can be given."""
        if self.members or self.monotone:
            raise RiskminError(
                f"{setting('members')} and {setting('monotone')} need a table in one file: leave them out "
                f"for {source}."
            )

    @property
    def penalty_name(self) -> str:
        return "none" if self.penalty is None else str(self.penalty.name)

    @property
    def has_alpha(self) -> bool:
        return self.penalty_name not in ("none", "firth")

    @property
    def searches(self) -> bool:
        if self.costs or self.probability:  # They are learned from held-out scores.
            return True
        return self.has_alpha and (len(self.alphas) != 1 or len(self.hypotheses) > 1)

    @property
    def reads_columns(self) -> bool:
        """Whether a named model takes the table's own columns, and not indicators with their gaps filled."""
        return bool(self.monotone) or any(_name_of(each) == Trees.name for each in self.hypotheses)

    @property
    def takes_any_column(self) -> bool:
        """Whether the model takes no column as a straight line."""
        only_trees = bool(self.hypotheses) and all(_name_of(each) == Trees.name for each in self.hypotheses)
        return self.automatic or only_trees

    @property
    def precomputed(self) -> bool:
        return "precomputed" in self.hypotheses

    def task(self, given: str | None) -> str | None:
        """Return the task that the choices settle, or None if only the target can."""
        if given is not None and given not in TASKS:
            raise unknown("task", given, TASKS)
        implied = getattr(self.loss, "task", None)
        if given and implied and given != implied:
            cure = f"{setting('loss')} or {setting('task')}"
            raise RiskminError(f"The loss {self.loss.name!r} is for {implied}: change {cure}.")
        names_a_class = self.costs or self.probability or self.positive is not None
        if self.penalty_name == "firth" or self.metric in FOR_CLASSES or names_a_class:
            return given or implied or "classification"
        return given or implied or ("regression" if self.metric in FOR_NUMBERS else None)

    def for_classes_of(self, data: TrainingData) -> "Recipe":
        """Return this with the classes themselves in place of the user's spellings."""
        classes = np.unique(data.y).tolist() if data.origin.labels else []
        place = data.origin.place_of
        costs = {classes[place(text, "costs")]: cost for text, cost in self.costs.items()}
        if len(costs) < len(self.costs):
            raise RiskminError(f"{setting('costs')} names one class twice: give each class one cost.")
        if self.probability and not classes:
            raise RiskminError(f"{setting('probability')} is for classes, and the target holds numbers.")
        positive = None if self.positive is None else classes[place(self.positive, "positive")]
        loss = self.loss
        if getattr(loss, "levels", None):
            loss = Ordinal([classes[place(str(text), "loss")] for text in loss.levels])
            if lacking := [
                text
                for text, each in zip(data.origin.labels, classes, strict=True)
                if each not in (loss.levels or ())
            ]:
                raise RiskminError(
                    f"The levels of {setting('loss')} lack {quoted(lacking)}: list every class."
                )
        return replace(self, loss=loss, costs=costs, positive=positive)

    def _check_metrics(self, task: str) -> None:
        for metric in filter(None, (self.metric, *self.others)):
            check_metric(metric, task == "classification", task == "survival")

    def automatic_estimator(self, data: TrainingData) -> Any:
        """Return the unfitted automatic model. Without a loss, it takes the one that its metric asks for."""
        self._check_metrics(data.task)
        settings: dict[str, Any] = data.columns() | {
            "members": list(self.members) or None,
            "monotone": dict(self.monotone) or None,
            "time": data.origin.side["time"].name if "time" in data.side else None,
            "n_jobs": self.jobs,
            "random_state": self.seed,
            "worker_rows": self.worker_rows,
        }
        if data.task == "survival":
            return AutoSurvival(ties=self.loss.ties, **settings)
        if data.task == "classification":
            return AutoClassifier(loss=self.loss, costs=dict(self.costs) or None, **settings)
        if self.loss == "auto" and self.metric == "mae":
            return AutoRegressor(loss="absolute", **settings)
        return AutoRegressor(loss=self.loss, **settings)

    def estimator(self, task: str, size: Size) -> tuple[Any, list[str]]:
        """Return the unfitted estimator of one loss and penalty, and notes on the choices made."""
        classes = task == "classification"
        self._check_metrics(task)
        hypotheses = list(self.hypotheses)
        notes = list[str]()
        if not hypotheses:
            penalty = "none" if 0 in self.alphas and self.penalty_name == "l2" else self.penalty_name
            hypotheses, notes = default_hypotheses(size, penalty, len(self.alphas) != 1)
        if self.monotone:
            hypotheses = [_with_monotone(each, self.monotone) for each in hypotheses]
        settings: dict[str, Any] = {
            "loss": self.loss,
            "hypothesis": hypotheses if len(hypotheses) > 1 else hypotheses[0],
            "penalty": self.penalty,
            "standardize": "auto" if self.standardize else False,
            "max_time": self.max_time,
            "n_jobs": self.jobs,
        }
        if task == "survival":
            settings["ties"] = settings.pop("loss").ties
        plain, tuned = _ESTIMATORS[task]
        if not self.searches:
            return plain(alpha=self.alphas[0] if self.alphas else None, **settings), notes
        search: dict[str, Any] = {
            "alphas": list(self.alphas) or None,
            "cv": self.cv or default_folds(size),
            "rule": self.rule or "min",
        }
        if classes:
            search |= {"costs": dict(self.costs) or None, "probability": self.probability}
        return tuned(
            metric=self.metric, random_state=self.seed, prefer_first=True, **search, **settings
        ), notes
