"""From a data frame to a matrix of numbers, learned from the training rows alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from riskmin._fitted import FittedAsData
from riskmin._names import check_count
from riskmin._types import Array
from riskmin._warnings import warn
from riskmin.data.alignment import check_orders
from riskmin.data.given import read_weights
from riskmin.errors import RiskminError, TableWarning
from riskmin.tables import grouping, identifiers, screening
from riskmin.tables.columns import CellOptions, Read, Reading, read_columns
from riskmin.tables.cycles import learn_dates
from riskmin.tables.encoding import Encoding
from riskmin.tables.features import CategoryFeatures, NumberFeatures
from riskmin.tables.frames import as_polars
from riskmin.tables.missing import TARGET, Missing, MissingCodes
from riskmin.tables.profiling import seen_in_table
from riskmin.tables.spellings import spellings_of, worth_keeping
from riskmin.tables.table import Table
from riskmin.tables.times import time_notes
from riskmin.tables.words import count, quoted


class TableEncoder(FittedAsData, TransformerMixin, BaseEstimator):
    """Turn a pandas or Polars frame into numbers.

    Gaps among numbers get the training mean and an indicator, dates become days since 1970, and
    categories become indicators. Text that holds numbers or dates is read as such. `transform` matches
    columns by name, and warns of unseen categories, new gaps and values far out of range.

    Parameters
    ----------
    columns : list of str, optional
        Use these columns and ask no questions. By default all are used but row numbers and identifiers,
        and `notes_` warns of repeated rows and of a column that gives the target away.
    categorical : list of str, optional
        Columns to take as categories whatever they hold, with letter case kept apart.
    missing : code, list of codes, or dict of those by column, optional
        What stands for a missing value, such as -999. A number that looks like such a code is refused until
        it is named here, or until "none" says that the numbers are real. The target is called "y".
    min_count : int, default 5
        Categories with fewer rows than this, and under 2% of all, are pooled into one, and not stored.
    max_categories : int, default 100
        So are all but this many of the commonest in a column.
    drop_first : bool, default False
        Leave out each column's first category as the reference, as a fit without a penalty needs.
        A column of two categories always gets one indicator.
    sparse_output : bool, default False
        Give a sparse matrix, so that many categories cost no more than a few. Raise `max_categories` with it.
    calendar : bool, default True
        Give dates indicators of the weekday, the month and the hour, where they go round those cycles.

    Attributes
    ----------
    notes_ : list of str
        What was done to the data, and what looks wrong with it.
    feature_names_in_ : ndarray of str
        The columns seen by `fit`. Those that were left out may be absent later.
    encoding_
        All that was learned, as plain data.

    Examples
    --------
    >>> import polars as pl
    >>> import riskmin as rm
    >>> players = pl.DataFrame({"Hits": ["81", "?", "141"], "Division": ["W", "E", "W"]})
    >>> encoder = rm.TableEncoder().fit(players)
    >>> encoder.get_feature_names_out().tolist()
    ['Hits', 'Hits (missing)', 'Division=W']
    >>> encoder.transform(players).tolist()
    [[81.0, 0.0, 1.0], [111.0, 1.0, 0.0], [141.0, 0.0, 1.0]]
    """

    encoding_: Encoding
    _held = "encoding_"
    _attributes = ("notes_", "_sklearn_output_config")  # The second is what `set_output` leaves.
    _reads_text = False
    _keeps_counters = False  # For inference, in which each number and date is one regressor as it stands.

    def __init__(
        self,
        *,
        columns: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        missing: Missing = None,
        min_count: int = 5,
        max_categories: int = 100,
        drop_first: bool = False,
        sparse_output: bool = False,
        calendar: bool = True,
    ) -> None:
        self.columns = columns
        self.categorical = categorical
        self.missing = missing
        self.min_count = min_count
        self.max_categories = max_categories
        self.drop_first = drop_first
        self.sparse_output = sparse_output
        self.calendar = calendar

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the features of a frame. `y` serves only to look for a column that gives it away."""
        check_orders(X=X, y=y, sample_weight=sample_weight)
        check_count("min_count", self.min_count)
        check_count("max_categories", self.max_categories)
        return self._fit(Table(as_polars(X)), y, sample_weight, self.columns)

    def _fit(self, table: Table, y: Any, sample_weight: Any, columns: Sequence[str] | None) -> Self:
        weights = None if sample_weight is None else read_weights(sample_weight, table.frame.height)
        if weights is not None and not weights.all():
            table = Table(table.frame.filter(weights > 0))
            weights = weights[weights > 0]
            y = None
        if table.frame.is_empty():
            raise RiskminError("The table is empty: give at least one row and one column.")
        names = table.frame.columns if columns is None else table.columns(columns, "columns")
        notes: list[str] = []
        missing = MissingCodes.of(self.missing, [*table.frame.columns, TARGET])
        read = self._read(table, names, missing, notes)
        if columns is None:
            kept = identifiers.informative([each for _, each in read.values()], notes, self._keeps_counters)
            read = {name: read[name] for name in kept}
        for reading, column in read.values():
            if reading.kind == "date" and column.count():  # A wrong order of day and month would show here.
                first, last = column.drop_nulls().sort().gather([0, -1]).dt.to_string("%Y-%m-%d")
                notes.append(f"Read {reading.name!r} as dates from {first} to {last}, counted in days.")
        learned = {name: self._learn(*read[name], weights, notes) for name in read}
        unused = [read[name][1] for name, part in learned.items() if part is None]
        if constant := [column.name for column in unused if column.n_unique() == 1]:
            notes.append(f"Left out {quoted(constant)} for being constant or empty.")
        if scattered := [column.name for column in unused if column.n_unique() > 1]:
            notes.append(f"Left out {quoted(scattered)}, whose values are each too rare to learn from.")
        if columns is None and len(unused) == len(learned):
            raise RiskminError(f"No column is left to learn from. {' '.join(notes)}")
        parts = tuple(part for part in learned.values() if part is not None)
        used = pl.DataFrame([read[part.reading.name][1] for part in parts])
        spellings = worth_keeping(spellings_of(table.frame, used), parts)
        encoding = Encoding(parts, np.array(table.frame.columns, dtype=object), spellings)
        encoding = self._completed(encoding, missing)
        encoding.check_size(table.frame.height)
        notes += _pooling_notes(encoding, used) + self._code_notes(used, y, missing)
        if columns is None:
            notes += grouping.group_notes(used)
            notes += screening.gap_notes(used, table.frame) + self._target_notes(used, table.frame, y)
        self._hold(replace(encoding, seen=seen_in_table(encoding, used)))
        self.notes_ = notes
        return self

    def _completed(self, encoding: Encoding, missing: MissingCodes) -> Encoding:
        return replace(encoding, sparse_output=bool(self.sparse_output))

    def _hold(self, encoding: Encoding) -> None:
        self.encoding_ = encoding
        self.feature_names_in_ = encoding.columns
        self.n_features_in_ = len(encoding.columns)

    def _apply(self, X: Any, notes: list[str]) -> Any:
        return self.encoding_.transform(X, notes)

    def _read(
        self, table: Table, names: Sequence[str], missing: MissingCodes, notes: list[str]
    ) -> dict[str, Read]:
        options = CellOptions(missing=missing)
        categorical = table.columns(self.categorical or (), "categorical")
        read = read_columns(table, dict.fromkeys(names), notes, options, categorical, self._reads_text)
        if self._keeps_counters:
            return read
        if ids := identifiers.recurring([column for _, column in read.values()], notes):
            read |= read_columns(table, dict.fromkeys(ids), notes, options, ids)
        return read

    def transform(self, X: Any) -> Any:
        """Return the features of a frame, of a dict or of a list of dicts, as float64."""
        check_is_fitted(self)
        notes: list[str] = []
        matrix = self._apply(X, notes)
        for note in notes:
            warn(note, TableWarning)
        return matrix

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Learn the features of a frame, and return them."""
        check_orders(X=X, y=y, sample_weight=sample_weight)  # A pipeline's next step sees no index.
        X = as_polars(X) if hasattr(X, "iloc") else X
        return self.fit(X, y, sample_weight)._apply(X, [])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the features, such as `Division=W` and `Hits (missing)`."""
        check_is_fitted(self)
        return np.array(self.encoding_.feature_names(), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _learn(
        self, reading: Reading, column: pl.Series, weights: Array | None, notes: list[str]
    ) -> NumberFeatures | CategoryFeatures | None:
        if reading.kind == "category":
            rules = (self.min_count, self.max_categories, self.drop_first)
            return CategoryFeatures.learn(reading, column, weights, *rules)
        if reading.kind == "date" and self.calendar and not self._keeps_counters:
            return learn_dates(reading, column, weights, self.drop_first)
        return NumberFeatures.learn(reading, column, weights)

    def _code_notes(self, used: pl.DataFrame, y: Any, missing: MissingCodes) -> list[str]:
        """The model that follows may be a straight line, which a code for "missing" would ruin."""
        missing.check(screening.numbers_of(used))
        missing.check_target(y)
        return []

    def _target_notes(self, used: pl.DataFrame, written: pl.DataFrame, y: Any) -> list[str]:
        target = np.asarray(y)
        numeric = target.dtype.kind in "iuf"
        if target.shape != (used.height,) or (numeric and not np.isfinite(target).all()):
            return []  # The estimator that follows will say what is wrong with it.
        target = target if numeric else target.astype(str)
        classes = not numeric or len(np.unique(target)) <= 10
        notes = screening.giveaway_notes(used, target, classes) + screening.repeat_notes(written, target)
        return notes + ([] if getattr(self, "time", None) else time_notes(used, target))


def _pooling_notes(encoding: Encoding, used: pl.DataFrame) -> list[str]:
    sizes = {
        part.reading.name: used[part.reading.name].drop_nulls().n_unique() - len(part.keys)
        for part in encoding.categories
        if part.other >= 0
    }
    pooled = [f"the {size:,} rarest categories of {name!r}" for name, size in sizes.items() if size > 1]
    more = f", and likewise in {count(len(pooled) - 3, 'more column')}" * (len(pooled) > 3)
    note = f"Pooled {' and '.join(pooled[:3])} into one{' each' * (len(pooled) > 1)}{more}."
    return [note] if pooled else []
