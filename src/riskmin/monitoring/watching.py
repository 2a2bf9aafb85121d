"""A model's profile with the names to put it in words, and the note that `predict` makes of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array, Matrix
from riskmin.model import Encoder
from riskmin.model.encoder import NumberColumns
from riskmin.profiles.profile import UNSEEN, ColumnKind, Profile, Unusual
from riskmin.profiles.seen import columns_at, spread_rows
from riskmin.tables.encoding import Encoding
from riskmin.tables.profiling import column_values, encoder_profile
from riskmin.tables.words import quoted

FEWEST_ROWS = 3  # In fewer, chance can explain anything, so a single record pays nothing for the check.
_SCREENED_ROWS = 1000  # A larger batch is checked in full only if so many of its rows look amiss.

# The share of ordinary rows that may be unusual, and so many more in as many rows as the profile had.
_USUAL_SHARE = 0.01
_USUAL_ROWS = 3

_SURPRISE = math.log(1000)
_BLOCK_CELLS = 5_000_000


def number(value: float) -> str:
    """Return a value as a person would write it."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


@dataclass(frozen=True)
class Watch:
    """The `profile` of an `encoder`'s columns. Unless `complete`, it has only the encoder's own facts."""

    encoder: Encoder
    profile: Profile
    complete: bool = True

    @classmethod
    def of(cls, encoder: Encoder) -> "Watch | None":
        """Return None if the encoder knows nothing of its training rows."""
        if isinstance(encoder, Encoding | NumberColumns) and encoder.seen is not None:
            return cls(encoder, encoder.seen.profile)
        if isinstance(encoder, Encoding):
            return cls(encoder, encoder_profile(encoder), complete=False)
        return None

    def names(self) -> list[str]:
        names = self.encoder.column_names()
        return [names[place] for place in self.profile.places]

    def values(self, features: Matrix) -> Array:
        if isinstance(self.encoder, Encoding):
            return column_values(self.encoder, features, self.profile.places)
        return columns_at(features, self.profile.places)

    def blocks(self, features: Matrix) -> list[slice]:
        """Cut the rows into blocks whose values fit in memory, even if the features are sparse."""
        return list(slices(features.shape[0], max(1, _BLOCK_CELLS // max(1, len(self.profile.places)))))

    def spelled(self, column: int, value: float) -> str:
        """Return one of the `values` as its column has it."""
        if not isinstance(self.encoder, Encoding):
            return number(value)
        part: Any = self.encoder.parts[self.profile.places[column]]
        if self.profile.kinds[column] == ColumnKind.DATE:
            return str(np.datetime64(math.floor(value), "D"))
        if self.profile.kinds[column] == ColumnKind.NUMBER:
            return f"{number(value)} {part.reading.unit or ''}".rstrip()
        name = self.category(column, value)
        return "a rare category" if name is None else quoted([name])

    def category(self, column: int, code: float) -> str | None:
        """Return the name of a category, unless it is too rare to have one."""
        assert isinstance(self.encoder, Encoding)
        part = self.encoder.parts[self.profile.places[column]]
        if code in (UNSEEN, part.other):
            return None
        return str(part.labels[int(code)].removeprefix(f"{part.reading.name}="))


def is_beyond_chance(unusual: int, rows: int, profile: Profile) -> bool:
    """Say whether ordinary rows would hardly have so many unusual ones, by Chernoff's bound."""
    usual = min(0.5, _USUAL_SHARE + _USUAL_ROWS / max(profile.rows, 1))
    share = unusual / rows
    if share <= usual:
        return False
    surprise = unusual * math.log(share / usual)
    if unusual < rows:
        surprise += (rows - unusual) * math.log((1 - share) / (1 - usual))
    return surprise > _SURPRISE


def _blame(found: Unusual) -> Array:
    """Count the unusual rows in which each column has a part."""
    clashes = np.bincount(found.pairs[found.pairs >= 0], minlength=found.cells.shape[1])
    return np.asarray(found.cells.sum(axis=0) + clashes)


def unusual_notes(encoder: Encoder, features: Matrix, checker: str = "riskmin.diagnose") -> list[str]:
    """Say how many rows are unusual, if they are more than ordinary rows would have."""
    rows = features.shape[0]
    if rows < FEWEST_ROWS or (watch := Watch.of(encoder)) is None:
        return []
    profile = watch.profile
    screened = profile.unusual(watch.values(features[spread_rows(rows, _SCREENED_ROWS)])).rows
    if not is_beyond_chance(int(screened.sum()), len(screened), profile):
        return []
    unusual = 0
    blame = np.zeros(len(profile.places), int)
    for block in watch.blocks(features):
        found = profile.unusual(watch.values(features[block]))
        unusual += int(found.rows.sum())
        blame += _blame(found)
    names = watch.names()
    worst = [names[at] for at in np.argsort(-blame, kind="stable") if 2 * blame[at] >= blame.max()]
    return [
        f"{unusual:,} of {rows:,} rows are unusual for this model, mostly in {quoted(worst, 3)}, so their "
        f"predictions may be far off: {checker} says why."
    ]
