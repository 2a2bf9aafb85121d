"""Machines on two learned kernels, a rough one and a smooth one. No kernel learns from a row that it scores.

Under the squared and the logistic loss a machine is a ridge: on the target and two logarithms of it, or on
the indicators of the classes. Under any other loss it minimizes that loss.
"""

from abc import ABC, abstractmethod
from functools import reduce
from typing import NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.auto.job import Job
from riskmin.auto.members.base import Candidate, Member, MemberFit
from riskmin.auto.members.surrogate import stacked_candidate
from riskmin.auto.targets import choose_scales, indicators, is_left_skewed, sampling_shares, unbiased
from riskmin.auto.weighing import weigh
from riskmin.data.features import Features
from riskmin.hypotheses import Nystroem
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.kernels.axes import ROWS_PER_LEVEL
from riskmin.kernels.learning import learn_kernel, most_rows
from riskmin.kernels.products import as_dense
from riskmin.losses import Logistic, Squared
from riskmin.losses.joint_squares import JointSquares
from riskmin.model.calibration import calibrate
from riskmin.model.combinations import Sum
from riskmin.model.function import Function
from riskmin.model.maps import FromLogScales, FromProbabilities, with_log_odds
from riskmin.model.records import Objective
from riskmin.model.stacking import Stacked, StackPrior
from riskmin.penalties import Ridge
from riskmin.penalties.regularizer import KernelNorm
from riskmin.problem import Certificate, Problem, Stop
from riskmin.problem.certificate import uncertified, worst
from riskmin.selection.adapting import for_curvature, working_targets
from riskmin.selection.cells import KernelInCells, cell_sizes
from riskmin.selection.learner import Learner
from riskmin.selection.settings import Settings
from riskmin.solvers import routes
from riskmin.solvers.certified import solve

_BOTH_SHAPES_ROWS = 4000  # With more, a second kernel costs more than all other members, and adds little.

# A larger table gives a sample, by rows and by cells. Trees outgrow the kernels long before.
_MOST_ROWS = 100_000
_MOST_VALUES = 2**23

_SHARED_ROWS = 2500  # So many rows that no split tests can teach one kernel for all splits.
_KEPT_SHARE = 0.75  # If they are this share of the table, another kernel would hardly differ from theirs.

# Under other losses, a larger table gets a kernel of low rank.
_EXACT_MACHINE_ROWS = 3000
_RANK = 500

_MOST_COLUMNS = 1000  # Each has some twenty parameters, which no table of this width can teach.

# The scales of a target are weighed freely, in a weighted mean.
_WEIGHT_SPREAD = 0.3
_SUM_SPREAD = 0.02

_ROUGH = 1e-3
_FINAL = 1e-4


class Machine(NamedTuple):
    kernel: LearnedKernel
    function: Function
    certificate: Certificate


