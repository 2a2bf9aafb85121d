"""The text of a formula: its outcome, regressors and absorbed factors, and the columns that they use.

formulaic expands `a * b` and `.` into terms. What is here keeps its silent readings from misleading: `x^2`
inside a call would be a bitwise operation, `x**2` outside one would be x, and `a - b` would be a.
"""

import ast
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from riskmin._names import unknown
from riskmin.errors import RiskminError
from riskmin.inference.expressions import FactorCode

# Before each label that formulaic sees, so that a column named 1 or Intercept is not taken for its own.
MARK = "\N{INVISIBLE SEPARATOR}"
_QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
_INSTRUMENTED = '"wage ~ age | firm | educ ~ nearc4"'
_ALIAS = r"_column_(\d+)_"


@dataclass(frozen=True)
class Formula:
    """A term is a list of factors, each the label of one of the `expressions`."""

    outcome: list[str]  # Two for a time and its event, and three with a start before them.
    regressors: Any  # formulaic's own, which looks each factor up by its marked label.
    absorbed: list[list[str]]
    expressions: dict[str, FactorCode]
    endogenous: list[list[str]] = field(default_factory=list)  # These are among the regressors too.
    first_stage: Any = ()  # formulaic's terms: the other regressors, and the instruments.

    @property
    def uses(self) -> dict[str, list[str]]:
        """The columns of each factor."""
        return {label: expression.columns for label, expression in self.expressions.items()}

    @property
    def intercept(self) -> bool:
        return any(not term.degree for term in self.regressors)

    @property
    def terms(self) -> list[list[str]]:
        """The regressors, without the intercept."""
        return [labels(term) for term in self.regressors if term.degree]

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(label for term in self.terms for label in term))

    @property
    def first_stage_factors(self) -> list[str]:
        return list(dict.fromkeys(label for term in self.first_stage for label in labels(term)))

    def columns(self, factors: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(name for factor in factors for name in self.expressions[factor].columns))

    def complete_columns(self, factors: Iterable[str]) -> list[str]:
        """Return the columns in which a gap costs the row."""
        factors = list(factors)
        needed = {name for factor in factors for name in self.expressions[factor].unfilled()}
        return [name for name in self.columns(factors) if name in needed]


def labels(term: Any) -> list[str]:
    """Return the factors of one of formulaic's terms."""
    return [factor.expr.removeprefix(MARK) for factor in term.factors if factor.expr.startswith(MARK)]


def words(text: str) -> list[str]:
    """Return what may be the names of columns in a formula."""
    found = re.findall(rf"({_QUOTED})|(?<![\w.])([^\W\d][\w.]*)(?![\w.]|\s*\()", text)
    names = [quoted[1:-1] or bare for quoted, bare in found if quoted[:1] in "`"]
    names += [name for _, name in re.findall(r"\bQ\((['\"])(.*?)\1\)", text)]
    return names


def ways_of(text: str, columns: Collection[str]) -> list[list[str]]:
    """Return the factors of each way of clustering, from such as "a + b", "a:b" or "a^b"."""
    if text in columns:
        return [[text]]
    if re.search(r"(?<!\*)\*(?!\*)", _outline(text)):
        raise RiskminError(
            f"{text!r} could be two ways of clustering or one: write a + b for both, or a:b for each "
            "combination."
        )
    return [[way] if way in columns else _split(way, "[:^]") for way in _split(text, r"\+")]


