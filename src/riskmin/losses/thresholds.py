"""The proportional odds model's risk (McCullagh 1980), minimized over its thresholds t.

A row of level k has the loss −log[σ(tₖ − f) − σ(tₖ₋₁ − f)], which is the sum of three convex ones:

    log(1 + exp(f − tₖ))  +  log(1 + exp(tₖ₋₁ − f))  −  log(1 − exp(−(tₖ − tₖ₋₁))).

Their slopes are called `above`, `below` and `apart`. The Hessian in the thresholds is tridiagonal.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy import special

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.base import Local, Loss
from riskmin.losses.coupled import CoupledCurvature, CoupledRisk
from riskmin.losses.curvature import Curvature
from riskmin.losses.dispersed import NegativeBinomial
from riskmin.losses.likelihoods import Logistic
from riskmin.losses.risk import DualPoint, Evaluation, Risk

if TYPE_CHECKING:
    from riskmin.hypotheses.design import Design

_FAR = 700.0  # A margin at which the logistic loss is 0 in float64: that to a threshold which does not exist.
_MOST_STEPS = 100
_MOST_HALVINGS = 50
_SETTLED = 1e-8  # A Newton step this short leaves only rounding.
_PERFECT = 1e-15  # A risk this small is that of separated levels, which no step needs to part further.
_UNSEEN = 1e-13  # A relative rise of the risk that is only rounding.
_LEAST_CURVATURE = 1e-14  # Of a threshold, as a share of its own, and in all where that has underflowed.
_LOGISTIC_VARIANCE = np.pi**2 / 3
_BEYOND = 30.0  # How far off a fold's thresholds lie towards the levels that it lacks at either end.


class _State(NamedTuple):
    """The three losses at some thresholds. Each level's `gaps` are infinite at the two ends."""

    thresholds: Array
    value: float
    above: Local
    below: Local
    gaps: Array
    apart: Array


class OrdinalRisk(CoupledRisk):
    """Only the `present` levels, which have weight, get thresholds. `levels` are positions among those."""

    def __init__(self, loss: Loss, observed: Observed, total_weight: float) -> None:
        super().__init__(loss, observed, total_weight)
        self._arrange()

    def _arrange(self) -> None:
        totals = np.bincount(self.observed.y, self.weights)
        self.present = totals > 0
        self.totals = totals[totals > 0]
        self.levels = np.maximum(np.cumsum(self.present) - 1, 0)[self.observed.y]
        self.has_above, self.has_below = self.levels < len(self.totals) - 1, self.levels > 0

    def reweighted(self, weights: Array, total_weight: float) -> Self:
        other = super().reweighted(weights, total_weight)
        other._arrange()
        return other

    def around(self, thresholds: Array) -> tuple[Array, Array]:
        """Return the threshold above each row and the one below it; 0 where there is none."""
        padded = np.concatenate([[0], thresholds, [0]])
        return padded[1:].take(self.levels), padded.take(self.levels)

    def by_threshold(self, above: Array, below: Array) -> Array:
        """Return the weighted sum of what the rows hold for the thresholds above and below them."""
        sums = [np.bincount(self.levels, self.weights * each, len(self.totals)) for each in (above, below)]
        return np.asarray(sums[0][:-1] + sums[1][1:])

    def _state(self, f: Array, thresholds: Array) -> _State:
        upper, lower = self.around(thresholds)
        above = Logistic()._evaluate(np.array(-1.0), np.where(self.has_above, f - upper, -_FAR))
        below = Logistic()._evaluate(np.array(-1.0), np.where(self.has_below, lower - f, -_FAR))
        gaps = np.diff(thresholds, prepend=-np.inf, append=np.inf)
        inside = -np.expm1(-gaps)
        value = self.weights @ (above.values + below.values) - self.totals @ np.log(inside)
        return _State(thresholds, float(value), above, below, gaps, np.exp(-gaps) / inside)

    def gradient(self, above: Array, below: Array, apart: Array) -> Array:
        """Return the gradient in the thresholds, given the three slopes."""
        return np.asarray(self.by_threshold(-above, below) + np.diff(self.totals * apart))

    def solver(self, state: _State) -> Callable[[Array], Array]:
        """Return what multiplies by the inverse of the Hessian in the thresholds."""
        from scipy.linalg import solve_banded

        links = self.totals * state.apart * (1 + state.apart)
        diagonal = self.by_threshold(state.above.curvature, state.below.curvature) + links[:-1] + links[1:]
        diagonal = diagonal * (1 + _LEAST_CURVATURE) + _LEAST_CURVATURE**2
        bands = np.array([-links[:-1], diagonal, -links[1:]])
        return lambda sums: np.asarray(solve_banded((1, 1), bands, sums, check_finite=False))

    def settled(self, scores: Array) -> _State:
        """Find the best thresholds by Newton's method, from those that would suit normal scores."""
        f = self.with_offset(scores)
        shares = self.weights / self.totals.sum()
        mean = shares @ f
        spread = np.sqrt(1 + shares @ (f - mean) ** 2 / _LOGISTIC_VARIANCE)
        odds = np.cumsum(self.totals)[:-1] / np.cumsum(self.totals[::-1])[::-1][1:]
        state = self._state(f, mean + spread * np.log(odds))
        for _ in range(_MOST_STEPS if len(odds) and np.isfinite(state.value) else 0):
            step = -self.solver(state)(self.gradient(state.above.gradient, state.below.gradient, state.apart))
            size = float(np.abs(step).max())
            # Far from every row there is no curvature, and the step has no meaning but its direction.
            for length in min(1, _LOGISTIC_VARIANCE * spread / (size or 1)) / 2.0 ** np.arange(
                _MOST_HALVINGS
            ):
                moved = state.thresholds + length * step
                if (np.diff(moved) > 0).all():
                    trial = self._state(f, moved)
                    if trial.value <= state.value * (1 + _UNSEEN):
                        break
            else:
                break
            state = trial
            if length * size < _SETTLED or state.value < _PERFECT:
                break
        return state

    def evaluate(self, scores: Array) -> Evaluation:
        state = self.settled(scores)
        slopes = (state.above.gradient - state.below.gradient) * (state.value > _PERFECT)
        return Evaluation(state.value, slopes, _Profile(self, state))

    def dual_point(self, scores: Array, guess: Array | None = None) -> DualPoint:
        return _ThreeSlopes(self, scores)

    def _all_thresholds(self, scores: Array) -> Array:
        """Return a threshold between every two levels. One that is absent has no room between its two."""
        thresholds = self.settled(scores).thresholds
        f = self.with_offset(scores)
        padded = np.concatenate([[f.min() - _BEYOND], thresholds, [f.max() + _BEYOND]])
        return np.asarray(padded[np.cumsum(self.present)[:-1]])

    def for_held_out(self, training: Risk, rows: Array) -> Callable[[Array], Array]:
        assert isinstance(training, OrdinalRisk)
        return lambda scores: scores[rows, None] - training._all_thresholds(scores)

    def intercepts(self, scores: Array, fitted: Array) -> Array:
        return np.asarray(fitted - self._all_thresholds(scores))

    def escape_slopes(self, scores: Array) -> Array:
        state = self.settled(scores)
        heft = self._heft()
        return np.append(
            (state.above.gradient * heft)[self.has_above], (state.below.gradient * heft)[self.has_below]
        )

    def margins(self, columns: Array) -> tuple[Array, Array]:
        upper = np.flatnonzero(self.has_above)
        lower = np.flatnonzero(self.has_below)
        units = np.eye(len(self.totals) - 1)
        forms = [
            [-columns[upper], units[self.levels[upper]]],
            [columns[lower], -units[self.levels[lower] - 1]],
        ]
        return np.block(forms), np.append(upper, lower)


