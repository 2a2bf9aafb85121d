"""The group lasso (Yuan and Lin 2006) and its mix with the lasso (Simon and others 2013)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from riskmin._names import check_number, unknown
from riskmin._types import Array, Matrix
from riskmin.data.sources import source_labels, source_names
from riskmin.errors import RiskminError
from riskmin.penalties.grouped import grouped
from riskmin.penalties.regularizer import Regularizer
from riskmin.penalties.separable import Penalty

_FORMS = "a label for each column, as in [0, 0, 1], or lists of columns, as in [[0, 1], [2]]"


def _is_list(value: Any) -> bool:
    return not isinstance(value, int | str) and np.iterable(value)


def _label(value: Any) -> int | str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise RiskminError(f"groups takes whole numbers or text, not {value!r}: give {_FORMS}.")


def _numbered(labels: Any) -> list[int]:
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]


@dataclass(frozen=True)
class GroupLasso(Penalty):
    """(1 − l1_ratio)·Σ √size·‖w_g‖₂ + l1_ratio·Σ|wⱼ|, which takes each group g in or leaves it out whole.

    Parameters
    ----------
    groups : sequence, optional
        A label for each column, or lists of columns by position or name, where a column in no list keeps
        its default group. By default a group is all features of one source column: a category's indicators,
        or a spline's basis. A multinomial group holds the coefficients of all classes.
    l1_ratio : float
        From 0 to 1. Above 0, a group that is in may have zeros of its own.

    Examples
    --------
    >>> import riskmin as rm
    >>> from sklearn.datasets import load_diabetes
    >>> penalty = GroupLasso([[0, 1], [2, 3], [4, 5, 6, 7, 8, 9]])
    >>> rm.ERMRegressor(penalty=penalty, alpha=20).fit(*load_diabetes(return_X_y=True)).coef_[:4] != 0
    array([False, False,  True,  True])
    """

    name: ClassVar[str] = "group"
    groups: Any = None
    l1_ratio: float = 0

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, 0, 1, closed=True)
        if self.groups is None:
            return
        if not _is_list(self.groups):
            raise RiskminError(f"groups must be {_FORMS}, not {self.groups!r}.")
        given = list(self.groups.values() if isinstance(self.groups, Mapping) else self.groups)
        if any(map(_is_list, given)):
            given = [tuple(map(_label, each if _is_list(each) else [each])) for each in given]
        elif isinstance(self.groups, Mapping):
            raise RiskminError(f"A dict of groups must hold lists of columns: give {_FORMS}.")
        object.__setattr__(self, "groups", tuple(each if _is_list(each) else _label(each) for each in given))

    def _on_columns(self, X: Matrix, names: Array | None) -> Penalty:
        count = X.shape[1]
        listed = any(map(_is_list, self.groups or ()))
        if not listed and len(self.groups or ()) == count:
            return self
        defaults = _numbered(source_labels(X, names))
        if self.groups is None:
            return replace(self, groups=defaults)
        if listed:
            return replace(self, groups=self._listed(defaults, names))
        if len(self.groups) == max(defaults) + 1:
            return self._on_basis(np.array(defaults))
        raise RiskminError(f"GroupLasso has {len(self.groups)} labels for {count} columns: give one each.")

    def _listed(self, defaults: list[int], names: Array | None) -> list[int]:
        """Turn lists of columns into labels. The name of a source column stands for all its features."""
        known: dict[Any, set[int]] = {column: {column} for column in range(len(defaults))}
        for spelled in () if names is None else (names, source_names(names)):
            for column, name in enumerate(spelled):
                known.setdefault(name, set()).add(column)
        labels = list(defaults)
        for number, group in enumerate(self.groups, len(defaults)):
            for member in group:
                if isinstance(member, str) and names is None:
                    raise RiskminError(
                        f"groups names the column {member!r}, but X has no names: give positions or a frame, "
                        "which a pipeline passes on after set_output(transform='pandas')."
                    )
                if isinstance(member, str) and member not in known:
                    raise unknown("column in groups", member, list(known)[len(defaults) :])
                if member not in known:
                    raise RiskminError(
                        f"groups lists the column {member!r}, but those of X are 0 to {len(defaults) - 1}."
                    )
                if any(len(defaults) <= labels[column] < number for column in known[member]):
                    raise RiskminError(f"The groups overlap in the column {member!r}: list it in only one.")
                for column in known[member]:
                    labels[column] = number
        return labels

    def _on_basis(self, owners: Array) -> Penalty:
        return replace(self, groups=[self.groups[owner] for owner in owners])

    def _notes(self, X: Matrix, names: Array | None) -> list[str]:
        if self.groups is not None or len(set(source_labels(X, names))) < X.shape[1]:
            return []
        return [
            "No columns are indicators of one category, so each is a group of its own, as under the lasso: "
            "GroupLasso(groups) says which belong together."
        ]

    def _bind(self, scales: Array, factors: Array | float, intercept: bool) -> Regularizer:
        labels = np.array(_numbered(self.groups))
        weights = (1 - self.l1_ratio) * np.sqrt(np.bincount(labels))[labels]
        l1 = self.l1_ratio * scales * factors
        ridge = np.append(1.0 - intercept, np.zeros_like(scales))
        units = np.append(1.0, scales * factors)
        return grouped(
            np.append(-1, labels), np.append(0.0, weights), units, np.append(0.0, l1), ridge, scales
        )
