"""Symmetric trees in SQL: a table with a row for each tree, which a subquery adds up.

Written as expressions, 2,000 trees take DuckDB a gigabyte and a quarter of a minute. As a table they add
nothing to the plan. A tree is a text of its tests, and one of its leaves for each output.
"""

import numpy as np

from riskmin._types import Array
from riskmin.exports.expressions import Constants, Expression, Term, number, sql
from riskmin.exports.nodes import TreeTables
from riskmin.exports.sql_tables import in_digits

_LEAF_DIGITS = 14  # A double holds so many exactly, and its text is read without rounding.
# The fields of a test, with their types and their widths in its text.
_FIELDS = {
    "input": ("INTEGER", 7),
    "low": ("DOUBLE PRECISION", 24),
    "high": ("DOUBLE PRECISION", 24),
    "gap": ("INTEGER", 1),
}


def tree_sums(inputs: list[Term], trees: TreeTables) -> list[Term]:
    """Return the sum of the trees for each output. Leaves are whole steps above the least of their tree."""
    least = trees.leaves.min(axis=1, keepdims=True)
    spans = (trees.leaves - least).max(axis=(0, 1))
    units = np.where(spans > 0, spans / (10**_LEAF_DIGITS - 1), 1)
    table = _table(trees, np.rint((trees.leaves - least) / units))
    sums: list[Term] = []
    for output, unit in enumerate(units):
        offsets = [_offset(inputs, level) for level in range(trees.tests.shape[1])]
        sums.append(
            sql(
                "({least} + {unit} * (SELECT SUM(CAST(SUBSTR(tree.leaves_{output}, 1{offsets}, {digits})"
                " AS DOUBLE PRECISION)) FROM {table} AS tree))",
                least=number(least[:, 0, output].sum()),
                unit=number(unit),
                output=str(output),
                offsets=Expression(*offsets, copies=inputs),  # Each tree would compute them again.
                digits=str(_LEAF_DIGITS),
                table=table,
            )
        )
    return sums


def _table(trees: TreeTables, steps: Array) -> Constants:
    fields = trees.columns, np.nan_to_num(trees.lows), np.nan_to_num(trees.highs), 1 * trees.gaps_outside
    template = "".join(f"%{width}r" for _, width in _FIELDS.values())
    tests = [template % test for test in zip(*(field.tolist() for field in fields), strict=True)]
    rows = []
    for chosen, leaves in zip(trees.tests.tolist(), steps, strict=True):
        texts = ["".join(tests[test] for test in chosen), *(in_digits(own, _LEAF_DIGITS) for own in leaves.T)]
        rows.append("('" + "', '".join(texts) + "')")
    outputs = ", ".join(f"leaves_{output}" for output in range(steps.shape[2]))
    columns = [outputs]
    start = 1
    for level in range(trees.tests.shape[1]):
        for name, (kind, width) in _FIELDS.items():
            columns.append(f"CAST(SUBSTR(tests, {start}, {width}) AS {kind}) AS {name}_{level}")
            start += width
    return Constants(
        f"WITH texts(tests, {outputs}) AS (VALUES\n  ",
        ",\n  ".join(rows),
        ")\nSELECT ",
        ",\n  ".join(columns),
        "\nFROM texts",
    )


def _offset(inputs: list[Term], level: int) -> Term:
    """Return what a level's bit adds to the place of a leaf's digits."""
    return sql(
        "\n    + {size} * COALESCE(CAST({x} NOT BETWEEN tree.low_{level} AND tree.high_{level} AS INTEGER),"
        " tree.gap_{level})",
        size=str(_LEAF_DIGITS << level),
        x=_chosen_input(f"tree.input_{level}", inputs, 0),
        level=str(level),
    )


def _chosen_input(place: str, inputs: list[Term], first: int) -> Term:
    """Find the input at a place by bisection. These are the inputs from the `first` on."""
    if len(inputs) == 1:
        return inputs[0]
    half = len(inputs) // 2
    return sql(
        "CASE WHEN {place} < {middle} THEN {below} ELSE {above} END",
        place=place,
        middle=str(first + half),
        below=_chosen_input(place, inputs[:half], first),
        above=_chosen_input(place, inputs[half:], first + half),
    )
