"""How one column becomes features: what is learned from the training rows, and how it is applied."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.tables.columns import Reading, as_floats
from riskmin.tables.words import MISSING, category_key, count, match_names, quoted, value_key

# A value this many training ranges away is more likely a change of units than a measurement.
_FAR = 10.0
_SMALL_SHARE = 0.02  # In a small table every category has few rows, so rare also means a small share.
_FEW_SINGLES = 5  # But more categories of one row than this are names, however small the table.
_BEYOND_CHANCE = 3  # Standard deviations by which rare categories must outnumber their share to earn a note.


@dataclass(frozen=True)
class NumberFeatures:
    """The value, with the training mean in its gaps, and an indicator if training had gaps."""

    reading: Reading
    mean: float
    low: float
    high: float
    indicator: bool

    @classmethod
    def learn(cls, reading: Reading, column: pl.Series, weights: Array | None) -> Self | None:
        """Return None for a column with nothing to learn from."""
        values = as_floats(column)
        gaps = column.null_count() > 0
        if gaps:
            present = ~np.isnan(values)
            values = values[present]
            weights = None if weights is None else weights[present]
        if not len(values):
            return None
        low = float(values.min())
        high = float(values.max())
        if low == high and not gaps:
            return None
        mean = low if low == high else float(np.average(values, weights=weights))
        return cls(reading, mean, low, high, gaps)

    def names(self) -> list[str]:
        name = self.reading.name
        return [name] * (self.low < self.high) + [f"{name} (missing)"] * self.indicator

    def fill(self, column: pl.Series, out: Array, notes: list[str]) -> None:
        values = self.checked(column, notes)
        if self.indicator:
            out[:, -1] = np.isnan(values)
        if self.low < self.high:
            out[:, 0] = np.where(np.isnan(values), self.mean, values) if column.null_count() else values

    def compressed(self, column: pl.Series, notes: list[str]) -> Any:
        """Return what `fill` gives, as sparse rows."""
        from scipy import sparse

        self.fill(column, out := np.empty((len(column), len(self.names()))), notes)
        return sparse.csr_array(out)

    def checked(self, column: pl.Series, notes: list[str]) -> Array:
        """Return the values, with notes on those of a sort that training never saw."""
        values = as_floats(column)
        gaps = column.null_count()
        if gaps and not self.indicator:
            notes.append(f"Filled {count(gaps, 'gap')} in {column.name!r} with a typical training value.")
        if self.low < self.high and (far := len(values) - gaps - int(self.is_near(values).sum())):
            notes.append(
                f"{column.name!r} has {count(far, 'value')} far outside its training range: "
                "check its units and decimal mark."
            )
        return values

    def of_cell(self, cell: Any) -> list[float] | None:
        """Return what `fill` gives for one cell, or None if it must be parsed or deserves a note."""
        if (value := self.plain(cell)) is None:
            return None
        gap = value != value
        return [self.mean if gap else value] * (self.low < self.high) + [float(gap)] * self.indicator

    def plain(self, cell: Any) -> float | None:
        """Return the value of a cell that needs no parsing and no note, with NaN for a gap."""
        if cell is None or (isinstance(cell, float) and cell != cell):
            return np.nan if self.indicator else None
        if self.reading.kind == "date":
            cell = plain_days(cell)
        plain = isinstance(cell, int | float) and self.reading.unit is None and not self.reading.missing
        return cell if plain and self.reading.zone != "local" and self.is_near(cell) else None

    def is_near(self, values: Any) -> Any:
        reach = _FAR * (self.high - self.low)
        return (values >= self.low - reach) & (values <= self.high + reach)


@dataclass(frozen=True)
class CategoryFeatures:
    """One indicator for each common category, one for the rare ones together, and one for gaps.

    The rare ones may name people, so they are not kept, and a category that training never saw joins them.
    If there are none, it gets the training shares of all categories, as a gap among numbers gets the mean.
    """

    reading: Reading
    keys: tuple[str, ...]
    slots: Array  # For each key, its place among the labels.
    labels: tuple[str, ...]
    shares: Array  # For each label, its share of the training rows.
    other: int  # The place of the rare ones, or -1.
    missing: int  # The place of gaps, or -1.
    skipped: int  # 1 if the first label is the reference, which has no indicator.

    @classmethod
    def learn(
        cls,
        reading: Reading,
        column: pl.Series,
        weights: Array | None,
        least: int,
        most: int,
        drop_first: bool,
    ) -> "CategoryFeatures | None":
        """Return None for a column with nothing to learn from."""
        levels, codes = _levels(column)
        *totals, gaps = np.bincount(codes, weights, len(levels) + 1)
        rows = totals if weights is None else np.bincount(codes, minlength=len(levels))
        spellings: dict[str, str] = {}
        sizes: dict[str, float] = {}
        counts: dict[str, float] = {}  # A row counts once, however light it is.
        for level, size, own_rows in zip(levels, totals, rows, strict=False):
            if size > 0:
                key = category_key(level, reading.match_case)
                spellings.setdefault(key, level)
                sizes[key] = sizes.get(key, 0.0) + size
                counts[key] = counts.get(key, 0.0) + max(size, own_rows)
        total = sum(totals) + gaps
        own = _with_own_effects(counts, max(total, len(codes)), least, most)
        labels = [f"{reading.name}={spellings[key]}" for key in own]
        other = len(labels) if len(own) < len(sizes) else -1
        labels += [f"{reading.name} (other)"] * (other >= 0)
        missing = len(labels) if gaps else -1
        labels += [f"{reading.name} (missing)"] * (missing >= 0)
        if len(labels) < 2:
            return None
        places = {key: place for place, key in enumerate(own)}
        shares = np.bincount([places.get(key, other) for key in sizes], list(sizes.values()), len(labels))
        shares[missing] += gaps
        skipped = int(drop_first or len(labels) == 2)
        slots = np.arange(len(own))
        return cls(reading, tuple(own), slots, tuple(labels), shares / total, other, missing, skipped)

    def names(self) -> list[str]:
        return list(self.labels[self.skipped :])

    def fill(self, column: pl.Series, out: Array, notes: list[str]) -> None:
        slots = self.places(column, notes) - self.skipped
        rows = np.flatnonzero(slots >= 0)
        out[rows, slots[rows]] = 1.0
        out[slots < -self.skipped] = self.shares[self.skipped :]

    def compressed(self, column: pl.Series, notes: list[str]) -> Any:
        from scipy import sparse

        rows = sparse.vstack([sparse.eye_array(len(self.labels)), sparse.csr_array(self.shares[None])], "csr")
        return rows[:, self.skipped :][self.places(column, notes)]

    def of_cell(self, cell: Any) -> list[float] | None:
        place = self.plain(cell)
        return None if place is None else [at == place for at in range(self.skipped, len(self.labels))]

    def plain(self, cell: Any) -> int | None:
        """Return the place among the labels of a cell that needs no note."""
        if cell is None or (isinstance(cell, float) and cell != cell):
            return self.missing if self.missing >= 0 else None
        if not isinstance(cell, str | int) or str(cell).strip() in MISSING:
            return None
        return self.known.get(category_key(str(cell), self.reading.match_case))

    @cached_property
    def known(self) -> dict[str, int]:
        return dict(zip(self.keys, self.slots.tolist(), strict=True))

    def places(self, column: pl.Series, notes: list[str]) -> Array:
        """Return each row's place among the labels, or −1 if it has none."""
        (levels, codes) = _levels(column)
        known = self.known
        used = np.flatnonzero(np.bincount(codes, minlength=len(levels) + 1)[:-1])
        places = np.full(len(levels) + 1, self.missing)
        keys = {code: category_key(levels[code], self.reading.match_case) for code in used.tolist()}
        same = match_names(keys.values(), known, key=value_key)
        places[used] = [known[same[key]] if key in same else self.other for key in keys.values()]
        if unseen := [code for code, key in keys.items() if key not in same]:
            rows = int(np.isin(codes, unseen).sum())
            notes += self._unseen_notes(column, rows, quoted(levels[code] for code in unseen))
        if self.missing < 0 and column.null_count():
            gaps = count(column.null_count(), "gap")
            notes.append(f"Filled {gaps} in {column.name!r} with the average category.")
        return np.asarray(places[codes])

    def shown(self, column: pl.Series) -> pl.Series:
        """Return a column as it may be shown, with one name for all the rare categories."""
        if self.other < 0:
            return column
        rare = pl.Series(self.places(column, []) == self.other)
        text = column.cast(pl.String).set(rare, "(other)")
        return text.cast(pl.Enum(text.drop_nulls().unique().sort()))

    def _unseen_notes(self, column: pl.Series, rows: int, examples: str) -> list[str]:
        found = (
            f"{column.name!r} has {count(rows, 'row')} with a category that training never saw ({examples})"
        )
        if self.other < 0:
            return [f"{found}, taken as the average one."]
        expected = self.shares[self.other] * len(column)
        if rows <= expected + _BEYOND_CHANCE * np.sqrt(expected):
            return []
        return [f"{found} or saw too seldom, taken as a rare one."]


