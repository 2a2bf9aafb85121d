"""Checks on the names and numbers that users type, with messages that name the cure."""

import dataclasses
import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

from riskmin.errors import RiskminError, setting

Part = TypeVar("Part")

_OUTSIDE_BRACKETS = re.compile(r"[,:](?![^\[]*\])")


def unknown(kind: str, name: object, known: Iterable[str]) -> RiskminError:
    """Return the error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return RiskminError(f"Unknown {kind} {name!r}: did you mean {by_lower_case[close[0]]!r}?")
    listed = ", ".join(map(repr, names[:12])) + (", …" if len(names) > 12 else "")
    return RiskminError(f"Unknown {kind} {name!r}: choose from {listed}.")


def check_number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, closed: bool = False
) -> float:
    """Return a finite `value` between `low` and `high`; `closed` allows the two ends."""
    if isinstance(value, float | Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        if low < number < high or (closed and number in (low, high)):
            return number
    limits = [f"{'at least' if closed else 'above'} {low:g}"] if math.isfinite(low) else []
    limits += [f"{'at most' if closed else 'below'} {high:g}"] if math.isfinite(high) else []
    raise RiskminError(
        f"{name} must be a finite number {' and '.join(limits)}".rstrip() + f", not {value!r}."
    )


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return `value` if it is a whole number of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise RiskminError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def resolve(kind: str, given: object, table: Mapping[str, Callable[[], Part]], base: Any) -> Part:
    """Return the loss, hypothesis or penalty that a name stands for; an instance of `base` is itself."""
    if isinstance(given, base):
        return given  # type: ignore[no-any-return]
    if isinstance(given, type) and issubclass(given, base):
        raise RiskminError(f"The {kind} must be an object, not a class: write {given.__name__}().")
    if isinstance(given, str) and given in table:
        return table[given]()
    raise unknown(kind, given, table)


def parse_part(kind: str, text: str, table: Mapping[str, Any], also: Sequence[str] = ()) -> Any:
    """Return the part that such text as `pinball:quantile=0.9` describes: the reverse of `describe`."""
    name, *pairs = (piece.strip() for piece in _OUTSIDE_BRACKETS.split(text))
    settings = {}
    for pair in filter(None, pairs):
        key, equals, value = (piece.strip() for piece in pair.partition("="))
        if not equals or key in settings:
            raise RiskminError(
                f"Cannot read {pair!r} in {text!r}: give each parameter once, as in pinball:quantile=0.9, "
                f"and {setting(kind, python='the text')} once for each {kind}."
            )
        settings[key] = _value(value)
    return _build(kind, name.lower().replace("-", "_"), settings, table, also)


def _build(
    kind: str, name: str, settings: dict[str, Any], table: Mapping[str, Any], also: Sequence[str]
) -> Any:
    if name not in table:
        raise unknown(kind, name, [*table, *also])
    fields = {field.name: field for field in dataclasses.fields(table[name]) if field.init}
    strangers = {key: settings.pop(key) for key in list(settings) if key not in fields}
    if strangers and "kernel" in fields:  # Nystroem hands them to its kernel.
        inner = settings.get("kernel", fields["kernel"].default)
        settings["kernel"] = _build("kernel", str(getattr(inner, "name", inner)), strangers, table, ())
    elif strangers and not fields:
        raise RiskminError(f"The {kind} {name!r} has no parameters: write just {name}.")
    elif strangers:
        raise unknown(f"parameter of {name}", next(iter(strangers)), fields)
    return table[name](**settings)


def _value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return tuple(_value(item.strip()) for item in text[1:-1].split("," if "," in text else None))
    return number_or_text(text)


def number_or_text(text: str) -> int | float | str:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def describe(part: Any) -> str:
    """Return a loss, hypothesis or penalty as the command line spells it, such as `rbf:gamma=0.1`."""
    if part is None:
        return "none"
    settings = []
    for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
        value = getattr(part, field.name) if field.repr else None
        if isinstance(value, float):
            settings.append(f"{field.name}={value:.4g}")
        elif dataclasses.is_dataclass(value):
            settings.append(f"{field.name}={describe(value).replace(':', ',', 1)}")
        elif isinstance(value, int | str):
            settings.append(f"{field.name}={value}")
    return f"{part.name}:{','.join(settings)}" if settings else str(part.name)