def parse(text: Any, columns: Collection[str], sides: Collection[str], caller: Mapping[str, Any]) -> Formula:
    """Read a formula. `sides` are the weights, groups and offset, each a column's name or code."""
    staged = ""
    if isinstance(text, str):
        text, staged = _take_instruments(text)
    if not isinstance(text, str) or _outline(text).count("~") != 1:
        raise RiskminError(
            f'A formula is text with one ~, such as "wage ~ educ + log(exper) | firm", not {text!r}.'
        )
    left, rest = _split(text, "~")
    right, *after = _split(rest, r"\|")
    if len(after) > 1 or "|" in _outline(left):
        raise RiskminError(
            "A formula has at most one | before the absorbed factors: join them with +. Instruments come "
            f"last, as in {_INSTRUMENTED}."
        )
    reader = _FormulaReader(columns, caller)
    for side in sides:
        reader.add(side, side)
    # fixest writes firm^year.
    effects = [term for part in after for term in reader.terms(":".join(_split(part, r"\^")), [])]
    absorbed = [labels(term) for term in effects if term.degree]
    if not left or (after and not absorbed):
        raise RiskminError(f"{text!r} needs an outcome before the ~, and factors after any |.")
    outcome = reader.outcome(left)
    endogenous, instruments = reader.stages(staged) if staged else ([], [])
    # A dot stands for the columns that play no other part. Effects span the intercept, so levels drop out.
    taken = {name for expression in reader.expressions.values() for name in expression.columns}
    spare = [name for name in columns if name not in taken]
    reader.check_operators(right)
    regressors = reader.terms(right + " + 1" * bool(absorbed), spare)
    if any(labels(term) == outcome for term in (*regressors, *endogenous, *instruments)):
        raise RiskminError(
            f"{outcome[0]} is the outcome, and would explain itself: leave it out after the ~."
        )
    formula = Formula(outcome, formulaic.SimpleFormula(regressors), absorbed, reader.expressions)
    return _with_instruments(formula, endogenous, instruments) if staged else formula


def _take_instruments(text: str) -> tuple[str, str]:
    """Split off a last part such as "educ ~ nearc4", which lfe puts in brackets."""
    *parts, last = _split(text, r"\|")
    if last.startswith("(") and set(_outline(last)) == {"#"} and len(_split(last[1:-1], "~")) == 2:
        last = last[1:-1]
    if parts and "~" in _outline(parts[0]) and "~" in _outline(last):
        if parts[-1] == "0":  # No effects.
            parts.pop()
        text = " | ".join(parts)
    else:
        last = ""
    if _outline(text).count("~") > 1 or re.search(r"\[[^\[\]]*\w\s*~[^\[\]]*\]", re.sub(_QUOTED, "", text)):
        raise RiskminError(f"A formula has one ~, and a second only in its last part, as in {_INSTRUMENTED}.")
    return text, last


def _with_instruments(formula: Formula, endogenous: list[Any], instruments: list[Any]) -> Formula:
    exogenous = list(formula.regressors)
    for term in endogenous:
        name = ":".join(labels(term))
        if term in exogenous:
            raise RiskminError(f"{name} is endogenous: leave it out of the regressors before the first |.")
        if term in instruments:
            raise RiskminError(f"{name} is endogenous, and cannot be an instrument: leave it out of those.")
    return replace(
        formula,
        regressors=formulaic.SimpleFormula([*endogenous, *exogenous]),
        endogenous=[labels(term) for term in endogenous],
        first_stage=formulaic.SimpleFormula(list(dict.fromkeys([*exogenous, *instruments]))),
    )


def _outline(text: str, grouping: bool = True) -> str:
    """Blank out what stands in quotes, in a call and, with `grouping`, in any other brackets."""

    def blank(match: re.Match[str]) -> str:
        before = match.string[: match.start()]
        if grouping or match[0][0] != "(" or re.search(r"[\w\]]$", before):
            return "#" * len(match[0])
        return f"<{match[0][1:-1]}>"

    for pattern in (_QUOTED, *[r"\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]"] * sum(map(text.count, "({["))):
        text = re.sub(pattern, blank, text)
    return text


def _split(text: str, marks: str) -> list[str]:
    """Split at the marks that stand outside quotes and brackets."""
    cuts = [-1, *(match.start() for match in re.finditer(marks, _outline(text))), len(text)]
    return [text[start + 1 : end].strip() for start, end in pairwise(cuts)]


