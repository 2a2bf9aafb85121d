"""What the letters and signs beside a column's numbers mean: its unit, magnitudes such as 3.9M, or flags."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._types import Array

CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|Rs\.?)"
MAGNITUDES = {
    **dict.fromkeys(("k", "K", "thousand"), 1e3),
    **dict.fromkeys(("m", "M", "MM", "mn", "mln", "Mio", "million", "Million"), 1e6),
    **dict.fromkeys(("b", "B", "bn", "Bn", "bln", "billion", "Billion"), 1e9),
    **dict.fromkeys(("T", "tn", "trillion", "Trillion"), 1e12),
}
# A number in one of these, among numbers in another, is refused. Any other word makes its cell a stray.
_MEASURES = re.compile(
    r"[gmshlLtkKMG]|(?i:[kmµμ]g|lb|oz|tonne|pound|[kcmµμn]m[23]?|m[23]|mi|mile|ft|feet|in|inch|inche|yd|acre"
    r"|[mcd]l|gal|ms|sec|second|min|minute|hr|hour|day|wk|week|mo|month|yr|year|°[CF]|[kmgt]i?b|[km]wh?"
    r"|mph|km/h|m/s|[mµμ]?(g|mol)/[dm]?l|mn|bn|thousand|[mb]illion)"
)

# Eurostat's letters for provisional, estimated, a break in the series, and so on. Two are also units.
_FLAG = re.compile(r"[bcdefinpruz]{1,3}")
_DOUBTFUL_FLAG = re.compile(r"[bcdefimnprsuz]{1,3}")

_SAME_SIGN = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}
_MOST = 0.8  # A word is a column's unit if this share of its numbers has it.


class TrainedUnit(NamedTuple):
    """What training settled about a column's unit."""

    unit: str | None
    scaled: bool
    untidy: bool


class Units(NamedTuple):
    """A column's unit, and for each cell what becomes of its number."""

    unit: str | None
    scaled: bool  # Whether K, M and the like are magnitudes here.
    factors: Array  # NaN for a cell with another word than the column's.
    foreign: Array  # Those of them that are in another unit of measure.
    flagged: Array


def unit_key(unit: str | None) -> str | None:
    """Return what all spellings of a unit share, such as lb, lbs and LB."""
    if unit is None or len(unit) < 2:
        return unit
    if unit in _SAME_SIGN:
        return _SAME_SIGN[unit]
    return unit.casefold().removesuffix("s") if len(unit) > 2 else unit.casefold()


def is_sign(unit: str) -> bool:
    """Tell a currency, a percent sign or the like from a word."""
    return bool(pl.Series([unit]).str.contains(rf"^(?:{CURRENCY}|[%‰])$")[0])


def settle_units(cells: pl.DataFrame, plain: Array, trained: TrainedUnit | None) -> Units:
    """Judge the `cells` that `read_numbers` took apart. `plain` holds the column's numbers without a unit."""
    marks = cells["unit"]
    tally = Counter(dict(marks.drop_nulls().value_counts().iter_rows()))
    numbers = tally.total() + len(plain)
    attached = set(marks.filter(~cells["spaced"].fill_null(False)).unique())
    flags = _flags(tally, attached, numbers, trained)
    words = Counter({word: rows for word, rows in tally.items() if word not in flags})
    signs = {word for word in words if is_sign(word)}
    is_short = bool((cells.filter(marks.is_not_null())["."].abs() < 1e3).all())
    scaled = trained.scaled if trained else _are_magnitudes(words, signs, attached, plain, is_short)
    factors = dict.fromkeys(flags, 1.0)
    if scaled:
        factors |= {word: MAGNITUDES[word] for word in words if word in MAGNITUDES}
    others = sorted(words.keys() - factors.keys(), key=lambda word: (-words[word], word))
    unit = None
    if others:
        alike = [word for word in others if unit_key(word) == unit_key(others[0])]
        is_common = sum(words[word] for word in alike) > max(1, _MOST * numbers)
        if others[0] in signs or is_common or (trained and unit_key(trained.unit) == unit_key(others[0])):
            unit = others[0]
            factors |= dict.fromkeys(alike, 1.0)
    strays = [word for word in others if word not in factors]
    measures = [word for word in strays if word in signs or _is_measure(word)]
    return Units(
        unit,
        scaled,
        marks.replace_strict(factors | dict.fromkeys(strays, np.nan), default=1.0).to_numpy(),
        _among(marks, measures),
        _among(marks, flags),
    )


def _among(marks: pl.Series, words: Collection[str]) -> Array:
    return marks.is_in(list(words)).fill_null(False).to_numpy()


def _is_measure(word: str) -> bool:
    return any(_MEASURES.fullmatch(spelling) for spelling in (word, unit_key(word) or word))


def _flags(tally: Counter[str], attached: set[str], numbers: int, trained: TrainedUnit | None) -> list[str]:
    """Return the words that remark on a number and leave its value alone, as in 3810 p."""
    sure = [word for word in tally if _FLAG.fullmatch(word) and not _is_measure(word)]
    if not sure or not all(_DOUBTFUL_FLAG.fullmatch(word) and word not in attached for word in tally):
        return []
    if trained:
        is_unit = trained.unit is not None and not _FLAG.fullmatch(trained.unit)
    else:
        is_unit = len(tally) == 1 and tally.total() == numbers
    return [] if is_unit else list(tally)


def _are_magnitudes(
    words: Counter[str], signs: set[str], attached: set[str], plain: Array, is_short: bool
) -> bool:
    """K may be kelvin and M months, but not in a column that goes from one magnitude to the next.

    `is_short` says that the numbers before them are under 1,000, as abbreviations are.
    """
    found = [word for word in words if word in MAGNITUDES]
    if sum(words[word] for word in found) <= sum(words[word] for word in words.keys() - signs - set(found)):
        return False
    steps = sorted({MAGNITUDES[word] for word in found})
    if len(steps) > 1:
        return bool((np.diff(np.log10(steps)).round() == 3).all())
    if signs:
        return True
    sizes = np.abs(plain[plain != 0])
    if not all(word in attached or len(word) > 1 for word in found):
        return False
    if not len(sizes):
        return is_short and steps[0] == 1e3
    return bool(steps[0] == 1e3 or np.median(sizes) >= steps[0] / 1e3)
