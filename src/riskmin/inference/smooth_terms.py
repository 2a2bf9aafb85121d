"""`s(x)` in a formula: its columns, and which of a model's columns belong to which smooth.

A smooth is a natural cubic spline with knots at quantiles of the distinct values, as mgcv's `bs="cr"`. Its
first column is a straight line, which is free. The others are bends, whose squared coefficients add up to
∫f″² over the range scaled to [0, 1]. All sum to 0 over the fitted rows.
"""

import ast
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from formulaic.utils.stateful_transforms import stateful_transform

from riskmin._names import check_count, check_number
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.hypotheses.spline import ColumnBasis, bends

if TYPE_CHECKING:
    from riskmin.inference.terms import FormulaTerms

_KNOTS = 10
_FEWEST_KNOTS = 3
_MOST_KNOTS = 200
_FEWEST_VALUES = 4  # With three, a smooth has one bend and nothing to choose that a category would not give.


@dataclass(frozen=True)
class SmoothBasis:
    """The functions of one smooth, less their `means`. `smoothness` is None where REML is to choose it."""

    functions: ColumnBasis
    means: Array
    smoothness: float | None

    @property
    def knots(self) -> Array:
        return self.functions.knots

    @property
    def unit(self) -> float:
        """The λ in the variable's own units that a ridge of 1 on the bends comes to."""
        return float(np.ptp(self.knots) ** 3)

    def columns(self, x: Array) -> Array:
        return np.asarray(self.functions.evaluate(x[:, None]) - self.means)


@dataclass(frozen=True)
class SmoothTerm:
    """One curve: a smooth, or its part for one level. `columns` are those of X, the line first.

    `aliases` are the other names that it answers to: as it was written, its whole term, and its variable.
    """

    name: str
    variable: str
    aliases: tuple[str, ...]
    basis: SmoothBasis
    columns: Array


@stateful_transform  # type: ignore[untyped-decorator]
def smooth(
    x: Any,
    *others: Any,
    k: int | None = None,
    smoothness: float | None = None,
    _state: Any = None,
    **unknown: Any,
) -> Array:
    """Return the columns of a smooth with `k` knots. A given `smoothness` is the λ of deviance + λ∫f″²."""
    if others:
        raise ValueError("a smooth is of one variable: write s(a) + s(b), and the knots as s(a, k=5)")
    if "by" in unknown:
        raise ValueError("for a curve in each group, write group + s(x):group")
    if unknown.pop("bs", "cr") != "cr":
        raise ValueError("every smooth is a natural cubic spline, which mgcv calls 'cr': leave out bs")
    if unknown:
        raise ValueError(f"s takes k and smoothness, and not {min(unknown)}")
    if str(x.dtype if np.ndim(x) == 1 else "object") in ("category", "object", "str", "string"):
        raise ValueError("a smooth is of one column of numbers: give a category as a term of its own")
    values = np.asarray(x, float)
    if "basis" not in _state:
        _state["basis"] = _learn_basis(values[np.isfinite(values)], k, smoothness)
    basis: SmoothBasis = _state["basis"]
    return basis.columns(np.where(np.isfinite(values), values, np.nan))


def _learn_basis(x: Array, count: int | None, smoothness: float | None) -> SmoothBasis:
    distinct = np.unique(x)
    size = f"{len(distinct)} distinct value{'s' * (len(distinct) != 1)}"
    if count is None:
        if len(distinct) < _FEWEST_VALUES:
            raise ValueError(
                f"a smooth needs at least {_FEWEST_VALUES} distinct values, and this has {size}: leave out "
                "the s(), or use C() for an effect of each value"
            )
        count = min(_KNOTS, len(distinct))
    if check_count("k", count, _FEWEST_KNOTS) > _MOST_KNOTS:
        raise ValueError(f"k is at most {_MOST_KNOTS}, which is more than any smooth curve needs")
    if count > len(distinct):
        raise ValueError(f"{count} knots need as many distinct values, and this has {size}: lower k")
    if smoothness is not None:
        check_number("smoothness", smoothness, 0, closed=True)
    knots = np.quantile(distinct, np.linspace(0, 1, count))
    values = bends((knots - knots[0]) / np.ptp(knots))[0]
    # A rotation keeps the penalty, and this one keeps the bends apart however uneven the knots are.
    values[:, 1:] = values[:, 1:] @ np.linalg.svd(values[:, 1:])[2].T
    functions = ColumnBasis(0, knots, values, 3)
    return SmoothBasis(functions, functions.evaluate(x[:, None]).mean(axis=0), smoothness)


def smooth_terms(terms: "FormulaTerms") -> list[SmoothTerm]:
    """Return the curves of a formula, in the order of their columns."""
    formula = terms.formula
    names = terms.names
    found = []
    smooths = {label: each for label in formula.factors if (each := _smooth_of(terms, label))}
    for factors in formula.terms:
        if not (own := [label for label in factors if label in smooths]):
            continue
        if len(own) > 1:
            raise RiskminError(f"{' and '.join(own)} cannot be multiplied: add them, or keep one as a line.")
        label = own[0]
        basis, variable = smooths[label]
        short = f"s({variable})"
        # Each function of the basis is numbered in the name of its column.
        numbered = re.compile(rf"(?:^|(?<=:)){re.escape(label)}\[\d+\]")
        curves: dict[str, list[int]] = {}
        for column in terms.columns_of(factors):
            curves.setdefault(numbered.sub(short.replace("\\", r"\\"), names[column]), []).append(column)
        whole = ":".join(factors)
        aliases = (whole, whole.replace(label, short), variable)
        found += [SmoothTerm(name, variable, aliases, basis, np.array(at)) for name, at in curves.items()]
    return found


def _smooth_of(terms: "FormulaTerms", label: str) -> tuple[SmoothBasis, str] | None:
    """Return the basis and the argument of a factor that is a smooth."""
    learned = terms.learned[label]
    bases = {code: state["basis"] for code, state in learned.states.items() if "basis" in state}
    if not bases:
        return None
    if list(bases) != [ast.unparse(learned.expression.tree)]:
        raise RiskminError(
            f"{label} computes with a smooth, which would lose its penalty: put the code inside, as in "
            "s(log(x)), or multiply terms, as in s(x):z."
        )
    # The argument ends at the first keyword, since keywords come last.
    variable = re.sub(r"(, (k|smoothness|bs)=.*)?\)$", "", label[label.index("(") + 1 :], count=1)
    return next(iter(bases.values())), variable
