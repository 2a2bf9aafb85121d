"""A program as one query, in the SQL that SQLite and DuckDB share.

Each number of a node is an expression. One that is read more than once becomes a column of an earlier step.
"""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.exports.expressions import (
    Expression,
    Term,
    identifier,
    in_steps,
    literal,
    number,
    sql,
    switch,
)
from riskmin.exports.nodes import Node, Pieces, Program
from riskmin.exports.sql_cells import code_in, number_in
from riskmin.exports.sql_dates import days
from riskmin.exports.sql_tables import is_packable, packed, position
from riskmin.exports.sql_trees import tree_sums

_TEMPLATES = {
    "sub": "({first} - {last})",
    "mul": "({first} * {last})",
    "div": "({first} / {last})",
    "above": "CASE WHEN {first} > {last} THEN 1 ELSE 0 END",
    "at_most": "CASE WHEN {first} > {last} THEN {last} ELSE {first} END",
    "at_least": "CASE WHEN {first} < {last} THEN {last} ELSE {first} END",
    "gap": "CASE WHEN {first} IS NULL THEN 1 ELSE 0 END",
    "fill": "COALESCE({first}, {last})",
    "blank": "NULLIF({first}, {last})",
    "within": "CASE WHEN {first} BETWEEN {second} AND {last} THEN {first} END",
    "exp": "EXP({first})",
    "log": "LN({first})",
    "abs": "ABS({first})",
    "floor": "FLOOR({first})",
    "sqrt": "SQRT({first})",
}
_TERMS_A_BRACKET = 50  # Databases limit the depth of an expression, and each plus sign is one level.

# SQLite allows a step 2,000 columns, the table's among them. Some are left for those that the model ignores.
WIDEST_STEP = 1_800
_LEAST_SHARED = 100


def query(program: Program) -> str:
    """Return the text of the query."""
    names: dict[str, str] = {}

    @cache
    def terms(node: Node) -> list[Term]:
        if isinstance(name := node.inputs[0], str) and names.setdefault(name.lower(), name) != name:
            raise RiskminError(
                f"Cannot export both {names[name.lower()]!r} and {name!r}, which are one name in SQL: "
                "rename one."
            )
        return _terms(node, [terms(one) if isinstance(one, Node) else one for one in node.inputs])

    labels = [] if program.classes is None else program.classes.tolist()
    outputs: dict[str, Term] = {}
    for name, node in program.outputs.items():
        endings = [""] if node.width == 1 else [f"_{each}" for each in labels or range(1, node.width + 1)]
        outputs |= dict(zip([name + ending for ending in endings], terms(node), strict=True))
    if labels:
        outputs["prediction"] = _chosen(outputs["prediction"], list(map(literal, labels)))
    return in_steps(outputs, max(_LEAST_SHARED, WIDEST_STEP - program.columns))


def _terms(node: Node, inputs: list[Any]) -> list[Term]:
    """Return an expression for each of a node's columns, given those of its inputs."""
    first = inputs[0]
    last = inputs[-1]
    match node.operation:
        case "number" | "category":
            # With its table's name before it, SQLite cannot take a missing column for a string.
            column = f"data.{identifier(first)}"
            if node.operation == "category":
                return [code_in(column, last)]
            return [days(column, last) if last.reading.kind == "date" else number_in(column, last)]
        case "take":
            return [_taken(first[0], column) for column in last.T]
        case "find":
            return [position(first[0], last)]
        case "trees":
            return tree_sums(first, last)
        case "curve":
            return [_curve(first[0], last, last.powers[:, :, at]) for at in range(node.width)]
        case "join":
            return list(itertools.chain(*inputs))
        case "pick":
            return [first[at] for at in last]
        case "times":
            return [
                _sum([_scaled(first[at], column[at]) for at in np.flatnonzero(column)]) for column in last.T
            ]
        case "largest" | "argmax":
            return [_best(first, first if node.operation == "largest" else list(map(str, range(len(first)))))]
    rows = [one if isinstance(one, list) else list(map(number, one)) for one in inputs]
    return [_one(node.operation, [row[at % len(row)] for row in rows]) for at in range(node.width)]


def _one(operation: str, given: list[Term]) -> Term:
    if operation == "total":
        return _sum(given)
    return sql(_TEMPLATES[operation], first=given[0], second=given[len(given) // 2], last=given[-1])


def _taken(code: Term, values: Array) -> Term:
    return packed(code, values) if is_packable(values) else _chosen(code, list(map(number, values)))


def _chosen(code: Term, results: list[str]) -> Term:
    return switch(code, [(str(at), result) for at, result in enumerate(results)])


def _curve(x: Term, pieces: Pieces, powers: Array) -> Term:
    """Give each piece its own polynomial, which takes no column beside that of x."""
    polynomials = []
    for start, own in zip(pieces.starts, powers, strict=True):
        *lower, highest = np.trim_zeros(own, "b") if own[1:].any() else own[:2]
        written: list[Term] = ["(" * len(lower), number(highest)]
        for coefficient in reversed(lower):
            written += [" * (", x, f" - {number(start)}) + {number(coefficient)})"]
        polynomials.append(Expression(*written))
    tests = [Expression(x, f" > {number(knot)}") for knot in pieces.knots]
    return switch("", reversed(list(zip(tests, polynomials[1:], strict=True))), polynomials[0])


def _best(scores: list[Term], results: Sequence[Term]) -> Term:
    """Choose the first score that no later one exceeds. Scores of NULL give NULL."""
    pieces: list[Term] = ["CASE"]
    for at, (score, result) in enumerate(zip(scores, results, strict=True)):
        for place, rival in enumerate(scores[at + 1 :] or [score]):
            pieces += [" AND " if place else " WHEN ", score, " >= ", rival]
        pieces += [" THEN ", result]
    return Expression(*pieces, " END")


def _scaled(term: Term, factor: float) -> Term:
    return term if factor == 1 else Expression(f"{number(factor)} * ", term)


def _sum(terms: list[Term]) -> Term:
    if len(terms) > _TERMS_A_BRACKET:
        return _sum(
            [_sum(terms[at : at + _TERMS_A_BRACKET]) for at in range(0, len(terms), _TERMS_A_BRACKET)]
        )
    if len(terms) < 2:
        return terms[0] if terms else number(0)
    return Expression("(", *[piece for term in terms for piece in ("\n    + ", term)][1:], ")")
