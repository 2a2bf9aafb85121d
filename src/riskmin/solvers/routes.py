"""Which solver, which Newton step and which path take a problem. That is decided nowhere else.

In each table the first route that applies is taken. `benchmarks/routes.py` times every route that is there
for speed against the one that would take its place. Costs are in multiplications of a matrix product.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from riskmin.hypotheses.cell_gram import CellGram
from riskmin.hypotheses.design import DenseDesign, Design, SparseDesign
from riskmin.hypotheses.gram import Gram
from riskmin.kernels import RBF
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.losses import Loss
from riskmin.losses.curvature import Curvature
from riskmin.losses.piecewise import PiecewiseLoss
from riskmin.penalties.bounded import Bounded
from riskmin.penalties.elastic import Elastic
from riskmin.penalties.firth import Jeffreys
from riskmin.penalties.regularizer import Regularizer
from riskmin.problem import Fit, Problem, Solver, Stop
from riskmin.problem.dual_point import LARGEST_QR
from riskmin.problem.problem import OUT_OF_TIME
from riskmin.problem.stack import Solution, rows_can_be_computed
from riskmin.solvers.batched import BatchedPath
from riskmin.solvers.cell_ridge import cell_ridge
from riskmin.solvers.conjugate import conjugate_step, diagonal, kronecker
from riskmin.solvers.dual_descent import dual_descent
from riskmin.solvers.features import on_features
from riskmin.solvers.firth import firth
from riskmin.solvers.indefinite import indefinite_newton
from riskmin.solvers.kernel_newton import kernel_newton, kernel_ridge
from riskmin.solvers.multipliers import multipliers
from riskmin.solvers.newton import needs_exact_steps, newton
from riskmin.solvers.paths import DualPath, Path, ScreenedPath, SquaresPath, WideLassoPath, WideSquaresPath
from riskmin.solvers.root_steps import root_step
from riskmin.solvers.row_space import row_space
from riskmin.solvers.smo import smo
from riskmin.solvers.stack import in_chunks, on_matrix, row_by_row
from riskmin.solvers.steps import Method, coordinate_step, dense_step, updated_step
from riskmin.solvers.unpenalized import LARGEST_DENSE, WIDEST, iterative_least_squares, unpenalized

Way = TypeVar("Way")
Table: TypeAlias = dict[str, tuple[Callable[..., bool], Way]]
Attempt = Callable[..., Solution | None]

NARROW = 300  # Up to so many coefficients, a Hessian is factored in about a millisecond.
WIDE = 1000  # From so many columns on, most should not be visited in each step.
LARGEST_HESSIAN = 3000  # Its side: 72 MB, and about a second to factor. Likewise a Gram matrix of rows.
FACTORING = 30  # A Cholesky factorization of side n costs n³ over this.
# A Hessian may cost so many products: for an exact step, for a rough one, and for a rough one with many
# classes, where conjugate gradients are hard to beat and only a smaller Hessian is always formed.
EXACT_PRODUCTS, ROUGH_PRODUCTS, MULTINOMIAL_PRODUCTS, MULTINOMIAL_NARROW = 4000, 300, 60, 100
KEPT_PRODUCTS, KEPT_COST = 3, 1e6  # A Hessian that costs more than both together is kept between steps.
BASIS_PRODUCTS = 100  # The preconditioner for many classes may cost a few Newton steps.
SPARSE_ENTRIES = 400  # Beyond so many, sweeps over sparse columns beat a Hessian.
MOSTLY_L1, FEW_LOOSE = 4, 100  # A lasso's support stays small unless many ridges outweigh L1 by this factor.
UNCACHED, BATCHED_ROWS_A_COLUMN = 2e5, 10  # A design beyond the cache, whose Hessian changes slowly.
SCREENED_SHARE = 0.9  # Of the columns, which must be selectable for screening to spare much.
# Polishing takes only a moment: by the rows of a kernel, a Hessian's cost, a product's, and the shorter side.
POLISHED_ROWS, POLISHED_HESSIAN, POLISHED_LASSO, POLISHED_KINKS, POLISHED_SIDE = 2000, 2e8, 1e7, 5e5, 500
LOW_RANK_ROWS, LOW_RANK_ROWS_A_FEATURE = 7000, 30  # Up to where SMO on rows beats Newton steps on features.
EXACT_LEARNED_ROWS = 8000  # Of a ridge on a learned kernel, whose whole matrix then takes 512 MB.
STACK_ROWS = 2000  # The largest subproblem that a stack takes. Beyond, blocks and float32 rows are quicker.
# A stack tries a subproblem of some times that length too, in case a few of its kernel rows will do.
# Among several it allows more, since one that fails sends them all the long way.
TRIED_LENGTHS, TRIED_ROWS, TRIED_VALUES, TRIED_PAIRS = 12, 96, 2**20, 6
LINEAR_STACK_VALUES = 2**20  # Up to this size, a linear model is solved as the kernel of its products.
# A stack computes only the rows that it needs if its points are this narrow, or else if that saves memory.
# It stores the matrix if that is small, or if its subproblems are so short that they need most of their rows.
NARROW_POINTS, COMPUTED_COLUMNS, MOST_COMPUTED_COLUMNS = 8, 32, 150
STORED_ROWS, SHORT_ROWS, ROWS_IF_SHORT = 8000, 150, 2000
# Before it stores the matrix it tries this share of the values, which is enough for classes far apart.
TRIED_SHARE, FEWEST_TRIED = 0.18, 20
# Likewise for wide points, in chunks of rows, if the matrix would cost so much for each subproblem.
CHUNKED_COST, CHUNKED_PAIRS, CHUNKED_SHARE = 1e8, 6, 0.4


def _first(table: Mapping[str, tuple[Callable[..., bool], Way]], *facts: Any) -> Way:
    for applies, way in table.values():
        if applies(*facts):
            return way
    raise AssertionError("The last route of a table always applies.")


def _always(*facts: Any) -> bool:
    return True


def _hessian_is_dear(problem: Problem, stop: Stop, size: int) -> bool:
    small, worth = (
        (NARROW, ROUGH_PRODUCTS) if problem.risk.outputs == 1 else (MULTINOMIAL_NARROW, MULTINOMIAL_PRODUCTS)
    )
    small, worth = (NARROW, EXACT_PRODUCTS) if needs_exact_steps(problem, stop) else (small, worth)
    if size <= small or not problem.penalty.smooth:
        return False
    cost = problem.risk.hessian_cost(problem.design) + size**3 / FACTORING
    return size > LARGEST_HESSIAN or cost >= worth * problem.design.cost * problem.risk.outputs


def _basis_is_cheap(problem: Problem, stop: Stop, size: int) -> bool:
    design, outputs = problem.design, problem.risk.outputs
    if outputs == 1 or design.shape[1] > WIDEST or not _hessian_is_dear(problem, stop, size):
        return False
    return design.gram_cost + design.shape[1] ** 3 <= BASIS_PRODUCTS * design.cost * outputs


def _columns_are_cheaper(problem: Problem, stop: Stop, size: int) -> bool:
    rough_and_sparse = isinstance(problem.space, SparseDesign) and not needs_exact_steps(problem, stop)
    return not problem.penalty.smooth and size > (SPARSE_ENTRIES if rough_and_sparse else LARGEST_HESSIAN)


def _hessian_lasts(problem: Problem, stop: Stop, size: int) -> bool:
    risk, design = problem.risk, problem.design
    if risk.box is not None:
        return False
    few = design.shape[1] * risk.outputs <= NARROW  # A fresh one would be of the working set alone.
    if not (problem.penalty.smooth or (few and not needs_exact_steps(problem, stop))):
        return False
    return risk.hessian_cost(design) > KEPT_PRODUCTS * design.cost * risk.outputs + KEPT_COST


STEPS: Table[Method] = {
    "coordinates": (_columns_are_cheaper, coordinate_step),
    "conjugate gradients by class": (_basis_is_cheap, partial(conjugate_step, kronecker)),
    "conjugate gradients": (_hessian_is_dear, partial(conjugate_step, diagonal)),
    "kept Hessian": (_hessian_lasts, updated_step),
    "fresh Hessian": (_always, dense_step),
}


def _on_columns(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Solve on a design as it is."""
    return _first(PRIMAL, problem)(problem, problem.feasible(start), stop)


