"""A solved model, as standard errors, tests and marginal effects see it.

A row has q scores, and each is linear in the columns. All that follows needs only each row's slopes and
curvature in its scores, and `tie`, which says how the scores share their coefficients. Here q is 1.
Subclasses have more scores, or absorbed effects, or rows that are coupled.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from riskmin._threads import sum_over
from riskmin._types import Array
from riskmin.inference.basis import TILE, Basis, gram
from riskmin.inference.families import FAMILIES, Family
from riskmin.inference.observations import Observations
from riskmin.inference.quantiles import densities
from riskmin.inference.weights import WeightKind
from riskmin.losses import Absolute, Pinball, Poisson
from riskmin.losses.links import IDENTITY


def total_loss(loss: Any, y: Array, scores: Array, weights: Array) -> float:
    return float(sum_over(lambda rows: weights[rows] @ loss.value(y[rows], scores[rows]), len(y), TILE))


class Prior(NamedTuple):
    """The ridges of a model's smooths. `penalty` adds to the Hessian in `gamma`, and times `dispersion` to
    the variance of the gradient.

    With M = (H + penalty)⁻¹·penalty, they take `shrinkage` = tr(M) degrees of freedom from the fit, and
    `test_shrinkage` = tr(M²) from a test of it.
    """

    penalty: Array | float = 0.0
    dispersion: float = 1.0
    shrinkage: float = 0
    test_shrinkage: float = 0


@dataclass(frozen=True)
class Fitted:
    """`y` is as the loss reads it: ±1 for two classes."""

    data: Observations
    basis: Basis
    loss: Any
    y: Array
    coefficients: Array  # A row for the intercept, if any, and for each column. A column for each score.
    scores: Array  # Rows × q, with the offset.
    classes: list[Any] | None = None
    firth: bool = False
    label: str | None = None  # The name of a method that is not the loss's own.
    prior: Prior = field(default=Prior(), kw_only=True)

    has_hat_values: ClassVar[bool] = True
    has_likelihood: ClassVar[bool] = True

    @property
    def family(self) -> Family:
        return FAMILIES[type(self.loss)]

    @property
    def quantile(self) -> float | None:
        if isinstance(self.loss, Absolute):
            return 0.5
        return self.loss.quantile if isinstance(self.loss, Pinball) else None

    @property
    def events(self) -> float | None:
        """The number of events, if y holds times."""
        return float(self.data.copies @ self.y[:, -1]) if self.y.ndim == 2 else None

    @property
    def method(self) -> str:
        title = "Firth logit" if self.firth else self.label or self.family.title
        return f"{title} at {self.quantile:g}" if isinstance(self.loss, Pinball) else title

    @property
    def title(self) -> str:
        title = self.method
        outcome = self.data.outcome
        if self.classes is not None:
            return f"{title} of {outcome or 'y'} = {self.classes[1]!r}"
        return f"{title} of {outcome}" if outcome else title

    @property
    def column_names(self) -> list[str]:
        constant = "(intercept)" if "intercept" in self.data.names else "intercept"
        return [constant] * (len(self.coefficients) - len(self.data.names)) + self.data.names

    @property
    def names(self) -> list[str]:
        return self.column_names

    def shape_parameters(self) -> dict[str, float]:
        """Return the parameters of the likelihood that are no coefficients, to print under the table."""
        shape = {name: getattr(self.loss, name) for name in ("theta", "power") if hasattr(self.loss, name)}
        if self.family.dispersed and self.loss.link is not IDENTITY:
            shape["dispersion"] = self.dispersion
        return shape

    def tie(self, width: int) -> Array:
        """Return the matrix that turns the parameters into `width` coefficients for each score."""
        return np.eye(width * self.scores.shape[1])

    def untie(self, width: int) -> Array:
        """Return the matrix that undoes `tie`."""
        tie = self.tie(width)
        return np.asarray((tie / (tie * tie).sum(axis=0)).T)

    @cached_property
    def lift(self) -> Array:
        """The matrix that turns `gamma` into the coefficients of the table."""
        untie = self.untie(len(self.basis.lift))
        return np.asarray(untie @ np.kron(np.eye(self.scores.shape[1]), self.basis.lift))

    @cached_property
    def owners(self) -> Array:
        """The column that each coefficient of the table belongs to."""
        width = len(self.basis.lift)
        return np.asarray(np.abs(self.untie(width)).argmax(axis=1) % width)

    @property
    def references(self) -> list[str]:
        """The columns that are left out as the level that the others of their term are measured against."""
        return []

    @property
    def gamma(self) -> Array:
        """The coefficients of each score in the basis, end to end."""
        return np.ravel((self.scores.T - self.data.offset) * self.data.weights @ self.basis.columns)

    def parameters(self, clustered: bool = False) -> float:
        """Count the parameters, for a small-sample correction."""
        return int(self.tie(self.basis.rank).shape[1]) - self.prior.shrinkage

    def derivatives(self, expected: bool) -> tuple[Array, Array]:
        """Return each row's slopes, and its curvature or the expected one, as rows × q and rows × q × q."""
        score = self.scores[:, 0]
        if self.quantile is not None:
            residuals = self.y - score
            residuals[np.abs(residuals) <= 1e-7 * np.abs(residuals).mean()] = 0  # The fit passes through.
            slopes = (residuals <= 0) - self.quantile
            curvature = densities(residuals, self.data.weights, self.quantile, alike=expected)
        else:
            slopes, curvature = self.local(score)
            curvature = self.information(score) if expected or self.firth else curvature
        return slopes[:, None], np.broadcast_to(curvature, score.shape)[:, None, None]

    def local(self, score: Array) -> tuple[Array, Array]:
        """Return the first two derivatives of a smooth loss."""
        slopes, curvature = self.loss.derivatives(self.y, score)
        return slopes, curvature

    def gradients(self, slopes: Array, expected: bool) -> Array:
        """Return what each row adds to the gradient in `gamma`."""
        return np.asarray(slopes.T[:, None, :] * self.basis.columns.T).reshape(-1, len(slopes)).T

    def products(self, masses: Array) -> Array:
        """Return the sums of products of the basis, under the rows' weights times a curvature."""
        return gram(self.basis.columns, masses)

    def hessian(self, curvature: Array, expected: bool) -> Array:
        weights = self.data.weights
        scores = range(self.scores.shape[1])
        return np.block([[self.products(weights * curvature[:, a, b]) for b in scores] for a in scores])

    def information(self, score: Array) -> Array:
        """Return the expected curvature of the loss, which is linear in y."""
        mean = self.loss.link.mean
        if self.classes is None:
            return np.asarray(self.loss.derivatives(mean(score), score)[1])
        return np.asarray(
            sum(mean(y * score) * self.loss.derivatives(y, score)[1] for y in (self.y, -self.y))
        )

    @cached_property
    def pearson(self) -> float:
        """Pearson's χ²."""
        slopes, information = self.derivatives(expected=True)
        return float(self.data.weights @ (slopes[:, 0] ** 2 / information[:, 0, 0]))

    @property
    def dispersion(self) -> float:
        return self.pearson / (self.data.count - self.parameters())

    def peaks(self, dispersion: float) -> float:
        """Return the log-likelihood of a fit that predicts every row exactly."""
        weights = self.data.weights
        peak = self.family.peak
        if self.data.weight_kind is WeightKind.PRECISION and self.family.dispersed:
            return float(np.sum(peak(self.y, dispersion / weights, self.loss)))
        if self.data.weight_kind is WeightKind.PRECISION and isinstance(self.loss, Poisson):
            return float(np.sum(peak(self.y * weights, dispersion, self.loss)))
        return float(np.sum(weights * peak(self.y, dispersion, self.loss)))

    def total(self, scores: Array) -> float:
        """Return the loss of all rows."""
        return total_loss(self.loss, self.y, scores[:, 0], self.data.weights)

    def null_total(self, total: Callable[[Array], float]) -> float:
        """Return the least `total` of the offset and a constant, or of the offset if the model has none."""
        return total(self.data.offset[:, None]) if self.basis.level is None else self.constant_total(total)

    def constant_total(self, total: Callable[[Array], float]) -> float:
        weights = self.data.weights
        offset = self.data.offset
        start = self.scores.copy()
        if self.quantile is not None:
            constant = np.quantile(self.y - offset, self.quantile, weights=weights, method="inverted_cdf")
        else:
            constant = np.average(start[:, 0] - offset, weights=weights)
        start[:, 0] = offset + constant
        if self.loss.link is IDENTITY:
            return total(start)
        return float(minimize_scalar(lambda shift: total(start + shift)).fun)

    def deviances(self) -> Array:
        """Return twice each row's loss beyond that of an exact prediction, at a weight of 1."""
        return np.asarray(2 * self.loss.value(self.y, self.scores[:, 0]))

    def design(self, X: Array) -> Array:
        """Return some rows with a column for each of the `coefficients`."""
        return np.hstack([np.ones((len(X), len(self.coefficients) - X.shape[1])), X])

    def scores_of(self, X: Array, offset: Array) -> Array:
        """Return the scores of new rows."""
        first = len(self.coefficients) - X.shape[1]
        return np.asarray(X @ self.coefficients[first:] + self.coefficients[:first].sum(0) + offset[:, None])

    def mean(self, scores: Array) -> Array:
        """Return each row's prediction, or its probability of each class."""
        return np.asarray(self.loss.link.mean(scores))

    def jacobian(self, scores: Array) -> Array:
        """Return the derivatives of `mean`, as rows × predictions × q."""
        return np.asarray(self.loss.link.slope(scores[:, :, None]))
