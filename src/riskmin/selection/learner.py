"""One hypothesis class on one table: it states the subproblems, solves them, and assembles the model."""

import logging
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.data.monotone import check_one_score
from riskmin.data.observed import Data, OutOfFold
from riskmin.errors import RiskminError, SeparationError, setting
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kinds import Hypothesis, check_combination, is_adaptive, uses_kernel
from riskmin.hypotheses.nystroem import Nystroem
from riskmin.hypotheses.representation import Columns, Entries, Expansion, on_rows, represent
from riskmin.hypotheses.spline import Spline
from riskmin.hypotheses.trees import Trees
from riskmin.kernels.adaptive import ASSUMES
from riskmin.model.class_heads import OrderedHead
from riskmin.model.expansions import BasisExpansion, LinearFunction
from riskmin.model.function import Function
from riskmin.model.head import Head
from riskmin.problem import Certificate, Fit, Problem, Stop, certify
from riskmin.problem.certificate import graded, worst
from riskmin.selection.adapting import adapted
from riskmin.selection.cells import ridge_in_cells
from riskmin.selection.notes import dear_kernel_note, separation_error
from riskmin.selection.settings import Settings
from riskmin.selection.solutions import function_of
from riskmin.selection.task import Task, choose_task
from riskmin.selection.together import Together, fit_together
from riskmin.solvers.certified import solve
from riskmin.solvers.routes import POLISHED_ROWS, low_rank_is_quicker_by_rows, takes_cells
from riskmin.trees.forest import Forest

Solved = tuple[Problem, Fit, Certificate]
_UNSEEN = 1e-9  # A share of the objective that the last digit of any score can reach, at a hard margin.
_DEAR_KERNEL_ROWS = 100_000  # From here on an exact kernel takes minutes.
LOW_RANK = "the low-rank problem on the landmarks, not that of the exact kernel"


class Trained(NamedTuple):
    """A fitted model. `solved` holds each subproblem's result, and `rows` its rows if not all.

    Pairs of classes that were solved `together` leave no results of their own. `cut_short` says that the
    search for its alpha ran out of time. `thresholds` lie between ordered classes. Trees have no solved
    subproblems, and may have scores `out_of_fold`.
    """

    task: Task
    hypothesis: Hypothesis
    alpha: float
    function: BasisExpansion | Forest
    certificate: Certificate
    solved: list[Solved]
    rows: list[Array | None]
    together: Together | None = None
    cut_short: bool = False
    thresholds: Array | None = None
    out_of_fold: OutOfFold | None = None

    def stopped(self) -> "Trained":
        """Return the model as one whose time ran out."""
        return self._replace(certificate=replace(self.certificate, status="stopped"), cut_short=True)

    @property
    def head(self) -> Head:
        head = self.task.head
        return replace(head, thresholds=self.thresholds) if isinstance(head, OrderedHead) else head

    @property
    def coefficients(self) -> Array:
        """Those of a linear model, by column and output."""
        assert isinstance(self.function, LinearFunction)
        return np.asarray(self.function.coefficients)

    @property
    def steps(self) -> Array:
        return self.together.steps if self.together else np.array([fit.steps for _, fit, _ in self.solved])

    def duals(self) -> Entries:
        """Return β with f = Σ βᵢ·k(xᵢ, ·) under a ridge."""
        if self.together:
            return self.together.duals
        betas = (
            -problem.risk.weighted(problem.slopes(fit)) / problem.alpha for problem, fit, _ in self.solved
        )
        return Entries.of(list(zip(self.rows, betas, strict=True)))


def _no_worse_than_constant(problem: Problem, fit: Fit, certificate: Certificate) -> tuple[Fit, Certificate]:
    """Return the intercept alone in place of a fit that rounding has ruined."""
    null = problem.null_fit()
    if certificate.primal <= 2 * problem.risk.value(null.scores) or problem.feasible(null) is not null:
        return fit, certificate
    return replace(null, steps=fit.steps, reason=fit.reason), replace(
        certify(problem, null, 0.0), status="stopped"
    )


def task_of(data: Data, hypothesis: Hypothesis, settings: Settings) -> Task:
    """Return the task on these rows, or refuse targets and settings that do not go with its loss."""
    task = choose_task(settings.loss, hypothesis, settings.penalty, data.classes).for_rows(data)
    coupled = task.loss._couples_rows
    if coupled and not settings.intercept:
        raise RiskminError(
            f"An ordinal model's thresholds are its intercepts: leave out {setting('fit_intercept')}."
        )
    if data.y.ndim > 1 and not (task.loss._is_quadratic or coupled):
        raise RiskminError(
            f"A matrix y needs {setting('loss', 'squared')}: fit any other to one column at a time."
        )
    is_monotone = isinstance(hypothesis, Spline | Trees) and hypothesis.monotone
    if is_monotone and data.classes is not None and not coupled:
        check_one_score(len(data.classes))
    if not settings.is_fold:
        task.loss._check_targets(data.y, data.positions)
    if settings.intercept and task.loss._of_residuals:
        return replace(task, origin=data.origin)
    return task


