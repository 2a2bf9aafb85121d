"""Likelihoods with a parameter beside the coefficients, several scores for each row, or coupled rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, expit, polygamma, softmax

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.data.targets import read_survival
from riskmin.inference.fitted import Fitted
from riskmin.losses.cox import CoxCurvature, CoxRisk
from riskmin.losses.links import logistic_density


class EstimatedTheta(Fitted):
    """The negative binomial with theta profiled out, which gives the errors of the joint likelihood.

    On average theta and the coefficients have no curvature in common, so the expected information is as if
    theta were known.
    """

    def parameters(self, clustered: bool = False) -> float:
        return super().parameters() + 1

    @cached_property
    def _in_theta(self) -> tuple[Array, float, Array]:
        """Return each row's slope in theta, the curvature in theta, and that in theta and `gamma`."""
        y = self.y
        theta = self.loss.theta
        mean = np.exp(self.scores[:, 0])
        weights = self.data.weights
        shared = (mean - y) / (mean + theta) ** 2
        slopes = digamma(theta) - digamma(y + theta) + np.log1p(mean / theta) - shared * (mean + theta)
        own = polygamma(1, theta) - polygamma(1, y + theta) - mean / (theta * (mean + theta)) + shared
        return slopes, float(weights @ own), (weights * mean * shared) @ self.basis.columns

    def gradients(self, slopes: Array, expected: bool) -> Array:
        in_theta, own, common = self._in_theta
        return super().gradients(slopes, expected) - (0 if expected else np.outer(in_theta, common / own))

    def hessian(self, curvature: Array, expected: bool) -> Array:
        _, own, common = self._in_theta
        return super().hessian(curvature, expected) - (0 if expected else np.outer(common, common / own))

    def null_total(self, total: Callable[[Array], float]) -> float:
        """The null model has a theta of its own. Its loss is measured from this model's peaks."""

        def cost(point: Array) -> float:
            loss = replace(self.loss, theta=float(np.exp(np.clip(point[0], -30, 30))))
            values = loss.value(self.y, self.data.offset + point[1] * (self.basis.level is not None))
            return float(self.data.weights @ (values + peaks - self.family.peak(self.y, 1, loss)))

        peaks = self.family.peak(self.y, 1, self.loss)
        start = [np.log(self.loss.theta), np.log(self.y.mean() / np.exp(self.data.offset).mean())]
        return _least(cost, start)


def _least(cost: Callable[[Array], float], start: Any) -> float:
    return float(minimize(cost, start, method="Powell", options={"xtol": 1e-7, "ftol": 1e-12}).fun)


class _Classes(Fitted):
    """`y` holds each row's position among the classes."""

    classes: list[object]
    has_hat_values: ClassVar[bool] = False

    def total(self, scores: Array) -> float:
        return float(-self.data.weights @ np.log(self.mean(scores)[np.arange(len(self.y)), self.y]))

    def constant_total(self, total: Callable[[Array], float]) -> float:
        counts = np.bincount(self.y, self.data.weights)
        if not np.ptp(self.data.offset):
            return float(-counts @ np.log(counts / counts.sum()))
        rest = self.scores_of(0 * self.data.X, self.data.offset)
        start = np.average(self.scores - rest, axis=0, weights=self.data.weights)
        return _least(lambda shift: total(rest + shift), start)


class MultinomialLogit(_Classes):
    """The scores are the log odds of each later class against the first."""

    @property
    def method(self) -> str:
        return "Multinomial logit"

    @property
    def title(self) -> str:
        return f"{self.method} of {self.data.outcome or 'y'} against {self.classes[0]!r}"

    @property
    def names(self) -> list[str]:
        return [f"{label}: {name}" for label in self.classes[1:] for name in self.column_names]

    def derivatives(self, expected: bool) -> tuple[Array, Array]:
        marks = self.y[:, None] == np.arange(1, len(self.classes))
        return self.mean(self.scores)[:, 1:] - marks, self.jacobian(self.scores)[:, 1:]

    def mean(self, scores: Array) -> Array:
        return np.asarray(softmax(np.column_stack([np.zeros(len(scores)), scores]), axis=1))

    def jacobian(self, scores: Array) -> Array:
        shares = self.mean(scores)
        return np.asarray(shares[:, :, None] * (np.eye(len(self.classes))[:, 1:] - shares[:, None, 1:]))


