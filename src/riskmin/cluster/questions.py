"""What a solver may ask of the rows. Every answer is a sum over them, so partitions answer on their own.

A question names some coefficient vectors, is handed their scores on a tile of rows, and returns an
`Answer`. One matrix product makes the scores of all questions, and another their gradients.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import Design
from riskmin.losses import Box, Local, Loss
from riskmin.problem.curvature import Curvature

MOVED = 0.1  # A change of score that no step near a finite optimum makes.
_ROWS_NAMED = 100


class Tile(NamedTuple):
    """Some rows as one subproblem sees them. Those that it does not train on have weight 0."""

    design: Design
    loss: Loss
    y: Array
    weights: Array
    positions: Array
    box: Box | None

    def weighted(self, values: Array) -> Array:
        return np.asarray((values.T * self.weights).T)

    def total(self, values: Array) -> float:
        """Return a weighted sum to which rows without weight add nothing, even if they are infinite."""
        return float(self.weights @ np.where(self.weights > 0, values, 0))


class Answer(NamedTuple):
    """Sums over rows. A question gives `pulls` by row, and its asker gets them multiplied by Xᵀ."""

    numbers: Array
    pulls: Array
    hessian: Array | None = None
    positions: list[int] | None = None


@dataclass(frozen=True)
class Question:
    """About subproblem `part` on the rows of the folds `training`, with its kinks rounded over `width`."""

    training: tuple[int, ...]
    part: int
    vectors: Array
    width: float

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        raise NotImplementedError

    def _rounded(self, tile: Tile) -> Box | None:
        box = tile.box
        return box.smoothed(self.width, (box.low + box.high) / 2) if box is not None and self.width else box

    def _local(self, tile: Tile, box: Box | None, scores: Array) -> Local:
        return tile.loss._evaluate(tile.y, scores) if box is None else box.evaluate(scores)


@dataclass(frozen=True)
class Slopes(Question):
    """The risk and its derivatives at the first vector, and the slope along the second at `offsets` from it.

    The numbers are the risk, the risk without rounding, the rounding's share of the duality gap, the
    curvature, and the slopes. The pulls are the gradient and, with rounding, minus its rate in the width.
    """

    hessian: bool
    offsets: tuple[float, ...] = ()

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        box = self._rounded(tile)
        local = self._local(tile, box, scores[0])
        risk, pulls = float(tile.weights @ local.values), [tile.weighted(local.gradient)]
        numbers: list[Any] = [risk, risk, 0.0, float(np.mean(tile.weights @ local.curvature))]
        if tile.box is not None and self.width:
            numbers[1] = tile.weights @ tile.box.evaluate(scores[0]).values
            numbers[2] = tile.weights @ tile.box.slack(scores[0], local.gradient)
            pulls.append(
                tile.weights * local.curvature * (local.gradient - (tile.box.low + tile.box.high) / 2)
            )
        if self.offsets:
            change = tile.weighted(scores[1])
            for offset in self.offsets:
                numbers.append(
                    np.vdot(self._local(tile, box, scores[0] + offset * scores[1]).gradient, change)
                )
        hessian = None
        if self.hessian and (tile.weights @ local.curvature).any():
            hessian = Curvature(tile.weights, local.curvature).hessian(
                tile.design, np.arange(self.vectors[0].size)
            )
        return Answer(np.array(numbers), np.array(pulls), hessian)


@dataclass(frozen=True)
class Dual(Question):
    """The dual point u: the slopes at the first vector, less the second's scores times each row's room.

    The numbers are the true risk, Σ s·u², and the loss's share of the gap at u times each of `factors`
    (NaN if the conjugate is unknown). The pull is s·u, and the Hessian is that of the room in `free`.
    """

    free: Array
    factors: tuple[float, ...]

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        box, local = tile.box, self._local(tile, self._rounded(tile), scores[0])
        u, room = local.gradient, local.curvature
        if box is not None:
            room = np.minimum(np.minimum(u - box.low, box.high - u), np.abs(u) if box.epsilon else np.inf)
        metric = Curvature(tile.weights, room)
        u = u - metric.times(scores[1])
        u = u if box is None else np.clip(u, box.low, box.high)
        values = local.values if box is None else box.evaluate(scores[0]).values
        numbers = [tile.total(values), float(np.sum(tile.weighted(u * u)))]
        for factor in self.factors:
            slack = tile.loss._slack(tile.y, scores[0], factor * u)
            numbers.append(np.nan if slack is None else tile.total(np.where(np.isnan(slack), np.inf, slack)))
        movable = len(self.free) and (tile.weights @ room).any()
        hessian = metric.hessian(tile.design, self.free) if movable else None
        return Answer(np.array(numbers), tile.weighted(u)[None], hessian)


@dataclass(frozen=True)
class Movers(Question):
    """The number of rows whose odds the vector changes by much, and the first of them."""

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        change = np.abs(scores[0]) if scores[0].ndim == 1 else np.ptp(scores[0], axis=1)
        moved = tile.positions[(change > MOVED) & (tile.weights > 0)]
        return Answer(
            np.array([len(moved)]), np.zeros((0, *scores[0].shape)), None, moved[:_ROWS_NAMED].tolist()
        )


@dataclass(frozen=True)
class Products(Question):
    """The Gram matrix of some columns."""

    columns: Array

    def answer(self, tile: Tile, scores: list[Array]) -> Answer:
        gram = tile.design.select(self.columns).gram(tile.weights) if tile.weights.any() else None
        return Answer(np.zeros(0), np.zeros((0, *scores[0].shape)), gram)
