"""Checks on the names and numbers that users type, with messages that name the cure."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real

from riskmin.errors import RiskminError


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
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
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
