"""A table's columns as a profile takes them, read back from their features."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.kernels.products import as_dense
from riskmin.profiles.profile import MARKS, UNSEEN, ColumnKind, Profile, summarize
from riskmin.profiles.seen import Seen, rows_to_summarize
from riskmin.tables.codes import CategoryCodes, DateParts, NumberValues
from riskmin.tables.features import CategoryFeatures, NumberFeatures

if TYPE_CHECKING:
    from riskmin.tables.encoding import Encoding

_KINDS = {"number": ColumnKind.NUMBER, "category": ColumnKind.CATEGORY, "date": ColumnKind.DATE}
_RARE_ROWS = 0.0015  # Pooled categories count as unseen, in as many columns as keep them under this share.
_PLAIN_DIGITS = 6  # A mean with more is no value that anyone typed, so it marks a gap that was filled.

# Where only the encoder's facts are known: the margin of a range, and the rows that a share is trusted as.
_MARGIN = 0.1
_ASSUMED_ROWS = 100


def _watched(encoding: "Encoding") -> tuple[Array, Array]:
    """Return the places and the kinds of all columns but sentences."""
    kinds = {at: _KINDS.get(part.reading.kind) for at, part in enumerate(encoding.parts)}
    places = [at for at, kind in kinds.items() if kind is not None]
    return np.array(places, dtype=int), np.array([kinds[at] for at in places], dtype=int)


def _with_few_rare_rows(encoding: "Encoding") -> set[str]:
    pooled = sorted(
        (part.shares[part.other], part.reading.name) for part in encoding.categories if part.other >= 0
    )
    totals = np.cumsum([share for share, _ in pooled])
    return {name for (_, name), total in zip(pooled, totals, strict=True) if total <= _RARE_ROWS}


def _codes(part: CategoryFeatures, features: Array) -> Array:
    if isinstance(part, CategoryCodes):
        return features[:, 0].copy()
    largest = features.max(axis=1)  # An unseen category has the shares of all.
    return np.select([largest == 1, largest == 0], [features.argmax(axis=1) + part.skipped, 0.0], UNSEEN)


def _numbers(part: Any, features: Array) -> Array:
    if isinstance(part, NumberValues | DateParts):
        return features[:, 0]
    varies = part.low < part.high
    values = features[:, 0] if varies else np.full(len(features), part.mean)
    if part.indicator:
        return np.where(features[:, int(varies)] == 1, np.nan, values)
    if part.mean != round(part.mean, _PLAIN_DIGITS):
        return np.where(values == part.mean, np.nan, values)
    return values


def column_values(encoding: "Encoding", features: Matrix, places: Array) -> Array:
    """Return the columns at some `places` as numbers, days and codes, with NaN in their gaps."""
    starts = np.cumsum([0, *(len(part.names()) for part in encoding.parts)])
    features = features.tocsc() if sparse.issparse(features) else features
    hardly_rare = _with_few_rare_rows(encoding)
    values = np.empty((features.shape[0], len(places)), order="F")
    for column, place in enumerate(places.tolist()):
        part = encoding.parts[place]
        own = as_dense(features[:, starts[place] : starts[place + 1]])
        if not isinstance(part, CategoryFeatures):
            values[:, column] = _numbers(part, own)
            continue
        codes = _codes(part, own)
        if part.missing >= 0:
            codes[codes == part.missing] = np.nan
        if part.reading.name in hardly_rare:
            codes[codes == part.other] = UNSEEN
        values[:, column] = codes
    return values


def seen_in_table(encoding: "Encoding", used: pl.DataFrame) -> Seen:
    """Return what is remembered of the columns that an encoding has learned from."""
    rows = rows_to_summarize(used.height, used.width)
    return Seen(partial(_summarized, encoding, used[rows] if used.width else used))


def _summarized(encoding: "Encoding", sample: pl.DataFrame) -> Profile:
    places, kinds = _watched(encoding)
    blocks = [np.empty((sample.height, 0))]
    for place in places.tolist():  # One at a time, since all their indicators may be very many.
        part = encoding.parts[place]
        blocks.append(np.zeros((sample.height, len(part.names()))))
        part.fill(sample[part.reading.name], blocks[-1], [])
        blocks[-1] = sparse.csc_array(blocks[-1]) if encoding.sparse_output else blocks[-1]
    features = sparse.hstack(blocks[1:]) if encoding.sparse_output and len(places) else np.hstack(blocks)
    return _widened(summarize(column_values(encoding, features, places), places, kinds), encoding, 0.0)


def _widened(profile: Profile, encoding: "Encoding", margin: float) -> Profile:
    """Return the profile that also allows all that the encoder has seen, which was every row."""
    lows = profile.lows.copy()
    highs = profile.highs.copy()
    gappy = profile.gappy.copy()
    for column, place in enumerate(profile.places.tolist()):
        part = encoding.parts[place]
        if isinstance(part, NumberFeatures):
            reach = (part.high - part.low) * (1 if part.reading.kind == "date" else margin)
            lows[column] = min(lows[column], part.low - reach)
            highs[column] = max(highs[column], part.high + reach)
            gappy[column] |= part.indicator
        elif isinstance(part, CategoryFeatures):
            gappy[column] = True  # A gap that training did not have is `UNSEEN`.
    return replace(profile, lows=lows, highs=highs, gappy=gappy)


def encoder_profile(encoding: "Encoding") -> Profile:
    """Return what an encoder without a profile knows: each number's range, and each category's shares."""
    places, kinds = _watched(encoding)
    parts = [encoding.parts[place] for place in places]
    ranged = np.array([isinstance(part, NumberFeatures) for part in parts], dtype=bool)
    lows = np.select([ranged, kinds == ColumnKind.CATEGORY], [np.inf, 0.0], -np.inf)
    marks = np.full((len(places), MARKS), np.nan)
    counts = np.zeros(marks.shape)
    gaps = np.full(len(places), np.nan)
    for column, part in enumerate(parts):
        if isinstance(part, CategoryFeatures):
            by_share = part.slots[np.argsort(-part.shares[part.slots], kind="stable")]
            codes = [code for code in dict.fromkeys(by_share.tolist()) if code != part.other][:MARKS]
            marks[column, : len(codes)] = codes
            counts[column, : len(codes)] = _ASSUMED_ROWS * part.shares[codes]
            gaps[column] = _ASSUMED_ROWS * part.shares[part.missing] * (part.missing >= 0)
    highs = np.where(ranged, -np.inf, np.inf)
    medians = np.full(len(places), np.nan)
    profile = Profile(_ASSUMED_ROWS, places, kinds, lows, highs, ~ranged, gaps, medians, marks, counts)
    return _widened(profile, encoding, _MARGIN)
