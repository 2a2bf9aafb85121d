"""`monotone={"debt": 1, "income": -1}`: from the columns that a user names to a sign for each feature."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError, setting

# Pairs of a column, by name or position, and its sign. Unlike a dict they can be hashed and saved.
Monotone: TypeAlias = tuple[tuple[str | int, int], ...]


def read_monotone(given: Any) -> Monotone | None:
    """Check what needs no table, and return None for no constraint. Its own result reads as itself."""
    if given is None:
        return None
    try:
        signs = dict(given)
    except (TypeError, ValueError):
        raise RiskminError(
            f"{setting('monotone')} gives columns a sign, as in {{'debt': 1, 'income': -1}}, not {given!r}."
        ) from None
    pairs: list[tuple[str | int, int]] = []
    for column, sign in signs.items():
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise RiskminError(f"{setting('monotone')} takes columns by name or position, not {column!r}.")
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise RiskminError(
                f"{setting('monotone')} gives {column!r} the sign {sign!r}: use 1 for an effect that never "
                "falls, and -1 for one that never rises."
            )
        pairs.append((str(column) if isinstance(column, str) else int(column), int(float(sign))))
    return tuple(pairs) or None


def monotone_signs(
    given: Mapping[Any, int] | Monotone | None,
    names: Sequence[str] | Array | None,
    count: int,
    categories: Array | None = None,
) -> Array:
    """Return 1, -1 or 0 for each of `count` features, whose `names` may be unknown.

    `categories` marks the features that hold codes. Indicators are known by their names, such as `town=Bern`.
    """
    signs = np.zeros(count, np.int8)
    labels = None if names is None else [str(name) for name in names]
    for column, sign in read_monotone(given) or ():
        feature = _feature_of(column, labels, count)
        if sign and categories is not None and categories[feature]:
            raise _category_error(column)
        if signs[feature] * sign < 0:
            raise RiskminError(f"{setting('monotone')} gives the column {column!r} both signs: keep one.")
        signs[feature] = sign or signs[feature]
    return signs


def check_one_score(classes: int) -> None:
    """Refuse classes without an order, among which no direction is up."""
    if classes > 2:
        raise RiskminError(
            f"{setting('monotone')} needs one score that rises or falls, and y has {classes} classes: use "
            f"{setting('loss', 'ordinal')} if they have an order, or set one class against the rest."
        )


def _feature_of(column: str | int, names: list[str] | None, count: int) -> int:
    if isinstance(column, int):
        if not 0 <= column < count:
            raise RiskminError(
                f"{setting('monotone')} has the column {column}, but those of X are 0 to {count - 1}."
            )
        return column
    if names is None:
        raise RiskminError(
            f"{setting('monotone')} names the column {column!r}, but X has no names: give positions or a "
            "frame, which a pipeline passes on after set_output(transform='pandas')."
        )
    if column in names:
        return names.index(column)
    if any(name.startswith(f"{column}=") for name in names):
        raise _category_error(column)
    if made := [name for name in names if name.startswith(f"{column} (")]:
        raise RiskminError(
            f"{setting('monotone')} names {column!r}, which the model sees only as features such as "
            f"{made[0]!r}: make it a column of numbers, or leave it out."
        )
    raise unknown("monotone column", column, names)


def _category_error(column: str | int) -> RiskminError:
    return RiskminError(
        f"The column {column!r} is a category, whose levels have no order to rise or fall in: turn it into "
        f"numbers, or leave it out of {setting('monotone')}."
    )
