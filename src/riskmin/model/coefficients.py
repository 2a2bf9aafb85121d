"""A linear model's coefficients by name, in the units of the user's columns."""

from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from riskmin._types import Array
from riskmin.data.features import Indicators
from riskmin.model.expansions import LinearFunction
from riskmin.model.indicators import IndicatorFunction
from riskmin.model.model import Model

if TYPE_CHECKING:
    from riskmin.tables.coding import Coding


class Coefficients(NamedTuple):
    """`values` and `standardized` have a row for each of `names`, and a column for each of `outputs`."""

    names: list[str]
    outputs: list[str]
    values: Array
    standardized: Array
    intercepts: Array

    def table(self) -> dict[str, Array]:
        """Return columns for a data frame, with one output's coefficients after another's."""
        table = {
            "name": np.tile(np.array(self.names, dtype=object), len(self.outputs)),
            "coefficient": self.values.T.flatten(),
            "standardized": self.standardized.T.flatten(),
        }
        if len(self.outputs) > 1:
            table["output"] = np.repeat(np.array(self.outputs, dtype=object), len(self.names))
        return table

    def largest(self, most: int) -> list[tuple[int, int]]:
        """Return the row and the column of the largest standardized coefficients that are not 0."""
        order = np.argsort(-np.abs(self.standardized.T.ravel()), kind="stable")[:most]
        places = (divmod(at, len(self.names)) for at in order.tolist())
        return [(row, column) for column, row in places if self.values[row, column]]


def coefficients_of(model: Model) -> Coefficients | None:
    """Return the coefficients of a linear model, and None for any other."""
    function = model.function
    if isinstance(function, LinearFunction):
        assert function.spreads is not None
        names = model.encoder.feature_names()
        standardized = function.coefficients * function.spreads[:, None]
        outputs = _output_names(model, function)
        return Coefficients(names, outputs, function.coefficients, standardized, function.intercepts)
    if isinstance(function, IndicatorFunction) and isinstance(function.function, LinearFunction):
        return _of_indicators(model, function.indicators, function.function)
    return None


def _output_names(model: Model, line: LinearFunction) -> list[str]:
    count = line.coefficients.shape[1]
    if count == 1:
        return [""]
    labels = range(count) if model.classes is None else model.classes.tolist()
    return model.head.output_names(labels)


def _of_indicators(model: Model, indicators: Indicators, line: LinearFunction) -> Coefficients:
    """Undo the standardization of the numbers, and let each text's words take the place of its scores."""
    coding = cast("Coding", model.encoder)
    features = coding.feature_names()
    names = [features[at] for at in indicators.numbers]
    names += [f"{features[at]} (missing)" for at in indicators.gapped]
    names += [label for at in indicators.categories for label in coding.labels(at)]

    numbers = len(indicators.means)
    values = line.coefficients.copy()
    values[:numbers] /= indicators.spreads[:, None]
    intercepts = line.intercepts - indicators.means @ values[:numbers]

    of_text = indicators.sources >= coding.value_count
    words, by_word = coding.word_coefficients(values[of_text])
    return Coefficients(
        [name for name, hidden in zip(names, of_text, strict=True) if not hidden] + words,
        _output_names(model, line),
        np.vstack([values[~of_text], by_word]),
        np.vstack([line.coefficients[~of_text], by_word]),
        intercepts,
    )
