"""Minimize  Σ sᵢ·loss(yᵢ, xᵢ·θ) + Σ (l1ⱼ|θⱼ| + ½l2ⱼθⱼ²)  for a loss with a continuous slope.

Proximal Newton (Lee, Sun and Saunders 2014) on a working set (Massias, Gramfort and Salmon 2018). Each
step takes the gradient, tests it, picks the columns that may move, solves the quadratic model on them,
and searches along the line. The loss enters only as arrays of slopes and curvatures.
"""

from dataclasses import dataclass, replace

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import SparseDesign
from riskmin.losses import Local, Loss
from riskmin.problem import Fit, Problem, Stop
from riskmin.problem.curvature import Curvature
from riskmin.solvers.line_search import Trial, search_line
from riskmin.solvers.quadratic import Model, conjugate_step, coordinate_step, dense_step

_LARGEST_HESSIAN = 3000


@dataclass
class NewtonMemory:
    """What one run leaves for the next on the same rows.

    `gradient` belongs to the weighted slopes `pull`. `hessian` may date from earlier steps.
    `local` belongs to the loss and the scores in `evaluated`. `damping` is
    how many rows' worth of curvature is added where most rows have none.
    """

    pull: Array | None = None
    gradient: Array | None = None
    hessian: Array | None = None
    local: Local | None = None
    evaluated: tuple[Loss, Array] | None = None
    damping: float = 0.0