def _unbraced(code: str) -> str:
    """Return the code in formulaic's {a + b}."""
    return code[1:-1].strip() if code.startswith("{") and set(_outline(code)) == {"#"} else code


def _is_name(name: str) -> bool:
    """Say whether Python reads a name as it is written."""
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


class _FormulaReader:
    """Collects the expressions. While formulaic reads, code and odd names of columns go by aliases."""

    def __init__(self, columns: Collection[str], caller: Mapping[str, Any]) -> None:
        self.columns = columns
        self.caller = caller
        self.aliased: list[str] = []
        self.codes: dict[str, str] = {}
        self.expressions: dict[str, FactorCode] = {}

    def outcome(self, text: str) -> list[str]:
        """The left side is arithmetic, as in R, and not a list of terms."""
        if survival := re.fullmatch(r"Surv\((.*)\)", text, re.DOTALL):
            if len(parts := _split(survival[1], ",")) not in (2, 3):
                raise RiskminError(
                    "Surv takes the time and the event, as in Surv(days, status == 2), or the start, the "
                    "stop and the event."
                )
            return [self.add(part) for part in parts]
        label = self.add(_unbraced(text))
        expression = self.expressions[label]
        tree = expression.tree
        if not expression.columns:
            raise RiskminError(f"The outcome {text} is no column, and uses none: name one before the ~.")
        if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add) and "+" in _outline(text):
            summands = [each for each in (tree.left, tree.right) if expression.columns_in(each)]
            if len(summands) > 1:  # Elsewhere that means two outcomes.
                raise RiskminError(f"A formula has one outcome: for a sum, write I({text}).")
        return [label]

    def add(self, text: str, label: str | None = None) -> str:
        """Take in a column's name or some code, and return its label."""
        if text in self.columns:
            return self._add_column(text)
        try:
            return self._add_code(self._in_python(text), label)
        except SyntaxError as error:
            if re.fullmatch(r"[\w .]+", text):
                raise unknown("column", text, self.columns) from None
            raise self._unreadable(text, error) from None

    def terms(self, text: str, spare: list[str]) -> list[Any]:
        """Return formulaic's terms. A dot stands for the `spare` columns."""
        return [Term(map(self._factor, term.factors)) for term in self._expand(text, spare)]

    def stages(self, text: str) -> tuple[list[Any], list[Any]]:
        """Return the endogenous terms and the instruments."""
        sides = []
        for side in _split(text, "~"):
            self.check_operators(side)
            sides.append([term for term in self.terms(side, []) if term.degree])
        if len(sides) != 2 or not all(sides):
            raise RiskminError(
                f"{text!r} needs endogenous columns before one ~ and instruments after it, as in "
                f"{_INSTRUMENTED}."
            )
        return sides[0], sides[1]

    def check_operators(self, text: str) -> None:
        """Refuse a power and a minus that would change nothing, since arithmetic was meant."""
        if power := re.search(r"(\w[\w.]*#*|#+)\s*(?:\^|\*\*)\s*(\d+)", _outline(text, grouping=False)):
            base = text[slice(*power.span(1))]
            raise RiskminError(
                f"In a formula, {base}^{power[2]} means just {base}: write I({base}**{power[2]})."
            )
        outline = _outline(text)
        for minus in re.finditer(r"-([^+-]+)", outline):
            before = text[: minus.start()].strip(" +")
            removed = text[slice(*minus.span(1))].strip()
            if removed in ("0", "1"):
                continue
            gone = set(_FormulaReader(self.columns, self.caller).terms(f"0 + {removed}", []))
            if "." in re.split(r"[^\w.]+", _outline(before, grouping=False)):
                continue
            if not gone & set(_FormulaReader(self.columns, self.caller).terms(before or "1", [])):
                raise RiskminError(
                    f"In a formula a minus removes a term, and {removed} is none: leave it out, or write "
                    f"arithmetic inside I(), as in I(a - {removed})."
                )

    def _expand(self, text: str, spare: list[str]) -> Any:
        context = {"__formulaic_variables_available__": [self._alias(name) for name in spare]}
        try:
            return formulaic.SimpleFormula.from_spec(
                self._without_code(self._in_python(text)), context=context
            )
        except (FormulaicError, SyntaxError) as error:
            raise self._unreadable(text, error) from None

    def _without_code(self, text: str) -> str:
        """Put a name in place of each piece of code, since formulaic cannot read a.b().c()."""
        for match in reversed(list(re.finditer(r"[\w.#]+", _outline(text, grouping=False)))):
            piece = text[slice(*match.span())]
            owner, dot, _ = piece.partition(".")
            if piece[0] in "'\"":
                raise RiskminError(f"{piece} is text, and no term: put a column's name between backticks.")
            if "#" in match[0] or (dot and self._column_of(owner) in self.columns):
                code = ast.unparse(ast.parse(_unbraced(piece), mode="eval"))
                name = (
                    code if code.isidentifier() else self.codes.setdefault(code, f"_code_{len(self.codes)}_")
                )
                text = text[: match.start()] + name + text[match.end() :]
        return text

    def _factor(self, factor: Any) -> Any:
        if factor.eval_method.value == "literal":
            return factor
        for code, name in self.codes.items():
            if factor.expr == name:
                return Factor(MARK + self._add_code(code), eval_method="lookup")
        return Factor(MARK + self._add_column(self._column_of(factor.expr)), eval_method="lookup")

    def _add_column(self, name: str) -> str:
        if name not in self.columns:
            raise unknown("column", name, self.columns)
        self.expressions[name] = FactorCode.of_column(name)
        return name

    def _add_code(self, code: str, label: str | None = None) -> str:
        code = code.strip()
        if label is None:
            code = ast.unparse(ast.parse(code, mode="eval"))
            if code.isidentifier():
                return self._add_column(self._column_of(code))
            label = self._spelled(code)
            if label in self.columns:  # A column may be named log(x).
                label = f"I({label})"
        self.expressions[label] = FactorCode.of_code(label, code, self._column_of, self.columns, self.caller)
        return label

    def _in_python(self, text: str) -> str:
        """Respell a caret, a name between backticks, and a bare one such as Sepal.Length or yield."""

        def respell(match: re.Match[str]) -> str:
            word = match[0]
            if word == "^":
                return "**"
            if word.startswith("`"):
                return self._alias(word[1:-1])
            if word[0] in "'\"." or word[0].isdigit() or word in ("True", "False", "None"):
                return word
            name = word
            while name and name not in self.columns:  # What follows the column may be a method.
                name = name.rpartition(".")[0]
            return self._alias(name) + word.removeprefix(name) if name else word

        return re.sub(rf"{_QUOTED}|[\w.]+|\^", respell, text)

    def _alias(self, name: str) -> str:
        if _is_name(name) and not re.fullmatch(_ALIAS, name):
            return name
        if name not in self.aliased:
            self.aliased.append(name)
        return f"_column_{self.aliased.index(name)}_"

    def _column_of(self, word: str) -> str:
        alias = re.fullmatch(_ALIAS, word)
        return self.aliased[int(alias[1])] if alias else word

    def _spelled(self, code: str) -> str:
        return re.sub(_ALIAS, lambda alias: f"`{self._column_of(alias[0])}`", code)

    def _unreadable(self, text: str, error: Exception) -> RiskminError:
        odd = [
            name for name in self.columns if not _is_name(name) and name in text and f"`{name}`" not in text
        ]
        cure = (
            f"Put `{max(odd, key=len)}` between backticks."
            if odd
            else 'Write it like "y ~ a + log(b) + c:d | e".'
        )
        reason = self._spelled(str(error).splitlines()[0].rstrip("."))
        return RiskminError(f"Cannot read {text.strip()!r} in the formula. {reason}. {cure}")
