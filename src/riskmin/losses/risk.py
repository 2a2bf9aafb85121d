"""A risk is a loss bound to what was observed. It is all that a solver knows of the targets.

Its slopes are per unit of weight: the derivative in row i's score is weightsᵢ·slopesᵢ. A subclass may couple
the rows, or minimize over parameters of its own in `evaluate`, which keeps it convex in the scores.
"""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.curvature import Curvature

if TYPE_CHECKING:
    from riskmin.hypotheses.design import Design
    from riskmin.losses.base import Loss
    from riskmin.losses.box import Box

_LIGHT_ROW = 1e-3  # A row below this share of the largest weight may keep its slope although it separates.


class Evaluation(NamedTuple):
    """A risk and its first two derivatives at some scores."""

    value: float
    slopes: Array
    curvature: Curvature


class Risk:
    """Σ weightsᵢ·loss(yᵢ, scoreᵢ + offsetᵢ), where `weights` are the observed ones over `total_weight`.

    A held-out row has weight 0. `shape` is that of the scores, and `outputs` counts those of one row.
    `box` is the conjugate of a loss that has kinks in its value or in its slope.
    """

    box: "Box | None" = None
    _curvature = Curvature

    def __init__(self, loss: "Loss", observed: Observed, total_weight: float) -> None:
        self.loss = loss
        self.observed = observed
        self.total_weight = total_weight
        self.weights = observed.weights / total_weight
        self.is_quadratic = loss._is_quadratic
        self.shape = observed.y.shape
        self.outputs = math.prod(observed.y.shape[1:])

    def take(self, rows: Array) -> "Risk":
        return self.loss._bind(self.observed.take(rows), self.total_weight)

    def reweighted(self, weights: Array, total_weight: float) -> Self:
        """Return the risk of the same rows under other weights, such as a fold's."""
        other = copy(self)
        vars(other).pop("best_constant", None)
        other.observed = replace(self.observed, weights=weights)
        other.total_weight = total_weight
        other.weights = weights / total_weight
        return other

    def with_offset(self, scores: Array) -> Array:
        return scores if self.observed.offset is None else scores + self.observed.offset

    def weighted(self, values: Array) -> Array:
        """Return each row of `values` times its weight."""
        return np.asarray(values * (self.weights if values.ndim == 1 else self.weights[:, None]))

    def evaluate(self, scores: Array) -> Evaluation:
        values, slopes, curvature = self.loss._evaluate(self.observed.y, self.with_offset(scores))
        return Evaluation(float(self.weights @ values), slopes, self._curvature(self.weights, curvature))

    def value(self, scores: Array) -> float:
        return self.evaluate(scores).value

    def slopes(self, scores: Array) -> Array:
        return self.evaluate(scores).slopes

    def hessian_cost(self, design: "Design") -> float:
        """Return what the Hessian in all coefficients costs, in multiplications of a product."""
        return design.gram_cost

    @cached_property
    def best_constant(self) -> float | Array:
        """The constant score of least risk."""
        y = self.observed.y
        offset = self.observed.offset
        known = self.loss._best_constant(y, self.weights)
        if known is not None and offset is None:
            return known
        from scipy.optimize import brentq

        def slope(constant: float) -> float:
            return float(self.weights @ self.slopes(np.full(self.shape, constant)))

        guess = float(known or 0) - (0 if offset is None else float(np.median(offset)))
        with np.errstate(over="ignore"):
            for reach in 4.0 ** np.arange(30):
                if slope(guess - reach) <= 0 <= slope(guess + reach):
                    return float(brentq(slope, guess - reach, guess + reach, xtol=1e-15, disp=False))
        return guess

    @property
    def only_side(self) -> float:
        """The sign of the class, if the rows with weight have only one of two; else 0."""
        if self.loss.task != "classification" or self.outputs > 1:
            return 0.0
        y = self.observed.y
        return float(self.weights @ (y > 0) > 0) - float(self.weights @ (y < 0) > 0)

    def for_held_out(self, training: "Risk", rows: Array) -> Callable[[Array], Array]:
        """Return what makes the raw scores of some `rows` from the scores of all, as fitted to `training`."""
        return lambda scores: scores[rows]

    def intercepts(self, scores: Array, fitted: Array) -> Array:
        """Return the intercepts of a model's raw scores, for those that were `fitted` along with `scores`."""
        return fitted

    def dual_point(self, scores: Array, guess: Array | None = None) -> "DualPoint":
        """Return a point of the conjugate's domain: the `guess` at each row's slope, or else the slopes."""
        return DualPoint(self, scores, guess)

    def escape_slopes(self, scores: Array) -> Array | None:
        """Return how fast the risk falls with each of the `margins`; None if it always has a minimum.

        It is infinite for a margin that a direction of endless descent must leave as it is.
        """
        if (signs := self.loss._escape(self.observed.y)) is None:
            return None
        unit = np.average(np.abs(self.observed.y), weights=self.weights)
        return np.where(signs == 0, np.inf, np.abs(self.slopes(scores)) * self._heft() / unit)

    def margins(self, columns: Array) -> tuple[Array, Array]:
        """Return the linear forms in the coefficients of `columns` that must not fall, and the row of each.

        Parameters of the risk's own come after those coefficients.
        """
        signs = self.loss._escape(self.observed.y)
        assert signs is not None
        return columns * np.where(signs == 0, 1, signs)[:, None], np.arange(len(signs))

    def _heft(self) -> Array:
        return np.asarray(np.minimum(1, self.weights / (_LIGHT_ROW * self.weights.max())))


class DualPoint:
    """A `slopes` for each row that can be moved without leaving the conjugate's domain.

    `at` is the risk at the scores. `proves` turns false if the conjugate is unknown.
    """

    def __init__(self, risk: Risk, scores: Array, guess: Array | None) -> None:
        self.risk = risk
        self.scores = scores
        self.at = risk.evaluate(scores)
        self.proves = True
        self.slopes = self.at.slopes if guess is None else guess

    def room(self, push: Array | None = None) -> Curvature:
        """Return how far each slope may move: either way, or against the sign of `push`."""
        return self.at.curvature

    def move(self, room: Curvature, change: Array) -> None:
        self.slopes = self.slopes - room.times(change)

    def slack(self, factor: float) -> float:
        """Return risk + conjugate − u·scores at u = factor·slopes: the risk's share of the duality gap."""
        risk = self.risk
        u = factor * self.slopes
        with np.errstate(all="ignore"):
            slack = risk.loss._slack(risk.observed.y, risk.with_offset(self.scores), u)
        if slack is None:  # The same to second order: a test of the gradient, which proves nothing.
            curvature = self.at.curvature.floored(1e-6).values
            slack = (u - self.at.slopes) ** 2 / (2 * curvature)
            self.proves = False
        return float(risk.weights @ np.where(risk.weights > 0, np.where(np.isnan(slack), np.inf, slack), 0))
