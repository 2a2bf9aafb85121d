"""Cox's (1972) partial likelihood:  [Σ_terms mass·log Σ_at risk sᵢ·exp(fᵢ) − Σ_events sᵢ·fᵢ] / Σ sᵢ.

Each term is a log-sum-exp, whose gradient is a distribution p over its risk set. y is (time, event), or
(start, stop, event) for rows that are at risk at t if start < t ≤ stop.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy import sparse

from riskmin._names import unknown
from riskmin._threads import slices
from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.losses.chains import chains_of, linked_ties, ordered_pairs, spans_of, time_keys
from riskmin.losses.coupled import CoupledCurvature, CoupledLoss, CoupledRisk
from riskmin.losses.curvature import Curvature
from riskmin.losses.risk import DualPoint, Evaluation, Risk
from riskmin.losses.ties import RiskSets, risk_sets

if TYPE_CHECKING:
    from riskmin.hypotheses.design import Design

_TIES = ("efron", "breslow")

# A Hessian is summed over tiles that stay in cache.
_TILE_VALUES = 2**16
_TILE_ROWS = 512

_BLOCK_VALUES = 2**22  # With (start, stop] rows it is made of whole columns, in blocks of 32 MB.


@dataclass(frozen=True)
class Cox(CoupledLoss):
    """A held-out row's second raw score exceeds its first by its fold's loss."""

    name: ClassVar[str] = "cox"
    task: ClassVar[str] = "survival"
    ties: str = "efron"

    def __post_init__(self) -> None:
        if self.ties not in _TIES:
            raise unknown("rule for ties", self.ties, _TIES)

    def value(self, y: Array, f: Array) -> Array:
        return np.asarray(f[:, 1] - f[:, 0])

    def _score(self, raw: Array) -> Array:
        return raw[:, 0]

    def _bind(self, observed: Observed, total_weight: float) -> "CoxRisk":
        if observed.y.shape[1] == 3:
            return _IntervalRisk(self, observed, total_weight)
        return CoxRisk(self, observed, total_weight)


class CoxRisk(CoupledRisk):
    """`strata` holds each row's position among the `labels` of the strata."""

    loss: Cox

    def __init__(self, loss: Cox, observed: Observed, total_weight: float) -> None:
        super().__init__(loss, observed, total_weight)
        strata = np.zeros(len(observed.y)) if observed.strata is None else observed.strata
        self.labels, self.strata = np.unique(strata, return_inverse=True)
        self._order = np.lexsort((observed.y[:, -1], -observed.y[:, -2], self.strata))
        self._arrange()

    def _arrange(self) -> None:
        observed = self.observed
        efron = self.loss.ties == "efron"
        self.sets = sets = risk_sets(self._order, observed.y, self.strata, observed.weights, efron)
        # Tied events that weigh under 1 in all can make their term negative. It is raised by as much.
        light = np.minimum(np.bincount(sets.last, sets.masses)[sets.last], 1)
        self._floor = float(sets.masses @ np.log(light))

    def reweighted(self, weights: Array, total_weight: float) -> Self:
        other = super().reweighted(weights, total_weight)
        other._arrange()
        return other

    def _hazards(self, scores: Array) -> tuple[float, Array, Array, Array]:
        """Return the risk, the three numbers of each row, and the total and the blend of each term."""
        from riskmin._loops.risk_sets import row_hazards, term_hazards

        summed, by_row = row_hazards(np.ascontiguousarray(self.with_offset(scores)), *self.sets[:4])
        logs, totals, blends = term_hazards(by_row[1], by_row[2], *self.sets[3:])
        return (logs - summed - self._floor) / self.total_weight, by_row, totals, blends

    def log_totals(self, scores: Array) -> Array:
        """Return the log of each term's total hazard."""
        _, (_, _, peaks), totals, _ = self._hazards(scores)
        return np.asarray(np.log(totals) + peaks[self.sets.last])

    def value(self, scores: Array) -> float:
        return self._hazards(scores)[0]

    def evaluate(self, scores: Array) -> Evaluation:
        value, (hazards, totals, _), _, blends = self._hazards(scores)
        curvature = _NestedCurvature(self, hazards / totals, blends)
        return Evaluation(value, curvature.values - self.observed.y[:, -1], curvature)

    def hessian_cost(self, design: "Design") -> float:
        rows, width = design.shape  # It is made from dense tiles.
        return rows * width * (4 + width / 16)

    def dual_point(self, scores: Array, guess: Array | None = None) -> DualPoint:
        return _TiltedPoint(self, scores, None)

    def for_held_out(self, training: Risk, rows: Array) -> Callable[[Array], Array]:
        """A fold's loss is what its rows add to the training rows' (Verweij and van Houwelingen 1993).

        So its risk sets are as large as the table's. Most of what they add depends only on their count of
        events, and would drown the rest: a constant model's loss in the fold is replaced by that on all rows.
        """
        weights = training.observed.weights.copy()
        weights[rows] += self.observed.weights[rows]
        same = np.array_equal(weights, self.observed.weights)
        both = self if same else self.reweighted(weights, 1.0)
        weight = self.observed.weights[rows].sum()

        def added(scores: Array) -> float:
            totals = [risk.value(scores) * risk.total_weight for risk in (both, training)]
            return float((totals[0] - totals[1]) / weight)

        shift = self.value(np.zeros(self.shape)) - added(np.zeros(self.shape))
        return lambda scores: scores[rows, None] + np.array([0, added(scores) + shift])

    def peers(self) -> tuple[Array, Array]:
        """Return the rows that are at risk for some event, and a code that all of one risk set share."""
        rows = np.flatnonzero(self.evaluate(np.zeros(self.shape)).curvature.values)
        return rows, self.strata[rows]

    def _pairs(self) -> tuple[Array, Array] | None:
        """Return places in the risk sets, in pairs whose first must not score below the second.

        An event must be the highest of its risk set. It is enough to compare the last of each tie with the
        rows that join there and with the next later tie.
        """
        sets = self.sets
        places = np.arange(len(self.sets.rows))
        ends = np.append(np.unique(sets.last), -1)
        leaders = ends[np.searchsorted(ends[:-1], places, side="right")]
        strata = np.cumsum(sets.first)
        compared = (leaders >= 0) & (strata[leaders] == strata)
        return leaders[compared], places[compared]

    def escape_slopes(self, scores: Array) -> Array | None:
        """A pair's is its hazard ratio, squared because rows that a column hardly parts are slow to part."""
        if (pairs := self._pairs()) is None:
            return None
        sets = self.sets
        (leaders, places) = pairs
        scores = self.with_offset(scores)[sets.rows]
        ratios = np.exp(2 * np.minimum(scores[places] - scores[leaders], 0)) * self._heft()[sets.rows[places]]
        return np.where(places > sets.before[np.searchsorted(sets.last, leaders)], np.inf, ratios)

    def margins(self, columns: Array) -> tuple[Array, Array]:
        pairs = self._pairs()
        assert pairs is not None
        leaders, others = (self.sets.rows[places] for places in pairs)
        return columns[leaders] - columns[others], np.where(self.observed.y[others, -1], leaders, others)


