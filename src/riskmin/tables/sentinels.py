"""Tell a sentinel, a number that stands for "missing", from the measurements in its column."""

import re

import numpy as np

from riskmin._types import Array

# Surveys and instruments write 9, 99, -9999, 998, 888, 999.9 or -999.25 for a missing value.
_NINES = re.compile(r"-?(9+(\.9+)?|9+[6-8]|9+\.25|88+|777+)")
_LONG_NINES = re.compile(r"(-99+|999+)(\.9+|\.25)?")  # These are codes even where they stand once.
_HEAPS = (-99.0, -999.0, -9999.0, -99999.0)  # These are sought among negative amounts too.
_MOST_CODES = 6  # At one end of a column: refused, does not know, does not apply, and the like.
_FEWEST_ROWS = 3  # A lone 99 or -200 is as likely an outlier.
_FEWEST_AMOUNTS = 10  # With fewer different values, a column holds ratings or levels, which may be negative.
_NEIGHBOURS = 5  # So many of the nearest values show what is usual at a place,
_CONTRAST = 3  # and a code is so many times commoner than they are, or out of their step.
_LEAST_GAP = 0.2  # As a share of the code: the year 99 is no code after 92 and 95.


def sentinels(values: Array) -> list[str]:
    """Return the numbers of a column, which may have NaN, that seem to be codes for a missing value."""
    least = np.fmin.reduce(values, initial=np.inf)
    most = np.fmax.reduce(values, initial=-np.inf)
    # Most columns are cleared without sorting them.
    candidates = [*filter(_is_spelled_as_code, (least, most)), *(code for code in _HEAPS if code > least)]
    if not any((values == code).any() for code in candidates):
        return []
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    low = _negative_among_amounts(levels, counts) or _set_apart(levels, counts)
    high = _set_apart(levels[low:][::-1], counts[low:][::-1])
    found = {*levels[:low], *levels[len(levels) - high :], *_heaps(levels, counts)}
    return [f"{code:.12g}" for code in sorted(found)]


def _is_spelled_as_code(value: float) -> bool:
    return (value < 0 and float(value).is_integer()) or bool(_NINES.fullmatch(f"{value:.12g}"))


def _set_apart(levels: Array, counts: Array) -> int:
    """Count the first `levels` that lie further from all others than those spread."""
    found = 0
    for size in range(1, min(_MOST_CODES, len(levels) - 2) + 1):
        code = levels[size - 1]
        rest = levels[size:]
        if not _is_spelled_as_code(code):
            break
        text = f"{code:.12g}"
        if counts[:size].mean() < _FEWEST_ROWS and not _LONG_NINES.fullmatch(text):
            continue
        shares = np.cumsum(counts[size:]) / counts[size:].sum()
        spread = np.ptp(rest[np.searchsorted(shares, [0.05, 0.95])])
        is_apart = abs(rest[0] - code) > max(spread, np.ptp(rest) / 2, _LEAST_GAP * abs(code))
        is_only_negative = code < 0 <= rest.min()
        if _NINES.fullmatch(text):
            is_code = is_only_negative or (is_apart and not (code > 0 and _are_prices(rest)))
        else:
            is_code = is_apart and (is_only_negative or len(rest) >= _FEWEST_AMOUNTS)
        found = size if is_code else found
    return found


def _are_prices(levels: Array) -> bool:
    """Tell whether most values end in 9, so that 99 or 999 is one price among others."""
    sample = levels[:_FEWEST_AMOUNTS]
    return 2 * sum(f"{value:.12g}".endswith("9") for value in sample) >= len(sample)


def _negative_among_amounts(levels: Array, counts: Array) -> int:
    """Count the negative `levels`, if they are a few whole numbers and no tail of the others."""
    size = int(np.searchsorted(levels, 0))
    if not 0 < size <= _MOST_CODES or len(levels) - size < _FEWEST_AMOUNTS:
        return 0
    if not all(map(_is_spelled_as_code, levels[:size])) or counts[:size].mean() < _FEWEST_ROWS:
        return 0
    positive = int(np.searchsorted(levels, 0, "right"))
    near = slice(positive, positive + _NEIGHBOURS)
    step = np.median(np.diff(levels[near]))
    is_heap = counts[:size].max() >= _CONTRAST * counts[near].max()
    is_far = levels[size] - levels[size - 1] > _CONTRAST * step
    is_too_fine = -levels[size - 1] < step / _CONTRAST
    return size if is_heap or is_far or is_too_fine else 0


def _heaps(levels: Array, counts: Array) -> list[float]:
    """Return those of the best known codes that are far commoner than the values around them."""
    found = []
    for at in np.flatnonzero(np.isin(levels, _HEAPS)):
        around = np.concatenate([counts[:at][-_NEIGHBOURS:], counts[at + 1 :][:_NEIGHBOURS]])
        if len(levels) >= _FEWEST_AMOUNTS and counts[at] > _CONTRAST * (around.max() + 1):
            found.append(levels[at])
    return found