class _Run:
    """The fixed data of one run, and the five parts of a step."""

    def __init__(self, problem: Problem, memory: NewtonMemory, stop: Stop) -> None:
        self.problem, self.memory, self.stop = problem, memory, stop
        self.design, self.penalty = problem.design, problem.penalty()
        self.box = problem.kinks()
        self.sparse = bool(self.penalty.l1.any())
        self.sizes = self.design.sizes.repeat(problem.outputs)
        self.shape = (self.design.shape[1], *problem.y.shape[1:])
        size, product = len(self.sizes), self.design.cost * problem.outputs
        forming = self.design.gram_cost * problem.outputs**2
        patient = self.box is not None or stop.tolerance < 1e-9
        affordable = forming + size**3 / 30 < (4000 if patient else 300) * product
        self.forms_hessian = size <= 300 or (size <= _LARGEST_HESSIAN and affordable)
        self.keeps_hessian = self.box is None and not self.sparse and forming > 3 * product + 1e6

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

    def gap(self, model: Model, objective: float, curvature: float) -> float:
        """Estimate the duality gap under an L1 penalty, without the loss's conjugate."""
        near = np.flatnonzero((self.penalty.pressure(-model.gradient) > self.penalty.l1) | (model.theta != 0))
        gradient, theta, penalty, _ = model.take(near)
        factor, free = penalty.shrinkage(-gradient), penalty.unpenalized
        unpenalized = np.sum(gradient[free] ** 2 / self.sizes[near[free]]) / max(curvature, 1e-300)
        return penalty.slack(theta, -factor * gradient) + (1 - factor) ** 2 * objective + float(unpenalized)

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

    def step(
        self, entries: Array, model: Model, curvature: Curvature, accuracy: float
    ) -> tuple[Array, Array]:
        """Return the minimizing step in `entries`, and the change that it makes to the scores."""
        design, memory, exact = self.design, self.memory, self.box is not None or self.stop.tolerance < 1e-9
        columns_are_cheaper = isinstance(design, SparseDesign) and len(entries) > 400 and not exact
        if self.sparse and (columns_are_cheaper or len(entries) > _LARGEST_HESSIAN):
            return coordinate_step(design, curvature, entries, model, accuracy)
        if self.sparse or self.forms_hessian:
            if memory.hessian is None or not self.keeps_hessian:
                memory.hessian = curvature.hessian(design, entries)
            step = dense_step(
                memory.hessian, model, self.stop._replace(tolerance=min(1e-7, self.stop.tolerance / 10))
            )
        else:
            step = conjugate_step(design, curvature, model, accuracy, self.stop)
        whole = np.zeros(len(self.sizes))
        whole[entries] = step
        return step, design.multiply(whole.reshape(self.shape))

    def search(
        self, model: Model, step: Array, scores: Array, change: Array, objective: float, gain: float
    ) -> Trial | None:
        weights, penalty, weighted_change = self.problem.weights, model.penalty, self.problem.weighted(change)

        def evaluate(length: float) -> Trial:
            moved, theta = scores + length * change, model.theta + length * step
            local = self.problem.evaluate(moved)
            slope = np.vdot(local.gradient, weighted_change) + (penalty.l2 * theta) @ step
            if self.sparse:
                slope += (penalty.l1 * np.sign(np.where(theta == 0, -step, theta))) @ step
            return Trial(
                length, float(weights @ local.values) + penalty.value(theta), float(slope), moved, local
            )

        kinked = self.box is not None
        return search_line(
            evaluate, objective, -gain, 0.2 if kinked else 0.5, extend=kinked and not self.sparse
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


def newton(problem: Problem, start: Fit, stop: Stop) -> Fit:
    """Run Newton steps until the gap, or the gain that the next step promises, is within the tolerance."""
    memory = replace(start.memory) if isinstance(start.memory, NewtonMemory) else NewtonMemory()
    run = _Run(problem, memory, stop)
    theta, scores = start.coefficients.flatten(), start.scores
    known = (
        memory.evaluated is not None and memory.evaluated[0] is problem.loss and memory.evaluated[1] is scores
    )
    local = memory.local if known and memory.local is not None else problem.evaluate(scores)
    objective = float(problem.weights @ local.values) + run.penalty.value(theta)
    floor, last_gain, last_step, stalls, steps = 1e-10 * objective, np.inf, None, 0, start.steps
    for _ in range(30 if stop.brief else 500):
        if stop.expired(steps):
            break
        old_gradient, gradient = memory.gradient, run.gradient(local)
        if run.keeps_hessian and last_step is not None and old_gradient is not None:
            run.learn(last_step, gradient - old_gradient)
        typical = float(np.mean(problem.weights @ local.curvature))
        one_row = 0 if run.box is None else problem.weights.sum() / (run.box.quadratic * len(scores))
        if typical == 0:
            memory.damping = max(memory.damping, 1e-3)
        damping = 1e-15 * typical + memory.damping * one_row
        model = Model(gradient, theta, run.penalty, (damping or 1e-10) * run.sizes)
        wanted = stop.tolerance * max(objective, floor)
        # Under a ridge the gap is quadratic in the error, so an exact solve waits for a negligible step too.
        ready = stop.tolerance > 1e-12 or run.box is not None or last_gain <= wanted
        if run.sparse and ready and run.gap(model, objective, typical) <= wanted:
            break
        entries, complete = run.working_set(model)
        model = model.take(entries) if len(entries) < len(theta) else model
        accuracy = min(0.1, max(1e-4, (last_gain / max(objective, 1e-300)) ** 0.25))
        step, change = run.step(entries, model, Curvature(problem.weights, local.curvature), accuracy)
        gain = model.penalty.descent(model.theta, model.gradient, step)
        trial = run.search(model, step, scores, change, objective, gain) if gain > 0 else None
        steps += 1
        if trial is None:
            if run.box is None or memory.damping >= 1 or abs(gain) <= wanted + 1e-13 * objective:
                break
            # Some columns met no row with curvature, so the step was wild.
            memory.damping = max(30 * memory.damping, 1e-3)
            continue
        last_step = trial.length * step
        theta[entries] += last_step
        stalls = stalls + 1 if trial.objective >= objective * (1 - 1e-15) and gain > 0.25 * last_gain else 0
        scores, local, objective = trial.scores, trial.local, trial.objective
        if trial.length != 1 or gain > 0.05 * last_gain or stop.tolerance < 1e-9:
            memory.hessian = None
        if trial.length >= 1:
            memory.damping /= 10 * trial.length
        elif trial.length < 0.3:
            memory.damping = min(max(3 * memory.damping, 1e-3), 1.0)
        enough = 0.1 * wanted * (stop.tolerance if run.sparse and run.box is None else 1)
        if (gain * max(1, trial.length) <= enough and complete and trial.length > 0.5) or stalls > 1:
            break
        last_gain = gain
    memory.local, memory.evaluated = local, (problem.loss, scores)
    return Fit(theta.reshape(run.shape), scores, None, memory, steps)
