"""The types in which a formula's operators and functions get their columns, and give them back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import exp10

from riskmin.inference.frames import as_numbers

BINNERS = (pd.cut, pd.qcut)
OF_ONE_NUMBER = (np.log, np.log2, np.log10, np.log1p, np.sqrt, np.exp, np.exp2, exp10)


def floats(value: Any) -> Any:
    """Turn truth values and whole numbers into float64, and leave all else."""
    if isinstance(value, list | tuple):
        return type(value)(map(floats, value))
    if isinstance(value, pd.Series) and value.dtype.kind in "biuf":
        return as_numbers(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        return value.astype(float)
    return value


def read_truths(value: Any) -> Any:
    """Turn the words true and false into truth values. A file's column of them comes as a category."""
    if not isinstance(value, pd.Series) or value.dtype != "category":
        return value
    words = value.cat.categories.astype(str).str.lower()
    if not words.isin(["true", "false"]).all():
        return value
    column = value.isin(value.cat.categories[words == "true"])
    return column.astype("boolean").mask(value.isna()) if value.hasnans else column


def summands(value: Any) -> Any:
    """Return what arithmetic gets."""
    return floats(read_truths(value))


def amounts(value: Any) -> Any:
    """Turn dates and durations into days as well."""
    if isinstance(value, pd.Series) and value.dtype.kind in "Mm":
        return as_numbers(value)
    return floats(value)


def truths(value: Any) -> Any:
    """Turn 0 and 1 into truth values, since the bits of ~1 are those of −2."""
    value = read_truths(value)
    if not isinstance(value, pd.Series | np.ndarray) or value.dtype.kind not in "iuf":
        return value
    column = pd.Series(value)
    if not column.dropna().isin([0, 1]).all():
        raise ValueError("&, | and ~ take truth values, so put each comparison in parentheses")
    return column.astype("boolean" if column.hasnans else bool)


def with_gaps(result: Any, compared: list[Any]) -> Any:
    """Make a comparison with a missing value missing, where NumPy makes it false."""
    if not isinstance(result, pd.Series | np.ndarray) or result.ndim != 1:
        return result
    gaps = np.any([pd.isna(each) for each in compared if np.shape(each) == result.shape], axis=0)
    if gaps.any():
        return pd.Series(result).astype("boolean").mask(gaps)
    return result.astype(bool)


def where(condition: Any, *choices: Any) -> Any:
    """Return NumPy's `where`, but missing where the condition is, which it would take for true."""
    condition = summands(condition)
    if isinstance(condition, pd.Series) and condition.dtype == "category":
        raise ValueError("the condition is text, so compare it with one of its values")
    chosen = np.where(condition, *choices)
    if choices and np.ndim(condition) == np.ndim(chosen) == 1 and pd.isna(condition).any():
        return pd.Series(chosen).mask(np.asarray(pd.isna(condition)))
    return chosen


def uncoded(result: Any, method: str) -> Any:
    """Return numbers as numbers where pandas keeps them as categories, as in grade.map({"a": 4})."""
    mapped = method in ("map", "apply") and isinstance(result, pd.Series) and result.dtype == "category"
    if mapped and result.cat.categories.dtype.kind in "biuf":
        return as_numbers(result.astype(object))
    return result


def in_row_order(value: Any, rows: int) -> Any:
    """Put a column that pandas has returned group by group back into the order of the rows."""
    if not isinstance(value, pd.Series) or len(value) != rows or value.index.equals(pd.RangeIndex(rows)):
        return value
    ordered = value.set_axis(value.index.get_level_values(-1)).sort_index()
    return ordered if ordered.index.equals(pd.RangeIndex(rows)) else value


def binner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `cut` or `qcut` in a form that keeps the edges which it takes from the first rows it sees."""

    def bins(x: Any, *arguments: Any, _state: dict[str, Any], **options: Any) -> Any:
        if function is pd.cut and not np.isscalar(arguments[0] if arguments else options.get("bins")):
            return function(x, *arguments, **options)  # The edges are given.
        column = pd.Series(x)
        numbers = as_numbers(column).to_numpy()
        if not _state:
            binned, edges = function(column, *arguments, **options, retbins=True)
            _state["edges"] = as_numbers(pd.Series(edges)).to_numpy(copy=True)
            _state["right"] = options.get("right", True)
            _state["dtype"] = binned.dtype
            # A value beyond the fitted ones belongs to the outer bin, unless the bins were to leave some out.
            if not (binned.isna() & column.notna()).any():
                _state["edges"][[0, -1]] = -np.inf, np.inf
            return binned
        codes = pd.cut(numbers, _state["edges"], _state["right"], labels=False, include_lowest=True)
        if _state["dtype"] != "category":
            return pd.Series(codes)
        return pd.Series(
            pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), dtype=_state["dtype"])
        )

    return bins