def _with_own_effects(counts: dict[str, float], total: float, least: int, most: int) -> list[str]:
    """Return the sorted keys of the categories that are not pooled."""
    keys = sorted(counts)
    enough = min(least, _SMALL_SHARE * total)
    if list(counts.values()).count(1) > _FEW_SINGLES:
        enough = max(enough, min(least, 2))
    commonest = set(sorted(keys, key=counts.__getitem__, reverse=True)[:most])
    rare = {key for key in keys if key not in commonest or counts[key] < enough}
    if len(rare) == 1 and counts[min(rare)] > 1:  # A pool of one would only hide its name.
        return keys
    return [key for key in keys if key not in rare]


def plain_days(cell: Any) -> float | None:
    """Return the days since 1970 of a date or time without a zone, as an object or in ISO's spelling."""
    if isinstance(cell, str) and cell[4:5] == cell[7:8] == "-":
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell)
    cell = datetime.combine(cell, time()) if type(cell) is date else cell
    if not isinstance(cell, datetime) or cell != cell or cell.tzinfo or cell.microsecond:
        return None
    return (cell - datetime(1970, 1, 1)) / timedelta(days=1)


def _levels(column: pl.Series) -> tuple[list[str], Array]:
    """Return an Enum's levels and each row's place among them, with gaps one past the last."""
    assert isinstance(column.dtype, pl.Enum)
    levels = column.dtype.categories.to_list()
    codes = column.to_physical().to_numpy()  # Floats with NaN, if there are gaps.
    return levels, (np.nan_to_num(codes, nan=len(levels)) if column.null_count() else codes).astype(np.int64)
