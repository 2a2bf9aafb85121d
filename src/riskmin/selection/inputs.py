"""What a fit starts from: the checked rows, and the choices that hold for all of its models."""

from dataclasses import dataclass, replace

from riskmin._types import Array, Matrix
from riskmin.penalties import Penalty
from riskmin.problem import Stop


@dataclass(frozen=True)
class Data:
    """The rows of positive weight, and their `positions` among the `given` rows of the caller."""

    X: Matrix
    y: Array
    weights: Array
    positions: Array
    given: int
    classes: Array | None = None
    names: Array | None = None
    origin: Array | None = None  # A typical target, for `Task`.

    def take(self, rows: Array) -> "Data":
        return replace(
            self, X=self.X[rows], y=self.y[rows], weights=self.weights[rows], positions=self.positions[rows]
        )


@dataclass(frozen=True)
class Settings:
    """The choices that a search holds fixed. `loss` is a loss, its name, or "auto"."""

    loss: object
    penalty: Penalty | None
    standardize: bool
    intercept: bool
    stop: Stop
