"""Choose a smoothness λ for each term of  Σ weight·loss + ½Σ λⱼ‖θⱼ‖²,  by Laplace's approximation to REML.

Each round expands the loss around the last fit, finds the best smoothnesses of that working model, and fits
again. On the exact Hessian this ends where mgcv does. On `HessianBlocks` it leaves out what blocks share,
and how the Hessian moves with the fit (Breslow and Clayton 1993). Its work is then linear in the columns.

A kinked loss has no Hessian. Its kinks are rounded over a typical residual, and all rows get the mean of that
curvature, which makes least squares on pseudo-data of it (Oh, Nychka and Lee 2007).
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.additive.criterion import Criterion, Posterior, RidgeTerms, WorkingModel, best_criterion
from riskmin.additive.information import (
    HessianBlocks,
    Information,
    block_information,
    exact_information,
    tilt,
)
from riskmin.hypotheses.design import Design
from riskmin.losses.box import BoxRisk
from riskmin.losses.curvature import Curvature
from riskmin.losses.risk import Evaluation, Risk
from riskmin.penalties.regularizer import Regularizer
from riskmin.problem import Fit, Problem, Stop
from riskmin.solvers.conjugate import conjugate_step
from riskmin.solvers.newton import newton

_REACH = 1e5  # So far beyond the curvatures of a term's coefficients, λ takes all of it or nothing.
_FIRST_SHARE = 0.03  # Of their geometric mean: the first λ, which leaves a term most of its freedom.
# Among the many terms of blocks, each starts as if so many rows had shown that it has no effect.
_FIRST_ROWS = 100
_TRUSTED = 2.5  # The change in log λ over which a working model holds, unless it is exact.
_UNSEEN = 1e-20  # A smaller share of the greatest curvature is the rounding of a constant column.
_LEAST_DISPERSION = 1e-14  # Of the constant model's. Less is the rounding of an exact fit.
_LEAST_LEFT = 0.1  # Of the rows: the residual degrees of freedom of a model that nearly interpolates.


class Effort(NamedTuple):
    """Rounds end once one gains less than `gain` in the criterion, which is on the scale of a deviance.

    Between two rounds come so many Newton `steps`, or fewer if they reach the relative `tolerance`.
    """

    gain: float
    rounds: int
    steps: int
    tolerance: float


EXACT = Effort(gain=1e-7, rounds=100, steps=3, tolerance=1e-13)


class Smoothed(NamedTuple):
    """The `smoothness` and the effective degrees of freedom of each term, and the fit that they give.

    `problem` has those ridges. For a kinked loss `fit` is only a start for it.
    """

    smoothness: Array
    edf: Array
    dispersion: float
    problem: Problem
    fit: Fit
    converged: bool


class SmoothnessSearch:
    """One search, which starts from the constant model and so depends on no row without weight.

    The `dispersion` is estimated unless it is given. `copies` says how many observations each row stands for:
    by default one, whatever its weight. The residuals have `count` degrees of freedom, by default the sum of
    those, less the fit's own and those of parameters that are `absorbed`.
    """

    def __init__(
        self,
        design: Design,
        risk: Risk,
        terms: RidgeTerms,
        dispersion: float | None = None,
        copies: Array | None = None,
        count: float | None = None,
        absorbed: int = 0,
        blocks: HessianBlocks | None = None,
    ) -> None:
        self.design = design
        self.risk = risk
        self.terms = terms
        self.known_dispersion = dispersion
        self.copies = 1.0 * (risk.weights > 0) if copies is None else copies
        self.count = float(self.copies.sum()) if count is None else count
        self.absorbed = absorbed
        self.blocks = blocks
        self.logs = np.zeros(len(terms.families))
        self.edf = np.zeros(len(self.logs))
        self.total_edf = 1.0
        self.least_dispersion = 0.0
        self.unit_information: Information | None = None
        self.posteriors: list[Posterior] = []
        self.information: Information
        self.parts: list[tuple[RidgeTerms, Array]] = []  # Each block's terms, and their numbers among all.
        self.low = self.high = self.logs  # The bounds on those.
        self.fit = self._problem(risk).null_fit()

    def run(self, effort: Effort = EXACT, tolerance: float | None = None) -> Smoothed:
        """Choose the smoothnesses, and fit with them to the effort's tolerance or the given one."""
        converged = False
        self._start(effort)
        for _ in range(effort.rounds):
            risk = self._rounded()
            at = risk.evaluate(self.fit.scores)
            if not at.curvature.typical > 0:  # Every row is fitted beyond doubt.
                break
            self.information = self._information(at.curvature)
            converged = self._choose(risk, at, effort.gain) <= effort.gain
            if converged:
                break
            self._descend(risk, Stop(effort.tolerance, most_steps=self.fit.steps + effort.steps))
        self._descend(self._rounded(), Stop(effort.tolerance if tolerance is None else tolerance))
        fit = replace(self.fit, memory=None)
        dispersion = self._dispersion(self._rounded().evaluate(fit.scores))
        return Smoothed(np.exp(self.logs), self.edf, dispersion, self._problem(self.risk), fit, converged)

    def _problem(self, risk: Risk) -> Problem:
        regularizer = Regularizer(self.terms.ridges(np.exp(self.logs)))
        return Problem(self.design, risk, regularizer, 1 / risk.total_weight)

    def _rounded(self) -> Risk:
        risk = self.risk
        if not isinstance(risk, BoxRisk):
            return risk
        width = max(risk.reach(self.fit.scores) - risk.box.quadratic, 0.0)
        if width + risk.box.quadratic == 0:  # No residual is left, and any width will do.
            width = 1.0
        return risk.smoothed(width, np.zeros(risk.shape))

    def _information(self, curvature: Curvature) -> Information:
        """Where all rows have one curvature, the Hessian is formed only once."""
        risk = self.risk
        inform = partial(exact_information, self.design)
        if self.blocks is not None:
            inform = partial(block_information, self.blocks)
        if risk.box is None and not risk.is_quadratic and curvature.typical > 0:
            return inform(curvature, risk)
        if self.unit_information is None:
            self.unit_information = inform(Curvature(risk.weights, np.ones(risk.shape)), risk)
        mean = curvature.typical / risk.weights.sum() or 1.0
        return self.unit_information._replace(scales=self.unit_information.scales * mean)

    def _start(self, effort: Effort) -> None:
        """Fit with first smoothnesses, which like their bounds go by the curvature of each term."""
        risk = self._rounded()
        terms = self.terms
        at = risk.evaluate(self.fit.scores)
        self._dispersion(at)
        self.information = information = self._information(at.curvature)
        repeats = self.risk.outputs // len(information.rotation)
        by_entry = terms._replace(owners=terms.owners.repeat(repeats), fixed=terms.fixed.repeat(repeats))
        self.parts = [by_entry.take(entries) for entries in information.entries]
        one_row = information.hessians[0][0, 0] * information.scales.mean() / self.count
        self.logs[:] = np.log(_FIRST_ROWS * one_row or 1.0)
        self.low = self.logs.copy()
        self.high = self.logs.copy()
        for (own, numbers), hessian in zip(self.parts, information.hessians, strict=True):
            diagonal = (hessian if hessian.ndim == 1 else hessian.diagonal()) * information.scales.mean()
            for term, number in enumerate(numbers):
                curvatures = diagonal[(own.owners == term) & (diagonal > _UNSEEN * diagonal.max())]
                if not len(curvatures):
                    continue
                if self.blocks is None:
                    self.logs[number] = np.log(_FIRST_SHARE * curvatures).mean()
                self.low[number] = min(self.logs[number], np.log(curvatures.min() / _REACH))
                self.high[number] = max(self.logs[number], np.log(curvatures.sum() * _REACH))
            ridges = own.ridges(np.exp(self.logs[numbers]))
            self.posteriors.append(Posterior(hessian, information.scales, ridges))
        self._descend(risk, Stop(effort.tolerance, most_steps=effort.steps))

    def _dispersion(self, at: Evaluation) -> float:
        """Return the variance of the slopes over their curvature, which is 1 under a true likelihood."""
        if self.known_dispersion is not None:
            return self.known_dispersion
        weights = self.risk.weights * self.risk.total_weight
        squares = np.square(at.slopes).reshape(len(weights), -1).sum(axis=1)
        masses = np.divide(weights**2, self.copies, out=np.zeros(len(weights)), where=weights > 0)
        curvature = float(np.trace(at.curvature.of_intercept())) * self.risk.total_weight
        left = max(1 - (self.total_edf + self.absorbed) / (self.count * self.risk.outputs), _LEAST_LEFT)
        dispersion = float(masses @ squares) / (curvature or 1.0) / left
        self.least_dispersion = self.least_dispersion or _LEAST_DISPERSION * dispersion or 1.0
        return max(dispersion, self.least_dispersion)

    def _choose(self, risk: Risk, at: Evaluation, tolerance: float) -> float:
        """Move to the best smoothnesses of the working model, and return what that gains."""
        information = self.information
        dispersion = self._dispersion(at)
        theta = information.rotated(self.fit.coefficients)
        gradient = information.rotated(self.design.transposed(risk.weighted(at.slopes))) * risk.total_weight
        tilts = self.blocks is None and risk.box is None and not risk.is_quadratic
        reach = np.inf if risk.is_quadratic and len(self.parts) == 1 else _TRUSTED
        gain = self.total_edf = 0.0
        self.posteriors = []
        for entries, hessian, (terms, numbers) in zip(
            information.entries, information.hessians, self.parts, strict=True
        ):
            model = WorkingModel(
                hessian, information.scales, theta[:, entries], gradient[:, entries], terms, dispersion
            )
            start = Criterion(model, self.logs[numbers])
            if tilts:
                slope = tilt(self.design, risk, self.fit.scores, at.curvature, start.posterior.inverses[0])
                start = Criterion(replace(model, tilt=slope), start.logs)
            low = np.maximum(self.low[numbers], start.logs - reach)
            high = np.minimum(self.high[numbers], start.logs + reach)
            best = best_criterion(start, low, high, tolerance)
            self.logs[numbers] = best.logs
            self.edf[numbers] = best.edf
            self.total_edf += best.total_edf
            self.posteriors.append(best.posterior)
            gain = max(gain, start.value - best.value)
        return gain

    def _precondition(self, vector: Array) -> Array:
        rotated = self.information.rotated(vector)
        for entries, posterior in zip(self.information.entries, self.posteriors, strict=True):
            rotated[:, entries] = posterior.solve(rotated[:, entries])
        return np.asarray(rotated.T @ self.information.rotation.T).ravel()

    def _descend(self, risk: Risk, stop: Stop) -> None:
        """Take Newton steps by conjugate gradients, which the working model's inverses make quick."""
        step = partial(conjugate_step, lambda model, memory: self._precondition)
        self.fit = newton(lambda *facts: step, self._problem(risk), self.fit, stop)
