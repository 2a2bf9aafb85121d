"""The REML criterion of a quadratic risk, and Newton's method on it (Wood 2011).

Each term j of r coefficients has the ridge ½λⱼ‖θⱼ‖², which is a normal prior. With the coefficients
integrated out, minus twice the log of the evidence is, but for a constant,

    2·(least penalized loss)/φ  +  log det(H + S)  −  Σ rⱼ·log λⱼ,

for the loss's Hessian H, the diagonal S of the ridges and the dispersion φ. It is minimized over log λ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskmin import _lapack
from riskmin._threads import checkpoint
from riskmin._types import Array

_JITTER = 1e-10  # Of the diagonal. It holds still a direction that neither the loss nor a ridge sees.
_LONGEST_STEP = 4.0  # In log λ.
_FAR = 1.5  # Where log λ must fall by more, Newton's steps are short and Fellner and Schall's are not.
_LEAST_CURVATURE = 1e-9  # The criterion levels off as a term vanishes.
_MOST_STEPS = 50
_MOST_HALVINGS = 8
_TINY = 1e-300


class RidgeTerms(NamedTuple):
    """Which ridge each coefficient has: that of the term that is its owner, or with owner −1 a `fixed` one.

    Terms with one of the `families`, numbered from 0, lean towards a common smoothness, as if each had
    `pooling` more coefficients of the family's typical size. Family −1 is none.
    """

    owners: Array
    fixed: Array
    families: Array
    pooling: float = 0.0

    def ridges(self, smoothness: Array) -> Array:
        return np.where(self.owners < 0, self.fixed, np.append(smoothness, 0.0)[self.owners])

    def take(self, entries: Array) -> tuple["RidgeTerms", Array]:
        """Return the terms of some coefficients, numbered anew, and their old numbers."""
        owners = self.owners[entries]
        present = np.unique(owners[owners >= 0])
        owners = np.where(owners < 0, -1, np.searchsorted(present, owners))
        return RidgeTerms(owners, self.fixed[entries], self.families[present], self.pooling), present


class Posterior:
    """The inverse of scale·H + S for each output. An H of one dimension is a diagonal."""

    def __init__(self, hessian: Array, scales: Array, ridges: Array) -> None:
        self.is_diagonal = hessian.ndim == 1
        own = hessian if self.is_diagonal else hessian.diagonal()
        diagonals = (np.outer(scales, own) + ridges) * (1 + _JITTER)
        diagonals[diagonals <= 0] = 1.0
        if self.is_diagonal:
            self.inverses = self.variances = 1 / diagonals
            self.log_determinant = float(np.log(diagonals).sum())
            return
        self.inverses = scales[:, None, None] * hessian
        self.log_determinant = 0.0
        for matrix, diagonal in zip(self.inverses, diagonals, strict=True):
            np.fill_diagonal(matrix, diagonal)
            self.log_determinant += 2 * float(np.log(_lapack.factorize(matrix).diagonal()).sum())
            lower = np.tril(_lapack.invert_product(matrix))
            np.add(lower, lower.T, out=matrix)
            np.fill_diagonal(matrix, lower.diagonal())
        self.variances = np.diagonal(self.inverses, axis1=1, axis2=2)

    def times(self, vectors: Array) -> Array:
        """Multiply an array of outputs × coefficients × vectors."""
        if self.is_diagonal:
            return np.asarray(self.inverses[:, :, None] * vectors)
        return np.asarray(self.inverses @ vectors)

    def solve(self, vectors: Array) -> Array:
        """Multiply one vector for each output."""
        return self.times(vectors[:, :, None])[:, :, 0]

    def squares(self, weights: Array) -> Array:
        """Return Wᵀ·Q·W, where Q holds the squared entries of the inverses, summed over the outputs."""
        squares = np.square(self.inverses).sum(axis=0)
        left = weights.T * squares if self.is_diagonal else weights.T @ squares
        return np.asarray(left @ weights)


@dataclass(frozen=True)
class WorkingModel:
    """The total loss to second order around `theta`, which like `gradient` has a row for each output.

    An output's Hessian is its one of the `scales` times `hessian`. `tilt` is the gradient of log det(H + S)
    in θ, where H changes with θ.
    """

    hessian: Array
    scales: Array
    theta: Array
    gradient: Array
    terms: RidgeTerms
    dispersion: float
    tilt: Array | None = None

    @cached_property
    def members(self) -> Array:
        """Marks the coefficients of each term, one term to a column."""
        return np.asarray(self.terms.owners[:, None] == np.arange(len(self.terms.families)), float)

    @cached_property
    def ranks(self) -> Array:
        return np.asarray(self.members.sum(axis=0) * len(self.scales))


class Criterion:
    """The criterion at some `logs` of the smoothnesses. `theta` minimizes the working model there."""

    def __init__(self, model: WorkingModel, logs: Array) -> None:
        self.model = model
        self.logs = logs
        self.smoothness = np.exp(logs)
        ridges = model.terms.ridges(self.smoothness)
        self.posterior = Posterior(model.hessian, model.scales, ridges)
        slope = model.gradient + ridges * model.theta
        step = -self.posterior.solve(slope)
        self.theta = model.theta + step
        loss = (np.sum(ridges * model.theta**2) + np.vdot(slope, step)) / model.dispersion
        self.value = float(loss + self.posterior.log_determinant - model.ranks @ logs)
        if model.tilt is not None:
            self.value += float(np.vdot(model.tilt, step))
        shrinkage = ridges * self.posterior.variances.sum(axis=0)
        self.edf = np.maximum(model.ranks - shrinkage @ model.members, 0)
        self.total_edf = float(self.theta.size - shrinkage.sum())
        self._pool()

    def _pool(self) -> None:
        """Add a gamma prior on each family's smoothnesses, whose mean is theirs."""
        terms = self.model.terms
        self.prior_counts = terms.pooling * (terms.families >= 0)
        self.kin = (terms.families[:, None] == terms.families) * 1.0
        self.relative = self.smoothness * self.kin.sum(axis=1) / (self.kin @ self.smoothness)
        self.value -= float(self.prior_counts @ np.log(self.relative))

    def steps(self) -> tuple[Array, Array, Array]:
        """Return the gradient, the Hessian, and the step of Fellner and Schall (Wood and Fasiolo 2017)."""
        model = self.model
        weights = model.members * self.smoothness
        pulls = self.theta[:, :, None] * weights  # Minus the change in θ with each log λ is `moves`.
        moves = self.posterior.times(pulls)
        sizes = np.square(self.theta).sum(axis=0) @ weights / model.dispersion
        prior = self.prior_counts * self.relative
        gradient = sizes + prior - self.edf - self.prior_counts
        if model.tilt is not None:
            gradient -= np.tensordot(model.tilt, moves, 2)
        hessian = np.diag(gradient + model.ranks + self.prior_counts) - self.posterior.squares(weights)
        hessian -= 2 * np.tensordot(pulls, moves, ((0, 1), (0, 1))) / model.dispersion
        hessian -= self.kin * np.outer(prior, self.relative / self.kin.sum(axis=1))
        jump = np.log(self.edf + self.prior_counts + _TINY) - np.log(sizes + prior + _TINY)
        return gradient, hessian, jump


def best_criterion(start: Criterion, low: Array, high: Array, tolerance: float) -> Criterion:
    """Descend within the bounds on log λ, until a step promises less than `tolerance`."""
    here = start
    for _ in range(_MOST_STEPS):
        checkpoint()
        gradient, hessian, jump = here.steps()
        moving = np.where(gradient > 0, here.logs > low, here.logs < high)
        if not moving.any():
            break
        step = np.zeros(len(gradient))
        if (jump[moving] < -_FAR).any() and (jump * gradient)[moving].sum() < -max(1.0, tolerance):
            step[moving] = np.clip(jump[moving], -2 * _LONGEST_STEP, _LONGEST_STEP)
        else:
            values, vectors = np.linalg.eigh(hessian[np.ix_(moving, moving)])
            along = -(gradient[moving] @ vectors) / np.maximum(np.abs(values), _LEAST_CURVATURE)
            step[moving] = vectors @ np.clip(along, -_LONGEST_STEP, _LONGEST_STEP)
        if not -gradient @ step > tolerance:
            break
        for halving in range(_MOST_HALVINGS):
            trial = Criterion(here.model, np.clip(here.logs + step / 2**halving, low, high))
            if trial.value < here.value:
                break
        else:
            break
        here = trial
    return here
