"""What a solver may ask of the rows. Every answer is a sum over them, so partitions answer on their own.

A question names some coefficient vectors, is handed their scores on a tile of rows, and returns an
`Answer`. One matrix product makes the scores of all questions, and another their gradients.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.losses.box import BoxRisk
from riskmin.losses.risk import Risk

MOVED = 0.1  # A change of score that no step near a finite optimum makes.
_ROWS_NAMED = 100


class Tile(NamedTuple):
    """Some rows as one subproblem sees them. Those that it does not train on have weight 0."""

    design: Design
    risk: Risk
    positions: Array


class Answer(NamedTuple):
    """Sums over rows. A question gives `gradients` by row, and its asker gets them multiplied by Xᵀ."""

    numbers: Array
    gradients: Array
    hessian: Array | None = None
    positions: list[int] | None = None


@dataclass(frozen=True)
class PassQuestion:
    """About subproblem `part` on the rows of the folds `training`, with its kinks rounded over `width`."""

    training: tuple[int, ...]
    part: int
    vectors: Array
    width: float

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        raise NotImplementedError

    def _rounded(self, risk: Risk) -> Risk:
        if not (isinstance(risk, BoxRisk) and self.width):
            return risk
        return risk.smoothed(self.width, (risk.box.low + risk.box.high) / 2)


@dataclass(frozen=True)
class Slopes(PassQuestion):
    """The risk and its derivatives at the first vector, and the slope along the second at `lengths` from it.

    The numbers are the risk, the risk without rounding, the rounding's share of the duality gap, the
    curvature, and the slopes. With rounding, a second gradient is minus its rate in the width.
    """

    hessian: bool
    lengths: tuple[float, ...] = ()

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        risk = tile.risk
        rounded = self._rounded(tile.risk)
        value, slopes, curvature = rounded.evaluate(scores[0])
        numbers = [value, value, 0.0, curvature.typical]
        gradients = [risk.weighted(slopes)]
        if isinstance(risk, BoxRisk) and self.width:
            numbers[1:3] = risk.value(scores[0]), risk.slack(scores[0], slopes)
            gradients.append(curvature.apply(slopes - (risk.box.low + risk.box.high) / 2))
        if self.lengths:
            change = risk.weighted(scores[1])
            numbers += [
                float(np.vdot(rounded.slopes(scores[0] + each * scores[1]), change)) for each in self.lengths
            ]
        wanted = self.hessian and curvature.typical
        hessian = curvature.hessian(tile.design, np.arange(self.vectors[0].size)) if wanted else None
        return Answer(np.array(numbers), np.array(gradients), hessian)


@dataclass(frozen=True)
class DualQuestion(PassQuestion):
    """The dual point u: the slopes at the first vector, less the second's scores times each row's room.

    The numbers are the true risk, Σ s·u², whether the conjugate is unknown, and the risk's share of the gap
    at u times each of `factors`. The gradient is that of u, and the Hessian that of the room in `free`.
    """

    free: Array
    factors: tuple[float, ...]

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        risk = tile.risk
        point = risk.dual_point(scores[0], self._rounded(risk).slopes(scores[0]) if self.width else None)
        point.move(room := point.room(), scores[1])
        weighted = risk.weighted(point.slopes)
        slacks = [point.slack(factor) for factor in self.factors]
        numbers = [point.at.value, np.vdot(weighted, point.slopes), not point.proves, *slacks]
        hessian = room.hessian(tile.design, self.free) if len(self.free) and room.typical else None
        return Answer(np.array(numbers), weighted[None], hessian)


@dataclass(frozen=True)
class Movers(PassQuestion):
    """The number of rows whose odds the vector changes by much, and the first of them."""

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        change = np.abs(scores[0]) if scores[0].ndim == 1 else np.ptp(scores[0], axis=1)
        moved = tile.positions[(change > MOVED) & (tile.risk.weights > 0)]
        return Answer(
            np.array([len(moved)]), np.zeros((0, *scores[0].shape)), None, moved[:_ROWS_NAMED].tolist()
        )


@dataclass(frozen=True)
class Products(PassQuestion):
    """The Gram matrix of some columns."""

    columns: Array

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        gram = tile.design.select(self.columns).gram(tile.risk.weights) if tile.risk.weights.any() else None
        return Answer(np.zeros(0), np.zeros((0, *scores[0].shape)), gram)
