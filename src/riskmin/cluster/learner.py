"""One hypothesis class on partitioned rows: its subproblems, their starts, and the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from riskmin._types import Array
from riskmin.cluster.newton import Newton
from riskmin.cluster.passes import Asking, Passes, WorkerDesign
from riskmin.cluster.starts import fold_sums, from_sample, from_sums
from riskmin.cluster.subproblem import PartitionedSubproblem
from riskmin.cluster.survey import EVERY_ROW, Survey
from riskmin.cluster.unpenalized import Unpenalized
from riskmin.errors import RiskminError
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.hypotheses.kinds import Hypothesis, Linear, check_combination, is_adaptive
from riskmin.hypotheses.nystroem import Nystroem
from riskmin.hypotheses.representation import Columns, kernel_scaling
from riskmin.hypotheses.scaling import spreads
from riskmin.model.expansions import LinearFunction
from riskmin.penalties import Penalty
from riskmin.problem import Certificate, Problem, Stop
from riskmin.problem.certificate import worst
from riskmin.selection.learner import LOW_RANK, Learner, Trained
from riskmin.selection.settings import Settings
from riskmin.selection.solutions import function_of
from riskmin.solvers.least_squares import Sums
from riskmin.solvers.multipliers import UNBOUNDED_WIDTH

_MOST_COEFFICIENTS = 8000  # Of one subproblem, whose Hessian then takes 0.5 GB.
_CHEAP_HESSIAN = 32  # Up to this many coefficients, one Hessian costs less than the rest of a pass.


def check_scope(hypotheses: Sequence[Hypothesis], penalty: Penalty | None) -> None:
    """Refuse what sums over partitions cannot fit."""
    for hypothesis in hypotheses:
        if not isinstance(hypothesis, Linear | Nystroem) or is_adaptive(hypothesis):
            raise RiskminError(
                f"The hypothesis {hypothesis.name!r} needs all rows in one process: on partitioned data use "
                "'linear' or Nystroem(kernel, rank)."
            )
    if penalty is not None and not penalty._is_convex:
        raise RiskminError(
            f"{penalty.name.title()}'s penalty needs all rows in one process: on partitioned data use 'l2'."
        )


class PartitionedLearner:
    """`local` is the same learner on the sample. It supplies landmarks, grids and starting points."""

    def __init__(self, survey: Survey, hypothesis: Hypothesis, settings: Settings) -> None:
        self.survey = survey
        self.settings = settings
        sample = survey.sample
        census = survey.table.census
        mixing = None
        if isinstance(hypothesis, Nystroem):
            means, squares = survey.moments()
            kernel, scaling = kernel_scaling(
                hypothesis.resolved_kernel,
                census.center + means,
                spreads(means, squares),
                settings.standardize,
            )
            scaled = replace(sample, X=scaling.apply(sample.X))
            self.local = Learner(
                scaled, replace(hypothesis, kernel=kernel), replace(settings, standardize=False)
            )
        else:
            self.local = Learner(sample, hypothesis, settings)
        self.task = self.local.task
        columns = self.local.representation
        assert isinstance(columns, Columns)
        basis = columns.basis if isinstance(columns.basis, KernelBasis) else None
        if basis is not None and columns.whitener is not None:
            basis = replace(
                basis, scaling=scaling, rows=sample.X[np.searchsorted(sample.positions, basis.positions)]
            )
            mixing = block_diag(1.0, columns.whitener)
        self.columns = replace(columns, basis=basis)
        self.shape = (columns.space.shape[1], *self.task.part(sample.y, 0)[0].shape[1:])
        self.size = int(np.prod(self.shape))
        if self.size > _MOST_COEFFICIENTS:
            raise RiskminError(
                f"On partitioned data a model may have {_MOST_COEFFICIENTS:,} coefficients, "
                f"not {self.size:,}: use fewer columns or classes, or a lower rank."
            )
        if len(census.extremes):
            self.task.loss._check_targets(census.extremes, None)
        features = WorkerDesign(settings.intercept, columns.center, basis)
        self.passes = Passes(survey.table, survey.folds, self.task, features, mixing)

    @cached_property
    def _sums(self) -> list[list[Sums]]:
        anchors = np.array(
            [self.local.masked(part, 1.0).null_fit().coefficients[0] for part in range(self.local.parts)]
        )
        return fold_sums(self.passes, anchors, self.size)

    def _moments(self, fold: int) -> tuple[Array, Array]:
        """Return the deviations and the mean squares of a fold's training columns, in the design."""
        if self.columns.basis is not None:
            return np.ones(self.shape[0] - 1), self.columns.space.sizes[1:]
        means, squares = self.survey.moments(fold)
        deviations = spreads(means, squares)
        means = means + (self.survey.table.census.center - self.columns.center)
        return deviations, deviations**2 + means**2

    def _sizes(self) -> Array:
        squares = self._moments(EVERY_ROW)[1]
        return np.append(1.0, np.where(squares > 0, squares, 1.0))

    def _scales(self, fold: int) -> Array:
        if self.survey.ranges is not None:
            return np.where(self.survey.ranges > 0, self.survey.ranges, 1.0)
        if self.columns.scales is not None:
            return self.columns.scales
        deviations = self._moments(fold)[0]
        return np.where(deviations > 0, deviations, np.sqrt(self._sizes()[1:]))

    def _subproblem(self, fold: int, part: int, problem: Problem) -> PartitionedSubproblem:
        """Return the subproblem of a subproblem of the sample, at alpha 1."""
        survey = self.survey
        scores = problem.null_fit().scores
        box = problem.risk.box
        width = 0.0
        if box is not None:
            natural = problem.kinked.reach(scores)
            if natural > box.quadratic or box.quadratic == 0:
                width = (natural or UNBOUNDED_WIDTH) * float(
                    np.clip(2 * np.sqrt(self.size / len(scores)), 0.05, 0.5)
                )
        training = survey.training(fold)
        return PartitionedSubproblem(
            training=tuple(np.flatnonzero(training).tolist()),
            part=part,
            weight=survey.weight(fold),
            rows=survey.table.length,
            shape=self.shape,
            penalty=problem.penalty,
            sizes=self._sizes().repeat(problem.risk.outputs),
            null_risk=problem.risk.value(scores),
            width=width,
            quadratic=None if box is None else box.quadratic,
        )

    def _problem(self, fold: int, part: int) -> Problem:
        """Return a subproblem on the sample, with the penalty that all of the fold's training rows give."""
        problem = self.local.masked(part, 1.0)
        trains = self.survey.sample_folds != fold
        if trains.any():
            total = float(self.survey.sample.weights @ trains)
            problem = replace(
                problem, risk=problem.risk.reweighted(problem.risk.observed.weights * trains, total)
            )
        return replace(problem, regularizer=self.columns.regularizer(trains, self._scales(fold)))

    def _descents(self, fold: int, part: int, alphas: Array, stop: Stop) -> Iterator[Newton]:
        problem = self._problem(fold, part)
        subproblem = self._subproblem(fold, part, problem)
        if self.task.loss._is_quadratic:
            starts = from_sums(subproblem, self._sums, alphas, self.settings.stop)
        else:
            starts = from_sample(subproblem, problem, alphas, self.settings.stop)
        for alpha, (theta, hessian) in zip(alphas.tolist(), starts, strict=True):
            yield Newton(
                replace(subproblem, penalty=problem.at(alpha).penalty), theta, hessian, stop, hessian is None
            )

    def path(self, fold: int, part: int, alphas: Array, stop: Stop) -> Iterator[Asking[Array]]:
        """Yield a solver for each alpha. Each returns its coefficients, without a certificate."""

        def solve(newton: Newton | None, theta: Array) -> Asking[Array]:
            if newton is not None and not self.task.loss._is_quadratic:
                # Fits that are rougher than the noise of sampling would blur the validation curve.
                yield from newton.descend(min(0.01 * stop.tolerance, 1 / newton.subproblem.rows))
            return (theta if newton is None else newton.theta).reshape(self.shape)

        constant = np.zeros(self.size)
        if self.task.pairs:
            sides = self.survey.totals[self.survey.training(fold)].sum(axis=0)[list(self.task.pairs[part])]
            if not sides.all():  # The fold has one class of the pair or none: it always says that one.
                constant[0] = np.sign(sides[1] - sides[0])
                yield from (solve(None, constant) for _ in alphas)
                return
        yield from (solve(newton, constant) for newton in self._descents(fold, part, alphas, stop))

    def _certified(self, part: int, alpha: float, start: Array | None) -> Asking[tuple[Array, Certificate]]:
        newton = next(self._descents(EVERY_ROW, part, np.array([alpha]), self.settings.stop))
        newton.theta = newton.theta if start is None else start.flatten()
        free = Unpenalized(newton.subproblem, self.task, self._scales(EVERY_ROW), self.survey.sample.names)
        accuracy = self.settings.stop.tolerance * (1e-2 if newton.width or newton.penalty.smooth else 1e-4)
        newton.exact |= self.size <= _CHEAP_HESSIAN and not self.task.loss._is_quadratic
        if free.columns.any() and not newton.width:
            accuracy = min(accuracy, 1e-13)
            newton.exact = True
        return (yield from newton.prove(accuracy, free.settle))

    def fit(self, alpha: float, starts: Array | None = None) -> Trained:
        """Solve and certify every subproblem on all rows, each from its entry of `starts` if given."""
        if alpha == 0:
            check_combination(self.columns.hypothesis, None)
        solvers = (
            self._certified(part, alpha, None if starts is None else starts[part])
            for part in range(self.local.parts)
        )
        thetas, certificates = zip(*self.passes.together(solvers, self.size), strict=True)
        solutions = [(None, theta.reshape(self.shape)) for theta in thetas]
        function = function_of(self.columns, solutions, self.survey.sample.weights)
        certificate = worst(certificates)
        if isinstance(function, LinearFunction):
            function = replace(function, spreads=self._moments(EVERY_ROW)[0])
        else:
            certificate = replace(certificate, assumes=LOW_RANK)
        return Trained(self.task, self.columns.hypothesis, alpha, function, certificate, [], [])
