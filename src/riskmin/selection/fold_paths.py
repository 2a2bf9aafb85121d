"""One fold of one hypothesis: the paths of all its subproblems, advanced together."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.gram import Gram
from riskmin.hypotheses.representation import Entries, Representation
from riskmin.kernels.tiles import kernel_product
from riskmin.problem import Problem, Stop
from riskmin.solvers import routes
from riskmin.solvers.paths import Path, Segment


class Subproblem(NamedTuple):
    """A problem on all folds, its `rows` if it has not all, and what `opens` the path of one fold."""

    problem: Problem
    rows: Array | None
    opens: Callable[[Problem, Array, bool], Path]
    cheap: bool

    @classmethod
    def of(cls, problem: Problem, rows: Array | None, tolerance: float, folds: list[Array]) -> "Subproblem":
        """Do the work that its folds share."""
        kind = routes.path_for(problem)
        shared = kind.share(problem, tolerance, folds if rows is None else [])
        return cls(problem, rows, partial(kind, routes.run, shared), kind.cheap)


class _OneSided(Path):
    """The path of a pair of classes of which a fold has one or none: it always says that one."""

    def _begin(self, shared: None) -> None:
        pass

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        thetas = np.zeros((len(alphas), self.problem.space.shape[1]))
        thetas[:, 0] = self.problem.risk.only_side
        return Segment(thetas[:, :1].repeat(len(self.held_out), axis=1), thetas)


def side_by_side(scores: list[Array]) -> Array:
    """Return subproblems' scores as one array with the axes alpha, row and output."""
    if len(scores) == 1:
        return scores[0] if scores[0].ndim == 3 else scores[0][:, :, None]
    return np.stack(scores, axis=2)


class FoldPaths:
    """The fold is its `weights`. Without `held_out` rows it gives only coefficients.

    A subproblem on all rows scores the held-out ones as it goes. A pair among many classes sees only its
    own rows, so the pairs' models are applied to the held-out rows afterwards, in one product. A risk
    that couples its rows needs the scores of all to judge those held out.
    """

    def __init__(
        self, representation: Representation, parts: list[Subproblem], weights: Array, held_out: Array | None
    ) -> None:
        self.parts = parts
        self.space = representation.space
        self.held_out = held_out
        self.afterwards = held_out is None or parts[0].rows is not None
        scored = np.zeros(0, int) if held_out is None or self.afterwards else held_out
        self.raw: Callable[[Array], Array] | None = None
        regularizer = representation.regularizer(weights)
        total = float(weights.sum())
        self.paths: list[Path] = []
        for problem, rows, opens, _ in parts:
            risk = problem.risk.reweighted(weights if rows is None else weights[rows], total)
            if len(scored) and risk.loss._couples_rows:
                self.raw = problem.risk.for_held_out(risk, scored)
                scored = np.arange(len(weights))
            if risk.only_side or not risk.weights.any():
                opens = partial(_OneSided, routes.run, None)
            self.paths.append(
                opens(replace(problem, risk=risk, regularizer=regularizer), scored, self.afterwards)
            )

    def coefficients(self, alphas: Array, stop: Stop) -> list[Array]:
        """Go on to these alphas, and return each subproblem's coefficients for them."""
        segments = [path.advance(alphas, stop) for path in self.paths]
        return [segment.coefficients for segment in segments if segment.coefficients is not None]

    def scores(self, alphas: Array, stop: Stop) -> Array:
        """Go on to these alphas, and return the held-out scores by alpha, row and output."""
        assert self.held_out is not None
        if self.raw is not None:
            return np.array([self.raw(scores) for scores in self.paths[0].advance(alphas, stop).scores])
        if not self.afterwards:
            return side_by_side([path.advance(alphas, stop).scores for path in self.paths])
        thetas = self.coefficients(alphas, stop)
        space = self.space
        if isinstance(space, Gram):
            betas = [(part.rows, theta[:, 1:].T) for part, theta in zip(self.parts, thetas, strict=True)]
            duals = Entries.of(betas)
            used, places = duals.support(space.shape[0])
            matrix = duals._replace(rows=places).matrix((len(used), len(thetas) * len(alphas)))
            held_out = space.points.take(self.held_out)
            support = space.points.take(used)
            scores = kernel_product(space.kernel, held_out, support, matrix)
            scores += np.concatenate([theta[:, 0] for theta in thetas])
        else:
            scores = space.take(self.held_out).multiply(np.concatenate(thetas).T)
        return scores.reshape(len(scores), len(thetas), len(alphas)).transpose(2, 0, 1)
