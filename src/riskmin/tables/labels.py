"""What a column's own labels say about its spellings: whether case matters, and whether NA is a label."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from riskmin.tables.words import category_key, tidy

_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1[ ;]?)+")  # As a key: aa, a/a or aabb.
_HUMP = re.compile(r"[a-z]\d*[A-Z]")  # No change of case makes two such spellings of one word: aB3x, Ab3X.
_ANSWERS = ("y", "n", "m", "f", "t", "no", "ok")  # These are typed in any case.

# A second spelling that is as common as this is no slip.
_COMMON_ROWS = 5
_COMMON_SHARE = 0.2

# Beside these, NA is North America.
_REGIONS = {"EU", "EUR", "EMEA", "APAC", "APJ", "LATAM", "AMER", "MENA", "ANZ", "OCE", "EUW"}
_CONTINENTS = {"AF", "AN", "AS", "OC", "SA"}


def case_matters(tally: Mapping[str, int]) -> bool:
    """Tell whether spellings that differ in case alone are different things. `tally` counts their rows."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for spelling, rows in tally.items():
        groups[category_key(spelling)][category_key(spelling, True).removesuffix(".")] += rows
    varied = {key: group for key, group in groups.items() if len(group) > 1 and key not in _ANSWERS}
    for key, group in varied.items():
        # AA and Aa are genotypes, but AA and aa may be one airline.
        if _GENOTYPE.fullmatch(key) and not all(text.isupper() or text.islower() for text in group):
            return True
        if sum(bool(_HUMP.search(text)) for text in group) > 1 and " " not in key:
            return True
        second = group.most_common(2)[1][1]
        is_common = second >= max(_COMMON_ROWS, _COMMON_SHARE * group.total())
        # Rows from two sources differ in all their labels, and Co and CO in only one.
        is_alone = len(groups) == 1 or 2 * len(varied) <= len(groups)
        if is_common and (len(key) == 1 or (len(key) == 2 and is_alone)):
            return True
    return False


def region_words(spellings: Collection[str]) -> tuple[str, ...]:
    """Return the spellings of NA, if the other labels are regions of the world."""
    found = tuple(word for word in ("NA", "na") if word in spellings)
    if not found:
        return ()
    others = {tidy(spelling).upper() for spelling in spellings} - {"", "NA"}
    return found if others & _REGIONS or (len(others) > 1 and others <= _CONTINENTS) else ()