def _is_kernel(problem: Problem) -> bool:
    return isinstance(problem.space, Gram)


def _has_box_dual(problem: Problem) -> bool:
    """An indefinite kernel's dual has a stationary point only if its box is finite."""
    if not _is_kernel(problem) or (box := problem.risk.box) is None:
        return False
    return problem.gram.semidefinite or bool(np.isfinite(box.high - box.low).all())


def _is_wide_and_kinked(problem: Problem) -> bool:
    return problem.risk.box is not None and problem.space.shape[1] > NARROW and problem.penalty.is_ridge


def _has_few_rows(problem: Problem) -> bool:
    (rows, width), stored = problem.space.shape, isinstance(problem.space, DenseDesign | SparseDesign)
    return stored and rows < width and rows <= LARGEST_HESSIAN and _is_wide_and_kinked(problem)


def _is_like_text(problem: Problem) -> bool:
    return (
        isinstance(problem.space, SparseDesign)
        and problem.space.shape[1] > WIDE
        and _is_wide_and_kinked(problem)
    )


def _is_huge_least_squares(problem: Problem) -> bool:
    rows, width = problem.space.shape
    huge = width > min(rows, WIDEST) and rows * width > LARGEST_DENSE
    return huge and problem.risk.is_quadratic and problem.is_unpenalized


