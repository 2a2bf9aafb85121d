"""The one way in which a formula's code runs: in the fit, for new rows, and for marginal effects.

It runs node by node, which makes three rules hold in any expression.

- Arithmetic is in float64. Truth values add up, and whole numbers cannot wrap around.
- What the code learns from the fitted rows is kept: a summary such as `age.mean()`, the edges of `qcut`, and
  the state of `scale` or `bs`. New rows reuse it.
- A window sees all rows, before any is dropped. Everything else sees only the rows that count.
"""

import ast
import builtins
import contextlib
import copy
import inspect
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.utils.cast import as_columns

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference import operands
from riskmin.inference.expressions import FUNCTIONS, FactorCode, called, is_window
from riskmin.inference.frames import as_numbers, take, typed

# These take their columns as labels, so 1984 must stay 1984 and True must stay True.
_METHODS_OF_LABELS = {"astype", "map", "replace", "isin"}
_TAKE_LABELS = {"C", "factor", "I", "hashed", "groupby", "to_datetime", *_METHODS_OF_LABELS}
_LOGIC = (ast.BitAnd, ast.BitOr, ast.Invert)
_WHOLE_DIVISION = (ast.FloorDiv, ast.Mod)  # They cannot wrap around, and float64 would round a long code.
_OPAQUE = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.IfExp, ast.JoinedStr)


@dataclass(frozen=True)
class Values:
    """A column, or a frame for a basis. `metadata` is formulaic's, and holds any contrasts."""

    data: Any
    metadata: Any = None

    @property
    def is_category(self) -> bool:
        return bool(isinstance(self.data, pd.Series) and self.data.dtype == "category")

    def take(self, rows: Array) -> "Values":
        return Values(take(self.data, rows), self.metadata)


@dataclass(frozen=True)
class Learned:
    """An expression, and what it has learned from `rows`. Both dicts go by the code of a node."""

    expression: FactorCode
    rows: Array
    summaries: dict[str, Any] = field(default_factory=dict)
    states: dict[str, dict[str, Any]] = field(default_factory=dict)

    def evaluate(self, frame: pd.DataFrame, rows: Array) -> Values:
        """Return the values for some rows of any frame."""
        return _Evaluator(self, frame, rows, learning=False).result()

    def window_gaps(self, frame: pd.DataFrame, rows: Array, learning: bool = False) -> Array:
        """Mark those of the `rows` for which a window finds nothing, such as the first under a lag."""
        run = _Evaluator(self, frame, rows, learning)
        gaps = np.zeros(len(rows), bool)
        with _blaming(self.expression):
            for window in self.expression.windows():
                values = run.value(window)
                if isinstance(values, pd.Series | np.ndarray) and not run.is_summary(values):
                    gaps |= np.asarray(pd.isna(values)).reshape(len(rows), -1).any(axis=1)
        return gaps


def learn(expression: FactorCode, frame: pd.DataFrame, rows: Array) -> tuple[Learned, Values]:
    """Evaluate an expression on the rows of a fit, and keep what it learns from them."""
    learned = Learned(expression, rows)
    return learned, _Evaluator(learned, frame, rows, learning=True).result()


@contextlib.contextmanager
def _blaming(expression: FactorCode) -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # We refuse such values by row.
        try:
            yield
        except Exception as error:  # It is the user's own code.
            own = [name for name in expression.context if name in FUNCTIONS]
            cure = f" {own[0]} is your own here: rename it if you mean the formula's." if own else ""
            reason = str(error).rstrip(".")
            raise RiskminError(f"Cannot work out {expression.label}: {reason}.{cure}") from error


