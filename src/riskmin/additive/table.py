"""An additive model of a whole table: a smooth for each number, and a ridge effect for each category.

A number has a line and a curve, each with a smoothness of its own, so that it can bend, stay straight or
drop out. The curve is a cubic spline on knots at quantiles, and its ridge is on the differences between
neighbouring B-spline coefficients (Eilers and Marx 1996). So it is smooth in the ranks, which a long tail
does not disturb, and it is monotone if those differences have one sign. All is flat beyond the outer knots.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.interpolate import BSpline

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.additive.criterion import RidgeTerms
from riskmin.additive.design import AdditiveDesign
from riskmin.additive.function import Additive, CubicEffect, LevelEffects
from riskmin.additive.information import HessianBlocks
from riskmin.additive.reml import Effort, SmoothnessSearch
from riskmin.data.features import Features
from riskmin.data.monotone import check_one_score
from riskmin.hypotheses.design import DenseDesign, Design, SparseDesign
from riskmin.losses.links import HeadKind
from riskmin.losses.risk import Risk
from riskmin.penalties.bounded import bounded
from riskmin.problem import Certificate, Fit, Problem, Stop, certify
from riskmin.problem.certificate import worst
from riskmin.solvers.certified import solve

ASSUMES = "the knots and the smoothness of each term"
_LINE, _CURVE, _GAP, _CATEGORY = range(4)  # The families of terms.
_POOLING = 1.0  # On 35 real tables, from 1 to 3 predict alike, and less is worse.
# A gain of less than one in deviance changes no prediction that a test could tell apart.
_EFFORT = Effort(gain=1.0, rounds=6, steps=2, tolerance=1e-6)
_TIGHTER = 100  # A duality gap is so much wider than what a Newton step has left to gain.

# Curves share so many coefficients, over all outputs. Twice the most pieces would gain under 1% in error.
_COEFFICIENTS = 500
_MOST_PIECES = 16
_FEWEST_PIECES = 4

# With more numbers times outputs than the first, a curve is one cubic. Beyond the second there is none.
_COARSE = 300
MOST_CURVES = 1000

# The side of a Hessian, for one output and for very many.
_BLOCK = 300
_SMALLEST_BLOCK = 40

_MOST_DENSE_LEVELS = 130  # A larger category gets a diagonal Hessian.

# Hessians are summed over about so many rows, among them so many of each level, or all that it has.
_SAMPLE_ROWS = 6000
_ROWS_A_LEVEL = 30

# The outer knots lie at most so many times the range between two quantiles beyond those, so that an outlier
# has no line to itself.
_TAIL = 0.05
_FENCE = 2.0

_KNOT_ROWS = 20_000  # Enough to place quantiles.
_ROUNDING = 1e-12  # Of a curve's whole rise.

# A wide table's sample keeps to 256 MB.
_SAMPLE_VALUES = 2**25
_FEWEST_SAMPLED = 500


class AdditiveFit(NamedTuple):
    """A fitted function, its raw `scores` for all rows of the table, and each column's degrees of freedom."""

    function: Additive
    certificate: Certificate
    scores: Array
    edf: Array


class _Number(NamedTuple):
    """A column's line, and then the functions of its curve, as functions × pieces × 4."""

    column: int
    knots: Array
    cubics: Array