class _Method(ABC):
    """How machines are fitted, and how their scores become predictions on the scale of the loss."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.tested = job.data.observed.take(job.tested)

    def _learn(self, rows: Array, targets: Matrix, smooth: bool, quick: bool) -> LearnedKernel:
        job = self.job
        data = job.data.take(rows[: most_rows(len(job.levels))])
        targets = targets[: len(data.y)]
        oblique = smooth and data.classes is not None
        return learn_kernel(
            Features(data.X, job.levels),
            targets,
            data.weights,
            data.groups,
            smooth=smooth,
            oblique=oblique,
            quick=quick,
            seed=job.seed,
        )

    def _ridge(self, kernel: LearnedKernel, rows: Array, risk: JointSquares, final: bool) -> Machine:
        """Return the ridge whose penalty is the one that the kernel's evidence chose."""
        data = self.job.data.take(rows)
        basis = KernelBasis.unscaled(kernel, data.X, np.arange(len(rows), dtype=np.int32))
        cells = KernelInCells(basis, data.groups, True, cell_sizes(len(rows), final))
        problem = Problem(cells.gram, risk, KernelNorm(), 1 / risk.total_weight)
        if final:
            fit, certificate = solve(problem, Stop(_FINAL), polish=False)
        else:
            fit = routes.run(problem, problem.null_fit(), Stop(_ROUGH, unproven=True))
            certificate = uncertified(problem, fit)
        return Machine(kernel, cells.function(fit.coefficients), certificate)

    @abstractmethod
    def learn(self, rows: Array, smooth: bool, quick: bool) -> LearnedKernel: ...

    @abstractmethod
    def fit(self, kernel: LearnedKernel, rows: Array, final: bool) -> Machine:
        """Return the machine of some rows. Unless it is `final`, it only scores held-out rows."""

    def predictions(self, scores: Array, shape: int) -> Array:
        """Return a machine's scores of the tested rows by row, output and transform."""
        return scores[:, :, None]

    def weigh(self, predictions: Array, mask: Array) -> Stacked:
        count = predictions.shape[2]
        prior = StackPrior(np.full(count, 1 / count), _WEIGHT_SPREAD, _SUM_SPREAD, _SUM_SPREAD)
        return weigh(self.job, predictions, mask, prior)

    def mapped(self, function: Function, weights: Array, shape: int) -> Function:
        """Return the function that gives the weighted sum of a machine's predictions."""
        return Sum.affine(function, weights[0], np.zeros(1))


class _OnScales(_Method):
    """The rough kernel learns from the target's own scale, and the smooth one from a logarithm."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        data = job.data
        y = data.y if data.offset is None else data.y - data.offset
        self.sign = -1 if is_left_skewed(y, data.weights) else 1  # A logarithm evens out a tail to the right.
        self.y = self.sign * y
        self.scales = choose_scales(self.y)
        self.unbiased = [self.scales] * 2

    def learn(self, rows: Array, smooth: bool, quick: bool) -> LearnedKernel:
        return self._learn(rows, self.scales.forward(self.y[rows])[:, [int(smooth)]], smooth, quick)

    def fit(self, kernel: LearnedKernel, rows: Array, final: bool) -> Machine:
        risk = JointSquares(self.scales.forward(self.y[rows]), self.job.data.weights[rows])
        return self._ridge(kernel, rows, risk, final)

    def predictions(self, scores: Array, shape: int) -> Array:
        self.unbiased[shape] = unbiased(self.scales, scores, self.y[self.job.tested], self.tested.weights)
        return self.sign * self.unbiased[shape].back(scores)[:, None]

    def mapped(self, function: Function, weights: Array, shape: int) -> Function:
        return FromLogScales(function, self.sign * weights, self.unbiased[shape])


class _OnIndicators(_Method):
    """A class that crowds out the others teaches the kernel only in a sample, and is fitted that lightly."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert job.data.classes is not None
        self.targets = indicators(job.data.y, len(job.data.classes))
        shares = sampling_shares(job.data.y)
        self.sampled = np.random.default_rng(job.seed).random(len(shares)) < shares
        self.weights = job.data.weights * shares

    def learn(self, rows: Array, smooth: bool, quick: bool) -> LearnedKernel:
        if self.sampled[rows].any():
            rows = rows[self.sampled[rows]]
        return self._learn(rows, self.targets[rows], smooth, quick)

    def fit(self, kernel: LearnedKernel, rows: Array, final: bool) -> Machine:
        return self._ridge(
            kernel, rows, JointSquares(as_dense(self.targets[rows]), self.weights[rows]), final
        )

    def predictions(self, scores: Array, shape: int) -> Array:
        return with_log_odds(scores)

    def weigh(self, predictions: Array, mask: Array) -> Stacked:
        return calibrate(predictions[mask], self.tested.y[mask], self.tested.weights[mask])

    def mapped(self, function: Function, weights: Array, shape: int) -> Function:
        return FromProbabilities(function, weights)