_NEWTON = partial(newton, partial(_first, STEPS))
PRIMAL: Table[Solver] = {
    "multipliers": (lambda problem: problem.risk.box is not None, partial(multipliers, _NEWTON)),
    "Newton": (_always, _NEWTON),
}
SOLVERS: Table[Solver] = {
    "Firth": (lambda problem: isinstance(problem.regularizer, Jeffreys), firth),
    "ridge in cells": (lambda problem: isinstance(problem.space, CellGram), cell_ridge),
    "SMO": (_has_box_dual, smo),
    "indefinite kernel": (
        lambda problem: _is_kernel(problem) and not problem.gram.semidefinite,
        indefinite_newton,
    ),
    "kernel ridge": (lambda problem: _is_kernel(problem) and problem.risk.is_quadratic, kernel_ridge),
    "kernel Newton": (_is_kernel, kernel_newton),
    "row space": (_has_few_rows, partial(row_space, _on_columns)),
    "dual descent": (_is_like_text, partial(dual_descent, _on_columns)),
    "LSMR": (_is_huge_least_squares, iterative_least_squares),
    "least norm": (lambda problem: problem.is_unpenalized, partial(unpenalized, _on_columns)),
    "primal": (_always, _on_columns),
}


def solver_for(problem: Problem) -> Solver:
    return _first(SOLVERS, problem)


def takes_cells(space: Design | Gram, loss: Loss) -> bool:
    """Whether a final fit is on its kernel's form for many rows, in place of the whole matrix."""
    is_learned = isinstance(space, Gram) and isinstance(space.kernel, LearnedKernel)
    return is_learned and loss._is_quadratic and space.shape[0] > EXACT_LEARNED_ROWS


def _is_small_kernel(problem: Problem) -> bool:
    if not _is_kernel(problem) or isinstance(problem.space, CellGram):
        return False
    return problem.gram.semidefinite and math.prod(problem.risk.shape) <= LARGEST_HESSIAN


def _has_small_root(problem: Problem) -> bool:
    """Whether `root_step` can take the problem. Without a penalty the columns are made orthonormal anyway."""
    (rows, width), risk = problem.space.shape, problem.risk
    if _is_kernel(problem) or width > NARROW or rows * width**2 > LARGEST_QR or risk.outputs > 1:
        return False
    if type(problem.regularizer) not in (Regularizer, Elastic) or problem.is_unpenalized:
        return False
    return type(risk.evaluate(np.zeros(risk.shape)).curvature) is Curvature


def _by_roots(problem: Problem, start: Fit, stop: Stop) -> Fit:
    steps = partial(newton, lambda *facts: root_step)
    if problem.risk.box is None:
        return steps(problem, start, stop)
    return multipliers(steps, problem, start, stop)


RESCUERS: Table[Solver] = {
    "kernel features": (_is_small_kernel, partial(on_features, _on_columns)),
    "QR": (_has_small_root, _by_roots),
}


def rescuer_for(problem: Problem) -> Solver:
    """Return the solver for a problem on which its own has stalled."""
    return _first(RESCUERS | SOLVERS, problem)