class AdditiveTable:
    """The functions of a table's columns. They depend on no target, so all folds share them.

    `signs` are 1 or −1 for a number whose effect may only rise or only fall. `outputs` counts the scores that
    will be fitted, of which many get coarser curves.
    """

    def __init__(self, features: Features, signs: Array | None = None, outputs: int = 1) -> None:
        X = features.values
        levels = features.levels
        self.signs = np.zeros(X.shape[1]) if signs is None else signs
        numeric = np.flatnonzero(levels == 0).tolist()
        pieces = _piece_count(len(numeric) * outputs)
        found = (_number(column, X[:, column], pieces) for column in numeric)
        self.numbers = [number for number in found if number is not None]
        self.gaps = [column for column in numeric if 0 < np.isnan(X[:, column]).sum() < len(X)]
        self.categories = np.flatnonzero(levels > 1).tolist()
        runs = [(0, -1, 1)]  # The column, the family and the size of each term, after the intercept.
        for number in self.numbers:
            runs += [(number.column, _LINE, 1), (number.column, _CURVE, len(number.cubics) - 1)]
        runs += [(column, _GAP, 1) for column in self.gaps]
        runs += [(column, _CATEGORY, levels[column]) for column in self.categories]
        columns, families, sizes = np.array([run for run in runs if run[2]]).T
        self.sources = columns[1:]
        owners = np.arange(-1, len(self.sources)).repeat(sizes)
        self.terms = RidgeTerms(owners, np.zeros(len(owners)), families[1:], _POOLING)
        self.design = self._design(X, levels)
        self.blocks = self._blocks(max(_SMALLEST_BLOCK, int(_BLOCK / max(outputs - 1, 1) ** 0.5)))

    def fit(self, risks: Sequence[Risk], tolerance: float = 1e-4) -> AdditiveFit:
        """Fit each risk, with smoothnesses of its own. The function has the outputs of all, in their order.

        A row without weight gets a score, and its target changes nothing.
        """
        outputs = sum(risk.outputs for risk in risks)
        if self.signs.any() and outputs > 1:
            check_one_score(max(outputs, 3))
        fits, certificates, edfs = zip(
            *parallel_map(lambda risk: self._fit_one(risk, tolerance), risks), strict=True
        )
        theta = np.column_stack([fit.coefficients for fit in fits])
        scores = np.column_stack([fit.scores for fit in fits])
        edf = np.bincount(self.sources, np.sum(edfs, axis=0), len(self.signs))
        return AdditiveFit(self._function(theta), worst(certificates), scores, edf)

    def _fit_one(self, risk: Risk, tolerance: float) -> tuple[Fit, Certificate, Array]:
        search = SmoothnessSearch(self.design, risk, self.terms, _known_dispersion(risk), blocks=self.blocks)
        found = search.run(_EFFORT, tolerance / _TIGHTER)
        problem = self._with_signs(found.problem)
        fit = found.fit
        certificate = certify(problem, fit, tolerance)
        if certificate.status == "stopped":
            fit, certificate = solve(problem, Stop(tolerance), fit, polish=False)
        return fit, replace(certificate, assumes=ASSUMES), found.edf

    def _with_signs(self, problem: Problem) -> Problem:
        """Every function of a monotone column rises, so a sign is a bound on each of its coefficients."""
        by_term = self.signs[self.sources] * (self.terms.families <= _CURVE)
        signs = np.append(by_term, 0)[self.terms.owners]
        limits = np.column_stack([np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)])
        ridges = problem.regularizer.curvature
        return replace(problem, regularizer=bounded(np.zeros(len(ridges)), ridges, limits))

    def _design(self, X: Array, levels: Array) -> AdditiveDesign:
        from riskmin._loops.cubics import locate

        count = len(self.numbers)
        width = max((len(number.cubics) for number in self.numbers), default=1)
        cubics = np.zeros((count, width, max((len(number.knots) for number in self.numbers), default=1), 4))
        pieces = np.empty((count, len(X)), np.uint8)
        places = np.empty((count, len(X)))
        columns = [np.zeros(1, int)]
        for at, number in enumerate(self.numbers):
            locate(np.array(X[:, number.column], float), number.knots, pieces[at], places[at])
            cubics[at, : len(number.cubics), : len(number.knots) - 1] = number.cubics
            columns.append(1 + at * width + np.arange(len(number.cubics)))
        parts = [_indicators(np.where(np.isnan(X[:, column]), 0, -1), 1) for column in self.gaps]
        parts += [_indicators(X[:, column], levels[column]) for column in self.categories]
        indicators = sparse.hstack([sparse.csr_array((len(X), 0)), *parts], format="csr")
        chosen = np.concatenate([*columns, 1 + count * width + np.arange(indicators.shape[1])])
        design = AdditiveDesign(pieces, places, cubics, indicators, chosen, np.zeros(len(chosen)))
        # A gap takes each function's mean, so that without evidence it is a typical value and not the least.
        means = design.transposed(np.full(len(X), 1 / len(X)))
        for at, number in enumerate(self.numbers):
            own = np.searchsorted(chosen, columns[at + 1])
            means[own] /= np.mean(pieces[at] < len(number.knots) - 1)
            cubics[at, : len(own), len(number.knots) - 1, 0] = means[own]
        means[0] = 0.0
        return replace(design, center=means)

    def _blocks(self, side: int) -> HessianBlocks:
        """Put small terms together in dense blocks, each column whole."""
        owners = self.terms.owners
        families = self.terms.families
        members = np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1)[1:]
        dense = [np.zeros(1, int)]
        large = []
        for term in np.argsort(self.sources, kind="stable"):
            if families[term] == _CATEGORY and len(members[term]) > min(side, _MOST_DENSE_LEVELS):
                large.append(members[term])
            elif len(dense[-1]) + len(members[term]) > side and families[term] != _CURVE:
                dense.append(members[term])
            else:
                dense[-1] = np.union1d(dense[-1], members[term])
        sample, copies = self._sample(np.sort(np.concatenate(dense)))
        sampled = self.design.take(sample)
        designs: list[Design] = [DenseDesign(sampled.select(each).dense(), True) for each in dense]
        designs += [SparseDesign(self.design.select(each).chosen_indicators(), True) for each in large]
        return HessianBlocks(
            dense + large, designs, [False] * len(dense) + [True] * len(large), sample, copies
        )

    def _sample(self, columns: Array) -> tuple[Array, Array]:
        """Return rows for the Hessians of these columns, and one over the chance that each had."""
        count = self.design.shape[0]
        wanted = min(_SAMPLE_ROWS, max(_FEWEST_SAMPLED, _SAMPLE_VALUES // len(columns)))
        chances = np.full(count, wanted / count)
        indicators = self.design.select(columns).chosen_indicators()
        if wanted < count and indicators.nnz:
            rarities = _ROWS_A_LEVEL / np.maximum(indicators.sum(axis=0), 1)
            needed = (indicators * rarities).max(axis=1).toarray().ravel()
            chances = np.maximum(chances, needed * min(1.0, wanted / np.minimum(needed, 1).sum()))
        rows = np.flatnonzero(np.random.default_rng(0).random(count) < chances)
        return rows, 1 / np.minimum(chances[rows], 1)

    def _function(self, theta: Array) -> Additive:
        owners = self.terms.owners
        sources = np.append(self.sources, -1)[owners]
        families = np.append(self.terms.families, -1)[owners]
        curves = {}
        for at, number in enumerate(self.numbers):
            own = theta[(sources == number.column) & (families <= _CURVE)]
            cubics = np.einsum("fkp,fo->kpo", self.design.cubics[at, : len(own), : len(number.knots)], own)
            pieces = cubics[:-1]
            if self.signs[number.column]:
                pieces = _exactly_level(pieces)
            curves[number.column] = CubicEffect(number.column, number.knots, pieces, cubics[-1, 0])
        for column in self.gaps:
            effect = theta[(sources == column) & (families == _GAP)][0]
            flat = CubicEffect(
                column, np.array([0.0, 1.0]), np.zeros((1, 4, len(effect))), np.zeros(len(effect))
            )
            curve = curves.get(column, flat)
            curves[column] = replace(curve, gap=curve.gap + effect)
        categories = tuple(LevelEffects(column, theta[sources == column]) for column in self.categories)
        center = self.design.center
        means = [
            center[sources == column] @ theta[sources == column] for column in (*curves, *self.categories)
        ]
        intercepts = theta[0] - center @ theta
        return Additive(
            tuple(curves.values()), categories, intercepts, np.reshape(means, (-1, len(intercepts)))
        )


def fit_additive(
    features: Features, risks: Sequence[Risk], signs: Array | None = None, tolerance: float = 1e-4
) -> AdditiveFit:
    """Fit a table once. Folds share an `AdditiveTable`, and each calls its `fit`."""
    return AdditiveTable(features, signs, sum(risk.outputs for risk in risks)).fit(risks, tolerance)


def _known_dispersion(risk: Risk) -> float | None:
    """Classes and events fix their own variance. Unequal weights are worth fewer rows (Kish 1965)."""
    if not (risk.loss.has_probabilities or risk.loss.head is HeadKind.HAZARD):
        return None
    return float(risk.total_weight * (risk.weights @ risk.weights) / risk.weights.sum())


def _exactly_level(cubics: Array) -> Array:
    """Clear the rounding from a monotone curve's level pieces, along which it could go the wrong way."""
    rises = cubics[:, 1:].sum(axis=1)
    moves = np.abs(rises) > _ROUNDING * np.abs(rises).sum(axis=0)
    cleared = cubics * moves[:, None]
    cleared[:, 0] = np.cumsum(np.vstack([cubics[0, 0], (rises * moves)[:-1]]), axis=0)
    return np.asarray(cleared)


def _piece_count(curves: int) -> int:
    if curves > MOST_CURVES:
        return 0
    if curves > _COARSE:
        return 1
    return min(max(_COEFFICIENTS // max(curves, 1) - 3, _FEWEST_PIECES), _MOST_PIECES)


def _indicators(codes: Array, count: int) -> Matrix:
    known = codes >= 0
    starts = np.append(0, np.cumsum(known))
    return sparse.csr_array((np.ones(starts[-1]), codes[known].astype(np.int32), starts), (len(codes), count))


def _number(column: int, x: Array, pieces: int) -> _Number | None:
    """Return the functions of a column that varies. All of them rise."""
    x = x[np.isfinite(x)]
    if not len(x) or x.min() == x.max():
        return None
    some = np.sort(np.concatenate([x[:: len(x) // _KNOT_ROWS + 1], [x.min(), x.max()]]).astype(float))
    low, high = np.quantile(some, [_TAIL, 1 - _TAIL])
    if low < high:
        some = np.clip(some, low - _FENCE * (high - low), high + _FENCE * (high - low))
    knots = np.unique(some[np.linspace(0, len(some) - 1, max(pieces, 1) + 1).astype(int)])
    if len(knots) <= pieces // 2:  # Most rows share one value, and the others need knots too.
        distinct = np.unique(some)
        knots = np.union1d(knots, distinct[np.linspace(0, len(distinct) - 1, pieces // 2 + 1).astype(int)])
    span = knots[-1] - knots[0]
    scaled = (knots - knots[0]) / span
    line = np.zeros((1, len(knots) - 1, 4))
    line[0, :, 0] = scaled[:-1]
    line[0, :, 1] = np.diff(scaled)
    line /= np.std((some - knots[0]) / span)
    if not pieces or np.isin(some, knots[[0, -1]]).all():
        return _Number(column, knots, line)
    return _Number(column, knots, np.concatenate([line, _ramps(scaled)]))


def _ramps(knots: Array) -> Array:
    """Return the sums of the last so many B-splines, each of which rises from 0 to 1."""
    count = len(knots) + 2
    coefficients = np.tri(count, count - 1, -1)
    splines = BSpline(np.pad(knots, 3, mode="edge"), coefficients, 3)
    widths = np.diff(knots)[:, None]
    powers = [splines(knots[:-1], order) * widths**order / special.factorial(order) for order in range(4)]
    return np.transpose(powers, (2, 1, 0))
