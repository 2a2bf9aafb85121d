"""The columns of a formula's terms, from the values of its factors. formulaic makes the contrasts."""

import itertools
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning
from formulaic.materializers.types import FactorValues

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference.evaluation import Values
from riskmin.inference.formula import MARK, Formula
from riskmin.inference.frames import as_numbers
from riskmin.inference.observations import MOST_CELLS

_MOST_COLUMNS = 5_000  # Their covariance is dense, and beyond this takes gigabytes and many minutes.


def learn_columns(formula: Formula, values: Mapping[str, Values], rows: int) -> tuple[Any, Array]:
    """Return formulaic's record of the levels and the names, and the columns without the intercept."""
    values = {label: _without_unused_levels(each) for label, each in values.items()}
    _check_size(formula, values, rows)
    spec = ModelSpec(formula.regressors, na_action="ignore", output="pandas")
    plain = all(len(term.factors) == 1 for term in formula.regressors) and all(
        each.data.ndim == 1 and not each.is_category for each in values.values()
    )
    if values and plain:  # formulaic would only copy the numbers several times.
        first = dict.fromkeys(values, Values(pd.Series([0.0])))
        matrix = np.array([as_numbers(values[label].data).to_numpy() for label in formula.factors]).T
        return _matrix(spec, first, 1).model_spec, matrix
    table = _matrix(spec, values, rows)
    return table.model_spec, _without_intercept(formula, table)


def make_columns(formula: Formula, spec: Any, values: Mapping[str, Values], rows: int) -> Array:
    """Return the columns of other rows. One whose category is missing gets NaN."""
    matrix = _without_intercept(formula, _matrix(spec, values, rows))
    for each in values.values():
        if each.is_category and each.data.hasnans:
            matrix = np.where(each.data.isna().to_numpy()[:, None], np.nan, matrix)
    return matrix


def _without_unused_levels(values: Values) -> Values:
    if not values.is_category or values.data.value_counts(sort=False).all():
        return values
    return Values(values.data.cat.remove_unused_categories(), values.metadata)


def _check_size(formula: Formula, values: Mapping[str, Values], rows: int) -> None:
    """Count the columns before any is made."""
    levels = {label: len(each.data.cat.categories) for label, each in values.items() if each.is_category}
    for label, count in levels.items():
        if count >= rows > 2 or count * rows > MOST_CELLS or count > _MOST_COLUMNS:
            raise RiskminError(
                f"{label} has {count:,} categories in {rows:,} rows, too many for a column each: absorb it "
                "after a |, or leave it out."
            )
    widths = {label: math.prod(each.data.shape[1:]) for label, each in values.items()}
    widths |= {label: count - 1 for label, count in levels.items()}
    # A category is a constant and its contrasts, so a term spans the products with and without each.
    products = {
        frozenset(filter(None, product))
        for term in formula.terms
        for product in itertools.product(*([label, ""] if label in levels else [label] for label in term))
    }
    total = sum(math.prod(widths[label] for label in product) for product in products)
    if total > _MOST_COLUMNS or total * rows > MOST_CELLS:
        widest = max(formula.terms, key=lambda term: math.prod(widths[label] for label in term))
        cure = "use fewer terms"
        if set(widest) <= set(levels):
            cure = f"absorb {':'.join(widest)} after a |, or merge levels"
        raise RiskminError(
            f"The formula would make {total:,} columns of {rows:,} rows, which is too many: {cure}."
        )


def _matrix(spec: Any, values: Mapping[str, Values], rows: int) -> Any:
    context = {MARK + label: _for_formulaic(each) for label, each in values.items()}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if spec.structure is None:
            warnings.simplefilter("error", DataMismatchWarning)
        try:
            return spec.get_model_matrix(pd.DataFrame(index=pd.RangeIndex(rows)), context=context)
        except Exception as error:  # The contrasts are the user's own.
            raise RiskminError(f"Cannot work out the formula. {str(error).replace(MARK, '')}") from error


def _for_formulaic(values: Values) -> Any:
    if values.is_category:
        return FactorValues(values.data, values.metadata)
    if isinstance(values.data, pd.DataFrame):
        return FactorValues(dict(values.data.items()), values.metadata)
    return as_numbers(values.data)


def _without_intercept(formula: Formula, table: Any) -> Array:
    return np.asarray(table.iloc[:, int(formula.intercept) :].to_numpy(float))
