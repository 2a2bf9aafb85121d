"""One hypothesis in a search: its paths through the folds, advanced a stretch of alphas at a time."""

import numpy as np

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.problem import Stop
from riskmin.selection.curve import Curve
from riskmin.selection.folds import Fold
from riskmin.selection.lane import Lane, Part, side_by_side
from riskmin.selection.learner import Learner
from riskmin.selection.leave_one_out import LeaveOneOut
from riskmin.selection.metrics import Metric
from riskmin.selection.scoring import Metrics, fold_scores
from riskmin.solvers.whole import Whole

_SCORES_AT_ONCE = 2**21
_PIECE = 16  # A whole number of the stretches that a screened path takes.
_LIGHT_LANES = 10  # Of a small problem, so many folds are scored in one go.


class Trial:
    """A lane is a fold or, if the trial `keeps_path`, last of all the coefficients on all rows.

    Lanes may advance in parallel. `folds` is None for leave-one-out, which scores all rows in one lane.
    """

    def __init__(
        self,
        learner: Learner,
        entry: int,
        metrics: Metrics,
        alphas: Array,
        folds: list[Fold] | None,
        keeps_path: bool,
    ) -> None:
        learner = learner.for_tuning()
        self.learner, self.entry, self.metrics = learner, entry, metrics
        self.alphas, self.folds, self.keeps_path = alphas, folds, keeps_path
        data, space = learner.data, learner.representation.space
        self.stop = Stop(10 * learner.settings.stop.tolerance, learner.settings.stop.deadline, unproven=True)
        self.template = learner.template(data.weights).at(float(alphas[-1]))
        self.scored = 1 if folds is None else len(folds)
        self.paths: dict[int, Lane] = {}
        self.alone: list[LeaveOneOut] = []
        self.parts: list[Part] = []
        self.scores = np.zeros((3, len(alphas), len(data.y) if folds is None else len(folds)))
        self.coefficients: list[Array] = []
        self.done = 0
        self.heavy = len(data.y) >= 400 if isinstance(space, Gram) else space.cost * learner.outputs >= 2e5

    def prepare(self) -> None:
        """Do the work that all lanes share."""
        learner, space = self.learner, self.template.space
        if self.folds is None:
            self.alone = [LeaveOneOut(learner.masked(self.template, index)) for index in range(learner.parts)]
            if not self.keeps_path or all(path.has_coefficients for path in self.alone):
                return

        def share(index: int) -> Part:
            problem, rows = learner.part(self.template, index)
            if isinstance(space, Gram) and rows is not None:
                problem.gram.memory = space.memory // learner.parts
            return Part(Whole(problem, self.stop.tolerance), rows)

        self.parts = parallel_map(share, range(learner.parts), worthwhile=len(learner.task.pairs) > 1)
        for gram in {part.whole.problem.space for part in self.parts}:
            if isinstance(gram, Gram) and gram.stored is None:  # Each path then keeps rows of its own.
                gram.memory //= self.scored * (learner.parts if gram is space else 1)

    @property
    def is_cheap(self) -> bool:
        """Whether the whole path costs little more than its first step."""
        return self.alone[0].closed if self.alone else self.parts[0].whole.sums is not None

    @property
    def left(self) -> int:
        return len(self.alphas) - self.done

    def stretch(self, watched: bool) -> int:
        """Return how many alphas come next: all, unless the curve is watched for its turn."""
        return min(self.left, -(-len(self.alphas) // 10) * (1 if self.done else 4)) if watched else self.left

    def tasks(self, apart: bool = False) -> list[range]:
        """Return the lanes in groups that advance together, the dearest first."""
        # A caller's own metric sees one fold at a time.
        alone = apart or self.heavy or self.learner.parts > 10 or isinstance(self.metrics[0], Metric)
        groups = slices(self.scored, 1 if alone else _LIGHT_LANES)
        return [range(self.scored, self.scored + 1)] * self.keeps_path + [
            range(each.start, each.stop) for each in groups
        ]

    def pieces(self, count: int) -> list[slice]:
        """Cut the next `count` alphas into pieces, between which a dear lane may change threads."""
        # A design's path may be screened, and a pair of many is scored afterwards: both want long pieces.
        least = 1 if isinstance(self.template.space, Gram) and self.learner.parts == 1 else _PIECE
        size = least * -(-count // (5 * least)) if self.heavy and not self.is_cheap else count
        end = self.done + count
        return [slice(start, min(start + size, end)) for start in range(self.done, end, size)]

    def advance(self, lanes: range, stretch: slice) -> None:
        """Take a group of lanes through their next alphas."""
        data, task = self.learner.data, self.learner.task
        alphas, out = self.alphas[stretch], self.scores[:, stretch]
        if lanes.start == self.scored:
            self.coefficients.append(np.stack(self._all_rows(alphas), axis=1))
        elif self.folds is None:
            raw = side_by_side([path.scores(alphas, self.stop) for path in self.alone])
            out[:] = fold_scores(task, self.metrics, data.y, raw, data.weights, None)
        else:
            held_out = [self.folds[lane][1] for lane in lanes]
            rows, starts = np.concatenate(held_out), np.cumsum([0, *map(len, held_out[:-1])])
            for piece in slices(len(alphas), _SCORES_AT_ONCE // (len(rows) * self.learner.outputs)):
                raw = np.concatenate(
                    [self._lane(lane).scores(alphas[piece], self.stop) for lane in lanes], axis=1
                )
                scores = fold_scores(task, self.metrics, data.y[rows], raw, data.weights[rows], starts)
                out[:, piece, lanes.start : lanes.stop] = scores
        if stretch.stop == len(self.alphas):
            for lane in lanes:
                self.paths.pop(lane, None)

    def close_stretch(self, count: int) -> None:
        """Count the alphas that all lanes have passed. Drop the rest at the curve's turn or the deadline."""
        self.done += count
        if self.left and (self.curve().has_turned() or self.stop.expired()):
            self.alphas = self.alphas[: self.done]
            self.paths.clear()

    def curve(self) -> Curve:
        weights = self.learner.data.weights if self.folds is None else None
        hypothesis, done = self.learner.representation.hypothesis, slice(self.done)
        return Curve(hypothesis, self.entry, self.metrics, self.alphas[done], self.scores[:, done], weights)

    def _all_rows(self, alphas: Array) -> list[Array]:
        if not self.parts:
            return [path.coefficients(alphas) for path in self.alone]
        return self._lane(self.scored).coefficients(alphas, self.stop)

    def _lane(self, lane: int) -> Lane:
        if lane not in self.paths:
            template, held_out = self.template, None
            if self.folds is not None and lane < self.scored:
                (train, held_out), weights = self.folds[lane], self.learner.data.weights
                template = self.learner.template(weights * np.bincount(train, minlength=len(weights)))
            self.paths[lane] = Lane(self.learner.task, self.parts, template, held_out)
        return self.paths[lane]