def run(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """The solver of any problem."""
    if stop.deadline == math.inf:
        return solver_for(problem)(problem, start, stop)
    with stop.enforced():
        return solver_for(problem)(problem, start, stop)
    return replace(start, reason=OUT_OF_TIME)


def _is_least_squares(problem: Problem) -> bool:
    return problem.risk.is_quadratic and not _is_kernel(problem) and not problem.is_unpenalized


def _has_small_sums(problem: Problem) -> bool:
    rows, width = problem.space.shape
    all_needed = rows > width or problem.penalty.smooth
    most = WIDEST if all_needed else NARROW if isinstance(problem.space, DenseDesign) else WIDE
    return _is_least_squares(problem) and width <= most


def _has_small_support(problem: Problem) -> bool:
    """Whether the support stays near the number of rows, which takes a penalty that is mostly L1."""
    penalty, (rows, width) = problem.regularizer, problem.space.shape
    if not (
        _is_least_squares(problem) and isinstance(problem.space, DenseDesign) and isinstance(penalty, Elastic)
    ):
        return False
    assert penalty.scales is not None
    loose = (penalty.curvature[1:] > MOSTLY_L1 * penalty.l1[1:] * penalty.scales) | ~penalty.selectable[1:]
    return bool(np.count_nonzero(loose) < FEW_LOOSE) and (rows <= WIDEST or width <= 2 * WIDEST)


def _is_wide_lasso(problem: Problem) -> bool:
    rows, width = problem.space.shape
    return rows < width and type(problem.regularizer) in (Elastic, Bounded) and _has_small_support(problem)


def _is_mostly_selectable(problem: Problem) -> bool:
    selectable = problem.regularizer.selectable
    return bool(np.count_nonzero(selectable) > max(WIDE, SCREENED_SHARE * len(selectable)))


def _waits_on_memory(problem: Problem) -> bool:
    """A ridge's few alphas lie too far apart to be predicted."""
    risk, space = problem.risk, problem.space
    if (
        risk.box is not None
        or risk.outputs > 1
        or problem.penalty.smooth
        or not isinstance(space, DenseDesign)
    ):
        return False
    return space.cost >= UNCACHED and space.shape[1] <= min(WIDE, space.shape[0] / BATCHED_ROWS_A_COLUMN)


PATHS: Table[type[Path]] = {
    "kept dual": (_has_box_dual, DualPath),
    "sums of products": (_has_small_sums, SquaresPath),
    "active set": (_is_wide_lasso, WideLassoPath),
    "sums of a working set": (_has_small_support, WideSquaresPath),
    "screened": (_is_mostly_selectable, ScreenedPath),
    "batches of alphas": (_waits_on_memory, BatchedPath),
    "warm starts": (_always, Path),
}


def path_for(problem: Problem) -> type[Path]:
    return _first(PATHS, problem)


def polishing_is_cheap(problem: Problem) -> bool:
    """Whether going from the tolerance to the exact solution takes only a moment."""
    space, risk, (rows, width) = problem.space, problem.risk, problem.space.shape
    if isinstance(space, Gram):
        return rows <= POLISHED_ROWS
    if risk.box is not None:
        return space.cost <= POLISHED_KINKS and min(rows, width) < POLISHED_SIDE
    small = risk.hessian_cost(space) < POLISHED_HESSIAN and width < WIDE
    return small or (not problem.regularizer.smooth and space.cost < POLISHED_LASSO)


def stack_takes(loss: Loss, regularizer: Regularizer, alpha: float) -> bool:
    return isinstance(loss, PiecewiseLoss) and not loss._is_quadratic and alpha > 0 and regularizer.is_ridge


def stack_keeps_rows(space: Design | Gram, longest: int, count: int, stop: Stop) -> int:
    """Return how many kernel rows each of `count` subproblems may use; 0 if a stack is not worth a try."""
    if stop.most_steps < np.inf or not space.intercept:
        return 0
    if not isinstance(space, Gram):
        return (
            longest if longest <= STACK_ROWS and space.shape[0] * space.shape[1] <= LINEAR_STACK_VALUES else 0
        )
    if longest <= STACK_ROWS:
        return longest if space.semidefinite else 0
    if not isinstance(space.kernel, RBF) or longest > TRIED_LENGTHS * STACK_ROWS:
        return 0
    if space.points.values.shape[1] <= COMPUTED_COLUMNS:
        return max(TRIED_ROWS, min(count, TRIED_PAIRS) * TRIED_VALUES // longest)
    return 0 if space.points.mostly_zero else TRIED_ROWS


def stack_attempts(gram: Gram, longest: int, count: int, most_rows: int) -> list[tuple[Attempt, int]]:
    """Return the ways to try for `count` subproblems, each with the kernel rows that it may keep."""
    rows, width = gram.points.values.shape
    fits = rows <= STORED_ROWS and longest <= STACK_ROWS and gram.fits(np.float64)
    short = longest < rows <= ROWS_IF_SHORT and longest <= SHORT_ROWS
    reuse = 2 if count == 1 else 1  # A single problem's certificate reads the rows that were computed.
    computed = width <= MOST_COMPUTED_COLUMNS * reuse and rows_can_be_computed(gram)
    if not fits or (computed and width <= (NARROW_POINTS if short else COMPUTED_COLUMNS)):
        return [(row_by_row, most_rows)] * computed
    few = int(TRIED_SHARE * reuse * rows**2 / (count * longest))
    if computed:
        return [(row_by_row, few)] * (few >= FEWEST_TRIED * reuse) + [(on_matrix, most_rows)]
    chunked = count <= min(CHUNKED_PAIRS, rows**2 * width / CHUNKED_COST) and not gram.points.mostly_zero
    return [(in_chunks, int(CHUNKED_SHARE * rows))] * chunked + [(on_matrix, most_rows)]


def low_rank_is_quicker_by_rows(problem: Problem) -> bool:
    """Whether to tune low-rank features as the kernel of their products."""
    rows, width = problem.space.shape
    return problem.risk.box is not None and rows <= min(LOW_RANK_ROWS, LOW_RANK_ROWS_A_FEATURE * width)


def leaving_one_out_is_closed(problem: Problem) -> bool:
    convex = not _is_kernel(problem) or problem.gram.semidefinite
    return problem.risk.is_quadratic and problem.regularizer.smooth and convex
