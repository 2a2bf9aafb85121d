"""SQL expressions that share their parts, and the query that computes each shared part only once."""

import itertools
import json
import string
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from riskmin.errors import RiskminError

# SQLite would otherwise copy a step's expressions into each place that reads them, which multiplies its work.
_FENCE = "LIMIT 1000000000000000 OFFSET 0"


class Expression:
    """Text and other expressions, in the order of writing. `copies` are those that a database adds."""

    def __init__(self, *pieces: "str | Expression", copies: Sequence["str | Expression"] = ()) -> None:
        self.pieces = pieces
        self.copies = copies


class Constants(Expression):
    """A query of constants. It is run once, and stands for its name."""


Term = str | Expression


def sql(template: str, **terms: Term) -> Expression:
    """Return a template with each `{name}` replaced. Text from a user belongs among the terms."""
    pieces: list[Term] = []
    for text, name, _, _ in string.Formatter().parse(template):
        pieces.append(text)
        if name:
            pieces.append(terms[name])
    return Expression(*pieces)


def switch(subject: Term, results: Iterable[tuple[Term, Term]], otherwise: Term = "NULL") -> Term:
    """Return the result for the subject's value or, if the subject is "", for the first test that holds."""
    cases = [(" WHEN ", key, " THEN ", result) for key, result in results]
    if not cases:
        return otherwise
    opening = "CASE " if subject else "CASE"
    ending = [] if otherwise == "NULL" else [" ELSE ", otherwise]
    copies = [subject] * (len(cases) - 1)  # DuckDB computes the subject again for each case.
    return Expression(opening, subject, *itertools.chain(*cases), *ending, " END", copies=copies)


def replaced(text: Term, changes: Iterable[tuple[str, str]]) -> Term:
    for old, new in changes:
        text = sql("REPLACE({text}, {old}, {new})", text=text, old=literal(old), new=literal(new))
    return text


def number(value: float) -> str:
    """Without an exponent, DuckDB would read a decimal and SQLite perhaps an integer."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def literal(value: object) -> str:
    if isinstance(value, int | float):
        return number(value) if isinstance(value, float) else str(value).upper()
    if "\r" in str(value):  # It would not outlive a reading of the file as text.
        escaped = _quoted(json.dumps(str(value), ensure_ascii=False), "'")
        return f"({escaped} ->> '$')"
    return _quoted(str(value), "'")


def literals(values: Iterable[object]) -> str:
    return ", ".join(map(literal, values))


def identifier(name: str) -> str:
    if "\r" in name:
        raise RiskminError(f"Cannot export {name!r}, since a name in SQL loses its line break: rename it.")
    return _quoted(name, '"')


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise RiskminError(
            f"Cannot export {text!r}, since SQL has no way to write its null character: rename it."
        )
    return mark + text.replace(mark, 2 * mark) + mark


def in_steps(outputs: Mapping[str, Term], most: int) -> str:
    """Return the query. At most so many shared expressions become columns of its earlier steps."""
    shared = _worth_a_column(outputs.values(), most)
    steps: dict[int, list[str]] = {}
    tables: list[str] = []
    numbers = itertools.count(1)

    @cache
    def written(term: Term) -> tuple[str, int]:
        """Return the text, and the last step that it reads."""
        if isinstance(term, str):
            return term, 0
        texts, needs = zip(*map(written, term.pieces), strict=True)
        if isinstance(term, Constants):
            tables.append(f"table_{len(tables) + 1} AS MATERIALIZED ({''.join(texts)})")
            return f"table_{len(tables)}", 0
        if term not in shared:
            return "".join(texts), max(needs)
        name = f"riskmin_{next(numbers)}"
        steps.setdefault(max(needs), []).append(f"{''.join(texts)} AS {name}")
        return name, max(needs) + 1

    selected = ",\n  ".join(f"{written(term)[0]} AS {identifier(name)}" for name, term in outputs.items())
    source = "data"
    clauses = list(tables)
    ending = ""
    if tables:  # DuckDB turns a subquery into a join, which need not keep the order of the rows.
        clauses.append(f"step_0 AS (SELECT *, ROW_NUMBER() OVER () AS riskmin_0 FROM data {_FENCE})")
        source = "step_0 AS data"
        ending = "ORDER BY riskmin_0\n"
    for step in range(len(steps)):
        columns = ",\n  ".join(steps[step])
        clauses.append(f"step_{step + 1} AS (SELECT *,\n  {columns}\nFROM {source} {_FENCE})")
        source = f"step_{step + 1} AS data"
    opening = "WITH " + ",\n".join(clauses) + "\n" if clauses else ""
    return f"{opening}SELECT\n  {selected}\nFROM {source}\n{ending}"


def _worth_a_column(outputs: Iterable[Term], most: int) -> set[Expression]:
    """Return those that save the most text. The others are written out wherever they are read."""
    readers: Counter[Expression] = Counter()
    waiting = list(outputs)
    while waiting:
        if isinstance(term := waiting.pop(), Expression):
            readers[term] += 1
            if readers[term] == 1:
                waiting += [*term.pieces, *term.copies]

    @cache
    def length(term: Term) -> int:
        return len(term) if isinstance(term, str) else sum(map(length, term.pieces))

    shared = [term for term, count in readers.items() if count > 1 and not isinstance(term, Constants)]
    shared.sort(key=lambda term: (readers[term] - 1) * length(term), reverse=True)
    return set(shared[:most])
