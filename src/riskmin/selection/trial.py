"""One hypothesis in a search: its paths through the folds, advanced a segment of alphas at a time."""

import numpy as np
from scipy import special

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.problem import Stop
from riskmin.selection.curve import Curve
from riskmin.selection.fold_paths import FoldPaths, Subproblem, side_by_side
from riskmin.selection.folds import Fold
from riskmin.selection.held_out import HeldOutScores
from riskmin.selection.learner import Learner
from riskmin.selection.leave_one_out import LeaveOneOut
from riskmin.selection.metrics import Metric
from riskmin.selection.scoring import Metrics, fold_scores

_SCORES_AT_ONCE = 2**21
_PIECE = 16  # A whole number of the segments that a screened path takes.
_DEAR_ROWS = 2000  # Of a kernel, from which one alpha is a piece worth handing over.
_LIGHT_FOLDS = 10  # Of a small problem, so many folds are scored in one go.


class Trial:
    """The folds may advance in parallel. If it `keeps_path`, one more gives the coefficients on all rows.

    `folds` is None for leave-one-out, which scores all rows as if they were one fold.
    """

    def __init__(
        self,
        learner: Learner,
        entry: int,
        metrics: Metrics,
        alphas: Array,
        folds: list[Fold] | None,
        keeps_path: bool,
        keeps_scores: bool,
    ) -> None:
        learner = learner.for_tuning()
        self.learner, self.entry, self.metrics = learner, entry, metrics
        self.alphas, self.folds, self.keeps_path = alphas, folds, keeps_path
        data, space = learner.data, learner.representation.space
        self.stop = Stop(10 * learner.settings.stop.tolerance, learner.settings.stop.deadline, unproven=True)
        self.scored = 1 if folds is None else len(folds)
        self.paths: dict[int, FoldPaths] = {}
        self.alone: list[LeaveOneOut] = []
        self.parts: list[Subproblem] = []
        self.scores = np.zeros((3, len(alphas), len(data.y) if folds is None else len(folds)))
        self.held = HeldOutScores(data, folds, len(alphas), learner.outputs) if keeps_scores else None
        self.entropy = 0.0  # Of the classes, which under a likelihood is the loss of the best constant.
        if hasattr(learner.task.loss, "probability") and learner.parts == 1:
            self.entropy = float(special.entr(np.bincount(data.y, data.weights) / data.weights.sum()).sum())
        self.coefficients: list[Array] = []
        self.done = 0
        self.heavy = len(data.y) >= 400 if isinstance(space, Gram) else space.cost * learner.outputs >= 2e5

    def prepare(self) -> None:
        """Do the work that all folds share."""
        learner, space, alpha = self.learner, self.learner.representation.space, float(self.alphas[-1])
        if self.folds is None:
            self.alone = [LeaveOneOut(learner.masked(index, alpha)) for index in range(learner.parts)]
            if not self.keeps_path or all(path.has_coefficients for path in self.alone):
                return

        def share(index: int) -> Subproblem:
            problem, rows = learner.part(index, alpha)
            if isinstance(space, Gram) and rows is not None:
                problem.gram.memory = space.memory // learner.parts
            return Subproblem.of(problem, rows, self.stop.tolerance, [held for _, held in self.folds or []])

        self.parts = parallel_map(share, range(learner.parts), worthwhile=len(learner.task.pairs) > 1)
        for gram in {part.problem.space for part in self.parts}:
            if isinstance(gram, Gram) and gram.stored is None:  # Each path then keeps rows of its own.
                gram.memory //= self.scored * (learner.parts if gram is space else 1)

    @property
    def is_cheap(self) -> bool:
        """Whether the whole path costs little more than its first step."""
        return self.alone[0].closed if self.alone else self.parts[0].cheap

    @property
    def left(self) -> int:
        return len(self.alphas) - self.done

    def segment(self, watched: bool) -> int:
        """Return how many alphas come next: all, unless the curve is watched for its turn."""
        return min(self.left, -(-len(self.alphas) // 10) * (1 if self.done else 4)) if watched else self.left

    def tasks(self, apart: bool = False) -> list[range]:
        """Return the folds in groups that advance together, the dearest first."""
        # A caller's own metric sees one fold at a time.
        alone = apart or self.heavy or self.learner.parts > 10 or isinstance(self.metrics[0], Metric)
        groups = slices(self.scored, 1 if alone else _LIGHT_FOLDS)
        return [range(self.scored, self.scored + 1)] * self.keeps_path + [
            range(each.start, each.stop) for each in groups
        ]

    def pieces(self, count: int) -> list[slice]:
        """Cut the next `count` alphas into pieces, between which a dear fold may change threads."""
        # A design's path may be screened, a pair of many is scored afterwards, and on few rows scoring a
        # piece costs as much as solving it: all want long pieces.
        space = self.learner.representation.space
        dear = isinstance(space, Gram) and self.learner.parts == 1 and space.shape[0] >= _DEAR_ROWS
        least = 1 if dear else _PIECE
        size = least * -(-count // (5 * least)) if self.heavy and not self.is_cheap else count
        end = self.done + count
        return [slice(start, min(start + size, end)) for start in range(self.done, end, size)]

    def advance(self, group: range, segment: slice) -> None:
        """Take a group of folds through their next alphas."""
        observed, task = self.learner.data.observed, self.learner.task
        alphas, out = self.alphas[segment], self.scores[:, segment]
        if group.start == self.scored:
            self.coefficients.append(np.stack(self._all_rows(alphas), axis=1))
        elif self.folds is None:
            raw = side_by_side([path.scores(alphas, self.stop) for path in self.alone])
            out[:] = fold_scores(task, self.metrics, observed, raw, None)
            if self.held:
                self.held.keep(segment.start, 0, raw)
        else:
            held_out = [self.folds[fold][1] for fold in group]
            rows, starts = np.concatenate(held_out), np.cumsum([0, *map(len, held_out[:-1])])
            for piece in slices(len(alphas), _SCORES_AT_ONCE // (len(rows) * self.learner.outputs)):
                each = [self._paths_of(fold).scores(alphas[piece], self.stop) for fold in group]
                raw = each[0] if len(each) == 1 else np.concatenate(each, axis=1)
                scores = fold_scores(task, self.metrics, observed.take(rows), raw, starts)
                out[:, piece, group.start : group.stop] = scores
                if self.held:
                    self.held.keep(segment.start + piece.start, group.start, raw)
        if segment.stop == len(self.alphas):
            for fold in group:
                self.paths.pop(fold, None)

    def close_segment(self, count: int) -> None:
        """Count the alphas that all folds have passed. Drop the rest at the curve's turn or the deadline."""
        self.done += count
        if self.left and (self.curve().has_turned() or self.stop.expired()):
            self.alphas = self.alphas[: self.done]
            self.paths.clear()

    def curve(self) -> Curve:
        weights = self.learner.data.weights if self.folds is None else None
        hypothesis, done = self.learner.representation.hypothesis, slice(self.done)
        return Curve(
            hypothesis,
            self.entry,
            self.metrics,
            self.alphas[done],
            self.scores[:, done],
            weights,
            self.entropy,
        )

    def _all_rows(self, alphas: Array) -> list[Array]:
        if not self.parts:
            return [path.coefficients(alphas) for path in self.alone]
        return self._paths_of(self.scored).coefficients(alphas, self.stop)

    def _paths_of(self, fold: int) -> FoldPaths:
        if fold not in self.paths:
            weights, held_out = self.learner.data.weights, None
            if self.folds is not None and fold < self.scored:
                train, held_out = self.folds[fold]
                weights = weights * np.bincount(train, minlength=len(weights))
            self.paths[fold] = FoldPaths(self.learner.representation, self.parts, weights, held_out)
        return self.paths[fold]
