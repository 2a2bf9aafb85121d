"""The class 1[sin(αx) > 0]: one parameter, and infinite VC dimension.

Write α = 2π·frequency. The sine is positive where the fractional part of frequency·x lies strictly between
0 and ½, so for rational numbers π never has to be computed. Floats fail here from about 16 points, because
the labels are stored in ever more digits of the frequency.
"""

import functools
import math
import random
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.theory._exact import ExactRows, as_labels, exact, whole
from riskmin.theory.base import HypothesisClass

_FIRST_LEAPS = 2_000
_RESTARTS = 500
_LATER_LEAPS = 500
_PROOF_LEAPS = 500_000
_SIMPLE_RATIO = 10_000


@dataclass(frozen=True)
class SineSign:
    """The function that is 1 where sin(2π·frequency·x) > 0."""

    frequency: Fraction

    def __call__(self, points: Any) -> Array:
        top, bottom = self.frequency.as_integer_ratio()
        turns = [(top * x.numerator, bottom * x.denominator) for (x,) in exact(points, 1)]
        return np.array([0 < 2 * (part % turn) < turn for part, turn in turns], dtype=int)

    def __str__(self) -> str:
        # Decimal prints integers of any length, where str has a limit.
        top, bottom = map(Decimal, self.frequency.as_integer_ratio())
        return f"1 where sin(2π·x·{top}{f'/{bottom}' * (bottom != 1)}) > 0"


def sine_construction(labels: Any) -> tuple[list[Fraction], SineSign]:
    """Return the points 10⁻¹, 10⁻², … and a member of `Sine()` that gives them `labels`, however many.

    The member is 1[sin(2π·frequency·x) > 0] with frequency = (1 + Σ (1 − yⱼ)·10ʲ)/2: digit j of twice the
    frequency adds half a turn at point j, whole turns at the points before it, and little at those after.

    Examples
    --------
    >>> from riskmin.theory import sine_construction
    >>> points, member = sine_construction([1, 0, 0, 1])
    >>> member.frequency, member(points).tolist()
    (Fraction(1101, 2), [1, 0, 0, 1])
    """
    wanted = as_labels(labels)
    powers = [10**j for j in range(1, len(wanted) + 1)]
    digits = sum(power for power, label in zip(powers, wanted, strict=True) if not label)
    return [Fraction(1, power) for power in powers], SineSign(Fraction(1 + digits, 2))


@dataclass(frozen=True)
class Sine(HypothesisClass):
    """The functions 1[sin(αx) > 0] on the line. The VC dimension is infinite, yet not every set is shattered.

    Where a bounded search neither finds a frequency nor rules out all of them, `find_member` raises an error
    rather than guess.

    Examples
    --------
    >>> from riskmin.theory import Sine, shatters
    >>> bool(shatters(Sine(), [0.1, 0.01, 0.001, 0.0001])), bool(shatters(Sine(), [1, 2, 3, 4]))
    (True, False)
    """

    def find_member(self, points: Array, labels: Array) -> SineSign | None:
        rows = exact(points, 1)
        wanted = as_labels(labels, len(rows))
        if any(label and not x for (x,), label in zip(rows, wanted, strict=True)):
            return None
        clock = _clock(rows)
        # A sine of exactly 0 counts as the label 0, but is poor evidence, so it is the second choice.
        for zeros in (False, True):
            windows = clock.windows(wanted, zeros=zeros)
            tick = _leap(windows, 0, clock.period, _FIRST_LEAPS)
            if tick is None or tick < clock.period:
                break
        if tick is None:
            windows = clock.windows(wanted)
            if any(_rules_out(rows, wanted, group) for group in _simple_groups(rows)):
                return None
        # Points in nearly simple ratios stay in step for a long time, and part only at high frequencies.
        for seed in range(_RESTARTS if tick is None else 0):
            start = random.Random(seed).randrange(clock.period)
            if (tick := _leap(windows, start, start + clock.period, _LATER_LEAPS)) is not None:
                return clock.member(windows, tick) if tick < start + clock.period else None
        if tick is None:
            tick = _leap(windows, 0, clock.period, _PROOF_LEAPS)
        if tick is None:
            raise RiskminError(
                f"The search neither found a sine for the labeling {tuple(wanted)} nor ruled one out: "
                "use fewer points, or points that each are at least four times the one before."
            )
        return clock.member(windows, tick) if tick < clock.period else None

    def _columns(self) -> int:
        return 1

    def _dimension(self) -> float:
        return math.inf


@dataclass(frozen=True)
class _Clock:
    """Frequencies as whole ticks. A label changes only at an even tick, so odd ticks stand for all between.

    All labels repeat after `period` ticks. `halves` has the position of each nonzero point and the ticks in
    half its turn, negative for a negative point, slowest first.
    """

    unit: Fraction
    period: int
    halves: list[tuple[int, int]]

    def windows(self, labels: list[int], *, zeros: bool = True) -> list[tuple[int, int, int]]:
        """Return each point's (first, length, turn): it is right where (tick − first) mod turn ≤ length."""
        windows = []
        for index, half in self.halves:
            size = abs(half)
            first = 0 if labels[index] == (half > 0) else size
            trim = 1 if labels[index] or not zeros else 0
            windows.append((first + trim, size - 2 * trim, 2 * size))
        return windows

    def member(self, windows: list[tuple[int, int, int]], tick: int) -> SineSign:
        """Return a simple frequency well inside the stretch that starts at `tick`, so floats can check it."""
        room = min((length - (tick - first) % turn for first, length, turn in windows), default=0) * self.unit
        middle = tick * self.unit + room / 2
        return SineSign(middle.limit_denominator(math.ceil(4 / room)) if room else middle)


@functools.lru_cache(maxsize=64)
def _clock(rows: ExactRows) -> _Clock:
    order = sorted((index for index, (x,) in enumerate(rows) if x), key=lambda index: abs(rows[index][0]))
    speeds = whole([rows[index][0] for index in order])
    period = 4 * math.lcm(*speeds)
    unit = speeds[0] / rows[order[0]][0] / period if order else Fraction(1)
    return _Clock(unit, period, [(i, period // (2 * speed)) for i, speed in zip(order, speeds, strict=True)])


def _leap(windows: list[tuple[int, int, int]], tick: int, stop: int, leaps: int) -> int | None:
    """Return the first tick in every window, or one from `stop` on if none is; None if the leaps run out."""
    while leaps > 0:
        before = tick
        for first, length, turn in windows:
            if (offset := (tick - first) % turn) > length:
                tick += turn - offset
        if tick == before or tick >= stop:
            return tick
        leaps -= 1
    return None


@functools.lru_cache(maxsize=64)
def _simple_groups(rows: ExactRows) -> list[list[int]]:
    """Return sets of points in simple ratios to each other. Their period is short enough to search whole."""
    groups: list[list[int]] = []
    for index in (index for index, (x,) in enumerate(rows) if x):
        for group in groups:
            if max(map(abs, whole([rows[other][0] for other in (*group, index)]))) <= _SIMPLE_RATIO:
                group.append(index)
        groups.append([index])
    return [group for group in groups if len(group) > 1]


def _rules_out(rows: ExactRows, labels: list[int], group: list[int]) -> bool:
    clock = _clock(ExactRows(rows[index] for index in group))
    tick = _leap(clock.windows([labels[index] for index in group]), 0, clock.period, _PROOF_LEAPS)
    return tick is not None and tick >= clock.period
