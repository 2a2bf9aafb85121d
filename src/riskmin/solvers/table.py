"""Which solver takes which problem."""

from functools import partial

import numpy as np

from riskmin.hypotheses.design import DenseDesign, SparseDesign
from riskmin.hypotheses.gram import Gram
from riskmin.problem import Problem, Solver
from riskmin.solvers.dual_descent import dual_descent
from riskmin.solvers.firth import firth
from riskmin.solvers.indefinite import indefinite_newton
from riskmin.solvers.kernel_newton import kernel_newton
from riskmin.solvers.multipliers import multipliers
from riskmin.solvers.newton import newton
from riskmin.solvers.row_space import row_space
from riskmin.solvers.smo import smo
from riskmin.solvers.unpenalized import unpenalized


def choose(problem: Problem) -> Solver:
    space, box, (rows, width) = problem.space, problem.box, problem.space.shape
    if problem.firth:
        return firth
    if isinstance(space, Gram):
        if space.semidefinite:
            return kernel_newton if box is None else smo
        return smo if box is not None and np.isfinite(box.high - box.low).all() else indefinite_newton
    if box is not None and width > 300 and problem.penalty().is_ridge:
        if rows < min(width, 3001) and isinstance(space, DenseDesign | SparseDesign):
            return row_space
        if width > 1000 and isinstance(space, SparseDesign):
            return dual_descent
    solver = newton if box is None else multipliers
    return partial(unpenalized, solver) if problem.is_unpenalized else solver
