"""The names of coefficients as a reader of a paper wants them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from riskmin._names import unknown
from riskmin.errors import RiskminError, setting
from riskmin.inference.estimates import Estimates

_COLON = re.compile(r":(?! )(?![^\[]*\])(?![^(]*\))")  # Between the factors of a product.
_LEVEL = re.compile(r"(.+?)(?:\[(?:T\.)?(.*)\]|(?<![=<>! ])=(?![^(]*\))(.+))")  # race[T.black] or race=black.
_CATEGORY = re.compile(r"(?:C|factor)\(`?([^,`]+)`?(?:,.*)?\)")


def check_labels(labels: Any) -> Mapping[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        raise RiskminError(f'{setting("labels")} gives names their labels, as in {{"educ": "Schooling"}}.')
    return {str(name): str(label) for name, label in labels.items()}


def readable(name: str, labels: Mapping[str, str]) -> str:
    """Return a name's label, or one that is made of the labels of its variables.

    >>> readable("C(race)[T.black]:educ", {"race": "Race", "educ": "Schooling"})
    'Race: black × Schooling'
    """
    if name in labels:
        return labels[name]
    factors = _COLON.split(name)
    parts = [_of_factor(factor, labels) for factor in factors]
    if parts != factors:
        return " × ".join(parts)
    outcome, colon, rest = name.partition(": ")  # One of several classes.
    return outcome + colon + readable(rest, labels) if colon else name


def _of_factor(factor: str, labels: Mapping[str, str]) -> str:
    level = _LEVEL.fullmatch(factor)
    if factor in labels or not level:
        return labels.get(factor, factor)
    category = _CATEGORY.fullmatch(level[1])
    variable = category[1] if category and level[1] not in labels else level[1]
    return f"{labels[variable]}: {level[2] or level[3]}" if variable in labels else factor


def chosen_names(tables: Sequence[Estimates], keep: Sequence[str] | str | None) -> list[str]:
    """Return the coefficients to show. A term stands for all of its own."""
    names = list(dict.fromkeys(name for table in tables for name in table.names))
    if keep is None:
        return names
    chosen = []
    for name in [keep] if isinstance(keep, str) else keep:
        found = [name] if name in names else [each for one in tables for each in one._terms().get(name, ())]
        if not found:
            raise unknown("coefficient", name, names)
        chosen += found
    return list(dict.fromkeys(chosen))


def headed(results: Any, caller: str) -> dict[Any, Estimates]:
    """Return one result, or a list or dict of them, by their heads."""
    if not isinstance(results, Mapping):
        listed = list(results) if isinstance(results, Sequence) else [results]
        results = {f"({at + 1})": each for at, each in enumerate(listed)}
    if not results or not all(isinstance(each, Estimates) for each in results.values()):
        raise RiskminError(f"{caller} takes a list of results from regress, infer or partial_effect.")
    return dict(results)