class _IntervalRisk(CoxRisk):
    """The terms are the same, but each sums several prefixes of `chains` in place of one of its stratum."""

    _keys: Array | None = None

    def _arrange(self) -> None:
        super()._arrange()
        if self._keys is None:  # Folds share them.
            self._keys = time_keys(self.observed.y, self.strata)
        self.spans = spans_of(self.sets, self._keys)
        self.chains = chains_of(self.sets, self.spans)

    def _mixtures(self, scores: Array) -> tuple[float, Array, Array, Array]:
        """Return the risk, the log of each term's total, and the shares of the pieces and of the prefixes."""
        from riskmin._loops.risk_sets import row_hazards

        sets = self.sets
        chains = self.chains
        scores = np.ascontiguousarray(self.with_offset(scores))
        no_events = np.zeros(len(chains.rows), bool)
        hazards, totals, peaks = row_hazards(scores, chains.rows, chains.weights, no_events, chains.first)[1]
        starts = chains.bounds[:-1]
        counts = np.diff(chains.bounds)
        parts = peaks[chains.prefixes]
        highest = np.maximum.reduceat(parts, starts)
        parts -= highest.repeat(counts)
        np.exp(parts, out=parts)
        parts *= totals[chains.prefixes] * chains.factors
        sums = np.add.reduceat(parts, starts)
        parts /= sums.repeat(counts)
        logs = np.log(sums) + highest
        total = sets.masses @ logs - (sets.weights * sets.events) @ scores[sets.rows] - self._floor
        return float(total / self.total_weight), logs, hazards / totals, parts

    def log_totals(self, scores: Array) -> Array:
        return self._mixtures(scores)[1]

    def value(self, scores: Array) -> float:
        return self._mixtures(scores)[0]

    def evaluate(self, scores: Array) -> Evaluation:
        value, _, shares, parts = self._mixtures(scores)
        curvature = _IntervalCurvature(self, shares, parts)
        return Evaluation(value, curvature.values - self.observed.y[:, -1], curvature)

    def peers(self) -> tuple[Array, Array]:
        ties = self.spans.low - self.sets.events
        at_risk = ties <= self.spans.high
        return self.sets.rows[at_risk], linked_ties(self.spans, self.sets.events)[ties[at_risk]]

    def _pairs(self) -> tuple[Array, Array] | None:
        return ordered_pairs(self.sets, self.spans)


