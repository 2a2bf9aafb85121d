"""Rows go together by position, so pandas indexes that say otherwise are refused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskmin.errors import RiskminError


def has_index(values: Any) -> bool:
    """Say whether this is one of pandas' frames or series, without importing that."""
    return type(values).__module__.partition(".")[0] != "dask" and hasattr(values, "iloc")


def two_orders(first: str, second: str) -> RiskminError:
    return RiskminError(
        f"{first} and {second} have the same index in different orders, so their rows may go together by "
        f"label or by position: sort both with sort_index(), or pass {second}.values if the positions "
        "are right."
    )


def same_index(index: Any, other: Any) -> bool:
    return bool(index.equals(other) or index.tolist() == other.tolist())  # The first minds their types.


def is_reordered(index: Any, other: Any) -> bool:
    """Say whether two pandas indexes hold the same labels in different orders."""
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    return bool(index.isin(other).all() and other.isin(index).all() and not same_index(index, other))


def check_orders(**given: Any) -> None:
    """Refuse any two of these, or of the columns in a dict among them, that hold their rows in two orders."""
    indexes: dict[str, Any] = {}
    for name, values in given.items():
        if values is None or isinstance(values, np.ndarray):
            continue
        parts = {name: values}
        if isinstance(values, Mapping):
            parts = {f"{name}[{key!r}]": column for key, column in values.items()}
        for own, part in parts.items():
            if not has_index(part) or any(part.index.equals(index) for index in indexes.values()):
                continue
            for earlier, index in indexes.items():
                if is_reordered(index, part.index):
                    raise two_orders(earlier, own)
            indexes[own] = part.index


def check_alignment(X: Any, values: Any, name: str = "y") -> None:
    """Refuse `values` that hold the rows of X in another order."""
    check_orders(X=X, **{name: values})
