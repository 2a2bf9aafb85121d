"""One fold of one hypothesis: the paths of all its subproblems, advanced together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.representation import spread_rows
from riskmin.kernels.tiles import kernel_product
from riskmin.problem import Problem, Stop
from riskmin.selection.task import Task
from riskmin.solvers.paths import Path, Stretch
from riskmin.solvers.whole import Whole


class Part(NamedTuple):
    """A subproblem with what its folds share, and its rows if it has not all."""

    whole: Whole
    rows: Array | None


class _OneSided:
    """The path of a pair of classes of which a fold has one or none: it always says that one."""

    def __init__(self, problem: Problem, held_out: Array) -> None:
        self.theta, self.count = np.zeros(problem.space.shape[1]), len(held_out)
        self.theta[0] = np.sign(problem.weights @ problem.y)

    def advance(self, alphas: Array, stop: Stop) -> Stretch:
        return Stretch(
            np.full((len(alphas), self.count), self.theta[0]), np.tile(self.theta, (len(alphas), 1))
        )


def side_by_side(scores: list[Array]) -> Array:
    """Return subproblems' scores as one array with the axes alpha, row and output."""
    if len(scores) == 1:
        return scores[0] if scores[0].ndim == 3 else scores[0][:, :, None]
    return np.stack(scores, axis=2)


class Lane:
    """`template` has the fold's weights and strengths. Without `held_out` rows it gives only coefficients.

    A subproblem on all rows scores the held-out ones as it goes. A pair among many classes sees only its
    own rows, so the pairs' models are applied to the held-out rows afterwards, in one product.
    """

    def __init__(self, task: Task, parts: list[Part], template: Problem, held_out: Array | None) -> None:
        self.parts, self.space, self.held_out = parts, template.space, held_out
        self.afterwards = held_out is None or parts[0].rows is not None
        scored = np.zeros(0, int) if held_out is None or self.afterwards else held_out
        self.paths: list[Path] = []
        for whole, rows in parts:
            weights = template.weights if rows is None else template.weights[rows]
            own = whole.problem
            problem = replace(template, space=own.space, y=own.y, weights=weights, alpha=own.alpha)
            if task.pairs and not (weights @ (own.y > 0) and weights @ (own.y < 0)):
                self.paths.append(_OneSided(problem, scored))
            else:
                self.paths.append(whole.path(problem, scored, self.afterwards))

    def coefficients(self, alphas: Array, stop: Stop) -> list[Array]:
        """Go on to these alphas, and return each subproblem's coefficients for them."""
        stretches = [path.advance(alphas, stop) for path in self.paths]
        return [stretch.coefficients for stretch in stretches if stretch.coefficients is not None]

    def scores(self, alphas: Array, stop: Stop) -> Array:
        """Go on to these alphas, and return the held-out scores by alpha, row and output."""
        assert self.held_out is not None
        if not self.afterwards:
            return side_by_side([path.advance(alphas, stop).scores for path in self.paths])
        thetas, space = self.coefficients(alphas, stop), self.space
        if isinstance(space, Gram):
            betas = [(part.rows, theta[:, 1:].T) for part, theta in zip(self.parts, thetas, strict=True)]
            matrix = spread_rows(betas, space.shape[0])
            used = np.flatnonzero(np.diff(matrix.indptr))
            held_out, support = space.points.take(self.held_out), space.points.take(used)
            scores = kernel_product(space.kernel, held_out, support, matrix[used])
            scores += np.concatenate([theta[:, 0] for theta in thetas])
        else:
            scores = space.take(self.held_out).multiply(np.concatenate(thetas).T)
        return scores.reshape(len(scores), len(thetas), len(alphas)).transpose(2, 0, 1)
