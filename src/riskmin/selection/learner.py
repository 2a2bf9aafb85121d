"""One hypothesis class on one table: it states the subproblems, solves them, and assembles the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError, SeparationError
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.kinds import Hypothesis, check_combination, uses_kernel
from riskmin.hypotheses.nystroem import Nystroem
from riskmin.hypotheses.predictor import Predictor
from riskmin.hypotheses.representation import Columns, represent, spread_rows
from riskmin.losses import Hinge, Logistic, Loss, PiecewiseLoss, Squared, resolve_loss
from riskmin.penalties import Firth, Penalty
from riskmin.problem import Certificate, Fit, Problem, Stop, certify
from riskmin.problem.certificate import worst
from riskmin.selection.task import Task
from riskmin.solvers.certified import solve

Solved = tuple[Problem, Fit, Certificate]
LOW_RANK = "the low-rank problem on the landmarks, not that of the exact kernel"


@dataclass(frozen=True)
class Data:
    """The rows of positive weight, and their `positions` among the `given` rows of the caller."""

    X: Matrix
    y: Array
    weights: Array
    positions: Array
    given: int
    classes: Array | None = None
    names: Array | None = None
    origin: Array | None = None  # A typical target, for `Task`.

    def take(self, rows: Array) -> "Data":
        return replace(
            self, X=self.X[rows], y=self.y[rows], weights=self.weights[rows], positions=self.positions[rows]
        )


@dataclass(frozen=True)
class Settings:
    """The choices that a search holds fixed. `loss` is a loss, its name, or "auto"."""

    loss: object
    penalty: Penalty | None
    standardize: bool
    intercept: bool
    stop: Stop


class Trained(NamedTuple):
    """A fitted model. `solved` holds each subproblem's result, and `rows` its rows if not all."""

    task: Task
    hypothesis: Hypothesis
    alpha: float
    predictor: Predictor
    certificate: Certificate
    solved: list[Solved]
    rows: list[Array | None]

    def dual_coefficients(self, count: int) -> Matrix:
        """Return β with f = Σ βᵢ·k(xᵢ, ·) under a ridge, as a sparse matrix with a column a subproblem."""
        slopes = (
            problem.loss.derivatives(problem.y, fit.scores)[0] if fit.dual is None else fit.dual
            for problem, fit, _ in self.solved
        )
        costs = (problem.weights / problem.alpha for problem, _, _ in self.solved)
        return spread_rows(
            [(rows, -cost * u) for rows, cost, u in zip(self.rows, costs, slopes, strict=True)], count
        )


def choose_task(
    given: object, hypothesis: Hypothesis, penalty: Penalty | None, classes: Array | None
) -> Task:
    """Settle the loss, and refuse any combination that has no meaning."""
    loss: Loss
    if isinstance(given, str) and given == "auto":
        loss = Squared() if classes is None else Hinge() if uses_kernel(hypothesis) else Logistic()
    else:
        loss = resolve_loss(given)
    if classes is None and loss.task != "regression":
        raise RiskminError(
            f"The {loss.name!r} loss is for classes: use ERMClassifier, or loss='squared' for numbers."
        )
    if classes is not None and loss.task != "classification":
        raise RiskminError(
            f"The {loss.name!r} loss is for numbers: use ERMRegressor, or loss='logistic' for classes."
        )
    check_combination(hypothesis, penalty)
    if isinstance(penalty, Firth) and (type(loss) is not Logistic or classes is None or len(classes) > 2):
        raise RiskminError(
            "Firth's penalty is for loss='logistic' with two classes: otherwise use penalty='l2'."
        )
    return Task(loss, classes)


def separation_error(
    columns: Sequence[int], rows: Sequence[int], names: Array | None, counts: bool
) -> SeparationError:
    """Return the error for separated rows, in the caller's terms."""
    named = list(columns) if names is None else [str(names[column]) for column in columns]
    listed = ", ".join(map(repr, named[:8])) + (f" and {len(named) - 8} more" if len(named) > 8 else "")
    shown = ", ".join(map(str, rows[:8])) + (", …" if len(rows) > 8 else "")
    cures = (
        "add a penalty such as 'l2'"
        if counts
        else "use penalty=Firth(), a penalty such as 'l2', or the maximal margin, SVC(C=inf)"
    )
    return SeparationError(
        f"No finite estimate exists, because column{'s' * (len(named) != 1)} {listed} "
        f"separate{'s' * (len(named) == 1)} "
        f"the outcome in {len(rows):,} row{'s' * (len(rows) != 1)} ({shown}, counted from 0): {cures}.",
        named,
        rows,
    )


def _no_worse_than_constant(problem: Problem, fit: Fit, certificate: Certificate) -> tuple[Fit, Certificate]:
    """Return the intercept alone in place of a fit that rounding has ruined."""
    null = problem.null_fit()
    if (
        certificate.primal <= 2 * problem.weights @ problem.loss.value(problem.y, null.scores)
        or problem.firth
    ):
        return fit, certificate
    return replace(null, steps=fit.steps), replace(certify(problem, null, 0.0), status="stopped")


