"""Signs that a table will teach the wrong lesson: codes for gaps, give-aways, repeats and hidden sums."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.data.notes import Note
from riskmin.errors import setting
from riskmin.hypotheses.rank import independent_columns
from riskmin.hypotheses.storage import design_of
from riskmin.tables.columns import as_floats
from riskmin.tables.missing import MissingCodes
from riskmin.tables.words import MISSING, count, quoted

_SAMPLE = 20_000

# A sum of up to this many columns gives the target away if it leaves this share of its variance.
_TERMS = 5
_ROUNDING = 1e-4

_BEYOND_CHANCE = 10  # Repeats count from this many times as many as independent columns give.


def gap_notes(used: pl.DataFrame, written: pl.DataFrame) -> list[str]:
    """Count the gaps in each column, with the marks that stood for them in the `written` table."""
    gaps = []
    for column in used:
        if column.null_count():
            cells = written[column.name].filter(column.is_null())
            marks = cells.unique().drop_nulls().sort() if cells.dtype == pl.String else ()
            shown = quoted(mark for mark in marks if mark and mark in MISSING)
            gaps.append(f"{column.name!r} ({column.null_count():,}{', as ' + shown if shown else ''})")
    if not gaps:
        return []
    listed = ", ".join(gaps[:6]) + (f" and {count(len(gaps) - 6, 'more column')}" if len(gaps) > 6 else "")
    return [f"Missing values, filled in and marked by an indicator: {listed}."]


def numbers_of(frame: pl.DataFrame) -> dict[str, Array]:
    """Return the columns that were read as numbers."""
    return {column.name: column.to_numpy() for column in frame if column.dtype == pl.Float64}


def code_notes(frame: pl.DataFrame, missing: MissingCodes | None = None) -> list[str]:
    """Name the numbers that look like codes for "missing", for a model that need not follow them."""
    missing = missing or MissingCodes()
    suspects: dict[str, list[str]] = {}
    for name, values in numbers_of(frame).items():
        for code in missing.suspects(name, values):
            suspects.setdefault(code, []).append(name)
    return [
        Note.warning(
            f"{code} in {quoted(names)} lies apart from the other values. If it is a code for "
            f'"missing", {setting("missing", code, python=f"missing={code}")} says so.'
        )
        for code, names in suspects.items()
    ]


def giveaway_notes(frame: pl.DataFrame, y: Array, classes: bool) -> list[str]:
    """Warn of each column that all but determines the target on its own."""
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:_SAMPLE])
    if len(rows) < 20:
        return []
    target = np.unique(y[rows], return_inverse=True)[1] if classes else y[rows].astype(float)
    explained = _classes_explained if classes else _numbers_explained
    suspects = [
        column.name
        for column in frame[rows]
        if column.dtype != pl.String and target.min() < target.max() and explained(column, target)
    ]
    verb, they, them = ("gives", "it", "it") if len(suspects) == 1 else ("each give", "they", "them")
    if not suspects and not classes:
        verb = "together give"
        suspects = _summands(frame[rows], target)
    if not suspects:
        return []
    return [
        Note.warning(
            f"{quoted(suspects)} {verb} the target away. If {they} will not be known when you predict, "
            f"leave {them} out with {setting('drop', python='`columns`')}."
        )
    ]


def _summands(frame: pl.DataFrame, target: Array) -> list[str]:
    """Return a few columns of which the target is a weighted sum, but for rounding."""
    frame = frame.select(pl.col(pl.Float64))
    if not 2 <= frame.width <= min(200, len(target) / 2 - _TERMS) or not np.ptp(target):
        return []
    table = np.column_stack([frame.to_numpy(), target])
    table = table[:, kept := np.isnan(table).mean(axis=0) <= 0.1]
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < 2 * (frame.width + _TERMS):
        return []
    table = table / np.abs(table).max(axis=0, initial=np.finfo(float).tiny)
    table -= table.mean(axis=0)
    table /= np.linalg.norm(table, axis=0).clip(np.finfo(float).tiny)
    X = table[:, :-1]
    y = table[:, -1]
    order = np.argsort(-np.abs(np.linalg.lstsq(X, y)[0]))
    for terms in (np.sort(order[:size]) for size in range(2, _TERMS + 1)):
        if np.sum((y - X[:, terms] @ np.linalg.lstsq(X[:, terms], y)[0]) ** 2) < _ROUNDING * (y @ y):
            return [frame.columns[at] for at in np.flatnonzero(kept)[terms]]
    return []


def _groups(column: pl.Series) -> Array:
    """Number a column's distinct values in order, with gaps last."""
    values = column.to_physical().cast(pl.Float64).to_numpy()
    return np.asarray(np.unique(values, return_inverse=True, equal_nan=True)[1])