class Learner:
    """`weights` override the data's own for scaling and gamma, which `SVC` keeps free of class weights."""

    def __init__(
        self, data: Data, hypothesis: Hypothesis, settings: Settings, weights: Array | None = None
    ) -> None:
        self.data, self.settings = data, settings
        self.task = task_of(data, hypothesis, settings)
        weights = data.weights if weights is None else weights
        settled = adapted(hypothesis, data, self.task)
        self.asked, self.learns_kernel = hypothesis, settled is not hypothesis
        self.representation = represent(
            settled,
            settings.penalty and settings.penalty._on_columns(data.X, data.names),
            data.X,
            weights,
            data.positions,
            settings.standardize,
            settings.intercept,
            data.names,
        )
        self.regularizer = self.representation.regularizer(data.weights)
        self.total_weight = float(data.weights.sum())
        self.parts = self.task.count(data.y)
        self.outputs = int(data.y.max()) + 1 if self.task.multinomial else self.parts
        if self.task.loss._couples_rows and data.classes is not None:  # A raw score for each threshold.
            self.outputs = len(data.classes) - 1

    def taught_by(self, rows: Array) -> "Learner":
        """Return a learner for tuning on the same table, whose kernel has learned from `rows` alone."""
        kernel = adapted(self.asked, self.data.take(rows), self.task)
        return Learner(self.data, kernel, self.settings).for_tuning()

    def for_tuning(self) -> "Learner":
        """Return a learner with the same held-out scores, which need not be able to make a function.

        On few rows, SMO on the products of low-rank features is far quicker than Newton steps on them.
        """
        columns = self.representation
        if not (isinstance(columns, Columns) and isinstance(columns.hypothesis, Nystroem)):
            return self
        if not low_rank_is_quicker_by_rows(self.masked(0, 1.0)):
            return self
        twin = copy(self)
        twin.representation = on_rows(columns)
        twin.regularizer = twin.representation.regularizer(self.data.weights)
        return twin

    def part(self, index: int, alpha: float) -> tuple[Problem, Array | None]:
        """Return a subproblem on its own rows, and those rows if they are not all."""
        risk, rows = self.task.risk(self.data.observed, index, self.total_weight, False)
        space = self.representation.space
        if rows is not None:
            space = space.of_pair(rows, self.data.y) if isinstance(space, Gram) else space.take(rows)
        return Problem(space, risk, self.regularizer, alpha), rows

    def masked(self, index: int, alpha: float) -> Problem:
        """Return a subproblem on all rows, where those of other classes have no weight but get scores."""
        risk, _ = self.task.risk(self.data.observed, index, self.total_weight, True)
        return Problem(self.representation.space, risk, self.regularizer, alpha)

    def fit(
        self,
        alpha: float,
        start: Array | None = None,
        method: Callable[[Problem, Stop], Solved] | None = None,
    ) -> Trained:
        """Solve every subproblem, each from its `start` if given. `method` replaces `solve`."""
        space, penalty = self.representation.space, self.settings.penalty
        if alpha == 0 and uses_kernel(self.representation.hypothesis):
            check_combination(self.representation.hypothesis, None)
        if method is None and len(self.task.pairs) <= 1 and takes_cells(space, self.task.loss):
            return self._fit_in_cells(alpha)
        polish = self.parts == 1 or len(self.data.y) <= POLISHED_ROWS
        trained = None if method else self._fit_together(alpha, polish)
        if trained and not self._loses_digits(trained.function, trained.certificate):
            return trained
        if isinstance(space, Gram) and self.parts == 1 and space.shape[0] >= _DEAR_KERNEL_ROWS:
            logging.getLogger("riskmin").warning(dear_kernel_note(space.shape[0]))

        def solve_part(index: int) -> tuple[Solved, Array | None]:
            problem, rows = self.part(index, alpha)
            first = None if start is None else Fit(start[index], problem.space.multiply(start[index]))
            try:
                if method is None:
                    fit, certificate = solve(problem, self.settings.stop, first, polish)
                else:
                    problem, fit, certificate = method(problem, self.settings.stop)
            except SeparationError as error:
                raise self._in_callers_terms(error, rows) from None
            if certificate.status == "stopped" and method is None and (penalty is None or penalty._is_convex):
                fit, certificate = _no_worse_than_constant(problem, fit, certificate)
            # Neither the solver's caches nor this subproblem's copy of the rows may outlive it.
            return (replace(problem, space=space), replace(fit, memory=None), certificate), rows

        heavy = len(self.data.y) > 1000 if isinstance(space, Gram) else space.cost > 1e5 * self.parts
        results = parallel_map(solve_part, range(self.parts), worthwhile=heavy)
        solved, rows = [result[0] for result in results], [result[1] for result in results]
        solutions = [(own, fit.coefficients) for own, (_, fit, _) in zip(rows, solved, strict=True)]
        hypothesis, certificate = self.representation.hypothesis, worst([each[2] for each in solved])
        function = self._for_caller(function_of(self.representation, solutions, self.data.weights))
        if self._loses_digits(function, certificate):
            certificate = self._as_returned(function, solved, rows)
        if isinstance(hypothesis, Nystroem):
            certificate = replace(certificate, assumes=f"{ASSUMES}; " * is_adaptive(hypothesis) + LOW_RANK)
        thresholds = None
        if (
            self.task.loss._couples_rows
        ):  # The solver's intercept means nothing, and the risk knows what does.
            problem, fit, _ = solved[0]
            if isinstance(self.task.head, OrderedHead):
                thresholds = -problem.risk.intercepts(fit.scores, function.intercepts)
            function = replace(function, intercepts=np.zeros(1))
        return Trained(
            self.task, hypothesis, alpha, function, certificate, solved, rows, thresholds=thresholds
        )

    def _loses_digits(self, function: Function, certificate: Certificate) -> bool:
        """Whether columns far from 0 leave a rounding in the caller's scores that shows in the objective."""
        space = self.representation.space
        if (
            not isinstance(function, LinearFunction)
            or isinstance(space, Gram)
            or np.ndim(space.rounding) == 0
        ):
            return False
        rounding = np.max(np.asarray(space.rounding)[1:] @ np.abs(function.coefficients))
        return bool(rounding > _UNSEEN * min(certificate.primal, abs(certificate.primal) ** 0.5))

    def _as_returned(
        self, function: BasisExpansion, solved: list[Solved], rows: list[Array | None]
    ) -> Certificate:
        """Return the certificate of the scores that the caller gets, which are not quite the solver's."""
        raw = function.scores(self.data.X) - (0 if self.task.origin is None else self.task.origin)
        space, certificates = self.representation.space, []
        for index, ((problem, fit, certificate), own) in enumerate(zip(solved, rows, strict=True)):
            pair = raw if problem.risk.outputs > 1 else raw[:, index], space.multiply(fit.coefficients)
            returned, exact = (problem.risk.value(each if own is None else each[own]) for each in pair)
            excess = returned - exact
            primal = certificate.primal + (excess if excess > _UNSEEN * certificate.primal else 0.0)
            null_risk, tolerance = problem.risk.value(problem.null_fit().scores), self.settings.stop.tolerance
            regraded = graded(primal, primal - certificate.dual, null_risk, tolerance, True)
            certificates.append(regraded if certificate.status == "optimal" else certificate)
        return worst(certificates)

    def _fit_in_cells(self, alpha: float) -> Trained:
        exact = self.representation
        assert isinstance(exact, Expansion)
        problems = [self.part(index, alpha)[0] for index in range(self.parts)]
        expansion, solved = ridge_in_cells(exact.basis, problems, self.settings.stop)
        function = self._for_caller(expansion)
        certificate = worst([each[2] for each in solved])
        return Trained(self.task, exact.hypothesis, alpha, function, certificate, solved, [None] * self.parts)

    def _fit_together(self, alpha: float, polish: bool) -> Trained | None:
        representation, regularizer, stop = self.representation, self.regularizer, self.settings.stop
        if not (
            found := fit_together(self.task, self.data, representation, regularizer, alpha, stop, polish)
        ):
            return None
        solved: list[Solved] = []
        if found.single is not None:
            risk, fit = found.single
            solved = [(Problem(representation.space, risk, regularizer, alpha), fit, found.certificate)]
        function, hypothesis = self._for_caller(found.function), representation.hypothesis
        return Trained(self.task, hypothesis, alpha, function, found.certificate, solved, [], found)

    def _for_caller(self, function: BasisExpansion) -> BasisExpansion:
        if self.task.origin is not None:
            function = replace(function, intercepts=function.intercepts + self.task.origin)
        elif self.task.multinomial and self.settings.intercept:  # Only their differences matter.
            function = replace(function, intercepts=function.intercepts - function.intercepts.mean())
        return function

    def _in_callers_terms(self, error: SeparationError, rows: Array | None) -> SeparationError:
        assert isinstance(self.representation, Columns)
        columns = self.representation.sources([int(column) for column in error.columns])
        positions = self.data.positions[error.rows if rows is None else rows[error.rows]]
        return separation_error(
            columns,
            positions.tolist(),
            len(positions),
            self.data.names,
            self.data.classes is not None and not self.task.loss._couples_rows,
        )
