"""Minimize  risk(Xθ) + penalty(θ)  for a risk with a continuous slope.

Proximal Newton (Lee, Sun and Saunders 2014) on a working set (Massias, Gramfort and Salmon 2018). Each
step takes the gradient, tests it, picks the columns that may move, solves the quadratic model on them,
and searches along the line.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from riskmin._types import Array
from riskmin.losses.risk import Evaluation, Risk
from riskmin.problem.problem import FLOOR, ROUNDING, TINY, Fit, Problem, Stop
from riskmin.solvers.descent import Descent, Point, Step, descend
from riskmin.solvers.steps import Method, QuadraticModel, StepMemory

_TIGHT = 1e-9  # Below this tolerance every step is exact, on a fresh Hessian.
_POLISHING = 1e-12  # Below this one the coefficients are wanted to all digits, not only the objective.
_SETTLED = 1e-22  # The share of the objective below which a gap leaves the coefficients eleven digits.

# The accuracy of an iterative step, which grows as the gains fall.
_ROUGHEST = 0.1
_FINEST = 1e-4

_QUICK = 0.1  # A gain below this share of the last shows Newton's quick convergence.
_LEAST_LEFT = 0.02  # Of a gain. No step is trusted to leave less.
_HESSIAN_SERVES = 0.05  # While each gain is below this share of the last.
_FLATNESS = 0.2  # Past kinks, and far out on a likelihood, the curvature changes: so search the line closely.
_FEW_ENTRIES = 30  # So many may always join the working set.
_NEARLY = 0.98  # Of its threshold. A correlation this large joins it before it has to.

# When it pays to update the gradient from the rows that changed.
_FEW_CHANGES = 0.2
_LARGE_PRODUCT = 1e5

# Damping is in rows' worth of curvature. It rises after a short step, and more after one that failed.
_LEAST_DAMPING = 1e-3
_SHORT = 0.3
_RISE = 3
_FAILURE_RISE = 30
_FALL = 10

_NOISE = 100 * ROUNDING  # A gain below this share of the objective is not worth another try.


def damping(curvature: float, rows: float, one_row: float) -> float:
    """Return what keeps a step finite where few rows have curvature: that of so many `rows` more."""
    return ROUNDING * curvature + max(rows, _LEAST_DAMPING * (curvature == 0)) * one_row or FLOOR


def gain_left(gain: float, last_gain: float) -> float:
    """Return what a full step leaves to gain. Once Newton's gains fall quickly, they fall ever more so."""
    return gain * max(gain / last_gain, _LEAST_LEFT) if 0 < gain < _QUICK * last_gain < np.inf else gain


def needs_exact_steps(problem: Problem, stop: Stop) -> bool:
    return problem.risk.box is not None or stop.tolerance < _TIGHT


@dataclass
class NewtonMemory(StepMemory):
    """What a run leaves the next: the `gradient` of some `weighted` slopes, and `risk` `at` `scores`."""

    weighted: Array | None = None
    gradient: Array | None = None
    risk: Risk | None = None
    scores: Array | None = None
    at: Evaluation | None = None
    damping: float = 0.0


def last_slopes(problem: Problem, fit: Fit) -> Array:
    """Return the slopes of a fit, without evaluating them again if a Newton run ended there."""
    at = fit.memory.at if isinstance(fit.memory, NewtonMemory) and fit.dual is None else None
    return problem.slopes(fit) if at is None else at.slopes


MethodFor = Callable[[Problem, Stop, int], Method]