def _classes_explained(column: pl.Series, target: Array) -> bool:
    groups = _groups(column)
    width = target.max() + 1
    counts = np.bincount(groups * width + target, minlength=(groups.max() + 1) * width).reshape(-1, width)
    errors = len(target) - counts.max(axis=1).sum()
    # A rule may change its answer once between classes. Any more freedom is charged as an error.
    if isinstance(column.dtype, pl.Enum):
        errors += (counts.sum(axis=1) == 1).sum()
    else:
        errors += max(0, np.count_nonzero(np.diff(counts.argmax(axis=1))) - (width - 1))
    constant_errors = len(target) - counts.sum(axis=0).max()
    return bool(constant_errors >= 5 and errors <= 0.02 * constant_errors)


def _numbers_explained(column: pl.Series, target: Array) -> bool:
    target = target / np.abs(target).max()
    if isinstance(column.dtype, pl.Enum):
        groups = _groups(column)
        sizes = np.bincount(groups)
        left = target - (np.bincount(groups, target) / sizes)[groups]
        return bool(5 * len(sizes) <= len(target) and left.var() < 0.01 * target.var())
    values = as_floats(column)
    present = ~np.isnan(values)
    if present.sum() < max(20, len(values) / 2):
        return False
    # Ranks see through a logarithm or any other rising function.
    ranks = [pl.Series(side[present]).rank().to_numpy() for side in (values, target)]
    return bool(all(np.ptp(side) > 0 for side in ranks) and abs(np.corrcoef(ranks)[0, 1]) > 0.995)


def repeat_notes(written: pl.DataFrame, y: Array) -> list[str]:
    """Warn of rows that stand more than once in all their `written` columns, unless chance explains them."""
    hashes = [column.hash(at).to_numpy() for at, column in enumerate([*written, pl.Series(y)])]
    if not (repeats := _repeats(hashes)):
        return []
    # Columns with few values repeat rows even when each is shuffled by itself.
    shuffle = np.random.default_rng(0).permutation
    if repeats < _BEYOND_CHANCE * _repeats(map(shuffle, hashes)):
        return []
    return [
        f"Found {count(repeats, 'repeated row')}. Copies of one record on both sides of a split make the "
        f"error look too small: if these are such, remove them, or name the record with {setting('groups')}."
    ]


def _repeats(hashes: Iterable[Array]) -> int:
    rows = pl.Series(functools.reduce(np.add, hashes))
    return len(rows) - rows.n_unique()


def order_notes(y: Array, target: str) -> list[str]:
    """Mention a file that is sorted by its target."""
    if len(y) >= 20 and ((y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all()):
        return [f"The rows are sorted by {target!r}; every split shuffles them."]
    return []


def rank_notes(X: Array, names: Sequence[str], references: int) -> list[str]:
    """Name the features that are sums of multiples of earlier ones. X lacks so many reference categories."""
    rows, width = X.shape
    if width >= rows or width > 500 or rows * width**2 > 1e10:
        return []
    # Rows that span every direction settle it, and a sample usually does.
    for part in (X[:: max(1, rows // _SAMPLE)], X)[: 1 + (rows >= 2 * _SAMPLE)]:
        kept = set(independent_columns(design_of(part, True)[0], np.ones(len(part))).tolist())
        if not (dependent := [name for at, name in enumerate(names, start=1) if at not in kept]):
            return []
    apart = f", apart from {count(references, 'reference category', 'reference categories')},"
    one = len(dependent) == 1
    return [
        f"The {width} features{apart * (references > 0)} have rank {width - len(dependent)}: "
        f"{quoted(dependent)} {'is' if one else 'are'} collinear with earlier ones, so their coefficients "
        "cannot be told apart."
    ]
