"""Linear hypotheses, such as "a = b, c = 0", as a matrix. formulaic does the algebra, on aliases of names."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_restrictions(
    text: str, names: Sequence[str], terms: Mapping[str, Sequence[str]]
) -> tuple[list[str], Array, Array]:
    """Return each restriction as it was typed, and R and r of R·coef = r.

    One of the `terms`, alone or set to 0, stands for a restriction on each of its coefficients.
    """
    if not isinstance(text, str):
        raise RiskminError(f'A hypothesis is text, such as "a = b, c = 0", not {text!r}.')
    known = list(dict.fromkeys([*names, *terms]))
    aliases = [f"b{at}" for at in range(len(known))]
    labels = []
    forms = []
    for typed, code in _aliased(text, known):
        sides = code.split("=") if "=" in code else [code, "0"]
        for at, (left, right) in enumerate(itertools.pairwise(sides), 1):  # a = b = 0 is two.
            slopes, value = _linear_form(f"({left})-({right})", aliases, typed)
            if not slopes[len(names) :].any():
                labels.append(typed if len(sides) == 2 else f"{typed} ({at})")
                forms.append(np.append(slopes[: len(names)], value))
                continue
            term = known[np.flatnonzero(slopes)[-1]]
            if value or np.count_nonzero(slopes) > 1:
                raise RiskminError(
                    f"{term!r} is a whole term, which can only be tested against 0: name its coefficients, "
                    f"such as {terms[term][0]!r}."
                )
            labels += terms[term]
            forms += [np.eye(1, len(names) + 1, names.index(name))[0] for name in terms[term]]
    return labels, np.array(forms)[:, :-1], np.array(forms)[:, -1]


def _aliased(text: str, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each restriction as it was typed, and with b0, b1, … for its names."""
    # A name may hold any operator, as `town=Bern` and `C(x, levels=…)` do, so the longest that fits is taken.
    bare = sorted((name for name in names if not re.fullmatch(_NUMBER, name)), key=len, reverse=True)
    known = "|".join(re.escape(name).replace(r"\ ", r"\s*") for name in bare) or "(?!)"
    pattern = (
        rf"`([^`]*)`(?![\w(\[])|((?:{known})(?![\w.\[(:]))|({_NUMBER})(?!\w)|(=+|[-+*/(),])|([^\s=+*/,-]+)"
    )
    squeezed = {"".join(name.split()): name for name in bare}  # A formula's x**2 is named x ** 2.
    code = ""
    start = 0
    for token in re.finditer(pattern, text):
        quoted, name, number, operator, other = token.groups()
        if name and name not in names:
            name = squeezed["".join(name.split())]
        if operator == ",":
            yield text[start : token.start()].strip(), code
            code = ""
            start = token.end()
        elif operator:
            code += operator[0]
        elif number:
            code += " " + np.format_float_positional(float(number), trim="0")
        elif (name := name or quoted or other) in names:
            code += f" b{names.index(name)}"
        else:
            raise unknown("coefficient", name, names)
    yield text[start:].strip(), code


def _linear_form(code: str, aliases: list[str], typed: str) -> tuple[Array, float]:
    from formulaic.errors import FormulaicError  # It is slow to load.
    from formulaic.utils.constraints import LinearConstraints

    # formulaic reads no sign after an operator.
    code = re.sub(r"(?<=[-+*/(])\+", "", code)
    code = re.sub(r"([*/])-", r"*(0-1)\1", code)
    code = re.sub(r"(?<=[-+(])-", "(0-1)*", code)
    try:
        found = LinearConstraints.from_spec(code, aliases)
        slopes = found.constraint_matrix[0]
        value = float(found.constraint_values[0])
        if slopes.any() and np.isfinite([*slopes, value]).all():
            return slopes, value
    except (FormulaicError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        pass
    raise RiskminError(f'Cannot read {typed!r} as a linear restriction: write it like "2*a + b = 1".')
