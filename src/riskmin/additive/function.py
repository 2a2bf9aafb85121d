"""A fitted additive model as plain data. Each effect has a value for every output."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskmin._types import Array
from riskmin.model.function import AdditiveTerms, Function

_WORK_AN_EFFECT = 20  # A search among the knots and a cubic, in multiplications.
_FEW_ROWS = 8  # For so few, the calls cost more than the arithmetic, and all curves are taken at once.


@dataclass(frozen=True)
class CubicEffect:
    """The effect of a number: a cubic between every two knots, flat beyond them, and `gap` for NaN.

    `cubics` is pieces × 4 × outputs, for the powers 0 to 3 of the place in the piece, from 0 to 1.
    """

    column: int
    knots: Array
    cubics: Array
    gap: Array

    def effect(self, x: Array) -> Array:
        piece = np.searchsorted(self.knots[1:-1], x, side="right")
        place = np.clip((x - self.knots[piece]) / np.diff(self.knots)[piece], 0, 1)[:, None]
        return _cubic_at(self.cubics[piece], place, self.gap)


class _AllCurves:
    """Several `CubicEffect`s in arrays of one size, padded with knots at infinity."""

    def __init__(self, curves: tuple[CubicEffect, ...]) -> None:
        most = max(len(curve.knots) for curve in curves)
        self.columns = np.array([curve.column for curve in curves])
        self.gaps = np.array([curve.gap for curve in curves])
        self.last_pieces = np.array([len(curve.cubics) - 1 for curve in curves])
        self.knots = np.full((len(curves), most), np.inf)
        self.cubics = np.zeros((len(curves), most - 1, *curves[0].cubics.shape[1:]))
        for at, curve in enumerate(curves):
            self.knots[at, : len(curve.knots)] = curve.knots
            self.cubics[at, : len(curve.cubics)] = curve.cubics

    def effects(self, X: Array) -> Array:
        """Return them by row, curve and output."""
        x = X[:, self.columns]
        curve = np.arange(len(self.columns))
        piece = np.minimum((self.knots[:, 1:] <= x[:, :, None]).sum(axis=2), self.last_pieces)
        start = self.knots[curve, piece]
        place = np.clip((x - start) / (self.knots[curve, piece + 1] - start), 0, 1)
        return _cubic_at(self.cubics[curve, piece], place[:, :, None], self.gaps)


def _cubic_at(cubics: Array, place: Array, gap: Array) -> Array:
    constant, linear, square, cube = np.moveaxis(cubics, -2, 0)
    return np.where(np.isnan(place), gap, constant + place * (linear + place * (square + place * cube)))


@dataclass(frozen=True)
class LevelEffects:
    """The effect of a category, as levels × outputs. The code −1, of a new level, has none."""

    column: int
    effects: Array

    def effect(self, codes: Array) -> Array:
        known = codes >= 0
        return np.where(known[:, None], self.effects[np.where(known, codes, 0).astype(np.intp)], 0.0)


@dataclass(frozen=True)
class Additive(Function):
    """The intercepts plus an effect of each column that has one.

    `means` are those of the effects over the training rows, as effects × outputs.
    """

    curves: tuple[CubicEffect, ...]
    categories: tuple[LevelEffects, ...]
    intercepts: Array
    means: Array

    @property
    def effects(self) -> tuple[CubicEffect | LevelEffects, ...]:
        return self.curves + self.categories

    def scores(self, X: Array) -> Array:
        """Return rows × outputs, for numbers with NaN gaps and codes."""
        scores = np.tile(self.intercepts, (len(X), 1))
        terms = self.effects
        if self.curves and len(X) <= _FEW_ROWS:
            for effect in self._all_curves.effects(X).swapaxes(0, 1):
                scores += effect
            terms = self.categories
        for term in terms:
            scores += term.effect(X[:, term.column])
        return scores

    @cached_property
    def _all_curves(self) -> _AllCurves:
        return _AllCurves(self.curves)

    def terms(self) -> AdditiveTerms:
        """Each output of each effect is a term, with the coefficient 1 for that output."""
        outputs = len(self.intercepts)
        sources = np.array([term.column for term in self.effects], int).repeat(outputs)
        coefficients = np.tile(np.eye(outputs), (len(self.effects), 1))
        return AdditiveTerms(self._expand, coefficients, self.intercepts, sources, self.means.ravel())

    def work(self, width: int) -> float:
        return _WORK_AN_EFFECT * len(self.effects) * len(self.intercepts)

    def _expand(self, X: Array) -> Array:
        return np.hstack([np.zeros((len(X), 0)), *(term.effect(X[:, term.column]) for term in self.effects)])
