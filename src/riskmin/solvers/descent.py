"""The one Newton loop and its line search (Nocedal and Wright 2006, chapter 3).

A `Descent` proposes a step and says what lies along it. The loop decides how far to go, and when to end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.problem.problem import CONVERGED, ROUNDING, STALLED, Stop

_MOST_STEPS = 500
_BRIEF_STEPS = 30
_STAGNANT = 0.25  # A gain above this share of the last is not Newton's quick convergence.
_MOST_TRIALS = 60
_ARMIJO = 1e-4  # The share of the promised gain that a step must deliver.
_UNSEEN_GAIN = 1e-9  # Near the optimum a gain drowns in rounding, but a slope still negative proves it.

# Of a step that may be longer than the full one.
_GROWTH = 4.0
_LONGEST = 1e12

_MARGIN = 0.1  # A new length keeps this share of the bracket away from either end.
_NARROW = 0.02  # A bracket of this relative width is not worth another trial.


class Step(NamedTuple):
    """A change in the coefficients, the change that it makes in the scores, and minus its first slope."""

    coefficients: Array
    scores: Array
    gain: float


class Point(NamedTuple):
    """The objective and its slope at some length along a step. `at` is whatever was evaluated there."""

    length: float
    objective: float
    slope: float
    scores: Array
    at: Any


class Descent(ABC):
    """A point on its way down. A line search ends where the slope is `flatness` of what it was."""

    objective: float
    last_gain = np.inf
    flatness = 0.5
    extends = False

    @abstractmethod
    def propose(self) -> Step | None:
        """Return the next step, or None if the tolerance is met."""

    @abstractmethod
    def along(self, step: Step, length: float) -> Point: ...

    @abstractmethod
    def move(self, step: Step, point: Point) -> bool:
        """Go to the point, and return whether that is sure to meet the tolerance."""

    def retries(self, step: Step) -> bool:
        """After a step that failed, return whether the next would be a different one."""
        return False


def search_line(along: Callable[[float], Point], run: Descent, slope: float) -> Point | None:
    """Return a point that is lower and flatter; None if there is none. The full step is tried first."""
    low = 0.0
    low_slope = slope
    high = np.inf
    high_slope = np.inf
    length = 1.0
    best = None
    for _ in range(_MOST_TRIALS):
        with np.errstate(over="ignore", invalid="ignore"):
            point = along(length)
        rounding = abs(run.objective) * (_UNSEEN_GAIN if point.slope <= 0 else ROUNDING)
        descends = point.objective <= run.objective + _ARMIJO * length * slope + rounding
        if descends and abs(point.slope) <= -run.flatness * slope:
            return point
        if descends and point.slope < 0:
            if high == np.inf and (not run.extends or length > _LONGEST):
                return point
            low = length
            low_slope = point.slope
            best = point
        else:
            high = length
            high_slope = point.slope
        if high == np.inf:
            length *= _GROWTH
        elif high - low < _NARROW * low:
            break
        else:
            share = low_slope / (low_slope - high_slope) if 0 < high_slope < np.inf else _MARGIN
            length = low + (high - low) * min(max(share, _MARGIN * (2 if low else 1)), 1 - _MARGIN)
    return best


def descend(run: Descent, stop: Stop, steps: int) -> tuple[int, str]:
    """Step until the run is done. Return the count of `steps` so far, and why it ended."""
    stalls = 0
    least = run.objective
    for _ in range(_BRIEF_STEPS if stop.brief else _MOST_STEPS):
        if stop.expired(steps):
            break
        if (step := run.propose()) is None:
            return steps, CONVERGED
        steps += 1
        point = search_line(partial(run.along, step), run, -step.gain) if step.gain > 0 else None
        if point is None:
            if run.retries(step):
                continue
            return steps, STALLED
        level = point.objective >= least - ROUNDING * abs(least)
        least = min(least, point.objective)
        stalls = stalls + 1 if level and step.gain > _STAGNANT * run.last_gain else 0
        done = run.move(step, point)
        run.objective = point.objective
        run.last_gain = step.gain
        if done or stalls > 1:
            return steps, CONVERGED if done else STALLED
    return steps, stop.reason(steps, STALLED)