class _UnderLoss(_Method):
    def learn(self, rows: Array, smooth: bool, quick: bool) -> LearnedKernel:
        targets, curvature = working_targets(self.job.data.take(rows), self.job.task)
        return for_curvature(self._learn(rows, targets, smooth, quick), curvature)

    def fit(self, kernel: LearnedKernel, rows: Array, final: bool) -> Machine:
        data = self.job.data.take(rows)
        hypothesis = kernel if len(rows) <= _EXACT_MACHINE_ROWS else Nystroem(kernel, _RANK)
        stop = Stop(_FINAL if final else _ROUGH)
        settings = Settings(self.job.task.loss, Ridge(), False, True, stop, is_fold=True)
        learner = Learner(data, hypothesis, settings)
        trained = learner.fit(1 / learner.total_weight)
        return Machine(kernel, trained.function, trained.certificate)


def _method_for(job: Job) -> _Method:
    loss = type(job.task.loss)
    if loss is Squared:
        return _OnScales(job)
    if loss is Logistic and job.data.offset is None:
        return _OnIndicators(job)
    return _UnderLoss(job)


def _shapes(job: Job) -> list[bool]:
    """Return whether each kernel is smooth. Amounts tend to be smooth, and classes to have thresholds.

    Only the rough kernel adds the effects of rare levels to those of other columns without much loss.
    """
    rows = len(job.data.y)
    if rows <= _BOTH_SHAPES_ROWS:
        return [False, True]
    if job.data.classes is not None:
        return [False]
    if job.levels.max() * ROWS_PER_LEVEL > rows:
        return [False, True]
    return [True]


class KernelMember(Member):
    name = "kernels"
    prior = 3.0  # The last kernels learn for longer than those that gave the held-out scores.
    holds_rows = True
    most_shards = 3  # Each fit keeps its rows in the model, and a prediction visits them.

    def affords(self, job: Job) -> bool:
        return len(job.levels) <= _MOST_COLUMNS

    def candidate(self, job: Job) -> Candidate:
        method = _method_for(job)
        shapes = _shapes(job)
        most = min(_MOST_ROWS, _MOST_VALUES // len(job.levels))
        is_small = len(job.data.y) <= _BOTH_SHAPES_ROWS  # A large table gives the threads its cells instead.
        untested = reduce(np.intersect1d, [train for train, _ in job.splits])
        shared: dict[bool, LearnedKernel] = {}
        if len(untested) >= _SHARED_ROWS:
            shared = {smooth: method.learn(untested, smooth, quick=False) for smooth in shapes}
        # With a time, the untested rows are the earliest, and their kernel knows nothing of the rest.
        keeps_shared = len(untested) >= _KEPT_SHARE * len(job.data.y) and job.data.time is None

        def held_out(task: tuple[bool, int]) -> Array:
            smooth, split = task
            train, test = job.splits[split]
            kernel = shared.get(smooth) or method.learn(train, smooth, quick=is_small)
            return method.fit(kernel, train[:most], final=False).function.scores(job.data.X[test])

        def final(smooth: bool) -> Machine:
            if keeps_shared and smooth in shared:
                kernel = shared[smooth]
            else:
                kernel = method.learn(job.all_rows, smooth, quick=False)
            return method.fit(kernel, job.all_rows[:most], final=True)

        tasks = [(smooth, split) for smooth in shapes for split in range(len(job.splits))]
        by_shape = np.split(np.vstack(parallel_map(held_out, tasks, worthwhile=is_small)), len(shapes))
        predictions = np.concatenate(
            [method.predictions(scores, at) for at, scores in enumerate(by_shape)], axis=2
        )

        def finish(stacked: Stacked) -> MemberFit:
            machines = parallel_map(final, shapes, worthwhile=is_small)
            weights = np.split(stacked.weights, len(shapes))
            parts = tuple(method.mapped(each.function, weights[at], at) for at, each in enumerate(machines))
            return MemberFit(
                Sum(parts, np.ones(len(parts)), stacked.intercepts),
                worst([each.certificate for each in machines]),
                Objective(job.task.loss, machines[0].kernel, Ridge(), 1 / min(most, len(job.data.y))),
            )

        return stacked_candidate(job, predictions, lambda mask: method.weigh(predictions, mask), finish)