class Learner:
    """`weights` override the data's own for scaling and gamma, which `SVC` keeps free of class weights."""

    def __init__(
        self, data: Data, hypothesis: Hypothesis, settings: Settings, weights: Array | None = None
    ) -> None:
        self.data, self.settings = data, settings
        self.task = choose_task(settings.loss, hypothesis, settings.penalty, data.classes)
        if data.y.ndim > 1 and not isinstance(self.task.loss, Squared):
            raise RiskminError(
                f"A matrix y needs loss='squared': fit {self.task.loss.name!r} to one column at a time."
            )
        self.task.loss._check_targets(data.y)
        if settings.intercept and isinstance(self.task.loss, PiecewiseLoss):
            self.task = replace(self.task, origin=data.origin)
        weights = data.weights if weights is None else weights
        self.representation = represent(
            hypothesis,
            settings.penalty,
            data.X,
            weights,
            data.positions,
            settings.standardize,
            settings.intercept,
        )
        self.parts = self.task.count(data.y)

    def template(self, weights: Array) -> Problem:
        """Return what all subproblems share when the rows have these weights."""
        strengths = scales = center = None
        if isinstance(self.representation, Columns):
            scales, center = self.representation.scales_for(weights), self.representation.center
            strengths = self.representation.strengths(scales)
        total, firth = float(weights.sum()), isinstance(self.settings.penalty, Firth)
        space, loss = self.representation.space, self.task.solver_loss
        return Problem(
            space, self.data.y, weights / total, loss, 1.0, strengths, scales, total, firth, center
        )

    def part(self, template: Problem, index: int) -> tuple[Problem, Array | None]:
        """Return a subproblem on its own rows, and those rows if they are not all."""
        target, rows = self.task.part(self.data.y, index)
        if rows is None:
            return replace(template, y=target), None
        space, weights = template.space.take(rows), template.weights[rows]
        return replace(template, space=space, y=target[rows], weights=weights), rows

    def masked(self, template: Problem, index: int) -> Problem:
        """Return a subproblem on all rows, where those of other classes have no weight but get scores.

        The weights are not rescaled, so every pair of classes has the same cost C.
        """
        target, rows = self.task.part(self.data.y, index)
        weights = template.weights
        if rows is not None:
            weights = np.zeros(len(target))
            weights[rows] = template.weights[rows]
        return replace(template, y=target, weights=weights)

    def fit(
        self,
        alpha: float,
        start: Array | None = None,
        method: Callable[[Problem, Stop], Solved] | None = None,
    ) -> Trained:
        """Solve every subproblem, each from its `start` if given. `method` replaces `solve`."""
        template = self.template(self.data.weights).at(alpha)
        if alpha == 0 and uses_kernel(self.representation.hypothesis):
            check_combination(self.representation.hypothesis, None)
        polish = self.parts == 1 or len(self.data.y) <= 2000

        def solve_part(index: int) -> tuple[Solved, Array | None]:
            problem, rows = self.part(template, index)
            first = None if start is None else Fit(start[index], problem.space.multiply(start[index]))
            try:
                if method is None:
                    fit, certificate = solve(problem, self.settings.stop, first, polish)
                else:
                    problem, fit, certificate = method(problem, self.settings.stop)
            except SeparationError as error:
                raise self._in_callers_terms(error, rows) from None
            if certificate.status == "stopped" and method is None:
                fit, certificate = _no_worse_than_constant(problem, fit, certificate)
            # Neither the solver's caches nor this subproblem's copy of the rows may outlive it.
            return (replace(problem, space=template.space), replace(fit, memory=None), certificate), rows

        space = template.space
        heavy = len(self.data.y) > 1000 if isinstance(space, Gram) else space.cost > 1e5 * self.parts
        results = parallel_map(solve_part, range(self.parts), worthwhile=heavy)
        solved, rows = [result[0] for result in results], [result[1] for result in results]
        solutions = [(own, fit.coefficients) for own, (_, fit, _) in zip(rows, solved, strict=True)]
        hypothesis, certificate = self.representation.hypothesis, worst([each[2] for each in solved])
        if isinstance(hypothesis, Nystroem):
            certificate = replace(certificate, assumes=LOW_RANK)
        predictor = self.representation.predictor(solutions, self.data.weights)
        if self.task.origin is not None:
            predictor = replace(predictor, intercepts=predictor.intercepts + self.task.origin)
        elif self.task.multinomial and self.settings.intercept:  # Only their differences matter.
            predictor = replace(predictor, intercepts=predictor.intercepts - predictor.intercepts.mean())
        return Trained(self.task, hypothesis, alpha, predictor, certificate, solved, rows)

    def _in_callers_terms(self, error: SeparationError, rows: Array | None) -> SeparationError:
        assert isinstance(self.representation, Columns)
        columns = self.representation.sources([int(column) for column in error.columns])
        positions = self.data.positions[error.rows if rows is None else rows[error.rows]]
        return separation_error(columns, positions.tolist(), self.data.names, self.data.classes is None)