class _Evaluator:
    """One evaluation. A window's run has all rows, and `fitted` is the run that it learns through."""

    def __init__(
        self,
        learned: Learned,
        frame: pd.DataFrame,
        rows: Array,
        learning: bool,
        fitted: "_Evaluator | None" = None,
    ) -> None:
        self.learned = learned
        self.expression = learned.expression
        self.frame = frame
        self.rows = rows
        self.learning = learning
        self.fitted = fitted
        self.names = vars(builtins) | FUNCTIONS | learned.expression.context

    def result(self) -> Values:
        if self.expression.is_column:
            return Values(take(self.frame[self.expression.columns[0]], self.rows))
        with _blaming(self.expression):
            value = self.value(self.expression.tree)
            metadata = value.__formulaic_metadata__ if isinstance(value, FactorValues) else None
            if isinstance(value, dict | pd.DataFrame) or np.ndim(value) > 1:
                parts = as_columns(value).items()
                return Values(
                    pd.DataFrame({key: as_numbers(self._series(each)) for key, each in parts}), metadata
                )
            column = self._series(value)
            if metadata is not None and metadata.kind.value == "categorical":
                column = self._labels(column).astype("category")
            return Values(column, metadata)

    def _series(self, value: Any) -> pd.Series:
        value = value.__wrapped__ if isinstance(value, FactorValues) else value
        if np.isscalar(value):
            value = np.full(len(self.rows), value)
        if np.shape(value) != (len(self.rows),) or self.is_summary(value):
            raise ValueError("it does not give one value for each row")
        return typed(pd.Series(value, copy=False))

    def _labels(self, column: pd.Series) -> pd.Series:
        """Name the levels of C(year - 1900) as whole numbers, though the arithmetic was in floats."""
        from_floats = any(self.frame[name].dtype == float for name in self.expression.columns)
        if column.dtype != float or from_floats or not column.abs().max() < 2**53 or column.mod(1).any():
            return column
        return column.astype("Int64")

    def is_summary(self, value: Any) -> bool:
        """Say whether a value is about the rows together, and not one for each."""
        if isinstance(value, pd.Series | pd.DataFrame):
            return not value.index.equals(pd.RangeIndex(len(self.rows)))
        if isinstance(value, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
            return len(self.rows) not in value.shape
        return bool(np.isscalar(value)) or isinstance(value, pd.Timestamp | pd.Timedelta)

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in self.expression.variables:
            return take(self.frame[self.expression.variables[node.id]], self.rows)
        if not self.expression.columns_in(node):
            return _execute(node, self.names)
        if self.learning and self.fitted and not any(self.expression.windows(node)):
            self.fitted.value(node)  # A mean inside a lag is that of the fitted rows too.
        code = ast.unparse(node)
        if code in self.learned.summaries:
            return self.learned.summaries[code]
        if isinstance(node, ast.Call) and is_window(node) and len(self.rows) < len(self.frame):
            return self._window(node)
        value = operands.in_row_order(self._compute(node), len(self.rows))
        if self.learning and self.is_summary(value):
            self.learned.summaries[code] = value
        return value

    def _window(self, node: ast.Call) -> Any:
        whole = _Evaluator(self.learned, self.frame, np.arange(len(self.frame)), self.learning, self)
        value = whole.value(node)
        if whole.is_summary(value):
            return value
        return take(value, self.rows) if isinstance(value, pd.Series | pd.DataFrame) else value[self.rows]

    def _compute(self, node: ast.expr) -> Any:
        if isinstance(node, _OPAQUE):
            variables = self.expression.variables.items()
            columns = {key: operands.floats(take(self.frame[name], self.rows)) for key, name in variables}
            return _execute(node, self.names | columns)
        shallow = _Shallow(self.value)
        bare = shallow.generic_visit(copy.deepcopy(node))
        values = shallow.values

        def run(cast: Callable[[Any], Any] | None = None) -> Any:
            scope = dict(values)
            for key, child in shallow.children.items():
                if cast and self.expression.columns_in(child):
                    scope[key] = cast(values[key])
            return _execute(bare, scope)

        if isinstance(node, ast.Call):
            return self._call(node, values, run)
        if isinstance(node, ast.BinOp | ast.UnaryOp) and isinstance(node.op, _LOGIC):
            return run(operands.truths)
        if isinstance(node, ast.BinOp) and isinstance(node.op, _WHOLE_DIVISION):
            return run()
        if isinstance(node, ast.BinOp | ast.UnaryOp):
            return run(operands.summands)
        if isinstance(node, ast.Attribute) and node.attr not in _METHODS_OF_LABELS:
            return run(operands.floats)
        if isinstance(node, ast.Compare):
            compared = list(values.values())
            if any(isinstance(each, int | float) for each in compared):  # As in smokes == True.
                return operands.with_gaps(run(operands.read_truths), compared)
            return operands.with_gaps(run(), compared)
        return run()

    def _call(self, node: ast.Call, values: dict[str, Any], run: Callable[..., Any]) -> Any:
        """`values` has the function first, and `run` calls it, with its columns cast."""
        key, function = next(iter(values.items()))
        if called(node) in _TAKE_LABELS or (function is FUNCTIONS["lag"] and len(values) > 2):
            return operands.uncoded(run(), called(node))
        if function is np.where:
            values[key] = operands.where
        if learner := _learner(function):
            state = self.learned.states.setdefault(ast.unparse(node), {})
            values[key] = lambda *arguments, **options: learner(*arguments, **options, _state=state)
        if (learner and function not in operands.BINNERS) or function in operands.OF_ONE_NUMBER:
            return run(operands.amounts)
        try:
            return operands.uncoded(run(operands.floats), called(node))
        except (TypeError, ValueError, IndexError, KeyError):  # It wants truth values or positions.
            return run()


def _learner(function: Any) -> Callable[..., Any] | None:
    """Return the form of a function that keeps what it learns in `_state`, if it has one."""
    if function in operands.BINNERS:
        return operands.binner(function)
    if inspect.isfunction(function) and "__is_stateful_transform__" in vars(function):
        return function
    return None


class _Shallow(ast.NodeTransformer):
    """Replaces the children of a node by names, and works out their `values`."""

    def __init__(self, value: Callable[[ast.expr], Any]) -> None:
        self.value = value
        self.children: dict[str, ast.expr] = {}
        self.values: dict[str, Any] = {}

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.expr) or isinstance(node, ast.Starred):
            return self.generic_visit(node)
        key = f"operand {len(self.children)}"
        self.children[key] = node
        self.values[key] = self.value(node)
        return ast.Name(key, ast.Load())


def _execute(node: Any, scope: dict[str, Any]) -> Any:
    return eval(compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval"), scope)
