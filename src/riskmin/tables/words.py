"""When two spellings mean the same name, the same category, or no value at all."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np

from riskmin.errors import setting

Key = Callable[[str], str]
# Case matters here: "Na" is sodium and "Nan" a name.
MISSING = (
    *("", "?", ".", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "\\N", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
    *("#NULL!", "#NV", "#SPILL!", "#CALC!"),
)
# In a column that is declared to hold categories, these are among them: NA may be North America.
WORDS_FOR_MISSING = ("NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "NAN", "NULL", "null", "Null")
# Among numbers or dates these are gaps too, but as categories they may well mean something.
MISSING_AMONG_NUMBERS = ("-", "--", "---", "–", "—", "..", "...", "none", "nil", "missing", "unknown", "na")

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]")
_WHOLE_NUMBER = re.compile(r"(?:\+|(-)(?=0*[1-9]))?0*(\d+)(?:[.,]0{1,2})?")
_WORD_BREAK = re.compile(r"[\s_]+|(?<=[^\W\d])[.-](?=[^\W\d])")


def tidy(text: str) -> str:
    """Return text as it looks: composed accents, single spaces, and nothing that a terminal would obey."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def literal_name(name: str) -> str:
    """Return a name that Polars will not take for a pattern. Matching ignores the added space."""
    return f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name


@functools.lru_cache(maxsize=2**14)
def category_key(text: str, match_case: bool = False) -> str:
    """Return what all spellings of one category share. Spreadsheets turn 07 into 7, and 7 into 7.0."""
    key = tidy(unicodedata.normalize("NFKC", text))
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return (whole[1] or "") + whole[2]
    return key if match_case else key.casefold().removesuffix(".") or key


def value_key(text: str) -> str:
    """Return what true and 1 share, or 0.1, 0.10 and the 0.100000001 of a float32."""
    try:
        number = float({"true": 1, "false": 0}.get(text.casefold(), text))
    except ValueError:
        return text
    return str(np.float32(number)) if abs(number) < 2**24 else text  # Longer codes would lose digits.


def name_key(name: str) -> str:
    """Return what `ChestPain`, `chest_pain` and `Chest Pain` share."""
    return _WORD_BREAK.sub("", tidy(unicodedata.normalize("NFKC", name)).casefold())


def match_names(
    wanted: Iterable[str], names: Iterable[str], others: Iterable[str] = (), key: Key = name_key
) -> dict[str, str]:
    """Return the column for each wanted name that has one: spelled alike, or else the only near spelling.

    `others` are names known to be different columns, so that `X` never stands in for a missing `x`.
    """
    asked = set(wanted)
    present = set(names)
    found = {name: name for name in asked & present}
    free = _by_key(present - asked - set(others), key) if asked - present else {}
    for shared, seekers in _by_key(asked - present, key).items():
        if len(seekers) == 1 and len(free.get(shared, ())) == 1:
            found[seekers[0]] = free[shared][0]
    return found


def _by_key(names: set[str], key: Key) -> dict[str, list[str]]:
    return {shared: list(same) for shared, same in itertools.groupby(sorted(names, key=key), key)}


def count(number: int, noun: str, plural: str = "") -> str:
    """Return "1 row" or "2 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quoted(values: Iterable[object], most: int = 5) -> str:
    """Return the first few values in quotes, for a message."""
    texts = [str(value) for value in values]
    shown = ", ".join(repr(text if len(text) <= 40 else text[:39] + "…") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def settings(*names: str) -> str:
    """Return "`a`, `b` and `c`", as the user would type them."""
    return f"{', '.join(map(setting, names[:-1]))} and {setting(names[-1])}"