class _NewtonDescent(Descent):
    def __init__(self, method_for: MethodFor, problem: Problem, start: Fit, stop: Stop) -> None:
        self.method_for = method_for
        self.problem = problem
        self.stop = stop
        self.risk = problem.risk
        self.penalty = problem.penalty
        self.sizes = problem.design.sizes.repeat(self.risk.outputs)
        self.kinked = self.risk.box is not None
        self.exact = needs_exact_steps(problem, stop)
        self.is_ridge = problem.regularizer.is_ridge and problem.alpha > 0
        self.rough = stop.unproven and not self.exact
        if self.kinked or self.is_ridge:
            self.flatness = _FLATNESS
            self.extends = self.penalty.smooth
        memory = replace(start.memory) if isinstance(start.memory, NewtonMemory) else NewtonMemory()
        memory.last = memory.last if memory.risk is self.risk else None
        known = memory.at if memory.risk is self.risk and memory.scores is start.scores else None
        self.memory = memory
        self.at = known or self.risk.evaluate(start.scores)
        self.theta = start.coefficients.flatten()
        self.scores = start.scores
        self.objective = self.at.value + self.penalty.value(self.theta)
        self.floor = FLOOR * self.objective

    @property
    def wanted(self) -> float:
        """The gap at which to end."""
        return self.stop.tolerance * max(self.objective, self.floor)

    def propose(self) -> Step | None:
        gradient = self._gradient()
        typical = self.at.curvature.typical
        entries, self.complete, penalty = np.arange(len(gradient)), True, self.penalty
        if not penalty.smooth:
            norms = penalty.dual_norms(-gradient)
            kept = (self.theta != 0) | ~penalty.selectable
            if self._may_end() and self._gap(gradient, kept | (norms > 1), typical) <= self.wanted:
                return None
            if len(entries) > _FEW_ENTRIES:
                entries, self.complete = self._working_set(norms, kept)
                penalty = penalty.take(entries)
        elif self._is_settled(gradient, typical):
            return None
        if typical == 0:
            self.memory.damping = max(self.memory.damping, _LEAST_DAMPING)
        box = self.risk.box
        weights = self.risk.weights
        one_row = 0 if box is None else weights.sum() / (box.quadratic * len(weights))
        progress = np.sqrt(np.sqrt(self.last_gain / max(self.objective, TINY)))
        self.model = model = QuadraticModel(
            self.problem.design, self.at.curvature, entries, gradient[entries], self.theta[entries], penalty,
            damping(typical, self.memory.damping, one_row) * self.sizes[entries],
            min(_ROUGHEST, max(_FINEST, progress)), (self.theta, gradient),
        )  # fmt: skip
        step, change = self.method_for(self.problem, self.stop, len(entries))(model, self.memory, self.stop)
        self.weighted_change = self.risk.weighted(change)
        return Step(step, change, penalty.descent(model.theta, model.gradient, step))

    def _gradient(self) -> Array:
        """Return the risk's gradient. Where few slopes changed, only their rows are visited."""
        memory = self.memory
        design = self.problem.design
        weighted = self.risk.weighted(self.at.slopes)
        afresh = self.stop.tolerance < ROUNDING or design.cost <= _LARGE_PRODUCT
        if afresh or memory.weighted is None or memory.gradient is None:
            gradient = design.transposed(weighted).ravel()
        elif (changed := np.count_nonzero(weighted != memory.weighted)) == 0:
            gradient = memory.gradient
        elif changed < _FEW_CHANGES * weighted.size:
            gradient = memory.gradient + design.transposed(weighted - memory.weighted).ravel()
        else:
            gradient = design.transposed(weighted).ravel()
        memory.weighted = weighted
        memory.gradient = gradient
        return gradient

    def _may_end(self) -> bool:
        if self.rough:  # A new alpha all but always takes a step.
            return self.last_gain < np.inf
        # Under a ridge the gap is quadratic in the error, so an exact solve waits for a negligible step too.
        return self.stop.tolerance > _POLISHING or self.kinked or self.last_gain <= self.wanted

    def _is_settled(self, gradient: Array, curvature: float) -> bool:
        """Whether a ridge's gap, which bounds the error squared, leaves only the tolerance in θ."""
        if self.kinked or not self.is_ridge or curvature == 0:
            return False
        mismatch = gradient + self.penalty.gradient(self.theta)
        ridge = self.penalty.curvature
        gap = mismatch @ (mismatch / np.where(ridge > 0, ridge, curvature))
        return bool(gap <= max(self.stop.tolerance**2, _SETTLED) * self.objective)

    def _gap(self, gradient: Array, matter: Array, curvature: float) -> float:
        """Estimate the duality gap from the entries that `matter`, without the loss's conjugate."""
        entries = self.penalty.whole(np.flatnonzero(matter))
        penalty = self.penalty.take(entries)
        theta = self.theta[entries]
        correlation = -gradient[entries]
        factor = penalty.shrinkage(theta, correlation)
        free = penalty.loose(theta, correlation)
        unbalanced = float(np.sum(correlation[free] ** 2 / self.sizes[entries[free]])) / max(curvature, TINY)
        slack = penalty.slack(theta, factor * correlation)
        return slack + (1 - factor) ** 2 * self.objective + unbalanced

    def _working_set(self, norms: Array, kept: Array) -> tuple[Array, bool]:
        """Return the entries that may move, and whether they include every violator."""
        waiting = np.flatnonzero((norms > _NEARLY) & ~kept)
        room = max(_FEW_ENTRIES, int(np.count_nonzero(kept)))
        kept[waiting[np.argsort(-norms[waiting])[:room]]] = True
        return self.penalty.whole(np.flatnonzero(kept)), bool(np.count_nonzero(norms[waiting] > 1) <= room)

    def _reached(self, step: Step, length: float) -> Array:
        return self.model.penalty.clip(self.model.theta + length * step.coefficients)

    def along(self, step: Step, length: float) -> Point:
        scores = self.scores + length * step.scores
        theta = self._reached(step, length)
        at = self.risk.evaluate(scores)
        penalty = self.model.penalty
        slope = float(np.vdot(at.slopes, self.weighted_change)) + penalty.slope(theta, step.coefficients)
        return Point(length, at.value + penalty.value(theta), slope, scores, at)

    def retries(self, step: Step) -> bool:
        """Damp the next step, since some columns may have met no row with curvature."""
        if (
            not self.kinked
            or self.memory.damping >= 1
            or abs(step.gain) <= self.wanted + _NOISE * self.objective
        ):
            return False
        self.memory.damping = max(_FAILURE_RISE * self.memory.damping, _LEAST_DAMPING)
        return True

    def move(self, step: Step, point: Point) -> bool:
        """The step's length tells whether the Hessian and the damping still serve."""
        memory = self.memory
        length = point.length
        self.theta[self.model.entries] = self._reached(step, length)
        self.scores = point.scores
        self.at = point.at
        if length != 1 or step.gain > _HESSIAN_SERVES * self.last_gain or self.stop.tolerance < _TIGHT:
            memory.hessian = None
        if length >= 1:
            memory.damping /= _FALL * length
        elif length < _SHORT:
            memory.damping = min(max(_RISE * memory.damping, _LEAST_DAMPING), 1.0)
        return self.complete and 2 * length > 1 and self._left(step.gain, length) <= _QUICK * self.wanted

    def _left(self, gain: float, length: float) -> float:
        """Estimate the gap after a step that promised this gain."""
        left = gain * max(1, length)
        if self.penalty.smooth:
            return gain_left(gain, self.last_gain) if length == 1 and not self.exact else left
        if self.rough:  # Its Hessian is fresh or has just proved good, so a full step leaves far less.
            return left * _QUICK if length == 1 else left
        return (
            left if self.kinked else left / (self.stop.tolerance + TINY)
        )  # The gap is about the gain's root.


def newton(method_for: MethodFor, problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run Newton steps until the gap, or the gain that the next step promises, is within the tolerance."""
    run = _NewtonDescent(method_for, problem, start, stop)
    ending = descend(run, stop, start.steps)
    run.memory.risk, run.memory.scores, run.memory.at = problem.risk, run.scores, run.at
    return Fit(run.theta.reshape(start.coefficients.shape), run.scores, None, run.memory, *ending)
