"""One factor of a formula, a column or Python code, and what its text says: its columns and its windows.

A window is code that reads earlier rows, such as `lag(x)` or `x.rolling(3).mean()`.
"""

import ast
import builtins
import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from scipy.special import exp10

from riskmin._names import unknown
from riskmin.errors import RiskminError, setting
from riskmin.inference.smooth_terms import smooth

_WINDOWS = {"lag", "shift", "diff", "pct_change", "rolling", "expanding", "ewm"} | {
    f"cum{name}" for name in ("sum", "prod", "min", "max", "count")
}
_RECODERS = {"C", "factor", "cut", "qcut", "isin", "map", "replace", "where", "mask", "clip"}
_FOR_GAPS = {"fillna", "nan_to_num", "isna", "notna", "isnull", "notnull", "isnan"}
_SYNTAX = {"C", "I", "Q"}  # These belong to the language of formulas, whatever the caller has named so.
_SAME_MEANING = {"math", "patsy"}  # Their log and their bs are ours, but do not take our columns.
_TYPES = {"int", "float", "str", "bool"}


def lag(values: Any, offset: int = 1, by: Any = None) -> pd.Series:
    """Return the value `offset` rows earlier, among the rows with the same `by`."""
    column = pd.Series(values)
    if by is None:
        return column.shift(offset)
    return column.groupby(by, observed=True).shift(offset)


FUNCTIONS = {
    **TRANSFORMS,
    "pd": pd,
    "sqrt": np.sqrt,
    "log1p": np.log1p,
    "exp10": exp10,  # formulaic's is the tenth power.
    "factor": TRANSFORMS["C"],
    "lag": lag,
    "s": smooth,
}


@dataclass(frozen=True)
class FactorCode:
    """In the `tree`, a column goes by a key of `variables`, which no function can have."""

    label: str
    tree: ast.expr
    variables: dict[str, str]
    context: dict[str, Any] = field(default_factory=dict)  # The caller's functions and constants.

    @classmethod
    def of_column(cls, name: str) -> "FactorCode":
        return cls(name, ast.Name("column 0", ast.Load()), {"column 0": name})

    @classmethod
    def of_code(
        cls, label: str, code: str, column_of: Callable[[str], str], columns: Collection[str], caller: Any
    ) -> "FactorCode":
        """`column_of` undoes the aliases that the code has for odd names."""
        names = _Names(column_of, columns, caller)
        tree = ast.parse(code.strip(), mode="eval").body
        names.bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }
        tree = names.visit(tree)
        return cls(label, tree, {key: name for name, key in names.keys.items()}, names.context)

    @property
    def columns(self) -> list[str]:
        return list(self.variables.values())

    @property
    def is_column(self) -> bool:
        return isinstance(self.tree, ast.Name) and self.tree.id in self.variables

    def columns_in(self, node: ast.AST, skip: Callable[[ast.AST], Any] | None = None) -> set[str]:
        """Return the columns under a node. `skip` gives the children of a node that do not count."""
        if isinstance(node, ast.Name) and node.id in self.variables:
            return {self.variables[node.id]}
        skipped = skip(node) if skip else ()
        children = (child for child in ast.iter_child_nodes(node) if child not in skipped)
        return {name for child in children for name in self.columns_in(child, skip)}

    def amounts(self) -> set[str]:
        """Return the columns whose size matters, unlike those that are only compared, binned or recoded."""
        return self.columns_in(self.tree, _labels_under)

    def unfilled(self) -> set[str]:
        """Return the columns whose gaps the code does not deal with, as x.fillna(0) does."""
        return self.columns_in(self.tree, _filled_under)

    def windows(self, node: ast.AST | None = None, nested: bool = False) -> Iterator[ast.Call]:
        """Yield the outermost windows, and with `nested` those inside them too."""
        node = node or self.tree
        found = isinstance(node, ast.Call) and is_window(node)
        if isinstance(node, ast.Call) and found:
            yield node
        if (nested or not found) and not isinstance(node, ast.Lambda):
            for child in ast.iter_child_nodes(node):
                yield from self.windows(child, nested)

    def crosses_units(self) -> bool:
        """Say whether a window runs down the whole table without having been told to."""
        return not all(map(self._names_unit, self.windows(nested=True)))

    def _names_unit(self, window: ast.Call) -> bool:
        calls = list(_chain(window))
        first = calls[-1]
        if called(first) == "lag":
            others = [*first.args[1:], *first.keywords]
            return any(each.arg == "by" for each in first.keywords) or any(map(self.columns_in, others))
        return any(called(call) == "groupby" for call in calls)


