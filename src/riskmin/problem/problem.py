"""The types that solvers take and return."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskmin._threads import checkpoint
from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.hypotheses.gram import Gram
from riskmin.losses import Box, Local, Loss, box_of
from riskmin.penalties import Strengths


@dataclass(frozen=True)
class Problem:
    """Minimize  Σ weightsᵢ·loss(yᵢ, scoreᵢ) + alpha·penalty.

    On a design the penalty is `strengths`; on a Gram matrix it is ½βᵀKβ. A held-out row has weight 0.
    `weights` times `total_weight` are the caller's. `scales` gives the norm that chooses among equally
    good unpenalized fits, and `firth` replaces the penalty by Firth's. `center` is what was subtracted from
    the caller's columns.
    """

    space: Design | Gram
    y: Array
    weights: Array
    loss: Loss
    alpha: float
    strengths: Strengths | None = None
    scales: Array | None = None
    total_weight: float = 1.0
    firth: bool = False
    center: Array | None = None

    @property
    def design(self) -> Design:
        assert isinstance(self.space, Design)
        return self.space

    @property
    def gram(self) -> Gram:
        assert isinstance(self.space, Gram)
        return self.space

    @property
    def outputs(self) -> int:
        """The scores that each row has: more than one only for the multinomial."""
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    @property
    def is_unpenalized(self) -> bool:
        return self.strengths is not None and bool(self.strengths.scaled(self.alpha).unpenalized[1:].all())

    @property
    def hessian_cost(self) -> float:
        """What a design's Hessian costs, in multiplications of a product. The multinomial's is made dense."""
        size = self.design.shape[1] * self.outputs
        return self.design.gram_cost if self.outputs == 1 else len(self.y) * size * (2 + size / 16)

    def rounding(self) -> Array:
        """Return the error that each column's offset may have left in the caller's values."""
        if self.center is None or len(self.center) != self.space.shape[1] - 1:
            return np.zeros(self.space.shape[1])
        return np.append(0.0, 2e-16 * np.abs(self.center))

    @cached_property
    def box(self) -> Box | None:
        """The conjugate of a loss that has kinks in its value or in its slope."""
        return box_of(self.loss, self.y)

    def evaluate(self, scores: Array) -> Local:
        return self.loss._evaluate(self.y, scores) if self.box is None else self.box.evaluate(scores)

    def risk(self, scores: Array) -> float:
        return float(self.weights @ self.evaluate(scores).values)

    def objective(self, fit: "Fit") -> float:
        """Return the objective of a model on a design, by the solver's own scores."""
        return self.risk(fit.scores) + self.penalty().value(fit.coefficients.ravel())

    def slopes(self, fit: "Fit") -> Array:
        """Return the loss's slope in each row. At a kink only the solver knows it."""
        return self.evaluate(fit.scores).gradient if fit.dual is None else fit.dual

    def penalty(self) -> Strengths:
        """Return alpha times the strengths, for flattened coefficients."""
        assert self.strengths is not None
        return self.strengths.scaled(self.alpha, self.outputs)

    def weighted(self, values: Array) -> Array:
        """Return each row of `values` times its weight."""
        return np.asarray(values * (self.weights if values.ndim == 1 else self.weights[:, None]))

    def at(self, alpha: float) -> "Problem":
        """Return the same problem at another alpha. Unlike `replace`, this keeps the cached box."""
        other = object.__new__(Problem)
        vars(other).update(vars(self), box=self.box, alpha=alpha)
        return other

    def null_fit(self) -> "Fit":
        """Return the best model that has only the intercept."""
        theta = np.zeros((self.space.shape[1], *self.y.shape[1:]))
        if self.space.intercept:
            theta[0] = self.loss._best_constant(self.y, self.weights)
        return Fit(theta, np.full(self.y.shape, theta[0]))


@dataclass(frozen=True)
class Fit:
    """A candidate solution, which is also a warm start.

    `coefficients[0]` is the intercept. `scores` are the solver's own, for held-out rows too. `dual` is
    the loss's slope in each row, where the scores do not settle it. `memory` is whatever the solver
    wants to find again: a Hessian, kernel rows, a Krylov basis. `steps` counts SMO or Newton steps so far.
    """

    coefficients: Array
    scores: Array
    dual: Array | None = None
    memory: Any = None
    steps: int = 0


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

    def share(self, fraction: float) -> "Stop":
        """Return this with only a fraction of the time that is left."""
        now = time.monotonic()
        return self._replace(deadline=now + fraction * (self.deadline - now))


Solver = Callable[[Problem, Fit, Stop], Fit]
