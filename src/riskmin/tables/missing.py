"""What `missing` says: the codes that stand for a missing value, and the columns whose numbers are real."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.tables.sentinels import sentinels
from riskmin.tables.words import match_names

# A code, a list of codes, or a dict of those by column. Text may also be COLUMN=CODE, as at the prompt.
Missing: TypeAlias = "float | str | Iterable[float | str] | Mapping[str, Any] | MissingCodes | None"
REAL = "none"  # In place of a code: the other numbers are real, whatever they look like.
TARGET = "y"  # What `missing` calls a target that is no column of the table.


@dataclass(frozen=True)
class MissingCodes:
    """The codes as text: the `general` ones, and those `by_column`."""

    general: tuple[str, ...] = ()
    by_column: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, missing: Missing, columns: Iterable[str]) -> "MissingCodes":
        """Read any spelling of `missing`. The columns that it names must be among `columns`."""
        if isinstance(missing, MissingCodes):
            return missing
        if missing is None:
            return cls()
        if isinstance(missing, Mapping):
            pairs = [(str(name), code) for name, codes in missing.items() for code in _as_texts(codes)]
        else:
            pairs = [code.rpartition("=")[::2] for code in _as_texts(missing)]
        names = list(columns)
        by_column: dict[str, tuple[str, ...]] = {}
        for typed, code in pairs:
            name = typed and match_names([typed], names).get(typed)
            if name is None:
                raise unknown(f"{setting('missing')} column", typed, names)
            by_column[name] = (*by_column.get(name, ()), code.strip())
        return cls(by_column.pop("", ()), by_column)

    def codes(self, name: str) -> tuple[str, ...]:
        """Return the codes of one column. Said of it by name, "none" may be one of its categories."""
        return (*(code for code in self.general if code != REAL), *self.by_column.get(name, ()))

    def gaps(self, name: str, cells: Any) -> Array:
        """Mark the cells of a column, of any type, that hold one of its codes."""
        if not (codes := self.codes(name)):
            return np.zeros(len(cells), bool)
        values = np.asarray(cells)
        numbers = [float(code.replace(",", ".")) for code in codes if _is_number(code)]
        if values.dtype.kind == "f":
            return np.isin(values, np.array(numbers, values.dtype))
        if values.dtype.kind in "iu":
            return np.isin(values, numbers)
        return np.isin(np.strings.strip(values.astype(str)), [*codes, *map(str, numbers)])

    def is_real(self, name: str) -> bool:
        """Tell whether the user vouches for a column's other numbers."""
        return REAL in (*self.general, *self.by_column.get(name, ()))

    def suspects(self, name: str, values: Array) -> list[str]:
        """Return the numbers of a column that look like codes, and of which `missing` says nothing."""
        if self.is_real(name):
            return []
        return sentinels(values[~self.gaps(name, values)] if self.codes(name) else values)

    def check(self, columns: Mapping[str, Array]) -> None:
        """Refuse columns of numbers in which one may be a code: a line or a mean would follow it."""
        found = {name: codes for name, values in columns.items() if (codes := self.suspects(name, values))}
        if not found:
            return
        name, codes = next(iter(found.items()))
        others = ", ".join(f"{' and '.join(found[other])} in {other!r}" for other in list(found)[1:6])
        raise RiskminError(
            f'{name!r} has {" and ".join(codes)}, apart from its other values, like a code for "missing". '
            f"If it is one, pass {declaration(name, codes)}; if it is a real value, pass "
            f"{declaration(name, [REAL])}." + (f" Likewise {others}." if others else "")
        )

    def target_gaps(self, y: Any, name: str = TARGET) -> Array:
        """Mark the rows whose target is a code. Refuse a target in which another number may be one."""
        target = np.asarray(y)
        outputs = target.T if target.ndim == 2 else [target]
        if target.dtype.kind in "iuf":
            for output in outputs:
                self.check({name: output.astype(float, copy=False)})
        return np.asarray(np.any([self.gaps(name, output) for output in outputs], axis=0))

    def check_target(self, y: Any) -> None:
        """Refuse a target with any code, for a step that cannot leave rows out."""
        if np.ndim(y := np.asarray(y)) not in (1, 2) or not y.size:
            return  # The estimator that follows will say what is wrong with it.
        if (gaps := self.target_gaps(y)).any():
            raise RiskminError(
                f"{TARGET} has a code of {setting('missing')} in row {gaps.argmax()}, so that target is not "
                "known: drop such rows, or give the code for the other columns by name."
            )


def declaration(name: str, codes: Sequence[str]) -> str:
    """Return what the user would type to give a column these codes."""
    listed = repr(REAL) if REAL in codes else f"[{', '.join(codes)}]"
    python = f"missing={{{name!r}: {listed}}}"
    flags = (setting("missing", shlex.quote(f"{name}={code}"), python=python) for code in codes)
    return " ".join(dict.fromkeys(flags))


def _as_texts(codes: Any) -> list[str]:
    listed = [codes] if np.isscalar(codes) else codes
    if not isinstance(listed, Iterable) or not all(map(np.isscalar, listed := list(listed))):
        raise RiskminError(
            f"{setting('missing')} takes a code such as -999, a list of codes, {REAL!r}, or a dict of those "
            f"by column, not {codes!r}."
        )
    texts = [code if isinstance(code, str) else str(code).removesuffix(".0") for code in listed]
    return texts or [REAL]


def _is_number(code: str) -> bool:
    try:
        float(code.replace(",", "."))
    except ValueError:
        return False
    return True