def called(call: ast.Call) -> str:
    """Return the name of a function or a method."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else ""


def is_window(call: ast.Call) -> bool:
    """The methods that follow a window belong to it, as in x.rolling(3).mean() and x.diff().fillna(0)."""
    calls = list(_chain(call))
    lambdas = [each for link in calls for each in link.args if isinstance(each, ast.Lambda)]
    calls += [node for each in lambdas for node in ast.walk(each) if isinstance(node, ast.Call)]
    return any(called(each) in _WINDOWS for each in calls)


def _labels_under(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Compare) or (isinstance(node, ast.Call) and called(node) in _RECODERS):
        return list(ast.iter_child_nodes(node))
    return []


def _filled_under(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Call) and called(node) in _FOR_GAPS:
        return list(ast.iter_child_nodes(node))
    return []


def _chain(node: ast.expr) -> Iterator[ast.Call]:
    """Yield the calls of a.b().c(), the last first."""
    while isinstance(node, ast.Call | ast.Attribute):
        if isinstance(node, ast.Call):
            yield node
            node = node.func
        else:
            node = node.value


class _Names(ast.NodeTransformer):
    """Settles what each name is. A mistyped column must not find one of the caller's arrays."""

    def __init__(
        self, column_of: Callable[[str], str], columns: Collection[str], caller: Mapping[str, Any]
    ) -> None:
        self.column_of = column_of
        self.columns = columns
        self.caller = caller
        self.bound: set[str] = set()
        self.keys: dict[str, str] = {}
        self.context: dict[str, Any] = {}

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if not isinstance(node.func, ast.Name) or node.func.id in self.bound:
            self.generic_visit(node)
            return node
        if node.func.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value), node)
        self._function(node.func.id)
        node.args = [self.visit(each) for each in node.args]
        node.keywords = [self.visit(each) for each in node.keywords]
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = node.id
        value = self.caller.get(name)
        if name in self.bound:
            return node
        if self.column_of(name) in self.columns:
            return self._column(self.column_of(name), node)
        if np.isscalar(value) or (value is not None and not hasattr(value, "shape")):
            self._keep(name, value)
        elif name not in FUNCTIONS and name not in _TYPES:
            raise unknown("column", self.column_of(name), self.columns)
        return node

    def _column(self, name: str, node: ast.expr) -> ast.expr:
        if name not in self.columns:
            raise unknown("column", name, self.columns)
        key = self.keys.setdefault(name, f"column {len(self.keys)}")
        return ast.copy_location(ast.Name(key, ast.Load()), node)

    def _function(self, name: str) -> None:
        own = self.caller.get(name)
        if callable(own) and (name not in FUNCTIONS or _replaces(name, own)):
            self._keep(name, own)
        elif advice := _our_spelling(name):
            raise RiskminError(advice)
        elif name not in FUNCTIONS and name not in vars(builtins):
            raise unknown("function", self.column_of(name), FUNCTIONS)

    def _keep(self, name: str, value: Any) -> None:
        if isinstance(value, list | dict | set):
            self.context[name] = copy.copy(value)  # The caller may change it before `predict`.
        elif value is not FUNCTIONS.get(name):
            self.context[name] = value


def _our_spelling(name: str) -> str | None:
    """Say how we write what R's formulas write as a call."""
    return {
        "offset": f"An offset is no term of the formula: pass it as {setting('offset')}.",
        "strata": 'Strata come after a |: write "Surv(time, event) ~ dose | centre" for strata(centre).',
        "cluster": f"A cluster is no term of the formula: name its column in {setting('groups')}.",
        "i": (
            "fixest's i() is C() here: write C(year, contr.treatment(2000)) for i(year, ref=2000), and "
            "C(year, contr.treatment(2000)):treated for i(year, treated, ref=2000)."
        ),
    }.get(name)


def _replaces(name: str, own: Any) -> bool:
    """Say whether the caller means this in place of our function. A class of that name is something else."""
    module = inspect.getmodule(own)
    package = module.__name__.partition(".")[0] if module else ""
    return name not in _SYNTAX and not inspect.isclass(own) and package not in _SAME_MEANING
