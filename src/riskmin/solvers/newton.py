"""Minimize  Σ sᵢ·loss(yᵢ, xᵢ·θ) + Σ (l1ⱼ|θⱼ| + ½l2ⱼθⱼ²)  for a loss with a continuous slope.

Proximal Newton (Lee, Sun and Saunders 2014) on a working set (Massias, Gramfort and Salmon 2018). Each
step takes the gradient, tests it, picks the columns that may move, solves the quadratic model on them,
and searches along the line. The loss enters only as arrays of slopes and curvatures.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import SparseDesign
from riskmin.losses import Local, Loss
from riskmin.problem import Fit, Problem, Stop
from riskmin.problem.curvature import Curvature
from riskmin.solvers.conjugate import ColumnBasis, column_basis, conjugate_step
from riskmin.solvers.line_search import Trial, search_line
from riskmin.solvers.quadratic import Model, coordinate_step, damping, dense_step, gain_left

_LARGEST_HESSIAN = 3000


@dataclass
class NewtonMemory:
    """What one run leaves for the next on the same rows.

    `gradient` belongs to the weighted slopes `pull`. `hessian` may date from earlier steps.
    `local` belongs to `loss` and `scores`. `damping` is in rows' worth of curvature.
    """

    pull: Array | None = None
    gradient: Array | None = None
    hessian: Array | None = None
    basis: ColumnBasis | None = None
    local: Local | None = None
    loss: Loss | None = None
    scores: Array | None = None
    damping: float = 0.0


class _Run:
    """One run from a start: its fixed data, the point that it has reached, and the parts of a step."""

    def __init__(self, problem: Problem, start: Fit, stop: Stop) -> None:
        self.problem, self.stop = problem, stop
        self.design, self.penalty, self.box = problem.design, problem.penalty(), problem.box
        self.sparse = bool(self.penalty.l1.any())
        self.sizes = self.design.sizes.repeat(problem.outputs)
        self.shape = (self.design.shape[1], *problem.y.shape[1:])
        self.exact = self.box is not None or stop.tolerance < 1e-9
        self.rough = stop.unproven and not self.exact
        size, product, forming = len(self.sizes), self.design.cost * problem.outputs, problem.hessian_cost
        # A Hessian is worth so many products. With many classes, conjugate gradients are hard to beat.
        small, worth = (300, 4000) if self.exact else (300, 300) if problem.outputs == 1 else (100, 60)
        affordable = size <= _LARGEST_HESSIAN and forming + size**3 / 30 < worth * product
        self.forms_hessian = size <= small or affordable
        self.keeps_hessian = self.box is None and not self.sparse and forming > 3 * product + 1e6

        self.memory = memory = (
            copy(start.memory) if isinstance(start.memory, NewtonMemory) else NewtonMemory()
        )
        self.theta, self.scores = start.coefficients.flatten(), start.scores
        known = memory.loss is problem.loss and memory.scores is start.scores
        self.local = memory.local if known and memory.local is not None else problem.evaluate(start.scores)
        self.objective = float(problem.weights @ self.local.values) + self.penalty.value(self.theta)
        self.floor, self.last_gain, self.stalls = 1e-10 * self.objective, np.inf, 0
        self.last_step: Array | None = None

    @property
    def wanted(self) -> float:
        """The gap at which to end."""
        return self.stop.tolerance * max(self.objective, self.floor)

    def model(self) -> Model | None:
        """Return the quadratic model here, or None if an L1 problem is solved already."""
        problem, memory, before = self.problem, self.memory, self.memory.gradient
        gradient = self.gradient(self.local)
        if self.keeps_hessian and self.last_step is not None and before is not None:
            self.learn(self.last_step, gradient - before)
        typical = float((problem.weights @ self.local.curvature).sum()) / problem.outputs
        if typical == 0:
            memory.damping = max(memory.damping, 1e-3)
        one_row = 0 if self.box is None else problem.weights.sum() / (self.box.quadratic * len(self.scores))
        model = Model(
            gradient, self.theta, self.penalty, damping(typical, memory.damping, one_row) * self.sizes
        )
        # Under a ridge the gap is quadratic in the error, so an exact solve waits for a negligible step too.
        ready = self.stop.tolerance > 1e-12 or self.box is not None or self.last_gain <= self.wanted
        ready &= self.last_step is not None or not self.rough  # A new alpha all but always takes a step.
        return None if self.sparse and ready and self.gap(model, typical) <= self.wanted else model

    def gradient(self, local: Local) -> Array:
        """Return the risk's gradient. Where few slopes changed, only their rows are visited."""
        memory, pull = self.memory, self.problem.weighted(local.gradient)
        if memory.pull is None or memory.gradient is None or self.stop.tolerance < 1e-15:
            gradient = self.design.transposed(pull).ravel()
        elif (changed := np.count_nonzero(pull != memory.pull)) == 0:
            gradient = memory.gradient
        elif 5 * changed < pull.size and self.design.cost > 1e5:
            gradient = memory.gradient + self.design.transposed(pull - memory.pull).ravel()
        else:
            gradient = self.design.transposed(pull).ravel()
        memory.pull, memory.gradient = pull, gradient
        return gradient

    def gap(self, model: Model, curvature: float) -> float:
        """Estimate the duality gap under an L1 penalty, without the loss's conjugate."""
        near = np.flatnonzero((self.penalty.pressure(-model.gradient) > self.penalty.l1) | (model.theta != 0))
        gradient, theta, penalty, _ = model.take(near)
        factor, free = penalty.shrinkage(-gradient), penalty.unpenalized
        unpenalized = np.sum(gradient[free] ** 2 / self.sizes[near[free]]) / max(curvature, 1e-300)
        return (
            penalty.slack(theta, -factor * gradient) + (1 - factor) ** 2 * self.objective + float(unpenalized)
        )

    def working_set(self, model: Model) -> tuple[Array, bool]:
        """Return the entries that may move, and whether they include every violator."""
        if not self.sparse or len(model.theta) <= 32:
            return np.arange(len(model.theta)), True
        kept = (model.theta != 0) | (self.penalty.l1 == 0)
        pressure = self.penalty.pressure(-model.gradient)
        waiting = np.flatnonzero((pressure > 0.98 * self.penalty.l1) & ~kept)
        room = max(30, int(np.count_nonzero(kept)))
        excess = pressure[waiting] / self.penalty.l1[waiting]
        kept[waiting[np.argsort(-excess)[:room]]] = True
        return np.flatnonzero(kept), bool(np.count_nonzero(excess > 1) <= room)

    def step(self, entries: Array, model: Model) -> tuple[Array, Array]:
        """Return the minimizing step in `entries`, and the change that it makes to the scores."""
        design, memory = self.design, self.memory
        curvature = Curvature(self.problem.weights, self.local.curvature)
        accuracy = min(0.1, max(1e-4, (self.last_gain / max(self.objective, 1e-300)) ** 0.25))
        columns_are_cheaper = isinstance(design, SparseDesign) and len(entries) > 400 and not self.exact
        if self.sparse and (columns_are_cheaper or len(entries) > _LARGEST_HESSIAN):
            return coordinate_step(design, curvature, entries, model, accuracy)
        if self.sparse or self.forms_hessian:
            if memory.hessian is None or not self.keeps_hessian:
                memory.hessian = curvature.hessian(design, entries)
            step = dense_step(
                memory.hessian, model, self.stop._replace(tolerance=min(1e-7, self.stop.tolerance / 10))
            )
        else:
            memory.basis = memory.basis or column_basis(self.problem)
            step = conjugate_step(design, curvature, model, memory.basis, accuracy, self.stop)
        whole = np.zeros(len(self.sizes))
        whole[entries] = step
        return step, design.multiply(whole.reshape(self.shape))

    def search(self, model: Model, step: Array, change: Array, gain: float) -> Trial | None:
        weights, penalty, weighted_change = self.problem.weights, model.penalty, self.problem.weighted(change)

        def evaluate(length: float) -> Trial:
            moved, theta = self.scores + length * change, model.theta + length * step
            local = self.problem.evaluate(moved)
            slope = np.vdot(local.gradient, weighted_change) + (penalty.l2 * theta) @ step
            if self.sparse:
                slope += (penalty.l1 * np.sign(np.where(theta == 0, -step, theta))) @ step
            return Trial(
                length, float(weights @ local.values) + penalty.value(theta), float(slope), moved, local
            )

        kinked = self.box is not None
        return search_line(
            evaluate, self.objective, -gain, 0.2 if kinked else 0.5, extend=kinked and not self.sparse
        )

    def learn(self, step: Array, gradient_change: Array) -> None:
        """Correct a kept Hessian by what the last step showed (the BFGS update)."""
        hessian, rise = self.memory.hessian, float(step @ gradient_change)
        if hessian is not None:
            expected = hessian @ step
            if 0.2 * (predicted := float(step @ expected)) < rise < 5 * predicted:
                hessian += np.outer(gradient_change, gradient_change / rise) - np.outer(
                    expected, expected / predicted
                )

    def can_retry(self, gain: float) -> bool:
        """After a step that failed, damp the next if some columns met no row with curvature."""
        if self.box is None or self.memory.damping >= 1 or abs(gain) <= self.wanted + 1e-13 * self.objective:
            return False
        self.memory.damping = max(30 * self.memory.damping, 1e-3)
        return True

    def is_last(self, trial: Trial, gain: float) -> bool:
        """Whether too little is left after a step that promised this gain."""
        left = gain * max(1, trial.length)
        if self.sparse and self.rough:
            left *= 0.1 if trial.length == 1 else 1  # Its Hessian is fresh, so a full step leaves far less.
        elif self.sparse and self.box is None:
            left /= self.stop.tolerance + 1e-300  # The gap under L1 is about the root of the gain.
        elif not self.exact and trial.length == 1:
            left = gain_left(gain, self.last_gain)
        return trial.length > 0.5 and left <= 0.1 * self.wanted

    def move(self, entries: Array, step: Array, trial: Trial, gain: float) -> None:
        """Take the step, and let its length tell whether the Hessian and the damping still serve."""
        memory, self.last_step = self.memory, trial.length * step
        self.theta[entries] += self.last_step
        stalled = trial.objective >= self.objective * (1 - 1e-15) and gain > 0.25 * self.last_gain
        self.stalls = self.stalls + 1 if stalled else 0
        if trial.length != 1 or gain > 0.05 * self.last_gain or self.stop.tolerance < 1e-9:
            memory.hessian = None
        if trial.length >= 1:
            memory.damping /= 10 * trial.length
        elif trial.length < 0.3:
            memory.damping = min(max(3 * memory.damping, 1e-3), 1.0)
        self.scores, self.local, self.objective, self.last_gain = (
            trial.scores,
            trial.local,
            trial.objective,
            gain,
        )


def newton(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run Newton steps until the gap, or the gain that the next step promises, is within the tolerance."""
    run, steps = _Run(problem, start, stop), start.steps
    for _ in range(30 if stop.brief else 500):
        if stop.expired(steps) or (model := run.model()) is None:
            break
        entries, complete = run.working_set(model)
        model = model.take(entries) if len(entries) < len(model.theta) else model
        step, change = run.step(entries, model)
        gain, steps = model.penalty.descent(model.theta, model.gradient, step), steps + 1
        if (trial := run.search(model, step, change, gain) if gain > 0 else None) is None:
            if run.can_retry(gain):
                continue
            break
        last = complete and run.is_last(trial, gain)
        run.move(entries, step, trial, gain)
        if last or run.stalls > 1:
            break
    run.memory.local, run.memory.loss, run.memory.scores = run.local, problem.loss, run.scores
    return Fit(run.theta.reshape(run.shape), run.scores, None, run.memory, steps)