class CoxCurvature(CoupledCurvature):
    """The sum of the terms' covariances. A row's value is the events expected of it, per unit of weight."""

    def __init__(self, risk: CoxRisk) -> None:
        self.sets: RiskSets = risk.sets
        self.weights = risk.weights
        self.total_weight = risk.total_weight
        self.values = self.handed_out(self.sets.masses)

    @abstractmethod
    def means(self, values: Array) -> Array:
        """Return each term's mean of the rows' values, by their hazards."""

    @abstractmethod
    def handed_out(self, amounts: Array) -> Array:
        """Divide each term's amount among its rows by their hazards, and return that per unit of weight."""

    def unpinned(self, change: Array) -> Array:
        return np.asarray(self.values * change - self.handed_out(self.sets.masses * self.means(change)))


class _NestedCurvature(CoxCurvature):
    def __init__(self, risk: CoxRisk, shares: Array, blends: Array) -> None:
        self.terms = shares, risk.sets.before, risk.sets.last, blends
        super().__init__(risk)

    def handed_out(self, amounts: Array) -> Array:
        from riskmin._loops.risk_sets import handed_out

        out = np.zeros(len(self.weights))
        out[self.sets.rows] = handed_out(amounts, *self.terms) / self.sets.weights
        return out

    def means(self, values: Array) -> Array:
        from riskmin._loops.risk_sets import term_means

        return term_means(values.take(self.sets.rows), *self.terms)

    def unpinned_hessian(self, design: "Design", entries: Array) -> Array:
        from riskmin._loops.risk_sets import deviations

        sets = self.sets
        (shares, before, last, blends) = self.terms
        scales = np.sqrt((self.weights * self.values)[sets.rows] * (1 - shares))
        closes = np.sqrt(
            np.bincount(last, sets.masses * blends * (1 - blends), len(shares)) / self.total_weight
        )
        opens = np.bincount(before + 1, blends, len(shares)) > 0
        size = max(_TILE_ROWS, _TILE_VALUES // len(entries))
        width = len(entries)
        means = np.zeros((2, width))
        out = np.empty((2 * size, width))
        total = np.zeros((width, width))
        for at in slices(len(shares), size):
            rows = np.ascontiguousarray(design.take(sets.rows[at]).select(entries).dense())
            tile = out[: deviations(rows, shares[at], scales[at], opens[at], closes[at], means, out)]
            total += tile.T @ tile
        return total


class _IntervalCurvature(CoxCurvature):
    """The loops take each prefix of a chain for a term of its own, and `mixture` makes the real ones."""

    def __init__(self, risk: _IntervalRisk, shares: Array, parts: Array) -> None:
        self.chains = chains = risk.chains
        pieces = np.arange(len(shares))
        self.prefixes = shares, pieces, pieces, np.zeros(len(shares))
        shape = len(risk.sets.masses), len(shares)
        self.mixture = sparse.csr_array((parts, chains.prefixes, chains.bounds), shape)
        super().__init__(risk)

    def means(self, values: Array) -> Array:
        from riskmin._loops.risk_sets import term_means

        return np.asarray(self.mixture @ term_means(values.take(self.chains.rows), *self.prefixes))

    def handed_out(self, amounts: Array) -> Array:
        from riskmin._loops.risk_sets import handed_out

        by_piece = handed_out(self.mixture.T @ amounts, *self.prefixes) / self.chains.weights
        return np.bincount(self.chains.rows, by_piece, len(self.weights)).astype(float, copy=False)

    def unpinned_hessian(self, design: "Design", entries: Array) -> Array:
        means = np.empty((len(entries), len(self.sets.masses)))
        for at in slices(len(entries), max(1, _BLOCK_VALUES // len(self.weights))):
            means[at] = [self.means(column) for column in design.select(entries[at]).dense().T]
        means *= np.sqrt(self.sets.masses / self.total_weight)
        return np.asarray(design.gram_of(entries, self.weights * self.values) - means @ means.T)


class _TiltedPoint(DualPoint):
    """The conjugate has no closed form. But any distributions q over the risk sets are in its domain, and
    their divergences from p bound the slack.

    After moves that add up to d, q = p·(1 − d + the mean of d under p). It is not negative while d spans at
    most 1, and its divergence is at most χ², the variance of d. The slack is convex in the factor, and at 0
    it is at most the risk.
    """

    change: Array | float = 0.0

    def move(self, room: Curvature, change: Array) -> None:
        assert isinstance(room, CoupledCurvature)
        self.change, self.slopes = self.change + change, self.slopes - room.unpinned(change)

    def slack(self, factor: float) -> float:
        change = self.change + np.zeros(self.risk.shape)
        if not np.ptp(change[self.risk.weights > 0]) <= 1:
            return np.inf
        variances = abs(float(self.risk.weighted(self.at.slopes - self.slopes) @ change))
        return factor * variances + (1 - factor) * self.at.value
