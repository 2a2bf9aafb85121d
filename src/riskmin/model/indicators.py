"""Functions that take no gaps and no codes of categories, behind a one-hot encoding that removes both."""

from dataclasses import dataclass, replace

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.data.features import Indicators
from riskmin.model.expansions import LinearFunction
from riskmin.model.function import AdditiveTerms, Function, in_blocks

_BLOCK_CELLS = 2**23


@dataclass(frozen=True)
class IndicatorFunction(Function):
    """A `function` of the `indicators` of features that have gaps and codes."""

    indicators: Indicators
    function: Function

    def scores(self, X: Array) -> Array:
        def of_block(block: Array) -> Array:
            return self.function.scores(self.indicators.matrix(block))

        return in_blocks(of_block, X, max(1, _BLOCK_CELLS // X.shape[1]))

    def terms(self) -> AdditiveTerms | None:
        if (inner := self.function.terms()) is None:
            return None
        return inner._replace(
            expand=lambda X: inner.expand(self.indicators.matrix(X)),
            sources=self.indicators.sources[inner.sources],
        )

    def work(self, width: int) -> float:
        return self.function.work(len(self.indicators.sources))

    def is_quick(self, X: Matrix) -> bool:
        return self.function.is_quick(X)

    @property
    def holds_rows(self) -> bool:
        return self.function.holds_rows


def without_words(
    indicators: Indicators, line: LinearFunction, texts: int
) -> tuple[IndicatorFunction, Array | None]:
    """Split a `line` on indicators and then words. Return it on text scores, and the words' coefficients.

    The scores of the `texts` are further numbers, after all other features. Each adds to its own output.
    """
    if not texts:
        return IndicatorFunction(indicators, line), None
    outputs = len(line.intercepts)
    added = texts * outputs
    numbers, others, words = np.split(line.coefficients, [len(indicators.means), len(indicators.sources)])
    widened = Indicators(
        np.append(indicators.levels, np.zeros(added, int)),
        np.append(indicators.means, np.zeros(added)),
        np.append(indicators.spreads, np.ones(added)),
        indicators.gapped,
    )
    coefficients = np.vstack([numbers, np.tile(np.eye(outputs), (texts, 1)), others])
    return IndicatorFunction(widened, replace(line, coefficients=coefficients)), words
