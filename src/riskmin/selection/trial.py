"""One hypothesis in a search: its paths through the folds, advanced a stretch of alphas at a time."""

from dataclasses import replace

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kinds import Linear
from riskmin.problem import Problem, Stop
from riskmin.selection.curve import Curve, Metrics, fold_scores, stacked_losses
from riskmin.selection.folds import Fold
from riskmin.selection.learner import Learner
from riskmin.selection.leave_one_out import LeaveOneOut
from riskmin.solvers.paths import Path, Stretch, Whole

_SCORES_AT_ONCE = 2**21


class _OneSided:
    """The path of a pair of classes of which a fold has one or none: it always says that one."""

    def __init__(self, problem: Problem, held_out: Array) -> None:
        self.scores = np.full(len(held_out), np.sign(problem.weights @ problem.y))

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        return Stretch(np.tile(self.scores, (len(alphas), 1)), None)


def _side_by_side(scores: list[Array]) -> Array:
    """Return subproblems' scores as one array with the axes alpha, row and output."""
    if len(scores) == 1:
        return scores[0] if scores[0].ndim == 3 else scores[0][:, :, None]
    return np.stack(scores, axis=2)


class Trial:
    """A lane is a fold, or all rows for the path of a linear model. Lanes may advance in parallel.

    `folds` is None for leave-one-out, which has one lane.
    """

    def __init__(
        self, learner: Learner, entry: int, metrics: Metrics, alphas: Array, folds: list[Fold] | None
    ) -> None:
        self.learner, self.entry, self.metrics, self.alphas, self.folds = (
            learner,
            entry,
            metrics,
            alphas,
            folds,
        )
        data, space = learner.data, learner.representation.space
        self.stop = Stop(10 * learner.settings.stop.tolerance, learner.settings.stop.deadline)
        self.template = learner.template(data.weights).at(float(alphas[-1]))
        self.scored = 1 if folds is None else len(folds)
        self.lanes = self.scored + isinstance(learner.representation.hypothesis, Linear)
        self.paths: dict[int, list[Path]] = {}
        self.alone: list[LeaveOneOut] = []
        self.wholes: list[Whole] = []
        self.scores = np.zeros((3, len(alphas), len(data.y) if folds is None else len(folds)))
        self.coefficients: list[Array] = []
        self.done = 0
        self.heavy = len(data.y) >= 400 if isinstance(space, Gram) else space.cost >= 2e5

    def prepare(self) -> None:
        """Do the work that all lanes share."""
        problems = [self.learner.masked(self.template, index) for index in range(self.learner.parts)]
        if self.folds is None:
            self.alone = [LeaveOneOut(problem) for problem in problems]
        if self.folds is not None or self.lanes > 1:
            self.wholes = [Whole(problem, self.stop.tolerance) for problem in problems]
        space = self.template.space
        if isinstance(space, Gram) and space.stored is None:
            space.memory //= self.lanes * self.learner.parts  # Each path then keeps rows of its own.

    @property
    def is_cheap(self) -> bool:
        """Whether the whole path costs little more than its first step."""
        return self.alone[0].closed if self.alone else self.wholes[0].sums is not None

    def _start(self, lane: int) -> list[Path]:
        data, template, held_out = self.learner.data, self.template, np.zeros(0, int)
        if self.folds is not None and lane < self.scored:
            train, held_out = self.folds[lane]
            template = self.learner.template(data.weights * np.bincount(train, minlength=len(data.y)))
        paths: list[Path] = []
        for index, whole in enumerate(self.wholes):
            problem = self.learner.masked(template, index)
            if self.learner.task.pairs and len(np.unique(problem.y[problem.weights > 0])) < 2:
                paths.append(_OneSided(problem, held_out))
            else:
                paths.append(
                    whole.path(replace(problem, alpha=whole.problem.alpha), held_out, lane == self.scored)
                )
        return paths

    def advance(self, lane: int, count: int) -> None:
        """Take one lane through the next `count` alphas."""
        data, task = self.learner.data, self.learner.task
        alphas, out = (
            self.alphas[self.done : self.done + count],
            self.scores[:, self.done : self.done + count],
        )
        if self.folds is None and lane == 0:
            raw = _side_by_side([path.scores(alphas, self.stop) for path in self.alone])
            for which, metric in enumerate(self.metrics):
                first = self.metrics.index(metric)
                if first < which:
                    out[which] = out[first]
                elif metric == "auc":  # One row has no area, so all are ranked together.
                    out[which] = fold_scores(task, (metric,) * 3, data.y, raw, data.weights)[0][:, None]
                else:
                    out[which] = stacked_losses(task, metric, data.y, raw)
            return
        if lane not in self.paths:
            self.paths[lane] = self._start(lane)
        if self.folds is None or lane == self.scored:
            parts = [path.advance(alphas, self.stop).coefficients for path in self.paths[lane]]
            self.coefficients.append(np.stack([part for part in parts if part is not None], axis=1))
        else:
            rows = self.folds[lane][1]
            for piece in slices(len(alphas), _SCORES_AT_ONCE // (len(rows) * len(self.wholes))):
                raw = _side_by_side(
                    [path.advance(alphas[piece], self.stop).scores for path in self.paths[lane]]
                )
                out[:, piece, lane] = fold_scores(task, self.metrics, data.y[rows], raw, data.weights[rows])
        if self.done + count >= len(self.alphas):
            del self.paths[lane]

    def curve(self) -> Curve:
        weights = self.learner.data.weights if self.folds is None else None
        hypothesis = self.learner.representation.hypothesis
        return Curve(
            hypothesis,
            self.entry,
            self.metrics,
            self.alphas[: self.done],
            self.scores[:, : self.done],
            weights,
        )
