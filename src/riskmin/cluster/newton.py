"""Minimize  risk(Xθ) + penalty(θ)  in few passes over the rows.

Proximal Newton on exact gradients. The Hessian may come from a sample or an earlier step, and is asked of
the workers when progress slows. Kinks are rounded over a width that shrinks until the rounding's share of
the duality gap is small (Madsen and Nielsen 1993). Only rows within that width enter the Hessian, and the
pass that tries a step also measures the slope at many shorter ones. This is a loop of its own because it
is a generator: each look at the rows is a pass, which all folds and alphas share.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.cluster.evidence import certify
from riskmin.cluster.passes import Asking
from riskmin.cluster.questions import Slopes
from riskmin.cluster.subproblem import PartitionedSubproblem
from riskmin.penalties.regularizer import Quadratic
from riskmin.problem import Certificate, Stop
from riskmin.solvers.newton import damping, gain_left

_LADDER = 2.5 ** np.arange(-10.0, 0)
_MOST_STEPS = 300
_SLOW = 0.2  # A step that gains more than this share of the last one's gain calls for a new Hessian.


class Iterate(NamedTuple):
    """What a pass says about θ. `objective` has rounded kinks, and `primal` has not."""

    theta: Array
    objective: float
    primal: float
    rounding: float
    curvature: float
    slopes: Array
    gradients: Array
    hessian: Array | None


class Newton:
    """The state of one subproblem's descent. With `exact`, every pass brings a new Hessian."""

    def __init__(
        self, subproblem: PartitionedSubproblem, theta: Array, hessian: Array | None, stop: Stop, exact: bool
    ) -> None:
        self.subproblem = subproblem
        self.theta = theta
        self.hessian = hessian
        self.stop = stop
        self.penalty = subproblem.penalty
        self.width = subproblem.width
        self.exact = exact or subproblem.width > 0
        self.damping = 0.0
        self.steps = 0
        self.last_step = np.zeros(len(theta))

    def _measure(self, theta: Array, hessian: bool, step: Array | None = None) -> Asking[Iterate]:
        """Ask about θ, and about the slopes on the way there if the `step` that led to it is given."""
        theta = self.penalty.clip(theta)
        subproblem = self.subproblem
        vectors = [theta] if step is None else [theta, step]
        lengths = () if step is None else tuple(_LADDER - 1)
        answer = yield Slopes(*subproblem.address(*vectors), self.width, hessian, lengths)
        numbers = answer.numbers / subproblem.weight
        penalty = self.penalty.value(theta)
        found = np.zeros((len(theta),) * 2) if hessian and answer.hessian is None else answer.hessian
        return Iterate(
            theta, numbers[0] + penalty, numbers[1] + penalty, numbers[2], numbers[3], numbers[4:],
            answer.gradients.reshape(len(answer.gradients), -1) / subproblem.weight,
            None if found is None else found / subproblem.weight,
        )  # fmt: skip

    def _step(self, here: Iterate, gradient: Array, hessian: Array) -> tuple[Array, float]:
        """Return the step that minimizes the quadratic model, and the gain that its slope promises."""
        subproblem = self.subproblem
        penalty = self.penalty
        theta = here.theta
        one_row = (
            0 if subproblem.quadratic is None else 1 / ((subproblem.quadratic + self.width) * subproblem.rows)
        )
        model = Quadratic(hessian, gradient, theta, min(1e-9, self.stop.tolerance), self.stop.expired)
        step = penalty.proximal_step(model, damping(here.curvature, self.damping, one_row) * subproblem.sizes)
        return step, penalty.descent(theta, gradient, step)

    def _search(self, here: Iterate, step: Array, gain: float, hessian: bool) -> Asking[Iterate | None]:
        """Return a point along the step that lowers the objective, if there is one."""
        length = 1.0
        probing = self.subproblem.quadratic is not None
        penalty = self.penalty
        for _ in range(8):
            move = length * step
            there = yield from self._measure(
                here.theta + move, hessian or length < 1, move if probing else None
            )
            if there.objective <= here.objective - 0.05 * length * gain + 1e-13 * abs(here.objective):
                if length == 1:
                    self.damping /= 10
                elif length < 0.3:
                    self.damping = min(max(10 * self.damping, 1e-3), 1.0)
                return there
            shares = np.append(_LADDER[: len(there.slopes)], 1)
            slopes = np.append(there.slopes, there.gradients[0] @ move)
            slopes += [penalty.slope(here.theta + share * move, move) for share in shares]
            rising = np.fmax.accumulate(np.append(-length * gain, np.where(np.isnan(slopes), np.inf, slopes)))
            root = np.interp(0, np.minimum(rising, 1e300), np.append(0, shares))
            length = length * float(np.clip(root, 0.1 * shares[0], 0.7))
            probing = True
        return None

    def _narrow(self, here: Iterate, wanted: float) -> Asking[Iterate]:
        """Shrink the width, and go where the optimum would be if the same rows stayed within it."""
        assert self.hessian is not None and self.subproblem.quadratic is not None
        old = self.width
        self.width *= float(np.clip(np.sqrt(0.3 * wanted / here.rounding), 0.25, 0.6))
        ratio = (self.subproblem.quadratic + old) / (self.subproblem.quadratic + self.width)
        gradient = here.gradients[0] + ratio * (old - self.width) * here.gradients[1]
        there = yield from self._measure(
            here.theta + self._step(here, gradient, ratio * self.hessian)[0], True
        )
        if there.primal <= here.primal + here.rounding:
            return there
        return (yield from self._measure(here.theta, True))

    def _penalty_slack(self, here: Iterate) -> float:
        """Estimate the part of the duality gap that an inexact gradient causes."""
        factor = self.penalty.shrinkage(here.theta, -here.gradients[0])
        return self.penalty.slack(here.theta, -factor * here.gradients[0]) + (1 - factor) * here.primal

    def descend(self, accuracy: float, for_proof: bool = False) -> Asking[None]:
        """Step until the next step promises under `accuracy` of the objective."""
        here = yield from self._measure(self.theta, self.exact or self.hessian is None)
        last_gain = np.inf
        stalls = 0
        vanishing = self.subproblem.quadratic is None  # A likelihood may fall to zero without ever arriving.
        while True:
            self.theta, self.steps = here.theta, self.steps + 1
            self.hessian = self.hessian if here.hessian is None else here.hessian
            assert self.hessian is not None
            if self.stop.expired() or self.steps > _MOST_STEPS:
                return
            step, gain = self._step(here, here.gradients[0], self.hessian)
            scale = max(here.primal, 1e-10 * self.subproblem.null_risk)
            wanted = self.stop.tolerance * scale
            coarse = here.rounding > 0.6 * wanted and self.width > 1e-11 * self.subproblem.width
            if coarse and gain <= 0.2 * here.rounding:
                here = yield from self._narrow(here, wanted)
                last_gain = np.inf
                continue
            left = gain_left(gain, last_gain) if vanishing and not self.exact else gain
            if not coarse and (
                left <= max(accuracy * scale, 1e-15 * self.subproblem.null_risk * vanishing) or stalls > 3
            ):
                if not self.width:
                    self.theta = self.penalty.clip(here.theta + step)
                    self.last_step = step
                    return
                if not for_proof or stalls > 3 or gain <= 0 or self._penalty_slack(here) <= 0.3 * wanted:
                    return
            there = yield from self._search(here, step, gain, self.exact or gain > _SLOW * last_gain)
            if there is None:
                return
            stalls = stalls + 1 if there.objective >= here.objective - 1e-15 * scale else 0
            here = there
            last_gain = gain

    def prove(
        self, accuracy: float, settle: Callable[["Newton"], Asking[None]]
    ) -> Asking[tuple[Array, Certificate]]:
        """Descend until the certificate is content. `settle` may change θ before each is made."""
        best: tuple[Array, Certificate] | None = None
        for _ in range(4):
            yield from self.descend(accuracy, for_proof=True)
            yield from settle(self)
            certificate = yield from certify(self.subproblem, self.theta, self.width, self.stop.tolerance)
            if best is None or not certificate.relative_gap >= best[1].relative_gap:
                best = self.theta, certificate
            if certificate.status != "stopped" or self.stop.expired() or self.steps > _MOST_STEPS:
                break
            accuracy = 1e-4 * accuracy
            self.exact = True
        assert best is not None
        return best