class Ordered(_Classes):
    """The scores are the log odds of being above each threshold. They share their slopes."""

    @property
    def title(self) -> str:
        return f"{self.method} of {self.data.outcome or 'y'}"

    @property
    def names(self) -> list[str]:
        return [*self.data.names, *(f"{low}|{high}" for low, high in pairwise(self.classes))]

    def tie(self, width: int) -> Array:
        count = self.scores.shape[1]
        columns = np.eye(width)
        return np.hstack([np.tile(columns[:, 1:], (count, 1)), -np.kron(np.eye(count), columns[:, :1])])

    def derivatives(self, expected: bool) -> tuple[Array, Array]:
        shares = self.mean(self.scores)
        jacobian = self.jacobian(self.scores)
        own = (np.arange(len(self.y)), self.y)
        slopes = -jacobian[own] / shares[own][:, None]
        if expected:
            return slopes, np.einsum("ika,ikb,ik->iab", jacobian, jacobian, 1 / np.maximum(shares, 1e-300))
        bends = slopes * np.tanh(self.scores / 2)
        return slopes, slopes[:, :, None] * slopes[:, None, :] - bends[:, :, None] * np.eye(len(bends.T))

    def mean(self, scores: Array) -> Array:
        # σ(a) − σ(b) = σ(a)·σ(−b)·(1 − exp(b − a)), which loses no digits in either tail.
        ends = np.pad(scores, [(0, 0), (1, 1)], constant_values=(np.inf, -np.inf))
        return np.asarray(expit(ends[:, :-1]) * expit(-ends[:, 1:]) * np.abs(np.expm1(np.diff(ends))))

    def jacobian(self, scores: Array) -> Array:
        return np.asarray(np.diff(np.eye(len(self.classes))) * logistic_density(scores)[:, None, :])


class Hazards(Fitted):
    """Cox's model. Its rows are coupled, so the risk gives their curvature. It has no intercept."""

    has_hat_values: ClassVar[bool] = False

    @property
    def names(self) -> list[str]:
        return self.data.names

    def tie(self, width: int) -> Array:
        return np.eye(width)[:, 1:]

    @cached_property
    def risk(self) -> CoxRisk:
        y = read_survival(self.y, len(self.y))  # With the same ties as in the fit.
        risk: CoxRisk = self.loss._bind(Observed(y, self.data.weights, strata=self.data.strata), 1.0)
        return risk

    @cached_property
    def _at_optimum(self) -> Any:
        return self.risk.evaluate(self.scores[:, 0])

    @property
    def curvature(self) -> CoxCurvature:
        curvature: CoxCurvature = self._at_optimum.curvature
        return curvature

    @cached_property
    def _changes(self) -> Array:
        """How each row's slope moves along each column."""
        return np.column_stack([self.curvature.unpinned(each) for each in self.basis.columns.T])

    def derivatives(self, expected: bool) -> tuple[Array, Array]:
        return self._at_optimum.slopes[:, None], self.curvature.values[:, None, None]

    def gradients(self, slopes: Array, expected: bool) -> Array:
        """Return the score residuals of Lin and Wei (1989): a row against the means of its risk sets."""
        return np.asarray(self._changes - self.schoenfeld)

    @cached_property
    def schoenfeld(self) -> Array:
        """Each event's columns in the basis, less their mean over its tie's terms. A censored row has 0."""
        sets = self.risk.sets
        residuals = np.zeros(self.basis.columns.shape)
        events = np.flatnonzero(sets.events)
        (ends, ties) = np.unique(sets.last, return_inverse=True)
        rows = sets.rows[events]
        own = np.searchsorted(ends, events)
        for residual, column in zip(residuals.T, self.basis.columns.T, strict=True):
            means = np.bincount(ties, sets.masses * self.curvature.means(column)) / np.bincount(
                ties, sets.masses
            )
            residual[rows] = column[rows] - means[own]
        return residuals

    def hessian(self, curvature: Array, expected: bool) -> Array:
        return np.asarray((self.basis.columns.T * self.data.weights) @ self._changes)

    def total(self, scores: Array) -> float:
        return float(self.risk.value(scores[:, 0]))

    def constant_total(self, total: Callable[[Array], float]) -> float:
        return total(self.data.offset[:, None])
