"""The path of a smooth risk on a tall dense design, many alphas at a time.

One product with such a design waits on memory, so that sixteen at once take only a few times as long. So
the quadratic model at the last solution predicts a whole batch of alphas, two products give the true
gradient at a few of the predictions, and a proximal Newton step on the same Hessian corrects all: a predictor
and a corrector, as in Park and Hastie (2007). Where the objective shows that this was not enough, the batch
shrinks and the Hessian is renewed, or else the ordinary solver takes the alpha.
"""

import math
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.penalties.regularizer import Quadratic
from riskmin.problem import Fit, Stop
from riskmin.solvers.newton import damping
from riskmin.solvers.paths import Path, Segment
from riskmin.solvers.steps import learn_from_step

_BATCH = 16
_PROBES = 4
_MODEL_TOLERANCE = 1e-4  # Of a column's threshold. Its square is lost beside the model's own error.
_SMALL_CORRECTION = 0.1  # Of the prediction's gain. The correction then leaves about that share of its own.
_NEGLIGIBLE = 1e-3  # Of the tolerance. A correction so small needs no such evidence.


class BatchedPath(Path):
    """The model has the true `gradient` at `anchor`, which is near the last solution."""

    def _begin(self, shared: None) -> None:
        self.fit = self.problem.null_fit()
        self.size = _BATCH
        self.hessian: Array | None = None

    def _renew(self) -> Array:
        design = self.problem.design
        risk = self.problem.risk
        at = risk.evaluate(self.fit.scores)
        self.anchor = self.fit.coefficients
        self.gradient = design.transposed(risk.weighted(at.slopes))
        self.value = at.value
        hessian = at.curvature.hessian(design, np.arange(design.shape[1]))
        return np.ascontiguousarray(hessian + np.diag(damping(at.curvature.typical, 0, 0) * design.sizes))

    def _scores(self, thetas: Array) -> Array:
        return np.ascontiguousarray(self.problem.design.multiply(thetas.T).T)

    def _corrected(
        self, hessian: Array, alphas: Array, guesses: Array, probes: Array, gradients: Array, stop: Stop
    ) -> Array:
        """Return the Newton step's end from each guess, given the `gradients` at those that are `probes`."""
        steps = guesses - self.anchor
        foreseen = steps @ hessian
        # What the model misses is smooth along the path, and 0 at the anchor.
        lengths = np.maximum.accumulate(np.sqrt(np.abs(np.einsum("kj,kj->k", steps, foreseen))))
        shares = [
            np.interp(lengths, np.append(0, lengths[probes]), unit) for unit in np.eye(len(probes) + 1)[1:]
        ]
        missed = np.transpose(shares) @ (gradients - self.gradient - foreseen[probes])
        thetas = np.empty_like(guesses)
        theta = self.anchor.copy()
        memory: dict[str, Any] = {}
        for index, miss in enumerate(missed):  # Stated at the last correction, the model can keep its factor.
            gradient = self.gradient + miss + hessian @ (theta - self.anchor)
            model = Quadratic(hessian, gradient, theta, _MODEL_TOLERANCE, stop.expired, memory)
            thetas[index] = self.problem.regularizer.proximal_path(model, alphas[index : index + 1])[0]
        return thetas

    def _batch(self, alphas: Array, stop: Stop) -> list[Fit]:
        """Return the solutions up to the last probe before which one correction settles all."""
        design = self.problem.design
        risk = self.problem.risk
        regularizer = self.problem.regularizer
        self.hessian = hessian = self._renew() if self.hessian is None else self.hessian
        model = Quadratic(hessian, self.gradient.copy(), self.anchor.copy(), _MODEL_TOLERANCE, stop.expired)
        guesses = regularizer.proximal_path(model, alphas)
        probes = np.arange(len(alphas))[:: -math.ceil(len(alphas) / _PROBES)][::-1]
        points = [risk.evaluate(scores) for scores in self._scores(guesses[probes])]
        gradients = design.transposed(np.array([risk.weighted(at.slopes) for at in points]).T).T
        if not np.isfinite(gradients).all():
            return []
        learn_from_step(hessian, guesses[-1] - self.anchor, gradients[-1] - self.gradient)
        thetas = self._corrected(hessian, alphas, guesses, probes, gradients, stop)
        scores = self._scores(thetas)
        settled = 0
        start = self.value + alphas * regularizer.value(self.anchor)
        for probe, at, gradient in zip(probes.tolist(), points, gradients, strict=True):
            before = at.value + alphas[probe] * regularizer.value(guesses[probe])
            after = risk.value(scores[probe]) + alphas[probe] * regularizer.value(thetas[probe])
            wanted = stop.tolerance * after
            allowed = min(wanted, _SMALL_CORRECTION * (start[probe] - before))
            if not -_NEGLIGIBLE * wanted <= before - after <= max(allowed, _NEGLIGIBLE * wanted) < np.inf:
                break
            self.anchor = guesses[probe]
            self.gradient = gradient
            self.value = at.value
            settled = probe + 1
        return [Fit(theta, own) for theta, own in zip(thetas[:settled], scores, strict=False)]

    def advance(self, alphas: Array, stop: Stop) -> Segment:
        fits: list[Fit] = []
        while len(batch := alphas[len(fits) :][: self.size]):
            with np.errstate(over="ignore", invalid="ignore"):  # A far prediction may overflow.
                settled = [] if stop.expired() else self._batch(batch, stop)
            if len(settled) < len(batch):
                self.hessian = None
            self.size = min(2 * self.size, _BATCH) if len(settled) == len(batch) else max(len(settled), 1)
            fits += settled or [self.solver(self.problem.at(float(batch[0])), self.fit, stop)]
            self.fit = fits[-1]
        scores = np.array([fit.scores[self.held_out] for fit in fits])
        return Segment(scores, np.array([fit.coefficients for fit in fits]) if self.keep else None)
