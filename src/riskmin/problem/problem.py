"""The types that solvers take and return."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskmin._threads import abandoned_at, checkpoint
from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.hypotheses.gram import Gram
from riskmin.kernels.rows import HeldRows
from riskmin.losses.box import BoxRisk
from riskmin.losses.risk import Risk
from riskmin.penalties.regularizer import Regularizer

TINY = 1e-300  # Keeps a divisor from 0 and changes no other.
ROUNDING = 1e-15  # A relative change that is lost in the rounding of a sum.
FLOOR = 1e-10  # An objective below this share of the intercept's alone is an exact fit.

# The time after a deadline in which to finish and to certify.
_GRACE_SECONDS = 1.5
_GRACE_SHARE = 0.25

# Why a solver returned. Only the certificate says whether the fit is optimal.
CONVERGED = "converged"
STALLED = "stalled"
OUT_OF_TIME = "time"
OUT_OF_STEPS = "steps"


@dataclass(frozen=True)
class Problem:
    """Minimize  risk(space·θ) + alpha·regularizer(θ)."""

    space: Design | Gram
    risk: Risk
    regularizer: Regularizer
    alpha: float

    @property
    def design(self) -> Design:
        assert isinstance(self.space, Design)
        return self.space

    @property
    def gram(self) -> Gram:
        assert isinstance(self.space, Gram)
        return self.space

    @property
    def kinked(self) -> BoxRisk:
        """The risk, for a solver that needs its box."""
        assert isinstance(self.risk, BoxRisk)
        return self.risk

    @cached_property
    def penalty(self) -> Regularizer:
        """Alpha times the regularizer, for a design's flattened coefficients."""
        return self.regularizer.scaled(self.alpha, self.risk.outputs)

    @property
    def free_columns(self) -> Array:
        """The columns that the penalty does not see."""
        return np.flatnonzero(self.regularizer.scaled(self.alpha).free)

    @property
    def is_unpenalized(self) -> bool:
        return isinstance(self.space, Design) and bool(self.penalty.free[self.risk.outputs :].all())

    def objective(self, fit: "Fit") -> float:
        """Return the objective of a model on a design, by the solver's own scores."""
        return self.risk.value(fit.scores) + self.penalty.value(fit.coefficients.ravel())

    def true_scores(self, fit: "Fit") -> tuple[Array, Array | float]:
        """Return the scores of the fit's coefficients, and how far each can be off beyond float64's rounding.

        Most rows of a kernel machine have no coefficient, and lie where the loss is 0. If that holds within
        the error of a float32 score, the row adds exactly 0 to the objective. Only such rows keep an error.
        """
        theta = fit.coefficients
        space = self.space
        box = self.risk.box
        if box is None or not (isinstance(space, Gram) and isinstance(fit.memory, DualMemory)):
            return space.multiply(theta), 0.0
        product = space.estimate(theta[1:], fit.memory.held)
        scores = product.values + theta[0]
        doubtful = np.zeros(len(product.values), bool)
        if product.errors.any():
            for end in (scores - product.errors, scores + product.errors):  # A loss is convex.
                doubtful |= box.evaluate(end).values != 0
        product = space.refined(product, doubtful)
        return product.values + theta[0], product.errors

    def slopes(self, fit: "Fit") -> Array:
        """Return the loss's slope in each row. At a kink only the solver knows it."""
        return self.risk.slopes(fit.scores) if fit.dual is None else fit.dual

    def at(self, alpha: float) -> "Problem":
        return Problem(self.space, self.risk, self.regularizer, alpha)

    def on_columns(self, columns: Array) -> "Problem":
        """Return the problem with all other coefficients held at 0."""
        return Problem(self.design.select(columns), self.risk, self.regularizer.take(columns), self.alpha)

    def null_fit(self) -> "Fit":
        """Return the best model that has only the intercept."""
        theta = np.zeros((self.space.shape[1], *self.risk.shape[1:]))
        if self.space.intercept:
            theta[0] = self.risk.best_constant
        return Fit(theta, np.full(self.risk.shape, theta[0]))

    def feasible(self, fit: "Fit") -> "Fit":
        """Return the fit if it is within the bounds, or else the nearest one, with the same mean score."""
        theta = self.regularizer.clip(fit.coefficients)
        if theta is fit.coefficients or np.array_equal(theta, fit.coefficients):
            return fit
        scores = self.design.multiply(theta)
        weights = self.risk.weights
        shift = weights @ (fit.scores - scores) / weights.sum() * self.space.intercept
        theta[0] += shift
        return replace(fit, coefficients=theta, scores=scores + shift)


@dataclass(frozen=True)
class Fit:
    """A candidate solution, which is also a warm start.

    `coefficients[0]` is the intercept. `scores` are the solver's own, for held-out rows too. `dual` is
    the loss's slope in each row, where the scores do not settle it. `memory` is whatever the solver
    wants to find again: a Hessian, kernel rows, a Krylov basis. `steps` counts SMO or Newton steps so far,
    and `reason` says why the solver returned.
    """

    coefficients: Array
    scores: Array
    dual: Array | None = None
    memory: Any = None
    steps: int = 0
    reason: str = CONVERGED


@dataclass(frozen=True)
class DualMemory:
    """What a dual solver leaves in `Fit.memory`: kernel rows, which the certificate may read too."""

    held: HeldRows


class Stop(NamedTuple):
    """When a solver returns: at about this relative gap, at this `time.monotonic()`, or after so many steps.

    `brief` asks it to give up early, because the fit is already good enough. `unproven` says that no
    certificate follows, so it is enough for the objective to be this near to the optimum.
    """

    tolerance: float
    deadline: float = math.inf
    most_steps: float = math.inf
    brief: bool = False
    unproven: bool = False

    def expired(self, steps: int = 0) -> bool:
        checkpoint()
        return steps >= self.most_steps or time.monotonic() > self.deadline

    def enforced(self) -> AbstractContextManager[None]:
        """Abandon a block that is still at work well after the deadline, as in one huge kernel product."""
        now = time.monotonic()
        return abandoned_at(self.deadline + max(_GRACE_SECONDS, _GRACE_SHARE * (self.deadline - now)))

    def reason(self, steps: int, otherwise: str) -> str:
        """Return the limit that has been reached, if any."""
        if steps >= self.most_steps:
            return OUT_OF_STEPS
        return OUT_OF_TIME if time.monotonic() > self.deadline else otherwise

    def share(self, fraction: float) -> "Stop":
        """Return this with only a fraction of the time that is left."""
        now = time.monotonic()
        return self._replace(deadline=now + fraction * (self.deadline - now))


Solver = Callable[[Problem, Fit, Stop], Fit]
