"""Which solver takes which problem."""

from functools import partial

import numpy as np

from riskmin.hypotheses.gram import Gram
from riskmin.problem import Problem
from riskmin.solvers.dual_descent import dual_descent, suits_dual_descent
from riskmin.solvers.firth import firth
from riskmin.solvers.indefinite import indefinite_newton
from riskmin.solvers.kernel_newton import kernel_newton
from riskmin.solvers.multipliers import multipliers
from riskmin.solvers.newton import newton
from riskmin.solvers.row_space import row_space, suits_row_space
from riskmin.solvers.smo import smo
from riskmin.solvers.unpenalized import Solver, unpenalized


def is_unpenalized(problem: Problem) -> bool:
    return problem.strengths is not None and bool(
        problem.strengths.scaled(problem.alpha).unpenalized[1:].all()
    )


def choose(problem: Problem) -> Solver:
    box = problem.kinks()
    if problem.firth:
        return firth
    if isinstance(problem.space, Gram):
        if problem.space.semidefinite:
            return kernel_newton if box is None else smo
        return smo if box is not None and np.isfinite(box.high - box.low).all() else indefinite_newton
    if box is not None and suits_row_space(problem):
        return row_space
    if box is not None and suits_dual_descent(problem):
        return dual_descent
    solver = newton if box is None else multipliers
    return partial(unpenalized, solver) if is_unpenalized(problem) else solver
