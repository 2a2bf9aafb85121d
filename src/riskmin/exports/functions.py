"""From features to a function's scores, with one rule for each kind of function."""

import functools

import numpy as np

from riskmin._types import Array
from riskmin.additive.function import Additive
from riskmin.errors import RiskminError
from riskmin.exports.forests import forest_sum
from riskmin.exports.kernels import kernel_product
from riskmin.exports.nodes import Node, at_least, at_most, curve, each, find, mapped, singles, take, total
from riskmin.hypotheses.spline import ColumnBasis
from riskmin.io.privacy import without_kernels
from riskmin.model import Function
from riskmin.model.combinations import Composition, Sum
from riskmin.model.expansions import KernelExpansion, LinearFunction, SplineFunction
from riskmin.model.indicators import IndicatorFunction
from riskmin.model.maps import SOFTNESS, FromLogScales, FromProbabilities
from riskmin.model.recall import Recall
from riskmin.trees.forest import Forest


@functools.singledispatch
def scores_of(function: Function, features: list[Node], for_sql: bool) -> Node:
    """Return a column for each output. `features` are blocks of columns, side by side."""
    raise RiskminError(f"Cannot export a {type(function).__name__}, which has no rule: predict in Python.")


def _with_intercepts(terms: list[Node], intercepts: Array, features: list[Node]) -> Node:
    """A constant still needs a column, to know how many rows there are."""
    blank = each("gap", features[0][0]) @ np.zeros((1, len(intercepts)))
    return total([intercepts, *(terms or [blank])])


@scores_of.register
def _linear(function: LinearFunction, features: list[Node], for_sql: bool) -> Node:
    by_block = np.split(function.coefficients, np.cumsum([block.width for block in features]))
    terms = [block @ own for block, own in zip(features, by_block, strict=False) if own.any()]
    return _with_intercepts(terms, function.intercepts, features)


@scores_of.register
def _splines(function: SplineFunction, features: list[Node], for_sql: bool) -> Node:
    columns = singles(features)
    parts = function.basis.parts
    by_part = np.split(function.coefficients, np.cumsum([part.values.shape[1] for part in parts]))
    terms = [
        curve(columns[part.column], functools.partial(_spline, part, own), part.knots, part.degree)
        for part, own in zip(parts, by_part, strict=False)
        if own.any()
    ]
    return _with_intercepts(terms, function.intercepts, features)


@scores_of.register
def _additive(function: Additive, features: list[Node], for_sql: bool) -> Node:
    columns = singles(features)
    terms = [mapped(columns[levels.column], levels.effect) for levels in function.categories]
    for cubic in function.curves:
        x = columns[cubic.column]
        (low, high) = cubic.knots[[0, -1]]
        if x.operation == "take":
            terms.append(mapped(x, cubic.effect))
            continue
        # The clip keeps a huge number from multiplying the rounding of a slope of 0.
        terms.append(curve(at_most(at_least(each("fill", x, low), low), high), cubic.effect, cubic.knots, 3))
        terms.append(each("gap", x) * (cubic.gap - cubic.cubics[0, 0]))
    return _with_intercepts(terms, function.intercepts, features)


def _spline(part: ColumnBasis, coefficients: Array, x: Array) -> Array:
    return np.asarray(part.evaluate(np.broadcast_to(x[:, None], (len(x), part.column + 1))) @ coefficients)


@scores_of.register
def _kernel_expansion(function: KernelExpansion, features: list[Node], for_sql: bool) -> Node:
    if for_sql:
        raise RiskminError(
            f"Cannot export the {function.basis.kernel.name!r} kernel to SQL, which takes lines, splines and "
            "trees: export it to .onnx, or fit one of those. An automatic model does without kernels under "
            f"{without_kernels()}."
        )
    terms = [kernel_product(function, features)] if function.coefficients.shape[0] else []
    return _with_intercepts(terms, function.intercepts, features)


@scores_of.register
def _forest(function: Forest, features: list[Node], for_sql: bool) -> Node:
    terms = [forest_sum(function, features)] if len(function.splits) else []
    return _with_intercepts(terms, function.intercepts, features)


@scores_of.register
def _recall(function: Recall, features: list[Node], for_sql: bool) -> Node:
    prints = function.fingerprints
    limits = zip(singles(features), prints.lows, prints.highs, prints.gaps, prints.scales, strict=True)
    key = total(
        each("floor", (at_most(at_least(each("fill", x, gap), low), high) - low) * scale)
        for x, low, high, gap, scale in limits
    )
    return take(find(key, function.keys.astype(np.int64)), np.pad(function.effects, [(1, 0), (0, 0)]))


@scores_of.register
def _on_indicators(function: IndicatorFunction, features: list[Node], for_sql: bool) -> Node:
    indicators = function.indicators
    inner = function.function
    columns = singles(features)
    numbers = zip(indicators.numbers, indicators.means, indicators.spreads, strict=True)
    blocks = [(each("fill", columns[at], mean) - mean) * (1 / spread) for at, mean, spread in numbers]
    blocks += [each("gap", columns[at]) for at in indicators.gapped]
    sizes = indicators.levels[indicators.categories]
    if isinstance(inner, LinearFunction):
        # A table of indicators would grow as the square of the levels, and one of their effects does not.
        of_blocks, *tables, _ = np.split(inner.coefficients, np.cumsum([len(blocks), *sizes]))
        outputs = np.eye(len(inner.intercepts))
        inner = LinearFunction(np.vstack([of_blocks, *[outputs] * len(tables)]), inner.intercepts)
    else:
        tables = [np.eye(size) for size in sizes]
    for at, table in zip(indicators.categories, tables, strict=True):
        blocks.append(mapped(columns[at], functools.partial(_of_level, table)))
    return scores_of(inner, blocks, for_sql)


def _of_level(table: Array, codes: Array) -> Array:
    return np.where(codes[:, None] >= 0, table[codes.astype(int)], 0.0)


@scores_of.register
def _sum(function: Sum, features: list[Node], for_sql: bool) -> Node:
    parts = zip(function.parts, function.weights, strict=True)
    return total(
        [function.intercepts, *(scores_of(part, features, for_sql) * weight for part, weight in parts)]
    )


@scores_of.register
def _composition(function: Composition, features: list[Node], for_sql: bool) -> Node:
    passed = singles(features)[: function.width]
    return scores_of(function.outer, [*passed, scores_of(function.inner, features, for_sql)], for_sql)


@scores_of.register
def _from_log_scales(function: FromLogScales, features: list[Node], for_sql: bool) -> Node:
    scales = function.scales
    own, *logarithms = singles([scores_of(function.function, features, for_sql)])
    predictions = [own]
    for score, shift, factor in zip(logarithms, scales.shifts, scales.factors, strict=True):
        predictions.append(each("exp", at_most(score, np.log(scales.highest + shift))) * factor - shift)
    return total(
        prediction * weight for prediction, weight in zip(predictions, function.weights, strict=True)
    )


@scores_of.register
def _from_probabilities(function: FromProbabilities, features: list[Node], for_sql: bool) -> Node:
    probabilities = scores_of(function.function, features, for_sql)
    log_odds = _arcsinh(probabilities / SOFTNESS) - _arcsinh(each("sub", 1, probabilities) / SOFTNESS)
    return total([probabilities * function.weights[0], log_odds * function.weights[1]])


def _arcsinh(x: Node) -> Node:
    return each("log", x + each("sqrt", x * x + 1))
