"""One hypothesis in a search: its paths through the folds, advanced a segment of alphas at a time."""

import numpy as np
from scipy import special

from riskmin._threads import parallel_map, slices
from riskmin._types import Array
from riskmin.data.splits import Fold, dealt, folds_of
from riskmin.hypotheses.gram import Gram
from riskmin.problem import Stop
from riskmin.selection.curve import Curve
from riskmin.selection.fold_paths import FoldPaths, Subproblem, side_by_side
from riskmin.selection.held_out import HeldOutScores
from riskmin.selection.learner import Learner
from riskmin.selection.leave_one_out import LeaveOneOut
from riskmin.selection.metrics import Metric
from riskmin.selection.scoring import Metrics, fold_scores

_SCORES_AT_ONCE = 2**21
_PIECE = 16  # A whole number of the segments that a screened path takes.
_DEAR_ROWS = 2000  # Of a kernel, from which one alpha is a piece worth handing over.
_LIGHT_FOLDS = 10  # Of a small problem, so many folds are scored in one go.
_KERNELS = 5  # Leave-one-out scores a row with that one of so many learned kernels that has not seen it.


class Trial:
    """The folds may advance in parallel. If it `keeps_path`, one more gives the coefficients on all rows.

    `folds` is None for leave-one-out, which scores all rows as if they were one fold. A kernel that learns
    from the targets is learned anew for each fold, and then the folds share nothing.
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
        self.learner = learner
        self.entry = entry
        self.metrics = metrics
        self.alphas = alphas
        self.folds = folds
        self.keeps_path = keeps_path
        data = learner.data
        space = learner.representation.space
        self.stop = Stop(10 * learner.settings.stop.tolerance, learner.settings.stop.deadline, unproven=True)
        self.scored = 1 if folds is None else len(folds)
        self.paths: dict[int, FoldPaths] = {}
        self.alone: list[LeaveOneOut] = []
        self.parts: list[Subproblem] = []
        self.scores = np.zeros((3, len(alphas), len(data.y) if folds is None else len(folds)))
        self.held = HeldOutScores(data, folds, len(alphas), learner.outputs) if keeps_scores else None
        self.entropy = 0.0  # Of the classes, which under a likelihood is the loss of the best constant.
        if learner.task.loss.has_probabilities and learner.parts == 1:
            self.entropy = float(special.entr(np.bincount(data.y, data.weights) / data.weights.sum()).sum())
        self.coefficients: list[Array] = []
        self.done = 0
        self.heavy = len(data.y) >= 400 if isinstance(space, Gram) else space.cost * learner.outputs >= 2e5
        self.heavy |= learner.learns_kernel

    def prepare(self) -> None:
        """Do the work that all folds share."""
        if self.learner.learns_kernel:
            return
        if self.folds is None:
            self.alone = self._leaving_one_out(self.learner)
            if not self.keeps_path or all(path.has_coefficients for path in self.alone):
                return
        self.parts = self._subproblems(self.learner, self.folds or [])

    def _leaving_one_out(self, learner: Learner) -> list[LeaveOneOut]:
        return [LeaveOneOut(learner.masked(index, float(self.alphas[-1]))) for index in range(learner.parts)]

    def _subproblems(self, learner: Learner, folds: list[Fold]) -> list[Subproblem]:
        space = learner.representation.space
        alpha = float(self.alphas[-1])

        def share(index: int) -> Subproblem:
            problem, rows = learner.part(index, alpha)
            if isinstance(space, Gram) and rows is not None:
                problem.gram.memory = space.memory // learner.parts
            return Subproblem.of(problem, rows, self.stop.tolerance, [held for _, held in folds])

        parts = parallel_map(share, range(learner.parts), worthwhile=len(learner.task.pairs) > 1)
        for gram in {part.problem.space for part in parts}:
            if isinstance(gram, Gram) and gram.stored is None:  # Each path then keeps rows of its own.
                gram.memory //= max(1, len(folds)) * (learner.parts if gram is space else 1)
        return parts

    @property
    def is_cheap(self) -> bool:
        """Whether the whole path costs little more than its first step."""
        if self.learner.learns_kernel:
            return self.folds is None  # Then each segment would learn its kernels again.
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
        observed = self.learner.data.observed
        task = self.learner.task
        alphas = self.alphas[segment]
        out = self.scores[:, segment]
        if group.start == self.scored:
            self.coefficients.append(np.stack(self._all_rows(alphas), axis=1))
        elif self.folds is None:
            raw = self._left_out(alphas)
            out[:] = fold_scores(task, self.metrics, observed, raw, None)
            if self.held:
                self.held.keep(segment.start, 0, raw)
        else:
            held_out = [self.folds[fold][1] for fold in group]
            rows = np.concatenate(held_out)
            starts = np.cumsum([0, *map(len, held_out[:-1])])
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
        hypothesis = self.learner.representation.hypothesis
        done = slice(self.done)
        return Curve(
            hypothesis,
            self.entry,
            self.metrics,
            self.alphas[done],
            self.scores[:, done],
            weights,
            self.entropy,
        )

    def _left_out(self, alphas: Array) -> Array:
        """Return every row's scores from the models that lack it, by alpha, row and output."""

        def scores(paths: list[LeaveOneOut]) -> Array:
            return side_by_side([path.scores(alphas, self.stop) for path in paths])

        if not self.learner.learns_kernel:
            return scores(self.alone)
        homes = dealt(np.arange(len(self.learner.data.y)), _KERNELS, np.random.default_rng(0))
        raw = np.empty((len(alphas), len(homes), self.learner.outputs))
        for train, test in folds_of(homes):
            learner = self.learner.taught_by(train)
            raw[:, test] = scores(self._leaving_one_out(learner))[:, test]
        return raw

    def _all_rows(self, alphas: Array) -> list[Array]:
        if not self.parts:
            return [path.coefficients(alphas) for path in self.alone]
        return self._paths_of(self.scored).coefficients(alphas, self.stop)

    def _paths_of(self, fold: int) -> FoldPaths:
        if fold not in self.paths:
            learner = self.learner
            parts = self.parts
            weights = learner.data.weights
            held_out = None
            if self.folds is not None and fold < self.scored:
                train, held_out = self.folds[fold]
                weights = weights * np.bincount(train, minlength=len(weights))
                if learner.learns_kernel:
                    learner = learner.taught_by(train)
                    if isinstance(gram := learner.representation.space, Gram):
                        gram.memory //= self.scored
                    parts = self._subproblems(learner, [self.folds[fold]])
            self.paths[fold] = FoldPaths(learner.representation, parts, weights, held_out)
        return self.paths[fold]
