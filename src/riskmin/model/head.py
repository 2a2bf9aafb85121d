"""What scores mean. A head turns them into predictions, and says which targets each of them was fitted to.

Its methods take *raw* scores, with a column for each output and with any offset added. So they serve the
held-out scores inside a search as well as those of a finished model.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError, setting
from riskmin.losses import Loss
from riskmin.model.function import Function


@dataclass(frozen=True)
class Head(ABC):
    """The base of all heads. Targets are numbers, or positions in `classes`."""

    loss: Loss

    @property
    def classes(self) -> Array | None:
        return None

    @property
    def has_probabilities(self) -> bool:
        return False

    @property
    @abstractmethod
    def scale(self) -> str:
        """What to call the score that is `explained`."""

    def count(self, y: Array) -> int:
        """Return the number of subproblems that these targets make."""
        return 1

    def part(self, y: Array, index: int) -> tuple[Array, Array | None]:
        """Return a subproblem's target for every row, and the rows that belong to it if not all do."""
        return y, None

    def output_names(self, labels: Sequence[object]) -> list[str]:
        """Name each output, given a label for each class or column of y."""
        return list(map(str, labels))

    def raw(self, scores: Array, X: Matrix) -> Array:
        """Return the raw scores, before any offset, of the features X, to which a function gave `scores`."""
        return scores

    def explained(self, function: Function) -> Function:
        """Return the function whose scores are shared among the columns as reasons."""
        return function

    def score(self, raw: Array) -> Array:
        """Return one score a row, or one for each of several targets or of over two classes."""
        return self.loss._score(raw)

    def label(self, raw: Array) -> Array:
        """Return the predicted numbers, or the positions of the predicted classes."""
        return self.loss.predict(self.score(raw))

    def proba(self, raw: Array) -> Array:
        """Return each class's probability."""
        raise RiskminError(
            f"The {self.loss.name!r} loss gives no probabilities: use {setting('loss', 'logistic')}."
        )

    def losses(self, raw: Array, y: Array) -> Array:
        """Return each row's training loss, averaged over the subproblems that it belongs to."""
        return self.loss.value(self.part(y, 0)[0], raw)


class Answers(NamedTuple):
    """What a head says about some rows, whose `raw` scores need be computed only once."""

    head: Head
    raw: Array

    @property
    def classes(self) -> Array | None:
        return self.head.classes

    @property
    def has_probabilities(self) -> bool:
        return self.head.has_probabilities

    def score(self) -> Array:
        return self.head.score(self.raw)

    def label(self) -> Array:
        return self.head.label(self.raw)

    def prediction(self) -> Array:
        """Return the predicted numbers, or the classes themselves."""
        if self.classes is None:
            return self.label()
        return self.classes.take(self.label())

    def proba(self) -> Array:
        return self.head.proba(self.raw)

    def loss(self, y: Array) -> Array:
        return self.head.losses(self.raw, y)
