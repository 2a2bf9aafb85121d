"""One hypothesis in a search: its paths through the folds, advanced a stretch of alphas at a time."""

import numpy as np

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kinds import Linear
from riskmin.problem import Stop
from riskmin.selection.curve import Curve, Metrics, fold_scores, stacked_losses
from riskmin.selection.folds import Fold
from riskmin.selection.lane import Lane, Part, side_by_side
from riskmin.selection.learner import Learner
from riskmin.selection.leave_one_out import LeaveOneOut
from riskmin.solvers.paths import Whole

_SCORES_AT_ONCE = 2**21


class Trial:
    """A lane is a fold, or all rows for the path of a linear model. Lanes may advance in parallel.

    `folds` is None for leave-one-out, which has one lane.
    """

    def __init__(
        self, learner: Learner, entry: int, metrics: Metrics, alphas: Array, folds: list[Fold] | None
    ) -> None:
        self.learner, self.entry, self.metrics = learner, entry, metrics
        self.alphas, self.folds = alphas, folds
        data, space = learner.data, learner.representation.space
        self.stop = Stop(10 * learner.settings.stop.tolerance, learner.settings.stop.deadline)
        self.template = learner.template(data.weights).at(float(alphas[-1]))
        self.scored = 1 if folds is None else len(folds)
        self.lanes = self.scored + isinstance(learner.representation.hypothesis, Linear)
        self.paths: dict[int, Lane] = {}
        self.alone: list[LeaveOneOut] = []
        self.parts: list[Part] = []
        self.scores = np.zeros((3, len(alphas), len(data.y) if folds is None else len(folds)))
        self.coefficients: list[Array] = []
        self.done = 0
        self.heavy = len(data.y) >= 400 if isinstance(space, Gram) else space.cost >= 2e5

    def prepare(self) -> None:
        """Do the work that all lanes share."""
        learner, space = self.learner, self.template.space
        if self.folds is None:
            self.alone = [LeaveOneOut(learner.masked(self.template, index)) for index in range(learner.parts)]
            if self.lanes == 1 or all(path.has_coefficients for path in self.alone):
                return

        def share(index: int) -> Part:
            problem, rows = learner.part(self.template, index)
            if isinstance(space, Gram) and rows is not None:
                problem.gram.memory = space.memory // learner.parts
            return Part(Whole(problem, self.stop.tolerance), rows)

        self.parts = parallel_map(share, range(learner.parts), worthwhile=len(learner.task.pairs) > 1)
        for gram in {part.whole.problem.space for part in self.parts}:
            if isinstance(gram, Gram) and gram.stored is None:  # Each path then keeps rows of its own.
                gram.memory //= self.lanes * (learner.parts if gram is space else 1)

    @property
    def is_cheap(self) -> bool:
        """Whether the whole path costs little more than its first step."""
        return self.alone[0].closed if self.alone else self.parts[0].whole.sums is not None

    def _start(self, lane: int) -> Lane:
        if self.folds is None or lane == self.scored:
            return Lane(self.learner.task, self.parts, self.template, None)
        (train, held_out), weights = self.folds[lane], self.learner.data.weights
        template = self.learner.template(weights * np.bincount(train, minlength=len(weights)))
        return Lane(self.learner.task, self.parts, template, held_out)

    def advance(self, lane: int, count: int) -> None:
        """Take one lane through the next `count` alphas."""
        data, task = self.learner.data, self.learner.task
        alphas, out = (
            self.alphas[self.done : self.done + count],
            self.scores[:, self.done : self.done + count],
        )
        if self.folds is None and lane == 0:
            raw = side_by_side([path.scores(alphas, self.stop) for path in self.alone])
            for which, metric in enumerate(self.metrics):
                first = self.metrics.index(metric)
                if first < which:
                    out[which] = out[first]
                elif metric == "auc":  # One row has no area, so all are ranked together.
                    out[which] = fold_scores(task, (metric,) * 3, data.y, raw, data.weights)[0][:, None]
                else:
                    out[which] = stacked_losses(task, metric, data.y, raw)
            return
        if self.folds is None and all(path.has_coefficients for path in self.alone):
            self.coefficients.append(np.stack([path.coefficients(alphas) for path in self.alone], axis=1))
            return
        if lane not in self.paths:
            self.paths[lane] = self._start(lane)
        if self.folds is None or lane == self.scored:
            self.coefficients.append(np.stack(self.paths[lane].coefficients(alphas, self.stop), axis=1))
        else:
            rows = self.folds[lane][1]
            for piece in slices(len(alphas), _SCORES_AT_ONCE // (len(rows) * len(self.parts))):
                raw = self.paths[lane].scores(alphas[piece], self.stop)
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