class _Profile(CoupledCurvature):
    """The Schur complement: the curvature that is left when the thresholds follow the scores."""

    def __init__(self, risk: OrdinalRisk, state: _State) -> None:
        self.risk = risk
        self.state = state
        self.solve = risk.solver(state)
        self.above = state.above.curvature
        self.below = state.below.curvature
        super().__init__(risk.weights, self.above + self.below)

    def following(self, change: Array) -> Array:
        """Return the change in the thresholds for one in the scores."""
        return self.solve(self.risk.by_threshold(self.above * change, self.below * change))

    def unpinned(self, change: Array) -> Array:
        upper, lower = self.risk.around(self.following(change))
        return np.asarray(self.above * (change - upper) + self.below * (change - lower))

    def unpinned_hessian(self, design: "Design", entries: Array) -> Array:
        levels = self.risk.levels
        weights = self.weights
        sums = np.zeros((len(self.risk.totals) - 1, len(entries)))
        for level, row in enumerate(sums):
            own = self.above * (levels == level) + self.below * (levels == level + 1)
            row[:] = design.transposed(weights * own)[entries]
        return np.asarray(design.gram_of(entries, weights * self.values) - sums.T @ self.solve(sums))


class _ThreeSlopes(DualPoint):
    """A slope for each of the three losses. They move together, so that no threshold can exploit them."""

    risk: OrdinalRisk

    def __init__(self, risk: OrdinalRisk, scores: Array) -> None:
        super().__init__(risk, scores, None)
        assert isinstance(self.at.curvature, _Profile)
        self.profile = self.at.curvature
        state = self.at.curvature.state
        self.above = state.above.gradient
        self.below = state.below.gradient
        self.apart = state.apart
        self.move(self.profile, np.zeros_like(scores))

    def move(self, room: Curvature, change: Array) -> None:
        risk = self.risk
        profile = self.profile
        shift = profile.following(change) + profile.solve(risk.gradient(self.above, self.below, self.apart))
        (upper, lower) = risk.around(shift)
        apart = profile.state.apart
        self.above = self.above - profile.above * (change - upper) * risk.has_above
        self.below = self.below + profile.below * (change - lower) * risk.has_below
        self.apart = self.apart + apart * (1 + apart) * np.diff(shift, prepend=0, append=0)
        self.slopes = self.above - self.below

    def slack(self, factor: float) -> float:
        risk = self.risk
        state = self.profile.state
        apart = factor * self.apart[1:-1]
        gaps = state.gaps[1:-1]
        if (apart < 0).any():
            return np.inf
        # The third loss is a geometric count's log-normalizer, so its slack is that distribution's deviance.
        total = float(risk.totals[1:-1] @ NegativeBinomial(1).value(apart, -gaps - np.log(-np.expm1(-gaps))))
        for slopes, at in ((factor * self.above, state.above), (factor * self.below, state.below)):
            rest = special.rel_entr(1 - slopes, 1) + (1 - slopes) * at.values
            divergences = special.rel_entr(slopes, np.maximum(at.gradient, np.exp(-_FAR))) + rest
            total += float(risk.weights @ np.where(risk.weights > 0, divergences, 0))
        return total
